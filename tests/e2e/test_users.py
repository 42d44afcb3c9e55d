"""With auth "backend", Redis's own ACL decides what each client may do."""

import hashlib
import random
import re

import pytest
from data_commands import TEMPLATES, random_command
from harness.resp import ReplyError, encode
from harness.servers import Redis, wait_for
from helpers import EAGER, Workers, cached, hot_row, is_silent
from users import SETTINGS, in_every_mode, is_refused, log_in


@in_every_mode
@pytest.mark.parametrize("consistency", ["coherent", "linearizable", "eventual"])
def test_a_hot_reply_goes_only_to_those_who_may_read_it(keep, begin, mode, consistency):
    estate, proxy = begin(mode, consistency=consistency, **EAGER)
    cart, stock, reader = (log_in(keep, proxy, user) for user in ("cart", "stock", "reader"))
    assert cart.call("MSET", "cart:1", "secret", "cart:2", "other") == "OK"
    assert stock.call("SET", "stock:1", 5) == "OK"
    if consistency != "linearizable":
        assert cached(cart, estate, "GET", "cart:1") == b"secret"
        assert cached(cart, estate, "MGET", "cart:1", "cart:2") == [b"secret", b"other"]

    def read_as_owner():
        assert cart.pipeline([("GET", "cart:1"), ("MGET", "cart:1", "cart:2")] * 20) == [
            b"secret", [b"secret", b"other"]] * 20

    with Workers(read_as_owner):
        for _ in range(20):
            assert all(map(is_refused, stock.pipeline([
                ("GET", "cart:1"), ("MGET", "cart:1"), ("MGET", "stock:1", "cart:1"),
                ("EVAL", "return redis.call('get', KEYS[1])", 1, "cart:1")] * 5)))
            assert stock.call("GET", "stock:1") == b"5"
            assert reader.call("MGET", "cart:1", "stock:1") == [b"secret", b"5"]
            assert is_refused(reader.call("SET", "cart:1", "x"))


@in_every_mode
def test_one_users_write_ends_anothers_cached_reply(keep, begin, mode):
    estate, proxy = begin(mode, **EAGER)
    cart, reader = log_in(keep, proxy, "cart"), log_in(keep, proxy, "reader")
    cached(reader, estate, "GET", "cart:n")
    other_reader = log_in(keep, proxy, "reader")
    with Workers(lambda: other_reader.pipeline([("GET", "cart:n")] * 10)):
        for _ in range(200):
            written = cart.call("INCR", "cart:n")
            assert int(reader.call("GET", "cart:n")) == written


def test_a_user_without_client_or_pttl_still_sees_outside_writes_and_expiry(keep, begin):
    estate, proxy = begin(**EAGER)
    redis, cart = estate.servers[0], log_in(keep, proxy, "cart")
    for db in (0, 2):
        cart.call("SELECT", db)
        direct = keep(redis.connect())
        direct.call("SELECT", db)
        for value in (b"1", b"2"):
            direct.call("SET", "cart:k", value)
            wait_for(lambda: cached(cart, redis, "GET", "cart:k") == value)
    direct.call("PEXPIRE", "cart:k", 500)
    wait_for(lambda: cart.pipeline([("GET", "cart:k")] * 20)
             and not direct.call("EXISTS", "cart:k"))
    assert cart.call("GET", "cart:k") is None
    assert hot_row(proxy, cart, ("GET", "cart:k"), user="cart", db=2)


@in_every_mode
def test_scripts_transactions_blocking_pubsub_and_tracking_run_as_the_user(keep, begin, mode):
    _, proxy = begin(mode)
    cart, other_cart, stock = (log_in(keep, proxy, user) for user in ("cart", "cart", "stock"))
    assert cart.call("EVAL", "return redis.call('incr', KEYS[1])", 1, "{cart}a") == 1
    assert is_refused(stock.call("EVAL", "return redis.call('get', '{cart}a')", 1, "stock:{cart}"))
    assert cart.pipeline([("WATCH", "{cart}a"), ("MULTI",), ("INCR", "{cart}a"),
                          ("EVAL", "return 7", 1, "{cart}b"), ("EXEC",)])[-1] == [2, 7]
    assert is_refused(stock.call("WATCH", "{cart}a"))
    verdict = stock.pipeline([("MULTI",), ("SET", "stock:{cart}", 1), ("GET", "{cart}a"),
                              ("EXEC",)])
    assert isinstance(verdict[-1], ReplyError) and stock.call("GET", "stock:{cart}") is None

    assert is_refused(stock.call("BLPOP", "cart:queue", 0))
    other_cart.send("BLPOP", "cart:queue", 0)
    cart.call("RPUSH", "cart:queue", "job")
    assert other_cart.read() == [b"cart:queue", b"job"]

    for attempt in [("SUBSCRIBE", "cart:news"), ("PSUBSCRIBE", "*"), ("SSUBSCRIBE", "cart:news"),
                    ("PUBLISH", "cart:news", "x")]:
        assert is_refused(stock.call(*attempt)), attempt
    assert other_cart.call("SUBSCRIBE", "cart:news")[0] == b"subscribe"
    cart.call("PUBLISH", "cart:news", "hello")
    assert other_cart.read()[-1] == b"hello" and is_silent(stock)

    tracker = keep(proxy.connect())
    assert tracker.call("HELLO", 3, "AUTH", "cart", "cart-pw")[b"proto"] == 3
    assert tracker.pipeline([("CLIENT", "TRACKING", "ON"), ("GET", "cart:t")]) == ["OK", None]
    assert is_refused(tracker.call("GET", "stock:1"))
    cart.call("SET", "cart:t", 1)
    assert tracker.read() == [b"invalidate", [b"cart:t"]]
    assert is_refused(log_in(keep, proxy, "reader").call("CLIENT", "TRACKING", "ON", "BCAST"))


def test_a_connection_that_one_user_gave_back_never_serves_another(keep, begin):
    _, proxy = begin()
    for user, expected in [("cart", False), ("stock", True)] * 3:
        client = log_in(keep, proxy, user)
        assert bool(is_refused(client.call("BLPOP", "cart:queue", 0.001))) == expected
    client = log_in(keep, proxy, "cart")
    assert client.pipeline([("WATCH", "cart:w"), ("AUTH", "stock", "stock-pw")]) == ["OK", "OK"]
    assert is_refused(client.call("GET", "cart:w")) and is_refused(client.call("WATCH", "cart:w"))


@in_every_mode
@pytest.mark.parametrize("stale_ms", [0, 600_000])
def test_a_right_that_is_withdrawn_under_load_ends(keep, begin, mode, stale_ms):
    estate, proxy = begin(mode, min_qps=3, rules=[{"match": "*", "stale_ms": stale_ms}])
    cart, stock = log_in(keep, proxy, "cart"), log_in(keep, proxy, "stock")
    cart.call("SET", "cart:k", "v")
    cached(cart, estate, "GET", "cart:k")

    def bystander():
        assert stock.pipeline([("GET", "stock:k")] * 20) == [None] * 20

    with Workers(bystander):
        estate.acl("cart", "resetkeys")
        wait_for(lambda: is_refused(cart.call("GET", "cart:k")))
        assert all(map(is_refused, cart.pipeline([("GET", "cart:k")] * 500)))
        estate.acl("cart", "~cart:*")
        wait_for(lambda: cart.call("GET", "cart:k") == b"v")


def test_a_right_ends_though_others_use_up_the_limit_and_the_reply_is_stale(keep, begin):
    estate, proxy = begin(min_qps=3, rules=[{"match": "*", "stale_ms": 600_000, "limit_qps": 20}])
    cart, reader = log_in(keep, proxy, "cart"), log_in(keep, proxy, "reader")
    cart.call("SET", "cart:k", "v")
    cached(reader, estate, "GET", "cart:k")
    estate.acl("reader", "resetkeys")

    def is_refused_while_throttled():
        cart.pipeline([("SET", "cart:k", "v")] * 50)
        throttled = cart.call("SET", "cart:k", "v") != "OK"
        return is_refused(reader.call("GET", "cart:k")) and throttled
    wait_for(is_refused_while_throttled)
    for _ in range(10):
        cart.pipeline([("SET", "cart:k", "v")] * 50)
        assert is_refused(reader.call("GET", "cart:k"))


def test_a_shard_that_is_down_does_not_hide_anothers_refusal(keep, begin):
    estate, proxy = begin("ketama", min_qps=3, rules=[{"match": "*", "stale_ms": 600_000}])
    reader, cart = log_in(keep, proxy, "reader"), log_in(keep, proxy, "cart")
    cart.pipeline(("SET", f"cart:{n}:{n * n}", "v") for n in range(300))
    keys = [server.call("RANDOMKEY") for server in estate.servers]
    cached(reader, estate, "MGET", *keys)
    estate.servers.pop(0).kill()
    assert reader.call("MGET", *keys) == [b"v"] * 3
    estate.acl("reader", "resetkeys")
    wait_for(lambda: is_refused(reader.call("MGET", *keys)))


@in_every_mode
def test_a_password_and_a_user_that_are_withdrawn_under_load_end(keep, begin, mode):
    estate, proxy = begin(mode, min_qps=3)
    cart, stock = log_in(keep, proxy, "cart"), log_in(keep, proxy, "stock")
    cart.call("SET", "cart:k", "v")
    cached(cart, estate, "GET", "cart:k")

    def bystander():
        assert stock.pipeline([("INCRBY", "stock:k", 0)] * 20) == [0] * 20

    def is_cut_off():
        try:
            cart.pipeline([("GET", "cart:k")] * 20)
            return False
        except ConnectionError:
            return True

    with Workers(bystander):
        estate.acl("cart", "resetpass", ">new")
        assert proxy.call("AUTH", "cart", "cart-pw").startswith("WRONGPASS")
        assert proxy.call("AUTH", "cart", "new") == "OK"
        assert cart.call("GET", "cart:k") == b"v", "as with Redis, who is logged in stays so"
        for server in estate.servers:
            server.call("ACL", "DELUSER", "cart")
        wait_for(is_cut_off)
    assert proxy.call("AUTH", "cart", "new").startswith("WRONGPASS")
    assert all(backend["state"] != "down" for backend in proxy.stats()["backends"])


def test_who_has_not_logged_in_is_the_default_user_and_never_heatsinks(keep, begin):
    estate, proxy = begin()
    admin = keep(estate.servers[0].connect())
    assert proxy.call("ACL", "WHOAMI") == b"default"
    admin.call("ACL", "SETUSER", "default", "resetkeys", "~public:*")
    client = log_in(keep, proxy, "cart")
    assert client.pipeline([("SET", "cart:k", 1), ("RESET",)]) == ["OK", "RESET"]
    assert is_refused(client.call("GET", "cart:k")) and client.call("GET", "public:k") is None
    admin.call("ACL", "SETUSER", "default", ">default-pw")
    wait_for(lambda: str(proxy.call("GET", "public:k")).startswith("NOAUTH"))
    client = keep(proxy.connect())
    assert client.pipeline([("AUTH", "default-pw"), ("GET", "public:k")]) == ["OK", None]


def test_what_heatsink_answers_itself_needs_the_like_right(keep, begin):
    estate, proxy = begin()
    estate.acl("boss", "on", ">boss-pw", "+@all")
    cart, boss = log_in(keep, proxy, "cart"), log_in(keep, proxy, "boss")
    for line in ["CLIENT LIST", "CLIENT KILL USER boss", "CLIENT UNBLOCK 1", "CLIENT INFO", "PING",
                 "ECHO x", "HOTKEYS GET", "HOTKEYS EVICT k", "INFO", "CONFIG GET maxmemory",
                 "KEYS *", "FLUSHALL"]:
        assert is_refused(cart.call(*line.split())), line
    assert re.findall(rb"user=(\w+)", boss.call("CLIENT", "LIST")) == [b"cart", b"boss"]
    assert boss.call("CLIENT", "KILL", "USER", "cart") == 1 and cart.read_to_end() == b""


def test_users_connections_are_bounded_and_idle_ones_closed(keep, begin):
    estate, proxy = begin(max_user_connections=4, user_idle_ms=300)
    redis = estate.servers[0]
    for number in range(20):
        estate.acl(f"u{number}", "on", f">u{number}-pw", "~*", "+get")
    clients = [log_in(keep, proxy, f"u{number}") for number in range(20)]

    def connections():
        return len(re.findall(rb"user=u\d", redis.call("CLIENT", "LIST")))

    for client in clients * 2:
        assert client.call("GET", "k") is None
        wait_for(lambda: connections() <= 4)
    wait_for(lambda: connections() == 0)
    assert clients[0].call("GET", "k") is None


def test_failed_logins_are_logged_counted_and_slowed_and_spare_the_backend(keep, begin):
    estate, proxy = begin()
    redis, stock = estate.servers[0], log_in(keep, proxy, "stock")
    before = int(redis.info("stats")["total_connections_received"])
    log_in(keep, proxy, "cart")
    guessers = [keep(proxy.connect()) for _ in range(150)]
    for guesser in guessers[:12]:
        assert guesser.call("AUTH", "cart", "guess").startswith("WRONGPASS")
    for guesser in guessers:
        guesser.send("AUTH", "cart", "guess")
    assert stock.call("GET", "stock:k") is None
    assert proxy.call("AUTH", "reader", "reader-pw") == "OK"
    verdicts = [guesser.read() for guesser in guessers]
    refused = sum("too many failed logins" in verdict for verdict in verdicts)
    assert refused > 0 and refused + sum("WRONGPASS" in verdict for verdict in verdicts) == 150
    assert int(redis.info("stats")["total_connections_received"]) - before < 10
    stats = proxy.stats()
    assert (stats["failed_logins"], stats["overflows"]["failed_logins"]) == (162 - refused, refused)
    assert 'failed to log in as "cart"' in proxy.log() and "guess" not in proxy.log()
    assert proxy.call("AUTH", "cart", "cart-pw") == "OK"


def test_protected_mode_keeps_an_open_default_user_from_other_hosts(keep, begin):
    estate, proxy = begin(proxy_protocol=True)

    def get_from(address):
        client = keep(proxy.connect())
        client.write(f"PROXY TCP4 {address} 127.0.0.1 1 2\r\n".encode() + encode("GET", "k"))
        return client.read()

    assert get_from("127.0.0.1") is None and get_from("192.0.2.1").startswith("DENIED")
    estate.acl("default", ">default-pw")
    wait_for(lambda: get_from("192.0.2.1").startswith("NOAUTH"))


def test_a_login_waits_for_no_dead_shard_and_fails_clearly_with_none_alive(keep, begin):
    estate, proxy = begin("ketama")
    client = log_in(keep, proxy, "cart")
    estate.servers[0].kill()
    log_in(keep, proxy, "stock")
    for server in estate.servers:
        server.kill()
    assert "unavailable" in client.call("AUTH", "reader", "reader-pw")


def test_logins_that_arrive_together_each_get_their_own_verdict(keep, begin):
    estate, proxy = begin()
    redis, = estate.servers
    clients = [log_in(keep, proxy, "reader") for _ in range(24)]
    attempts = [(user, f"{user}-pw" if n % 2 else f"wrong{n}")
                for n in range(8) for user in ("cart", "stock", "reader")]
    redis.freeze()
    for client, attempt in zip(clients, attempts):
        client.send("AUTH", *attempt)
    assert is_silent(clients[-1])
    redis.thaw()
    assert [client.read().split()[0] for client in clients] == [
        "OK" if password.endswith("-pw") else "WRONGPASS" for _, password in attempts]


def test_monitor_runs_as_the_user(keep, begin):
    estate, proxy = begin(admin_commands=["MONITOR", "SYNC"])
    estate.acl("operator", "on", ">operator-pw", "+monitor")
    assert log_in(keep, proxy, "operator").call("MONITOR") == "OK"
    estate.acl("heatsink", "+monitor", "+sync")
    assert is_refused(log_in(keep, proxy, "stock").call("MONITOR"))
    assert is_refused(log_in(keep, proxy, "stock").call("SYNC"))


def test_a_user_selects_only_the_databases_that_its_acl_names(keep, begin):
    estate, proxy = begin(expire_ms=60_000)
    redis, = estate.servers
    keep(redis.connect()).pipeline([("SET", "k", 0), ("SELECT", 1), ("SET", "k", 1)])
    for db in (0, 1):
        estate.acl(f"in{db}", "on", f">in{db}-pw", "~*", "+get", f"+select|{db}")
        steps = [("SELECT", db), ("GET", "k"), ("SELECT", 1 - db), ("GET", "k"), ("SELECT", 99)]
        ours, theirs = (log_in(keep, server, f"in{db}").pipeline(steps)
                        for server in (proxy, redis))
        assert ours == theirs and is_refused(ours[2]) and ours[3] == b"%d" % db


def test_a_right_that_cannot_be_tested_lets_no_write_go_astray(keep, begin):
    estate, proxy = begin(timeout_ms=300)
    redis, = estate.servers
    in_multi, selecting = log_in(keep, proxy, "cart"), log_in(keep, proxy, "cart")
    redis.freeze()
    in_multi.send("MULTI")
    selecting.write(encode("SELECT", 1) + encode("SET", "cart:1", "for database 1"))
    began, refusal = in_multi.read(), selecting.read_to_end()
    redis.thaw()
    assert began == "OK" and refusal.startswith(b"-ERR backend") and refusal.count(b"\n") == 1
    assert in_multi.pipeline([("INCR", "cart:2"), ("DISCARD",)]) == ["QUEUED", "OK"]
    assert redis.call("DBSIZE") == 0


def test_a_user_who_lacks_exec_runs_nothing_of_a_transaction(keep, begin):
    estate, proxy = begin()
    estate.acl("cart", "-exec")
    steps = [("MULTI",), ("INCR", "cart:1"), ("EXEC",), ("GET", "cart:1")]
    ours, theirs = (log_in(keep, server, "cart").pipeline(steps)
                    for server in (proxy, *estate.servers))
    assert ours == theirs and ours[-1] is None


def test_a_user_who_lacks_unwatch_leaves_no_watch_to_the_next_client(keep, begin):
    estate, proxy = begin()
    estate.acl("cart", "-unwatch")
    first, second = log_in(keep, proxy, "cart"), log_in(keep, proxy, "cart")
    first.pipeline([("WATCH", "cart:1"), ("MULTI",), ("DISCARD",), ("INCR", "cart:1")])
    assert second.pipeline([("WATCH", "cart:2"), ("MULTI",), ("INCR", "cart:2"),
                            ("EXEC",)])[-1] == [1]


def test_a_refused_command_leaves_the_remembered_scripts_alone(keep, begin):
    _, proxy = begin("ketama")
    cart, reader = log_in(keep, proxy, "cart"), log_in(keep, proxy, "reader")
    one, two = (hashlib.sha1(b"return %d" % number).hexdigest() for number in (1, 2))
    assert cart.call("EVAL", "return 1", 1, "cart:1") == 1
    assert all(map(is_refused, [reader.call("SCRIPT", "FLUSH"),
                                reader.call("SCRIPT", "LOAD", "return 2")]))
    assert cart.pipeline(("EVALSHA", one, 1, f"cart:{n}:{n * 7919}") for n in range(30)) == [1] * 30
    assert cart.call("SCRIPT", "EXISTS", two) == [0]


def test_ping_says_busy_behind_the_users_own_script(keep, begin):
    estate, proxy = begin()
    estate.acl("cart", "+ping", "+script")
    estate.servers[0].call("CONFIG", "SET", "lua-time-limit", 100)
    looping, other = log_in(keep, proxy, "cart"), log_in(keep, proxy, "cart")
    looping.send("EVAL", "while true do end", 0)
    wait_for(lambda: estate.servers[0].call("PING").startswith("BUSY"))
    assert other.call("PING").startswith("BUSY")
    assert other.call("SCRIPT", "KILL") == "OK" and "killed" in looping.read()


AS_USERS = """AUTH red pw|AUTH reader pw|AUTH bare pw|HELLO 3 AUTH red pw
HELLO 2 AUTH reader pw|RESET
AUTH default v|ACL WHOAMI|HELLO 3|HELLO 2|CLIENT SETNAME v|CLIENT GETNAME|PING|ECHO v|DBSIZE|UNWATCH
EVAL return(redis.call('get',KEYS[1])) 1 s|BLPOP l 0.001|PUBLISH quiet v|DISCARD|EXEC|WAIT 0 0
CLIENT KILL ID 99999|CLIENT LIST ID 99999|CLIENT GETREDIR|TIME v""".replace("\n", "|").split("|")


@pytest.mark.parametrize("seed", [1, 2])
def test_random_pipelines_as_changing_users_get_the_bytes_that_redis_sends(keep, start, seed):
    reference, backend = (keep(Redis("--hz", "500")) for _ in range(2))
    for server in (reference, backend):
        for rules in ["heatsink on >heatsink-pw ~* &* +@all", "red on >pw ~{red}* +@all -@admin",
                      "reader on >pw ~* +@read +@connection", "bare on >pw %R~{blue}* +get +mget"]:
            assert server.call("ACL", "SETUSER", *rules.split()) == "OK"
    proxy = start([backend], **SETTINGS, **EAGER)
    pairs = [(keep(proxy.connect()), keep(reference.connect())) for _ in range(3)]
    chance = random.Random(seed)
    for _ in range(150):
        few = [random_command(chance, AS_USERS if chance.random() < 0.25 else TEMPLATES)
               for _ in range(chance.randrange(1, 20))]
        commands = chance.choices(few, k=chance.randrange(1, 80))
        ours, theirs = (client.pipeline(commands, raw=True) for client in chance.choice(pairs))
        for command, *replies in zip(commands, ours, theirs):
            got, expected = (re.sub(rb"\nid\r\n:\d+", b"", reply) for reply in replies)
            assert got == expected, command
    assert proxy.stats()["hits"] > 50
