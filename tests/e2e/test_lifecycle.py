"""Starting, reloading and stopping."""

import functools
import itertools
import re

import pytest
from harness.resp import Connection, encode
from harness.servers import ROOT, Redis, wait_for
from helpers import EAGER, NEVER_HOT, Workers, heat, hot_row, wait_in_flight
from helpers import run_heatsink as run


def test_version_help_and_check():
    assert re.fullmatch(r"heatsink \d+\.\d+\.\d+\n", run("--version").stdout)
    helped = run("--help")
    assert helped.returncode == 0 and "--min_qps=1000" in helped.stdout
    assert not re.search("flagfile|logtostderr|--password=", helped.stdout)
    checked = run("--check", "--conf", ROOT / "conf/heatsink.conf")
    assert checked.returncode == 0 and "OK" in checked.stdout


def test_a_mistake_gives_one_line_and_a_failure(keep, start, redis, tmp_path):
    proxy = start([redis])
    (tmp_path / "bad").write_text('{\n  "expire_ms": -1\n}')
    free = f"127.0.0.1:{proxy.take_port()}"
    for arguments, expected in [
        (["--conf", tmp_path / "bad"], "bad:2: expire_ms: expected a whole number"),
        (["--check", "--conf", tmp_path / "bad"], "bad:2: expire_ms"),
        (["--conf", tmp_path / "none"], "No such file"), (["--conf", tmp_path], "Is a directory"),
        (["--conf", "/dev/zero"], "1 MiB at most"), (["--min_qps=lots"], "--min_qps: expected"),
        (["--nope"], "unknown command line flag"), (["my.conf"], "--conf"),
        (["--against", tmp_path / "bad"], "--against goes with --check"),
        (["--check", "--against="], "--against: the value is empty"),
        (["--pool=shop"], "--pool goes with --import_twemproxy"),
        (["--import_twemproxy", tmp_path / "none"], "No such file"),
        (["--import_twemproxy=x", "--min_qps=1"], "takes no other flag"),
        (["--reload=me"], "expected a process id"), (["--reload=me", "--check"], "no other flag"),
        (["--check", "--http_listen=:0"], "--http_listen: expected an address"),
        (["--password=x"], "only be set in the conf file"),
        (["--listen", redis.address, "--http_listen", free], f"{redis.address}: Address already"),
        (["--listen", free, "--http_listen", redis.address], f"{redis.address}: Address already"),
    ]:
        result = run(*arguments)
        assert result.returncode == 1 and result.stderr.count("\n") == 1, arguments
        assert expected in result.stderr


def test_listens_on_a_unix_socket_and_takes_over_an_abandoned_one(keep, start, redis, tmp_path):
    path = tmp_path / "heatsink.sock"
    proxy = start([redis], listen=str(path))
    proxy.kill()
    (proxy.folder / "log").unlink()
    proxy.start()
    assert keep(Connection(str(path))).call("INCR", "k") == 1
    proxy.process.terminate()
    proxy.process.wait()
    assert not path.exists()


def test_reloading_tunes_the_cache(keep, start, redis):
    proxy = start([redis], **NEVER_HOT)
    client = keep(proxy.connect())
    client.pipeline([("GET", "k")] * 1000)
    assert redis.calls("get") == 1000
    assert proxy.reload(**EAGER)
    hot_row(proxy, client, ("GET", "k"), state="cached")
    assert redis.calls("get") < 1010
    assert proxy.reload(cache_count=0)
    hot_row(proxy, client, ("GET", "k"), state="no_room")
    assert proxy.reload(cache_count=10, expire_ms=1)
    before = redis.calls("get")
    wait_for(lambda: heat(client, "GET", "k") or redis.calls("get") > before + 20)


def test_a_file_with_one_mistake_changes_nothing(start, redis):
    proxy = start([redis])
    assert not proxy.reload(min_qps=5, expire_ms="soon")
    assert re.search(r"heatsink.conf:\d+: expire_ms: expected", proxy.log())
    proxy.conf.unlink()
    assert not proxy.reload()
    stats = proxy.stats()
    assert (stats["config"]["min_qps"], stats["reloads_refused"]) == (1000, 2)


def test_a_reload_says_what_it_could_not_apply(start, redis):
    proxy = start([redis], flags=["--min_qps=7"])
    assert proxy.reload(min_qps=8, expire_ms=9, listen=f"127.0.0.1:{proxy.take_port()}")
    assert "the flag --min_qps overrides it" in proxy.log()
    assert "listen needs a restart" in proxy.log()
    assert proxy.stats()["config"].items() >= {
        "min_qps": 7, "expire_ms": 9, "listen": proxy.address}.items()


def test_moving_keys_needs_allow_rehash_and_a_new_address_does_not(keep, start, shards):
    first, second, third = shards
    proxy = start([{"address": first.address, "name": "main"}], **EAGER)
    client = keep(proxy.connect())
    first.call("SET", "k", "first")
    second.call("SET", "k", "second")
    assert heat(client, "GET", "k") == b"first"
    assert not proxy.reload(backends=[third], min_qps=4)
    assert "allow_rehash" in proxy.log() and proxy.stats()["config"]["min_qps"] == 3
    assert proxy.reload(backends=[{"address": second.address, "name": "main"}])
    assert heat(client, "GET", "k") == b"second"
    assert proxy.reload(backends=[third], allow_rehash=True)
    assert client.call("GET", "k") is None
    wait_for(lambda: first.info("clients")["connected_clients"] == "1")


def test_reloads_under_load_lose_and_reorder_nothing(keep, start, redis):
    proxy = start([{"address": redis.address, "name": "main"}], **EAGER)

    def counter(key):
        client, counts = keep(proxy.connect()), itertools.count(1)

        def step():
            replies = client.pipeline(([("INCR", key)] + [("GET", key)] * 9) * 30)
            assert list(map(int, replies)) == [n for n in itertools.islice(counts, 30)
                                               for _ in range(10)]
        return step

    with Workers(counter("a"), counter("b")):
        for n in range(60):
            # Another spelling of the same server: its connections are replaced.
            address = f"{['localhost', '127.0.0.1'][n // 2 % 2]}:{redis.port}"
            assert proxy.reload(backends=[{"address": address, "name": "main"}], min_qps=1 + n % 7,
                                cache_count=n % 3 * 1000, expire_ms=1 + n % 5 * 1000)
    assert proxy.stats()["hits"] > 0


def test_sigterm_answers_what_has_arrived_and_then_exits(keep, start, redis):
    proxy = start([redis])
    busy, idle = keep(proxy.connect()), keep(proxy.connect())
    redis.call("SET", "big", "x" * 3_000_000)
    redis.freeze()
    busy.write(encode("INCR", "k") * 500 + encode("GET", "big"))
    wait_in_flight(proxy, 64)
    proxy.process.terminate()
    assert idle.read_to_end() == b""
    with pytest.raises(ConnectionRefusedError):
        proxy.connect()
    busy.send("INCR", "too late")
    redis.thaw()
    assert [busy.read() for _ in range(500)] == list(range(1, 501))
    assert len(busy.read()) == 3_000_000
    assert busy.read_to_end() == b"" and proxy.process.wait(30) == 0
    assert redis.call("EXISTS", "too late") == 0


def test_sigterm_answers_clients_that_were_not_yet_accepted(keep, start, redis):
    proxy = start([redis])
    proxy.freeze()
    clients = [keep(proxy.connect()) for _ in range(800)]
    for client in clients:
        client.send("INCR", "k")
    proxy.process.terminate()
    proxy.thaw()
    assert sorted(client.read() for client in clients) == list(range(1, 801))
    assert proxy.process.wait(30) == 0


def test_sigterm_does_not_wait_for_ever_on_a_client_that_never_reads(keep, start, redis):
    proxy = start([redis], timeout_ms=500)
    redis.call("SET", "big", "x" * 1_000_000)
    keep(proxy.connect()).write(encode("GET", "big") * 200)
    wait_for(lambda: redis.calls("get"))
    proxy.process.terminate()
    assert proxy.process.wait(30) == 0


def test_a_password_is_asked_for_as_redis_asks(keep, start, redis):
    ours = keep(start([redis], password="pw").connect())
    theirs = keep(keep(Redis("--requirepass", "pw", program="redis-server")).connect())
    # No backend is asked anything for a client that hasn't logged in, so the wording is 7.0's.
    for line in ["GET k", "PING", "SELECT 1", "NOPE", "GET", "AUTH no", "AUTH you pw", "GET k",
                 "AUTH default pw", "GET k", "AUTH no", "GET k", "AUTH pw"]:
        assert ours.call_raw(*line.split()) == theirs.call_raw(*line.split()), line


def test_a_second_signal_ends_it_cleanly_in_the_middle_of_a_merge(keep, start, shards):
    proxy = start(shards, timeout_ms=600_000)
    shards[2].freeze()
    keep(proxy.connect()).send("INFO")
    wait_for(lambda: proxy.stats()["backends"][2]["in_flight"])
    proxy.process.terminate()
    wait_for(lambda: "shutting down" in proxy.log())
    proxy.process.terminate()
    assert proxy.process.wait() == 0


def test_a_second_signal_ends_it_cleanly_while_shared_reads_wait_for_turns(keep, start, redis):
    proxy = start([redis], consistency="linearizable", min_qps=1, timeout_ms=600_000)
    reads = [("LCS", f"k{i}", f"k{i}", "LEN") for i in range(16)]
    clients = [keep(proxy.connect()) for _ in reads]
    for read in reads:
        redis.call("SET", read[1], "ab" * 300)
    with Workers(*[functools.partial(client.call, *read) for client, read in zip(clients, reads)]):
        wait_for(lambda: [row["state"] for row in proxy.get("/hotkeys")["hotkeys"]]
                 == ["shared"] * len(reads))
    redis.freeze()
    for client, read in zip(clients, reads):
        client.send(*read)
    wait_for(lambda: proxy.stats()["backends"][0]["in_flight"])
    proxy.process.terminate()
    wait_for(lambda: "shutting down" in proxy.log())
    proxy.process.terminate()
    assert proxy.process.wait() == 0
