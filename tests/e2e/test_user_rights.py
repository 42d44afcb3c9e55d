"""With auth "backend": proofs of rights, selectors, rotated passwords and stuck shards."""

import itertools

import pytest
from harness.servers import Redis, wait_for
from helpers import EAGER, cached, heat, is_silent, metrics, repeating
from users import SETTINGS, in_every_mode, is_refused, log_in

OWN_COMMANDS = """CLIENT LIST|CLIENT INFO|CLIENT KILL ID 99999|CLIENT UNBLOCK 99999|CLIENT ID
CLIENT GETNAME|CLIENT SETNAME x|CLIENT GETREDIR|CLIENT TRACKINGINFO|CLIENT NO-EVICT OFF
CLIENT REPLY ON|HOTKEYS GET|HOTKEYS EVICT k|PING|ECHO x|UNWATCH|WAIT 0 0|SELECT 1|MULTI
DISCARD""".replace("\n", "|").split("|")


def test_only_a_proof_grants_a_right(keep, start):
    renamed = [part for name in ("CLIENT", "ECHO", "UNWATCH", "WAIT", "MULTI", "DISCARD")
               for part in ("--rename-command", name, f"secret-{name}")]
    redis = keep(Redis(*renamed))
    redis.call("ACL", "SETUSER", "heatsink", "on", ">heatsink-pw", "~*", "+@all")
    redis.call("ACL", "SETUSER", "nobody", "on", ">nobody-pw", "-@all")
    client = log_in(keep, start([redis], **SETTINGS), "nobody")
    for line in OWN_COMMANDS:
        assert is_refused(client.call(*line.split())), line


def test_a_user_who_has_the_rights_is_refused_none(keep, begin):
    estate, proxy = begin()
    estate.acl("boss", "on", ">boss-pw", "+@all")
    client = log_in(keep, proxy, "boss")
    for line in [*OWN_COMMANDS, "CLIENT SETINFO LIB-NAME x", "CLIENT CACHING YES", "EXEC",
                 "SELECT 99", "SELECT x", "CLIENT TRACKING OFF"]:
        assert not is_refused(client.call(*line.split())), line


@pytest.mark.parametrize("mode", ["one", "ketama", "cluster"])
@pytest.mark.parametrize("consistency", ["coherent", "linearizable"])
def test_selectors_judge_a_read_of_several_keys_whole(keep, begin, mode, consistency):
    estate, proxy = begin(mode, consistency=consistency, **EAGER)
    for server in estate.servers:
        assert server.call("ACL", "SETUSER", "picky", "on", ">picky-pw",
                           "(~hot ~*a +mget +exists)", "(~*b +mget +exists)") == "OK"
    assert proxy.call("SET", "hot", "v") == "OK"
    client = log_in(keep, proxy, "picky")
    for number in range(300):
        assert client.call("MGET", "hot", f"{number}a") == [b"v", None]
        assert client.call("EXISTS", "hot", f"{number}a") == 1
    for command, number in itertools.product(["MGET", "EXISTS"], range(20)):
        assert is_refused(client.call(command, "hot", f"{number}b"))


@in_every_mode
def test_a_users_hot_key_is_cached_though_it_has_a_ttl(keep, begin, mode):
    estate, proxy = begin(mode, **EAGER)
    client = log_in(keep, proxy, "cart")
    client.call("SET", "cart:k", "v", "EX", 1000)
    assert cached(client, estate, "GET", "cart:k") == b"v"
    client.call("PEXPIRE", "cart:k", 300)
    wait_for(lambda: heat(client, "GET", "cart:k") is None, seconds=5)


@in_every_mode
def test_no_one_notices_a_rotated_password(keep, begin, mode):
    estate, proxy = begin(mode)
    worker, reader = (log_in(keep, proxy, "cart") for _ in range(2))
    assert reader.call("SET", "cart:k", "v") == "OK"
    estate.acl("cart", ">new", "<cart-pw")
    assert proxy.call("AUTH", "cart", "cart-pw").startswith("WRONGPASS")

    assert worker.call("BLPOP", "cart:k", 0.01).startswith("WRONGPASS")
    proxy.stats()
    assert worker.call("GET", "cart:k") == reader.call("GET", "cart:k") == b"v"

    assert keep(proxy.connect()).call("AUTH", "cart", "new") == "OK"
    assert worker.call("BLPOP", "cart:k", 0.01).startswith("WRONGTYPE")
    assert worker.pipeline([("WATCH", "cart:k"), ("MULTI",), ("GET", "cart:k"),
                            ("EXEC",)])[-1] == [b"v"]
    if mode != "cluster":
        assert worker.pipeline([("SELECT", 1), ("GET", "cart:k")]) == ["OK", None]


@pytest.mark.parametrize("ending", [("ACL", "DELUSER", "cart"), ("CLIENT", "KILL", "USER", "cart")])
def test_a_newer_password_never_saves_a_client_that_redis_has_ended(keep, begin,
                                                                    ending):
    estate, proxy = begin()
    old = log_in(keep, proxy, "cart")
    assert old.call("SET", "cart:k", "v") == "OK"
    estate.acl("cart", ">new", "<cart-pw")
    estate.servers[0].call(*ending)
    estate.acl("cart", "on", ">new", "~*", "+@all")
    new = keep(proxy.connect())
    assert new.pipeline([("AUTH", "cart", "new"), ("GET", "cart:k")]) == ["OK", b"v"]
    assert old.call("GET", "cart:k").startswith("WRONGPASS") and old.read_to_end() == b""


def test_a_frozen_shard_delays_no_login_and_no_command_of_heatsinks_own(keep, begin):
    estate, proxy = begin("ketama", timeout_ms=600_000)
    estate.acl("boss", "on", ">boss-pw", "+@all")
    for frozen in estate.servers:
        frozen.freeze()
        client = log_in(keep, proxy, "boss")
        assert client.pipeline([("CLIENT", "SETNAME", "x"), ("SELECT", 1), ("PING",)]) == [
            "OK", "OK", "PONG"]
        frozen.thaw()


@pytest.mark.parametrize("mode", ["one", "ketama"])
def test_nor_do_paused_writes(keep, begin, mode):
    estate, proxy = begin(mode, timeout_ms=600_000)
    estate.acl("boss", "on", ">boss-pw", "~*", "+@all")
    writer, client = (log_in(keep, proxy, "boss") for _ in range(2))
    writer.call("DBSIZE")
    for server in estate.servers:
        server.call("CLIENT", "PAUSE", 600_000, "WRITE")
    writer.send("FLUSHDB")
    assert client.call("CLIENT", "SETNAME", "x") == "OK" and is_silent(writer, 0)
    for server in estate.servers:
        server.call("CLIENT", "UNPAUSE")
    assert writer.read() == "OK"


@pytest.mark.parametrize("settings", [SETTINGS, {"password": "hunter2"}])
def test_a_password_in_the_place_of_the_user_is_not_logged(keep, start, redis, settings):
    redis.call("ACL", "SETUSER", "heatsink", "on", ">heatsink-pw", "+@all")
    proxy = start([redis], **settings)
    assert proxy.call("AUTH", "hunter2", "default").startswith("WRONGPASS")
    assert proxy.call("HELLO", 3, "AUTH", "hunter2", "default").startswith("WRONGPASS")
    assert "failed to log in" in proxy.log() and "hunter2" not in proxy.log()


def test_the_metrics_add_up_the_users_of_a_hot_command(keep, begin):
    _, proxy = begin(min_qps=50)
    clients = [log_in(keep, proxy, user) for user in ("cart", "reader")]

    def is_the_sum():
        rows = proxy.get("/hotkeys")["hotkeys"]
        series = [value for name, value in metrics(proxy).items()
                  if name.startswith("hot_command_requests_per_second")]
        return len(rows) == 2 and series == [pytest.approx(sum(r["qps"] for r in rows), rel=0.05)]

    def mostly_hits():
        ratios = [value for name, value in metrics(proxy).items()
                  if name.startswith("hot_command_hit_ratio")]
        assert all(ratio <= 1 for ratio in ratios)
        return ratios and min(ratios) > 0.5

    with repeating(clients[0], [("GET", "cart:k")] * 10), \
            repeating(clients[1], [("GET", "cart:k")] * 10):
        wait_for(is_the_sum)
        wait_for(mostly_hits)


def test_a_rotation_is_not_noticed_whichever_logged_in_first_and_however_idle(keep, begin):
    estate, proxy = begin(user_idle_ms=100)
    estate.acl("cart", ">new")
    assert keep(proxy.connect()).call("AUTH", "cart", "new") == "OK"
    old, other = log_in(keep, proxy, "cart"), keep(proxy.connect())
    assert old.call("SET", "cart:k", "v") == "OK"
    estate.acl("cart", "<cart-pw")

    estate.acl("brief", "on", ">pw", "~*", "+@all")
    assert other.pipeline([("AUTH", "brief", "pw"), ("GET", "k")]) == ["OK", None]
    other.close()
    wait_for(lambda: b"cmd=get user=brief" not in estate.servers[0].call("CLIENT", "LIST"))
    assert old.pipeline([("GET", "cart:k"), ("BLPOP", "cart:q", 0.01), ("SELECT", 1)]) == [
        b"v", None, "OK"]


def test_clients_are_closed_if_one_of_their_connections_is_lost_for_good(keep, begin):
    estate, proxy = begin()
    client, server = log_in(keep, proxy, "cart"), estate.servers[0]
    assert client.call("SET", "cart:k", "v") == "OK" and client.call("STRLEN", "cart:k") == 1
    estate.acl("cart", ">new", "<cart-pw")
    reads, = (line for line in server.call("CLIENT", "LIST").decode().splitlines()
              if "cmd=strlen" in line)
    server.call("CLIENT", "KILL", "ID", reads.split()[0].removeprefix("id="))
    with pytest.raises(ConnectionError):
        wait_for(lambda: not client.call("GET", "cart:k"), "the client to be closed")
