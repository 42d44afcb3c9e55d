"""One client's trouble with Redis reaches no other, and a light client passes a flood."""

import itertools
import socket

import pytest
from harness.resp import encode
from harness.servers import Redis, wait_for
from harness.topologies import Cluster
from helpers import EAGER, PATIENT, Workers, cached
from storms import MEGABYTE, MODES, SLOW_INCR, SPIN, Pool, errors_in, start_in_mode

LIMITS = {"output limit": ("client-output-buffer-limit", "normal 8mb 0 0"),
          "maxmemory-clients": ("maxmemory-clients", "10mb")}
READ_SCRIPT = ("EVAL_RO", "return redis.call('GET', KEYS[1])", 1)


def waiting(proxy):
    return sum(backend["slow_lane_waiting"] for backend in proxy.stats()["backends"])


def make_huge_list(server):
    with server.connect() as client:
        client.pipeline([("RPUSH", "huge", MEGABYTE)] * 20)


@pytest.mark.parametrize("mode, limit", [*((mode, "output limit") for mode in MODES),
                                         ("ketama", "maxmemory-clients")])
def test_a_reply_that_redis_will_not_send_fails_only_its_own_read(keep, start, mode, limit):
    proxy, server = start_in_mode(keep, start, mode, **EAGER)
    make_huge_list(server)
    server.call("CONFIG", "SET", *LIMITS[limit])
    pool, culprit, rounds = Pool(keep, proxy, 30), keep(proxy.connect()), itertools.count(1)
    proxy.call("SET", "hot", "h")

    def work():
        count = next(rounds)
        text = b"%d" % count
        assert pool.run_each(lambda n: [("INCR", f"n{n}")]) == [[count]] * 30
        assert pool.run_each(lambda n: [
            ("GET", f"n{n}"), ("GET", "hot"), (*READ_SCRIPT, f"n{n}"), ("MULTI",), ("GET", f"n{n}"),
            ("EXEC",)]) == [[text, b"h", text, "OK", "QUEUED", [text]]] * 30
        assert pool.run_each(lambda n: [("SET", f"m{n}", text), ("GET", f"m{n}")]) == [
            ["OK", text]] * 30

    with Workers(work):
        for _ in range(5):
            before, huge, after = culprit.pipeline(
                [("LLEN", "huge"), ("LRANGE", "huge", 0, -1), ("TYPE", "huge")])
            assert (before, after) == (20, "list")
            # Redis evicts a client only if it comes to look before the reply has gone.
            assert "client-output-buffer-limit" in huge or len(huge) == 20
    assert "is down" not in proxy.log() and "refuses CLIENT TRACKING" not in proxy.log()
    assert pool.run(("WAIT", 0, 0)) == [[0]] * 30
    assert cached(culprit, server, "GET", "hot") == b"h"
    server.call("SET", "hot", "new")
    wait_for(lambda: culprit.call("GET", "hot") == b"new")


@pytest.mark.parametrize("culprit", [
    [("EVAL_RO", "return redis.call('LRANGE', KEYS[1], 0, -1)", 1, "huge")],
    [("MULTI",), ("LLEN", "huge"), ("LRANGE", "huge", 0, -1), ("EXEC",)]], ids=["script", "multi"])
def test_replies_stay_in_step_behind_a_culprit_that_has_several(keep, start, redis, culprit):
    make_huge_list(redis)
    redis.call("CONFIG", "SET", *LIMITS["output limit"])
    redis.call("MSET", *(word for n in range(100) for word in (f"k{n}", n)))
    pool = Pool(keep, start([redis], slow_lane=False), 100)
    for _ in range(3):
        pool.send_at_once(lambda n: culprit if n == 50 else [(*READ_SCRIPT, f"k{n}")])
        replies = [each[-1] for each in pool.read()]
        assert "closed the connection twice" in replies.pop(50)
        assert replies == [b"%d" % n for n in range(100) if n != 50]


def test_a_huge_reply_to_a_script_fails_no_plain_read_or_write(keep, start, redis):
    make_huge_list(redis)
    redis.call("CONFIG", "SET", *LIMITS["output limit"])
    proxy = start([redis])
    pool = Pool(keep, proxy, 10)
    with Workers(lambda: (pool.run(("INCR", "n")), pool.run(("GET", "n")))):
        for _ in range(5):
            reply = proxy.call("EVAL", "return redis.call('LRANGE', KEYS[1], 0, -1)", 1, "huge")
            assert "the command may have run" in reply


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("paused", [[("SET", "k", 1)], [("GET", "k"), ("SET", "k", 1)],
                                    [("EVAL", SLOW_INCR, 1, "n")], [("PUBLISH", "c", "m")]],
                         ids=["write", "pipeline", "script", "publish"])
def test_all_that_redis_allows_goes_on_while_writes_are_paused(keep, start, mode, paused):
    proxy, server = start_in_mode(keep, start, mode, **EAGER, **PATIENT)
    writers, reader = Pool(keep, proxy, 8, *paused * 5), keep(proxy.connect())
    reader.pipeline([("SET", "k", 0), ("GET", "k")])  # It has mixed before.
    server.call("CLIENT", "PAUSE", 60_000, "WRITE")
    writers.send(*paused)
    wait_for(lambda: server.info("clients")["blocked_clients"] != "0")
    for commands in [[("GET", "k"), ("GET", "j")], [("PING",)], [("SCAN", 0)], [("INFO",)],
                     [(*READ_SCRIPT, "k")], [("MULTI",), ("GET", "k"), ("EXEC",)],
                     [("EVAL_RO", SPIN + "return 1", 0)] * 10, [("EXISTS", "k")] * 5000] * 2:
        assert not errors_in([reader.pipeline(commands)])
    server.call("CLIENT", "UNPAUSE")
    assert not errors_in(writers.read())


def test_a_command_in_a_modules_thread_holds_up_no_one(keep, start, redis):
    if redis.call("COMMAND", "INFO", "VSIM") == [None]:
        pytest.skip("this server has no vector sets")
    keep(redis.connect()).pipeline(("VADD", "v", "VALUES", 2, n, 1, n) for n in range(100))
    proxy = start([redis])
    searcher, other = keep(proxy.connect()), keep(proxy.connect())
    search = ("VSIM", "v", "ELE", 7, "COUNT", 1)
    nearest = redis.call(*search)
    redis.call("CONFIG", "SET", "slowlog-log-slower-than", 0)
    assert searcher.pipeline([("SET", "k", 1), search, ("GET", "k"), search]) == [
        "OK", nearest, b"1", nearest]
    other.pipeline([("APPEND", "k", 1), ("STRLEN", "k")])
    other.call("TYPE", "k")
    # Redis stops the whole connection for the thread, so no one else may be on it.
    sent_by = {entry[3][0]: entry[4] for entry in redis.call("SLOWLOG", "GET", -1)}
    assert sent_by[b"VSIM"] not in [sent_by[name] for name in (b"SET", b"STRLEN", b"TYPE")]
    wait_for(lambda: proxy.stats()["backends"][0]["private_connections"] == 0)


def test_a_live_client_goes_before_those_that_have_hung_up(keep, start, redis):
    proxy, incr = start([redis], **PATIENT), ("EVAL", SLOW_INCR, 1, "n")
    Pool(keep, proxy, 8).run_until_counted("slow_lane_waits", incr, more=50)
    before = int(redis.call("GET", "n"))
    leavers, live = Pool(keep, proxy, 200), Pool(keep, proxy, 1)
    redis.freeze()
    leavers.send_at_once(lambda n: [incr])
    for client in leavers.clients:
        client.socket.shutdown(socket.SHUT_WR)
    live.send(incr)
    wait_for(lambda: waiting(proxy) >= 190)
    redis.thaw()
    assert live.read()[0][0] - before < 20
    assert not errors_in(leavers.read())


@pytest.mark.parametrize("mode", MODES)
def test_a_flood_of_cheap_writes_waits_in_heatsink_and_a_light_write_passes_it(keep, start, mode):
    proxy, server = start_in_mode(keep, start, mode, **PATIENT)
    # The window holds a round trip and a few milliseconds of work, so the flood must be many times
    # that even where an INCR takes 0.1 µs.
    flood, light = Pool(keep, proxy, 100, *[("INCR", "n")] * 1000), keep(proxy.connect())
    for _ in range(200):  # Enough for one round trip that the machine doesn't delay.
        before = light.call("INCR", "n")
    server.freeze()
    flood.send_at_once(lambda n: [("INCR", "n")] * 1000)
    wait_for(lambda: waiting(proxy) >= 50)
    requests = proxy.stats()["requests"]
    light.send("INCR", "n")
    wait_for(lambda: proxy.stats()["requests"] > requests)
    server.thaw()
    assert light.read() - before < 50_000
    assert all(replies == sorted(replies) for replies in flood.read())
    assert light.call("GET", "n") == b"%d" % (before + 100_001)


def test_senders_share_evenly_however_many_connections_they_have(keep, start, redis):
    proxy, incr = start([redis], **PATIENT), ("EVAL", SLOW_INCR, 1, "n")
    few, many = (Pool(keep, proxy, size, ("CLIENT", "SETNAME", name))
                 for size, name in [(2, "few"), (40, "many")])
    many.run_until_counted("slow_lane_waits", incr)
    few.run(incr, incr)
    before = int(redis.call("GET", "n"))
    redis.freeze()
    many.send_at_once(lambda n: [incr] * 10)
    few.send(*[incr] * 30)
    wait_for(lambda: waiting(proxy) >= 38)
    redis.thaw()
    # With a turn for each connection, its last would be the last of all 460.
    assert max(max(replies) for replies in few.read()) - before < 300
    assert not errors_in(many.read())


def test_a_script_that_is_costly_only_for_some_clients_cannot_hide(keep, start, redis):
    proxy = start([redis], **PATIENT)
    body = "for i = 1, tonumber(ARGV[1]) do end return redis.call('INCR', KEYS[1])"
    script = ("EVAL", body, 1, "n")
    storm, cheap = Pool(keep, proxy, 20), Pool(keep, proxy, 5)

    def storm_waits():
        with Workers(lambda: cheap.run(*[(*script, 0)] * 50)):
            for _ in range(5):
                storm.run((*script, 500_000))
        before = int(redis.call("GET", "n"))
        redis.freeze()
        storm.send((*script, 500_000))
        proxy.stats()
        cheap.send((*script, 0))
        proxy.stats()
        redis.thaw()
        storm.read()
        return max(reply for reply, in cheap.read()) - before <= 12
    wait_for(storm_waits)


@pytest.mark.parametrize("options", [(), ("--rename-command", "TIME", "")], ids=["time", "no time"])
def test_a_command_that_has_become_cheap_is_not_held_for_its_old_cost(keep, start, options):
    server = keep(Redis(*options))
    proxy = start([server], consistency="linearizable", min_qps=1)
    pool, count = Pool(keep, proxy, 8), ("BITCOUNT", "bits")
    server.call("SETRANGE", "bits", 100 << 20, "x")
    for _ in range(15):
        pool.run(count)
    server.call("SET", "bits", "x")

    def goes_without_waiting():
        waits = proxy.stats()["slow_lane_waits"]
        for _ in range(50):
            pool.run(count)
        return proxy.stats()["slow_lane_waits"] == waits
    wait_for(goes_without_waiting, seconds=10)


def test_merged_mgets_do_not_wait_for_one_clients_migrating_slot(keep, start):
    cluster = keep(Cluster(2))
    proxy = start(cluster.nodes, mode="cluster", consistency="linearizable", min_qps=3, **PATIENT)
    pool, numbers = Pool(keep, proxy, 6), itertools.count()
    proxy.call("MSET", "hot", "h", "{m}moved", 1, "{m}stays", 2)
    slot = cluster.slot_of("{m}")
    source = cluster.owner(slot)
    target = next(node for node in cluster.nodes if node is not source)

    def mget(n):
        return [("MGET", "hot", ["{m}moved", "{m}stays"][n % 2], f"{{hot}}{next(numbers)}")]
    wait_for(lambda: pool.run_each(mget) and proxy.get("/stats")["mget_key_hits"] > 50)
    cluster.begin_move(slot, source, target)
    cluster.move_key("{m}moved", source, target)
    pool.send_at_once(mget)
    assert pool.read() == [[[b"h", b"%d" % (1 + n % 2), None]] for n in range(6)]


def test_an_idle_shard_is_sent_no_time_for_the_scheduler(keep, start, redis):
    proxy = start([redis])
    client = keep(proxy.connect())
    for n in range(200):
        client.pipeline([("SET", f"k{n}", 1), ("GET", f"k{n}")] * 20)
    stats = proxy.stats()
    assert (redis.calls("time"), stats["slow_lane_waits"]) == (3 * stats["timed_requests"], 0)


def test_a_read_never_sees_its_clients_later_write_on_another_connection(keep, start, redis):
    proxy = start([redis], **PATIENT)
    client = keep(proxy.connect())
    client.call("SET", "k", 0)
    client.call("GET", "k")
    redis.freeze()
    client.send("GET", "k")
    wait_for(lambda: proxy.stats()["requests"] == 3)
    client.write(encode("INCR", "k") + encode("GET", "k"))
    wait_for(lambda: proxy.stats()["requests"] >= 4)
    redis.thaw()
    assert [client.read() for _ in range(3)] == [b"0", 1, b"1"]


def test_a_burst_of_threaded_commands_leaves_redis_connections_for_others(keep, start):
    server = keep(Redis("--maxclients", "100"))
    if server.call("COMMAND", "INFO", "VSIM") == [None]:
        pytest.skip("this server has no vector sets")
    keep(server.connect()).pipeline(("VADD", "v", "VALUES", 2, n, 1, n) for n in range(100))
    proxy, search = start([server]), ("VSIM", "v", "ELE", 7, "COUNT", 1)
    pool, nearest = Pool(keep, proxy, 300), server.call(*search)
    for _ in range(3):
        pool.send_at_once(lambda n: [search, ("GET", "k"), search])
        assert pool.read() == [[nearest, None, nearest]] * 300
    pool.send_at_once(lambda n: [search])
    for client in pool.clients:
        client.close()
    assert proxy.call("SET", "k", 1) == "OK" and proxy.call(*search) == nearest


@pytest.mark.parametrize("culprit", [
    [("SET", "big", "small", "GET")],
    [("MULTI",), ("BLMPOP", 0, 1, "huge", "LEFT", "COUNT", 20), ("EXEC",)]], ids=["set", "pop"])
def test_a_write_that_gives_a_huge_value_fails_no_plain_write(keep, start, redis, culprit):
    make_huge_list(redis)
    redis.call("SET", "big", MEGABYTE * 20)
    redis.call("CONFIG", "SET", *LIMITS["output limit"])
    pool = Pool(keep, start([redis], slow_lane=False), 6, ("INCR", "n"))
    pool.send_at_once(lambda n: [("INCR", "n")] if n else culprit)
    others = pool.read()[1:]
    assert sorted(others) == [[count] for count in range(7, 12)]


def test_a_write_to_a_capped_key_throttles_none_of_its_cached_readers(keep, start, redis):
    proxy = start([redis], rules=[{"match": "hot", "limit_qps": 100}], **EAGER)
    pool = Pool(keep, proxy, 200)
    cached(pool.clients[0], redis, "GET", "hot")
    for version in range(5):
        pool.send_at_once(lambda n: [("GET", f"cold{n}"), ("GET", "hot")][n % 2:] if n
                          else [("SET", "hot", version)])
        assert not errors_in(pool.read())


def test_a_first_write_or_script_works_though_redis_has_filled_up_since(keep, start, redis):
    proxy, admin = start([redis]), keep(redis.connect())
    client = keep(proxy.connect())
    client.call("GET", "k")
    wait_for(lambda: proxy.stats()["backends"][0]["connections"] == 4)
    admin.call("CONFIG", "SET", "maxclients", 1)
    assert client.call("SET", "k", 1) == "OK" and client.call("EVAL", "return 1", 0) == 1
