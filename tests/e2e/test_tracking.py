"""CLIENT TRACKING: a library's own cache, on top of heatsink's."""

import pytest
from harness.resp import encode
from harness.servers import Redis, wait_for
from helpers import EAGER, Workers, heat, keys_on, wait_all_returned


@pytest.mark.parametrize("script", [
    "CLIENT TRACKING on|GET k|MGET a b|SET k 1|SET k 2|GET k|MSET a 1 b 1|FLUSHALL|GET k"
    "|CLIENT TRACKING off|SET k 3|CLIENT GETREDIR",
    "CLIENT TRACKING on NOLOOP|GET k|SET k 1|CLIENT TRACKINGINFO|SELECT 1|GET k|HELLO 2|DEL k",
    "CLIENT TRACKING on OPTIN|GET a|CLIENT CACHING yes|CLIENT TRACKINGINFO|GET b|CLIENT CACHING yes"
    "|PING|GET c|CLIENT CACHING yes|MULTI|GET d|GET e|EXEC|MSET a 1 b 1 c 1 d 1 e 1"
    "|CLIENT CACHING no|CLIENT TRACKING on OPTOUT",
    "CLIENT TRACKING on OPTOUT|CLIENT CACHING no|GET a|CLIENT CACHING no|PING|GET b|MSET a 1 b 1"
    "|CLIENT CACHING no|NOPE|GET c|SET c 1",
    "CLIENT TRACKING on PREFIX a|CLIENT TRACKING maybe|CLIENT TRACKING on REDIRECT 999"
    "|CLIENT TRACKING on BCAST PREFIX a|CLIENT TRACKING on BCAST PREFIX b|CLIENT TRACKINGINFO"
    "|SET a1 1|SET c1 1|RESET|SET a1 2",
    "CLIENT TRACKING on|GET k|WATCH k|MULTI|SET k 1|EXEC|GET k|BLPOP q 0.01|SET k 2"])
def test_every_mode_gives_the_same_bytes_as_redis(keep, start, redis, script):
    def run(server):
        client = keep(server.connect())
        for key in "kab":
            heat(client, "GET", key)
        client.call("HELLO", 3)
        said = []
        for line in script.split("|"):
            said.append(client.call_raw(*line.split()))
            while said[-1].startswith(b">"):
                said.append(client.read_raw())
        client.send("GET", "none")
        said += iter(client.read, None)
        return [part for part in said if b"proto" not in part]

    assert run(start([keep(Redis())], **EAGER)) == run(redis)


def test_invalidations_come_from_every_shard_and_every_writer(keep, start, shards):
    proxy = start(shards, **EAGER)
    keys = keys_on(proxy, shards)
    client, writer = keep(proxy.connect()), keep(proxy.connect())
    client.pipeline([("HELLO", 3), ("CLIENT", "TRACKING", "on")])
    for key, shard in zip(keys, shards):
        for count, connection in enumerate([writer, shard], 1):
            heat(writer, "GET", key)
            heat(client, "GET", key)
            connection.call("INCR", key)
            assert client.read() == [b"invalidate", [key.encode()]]
            assert client.call("GET", key) == b"%d" % count


@pytest.mark.parametrize("consistency", ["coherent", "eventual"])
def test_a_redirected_invalidation_empties_our_cache_first(keep, start, shards, consistency):
    proxy = start(shards, consistency=consistency, **EAGER)
    keys = keys_on(proxy, shards)
    inbox, tracker, reader = (keep(proxy.connect()) for _ in range(3))
    inbox_id = inbox.pipeline([("CLIENT", "ID"), ("SUBSCRIBE", "__redis__:invalidate")])[0]
    assert tracker.call("CLIENT", "TRACKING", "on", "REDIRECT", inbox_id, "BCAST") == "OK"
    assert tracker.call("CLIENT", "GETREDIR") == inbox_id
    for key, shard in zip(keys, shards):
        heat(reader, "GET", key)
        shard.call("SET", key, "direct")
        assert inbox.read() == [b"message", b"__redis__:invalidate", [key.encode()]]
        assert reader.call("GET", key) == b"direct"

    shards[0].kill()
    assert inbox.read() == [b"message", b"__redis__:invalidate", None]
    assert tracker.read_to_end() == b""


def test_an_invalidation_does_not_pass_a_reply_held_for_a_slow_shard(keep, start, shards):
    proxy = start(shards)
    slow, fast, _ = keys_on(proxy, shards)
    client = keep(proxy.connect())
    client.pipeline([("HELLO", 3), ("CLIENT", "TRACKING", "on")])
    shards[0].freeze()
    client.write(encode("GET", slow) + encode("GET", fast))
    wait_for(lambda: shards[1].calls("get"))
    proxy.call("SET", fast, "new")
    shards[0].thaw()
    assert [client.read() for _ in range(3)] == [None, None, [b"invalidate", [fast.encode()]]]


def test_a_local_cache_ends_up_right_after_racing_writes(keep, start, shards):
    proxy = start(shards, **EAGER)
    keys = keys_on(proxy, shards)
    client, writer = keep(proxy.connect()), keep(proxy.connect())
    client.pipeline([("HELLO", 3), ("CLIENT", "TRACKING", "on")])
    local = {}

    def refresh():
        missing = [key for key in keys if key not in local]
        client.send("MGET", *missing, "none")
        while (reply := client.read())[0] == b"invalidate":
            local.pop(reply[1][0].decode(), None)
        local.update(zip(missing, reply))
        return list(map(local.get, keys))

    for _ in range(20):
        with Workers(lambda: writer.pipeline(("INCR", key) for key in keys)):
            for _ in range(50):
                refresh()
        wait_for(lambda: refresh() == writer.call("MGET", *keys), seconds=10)
    client.call("RESET")
    wait_all_returned(proxy)


def test_a_large_reply_is_no_backlog_of_invalidations(keep, start, redis):
    client = keep(start([redis]).connect())
    redis.call("SETRANGE", "big", 48_000_000, "x")
    client.pipeline([("HELLO", 3), ("CLIENT", "TRACKING", "on")])
    client.write(encode("GET", "big") + encode("DEL", "big"))
    wait_for(lambda: not redis.call("EXISTS", "big"))
    assert len(client.read()) == 48_000_001


def test_one_clients_keys_are_never_named_to_another(keep, start, redis):
    proxy = start([redis])
    first, second = keep(proxy.connect()), keep(proxy.connect())
    first.pipeline([("HELLO", 3), ("CLIENT", "TRACKING", "on"), ("GET", "private"),
                    ("CLIENT", "TRACKING", "off"), ("PING",)])
    second.pipeline([("HELLO", 3), ("CLIENT", "TRACKING", "on"), ("GET", "own")])
    redis.call("MSET", "private", 1, "own", 1)
    assert second.read() == [b"invalidate", [b"own"]]
