"""Nothing that Redis has handed over is lost, and no reply outlives its truth."""

import itertools
import threading
import time
from contextlib import suppress

import pytest
from harness.resp import ReplyError, encode
from harness.servers import Heatsink, Redis, wait_for
from harness.topologies import Cluster
from helpers import (EAGER, Workers, cached, is_silent, key_on, not_sanitized, slowlog_entry,
                     wait_tracking)
from relay import Relay


def far_away(redis, seconds=0.003):
    return Relay(lambda: redis, edit=lambda data: time.sleep(seconds) or data)


def blocked_at(redis):
    return int(redis.info("clients")["blocked_clients"])


class Queue:
    """Jobs arrive at Redis all the time, and ten workers take them through heatsink."""

    def __init__(self, redis, connect):
        self.redis, self.connect = redis, connect
        self.numbers, self.taken = itertools.count(), []
        self.workers = Workers(self.push, *[self.work] * 10)

    def push(self):
        with self.redis.connect() as pusher:
            while not self.workers.stop.is_set():
                pusher.call("LPUSH", "q", next(self.numbers))
                time.sleep(0.0005)

    def work(self):
        with suppress(ConnectionError), self.connect() as worker:
            while not self.workers.stop.is_set():
                if isinstance(reply := worker.call("BRPOP", "q", 1), list):
                    self.taken.append(int(reply[1]))

    def wait_busy(self):
        before = len(self.taken)
        wait_for(lambda: len(self.taken) > before + 30)

    def lost(self):
        left = map(int, self.redis.call("LRANGE", "q", 0, -1))
        assert len(self.taken) == len(set(self.taken))
        return set(range(next(self.numbers))) - set(self.taken) - set(left)


def test_upgrades_lose_no_job(keep, redis):
    settings = {"backends": [keep(far_away(redis))], "reuse_port": True}
    old = first = keep(Heatsink(**settings))
    queue = Queue(redis, first.connect)
    with queue.workers:
        for _ in range(40):
            queue.wait_busy()
            new = keep(Heatsink(**settings, listen=first.address))
            old.process.terminate()
            assert old.process.wait(30) == 0
            old = new
    assert queue.lost() == set()


def test_a_new_address_for_the_server_loses_no_job(keep, start, redis):
    addresses = [keep(far_away(redis)) for _ in range(2)]
    proxy = start([{"address": addresses[1], "name": "main"}])
    queue = Queue(redis, proxy.connect)
    with queue.workers:
        for address in addresses * 10:
            queue.wait_busy()
            assert proxy.reload(backends=[{"address": address, "name": "main"}])
    assert queue.lost() == set()


@pytest.mark.parametrize("command, feed", [
    (("BRPOP", "q", 0), ("LPUSH", "q", "job")),
    (("BZPOPMIN", "q", 0), ("ZADD", "q", 1, "job")),
    (("BLMOVE", "q", "to", "LEFT", "LEFT", 0), ("LPUSH", "q", "job"))])
def test_a_job_that_comes_while_heatsink_stops_is_delivered(keep, start, redis, command, feed):
    is_asked, may_go = threading.Event(), threading.Event()

    def hold_unblocking(data):
        if b"UNBLOCK" in data:
            is_asked.set()
            may_go.wait(30)
        return data

    proxy = start([keep(Relay(lambda: redis, edit=hold_unblocking))])
    worker = keep(proxy.connect())
    worker.send(*command)
    wait_for(lambda: blocked_at(redis))
    proxy.process.terminate()
    assert is_asked.wait(30)
    redis.call(*feed)
    assert b"job" in worker.read_to_end()
    may_go.set()
    assert proxy.process.wait(30) == 0


def test_where_redis_will_not_unblock_a_worker_still_gets_its_job(keep, start):
    redis = keep(Redis("--rename-command", "CLIENT", ""))
    proxy = start([redis], timeout_ms=3000)
    lucky, other = keep(proxy.connect()), keep(proxy.connect())
    lucky.send("BRPOP", "q", 0)
    other.send("BRPOP", "empty", 0)
    wait_for(lambda: blocked_at(redis) == 2)
    proxy.process.terminate()
    wait_for(lambda: "shutting down" in proxy.log())
    redis.call("LPUSH", "q", "job")
    assert lucky.read() == [b"q", b"job"] and other.read_to_end() == b""
    assert proxy.process.wait(30) == 0


def test_a_cluster_gives_every_notification_once(keep, start):
    cluster = keep(Cluster())
    has_subkeys = all(node.call("CONFIG", "SET", "notify-keyspace-events", "KEASTIV") == "OK"
                      for node in cluster.nodes)
    direct = [keep(node.connect()) for node in cluster.nodes]
    proxy = start(cluster.nodes, mode="cluster")
    listener, client = keep(proxy.connect()), keep(proxy.connect())
    for node, each in zip(cluster.nodes, direct):
        if not has_subkeys:
            node.call("CONFIG", "SET", "notify-keyspace-events", "KEA")
        each.call("PSUBSCRIBE", "__*")
    listener.call("PSUBSCRIBE", "__*")
    client.pipeline(("HSET", f"h{n}", "f", "v") for n in range(20))

    def heard_by(subscriber):
        subscriber.send("PING")
        return list(iter(subscriber.read, [b"pong", b""]))

    expected = sorted(message for each in direct for message in heard_by(each))
    assert len(expected) == 20 * (6 if has_subkeys else 2)
    assert sorted(listener.read() for _ in expected) == expected
    client.pipeline([("WAIT", 0, 0), ("PUBLISH", "__keyring", "relayed")])
    assert listener.read()[-1] == b"relayed" and is_silent(listener)


def move_atomically(cluster, slot, source, target):
    if isinstance(target.call("CLUSTER", "MIGRATION", "IMPORT", slot, slot), ReplyError):
        if source.call("CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", slot, slot, "NODE",
                       cluster.ids[target]) != "OK":
            pytest.skip("this server has no atomic slot migration")
    wait_for(lambda: str(source.call("EXISTS", "{k}")).startswith("MOVED"), "the slot to move")


def move_key_by_key(cluster, slot, source, target):
    cluster.begin_move(slot, source, target)
    cluster.finish_move(slot, source, target)


@pytest.mark.parametrize("move", [move_atomically, move_key_by_key])
@pytest.mark.parametrize("key, old", [("{k}there", b"old"), ("{k}missing", None)])
def test_a_cached_reply_ends_when_its_slot_moves(keep, start, move, key, old):
    cluster = keep(Cluster(2))
    slot = cluster.slot_of("k")
    source = cluster.owner(slot)
    [target] = set(cluster.nodes) - {source}
    for node in cluster.nodes:
        node.call("ACL", "SETUSER", "proxy", "on", ">pw", "~*", "&*", "+@all")
    proxy = start(cluster.nodes, mode="cluster", backend_user="proxy", backend_password="pw",
                  protected_mode=False, **EAGER)
    client = keep(proxy.connect())
    client.pipeline([("SET", "{k}there", "old"), ("DBSIZE",)])
    wait_tracking(proxy)
    assert cached(client, source, "GET", key) == old
    assert client.call("PUBSUB", "SHARDCHANNELS") == []
    # So heatsink can't learn of the move by asking.
    for node in cluster.nodes:
        node.call("ACL", "SETUSER", "proxy", "-cluster")
    move(cluster, slot, source, target)
    assert target.call("SET", key, "new") == "OK"
    wait_for(lambda: client.call("GET", key) == b"new", seconds=5)


def test_an_inline_read_that_is_sent_again_gets_its_reply(keep, start, redis):
    relay = keep(Relay(lambda: redis))
    client = keep(start([relay]).connect())
    client.call("SET", "k", "v")
    client.call("STRLEN", "k")
    [link] = [link for link in relay.links if b"STRLEN" in link.sent]
    relay.hold = lambda held: held is link and relay.cut(link)
    client.write(b"GET k\n")
    assert client.read() == b"v" and redis.calls("get") == 2
    client.write(b"GET k\n" * 100)
    assert [client.read() for _ in range(100)] == [b"v"] * 100


def test_a_deep_pipeline_of_inline_reads_that_is_taken_back_gets_every_reply(keep, start, redis):
    client = keep(start([redis], cache_count=0).connect())
    client.pipeline([("SET", "big", "x" * 500_000), *[("GET", "none")] * 2000])
    client.write(b"GET big\n" * 300 + b"PING\n")
    wait_for(lambda: redis.calls("get") > 2064)
    assert [len(client.read()) for _ in range(301)] == [500_000] * 300 + [4]


def start_with_hot_apart(keep, start, redis, **settings):
    """An MGET's hot key is served from memory only if no cold one is on its shard."""
    other = keep(Redis())
    return start([redis, other], **settings, rules=[{"match": "hot", "backend": redis.address},
                                                    {"match": "*", "backend": other.address}])


def heat_within_mgets(client, proxy):
    client.call("SET", "hot", "x" * 5000)
    numbers = itertools.count()
    wait_for(lambda: client.pipeline(("MGET", "hot", next(numbers)) for _ in range(1000))
             and proxy.stats()["mget_key_hits"] > 2000)


@not_sanitized
@pytest.mark.parametrize("requests", [[("MGET", "hot", f"cold{n}") for n in range(200)],
                                      [("MGET", *["hot"] * 500, "cold")]],
                         ids=["many requests", "one request"])
def test_a_hot_value_that_grows_stays_within_the_limits(keep, start, redis, requests):
    proxy = start_with_hot_apart(keep, start, redis, client_output_buffer_limit=16 << 20,
                                 maxmemory_clients=64 << 20)
    client, bystander = keep(proxy.connect()), keep(proxy.connect())
    heat_within_mgets(client, proxy)
    with suppress(ConnectionError):
        for reply in client.pipeline([("SET", "hot", "y" * 2_000_000), *requests])[1:]:
            assert "larger than" in reply or len(reply[0]) <= 2_000_000
    assert bystander.call("STRLEN", "hot") == 2_000_000
    assert proxy.memory_bytes("VmHWM") < 80 << 20


@not_sanitized
def test_many_clients_of_a_hot_value_that_grows_stay_within_the_limits(keep, start, redis):
    proxy = start_with_hot_apart(keep, start, redis, maxmemory_clients=64 << 20)
    writer, *readers = (keep(proxy.connect()) for _ in range(200))
    heat_within_mgets(writer, proxy)
    redis.freeze()
    writer.send("SET", "hot", "y" * 2_000_000)
    wait_for(lambda: proxy.stats()["backends"][0]["in_flight"])
    for number, reader in enumerate(readers):
        reader.send("MGET", "hot", f"cold{number}")
    proxy.stats()
    redis.thaw()
    assert writer.pipeline([("STRLEN", "hot")]) == ["OK"] and writer.read() == 2_000_000
    assert proxy.memory_bytes("VmHWM") < 120 << 20


def test_what_is_known_of_a_shard_stays_with_it_when_another_is_removed(keep, start):
    servers = [keep(Redis()) for _ in range(3)]
    named = [{"address": server, "name": f"shard{n}"} for n, server in enumerate(servers)]
    proxy = start(named, allow_rehash=True)
    client = keep(proxy.connect())
    key = key_on(proxy, servers[1])
    client.call("RPUSH", key, "x")
    servers[1].freeze()
    client.write(encode("LRANGE", key, 0, -1))
    wait_for(lambda: proxy.stats()["backends"][1]["in_flight"])
    assert proxy.reload(backends=[named[0], named[2]]) and is_silent(client, 0.05)
    servers[1].thaw()
    assert client.read() == [b"x"]
    assert slowlog_entry(proxy, "slow", command="LRANGE")["backend"] != "shard2"
    keys = {key_on(proxy, server, f"{n}:") for n, server in enumerate(servers[::2])}
    assert client.call("MSET", *(part for key in keys for part in (key, 1))) == "OK"
    assert client.call("DBSIZE") == 2 and len(client.call("KEYS", "*")) == 2


def test_a_shutdown_while_redis_is_stalled_loses_no_job(keep, start, redis):
    proxy = start([redis], timeout_ms=300)
    worker, pusher = keep(proxy.connect()), keep(redis.connect())
    worker.write(encode("BRPOP", "q", 0))
    wait_for(lambda: blocked_at(redis) == 1)
    redis.freeze()
    pusher.write(encode("RPUSH", "q", "job"))
    proxy.process.terminate()
    time.sleep(2)  # Beyond every limit for a server that answers.
    redis.thaw()
    assert pusher.read() == 1 and proxy.process.wait(30) == 0
    assert b"job" in worker.read_to_end() or redis.call("LLEN", "q") == 1
