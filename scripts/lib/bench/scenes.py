"""Runs several kinds of client at once, directly and through heatsink."""

import random
import statistics
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bench.contenders import LOAD_CORE, SERVER_CORE, VALUE_BYTES, Options, in_turns
from bench.storm_loads import BUSY_SCRIPT, cost_ms
from bench.storms import WARM_UP_SECONDS, at_a_distance
from harness.servers import Heatsink, Redis, Server
from harness.streams import RANDOM, Command, Outcome, Stream, Traffic

SMALL_KEYS = 100_000
UNPACED = 10**7
GET: Command = ("GET", f"key:{RANDOM}")
SET: Command = ("SET", f"key:{RANDOM}", "x" * VALUE_BYTES)


@dataclass(frozen=True)
class Route:
    """The way from the clients to Redis. With no instances, it is direct."""

    instances: int = 0
    program: Path | None = None
    delay_ms: float = 0


DIRECT, THROUGH = Route(), Route(1)


class Shard:
    """A Redis on a core of its own, and commands that cost it what is asked."""

    def __init__(self, running: ExitStack) -> None:
        self.redis = running.enter_context(Redis())
        self.redis.pin(SERVER_CORE)
        self.stored: set[int] = set()
        # In the last run through heatsink, which shares that core with the load generators.
        self.load_core_busy = 0.0
        with self.redis.connect() as connection:
            connection.pipeline(("SET", f"key:{number:012}", "x" * VALUE_BYTES)
                                for number in range(SMALL_KEYS))
        self.sha = self.redis.call("SCRIPT", "LOAD", BUSY_SCRIPT)
        self.steps_per_ms = 10**6 / cost_ms(self.redis, [("EVALSHA", self.sha, 1, "spin", 10**6)])

    def cost_ms(self, stream: Stream) -> float:
        """Of one pipeline, on keys as varied as the stream's."""
        batches = [stream.sample(random.Random(number)) for number in range(20)]
        with self.redis.connect() as connection:
            before = self.redis.cpu_ns()
            for batch in batches:
                connection.pipeline(batch)
            return (self.redis.cpu_ns() - before) / len(batches) / 1e6

    def script(self, ms: float) -> Command:
        return ("EVALSHA", self.sha, 1, f"order:{RANDOM}", round(ms * self.steps_per_ms))

    def large_read(self, size: int, keys: int) -> Command:
        """Give its stream `keys` as its keyspace."""
        if size not in self.stored:
            self.stored.add(size)
            with self.redis.connect() as connection:
                connection.pipeline(("SETRANGE", f"{size}:{number:012}", size - 1, "x")
                                    for number in range(keys))
        return ("GET", f"{size}:{RANDOM}")

    def run(self, streams: Sequence[Stream], route: Route, seconds: float) -> list[Outcome]:
        """With several instances, the streams take them in turn."""
        with ExitStack() as running:
            backend = at_a_distance(running, self.redis, route.delay_ms)
            proxies: list[Server] = [
                running.enter_context(Heatsink([backend], program=route.program))
                for _ in range(route.instances)]
            for proxy in proxies:
                proxy.pin(LOAD_CORE)
            doors = proxies or [backend]
            outcomes = Traffic(running, [(doors[number % len(doors)], stream)
                                         for number, stream in enumerate(streams)],
                               WARM_UP_SECONDS, seconds, LOAD_CORE).outcomes()
            if proxies:
                cpu_seconds = (sum(proxy.cpu_ns() for proxy in proxies) / 1e9
                               + sum(outcome.cpu_seconds for outcome in outcomes))
                self.load_core_busy = cpu_seconds / (WARM_UP_SECONDS + seconds)
        return outcomes

    def compare(self, streams: Sequence[Stream], options: Options, base: Route = DIRECT,
                ours: Route = THROUGH) -> list[tuple[Outcome, Outcome]]:
        """Each stream's outcome by both routes: the median of the rounds, but all their errors."""
        runs = in_turns({"base": base, "ours": ours}, options.rounds,
                        lambda route: self.run(streams, route, options.seconds))
        return [(median_of(before), median_of(after))
                for before, after in zip(zip(*runs["base"]), zip(*runs["ours"]))]


def median_of(outcomes: Sequence[Outcome]) -> Outcome:
    return Outcome(statistics.median(each.per_second for each in outcomes),
                   statistics.median(each.p99_ms for each in outcomes),
                   sum(each.errors for each in outcomes),
                   statistics.median(each.cpu_seconds for each in outcomes))


def pool(connections: int, depth: int, command: Command, name: str = "",
         keyspace: int = SMALL_KEYS) -> Stream:
    """Each connection sends its next pipeline as soon as it has all replies to the last."""
    return Stream([command] * depth, UNPACED, keyspace, connections, name=name)


def lone_reader(name: str = "") -> Stream:
    return Stream([GET], 1000, SMALL_KEYS, pooled=False, early=True, name=name)
