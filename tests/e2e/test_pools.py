"""Any pool of twemproxy's can be taken over. Debian's nutcracker is the judge."""

import pytest
from harness.servers import Redis, Twemproxy, wait_for
from helpers import EAGER, keys_on
from pools import HASHES, finds_keys, sample_keys, write_keys


def named(*entries):
    return [{"address": server, "weight": weight, "name": name} for server, weight, name in entries]


@pytest.mark.parametrize("distribution", ["ketama", "modula"])
@pytest.mark.parametrize("hash_name", HASHES)
def test_every_hash_and_distribution_finds_twemproxys_keys(keep, start, shards, hash_name,
                                                           distribution):
    a, b, c = shards
    # Out of order, of several lengths, and with one address under two names. crc32 has only 15
    # bits, so it takes names with points among those to spread its keys over a ring at all.
    entries = [(a, 3, "s10"), (b, 1, "s9"), (c, 7, "größer"), (a, 2, "Z"), (b, 4, "low-679")]
    theirs = keep(Twemproxy([f"{s.address}:{weight} {name}" for s, weight, name in entries],
                            hash=hash_name, distribution=distribution))
    ours = start(named(*entries), hash=hash_name, distribution=distribution)
    keys = sample_keys(500)
    write_keys(keep(theirs.connect()), keys)
    assert finds_keys(keep(ours.connect()), keys)
    assert sum(shard.call("DBSIZE") > 50 for shard in shards) >= 2


def test_modula_sorts_servers_without_names_by_address(keep, start, shards):
    listed = sorted(shards, key=lambda shard: -shard.port)
    addresses = [f"localhost:{listed[0].port}", listed[1].address, listed[2].address]
    theirs = keep(Twemproxy([f"{address}:1" for address in addresses], "", distribution="modula"))
    keys = sample_keys(500)
    write_keys(keep(theirs.connect()), keys)
    assert finds_keys(keep(start(addresses, distribution="modula", hash_tag="").connect()), keys)


def test_an_address_under_several_names_is_one_server(keep, start, shards):
    a, b, _ = shards
    proxy = start(named((a, 1, "a2"), (b, 1, "b"), (a, 1, "a1"), (a, 1, "a3")),
                  rules=[{"match": "job:*", "backend": "a3"}])
    client, subscriber = keep(proxy.connect()), keep(proxy.connect())
    keys = [b"%d:key" % n for n in range(300)]
    write_keys(client, keys)
    assert client.call("DBSIZE") == 300
    assert sorted(client.call("KEYS", "*")) == sorted(keys)
    cursor, scanned = client.call("SCAN", 0)
    while cursor != b"0":
        cursor, more = client.call("SCAN", cursor)
        scanned += more
    assert sorted(scanned) == sorted(keys)
    assert b"db0:keys=300," in client.call("INFO", "keyspace")
    assert [backend["name"] for backend in proxy.stats()["backends"]] == ["a1", "b"]
    # Its keys may be named together, whichever of its names they are under.
    assert client.call("MSETNX", "job:1", 1, *(p for k in a.call("KEYS", "*") for p in (k, 1))) == 0

    subscriber.call("PSUBSCRIBE", "*")
    assert client.pipeline(("PUBLISH", key, "") for key in keys) == [1] * 300
    assert sorted(subscriber.read()[2] for _ in keys) == sorted(keys)
    assert subscriber.call("PING") == [b"pong", b""]


def test_a_server_has_the_replicas_that_any_of_its_names_lists(start, shards):
    a, b, _ = shards
    backends = named((a, 1, "a1"), (a, 1, "a2"), (b, 1, "b"))
    replicas = [f"127.0.0.1:{a.take_port()}" for _ in range(2)]
    backends[1]["replicas"], backends[2]["replicas"] = [[address] for address in replicas]
    proxy = start(backends, read_from="replica")
    wait_for(lambda: [[replica["address"] for replica in backend["replicas"]] for backend
                      in proxy.stats()["backends"]] == [[address] for address in replicas])


def test_a_reload_may_move_all_of_a_servers_names_but_not_part_them(keep, start, shards):
    a, b, c = shards
    proxy = start(named((a, 1, "a1"), (a, 1, "a2"), (b, 1, "b")), distribution="modula")
    client = keep(proxy.connect())
    on_a, on_b = keys_on(proxy, [a, b])
    assert not proxy.reload(backends=named((a, 1, "a1"), (c, 1, "a2"), (b, 1, "b")))
    assert not proxy.reload(backends=named((b, 1, "a1"), (b, 1, "a2"), (a, 1, "b")))
    assert proxy.reload(backends=named((b, 1, "b"), (c, 1, "a2"), (c, 1, "a1")))
    assert not proxy.reload(hash="md5")
    assert not proxy.reload(hash="fnv1a_64", distribution="ketama")
    assert [backend["name"] for backend in proxy.stats()["backends"]] == ["a1", "b"]
    write_keys(client, [on_a, on_b])
    assert (a.call("DBSIZE"), b.call("EXISTS", on_b), c.call("EXISTS", on_a)) == (0, 1, 1)


def test_clients_start_in_redis_db(keep, start, shards):
    theirs = keep(Twemproxy([f"{shard.address}:1" for shard in shards], redis_db=5))
    proxy = start(shards, redis_db=5)
    client, keys = keep(proxy.connect()), sample_keys(100)
    write_keys(keep(theirs.connect()), keys)
    assert finds_keys(client, keys) and client.call("DBSIZE") == len(keys)
    assert client.pipeline([("SELECT", 0), ("DBSIZE",), ("RESET",), ("DBSIZE",)]) == [
        "OK", 0, "RESET", len(keys)]
    # These take a connection of their own.
    client.call("RPUSH", "list", "x")
    assert client.call("BLPOP", "list", 1) == [b"list", b"x"]
    assert client.pipeline([("WATCH", "::"), ("MULTI",), ("GET", "::"), ("EXEC",)])[-1] == [b"::"]
    assert not proxy.reload(redis_db=6, allow_rehash=True)
    assert "redis_db needs a restart" in proxy.log()


def test_the_cache_and_prewarm_follow_redis_db(keep, start, redis):
    direct = keep(redis.connect())
    direct.pipeline([("SET", "k", "zero"), ("SELECT", 3), ("SET", "k", "three")])
    proxy = start([redis], redis_db=3, prewarm=[["GET", "k"]], **EAGER)
    wait_for(lambda: proxy.stats()["cache"]["bytes"])
    client = keep(proxy.connect())
    assert client.call("GET", "k") == b"three" and proxy.stats()["hits"] == 1
    direct.call("SET", "k", "new")
    wait_for(lambda: client.call("GET", "k") == b"new")


def test_users_who_log_in_start_in_redis_db(keep, start):
    redis = keep(Redis("--user", "ann", "on", ">pw", "~*", "+@all"))
    client = keep(start([redis], auth="backend", redis_db=2).connect())
    assert client.pipeline([("SET", "a", 1), ("AUTH", "ann", "pw"), ("SET", "b", 1)]) == ["OK"] * 3
    assert list(redis.info("keyspace")) == ["db2"] and client.call("DBSIZE") == 2


def test_a_redis_db_that_the_server_lacks_runs_nothing_in_another(keep, start, redis):
    client = keep(start([redis], redis_db=99).connect())
    assert "DB index is out of range" in client.call("SET", "k", 1)
    assert redis.info("keyspace") == {}
