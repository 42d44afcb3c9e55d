"""Clients that read a page from Redis, and rebuild it from a pretend database if it is missing."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Barrier
from typing import Any

from harness.resp import Arg, Connection


@dataclass(frozen=True)
class Visit:
    reply: Any
    has_rebuilt: bool
    seconds: float


def rush(clients: Sequence[Connection], read: Sequence[Arg],
         write: Callable[[Connection], object], rebuild_seconds: float = 0.2) -> list[Visit]:
    """All of them send `read` at once. Each that gets nothing takes its time, and then writes."""
    start = Barrier(len(clients))

    def visit(client: Connection) -> Visit:
        start.wait()
        began = time.monotonic()
        reply = client.call(*read)
        is_missing = not (any(reply) if isinstance(reply, list) else reply) or reply == "none"
        if is_missing:
            time.sleep(rebuild_seconds)
            write(client)
        return Visit(reply, is_missing, time.monotonic() - began)

    with ThreadPoolExecutor(len(clients)) as threads:
        return list(threads.map(visit, clients))


def rebuilds(visits: Sequence[Visit]) -> int:
    return sum(visit.has_rebuilt for visit in visits)
