import itertools
import random
import time
from functools import partial

import pytest
from harness.servers import wait_for
from helpers import Workers, hot_row, keys_on

SETTINGS = {"min_qps": 20, "expire_ms": 600_000}
unique = itertools.count()


def mgets(*keys, tag="", count=200):
    """The same keys, each time between others that never come again."""
    return [("MGET", f"{tag}{next(unique)}x", *keys, f"{tag}{next(unique)}y") for _ in range(count)]


def reads_of_existing_keys(shards):
    return sum(int(shard.info("stats")["keyspace_hits"]) for shard in shards)


def start_apart(start, shards, rules=(), **settings):
    """The keys that never come again are on the last shard, and all others on the first."""
    first, last = shards[0].address, shards[-1].address
    return start(shards, **SETTINGS, **settings, rules=[
        *(rule | {"backend": first} for rule in rules),
        {"match": "[0-9]*", "backend": last}, {"match": "*", "backend": first}])


def wait_served_apart(proxy, client, *keys):
    def all_are_hits():
        before = proxy.stats()["mget_key_hits"]
        client.pipeline(mgets(*keys, count=50))
        return proxy.stats()["mget_key_hits"] - before >= 40 * len(keys)
    wait_for(all_are_hits)


def test_a_shard_whose_keys_are_all_hot_is_spared(keep, start, shards):
    proxy = start_apart(start, shards)
    a, b, hashed = "a", "b", "hashed"
    client = keep(proxy.connect())
    client.pipeline([("MSET", a, "A", b, "B"), ("HSET", hashed, "f", 1)])
    wait_served_apart(proxy, client, a, hashed, b, a)

    def is_spared():  # A stalled machine can end heatsink's term, so this may take a few tries.
        before = reads_of_existing_keys(shards)
        replies = client.pipeline(mgets(a, hashed, b, a))
        assert replies == [[None, b"A", None, b"B", b"A", None]] * 200
        assert client.call("MGET", b, a) == [b"B", b"A"]
        return reads_of_existing_keys(shards) - before <= 10
    wait_for(is_spared)
    assert client.call("GET", hashed).startswith("WRONGTYPE")
    wait_for(lambda: client.pipeline(mgets(a)) and any(
        (row["cmd"], row["state"]) == (f"MGET {a}", "cached")
        for row in proxy.get("/hotkeys")["hotkeys"]))

    assert client.pipeline([("SET", a, "own"), *mgets(a, count=1)])[1] == [None, b"own", None]
    shards[0].call("SET", a, "direct")
    wait_for(lambda: client.call(*mgets(a)[0])[1] == b"direct")
    client.call("HELLO", 3)
    assert client.call_raw("MGET", "0", b, hashed) == b"*3\r\n_\r\n$1\r\nB\r\n_\r\n"


@pytest.mark.parametrize("second", ["cold", "hot"])
def test_an_mget_never_shows_half_of_an_outside_mset(keep, start, redis, second):
    proxy = start([redis], min_qps=20)
    direct, readers = keep(redis.connect()), [keep(proxy.connect()) for _ in range(3)]
    pairs, counts = [("a", f"cold{n}") for n in range(2000)], itertools.count(1)
    if second == "hot":
        pairs = [("a", "b")]
    keys = {key for pair in pairs for key in pair}

    def write():
        count = next(counts)
        direct.call("MSET", *(part for key in keys for part in (key, count)))
        time.sleep(0.02)

    def read(client, chance):
        pair = chance.choice(pairs)
        # No one MGET comes often enough to be cached whole.
        values = client.call("MGET", *pair, *chance.choices(pair, k=12 * (second == "hot")))
        assert len(set(values)) == 1, values

    with Workers(write, *(partial(read, client, random.Random(n))
                          for n, client in enumerate(readers))) as workers:
        wait_for(lambda: workers.errors or (int(redis.call("GET", "a") or 0) > 100
                                            and proxy.stats()["mget_key_hits"] > 100))


@pytest.mark.parametrize("tag, split_mget", [("{t}", True), ("", False)])
def test_an_mget_stays_whole_by_its_tag_or_by_the_setting(keep, start, redis, tag, split_mget):
    proxy = start([redis], split_mget=split_mget, **SETTINGS)
    client = keep(proxy.connect())
    client.call("SET", f"{tag}hot", 1)
    client.pipeline(mgets(f"{tag}hot", tag=tag, count=1000))
    assert redis.calls("mget") == reads_of_existing_keys([redis]) == 1000
    hot_row(proxy, client, ("MGET", f"{tag}hot", f"{tag}other"), hit_rate=1)


def test_a_dead_shard_fails_an_mget_though_its_other_keys_are_cached(keep, start, shards):
    proxy = start(shards, **SETTINGS)
    hot, cold, _ = keys_on(proxy, shards)
    client = keep(proxy.connect())
    client.pipeline(mgets(hot))
    shards[1].kill()
    assert shards[1].address in client.call("MGET", hot, cold)


def test_the_strictest_rule_governs_every_key_of_an_mget(keep, start, redis):
    proxy = start([redis], rules=[{"match": "feed", "consistency": "eventual"}], **SETTINGS)
    client = keep(proxy.connect())
    client.call("SET", "feed", "old")
    client.pipeline([("MGET", "feed")] * 200 + mgets("feed"))
    client.call("DEL", "feed")
    assert client.call("MGET", "feed") == [b"old"]
    assert client.call("MGET", "feed", "other") == [None, None]


def test_a_cached_key_is_not_throttled_behind_the_clients_own_reads(keep, start, shards):
    proxy = start_apart(start, shards, rules=[{"match": "k", "limit_qps": 50}])
    client = keep(proxy.connect())
    client.call("SET", "k", "v")
    wait_for(lambda: client.pipeline(mgets("k"))[-1] == [None, b"v", None])
    reads = [("GETRANGE", "k", 0, n) for n in range(60)]
    assert client.pipeline([*reads, ("MGET", "k", "0")])[-1] == [b"v", None]


def test_a_large_key_named_many_times_is_mostly_left_to_redis(keep, start, redis):
    proxy = start([redis], consistency="eventual", **SETTINGS)
    client = keep(proxy.connect())
    client.call("SET", "k", "x" * 2**20)
    for command in mgets("k", count=100):
        client.call(*command)
    before = proxy.stats()["mget_key_hits"]
    assert client.call("MGET", "other", *["k"] * 30) == [None] + [b"x" * 2**20] * 30
    assert proxy.stats()["mget_key_hits"] - before == 8
