"""Draws mixed workloads from seeds, and finds the client that fares worst through heatsink."""

import random
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from bench.contenders import Options
from bench.scenes import GET, SET, SMALL_KEYS, Shard, pool
from bench.storms import verdict
from harness.streams import Command, Outcome, Stream

MOST_ADDED_MS, LEAST_SHARE = 2.0, 0.5
# One round of a heavy client's connections takes Redis at most this, so that a run has many.
LONGEST_ROUND_MS = 100
LIGHT_SHARE = 0.02
LARGE_KEYS = 300


@dataclass(frozen=True)
class Kind:
    title: str
    commands: Sequence[Command]  # A pipeline takes them in turn.
    keyspace: int = SMALL_KEYS


@dataclass(frozen=True)
class Client:
    title: str
    stream: Stream
    cost_ms: float  # Of Redis's time, for one pipeline.

    @property
    def is_light(self) -> bool:
        return not self.stream.pooled


def kinds(shard: Shard) -> list[Kind]:
    return [Kind("`GET`", [GET]), Kind("`SET`", [SET]), Kind("`GET` and `SET`", [GET, SET]),
            *(Kind(f"{ms:g} ms script", [shard.script(ms)]) for ms in (0.02, 0.2, 2, 8)),
            *(Kind(f"{kb} KB `GET`", [shard.large_read(kb << 10, LARGE_KEYS)], LARGE_KEYS)
              for kb in (16, 1024))]


def draw_client(dice: random.Random, shard: Shard, name: str, is_light: bool) -> Client:
    """A light client takes 2% of the shard at most, in pipelines of under about 0.25 ms."""
    while True:
        # Light clients draw from the kinds that are cheap enough, by their places in the list.
        kind = dice.choice(kinds(shard)[:5] if is_light else kinds(shard))
        connections = dice.choice([1, 10] if is_light else [1, 2, 8, 50, 200])
        depth = dice.choice([1, 1, 10, 100] if is_light else [1, 1, 10, 100, 1000])
        # Judged by nominal costs, so that a seed gives the same mix on every machine.
        nominal_ms = depth * (float(kind.title.split()[0]) if "script" in kind.title
                              else int(kind.title.split()[0]) / 2000 if "KB" in kind.title
                              else 0.001)
        if nominal_ms <= 0.25 if is_light else nominal_ms * connections <= LONGEST_ROUND_MS:
            break
    stream = replace(pool(connections, depth, GET, name, kind.keyspace),
                     batch=[kind.commands[at % len(kind.commands)] for at in range(depth)])
    if is_light:
        stream = replace(stream, pooled=False, early=True,
                         per_second=min(500, round(1000 * LIGHT_SHARE / nominal_ms)))
    title = f"{connections} × {depth:,} {kind.title}" + (f" as `{name}`" if name else "")
    return Client(title, stream, shard.cost_ms(stream))


def draw_mix(seed: int, shard: Shard) -> list[Client]:
    dice = random.Random(seed)
    weights = [False] * dice.randint(1, 3) + [True] * 2
    return [draw_client(dice, shard, dice.choice(["", "abcde"[number]]), is_light)
            for number, is_light in enumerate(weights)]


def share_kept(client: Client, mix: Sequence[Client], direct: Outcome, ours: Outcome) -> float:
    """Its rate, over the lesser of its direct rate and its even share of the shard."""
    connections: Counter[str] = Counter()
    for heavy in mix:
        if not heavy.is_light:
            connections[heavy.stream.name] += heavy.stream.connections
    share = client.stream.connections / connections[client.stream.name] / len(connections)
    return ours.per_second / min(direct.per_second, share * 1000 / client.cost_ms)


def print_mix(seed: int, shard: Shard, options: Options) -> bool:
    mix = draw_mix(seed, shard)
    results = list(zip(mix, shard.compare([client.stream for client in mix], options)))
    light, (direct, ours) = max((result for result in results if result[0].is_light),
                                key=lambda result: result[1][1].p99_ms - result[1][0].p99_ms)
    shares = {client.title: share_kept(client, mix, *pair)
              for client, pair in results if not client.is_light}
    met = {"p99": ours.p99_ms <= direct.p99_ms + MOST_ADDED_MS,
           "share": min(shares.values()) >= LEAST_SHARE,
           "errors": not any(pair[1].errors for _, pair in results)}
    heavy = "; ".join(f"{title}: {share:.2f}" for title, share in shares.items())
    print(f"| {seed} | {heavy} | {light.title} | {direct.p99_ms:.1f} | {ours.p99_ms:.1f} "
          f"| {shard.load_core_busy:.0%} | {verdict(met)} |", flush=True)
    return all(met.values())


def report_mixes(options: Options) -> None:
    print("\n| Seed | Heavy clients, and their shares | The light client that fares worst "
          "| Its p99 direct, ms | Through heatsink | heatsink's core | Targets |\n"
          "|--:|---|---|--:|--:|--:|---|")
    with ExitStack() as running:
        shard = Shard(running)
        met = [print_mix(seed, shard, options) for seed in options.seeds]
    print(f"\n{sum(met)} of {len(met)} mixes met every target.")
