"""Backends whose ACL has heatsink's own user, two teams and a reader."""

import re

import pytest
from harness.resp import ReplyError
from harness.servers import ROOT, Redis
from harness.topologies import Cluster, Sentinels

# The teams lack what heatsink itself uses: CLIENT, PTTL, PING, ECHO and TIME.
TEAM = "+@all -@admin -@dangerous -client -pttl -ping -echo -time +client|tracking +client|id"
USERS = {"cart": f"~cart:* ~{{cart}}* &cart:* {TEAM}",
         "stock": f"~stock:* &stock:* {TEAM}",
         "reader": "~* &* +@read +@connection -@admin -@dangerous -client"}
OWN_RULES = (ROOT / "conf/backend.acl").read_text().split()[4:]
SETTINGS = {"auth": "backend", "backend_user": "heatsink", "backend_password": "heatsink-pw"}


in_every_mode = pytest.mark.parametrize("mode", ["ketama", "cluster", "sentinel"])


def is_refused(reply):
    return isinstance(reply, ReplyError) and re.search("NOPERM|can't access|ACL failure", reply)


class Estate:
    def __init__(self, keep, mode):
        self.settings = dict(SETTINGS)
        if mode == "cluster":
            self.servers = self.backends = keep(Cluster(2)).nodes
            self.settings["mode"] = "cluster"
        elif mode == "sentinel":
            group = keep(Sentinels(replicas=0, sentinels=1))
            self.servers, self.backends = group.servers, ["main"]
            self.settings |= group.settings()
        else:
            self.servers = self.backends = [keep(Redis()) for _ in range(1 if mode == "one" else 3)]
        self.acl("heatsink", "on", ">heatsink-pw", *OWN_RULES)
        for name, rules in USERS.items():
            self.acl(name, "on", f">{name}-pw", *rules.split())

    def acl(self, user, *rules):
        for server in self.servers:
            assert server.call("ACL", "SETUSER", user, *rules) == "OK"

    def calls(self, command):
        return sum(server.calls(command) for server in self.servers)


def log_in(keep, server, user):
    client = keep(server.connect())
    assert client.call("AUTH", user, f"{user}-pw") == "OK"
    return client
