"""Quotas: pacing, bans, and what a bystander sees of them."""

import json
import time

import pytest
from harness.resp import Connection, encode
from harness.servers import wait_for
from helpers import EAGER, PATIENT, Workers, cached, metrics, named, run_heatsink
from users import log_in


def is_banned(reply):
    return isinstance(reply, str) and reply.startswith("THROTTLED ")


def waiting(proxy):
    proxy.stats()
    return [quota["waiting"] for quota in proxy.get("/senders")["quotas"]]


def counting(client, key, depth):
    def step():
        replies = client.pipeline([("INCR", key)] * depth)
        assert all(isinstance(reply, int) for reply in replies) and replies == sorted(replies)
    return step


def wait_rate(redis, limit):
    """No second may be far over the limit, and one must come close: a busy machine can be slow."""
    def is_close():
        began, before = time.monotonic(), redis.calls("incr")
        time.sleep(1)
        count = redis.calls("incr") - before
        seconds = time.monotonic() - began
        assert count <= 1.1 * limit * seconds + 100
        return abs(count / seconds - limit) <= limit / 10
    wait_for(is_close, f"{limit} a second")


@pytest.mark.parametrize("connections, depth, limit", [(1, 1, 200), (1, 500, 2000), (8, 20, 2000)])
def test_a_sender_is_paced_in_sum_from_a_reload_on(keep, start, redis, connections, depth, limit):
    proxy = start([redis])
    with Workers(*(counting(named(keep, proxy, f"etl-{n}"), f"batch:{n}", depth)
                   for n in range(connections))):
        assert proxy.reload(quotas=[{"client": "etl*", "limit_qps": limit}])
        wait_for(lambda: waiting(proxy)[0])
        wait_rate(redis, limit)
        assert metrics(proxy)['quota_waits_total{quota="1"}'] > 0
        assert proxy.get("/senders")["quotas"][0]["last_held"]["client"].startswith("etl-")
    assert all(redis.call("GET", f"batch:{n}") for n in range(connections))
    assert proxy.stats()["errors"] == 0


def test_one_that_waits_delays_no_one_else_and_a_reload_frees_it(keep, start, redis):
    proxy = start([redis], **EAGER, quotas=[{"match": "k*", "limit_qps": 100_000},
                                            {"client": "etl", "limit_qps": 1}])
    etl, web = named(keep, proxy, "etl"), named(keep, proxy, "web")
    etl.write(b"".join(encode("SET", "k", n) + encode("GET", "k") for n in range(500)))
    wait_for(lambda: waiting(proxy) == [0, 1])
    assert web.pipeline([("INCR", "k2")] * 1000)[-1] == 1000
    assert cached(web, redis, "GET", "k2") == b"1000"
    assert named(keep, proxy, "etl").call("PING") == "PONG"
    assert waiting(proxy) == [0, 1]
    assert proxy.reload(quotas=[])
    assert [etl.read() for _ in range(1000)] == [
        reply for n in range(500) for reply in ("OK", b"%d" % n)]


def test_transactions_and_several_keys_are_paced_too(keep, start, redis):
    proxy = start([redis], quotas=[{"match": "batch:*", "limit_qps": 300}])
    client = keep(proxy.connect())

    def transact():
        replies = client.pipeline([("MULTI",), *[("INCR", "batch:1")] * 3, ("EXEC",)] * 10)
        assert all(len(reply) == 3 for reply in replies[4::5])
    with Workers(transact):
        wait_rate(redis, 300)
    assert proxy.reload(quotas=[{"match": "batch:*", "limit_qps": 0}])
    assert is_banned(client.call("MSET", "other", 1, "batch:1", 1))
    assert client.call("EXISTS", "other") == 0


def test_a_ban_holds_in_any_case_inline_and_in_a_transaction(keep, start, shards):
    proxy = start(shards, quotas=[{"command": ["keys", "Object"], "limit_qps": 0}])
    client = keep(proxy.connect())
    assert all(is_banned(client.call(*words)) for words in [
        ("KEYS", "*"), ("kEyS", "*"), ("OBJECT", "encoding", "k")])
    client.write(b"keys *\r\n")
    assert is_banned(client.read())
    begun, queued, refused, ended = client.pipeline(
        [("MULTI",), ("SET", "k", 1), ("keys", "*"), ("EXEC",)])
    assert (begun, queued) == ("OK", "QUEUED") and is_banned(refused)
    assert ended.startswith("EXECABORT")
    replies = client.pipeline([("GET", "k"), ("KEYS", "*")] * 300)
    assert replies[::2] == [None] * 300 and all(map(is_banned, replies[1::2]))
    assert sum(shard.calls("keys") for shard in shards) == 0
    assert proxy.stats()["throttled"] == proxy.get("/senders")["quotas"][0]["refused"] == 305


def test_a_ban_on_a_database_holds_behind_a_queued_select(keep, start, redis):
    proxy = start([redis], quotas=[{"db": 3, "limit_qps": 0}])
    client = keep(proxy.connect())
    assert is_banned(client.pipeline([("MULTI",), ("SELECT", 3), ("SET", "k", 1), ("EXEC",)])[2])
    assert client.call("SET", "k", 1) == "OK" and is_banned(client.call("MOVE", "k", 3))
    assert client.call("SELECT", 3) == "OK" and is_banned(client.call("BLPOP", "k", 1))
    assert list(redis.info("keyspace")) == ["db0"]


def test_each_selector_narrows_and_follows_a_new_name_or_login(keep, begin):
    estate, proxy = begin(quotas=[{"user": "cart", "client": "", "limit_qps": 0},
                                  {"host": "10.0.0.0/8", "limit_qps": 0},
                                  {"host": "127.0.0.1", "command": "TTL", "limit_qps": 0}])
    estate.acl("cart", "+client|setname")
    client = log_in(keep, proxy, "cart")
    assert is_banned(client.call("GET", "cart:1"))
    assert client.pipeline([("CLIENT", "SETNAME", "a"), ("GET", "cart:1")]) == ["OK", None]
    assert is_banned(client.pipeline([("CLIENT", "SETNAME", ""), ("GET", "cart:1")])[1])
    assert client.pipeline([("AUTH", "stock", "stock-pw"), ("GET", "stock:1")]) == ["OK", None]
    assert is_banned(client.call("TTL", "stock:1"))


def test_what_waits_is_run_after_a_hang_up_and_at_a_stop(keep, start, redis):
    proxy = start([redis], quotas=[{"match": "left", "limit_qps": 100},
                                   {"match": "stays", "limit_qps": 1}])
    with proxy.connect() as leaver:
        leaver.write(encode("INCR", "left") * 50)
    wait_for(lambda: redis.call("GET", "left") == b"50")
    client = keep(proxy.connect())
    client.write(encode("INCR", "stays") * 200)
    wait_for(lambda: waiting(proxy) == [0, 1])
    proxy.process.terminate()
    assert [client.read() for _ in range(200)] == list(range(1, 201))


def test_a_reload_during_a_stop_leaves_the_report_on_quotas_whole(keep, start, redis):
    proxy = start([redis], **PATIENT, quotas=[{"db": n, "limit_qps": 1} for n in (1, 2, 3)])
    client = keep(proxy.connect())
    client.call("GET", "k")
    redis.freeze()
    client.send("GET", "k")
    wait_for(lambda: proxy.stats()["requests"] == 2)
    proxy.process.terminate()
    wait_for(lambda: "shutting down" in proxy.log())
    assert proxy.reload(quotas=[{"db": 0, "limit_qps": 1}])
    assert waiting(proxy) == [0]
    redis.thaw()
    assert client.read() is None
    assert proxy.process.wait(30) == 0


def test_an_abandoned_pipeline_runs_before_its_retry_and_pops_no_job(keep, start, redis):
    proxy = start([redis], quotas=[{"client": "app", "limit_qps": 10}])
    redis.call("RPUSH", "jobs", "first")
    with named(keep, proxy, "app") as leaver:
        leaver.write(encode("SET", "state", "old") * 30 + encode("BLPOP", "jobs", 0))
        wait_for(lambda: redis.call("GET", "state"))
    assert named(keep, proxy, "app").call("SET", "state", "new") == "OK"
    wait_for(lambda: proxy.stats()["clients"] == 1)
    assert (redis.calls("set"), redis.call("GET", "state")) == (31, b"new")
    assert redis.call("LLEN", "jobs") == 1


@pytest.mark.parametrize("size", [10, 70_000])
def test_those_that_have_left_cannot_fill_maxclients(start, redis, size):
    proxy = start([redis], maxclients=200, quotas=[{"match": "k", "limit_qps": 1}])
    for _ in range(3):
        for _ in range(100):
            with Connection(proxy.port) as leaver:
                leaver.send("SET", "k", "x" * size)
        wait_for(lambda: proxy.stats()["clients"] <= 50)
    overflows = proxy.stats()["overflows"]
    assert overflows["quota_queue"] > 0 == overflows["clients"]


@pytest.mark.parametrize("quota, cause", [
    ({"client": "etl"}, 'expected a "limit_qps"'),
    ({"limit_qps": 5}, 'expected a "client", '),
    ({"clinet": "etl", "limit_qps": 5}, "clinet"),
    ({"client": "etl", "limit_qps": -1}, "limit_qps: expected a whole number"),
    ({"host": "app.example", "limit_qps": 5}, "host: expected an IP address"),
    ({"command": [], "limit_qps": 5}, "command: expected"),
    ({"command": "KEYS", "match": "a*", "limit_qps": 0}, "KEYS names none"),
    ("etl", "expected a quota")])
def test_a_bad_quota_is_refused_by_name(tmp_path, quota, cause):
    conf = tmp_path / "my.conf"
    conf.write_text('{"quotas": [{"db": 1, "limit_qps": 1},\n%s]}' % json.dumps(quota))
    result = run_heatsink("--conf", conf, "--check")
    assert result.returncode == 1 and "quotas: quota 2: " in result.stderr
    assert cause in result.stderr


def test_a_command_that_may_be_misspelled_is_named(tmp_path):
    conf = tmp_path / "my.conf"
    conf.write_text('{"quotas": [{"command": "KYES", "limit_qps": 0}]}')
    result = run_heatsink("--conf", conf, "--check")
    assert result.returncode == 0 and "quota 1 names KYES" in result.stderr
