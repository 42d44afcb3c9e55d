"""What a storm of costly commands does to a bystander on the same shard, and to itself."""

import statistics
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from bench import picture
from bench.contenders import (LOAD_CORE, SERVER_CORE, VALUE_BYTES, Delay, Options, Predixy,
                              in_turns)
from bench.storm_loads import Storm, cost_ms
from harness.resp import ReplyError
from harness.servers import Heatsink, Redis, Server, Twemproxy
from harness.streams import RANDOM, Stream, Traffic, sleep_until

WARM_UP_SECONDS = 0.5
MOST_TIMES_LIMIT, ALWAYS_ENOUGH_MS, LEAST_THROUGHPUT = 2.0, 2.5, 0.8
# Beyond this share of its core, the generator may be what holds a storm back.
MOST_GENERATOR_CPU = 0.5
BYSTANDER = Stream([("GET", f"key:{RANDOM}")], 1000, keyspace=1000, pooled=False, early=True)
# The ways from the clients to Redis, by their names in --through.
ROUTES = {"limit": "Redis, one connection", "direct": "Redis direct", "twemproxy": "twemproxy",
          "predixy": "Predixy", "heatsink": "heatsink"}


@dataclass(frozen=True)
class Result:
    p99_ms: float  # The bystander's.
    rates: Sequence[float]  # Each pool's costly commands a second.
    errors: int  # Everyone's.
    redis_cpu: float
    generator_cpu: float


def accepts(server: Server, pools: Sequence[Stream]) -> bool:
    try:
        with server.connect() as client:
            return not any(isinstance(reply, ReplyError)
                           for pool in pools for reply in client.pipeline(pool.sample()))
    except ConnectionError:
        return False


def at_a_distance(running: ExitStack, redis: Redis, delay_ms: float) -> Server:
    if not delay_ms:
        return redis
    relay = running.enter_context(Delay(redis, round(1000 * delay_ms)))
    relay.pin(LOAD_CORE)
    return relay


def start_proxy(route: str, backend: Server, options: Options) -> Server:
    if route == "predixy" and options.predixy:
        return Predixy(options.predixy, [backend])
    return Twemproxy([f"{backend.address}:1"]) if route == "twemproxy" else Heatsink([backend])


def run(storm: Storm, pools: Sequence[Stream], route: str, redis: Redis,
        options: Options) -> Result | None:
    """Gives None if a peer doesn't support the storm's commands."""
    seconds = options.seconds
    if route == "limit":
        pools = [replace(pools[0], connections=1)]
    with ExitStack() as running:
        server = at_a_distance(running, redis, options.delay_ms or storm.delay_ms)
        if route not in ("limit", "direct"):
            # The proxy is a new one, so heatsink has only the warm-up in which to learn the cost.
            server = running.enter_context(start_proxy(route, server, options))
            server.pin(LOAD_CORE)
            if route != "heatsink" and not accepts(server, pools):
                return None
        traffic = Traffic(running, [(server, each) for each in [BYSTANDER, *pools, *storm.beside]],
                          WARM_UP_SECONDS, seconds, LOAD_CORE)
        sleep_until(traffic.count_from)
        before = redis.cpu_ns()
        sleep_until(traffic.stop)
        redis_cpu = (redis.cpu_ns() - before) / 1e9 / seconds
        outcomes = traffic.outcomes()
    return Result(outcomes[0].p99_ms,
                  [storm.depth * outcome.per_second for outcome in outcomes[1:1 + len(pools)]],
                  sum(outcome.errors for outcome in outcomes), redis_cpu,
                  sum(outcome.cpu_seconds for outcome in outcomes) / (WARM_UP_SECONDS + seconds))


def summarize(runs: Sequence[Result | None]) -> Result | None:
    """The median of each figure, but the sum of the errors."""
    if not (results := [result for result in runs if result]):
        return None
    return Result(statistics.median(result.p99_ms for result in results),
                  [statistics.median(pool) for pool in zip(*(result.rates for result in results))],
                  sum(result.errors for result in results),
                  statistics.median(result.redis_cpu for result in results),
                  statistics.median(result.generator_cpu for result in results))


def verdict(met: Mapping[str, bool | None]) -> str:
    """Each target is met, missed, or None if what it compares with was not run."""
    missed = ", ".join(name for name, is_met in met.items() if is_met is False)
    unjudged = ", ".join(name for name, is_met in met.items() if is_met is None)
    judged = f"missed: {missed}" if missed else "met"
    return f"{judged}; not judged: {unjudged}" if unjudged else judged


def judge(result: Result, limit: Result | None, direct: Result | None) -> str:
    return verdict({
        "p99": (result.p99_ms <= max(MOST_TIMES_LIMIT * limit.p99_ms, ALWAYS_ENOUGH_MS)
                if limit else None),
        # Two storms share the shard if each keeps that much of an equal part.
        "throughput": (min(result.rates) >= LEAST_THROUGHPUT * statistics.mean(direct.rates)
                       if direct else None),
        "errors": result.errors == 0})


def cells(route: str, results: Mapping[str, Result | None]) -> list[str]:
    result, limit, direct = results[route], results.get("limit"), results.get("direct")
    if not result:
        return ["not supported", *[""] * 6]
    note = judge(result, limit, direct) if route == "heatsink" else ""
    if result.generator_cpu > MOST_GENERATOR_CPU:
        note += f" (the generator took {result.generator_cpu:.0%} of its core)"
    return [f"{result.p99_ms:.1f}", f"{result.p99_ms / limit.p99_ms:.1f}" if limit else "",
            " + ".join(f"{rate:,.0f}" for rate in result.rates),
            f"{sum(result.rates) / sum(direct.rates):.0%}" if direct else "", f"{result.errors:,}",
            f"{result.redis_cpu:.0%}", note.strip()]


def measure(storm: Storm, options: Options) -> dict[str, Result | None]:
    with Redis() as redis:
        redis.pin(SERVER_CORE)
        redis.call("MSET", *(arg for number in range(BYSTANDER.keyspace)
                             for arg in (f"key:{number:012}", "x" * VALUE_BYTES)))
        pools = [make(redis) for make in storm.makers]
        costs = " and ".join(f"{cost_ms(redis, pool.sample()) / storm.depth:.1f}" for pool in pools)
        runs = in_turns({route: route for route in options.through}, options.rounds,
                        lambda route: run(storm, pools, route, redis, options))
    results = {route: summarize(rounds) for route, rounds in runs.items()}
    for number, route in enumerate(results):
        row = ["" if number else f"{storm.title} ({costs} ms)", ROUTES[route]]
        print(f"| {' | '.join(row + cells(route, results))} |", flush=True)
    return results


def report_storms(storms: Sequence[Storm], options: Options) -> None:
    print("\n| Storm, and its cost to Redis | Through | Bystander's p99, ms | Times the limit "
          "| Storm's commands/s | Of direct | Errors | Redis's CPU | Targets |\n"
          "|---|---|--:|--:|--:|--:|--:|--:|---|")
    p99s = {storm.title: {ROUTES[route]: result.p99_ms if result else None
                          for route, result in measure(storm, options).items()}
            for storm in storms}
    if options.picture:
        options.picture.write_text(picture.draw(p99s, ROUTES["limit"]))
