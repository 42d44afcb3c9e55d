"""Keys and kinds of command are hot by their rate, by Redis's time, or by their bytes."""

import hashlib
import itertools
import time

import pytest
from harness.servers import Redis, wait_for
from helpers import Workers, keys_on
from storms import MEGABYTE, MODES, SLOW_INCR, SPIN, Pool, listed, start_in_mode

NAMED = ("CLIENT", "SETNAME", "shop")
CHANNEL = "__heatsink__:fleet:shop"
numbers = itertools.count()


def row_under(pool, commands_of, name, route="/hotkeys", **expected):
    """Keeps the load up until a list has such a row."""
    def row():
        for _ in range(3):
            pool.run_each(lambda _: commands_of(next(numbers)))
        return listed(pool.proxy, name, route, **expected)
    return wait_for(row, f"{name} to list {expected}", 10)


def senders(row):
    return [sender["client"] for sender in row["top_clients"]]


def varied(key, count):
    return lambda n: [("SISMEMBER", key, f"{n}:{each}") for each in range(count)]


def shown(script):
    return hashlib.sha1(script.encode()).hexdigest()[:12]


@pytest.mark.parametrize("mode", MODES)
def test_keys_and_kinds_are_listed_with_their_reason_and_senders(keep, start, mode):
    proxy, server = start_in_mode(keep, start, mode)
    pool = Pool(keep, proxy, 4, NAMED, ("SET", "page", MEGABYTE))
    second_key = "return redis.call('exists', KEYS[2])"

    buyers = row_under(pool, varied("buyers", 100), "keys", key="buyers", reason="rate")
    assert [command["name"] for command in buyers["commands"]] == ["SISMEMBER"]
    assert (buyers["db"], buyers["redis_percent"]) == (0, 100)
    assert buyers["backend"] == proxy.stats()["backends"][0]["name"]
    rows = [
        buyers,
        row_under(pool, lambda n: [("EVAL", second_key, 2, f"{{s}}{n}:{each}", "{s}stock")
                                   for each in range(50)], "keys", key="{s}stock"),
        row_under(pool, lambda n: [("EVAL", SLOW_INCR, 1, "n")], "keys", key="n", reason="time"),
        row_under(pool, lambda n: [("GET", "page")], "keys", key="page", reason="bytes"),
        row_under(pool, lambda n: [("GET", "page")], "hotkeys", cmd="GET page", reason="bytes"),
        row_under(pool, lambda n: [("EVAL", SPIN, 0)], "kinds", kind=f"EVAL {shown(SPIN)}",
                  reason="time"),
        row_under(pool, lambda n: [("MULTI",), ("EVAL", SLOW_INCR, 1, f"own{n}"), ("EXEC",)],
                  "kinds", kind=f"MULTI EVAL {shown(SLOW_INCR)} EXEC", reason="time")]
    assert all(senders(row) == ["shop"] for row in rows if "cmd" not in row)
    assert rows[2]["busy_percent"] > 0


def test_a_row_names_its_own_shard_and_database(keep, start, shards):
    proxy = start(shards)
    pool = Pool(keep, proxy, 2)
    for key, shard in zip(keys_on(proxy, shards), shards):
        assert row_under(pool, varied(key, 200), "keys", key=key)["backend"] == shard.address
    pool = Pool(keep, start(shards[:1]), 2, ("SELECT", 5))
    assert row_under(pool, varied(b"\xff\"\n", 200), "keys", db=5)["key"].startswith("\\xff")
    assert "hot_key_requests_per_second{" in pool.proxy.text("/metrics")


def test_cheap_requests_over_many_keys_are_neither_listed_nor_much_timed(keep, start, redis):
    proxy = start([redis], min_busy_percent=90)
    client = keep(proxy.connect())
    for _ in range(200):
        client.pipeline(("GET", next(numbers)) for _ in range(500))
    assert proxy.stats()["requests"] == 100_000 and redis.calls("time") < 1000
    assert not proxy.get("/hotkeys")["keys"] and not proxy.get("/hotkeys")["kinds"]


def test_odd_requests_can_be_measured(keep, start, redis):
    proxy = start([redis], min_qps=5, min_bytes_per_second=1, min_busy_percent=0.01)
    pool = Pool(keep, proxy, 3)
    commands = [("MULTI",), ("EXEC",), ("MULTI",), ("PING",), ("CLIENT", "GETNAME"), ("EXEC",),
                ("EVAL", "", 0), ("GET", ""), ("DBSIZE",), ("SCAN", 0), ("PUBLISH", "c", ""),
                ("MGET", *range(300)), ("BLPOP", "q", 0.001)]
    expected = keep(redis.connect()).pipeline(commands)
    assert all(pool.run(*commands) == [expected] * 3 for _ in range(5))
    row_under(pool, lambda n: commands[:-1] * 5, "keys", key="")
    assert proxy.get("/hotkeys")["kinds"] and proxy.text("/metrics")


@pytest.mark.parametrize("commands, min_busy_percent", [
    ([("GET", "page")], 0.5), ([("HGETALL", "wide")], 0.1),
    ([("HGET", "wide", n) for n in range(20)], 0.5)], ids=["bytes", "time", "fields of a hot key"])
def test_what_pays_is_cached_below_min_qps(keep, start, redis, commands, min_busy_percent):
    redis.call("SET", "page", MEGABYTE)
    redis.call("HSET", "wide", *(word for n in range(5000) for word in (n, n)))
    proxy = start([redis], min_busy_percent=min_busy_percent, expire_ms=600_000)
    client, name = keep(proxy.connect()), commands[0][0].lower()
    expected = keep(redis.connect()).pipeline(commands, raw=True)

    def is_spared():
        before = redis.calls(name)
        for _ in range(20):
            assert client.pipeline(commands, raw=True) == expected
            time.sleep(0.004)  # No one command may reach min_qps.
        return redis.calls(name) == before
    wait_for(is_spared)
    proxy.call("DEL", "page", "wide")
    assert not client.call(*commands[0])


def cost_of_wide_mgets(client, redis, count):
    """How many commands Redis runs for them, TIME apart, at up to a hundred a second."""
    before = redis.calls() - redis.calls("time")
    for _ in range(count):
        assert client.call("MGET", *range(60)) == [None] * 60
        time.sleep(0.01)
    return redis.calls() - redis.calls("time") - before


def test_a_wide_mget_that_does_not_pay_ends_up_forwarded(keep, start, redis):
    proxy = start([redis], min_qps=30)
    client = keep(proxy.connect())
    # A stall of the machine cools the command, and heatsink then has to find this out again.
    wait_for(lambda: cost_of_wide_mgets(client, redis, 150) < 180
             and listed(proxy, "hotkeys", state="unprofitable"))


def test_finding_that_out_costs_redis_little(keep, start, redis):
    assert cost_of_wide_mgets(keep(start([redis], min_qps=30).connect()), redis, 300) < 900


def test_a_limit_on_a_script_spares_other_commands_on_its_key(keep, start, shards):
    proxy = start(shards, rules=[
        {"match": "stock", "command": ["eval", "EVALSHA"], "limit_qps": 5},
        {"match": "stock", "backend": shards[1].address}])
    client = keep(proxy.connect())
    replies = client.pipeline([("EVAL", "return redis.call('decr', KEYS[1])", 1, "stock"),
                               ("INCR", "stock"), ("GET", "stock")] * 100)
    sold = sum(isinstance(reply, int) for reply in replies[0::3])
    assert 5 <= sold < 50 and replies[-3].startswith("THROTTLED")
    assert not any(isinstance(reply, str) for reply in replies[1::3] + replies[2::3])
    assert shards[1].call("GET", "stock") == b"%d" % (100 - sold)


def test_a_rule_for_one_command_leaves_the_others_cached(keep, start, redis):
    proxy = start([redis], min_qps=20, rules=[{"command": "STRLEN", "cache": False}])
    pool = Pool(keep, proxy, 1)
    for name, state in [("STRLEN", "excluded"), ("GET", "cached")]:
        row_under(pool, lambda n: [(name, "k")] * 100, "hotkeys", cmd=f"{name} k", state=state)


def test_a_limit_on_a_command_without_keys_is_refused(start, redis):
    proxy = start([redis])
    assert not proxy.reload(rules=[{"command": "KEYS", "limit_qps": 5}])
    assert "KEYS names none" in proxy.log()


def test_alerts_history_and_metrics_cover_keys_and_kinds(keep, start, redis):
    proxy = start([redis], alert_busy_percent=2, min_busy_percent=1)
    pool = Pool(keep, proxy, 2, NAMED)

    def load(_):
        return [("EVAL", SLOW_INCR, 1, "stock"), ("EVAL", SPIN, 0)]
    row_under(pool, load, "active", "/alerts", kind="hot_key", subject="stock")
    row_under(pool, load, "active", "/alerts", kind="hot_kind")
    metrics = proxy.text("/metrics")
    assert f'hot_key_busy_percent{{key="stock",db="0",backend="{redis.address}"}}' in metrics
    assert f'hot_kind_busy_percent{{kind="EVAL {shown(SPIN)}"' in metrics

    wait_for(lambda: not proxy.get("/alerts")["active"])
    for name in ["keys", "kinds"]:
        episode = wait_for(lambda: [row for row in proxy.get("/hotkeys/history")[name]
                                    if row["end_ms"]])[0]
        assert episode["reason"] == "time" and episode["peak_busy_percent"] > 1
        assert senders(episode) == ["shop"]
    wait_for(lambda: 'key="stock"' not in proxy.text("/metrics"))


def test_a_key_that_is_hot_only_in_sum_is_listed_by_every_member(keep, start, redis):
    hub = keep(Redis())
    members = [start([redis], fleet_redis=hub, fleet_name="shop", min_qps=600) for _ in range(3)]
    pools = [Pool(keep, proxy, 1) for proxy in members]

    def step():
        for pool in pools:
            pool.run(*varied("buyers", 25)(next(numbers)))
        time.sleep(0.05)

    with Workers(step):
        for proxy in members:
            wait_for(lambda: listed(proxy, "keys", key="buyers", reason="rate"))
            wait_for(lambda: listed(proxy, "keys", "/hotkeys?scope=fleet", key="buyers", members=3))
        fleet = members[0].stats()["fleet"]
        assert (fleet["members"], fleet["reports_malformed"]) == (3, 0)
    wait_for(lambda: not members[0].get("/hotkeys?scope=fleet")["keys"])


def test_a_fleets_user_needs_only_its_one_channel(keep, start, redis):
    hub = keep(Redis("--user", "pool", "on", ">secret", f"&{CHANNEL}", "+publish", "+subscribe",
                     "+ping"))
    members = [start([redis], fleet_redis=hub, fleet_name="shop", fleet_user="pool",
                     fleet_password="secret") for _ in range(2)]
    pool = Pool(keep, members[0], 1)
    row_under(pool, lambda n: [("GET", "k")] * 200, "keys", key="k")
    with Workers(lambda: pool.run(*[("GET", "k")] * 200)):
        wait_for(lambda: listed(members[1], "hotkeys", "/hotkeys?scope=fleet", cmd="GET k"))
    assert all(proxy.stats()["fleet"]["connected"] for proxy in members)
