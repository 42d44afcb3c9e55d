import pytest
from harness.resp import encode
from harness.servers import wait_for
from helpers import EAGER, Workers, heat, keys_on, wait_all_returned, wait_tracking
from relay import untracked


def test_a_transaction_across_shards_is_refused_and_nothing_runs(keep, start, shards):
    proxy = start(shards)
    a, b, _ = keys_on(proxy, shards)
    client = keep(proxy.connect())
    for body in [[("SET", a, 1), ("SET", b, 1)], [("MSET", a, 1, b, 1)],
                 [("SET", a, 1), ("FLUSHALL",)]]:
        error = client.pipeline([("MULTI",), *body, ("EXEC",)])[-1]
        assert error.startswith("EXECABORT") and "hash tag" in error
        assert "cross_shard_multi" in error
    replies = client.pipeline([("MULTI",), ("SET", a, 1), ("RENAME", a, b), ("EXEC",)])
    assert replies[2].startswith("CROSSSLOT") and replies[3].startswith("EXECABORT")
    assert client.call("EXISTS", a, b) == 0
    assert sum(shard.calls("multi") for shard in shards) == 0


@pytest.mark.parametrize("refused", ["SUBSCRIBE c", "HELLO 3", "WAIT 0 0", "CONFIG SET hz 20",
                                     "CLIENT REPLY OFF", "MONITOR", "SELECT 1", "REPLCONF ACK 0"])
def test_a_command_that_cannot_be_queued_dooms_the_rest(keep, start, shards, refused):
    replies = keep(start(shards).connect()).pipeline(
        [("MULTI",), ("SET", "k", 1), refused.split(), ("INCR", "k"), ("EXEC",), ("GET", "k")])
    assert replies[2].startswith("ERR") and replies[4].startswith("EXECABORT")
    assert replies[5] is None


def test_split_runs_one_transaction_on_each_shard(keep, start, shards):
    proxy = start(shards, cross_shard_multi="split")
    a, b, c = keys_on(proxy, shards)
    client = keep(proxy.connect())
    body = [("MSET", a, 1, b, 2, c, 3), ("INCR", b), ("PING",), ("LLEN", c), ("MGET", c, b, a),
            ("DBSIZE",), ("DEL", a, c)]
    replies = client.pipeline([("MULTI",), *body, ("EXEC",)])[-1]
    assert replies.pop(3).startswith("WRONGTYPE")
    assert replies == ["OK", 3, "PONG", [b"3", b"3", b"1"], 3, 2]
    assert [shard.calls("exec") for shard in shards] == [1, 1, 1]

    shards[0].kill()
    dead, alive = client.pipeline([("MULTI",), ("INCR", a), ("INCR", b), ("EXEC",)])[-1]
    assert shards[0].address in dead and alive == 4


def test_a_watch_is_never_half_kept(keep, start, shards):
    proxy = start(shards, cross_shard_multi="split", tracking=False, health_check_ms=0)
    a, b, _ = keys_on(proxy, shards)
    client = keep(proxy.connect())
    replies = client.pipeline([("WATCH", a), ("WATCH", b), ("MULTI",), ("SET", a, 1), ("EXEC",)])
    assert replies[1].startswith("CROSSSLOT") and replies[4].startswith("EXECABORT")
    assert "watched" in client.pipeline([("WATCH", a), ("MULTI",), ("SET", b, 1), ("EXEC",)])[-1]

    client.call("WATCH", a)
    shards[0].call("CLIENT", "KILL", "TYPE", "normal")
    wait_for(lambda: proxy.stats()["backends"][0]["connections"] == 1, "only the inbox")
    assert client.pipeline([("GET", a), ("MULTI",), ("SET", a, 1), ("EXEC",)])[-1] is None
    assert client.call("EXISTS", a, b) == 0
    wait_all_returned(proxy)


def test_a_watch_does_not_pass_to_the_next_borrower(keep, start, redis):
    proxy = start([redis])
    for ending in [[("UNWATCH",)], [("MULTI",), ("DISCARD",)], [("RESET",)], [("QUIT",)],
                   [("MULTI",), ("NOPE",), ("EXEC",)]]:
        keep(proxy.connect()).pipeline([("WATCH", "k"), *ending])
        wait_all_returned(proxy)
        redis.call("INCR", "k")
        assert keep(proxy.connect()).pipeline([("WATCH", "j"), ("MULTI",), ("EXEC",)])[-1] == []


def test_optimistic_increments_of_a_hot_key_lose_none(keep, start, shards):
    proxy = start(shards, **EAGER)
    proxy.call("SET", "k", 0)
    done = []

    def incrementer():
        client = keep(proxy.connect())

        def step():
            value = int(client.pipeline([("WATCH", "k"), ("GET", "k")])[1]) + 1
            if client.pipeline([("MULTI",), ("SET", "k", value), ("EXEC",)])[-1]:
                done.append(value)
                assert min(map(int, client.pipeline([("GET", "k")] * 10))) >= value
        return step

    with Workers(incrementer(), incrementer(), incrementer()) as workers:
        wait_for(lambda: len(done) > 1000 or workers.errors, seconds=120)
    assert sorted(done) == list(range(1, int(proxy.call("GET", "k")) + 1))
    assert proxy.stats()["backends"][0]["connects"] < 10


def test_reads_under_watch_or_multi_come_from_redis(keep, start, redis):
    client = keep(start([keep(untracked(redis))], **EAGER).connect())
    heat(client, "GET", "k")
    redis.call("SET", "k", "direct")
    assert client.pipeline([("MULTI",), ("GET", "k"), ("EXEC",)])[-1] == [b"direct"]
    assert client.pipeline([("WATCH", "j"), ("GET", "k")])[-1] == b"direct"


def test_a_client_that_leaves_inside_multi_runs_nothing(start, redis):
    proxy = start([redis])
    wait_tracking(proxy)
    calls_at_start = redis.calls()
    with proxy.connect() as client:
        client.write(encode("MULTI") + encode("SET", "k", 1))
    wait_for(lambda: proxy.stats()["clients"] == 0)
    assert redis.calls() == calls_at_start


def test_reordering_the_backends_leaves_a_watch_on_its_shard(keep, start, shards):
    proxy = start(shards)
    a, _, c = keys_on(proxy, shards)
    client = keep(proxy.connect())
    for key, outcome in [(c, "watched"), (a, "None")]:
        client.call("WATCH", a)
        assert proxy.reload(backends=proxy.settings["backends"][::-1])
        proxy.call("INCR", a)
        assert outcome in str(client.pipeline([("MULTI",), ("SET", key, 1), ("EXEC",)])[-1])


def test_nothing_runs_if_the_backend_user_may_not_use_multi(keep, start, redis):
    redis.call("ACL", "SETUSER", "proxy", "on", ">pw", "~*", "+@all", "-multi")
    client = keep(start([redis], backend_user="proxy", backend_password="pw").connect())
    client.call("AUTH", "proxy", "pw")
    transaction = [("MULTI",), ("INCR", "k"), ("EXEC",)]
    assert client.pipeline(transaction)[-1].startswith("EXECABORT")
    redis.call("ACL", "SETUSER", "proxy", "+multi")
    assert client.pipeline(transaction)[-1] == [1]


def test_a_select_whose_reply_is_withheld_leaves_no_one_in_the_wrong_database(keep, start, redis):
    keep(redis.connect()).pipeline([("RPUSH", "l", "db0"), ("SELECT", 1), ("RPUSH", "l", "db1"),
                                    ("SET", "big", "x" * (2 << 20))])
    proxy = start([redis], client_output_buffer_limit=1 << 20)
    client = keep(proxy.connect())
    replies = client.pipeline([("MULTI",), ("SELECT", 1), ("GET", "big"), ("EXEC",),
                               ("LINDEX", "l", 0)])
    assert "has run" in replies[3] and replies[4] == b"db1"
    assert proxy.call("BLPOP", "l", 1) == [b"l", b"db0"]
