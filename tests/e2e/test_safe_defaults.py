"""What protected_mode keeps closed, and what stays open."""

import json
import os
import socket
import stat

import pytest
from balancer import Haproxy
from harness.resp import Connection, encode
from harness.servers import Redis, wait_for
from helpers import fetch, run_heatsink
from test_balancers import BINARY_HEADER, TEXT_HEADER


@pytest.fixture
def locked(keep):
    return keep(Redis("--requirepass", "secret"))


def test_without_a_password_of_its_own_it_asks_for_the_backends(keep, start, locked):
    proxy = start([locked], backend_password="secret")
    steps = [("GET", "k"), ("HELLO", 3), ("AUTH", "guess"), ("AUTH", "", "secret"),
             ("AUTH", "secret"), ("SET", "k", 1), ("RESET",), ("GET", "k"),
             ("AUTH", "default", "secret"), ("GET", "k")]
    ours, theirs = (keep(server.connect()).pipeline(steps) for server in (proxy, locked))
    assert ours == theirs and ours[0].startswith("NOAUTH") and ours[-1] == b"1"


def test_the_backends_user_logs_in_as_it_would_to_redis(keep, start, redis):
    redis.call("ACL", "SETUSER", "app", "on", ">secret", "~*", "+@all")
    proxy = start([redis], backend_user="app", backend_password="secret")
    assert proxy.call("GET", "k").startswith("NOAUTH")
    assert proxy.call("AUTH", "other", "secret").startswith("WRONGPASS")
    assert keep(proxy.connect()).pipeline([("HELLO", 3, "AUTH", "app", "secret"),
                                           ("GET", "k")])[1] is None


def test_a_password_of_its_own_replaces_the_backends(start, locked):
    proxy = start([locked], backend_password="secret", password="own")
    assert proxy.call("AUTH", "secret").startswith("WRONGPASS")
    assert proxy.call("AUTH", "own") == "OK"


def test_a_sidecar_may_hold_the_secret(keep, start, locked, tmp_path):
    proxy = start([locked], backend_password="secret", protected_mode=False)
    assert proxy.call("GET", "k") is None
    assert proxy.reload(protected_mode=True) and proxy.call("GET", "k").startswith("NOAUTH")

    path = str(tmp_path / "socket")
    start([locked], backend_password="secret", listen=path)
    assert keep(Connection(path)).pipeline([("GET", "k"), ("RESET",), ("GET", "k")])[::2] == [
        None, None]


def test_a_client_that_a_balancer_relays_to_a_unix_socket_must_log_in(keep, start, locked,
                                                                      tmp_path):
    path = str(tmp_path / "socket")
    start([locked], backend_password="secret", listen=path, proxy_protocol=True)
    client = keep(Connection(path))
    client.write(TEXT_HEADER + encode("GET", "k"))
    assert client.read().startswith("NOAUTH")


def test_a_server_without_a_password_is_served_though_heatsink_has_one_for_it(keep, start, redis):
    client = keep(start([redis], backend_password="secret").connect())
    assert client.pipeline([("AUTH", "secret"), ("SET", "k", 1), ("BLPOP", "q", 0.001)]) == [
        "OK", "OK", None]


@pytest.mark.parametrize("given, mode", [("0666", 0o666), (660, 0o660), ("700", 0o700)])
def test_a_unix_socket_gets_the_permissions_that_are_set(start, redis, tmp_path, given, mode):
    start([redis], listen=str(tmp_path / "socket"), unixsocketperm=given)
    assert stat.S_IMODE(os.stat(tmp_path / "socket").st_mode) == mode


@pytest.mark.parametrize("given", ["0999", "rw", "7777", "-1"])
def test_other_permissions_are_refused(given):
    assert "permissions in octal" in run_heatsink("--check", f"--unixsocketperm={given}").stderr


def get_after(header, port, route, host="localhost", pause=lambda: None):
    """The status and the body."""
    with socket.create_connection(("127.0.0.1", port)) as link:
        for part in header if isinstance(header, list) else [header]:
            link.sendall(part)
            pause()
        link.sendall(f"GET {route} HTTP/1.0\r\nHost: {host}\r\n\r\n".encode())
        head, body = link.makefile("rb").read().split(b"\r\n\r\n", 1)
    return int(head.split()[1]), body.decode()


@pytest.mark.parametrize("header", [TEXT_HEADER, BINARY_HEADER])
def test_a_health_check_may_have_a_proxy_header_and_any_host(start, redis, header):
    proxy = start([redis])
    wait_for(lambda: fetch(proxy, "/readyz")[0] == 200)
    for cut in range(0, len(header), 3):
        status, body = get_after([header[:cut], header[cut:]], proxy.http_port, "/readyz",
                                 "balancer.example", lambda: proxy.text("/healthz"))
        assert (status, json.loads(body)) == (200, {"status": "ok"})
    assert get_after(header, proxy.http_port, "/hotkeys", "balancer.example")[0] == 403


@pytest.mark.parametrize("option", ["send-proxy", "send-proxy-v2"])
def test_haproxy_sees_whether_it_is_ready(keep, start, redis, option):
    proxy = start([redis], proxy_protocol=True)
    balancer = keep(Haproxy([
        "mode tcp", "option httpchk", "http-check send meth GET uri /readyz hdr Host pool.example",
        f"server one {proxy.address} {option} check port {proxy.http_port} check-send-proxy "
        "inter 20ms"]))
    wait_for(lambda: balancer.last_check() == "L7OK")
    redis.kill()
    wait_for(lambda: balancer.last_check() == "L7STS")


@pytest.mark.parametrize("family", [b"\x77", b"\x41", b"\x13", b"\x31"])
def test_a_proxy_header_of_no_known_family_is_refused(keep, start, redis, family):
    client = keep(start([redis], proxy_protocol=True).connect())
    client.write(BINARY_HEADER[:13] + family + BINARY_HEADER[14:] + encode("PING"))
    assert "no valid PROXY header" in client.read()


def test_a_rule_that_can_never_apply_is_named(start, redis):
    proxy = start([redis], rules=[{"match": "a:*"}, {"match": "a:lock:*", "cache": False}])
    warning = 'rule 2 ("a:lock:*") can never apply, because rule 1 ("a:*")'
    assert warning in run_heatsink("--conf", proxy.conf, "--check").stderr
    assert proxy.reload() and proxy.log().count(warning) == 2
    assert proxy.reload(rules=proxy.settings["rules"][::-1]) and proxy.log().count("never") == 2
