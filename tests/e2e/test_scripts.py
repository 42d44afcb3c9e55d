import hashlib

import pytest
from helpers import FakeBackend, keys_on, wait_in_flight
from resp import encode
from servers import Redis, wait_for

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


def test_a_script_error_with_line_breaks_becomes_no_one_elses_reply(keep, start):
    backend = keep(FakeBackend())
    proxy = start([backend], tracking=False, health_check_ms=0)
    culprit, bystander = keep(proxy.connect()), keep(proxy.connect())
    for request in [encode("EVAL", "", 0), encode("FCALL", "f", 0)]:
        culprit.write(request)
        connection = keep(backend.accept_request())
        bystander.send("GET", "k")
        wait_in_flight(proxy, 3)
        connection.sendall(b"-ERR x\r\n+forged\r\n+forged\r\n")
        assert culprit.read() == "ERR x"
        assert "out of step" in bystander.read()


@pytest.mark.parametrize("command", ["FUNCTION LOAD", "SCRIPT LOAD"])
def test_nor_does_the_error_for_a_script_that_cannot_be_loaded(keep, start, redis, command):
    proxy = start([redis])
    culprit, bystander = keep(proxy.connect()), keep(proxy.connect())
    bystander.call("SET", "k", "mine")
    redis.freeze()
    culprit.send(*command.split(), '#!lua name=x "z\\r\\n+forged"\nreturn 1')
    wait_for(lambda: proxy.stats()["requests"] == 2)
    bystander.send("GET", "k")
    wait_for(lambda: proxy.stats()["requests"] == 3)
    redis.thaw()
    reply = bystander.read()
    assert reply == b"mine" or "out of step" in reply


def test_a_script_may_share_a_transaction_with_select(keep, start, redis):
    client = keep(start([redis]).connect())
    assert client.pipeline([("CLIENT", "TRACKING", "on"), ("MULTI",), ("SELECT", 1),
                            ("EVAL", SCRIPT, 1, "k"), ("EXEC",), ("GET", "k")])[-2:] == [
        ["OK", 1], b"1"]


def test_a_script_with_no_keys_follows_its_databases_rule_inside_multi(keep, start, shards):
    client = keep(start(shards, rules=[{"db": 0, "backend": shards[1].address}]).connect())
    assert client.pipeline([("MULTI",), ("TIME",), ("EVAL", "redis.call('set', 'k', 'v')", 0),
                            ("EXEC",), ("GET", "k")])[-1] == b"v"
