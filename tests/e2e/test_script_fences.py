"""Whatever a script makes Redis send, only its own client hears of it."""
import random
import re

import pytest
from harness.resp import ReplyError, encode
from harness.servers import BUILD, Redis, wait_for
from harness.topologies import Cluster
from helpers import FakeBackend, Workers, wait_in_flight

PIECES = [b"\r\n", b"\r\n", b"\r\n", b"\r", b"\n", b"+forged", b"-ERR x", b"-BUSY x", b":1", b"$-1",
          b"$3", b"$47", b"$99999", b"*4", b"*99", b"%1", b">2", b"|1", b"_", b"heatsink-fence:",
          b">2\r\n$10\r\ninvalidate\r\n_", b"-READONLY", b"-ERR max number of clients", b"\xff"]


def flags_error(payload):
    """A script that every tested server refuses with an error that holds `payload` as it is."""
    return b'#!lua flags="z%s"\nreturn 1' % b"".join(b"\\x%02x" % byte for byte in payload)


def hostile_request(chance):
    payload = b"".join(chance.choice(PIECES) if chance.random() < 0.9 else chance.randbytes(3)
                       for _ in range(chance.randrange(1, 12))).replace(b"\0", b"")
    script = flags_error(payload)
    return chance.choice([
        ("EVAL", script, 1, "{t}"), ("EVAL", "error(ARGV[1])", 1, "{t}", payload),
        ("EVAL", "error({err=ARGV[1]})", 1, "{t}", payload), ("FCALL", "fail", 1, "{t}", payload),
        ("SCRIPT", "LOAD", script), ("FUNCTION", "LOAD", script.replace(b"flags=", b"name=x "))])


def in_one_batch(proxy, backend, *batches):
    """Has each (client, commands) reach the backend in turn, with none answered meanwhile."""
    backend.freeze()
    for client, commands in batches:
        before = proxy.stats()["requests"]
        client.write(b"".join(encode(*command) for command in commands))
        wait_for(lambda: proxy.stats()["requests"] == before + len(commands))
    backend.thaw()
    return [[client.read() for _ in commands] for client, commands in batches]


@pytest.mark.parametrize("mode, protocol, seed", [("one", 2, 1), ("one", 3, 2), ("cluster", 2, 3)])
def test_arbitrary_bytes_in_script_errors_harm_no_bystander(keep, start, mode, protocol, seed):
    proxy = (start(keep(Cluster()).nodes, mode="cluster") if mode == "cluster"
             else start([keep(Redis())]))
    culprit, bystander = keep(proxy.connect()), keep(proxy.connect())
    for client in (culprit, bystander):
        client.call("HELLO", protocol)
    culprit.call("SET", "{t}own", "own")
    culprit.call("FUNCTION", "LOAD", "#!lua name=lib\n"
                 "redis.register_function('fail', function(_, args) error(args[1]) end)")
    counted = [0]

    def count():
        first = counted[0] + 1
        assert bystander.pipeline([("INCR", "{t}n")] * 20) == list(range(first, first + 20))
        counted[0] += 20

    chance = random.Random(seed)
    own = ("GET", "{t}own")
    with Workers(count):
        for _ in range(600):
            first, second = hostile_request(chance), hostile_request(chance)
            culprit.write(encode(*first) + encode(*own))
            assert re.fullmatch(rb"-[^\r]*(\r[^\n][^\r]*)*\r+\n", read_line(culprit)), first
            assert culprit.read() == b"own"
            if mode == "cluster" and second[1] == "LOAD":
                continue  # It is for every node, so it can't share a transaction with a key.
            culprit.write(b"".join(encode(*c) for c in [("MULTI",), own, second, own, ("EXEC",)]))
            assert [culprit.read() for _ in range(4)] == ["OK"] + ["QUEUED"] * 3
            assert (culprit.reader.readline(), culprit.read()) == (b"*3\r\n", b"own"), second
            assert read_line(culprit).startswith(b"-") and culprit.read() == b"own", second
    assert counted[0] > 100
    assert all(backend["unanswered"] == 0 for backend in proxy.stats()["backends"])


def read_line(client):
    """Up to CRLF: a bare line feed in an error is passed on, as Redis sends it."""
    line = client.reader.readline()
    while not line.endswith(b"\r\n"):
        line += client.reader.readline()
    return line


def test_a_script_in_a_transaction_cannot_swallow_the_reply_behind_it(keep, start, redis):
    proxy = start([redis])
    culprit, bystander = keep(proxy.connect()), keep(proxy.connect())
    bystander.call("SET", "mine", "private")
    transaction = [("MULTI",), ("EVAL", flags_error(b"\r\n*4\r\n+"), 0), ("GET", "none"), ("EXEC",)]
    first, second = in_one_batch(proxy, redis, (culprit, transaction),
                                 (bystander, [("GET", "mine")]))
    assert first[-1] == ["ERR Unexpected flag in script shebang: z  *4  +", None]
    assert second == [b"private"]


def test_nor_can_it_carry_a_password_past_the_filter(keep, start):
    client = keep(start([keep(Redis("--masterauth", "s3cret"))]).connect())
    replies = client.pipeline([("MULTI",), ("EVAL", flags_error(b"\r\n*2\r\n+name"), 0),
                               ("CONFIG", "GET", "masterauth"), ("EXEC",)])
    assert replies[-1][1] == []


def test_an_ordinary_error_of_several_lines_is_one_error(keep, start, redis):
    proxy = start([redis])
    proxy.call("SET", "n", 0)
    [error], written = in_one_batch(
        proxy, redis, (keep(proxy.connect()), [("EVAL", r'error("a\r\nb")', 0)]),
        (keep(proxy.connect()), [("INCR", "n")]))
    assert isinstance(error, ReplyError) and "a  b" in error and written == [1]


def test_so_is_a_modules(keep, start):
    redis = keep(Redis("--loadmodule", str(BUILD / "tests/libtest_module.so")))
    client = keep(start([redis]).connect())
    assert client.pipeline([("T.EVAL", "k", flags_error(b"\r\n+forged")), ("INCR", "n")]) == [
        "ERR Unexpected flag in script shebang: z  +forged", 1]


def test_fences_cost_redis_no_errors_and_never_repeat(keep, start, redis):
    monitor = keep(redis.connect())
    monitor.call("MONITOR")
    keep(start([redis]).connect()).pipeline([("EVAL", "return 1", 0)] * 50)
    secrets = set()
    while len(secrets) < 50:
        for secret in re.findall(r'"(?:PING|ECHO)" "(.+)"', monitor.read()):
            assert secret not in secrets
            secrets.add(secret)
    assert redis.info("errorstats") == {}


def assert_each_gets_the_refusal(proxy, culprit, bystander, code):
    for _ in range(3):
        culprit.write(encode("EVAL", "return 1", 0) * 20)
        assert bystander.call("INCR", "n").startswith(code)
        assert all(culprit.read().startswith(code) for _ in range(20))
    assert proxy.stats()["backends"][0]["unanswered"] == 0 and "is down" not in proxy.log()


def test_a_busy_backend_gives_each_client_its_own_error(keep, start):
    redis = keep(Redis("--busy-reply-threshold", "10"))
    proxy = start([redis])
    culprit, bystander = keep(proxy.connect()), keep(proxy.connect())
    assert bystander.call("INCR", "n") == 1
    keep(redis.connect()).send("EVAL", "while true do end", 0)
    wait_for(lambda: redis.call("PING").startswith("BUSY"))
    assert_each_gets_the_refusal(proxy, culprit, bystander, "BUSY")
    assert culprit.call("NOT-KNOWN-YET", 1).startswith("BUSY")
    redis.call("SCRIPT", "KILL")
    wait_for(lambda: culprit.call("EVAL", "return 1", 0) == 1)
    assert bystander.call("INCR", "n") == 2


def test_so_does_one_that_is_loading(keep, start, slow_to_load):
    proxy = start([slow_to_load])
    culprit, bystander = keep(proxy.connect()), keep(proxy.connect())
    with slow_to_load.loading():
        assert_each_gets_the_refusal(proxy, culprit, bystander, "LOADING")
    assert bystander.call("INCR", "n") == 1


def test_a_user_without_ping_can_run_scripts(keep, start, redis):
    redis.call("ACL", "SETUSER", "app", "on", ">pw", "~*", "+@all", "-ping")
    client = keep(start([redis], backend_user="app", backend_password="pw").connect())
    client.call("AUTH", "app", "pw")
    assert client.pipeline([("EVAL", "return 7", 0), ("INCR", "n")]) == [7, 1]
    assert client.pipeline([("EVAL", flags_error(b"\r\n+x"), 0), ("INCR", "n")])[1] == 2


@pytest.mark.parametrize("forgery", [b"-BUSY x\r\n-BUSY x\r\n+forged\r\n",
                                     b"-BUSY x\r\n-BUSY x\r\n+forged\r\n*2\r\n"])
def test_a_forgery_before_a_refused_fence_is_given_to_no_one(keep, start, forgery):
    """Redis would have to turn busy just between a script and its fence."""
    backend = keep(FakeBackend())
    proxy = start([backend], tracking=False, health_check_ms=0)
    culprit, bystander = keep(proxy.connect()), keep(proxy.connect())
    culprit.send("EVAL", "", 0)
    connection = keep(backend.accept_request())
    bystander.send("GETDEL", "k")  # It takes the script's connection.
    wait_in_flight(proxy, 2)
    connection.sendall(forgery + b"-BUSY real\r\n-BUSY real\r\n")
    received = b""
    while not (backstop := re.search(rb"\*1\r\n\$\d+\r\n(heatsink-fence:.*)\r\n", received)):
        received += connection.recv(65536)
    connection.sendall(b"-ERR unknown command '%s'\r\n" % backstop[1])
    assert "out of step" in bystander.read()


def test_a_scripts_reply_beyond_the_limit_is_withheld_and_the_next_is_right(keep, start, redis):
    client = keep(start([redis], client_output_buffer_limit=1 << 20).connect())
    error, count = client.pipeline([("EVAL", "return string.rep('x', 5000000)", 0), ("INCR", "n")])
    assert "larger than client_output_buffer_limit" in error and count == 1


def test_a_script_that_is_sent_again_while_redis_is_busy_holds_up_no_read(keep, start):
    server = keep(Redis("--busy-reply-threshold", "10"))
    proxy, admin = start([server], timeout_ms=600_000), keep(server.connect())
    client = keep(proxy.connect())
    assert client.call("EVAL_RO", "return 1", 0) == 1 and admin.call("PING") == "PONG"
    server.freeze()
    admin.write(encode("CLIENT", "KILL", "TYPE", "normal") + encode("EVAL", "while true do end", 0))
    proxy.stats()
    client.write(encode("EVAL_RO", "return 1", 0) + encode("GET", "k"))
    proxy.stats()
    server.thaw()
    assert [client.read()[:4] for _ in range(2)] == ["BUSY"] * 2
    server.call("SCRIPT", "KILL")
    wait_for(lambda: client.call("GET", "k") is None)
