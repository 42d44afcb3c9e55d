"""Instances pool their counts, so a command that is hot in sum is cached on each."""

import struct
import time

import pytest
from harness.fleet_reports import counts_in, report
from harness.servers import Redis, wait_for
from helpers import EAGER, Workers, cached, hot_row, wait_tracking

CHANNEL = "__heatsink__:fleet:shop"


@pytest.fixture
def hub(keep):
    return keep(Redis())


@pytest.fixture
def join(start, redis, hub):
    return lambda **settings: start([redis], **{"fleet_redis": hub, "fleet_name": "shop",
                                                **settings})


def reading(keep, proxy, most_per_second):
    client = keep(proxy.connect())

    def step():
        client.pipeline([("GET", "k")] * (most_per_second // 20))
        time.sleep(0.05)
    return step


def wait_members(proxy, count):
    wait_for(lambda: proxy.stats()["fleet"]["members"] == count, f"{count} members")


def test_three_instances_cache_what_none_would_alone(keep, start, join, redis, hub):
    members = [join(min_qps=600) for _ in range(3)]
    alone, stranger = start([redis], min_qps=600), join(min_qps=600, fleet_name="other")
    wait_members(members[0], 3)
    began = time.monotonic()
    with Workers(*(reading(keep, proxy, 500) for proxy in [*members, alone, stranger])):
        wait_for(lambda: all(proxy.call("HOTKEYS", "GET") for proxy in members))
        print(f"hot on all after {time.monotonic() - began:.2f} s")
        wait_for(lambda: all(proxy.stats()["hits"] for proxy in members))
        wait_for(lambda: [(row["cmd"], row["members"], row["qps"] > 600) for row in
                          members[1].get("/hotkeys?scope=fleet")["hotkeys"]]
                 == [("GET k", 3, True)])
    assert alone.stats()["hits"] == stranger.stats()["hits"] == 0
    listed = members[2].get("/hotkeys?scope=fleet")["members"]
    assert {m["name"].split()[1]: m["self"] for m in listed} == {
        proxy.address: proxy is members[2] for proxy in members}
    assert hub.call("DBSIZE") == redis.call("DBSIZE") == 0
    wait_for(lambda: not any(proxy.stats()["cache"]["entries"] for proxy in members))


def test_eighty_reads_a_second_on_each_of_a_hundred_members(keep, join, hub):
    proxy, listener, others = join(), keep(hub.connect()), keep(hub.connect())
    listener.call("SUBSCRIBE", CHANNEL)
    counts = []

    def report_all():
        others.pipeline(("PUBLISH", CHANNEL, report(n, counts)) for n in range(99))
        time.sleep(0.25)

    with Workers(reading(keep, proxy, 80), report_all):
        (command, _), = next(filter(None, map(counts_in, iter(lambda: listener.read()[2], None))))
        listener.close()
        assert proxy.stats()["hits"] == 0
        counts.append((command, 80))
        wait_for(lambda: proxy.stats()["hits"])
        row, = wait_for(lambda: proxy.get("/hotkeys?scope=fleet")["hotkeys"])
        assert row["members"] == 100 and 99 * 80 < row["qps"] < 101 * 80
    wait_members(proxy, 1)


def test_commands_that_are_hot_anyway_leave_room_for_one_that_is_hot_in_sum(keep, join):
    members = [join(min_qps=60) for _ in range(2)]
    clients = [keep(proxy.connect()) for proxy in members]
    began, sent = time.monotonic(), 0

    def step():
        # Each member gets 45 reads of "k" a second, however long a step takes.
        nonlocal sent
        due = int(45 * (time.monotonic() - began)) - sent
        sent += due
        for client in clients:
            client.pipeline([("GET", n) for n in range(70)] * 20 + [("GET", "k")] * due)
        time.sleep(0.1)

    with Workers(step):
        wait_for(lambda: all(b"k" in sum(proxy.call("HOTKEYS", "GET"), []) for proxy in members))
    assert members[0].stats()["overflows"]["fleet"] > 0


def test_a_long_command_raises_one_alert_whichever_member_names_it(keep, join):
    members = [join(min_qps=20, alert_qps=50) for _ in range(2)]
    clients, command = [keep(proxy.connect()) for proxy in members], ("HMGET", *["f" * 99] * 4)
    with Workers(lambda: [client.pipeline([command] * 100) for client in clients]):
        wait_for(lambda: members[0].stats()["fleet"]["reports_received"] > 20)
        assert [proxy.log().count("alert hot_command") for proxy in members] == [1, 1]


def test_evict_reaches_every_member(keep, join, redis):
    members = [join(consistency="eventual", **EAGER) for _ in range(3)]
    clients = [keep(proxy.connect()) for proxy in members]
    for proxy in members:
        wait_members(proxy, 3)
    for client in clients:
        cached(client, redis, "GET", b"\xff k")
    redis.call("SET", b"\xff k", "new")
    assert [client.call("GET", b"\xff k") for client in clients] == [None] * 3
    clients[0].call("HOTKEYS", "EVICT", b"\xff k")
    wait_for(lambda: all(client.call("GET", b"\xff k") == b"new" for client in clients))


def test_what_arrives_is_only_ever_a_count(join, redis, hub):
    proxy = join()
    wait_tracking(proxy)
    calls_at_start = redis.calls()
    wait_for(lambda: proxy.stats()["fleet"]["connected"])
    sound = report(1, [(7, 2**32 - 1)], [(7, b"FLUSHALL\r\n\xff")])
    malformed = [b"", b"hello", sound[:-1], sound + b"x", b"\2" + sound[1:], b"x" * 5_000_000,
                 report(1, [(n, 1) for n in range(65)]), report(1, [], [(7, b"x" * 513)])]
    for message in malformed:
        hub.call("PUBLISH", CHANNEL, message)
    rows = wait_for(lambda: hub.call("PUBLISH", CHANNEL, sound)
                    and proxy.get("/hotkeys?scope=fleet")["hotkeys"])
    assert rows[0]["cmd"] == "FLUSHALL\\x0d\\x0a\\xff"
    assert proxy.stats()["fleet"]["reports_malformed"] == len(malformed)
    assert redis.calls() == calls_at_start


def test_a_member_tells_its_placement(keep, join, hub, redis):
    listener = keep(hub.connect())
    listener.call("SUBSCRIBE", CHANNEL)
    proxy = join()

    def next_fingerprint():
        message = wait_for(lambda: (heard := listener.read()[2]).startswith(b"\1P") and heard)
        return struct.unpack("<BcQQ", message)[3]

    first = next_fingerprint()
    assert proxy.reload(backends=[redis, hub], allow_rehash=True)
    wait_for(lambda: next_fingerprint() != first)
    assert proxy.stats()["fleet"]["reports_malformed"] == 0


def test_members_that_place_keys_differently_raise_an_alert(keep, join, hub, redis):
    one, other = join(), join()
    untold = keep(hub.connect())  # A member that has yet to tell its placement.

    def alerts(proxy):
        untold.call("PUBLISH", CHANNEL, report(7, []))
        return [alert["kind"] for alert in proxy.get("/alerts")["active"]]

    def placements():
        assert alerts(one) == []
        members = one.get("/hotkeys?scope=fleet")["members"]
        return sorted(member["placement"] or "" for member in members)

    fingerprint = one.stats()["placement"]
    wait_for(lambda: placements() == ["", fingerprint, fingerprint])
    assert other.reload(backends=[redis, hub], allow_rehash=True)
    wait_for(lambda: alerts(one) == alerts(other) == ["placement_differs"])
    assert other.stats()["placement"] != fingerprint == one.stats()["placement"]
    assert one.reload(backends=[hub, redis], allow_rehash=True)
    wait_for(lambda: alerts(one) == alerts(other) == [])


def test_members_past_the_limit_are_counted_and_dropped(keep, join, hub):
    proxy, crowd = join(), keep(hub.connect())
    wait_for(lambda: crowd.pipeline(("PUBLISH", CHANNEL, report(n, [])) for n in range(1100))
             and proxy.stats()["overflows"]["fleet"])
    assert proxy.stats()["fleet"]["members"] <= 1024


@pytest.mark.parametrize("fault, cure", [("kill", "start"), ("freeze", "thaw")])
def test_losing_the_fleets_redis_leaves_serving_as_it_was(keep, join, redis, hub, fault, cure):
    proxy, _ = join(timeout_ms=1000, **EAGER), join(timeout_ms=1000)
    client = keep(proxy.connect())
    wait_members(proxy, 2)
    getattr(hub, fault)()
    wait_for(lambda: [a["kind"] for a in proxy.get("/alerts")["active"]] == ["fleet_down"])
    assert client.call("INCR", "k") == 1
    assert cached(client, redis, "GET", "k") == b"1"
    hot_row(proxy, client, ("GET", "k"), state="cached")
    assert client.call("HOTKEYS", "EVICT", "k") in (0, 1)
    wait_members(proxy, 1)
    getattr(hub, cure)()
    wait_members(proxy, 2)
    wait_for(lambda: not proxy.get("/alerts")["active"])


def test_a_reload_joins_and_leaves_and_the_password_stays_secret(keep, start, redis):
    hub = keep(Redis("--user", "pool", "on", ">hunter2", "&__heatsink__:fleet:*", "+publish",
                     "+subscribe", "+ping"))
    proxy = start([redis])
    assert not proxy.reload(fleet_redis=hub)
    assert proxy.reload(fleet_name="shop", fleet_user="pool", fleet_password="wrong")
    wait_for(lambda: "WRONGPASS" in proxy.stats()["fleet"]["last_error"])
    assert proxy.reload(fleet_password="hunter2")
    wait_for(lambda: proxy.stats()["fleet"]["connected"])
    assert "hunter2" not in str(proxy.stats()) + proxy.log()
    assert proxy.reload(fleet_redis="", fleet_name="")
    wait_for(lambda: hub.call("PUBSUB", "CHANNELS") == [])
    assert "fleet" not in proxy.stats()
