"""/senders: who is costing which shard, held against what was really sent."""

import itertools
import subprocess
import time
from contextlib import contextmanager

import pytest
from harness.resp import encode
from harness.servers import Redis, wait_for
from helpers import Steady, Workers, fetch, key_on, metrics, named, not_sanitized, spin
from users import log_in


@contextmanager
def flood(proxy):
    """Unnamed clients that write as fast as they can."""
    command = ["redis-benchmark", "-p", str(proxy.port), "-c", "2", "-P", "64", "-r", "100000",
               "-n", "1000000000", "SET", "noise:__rand_int__", "v"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def row(proxy, name, route="/senders", **expected):
    return next((found for found in proxy.get(route)[name] if expected.items() <= found.items()),
                {"qps": 0, "bytes_per_second": 0, "busy_percent": 0, "backends": []})


def within_a_fifth(shown, true):
    return true > 0 and abs(shown - true) <= true / 5


def test_a_flood_is_named_with_its_prefix_whatever_ids_its_keys_have(keep, start, shards):
    proxy = start(shards)
    etl = Steady(named(keep, proxy, "etl"), 4000, lambda n: ("SET", f"batch:{n}:part", "v" * 100))
    web = Steady(named(keep, proxy, "web"), 400, lambda n: ("GET", f"user:{n:x}f:cart"))
    with etl, web:
        wait_for(lambda: all(within_a_fifth(row(proxy, name, **fields)["qps"], load.rate())
                             for load, name, fields in [
                                 (etl, "senders", {"client": "etl"}),
                                 (web, "senders", {"client": "web"}),
                                 (etl, "prefixes", {"prefix": "batch:"}),
                                 (web, "prefixes", {"prefix": "user:"})]))
        wait_for(lambda: [each["prefix"] for each in proxy.get("/senders")["prefixes"]]
                 == ["batch:", "user:"])
        first = proxy.get("/senders?limit=1")["senders"]
        assert [(each["client"], each["user"], each["host"]) for each in first] == [
            ("etl", "default", "127.0.0.1")]
        assert {each["backend"] for each in first[0]["backends"]} == {s.address for s in shards}
        assert {"command": "SET", "prefix": "batch:"}.items() <= first[0]["activities"][0].items()
        assert metrics(proxy)['prefix_requests_per_second{prefix="batch:",db="0"}'] > 0
        assert metrics(proxy)['sender_busy_percent{client="etl",user="default",host="",'
                              f'backend="{shards[0].address}"}}'] > 0
        subprocess.run(["promtool", "check", "metrics"], input=proxy.text("/metrics"), text=True,
                       check=True)
    wait_for(lambda: not proxy.get("/senders")["senders"])
    assert fetch(proxy, "/senders?scope=fleet")[0] == 400


@not_sanitized
def test_light_senders_figures_hold_beside_a_flood(keep, start, shards):
    proxy = start(shards)
    value = "x" * 30_000
    named(keep, proxy, "loader").pipeline(("SET", f"image:{n}", value) for n in range(100))
    images = Steady(named(keep, proxy, "images"), 100, lambda n: ("GET", f"image:{n % 100}"))
    small = Steady(named(keep, proxy, "small"), 200, lambda n: ("GET", f"tiny:{n}"))
    with flood(proxy), images, small:
        for name, fields in [("senders", {"client": "images"}), ("prefixes", {"prefix": "image:"})]:
            wait_for(lambda: within_a_fifth(row(proxy, name, **fields)["bytes_per_second"],
                                            images.rate() * len(value)))
        wait_for(lambda: within_a_fifth(row(proxy, "senders", client="small")["qps"], small.rate()))
        assert row(proxy, "senders", client="small")["bytes_per_second"] < 100_000
        assert proxy.get("/senders")["senders"][0]["host"] == "127.0.0.1"


def test_one_script_is_charged_to_each_sender_at_what_it_costs_that_sender(keep, start, shards):
    proxy = start(shards)
    key, script = key_on(proxy, shards[1], "job:"), spin("tonumber(ARGV[1])")
    loads = {name: (Steady(named(keep, proxy, name), 40,
                           lambda _, ms=ms: ("EVAL", script, 1, key, ms)), ms)
             for name, ms in [("report", 4), ("checkout", 1)]}

    def is_right(name):
        load, ms = loads[name]
        return [each["backend"] for each in row(proxy, "senders", client=name)["backends"]
                if within_a_fifth(each["busy_percent"], load.rate() * ms / 10)]
    with loads["report"][0], loads["checkout"][0]:
        for name in loads:
            assert wait_for(lambda: is_right(name), name) == [shards[1].address]


def test_hits_take_none_of_a_shards_time_and_keys_takes_every_shards(keep, start, shards):
    proxy = start(shards, min_qps=50)
    for shard in shards:
        shard.call("EVAL", "for i = 1, 20000 do redis.call('SET', 'k' .. i, 1) end", 0)
    with (Steady(named(keep, proxy, "shop"), 2000, lambda _: ("GET", "stock:1")),
          Steady(named(keep, proxy, "admin"), 20, lambda _: ("KEYS", "none*"))):
        wait_for(lambda: [each["busy_percent"] > 0.3 for each in row(
            proxy, "senders", client="admin")["backends"]] == [True] * 3)
        wait_for(lambda: (shop := row(proxy, "senders", client="shop"))["qps"] > 500
                 and shop["redis_qps"] < shop["qps"] / 10)


def test_a_transaction_counts_as_the_commands_that_a_quota_would_count(keep, start, redis):
    proxy = start([redis])
    words = [("MULTI",), *[("SET", "batch:1", 1)] * 15, *[("TTL", "batch:1")] * 3, ("EXEC",)]
    with Steady(named(keep, proxy, "etl"), 2000, lambda n: words[n % 20]) as load:
        wait_for(lambda: (etl := row(proxy, "senders", client="etl"))["qps"] and
                 within_a_fifth(etl["activities"][0]["qps"], load.rate() * 15 / 20) and
                 within_a_fifth(etl["qps"], load.rate() * 18 / 20))


def test_users_are_told_apart_and_names_stay_text(keep, begin):
    estate, proxy = begin()
    for user in ("cart", "stock"):
        estate.acl(user, "+client|setname")
    clients = {user: log_in(keep, proxy, user) for user in ("cart", "stock")}
    for client in clients.values():
        client.call("CLIENT", "SETNAME", 'a"\\<b>')
    with (Steady(clients["cart"], 100, lambda n: ("GET", b'cart:"\xff:%d' % n)),
          Steady(clients["stock"], 100, lambda n: ("GET", f"stock:{n}"))):
        wait_for(lambda: all(row(proxy, "senders", client='a"\\<b>', user=user)["qps"] > 20
                             for user in clients))
        assert row(proxy, "prefixes", prefix='cart:"\\xff:')["qps"]
        subprocess.run(["promtool", "check", "metrics"], input=proxy.text("/metrics"), text=True,
                       check=True)


@not_sanitized
def test_memory_and_series_are_fixed_under_a_million_names(keep, start, redis):
    proxy = start([redis])
    numbers = itertools.count()

    def send_names(count):
        subprocess.run(["redis-cli", "-p", str(proxy.port), "--pipe"], check=True, input=b"".join(
            encode("CLIENT", "SETNAME", f"w{n}") + encode("GET", f"{n}p:k")
            for n in itertools.islice(numbers, count)), stdout=subprocess.DEVNULL)
    with Steady(named(keep, proxy, "etl"), 500, lambda n: ("SET", f"batch:{n % 50}", 1)):
        send_names(200_000)
        before = proxy.memory_bytes()
        with Workers(lambda: (wait_for(lambda: row(proxy, "senders", client="etl")["qps"]),
                              time.sleep(0.2))):
            send_names(800_000)
        assert proxy.memory_bytes() - before < 8 << 20
        assert len(proxy.get("/senders")["senders"]) <= 100
        assert sum(name.startswith("sender_requests") for name in metrics(proxy)) <= 20


@pytest.mark.parametrize("name, fields", [("senders", {"client": "etl"}),
                                          ("prefixes", {"prefix": "batch:"})])
def test_a_fleet_adds_them_up(keep, start, redis, name, fields):
    hub = keep(Redis())
    members = [start([redis], fleet_redis=hub, fleet_name="f") for _ in range(3)]
    one, other = (Steady(named(keep, proxy, "etl"), 1000, lambda n: ("SET", f"batch:{n}", 1))
                  for proxy in members[:2])
    with one, other:
        found = wait_for(lambda: (summed := row(members[2], name, "/senders?scope=fleet", **fields))
                         and within_a_fifth(summed["qps"], one.rate() + other.rate()) and summed)
    assert found["members"] == 2 and found["backends"][0]["backend"] == redis.address
    assert members[2].stats()["fleet"]["reports_malformed"] == 0


@not_sanitized
@pytest.mark.parametrize("min_qps, rate", [(50, 80), (1000, 1600)])
def test_a_steady_key_is_one_spell_at_its_true_rate_beside_other_traffic(keep, start, redis,
                                                                         min_qps, rate):
    proxy = start([redis], min_qps=min_qps)

    def is_steady():  # A machine that stalls makes the load itself uneven, so it may take tries.
        key = f"stock:{time.time()}"
        with Steady(keep(proxy.connect()), rate, lambda _: ("GET", key)):
            wait_for(lambda: row(proxy, "keys", "/hotkeys", key=key)["qps"])
            shown = [proxy.stats() and row(proxy, "keys", "/hotkeys", key=key)["qps"]
                     for _ in range(8)]
        spells = [spell for spell in proxy.get("/hotkeys/history")["keys"] if spell["key"] == key]
        return (len(spells) == 1 and spells[0]["commands"] == ["GET"] and
                all(within_a_fifth(qps, rate) for qps in [spells[0]["peak_qps"], *shown]))
    with Steady(keep(proxy.connect()), 2500 if rate < 100 else 15_000, lambda n: ("GET", n)):
        wait_for(is_steady, seconds=90)
