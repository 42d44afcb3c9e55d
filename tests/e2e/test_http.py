import json
import urllib.error
import urllib.request

import pytest
from harness.servers import wait_for
from helpers import EAGER, heat, hot_row


def test_hotkeys_describes_a_hot_command(keep, start, redis):
    proxy = start([redis], min_qps=100, expire_ms=600_000)
    assert proxy.get("/hotkeys")["hotkeys"] == []
    client = keep(proxy.connect())
    client.pipeline([("SELECT", 2), ("SET", "stock:42", 100)])
    row = hot_row(proxy, client, ("get", "stock:42"), hit_rate=1)
    measured = {name: row.pop(name) for name in ["qps", "hit_qps", "avg_latency_us",
                                                 "max_latency_us", "bytes_per_second",
                                                 "hot_since_ms", "top_clients",
                                                 "busy_percent", "key_id"]}
    assert row == {"cmd": "GET stock:42", "key": "stock:42", "db": 2, "backend": redis.address,
                   "state": "cached", "reason": "rate", "hit_rate": 1, "reply_bytes": 9,
                   "error_qps": 0, "throttled_qps": 0, "rule": None}
    assert measured["qps"] == measured["hit_qps"] > 100
    assert measured["max_latency_us"] >= measured["avg_latency_us"]
    assert proxy.get("/hotkeys")["window_ms"] == 5000


def test_hotkeys_says_why_a_command_is_not_cached_and_shows_no_values(keep, start, redis):
    proxy = start([redis], min_qps=100, cache_count=0, password="hunter2")
    client = keep(proxy.connect())
    client.pipeline([("AUTH", "hunter2")] * 2000)
    hot_row(proxy, client, ("SET", "k", "hunter2"), cmd="SET k", state="write")
    hot_row(proxy, client, ("TTL", "k"), cmd="TTL k", state="uncacheable")
    row = hot_row(proxy, client, ("GET", "k"), cmd="GET k", state="no_room", hit_qps=0)
    assert row["avg_latency_us"] > 0 and row["reply_bytes"] == 13
    assert "hunter2" not in json.dumps([proxy.get("/hotkeys"), proxy.stats()]) + proxy.log()
    assert len(proxy.get("/hotkeys?limit=1")["hotkeys"]) == 1


def test_any_key_stays_text(keep, start, redis):
    proxy = start([redis], **EAGER)
    client = keep(proxy.connect())
    hot_row(proxy, client, ("GET", b'\xff\0"\n' + "商".encode()), key='\\xff\\x00"\\x0a商')
    hot_row(proxy, client, ("HGET", "h", "f" * 5000), cmd="HGET h " + "f" * 128 + "...")


def test_a_command_that_cools_goes(keep, start, redis):
    proxy = start([redis], stats_window_ms=300, **EAGER)
    hot_row(proxy, keep(proxy.connect()), ("GET", "k"), cmd="GET k")
    wait_for(lambda: not proxy.get("/hotkeys")["hotkeys"])
    wait_for(lambda: proxy.stats()["cache"]["entries"] == 0)
    assert proxy.stats()["cache"]["bytes"] == 0


def test_stats_counts_and_shows_the_settings_in_force(keep, start, redis):
    proxy = start([{"address": redis.address, "name": "main"}], flags=["--timeout_ms=900"],
                  consistency="eventual", **EAGER)
    wait_for(lambda: proxy.stats()["backends"][0]["state"] == "up")
    client = keep(proxy.connect())
    heat(client, "GET", "k")
    client.call("GET")
    stats = proxy.stats()
    assert (stats["requests"], stats["errors"], stats["clients"]) == (11, 1, 1)
    assert stats["hits"] == 10 - redis.calls("get") > 0
    assert stats["backends"][0].items() >= {
        "name": "main", "address": redis.address, "state": "up", "in_flight": 0,
        "requests": redis.calls("get")}.items()
    assert stats["config"].items() >= {"timeout_ms": 900, "min_qps": 3}.items()
    assert proxy.get("/healthz") == {"status": "ok"}


@pytest.mark.parametrize("route, body, status", [
    ("/nope", None, 404), ("/hotkeys?limit=x", None, 400), ("/hotkeys?limit", None, 400),
    ("/hotkeys?scope=fleet", None, 400), ("/hotkeys?scope=%ff", None, 400),
    ("/alerts?%ff=1", None, 400), ("/stats", b"x", 405)])
def test_a_bad_request_gets_a_json_error(start, redis, route, body, status):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError) as refusal:
        direct.open(start([redis]).url(route), body)
    assert refusal.value.code == status
    assert json.load(refusal.value)["error"]
