"""The PROXY protocol, from Debian's HAProxy and from clients that get it wrong."""

import socket

import pytest
from balancer import Haproxy
from certificates import Authority
from harness.resp import Connection, encode
from harness.servers import reserve_port, wait_for
from helpers import EAGER, hot_row

VISITOR = "127.0.0.9"
TEXT_HEADER = b"PROXY TCP6 2001:db8::1 2001:db8::2 1234 6379\r\n"
BINARY_HEADER = (b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x10" + bytes([192, 0, 2, 1, 192, 0, 2, 2])
                 + b"\x04\xd2\x18\xeb" + b"\x04\0\x01x")


def balancer_for(port, server_options, checks=()):
    return Haproxy(["mode tcp", *checks,
                    f"server one 127.0.0.1:{port} check inter 20ms {server_options}"])


@pytest.fixture
def visit(keep, monkeypatch):
    """Connects from an address other than the balancer's."""
    def connect(port, **options):
        dial = socket.create_connection
        with monkeypatch.context() as patch:
            patch.setattr(socket, "create_connection",
                          lambda address: dial(address, source_address=(VISITOR, 0)))
            return keep(Connection(port, **options))
    return connect


@pytest.mark.parametrize("option", ["send-proxy", "send-proxy-v2"])
@pytest.mark.parametrize("checks, passed", [
    ([], "L4OK"),
    (["option tcp-check", r"tcp-check send PING\r\n", "tcp-check expect string +PONG"], "L7OK")])
def test_behind_haproxy_a_client_has_its_own_address(keep, start, redis, visit, option, checks,
                                                     passed):
    proxy = start([redis], proxy_protocol=True, proxy_protocol_from=["127.0.0.1/32"],
                  present_as="cluster", stats_sample_rate=1, **EAGER)
    balancer = keep(balancer_for(proxy.port, option, checks))
    wait_for(lambda: balancer.last_check() == passed)
    client = visit(balancer.port)
    address = "%s:%d" % client.socket.getsockname()
    assert f"addr={address} laddr={balancer.address} " in client.call("CLIENT", "INFO").decode()
    assert client.call("CLUSTER", "SLOTS")[0][2][1] == balancer.port
    wait_for(lambda: [top["client"] for top in hot_row(proxy, client, ("GET", "k"))["top_clients"]]
             == [VISITOR])
    assert proxy.stats()["protocol_errors"] == 0 and "closed a connection" not in proxy.log()
    assert client.call("AUTH", "someone", "guess").startswith("WRONGPASS")
    assert f"a client at {address} failed to log in" in proxy.log()
    assert "proxy_protocol_from" in visit(proxy.port).read()


@pytest.mark.parametrize("option", ["send-proxy", "send-proxy-v2"])
def test_the_header_comes_before_tls(keep, start, redis, visit, tmp_path, option):
    authority = Authority(tmp_path)
    certificate, key = authority.issue("heatsink")
    port = keep(reserve_port()).getsockname()[1]
    start([redis], proxy_protocol=True, tls_listen=f"127.0.0.1:{port}", tls_cert_file=certificate,
          tls_key_file=key)
    client = visit(keep(balancer_for(port, option)).port, tls=authority.client_context())
    assert f"addr={VISITOR}:".encode() in client.call("CLIENT", "INFO")


@pytest.mark.parametrize("header, address", [(TEXT_HEADER, b"[2001:db8::1]:1234"),
                                             (BINARY_HEADER, b"192.0.2.1:1234")])
def test_a_header_may_be_cut_anywhere(start, redis, header, address):
    proxy = start([redis], proxy_protocol=True)
    for cut in range(len(header) + 1):
        with proxy.connect() as client:
            client.write(header[:cut])
            proxy.text("/healthz")  # Time for the first part to arrive alone.
            client.write(header[cut:] + encode("CLIENT", "INFO"))
            assert b"addr=" + address in client.read()


@pytest.mark.parametrize("sent, reason", [
    (encode("SET", "k", "v"), "no valid PROXY header"),
    (b"PROXY TCP4 1.2.3 1.2.3.4 1 2\r\n" + encode("SET", "k", "v"), "no valid PROXY header"),
    (b"PROXY " + b"x" * 200, "no valid PROXY header"),
    (BINARY_HEADER[:14] + b"\xff\xff" + bytes(4080), "longer than 4 KB"),
    (b"PROXY TCP4", "within timeout_ms")], ids=["none", "bad", "endless", "huge", "unfinished"])
def test_a_connection_without_a_good_header_is_told_so_and_runs_nothing(keep, start, redis, sent,
                                                                        reason):
    proxy = start([redis], proxy_protocol=True, timeout_ms=500)
    client = keep(proxy.connect())
    client.write(sent)
    assert reason in client.read() and client.read_to_end() == b""
    assert redis.call("GET", "k") is None and reason in proxy.log()


def test_without_the_setting_a_header_changes_nothing(keep, start, redis):
    client = keep(start([redis]).connect())
    client.write(TEXT_HEADER)
    assert "unknown command" in client.read()
    assert b"addr=127.0.0.1:" in client.call("CLIENT", "INFO")
