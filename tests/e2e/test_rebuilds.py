"""miss_wait_ms: one client rebuilds a missing key, and the others wait for it."""

import random
import time

import pytest
from harness.rebuilders import rebuilds, rush
from harness.resp import encode
from harness.servers import Redis, wait_for
from harness.topologies import QUICK_REPLICATION, wait_in_step
from helpers import (EAGER, NEVER_HOT, Steady, Workers, cached, is_silent, metrics, named,
                     not_sanitized)
from users import in_every_mode, log_in

# No test waits so long, so a reply that comes was not let go by the clock.
RULE = {"match": "page:*", "miss_wait_ms": 60_000}
READ = ("GET", "page:1")


def store(client):
    assert client.call("SET", "page:1", "new") == "OK"


@pytest.fixture
def crowd(keep):
    return lambda proxy, size=30: [keep(proxy.connect()) for _ in range(size)]


@pytest.fixture
def proxy(start, redis):
    return start([redis], rules=[RULE], **NEVER_HOT)


def wait_held(proxy, count):
    wait_for(lambda: proxy.get("/stampedes")["waiting"] == count, f"{count} misses to be held")


def assert_one_rebuild(visits, value=b"new"):
    assert [visit.reply for visit in visits if not visit.has_rebuilt] == [value] * (len(visits) - 1)


@pytest.mark.parametrize("settings", [
    NEVER_HOT, EAGER, EAGER | {"consistency": "eventual"}, EAGER | {"consistency": "linearizable"},
    EAGER | {"tracking": False}], ids=["cold", "coherent", "eventual", "linearizable", "untracked"])
def test_a_hundred_readers_cause_one_rebuild_however_the_key_went(start, redis, crowd, settings):
    proxy = start([redis], rules=[RULE], **settings)
    clients = crowd(proxy, 100)
    with Steady(crowd(proxy, 1)[0], 2000, lambda n: ("GET", f"page:cold:{n}")):
        assert_one_rebuild(rush(clients, READ, store))
        for remove in [lambda: proxy.call("DEL", "page:1"), lambda: redis.call("DEL", "page:1"),
                       lambda: proxy.call("PEXPIRE", "page:1", 1)]:
            remove()
            time.sleep(0.01)
            proxy.call("HOTKEYS", "EVICT", "page:1")  # Under eventual, the value would last.
            assert_one_rebuild(rush(clients, READ, store, 0.05))


def test_an_evicted_key_is_rebuilt_once(start, redis, crowd):
    proxy = start([redis], rules=[RULE], **EAGER)
    clients = crowd(proxy)
    store(clients[0])
    cached(clients[0], redis, *READ)
    redis.call("CONFIG", "SET", "maxmemory-policy", "allkeys-random", "maxmemory", 1)
    wait_for(lambda: redis.call("DBSIZE") == 0)
    redis.call("CONFIG", "SET", "maxmemory", 0)
    wait_for(lambda: proxy.stats()["cache"]["bytes"] == 0, "the invalidation")
    assert_one_rebuild(rush(clients, READ, store, 0.05))


@pytest.mark.parametrize("protocol", [2, 3])
def test_every_type_has_its_way_of_missing(proxy, redis, crowd, protocol):
    clients = crowd(proxy, 8)
    for client in clients:
        client.call("HELLO", protocol)
    for number, (write, *reads) in enumerate([
            ("HSET f v", "HGETALL", "HGET f", "HMGET f g", "HLEN"), ("RPUSH a", "LRANGE 0 -1"),
            ("SADD a", "SMEMBERS", "SISMEMBER a"), ("ZADD 1 a", "ZRANGE 0 -1", "ZSCORE a"),
            ("XADD 1 f v", "XRANGE - +"), ("SET v", "EXISTS", "TYPE", "GETRANGE 0 -1", "MGET")]):
        for read in reads:
            def on_key(line):
                return [line.split()[0], f"page:{number}{read}", *line.split()[1:]]
            visits = rush(clients, on_key(read), lambda client: client.call(*on_key(write)), 0.02)
            assert_one_rebuild(visits, clients[0].call(*on_key(read)))


def test_an_empty_reply_from_a_key_that_exists_is_no_miss(proxy, crowd):
    clients = crowd(proxy, 3)
    clients[0].call("HSET", "page:1", "f", "v")
    for _ in range(200):
        assert [client.call("HGET", "page:1", "other") for client in clients] == [None] * 3


@pytest.mark.parametrize("askers", [1, 3])
@pytest.mark.parametrize("read", [("HGETALL", "page:1"), ("HGET", "page:1", "f")])
def test_asking_for_an_optional_field_makes_no_one_the_rebuilder(proxy, redis, crowd, askers, read):
    redis.call("HSET", "page:1", "f", "v")
    for asker in crowd(proxy, askers):
        assert asker.call("HGET", "page:1", "optional") is None
    redis.call("DEL", "page:1")
    time.sleep(0.11 if read[0] == "HGET" else 0)
    visits = rush(crowd(proxy, 10), read, lambda client: client.call("HSET", "page:1", "f", "v"))
    assert rebuilds(visits) == 1


def test_waiters_get_a_list_once_it_is_filled(proxy, crowd):
    visits = rush(crowd(proxy, 10), ("LRANGE", "page:1", 0, -1),
                  lambda client: client.pipeline([("RPUSH", "page:1", "a")] * 1000))
    assert_one_rebuild(visits, [b"a"] * 1000)


def test_a_read_that_has_waited_counts_once_against_limit_qps(start, redis, crowd):
    assert_one_rebuild(rush(crowd(start([redis], rules=[RULE | {"limit_qps": 40}])), READ, store))


@pytest.mark.parametrize("consistency", ["coherent", "eventual"])
def test_the_write_may_come_through_another_instance_or_none(start, redis, crowd, consistency):
    one, other = (start([redis], rules=[RULE], consistency=consistency, **EAGER) for _ in range(2))
    for key, writer in [("page:1", other), ("page:2", redis)]:
        visits = rush(crowd(one, 15) + crowd(other, 15), ("GET", key),
                      lambda _: writer.call("SET", key, "new"))
        assert rebuilds(visits[:15]) <= 1 and rebuilds(visits[15:]) <= 1
        assert {visit.reply for visit in visits} == {None, b"new"}


def test_a_transaction_or_a_script_may_do_the_rebuild(proxy, crowd):
    clients = crowd(proxy, 8)
    for key, write in [
            ("page:1", [("MULTI",), ("DEL", "page:1"), ("RPUSH", "page:1", "a"), ("EXEC",)]),
            ("page:2", [("EVAL", "redis.call('RPUSH', 'page:2', 'a')", 0)])]:
        visits = rush(clients, ("LRANGE", key, 0, -1), lambda client: client.pipeline(write), 0.05)
        assert_one_rebuild(visits, [b"a"])


@in_every_mode
def test_it_works_for_each_user_in_every_mode(begin, keep, mode):
    _, proxy = begin(mode, rules=[RULE | {"match": "cart:*", "stale_ms": 60_000}])
    clients = [log_in(keep, proxy, "cart") for _ in range(8)]
    assert_one_rebuild(rush(clients, ("GET", "cart:1"),
                            lambda client: client.call("SET", "cart:1", "new"), 0.05))
    clients[0].call("DEL", "cart:1")
    assert [client.call("GET", "cart:1") for client in clients[:2]] == [None, b"new"]
    # Another user has had no value, so it gets no old one.
    assert log_in(keep, proxy, "stock").call("GET", "cart:1").startswith("NOPERM")
    reader = log_in(keep, proxy, "reader")
    reader.send("GET", "cart:1")
    wait_held(proxy, 1)
    clients[0].call("SET", "cart:1", "newer")
    assert reader.read() == b"newer"


def test_a_lagging_replica_causes_no_second_rebuild(start, keep, crowd):
    primary, replica = (keep(Redis(*QUICK_REPLICATION)) for _ in range(2))
    replica.call("REPLICAOF", "127.0.0.1", primary.port)
    wait_in_step(replica)
    proxy = start([{"address": primary.address, "replicas": [replica.address]}], rules=[RULE],
                  read_from="replica", max_replica_lag_ms=60_000, **NEVER_HOT)
    wait_for(lambda: proxy.call("GET", "other") or replica.calls("get"), "reads at the replica")
    replica.call("CLIENT", "PAUSE", 60_000, "WRITE")
    assert_one_rebuild(rush(crowd(proxy), READ, store))


def test_an_mget_waits_whole_and_rebuilds_what_no_one_else_does(start, shards, crowd):
    proxy = start(shards, rules=[RULE])
    first, second, third = crowd(proxy, 3)
    first.call("SET", "other", "x")
    assert first.call(*READ) is None
    second.send("MGET", "other", "page:1", "page:2")
    wait_held(proxy, 1)
    store(first)
    assert second.read() == [b"x", b"new", None]
    third.send("GET", "page:2")
    wait_held(proxy, 1)
    second.call("MSET", "page:2", "two", "other", "y")
    assert third.read() == b"two"


@pytest.mark.parametrize("settings", [NEVER_HOT, EAGER], ids=["cold", "hot"])
def test_with_stale_ms_the_others_get_the_old_value(start, redis, crowd, settings):
    proxy = start([redis], rules=[RULE | {"stale_ms": 60_000}], **settings)
    rebuilder, *others = crowd(proxy, 10)
    redis.call("SET", "page:1", "old")
    assert [other.call(*READ) for other in others] == [b"old"] * 9
    rebuilder.call("PEXPIRE", "page:1", 1)
    time.sleep(0.01)
    assert rebuilder.call(*READ) is None
    assert [other.call(*READ) for other in others] == [b"old"] * 9
    assert rebuilder.call(*READ) is None
    rebuilder.call("HOTKEYS", "EVICT", "page:1")
    others[0].send(*READ)
    wait_held(proxy, 1)
    store(rebuilder)
    assert [others[0].read(), others[1].call(*READ)] == [b"new"] * 2
    assert metrics(proxy)["old_values_total"] == 9


def test_a_client_that_tracks_other_keys_takes_no_old_value_away(start, redis, crowd):
    rebuilder, other, tracker = crowd(start([redis], rules=[RULE | {"stale_ms": 60_000}]), 3)
    redis.call("SET", "page:1", "old")
    assert other.call(*READ) == b"old"
    tracker.pipeline([("HELLO", 3), ("CLIENT", "TRACKING", "ON"), ("GET", "unrelated")])
    redis.call("SET", "unrelated", 1)
    assert b"invalidate" in tracker.read_raw()
    redis.call("DEL", "page:1")
    assert [rebuilder.call(*READ), other.call(*READ)] == [None, b"old"]


def test_a_deleted_field_has_no_old_value(start, redis, crowd):
    clients = crowd(start([redis], rules=[RULE | {"stale_ms": 60_000}]), 3)
    clients[0].call("HSET", "page:1", "f", "v", "g", "v")
    assert clients[0].call("HGET", "page:1", "f") == b"v"
    clients[0].call("HDEL", "page:1", "f")
    assert [client.call("HGET", "page:1", "f") for client in clients] == [None] * 3


def test_when_the_rebuilder_leaves_one_other_client_gets_the_miss(proxy, crowd):
    rebuilder, heir, last = crowd(proxy, 3)
    assert rebuilder.call(*READ) is None
    for count, client in enumerate([heir, last], 1):
        client.send(*READ)
        wait_held(proxy, count)
    rebuilder.close()
    assert heir.read() is None
    wait_held(proxy, 1)
    store(heir)
    assert last.read() == b"new"


def test_the_rebuilder_is_never_held(proxy, keep, crowd):
    rebuilder, its_other_connection = (named(keep, proxy, "worker-7") for _ in range(2))
    assert rebuilder.call(*READ) is None
    [waiter] = crowd(proxy, 1)
    assert waiter.call("GET", "page:2") is None
    waiter.send(*READ)
    wait_held(proxy, 1)
    assert its_other_connection.call(*READ) is None
    # The waiter rebuilds page:2, so waiting for that would never end.
    assert rebuilder.pipeline([READ, ("EXISTS", "page:1"), ("GET", "page:2"), ("WATCH", "page:1"),
                               READ, ("UNWATCH",)]) == [None, 0, None, "OK", None, "OK"]
    assert its_other_connection.call("GET", "page:2") is None
    store(its_other_connection)
    assert waiter.read() == b"new"


def test_a_whole_services_name_makes_no_one_the_rebuilder(proxy, keep):
    assert_one_rebuild(rush([named(keep, proxy, "web") for _ in range(10)], READ, store, 0.05))


def test_a_key_that_never_exists_delays_its_readers_once(start, redis, crowd):
    proxy = start([redis], rules=[RULE | {"miss_wait_ms": 1000}])
    clients = crowd(proxy, 5)
    for _ in range(3):
        assert [client.call(*READ) for client in clients] == [None] * 5
        clients[0].call("DEL", "page:1")
    proxy.stats()
    assert proxy.get("/stampedes").items() >= {"miss_waits": 1, "miss_timeouts": 1}.items()
    clients[0].pipeline([("MULTI",), ("SET", "page:1", "old"), ("EXEC",), ("DEL", "page:1")])
    assert_one_rebuild(rush(clients, READ, store, 0.02))


def test_a_waiters_pipeline_keeps_its_order_and_no_one_else_waits(proxy, crowd):
    rebuilder, waiter, bystander = crowd(proxy, 3)
    assert rebuilder.call(*READ) is None
    waiter.write(b"".join(encode(*command) for command in [
        ("INCR", "views"), READ, ("TTL", "page:1"), ("GET", "version"), ("DEL", "page:1"),
        ("INCR", "views"), ("PING",)]))
    assert waiter.read() == 1
    wait_held(proxy, 1)
    assert bystander.call("GET", "views") == b"1" and is_silent(waiter, 0)
    rebuilder.pipeline([("SET", "version", 2), ("SET", "page:1", "new")])
    assert [waiter.read() for _ in range(6)] == [b"new", -1, b"2", 1, 2, "PONG"]


def test_random_pipelines_get_what_redis_would_give(start, shards, crowd):
    """Each client alone writes its own keys. Others miss those keys, and never rebuild them."""
    proxy = start(shards, rules=[RULE | {"miss_wait_ms": 3}], **EAGER)

    def player(number, client):
        dice, own, rounds = random.Random(number), {}, played[number]

        def play():
            commands, expected = [], []
            for step in range(dice.choice([1, 2, 5, 20, 150])):
                owner = dice.choice([number, dice.randrange(4)])
                key = f"{dice.choice(['page', 'page', 'plain'])}:{owner}:{dice.randrange(2)}"
                verb = dice.choice(["GET"] * 5 + ["SET", "DEL", "ECHO"]) if owner == number else ""
                value = f"{key} {len(rounds)} {step}".encode()
                commands.append((verb or "GET", key, *[value] * (verb == "SET")))
                expected.append({"GET": own.get(key), "SET": "OK", "DEL": int(key in own),
                                 "ECHO": key.encode(), "": ...}[verb])
                if verb == "SET":
                    own[key] = value
                elif verb == "DEL":
                    own.pop(key, None)
            for command, reply, right in zip(commands, client.pipeline(commands), expected):
                assert reply == right or right is ... and (
                    reply is None or reply.startswith(command[1].encode()))
            rounds.append(None)
        return play

    played = [[] for _ in range(4)]
    with Workers(*map(player, range(4), crowd(proxy, 4))) as players:
        wait_for(lambda: players.errors or min(map(len, played)) > 300, seconds=90)
    assert proxy.stats() and proxy.get("/stampedes")["miss_waits"] > 10


def test_a_stop_or_a_reload_lets_waiters_go(proxy, crowd):
    rebuilder, waiter = crowd(proxy, 2)
    for key, end in [("page:1", lambda: proxy.reload(rules=[RULE, {"db": 1}])),
                     ("page:2", proxy.process.terminate)]:
        assert rebuilder.call("GET", key) is None
        waiter.send("GET", key)
        wait_held(proxy, 1)
        end()
        assert waiter.read() is None
        wait_held(proxy, 0) if key == "page:1" else proxy.process.wait()


@not_sanitized
def test_a_flood_of_missing_keys_takes_bounded_memory_and_frees_no_waiter(proxy, crowd):
    rebuilder, waiter, flooder = crowd(proxy, 3)
    assert rebuilder.call(*READ) is None
    waiter.send(*READ)
    wait_held(proxy, 1)
    before = proxy.memory_bytes()
    for batch in range(60):
        flooder.write(b"".join(b"GET page:%d:%d\r\n" % (batch, n) for n in range(10_000)))
        assert flooder.reader.read(50_000) == b"$-1\r\n" * 10_000
    assert proxy.memory_bytes() - before < 24 << 20
    store(rebuilder)
    assert waiter.read() == b"new"


@pytest.mark.parametrize("read, write", [(READ, ("SET", "page:1", "new")),
                                         (("HGETALL", "page:1"), ("HSET", "page:1", "f", "v"))])
def test_under_eventual_a_cached_miss_ends_with_a_write(start, redis, crowd, read, write):
    one, other = (start([redis], consistency="eventual", **EAGER) for _ in range(2))
    [client] = crowd(one, 1)
    for writer in [one, other]:
        redis.call("DEL", "page:1")
        client.call("HOTKEYS", "EVICT", "page:1")
        assert not cached(client, redis, *read)
        writer.call(*write)
        value = client.call(*read)
        assert value == redis.call(*read) == cached(client, redis, *read)
    # A value is still kept whatever is written.
    client.call("DEL", "page:1")
    assert client.call(*read) == value
    assert one.get("/stampedes")["miss_waits"] == 0


@pytest.mark.parametrize("settings", [NEVER_HOT, EAGER], ids=["cold", "hot"])
def test_a_stampede_is_noticed_beside_other_misses(start, redis, crowd, settings):
    proxy = start([redis], **settings)
    clients = crowd(proxy, 40)
    with Steady(crowd(proxy, 1)[0], 10_000, lambda n: ("GET", f"cold:{n}")):
        wasted = rebuilds(rush(clients, READ, store, 0.5)) - 1
        # Neither a counter that starts at nothing, nor a queue that is polled, is rebuilt.
        rush(clients, ("GET", "count"), lambda client: client.call("INCR", "count"), 0.05)
        clients[0].pipeline([("LLEN", "jobs")] * 500)
        for client in clients:
            client.call("RPUSH", "jobs", "job")
        # Nor is a set or a hash that each client looks for itself in, and then joins.
        for read, *write in [(("SISMEMBER", "buyers"), "SADD", "buyers"),
                             (("HGET", "carts"), "HSET", "carts", "last")]:
            for number, client in enumerate(clients):
                assert not client.call(*read, number)
            for number, client in enumerate(clients):
                client.call(*write, number)
    proxy.stats()
    [row] = proxy.get("/stampedes")["stampedes"]
    assert row.items() >= {"key": "page:1", "command": "GET", "times": 1,
                           "wasted_rebuilds": wasted}.items()
    assert 400 < row["rebuild_ms"] < row["miss_wait_ms"]
    assert metrics(proxy)["wasted_rebuilds_total"] == wasted
