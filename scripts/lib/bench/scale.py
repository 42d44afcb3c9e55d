"""How the cost of a request grows with size, and what detection and upkeep add to it."""

import os
import re
import shutil
import statistics
import subprocess
from contextlib import ExitStack
from dataclasses import replace

from bench.contenders import (COLD, KEYS, LOAD_CORE, SERVER_CORE, Load, Options, fill, finish_load,
                              in_turns, measure, start_load)
from harness.resp import encode
from harness.servers import BUILD, ROOT, Heatsink, Redis

# The digits come first: ketama places keys that differ only at their end together.
USUAL = Load(("GET", "__rand_int__:key"), 1_280_000, 64, 1_000_000)
LONG_KEY = ("GET", "__rand_int__:" + "k" * 1011)
SIZES = [
    ("50 clients, 3 shards, 16-byte keys, a million of them, -P 64", 3, USUAL),
    ("500 clients", 3, replace(USUAL, clients=500)),
    ("30 shards", 30, USUAL),
    ("1 KB keys", 3, replace(USUAL, command=LONG_KEY)),
    ("ten million keys", 3, replace(USUAL, keyspace=10_000_000)),
    ("-P 640", 3, replace(USUAL, pipeline=640)),
    ("all of these", 30, Load(LONG_KEY, 1_280_000, 640, 10_000_000, 500)),
]
LOOK_UP = "cache().look_up(access, naming.id_of(access), now)"


def report_scale(options: Options) -> None:
    runs: dict[str, list[float]] = {name: [] for name, _, _ in SIZES}
    with ExitStack() as running:
        shards = [running.enter_context(Redis()) for _ in range(30)]
        for shard in shards:
            shard.pin(LOAD_CORE)
        for name, shard_count, load in SIZES * options.rounds:
            with Heatsink(shards[:shard_count]) as proxy:
                runs[name].append(measure(proxy, shards[0], load).cpu_ns)
    print("\n| Size | CPU per request, ns | Against the usual | Its bytes against the usual |\n"
          "|---|--:|--:|--:|")
    usual = statistics.median(runs[SIZES[0][0]])
    for name, _, load in SIZES:
        cost = statistics.median(runs[name])
        print(f"| {name} | {cost:,.0f} | {cost / usual:.2f} "
              f"| {len(encode(*load.command)) / len(encode(*USUAL.command)):.0f} |")


def report_detection(options: Options) -> None:
    """No setting turns detection off, so this builds a copy that never asks the cache."""
    blind = BUILD / "blind"
    for folder in ["src", "include", "scripts"]:
        shutil.copytree(ROOT / folder, blind / folder, dirs_exist_ok=True)
    shutil.copy(ROOT / "CMakeLists.txt", blind)
    path = blind / "include/heatsink/proxy/data/data_path.h"
    if LOOK_UP not in path.read_text():
        raise RuntimeError("the look-up in data_path.h has been reworded")
    path.write_text(path.read_text().replace(LOOK_UP, "(void(naming), hot::Decision())"))
    for step in [["-B", "build"], ["--build", "build", "--parallel", "2", "--target", "heatsink"]]:
        subprocess.run(["cmake", *step], cwd=blind, check=True, stdout=subprocess.DEVNULL)

    print("\n| 100,000 cold keys | CPU with detection / without |\n|---|--:|")
    with (Redis() as redis, Heatsink([redis]) as seeing,
          Heatsink([redis], program=blind / "build/heatsink") as unseeing):
        fill(redis)
        for load in [Load(COLD, 40_000, 1, KEYS), Load(COLD, 320_000, 16, KEYS),
                     Load(COLD, 640_000, 64, KEYS)]:
            runs = in_turns({"with": seeing, "without": unseeing}, 4 * options.rounds,
                            lambda server: measure(server, redis, load).cpu_ns)
            ratio = statistics.median(a / b for a, b in zip(runs["with"], runs["without"]))
            print(f"| -P {load.pipeline} | {ratio:.3f} |", flush=True)


def report_upkeep(_: Options) -> None:
    with (Redis() as redis,
          Heatsink([redis], cache_count=10_000, min_qps=5, expire_ms=5000) as proxy):
        fill(redis)
        redis.pin(LOAD_CORE)
        proxy.pin(LOAD_CORE)
        os.sched_setaffinity(proxy.process.pid, {SERVER_CORE})  # The reactor has it to itself.
        finish_load(start_load(proxy, Load(COLD, 30_000_000, 64, 12_000)))
        cache = proxy.get("/stats")["cache"]
        buckets = [(float(bound), int(count)) for bound, count in re.findall(
            r'upkeep_seconds_bucket{le="(.*)"} (\d+)', proxy.text("/metrics"))]
    steps = buckets[-1][1]
    p99_ms = 1000 * next(bound for bound, count in buckets if count >= 0.99 * steps)
    print(f"\nWith {cache['entries']:,} cached of {cache['hot_commands']:,} hot commands: of "
          f"{steps:,} steps of upkeep, 99% took under {p99_ms:.2f} ms, and "
          f"{steps - dict(buckets)[0.001024]} took over 1.02 ms.")
