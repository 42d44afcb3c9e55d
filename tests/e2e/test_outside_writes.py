"""Writes that go around heatsink, and keys that expire. EAGER keeps a reply for ten minutes."""

import time

import pytest
from harness.servers import Redis, wait_for
from helpers import EAGER, cached, heat, hot_row, keys_on


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_direct_write_shows_on_every_shard_and_in_every_database(keep, start, shards, protocol):
    proxy = start(shards, **EAGER)
    client = keep(proxy.connect())
    client.pipeline([("HELLO", protocol), ("SELECT", 4)])
    for key, shard in zip(keys_on(proxy, shards), shards):
        direct = keep(shard.connect())
        direct.call("SELECT", 4)
        for write, value in [(("SET", key, 1), b"1"), (("INCR", key), b"2"), (("FLUSHDB",), None)]:
            cached(client, shard, "GET", key)
            direct.call(*write)
            wait_for(lambda: client.call("GET", key) == value)


def test_a_write_through_another_instance_or_by_an_undeclared_key_shows(keep, start, redis):
    client, other = (keep(start([redis], **EAGER).connect()) for _ in range(2))
    cached(client, redis, "MGET", "{t}a", "{t}b")
    other.call("SET", "{t}b", 1)
    wait_for(lambda: client.call("MGET", "{t}a", "{t}b") == [None, b"1"])
    cached(client, redis, "MGET", "{t}a", "{t}b")
    client.call("EVAL", "redis.call('set', '{t}a', 2)", 0)
    wait_for(lambda: client.call("MGET", "{t}a", "{t}b") == [b"2", b"1"])


def test_no_reply_outlives_its_key(keep, start, redis):
    redis.call("DEBUG", "SET-ACTIVE-EXPIRE", 0)  # So that Redis sends no news of it.
    client = keep(start([redis], **EAGER).connect())
    for command in [("GET", "{t}k"), ("MGET", "{t}other", "{t}k")]:
        gone = cached(client, redis, *command)
        client.call("SET", "{t}k", "v", "PX", 300)
        surely_expired = time.monotonic() + 0.302
        while time.monotonic() < surely_expired:
            client.call(*command)
        assert client.call(*command) == gone


def test_a_write_while_the_feed_is_cut_is_not_missed(keep, start, redis):
    proxy = start([redis], **EAGER)
    client, direct = keep(proxy.connect()), keep(redis.connect())
    for count in range(1, 5):
        cached(client, redis, "GET", "k")
        clients = [dict(field.split("=") for field in line.split())
                   for line in direct.call("CLIENT", "LIST").decode().splitlines()]
        wanted = {"resp": "3"} if count % 2 else {"resp": "2", "flags": "t", "db": "0"}
        victim = [row["id"] for row in clients if wanted.items() <= row.items()][-1]
        assert direct.pipeline([("MULTI",), ("CLIENT", "KILL", "ID", victim), ("INCR", "k"),
                                ("EXEC",)])[-1] == [1, count]
        wait_for(lambda: client.call("GET", "k") == b"%d" % count)


def test_no_client_can_see_or_forge_the_feed(keep, start, redis):
    proxy = start([redis], **EAGER)
    client = keep(proxy.connect())
    cached(client, redis, "GET", "k")
    assert client.call("PUBSUB", "CHANNELS") == []
    assert client.call("PUBLISH", "__redis__:invalidate", "k") == 0
    assert proxy.stats()["cache"]["invalidations"] == 0


def assert_sees_each_outside_write_at_once(proxy, client, redis):
    hot_row(proxy, client, ("GET", "k"), state="unconfirmed")
    with redis.connect() as direct:
        for count in range(1, 51):
            heat(client, "GET", "k")
            assert direct.call("INCR", "k") == count and client.call("GET", "k") == b"%d" % count


def start_as_user(start, redis, *rights, **settings):
    redis.call("ACL", "SETUSER", "proxy", "on", ">pw", "~*", "&*", "+@all", *rights)
    return start([redis], backend_user="proxy", backend_password="pw", protected_mode=False,
                 **EAGER, **settings)


@pytest.mark.parametrize("denied", ["-client", "-client|tracking", "-client|caching"])
def test_where_tracking_is_refused_reads_are_shared_and_not_cached(keep, start, redis, denied):
    proxy = start_as_user(start, redis, denied)
    assert_sees_each_outside_write_at_once(proxy, keep(proxy.connect()), redis)
    backend = proxy.stats()["backends"][0]
    assert (backend["state"], backend["tracking"]) == ("up", False)
    assert "NOPERM" in backend["tracking_error"]
    assert proxy.log().count("refuses CLIENT TRACKING") == 1


def test_so_are_they_where_it_is_turned_off(keep, start, redis):
    proxy = start([redis], tracking=False, **EAGER)
    assert_sees_each_outside_write_at_once(proxy, keep(proxy.connect()), redis)


def test_whoever_accepts_old_reads_can_choose_eventual(keep, start, redis):
    proxy = start_as_user(start, redis, "-client", "resetchannels", consistency="eventual")
    redis.call("SET", "k", "v")
    cached(keep(proxy.connect()), redis, "GET", "k")


@pytest.mark.parametrize("denied, allowed", [("-client", "+client"), ("resetchannels", "&*"),
                                             ("-pubsub", "+pubsub")])
def test_caching_starts_once_the_backend_allows_it(keep, start, redis, denied, allowed):
    proxy = start_as_user(start, redis, denied)
    client = keep(proxy.connect())
    assert_sees_each_outside_write_at_once(proxy, client, redis)
    assert proxy.log().count("shared and not cached") >= 1
    redis.call("ACL", "SETUSER", "proxy", allowed)
    assert cached(client, redis, "GET", "k") == b"50"


def test_a_backend_without_resp3_still_works(keep, start):
    redis = keep(Redis("--rename-command", "HELLO", ""))
    proxy = start([redis], **EAGER)
    assert_sees_each_outside_write_at_once(proxy, keep(proxy.connect()), redis)
    assert "HELLO" in proxy.stats()["backends"][0]["tracking_error"]


def test_flash_sale_stock_spares_redis_and_churn_costs_it_little(keep, start, redis):
    proxy = start([redis], min_qps=100)
    client = keep(proxy.connect())

    def commands_for_each_request(reads):
        # TIMEs belong to the slow lane, which a busy machine can wake.
        before, sent = redis.calls() - redis.calls("time"), 0
        while sent < 10_000:
            stock = client.call("DECR", "stock")
            for size in [reads] if reads == 1 else [10] * 10:
                assert set(client.pipeline([("GET", "stock")] * size)) == {b"%d" % stock}
            sent += 1 + reads
        return (redis.calls() - redis.calls("time") - before) / sent

    cached(client, redis, "GET", "stock")
    wait_for(lambda: commands_for_each_request(100) < 0.06, seconds=60)
    wait_for(lambda: commands_for_each_request(1) < 1.03, seconds=60)
    wait_for(lambda: commands_for_each_request(1) and
             {row["state"] for row in proxy.get("/hotkeys")["hotkeys"]} == {"write", "churning"})
