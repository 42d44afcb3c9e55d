"""Who sends a hot command, its history, alerts and metrics."""

import re
import subprocess
import time
from pathlib import Path

from harness.servers import ROOT, Redis, wait_for
from helpers import EAGER, Workers, fetch, hot_row


def alerts(proxy, state="active"):
    return [(alert["kind"], alert["subject"]) for alert in proxy.get("/alerts")[state]]


def test_a_row_says_who_sends_it_how_much_and_since_when(keep, start, redis):
    proxy = start([redis], min_qps=100, stats_sample_rate=1, stats_window_ms=500)
    named, plain, twin = (keep(proxy.connect()) for _ in range(3))
    named.pipeline([("CLIENT", "SETNAME", "checkout"), ("SET", "k", "x" * 1000)])
    began = time.time() * 1000

    def row():
        for client, count in [(named, 600), (plain, 100), (twin, 100)]:
            client.pipeline([("GET", "k")] * count)
        return next((row for row in proxy.get("/hotkeys")["hotkeys"] if row["top_clients"]
                     and 0.7 < row["top_clients"][0]["share"] < 0.8), None)

    found = wait_for(row)
    assert [top["client"] for top in found["top_clients"]] == ["checkout", "127.0.0.1"]
    assert round(found["bytes_per_second"] / found["qps"]) in range(1025, 1034)
    assert began - 5 <= found["hot_since_ms"] <= time.time() * 1000


def test_history_keeps_each_episode_after_it_is_over(keep, start, redis):
    proxy = start([redis], min_qps=100, stats_window_ms=300)
    client = keep(proxy.connect())
    for _ in range(2):
        hot_row(proxy, client, ("GET", "k"), cmd="GET k")
        assert proxy.get("/hotkeys/history")["episodes"][0]["end_ms"] is None
        wait_for(lambda: not proxy.get("/hotkeys")["hotkeys"]
                 and not proxy.stats()["cache"]["hot_commands"])
    second, first = proxy.get("/hotkeys/history")["episodes"]
    assert first["start_ms"] <= first["end_ms"] < second["start_ms"] <= second["end_ms"]
    assert first["cmd"] == "GET k" and first["peak_qps"] > 100
    assert proxy.get("/hotkeys/history?limit=1")["episodes"] == [second]


def test_a_hot_command_is_raised_once_and_resolved_once(keep, start, redis):
    proxy = start([redis], min_qps=20, alert_qps=100, stats_window_ms=300)
    client = keep(proxy.connect())
    with Workers(lambda: client.pipeline([("GET", "k\n")] * 200)):
        wait_for(lambda: alerts(proxy))
        for _ in range(5):
            proxy.stats()
    wait_for(lambda: not alerts(proxy))
    assert alerts(proxy, "resolved").count(("hot_command", "GET k\\x0a")) == 1
    assert proxy.log().count("alert hot_command") == proxy.log().count("resolved hot_command") == 1


def test_a_backend_that_is_down_is_raised_and_resolved_with_no_traffic(start, redis):
    proxy = start([redis])
    proxy.call("GET", "k")
    redis.kill()
    wait_for(lambda: alerts(proxy) == [("backend_down", redis.address)])
    redis.start()
    wait_for(lambda: not alerts(proxy))
    assert proxy.log().count("alert backend_down") == proxy.log().count("resolved backend") == 1


def test_a_backend_that_does_not_track_is_raised(keep, start):
    backend = keep(Redis())
    backend.call("ACL", "SETUSER", "default", "-client|tracking")
    proxy = start([backend])
    proxy.call("GET", "k")
    wait_for(lambda: alerts(proxy) == [("backend_not_tracking", backend.address)])
    assert "NOPERM" in proxy.get("/alerts")["active"][0]["message"]
    backend.call("ACL", "SETUSER", "default", "+@all")
    wait_for(lambda: not alerts(proxy))


def test_metrics_pass_promtool_and_agree_with_stats(keep, start, redis):
    proxy = start([{"address": redis, "name": 'a"b'}], fleet_redis=redis, fleet_name="f", **EAGER)
    client = keep(proxy.connect())
    client.pipeline([("GET", n) for n in range(50)] * 20 + [("GET",)])
    hot_row(proxy, client, ("GET", b'\\"}\n\xff'), state="cached", key='\\"}\\x0a\\xff')
    stats = proxy.stats()
    body = fetch(proxy, "/metrics")[1]
    subprocess.run(["promtool", "check", "metrics"], input=body, text=True, check=True)
    samples = dict(line.rsplit(" ", 1) for line in body.splitlines() if line[0] != "#")
    for name in ["requests", "errors", "hits"]:
        assert int(samples[f"heatsink_{name}_total"]) == stats[name] > 0
    assert samples['heatsink_backend_up{backend="a\\"b"}'] == "1"
    assert int(samples['heatsink_backend_latency_seconds_count{backend="a\\"b"}']) >= 50
    assert all(f'heatsink_overflows_total{{limit="{name}"}}' in samples
               for name in stats["overflows"])
    assert sum(name.startswith("heatsink_hot_command_hit_ratio") for name in samples) == 20
    rules = (ROOT / "conf/prometheus-rules.yml").read_text().replace("(", " ").replace(")", " ")
    used = {word.split("[")[0].split("{")[0] for word in rules.split()
            if word.startswith("heatsink_")}
    declared = {line.split()[2] for line in body.splitlines() if line.startswith("# TYPE")}
    assert used and {re.sub("_(bucket|count)$", "", name) for name in used} <= declared


def test_the_prometheus_rules_fire_when_they_should():
    subprocess.run(["promtool", "test", "rules", "prometheus-rules-test.yml"],
                   cwd=Path(__file__).parent, check=True)
