"""Which replicas take reads when replication stalls, and when the primary dies."""

import itertools
import threading

import pytest
from harness.servers import Redis, wait_for
from harness.topologies import QUICK_REPLICATION, Sentinels, wait_in_step
from helpers import Workers, cached, metrics
from relay import Relay
from test_replicas import UNCACHED, replicas_of, store, wait_states


@pytest.fixture
def pair(keep):
    """A primary, its replica, and an event without which their link carries nothing."""
    primary, replica = (keep(Redis(*QUICK_REPLICATION)) for _ in range(2))
    flows = threading.Event()
    flows.set()
    link = keep(Relay(lambda: primary, hold=lambda _: flows.wait(60)))
    replica.call("REPLICAOF", *link.address.split(":"))
    wait_in_step(replica)
    store(primary, ("k", "old"))
    yield primary, replica, flows
    flows.set()


def test_a_replica_whose_link_stalls_is_left_until_it_has_caught_up(keep, start, pair):
    primary, replica, flows = pair
    proxy = start([{"address": primary, "replicas": [replica]}], **UNCACHED)
    wait_states(proxy, "up")
    client = keep(proxy.connect())
    flows.clear()
    assert client.call("SET", "k", "new") == "OK"
    wait_for(lambda: client.call("GET", "k") == b"new", seconds=10)
    assert replica.info("replication")["master_link_status"] == "up"
    assert replicas_of(proxy)[0]["state"] == "behind" and "max_replica_lag_ms" in proxy.log()
    flows.set()
    wait_states(proxy, "up")
    assert client.call("GET", "k") == b"new"


def test_the_lag_that_is_allowed_can_be_set(keep, start, pair):
    primary, replica, flows = pair
    proxy = start([{"address": primary, "replicas": [replica]}], max_replica_lag_ms=600_000,
                  **UNCACHED)
    wait_states(proxy, "up")
    flows.clear()
    proxy.call("SET", "k", "new")
    until = proxy.stats()["uptime_ms"] + 2000
    wait_for(lambda: proxy.stats()["uptime_ms"] > until)
    assert proxy.call("GET", "k") == b"old"
    assert proxy.reload(max_replica_lag_ms=100)
    wait_for(lambda: proxy.call("GET", "k") == b"new", seconds=10)


def test_a_replica_that_keeps_up_with_steady_writes_stays_in_use(keep, start, pair):
    primary, replica, _ = pair
    proxy = start([{"address": primary, "replicas": [replica]}], max_replica_lag_ms=3000,
                  **UNCACHED)
    wait_states(proxy, "up")
    writer, numbers = keep(proxy.connect()), itertools.count()
    with Workers(lambda: writer.call("SET", "n", next(numbers))):
        until = proxy.stats()["uptime_ms"] + 4000
        wait_for(lambda: proxy.stats()["uptime_ms"] > until)
    assert "behind" not in proxy.log()


@pytest.mark.parametrize("fault", [Redis.kill, Redis.freeze])
def test_reads_go_on_when_the_primary_dies_hot_ones_too(keep, start, pair, fault):
    primary, replica, _ = pair
    proxy = start([{"address": primary, "replicas": [replica]}], read_from="replica",
                  timeout_ms=500, min_qps=3)
    wait_states(proxy, "up")
    client, numbers = keep(proxy.connect()), itertools.count()
    cached(client, primary, "GET", "k")
    hello = proxy.call("HELLO", 2)
    fault(primary)
    wait_for(lambda: proxy.stats()["backends"][0]["state"] == "down")
    until = proxy.stats()["uptime_ms"] + 2500
    while proxy.get("/stats")["uptime_ms"] < until:
        assert client.pipeline([("GET", "k"), ("GET", next(numbers)), ("MGET", "k", next(numbers))]
                               * 5) == [b"old", None, [b"old", None]] * 5
    assert "unavailable" in client.call("SET", "k", "new")
    assert proxy.call("HELLO", 2)[:4] == hello[:4] and proxy.get("/readyz") == {"status": "ok"}


def test_a_replica_that_was_behind_does_not_stand_in(keep, start, pair):
    primary, replica, flows = pair
    proxy = start([{"address": primary, "replicas": [replica]}], **UNCACHED)
    wait_states(proxy, "up")
    flows.clear()
    primary.call("SET", "k", "new")
    wait_states(proxy, "behind")
    primary.kill()
    wait_for(lambda: proxy.stats()["backends"][0]["state"] == "down")
    assert "unavailable" in proxy.call("GET", "k")


def test_no_read_fails_from_a_masters_death_until_its_replica_is_promoted(keep, start):
    group = keep(Sentinels(replicas=1, sentinels=1))
    old, new = group.servers
    store(old, ("k", "v"))
    proxy = start(["main"], **group.settings(), **UNCACHED)
    wait_states(proxy, "up")
    client = keep(proxy.connect())

    def read():
        # A sentinel closes all clients of the replica that it promotes.
        assert client.pipeline([("GET", "k")] * 10) == [b"v"] * 10 or "MODE enabled" in new.log()

    with Workers(read):
        old.kill()
        wait_for(lambda: proxy.call("SET", "other", 1) == "OK")
    assert proxy.stats()["backends"][0]["address"] == new.address and proxy.call("GET", "k") == b"v"


def test_a_replica_that_is_listed_twice_counts_once(start, pair):
    primary, replica, _ = pair
    proxy = start([{"address": primary, "replicas": [replica, replica]}], **UNCACHED)
    wait_states(proxy, "up")
    samples = [line for line in proxy.text("/metrics").splitlines() if line[0] != "#"]
    assert len(samples) == len(metrics(proxy))
