"""What each consistency costs heatsink and Redis."""

import statistics
import time
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from bench.cache import START_UP_SECONDS
from bench.contenders import LOAD_CORE, SERVER_CORE, Load, Options, fill, in_turns, measure
from bench.storms import at_a_distance
from harness.servers import Heatsink, Redis
from harness.streams import RANDOM, Stream, Traffic, sleep_until

SETTINGS: dict[str, dict[str, Any]] = {
    "eventual": {"consistency": "eventual"}, "coherent": {},
    "linearizable": {"consistency": "linearizable"}, "forwarded": {"cache_count": 0}}
HOT = ("GET", "hot")
LOADS = [("no pipeline", Load(HOT, 100_000), 0), ("-P 16", Load(HOT, 800_000, 16), 0),
         ("no pipeline, Redis 1 ms away", Load(HOT, 30_000), 1),
         ("-P 16, Redis 1 ms away", Load(HOT, 400_000, 16), 1)]
LEADERBOARD_SECONDS = 2


def report_hot_key(redis: Redis, options: Options) -> None:
    print("\n| One hot key | Consistency | CPU per request, ns | Requests/s | p99, ms "
          "| Reaching Redis | Redis's commands/s |\n|---|---|--:|--:|--:|--:|--:|")
    for title, load, delay_ms in LOADS:
        with ExitStack() as running:
            backend = at_a_distance(running, redis, delay_ms)

            def run(settings: Any) -> Any:
                # One at a time, or they would need leases from each other.
                with Heatsink([backend], **settings) as proxy:
                    time.sleep(START_UP_SECONDS)
                    measure(proxy, redis, replace(load, requests=load.requests // 10))
                    return measure(proxy, redis, load)

            for name, runs in in_turns(SETTINGS, options.rounds, run).items():
                cpu, rate, p99, share = (
                    statistics.median(getattr(one, figure) for one in runs)
                    for figure in ("cpu_ns", "requests_per_second", "p99_ms", "backend_share"))
                print(f"| {title if name == 'eventual' else ''} | {name} | {cpu:,.0f} "
                      f"| {rate:,.0f} | {p99:.2f} | {share:.2%} | {share * rate:,.0f} |",
                      flush=True)


def report_leaderboard(redis: Redis) -> None:
    redis.call("ZADD", "board", *(arg for n in range(1000) for arg in (str(n), f"user:{n:012}")))
    streams = [Stream([("ZREVRANGE", "board", 0, 9, "WITHSCORES")], 20_000, connections=45),
               Stream([("ZINCRBY", "board", 1, f"user:{RANDOM}")], 2000, 1000, connections=5)]
    print("\n| A leaderboard | Reads/s | Writes/s | Reads that reach Redis "
          "| With the commands that fills add |\n|---|--:|--:|--:|--:|")
    for name, settings in SETTINGS.items():
        with ExitStack() as running:
            proxy = running.enter_context(Heatsink([redis], **settings))
            proxy.pin(SERVER_CORE)
            traffic = Traffic(running, [(proxy, stream) for stream in streams], 1,
                              LEADERBOARD_SECONDS, LOAD_CORE)
            sleep_until(traffic.count_from)
            before = redis.command_stats()[0]
            reads, writes = (outcome.per_second for outcome in traffic.outcomes())
            calls = redis.command_stats()[0] - before
        asked = reads * LEADERBOARD_SECONDS
        print(f"| {name} | {reads:,.0f} | {writes:,.0f} | {calls['zrevrange'] / asked:.1%} "
              f"| {(calls.total() - calls['zincrby']) / asked:.1%} |", flush=True)


def report_sharing(options: Options) -> None:
    with Redis() as redis:
        redis.pin(LOAD_CORE)
        fill(redis)
        report_hot_key(redis, options)
        report_leaderboard(redis)
