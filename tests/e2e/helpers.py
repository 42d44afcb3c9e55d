import http.client
import itertools
import os
import select
import socket
import subprocess
import threading
import time

import pytest
from harness.resp import ReplyError, encode
from harness.servers import BUILD, wait_for

# Hot after a few requests, and cached for longer than any test lasts.
EAGER = {"min_qps": 3, "expire_ms": 600_000}
# A high min_qps is not enough: a read also turns hot by its time, which a busy machine stretches.
NEVER_HOT = {"min_qps": 1_000_000, "min_busy_percent": 100, "min_bytes_per_second": 1 << 40}
# For a test that freezes Redis, or gives it so much work that a busy machine may take seconds.
PATIENT = {"timeout_ms": 600_000}

SANITIZED = bool(os.environ.get("HEATSINK_SANITIZE"))
not_sanitized = pytest.mark.skipif(SANITIZED, reason="a sanitizer would get in the way")


def run_heatsink(*arguments):
    return subprocess.run([BUILD / "heatsink", *arguments], capture_output=True, text=True)


def key_on(proxy, shard, prefix="k"):
    """A key that lives on `shard`, found by asking."""
    with proxy.connect() as client:
        for number in itertools.count():
            key = f"{prefix}{number}"
            assert client.call("SET", key, "") == "OK"
            if shard.call("EXISTS", key):
                client.call("DEL", key)
                return key
            client.call("DEL", key)


def keys_on(proxy, shards):
    return [key_on(proxy, shard, f"{n}k") for n, shard in enumerate(shards)]


def heat(client, *command):
    """Makes a command hot under EAGER, and returns its reply."""
    return [client.call(*command) for _ in range(10)][-1]


def cached(client, backend, *command):
    """Repeats a command until it no longer reaches the backend, and returns its reply."""
    def reply_without_backend():
        before = backend.calls(command[0].lower())
        replies = client.pipeline([command] * 30)
        return backend.calls(command[0].lower()) == before and replies
    return wait_for(reply_without_backend, f"{command} to be cached")[-1]


def wait_arrived(proxy):
    """A new instance caches nothing, and holds writes back, until it has counted the others."""
    def has_arrived(backend):
        return (backend["instances"] or backend["lease_error"] or backend["last_error"]
                or backend["silent_ms"] > 1000)
    if proxy.settings.get("health_check_ms") != 0:  # Otherwise it waits for a client.
        wait_for(lambda: all(map(has_arrived, proxy.get("/stats")["backends"])), "its arrival")


def wait_tracking(proxy):
    wait_for(lambda: all(backend["tracking"] and backend["instances"]
                         for backend in proxy.stats()["backends"]), "tracking")


def hot_row(proxy, client, command, **expected):
    """Keeps sending a command until /hotkeys has a row with the expected fields."""
    def row():
        client.pipeline([command] * 200)
        rows = proxy.get("/hotkeys")["hotkeys"]
        return next((row for row in rows if expected.items() <= row.items()), None)
    return wait_for(row, f"a row with {expected}")


def fetch(proxy, route, headers=None):
    """The status and the body."""
    connection = http.client.HTTPConnection("127.0.0.1", proxy.http_port, timeout=30)
    connection.request("GET", route, headers=headers or {})
    with connection.getresponse() as response:
        answer = response.status, response.read().decode()
    connection.close()
    return answer


def slowlog_entry(proxy, list_name, **expected):
    return wait_for(lambda: next((found for found in proxy.get("/slowlog")[list_name]
                                  if expected.items() <= found.items()), None), str(expected))


def metrics(proxy):
    """Each sample, by its name less the prefix, with its labels."""
    lines = (line.rsplit(" ", 1) for line in proxy.text("/metrics").splitlines() if line[0] != "#")
    return {name.removeprefix("heatsink_"): float(value) for name, value in lines}


def spin(milliseconds):
    """A script that keeps Redis busy for so long. On Redis 8, a script's clock stands still."""
    return ("local t = redis.call('TIME') repeat local u = redis.call('TIME') "
            f"until (u[1] - t[1]) * 1e3 + (u[2] - t[2]) / 1e3 > {milliseconds}")


def wait_in_flight(proxy, count):
    wait_for(lambda: sum(b["in_flight"] for b in proxy.stats()["backends"]) == count,
             f"{count} requests in flight")


def wait_all_returned(proxy):
    wait_for(lambda: not any(b["private_connections"] for b in proxy.stats()["backends"]),
             "every private connection to be given back")


def is_silent(client, seconds=0.2):
    return not select.select([client.socket], [], [], seconds)[0]


class Workers:
    """Runs each function over and over on a thread of its own, and reports what they raise."""

    def __init__(self, *steps):
        self.stop = threading.Event()
        self.errors = []
        self.threads = [threading.Thread(target=self.repeat, args=(step,)) for step in steps]

    def repeat(self, step):
        try:
            while not self.stop.is_set():
                step()
        except BaseException as error:
            self.errors.append(error)
            self.stop.set()

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.stop.set()
        for thread in self.threads:
            thread.join()
        if self.errors:
            raise self.errors[0]


def repeating(client, commands):
    """Sends them as a pipeline, at most 100 times a second, for the length of a `with`."""
    return Workers(lambda: (client.pipeline(commands), time.sleep(0.01)))


class Steady(Workers):
    """Sends `command(n)` for n = 0, 1, ... at a steady rate, or as near it as the replies allow."""

    def __init__(self, client, per_second, command):
        super().__init__(self.step)
        self.client, self.per_second, self.command = client, per_second, command
        self.due, self.sent = None, 0
        self.history = []
        self.errors_seen = []

    def step(self):
        time.sleep(0.01)
        now = time.monotonic()
        self.due = max(self.due or now, now - 0.1 - 1 / self.per_second)
        count = int((now - self.due) * self.per_second)
        self.due += count / self.per_second
        replies = self.client.pipeline(map(self.command, range(self.sent, self.sent + count)))
        self.errors_seen += [reply for reply in replies if isinstance(reply, ReplyError)]
        self.sent += count
        self.history.append((time.monotonic(), count))

    def rate(self):
        """In the last second."""
        return sum(count for at, count in self.history[-100:] if at > time.monotonic() - 1)


def named(keep, server, name):
    client = keep(server.connect())
    assert client.call("CLIENT", "SETNAME", name) == "OK"
    return client


class FakeBackend:
    """A listening socket whose every move the test makes: for faults that Redis won't show."""

    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.unused = []
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in [self.listener, *self.unused]:
            each.close()

    def accept_request(self):
        """The next connection to bring a request. Those that heatsink opens ahead bring none."""
        while True:
            ready = select.select([self.listener, *self.unused], [], [], 30)[0][0]
            if ready is not self.listener:
                request = ready.recv(65536)
                assert request
                if request == encode("PING"):  # heatsink is keeping an idle connection alive.
                    ready.sendall(b"+PONG\r\n")
                    continue
                self.unused.remove(ready)
                return ready
            connection = self.listener.accept()[0]
            handshake = connection.recv(65536)
            assert b"INFO" in handshake
            if b"HELLO" in handshake:  # Without RESP3, heatsink asks nothing of other instances.
                connection.sendall(b"$0\r\n\r\n-ERR unknown command 'HELLO'\r\n")
                connection.close()
                continue
            connection.sendall(b"$0\r\n\r\n" * (1 + handshake.count(b"ECHO")))
            self.unused.append(connection)
