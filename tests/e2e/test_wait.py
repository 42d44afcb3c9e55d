"""WAIT and INFO say of replicas only what is so."""

import os

import pytest
from harness.servers import ROOT, Redis, wait_for
from harness.topologies import QUICK_REPLICATION, Cluster, wait_in_step


def with_replicas(keep, count, *options, **program):
    primary, *replicas = (keep(Redis(*QUICK_REPLICATION, *options, **program))
                          for _ in range(1 + count))
    for replica in replicas:
        replica.call("REPLICAOF", "127.0.0.1", primary.port)
    for replica in replicas:
        wait_in_step(replica)
    return primary, replicas


def check_wait(client, replicas):
    wait_for(lambda: client.pipeline([("SET", "k", 0), ("WAIT", 1, 1000)]) == ["OK", 1])
    for replica in replicas:
        replica.freeze()
    assert client.pipeline([("SET", "k", 1), ("WAIT", 1, 300)]) == ["OK", 0]
    for replica in replicas:
        replica.thaw()
    assert client.pipeline([("WAIT", 1, 20_000), ("DBSIZE",)]) == [1, 1]


@pytest.mark.parametrize("is_migrating", [False, True])
def test_in_a_cluster_wait_counts_only_replicas_that_have_the_write(keep, start, is_migrating):
    cluster = keep(Cluster(2))
    masters = list(cluster.nodes)
    replicas = [cluster.add_replica(master) for master in masters]
    if is_migrating:
        cluster.begin_move(16383, masters[1], masters[0])
    check_wait(keep(start(masters, mode="cluster").connect()), replicas)


def test_wait_needs_no_spublish(keep, start):
    primary, replicas = with_replicas(keep, 1, "--rename-command", "SPUBLISH", "")
    check_wait(keep(start([primary]).connect()), replicas)


def test_wait_needs_no_channel(keep, start):
    primary, replicas = with_replicas(keep, 1)
    rules = (ROOT / "conf/backend.acl").read_text().split()[4:]
    assert primary.call("ACL", "SETUSER", "h", "on", ">pw", *rules, "resetchannels") == "OK"
    proxy = start([primary], backend_user="h", backend_password="pw", protected_mode=False)
    check_wait(keep(proxy.connect()), replicas)


def test_wait_gives_an_error_and_no_count_if_it_can_write_no_mark(keep, start):
    primary, _ = with_replicas(keep, 1)
    primary.call("ACL", "SETUSER", "h", "on", ">pw", "+@all", "~k", "resetchannels")
    proxy = start([primary], backend_user="h", backend_password="pw", protected_mode=False)
    assert keep(proxy.connect()).pipeline([("SET", "k", 1), ("WAIT", 1, 0)])[1].startswith("NOPERM")


@pytest.mark.skipif("OLDEST_REDIS_SERVER" not in os.environ, reason="needs Redis 6.2")
def test_wait_on_the_oldest_redis(keep, start):
    primary, replicas = with_replicas(keep, 1, program=os.environ["OLDEST_REDIS_SERVER"])
    check_wait(keep(start([primary]).connect()), replicas)


def test_info_gives_the_fewest_replicas_of_any_shard_and_names_none(keep, start):
    proxy = start([with_replicas(keep, count)[0] for count in (2, 1)])
    text = proxy.call("INFO", "replication")
    assert b"connected_slaves:1\r" in text and b"port=" not in text


def test_a_master_without_slots_does_not_lower_that_count(keep, start):
    cluster = keep(Cluster(1))
    cluster.add_replica(cluster.nodes[0])
    cluster.add_master()
    proxy = start(cluster.nodes[:1], mode="cluster")
    wait_for(lambda: len(proxy.stats()["backends"]) == 2)
    assert b"connected_slaves:1\r" in proxy.call("INFO", "replication")


def test_a_master_that_is_out_of_memory_is_waited_for_too(keep, start):
    cluster = keep(Cluster(2))
    masters = list(cluster.nodes)
    replicas = [cluster.add_replica(master) for master in masters]
    masters[1].call("CONFIG", "SET", "maxmemory", 1)
    assert masters[0].call("CLUSTER", "KEYSLOT", "k") < 8192
    check_wait(keep(start(masters, mode="cluster").connect()), replicas)


def test_a_client_that_tracks_every_key_hears_nothing_of_the_mark(keep, start):
    cluster = keep(Cluster(1))
    proxy = start(cluster.nodes, mode="cluster")
    tracker, writer = keep(proxy.connect()), keep(proxy.connect())
    tracker.pipeline([("HELLO", 3), ("CLIENT", "TRACKING", "ON", "BCAST")])
    assert writer.pipeline([("WAIT", 0, 0), ("SET", "k", 1)]) == [0, "OK"]
    assert list(tracker.read()) == [b"invalidate", [b"k"]]


def test_wait_outlasts_the_private_connection_of_a_write_but_not_a_restart(keep, start, redis):
    proxy = start([redis], health_check_ms=0)
    client = keep(proxy.connect())

    def write_and_close_its_connection():
        client.pipeline([("CLIENT", "TRACKING", "on"), ("SET", "k", 1)])
        wait_for(lambda: proxy.stats()["backends"][0]["connections"] > 1)
        client.call("CLIENT", "TRACKING", "off")
        wait_for(lambda: b"flags=t" not in redis.call("CLIENT", "LIST"))
        proxy.stats()

    write_and_close_its_connection()
    assert client.call("WAIT", 0, 0) == 0
    write_and_close_its_connection()
    redis.kill()
    redis.start()
    assert "cannot vouch" in client.call("WAIT", 0, 0)


def test_wait_outlasts_a_users_idle_connections(keep, start, shards):
    for shard in shards:
        shard.call("ACL", "SETUSER", "app", "on", ">pw", "~*", "+@all")
    proxy = start(shards, auth="backend", user_idle_ms=1000, cache_count=0)
    client = keep(proxy.connect())
    client.pipeline([("AUTH", "app", "pw"), *(("SET", number, 1) for number in range(30))])
    wait_for(lambda: b"user=app" not in shards[-1].call("CLIENT", "LIST"))
    proxy.stats()
    assert client.call("WAIT", 0, 0) == 0


def test_a_shard_that_only_wait_has_used_raises_no_doubt_when_it_is_idle(keep, start, shards):
    proxy = start(shards)
    client = keep(proxy.connect())
    assert client.pipeline([("SET", "k", 1), ("WAIT", 0, 0)]) == ["OK", 0]
    wait_for(lambda: not any(b"cmd=wait" in shard.call("CLIENT", "LIST") for shard in shards),
             "the private connections to be closed")
    proxy.stats()
    assert client.pipeline([("SET", "k", 2), ("WAIT", 0, 0)]) == ["OK", 0]
