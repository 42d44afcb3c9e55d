import hashlib
import threading

import pytest
from harness.servers import Redis, wait_for
from helpers import EAGER, cached, is_silent, keys_on, wait_tracking
from relay import Relay

SCRIPT = "return redis.call('incr', KEYS[1])"
SHA = hashlib.sha1(SCRIPT.encode()).hexdigest()


def test_a_script_evaluated_on_one_shard_runs_by_its_sha_on_all(keep, start, shards):
    proxy = start(shards)
    a, b, c = keys_on(proxy, shards)
    assert keep(proxy.connect()).pipeline([
        ("EVAL", SCRIPT, 1, a), ("SET", b, 10), ("EVALSHA", SHA, 1, b), ("GET", b), ("MULTI",),
        ("EVALSHA", SHA.upper(), 1, c), ("EXEC",), ("EVALSHA", SHA, 1, b),
    ]) == [1, "OK", 11, b"11", "OK", "QUEUED", [1], 12]
    assert shards[1].calls("script|load") == 1


@pytest.mark.parametrize("commands", [
    [("SCRIPT", "FLUSH", "NOW")],
    [("WATCH", "w"), ("SET", "w", 1), ("MULTI",), ("SCRIPT", "FLUSH"), ("EXEC",)]])
def test_a_flush_that_does_not_run_forgets_no_script(keep, start, shards, commands):
    proxy = start(shards)
    a, b, _ = keys_on(proxy, shards)
    client = keep(proxy.connect())
    client.call("EVAL", SCRIPT, 1, a)
    assert client.pipeline(commands)[-1] not in ("OK", ["OK"])
    assert client.pipeline([("EVALSHA", SHA, 1, b), ("SCRIPT", "EXISTS", SHA)]) == [1, [1]]


def test_a_shard_that_was_down_gets_the_script_when_it_returns(keep, start, shards):
    proxy = start(shards)
    key = keys_on(proxy, shards)[0]
    for _ in range(2):
        shards[0].kill()
        assert proxy.call("SCRIPT", "LOAD", SCRIPT) == SHA.encode()
        assert proxy.call("SCRIPT", "EXISTS", SHA, "0" * 40) == [1, 0]
        shards[0].start()
        wait_for(lambda: proxy.call("GET", key) is None)
        assert proxy.call("EVALSHA", SHA, 1, key) == 1


def test_functions_are_loaded_and_deleted_on_every_shard(keep, start, shards):
    proxy = start(shards)
    keys = keys_on(proxy, shards)
    library = "#!lua name=lib\nredis.register_function('f', function(keys) return keys[1] end)"
    assert proxy.call("FUNCTION", "LOAD", library) == b"lib"
    assert [proxy.call("FCALL", "f", 1, key).decode() for key in keys] == keys
    assert proxy.call("FUNCTION", "DELETE", "lib") == "OK"
    assert [shard.call("FUNCTION", "LIST") for shard in shards] == [[]] * 3


def test_script_kill_reaches_a_shard_whose_shared_connection_is_stuck(keep, start):
    shards = [keep(Redis("--busy-reply-threshold", "10")) for _ in range(3)]
    proxy = start(shards, timeout_ms=600_000)
    key = keys_on(proxy, shards)[1]
    runner = keep(proxy.connect())
    assert proxy.call("SCRIPT", "KILL").startswith("NOTBUSY")
    runner.send("EVAL", "while true do end", 1, key)
    wait_for(lambda: shards[1].call("PING").startswith("BUSY"))
    assert proxy.call("FUNCTION", "STATS")[0] == b"running_script"
    # A busy shard is no reason to leave a client in the wrong database.
    assert keep(proxy.connect()).pipeline([("SELECT", n) for n in range(16)]) == ["OK"] * 16
    assert proxy.call("SCRIPT", "KILL") == "OK"
    assert "killed" in runner.read()


def test_ping_shows_that_the_only_backend_is_busy(keep, start):
    proxy = start([keep(Redis("--busy-reply-threshold", "10"))], timeout_ms=600_000)
    keep(proxy.connect()).send("EVAL", "while true do end", 0)
    wait_for(lambda: proxy.call("PING").startswith("BUSY"))
    assert proxy.call("SCRIPT", "KILL") == "OK"
    wait_for(lambda: proxy.call("PING") == "PONG")


def test_a_script_may_share_a_transaction_with_select(keep, start, redis):
    client = keep(start([redis]).connect())
    assert client.pipeline([("CLIENT", "TRACKING", "on"), ("MULTI",), ("SELECT", 1),
                            ("EVAL", SCRIPT, 1, "k"), ("EXEC",), ("GET", "k")])[-2:] == [
        ["OK", 1], b"1"]


def test_a_script_with_no_keys_follows_its_databases_rule_inside_multi(keep, start, shards):
    client = keep(start(shards, rules=[{"db": 0, "backend": shards[1].address}]).connect())
    assert client.pipeline([("MULTI",), ("TIME",), ("EVAL", "redis.call('set', 'k', 'v')", 0),
                            ("EXEC",), ("GET", "k")])[-1] == b"v"


def test_a_script_that_a_loading_shard_refused_is_loaded_again(keep, start, slow_to_load):
    shards = [slow_to_load, keep(Redis())]
    proxy = start(shards)
    loading, other = keys_on(proxy, shards)
    client = keep(proxy.connect())
    assert client.call("EVAL", SCRIPT, 1, other) == 1
    with slow_to_load.loading():
        assert client.call("EVALSHA", SHA, 1, loading).startswith("LOADING")
    assert client.call("EVALSHA", SHA, 1, loading) == 1


UNDECLARED_WRITE = "return redis.call('set', 'u', ARGV[1])"


@pytest.mark.parametrize("read, value_in", [
    (("GET", "u"), lambda reply: reply), (("MGET", "u", "cold"), lambda reply: reply[0])])
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_read_behind_a_script_sees_its_undeclared_write(keep, start, redis, read, value_in,
                                                          wrapped):
    client = keep(start([redis], **EAGER).connect())
    for value in (b"1", b"2", b"3"):
        cached(client, redis, *read[:2])
        script = [("EVAL", UNDECLARED_WRITE, 0, value)]
        script = [("MULTI",), *script, ("EXEC",)] if wrapped else script
        assert value_in(client.pipeline([*script, read])[-1]) == value
        cached(client, redis, *read[:2])
        client.call("EVAL", UNDECLARED_WRITE, 0, value * 2)
        assert value_in(client.call(*read)) == value * 2


def test_so_does_a_later_read_when_the_invalidation_is_slower_than_the_reply(keep, start, redis):
    flowing = threading.Event()
    flowing.set()
    relay = keep(Relay(lambda: redis, hold=lambda link: b"HELLO" in link.sent and flowing.wait()))
    proxy = start([relay], **EAGER)
    client = keep(proxy.connect())
    client.call("SET", "u", "old")
    wait_tracking(proxy)
    cached(client, redis, "GET", "u")
    flowing.clear()
    client.call("EVAL", UNDECLARED_WRITE, 0, "new")
    client.send("GET", "u")
    assert is_silent(client)
    flowing.set()
    assert client.read() == b"new"


def test_a_client_that_alternates_scripts_and_hot_reads_still_gets_hits(keep, start, redis):
    proxy = start([redis], **EAGER)
    client = keep(proxy.connect())
    client.call("SET", "page", "text")
    wait_tracking(proxy)
    cached(client, redis, "GET", "page")
    before = redis.calls("get")
    for count in range(1, 200):
        assert (client.call("EVAL", SCRIPT, 1, "n"), client.call("GET", "page")) == (count, b"text")
    assert redis.calls("get") == before
