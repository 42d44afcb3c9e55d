"""Rules, prewarm, HOTKEYS, and the cache's limits."""

import itertools
import re
import subprocess
import time
from contextlib import ExitStack

import pytest
from harness.resp import ReplyError
from harness.servers import wait_for
from harness.topologies import Cluster
from helpers import EAGER, NEVER_HOT, Steady, cached, heat, hot_row


def test_the_first_rule_that_matches_sets_how_a_key_is_cached(keep, start, redis):
    proxy = start([redis], **NEVER_HOT, expire_ms=600_000, rules=[
        {"match": "eager:private", "cache": False, "min_qps": 3},
        {"match": "eager:*", "min_qps": 3},
        {"match": "*:feed", "min_qps": 3, "consistency": "eventual"},
        {"db": 1, "min_qps": 3, "consistency": "eventual", "expire_ms": 300}])
    client = keep(proxy.connect())
    cached(client, redis, "GET", "eager:1")
    hot_row(proxy, client, ("GET", "eager:private"), key="eager:private", state="excluded")
    hot_row(proxy, client, ("EXISTS", "eager:1", "eager:private"), state="excluded",
            cmd="EXISTS eager:1 eager:private")
    client.pipeline([("STRLEN", "plain")] * 500)
    assert redis.calls("strlen") == 500

    redis.call("SET", "my:feed", 0)
    cached(client, redis, "GET", "my:feed")
    cached(client, redis, "EXISTS", "my:feed", "eager:1")
    assert client.pipeline([("DEL", "my:feed"), ("GET", "my:feed"),
                            ("EXISTS", "my:feed", "eager:1")]) == [1, b"0", 0]
    redis.call("SET", "my:feed", 1)
    assert proxy.reload(rules=proxy.settings["rules"][3:])
    assert client.call("GET", "my:feed") == b"1"
    client.call("SELECT", 1)
    client.call("SET", "k", 0)
    cached(client, redis, "GET", "k")
    client.call("SET", "k", 1)
    wait_for(lambda: client.call("GET", "k") == b"1")


def test_limit_qps_holds_each_key_whatever_the_command(keep, start, redis):
    proxy = start([redis], rules=[{"match": "limited:*", "limit_qps": 50}], **EAGER)
    client = keep(proxy.connect())
    began = time.monotonic()
    replies = client.pipeline(command for n in range(500) for command in [
        ("HGET", "limited:a", n), ("HINCRBY", "limited:a", "f", 1), ("INCR", "limited:b"),
        ("MGET", "limited:c", f"other{n}")[:2 + n % 2], ("INCR", "free")])
    allowed = 50 * (1 + int(time.monotonic() - began))
    assert 50 <= redis.calls("hget") + redis.calls("hincrby") <= allowed
    assert 50 <= int(redis.call("GET", "limited:b")) <= allowed
    assert redis.call("GET", "free") == b"500"
    throttled = [reply for reply in replies if str(reply).startswith("THROTTLED")]
    assert len(throttled) == proxy.stats()["throttled"] >= 1500 - 2 * allowed
    wait_for(lambda: isinstance(client.call("INCR", "limited:b"), int))

    before = int(redis.call("GET", "limited:b"))
    refused = client.pipeline([("MULTI",), *[("INCR", "limited:b")] * 51, ("EXEC",)])[-1]
    assert refused.startswith("THROTTLED") and int(redis.call("GET", "limited:b")) == before
    cached(client, redis, "GET", "limited:d")
    assert client.pipeline([("GET", "limited:d")] * 1000) == [None] * 1000


@pytest.mark.parametrize("keys", [["long", "short", "plain"], ["plain", "short", "long"]])
def test_stale_ms_answers_for_a_dead_backend_for_that_long(keep, start, redis, keys):
    proxy = start([redis], min_qps=3, expire_ms=200, rules=[
        {"match": "long", "stale_ms": 600_000}, {"match": "short", "stale_ms": 300}])
    client = keep(proxy.connect())
    client.call("MSET", "long", 1, "short", 1, "plain", 1)
    wait_for(lambda: client.pipeline([("GET", key) for key in keys] * 5)
             and proxy.stats()["cache"]["bytes"] == 3 * 32)
    redis.kill()

    def only_long_is_left():
        replies = dict(zip(keys, client.pipeline(("GET", key) for key in keys)))
        assert replies.pop("long") == b"1"
        return all("unavailable" in str(reply) for reply in replies.values())
    wait_for(only_long_is_left)
    redis.start()
    wait_for(lambda: client.call("GET", "long") is None)


@pytest.mark.parametrize("tracking", [True, False])
@pytest.mark.parametrize("ahead", [[], [("GET", "cold")], [("INCR", "k")]])
def test_stale_ms_answers_from_the_start_of_an_outage(keep, start, redis, tracking, ahead):
    proxy = start([redis], min_qps=3, tracking=tracking,
                  rules=[{"match": "k", "stale_ms": 600_000}])
    client = keep(proxy.connect())
    client.call("SET", "k", 1)
    commands = [*ahead, ("GET", "k")]
    wait_for(lambda: client.pipeline(commands * 20) and proxy.stats()["cache"]["bytes"])
    for _ in range(20):
        client.pipeline(commands)
    redis.kill()
    assert all(isinstance(client.pipeline(commands)[-1], bytes) for _ in range(100))


def test_stale_ms_outlasts_the_wait_for_a_backend_that_hangs(keep, start, redis):
    proxy = start([redis], min_qps=3, rules=[{"match": "k", "stale_ms": 600_000}])
    client = keep(proxy.connect())
    client.call("SET", "k", 1)
    cached(client, redis, "GET", "k")
    redis.freeze()
    assert "timed out" in client.call("GET", "cold")  # Meanwhile no one reads the hot key.
    client.send("GET", "k")
    redis.kill()
    assert client.read() == b"1"


def test_stale_ms_outlasts_a_lull_while_the_backend_loads(keep, start, slow_to_load):
    proxy = start([slow_to_load], min_qps=3, health_check_ms=50,
                  rules=[{"match": "k", "stale_ms": 600_000}])
    client = keep(proxy.connect())
    client.call("SET", "k", 1)
    cached(client, slow_to_load, "GET", "k")
    with ExitStack() as loading:
        with Steady(client, 100, lambda _: ("GET", "k")):
            loading.enter_context(slow_to_load.loading())
            wait_for(lambda: proxy.stats()["backends"][0]["state"] == "down")
        time.sleep(2.5)  # Long enough for a command to cool.
        assert client.call("GET", "k") == b"1"


def test_stale_ms_answers_while_the_cluster_is_down(keep, start):
    [node] = keep(Cluster(1)).nodes
    proxy = start([node], mode="cluster", min_qps=3, rules=[{"match": "k", "stale_ms": 600_000}])
    client = keep(proxy.connect())
    client.call("SET", "k", 1)
    cached(client, node, "GET", "k")
    node.call("CONFIG", "SET", "cluster-require-full-coverage", "yes")
    with Steady(client, 100, lambda _: ("GET", "k")) as reads:
        node.call("CLUSTER", "DELSLOTS", 0)
        wait_for(lambda: proxy.stats()["cache"]["stale_replies"] > 10)
    assert reads.errors_seen == []


def test_stale_ms_gives_nothing_to_a_client_that_watches(keep, start, redis):
    proxy = start([redis], min_qps=3, rules=[{"match": "k", "stale_ms": 600_000}])
    client, watcher = keep(proxy.connect()), keep(proxy.connect())
    client.call("SET", "k", 1)
    watcher.call("WATCH", "k")
    cached(client, redis, "GET", "k")
    redis.freeze()
    watcher.send("GET", "k")
    wait_for(lambda: proxy.stats()["backends"][0]["in_flight"])
    redis.kill()
    assert isinstance(watcher.read(), ReplyError)
    assert client.call("GET", "k") == b"1"


def test_stale_ms_costs_a_pipeline_no_round_trips(keep, start, redis):
    proxy = start([redis], min_qps=3, rules=[{"match": "k", "stale_ms": 600_000}])
    client = keep(proxy.connect())
    commands = [("INCR", "k"), ("GET", "k")] * 200
    client.pipeline(commands)
    before = int(redis.info("stats")["total_reads_processed"])
    for _ in range(10):
        replies = client.pipeline(commands)
        assert replies[::2] == [int(value) for value in replies[1::2]]
    assert int(redis.info("stats")["total_reads_processed"]) - before < 400


def test_stale_ms_answers_a_throttled_read_and_no_other(keep, start, redis):
    proxy = start([redis], rules=[{"match": "k", "stale_ms": 600_000, "limit_qps": 100}], **EAGER)
    client = keep(proxy.connect())
    cached(client, redis, "GET", "k")
    wait_for(lambda: client.pipeline([("SET", "k", 1), ("GET", "k")]) == ["OK", b"1"])
    *writes, read = client.pipeline([("SET", "k", 2)] * 1000 + [("GET", "k")])
    assert writes[-1].startswith("THROTTLED") and read in (b"1", b"2")
    wait_for(lambda: client.call("GET", "k") == b"2")


def test_prewarm_keeps_a_reply_ready_and_right_without_traffic(keep, start, redis):
    redis.call("SET", "stock", 5)
    proxy = start([redis], expire_ms=600_000, prewarm=[["GET", "stock"]])
    old, new = keep(proxy.connect()), keep(proxy.connect())
    new.call("HELLO", 3)
    for stock in [b"5", b"4"]:
        wait_for(lambda: proxy.stats()["cache"]["bytes"] == 2 * 32)
        before = redis.calls("get")
        assert old.call("GET", "stock") == new.call("GET", "stock") == stock
        assert redis.calls("get") == before
        redis.call("DECR", "stock")
        wait_for(lambda: redis.calls("get") >= before + 2)
    assert proxy.get("/hotkeys")["hotkeys"] == []

    assert not proxy.reload(prewarm=[["INCR", "stock"]])
    assert "INCR is not a cacheable read" in proxy.log()
    assert proxy.reload(prewarm=[["STRLEN", "stock"]], expire_ms=40)
    wait_for(lambda: redis.calls("strlen") > 100)
    assert proxy.stats()["cache"]["entries"] == 1


def prewarm_cost(text):
    return [int(figure) for figure in re.findall(
        r"prewarm costs the backends about (\d+) commands a second.*longer expire_ms", text)]


def test_a_costly_prewarm_is_warned_of_at_load_at_reload_and_by_check(start, redis):
    def check():
        return subprocess.run([*proxy.command, "--check"], capture_output=True, text=True,
                              check=True).stderr

    entries = [["GET", f"stock:{number}"] for number in range(1000)]
    proxy = start([redis], prewarm=entries)
    assert prewarm_cost(proxy.log()) == prewarm_cost(check()) == [80_000]
    assert proxy.reload(prewarm=entries[:100])
    assert proxy.reload(prewarm=entries, rules=[{"match": "stock:*", "expire_ms": 10_000}])
    assert prewarm_cost(proxy.log()) == [80_000, 8000]
    assert check() == ""


@pytest.mark.parametrize("settings", [{}, {"consistency": "eventual"}])
def test_the_warning_says_what_prewarm_costs_redis(start, redis, settings):
    # A long lifetime keeps a busy machine's delays small beside the time between renewals.
    entries = [["MGET", f"a{number}", f"b{number}", f"a{number}"] for number in range(1000)]
    proxy = start([redis], prewarm=entries, expire_ms=600, **settings)
    wait_for(lambda: redis.calls("mget") > 4000)
    [announced] = prewarm_cost(proxy.log())

    def calls_per_second():
        began, before = time.monotonic(), redis.calls()
        time.sleep(3.25)
        return (redis.calls() - before) / (time.monotonic() - began)
    # Renewals are skipped while the machine stalls, so one measurement may come out low.
    wait_for(lambda: announced == pytest.approx(calls_per_second(), rel=0.3),
             f"about {announced} commands a second")


def test_hotkeys_get_and_evict(keep, start, redis):
    client = keep(start([redis], consistency="eventual", min_qps=20, expire_ms=600_000).connect())
    assert client.call("HOTKEYS", "GET") == []
    hot = [("GET", b"\xff"), ("STRLEN", b"\xff"), ("GET", b"\xff"), ("INCR", "counter")]
    first, second = client.pipeline([("SELECT", 2), *hot * 200, ("HOTKEYS", "GET")])[-1]
    assert first[:5] == [b"key", b"\xff", b"db", 2, b"qps"] and second[1] == b"counter"
    assert first[5] > 2 * second[5] > 0
    listed = client.pipeline([("HELLO", 3), *hot * 200, ("HOTKEYS", "GET")])[-1]
    assert list(listed[0]) == [b"key", b"db", b"qps"]

    client.call("SET", "k", 0)
    cached(client, redis, "GET", "k")
    assert client.pipeline([("SET", "k", 1), ("GET", "k"), ("HOTKEYS", "EVICT", "k"), ("GET", "k"),
                            ("HOTKEYS", "EVICT", "cold")]) == ["OK", b"0", 1, b"1", 0]


def test_the_hottest_stay_within_cache_count_and_cache_bytes(keep, start, redis):
    proxy = start([redis], min_qps=5, expire_ms=600_000, cache_count=4, stats_window_ms=1000)
    client = keep(proxy.connect())
    client.pipeline(("SET", f"k{n}", "x" * 30_000) for n in range(12))
    heat(client, "GET", "k0")
    load = [("GET", f"k{n}") for n in range(12) for _ in range(1 + n * n // 8)]

    def cached_keys(most_bytes):
        client.pipeline(load)
        assert proxy.get("/stats")["cache"]["bytes"] <= most_bytes
        return {row["key"] for row in proxy.get("/hotkeys")["hotkeys"] if row["state"] == "cached"}

    wait_for(lambda: cached_keys(4 * 32768) == {"k11", "k10", "k9", "k8"})
    assert proxy.reload(cache_count=1024, cache_bytes=200_000)
    hottest = {f"k{n}" for n in itertools.islice(range(11, 0, -1), 200_000 // 32768)}
    wait_for(lambda: cached_keys(200_000) == hottest)


def test_stale_replies_end_when_the_backend_is_back(keep, start, redis):
    proxy = start([redis], rules=[{"match": "k", "stale_ms": 600_000}], **EAGER)
    client = keep(proxy.connect())
    client.call("SET", "k", "old")
    cached(client, redis, "GET", "k")
    redis.kill()
    wait_for(lambda: client.call("GET", "k") == b"old" and proxy.stats()["cache"]["stale_replies"])
    redis.start()
    wait_for(lambda: client.call("SET", "k", "new") == "OK")
    assert client.call("GET", "k") == b"new"


def test_a_fill_in_flight_does_not_undo_an_eviction(keep, start, redis):
    proxy = start([redis], rules=[{"match": "k", "stale_ms": 600_000}], **EAGER)
    client = keep(proxy.connect())
    cached(client, redis, "GET", "k")
    client.pipeline([("SET", "k", "old"), ("GET", "k"), ("HOTKEYS", "EVICT", "k")])
    redis.kill()
    assert "unavailable" in client.call("GET", "k")


def test_the_hot_reads_of_one_key_share_its_limit_and_are_not_refused(keep, start, redis):
    proxy = start([redis], min_qps=1, rules=[{"match": "h", "limit_qps": 50}])
    readers = [keep(proxy.connect()) for _ in range(8)]
    for field, reader in enumerate(readers):
        cached(reader, redis, "HGET", "h", field)
    loads = [Steady(reader, 100, lambda _, field=field: ("HGET", "h", field))
             for field, reader in enumerate(readers)]
    with ExitStack() as running:
        for load in [*loads, Steady(keep(redis.connect()), 200, lambda n: ("HSET", "h", "x", n))]:
            running.enter_context(load)
        began, before = time.monotonic(), redis.calls("hget")
        time.sleep(2)
        assert redis.calls("hget") - before <= 2 * 50 * (time.monotonic() - began + 1)
    # A stalled machine may let a read cool, and one that isn't hot may be refused.
    assert sum(len(load.errors_seen) for load in loads) < sum(load.sent for load in loads) / 10
