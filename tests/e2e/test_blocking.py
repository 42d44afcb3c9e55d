import socket

from harness.resp import encode
from harness.servers import Redis, wait_for
from helpers import EAGER, cached, heat, is_silent, keys_on, wait_all_returned
from relay import untracked


def wait_blocked(proxy, count):
    wait_for(lambda: f"blocked_clients:{count}\r".encode() in proxy.call("INFO", "clients"))


def test_a_block_outlasts_timeout_ms_and_holds_no_one_else_up(keep, start, shards):
    proxy = start(shards, timeout_ms=500)
    queues = keys_on(proxy, shards)
    waiters = [keep(proxy.connect()) for _ in queues]
    for waiter, queue in zip(waiters, queues):
        waiter.send("BLPOP", queue, 0)
    wait_blocked(proxy, 3)
    assert is_silent(waiters[0], 1.2)
    for waiter, queue in zip(waiters, queues):
        assert proxy.call("RPUSH", queue, "job") == 1
        assert waiter.read() == [queue.encode(), b"job"]
    wait_all_returned(proxy)


def test_a_client_that_leaves_while_blocked_takes_nothing(keep, start, redis):
    proxy = start([redis])
    for behind in [b"", encode("SET", "ran", "x" * 1000) * 500]:
        with proxy.connect() as leaver:
            leaver.write(encode("BLPOP", "q", 0) + behind)
            wait_blocked(proxy, 1)
        wait_blocked(proxy, 0)
        assert keep(proxy.connect()).pipeline([("RPUSH", "q", "x"), ("LPOP", "q")]) == [1, b"x"]
    wait_for(lambda: proxy.stats()["clients"] == 2)
    assert redis.call("EXISTS", "ran") == 0


def test_a_client_that_has_shut_its_side_gets_what_needs_no_waiting(keep, start, redis):
    client = keep(start([redis]).connect())
    client.write(b"RPUSH q x\nBLPOP q 0\nBLPOP q 0\nPING\n")
    client.socket.shutdown(socket.SHUT_WR)
    assert client.read_to_end() == b":1\r\n*2\r\n$1\r\nq\r\n$1\r\nx\r\n"


def test_a_hot_read_behind_a_block_sees_the_value_after_it(keep, start, redis):
    proxy = start([redis], **EAGER)
    client = keep(proxy.connect())
    heat(client, "GET", "k")
    client.write(encode("BLPOP", "q", 0) + encode("GET", "k"))
    wait_blocked(proxy, 1)
    keep(proxy.connect()).pipeline([("SET", "k", "new"), ("RPUSH", "q", "x")])
    assert [client.read(), client.read()] == [[b"q", b"x"], b"new"]


def test_a_blocked_move_is_a_write_for_as_long_as_it_blocks(keep, start, redis):
    proxy = start([keep(untracked(redis))], **EAGER)
    mover, pusher = keep(proxy.connect()), keep(proxy.connect())
    for count in range(1, 20):
        mover.send("BLMOVE", "src", "dst", "LEFT", "LEFT", 0)
        wait_blocked(proxy, 1)
        assert heat(pusher, "LLEN", "dst") == count - 1
        assert pusher.pipeline([("LPUSH", "src", "x"), ("LLEN", "dst")]) == [1, count]
        assert mover.read() == b"x"
    # The mover's, the inbox, and one for each track.
    assert proxy.stats()["backends"][0]["connects"] == 5


def test_client_unblock_and_kill_end_a_block(keep, start, shards):
    proxy = start(shards)
    client = keep(proxy.connect())
    client_id = client.call("CLIENT", "ID")
    assert proxy.call("CLIENT", "UNBLOCK", client_id) == 0
    for reason, reply in [("TIMEOUT", b"*-1"), ("ERROR", b"-UNBLOCKED")]:
        client.send("XREAD", "BLOCK", 0, "STREAMS", "s", "$")
        wait_blocked(proxy, 1)
        assert b"flags=b" in proxy.call("CLIENT", "LIST", "ID", client_id)
        assert proxy.call("CLIENT", "UNBLOCK", client_id, reason) == 1
        assert client.read_raw().startswith(reply)
    client.send("BZPOPMIN", "z", 0)
    wait_blocked(proxy, 1)
    assert proxy.call("CLIENT", "KILL", "ID", client_id) == 1
    assert client.read_to_end() == b""
    wait_blocked(proxy, 0)


def test_a_blocked_client_hears_when_its_shard_goes(keep, start, redis):
    other = keep(Redis())
    proxy = start([{"address": redis.address, "name": "main"}])
    client = keep(proxy.connect())
    client.send("BLPOP", "q", 0)
    wait_blocked(proxy, 1)
    assert proxy.reload(backends=[{"address": other.address, "name": "main"}])
    assert "unavailable" in client.read()
    client.send("BLPOP", "q", 0)
    wait_blocked(proxy, 1)
    other.kill()
    assert other.address in client.read()


def test_sigterm_does_not_wait_for_blocked_clients_or_subscribers(keep, start, redis):
    proxy = start([redis], timeout_ms=600_000)
    blocked, subscriber = keep(proxy.connect()), keep(proxy.connect())
    subscriber.call("SUBSCRIBE", "c")
    blocked.send("BLPOP", "q", 0)
    wait_blocked(proxy, 1)
    proxy.process.terminate()
    assert blocked.read_to_end() == subscriber.read_to_end() == b""
    assert proxy.process.wait(30) == 0


def test_wait_says_yes_only_once_a_replica_has_the_write(keep, start):
    master = keep(Redis("--repl-diskless-sync-delay", "0"))
    replica = keep(Redis("--replicaof", "127.0.0.1", str(master.port)))
    proxy = start([master], tracking=False, health_check_ms=0)
    client = keep(proxy.connect())
    wait_for(lambda: client.pipeline([("SET", "k", 1), ("WAIT", 1, 100)])[1] == 1)
    replica.freeze()
    assert keep(proxy.connect()).pipeline([("SET", "k", 2), ("WAIT", 1, 200)]) == ["OK", 0]
    assert client.pipeline([("SET", "k", 3), ("WAIT", 1, 200)]) == ["OK", 0]
    replica.thaw()
    assert client.call("WAIT", 1, 0) == 1
    assert replica.call("GET", "k") == b"3"

    master.call("CLIENT", "KILL", "TYPE", "normal")
    wait_for(lambda: proxy.stats()["backends"][0]["connections"] == 1, "only the inbox")
    master.call("CLIENT", "KILL", "TYPE", "pubsub")
    proxy.stats()
    assert all("cannot vouch" in reply for reply in client.pipeline([("WAIT", 1, 0)] * 2))
    assert client.pipeline([("SET", "k", 4), ("WAIT", 1, 0)]) == ["OK", 1]


def test_wait_gives_the_count_of_the_worst_shard(keep, start, redis):
    master = keep(Redis("--repl-diskless-sync-delay", "0"))
    keep(Redis("--replicaof", "127.0.0.1", str(master.port)))
    wait_for(lambda: "state=online" in master.info("replication").get("slave0", ""))
    assert start([master, redis]).call("WAIT", 1, 200) == 0


def test_a_rehash_ends_a_block_and_a_new_password_does_not(keep, start, shards):
    proxy = start(shards[:1], allow_rehash=True)
    client = keep(proxy.connect())
    client.send("BLPOP", "q", 0)
    wait_blocked(proxy, 1)
    assert proxy.reload(backend_password="new", protected_mode=False)
    shards[0].call("RPUSH", "q", "x")
    assert client.read() == [b"q", b"x"]
    client.send("BLPOP", "q", 0)
    wait_blocked(proxy, 1)
    assert proxy.reload(backends=shards, backend_password="")
    assert "unavailable" in client.read()


def test_thousands_of_blocked_keys_keep_no_other_key_from_the_cache(keep, start, redis):
    proxy = start([redis], **EAGER)
    keep(proxy.connect()).send("BLPOP", *(f"q{n}" for n in range(10_000)), 0)
    wait_blocked(proxy, 1)
    client = keep(proxy.connect())
    for number in range(100):
        assert cached(client, redis, "GET", f"hot{number}") is None
