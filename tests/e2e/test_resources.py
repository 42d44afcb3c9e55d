"""What a request costs."""

import pytest
from allocations import Allocations
from harness.resp import encode
from harness.servers import Redis, wait_for
from harness.topologies import Cluster
from helpers import NEVER_HOT, PATIENT, is_silent, not_sanitized, wait_in_flight

MB = 1_000_000


@not_sanitized
@pytest.mark.parametrize("commands", [
    [("GET", "hot")] * 100,
    [("GET", "big")] * 100,
    [("GET", "{n}"), ("SET", "{n}", "value"), ("HGET", "h{n}", "f"), ("PING",)] * 25,
    [("MGET", "{n}a", "b{n}", "{n}c"), ("MSET", "{n}a", 1, "b{n}", 2), ("DEL", "{n}a", "b{n}")],
    [("INCR", "stock")] + [("GET", "stock"), ("GET", "{n}")] * 50,
    [("MULTI",), ("INCR", "{{t}}{n}"), ("GET", "{{t}}{n}"), ("EXEC",), ("EVAL", "", 1, "{n}")] * 20,
], ids=["hit", "large hit", "forwarded", "split", "written and refilled", "transaction"])
@pytest.mark.parametrize("mode", ["ketama", "cluster"])
def test_a_request_allocates_nothing_in_steady_state(keep, start, tmp_path, mode, commands):
    shards = keep(Cluster(1)).nodes if mode == "cluster" else [keep(Redis()) for _ in range(3)]
    allocations = Allocations(tmp_path)
    proxy = start(shards, environment=allocations.environment, min_qps=200, mode=mode)
    client = keep(proxy.connect())
    client.call("MSET", "hot", "value", "big", "x" * 10_000)
    numbers = iter(range(10**9))

    def twenty_thousand_requests():
        for _ in range(20_000 // len(commands)):
            client.pipeline([str(word).format(n=next(numbers)) for word in command]
                            for command in commands)

    allocations.assert_none_in_steady_state(mode, twenty_thousand_requests)


@not_sanitized
def test_memory_follows_the_bytes_received_not_those_declared(keep, start, redis):
    proxy = start([redis])
    before = proxy.memory_bytes("VmSize")
    for _ in range(50):
        keep(proxy.connect()).write(b"*2147483647\r\n$3\r\nSET\r\n$500000000\r\nabc")
    assert proxy.call("PING") == "PONG"
    assert proxy.memory_bytes("VmSize") - before < 200 * MB


def test_writes_sent_just_before_closing_are_all_run(start, redis):
    with start([redis]).connect() as client:
        client.write(encode("INCR", "k") * 700)
    wait_for(lambda: redis.call("GET", "k") == b"700")


@not_sanitized
@pytest.mark.parametrize("between", [[], [("INCR", "n")]])
def test_large_replies_after_many_small_ones_are_bounded_too(keep, start, redis, between):
    keep(redis.connect()).pipeline(("SET", n, bytes([n]) * (2 << 20)) for n in range(4))
    proxy = start([redis], **NEVER_HOT, **PATIENT)
    client = keep(proxy.connect())
    client.pipeline([("GET", "small")] * 6000)
    commands = [command for n in range(400) for command in [("GET", n % 4), *between]]
    client.write(b"".join(encode(*command) for command in commands))
    assert not is_silent(client, 60)
    wait_in_flight(proxy, 0)
    assert proxy.memory_bytes("VmHWM") < 200 << 20
    for n in range(400):
        assert client.read() == bytes([n % 4]) * (2 << 20)
        assert [client.read() for _ in between] == [n + 1] * len(between)
