"""A start or a reload that would hide keys is refused, and no other is."""

import re

import pytest
from harness.servers import Heatsink, Redis
from harness.topologies import QUICK_REPLICATION, Sentinel, Sentinels, wait_in_step


def named(*servers):
    return [{"address": server, "name": f"shard{n}"} for n, server in enumerate(servers)]


def fill(backends, count=3000, db=0, **settings):
    with Heatsink(backends, **settings) as proxy, proxy.connect() as client:
        client.pipeline([("SELECT", db), *(("SET", f"{n}:user:{n}", 1) for n in range(count))])


def refusal_of(backends, **settings):
    with pytest.raises(RuntimeError) as refused:
        Heatsink(backends, **settings)
    found = re.search(r'about (\d+)% of the keys .* "(.*?)" is on', str(refused.value))
    share, key = found.groups()
    assert "allow_rehash" in str(refused.value)
    return int(share), key


@pytest.mark.parametrize("db", [0, 3])
def test_one_more_shard_is_refused_with_the_share_and_an_example(keep, start, shards, db):
    fill(named(*shards[:2]), db=db)
    share, key = refusal_of(named(*shards))
    client = keep(start(named(*shards), allow_rehash=True).connect())
    client.call("SELECT", db)
    found = client.call("EXISTS", *(f"{n}:user:{n}" for n in range(3000)))
    assert abs(share - (100 - found / 30)) < 8 and client.call("GET", key) is None


def test_so_is_a_second_shard_another_hash_a_swap_and_a_new_rule(shards):
    fill(named(shards[0]), count=100)
    refusal_of(named(*shards[:2]))
    shards[0].call("FLUSHALL")
    fill(named(*shards))
    refusal_of(named(*shards), hash="murmur")
    refusal_of(named(shards[1], shards[0], shards[2]))
    refusal_of(named(*shards), rules=[{"match": "*:user:*", "backend": "shard1"}])


def test_so_is_one_more_in_a_large_pool(keep):
    servers = [keep(Redis()) for _ in range(17)]
    fill(named(*servers[:-1]), count=10_000)
    assert refusal_of(named(*servers))[0] < 10


def test_so_is_one_more_master_under_sentinel(keep, shards):
    sentinel = keep(Sentinel(dict(zip("abc", shards)), 1, "pw"))
    settings = {"mode": "sentinel", "sentinels": [sentinel], "sentinel_password": "pw"}
    fill(["a", "b"], **settings)
    refusal_of(["a", "b", "c"], **settings)


def test_strays_and_another_applications_database_raise_no_alarm(keep, start, shards):
    keep(shards[0].connect()).pipeline(("SET", f"{n}:stray", 1) for n in range(8))
    start(named(*shards))
    fill(named(*shards))
    keep(shards[0].connect()).pipeline([*(("SET", f"{n}:stray", 1) for n in range(60)),
                                        ("SELECT", 5), *(("SET", n, 1) for n in range(5000))])
    assert start(named(*shards)).call("GET", "7:user:7") == b"1"


def test_nor_do_old_copies_of_keys_that_have_been_written_anew(start, shards):
    fill(named(*shards[:2]))
    fill(named(*shards), allow_rehash=True)
    assert start(named(*shards)).call("GET", "7:user:7") == b"1"


@pytest.mark.parametrize("fault", [
    Redis.kill, Redis.freeze, lambda server: server.call("ACL", "SETUSER", "default", "-scan"),
    lambda server: server.call("ACL", "SETUSER", "default", "-info", "-exists"),
    lambda server: server.call("FLUSHALL")],
    ids=["dead", "frozen", "no scan", "no info", "empty"])
def test_nor_does_a_server_that_cannot_be_sampled(start, shards, fault):
    fill(named(*shards))
    fault(shards[1])
    assert start(named(*shards), timeout_ms=600_000).call("ECHO", "up") == b"up"


def test_a_reload_to_the_wrong_server_is_refused_while_clients_are_served(keep, start, shards):
    fill(named(*shards[:2]))
    proxy = start(named(*shards[:2]))
    assert not proxy.reload(backends=named(shards[0], shards[2]))
    share = int(re.search(r"about (\d+)% of the keys", proxy.log())[1])
    assert abs(share - shards[1].call("DBSIZE") / 30) < 2 and shards[2].address in proxy.log()
    assert proxy.call("DBSIZE") == 3000
    assert proxy.reload(allow_rehash=True) and proxy.call("DBSIZE") < 3000


def test_a_reload_to_other_sentinels_with_another_master_is_refused(keep, start):
    right, wrong = (keep(Sentinels(replicas=0, sentinels=1)) for _ in range(2))
    fill(["main"], **right.settings())
    assert not start(["main"], **right.settings()).reload(**wrong.settings())


def test_a_promoted_replica_takes_its_primarys_place(keep, start):
    primary, other, replica = (keep(Redis(*QUICK_REPLICATION)) for _ in range(3))
    fill(named(primary, other))
    replica.call("REPLICAOF", "127.0.0.1", primary.port)
    wait_in_step(replica)
    proxy = start(named(primary, other))
    replica.call("REPLICAOF", "NO", "ONE")
    assert proxy.reload(backends=named(replica, other)) and proxy.call("DBSIZE") == 3000


@pytest.mark.parametrize("fault", [Redis.kill, Redis.freeze])
def test_an_empty_server_takes_a_dead_ones_place(keep, start, shards, fault):
    fill(named(*shards[:2]))
    proxy = start(named(*shards[:2]), timeout_ms=1000)
    keep(shards[0].connect()).pipeline(("SET", f"{n}:stray", 1) for n in range(3000))
    fault(shards[1])
    assert proxy.reload(backends=named(shards[0], shards[2]))


def test_a_database_of_a_few_strays_raises_no_alarm(keep, start, shards):
    strays = [("SET", f"{n}:stray", 1) for n in range(40)]
    keep(shards[0].connect()).pipeline([("SELECT", 5), *strays])
    start(named(*shards))
    fill(named(*shards), count=10_000, db=1)
    keep(shards[0].connect()).pipeline(strays)
    assert start(named(*shards)).call("DBSIZE") == 40


@pytest.mark.parametrize("is_planned", [False, True])
def test_a_promoted_replica_passes_with_strays_or_without_the_last_writes(keep, start, is_planned):
    primary, other, replica = (keep(Redis(*QUICK_REPLICATION)) for _ in range(3))
    fill(named(primary, other), count=400)
    proxy = start(named(primary, other))
    keep(primary.connect()).pipeline(("SET", f"{n}:stray", 1) for n in range(400))
    replica.call("REPLICAOF", "127.0.0.1", primary.port)
    wait_in_step(replica)
    replica.call("REPLICAOF", "NO", "ONE")
    keep(proxy.connect()).pipeline(("SET", f"{n}:late", 1) for n in range(400))
    if not is_planned:
        primary.kill()
    assert proxy.reload(backends=named(replica, other))


def test_a_wrong_servers_own_keys_excuse_nothing(keep, start, shards):
    fill(named(shards[0]), count=300)
    keep(shards[1].connect()).pipeline(("SET", f"{n}:other", 1) for n in range(12_000))
    proxy = start(named(shards[0]))
    assert not proxy.reload(backends=named(shards[1])) and "100% of the keys" in proxy.log()
