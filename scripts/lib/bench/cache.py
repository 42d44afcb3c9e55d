"""What the cache takes off Redis, and how soon it hears of a write."""

import itertools
import random
import re
import socket
import statistics
import time
from collections.abc import Sequence
from contextlib import ExitStack

from bench.contenders import LOAD_CORE, SERVER_CORE, Load, Options, finish_load, start_load
from harness.resp import Connection, encode
from harness.servers import Heatsink, Redis, Server, wait_for

RATE = 100_000  # Requests a second, on ten connections, ten at a time on each.
CONNECTIONS = 10
BATCH = 10
SECONDS = 5
START_UP_SECONDS = 0.5  # A new instance caches nothing until it knows that it is alone.
END_OF_BATCH = b"+PONG\r\n"


def exchange(sockets: Sequence[socket.socket], batches: Sequence[bytes]) -> None:
    for client, batch in zip(sockets, batches):
        client.sendall(batch)
    for client in sockets:
        replies = b""
        while not replies.endswith(END_OF_BATCH):
            replies += client.recv(1 << 20)
        if re.search(rb"\n-[A-Z]", b"\n" + replies):
            raise RuntimeError(f"an error among the replies: {replies[:200]!r}")


def offer(proxies: Sequence[Server], requests: Sequence[bytes], rate: int) -> float:
    """Sends them to each at a steady rate, or as fast as it answers. Returns the rate reached."""
    with ExitStack() as running:
        pools = [[running.enter_context(proxy.connect()).socket for _ in range(CONNECTIONS)]
                 for proxy in proxies]
        began = time.monotonic()
        for start in range(0, len(requests), CONNECTIONS * BATCH):
            time.sleep(max(0.0, began + start / rate - time.monotonic()))
            batches = [b"".join(requests[at:at + BATCH]) + encode("PING")
                       for at in range(start, start + CONNECTIONS * BATCH, BATCH)]
            pools.reverse()  # So that no proxy always goes first.
            for pool in pools:
                exchange(pool, batches)
    return len(requests) / (time.monotonic() - began)


def report_stock(_: Options) -> None:
    print()
    for reads in [100, 1]:
        chance = random.Random(1)
        requests = [encode("DECR" if chance.randrange(1 + reads) == 0 else "GET", "stock")
                    for _ in range(RATE * SECONDS)]
        with Redis() as redis, Heatsink([redis]) as proxy:
            offer([proxy], requests[:RATE], RATE)
            before = redis.calls()
            offer([proxy], requests, RATE)
            share = (redis.calls() - before) / len(requests)
        print(f"One key, one DECR to {reads} GET{'s' * (reads > 1)}: Redis ran {share:.1%} as "
              "many commands as clients sent.", flush=True)


def delay_until_seen(reader: Connection, writer: Connection) -> tuple[float, bool]:
    """From a write's reply to that of the first read that sees it; and whether any read didn't."""
    reader.pipeline([("GET", "k")] * 200)
    written = writer.call("INCR", "k")
    acknowledged, missed = time.perf_counter(), False
    while int(reader.call("GET", "k")) != written:
        missed = True
    return time.perf_counter() - acknowledged, missed


def report_invalidation(_: Options) -> None:
    print()
    with Redis() as redis, Heatsink([redis], expire_ms=30_000) as proxy, Heatsink([redis]) as other:
        redis.call("SET", "k", 0)
        for name, server in [("a direct client", redis), ("another heatsink", other)]:
            with proxy.connect() as reader, server.connect() as writer:
                wait_for(lambda: reader.pipeline([("GET", "k")] * 2000) and proxy.stats()["hits"])
                delays, missed = zip(*(delay_until_seen(reader, writer) for _ in range(5000)))
            print(f"A write from {name}, expire_ms 30,000: read back after "
                  f"{1000 * statistics.quantiles(delays, n=100)[-1]:.2f} ms at p99; the first read "
                  f"missed it in {sum(missed):,} of {len(missed):,} trials.", flush=True)


def report_hot_key(_: Options) -> None:
    burst, steady = Load(("GET", "hot"), 5_000), Load(("GET", "hot"), 300_000)
    with Redis() as redis, Heatsink([redis]) as proxy:
        proxy.pin(SERVER_CORE)
        redis.pin(LOAD_CORE)
        time.sleep(START_UP_SECONDS)
        finish_load(start_load(proxy, burst))
        totals = [redis.calls("get")]
        print(f"\nA sudden burst of {burst.requests:,} GETs on a cold key, min_qps 1,000: "
              f"{totals[0]:,} reached Redis.")
        load = start_load(proxy, steady)
        while load.poll() is None:
            time.sleep(0.1)
            totals.append(redis.calls("get"))
        finish_load(load)
    reads = [later - earlier for earlier, later in itertools.pairwise(totals)]
    print(f"The next {steady.requests:,}, unpipelined: {sum(reads):,} reached Redis "
          f"({1 - sum(reads) / steady.requests:.3%} did not), at most {max(reads)} in any 100 ms.")
