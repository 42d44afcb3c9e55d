"""The least-privilege ACL, changing backends under load, and upgrading."""

import itertools
import socket

import pytest
from harness.resp import ReplyError
from harness.servers import BUILD, ROOT, Heatsink, Redis, wait_for
from harness.topologies import Cluster
from helpers import EAGER, Workers, cached, wait_tracking

ACL = ROOT / "conf/backend.acl"
LOGIN = {"backend_user": "heatsink", "backend_password": "change-this-password",
         "protected_mode": False}


def denials(redis):
    """heatsink can do without SLOWLOG GET, which it tries after a stall."""
    return [entry for entry in redis.call("ACL", "LOG") if b"slowlog|get" not in entry]


@pytest.mark.parametrize("mode", ["ketama", "cluster"])
def test_the_acl_allows_all_that_heatsink_and_its_clients_need(keep, start, mode):
    options = ["--aclfile", str(ACL)]
    nodes = keep(Cluster(2, options)).nodes if mode == "cluster" else [keep(Redis(*options))]
    proxy = start(nodes, mode=mode, **LOGIN, **EAGER)
    client = keep(proxy.connect())
    replies = client.pipeline([
        ("HELLO", 3), ("SET", "k", 1), ("WATCH", "k"), ("MULTI",), ("INCR", "k"), ("EXEC",),
        ("WAIT", 0, 0), ("EVAL", "return 1", 1, "k"), ("SCRIPT", "FLUSH"), ("FUNCTION", "LIST"),
        ("INFO",), ("TIME",), ("ROLE",), ("COMMAND", "COUNT"), ("CONFIG", "GET", "maxmemory"),
        ("KEYS", "*"), ("SCAN", 0), ("BLPOP", "q", 0.01), ("PUBLISH", "c", 1), ("DBSIZE",),
        ("OBJECT", "ENCODING", "k"), ("MEMORY", "USAGE", "k"), ("SORT", "none"), ("FLUSHDB",),
        ("XGROUP", "CREATE", "s", "g", 0, "MKSTREAM"), ("CLIENT", "TRACKING", "ON"),
        ("CLIENT", "TRACKING", "OFF"), ("SUBSCRIBE", "c"), ("RESET",)])
    assert [reply for reply in replies if isinstance(reply, ReplyError)] == []
    assert client.call("NEWCOMMAND").startswith("ERR unknown command")
    wait_tracking(proxy)
    for node in nodes:
        cached(client, node, "GET", "k")
        assert denials(node) == []


def test_the_acl_stops_what_gets_round_heatsinks_own_list(keep, start):
    redis = keep(Redis("--aclfile", str(ACL), "--enable-debug-command", "yes"))
    proxy = start([redis], allow_admin=True, **LOGIN)
    migrate = ("MIGRATE", "127.0.0.1", redis.take_port(), "k", 0, 100)
    for command in [migrate, ("CONFIG", "SET", "maxmemory", 1), ("ACL", "LIST"), ("SHUTDOWN",),
                    ("DEBUG", "SLEEP", 0), ("REPLICAOF", "NO", "ONE"), ("MODULE", "LIST")]:
        assert proxy.call(*command).startswith("NOPERM")
    assert isinstance(proxy.call("EVAL", "return redis.call(unpack(ARGV))", 0, *migrate),
                      ReplyError)
    newest_denial = denials(redis)[0]
    assert newest_denial[2:8] == [b"reason", b"command", b"context", b"lua", b"object", b"migrate"]


def test_the_acl_allows_every_data_command_of_this_server_and_no_administration(keep):
    client = keep(keep(Redis("--aclfile", str(ACL))).connect())
    allowed, data, administrative = set(), set(), {"migrate", "restore-asking", "script|debug"}
    for command in client.call("COMMAND"):
        for name, arity, flags, *_ in command[9] or [command]:
            name, words = name.decode(), name.split(b"|")
            arguments = ["1"] * (abs(arity) - len(words))
            if client.call("ACL", "DRYRUN", "heatsink", *words, *arguments) == "OK":
                allowed.add(name)
            if "admin" in flags:
                administrative.add(name)
            elif {"readonly", "write"} & set(flags) or name in ("echo", "info", "waitaof"):
                data.add(name)
    assert len(data) > 150 and data - administrative - allowed == set()
    assert allowed & administrative == {
        "config|get", "client|unblock", "slowlog|len",
        *(f"latency|{name}" for name in ("doctor", "graph", "histogram", "history", "latest"))}


def test_the_acl_allows_a_modules_commands(keep, start):
    redis = keep(Redis("--aclfile", str(ACL), "--loadmodule",
                       str(BUILD / "tests/libtest_module.so")))
    client = keep(start([redis], **LOGIN).connect())
    assert client.pipeline([("T.SET", "v", "k"), ("T.GET", "k")]) == ["OK", b"v"]
    if redis.call("COMMAND", "INFO", "VADD") != [None]:
        assert client.call("VADD", "vectors", "VALUES", 2, 1, 0, "east") == 1
        assert client.call("VSIM", "vectors", "VALUES", 2, 1, 0) == [b"east"]


def test_backends_come_and_go_under_load_and_no_request_is_lost(keep, start, shards):
    proxy = start(shards[:1], allow_rehash=True, **EAGER)
    client, batches = keep(proxy.connect()), itertools.count()

    def count():
        replies = client.pipeline(("INCR", f"{n}k") for n in range(200))
        assert all(isinstance(n, int) for n in replies)
        next(batches)

    with Workers(count):
        for backends in [shards, shards[1:], shards[:2], shards[2:]] * 5:
            assert proxy.reload(backends=backends)
    assert sum(shard.calls("incr") for shard in shards) == 200 * next(batches) > 0


def test_a_backend_may_be_a_unix_socket_or_ipv6(keep, start, tmp_path):
    redis = keep(Redis("--unixsocket", str(tmp_path / "s"), "--bind", "127.0.0.1", "-::1"))
    assert start([str(tmp_path / "s")]).call("INCR", "k") == 1
    with socket.socket(socket.AF_INET6) as probe:
        if probe.connect_ex(("::1", redis.port)) != 0:
            pytest.skip("this host has no IPv6 loopback")
    assert start([f"[::1]:{redis.port}"]).call("INCR", "k") == 2


def test_a_new_instance_starts_on_the_same_ports_before_the_old_one_drains(keep, start, redis):
    old = start([redis], reuse_port=True)
    with pytest.raises(RuntimeError, match="Address already in use"):
        Heatsink([redis], listen=old.address)
    new = start([redis], reuse_port=True, listen=old.address,
                http_listen=old.settings["http_listen"])
    clients = [keep(old.connect()) for _ in range(40)]
    assert [client.call("CLIENT", "ID") for client in clients].count(1) == 2, "both take clients"

    redis.freeze()
    for client in clients:
        client.send("INCR", "k")
    old.process.terminate()
    wait_for(lambda: "shutting down" in old.log())
    redis.thaw()
    assert sorted(client.read() for client in clients) == list(range(1, 41))
    assert old.process.wait() == 0 and new.process.poll() is None
    assert old.call("INCR", "k") == 41 and old.get("/healthz")
