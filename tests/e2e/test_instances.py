"""Several instances on one Redis, with no setting for that. None hides another's write."""
import os
import struct
import time

import pytest
from harness.servers import Redis, wait_for
from harness.topologies import Cluster, Sentinels
from helpers import EAGER, PATIENT, Workers, cached, heat, hot_row, is_silent, metrics
from relay import Relay, untracked

CHANNEL = "__heatsink__:leases:1:all"


def wait_met(proxies):
    wait_for(lambda: all(backend["instances"] == len(proxies) for proxy in proxies
                         for backend in proxy.get("/stats")["backends"]), "the instances to meet")


@pytest.fixture
def pair(keep, start, redis):
    """A holder that Redis tells of no write, so that only the writer can, and that writer."""
    proxies = start([keep(untracked(redis))], **EAGER), start([redis], **EAGER, allow_admin=True)
    wait_met(proxies)
    return proxies


@pytest.mark.parametrize("read, write, expected", [
    ("GET k", "SET k 2", b"2"),
    ("GET k", "MSET other 0 k 2", b"2"),
    ("MGET j k", "INCR k", [None, b"2"]),
    ("GET k", "MULTI;SET other 0;INCR k;EXEC", b"2"),
    ("GET k", "WATCH k;MULTI;INCR k;EXEC", b"2"),
    ("GET k", "EVAL redis.call([[incr]],KEYS[1]) 1 k", b"2"),
    ("LLEN list", "BLPOP list 0", 0),
    ("GET k", "FLUSHDB", None),
    ("GET k", "SWAPDB 0 1", None),
    ("GET j", "SELECT 1;SET j 2;MOVE j 0", b"2")])
def test_a_write_through_one_instance_shows_at_once_through_another(keep, redis, pair, read, write,
                                                                    expected):
    reader, writer = (keep(proxy.connect()) for proxy in pair)
    writer.pipeline([("SET", "k", 1), ("RPUSH", "list", 1)])
    assert cached(reader, redis, *read.split()) != expected
    writer.pipeline([command.split() for command in write.split(";")])
    assert reader.call(*read.split()) == expected
    assert cached(reader, redis, *read.split()) == expected


def test_so_does_a_pop_that_was_blocked_before_the_key_was_hot(keep, redis, pair):
    reader, mover = (keep(proxy.connect()) for proxy in pair)
    mover.send("BLMOVE", "source", "list", "LEFT", "LEFT", 0)
    wait_for(lambda: redis.info("clients")["blocked_clients"] == "1")
    hot_row(pair[0], reader, ("LLEN", "list"), state="unconfirmed")
    wait_for(lambda: heat(reader, "LLEN", "list") == 0 and redis.calls("spublish") >= 4)
    redis.call("RPUSH", "source", "x")
    assert mover.read() == b"x" and reader.call("LLEN", "list") == 1


def test_so_does_the_first_write_of_a_new_instance(keep, start, redis):
    reader = keep(start([keep(untracked(redis))], **EAGER).connect())
    for count in range(1, 4):  # The first time the holder is alone, and later it has a lease.
        cached(reader, redis, "GET", "k")
        assert start([redis]).call("INCR", "k") == count
        assert reader.call("GET", "k") == b"%d" % count


def test_a_reader_whose_link_is_late_never_gets_the_old_value(keep, start, redis):
    late = keep(Relay(lambda: redis, hold=lambda link: time.sleep(0.002)))
    proxies = start([late], **EAGER), start([redis], **EAGER)
    reader, writer = (keep(proxy.connect()) for proxy in proxies)
    for count in range(1, 41):
        cached(reader, redis, "GET", "k")
        time.sleep(0.02)  # Faster writes would make it give its lease up.
        assert writer.call("INCR", "k") == count and reader.call("GET", "k") == b"%d" % count


def test_a_pipeline_of_writes_to_leased_keys_is_announced_together(keep, redis, pair):
    reader, writer = (keep(proxy.connect()) for proxy in pair)
    reads = [("GET", f"k{number}") for number in range(60)]
    wait_for(lambda: reader.pipeline(reads * 5) and pair[0].stats()["cache"]["bytes"] >= 60 * 32)
    before = pair[1].stats()["lease_waits"]
    writer.pipeline([("SET", key, 1) for _, key in reads])
    assert reader.pipeline(reads) == [b"1"] * 60
    assert pair[1].stats()["lease_waits"] - before < 20


def test_a_pop_that_waits_for_a_holder_takes_nothing_once_its_client_has_left(keep, redis, pair):
    holder, other = pair
    cached(keep(holder.connect()), redis, "LLEN", "jobs")
    redis.call("CLIENT", "PAUSE", 60_000, "WRITE")  # The notice can't go out.
    with other.connect() as worker:
        worker.send("BLPOP", "jobs", 0)
    wait_for(lambda: other.stats()["clients"] == 0)
    keep(redis.connect()).pipeline([("CLIENT", "UNPAUSE"), ("RPUSH", "jobs", "job")])
    assert other.call("LLEN", "jobs") == 1


def test_a_capped_key_is_not_throttled_while_it_waits_for_a_lease(keep, start, redis):
    holder = start([redis], **EAGER, rules=[{"match": "k", "limit_qps": 50}])
    reader = keep(holder.connect())
    cached(reader, redis, "GET", "k")
    with Workers(lambda: reader.pipeline([("GET", "k")] * 10)):
        wait_met([holder, start([redis])])
    cached(reader, redis, "GET", "k")
    assert holder.stats()["throttled"] == 0


def test_a_reply_does_not_come_back_with_a_new_lease(keep, redis, pair):
    reader, writer = (keep(proxy.connect()) for proxy in pair)
    writer.call("SET", "k", "old")
    assert cached(reader, redis, "STRLEN", "k") == 3
    before = redis.calls("spublish")
    # This keeps the command hot, though it doesn't use the lease.
    wait_for(lambda: reader.pipeline([("MULTI",), ("STRLEN", "k"), ("EXEC",)] * 5)
             and redis.calls("spublish") > before, "the lease to be released")
    writer.call("SWAPDB", 0, 1)
    assert cached(reader, redis, "GET", "k") is None
    assert reader.call("STRLEN", "k") == 0


def test_a_write_to_a_key_that_no_one_caches_sends_no_message(keep, redis, pair):
    reader, writer = (keep(proxy.connect()) for proxy in pair)
    cached(reader, redis, "GET", "hot")
    before = redis.calls("spublish")
    for number in range(300):
        writer.pipeline([("SET", f"cold{number}", 1), ("MSET", "a", 1, "b", 1)])
        reader.call("GET", "hot")
    assert redis.calls("spublish") == before
    writer.call("SET", "hot", 1)
    wait_for(lambda: redis.calls("spublish") == before + 3, "a notice, its answer, and its end")


def test_a_key_that_is_written_all_the_time_gives_up_its_lease(keep, redis, pair):
    reader, writer = (keep(proxy.connect()) for proxy in pair)
    cached(reader, redis, "GET", "k")

    def writes_are_free():
        before = redis.calls("spublish")
        for _ in range(100):
            count = writer.call("INCR", "k")
            assert heat(reader, "GET", "k") == b"%d" % count
        return redis.calls("spublish") == before
    wait_for(writes_are_free)
    cached(reader, redis, "GET", "k")


@pytest.mark.parametrize("fault", ["freeze", "kill", "cut off"])
def test_a_silent_holder_delays_writes_once_and_never_serves_the_old_value(keep, start, redis,
                                                                           fault):
    is_cut_off = False
    link = keep(untracked(redis))
    link.hold = lambda _: wait_for(lambda: not is_cut_off)
    holder, other = start([link], **EAGER, **PATIENT), start([redis], **EAGER)
    reader, writer, keys = keep(holder.connect()), keep(other.connect()), ["a", "b", "c"]
    wait_for(lambda: [heat(reader, "GET", key) for key in keys]
             and holder.stats()["cache"]["bytes"] >= 3 * 32)
    is_cut_off = fault == "cut off"
    if not is_cut_off:
        getattr(holder, fault)()
    assert writer.call("SET", "a", 1) == "OK"
    assert "has not answered in time" in other.log()

    def a_write_is_not_announced():
        before = redis.calls("spublish")
        return writer.call("SET", "b", 1) and redis.calls("spublish") == before
    wait_for(a_write_is_not_announced, seconds=2.5)  # Before the lease could have gone unused.
    assert writer.call("SET", "c", 1) == "OK"
    if fault == "kill":
        (holder.folder / "log").unlink()
        return holder.start()
    for key in keys:
        reader.send("GET", key)
    assert is_silent(reader, 0.05)
    is_cut_off = False
    holder.thaw()
    assert [reader.read() for _ in keys] == [b"1"] * 3
    assert cached(reader, redis, "GET", "a") == b"1"


def test_a_holder_caches_again_though_a_writer_has_died_in_mid_write(keep, redis, pair):
    reader, popper = (keep(proxy.connect()) for proxy in pair)
    cached(reader, redis, "LLEN", "list")
    popper.send("BLPOP", "list", 0)
    wait_for(lambda: redis.info("clients")["blocked_clients"] == "1")
    pair[1].freeze()
    try:
        assert cached(reader, redis, "LLEN", "list") == 0
    finally:
        pair[1].thaw()


def test_an_instance_that_shuts_down_makes_no_one_wait(keep, redis, pair):
    holder, other = pair
    cached(keep(holder.connect()), redis, "GET", "k")
    holder.process.terminate()
    holder.process.wait()
    wait_met([other])
    assert other.call("SET", "k", 1) == "OK" and redis.calls("spublish") <= 4
    assert "has not answered in time" not in other.log()


@pytest.mark.parametrize("message", [b"", b"nonsense", b"L" + bytes(16), b"W" + bytes(1 << 20),
                                     b"Q" + struct.pack("<QQ", 7, 7)], ids=lambda text: len(text))
def test_a_malformed_message_only_ends_leases(keep, redis, pair, message):
    reader, writer = (keep(proxy.connect()) for proxy in pair)
    for count in (1, 2):
        cached(reader, redis, "GET", "k")
        assert redis.call("SPUBLISH", CHANNEL, message) == 2
        assert writer.call("INCR", "k") == count and reader.call("GET", "k") == b"%d" % count


def test_clients_can_neither_use_nor_see_the_channels(keep, redis, pair):
    reader, client = (keep(proxy.connect()) for proxy in pair)
    for command in [("SPUBLISH", CHANNEL, "x"), ("PUBLISH", CHANNEL, "x"), ("SUBSCRIBE", CHANNEL),
                    ("SSUBSCRIBE", "mine", CHANNEL), ("PUBSUB", "SHARDNUMSUB", CHANNEL)]:
        assert "reserved" in client.call(*command)
    assert client.pipeline([("PUBSUB", "CHANNELS"), ("PUBSUB", "SHARDCHANNELS")]) == [[], []]
    listeners = keep(pair[0].connect()), keep(redis.connect())
    for listener in listeners:
        listener.call("PSUBSCRIBE", "*")
    cached(reader, redis, "GET", "k")
    client.pipeline([("SET", "k", 1), ("PUBLISH", "news", "first")])
    assert [listener.read()[2] for listener in listeners] == [b"news"] * 2


def test_while_writes_are_paused_reads_go_on_and_none_is_old(keep, redis, pair):
    reader, writer = (keep(proxy.connect()) for proxy in pair)
    cached(reader, redis, "GET", "k")
    redis.call("CLIENT", "PAUSE", 60_000, "WRITE")
    writer.send("SET", "k", 1)
    wait_for(lambda: heat(reader, "GET", "k") is None
             and int(redis.info("clients")["blocked_clients"]) >= 2)
    redis.call("CLIENT", "UNPAUSE")
    assert writer.read() == "OK" and reader.call("GET", "k") == b"1"


def assert_reads_are_shared(keep, proxies, words):
    reader, writer = (keep(proxy.connect()) for proxy in proxies)
    hot_row(proxies[0], reader, ("GET", "k"), state="unconfirmed")
    for count in range(1, 21):
        heat(reader, "GET", "k")
        assert writer.call("INCR", "k") == count and reader.call("GET", "k") == b"%d" % count
    [alert] = wait_for(lambda: [alert for alert in proxies[0].get("/alerts")["active"]
                                if alert["kind"] == "backend_without_leases"])
    assert words in alert["message"] and words in proxies[0].log()
    assert 1 in [value for name, value in metrics(proxies[0]).items() if "lacks_leases" in name]


@pytest.mark.parametrize("denied", ["-ssubscribe", "-spublish"])
def test_beside_an_instance_that_lacks_a_right_reads_are_shared(keep, start, redis, denied):
    redis.call("ACL", "SETUSER", "poor", "on", ">pw", "~*", "&*", "+@all", denied)
    proxies = (start([keep(untracked(redis))], **EAGER),
               start([redis], backend_user="poor", backend_password="pw", protected_mode=False))
    assert_reads_are_shared(keep, proxies, "not all of its 2 instances")


@pytest.mark.skipif("OLDEST_REDIS_SERVER" not in os.environ, reason="needs Redis 6.2")
def test_on_redis_6_an_instance_caches_only_while_it_is_alone(keep, start):
    redis = keep(Redis(program=os.environ["OLDEST_REDIS_SERVER"]))
    holder = start([keep(untracked(redis))], **EAGER)
    reader = keep(holder.connect())
    cached(reader, redis, "GET", "k")
    other = start([redis])
    assert_reads_are_shared(keep, (holder, other), "needs Redis 7")
    other.process.terminate()
    assert cached(reader, redis, "GET", "k") == b"20"


class Exchange:
    """One client increments keys, and another must see each new value through another instance."""

    def __init__(self, keep, proxies, keys):
        self.reader, self.writer = (keep(proxy.connect()) for proxy in proxies)
        self.holder, self.keys = proxies[0], keys

    def step(self):
        for key in self.keys:
            self.reader.pipeline([("GET", key)] * 5)
            count = self.writer.call("INCR", key)
            value = self.reader.call("GET", key)
            assert isinstance(count, str) or isinstance(value, str) or int(value) >= count
        time.sleep(0.03)

    def wait_cached(self, workers):
        before = self.holder.stats()["cache"]["invalidations"]
        wait_for(lambda: workers.errors or self.holder.stats()["cache"]["invalidations"]
                 > before + 10, "replies to be cached, and ended")


def test_leases_go_on_through_slot_moves_and_a_failover(keep, start):
    cluster = keep(Cluster())
    proxies = [start(cluster.nodes[:1], mode="cluster", **EAGER) for _ in range(2)]
    wait_met(proxies)
    exchange = Exchange(keep, proxies, ["a", "b", "c"])
    with Workers(exchange.step) as workers:
        exchange.wait_cached(workers)
        [channel] = cluster.nodes[0].call("PUBSUB", "SHARDCHANNELS", CHANNEL + "*")
        for name in ["a", "b", channel]:
            cluster.move_on(cluster.slot_of(name))
            exchange.wait_cached(workers)
        replica = cluster.add_replica(cluster.owner(cluster.slot_of("c")))
        assert replica.call("CLUSTER", "FAILOVER") == "OK"
        wait_for(lambda: replica.address in [each["address"]
                                             for each in proxies[0].stats()["backends"]])
        wait_met(proxies)
        exchange.wait_cached(workers)
    assert not any(each["lease_error"] for proxy in proxies for each in proxy.stats()["backends"])


def test_and_through_a_sentinel_failover(keep, start):
    group = keep(Sentinels(sentinels=1))
    proxies = [start(["main"], **group.settings(), **EAGER) for _ in range(2)]
    exchange = Exchange(keep, proxies, ["k"])
    with Workers(exchange.step) as workers:
        exchange.wait_cached(workers)
        old = proxies[0].stats()["backends"][0]["address"]
        group.master(group.sentinels[0]).kill()
        wait_for(lambda: all(proxy.stats()["backends"][0]["address"] != old for proxy in proxies),
                 "a failover", 90)
        wait_met(proxies)
        exchange.wait_cached(workers)
