"""What leases between instances give their clients, and what they cost writers and Redis."""

import statistics
import time
from contextlib import ExitStack
from typing import Any

from bench.contenders import Options
from bench.storms import at_a_distance
from harness.resp import Connection
from harness.servers import Heatsink, Redis, wait_for
from harness.streams import Stream, Traffic, sleep_until

SECONDS = 5


def start(running: ExitStack, backend: Any, count: int, **settings: Any) -> list[Heatsink]:
    proxies = [running.enter_context(Heatsink([backend], **settings)) for _ in range(count)]
    wait_for(lambda: all(one.get("/stats")["backends"][0]["instances"] == count for one in proxies))
    return proxies


def start_holding(running: ExitStack, backend: Any, count: int, keys: int) -> list[Heatsink]:
    """Each instance caches every key and seldom renews it, so that only leases cost anything."""
    proxies = start(running, backend, count, expire_ms=600_000, cache_count=max(keys, 1),
                    prewarm=[["GET", f"hot:{key}"] for key in range(keys)])
    wait_for(lambda: all(one.get("/stats")["cache"]["bytes"] >= 64 * keys for one in proxies),
             "every key to be leased", 120)
    return proxies


def write_ms(client: Connection, key: str) -> float:
    began = time.perf_counter()
    client.call("SET", key, "v")
    return (time.perf_counter() - began) * 1000


def median_write_ms(client: Connection, key: str, count: int = 60) -> float:
    times = []
    for _ in range(count):
        time.sleep(0.03)
        times.append(write_ms(client, key))
    return statistics.median(times)


def report_hits() -> None:
    print("\n| Four instances, and writes/s | Reads/s | From memory |\n|--:|--:|--:|")
    for writes in (0, 10, 40, 200):
        with Redis() as redis, ExitStack() as running:
            proxies = start(running, redis, 4)
            # With one connection to each instance, no read can share another's request.
            streams = [(one, Stream([("GET", "hot")], 2000, connections=1)) for one in proxies]
            if writes:
                streams.append((proxies[0], Stream([("INCR", "hot")], writes, connections=1)))
            traffic = Traffic(running, streams, 3, SECONDS)

            def counts() -> tuple[int, int]:
                stats = [one.get("/stats") for one in proxies]
                return sum(each["requests"] for each in stats), sum(each["hits"] for each in stats)
            sleep_until(traffic.count_from)
            before = counts()
            sleep_until(traffic.stop)
            requests, hits = (late - early for early, late in zip(before, counts()))
            reads = sum(outcome.per_second for outcome in traffic.outcomes()[:4])
        print(f"| {writes} | {reads:,.0f} | {hits / requests * (reads + writes) / reads:.1%} |",
              flush=True)


def report_delays() -> None:
    with Redis() as redis, ExitStack() as running:
        backend = at_a_distance(running, redis, 2)
        writer, *holders = start_holding(running, backend, 4, 1)
        client = running.enter_context(writer.connect())
        print("\n| A write, with Redis 2 ms away | ms |\n|---|--:|")
        for title, key in [("To a key that no one caches", "cold"), ("To a leased key", "hot:0")]:
            print(f"| {title} | {median_write_ms(client, key):.1f} |", flush=True)
        for title, fault in [("frozen", holders[0].freeze), ("killed", holders[1].kill)]:
            time.sleep(3)
            fault()
            began, delayed_until = time.monotonic(), 0.0
            while time.monotonic() < began + 2:
                if write_ms(client, "hot:0") > 50:
                    delayed_until = time.monotonic() - began
                time.sleep(0.03)
            print(f"| From when a holder is {title}, until the last slow write ends "
                  f"| {delayed_until * 1000:.0f} |", flush=True)


def report_growth() -> None:
    print("\n| Instances | Keys that each caches | Redis's CPU with no write "
          "| Redis's µs for a write to such a key | That write, ms |\n|--:|--:|--:|--:|--:|")
    for count, keys in [(1, 0), (50, 0), (4, 1), (4, 1000), (16, 100), (50, 1), (50, 100)]:
        with Redis() as redis, ExitStack() as running:
            client = running.enter_context(start_holding(running, redis, count, keys)[0].connect())
            time.sleep(4)
            began, before = time.monotonic(), redis.cpu_ns()
            time.sleep(SECONDS)
            share = (redis.cpu_ns() - before) / 1e9 / (time.monotonic() - began)
            cells = " | "
            if keys:
                began, before = time.monotonic(), redis.cpu_ns()
                median = median_write_ms(client, "hot:0", 100)
                spent = (redis.cpu_ns() - before) / 1e9 - share * (time.monotonic() - began)
                cells = f"{spent / 100 * 1e6:,.0f} | {median:.2f}"
        print(f"| {count} | {keys:,} | {share:.2%} | {cells} |", flush=True)


def report_instances(_: Options) -> None:
    report_hits()
    report_delays()
    report_growth()
