"""Counts a heatsink's allocations, through a library that it loads first."""

import struct
import time

from harness.servers import BUILD


class Allocations:
    def __init__(self, folder):
        self.file = folder / "allocations"
        self.file.write_bytes(bytes(8))
        self.environment = {"LD_PRELOAD": str(BUILD / "tests/libcount_allocations.so"),
                            "ALLOCATION_COUNT": str(self.file)}

    def count(self):
        return struct.unpack("Q", self.file.read_bytes())[0]

    def assert_none_in_steady_state(self, mode, send_requests):
        """Repeats `send_requests` until a round allocates no more than upkeep does meanwhile."""
        assert self.count() > 0, "the counter is not in place"
        # Figures are reported three times a second, and a cluster's nodes are listed twice.
        per_second = 250 if mode == "cluster" else 100
        # The pools may grow for some seconds, as the slow lane keeps its accounts for two.
        rounds, deadline = [], time.monotonic() + 15
        while len(rounds) < 8 or time.monotonic() < deadline:
            before, began = self.count(), time.monotonic()
            send_requests()
            allocations, seconds = self.count() - before, time.monotonic() - began
            if allocations <= per_second * (1 + seconds):
                return
            rounds.append((allocations, seconds))
        raise AssertionError(f"allocations and seconds of the last rounds: {rounds[-8:]}")
