"""Measures heatsink beside its peers and the socket floor; docs/benchmark.md has the method."""

import argparse
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from bench import (cache, costs, estates, fairness, fleet, instances, instructions, latency, mixes,
                   replicas, scale, senders, sharing, stalls, zipf)
from bench.contenders import LOAD_CORE, SERVER_CORE, Options
from bench.cost_loads import LOADS
from bench.cpu import WORKLOADS, report_cpu
from bench.storm_loads import STORMS
from bench.storms import ROUTES, report_storms
from harness.servers import Heatsink, exit_on_signals

REPORTS: dict[str, Callable[[Options], None]] = {
    "estates": estates.report_estates,
    "latency": latency.report_latency, "flood": latency.report_http_flood,
    "detection": scale.report_detection, "upkeep": scale.report_upkeep, "scale": scale.report_scale,
    "burst": cache.report_hot_key, "stock": cache.report_stock, "zipf": zipf.report_zipf,
    "invalidation": cache.report_invalidation, "fleet": fleet.report_fleet,
    "stalls": stalls.report_stalls, "instructions": instructions.report_instructions,
    "sharing": sharing.report_sharing, "replicas": replicas.report_replicas,
    "instances": instances.report_instances,
    "quotas": senders.report_senders,
    "costs/mget": costs.report_mget, "costs/cold": costs.report_cold}
SCENES: dict[str, Callable[[Options], None]] = {
    "fair/scenes": fairness.report_scenes, "fair/senders": fairness.report_senders,
    "fair/alone": fairness.report_floods, "fair/mixes": mixes.report_mixes}
IN_THE_README = ["key, -P 16", "keys, -P 16", "storms/", "burst"]


def program(text: str) -> Path:
    if not (os.path.isfile(text) and os.access(text, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return Path(text).absolute()


def route_list(text: str) -> list[str]:
    names = text.lower().split(",")
    if not set(names) <= set(ROUTES):
        raise argparse.ArgumentTypeError(f"choose among {','.join(ROUTES)}")
    return [route for route in ROUTES if route in names]


def seed_list(text: str) -> list[int]:
    seeds: list[int] = []
    for part in text.split(","):
        first, _, last = part.partition("-")
        seeds += range(int(first), int(last or first) + 1)
    return seeds


def make_parser() -> argparse.ArgumentParser:
    # scripts/bench looks for --heatsink in full, to skip the build.
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__, allow_abbrev=False)
    parser.add_argument("--only", metavar="TEXT", action="append",
                        help="run only what has this in its name; may be repeated. The names are "
                             "the CPU table's workloads, and "
                             + ", ".join([*(storm.name for storm in STORMS),
                                          *(load.name for load in LOADS), *SCENES, *REPORTS]))
    parser.add_argument("--quick", action="store_true",
                        help="only the README's figures, from fewer rounds: under five minutes")
    parser.add_argument("--rounds", type=int,
                        help="runs of each server (default 7, and 1 for storms/ and fair/)")
    parser.add_argument("--heatsink", metavar="BINARY", type=program,
                        help="measure this heatsink, and don't build one")
    parser.add_argument("--predixy", metavar="BINARY", type=program,
                        help="measure this Predixy too")
    parser.add_argument("--against", metavar="BINARY", type=program,
                        help="another build of heatsink, for instructions and fair/alone")
    parser.add_argument("--budget", metavar="FILE", type=Path,
                        help="fail if a count of instructions is above its number in this JSON")
    parser.add_argument("--seeds", metavar="LIST", type=seed_list, default=range(1, 21),
                        help="the mixes of fair/mixes, such as 3,40-60 (default 1-20)")
    storms = parser.add_argument_group(
        "storms", "--seconds and --delay apply to costs too, and --seconds to fair/.")
    storms.add_argument("--through", metavar="LIST", type=route_list,
                        help=f"run only some of {','.join(ROUTES)}")
    storms.add_argument("--seconds", type=float, default=1.5,
                        help="how long each run is measured (default 1.5)")
    storms.add_argument("--delay", metavar="MS", type=float, default=0,
                        help="add this to every round trip to Redis")
    storms.add_argument("--picture", metavar="FILE", type=Path,
                        help="write a chart of the storms here, as SVG")
    return parser


def main() -> None:
    parser = make_parser()
    given = parser.parse_args()

    def is_wanted(name: str) -> bool:
        return any(text in name for text in given.only or (IN_THE_README if given.quick else [""]))

    workloads = [workload for workload in WORKLOADS if is_wanted(workload.name)]
    storms = [storm for storm in STORMS if is_wanted(storm.name)]
    loads = [load for load in LOADS if is_wanted(load.name)]
    reports = [report for name, report in REPORTS.items() if is_wanted(name)]
    scenes = [report for name, report in SCENES.items() if is_wanted(name)]
    through = given.through or [route for route in ROUTES if route != "predixy" or given.predixy]
    no_rounds = given.rounds is not None and given.rounds < 1
    if no_rounds or not (workloads or storms or loads or scenes or reports):
        parser.error("that leaves nothing to run")
    if given.budget and not (given.budget.is_file() and is_wanted("instructions")):
        parser.error("--budget needs a file that exists, and the count of instructions")
    if SERVER_CORE == LOAD_CORE and given.only != ["instructions"]:
        parser.error("two cores are needed: one for the server, and one for the load")
    if "predixy" in through and not given.predixy:
        parser.error("--through predixy needs --predixy")
    if not 0 <= given.delay <= 100:
        parser.error("--delay must be from 0 to 100")
    if not 0.5 <= given.seconds <= 600:
        parser.error("--seconds must be from 0.5 to 600")
    if given.picture and not (storms and "limit" in through and given.picture.parent.is_dir()):
        parser.error("--picture needs a storm to draw, its limit, and a folder that exists")

    if given.heatsink:
        Heatsink.default_program = given.heatsink
    options = Options(given.predixy, given.rounds or (3 if given.quick else 7), given.against,
                      given.seconds, given.picture, through, given.delay, given.budget, given.seeds)
    if workloads:
        report_cpu(workloads, options)
    if storms:
        report_storms(storms, replace(options, rounds=given.rounds or 1))
    for report in scenes:
        report(replace(options, rounds=given.rounds or 1))
    if loads:
        costs.report_loads(loads, options)
    for report in reports:
        report(options)


if __name__ == "__main__":
    exit_on_signals(1)
    main()
