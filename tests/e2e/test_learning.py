"""Commands that the table lacks: those of tests/support/test_module.cc."""

import pytest
from harness.servers import BUILD, Redis, wait_for
from helpers import EAGER, heat, hot_row, keys_on
from relay import untracked

MODULE = ["--loadmodule", str(BUILD / "tests/libtest_module.so")]


@pytest.fixture
def shards(keep):
    return [keep(Redis(*MODULE)) for _ in range(3)]


def test_a_modules_commands_are_routed_by_their_keys(keep, start, shards):
    proxy = start(shards)
    keys = keys_on(proxy, shards)
    client = keep(proxy.connect())
    for key, shard in zip(keys, shards):
        assert client.pipeline([("T.SET", "value", key), ("t.get", key)]) == ["OK", b"value"]
        assert shard.call("GET", key) == b"value"
    assert client.call("T.COPY", *keys[:2]).startswith("CROSSSLOT")
    assert "several shards" in client.call("T.COUNT")
    assert "allow_admin" in client.call("T.ADMIN", keys[0])
    assert client.call("T.GET") == "ERR wrong number of arguments for 't.get' command"
    assert client.call("T.NOPE").startswith("ERR unknown command 'T.NOPE'")
    assert shards[0].calls("command|info") == 7  # One asks whether fields can expire.


def test_a_learned_write_is_never_hidden(keep, start, shards):
    client = keep(start([keep(untracked(shards[0]))], **EAGER).connect())
    heat(client, "GET", "k")
    assert client.pipeline([("MULTI",), ("T.SET", "new", "k"), ("EXEC",), ("GET", "k")])[2:] == [
        ["OK"], b"new"]
    heat(client, "GET", "k")
    assert client.pipeline([("T.WIPE",), ("GET", "k")]) == ["OK", None]


def test_a_learned_read_is_cached_only_if_it_is_listed(keep, start, shards):
    proxy = start(shards, **EAGER)
    client = keep(proxy.connect())
    hot_row(proxy, client, ("T.GET", "k"), cmd="T.GET k", state="uncacheable")
    assert proxy.reload(cache_commands=["T.Get", "t.set"])
    hot_row(proxy, client, ("T.GET", "k"), state="cached", hit_rate=1)
    assert client.pipeline([("SET", "k", 1), ("T.GET", "k")]) == ["OK", b"1"]
    hot_row(proxy, client, ("T.SET", "v", "j"), cmd="T.SET j", state="write")
    assert not proxy.reload(cache_commands=["TTL"])


def test_a_module_that_is_loaded_later_is_noticed(keep, start):
    redis = keep(Redis("--enable-module-command", "yes"))
    proxy = start([redis])
    assert proxy.call("T.GET", "k").startswith("ERR unknown command")
    redis.call("MODULE", "LOAD", MODULE[1])
    assert proxy.call("T.GET", "k") is None
    redis.kill()
    wait_for(lambda: "unavailable" in proxy.call("T.SET", "v", "k"))


def test_hello_lists_the_modules_as_redis_does(keep, start, shards):
    proxy = start(shards[:1])  # Each process lists its modules in an order of its own.
    for protocol in (2, 3):
        ours, theirs = (keep(s.connect()).call_raw("HELLO", protocol) for s in (proxy, shards[0]))
        assert ours[ours.index(b"mode"):] == theirs[theirs.index(b"mode"):]
