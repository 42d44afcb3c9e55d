"""p99 at a set load: beside the peers, and under an HTTP flood."""

import statistics
import subprocess
from contextlib import ExitStack

from bench.contenders import (COLD, KEYS, LOAD_CORE, SERVER_CORE, Options, fill, in_turns,
                              start_peers)
from bench.ratios import paired_ratio
from harness.servers import Heatsink, Redis, Server
from harness.streams import Stream, Traffic

WARM_UP_SECONDS, SECONDS = 0.25, 1


def p99_of(server: Server, redis: Redis, per_second: int, depth: int = 1) -> float:
    redis.pin(LOAD_CORE)
    server.pin(SERVER_CORE)
    reads = Stream([COLD] * depth, per_second // depth, keyspace=KEYS, pooled=False)
    with ExitStack() as running:
        traffic = Traffic(running, [(server, reads)], WARM_UP_SECONDS, SECONDS, LOAD_CORE)
        outcome, = traffic.outcomes()
    return outcome.p99_ms


def report_latency(options: Options) -> None:
    with Redis() as redis, ExitStack() as running:
        fill(redis)
        servers = start_peers(running, redis, options)
        peer = next(iter(servers))
        servers["heatsink"] = running.enter_context(Heatsink([redis]))
        print(f"\n| Offered, cold keys | {' | '.join(servers)} | heatsink / {peer} |\n"
              f"|---|{'--:|' * (len(servers) + 1)}")
        for rate, depth in [(5_000, 1), (40_000, 16)]:
            runs = in_turns(servers, 3 * options.rounds,
                            lambda server: p99_of(server, redis, rate, depth))
            print(f"| {rate:,} a second, {depth} at a time | "
                  + " | ".join(f"{statistics.median(run):.2f}" for run in runs.values())
                  + f" | {paired_ratio(runs['heatsink'], runs[peer])} |", flush=True)


def report_http_flood(options: Options) -> None:
    quiet, flooded = [], []
    with Redis() as redis, Heatsink([redis]) as proxy:
        fill(redis)
        for _ in range(options.rounds):
            quiet.append(p99_of(proxy, redis, 5000))
            # It yields as a client on another machine would: only heatsink's own work competes.
            flood = subprocess.Popen(
                ["chrt", "--idle", "0", "taskset", "-c", str(SERVER_CORE), "curl", "--parallel",
                 "--no-progress-meter", "--noproxy", "*", proxy.url("/metrics#[1-99999]")],
                stdout=subprocess.DEVNULL)
            try:
                flooded.append(p99_of(proxy, redis, 5000))
            finally:
                flood.kill()
                flood.wait()
    print(f"\np99 at 5,000 a second: {statistics.median(quiet):.2f} ms, and "
          f"{statistics.median(flooded):.2f} ms while /metrics is flooded.")
