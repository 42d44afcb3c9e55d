"""The figures say what becomes of requests, in trouble too."""

import subprocess

import pytest
from harness.resp import ReplyError
from harness.servers import Redis, wait_for
from harness.topologies import Cluster
from helpers import EAGER, fetch, metrics, repeating, spin


def row_with(proxy, list_name="hotkeys", **expected):
    return wait_for(lambda: next((row for row in proxy.get("/hotkeys")[list_name]
                                  if expected.items() <= row.items()), None), str(expected))


def alert(proxy, kind, state="active"):
    return wait_for(lambda: next((alert for alert in proxy.get("/alerts")[state]
                                  if alert["kind"] == kind), None), kind)


@pytest.mark.parametrize("consistency", ["coherent", "linearizable"])
@pytest.mark.parametrize("state, first, commands", [
    ("in_transaction", ("PING",), [("MULTI",), ("GET", "k"), ("EXEC",)]),
    ("watched", ("WATCH", "k"), [("GET", "k")]),
    ("tracked", ("CLIENT", "TRACKING", "ON"), [("GET", "k")])])
def test_a_read_that_passes_the_cache_by_says_why(keep, start, redis, state, first, commands,
                                                  consistency):
    proxy = start([redis], min_qps=50, consistency=consistency)
    client = keep(proxy.connect())
    client.pipeline([("HELLO", 3), first])
    with repeating(client, commands * 10):
        row_with(proxy, cmd="GET k", state=state, hit_rate=0)
        row_with(proxy, "keys", key="k", redis_percent=100)
    assert proxy.stats()["hits"] == 0
    with repeating(keep(proxy.connect()), [("GET", "k")] * 10):
        row_with(proxy, cmd="GET k", state="cached" if consistency == "coherent" else "shared")


@pytest.mark.parametrize("consistency", ["coherent", "eventual", "linearizable"])
@pytest.mark.parametrize("command", [("GET", "k"), ("MGET", "k", "j")])
def test_an_error_is_never_a_hit(keep, start, redis, consistency, command):
    proxy = start([redis], min_qps=50, consistency=consistency)
    client = keep(proxy.connect())
    with repeating(client, [command] * 20):
        wait_for(lambda: proxy.stats()["hits"] > 100)
        redis.kill()
        before = wait_for(lambda: (stats := proxy.stats())["errors"] > 100 and stats)
        row = row_with(proxy, key="k", state="failing", hit_rate=0, busy_percent=0)
        assert row["error_qps"] > 0
        assert alert(proxy, "errors")["severity"] == "critical"
        assert proxy.get("/alerts")["active"][0]["kind"] == "backend_down"
        after = proxy.stats()
        assert after["errors"] > before["errors"] and after["error_qps"] > 0
        assert (after["hits"], after["mget_key_hits"]) == (before["hits"], before["mget_key_hits"])
        redis.start()
        alert(proxy, "errors", "resolved")
        row_with(proxy, key="k", error_qps=0)


def test_a_reply_that_outlives_its_shard_is_called_stale(keep, start, redis):
    proxy = start([redis], min_qps=50, rules=[{"match": "k", "stale_ms": 600_000}])
    with repeating(keep(proxy.connect()), [("GET", "k")] * 20):
        row_with(proxy, state="cached")
        redis.kill()
        row_with(proxy, state="stale", error_qps=0)


@pytest.mark.parametrize("commands", [[("INCR", "k")], [("MULTI",), ("INCR", "k"), ("EXEC",)]])
def test_refusals_are_shown_and_raised_apart_from_errors(keep, start, redis, commands):
    proxy = start([redis], min_qps=50, rules=[{"match": "k", "limit_qps": 20}])
    with repeating(keep(proxy.connect()), commands * 10):
        assert row_with(proxy, cmd="INCR k", state="throttled")["throttled_qps"] > 0
        wait_for(lambda: row_with(proxy, "keys", key="k")["redis_percent"] < 50)
        assert "such as INCR k" in alert(proxy, "throttled")["message"]
        stats = proxy.stats()
        assert stats["throttled_qps"] > 0 == stats["error_qps"]
        wait_for(lambda: proxy.get("/timeline")["points"][-1]["throttled_qps"] > 0)
    alert(proxy, "throttled", "resolved")
    assert "alert errors" not in proxy.log()


def test_a_refused_transaction_is_counted_before_its_bytes_are_freed(keep, start, redis):
    proxy = start([redis], min_qps=50, rules=[{"match": "k", "limit_qps": 1}])
    client = keep(proxy.connect())
    with repeating(keep(proxy.connect()), [("MULTI",), ("SET", "k", "v"), ("EXEC",)] * 10):
        row_with(proxy, key="k", state="throttled")
        # A value this large is unmapped when it is freed, so reading its key then would crash.
        replies = [client.pipeline([("MULTI",), ("SET", "k", "x" * 20_000_000), ("EXEC",)])[-1]
                   for _ in range(5)]
    assert any(str(reply).startswith("THROTTLED") for reply in replies)


def test_a_row_and_its_alert_follow_the_rate_without_waiting_for_the_window(keep, start, redis):
    proxy = start([redis], min_qps=50, alert_qps=100, stats_window_ms=60_000)
    client = keep(proxy.connect())

    def alerted_rate():
        return int(alert(proxy, "hot_command")["message"].split(" takes ")[1].split()[0])

    with repeating(client, [("GET", "k")] * 5):  # At most 500 a second.
        assert alerted_rate() < 600
    with repeating(client, [("GET", "k")] * 200):
        wait_for(lambda: row_with(proxy, cmd="GET k")["qps"] > 2000 and alerted_rate() > 2000)
    wait_for(lambda: not any(proxy.get("/hotkeys")[name] for name in ["hotkeys", "keys"]))
    worst = alert(proxy, "hot_command", "resolved")["message"]
    assert int(worst.split(" takes ")[1].split()[0]) > 2000


def test_time_is_put_down_to_the_client_that_takes_it(keep, start, redis):
    proxy = start([redis])
    costly, *cheap = (keep(proxy.connect()) for _ in range(21))
    for number, client in enumerate([costly, *cheap]):
        client.call("CLIENT", "SETNAME", f"app{number}")

    def blamed():
        costly.call("EVAL", spin(5), 1, "k")
        for client in cheap:
            client.pipeline([("INCR", "k")] * 5)
        return [top for row in proxy.get("/hotkeys")["keys"] for top in row["top_clients"]
                if row["busy_percent"] > 5 and top["busy_percent"] > 0.8 * row["busy_percent"]]

    [top] = wait_for(blamed)
    assert top["client"] == "app0" and top["share"] < 0.2


def test_a_hot_key_is_put_down_to_the_shard_that_it_has_moved_to(keep, start):
    cluster = keep(Cluster())
    proxy = start(cluster.nodes, mode="cluster", min_qps=50, stats_window_ms=60_000)
    slot = cluster.slot_of("k")
    with repeating(keep(proxy.connect()), [("INCR", "k")] * 20):
        for _ in range(2):
            for list_name in ["keys", "hotkeys"]:
                row_with(proxy, list_name, key="k", backend=cluster.owner(slot).address)
            cluster.move_on(slot)


def test_keys_that_differ_never_look_alike(keep, start, redis):
    proxy = start([redis], min_qps=20, alert_qps=20)
    long = "p" * 900
    shown = {b"a\x00": r"a\x00", rb"a\x00": r"a\x5cx00", rb"a\b": r"a\b",
             long + "1": long + "1", long + "2": long + "2"}
    with repeating(keep(proxy.connect()), [("GET", key) for key in shown] * 5):
        for key in shown.values():
            row_with(proxy, "keys", key=key)
            row_with(proxy, key=key, cmd=f"GET {key}")
        wait_for(lambda: {f"GET {key}" for key in shown.values()}
                 <= {found["subject"] for found in proxy.get("/alerts")["active"]})


def test_a_limit_says_how_many_rows_there_are(keep, start, redis):
    proxy = start([redis], min_qps=20)
    with repeating(keep(proxy.connect()), [("GET", n) for n in range(6)] * 5):
        wait_for(lambda: (hot := proxy.get("/hotkeys?limit=2"))["totals"]
                 == {"hotkeys": 6, "keys": 6, "kinds": 0} and len(hot["hotkeys"]) == 2)


def states(proxy):
    return [backend["state"] for backend in proxy.stats()["backends"]]


def test_every_backend_is_probed_from_the_start(keep, start):
    good, dead, locked, frozen = (keep(Redis("--requirepass", password))
                                  for password in ["pw", "pw", "other", "pw"])
    dead.kill()
    frozen.freeze()
    proxy = start([good, dead, locked, frozen], backend_password="pw", timeout_ms=60_000)
    wait_for(lambda: states(proxy) == ["up", "down", "down", "probing"])
    assert "WRONGPASS" in proxy.stats()["backends"][2]["last_error"]
    up = metrics(proxy)
    assert [up[f'backend_up{{backend="{each.address}"}}']
            for each in [good, dead, locked, frozen]] == [1, 0, 0, 0]
    frozen.thaw()
    dead.start()
    with locked.connect() as admin:
        admin.pipeline([("AUTH", "other"), ("CONFIG", "SET", "requirepass", "pw")])
    wait_for(lambda: states(proxy) == ["up"] * 4)
    assert proxy.stats()["requests"] == 0


def test_a_backend_that_wants_a_password_that_heatsink_lacks_is_down(keep, start):
    proxy = start([keep(Redis("--requirepass", "pw"))])
    wait_for(lambda: states(proxy) == ["down"])
    assert "NOAUTH" in proxy.stats()["backends"][0]["last_error"]


def test_a_reload_with_a_wrong_password_shows_without_traffic(keep, start):
    proxy = start([keep(Redis("--requirepass", "pw"))], backend_password="pw")
    wait_for(lambda: states(proxy) == ["up"])
    assert proxy.reload(backend_password="typo")
    wait_for(lambda: states(proxy) == ["down"])


def test_a_backend_that_is_stuck_in_a_script_is_down(keep, start):
    redis = keep(Redis("--busy-reply-threshold", "10"))
    proxy = start([redis])
    keep(redis.connect()).send("EVAL", "while true do end", 0)
    wait_for(lambda: "BUSY" in proxy.stats()["backends"][0]["last_error"])
    redis.call("SCRIPT", "KILL")
    wait_for(lambda: states(proxy) == ["up"])


def test_without_health_checks_an_outage_does_not_keep_traffic_away(start, redis):
    proxy = start([redis], health_check_ms=0)
    redis.kill()
    assert "unavailable" in proxy.call("GET", "k")
    assert states(proxy) == ["down"] and fetch(proxy, "/readyz")[0] == 200


def test_a_backend_that_is_full_is_up_while_it_serves(keep, start, redis):
    proxy = start([redis], health_check_ms=50, tracking=False)
    admin, client = keep(redis.connect()), keep(proxy.connect())
    wait_for(lambda: states(proxy) == ["up"])
    assert client.call("INCR", "n") == 1
    admin.call("CONFIG", "SET", "maxclients", 1)
    assert "max number of clients" in proxy.call("BLPOP", "jobs", 1)
    wait_for(lambda: states(proxy) == ["up"])
    [check] = [line for line in admin.call("CLIENT", "LIST").split(b"\n") if b"cmd=ping" in line]
    admin.call("CLIENT", "KILL", "ID", check.split()[0].removeprefix(b"id="))
    wait_for(lambda: b"rejected_connections:1\r" not in admin.call("INFO", "stats"))
    assert states(proxy) == ["up"] and fetch(proxy, "/readyz")[0] == 200
    assert client.call("INCR", "n") == 2


def test_readyz_needs_one_backend_that_answers(start, shards):
    for shard in shards:
        shard.kill()
    proxy = start(shards, http_password="pw")
    status, body = fetch(proxy, "/readyz")
    assert status == 503 and "no backend answers" in body
    assert fetch(proxy, "/healthz")[0] == 200
    shards[2].start()
    wait_for(lambda: fetch(proxy, "/readyz")[0] == 200)
    shards[2].kill()
    wait_for(lambda: fetch(proxy, "/readyz")[0] == 503)


def test_readyz_waits_for_a_cluster_to_be_known(keep, start):
    seed = keep(Redis("--cluster-enabled", "yes"))
    seed.kill()
    proxy = start([seed], mode="cluster")
    assert "topology" in fetch(proxy, "/readyz")[1]
    seed.start()
    seed.call("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    wait_for(lambda: fetch(proxy, "/readyz")[0] == 200)


def test_readyz_refuses_while_a_backend_loads_and_while_shutting_down(keep, start, slow_to_load):
    proxy = start([slow_to_load], timeout_ms=60_000, health_check_ms=50)
    with slow_to_load.loading():
        wait_for(lambda: fetch(proxy, "/readyz")[0] == 503)
    wait_for(lambda: fetch(proxy, "/readyz")[0] == 200)
    client = keep(proxy.connect())
    slow_to_load.freeze()
    client.send("GET", "k")
    wait_for(lambda: proxy.stats()["requests"])
    proxy.process.terminate()
    wait_for(lambda: "shutting down" in fetch(proxy, "/readyz")[1])
    assert fetch(proxy, "/healthz")[0] == 200
    slow_to_load.thaw()
    assert client.read() is None


def test_calls_and_errors_are_counted_by_command(keep, start, shards):
    proxy = start(shards, **EAGER)
    client = keep(proxy.connect())
    replies = client.pipeline([("SET", "k", "v"), ("MGET", "a", "b", "c"), ("OBJECT", "FREQ", "k")]
                              + [("get", "k"), ("LPOP", "k"), ("PING",)] * 100
                              + [("GET",), *((f"no{n}",) for n in range(50))])
    proxy.stats()
    found = metrics(proxy)
    assert {name: (found[f'command_calls_total{{command="{name}"}}'],
                   found[f'command_errors_total{{command="{name}"}}'])
            for name in ["set", "mget", "object|freq", "get", "lpop", "ping", "other"]} == {
        "set": (1, 0), "mget": (1, 0), "object|freq": (1, 1), "get": (101, 1), "lpop": (100, 100),
        "ping": (100, 0), "other": (50, 50)}
    for name, total in [("calls", len(replies)),
                        ("errors", sum(isinstance(reply, ReplyError) for reply in replies))]:
        assert sum(count for series, count in found.items()
                   if series.startswith(f"command_{name}_total")) == total


def test_latency_is_told_by_command(keep, start, redis):
    proxy = start([redis])
    client = keep(proxy.connect())
    for _ in range(5):
        client.call("EVAL", spin(20), 0)
        client.pipeline([("GET", n) for n in range(500)])
    proxy.stats()
    found = metrics(proxy)
    count, total = (found[f'command_latency_seconds_{part}{{command="eval"}}']
                    for part in ["count", "sum"])
    assert count > 0 and total / count >= 0.02
    assert found['command_latency_seconds_count{command="get"}'] > 0
    subprocess.run(["promtool", "check", "metrics"], input=proxy.text("/metrics"), text=True,
                   check=True)
