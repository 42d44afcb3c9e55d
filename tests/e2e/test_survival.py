"""Ten kinds of abuse and fault, under a 4 GiB address-space cap, with a bystander throughout."""

import itertools
import os
import resource
import socket
import struct
import subprocess
import time

import pytest
from harness.resp import ReplyError, encode
from harness.servers import wait_for
from helpers import SANITIZED, Workers, is_silent, keys_on, not_sanitized, wait_all_returned
from helpers import wait_in_flight

MB = 1_000_000


@pytest.fixture
def proxy(start, shards):
    """The first shard may be mistreated. The bystander's key is on the last."""
    proxy = start(shards, timeout_ms=60_000)
    if not SANITIZED:
        resource.prlimit(proxy.process.pid, resource.RLIMIT_AS, (4 << 30, 4 << 30))
    proxy.key, _, key = keys_on(proxy, shards)
    counts = itertools.count(1)
    with proxy.connect() as bystander:
        def stand_by():
            count = next(counts)
            assert bystander.pipeline([("INCR", key), ("GET", key)]) == [count, b"%d" % count]
            time.sleep(0.005)

        stand_by()
        with Workers(stand_by):
            yield proxy
        stand_by()


def peak_is_under(proxy, limit):
    print(f"peak: {proxy.memory_bytes('VmHWM') / MB:.0f} MB")
    return SANITIZED or proxy.memory_bytes("VmHWM") < limit


def test_two_million_sets_through_a_pipe(proxy):
    requests = b"".join(b"*3\r\n$3\r\nSET\r\n$8\r\n%07dk\r\n$64\r\n%064d\r\n" % (n, n)
                        for n in range(2_000_000))
    result = subprocess.run(["redis-cli", "-p", str(proxy.port), "--pipe"], input=requests,
                            capture_output=True)
    assert b"errors: 0, replies: 2000000" in result.stdout
    assert proxy.call("DBSIZE") == 2_000_001 and peak_is_under(proxy, 200 * MB)


def test_half_a_million_gets_written_before_anything_is_read(keep, proxy):
    client = keep(proxy.connect())
    client.pipeline(("SET", f"{n}k", f"{n:0100}") for n in range(5000))
    client.write(b"".join(encode("GET", f"{n}k") for n in range(5000)) * 100)
    expected = b"".join(b"$100\r\n%0100d\r\n" % n for n in range(5000)) * 100
    assert client.reader.read(len(expected)) == expected


@pytest.mark.parametrize("hot", [False, True])
def test_a_client_that_asks_for_much_and_never_reads(proxy, shards, hot):
    proxy.call("SET", proxy.key, "x" * MB)
    with proxy.connect() as greedy:
        greedy.write(b"".join(encode("GETRANGE", proxy.key, 0, MB + (0 if hot else n))
                              for n in range(5000)))
        wait_for(lambda: shards[0].calls("getrange"))
        wait_for(lambda: proxy.stats()["backends"][0]["in_flight"] == 0)
        assert proxy.call("STRLEN", proxy.key) == MB
    wait_for(lambda: proxy.stats()["clients"] == 1)
    assert shards[0].calls("getrange") < 200 and peak_is_under(proxy, 200 * MB)
    assert SANITIZED or proxy.memory_bytes() < 100 * MB


@not_sanitized
def test_five_thousand_idle_clients_take_under_a_kilobyte_each(keep, proxy):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    first = keep(proxy.connect())
    for _ in range(10_000):  # What all clients share, such as the figures, reaches its full size.
        first.call("GET", proxy.key)
    proxy.stats()
    before = proxy.memory_bytes("RssAnon")
    for _ in range(5000):
        assert keep(proxy.connect()).call("GET", proxy.key) is None
    each = (proxy.memory_bytes("RssAnon") - before) / 5000
    print(f"{each:.0f} bytes each")
    assert each < 1024


@not_sanitized  # UBSan needs a pipe to check a pointer.
def test_no_descriptors_left(proxy):
    proxy.stats()
    most = proxy.descriptors() + 10
    resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, (most, most))
    crowd = [proxy.connect() for _ in range(60)]
    crowd.append(socket.create_connection(("127.0.0.1", proxy.http_port)))
    wait_for(lambda: "Too many open files" in proxy.log())
    # A connection from before the crowd may close only now, and leave its descriptor free.
    resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, (3, most))
    assert "Too many open files" in crowd[0].call("BLPOP", proxy.key, 0)
    resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, (most, most))
    cpu = proxy.cpu_ns()
    time.sleep(1)
    assert proxy.cpu_ns() - cpu < 0.5e9, "it spins"
    for client in crowd:
        client.close()
    assert proxy.call("INCR", proxy.key) == 1 and proxy.get("/healthz")


def own_echoes(proxy, keep, outcomes):
    """A step whose every reply shows which request it is for."""
    client, numbers = keep(proxy.connect()), itertools.count(len(outcomes) * 10**9 + id(outcomes))

    def step():
        batch = list(itertools.islice(numbers, 50))
        replies = client.pipeline([*(("EVAL", "return ARGV[1]", 1, proxy.key, n) for n in batch),
                                   ("ECHO", "end")])
        assert replies.pop() == b"end"
        for number, reply in zip(batch, replies):
            assert reply == b"%d" % number or reply.startswith("ERR backend")
        outcomes.append(replies[-1])
    return step


def wait_outcome(outcomes, failing):
    since, seen = time.monotonic(), len(outcomes)
    wait_for(lambda: any(isinstance(r, ReplyError) == failing for r in outcomes[seen:]))
    return time.monotonic() - since


def test_a_backend_killed_and_restarted_under_load(keep, proxy, shards):
    outcomes, others = [], []
    with Workers(own_echoes(proxy, keep, outcomes), own_echoes(proxy, keep, others)):
        for _ in range(3):
            shards[0].kill()
            wait_outcome(outcomes, failing=True)
            time.sleep(1)  # For the back-off to reach its longest.
            shards[0].start()
            print(f"served again after {wait_outcome(outcomes, failing=False):.2f} s")


def test_a_backend_frozen_and_then_continued(keep, proxy, shards):
    assert proxy.reload(timeout_ms=2000)
    outcomes, others = [], []
    with Workers(own_echoes(proxy, keep, outcomes), own_echoes(proxy, keep, others)):
        for _ in range(2):
            wait_outcome(outcomes, failing=False)
            shards[0].freeze()
            print(f"errors after {wait_outcome(outcomes, failing=True):.2f} s")
            shards[0].thaw()
        wait_outcome(outcomes, failing=False)
    assert any("timed out after 2000 ms" in str(reply) for reply in outcomes)


def test_malformed_and_oversized_frames(keep, proxy, shards):
    for frame in [b"*18446744073709551617\r\n", b"*01\r\n", b"*1\r\n$536870913\r\n",
                  b"*1\r\n$-5\r\n", b"*1\r\n*1\r\n", b"x" * 70_000, b"*" + b"1" * 70_000,
                  b'GET "k\r\n']:
        ours, theirs = keep(proxy.connect()), keep(shards[0].connect())
        for client in [ours, theirs]:
            client.write(frame)
        assert ours.read_to_end() == theirs.read_to_end() != b""
    # Redis 8.8 keeps waiting for the end of this length, so it has no reply to compare with.
    endless = keep(proxy.connect())
    endless.write(b"*1\r\n$" + b"1" * 70_000)
    assert endless.read_to_end() == b"-ERR Protocol error: too big bulk count string\r\n"
    waiting = [proxy.connect() for _ in range(50)]
    for client in waiting:
        client.write(b"*10000000\r\n$3\r\nSET\r\n$500000000\r\nabc")
    assert is_silent(waiting[-1]) and peak_is_under(proxy, 100 * MB)
    for client in waiting:
        client.close()


def test_a_hundred_megabytes_go_in_and_out_in_linear_time(keep, proxy):
    client = keep(proxy.connect())

    def cpu_for(value):
        before = proxy.cpu_ns()
        assert client.call("SET", proxy.key, value) == "OK"
        assert client.call("GET", proxy.key) == value
        return proxy.cpu_ns() - before

    small, large = cpu_for(os.urandom(MB) * 10), cpu_for(os.urandom(MB) * 100)
    print(f"{small / 1e6:.0f} ms of CPU for 10 MB, {large / 1e6:.0f} ms for 100 MB")
    assert large < 50 * small, "quadratic time would give 100"
    wait_for(lambda: SANITIZED or proxy.memory_bytes() < 100 * MB)


def test_thousands_of_clients_that_leave_with_requests_in_flight(proxy, shards):
    endings = [b"*2", encode("BLPOP", "q", 0), encode("SUBSCRIBE", "c"), encode("WATCH", "w"),
               encode("MULTI") + encode("INCR", "never"), encode("SELECT", 1) + encode("GET", "k")]

    def crowd_comes_and_goes():
        for n in range(3000):
            with proxy.connect() as client:
                if n % 7 == 0:
                    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER,
                                             struct.pack("ii", 1, 0))
                client.write(encode("GET", "hot") + encode("MGET", n, "a", "b") + endings[n % 6])
            if n % 100 == 0:
                proxy.call("PING")
        wait_for(lambda: proxy.stats()["clients"] == 1)
        wait_all_returned(proxy)
        wait_in_flight(proxy, 0)
        wait_for(lambda: proxy.descriptors() < 50)
        return proxy.memory_bytes()

    first, _, third = (crowd_comes_and_goes() for _ in range(3))
    assert SANITIZED or third - first < 5 * MB
    assert proxy.call("EXISTS", "never") == 0
