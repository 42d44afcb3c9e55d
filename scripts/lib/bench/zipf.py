"""Traffic that is shaped like real caches': what it costs Redis and the proxy, by each setting."""

import os
import random
import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from bench.cache import RATE, offer
from bench.contenders import LOAD_CORE, SERVER_CORE, Options, Predixy, in_turns
from harness.resp import encode
from harness.servers import Heatsink, Redis, Server, Twemproxy

ZIPF_KEYS = 100_000
WARM_UP_SECONDS, SECONDS = 2, 3
SETTINGS: list[dict[str, object]] = [
    {}, {"min_qps": 100},
    {"min_qps": 10, "expire_ms": 5000, "cache_count": 10_000},
    {"min_qps": 10, "expire_ms": 1000, "cache_count": 10_000, "consistency": "eventual"}]


@dataclass(frozen=True)
class Cluster:
    """The shape of one of the cache clusters whose traces Twitter published."""
    alpha: float
    value_bytes: int
    writes: float


CLUSTERS = [Cluster(1.21, 273, 0.07), Cluster(2.10, 37, 0.03), Cluster(0.30, 1024, 0.80)]


def zipf_requests(cluster: Cluster) -> list[bytes]:
    chance = random.Random(1)
    value = "x" * cluster.value_bytes
    ranks = range(1, ZIPF_KEYS + 1)
    keys = chance.choices(ranks, [rank ** -cluster.alpha for rank in ranks],
                          k=RATE * (WARM_UP_SECONDS + SECONDS))
    # Ketama's hash places keys that differ only in their last bytes together; real keys vary more.
    names = (f"{key * 7919 % 1_000_003}:item" for key in keys)
    return [encode("SET", name, value) if chance.random() < cluster.writes else encode("GET", name)
            for name in names]


def start_shards(running: ExitStack, cluster: Cluster) -> list[Redis]:
    """Each has every key, so it doesn't matter where a proxy looks."""
    shards = [running.enter_context(Redis()) for _ in range(3)]
    for shard in shards:
        shard.call("EVAL", "for n = 1, ARGV[1] do "
                   "redis.call('SET', n * 7919 % 1000003 .. ':item', ARGV[2]) end",
                   0, ZIPF_KEYS, "x" * cluster.value_bytes)
        shard.pin(LOAD_CORE)
    return shards


def heatsink(shards: Sequence[Redis], settings: Any) -> Server:
    return Heatsink([{"address": shard.address, "name": f"s{n}"}
                     for n, shard in enumerate(shards)], **settings)


def measure(start: Callable[[], Server], shards: Sequence[Redis], twins: Sequence[Redis],
            requests: Sequence[bytes]) -> list[float]:
    """Gives the figures of a row. A heatsink that caches nothing takes the same requests in the
    same seconds, on `twins`, so the machine's drift cancels out of the ratios."""
    def totals() -> list[int]:
        return [sum(shard.calls() for shard in shards), sum(shard.cpu_ns() for shard in shards),
                sum(twin.cpu_ns() for twin in twins), proxy.cpu_ns(), plain.cpu_ns()]

    with start() as proxy, heatsink(twins, {"cache_count": 0}) as plain:
        proxy.pin(SERVER_CORE)
        plain.pin(SERVER_CORE)
        offer([proxy, plain], requests[:RATE * WARM_UP_SECONDS], RATE)
        before = totals()
        reached = offer([proxy, plain], requests[RATE * WARM_UP_SECONDS:], RATE)
        commands, redis_ns, twins_ns, proxy_ns, plain_ns = (
            (now - then) / (RATE * SECONDS) for now, then in zip(totals(), before))
    return [reached, commands, redis_ns, redis_ns / twins_ns, proxy_ns, proxy_ns / plain_ns]


def contenders(shards: Sequence[Redis], options: Options) -> dict[str, Callable[[], Server]]:
    found: dict[str, Callable[[], Server]] = {
        ", ".join(["heatsink", *(f"{name} {value}" for name, value in settings.items())]):
        partial(heatsink, shards, settings) for settings in SETTINGS}
    if options.predixy:
        found["Predixy"] = partial(Predixy, options.predixy, shards)
    found["twemproxy"] = lambda: Twemproxy([f"{shard.address}:1 s{n}"
                                            for n, shard in enumerate(shards)])
    return found


def report_zipf(options: Options) -> None:
    print("\n| Zipf α, value, writes | Through | Requests/s | Redis's commands / requests "
          "| Redis's CPU, ns | Over uncached | The proxy's CPU, ns | Over uncached |\n"
          "|---|---|--:|--:|--:|--:|--:|--:|")
    cores = os.sched_getaffinity(0)
    for cluster in CLUSTERS:
        requests = zipf_requests(cluster)
        title = f"{cluster.alpha:.2f}, {cluster.value_bytes} B, {cluster.writes:.0%}"
        with ExitStack() as running:
            shards, twins = start_shards(running, cluster), start_shards(running, cluster)
            os.sched_setaffinity(0, {SERVER_CORE})
            running.callback(os.sched_setaffinity, 0, cores)
            runs = in_turns(contenders(shards, options), options.rounds,
                            lambda start: measure(start, shards, twins, requests))
        for name, run in runs.items():
            print("| {} | {} | {:,.0f} | {:.1%} | {:,.0f} | {:.2f} | {:,.0f} | {:.2f} |".format(
                title, name, *map(statistics.median, zip(*run))), flush=True)
            title = ""
