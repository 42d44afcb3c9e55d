"""A failover behind one address, as managed services and Kubernetes operators do it."""
import itertools
import time

import pytest
from harness.servers import Redis, wait_for
from harness.topologies import QUICK_REPLICATION, wait_in_step
from helpers import EAGER, cached, wait_tracking
from relay import Relay

SCRIPT = ("EVAL", "return redis.call('incr', KEYS[1])", 1, "n")


@pytest.fixture
def pair(keep):
    """The first is the primary."""
    servers = [keep(Redis(*QUICK_REPLICATION)) for _ in range(2)]
    servers[1].call("REPLICAOF", "127.0.0.1", servers[0].port)
    wait_in_step(servers[1])
    return servers


def fail_over(pair):
    pair[1].call("REPLICAOF", "NO", "ONE")
    pair[0].call("REPLICAOF", "127.0.0.1", pair[1].port)
    pair.reverse()


@pytest.mark.parametrize("write", [[("INCR", "n")], [SCRIPT], [("MULTI",), SCRIPT, ("EXEC",)],
                                   [("MULTI",), ("INCR", "n"), ("EXEC",)]])
@pytest.mark.parametrize("denied", ["-role", "-@dangerous"])
def test_writes_follow_the_address_there_and_back(keep, start, pair, write, denied):
    for server in pair:
        server.call("ACL", "SETUSER", "app", "on", ">pw", "~*", "+@all", denied)
    proxy = start([keep(Relay(lambda: pair[0]))], backend_user="app", backend_password="pw",
                  protected_mode=False)
    client = keep(proxy.connect())
    for _ in range(3):
        pair[0].call("SET", "n", 0)
        wait_for(lambda: client.pipeline(write)[-1] in (1, [1]), "a write to work")
        assert pair[0].call("GET", "n") == b"1"
        fail_over(pair)
    assert proxy.log().count("leads to another server") == 2


def test_a_backend_that_really_is_a_replica_is_tried_once_a_second(keep, start, pair):
    proxy = start([pair[1]])
    client, subscriber = keep(proxy.connect()), keep(proxy.connect())
    subscriber.call("SUBSCRIBE", "news")
    began = time.monotonic()
    while time.monotonic() < began + 2.5:
        assert client.pipeline([("SET", "k", 1), ("GET", "k")])[0].startswith("READONLY")
    assert proxy.stats()["backends"][0]["connects"] <= 7 + time.monotonic() - began
    pair[0].call("PUBLISH", "news", "still there")
    assert subscriber.read()[2] == b"still there"


def test_a_forged_read_only_error_moves_nothing(keep, start, redis):
    proxy = start([redis], tracking=False)
    client = keep(proxy.connect())
    client.call("GET", "k")
    wait_for(lambda: proxy.stats()["backends"][0]["connections"] >= 4)  # The inbox and the tracks.
    before = proxy.stats()["backends"][0]["connects"]
    assert client.call("EVAL", "return redis.error_reply('READONLY x')", 0) == "READONLY x"
    assert client.call("EVAL", "return redis.call('INCR', 'n')", 0) == 1
    assert proxy.stats()["backends"][0]["connects"] == before


def test_invalidations_come_from_the_server_that_is_read(keep, start):
    servers = [keep(Redis()), keep(Redis())]
    relay = keep(Relay(lambda: servers[0]))
    proxy = start([relay], **EAGER)
    client = keep(proxy.connect())
    client.call("GET", "k")
    wait_tracking(proxy)
    servers.reverse()
    relay.cut(next(link for link in relay.links if b"GET" in link.sent))
    servers[0].call("SET", "k", "new")
    wait_for(lambda: client.call("GET", "k") == b"new")
    assert cached(client, servers[0], "GET", "k") == b"new"
    servers[0].call("SET", "k", "newer")
    wait_for(lambda: client.call("GET", "k") == b"newer", "the invalidation")
    wait_for(lambda: servers[1].info("clients")["connected_clients"] == "1", "the old to be left")


@pytest.mark.parametrize("attempt", range(10))  # Its first connections race with each other.
def test_an_address_that_alternates_between_servers_keeps_to_one(keep, start, attempt):
    servers = [keep(Redis()), keep(Redis())]
    turns = itertools.cycle(servers)
    proxy = start([keep(Relay(lambda: next(turns)))], **EAGER)
    for db in range(8):
        assert keep(proxy.connect()).pipeline(
            [("SELECT", db), ("RPUSH", "l", 1, 2), ("BLPOP", "l", 1)])[2] == [b"l", b"1"]
    wait_tracking(proxy)
    assert sorted(len(server.info("keyspace")) for server in servers) == [0, 8]
    assert "leads to another server" not in proxy.log()


def test_a_backend_that_refuses_only_redirect_costs_one_log_line(keep, start, redis):
    relay = keep(Relay(lambda: redis, edit=lambda data: data.replace(b"REDIRECT", b"NOT-HERE")))
    proxy = start([relay], min_qps=3)
    client = keep(proxy.connect())

    def tried_twice():
        assert client.pipeline([("GET", "k")] * 10) == [None] * 10
        return sum(link.sent.count(b"REDIRECT") for link in relay.links) >= 2

    wait_for(tried_twice)
    assert not proxy.stats()["backends"][0]["tracking"]
    assert proxy.log().count("CLIENT TRACKING") == 1
