"""What /senders says of a mixed load, against the truth, and how exactly a quota paces."""

import time
from contextlib import ExitStack
from typing import Any

from bench.contenders import Options
from harness.servers import Heatsink, Redis
from harness.streams import RANDOM, Stream, Traffic, sleep_until

DEPTH = 100
VALUE_BYTES = 30_000
SCRIPT = "local n = 0 for i = 1, 100000 do n = n + i end return n"
FLOOD = Stream([("SET", f"batch:{RANDOM}", "v")] * DEPTH, 100_000, 100_000, 8, name="etl")
LIGHT = Stream([("GET", f"user:{RANDOM}:cart")], 1000, connections=1, pooled=False, name="web")
IMAGES = Stream([("GETRANGE", f"image:{RANDOM}", 0, -1)], 200, 1000, 4, name="images")
SCRIPTS = Stream([("EVAL", SCRIPT, 1, f"report:{RANDOM}")], 100, connections=4, name="report")


def report_figures() -> None:
    with Redis() as redis, Heatsink([redis]) as proxy, ExitStack() as running:
        running.enter_context(redis.connect()).pipeline(
            ("SET", f"image:{n:012}", "x" * VALUE_BYTES) for n in range(IMAGES.keyspace))
        time.sleep(1)
        streams = [(proxy, each) for each in (FLOOD, LIGHT, IMAGES, SCRIPTS)]
        traffic = Traffic(running, streams, 0, 2)
        sleep_until(traffic.stop)
        shown = proxy.get("/senders")
        flood, light, images, _ = (outcome.per_second for outcome in traffic.outcomes())
        script_percent = redis.command_stats()[1]["eval"] / 2e4

    def find(name: str, field: str, text: str) -> Any:
        return next(row for row in shown[name] if row[field] == text)

    print("\n| After 2 s | Measure | True | Its sender's, over that | Its prefix's |")
    print("|---|---|--:|--:|--:|")
    for title, client, prefix, measure, true in [
            ("A flood of SETs", "etl", "batch:", "qps", flood * DEPTH),
            ("A light reader", "web", "user:", "qps", light),
            ("Values of 30 KB", "images", "image:", "bytes_per_second", images * VALUE_BYTES),
            ("A script", "report", "report:", "busy_percent", script_percent)]:
        print(f"| {title} | {measure} | {true:,.0f} "
              f"| {find('senders', 'client', client)[measure] / true:.2f} "
              f"| {find('prefixes', 'prefix', prefix)[measure] / true:.2f} |", flush=True)


def report_pacing() -> None:
    print("\n| The flood's limit_qps | Its SETs a second | Errors | A light reader's p99, ms |")
    print("|--:|--:|--:|--:|")
    for limit in (None, 100_000, 20_000, 2000):
        quotas = [{"client": "etl", "limit_qps": limit}] if limit else []
        with Redis() as redis, Heatsink([redis], quotas=quotas) as proxy, ExitStack() as running:
            traffic = Traffic(running, [(proxy, FLOOD), (proxy, LIGHT)], 1, 3)
            sleep_until(traffic.count_from)
            began, before = time.monotonic(), redis.calls("set")
            sleep_until(traffic.stop)
            rate = (redis.calls("set") - before) / (time.monotonic() - began)
            flood, light = traffic.outcomes()
        print(f"| {f'{limit:,}' if limit else 'None'} | {rate:,.0f} "
              f"| {flood.errors + light.errors} | {light.p99_ms:.1f} |", flush=True)


def report_senders(_: Options) -> None:
    report_figures()
    report_pacing()
