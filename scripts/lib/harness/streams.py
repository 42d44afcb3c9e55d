"""Steady traffic from stream.cc: one process for each kind of client."""

import json
import random
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from harness.resp import Arg, encode
from harness.servers import TOOLS, Server

Command = tuple[Arg, ...]
RANDOM = "__rand_int__"
# How long the programs are given to start and to connect.
SETUP_SECONDS = 0.15


@dataclass(frozen=True)
class Stream:
    batch: Sequence[Command]  # Sent in one write.
    # A pool's ceiling, in batches. Without one, a cached read would fill the proxy's core.
    per_second: int = 5000
    keyspace: int = 10**12  # How many values RANDOM takes.
    connections: int = 50
    pooled: bool = True  # If not, it sends at random times, without waiting for replies.
    early: bool = False  # It starts as soon as it has connected, before the others.
    name: str = ""  # For CLIENT SETNAME.

    def sample(self, dice: random.Random | None = None) -> list[Command]:
        """The batch, as it could be sent. Without `dice`, each RANDOM is 0."""
        def fill_in(text: str) -> str:
            return text.replace(RANDOM, f"{dice.randrange(self.keyspace) if dice else 0:012}")
        return [tuple(fill_in(arg) if isinstance(arg, str) else arg for arg in command)
                for command in self.batch]


@dataclass(frozen=True)
class Outcome:
    per_second: float  # Batches answered.
    p99_ms: float
    errors: int  # Error replies and unanswered batches, from the start.
    cpu_seconds: float  # The generator's own.


def sleep_until(unix_time: float) -> None:
    time.sleep(max(0.0, unix_time - time.time()))


class Traffic:
    """Streams that run from `start` for `warm_up` seconds, and are then measured for `seconds`."""

    def __init__(self, running: ExitStack, streams: Sequence[tuple[Server, Stream]],
                 warm_up: float, seconds: float, core: int | None = None) -> None:
        self.start = time.time() + SETUP_SECONDS
        self.count_from = self.start + warm_up
        self.stop = self.count_from + seconds
        self.program = [*([] if core is None else ["taskset", "-c", core]), TOOLS / "stream"]
        self.processes = [self.launch(running, server, stream) for server, stream in streams]

    def launch(self, running: ExitStack, server: Server, stream: Stream) -> subprocess.Popen[bytes]:
        command = [*self.program, server.port, "pooled" if stream.pooled else "open",
                   stream.connections, stream.per_second, stream.keyspace, len(stream.batch),
                   time.time() if stream.early else self.start, self.count_from, self.stop,
                   stream.name]
        with tempfile.TemporaryFile() as batch:
            batch.write(b"".join(encode(*request) for request in stream.batch))
            batch.seek(0)
            process = running.enter_context(subprocess.Popen(
                [str(word) for word in command], stdin=batch, stdout=subprocess.PIPE))
        running.callback(process.kill)
        return process

    def outcomes(self) -> list[Outcome]:
        """Waits for the streams to end."""
        outputs = [process.communicate()[0] for process in self.processes]
        if any(process.returncode for process in self.processes):
            raise RuntimeError("the load generator failed")
        return [Outcome(**json.loads(output)) for output in outputs]
