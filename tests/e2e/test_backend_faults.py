import pytest
from harness.resp import ReplyError, encode
from harness.servers import Redis, wait_for
from helpers import EAGER, FakeBackend, heat, keys_on, wait_in_flight


def test_without_health_checks_a_backend_is_left_alone_until_it_is_needed(keep, start, redis):
    proxy = start([redis], health_check_ms=0)
    assert keep(proxy.connect()).call("PING") == "PONG"
    assert proxy.stats()["backends"][0]["connects"] == 0
    for _ in range(20):
        proxy.call("GET", "k")
    wait_for(lambda: proxy.stats()["backends"][0]["connects"] == 4,
             "one for each track, and the inbox")


def test_a_dead_shard_fails_its_own_keys_by_name_and_comes_back(keep, start, shards):
    proxy = start([{"address": s.address, "name": f"s{n}"} for n, s in enumerate(shards)],
                  timeout_ms=600_000)
    dead, alive = keys_on(proxy, shards[:2])
    client = keep(proxy.connect())
    shards[0].kill()
    for command in [("GET", dead), ("MGET", alive, dead), ("MSET", dead, 1, alive, 1),
                    ("DEL", alive, dead)] * 50:
        assert client.call(*command).startswith(f"ERR backend s0 ({shards[0].address}) is unavail")
    assert client.pipeline([("SELECT", 3), ("SET", alive, 1)]) == ["OK", "OK"]
    assert [backend["state"] for backend in proxy.stats()["backends"]] == ["down", "up", "up"]
    assert proxy.log().count(f"({shards[0].address}) is down") == 1

    shards[0].start()
    wait_for(lambda: client.call("SET", dead, 1) == "OK")
    assert proxy.stats()["backends"][0]["state"] == "up"


def test_a_read_only_shard_gives_its_own_error_to_a_split_command(keep, start, shards):
    proxy = start(shards)
    keys = keys_on(proxy, shards)
    shards[1].call("REPLICAOF", "127.0.0.1", shards[1].take_port())
    error, pong = keep(proxy.connect()).pipeline([("DEL", *keys), ("PING",)])
    assert error.startswith("READONLY") and pong == "PONG"


def test_a_frozen_shard_times_out_and_its_late_replies_go_to_no_one(keep, start, shards):
    proxy = start(shards)
    frozen, alive = keys_on(proxy, shards[:2])
    client = keep(proxy.connect())
    client.call("SET", frozen, "value")
    assert proxy.reload(timeout_ms=500)
    shards[0].freeze()
    late, other = client.pipeline([("STRLEN", frozen), ("INCR", alive)])
    assert "timed out after 500 ms" in late and shards[0].address in late
    assert other == 1
    shards[0].thaw()
    assert client.call("GET", frozen) == b"value"
    # A connection that heatsink uses for its own questions may have timed out too.
    assert proxy.stats()["backends"][0]["timeouts"] >= 1


def test_a_long_queue_is_no_timeout_while_replies_keep_coming(keep, start, redis):
    client = keep(start([redis], timeout_ms=1000).connect())
    # The script watches the server's CPU time, because newer servers stop TIME while a script runs.
    spin = """local function used()
                local system, user = redis.call('info', 'cpu'):match('sys:(%S+).-user:(%S+)')
                return system + user
              end
              local stop = used() + 0.04 while used() < stop do end return 1"""
    # The padding makes Redis take them one at a time, and so answer as it goes.
    assert client.pipeline([("EVAL", spin, 0, "x" * 40_000)] * 50) == [1] * 50


def test_time_that_heatsink_itself_stood_still_is_no_timeout(keep, start, redis):
    proxy = start([redis], timeout_ms=2000)
    client = keep(proxy.connect())
    redis.freeze()
    client.send("INCR", "k")
    wait_in_flight(proxy, 1)
    proxy.freeze()
    redis.thaw()
    redis.call("DEBUG", "SLEEP", 2.1)
    redis.call("PING")  # Redis may have answered the sleep before it answered heatsink.
    proxy.thaw()
    assert client.read() == 1


def test_after_a_restart_auth_and_select_come_first_and_the_cache_is_empty(keep, start):
    redis = keep(Redis("--requirepass", "pw"))
    client = keep(start([redis], backend_password="pw", **EAGER).connect())
    client.call("AUTH", "pw")
    client.pipeline([("SELECT", 5), ("SET", "k", "old")])
    assert heat(client, "GET", "k") == b"old"
    redis.kill()
    redis.start()
    wait_for(lambda: client.call("SET", "j", 1) == "OK")
    assert client.call("GET", "k") is None
    assert keep(redis.connect()).pipeline([("AUTH", "pw"), ("SELECT", 5), ("GET", "j")])[2] == b"1"


def test_nothing_runs_after_a_refused_auth(keep, start, redis):
    proxy = start([redis], backend_user="nobody", backend_password="s3cret", protected_mode=False)
    error = proxy.call("SET", "k", 1)
    assert "refused AUTH: WRONGPASS" in error and "s3cret" not in error + proxy.log()
    assert redis.call("DBSIZE") == 0


def test_a_select_that_no_backend_could_check_never_leads_to_another_database(keep, start, redis):
    proxy = start([redis])
    good, bad = keep(proxy.connect()), keep(proxy.connect())
    redis.kill()
    assert [good.call("SELECT", 7), bad.call("SELECT", 99)] == ["OK", "OK"]
    redis.start()
    wait_for(lambda: good.call("SET", "k", 1) == "OK")
    assert "DB index is out of range" in bad.call("SET", "k", 1)
    assert list(redis.info("keyspace")) == ["db7"]


def test_a_backend_that_is_full_is_down_and_leaves_no_one_in_the_wrong_database(keep, start):
    redis = keep(Redis("--maxclients", "2"))  # The inbox takes one.
    proxy = start([redis], health_check_ms=0)
    client = keep(proxy.connect())
    wait_for(lambda: client.call("SET", "k", "zero") == "OK")
    assert client.call("SELECT", 3) == "OK"
    for _ in range(1000):
        assert "unavailable" in client.call("SET", "k", "three")
    assert proxy.call("APPEND", "k", "") == len("zero")
    assert proxy.stats()["backends"][0]["connects"] < 100


def test_a_connection_that_redis_closes_while_idle_costs_no_error(keep, start, redis):
    proxy = start([redis], tracking=False, health_check_ms=0)
    for count in range(1, 4):
        assert proxy.call("INCR", "k") == count
        redis.call("CLIENT", "KILL", "TYPE", "normal")
        wait_for(lambda: proxy.stats()["backends"][0]["connections"] == 1, "only the inbox")


def test_a_backend_can_be_a_host_name(start, redis):
    assert start([f"localhost:{redis.port}"]).call("INCR", "k") == 1


@pytest.mark.parametrize("sent, reason", [
    (b"HTTP/1.1 400 Bad Request\r\n", "not the Redis protocol"), (b"$5\r\nab", "closed")])
def test_a_broken_reply_fails_all_in_flight_and_nothing_is_sent_again(keep, start, sent, reason):
    backend = keep(FakeBackend())
    proxy = start([backend], tracking=False, health_check_ms=0)
    client = keep(proxy.connect())
    client.write(encode("INCR", "a") + encode("INCR", "b"))
    with backend.accept_request() as connection:
        connection.sendall(sent)
    for reply in [client.read(), client.read()]:
        assert isinstance(reply, ReplyError) and reason in reply and "may have run" in reply
    assert proxy.stats()["backends"][0]["connects"] <= 3  # One for each track.


def test_a_reply_that_nothing_asked_for_is_given_to_no_one(keep, start):
    backend = keep(FakeBackend())
    proxy = start([backend], tracking=False, health_check_ms=0)
    client = keep(proxy.connect())
    client.send("GET", "a")
    keep(backend.accept_request()).sendall(b"+a\r\n+extra\r\n")
    assert client.read() == "a"
    client.send("TYPE", "b")  # A second GET might be timed, and the fake can't answer TIME.
    keep(backend.accept_request()).sendall(b"+b\r\n")
    assert client.read() == "b"
