"""Reads of a hot command share a request to Redis, and no client can tell."""

import itertools

import pytest
from allocations import Allocations
from harness.resp import encode
from harness.servers import Heatsink, Redis, wait_for
from harness.topologies import Cluster
from helpers import Workers, cached, hot_row, is_silent, keys_on, not_sanitized
from storms import MEGABYTE, MODES, Pool, errors_in, listed, start_in_mode

SHARED = {"consistency": "linearizable", "min_qps": 20}


def share_mgets(pool):
    """Makes the key `hot` hot inside MGETs, and returns once they are being merged."""
    numbers, before = itertools.count(), pool.proxy.stats()["mget_key_hits"]

    def are_merged():
        for _ in range(20):
            pool.send_at_once(lambda _: [("MGET", "hot", f"cold{next(numbers)}")])
            assert not errors_in(pool.read())
        return pool.proxy.get("/stats")["mget_key_hits"] > before + 20
    wait_for(are_merged, seconds=10)


@pytest.mark.parametrize("mode", MODES)
def test_shared_reads_see_every_write_and_need_no_tracking(keep, start, mode):
    proxy, server = start_in_mode(keep, start, mode, **SHARED)
    pool, writer = Pool(keep, proxy, 20), keep(server.connect())
    pool.run_each(lambda n: [("HELLO", 2 + n % 2)])
    pool.run_until(lambda: listed(proxy, "hotkeys", cmd="HGETALL h", state="shared"),
                   ("HGETALL", "h"))
    before = server.calls("hgetall")
    for version in range(100):
        writer.call("HSET", "h", "f", version)
        pool.send_at_once(lambda _: [("HGETALL", "h")] * 3)
        value = b"%d" % version
        assert pool.read() == [[[b"f", value]] * 3, [{b"f": value}] * 3] * 10
    assert server.calls("hgetall") - before <= 600
    assert listed(proxy, "hotkeys", cmd="HGETALL h")["hit_rate"] > 0
    assert [server.calls(name) for name in ["client|tracking", "client|caching", "pttl"]] == [0] * 3
    assert proxy.stats()["cache"]["entries"] == 0


def test_a_lone_reader_costs_redis_one_read_each(keep, start, redis):
    client = keep(start([redis], **SHARED).connect())
    for _ in range(500):
        assert client.call("GET", "k") is None
    assert redis.calls("get") == 500


def test_a_rule_shares_its_keys_and_the_rest_are_cached(keep, start, redis):
    proxy = start([redis], min_qps=20, expire_ms=600_000, consistency="eventual",
                  rules=[{"match": "exact*", "consistency": "linearizable"}])
    client, writer = keep(proxy.connect()), keep(redis.connect())
    cached(client, redis, "GET", "loose")
    hot_row(proxy, client, ("GET", "exact"), cmd="GET exact", state="shared")
    for version in range(100):
        writer.call("MSET", "exact", version, "loose", version)
        value = b"%d" % version
        assert client.call("GET", "exact") == value
        assert client.call("MGET", "loose", "exact") == [value, value]
        assert client.call("MGET", "loose", "exact", f"cold{version}") == [value, value, None]
        assert client.call("MGET", "loose", f"other{version}")[1] is None


def test_a_reload_to_linearizable_ends_what_was_stored(keep, start, redis):
    proxy = start([redis], min_qps=20, expire_ms=600_000, consistency="eventual")
    client = keep(proxy.connect())
    cached(client, redis, "GET", "k")
    redis.call("SET", "k", "new")
    assert proxy.reload(consistency="linearizable")
    assert client.pipeline([("GET", "k")] * 100) == [b"new"] * 100
    assert proxy.reload(consistency="coherent")
    assert cached(client, redis, "GET", "k") == b"new"


def test_databases_are_kept_apart_and_a_swap_shows_at_once(keep, start, redis):
    pool = Pool(keep, start([redis], **SHARED), 8)
    pool.run_each(lambda n: [("SELECT", n % 2), ("SET", "k", n % 2)])
    pool.run_until_counted("hits", ("GET", "k"), ("GET", "k"))
    for swaps in range(1, 20):
        redis.call("SWAPDB", 0, 1)
        assert pool.run(("GET", "k")) == [[b"%d" % ((n + swaps) % 2)] for n in range(8)]


@pytest.mark.parametrize("mode", MODES)
def test_an_mget_with_hot_keys_is_of_one_moment(keep, start, mode):
    proxy, server = start_in_mode(keep, start, mode, **SHARED)
    pool, writer, versions = Pool(keep, proxy, 10), keep(server.connect()), itertools.count(1)
    pool.run_each(lambda n: [("HELLO", 2 + n % 2)])
    keys = ["{t}a", "{t}b", *(f"{{t}}own{n}" for n in range(10))]
    written, numbers = [0], itertools.count()

    def write():
        version = next(versions)
        writer.call("MSET", *(word for key in keys for word in (key, f"{key}={version}")))
        written[0] = version

    def read():
        for _ in range(20):
            least = written[0]
            replies = pool.run_each(
                lambda n: [("MGET", keys[0], f"cold{next(numbers)}", keys[2 + n], *keys[1::-1])])
            for n, ((first, cold, *rest),) in enumerate(replies):
                version = int(first.split(b"=")[1])
                assert version >= least and cold is None
                assert rest == [f"{key}={version}".encode() for key in [keys[2 + n], *keys[1::-1]]]
        return proxy.get("/stats")["mget_key_hits"] > 1000

    write()
    with Workers(write):
        wait_for(read)


@pytest.mark.parametrize("consistency", ["linearizable", "coherent"])
@pytest.mark.parametrize("mode", ["ketama", "cluster"])
def test_a_pipeline_runs_in_its_order_around_shared_reads(keep, start, mode, consistency):
    proxy, _ = start_in_mode(keep, start, mode, min_qps=20, consistency=consistency)
    client, crowd = keep(proxy.connect()), Pool(keep, proxy, 6)
    get, mget, incr = ("GET", "k"), ("MGET", "k", "none"), ("INCR", "k")
    steps = [(("SET", "k", 0), "OK"), (("PING",), "PONG"), (get, b"0"), (get, b"0"), (incr, 1),
             (get, b"1"), (("WATCH", "k"), "OK"), (get, b"1"), (("UNWATCH",), "OK"), (get, b"1"),
             (("MULTI",), "OK"), (incr, "QUEUED"), (get, "QUEUED"), (("EXEC",), [2, b"2"]),
             (mget, [b"2", None]), (incr, 3), (get, b"3"), (("CLIENT", "REPLY", "SKIP"),), (get,),
             (get, b"3"), (("CLIENT", "REPLY", "OFF"),), (get,), (incr,), (get,),
             (("CLIENT", "REPLY", "ON"), "OK"), (get, b"4"),
             (("EVAL", "return redis.call('incr', KEYS[1])", 1, "k"), 5), (get, b"5")]
    if mode == "ketama":
        steps += [(("SELECT", 1), "OK"), (get, None), (("SELECT", 0), "OK"), (get, b"5")]
    # A read is shared only if nothing is in flight before it, so each read gets to be the first.
    cuts = [at for at, step in enumerate(steps) if step in [(get, b"%d" % n) for n in range(6)]
            or step[0] == mget]

    def run_all():
        for cut in cuts:
            for part in (steps[:cut], steps[cut:]):
                client.write(b"".join(encode(*step[0]) for step in part))
                expected = [step[1] for step in part if len(step) == 2]
                assert [client.read() for _ in expected] == expected
        return proxy.get("/stats")["hits"] > 500

    with Workers(lambda: (crowd.run(get, get), crowd.run(mget))):
        for _ in range(5):
            wait_for(run_all)


@pytest.mark.parametrize("fault", ["leave", "kill", "shut down"])
def test_reads_that_have_gathered_are_all_answered(keep, start, redis, fault):
    proxy = start([redis], timeout_ms=600_000, **SHARED)
    pool = Pool(keep, proxy, 10, ("SET", "k", "v"))
    pool.run_until_counted("hits", ("GET", "k"))
    first = keep(proxy.connect())
    redis.freeze()
    first.send("GET", "k")
    assert is_silent(first, 0.05)
    pool.send(("GET", "k"), ("INCR", "n"))
    assert is_silent(pool.clients[0], 0.05)
    if fault == "kill":
        redis.kill()
        assert len(errors_in(pool.read())) == 20
        return
    first.close() if fault == "leave" else proxy.process.terminate()
    redis.thaw()
    assert sorted(pool.read()) == [[b"v", n + 1] for n in range(10)]
    assert fault == "leave" or proxy.process.wait(30) == 0


def test_a_dead_shard_fails_only_the_mgets_that_need_it(keep, start, shards):
    proxy = start(shards, **SHARED)
    keys, pool = keys_on(proxy, shards), Pool(keep, proxy, 10)
    proxy.call("SET", "hot", "h")
    home = next(n for n, shard in enumerate(shards) if shard.call("EXISTS", "hot"))
    share_mgets(pool)
    shards[home - 1].kill()
    pool.send_at_once(lambda n: [("MGET", "hot", keys[home - 1 - n % 2])])
    replies = pool.read()
    assert len(errors_in(replies[0::2])) == 5 and replies[1::2] == [[[b"h", None]]] * 5


def test_a_forbidden_key_fails_only_the_mget_that_names_it(keep, start):
    server = keep(Redis("--user", "default", "on", "nopass", "~hot", "~cold*", "&*", "+@all"))
    pool = Pool(keep, start([server], **SHARED), 10)
    share_mgets(pool)
    pool.send_at_once(lambda n: [("MGET", "hot", f"cold-{n}" if n else "secret")])
    (refused,), *others = pool.read()
    assert refused.startswith("NOPERM") and others == [[[None, None]]] * 9


def test_merged_mgets_stay_within_the_servers_output_limit(keep, start):
    server = keep(Redis("--client-output-buffer-limit", "normal 16mb 0 0"))
    keep(server.connect()).pipeline(("SET", f"big{n}", MEGABYTE) for n in range(40))
    pool = Pool(keep, start([server], **SHARED), 40)
    share_mgets(pool)
    failures = []
    for _ in range(5):
        pool.send_at_once(lambda n: [("MGET", "hot", f"big{n}")])
        failures.append(len(errors_in(pool.read())))
    assert failures == [0] * 5


def test_a_half_moved_slot_fails_no_mget_that_names_one_key_of_it(keep, start):
    cluster = keep(Cluster(2))
    proxy = start(cluster.nodes, mode="cluster", timeout_ms=1500, **SHARED)
    pool, slot = Pool(keep, proxy, 10), cluster.slot_of("t")
    proxy.call("MSET", "{t}0", "moved", "{t}1", "stayed")
    source = cluster.owner(slot)
    target, = (node for node in cluster.nodes if node is not source)
    cluster.begin_move(slot, source, target)
    cluster.move_key("{t}0", source, target)
    share_mgets(pool)
    pool.send_at_once(lambda n: [("MGET", "hot", f"{{t}}{n % 2}")])
    assert pool.read() == [[[None, b"moved"]], [[None, b"stayed"]]] * 5


def test_a_churning_command_is_shared_under_coherent(keep, start, redis):
    proxy = start([redis], min_qps=20)
    pool, writer, scores = Pool(keep, proxy, 30), keep(proxy.connect()), itertools.count()
    top = ("ZREVRANGE", "board", 0, 0)

    def write_and_read():
        score = next(scores)
        writer.call("ZADD", "board", score, score)
        assert writer.call(*top) == [b"%d" % score]
        writer.call("ZADD", "board", -1, score - 1)

    wait_for(lambda: [write_and_read() for _ in range(50)]
             and listed(proxy, "hotkeys", state="churning"))
    before = redis.calls("zrevrange")
    for _ in range(100):
        write_and_read()
        pool.send_at_once(lambda n: [top] if n % 10 else [top, ("ZADD", "board", -2, "low")])
        assert len({replies[0][0] for replies in pool.read()}) == 1
    assert redis.calls("zrevrange") - before < 3100 / 2


@pytest.mark.parametrize("settings, word", [
    ({"consistency": "linearizable", "rules": [{"match": "k", "stale_ms": 5}]}, "stale_ms"),
    ({"rules": [{"match": "k", "stale_ms": 5, "consistency": "linearizable"}]}, "stale_ms"),
    ({"consistency": "linearizable", "prewarm": [["GET", "k"]]}, "prewarm"),
    ({"rules": [{"match": "k", "consistency": "linearizable"}], "prewarm": [["GET", "k"]]},
     "prewarm")])
def test_what_needs_a_stored_reply_is_refused(start, redis, settings, word):
    proxy = start([redis])
    assert not proxy.reload(**settings)
    refusal = proxy.log().split("reload refused")[1]
    assert word in refusal and '"linearizable"' in refusal


def test_a_rule_that_stores_replies_may_have_them_stale_and_prewarmed(keep, redis):
    keep(Heatsink([redis], consistency="linearizable", prewarm=[["GET", "k"]],
                  rules=[{"match": "k", "consistency": "coherent", "stale_ms": 5}]))
    wait_for(lambda: redis.calls("get"))


@not_sanitized
@pytest.mark.parametrize("mode, command", [
    ("ketama", ("GET", "hot")), ("ketama", ("GET", "big")), ("ketama", ("MGET", "hot", "{n}")),
    ("cluster", ("GET", "hot"))], ids=["small", "large", "merged", "cluster"])
def test_a_shared_read_allocates_nothing(keep, start, tmp_path, mode, command):
    allocations = Allocations(tmp_path)
    proxy, _ = start_in_mode(keep, start, mode, **SHARED, environment=allocations.environment)
    pool = Pool(keep, proxy, 10, ("MSET", "hot", "value", "big", "x" * 10_000))
    numbers = itertools.count()

    def five_thousand_requests():
        for _ in range(500):
            pool.run_each(lambda _: [[word.format(n=next(numbers)) for word in command]])

    allocations.assert_none_in_steady_state(mode, five_thousand_requests)
    stats = proxy.stats()
    assert stats["hits"] + stats["mget_key_hits"] > 0
