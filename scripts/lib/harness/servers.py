"""Throwaway servers on free loopback ports, for the demo, the benchmark and the tests."""

from __future__ import annotations

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from harness.resp import Arg, Connection

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("HEATSINK_BUILD", ROOT / "build"))
TOOLS = ROOT / "build"  # The scripts' own programs, wherever heatsink was built.
REDIS_SERVER = os.environ.get("REDIS_SERVER", "redis-server")
# What heatsink sends by the clock or after a stall, whatever its clients do.
HEARTBEATS = ["ping", "hello", "pubsub", "pubsub|numsub", "pubsub|shardnumsub", "slowlog|get"]
T = TypeVar("T")


def wait_for(condition: Callable[[], T | None], what: str = "", seconds: float = 30) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what or condition}")
        time.sleep(0.01)
    return result


def exit_on_signals(status: int) -> None:
    """By an exception, so that whatever was started is stopped."""
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: sys.exit(status))


def reserve_port() -> socket.socket:
    """Keeps a port from everyone but a server that sets SO_REUSEADDR, across its restarts too."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


class Server:
    """A process with a port and a folder of its own. Subclasses set `command`, then start()."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="heatsink-"))
        self.holders: list[socket.socket] = []
        self.port = self.take_port()
        self.address = f"127.0.0.1:{self.port}"
        self.command: list[str] = []
        self.environment: dict[str, str] = {}

    def take_port(self) -> int:
        self.holders.append(reserve_port())
        return int(self.holders[-1].getsockname()[1])

    def start(self) -> None:
        with open(self.folder / "log", "ab") as log:
            # In a session of its own, so that Ctrl-C reaches only the script that cleans up.
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.folder,
                env=os.environ | self.environment, start_new_session=True)
        wait_for(lambda: self.process.poll() is not None or self.is_ready(), self.command[0])
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.command[0]} did not start:\n{self.log()}")

    def is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def freeze(self) -> None:
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        for holder in self.holders:
            holder.close()
        shutil.rmtree(self.folder)

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def connect(self) -> Connection:
        return Connection(self.port)

    def call(self, *args: Arg) -> Any:
        with self.connect() as connection:
            return connection.call(*args)

    def cpu_ns(self) -> int:
        tasks = Path(f"/proc/{self.process.pid}/task").iterdir()
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks)

    def memory_bytes(self, field: str = "VmRSS") -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(field + ":")[1].split()[0]) * 1024

    def descriptors(self) -> int:
        return len(list(Path(f"/proc/{self.process.pid}/fd").iterdir()))

    def pin(self, core: int) -> None:
        for task in Path(f"/proc/{self.process.pid}/task").iterdir():
            with suppress(ProcessLookupError):  # The thread has just ended.
                os.sched_setaffinity(int(task.name), {core})


class Redis(Server):
    def __init__(self, *options: str, program: str = REDIS_SERVER) -> None:
        super().__init__()
        self.command = [program, "--port", str(self.port), "--bind", "127.0.0.1", "--save", "",
                        *options]
        self.start()

    def info(self, section: str) -> dict[str, str]:
        lines = self.call("INFO", section).decode().splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def command_stats(self) -> tuple[Counter[str], Counter[str]]:
        """The calls and the microseconds of each command but INFO."""
        calls, usec = Counter[str](), Counter[str]()
        for name, line in self.info("commandstats").items():
            fields = dict(pair.split("=") for pair in line.split(","))
            if (command := name.removeprefix("cmdstat_")) != "info":
                calls[command], usec[command] = int(fields["calls"]), int(fields["usec"])
        return calls, usec

    def calls(self, command: str = "") -> int:
        """How often it has run `command` or, by default, any but INFO and the heartbeats."""
        counts = self.command_stats()[0]
        return counts[command] if command else counts.total() - sum(
            counts[name] for name in HEARTBEATS)


class Heatsink(Server):
    default_program = BUILD / "heatsink"

    def __init__(self, backends: Sequence[Any], flags: Sequence[str] = (),
                 environment: dict[str, str] | None = None, program: Path | None = None,
                 **settings: Any) -> None:
        """A backend is a Server, or what the conf file would hold."""
        super().__init__()
        self.http_port = self.take_port()
        self.conf = self.folder / "heatsink.conf"
        self.settings: dict[str, Any] = {}
        self.edit(**{"listen": self.address, "http_listen": f"127.0.0.1:{self.http_port}",
                     "backends": backends, **settings})
        self.command = [str(program or self.default_program), "--conf", str(self.conf), *flags]
        self.environment = environment or {}
        self.start()

    def is_ready(self) -> bool:
        return "is ready" in self.log()

    def edit(self, **settings: Any) -> None:
        self.settings |= settings
        text = json.dumps(self.settings, indent=2, default=lambda server: server.address)
        self.conf.write_text(text + "\n")

    def reload(self, **settings: Any) -> bool:
        """Returns whether the file was accepted."""
        if settings:
            self.edit(**settings)
        applied, refused = "reloaded the conf file", "reload refused"
        before = self.log()
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: any(line in self.log()[len(before):] for line in (applied, refused)))
        return applied in self.log()[len(before):]

    def url(self, route: str) -> str:
        return f"http://127.0.0.1:{self.http_port}{route}"

    def text(self, route: str) -> str:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.url(route), timeout=30) as response:
            return str(response.read().decode())

    def get(self, route: str) -> Any:
        return json.loads(self.text(route))

    def stats(self) -> Any:
        """A snapshot that was taken after this call began."""
        start = time.time() * 1000
        wait_for(lambda: bool(self.get("/stats")["updated_ms"] > start), "a fresh /stats")
        return self.get("/stats")


class Twemproxy(Server):
    def __init__(self, servers: Sequence[str], hash_tag: str = "{}", **settings: Any) -> None:
        """Each server is written as in twemproxy's own file: "host:port:weight name"."""
        super().__init__()
        self.conf = self.folder / "pool.yml"
        settings = {"listen": self.address, "redis": "true", "hash": "fnv1a_64",
                    "distribution": "ketama",
                    **({"hash_tag": f'"{hash_tag}"'} if hash_tag else {}), **settings}
        pool = [*(f"{key}: {value}" for key, value in settings.items()), "servers:",
                *(f"  - {server}" for server in servers)]
        self.conf.write_text("pool:\n" + "".join(f"  {line}\n" for line in pool))
        program = shutil.which("nutcracker") or "/usr/sbin/nutcracker"
        self.command = [program, "--conf-file", str(self.conf), "--stats-addr", "127.0.0.1",
                        "--stats-port", str(self.take_port())]
        self.start()
