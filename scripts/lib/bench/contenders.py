"""The servers that the benchmark compares, and the load that it puts on them."""

import csv
import os
import subprocess
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from harness.servers import TOOLS, Redis, Server, T, Twemproxy

SERVER_CORE, LOAD_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
KEYS = 100_000
VALUE_BYTES = 64
REPLY_BYTES = len("$64\r\n\r\n") + VALUE_BYTES
COLD = ("GET", "key:__rand_int__")
S = TypeVar("S")


@dataclass(frozen=True)
class Options:
    predixy: Path | None
    rounds: int
    against: Path | None
    seconds: float
    picture: Path | None
    through: Sequence[str]
    delay_ms: float
    budget: Path | None
    seeds: Sequence[int]


class Floor(Server):
    def __init__(self, value_bytes: int, backends: Sequence[Redis]) -> None:
        super().__init__()
        self.command = [str(TOOLS / "floor"), str(self.port), str(value_bytes)]
        self.command += [str(backend.port) for backend in backends]
        self.start()


class Delay(Server):
    def __init__(self, backend: Redis, microseconds: int) -> None:
        super().__init__()
        self.command = [str(TOOLS / "delay"), str(self.port), str(backend.port), str(microseconds)]
        self.start()


class Predixy(Server):
    def __init__(self, program: Path, backends: Sequence[Server], is_cluster: bool = False) -> None:
        super().__init__()
        if is_cluster:
            pool = ["ClusterServerPool {", "Servers {", f"+ {backends[0].address}", "}"]
        else:
            pool = ["StandaloneServerPool {", "RefreshMethod fixed", "Hash crc16",
                    "Distribution modula", *(f"Group g{number} {{\n+ {backend.address}\n}}"
                                             for number, backend in enumerate(backends))]
        (self.folder / "predixy.conf").write_text("\n".join([
            f"Bind {self.address}", "WorkerThreads 1", "LogInfoSample 0", *pool, "}", ""]))
        self.command = [str(program), "predixy.conf"]
        self.start()


def start_peers(running: ExitStack, redis: Redis, options: Options) -> dict[str, Server]:
    peers: dict[str, Server] = {}
    if options.predixy:
        peers["Predixy"] = running.enter_context(Predixy(options.predixy, [redis]))
    peers["twemproxy"] = running.enter_context(Twemproxy([f"{redis.address}:1"]))
    return peers | {"Redis direct": redis}


def fill(redis: Redis) -> None:
    value = "x" * VALUE_BYTES
    with redis.connect() as connection:
        connection.pipeline(("SET", f"key:{number:012}", value) for number in range(KEYS))
        connection.call("SET", "hot", value)
        connection.call("SET", "big", "x" * 32 * 1024)
        connection.pipeline(("HSET", "hash", f"field:{n}", f"value:{n}") for n in range(200))


def in_turns(servers: dict[str, S], rounds: int, run: Callable[[S], T]) -> dict[str, list[T]]:
    """Every round runs each server once, starting with another."""
    names = list(servers)
    runs: dict[str, list[T]] = {name: [] for name in names}
    for turn in range(rounds):
        for name in names[turn % len(names):] + names[:turn % len(names)]:
            runs[name].append(run(servers[name]))
    return runs


@dataclass(frozen=True)
class Load:
    command: tuple[str, ...]
    requests: int
    pipeline: int = 1
    keyspace: int = 0  # How many values __rand_int__ takes.
    clients: int = 50
    tls: bool = False


@dataclass(frozen=True)
class Measurement:
    cpu_ns: float  # The server's, for each request.
    requests_per_second: float
    p99_ms: float
    backend_share: float  # Commands that Redis ran, for each request.


def start_load(server: Server, load: Load) -> subprocess.Popen[str]:
    keyspace = ["-r", str(load.keyspace)] if load.keyspace else []
    return subprocess.Popen(
        ["taskset", "-c", str(LOAD_CORE), "redis-benchmark", "-p", str(server.port), "--csv",
         "-c", str(load.clients), "-n", str(load.requests), "-P", str(load.pipeline), *keyspace,
         *(["--tls", "--insecure"] if load.tls else []), *load.command],
        stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish_load(process: subprocess.Popen[str]) -> dict[str, str]:
    try:
        output, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    if process.returncode != 0:  # It stops at the first error reply.
        raise RuntimeError(f"redis-benchmark failed: {errors}")
    return list(csv.DictReader(line for line in output.splitlines() if line.startswith('"')))[0]


def measure(server: Server, backend: Redis, load: Load) -> Measurement:
    backend.pin(LOAD_CORE)
    server.pin(SERVER_CORE)  # Last, for when it is the backend itself.
    calls, cpu = backend.calls(), server.cpu_ns()
    result = finish_load(start_load(server, load))
    return Measurement((server.cpu_ns() - cpu) / load.requests, float(result["rps"]),
                       float(result["p99_latency_ms"]), (backend.calls() - calls) / load.requests)
