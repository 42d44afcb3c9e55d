"""Shards that refuse writes or are filling up, and other trouble that raises an alert."""

import shutil

import pytest
from harness.servers import Redis, reserve_port, wait_for
from helpers import Steady, key_on, metrics, named

VALUE = "x" * 10_000


def alerts(proxy, kind):
    return [alert for alert in proxy.get("/alerts")["active"] if alert["kind"] == kind]


def leave_room(redis, megabytes, policy):
    used = int(redis.info("memory")["used_memory"])
    redis.call("CONFIG", "SET", "maxmemory", used + (megabytes << 20), "maxmemory-policy", policy)


@pytest.mark.parametrize("error", ["OOM", "MISCONF", "READONLY"])
def test_one_refused_write_names_the_shard_and_the_error_until_it_is_mended(keep, start, error):
    shards = [keep(Redis("--enable-protected-configs", "yes")) for _ in range(3)]
    proxy, sick = start(shards), shards[1]
    key = key_on(proxy, sick)
    if error == "OOM":
        sick.call("CONFIG", "SET", "maxmemory", 1)
    elif error == "READONLY":
        sick.call("REPLICAOF", *keep(reserve_port()).getsockname())
    else:
        (sick.folder / "gone").mkdir()
        sick.call("CONFIG", "SET", "dir", str(sick.folder / "gone"), "save", "3600 1")
        shutil.rmtree(sick.folder / "gone")
        sick.call("BGSAVE")
        wait_for(lambda: sick.info("persistence")["rdb_last_bgsave_status"] == "err")
    assert proxy.call("SET", key, 1).startswith(error)

    [alert] = wait_for(lambda: alerts(proxy, "backend_refuses_writes"))
    assert (alert["subject"], alert["severity"]) == (sick.address, "critical")
    assert f"{sick.address} refuses writes: {error}" in alert["message"]
    wait_for(lambda: proxy.stats()["updated_ms"] > alert["raised_ms"] + 6500)  # No one writes.
    assert [name for name, value in metrics(proxy).items()
            if name.startswith("backend_refuses_writes") and value] == [
        f'backend_refuses_writes{{backend="{sick.address}",error="{error}"}}']
    assert alert["message"] in proxy.log()
    sick.call("CONFIG", "SET", "maxmemory", 0, "save", "")
    sick.call("REPLICAOF", "NO", "ONE")
    wait_for(lambda: not alerts(proxy, "backend_refuses_writes"))


def test_a_scripts_own_error_is_no_refusal(start, redis):
    proxy = start([redis])
    for code in ["OOM", "READONLY"]:
        assert proxy.call("EVAL", f"return redis.error_reply('{code} mine')", 0) == f"{code} mine"
    assert proxy.stats()["backends"][0]["write_error"] == ""


@pytest.mark.parametrize("policy", ["noeviction", "volatile-lru"])
def test_a_shard_that_is_filling_names_who_fills_it_and_the_time_left(keep, start, redis, policy):
    leave_room(redis, 100, policy)
    keep(redis.connect()).pipeline(("SET", f"small:{n}", 1, "EX", 600) for n in range(20_000))
    proxy = start([redis])
    with (Steady(named(keep, proxy, "leak"), 200, lambda n: ("SET", f"log:{n}", VALUE)),
          Steady(named(keep, proxy, "busy"), 500, lambda n: ("SET", f"state:{n % 5}", VALUE))):
        [alert] = wait_for(lambda: alerts(proxy, "backend_memory"))
        memory = wait_for(lambda: (now := proxy.stats()["backends"][0]["memory"])["full_in_ms"]
                          and now)
    assert f"{redis.address} will be full" in alert["message"]
    assert "leak writes the most, and most goes to the prefix log:" in alert["message"]
    assert memory["used_bytes"] < memory["max_bytes"] and memory["policy"] == policy
    assert 5000 < memory["full_in_ms"] < 180_000
    wait_for(lambda: not alerts(proxy, "backend_memory"))


def test_no_one_here_is_blamed_for_a_client_of_redis_itself(keep, start, redis):
    leave_room(redis, 100, "noeviction")
    proxy = start([redis])
    with (Steady(keep(redis.connect()), 200, lambda n: ("SET", f"log:{n}", VALUE)),
          Steady(named(keep, proxy, "web"), 100, lambda n: ("SET", f"session:{n}", 1))):
        [alert] = wait_for(lambda: alerts(proxy, "backend_memory"))
    assert "no one client of this instance" in alert["message"]


@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-lru"])
def test_a_cache_that_is_full_by_design_shows_evictions_and_raises_nothing(keep, start, redis,
                                                                           policy):
    keep(redis.connect()).pipeline(("SET", f"small:{n}", 1) for n in range(5000))
    leave_room(redis, 12, policy)
    proxy = start([redis])
    load = Steady(keep(proxy.connect()), 200, lambda n: ("SET", f"page:{n}", VALUE, "EX", 600))
    with load:
        wait_for(lambda: (proxy.stats()["backends"][0]["memory"] or {}).get("evictions_per_second"),
                 seconds=90)
    assert metrics(proxy)[f'backend_evicted_keys_total{{backend="{redis.address}"}}'] > 0
    assert "alert backend_memory" not in proxy.log()
    # Now and then Redis 8 fails to evict in time, and does refuse a write.
    assert load.errors_seen or "refuses" not in proxy.log()


def test_a_refused_reload_is_an_alert_until_one_is_applied(start, redis):
    proxy = start([redis])
    assert not proxy.reload(min_qps="many")
    assert "min_qps" in wait_for(lambda: alerts(proxy, "reload_refused"))[0]["message"]
    assert proxy.reload(min_qps=5)
    wait_for(lambda: not alerts(proxy, "reload_refused"))


def test_members_on_one_port_are_told_apart_and_one_that_dies_is_missed(keep, start, redis):
    settings = {"fleet_redis": redis, "fleet_name": "f", "reuse_port": True}
    proxy = start([redis], **settings)
    other = start([redis], **settings, listen=proxy.address)
    wait_for(lambda: len({member["name"]
                          for member in proxy.get("/hotkeys?scope=fleet")["members"]}) == 2)
    other.process.terminate()
    assert wait_for(lambda: alerts(proxy, "member_left"))[0]["subject"].endswith(
        f"pid {other.process.pid}")
