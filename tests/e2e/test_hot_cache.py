import itertools
import subprocess
import time

import pytest
from harness.resp import encode
from harness.servers import wait_for
from helpers import EAGER, Workers, heat, hot_row, keys_on, wait_tracking
from relay import untracked


def test_a_hot_key_is_caught_within_min_qps_reads_and_then_spares_redis(start, redis):
    proxy = start([redis])
    wait_tracking(proxy)
    redis.call("SET", "stock", 5)
    began = time.monotonic()
    subprocess.run(["redis-benchmark", "-p", str(proxy.port), "-n", "1000000", "-P", "16", "GET",
                    "stock"], check=True, capture_output=True)
    renewals = (time.monotonic() - began) / 0.05
    assert 1000 <= redis.calls("get") <= 1100 + renewals


def test_a_client_whose_pipeline_never_drains_still_gets_hits(keep, start, redis):
    client = keep(start([redis], min_qps=100, expire_ms=600_000).connect())
    client.write(encode("GET", "hot") * 200)
    for n in range(5000):
        client.write(encode("GET", "hot") + encode("EXISTS", f"cold{n}"))
        client.read(), client.read()
    assert redis.calls("get") < 200


def test_two_commands_on_one_key_do_not_keep_each_other_out_of_the_cache(keep, start, redis):
    proxy = start([redis], **EAGER)
    client = keep(proxy.connect())
    client.write((encode("HGET", "u", "a") + encode("HGET", "u", "b")) * 5000)
    assert [client.read() for _ in range(10_000)] == [None] * 10_000
    assert redis.calls("hget") < 500  # How many depends on how the pipeline arrives.


@pytest.mark.parametrize("setup, read, write, expected", [
    ("SET k 1", "GET k", "DEL k", None),
    ("PING", "GET k", "SET k 1", b"1"),
    ("SET k 1", "GET k", "RENAME k j", None),
    ("SET j 1", "GET k", "RENAME j k", b"1"),
    ("SET k 1", "GET k", "PEXPIREAT k 1", None),
    ("SET k 1", "GET k", "GETDEL k", None),
    ("SET k 1", "GET k", "MOVE k 1", None),
    ("SET k 1", "MGET j k", "MSET x 0 k 2", [None, b"2"]),
    ("SET k 1", "GET k", "EVAL redis.call([[incr]],KEYS[1]) 1 k", b"2"),
    ("RPUSH j 1", "LLEN k", "SORT j STORE k", 1),
    ("RPUSH j 1", "LLEN k", "LMOVE j k LEFT LEFT", 1),
    ("GEOADD j 0 0 m", "ZCARD k", "GEORADIUS j 0 0 1 m STORE k", 1),
    ("ZADD j 1 m", "ZCARD k", "ZUNIONSTORE k 1 j", 1)])
def test_a_write_is_never_hidden(keep, start, redis, setup, read, write, expected):
    proxy = start([keep(untracked(redis))], **EAGER)
    reader, writer = keep(proxy.connect()), keep(proxy.connect())
    writer.call(*setup.split())
    assert heat(reader, *read.split()) != expected
    assert redis.calls(read.split()[0].lower()) < 10
    writer.call(*write.split())
    assert reader.call(*read.split()) == expected


def test_a_hot_mget_across_shards_is_cached_and_dropped_by_any_of_its_keys(keep, start, shards):
    proxy = start(shards, **EAGER)
    keys = keys_on(proxy, shards)
    client = keep(proxy.connect())
    for n, key in enumerate(keys):
        assert heat(client, "MGET", *keys) == [b"1"] * n + [None] * (3 - n)
        client.call("SET", key, 1)
    assert shards[0].calls("mget") < 10


def test_a_fill_that_a_write_passes_answers_its_waiters_and_no_one_else(keep, start, shards):
    proxy = start(shards, **EAGER)
    slow, fast = keys_on(proxy, shards[:2])
    early, writer, late = (keep(proxy.connect()) for _ in range(3))
    heat(early, "MGET", slow, fast)
    shards[0].freeze()
    early.write(encode("SET", fast, "old") + encode("MGET", slow, fast) * 20)
    assert early.read() == "OK"
    assert writer.call("SET", fast, "new") == "OK"
    late.send("MGET", slow, fast)
    shards[0].thaw()
    values = [early.read()[1] for _ in range(20)]  # The first starts the fill, and the next joins.
    assert values[:2] == [b"old"] * 2 and values == sorted(values, reverse=True)
    assert late.read() == [None, b"new"]
    assert early.call("MGET", slow, fast) == [None, b"new"]


def test_one_flight_serves_all_though_its_client_leaves(keep, start, redis):
    proxy = start([redis], **EAGER)
    starter, *others = (keep(proxy.connect()) for _ in range(20))
    redis.freeze()
    starter.write(encode("GET", "k") * 4)
    starter.close()
    wait_for(lambda: proxy.stats()["requests"] == 4)
    for client in others:
        client.write(encode("GET", "k") * 10)
    wait_for(lambda: proxy.stats()["requests"] == 194)
    redis.thaw()
    assert [client.read() for client in others for _ in range(10)] == [None] * 190
    assert redis.calls("get") < 10


def test_errors_are_not_cached_and_like_commands_are_not_confused(keep, start, redis):
    client = keep(start([redis], **EAGER).connect())
    client.call("HSET", "k", "f", "v")
    assert heat(client, "GET", "k").startswith("WRONGTYPE")
    assert heat(client, "MGET", "k") == [None]
    redis.call("SET", "k", "v")
    assert client.call("GET", "k") == b"v"


def test_no_reader_sees_less_than_was_acknowledged_or_than_it_saw_before(keep, start, shards):
    proxy = start([keep(untracked(shard)) for shard in shards], min_qps=10, expire_ms=600_000)
    acknowledged = {"a": 0, "b": 0}
    keep(proxy.connect()).call("MSET", "a", 0, "b", 0)

    def writer(key, db):
        client, versions = keep(proxy.connect()), itertools.count(1)
        client.call("SELECT", db)

        def step():
            version = next(versions)
            # From another database, a write takes another connection than the fills do.
            client.pipeline([("SET", key, version), ("COPY", key, key, "DB", 0, "REPLACE")])
            acknowledged[key] = version
            time.sleep(0.002)
        return step

    def reader():
        client, seen, unique = keep(proxy.connect()), {"a": 0, "b": 0}, itertools.count(20)

        def step():
            for key in seen:
                seen[key] = max(seen[key], acknowledged[key])
                cold = ("GETRANGE", key, 0, next(unique))
                for value in client.pipeline([("GET", key)] * 5 + [cold] + [("GET", key)] * 5):
                    assert int(value) >= seen[key]
                    seen[key] = int(value)
        return step

    with Workers(writer("a", 0), writer("b", 1), reader(), reader(), reader()) as workers:
        wait_for(lambda: min(acknowledged.values()) > 500 or workers.errors, seconds=120)
    assert proxy.stats()["hit_rate"] > 0.3


def test_eventual_keeps_a_reply_through_a_write(keep, start, redis):
    client = keep(start([redis], consistency="eventual", **EAGER).connect())
    client.call("SET", "k", "old")
    heat(client, "GET", "k")
    assert client.pipeline([("SET", "k", "new"), ("GET", "k")]) == ["OK", b"old"]


def test_a_write_that_redis_does_not_report_shows_at_expiry(keep, start, redis):
    client = keep(start([keep(untracked(redis))], min_qps=3, expire_ms=50).connect())
    heat(client, "GET", "k")
    redis.call("SET", "k", "new")
    assert wait_for(lambda: client.call("GET", "k")) == b"new"


def test_a_key_written_as_often_as_it_is_read_is_just_forwarded(keep, start, redis):
    proxy = start([redis], **EAGER)
    client = keep(proxy.connect())
    replies = client.pipeline([("INCR", "k"), ("GET", "k")] * 2000)
    assert replies[::2] == [int(reply) for reply in replies[1::2]]
    assert redis.calls() < 4400

    def churning():
        client.pipeline([("INCR", "k"), ("GET", "k")] * 100)
        return any(row["state"] == "churning" for row in proxy.get("/hotkeys")["hotkeys"])
    wait_for(churning)
    hot_row(proxy, client, ("GET", "k"), cmd="GET k", state="cached")
