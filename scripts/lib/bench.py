"""Server CPU per request, throughput, p99 and the backend's load; docs/benchmark.md has the method.
"""

import argparse
import signal
import statistics
import sys
from contextlib import ExitStack
from dataclasses import astuple, dataclass, replace

from cache_bench import REPORTS
from contenders import LOAD_CORE, SERVER_CORE, Floor, Load, Measurement, Predixy, measure
from servers import Heatsink, Redis, Server, Twemproxy

KEYS = 100_000
VALUE_BYTES = 64
BIG_BYTES = 32 * 1024
HOT = ("GET", "hot")
COLD = ("GET", "key:__rand_int__")
# The costly kinds, which must be tried on cold keys too; half begin as those keys do.
RULES = [{"match": pattern, "min_qps": 10, "limit_qps": 100}
         for n in range(50) for pattern in (f"key:{n}:*", f"*:tenant{n}")]


@dataclass(frozen=True)
class Workload:
    name: str
    load: Load
    floor: str = ""  # Which floor it is held against, if any can serve it.


WORKLOADS = [
    Workload("one hot key, no pipeline", Load(HOT, 150_000), "answer"),
    Workload("one hot key, -P 16", Load(HOT, 1_600_000, 16), "answer"),
    Workload("one hot key, -P 64", Load(HOT, 3_200_000, 64), "answer"),
    Workload("100,000 keys, no pipeline", Load(COLD, 100_000, 1, KEYS), "relay"),
    Workload("100,000 keys, -P 16", Load(COLD, 800_000, 16, KEYS), "relay"),
    Workload("100,000 keys, -P 64", Load(COLD, 1_280_000, 64, KEYS), "relay"),
    Workload("MGET of 20 cold keys, -P 4", Load(("MGET", *COLD[1:] * 20), 80_000, 4, KEYS)),
    Workload("hot HGETALL, 200 fields", Load(("HGETALL", "hash"), 40_000)),
    Workload("hot 32 KB GET", Load(("GET", "big"), 50_000)),
]


def fill(redis: Redis) -> None:
    value = "x" * VALUE_BYTES
    with redis.connect() as connection:
        connection.pipeline(("SET", f"key:{number:012}", value) for number in range(KEYS))
        connection.call("SET", "hot", value)
        connection.call("SET", "big", "x" * BIG_BYTES)
        connection.pipeline(("HSET", "hash", f"field:{n}", f"value:{n}") for n in range(200))


def median_of(runs: list[Measurement]) -> Measurement:
    figures: list[tuple[float, ...]] = list(zip(*map(astuple, runs)))
    return Measurement(*[statistics.median(figure) for figure in figures])


def compare(workload: Workload, redis: Redis, predixy: str | None,
            rounds: int) -> dict[str, Measurement]:
    """The median of each figure. Every round runs each server once, starting with another."""
    with ExitStack() as running:
        servers: dict[str, Server] = {"heatsink": running.enter_context(Heatsink([redis]))}
        if workload.load.keyspace and workload.load.pipeline == 64:
            servers["heatsink, 100 rules"] = running.enter_context(Heatsink([redis], rules=RULES))
        if workload.floor:
            servers[f"floor ({workload.floor})"] = running.enter_context(
                Floor(VALUE_BYTES, redis if workload.floor == "relay" else None))
        if predixy:
            servers["Predixy"] = running.enter_context(Predixy(predixy, redis))
        servers["twemproxy"] = running.enter_context(Twemproxy([f"{redis.address}:1"]))
        servers["Redis direct"] = redis

        names = list(servers)
        runs: dict[str, list[Measurement]] = {name: [] for name in names}
        for turn in range(rounds):
            for name in names[turn % len(names):] + names[:turn % len(names)]:
                warm_up = replace(workload.load, requests=workload.load.requests // 10)
                measure(servers[name], redis, warm_up)
                runs[name].append(measure(servers[name], redis, workload.load))
    return {name: median_of(runs[name]) for name in names}


def print_comparison(workload: Workload, results: dict[str, Measurement]) -> None:
    for name, result in results.items():
        print(f"| {workload.name if name == 'heatsink' else ''} | {name} | {result.cpu_ns:,.0f} "
              f"| {results['heatsink'].cpu_ns / result.cpu_ns:.2f} "
              f"| {result.requests_per_second:,.0f} | {result.p99_ms:.2f} "
              f"| {result.backend_share:.3%} |", flush=True)


def report_cpu(workloads: list[Workload], predixy: str | None, rounds: int) -> None:
    print("| Workload | Server | CPU per request, ns | heatsink's CPU / this | Requests/s "
          "| p99, ms | Reaching Redis |\n|---|---|--:|--:|--:|--:|--:|")
    with Redis() as redis:
        fill(redis)
        for workload in workloads:
            print_comparison(workload, compare(workload, redis, predixy, rounds))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--predixy", metavar="BINARY", help="measure this Predixy too")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each server (default 5)")
    parser.add_argument("--only", metavar="TEXT", default="",
                        help="run only what has this in its name: a workload, or one of "
                             + ", ".join(REPORTS))
    options = parser.parse_args()
    workloads = [workload for workload in WORKLOADS if options.only in workload.name]
    reports = [report for name, report in REPORTS.items() if options.only in name]
    if not (workloads or reports) or options.rounds < 1:
        parser.error("that leaves nothing to run")
    if SERVER_CORE == LOAD_CORE:
        parser.error("two cores are needed: one for the server, and one for the load")

    if workloads:
        report_cpu(workloads, options.predixy, options.rounds)
    for report in reports:
        report()


if __name__ == "__main__":
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: sys.exit(1))
    main()
