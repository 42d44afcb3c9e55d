"""Each rule and quota that the page offers is pasted from a real browser, and has to work."""

import json
import time
from contextlib import ExitStack, contextmanager

import pytest
from browser import states
from harness.rebuilders import rebuilds, rush
from harness.servers import Redis, wait_for
from harness.topologies import QUICK_REPLICATION, wait_in_step
from helpers import Steady, Workers, named, spin


@pytest.fixture
def scene(start, redis, page):
    with ExitStack() as loads:  # They end before heatsink does.
        yield lambda backends=(redis,), **settings: Scene(loads.enter_context, page, redis,
                                                          start(list(backends), **settings))


class Scene:
    def __init__(self, keep, opened, redis, proxy):
        self.keep, self.page, self.redis, self.proxy = keep, opened, redis, proxy
        self.background = self.load("web", 2500, lambda n: ("STRLEN", f"cold:{n}"))
        self.loads_spared = [self.background]
        opened.open(proxy.url("/"))

    def load(self, name, rate, command, db=0):
        client = named(self.keep, self.proxy, name)
        client.call("SELECT", db)
        return self.keep(Steady(client, rate, command))

    def spare(self, *arguments, **options):
        """A load that the advice must not touch."""
        self.loads_spared.append(self.load(*arguments, **options))

    def offered_for(self, name, state):
        self.page.find("#filter").send_keys(name)
        wait_for(lambda: list(states(self.page).values()) == [state], f"{name} to be {state}")
        self.page.click("#hot button.state")
        return self.copy("#hot")

    def copy(self, where):
        self.page.wait_for_update()
        return json.loads(self.page.copy(f"{where} .rule .copy"))

    def paste(self, setting, offered):
        assert self.proxy.reload(**{setting: [offered, *self.proxy.settings.get(setting, [])]})

    def rate_at_redis(self, command):
        began, before = time.monotonic(), self.redis.calls(command)
        time.sleep(1)
        return (self.redis.calls(command) - before) / (time.monotonic() - began)

    @contextmanager
    def lowering(self, command, besides=0):
        """Redis then runs the command far less often, and the loads to spare notice nothing."""
        before = max(self.rate_at_redis(command) for _ in range(2)) - besides
        yield
        time.sleep(1)  # A cap counts in whole seconds.
        wait_for(lambda: self.rate_at_redis(command) - besides < 0.75 * before, "the load to fall")
        for load in self.loads_spared:
            wait_for(lambda: load.rate() > 0.8 * load.per_second, "a bystander's usual rate")
            assert load.errors_seen == []
        assert not any(text in self.page.text("main") for text in ["NaN", "undefined", "null"])


def test_a_cap_on_writes_spares_the_keys_cached_reads(scene):
    now = scene(min_qps=50)
    now.spare("shop", 600, lambda _: ("GET", "stock"))
    now.load("orders", 200, lambda _: ("DECR", "stock"))
    with now.lowering("decr"):
        wait_for(lambda: "stock" in states(now.page))
        now.page.click("#hot button.state")
        rule = wait_for(lambda: "limit_qps" in (offered := now.copy("#hot")) and offered)
        now.paste("rules", rule)
    assert rule["command"] == "DECR"


def test_a_cap_on_the_whole_key_refuses_no_read_that_the_cache_could_serve(scene):
    now = scene(min_qps=50)
    now.spare("shop", 600, lambda _: ("GET", "stock"))
    now.load("orders", 200, lambda _: ("DECR", "stock"))
    with now.lowering("decr"):
        now.paste("rules", {"match": "stock", "limit_qps": 50})


@pytest.mark.parametrize("key, neighbour", [
    (b"it*m[1]\xff", b"it*m[1]\xfe"), (b"item" * 300 + b"a", b"item" * 300 + b"b"),
    (b"it?m\\", b"item\\")], ids=["binary", "long", "pattern"])
def test_a_cap_is_for_exactly_one_key_at_the_default_thresholds(scene, key, neighbour):
    now = scene()
    now.load("orders", 1800, lambda _: ("INCR", key))
    now.spare("neighbour", 100, lambda _: ("INCR", neighbour))
    now.spare("other", 100, lambda _: ("INCR", key), db=1)
    with now.lowering("incr", besides=200):
        now.paste("rules", now.offered_for("it", "write"))
    now.page.shows("#hot button.state", "throttled")


def test_a_costly_script_on_a_cached_key_is_judged_by_its_time(scene):
    now = scene(rules=[{"match": "sto*", "expire_ms": 500}])
    now.spare("shop", 3000, lambda _: ("GET", "stock"))
    now.load("report", 60, lambda _: ("EVAL_RO", spin(4), 1, "stock"))
    with now.lowering("eval_ro"):
        now.page.shows("#cause", "report is the heaviest sender")
        now.page.shows("#hot .item .sender", "report")
        rule = now.offered_for("stock", "uncacheable")
        assert rule == {"match": "stock", "db": 0, "command": "EVAL_RO", "expire_ms": 500,
                        "limit_qps": rule["limit_qps"]}
        now.page.shows("#hot .why", "Rule 1")
        now.paste("rules", rule)


def test_a_cap_on_a_transaction_names_its_command(scene):
    now = scene(min_qps=50)
    words = [("MULTI",), ("DECR", "stock"), ("EXEC",)]
    now.load("orders", 900, lambda n: words[n % 3])
    with now.lowering("decr"):
        now.paste("rules", now.offered_for("stock", "write"))


@pytest.mark.parametrize("has_replica", [False, True])
def test_costly_reads_go_to_replicas_only_if_there_are_some(keep, scene, redis, has_replica):
    redis.call("CONFIG", "SET", "repl-diskless-sync-delay", 0)
    redis.call("SETBIT", "seats", 1 << 26, 1)
    replicas = [keep(Redis(*QUICK_REPLICATION, "--replicaof", "127.0.0.1", str(redis.port)))
                for _ in range(has_replica)]
    for replica in replicas:
        wait_in_step(replica)
    now = scene([{"address": redis, "replicas": replicas}], min_busy_percent=1)
    now.load("map", 100, lambda n: ("BITCOUNT", "seats", n, -1))
    with now.lowering("bitcount"):
        rule = now.offered_for("seats", "not cached")
        assert ("read_from" in rule, "limit_qps" in rule) == (has_replica, not has_replica)
        now.paste("rules", rule)
    for replica in replicas:
        replica.kill()
        now.page.shows("#headline", f"The replica {replica.address} takes no reads")


def test_eventual_keeps_a_read_cached_that_its_shard_cannot_track(scene):
    now = scene(min_qps=50, tracking=False)
    now.spare("shop", 600, lambda _: ("GET", "banner"))
    with now.lowering("get"):
        now.paste("rules", now.offered_for("banner", "shared for now"))


def test_a_longer_life_makes_a_read_worth_caching(scene):
    now = scene(min_qps=10, expire_ms=50)
    now.spare("shop", 40, lambda _: ("GET", "banner"))
    with now.lowering("get"):
        now.paste("rules", now.offered_for("banner", "unprofitable"))


def test_stale_replies_cover_the_next_outage(scene, redis):
    now = scene(min_qps=50)
    shop = now.load("shop", 600, lambda _: ("GET", "banner"))
    wait_for(lambda: states(now.page).get("banner") == "cached")
    redis.kill()
    now.paste("rules", now.offered_for("banner", "failing"))
    redis.start()
    wait_for(lambda: states(now.page).get("banner") == "cached")
    redis.kill()
    wait_for(lambda: states(now.page).get("banner") == "stale")
    shop.errors_seen.clear()
    now.page.wait_for_update()
    assert shop.errors_seen == []


@pytest.mark.parametrize("name", ["etl[1]", ""])
def test_the_first_screen_names_a_flood_and_the_quota_that_paces_it(scene, name):
    now = scene()
    etl = now.load(name, 6000, lambda n: ("SET", f"batch:{n % 100_000}", 1))
    now.spare(name, 100, lambda n: ("SET", f"report:{n}", 1))
    now.spare(name, 100, lambda n: ("SET", f"batch:{n}", 1), db=1)
    now.spare("shop", 100, lambda n: ("SET", f"batch:{n}", 1))
    with now.lowering("set", besides=300):
        now.page.shows("#cause", f"{name or '127.0.0.1'} is the heaviest sender")
        now.page.shows("#cause", "SET on batch:")
        assert now.page.is_in_view("#headline") and now.page.is_in_view("#cause .copy")
        now.paste("quotas", now.copy("#cause"))
    assert etl.errors_seen == []
    now.page.shows("#quotas", "1 connection waits")
    now.page.shows("#prefixes", "batch:")


def test_a_quota_paces_a_costly_kind(scene, redis):
    redis.call("DEBUG", "POPULATE", 100_000)
    now = scene()
    admin = named(now.keep, now.proxy, "admin")
    now.keep(Workers(lambda: (admin.call("KEYS", "none*"), time.sleep(0.02))))
    now.spare("admin", 100, lambda n: ("GET", n))
    with now.lowering("keys"):
        now.paste("quotas", now.offered_for("KEYS", "not cached"))


def test_a_quota_slows_what_is_filling_a_shard_and_a_full_one_is_the_headline(scene, redis):
    redis.call("CONFIG", "SET", "maxmemory", "150mb")
    now = scene()
    now.load("leak", 200, lambda n: ("RPUSH", f"log:{n % 300}", "x" * 10_000))
    with now.lowering("rpush"):
        now.page.shows("#headline", f"{redis.address} is filling up")
        now.page.shows("#cause", f"leak is filling {redis.address}, with RPUSH on log:")
        now.page.shows("#shards .memory", "full in about")
        now.paste("quotas", now.copy("#cause"))
    redis.call("CONFIG", "SET", "maxmemory", "1mb")
    now.page.shows("#headline", f"{redis.address} refuses writes: OOM")
    now.page.shows("#shards", "OOM command not allowed")


def test_the_rule_for_a_stampede_leaves_one_rebuild(scene, keep):
    now = scene(rules=[{"match": "page:*", "expire_ms": 200}])
    clients = [keep(now.proxy.connect()) for _ in range(20)]

    def expire():
        now.proxy.call("DEL", "page:<b>")
        return rebuilds(rush(clients, ("GET", "page:<b>"),
                             lambda client: client.call("SET", "page:<b>", "new"), 0.5))

    wasted = expire() - 1
    wait_for(lambda: f"{wasted} wasted rebuilds" in now.page.text("main"))
    assert "page:<b> had a stampede" in now.page.text("#cause")
    rule = now.copy("#cause")
    now.paste("rules", rule)
    assert rule["expire_ms"] == 200 and expire() == 1
