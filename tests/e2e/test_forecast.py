"""heatsink --analyze, on captures from real servers and beside what a real heatsink then does."""

import json
import os
import pty
import random
import subprocess
import time
from contextlib import contextmanager

import pytest
from harness.rebuilders import rush
from harness.resp import Connection, ReplyError
from harness.servers import BUILD, Redis, wait_for
from helpers import hot_row, not_sanitized

SECRET = "hunter2"


def run(capture, *flags, **options):
    return subprocess.run([BUILD / "heatsink", "--analyze", "-", *flags], input=capture,
                          **options or {"capture_output": True})


@pytest.fixture
def analyze(tmp_path):
    def report(capture, **settings):
        conf = tmp_path / "forecast.conf"
        conf.write_text(json.dumps(settings, default=lambda server: server.address))
        text, as_json = (run(capture, "--conf", conf, *flags) for flags in [[], ["--json"]])
        assert (text.returncode, text.stderr, as_json.stderr) == (0, b"", b"")
        assert SECRET.encode() not in text.stdout + as_json.stdout
        found = json.loads(as_json.stdout)
        assert f" {found['redis_percent']:.1f}% of them" in text.stdout.decode()
        return found
    return report


@contextmanager
def capturing(redis):
    """Gives a bytearray, which holds redis-cli's output afterwards."""
    path, capture = redis.folder / "capture", bytearray()
    with open(path, "wb") as output, subprocess.Popen(
            ["redis-cli", "-p", str(redis.port), "MONITOR"], stdout=output) as monitor:
        try:
            wait_for(path.read_bytes)
            yield capture
            redis.call("ECHO", "the end")
            wait_for(lambda: path.read_bytes().endswith(b'"the end"\n'))
        finally:
            monitor.terminate()
    capture += path.read_bytes().rsplit(b"\n", 2)[0] + b"\n"


def written(commands, per_second=10_000, connections=7):
    return "".join(f"{1_700_000_000 + n / per_second:.6f} [0 10.0.0.1:{5000 + n % connections}] "
                   + " ".join(f'"{word}"' for word in command) + "\n"
                   for n, command in enumerate(commands)).encode()


def skewed(dice):
    return f"item:{int(dice.paretovariate(0.7))}"


# Each gives one pipeline.
TRAFFIC = {
    "one hot key": lambda dice: [("GET", "hot" if dice.random() < 0.6 else dice.random())],
    "skewed, with writes": lambda dice: [
        ("SET", skewed(dice), SECRET) if dice.random() < 0.01 else ("GET", skewed(dice))],
    "churning": lambda dice: [("INCR" if dice.random() < 0.4 else "GET", "stock")],
    "mgets": lambda dice: [("MGET", skewed(dice), skewed(dice))],
    "mgets with cold keys": lambda dice: [("MGET", "hot", dice.random()) for _ in range(5)],
    "behind a script": lambda dice: [("EVAL", "return 1", 1, dice.random()), ("GET", "hot"),
                                     ("GET", "item:1"), ("GET", "item:1")],
    "behind a read": lambda dice: [("TTL", "hot"), ("GET", "hot"), ("GET", "item:1")],
}


def play(client, redis, traffic):
    """Returns a capture of the traffic, and the percentage of it that reached Redis."""
    dice = random.Random(1)
    redis.call("MSET", *(word for n in range(1, 50) for word in (f"item:{n}", "v")), "hot", "v")
    # The capture has the times at which the requests were really sent, however busy this machine.
    lines, began = [], time.monotonic()
    while len(lines) < 6000:
        time.sleep(max(0, began + len(lines) / 4000 - time.monotonic()))
        commands, now = traffic(dice), time.time()
        lines += [f"{now + n / 1e6:.6f} [0 10.0.0.1:5000] " + " ".join(f'"{w}"' for w in command)
                  for n, command in enumerate(commands)]
        client.pipeline(commands)
    reached = sum(map(redis.calls, ["get", "mget", "set", "incr", "eval", "ttl"]))
    return "\n".join(lines).encode(), reached / 60


@pytest.mark.parametrize("name", TRAFFIC)
def test_the_forecast_is_within_five_points_of_what_happens(keep, start, analyze, name):
    # While this machine stalls heatsink or Redis, nothing is cached, and no capture shows that.
    errors = []
    while len(errors) < 3 and all(abs(error) > 5 for error in errors):
        redis = keep(Redis())
        client = keep(start([redis], min_qps=100).connect())
        capture, percent = play(client, redis, TRAFFIC[name])
        report = analyze(capture, min_qps=100)
        assert report["requests"] == 6000
        errors.append(report["redis_percent"] - percent)
    assert abs(errors[-1]) <= 5, errors


def test_it_reads_a_real_servers_capture(keep, start, analyze):
    redis = keep(Redis("--unixsocket", "a b].sock", "--bind", "127.0.0.1", "::1"))
    key = b'a "b"\\x41\n\t\xff\xc3\xa9'
    with capturing(redis) as capture:
        client = keep(redis.connect())
        client.pipeline([("AUTH", SECRET),
                         ("HELLO", 3, "AUTH", "default", SECRET, "SETNAME", "web"),
                         ("SELECT", 2), ("SET", key, SECRET * 10_000),
                         ("EVAL", f"return redis.call('SET', 'inner', '{SECRET}')", 0)])
        client.pipeline([("STRLEN", key)] * 3000 + [("HGET", "user:1", SECRET)] * 2000)
        keep(Connection(str(redis.folder / "a b].sock"))).call("GET", "")
        keep(Connection(redis.port, "::1")).pipeline([("PING",)] * 2)
    report = analyze(capture, min_qps=100)
    proxy = start([redis], min_qps=100)
    shown = hot_row(proxy, keep(proxy.connect()), ("GET", key))["key"]
    assert [(row["key"], row["db"]) for row in report["keys"]] == [(shown, 2), ("user:1", 2)]
    assert [(row["client"], row["host"], row["requests"]) for row in report["senders"]] == [
        ("web", "127.0.0.1", 5004), ("", "[::1]", 2), *(
            ("", row["host"], 1) for row in report["senders"][2:])]
    assert {row["host"] for row in report["senders"][2:]} == {"127.0.0.1", "unix:a b].sock"}
    assert {row["prefix"] for row in report["prefixes"]} >= {"user:"}
    assert report["refused"] == [] and report["redis_percent"] < 10

    saved_by_an_editor = b"\xef\xbb\xbf" + capture.replace(b"\n", b"\r\n") + b"\r\n"
    assert analyze(saved_by_an_editor, min_qps=100) == report


def test_a_capture_may_be_cut_anywhere():
    whole, last = written([("GET", "k")]), rb'1700000001.5 [0 [::1]:5] "SET" "a\x41\n" "b"'
    for cut in range(len(last)):
        assert json.loads(run(whole + last[:cut], "--json").stdout)["requests"] in (1, 2)


@pytest.mark.parametrize("line", [
    f"(error) NOAUTH {SECRET}", "OK", f'1.5 "GET" "{SECRET}"', f'1.5 [0 a:1] "GET" {SECRET}',
    f'1.5 [0 a:1] "GET" "{SECRET}', r'1.5 [0 a:1] "GET" "\q"', r'1.5 [0 a:1] "GET" "\x4"',
    '1.5 [0 a:1] "GET""k"', "1.5 [0 a:1]", '1.5 [x a:1] "GET" "k"', "\0" * 10])
def test_any_other_line_is_refused_by_its_number(line):
    good = written([("GET", "k")])
    result = run(b"OK\n" + good + line.encode() + b"\n" + good)
    assert (result.returncode, result.stdout) == (1, b"")
    assert b"standard input:3: " in result.stderr and SECRET.encode() not in result.stderr


def test_an_empty_or_missing_capture_is_named(tmp_path):
    assert b"holds no command" in run(b"OK\n").stderr
    for path, cause in [(tmp_path / "none", b"No such file"), (tmp_path, b"Is a directory")]:
        assert cause in run(b"", "--analyze", path).stderr


def test_each_setting_that_it_offers_mends_what_it_is_for(keep, start, shards, redis, analyze):
    script = f"redis.call('SET', 'job:' .. ARGV[1] .. ':data', '{SECRET}') return 1"
    keys = [f"{name}:{n}:all" for n in range(8) for name in ("cart", "likes")]
    steps = [[("SUNION", *keys)], [("MULTI",), *(("DEL", key) for key in keys), ("EXEC",)],
             [("WATCH", "w:1"), ("MULTI",), *(("INCR", f"w:{n}:count") for n in range(9)),
              ("EXEC",)],
             [("MULTI",), ("SET", "a", 1), ("DBSIZE",), ("EXEC",)],
             [("EVAL", "return 0", 2, "test1", "test2")], [("ACL", "WHOAMI")],
             [("EVAL", "return 1", len(keys), *keys)],
             [("EVAL", script, 1, "queue:1", n) for n in range(20)]]
    backends = [{"address": shard, "name": f"shard{n}"} for n, shard in enumerate(shards)]

    def works(step, **settings):
        for shard in shards:
            shard.call("FLUSHALL")
        proxy = start(backends, **settings)
        replies = keep(proxy.connect()).pipeline(step)
        return not any(isinstance(reply, ReplyError) for reply in replies) and (
            len(step) < 20 or all(proxy.call("EXISTS", f"job:{n}:data") for n in range(20)))

    for step in steps:
        with capturing(redis) as capture:
            keep(redis.connect()).pipeline([("MSET", "a", 1, "zebra", 2), *step])
        refused = analyze(capture, backends=backends)["refused"]
        assert len(refused) == 1, step
        found = refused[0]
        assert not works(step) and works(step, **found["setting"]), found
        assert analyze(capture, backends=backends, **found["setting"])["refused"] == []


def test_it_lists_what_a_cluster_a_quota_or_a_cap_would_refuse(analyze):
    capture = written([("SUNION", "{a}1", "{a}2"), ("SUNION", "a", "b"), ("KEYS", SECRET),
                       ("CONFIG", "SET", "requirepass", SECRET), *[("INCR", "k")] * 15])
    capture += b'1700000001.0 [3 10.0.0.2:1] "SELECT" "3"\n'
    report = analyze(capture, mode="cluster", quotas=[{"command": "KEYS", "limit_qps": 0}],
                     rules=[{"match": "k", "limit_qps": 10}])
    assert {row["command"]: (row["count"], row["first_line"]) for row in report["refused"]} == {
        "SUNION": (1, 2), "KEYS": (1, 3), "CONFIG SET": (1, 4), "INCR": (5, 15), "SELECT": (1, 20)}


def test_scripts_of_merged_captures_are_not_mistaken_for_each_other(analyze):
    capture = "".join(f'1.{n:03}1 [0 a:1] "EVAL" "s" "1" "{n}:a"\n1.{n:03}2 [0 a:2] "EVAL" "s" "1" '
                      f'"{n}:b"\n1.{n:03}3 [0 lua] "INCR" "{n}:a"\n' for n in range(100))
    assert analyze(capture.encode(), mode="cluster")["refused"] == []


def test_it_connects_to_nothing(redis, analyze):
    before = int(redis.info("stats")["total_connections_received"])
    for settings in [{"backends": [redis], "fleet_redis": redis, "fleet_name": "f"},
                     {"backends": [redis], "mode": "cluster"},
                     {"backends": ["a", "b"], "mode": "sentinel", "sentinels": [redis]}]:
        analyze(written([("GET", "k")] * 5000), **settings)
    assert int(redis.info("stats")["total_connections_received"]) == before + 1


def test_a_suggestion_gives_the_share_that_it_promises(analyze):
    dice = random.Random(1)
    capture = written(("GET", f"k{dice.randrange(40)}") for _ in range(50_000))
    report = analyze(capture)
    assert report["redis_percent"] == 100 and report["keys"] == [] and report["suggestions"]
    for each in report["suggestions"]:
        assert analyze(capture, **each["setting"])["redis_percent"] == each["redis_percent"] < 50


def test_it_sees_a_stampede_and_not_a_key_that_is_merely_shared(keep, redis, analyze):
    clients = [keep(redis.connect()) for _ in range(20)]
    with capturing(redis) as capture:
        wasted = sum(visit.has_rebuilt for visit in rush(
            clients, ("GET", "page"), lambda client: client.call("SET", "page", SECRET), 0.5)) - 1
        for client in clients * 5:
            client.pipeline([("GET", "session"), ("SET", "session", 1)])
    [found] = analyze(capture)["stampedes"]
    assert (found["key"], found["times"], found["wasted_rebuilds"]) == ("page", 1, wasted)
    dice = random.Random(1)
    at_random = written((("SET", skewed(dice), 1) if dice.random() < 0.1 else ("GET", skewed(dice))
                         for _ in range(100_000)), connections=700)
    assert analyze(at_random)["stampedes"] == []


@not_sanitized
def test_its_memory_is_fixed_and_it_shows_progress_on_a_terminal(tmp_path):
    with open(tmp_path / "capture", "wb") as capture:
        capture.write(b'1.0 [0 a:1] "SET" "k" "' + b"x" * 100_000_000 + b'"\n')
        capture.writelines(b'1.%06d [%d 10.%d:1] "%b.x%d" "p%d:k"\n' % (
            n, n % 16, n, b"GET", n % 999, n) for n in range(400_000))
    screen, terminal = pty.openpty()
    process = subprocess.Popen(["prlimit", f"--data={100 << 20}", BUILD / "heatsink", "--analyze",
                                tmp_path / "capture"], stdout=subprocess.DEVNULL, stderr=terminal)
    assert process.wait() == 0 and b" lines, " in os.read(screen, 4096)
    (tmp_path / "capture").unlink()
