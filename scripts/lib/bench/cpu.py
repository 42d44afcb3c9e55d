"""Server CPU per request, throughput, p99 and the backend's load, beside the floor and peers."""

import statistics
from contextlib import ExitStack
from dataclasses import astuple, dataclass, replace

from bench.contenders import (COLD, KEYS, REPLY_BYTES, VALUE_BYTES, Floor, Load, Measurement,
                              Options, fill, in_turns, measure, start_peers)
from bench.ratios import paired_ratio
from harness.servers import Heatsink, Redis, Server

HOT = ("GET", "hot")
# The costly kinds, which must be tried on cold keys too; half begin as those keys do.
RULES = [{"match": pattern, "min_qps": 10, "limit_qps": 100}
         for n in range(50) for pattern in (f"key:{n}:*", f"*:tenant{n}")]
# The floor knows only the size of a reply, and this value's is that of an MGET of 20.
AS_LONG_AS_MGET = len("*20\r\n") + 20 * REPLY_BYTES - len("$1416\r\n\r\n")


@dataclass(frozen=True)
class Workload:
    name: str
    load: Load
    floor: str = ""  # Which floor it is held against, if any can serve it.
    value_bytes: int = VALUE_BYTES


WORKLOADS = [
    Workload("one hot key, no pipeline", Load(HOT, 150_000), "answer"),
    Workload("one hot key, -P 16", Load(HOT, 1_600_000, 16), "answer"),
    Workload("one hot key, -P 64", Load(HOT, 3_200_000, 64), "answer"),
    Workload("100,000 keys, no pipeline", Load(COLD, 100_000, 1, KEYS), "relay"),
    Workload("100,000 keys, -P 16", Load(COLD, 800_000, 16, KEYS), "relay"),
    Workload("100,000 keys, -P 64", Load(COLD, 1_280_000, 64, KEYS), "relay"),
    Workload("MGET of 20 cold keys, -P 4", Load(("MGET", *COLD[1:] * 20), 80_000, 4, KEYS), "relay",
             AS_LONG_AS_MGET),
    Workload("hot HGETALL, 200 fields", Load(("HGETALL", "hash"), 40_000)),
    Workload("hot 32 KB GET", Load(("GET", "big"), 50_000)),
]


def median_of(runs: list[Measurement]) -> Measurement:
    figures: list[tuple[float, ...]] = list(zip(*map(astuple, runs)))
    return Measurement(*[statistics.median(figure) for figure in figures])


def compare(workload: Workload, redis: Redis, options: Options) -> dict[str, list[Measurement]]:
    def warm_up_and_measure(server: Server) -> Measurement:
        measure(server, redis, replace(workload.load, requests=workload.load.requests // 10))
        return measure(server, redis, workload.load)

    with ExitStack() as running:
        servers: dict[str, Server] = {"heatsink": running.enter_context(Heatsink([redis]))}
        if workload.load.keyspace and workload.load.pipeline == 64:
            servers["heatsink, 100 rules"] = running.enter_context(Heatsink([redis], rules=RULES))
        if workload.floor:
            servers[f"floor ({workload.floor})"] = running.enter_context(
                Floor(workload.value_bytes, [redis] if workload.floor == "relay" else []))
        runs = in_turns(servers | start_peers(running, redis, options), options.rounds,
                        warm_up_and_measure)
    return runs


def report_cpu(workloads: list[Workload], options: Options) -> None:
    print("| Workload | Server | CPU per request, ns | heatsink's CPU / this | Requests/s "
          "| p99, ms | Reaching Redis |\n|---|---|--:|--:|--:|--:|--:|")
    with Redis() as redis:
        fill(redis)
        for workload in workloads:
            runs = compare(workload, redis, options)
            cpu = {name: [result.cpu_ns for result in run] for name, run in runs.items()}
            for name, run in runs.items():
                result = median_of(run)
                ratio = "" if name == "heatsink" else paired_ratio(cpu["heatsink"], cpu[name])
                print(f"| {workload.name if name == 'heatsink' else ''} | {name} "
                      f"| {result.cpu_ns:,.0f} | {ratio} "
                      f"| {result.requests_per_second:,.0f} | {result.p99_ms:.2f} "
                      f"| {result.backend_share:.3%} |", flush=True)
