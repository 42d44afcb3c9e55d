"""Costly requests take turns, and no client can tell but by how long it waits."""

import socket
import struct

import pytest
from harness.resp import ReplyError, encode
from harness.servers import Redis, wait_for
from helpers import EAGER, PATIENT, Workers, cached, is_silent, keys_on, wait_in_flight
from storms import MEGABYTE, MODES, SLOW_INCR, SLOW_READ, Pool, errors_in, start_in_mode

INCR = ("EVAL", SLOW_INCR, 1, "n")
TRANSACTION = [("MULTI",), INCR, ("GET", "n"), ("EXEC",)]
OUTPUT_LIMIT = ("--client-output-buffer-limit", "normal 16mb 0 0")
UNCACHED = {"rules": [{"match": "big*", "cache": False}]}


def waiting(proxy):
    return sum(backend["slow_lane_waiting"] for backend in proxy.stats()["backends"])


def taking_turns(keep, proxy, *commands, size=12):
    """A pool whose commands heatsink knows to be costly."""
    pool = Pool(keep, proxy, size)
    pool.run_until_counted("slow_lane_waits", *commands, more=50)
    return pool


def queue_up(pool, server, *commands):
    """Freezes the server, and leaves most of the pool waiting in the lane."""
    server.freeze()
    pool.send_at_once(lambda n: commands)
    wait_for(lambda: waiting(pool.proxy) >= len(pool.clients) // 2, "a queue", 10)


def counter(server):
    return int(server.call("GET", "n"))


def is_answered_before(cure, client, *command):
    client.send(*command)
    was_silent = is_silent(client, 3)
    cure()
    assert not isinstance(client.read(), ReplyError)
    return not was_silent


@pytest.mark.parametrize("mode", MODES)
def test_a_cheap_request_passes_those_that_wait(keep, start, mode):
    proxy, server = start_in_mode(keep, start, mode, **PATIENT)
    pool, bystander = taking_turns(keep, proxy, INCR, size=20), keep(proxy.connect())
    before = counter(server)
    queue_up(pool, server, INCR)
    requests = proxy.stats()["requests"]
    bystander.send("STRLEN", "n")
    bystander.send("INCRBY", "n", 0)
    wait_for(lambda: proxy.stats()["requests"] == requests + 2)
    server.thaw()
    assert bystander.read() > 0 and bystander.read() - before <= 10
    assert sorted(reply for reply, in pool.read()) == list(range(before + 1, before + 21))


def test_a_transaction_whose_turn_comes_as_it_joins_the_queue_is_answered(keep, start, redis):
    proxy = start([redis], **PATIENT)
    # Short enough for turns to be given by the clock, and not only by replies.
    spin = ("EVAL", "for i = 1, 120000 do end", 1)
    pool = taking_turns(keep, proxy, (*spin, "busy"), size=30)
    latecomers = Pool(keep, proxy, 4)
    for _ in range(150):
        pool.send((*spin, "busy"))
        for client in latecomers.clients:
            proxy.freeze()  # A turn falls due meanwhile.
            client.write(encode("MULTI") + encode(*spin, "other") + encode("EXEC"))
            proxy.thaw()
        for client in latecomers.clients:
            assert [client.read() for _ in range(3)] == ["OK", "QUEUED", [None]]
        pool.read()


@pytest.mark.parametrize("mode", MODES)
def test_each_clients_requests_run_in_its_order(keep, start, mode):
    proxy, _ = start_in_mode(keep, start, mode, **EAGER)
    pool = Pool(keep, proxy, 8)

    def pipeline(number):
        key = f"own{number}"
        slow = ("EVAL", SLOW_INCR, 1, key)
        return [("SET", key, 0), slow, ("GET", key), ("INCR", key), slow, ("PING",), ("MULTI",),
                slow, ("GET", key), ("EXEC",), ("EVAL", SLOW_READ, 1, key), ("DEL", key)]

    expected = ["OK", 1, b"1", 2, 3, "PONG", "OK", "QUEUED", "QUEUED", [4, b"4"], b"4", 1]

    def enough_waits():
        assert pool.run_each(pipeline) == [expected] * 8
        return proxy.get("/stats")["slow_lane_waits"] > 200
    wait_for(enough_waits)


def test_a_write_while_exec_waits_breaks_the_watch(keep, start, redis):
    proxy = start([redis], **PATIENT)
    pool, watcher = taking_turns(keep, proxy, *TRANSACTION), keep(proxy.connect())
    before = counter(redis)
    assert watcher.call("WATCH", "w") == "OK"
    writer = keep(redis.connect())
    writer.call("PING")
    queue_up(pool, redis, *TRANSACTION)
    queued = waiting(proxy)
    watcher.write(b"".join(encode(*command) for command in [*TRANSACTION, ("GET", "w")]))
    wait_for(lambda: waiting(proxy) > queued)
    writer.send("SET", "w", "changed")
    redis.thaw()
    assert [watcher.read() for _ in range(5)] == ["OK", "QUEUED", "QUEUED", None, b"changed"]
    assert all(replies[-1][0] == int(replies[-1][1]) for replies in pool.read())
    assert counter(redis) == before + 12


def test_a_transaction_that_waits_still_changes_database(keep, start, redis):
    proxy = start([redis])
    redis.call("SET", "where", 0)
    keep(redis.connect()).pipeline([("SELECT", 1), ("SET", "where", 1)])
    commands = [("MULTI",), INCR, ("SELECT", 1), ("EXEC",), ("GET", "where"), ("SELECT", 0),
                ("GET", "where")]
    pool = taking_turns(keep, proxy, *commands, size=6)
    for _ in range(5):
        assert [replies[-3:] for replies in pool.run(*commands)] == [[b"1", "OK", b"0"]] * 6


@pytest.mark.parametrize("commands", [[INCR], TRANSACTION], ids=["script", "transaction"])
def test_clients_that_leave_while_they_wait_hold_up_no_one(keep, start, redis, commands):
    proxy = start([redis], **PATIENT)
    pool = taking_turns(keep, proxy, *commands)
    before = counter(redis)
    queue_up(pool, redis, *commands)
    for client in pool.clients[0::3]:
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()
    for client in pool.clients[1::3]:
        client.socket.shutdown(socket.SHUT_WR)
    redis.thaw()
    for client in pool.clients[1::3] + pool.clients[2::3]:
        assert not errors_in([[client.read() for _ in commands]])
    wait_for(lambda: waiting(proxy) == 0 and proxy.stats()["clients"] == 4)
    wait_in_flight(proxy, 0)
    assert before + 8 <= counter(redis) <= before + 12
    assert proxy.call(*INCR) == counter(redis)


def test_costly_writes_sent_just_before_closing_are_all_run(keep, start, redis):
    proxy = start([redis])
    pool = taking_turns(keep, proxy, INCR)
    before = counter(redis)
    pool.send(*[INCR] * 10)
    for client in pool.clients:
        client.close()
    wait_for(lambda: counter(redis) == before + 120, seconds=10)


def test_clients_that_stop_reading_hold_up_no_one(keep, start, redis):
    redis.call("SET", "big", MEGABYTE)
    proxy = start([redis], **UNCACHED)
    pool, deaf = taking_turns(keep, proxy, ("GET", "big")), Pool(keep, proxy, 3)
    deaf.send(*[("GET", "big")] * 60)
    for _ in range(10):
        assert pool.run(("GET", "big")) == [[MEGABYTE]] * 12
    assert deaf.read() == [[MEGABYTE] * 60] * 3


def test_turning_it_off_lets_the_queue_through(keep, start, redis):
    proxy = start([redis], **PATIENT)
    pool = taking_turns(keep, proxy, INCR)
    queue_up(pool, redis, INCR)
    assert proxy.reload(slow_lane=False)
    wait_for(lambda: waiting(proxy) == 0)
    redis.thaw()
    assert not errors_in(pool.read())
    waits = proxy.stats()["slow_lane_waits"]
    for _ in range(5):
        pool.run(INCR, *TRANSACTION)
    assert proxy.stats()["slow_lane_waits"] == waits


@pytest.mark.parametrize("commands", [[INCR], TRANSACTION], ids=["script", "transaction"])
def test_a_reload_removes_the_shard_that_they_wait_for(keep, start, shards, commands):
    proxy = start(shards, allow_rehash=True, timeout_ms=3000)
    pool = taking_turns(keep, proxy, *commands)
    home, = (shard for shard in shards if shard.call("EXISTS", "n"))
    other = next(shard for shard in shards if shard is not home)
    before = counter(home)
    queue_up(pool, home, *commands)
    assert proxy.reload(backends=[other])
    home.thaw()
    assert not errors_in(pool.read())
    assert counter(home) + counter(other) == before + 12


@pytest.mark.parametrize("fault", ["freeze", "kill"])
def test_those_that_wait_for_a_lost_shard_do_not_time_out_one_by_one(keep, start, redis, fault):
    proxy = start([redis], timeout_ms=1000 if fault == "freeze" else 600_000)
    pool = taking_turns(keep, proxy, INCR, size=20)
    queue_up(pool, redis, INCR)
    if fault == "kill":
        redis.kill()
    assert len(errors_in(pool.read())) == 20
    assert proxy.stats()["backends"][0]["timeouts"] <= 6
    redis.thaw() if fault == "freeze" else redis.start()
    wait_for(lambda: isinstance(proxy.call(*INCR), int))
    pool.run(INCR)


def test_a_frozen_shard_holds_up_no_costly_request_for_another(keep, start, shards):
    proxy = start(shards, cache_count=0, **PATIENT)
    here, there, _ = keys_on(proxy, shards)
    proxy.call("MSET", here, MEGABYTE, there, MEGABYTE)
    pool = taking_turns(keep, proxy, ("MGET", here, there), ("GET", here))
    shards[1].freeze()
    requests = proxy.stats()["requests"]
    pool.send(("MGET", here, there))
    wait_for(lambda: proxy.stats()["requests"] == requests + 12)
    was_answered = is_answered_before(shards[1].thaw, keep(proxy.connect()), "GET", here)
    assert not errors_in(pool.read())
    assert was_answered


@pytest.mark.parametrize("commands", [[INCR], TRANSACTION], ids=["script", "transaction"])
def test_shutdown_answers_those_that_wait(keep, start, redis, commands):
    proxy = start([redis], **PATIENT)
    pool = taking_turns(keep, proxy, *commands)
    before = counter(redis)
    queue_up(pool, redis, *commands, *commands)
    proxy.process.terminate()
    redis.thaw()
    assert not errors_in(pool.read())
    assert counter(redis) == before + 24
    assert proxy.process.wait(30) == 0


@pytest.mark.parametrize("case", ["one key", "pipelined", "a key each", "after small values"])
def test_large_replies_stay_within_the_servers_output_limit(keep, start, case):
    server = keep(Redis(*OUTPUT_LIMIT))
    keys = ["big"] * 40 if case in ("one key", "pipelined") else [f"big{n}" for n in range(40)]
    for key in set(keys):
        server.call("SET", key, MEGABYTE)
    pool, depth = Pool(keep, start([server], **UNCACHED), 40, ("PING",)), 1 + (case == "pipelined")
    if case == "after small values":
        pool.run_each(lambda n: [("GET", f"small{n}")])
    failures = []
    for _ in range(3):
        pool.send_at_once(lambda n: [("GET", keys[n])] * depth)
        failures.append(len(errors_in(pool.read())))
    assert failures == [0, 0, 0]


@pytest.mark.parametrize("mode, settings", [
    ("ketama", {}), ("ketama", {"slow_lane": False}), ("cluster", {"slow_lane": False}),
    ("ketama", {"slow_lane": False, "consistency": "linearizable"})], ids=str)
def test_readers_go_on_while_writes_are_paused(keep, start, mode, settings):
    proxy, server = start_in_mode(keep, start, mode, min_qps=50, **settings)
    pool, writer = Pool(keep, proxy, 10), keep(proxy.connect())
    pool.run_each(lambda n: [("SET", "hot", "h"), ("SET", f"own{n}", n), ("HELLO", 2 + n % 2)])
    rounds = []

    def read():
        assert pool.run(("GET", "hot")) == [[b"h"]] * 10
        assert pool.run_each(lambda n: [("GETRANGE", f"own{n}", 0, len(rounds))]) == [
            [b"%d" % n] for n in range(10)]
        assert pool.run(("MGET", "hot", "none")) == [[[b"h", None]]] * 10
        rounds.append(None)

    with Workers(read) as workers:
        server.call("CLIENT", "PAUSE", 6000, "WRITE")
        writer.send("SET", "written", 1)
        wait_for(lambda: server.info("clients")["blocked_clients"] != "0")
        goal = len(rounds) + 20
        wait_for(lambda: len(rounds) > goal and proxy.stats()["spare_reads"] or workers.errors)
        assert is_silent(writer, 0), "the readers waited for the write"
        server.call("CLIENT", "UNPAUSE")
        assert writer.read() == "OK"
    assert pool.run(("GET", "written")) == [[b"1"]] * 10


def test_a_read_that_had_to_wait_is_also_taken_around_a_paused_write(keep, start, redis):
    proxy = start([redis], **PATIENT)
    pool, writer = Pool(keep, proxy, 10), keep(proxy.connect())
    writer.call("SET", "k", "old")
    redis.call("CLIENT", "PAUSE", 60_000, "WRITE")
    # The size of the reply is unknown, so most of the reads take turns.
    pool.send_at_once(lambda n: [("GET", "k") if n else ("SET", "k", "new")])
    try:
        wait_for(lambda: not any(is_silent(client, 0) for client in pool.clients[1:]), "reads", 3)
    finally:
        redis.call("CLIENT", "UNPAUSE")


def test_a_read_behind_its_own_paused_write_sees_it(keep, start, redis):
    proxy = start([redis], **EAGER, **PATIENT)
    writer, reader = keep(proxy.connect()), keep(proxy.connect())
    for client in (writer, reader):
        client.pipeline([("SELECT", 3), ("SET", "k", "old")])
    cached(reader, redis, "GET", "k")
    redis.call("CLIENT", "PAUSE", 60_000, "WRITE")
    writer.write(encode("SET", "k", "new") + encode("GET", "k"))
    wait_for(lambda: redis.info("clients")["blocked_clients"] != "0")
    assert reader.pipeline([("GET", "k")]) == [b"old"]
    writer.send("GET", "k")
    assert reader.pipeline([("GET", "k"), ("STRLEN", "k")] * 2) == [b"old", 3] * 2
    redis.call("CLIENT", "UNPAUSE")
    assert [writer.read() for _ in range(3)] == ["OK", b"new", b"new"]
    assert reader.call("GET", "k") == b"new"


def test_a_paused_write_under_watch_holds_up_no_costly_read(keep, start, redis):
    redis.call("SET", "big", MEGABYTE)
    proxy = start([redis], **UNCACHED, **PATIENT)
    pool = taking_turns(keep, proxy, ("GET", "big"), *TRANSACTION, size=4)
    pool.run(("WATCH", "w"))
    redis.call("CLIENT", "PAUSE", 60_000, "WRITE")
    pool.send(*TRANSACTION)
    wait_for(lambda: redis.info("clients")["blocked_clients"] != "0")
    was_answered = is_answered_before(lambda: redis.call("CLIENT", "UNPAUSE"),
                                      keep(proxy.connect()), "GET", "big")
    assert not errors_in(pool.read())
    assert was_answered


def test_timing_a_read_does_not_use_up_its_client_caching(keep, start, redis):
    keep(redis.connect()).pipeline(("HSET", "wide", n, n) for n in range(5000))
    proxy = start([redis])
    client = keep(proxy.connect())
    client.pipeline([("HELLO", 3), ("CLIENT", "TRACKING", "ON", "OPTIN")])
    for version in range(100):
        client.pipeline([("CLIENT", "CACHING", "YES"), ("HVALS", "wide")])
        redis.call("HSET", "wide", "version", version)
        assert not is_silent(client, 3), f"no invalidation for write {version}"
        assert client.read() == [b"invalidate", [b"wide"]]
    assert proxy.stats()["timed_requests"] > 0


@pytest.mark.parametrize("options", [
    ("--user", "default", "on", "nopass", "~*", "&*", "+@all", "-time"),
    ("--rename-command", "TIME", "")], ids=["forbidden", "renamed"])
def test_a_backend_without_time_serves_as_before(keep, start, options):
    server = keep(Redis(*options))
    server.call("SET", "big", MEGABYTE)
    proxy = start([server], **UNCACHED)
    pool = Pool(keep, proxy, 8)
    pool.run_until(lambda: "refuses TIME" in proxy.log(), INCR)
    timed, before = proxy.stats()["timed_requests"], counter(server)
    pool.run(*[INCR] * 5)
    pool.run_until_counted("slow_lane_waits", ("GET", "big"), more=20)
    stats = proxy.stats()
    assert (counter(server), stats["timed_requests"], stats["errors"]) == (before + 40, timed, 0)
    assert proxy.log().count("refuses TIME") == 1
    assert isinstance(proxy.call("TIME"), ReplyError)


def test_a_read_that_waits_is_still_marked_for_caching(keep, start, redis):
    redis.call("SET", "big", MEGABYTE)
    proxy = start([redis], **PATIENT, **UNCACHED)
    client, pool = keep(proxy.connect()), taking_turns(keep, proxy, ("GET", "big"))
    client.pipeline([("HELLO", 3), ("CLIENT", "TRACKING", "ON", "OPTIN")])
    queue_up(pool, redis, ("GET", "big"))
    requests = proxy.stats()["requests"]
    client.write(encode("CLIENT", "CACHING", "YES") + encode("GET", "big"))
    wait_for(lambda: proxy.stats()["requests"] >= requests + 2)
    redis.thaw()
    pool.read()
    assert client.read() == "OK" and len(client.read()) == len(MEGABYTE)
    redis.call("SET", "big", "new")
    assert list(client.read()) == [b"invalidate", [b"big"]]


def test_a_read_whose_reply_is_skipped_stays_so_while_writes_are_paused(keep, start, redis):
    redis.call("MSET", "a", "A", "b", "B")
    proxy = start([redis], **PATIENT)
    client, writer, witness = (keep(proxy.connect()) for _ in range(3))
    assert client.call("GET", "a") == b"A"
    redis.call("CLIENT", "PAUSE", 60_000, "WRITE")
    writer.send("SET", "x", 1)
    wait_in_flight(proxy, 1)
    client.write(encode("CLIENT", "REPLY", "SKIP") + encode("GET", "a"))
    assert witness.call("GET", "a") == b"A"
    redis.call("CLIENT", "UNPAUSE")
    assert client.call("GET", "b") == b"B"


def test_pipelined_reads_that_wait_are_served_while_writes_are_paused(keep, start, redis):
    redis.call("SET", "big", MEGABYTE)
    proxy = start([redis], **PATIENT, **UNCACHED)
    pool, writer = taking_turns(keep, proxy, ("GET", "big")), keep(proxy.connect())
    redis.call("CLIENT", "PAUSE", 60_000, "WRITE")
    writer.send("SET", "x", 1)
    pool.send(("GET", "big"), ("GET", "x"))
    wait_for(lambda: sum(not is_silent(client, 0.01) for client in pool.clients) >= 6)
    redis.call("CLIENT", "UNPAUSE")
    pool.read()


def test_clients_that_vanish_while_they_wait_count_as_no_errors(keep, start, redis):
    redis.call("SET", "big", MEGABYTE)
    proxy = start([redis], **PATIENT, **UNCACHED)
    pool = taking_turns(keep, proxy, ("GET", "big"))
    queue_up(pool, redis, ("GET", "big"))
    for client in pool.clients:
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()
    wait_for(lambda: waiting(proxy) == 0)
    redis.thaw()
    assert proxy.stats()["errors"] == 0


def test_reads_that_wait_together_are_refused_if_a_reload_parts_their_keys(keep, start, shards):
    one, other = keys_on(start(shards[:2]), shards[:2])
    shards[0].call("SADD", one, "a")
    shards[0].call("SADD", other, *range(3000))
    proxy = start(shards[:1], allow_rehash=True, **PATIENT)
    pool, readers = taking_turns(keep, proxy, INCR), [keep(proxy.connect()) for _ in range(4)]
    for n in range(30):
        readers[0].call("SUNION", other, one, n)
    queue_up(pool, shards[0], INCR)
    requests = proxy.stats()["requests"]
    for reader in readers:
        reader.send("SUNION", other, one)
    wait_for(lambda: proxy.stats()["requests"] >= requests + 4)
    assert proxy.reload(backends=shards[:2])
    shards[0].thaw()
    for reply in (reader.read() for reader in readers):
        assert "CROSSSLOT" in reply if isinstance(reply, ReplyError) else len(reply) == 3001


def test_a_throttled_transaction_gives_its_watchs_connection_back(keep, start, redis):
    client = keep(start([redis], rules=[{"match": "n", "limit_qps": 1}]).connect())
    before = int(redis.info("stats")["total_connections_received"])
    for _ in range(50):
        client.call("WATCH", "w")
        client.pipeline([("MULTI",), ("INCR", "n"), ("EXEC",)])
    assert int(redis.info("stats")["total_connections_received"]) - before < 20
    assert counter(redis) < 25
