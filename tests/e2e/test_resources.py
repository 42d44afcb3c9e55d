"""What a request costs, and what a client that behaves badly can take."""

import os
import resource
import struct

import pytest
from helpers import not_sanitized, wait_in_flight
from resp import encode
from servers import BUILD, Redis, wait_for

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
def test_a_request_allocates_nothing_in_steady_state(keep, start, shards, tmp_path, commands):
    count = tmp_path / "count"
    count.write_bytes(bytes(8))
    proxy = start(shards, environment={"LD_PRELOAD": str(BUILD / "tests/libcount_allocations.so"),
                                       "ALLOCATION_COUNT": str(count)}, min_qps=200)
    client = keep(proxy.connect())
    client.call("MSET", "hot", "value", "big", "x" * 10_000)
    numbers = iter(range(10**9))

    def allocations():
        return struct.unpack("Q", count.read_bytes())[0]

    def allocations_in_twenty_thousand_requests():
        before = allocations()
        for _ in range(20_000 // len(commands)):
            client.pipeline([str(word).format(n=next(numbers)) for word in command]
                            for command in commands)
        return allocations() - before

    assert allocations() > 0, "the counter is not in place"
    assert any(allocations_in_twenty_thousand_requests() == 0 for _ in range(8))


@not_sanitized
def test_memory_follows_the_bytes_received_not_those_declared(keep, start, redis):
    proxy = start([redis])
    before = proxy.memory_bytes("VmSize")
    for _ in range(50):
        keep(proxy.connect()).write(b"*2147483647\r\n$3\r\nSET\r\n$500000000\r\nabc")
    assert proxy.call("PING") == "PONG"
    assert proxy.memory_bytes("VmSize") - before < 200 * MB


def test_a_whole_pipeline_may_be_written_before_anything_is_read(keep, start, redis):
    client = keep(start([redis]).connect())
    replies = client.pipeline([("INCR", "k"), ("ECHO", "x" * 200)] * 100_000)
    assert replies[::2] == list(range(1, 100_001))


def test_a_client_that_never_reads_does_not_flood_redis(keep, start, redis):
    proxy = start([redis])
    redis.call("SET", "big", "x" * MB)
    greedy = proxy.connect()
    greedy.write(b"".join(encode("GETRANGE", "big", 0, MB + n) for n in range(5000)))
    wait_for(lambda: redis.calls("getrange"))
    wait_in_flight(proxy, 0)
    assert proxy.call("STRLEN", "big") == MB
    greedy.close()
    wait_for(lambda: proxy.stats()["clients"] == 0)
    assert redis.calls("getrange") < 200


def test_a_large_value_goes_in_and_comes_out_whole(keep, start, redis):
    client = keep(start([redis]).connect())
    value = os.urandom(MB) * 30
    assert client.call("SET", "k", value) == "OK"
    assert client.call("GET", "k") == value


def test_writes_sent_just_before_closing_are_all_run(start, redis):
    with start([redis]).connect() as client:
        client.write(encode("INCR", "k") * 700)
    wait_for(lambda: redis.call("GET", "k") == b"700")


def test_clients_that_leave_with_requests_in_flight_leave_nothing_behind(start, redis):
    proxy = start([redis], min_qps=50)
    for n in range(500):
        with proxy.connect() as client:
            client.write(encode("GET", "hot") + encode("SET", n, 1) + encode("SELECT", n) + b"*2")
    wait_for(lambda: proxy.stats()["clients"] == 0)
    wait_in_flight(proxy, 0)
    assert redis.call("DBSIZE") == 500


def test_running_out_of_descriptors_is_survived(keep, start, redis):
    proxy = start([redis])
    bystander = keep(proxy.connect())
    assert bystander.call("INCR", "k") == 1
    resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, (40, 40))
    crowd = [proxy.connect() for _ in range(60)]
    wait_for(lambda: "Too many open files" in proxy.log())
    assert bystander.call("INCR", "k") == 2
    for client in crowd:
        client.close()
    assert proxy.call("INCR", "k") == 3


def test_an_argument_that_a_backend_would_refuse_closes_only_its_sender(keep, start):
    redis = keep(Redis("--proto-max-bulk-len", "1mb"))
    proxy = start([redis], proto_max_bulk_len=2**20, tracking=False)
    client = keep(proxy.connect())
    client.write(b"SET k 1\n*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1048577\r\n")
    assert client.read_to_end() == b"+OK\r\n-ERR Protocol error: invalid bulk length\r\n"
    assert proxy.call("SET", "k", "x" * 2**20) == "OK"
    assert proxy.stats()["backends"][0]["connects"] == 1
