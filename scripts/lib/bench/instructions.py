"""User-space instructions per request. Unlike CPU time, they repeat on a busy machine."""

import json
import math
import random
import subprocess
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bench.contenders import KEYS, REPLY_BYTES, VALUE_BYTES, Options, fill
from harness.resp import Connection, encode
from harness.servers import Heatsink, Redis

DEPTH = 64
MGET_KEYS = 20
ATTEMPTS = 6


class CountedHeatsink(Heatsink):
    """A heatsink that runs under callgrind."""

    def start(self) -> None:
        self.vgdb_prefix = f"--vgdb-prefix={self.folder}/vgdb"
        self.command = ["valgrind", "--tool=callgrind", "--callgrind-out-file=counts",
                        self.vgdb_prefix, *self.command]
        super().start()

    def count_instructions(self, work: Callable[[], object]) -> int:
        """Those that all its threads run during `work`. Call it once for each process."""
        vgdb = ["vgdb", self.vgdb_prefix, f"--pid={self.process.pid}"]
        subprocess.run([*vgdb, "zero"], check=True, capture_output=True)
        work()
        subprocess.run([*vgdb, "dump"], check=True, capture_output=True)
        return int((self.folder / "counts.1").read_text().split("\ntotals:")[1].split()[0])


@dataclass(frozen=True)
class Case:
    name: str
    requests: Sequence[bytes]
    reply_bytes: int
    keys_at_redis: float  # How many keys each request must read or write there.
    shards: int = 1
    consistency: str = "coherent"


def cases() -> list[Case]:
    keys = [f"key:{number:012}" for number in range(KEYS)]
    random.Random(1).shuffle(keys)
    return [
        Case("A hit", [encode("GET", "hot")] * KEYS, REPLY_BYTES, 0),
        Case("A cold GET", [encode("GET", key) for key in keys], REPLY_BYTES, 1),
        Case("A cold SET", [encode("SET", key, "x" * VALUE_BYTES) for key in keys],
             len("+OK\r\n"), 1),
        Case(f"A cold MGET of {MGET_KEYS} keys, on three shards",
             [encode("MGET", *keys[at:at + MGET_KEYS]) for at in range(0, KEYS, MGET_KEYS)],
             len(f"*{MGET_KEYS}\r\n") + MGET_KEYS * REPLY_BYTES, MGET_KEYS, 3),
        Case("A shared read", [encode("GET", "hot")] * KEYS, REPLY_BYTES, 1 / DEPTH, 1,
             "linearizable")]


def send_in_step(client: Connection, batches: Sequence[bytes], reply_bytes: int) -> None:
    """One batch at a time, so that the proxy's turns are the same size in every run."""
    for batch in batches:
        client.write(batch)
        if b"-" in (replies := client.reader.read(DEPTH * reply_bytes)) or not replies:
            raise RuntimeError(f"not the replies that were expected: {replies[:200]!r}")


def keys_served(shards: Sequence[Redis]) -> int:
    return sum(int(shard.info("stats")["keyspace_hits"]) + shard.calls("set") for shard in shards)


def instructions_per_request(program: Path, case: Case, shards: Sequence[Redis]) -> float:
    batches = [b"".join(case.requests[at:at + DEPTH])
               for at in range(0, len(case.requests) - DEPTH + 1, DEPTH)]
    requests = DEPTH * len(batches)
    # With names, the keys fall on the same shards whichever ports those were given.
    backends = [{"address": shard.address, "name": f"s{n}"} for n, shard in enumerate(shards)]
    with (CountedHeatsink(backends, program=program, consistency=case.consistency) as proxy,
          proxy.connect() as client):
        send_in_step(client, batches[:len(batches) // 5], case.reply_bytes)
        before = keys_served(shards)
        total = proxy.count_instructions(lambda: send_in_step(client, batches, case.reply_bytes))
    served = (keys_served(shards) - before) / requests
    if abs(served - case.keys_at_redis) > 0.005:
        raise RuntimeError(f"{case.name}: Redis served {served:.3f} keys for each request, "
                           f"not {case.keys_at_redis}")
    return total / requests


def count_within(limit: float, case: Case, shards: Sequence[Redis]) -> int:
    """Timers run more often for each request on a busy machine, so a high count is taken again."""
    counts: list[int] = []
    while not counts or (counts[-1] > limit and len(counts) < ATTEMPTS):
        counts.append(round(instructions_per_request(Heatsink.default_program, case, shards)))
    return min(counts)


def report_instructions(options: Options) -> None:
    budget: dict[str, int] = json.loads(options.budget.read_text()) if options.budget else {}
    if unknown := set(budget) - {case.name for case in cases()}:
        raise SystemExit(f"{options.budget} names no known case in {sorted(unknown)}")
    overruns = []
    print(f"\n| Instructions per request, {DEPTH} to a pipeline | heatsink |"
          + (f" {options.against.name} | Ratio |\n|---|--:|--:|--:|" if options.against
             else "\n|---|--:|"))
    with ExitStack() as running:
        shards = [running.enter_context(Redis()) for _ in range(3)]
        for shard in shards:
            fill(shard)
        for case in cases():
            limit = budget.get(case.name, math.inf)
            ours = count_within(limit, case, shards[:case.shards])
            if ours > limit:
                overruns.append(f"{case.name} takes {ours:,} instructions, and may take {limit:,}")
            row = f"| {case.name} | {ours:,.0f} |"
            if options.against and case.consistency != "coherent":
                row += " | |"  # The other build may lack the setting.
            elif options.against:
                theirs = instructions_per_request(options.against, case, shards[:case.shards])
                row += f" {theirs:,.0f} | {ours / theirs:.3f} |"
            print(row, flush=True)
    if overruns:
        raise SystemExit("\n".join([f"Above the budget in {options.budget}:", *overruns]))
