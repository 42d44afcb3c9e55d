"""Set scenes in which a proxy can do worse than none. mixes.py draws scenes at random."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from bench.contenders import Options
from bench.scenes import SET, THROUGH, Route, Shard, lone_reader, pool
from bench.storm_loads import MEGABYTE
from bench.storms import verdict
from harness.streams import Outcome, Stream

LEAST_FOR_THE_OTHER = 1 / 3
LARGE_KEYS = 2000
Pair = tuple[Outcome, Outcome]


@dataclass(frozen=True)
class Scene:
    title: str
    judged: Stream
    other: Stream
    most_p99: float | None = None  # Each is a multiple of the direct figure.
    least_rate: float | None = None


def scenes(shard: Shard) -> Iterator[Scene]:
    yield Scene("A lone reader, beside 16 connections that pipeline 2,000 `SET`s",
                lone_reader(), pool(16, 2000, SET), most_p99=0.1)
    yield Scene("A pipeline of 300 scripts of 70 µs, beside two connections of 8 ms scripts",
                pool(1, 300, shard.script(0.07)), pool(2, 1, shard.script(8)), least_rate=1 / 1.3)
    yield Scene("50 connections of 0.5 ms scripts, beside 20 that pipeline 500 `SET`s",
                pool(50, 1, shard.script(0.5)), pool(20, 500, SET), least_rate=0.5)
    yield Scene("A lone reader, beside 50 connections that read any of 2,000 values of 1 MB",
                lone_reader(), pool(50, 1, shard.large_read(MEGABYTE, LARGE_KEYS), "", LARGE_KEYS),
                most_p99=0.1)


def rate_kept(pair: Pair) -> float:
    return pair[1].per_second / pair[0].per_second


def has_no_errors(pairs: Sequence[Pair]) -> bool:
    return not any(ours.errors for _, ours in pairs)


def p99s(pair: Pair) -> str:
    direct, ours = pair
    return f"p99 {ours.p99_ms:.1f} ms, {ours.p99_ms / direct.p99_ms:.2f} of {direct.p99_ms:.1f} ms"


def print_scene(shard: Shard, scene: Scene, is_named: bool, options: Options) -> None:
    streams = [replace(stream, name=name * is_named)
               for stream, name in [(scene.judged, "judged"), (scene.other, "other")]]
    judged, other = pairs = shard.compare(streams, options)
    met = {"the other's rate": rate_kept(other) >= LEAST_FOR_THE_OTHER,
           "errors": has_no_errors(pairs)}
    if scene.most_p99:
        figure, target = p99s(judged), f"at most {scene.most_p99}"
        met["p99"] = judged[1].p99_ms <= scene.most_p99 * judged[0].p99_ms
    else:
        figure, target = f"rate {rate_kept(judged):.2f}", f"at least {scene.least_rate:.2f}"
        met["rate"] = rate_kept(judged) >= (scene.least_rate or 0)
    print(f"| {'The same, with a name each' if is_named else scene.title} | {figure} | {target} "
          f"| {rate_kept(other):.2f} | {verdict(met)} |", flush=True)


def report_scenes(options: Options) -> None:
    print("\n| Load | The first, over direct | Target | The other's rate, over direct | Targets |\n"
          "|---|---|---|--:|---|")
    with ExitStack() as running:
        shard = Shard(running)
        for scene in scenes(shard):
            for is_named in (False, True):
                print_scene(shard, scene, is_named, options)


def report_senders(options: Options) -> None:
    print("\n| Load | Direct | Through heatsink |\n|---|---|---|")
    with ExitStack() as running:
        shard = Shard(running)
        script = shard.script(0.5)

        def print_shares(title: str, streams: Sequence[Stream]) -> None:
            shares = [" to ".join(f"{each.per_second / sum(one.per_second for one in route):.0%}"
                                  for each in route)
                      for route in zip(*shard.compare(streams, options))]
            print(f"| {title} | {' | '.join(shares)} |", flush=True)

        print_shares("Shares of two senders of 0.5 ms scripts, with 4 and 200 connections",
                     [pool(4, 1, script, "few"), pool(200, 1, script, "many")])
        print_shares("The same, if each pipelines 50 `SET`s, with 40 and 400 connections",
                     [pool(40, 50, SET, "few"), pool(400, 50, SET, "many")])
        deep = pool(4, 20, script)
        shares = [f"{one.per_second / (one.per_second + 20 * other.per_second):.0%}"
                  for one, other in zip(*shard.compare([pool(4, 1, script), deep], options))]
        print("| Share of four unnamed connections of those scripts, beside four that pipeline 20 "
              f"| {' | '.join(shares)} |", flush=True)

        storm = [pool(13, 1, shard.script(1.5))] * 4
        direct, ours = shard.compare([lone_reader(), *storm], options, ours=Route(4))[0]
        print("| A bystander's p99, while 1.5 ms scripts storm one shard through four instances "
              f"| {direct.p99_ms:.1f} ms | {ours.p99_ms:.1f} ms |", flush=True)


def report_floods(options: Options) -> None:
    other = options.against.name if options.against else "direct"
    print(f"\n| A flood that is alone | Redis is away by | `SET`s a second | Over {other} |\n"
          "|---|--:|--:|--:|")
    with ExitStack() as running:
        shard = Shard(running)
        for connections, depth in [(16, 2000), (1, 2000), (50, 64), (200, 1)]:
            for delay_ms in (0, 1):
                pair, = shard.compare([pool(connections, depth, SET)], options,
                                      Route(int(bool(options.against)), options.against, delay_ms),
                                      replace(THROUGH, delay_ms=delay_ms))
                print(f"| {connections} × {depth:,} | {delay_ms} ms "
                      f"| {depth * pair[1].per_second:,.0f} | {rate_kept(pair):.2f} |", flush=True)
