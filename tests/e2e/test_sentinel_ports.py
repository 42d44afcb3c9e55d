"""What Sentinel clients need of present_as "sentinel", and that it opens nothing else."""

import subprocess

import pytest
from certificates import Authority
from harness.resp import Connection
from harness.servers import reserve_port
from harness.topologies import Sentinels
from helpers import run_heatsink
from test_clients import PYTHON, REDIS_PY_PYTHON
from test_presentation import APPS, shape

CLOSED = ["GET k", "INFO", "ROLE", "CLIENT LIST", "SUBSCRIBE news", "PSUBSCRIBE n*", "PUBLISH a b",
          "HOTKEYS GET", "MULTI", "SELECT 1", "CONFIG GET *", "CLIENT KILL ID 1", "ECHO x"]


@pytest.fixture
def free_port(keep):
    return lambda: keep(reserve_port()).getsockname()[1]


@pytest.fixture
def group(start, redis, free_port):
    """A heatsink with a password, and the ports of its two sentinels and its replica."""
    *sentinels, replica = (free_port() for _ in range(3))
    return start([redis], present_as="sentinel", password="pw",
                 sentinel_listen=[f"127.0.0.1:{port}" for port in sentinels],
                 replica_listen=f"127.0.0.1:{replica}"), sentinels, replica


@pytest.mark.parametrize("greeting", ["HELLO 3", "HELLO 2 SETNAME x", "PING", "CLIENT SETNAME x",
                                      "CLIENT SETINFO LIB-NAME x", "SUBSCRIBE +switch-master",
                                      "PSUBSCRIBE *"])
def test_a_greeting_needs_no_password_and_opens_nothing(keep, start, redis, greeting):
    proxy = start([redis], present_as="sentinel", password="pw")
    client = keep(proxy.connect())
    assert "NOAUTH" not in str(client.call(*greeting.split()))
    assert client.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "mymaster")[1] == b"%d" % proxy.port
    if "SUBSCRIBE" not in greeting:
        assert all(client.call(*line.split()).startswith("NOAUTH") for line in CLOSED)
        assert client.pipeline([("AUTH", "pw"), ("SET", "k", 1)]) == ["OK", "OK"]
        return
    keep(proxy.connect()).pipeline([("AUTH", "pw"), ("PUBLISH", "+switch-master", "secret")])
    assert client.call("PING") == [b"pong", b""] and client.call("GET", "k").startswith("NOAUTH")
    assert redis.call("PUBSUB", "CHANNELS", "[^_]*") == [] and redis.call("PUBSUB", "NUMPAT") == 0


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_sentinels_own_port_answers_as_a_real_one(keep, group, protocol):
    _, (port, _), _ = group
    real = keep(Sentinels(replicas=1, sentinels=2))
    asked = [("HELLO", protocol, "AUTH", "default", real.PASSWORD), ("PING",),
             ("CLIENT", "SETNAME", "x"), ("CLIENT", "GETNAME"), ("ROLE",)]
    ours, theirs = keep(Connection(port)), keep(real.sentinels[0].connect())
    assert shape(ours.pipeline(asked)) == shape(theirs.pipeline(asked))
    for question in ("REPLICAS", "SENTINELS"):
        assert shape(ours.call("SENTINEL", question, "mymaster")) == shape(
            theirs.call("SENTINEL", question, "main"))
    asked = [("SUBSCRIBE", "+switch-master"), ("PSUBSCRIBE", "x*"), ("PING",),
             ("UNSUBSCRIBE", "+switch-master"), ("PUNSUBSCRIBE", "x*"), ("PING",)]
    assert ours.pipeline(asked, raw=True) == theirs.pipeline(asked, raw=True)
    assert b"redis_mode:sentinel" in ours.call("INFO")


def test_a_sentinels_own_port_serves_no_data_even_without_a_password(keep, start, redis, free_port):
    port = free_port()
    start([redis], present_as="sentinel", sentinel_listen=[f"127.0.0.1:{port}"])
    client = keep(Connection(port))
    for first in ["PING", "AUTH x", "RESET"]:
        assert all("unknown command" in reply for reply in client.pipeline(
            line.split() for line in [first, "SET k 1", "CLIENT LIST", "HOTKEYS GET"])[1:])
    assert redis.call("DBSIZE") == 0


def test_the_replicas_port_calls_itself_a_replica_and_needs_the_password(keep, group):
    proxy, _, port = group
    client = keep(Connection(port))
    assert all(client.call(*line.split()).startswith("NOAUTH") for line in CLOSED)
    assert client.call("HELLO", 3, "AUTH", "default", "pw")[b"role"] == b"replica"
    assert client.call("ROLE")[:4] == [b"slave", b"127.0.0.1", proxy.port, b"connected"]
    assert b"role:slave" in client.call("INFO") and client.call("GET", "k") is None


@pytest.mark.parametrize("has_own_ports", [False, True])
def test_clients_that_have_no_password_for_their_sentinels(group, has_own_ports):
    proxy, (port, _), _ = group
    for app in [[PYTHON, APPS / "redis_py_sentinels.py"],
                [REDIS_PY_PYTHON, APPS / "redis_py_sentinels.py"],
                ["node", APPS / "ioredis_sentinels.js"]]:
        result = subprocess.run([*app, str(port if has_own_ports else proxy.port)], text=True,
                                capture_output=True, timeout=60)
        assert result.stdout.endswith("done\n"), (app, result.stderr[-2000:])


@pytest.mark.parametrize("given, host", [("redis.example.com", b"redis.example.com"),
                                         ("10.0.0.5", b"10.0.0.5"),
                                         ("[2001:db8::1]", b"2001:db8::1"),
                                         ("2001:db8::1", b"2001:db8::1")])
def test_with_only_a_host_announced_each_client_gets_the_port_that_it_came_by(
        keep, start, redis, tmp_path, free_port, given, host):
    authority, tls_port = Authority(tmp_path), free_port()
    certificate, key = authority.issue("heatsink")
    proxy = start([redis], present_as="cluster", announce_address=given, tls_cert_file=certificate,
                  tls_key_file=key, tls_listen=f"127.0.0.1:{tls_port}")
    for port, tls in [(proxy.port, None), (tls_port, authority.client_context())]:
        assert keep(Connection(port, tls=tls)).call("CLUSTER", "SLOTS")[0][2][:2] == [host, port]


@pytest.mark.parametrize("flags, problem", [
    ("--announce_address=/run/socket", "a host, or a host and a port"),
    ("--announce_address=6379", "a host, or a host and a port"),
    ("--sentinel_listen=127.0.0.1:26379", "needs present_as"),
    ("--present_as=sentinel --sentinel_listen=127.0.0.1:7379", "another of heatsink's own"),
    ("--present_as=sentinel --replica_listen=0.0.0.0:7381", "beyond loopback")])
def test_ports_that_make_no_sense_are_refused(flags, problem):
    assert problem in run_heatsink("--check", *flags.split()).stderr
