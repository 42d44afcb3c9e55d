import shutil
import socket

from harness.resp import Connection
from harness.servers import Server


class Haproxy(Server):
    def __init__(self, settings):
        """`settings` are the lines of its one `listen` section."""
        super().__init__()
        lines = ["global", f"stats socket {self.folder}/stats", "listen front",
                 f"bind {self.address}",
                 *(f"timeout {of} 30s" for of in ("connect", "client", "server")), *settings]
        (self.folder / "haproxy.cfg").write_text("\n".join(lines) + "\n")
        self.command = [shutil.which("haproxy") or "/usr/sbin/haproxy", "-f", "haproxy.cfg"]
        self.start()

    def is_ready(self):
        with socket.socket(socket.AF_UNIX) as probe:
            return super().is_ready() and probe.connect_ex(str(self.folder / "stats")) == 0

    def stats_of(self, server):
        with Connection(str(self.folder / "stats")) as stats:
            stats.write(b"show stat\n")
            names, *rows = (row.split(",") for row in stats.read_to_end().decode().splitlines())
        return next(dict(zip(names, row)) for row in rows if row[1:2] == [server])

    def last_check(self):
        return self.stats_of("one")["check_status"]

    def status(self, server):
        return self.stats_of(server)["status"]
