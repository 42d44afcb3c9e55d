"""Concurrent writers and readers of versioned values, through two instances, checked as they go.

HISTORY_OPERATIONS=10000000 runs it at full length.
"""

import itertools
import multiprocessing
import os
import random
import time
from collections import defaultdict

import pytest
from harness.resp import Connection
from harness.topologies import Cluster
from helpers import Workers, wait_tracking

OPERATIONS = int(os.environ.get("HISTORY_OPERATIONS", 400_000))
GROUPS = ["red", "green", "blue", "teal"]  # Each is a hash tag, with one writer.


def instance_of(version):
    return version // 5 % 2


class Progress:
    """What the writer of one group has done, in memory that every process shares."""

    def __init__(self):
        self.started = multiprocessing.RawValue("q")
        self.acknowledged = multiprocessing.RawValue("q")


def write_version(chance, client, blocker, tag, version):
    """Sets {tag}a and {tag}b to the version, together, and makes it the length of {tag}list."""
    a, b, source, target = (f"{{{tag}}}{name}" for name in ["a", "b", "source", "list"])
    value = f"{tag}:{version}"
    sets = [("MULTI",), ("SET", a, value), ("SET", b, value), ("EXEC",)]
    script = "redis.call('set', KEYS[1], ARGV[1]) redis.call('set', KEYS[2], ARGV[1])"
    write = chance.choice([[("MSET", a, value, b, value)], sets, [("WATCH", a), *sets],
                           [("EVAL", script, 2, a, b, value)]])
    while (replies := client.pipeline([*write, ("GET", a)]))[-2] is None and len(write) > 4:
        pass  # A watch ends when its slot moves.
    assert replies[-1] == value.encode()
    if chance.random() < 0.3:
        blocker.send("BLMOVE", source, target, "LEFT", "LEFT", 0)
        client.call("LPUSH", source, "")
        assert blocker.read() == b""
    else:
        client.call("LPUSH", target, "")
    assert client.call("LLEN", target) == version


def write(ports, progress, stop, seed):
    chance = random.Random(seed)
    clients = [[Connection(port) for _ in range(3)] for port in ports]
    for connections in clients:
        connections[1].call("HELLO", 3)
    while not stop.is_set():
        tag = chance.choice(list(progress))
        done = progress[tag]
        version = done.started.value = done.started.value + 1
        *either, blocker = clients[instance_of(version)]
        write_version(chance, chance.choice(either), blocker, tag, version)
        done.acknowledged.value = version
        time.sleep(0.012)  # Keys that are written much faster give up their leases.


def version_in(kind, tag, reply):
    if kind == "length":
        return reply
    if kind == "pair":
        assert reply[0] == reply[1], "half of a transaction"
    owner, version = (reply[0] if isinstance(reply, list) else reply).split(b":")
    assert owner.decode() == tag, "another key's value"
    return int(version)


def read(port, protocol, progress, count, seed):
    chance, unique = random.Random(seed), itertools.count(100)
    client = Connection(port)
    client.call("HELLO", protocol)
    commands = {"get": lambda t: ("GET", f"{{{t}}}a"), "length": lambda t: ("LLEN", f"{{{t}}}list"),
                "pair": lambda t: ("MGET", f"{{{t}}}a", f"{{{t}}}b"),
                "mixed": lambda t: ("MGET", f"{{{t}}}a", next(unique)),
                "cold": lambda t: ("GETRANGE", f"{{{t}}}a", 0, next(unique))}
    passed = defaultdict(int)
    for _ in range(count // 100):
        batch = list(zip(chance.choices(list(commands), [60, 15, 15, 8, 2], k=100),
                         chance.choices(GROUPS, k=100)))
        least = {tag: done.acknowledged.value for tag, done in progress.items()}
        replies = client.pipeline(commands[kind](tag) for kind, tag in batch)
        for (kind, tag), reply in zip(batch, replies):
            version, key = version_in(kind, tag, reply), (tag, kind == "length")
            assert least[tag] <= version <= progress[tag].started.value, (kind, "a hidden write")
            assert version >= passed[key], (kind, "back past a write that it had seen")
            passed[key] = version


@pytest.mark.timeout(OPERATIONS // 2000)
def test_no_history_breaks_a_promise(start, shards):
    backends = [{"address": shard.address, "name": f"s{n}"} for n, shard in enumerate(shards)]
    check_history([start(backends, min_qps=50, expire_ms=30_000) for _ in range(2)])


@pytest.mark.timeout(OPERATIONS // 2000)
def test_nor_does_one_through_a_resharding(keep, start):
    cluster = keep(Cluster())
    slots, moves = itertools.cycle(map(cluster.slot_of, GROUPS)), itertools.count()
    proxies = [start(cluster.nodes, mode="cluster", min_qps=50, expire_ms=30_000) for _ in range(2)]

    def move_a_slot():
        cluster.move_on(next(slots))
        next(moves)
        time.sleep(0.05)

    check_history(proxies, move_a_slot)
    print(next(moves), "moves")
    assert all(proxy.stats()["redirects"] for proxy in proxies)


def check_history(proxies, *meanwhile):
    ports = [proxy.port for proxy in proxies]
    for proxy, tag in itertools.product(proxies, GROUPS):
        proxy.call("MSET", f"{{{tag}}}a", f"{tag}:0", f"{{{tag}}}b", f"{tag}:0")
    for proxy in proxies:
        proxy.call("DBSIZE")
        wait_tracking(proxy)

    progress = {tag: Progress() for tag in GROUPS}
    stop = multiprocessing.Event()
    writers = [multiprocessing.Process(target=write, daemon=True, args=(
        ports, {tag: progress[tag] for tag in GROUPS[n::2]}, stop, n)) for n in range(2)]
    readers = [multiprocessing.Process(target=read, daemon=True, args=(
        ports[n % 2], 2 + n // 2, progress, OPERATIONS // 4, n)) for n in range(4)]
    for process in writers + readers:
        process.start()
    with Workers(*meanwhile):
        for process in readers:
            process.join()
    stop.set()
    for process in writers:
        process.join()

    stats = [proxy.stats() for proxy in proxies]
    versions = sum(done.started.value for done in progress.values())
    print(f"{sum(s['requests'] for s in stats)} operations, {versions} versions, hit rates",
          [s["hit_rate"] for s in stats])
    assert [process.exitcode for process in writers + readers] == [0] * 6
    assert versions > 50 and all(s["hit_rate"] > 0.3 for s in stats)
