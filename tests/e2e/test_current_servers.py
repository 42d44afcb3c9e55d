"""What only newer servers have, or word in their own way. Each test asks the server in use."""
import time

import pytest
from harness.resp import ReplyError
from harness.servers import Redis, wait_for
from harness.topologies import Cluster
from helpers import EAGER, cached, heat, keys_on


def require(server, command):
    if server.call("COMMAND", "INFO", command) == [None]:
        pytest.skip(f"this server has no {command}")


@pytest.mark.parametrize("commands", [
    "NOPE", "NOPE a", "READONLY;READWRITE;ASKING", "MULTI;READONLY;EXEC", "MULTI;MULTI;PING;EXEC",
    "MULTI;WATCH k;PING;EXEC", "MULTI;SAVE;EXEC", "MULTI;NOPE;EXEC",
    "CLIENT NO-EVICT ON;CLIENT NO-EVICT x", "CLIENT NO-TOUCH ON;CLIENT NO-TOUCH x;CLIENT NO-TOUCH",
    "CLIENT CAPA redirect", "MULTI;CLIENT NO-TOUCH ON;EXEC", "WAITAOF 0 0 0;WAITAOF 1 0 0"])
def test_heatsinks_own_replies_are_worded_as_the_backends(keep, start, redis, commands):
    pipeline = [command.split() for command in commands.split(";")] * 2
    ours, theirs = (keep(server.connect()).pipeline(pipeline, raw=True)
                    for server in (start([redis], allow_admin=True), redis))
    assert ours == theirs


def test_waitaof_covers_the_clients_own_writes_on_every_shard(keep, start):
    shards = [keep(Redis("--appendonly", "yes", "--appendfsync", sync))
              for sync in ("always", "no")]
    require(shards[0], "waitaof")
    proxy = start(shards)
    client = keep(proxy.connect())
    client.call("SET", keys_on(proxy, shards)[1], 1)
    assert client.call("WAITAOF", 1, 0, 100) == [0, 0]
    shards[1].call("CONFIG", "SET", "appendfsync", "always")
    assert client.pipeline([("WAITAOF", 1, 0, 0), ("DBSIZE",)]) == [[1, 0], 1]


@pytest.mark.parametrize("in_cluster", [False, True])
def test_msetex_is_split_unless_it_has_a_condition(keep, start, in_cluster):
    servers = keep(Cluster()).nodes if in_cluster else [keep(Redis()) for _ in range(3)]
    require(servers[0], "msetex")
    client = keep(start(servers, mode="cluster" if in_cluster else "ketama", **EAGER).connect())
    keys = [f"{n}:key" for n in range(20)]
    pairs = [part for key in keys for part in (key, key)]
    heat(client, "GET", keys[7])
    assert client.pipeline([("MSETEX", 20, *pairs, "EX", 500), ("GET", keys[7])]) == [1, b"7:key"]
    assert all(400 < ttl <= 500 for ttl in client.pipeline(("TTL", key) for key in keys))
    assert client.call("MSETEX", 20, *pairs, "XX").startswith("CROSSSLOT")
    assert isinstance(client.call("MSETEX", 21, *pairs), ReplyError)
    assert "invalid expire" in client.call("MSETEX", 20, *pairs, "EX", 0)
    assert client.call("MGET", *keys) == [key.encode() for key in keys]


def test_a_learned_command_for_all_shards_is_merged_as_its_tips_say(keep, start, shards):
    require(shards[0], "commandlog")
    for shard in shards:
        keep(shard.connect()).pipeline([("CONFIG", "SET", "commandlog-request-larger-than", 1000),
                                        ("SET", "k", "x" * 2000)])
    assert start(shards, allow_admin=True).call("COMMANDLOG", "LEN", "large-request") == 3


def test_hotkeys_get_is_redis_own_for_a_client_that_started_it(keep, start, redis):
    require(redis, "hotkeys")
    proxy = start([redis], allow_admin=True)
    client = keep(proxy.connect())
    assert client.pipeline([("HOTKEYS", "START", "METRICS", 1, "CPU"), ("INCR", "k"),
                            ("HOTKEYS", "STOP")]) == ["OK", 1, "OK"]
    assert client.call("HOTKEYS", "GET") == redis.call("HOTKEYS", "GET") != []
    assert proxy.call("HOTKEYS", "GET") == []
    assert client.pipeline([("HOTKEYS", "RESET"), ("HOTKEYS", "GET")]) == ["OK", []]


def test_select_and_move_both_work_in_a_cluster_that_has_databases(keep, start, redis):
    has_databases = bool(redis.call("CONFIG", "GET", "cluster-databases"))
    cluster = keep(Cluster(options=["--cluster-databases", "4"] if has_databases else []))
    client = keep(start(cluster.nodes, mode="cluster", **EAGER).connect())
    client.call("SET", "k", "v")
    heat(client, "GET", "k")
    replies = client.pipeline([("MOVE", "k", 1), ("GET", "k"), ("SELECT", 1), ("GET", "k")])
    if has_databases:
        assert replies == [1, None, "OK", b"v"]
        wait_for(lambda: heat(client, "GET", "k") == b"v")
    else:
        assert ["not allowed in cluster mode" in reply for reply in replies[::2]] == [True, True]
        assert replies[1::2] == [b"v", b"v"]
    assert isinstance(client.call("SELECT", 4), ReplyError)


@pytest.mark.parametrize("others", [1, 1000], ids=["small", "large"])
@pytest.mark.parametrize("read", ["HGET h f", "HMGET h f", "HGETALL h", "HLEN h", "HEXISTS h f"])
def test_no_reply_outlives_a_field_of_its_hash(keep, start, redis, read, others):
    require(redis, "hpexpire")
    redis.call("DEBUG", "SET-ACTIVE-EXPIRE", 0)  # So that Redis sends no news of it.
    client, read = keep(start([redis], **EAGER).connect()), read.split()
    client.call("HSET", "h", "f", "v", *range(2 * others))
    cached(client, redis, *read)  # While no field has a TTL.
    client.call("HPEXPIRE", "h", 300, "FIELDS", 1, "f")
    surely_expired = time.monotonic() + 0.302
    while time.monotonic() < surely_expired:
        client.call(*read)
    assert client.call(*read) == redis.call(*read)
