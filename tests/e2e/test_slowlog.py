"""/slowlog: the latest slow commands and the largest replies."""

from contextlib import ExitStack

import pytest
from harness.servers import wait_for
from helpers import (EAGER, PATIENT, Steady, fetch, key_on, named, repeating, slowlog_entry, spin,
                     wait_in_flight)

LARGE = 100_000


def test_a_slow_command_has_its_key_shard_and_real_client(keep, start, shards):
    proxy = start(shards, password="sesame")
    client = keep(proxy.connect())
    client.pipeline([("AUTH", "sesame"), ("CLIENT", "SETNAME", "report"), ("SELECT", 2)])
    client.pipeline([("SET", "k\n", "precious"), ("EVAL", spin(50), 1, "k\n", "precious")])
    [owner] = [shard for shard in shards if shard.info("keyspace")]
    found = slowlog_entry(proxy, "slow", command="EVAL", key=r"k\x0a", db=2, backend=owner.address,
                          client="report", client_id=client.call("CLIENT", "ID"),
                          client_address="%s:%d" % client.socket.getsockname())
    assert found["round_trip_us"] >= 50_000
    assert not any(secret in proxy.text("/slowlog") for secret in ["precious", "sesame", "TIME"])


def test_a_slow_transaction_and_a_client_that_has_left_are_listed(start, redis):
    proxy = start([redis])
    with proxy.connect() as client:
        client.pipeline([("CLIENT", "SETNAME", "batch"), ("MULTI",), ("SET", "k", 1),
                         ("EVAL", spin(50), 0), ("EXEC",)])
    slowlog_entry(proxy, "slow", command="EXEC", key="k", client="batch")


def test_those_that_only_waited_are_not_blamed(keep, start, redis):
    proxy = start([redis])
    waiter = keep(proxy.connect())
    waiter.send("BLPOP", "jobs", 0.1)
    with repeating(keep(proxy.connect()), [("GET", "a"), ("INCR", "b"), ("HGET", "c", "f")]):
        for _ in range(3):
            proxy.call("EVAL", spin(50), 0)
        slowlog_entry(proxy, "slow", command="EVAL", key=None, count=3)
    assert waiter.read() is None
    proxy.stats()
    assert [found["command"] for found in proxy.get("/slowlog")["slow"]] == ["EVAL"]


def fill_set(shard, key):
    shard.call("EVAL", "for i = 1, 500000 do redis.call('SADD', KEYS[1], 'm' .. i) end", 1, key)


@pytest.mark.parametrize("command", [("DEL", "huge"), ("EVAL", spin(200), 0)])
def test_the_culprit_is_found_among_others_with_the_same_command(keep, start, redis, command):
    redis.call("CONFIG", "SET", "lazyfree-lazy-user-del", "no")
    fill_set(redis, "huge")
    proxy = start([redis])
    with ExitStack() as running:
        for name, words in [("a", ["DEL"]), ("b", ["EVAL", "return 1", 1]), ("c", ["HGETALL"])]:
            load = running.enter_context(
                Steady(named(keep, proxy, name), 100, lambda n, words=words: (*words, n)))
        wait_for(lambda: load.sent > 50)
        named(keep, proxy, "culprit").call(*command)
        found = slowlog_entry(proxy, "slow", client="culprit")
    assert found["among"] == 1 and found["redis_us"] >= 5000
    # A busy machine may cause stalls of its own.
    assert [each["client"] for each in proxy.get("/slowlog")["slow"]
            if abs(each["at_ms"] - found["at_ms"]) < 5] == ["culprit"]


@pytest.mark.parametrize("command", [("DEL", "huge"), ("EVAL", spin(200), 0)])
def test_without_the_log_of_redis_the_request_that_was_sent_first_is_blamed(keep, start, redis,
                                                                            command):
    redis.call("CONFIG", "SET", "lazyfree-lazy-user-del", "no")
    redis.call("ACL", "SETUSER", "default", "-slowlog")
    fill_set(redis, "huge")
    proxy = start([redis], **PATIENT)
    culprit, *others = [named(keep, proxy, name) for name in ["culprit", "a", "b", "c"]]
    innocent = [("DEL", "k"), ("EVAL", "return 1", 1, "k"), ("HGETALL", "k")]
    for client, words in zip(others, innocent):
        client.call(*words)
    redis.freeze()
    culprit.send(*command)
    wait_in_flight(proxy, 1)
    for client, words in zip(others, innocent):
        client.send(*words)
    proxy.stats()
    redis.thaw()
    slowlog_entry(proxy, "slow", client="culprit", command=command[0])


def test_a_stall_by_a_client_of_redis_itself_is_not_put_down_to_ours(keep, start, redis):
    proxy = start([redis])
    with Steady(keep(proxy.connect()), 300, lambda n: ("HGETALL", n)) as load:
        wait_for(lambda: load.sent > 50)
        redis.call("EVAL", spin(1500), 0)
        proxy.stats()
    proxy.stats()
    assert all(found["round_trip_us"] < 1_200_000 for found in proxy.get("/slowlog")["slow"])


def test_a_command_with_several_keys_has_its_shard_and_says_so(keep, start, shards):
    proxy = start(shards)
    small, big = key_on(proxy, shards[0]), key_on(proxy, shards[2])
    proxy.call("SET", big, "x" * LARGE)
    proxy.call("MGET", small, big)
    slowlog_entry(proxy, "large", command="MGET", key=big, keys=2, backend=shards[2].address)
    shards[2].call("DEL", big)
    shards[2].call("CONFIG", "SET", "lazyfree-lazy-user-del", "no")
    fill_set(shards[2], big)
    proxy.call("DEL", small, big)
    slowlog_entry(proxy, "slow", command="DEL", keys=2, backend=shards[2].address)


def test_a_command_that_is_known_to_be_costly_does_not_hide_a_slower_one(keep, start, redis):
    proxy = start([redis])
    client = keep(proxy.connect())
    for _ in range(50):
        client.call("EVAL", spin(6), 1, "regular")
    client.pipeline([("EVAL", spin(6), 1, "regular"), ("EVAL", spin(100), 1, "rare")])
    slowlog_entry(proxy, "slow", key="rare")


def test_a_command_that_timed_out_is_listed(start, redis):
    proxy = start([redis], timeout_ms=100)
    assert "timed out" in proxy.call("EVAL", spin(1000), 1, "k")
    slowlog_entry(proxy, "slow", command="EVAL", key="k", unanswered=True)


def test_a_large_reply_has_its_key_wherever_it_is_in_a_pipeline(keep, start, shards):
    proxy = start(shards)
    client = keep(proxy.connect())
    keys = [key_on(proxy, shard, prefix) for shard in shards for prefix in "ab"]
    for number, key in enumerate(keys):
        client.call("SET", key, "x" * (LARGE + number))
    client.call("RPUSH", "list", "y" * 2 * LARGE)
    client.call("GET", keys[0])
    cold = [("GET", number) for number in range(300)]
    client.pipeline([*cold, ("PING",), *(("GET", key) for key in keys[1:]), ("SET", "z", 1),
                     ("LRANGE", "list", 0, -1), *cold])
    proxy.stats()
    owners = [shard.address for shard in shards for _ in "ab"]
    largest, *others = proxy.get("/slowlog")["large"]
    assert (largest["command"], largest["key"]) == ("LRANGE", "list")
    assert [(found["command"], found["key"], found["backend"], found["client"])
            for found in others[::-1]] == [("GET", key, owner, "127.0.0.1")
                                           for key, owner in zip(keys, owners)]
    assert "xxx" not in proxy.text("/slowlog")


def test_large_replies_of_one_size_are_listed_by_key(keep, start, redis):
    proxy = start([redis])
    client = keep(proxy.connect())
    client.pipeline([("SET", key, "x" * LARGE) for key in "abcde"] + [("GET", "cold")] * 900)
    client.pipeline([("GET", key) for key in "abcde"])
    proxy.stats()
    assert sorted(found["key"] for found in proxy.get("/slowlog")["large"]) == list("abcde")


def test_a_storm_of_one_large_reply_is_one_entry(keep, start, redis):
    proxy = start([redis], **EAGER)
    client = keep(proxy.connect())
    client.call("SET", "k", "x" * LARGE)
    for _ in range(20):
        client.pipeline([("GET", "k")] * 10)
    proxy.stats()
    assert [found["key"] for found in proxy.get("/slowlog")["large"]] == ["k"]


def test_both_lists_are_bounded(keep, start, redis):
    # Health checks that all waited behind these scripts would be taken for a slow network.
    proxy = start([redis], health_check_ms=0)
    client = keep(proxy.connect())
    for number in range(140):
        client.call("EVAL", spin(15) + f" return string.rep('x', {LARGE + number})", 1, number)
    slowlog_entry(proxy, "slow", key="139")
    log = proxy.get("/slowlog")
    assert len(log["slow"]) == 128 and log["slow"][0]["key"] == "139"
    assert [found["key"] for found in log["large"]] == [str(n) for n in range(139, 107, -1)]
    assert len(proxy.get("/slowlog?limit=3")["slow"]) == 3
    assert fetch(proxy, "/slowlog?limit=x")[0] == 400
