"""Several shards as one server."""

import pytest
from helpers import EAGER, heat, keys_on

KEYS = {b"%d:key" % n for n in range(3000)}


@pytest.fixture
def client(keep, start, shards):
    connection = keep(start(shards, **EAGER).connect())
    connection.pipeline(("SET", key, 1) for key in KEYS)
    return connection


def test_scan_gives_one_cursor_and_in_the_end_every_key(client):
    for options, expected in [((), KEYS), (("MATCH", "7:*", "COUNT", 500), {b"7:key"})]:
        cursor, found = client.call("SCAN", 0, *options)
        while cursor != b"0":
            assert int(cursor) < 2**53
            cursor, more = client.call("SCAN", cursor, *options)
            found += more
        assert set(found) == expected


def test_keys_dbsize_and_randomkey_see_every_shard(client, shards):
    assert sorted(client.call("KEYS", "*")) == sorted(KEYS)
    assert client.call("DBSIZE") == len(KEYS)
    drawn = client.pipeline([("RANDOMKEY",)] * 200)
    assert all(shard.call("EXISTS", *drawn) for shard in shards)
    assert client.pipeline([("FLUSHDB",), ("RANDOMKEY",), ("SET", "k", 1)]) == ["OK", None, "OK"]
    assert client.pipeline([("RANDOMKEY",)] * 10) == [b"k"] * 10


@pytest.mark.parametrize("command", ["FLUSHDB", "FLUSHALL ASYNC", "SWAPDB 1 0"])
def test_emptying_the_database_empties_the_cache(client, command):
    heat(client, "GET", "1:key")
    assert client.pipeline([command.split(), ("GET", "1:key"), ("DBSIZE",)]) == ["OK", None, 0]


def test_an_answer_about_all_keys_is_never_partial(client, shards):
    shards[1].kill()
    for command in ["KEYS *", "DBSIZE", "SCAN 1", "FLUSHALL"]:
        assert shards[1].address in client.call(*command.split())


def test_info_adds_the_shards_up(client, shards):
    client.pipeline([("SELECT", 2), ("SETEX", "k", 1000, 1), ("HELLO", 3)])
    text = client.call("INFO").decode()
    info = dict(line.split(":", 1) for line in text.split("\r\n") if ":" in line)
    real = shards[0].info("default")
    assert set(real) <= set(info)
    assert (info["redis_version"], info["role"]) == (real["redis_version"], "master")
    assert info["db0"].split(",")[:3] == ["keys=3000", "expires=0", "avg_ttl=0"]
    assert info["db2"].startswith("keys=1,expires=1,")
    assert int(info["used_memory"]) > 2 * int(real["used_memory"])
    assert info["used_memory_human"] == f"{int(info['used_memory']) / 2**20:.2f}M"
    assert (info["heatsink_backends"], info["heatsink_clients"]) == ("3", "1")
    assert b"cmdstat_set:calls=3000," in client.call("INFO", "commandstats")
    assert client.call("INFO", "heatsink").startswith(b"# Heatsink\r\n")
    assert client.call("INFO", "nope") == b""


def test_clients_can_connect_while_a_shard_is_down(keep, start, shards):
    shards[0].kill()
    hello, info, time = keep(start(shards).connect()).pipeline([("HELLO", 3), ("INFO",), ("TIME",)])
    assert hello[b"version"] == keep(shards[1].connect()).call("HELLO", 3)[b"version"]
    assert b"redis_version" in info and len(time) == 2


def test_rules_keep_keys_on_one_backend(keep, start, shards):
    backends = [{"address": s.address, "name": f"s{n}"} for n, s in enumerate(shards)]
    rules = [{"match": "jobs:spread*"}, {"match": "jobs:*", "backend": "s1"},
             {"db": 3, "backend": shards[2].address}]
    proxy = start(backends, rules=rules)
    client = keep(proxy.connect())
    jobs = [f"jobs:{n * 7919}:x" for n in range(50)]
    assert client.pipeline([("MULTI",), *(("SADD", job, 1) for job in jobs), ("SUNION", *jobs),
                            ("SORT", jobs[0], "BY", "jobs:w*"), ("EXEC",)])[-1][-1] == [b"1"]
    assert [shard.call("DBSIZE") for shard in shards] == [0, 50, 0]
    assert client.call("SORT", jobs[0], "BY", "jobs:*").startswith("CROSSSLOT")
    client.pipeline(("SET", f"jobs:spread{n * 7919}:x", 1) for n in range(100))
    assert all(shard.call("KEYS", "jobs:spread*") for shard in shards)

    plain = keys_on(proxy, shards)
    for command in [("MOVE", plain[0], 3), ("COPY", plain[0], plain[0], "DB", 3), ("SWAPDB", 0, 3)]:
        assert client.call(*command).startswith("CROSSSLOT")
    client.pipeline([("SELECT", 3), ("MSET", *(part for key in plain for part in (key, 1)))])
    assert client.call("EVAL", "return redis.call('dbsize')", 0) == 3

    assert not proxy.reload(rules=rules[1:])
    assert not proxy.reload(rules=[{"db": 1, "backend": "nobody"}])
    assert 'no backend has the name or address "nobody"' in proxy.log()
    assert proxy.reload(rules=rules + [{"match": "other:*"}])
