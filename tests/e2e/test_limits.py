"""Each limit gives a clear error, is counted, and harms no one else."""

import contextlib

import pytest
from harness.resp import encode
from harness.servers import Redis, wait_for
from helpers import wait_all_returned

MIB = 2**20


def last_words(client, data):
    with contextlib.suppress(ConnectionError):
        client.write(data)
    return client.read_to_end().decode(errors="replace")


def overflows(proxy):
    return {name: count for name, count in proxy.stats()["overflows"].items() if count}


def test_maxclients(keep, start, redis):
    proxy = start([redis], maxclients=2)
    first, second = keep(proxy.connect()), keep(proxy.connect())
    assert last_words(keep(proxy.connect()), b"INCR k\n") == (
        "-ERR max number of clients reached\r\n")
    assert first.call("INCR", "k") == 1 and overflows(proxy) == {"clients": 1}
    second.close()
    wait_for(lambda: proxy.stats()["clients"] == 1)
    assert proxy.call("INCR", "k") == 2


@pytest.mark.parametrize("setting, value, sent, counter", [
    ("max_arguments", 100, b"*101\r\n", "arguments"),
    ("max_arguments", 100, b"DEL" + b" k" * 100 + b"\n", "arguments"),
    ("max_request_bytes", MIB, b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$2000000\r\n", "request_size"),
    ("max_request_bytes", MIB, encode("DEL", *["key"] * 150_000), "request_size"),
    ("client_query_buffer_limit", MIB, encode("BLPOP", "q", 0.5) + b"PING\n" * MIB, "client_input"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_input_past_a_limit(keep, start, redis, setting, value, sent, counter):
    proxy = start([redis], **{setting: value})
    assert setting in last_words(keep(proxy.connect()), sent)
    assert overflows(proxy) == {counter: 1}
    assert proxy.call("DEL", *range(99)) == 0


def test_bytes_before_auth(keep, start, redis):
    proxy = start([redis], password="pw", max_bytes_before_auth=1024)
    assert "max_bytes_before_auth" in last_words(
        keep(proxy.connect()), b"*1\r\n$9000\r\n" + b"x" * 5000)
    assert "unauthenticated bulk length" in last_words(keep(proxy.connect()), b"*1\r\n$20000\r\n")
    assert overflows(proxy)["before_auth"] == 2
    assert keep(proxy.connect()).pipeline([("AUTH", "pw"), ("SET", "k", "x" * MIB)]) == ["OK"] * 2


def test_a_clients_unread_replies_and_messages(keep, start, redis):
    proxy = start([redis], client_output_buffer_limit=4 * MIB, pubsub_output_buffer_limit=MIB)
    proxy.call("SET", "k", "x" * 2 * MIB)
    keep(proxy.connect()).write(encode("GET", "k") * 60)
    wait_for(lambda: overflows(proxy) == {"client_output": 1})
    keep(proxy.connect()).call("SUBSCRIBE", "c")
    wait_for(lambda: proxy.call("PUBLISH", "c", "x" * 500_000) == 0)
    assert overflows(proxy) == {"client_output": 2}
    assert "client_output_buffer_limit" in proxy.log()


def test_a_reply_that_is_too_large_or_too_deep_fails_alone(keep, start, redis):
    proxy = start([redis], client_output_buffer_limit=MIB, max_reply_nesting=20)
    nest = "local t = {1} for i = 2, tonumber(ARGV[1]) do t = {0, t, 0} end return t"
    client = keep(proxy.connect())
    client.call("SET", "k", "x" * 100_000)
    large, deep, fits, wide, count = client.pipeline([
        ("MGET", *["k"] * 1000), ("EVAL", nest, 0, 21), ("EVAL", nest, 0, 20),
        ("EVAL", "local t = {} for i = 1, 99 do t[i] = {{i}} end return t", 0), ("INCR", "n")])
    assert "client_output_buffer_limit" in large and "max_reply_nesting" in deep
    assert str(fits).count("[") == 20 and len(wide) == 99 and count == 1
    assert overflows(proxy) == {"reply_size": 1, "reply_nesting": 1}


def test_maxmemory_clients_closes_the_largest(keep, start, redis):
    proxy = start([redis], maxmemory_clients=64 * MIB)
    modest = keep(proxy.connect())
    request = encode("SET", "k", "x" * MIB)
    modest.write(request[:-5])
    hoard = b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$500000000\r\n" + bytes(100 * MIB)
    last_words(keep(proxy.connect()), hoard)
    modest.write(request[-5:])
    assert modest.read() == "OK" and overflows(proxy) == {"client_memory": 1}


def test_private_connections(keep, start, redis):
    proxy = start([redis], max_private_connections=2)
    blocked = [keep(proxy.connect()) for _ in range(2)]
    for client in blocked:
        client.send("BLPOP", "q", 0)
    wait_for(lambda: redis.info("clients")["blocked_clients"] == "2")
    for command in [("BLPOP", "q", 0), ("WATCH", "k"), ("SUBSCRIBE", "c")]:
        assert "max_private_connections" in proxy.call(*command)
    assert overflows(proxy) == {"private_connections": 3}
    assert proxy.call("RPUSH", "q", 1, 2, 3) == 3 and all(client.read() for client in blocked)
    assert proxy.stats()["backends"][0]["state"] == "up"
    wait_all_returned(proxy)
    assert proxy.call("BLPOP", "q", 0) == [b"q", b"3"]


def test_an_argument_that_a_backend_would_refuse_closes_only_its_sender(keep, start):
    redis = keep(Redis("--proto-max-bulk-len", "1mb"))
    proxy = start([redis], proto_max_bulk_len=2**20, tracking=False)
    client = keep(proxy.connect())
    client.write(b"SET k 1\n*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1048577\r\n")
    assert client.read_to_end() == b"+OK\r\n-ERR Protocol error: invalid bulk length\r\n"
    assert proxy.call("SET", "k", "x" * 2**20) == "OK"
    assert proxy.stats()["backends"][0]["connects"] <= 4  # The inbox, and one for each track.
