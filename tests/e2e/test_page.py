"""The live page, in a real browser."""

import json
import re
from contextlib import ExitStack
from datetime import datetime, timedelta, timezone
from functools import partial

import pytest
from balancer import Haproxy
from browser import states
from harness.rebuilders import rebuilds, rush
from harness.servers import Heatsink, Redis, wait_for
from helpers import Steady, Workers, key_on, named, repeating, spin
from selenium.webdriver import ActionChains, Keys

MARKUP = "<img src=x onerror=\"document.title='owned'\"></td><script>alert(1)</script>"
in_every_layout = pytest.mark.parametrize("width, theme", [
    (width, theme) for width in (1280, 390) for theme in ("light", "dark")])


def test_its_empty_and_disconnected_states_say_what_to_do(keep, page, start, redis):
    proxy = start([redis])
    page.lay_out(390, "light")
    page.open(proxy.url("/"))
    page.shows("#note", f"Point your Redis clients at {proxy.address}")
    keep(proxy.connect()).call("GET", "k")
    page.shows("#note", "lower min_qps")
    page.shows("#about", "1 client")
    assert "1 clients" not in page.text("#about")
    page.run("scrollTo(0, document.body.scrollHeight)")
    proxy.kill()
    page.shows("#disconnected", "Check that it is running")
    assert page.run("return scrollY") > 0 and page.is_in_view("#disconnected")
    assert "out of date" in page.text("#headline")
    (proxy.folder / "log").write_text("")
    proxy.start()
    page.shows("#headline", "every shard answers")
    assert not page.is_in_view("#disconnected")


def test_a_frozen_shard_shows_before_it_has_timed_out(page, start, redis):
    page.open(start([redis], timeout_ms=60_000).url("/"))
    page.shows("#headline", "every shard answers")
    redis.freeze()
    page.shows("#headline", f"{redis.address} is not answering")
    redis.thaw()
    page.shows("#headline", "every shard answers")


def test_keys_are_text_and_the_view_is_kept_in_the_url(keep, page, start, shards):
    proxy = start(shards, min_qps=20, alert_qps=50)
    client = keep(proxy.connect())
    client.call("CLIENT", "SETNAME", "<b>shop</b>")
    page.open(proxy.url("/"))
    load = [("GET", MARKUP)] * 90 + [("TTL", "cart")] * 30 + [("DBSIZE",)] * 5

    def lists(names):
        wait_for(lambda: page.texts("#hot .subject .key") == names, str(names))

    with repeating(client, load):
        page.click("option[value=rate]")
        wait_for(lambda: page.texts("#hot .subject .key")[:3] == [MARKUP, "cart", "DBSIZE"])
        page.shows("#alerts", MARKUP)
        page.shows("#hot .sender", "<b>shop</b>")
        page.shows("#senders", "<b>shop</b>")
        for chart in ["#traffic", "#hot"]:
            wait_for(lambda: page.run(
                f"return document.querySelector('{chart} polyline').points.length") > 1)
        assert all(shard.address in page.text("#shards") for shard in shards)
        page.find("#filter").send_keys("CART")
        lists(["cart"])
        page.shows("#note", "The filter hides")
        assert page.browser.current_url == proxy.url("/?sort=rate&filter=CART")
        page.browser.refresh()
        lists(["cart"])
        assert page.find("#filter").get_property("value") == "CART"
    page.shows("#note", "Nothing is hot")
    assert not page.texts("main img, main script, main b") and "owned" not in page.browser.title
    assert all(name.startswith(proxy.url("/")) for name in page.run(
        "return performance.getEntriesByType('resource').map(entry => entry.name)"))


def test_each_row_says_whether_its_shard_is_protected(keep, page, start, redis):
    proxy = start([redis], min_qps=50, rules=[{"match": "capped", "limit_qps": 20},
                                              {"match": "exact", "consistency": "linearizable"}])
    plain, watcher, tracker = (keep(proxy.connect()) for _ in range(3))
    watcher.call("WATCH", "watched")
    tracker.pipeline([("HELLO", 3), ("CLIENT", "TRACKING", "ON")])
    page.open(proxy.url("/"))
    load = [("GET", "plain"), ("GET", "exact"), ("INCR", "capped"), ("INCR", "views"),
            ("MULTI",), ("GET", "queued"), ("EXEC",), ("GET",),
            ("MGET", "first", "second")]
    expected = {"plain": "cached", "exact": "shared", "capped": "throttled", "views": "write",
                "queued": "in MULTI", "watched": "under WATCH", "tracked": "client tracking",
                "first": "cached", "second": "cached"}
    with (repeating(plain, load * 10), repeating(watcher, [("GET", "watched")] * 10),
          repeating(tracker, [("GET", "tracked")] * 10)):
        wait_for(lambda: expected.items() <= states(page).items(), str(expected))
        page.shows("#alerts", "refused under limit_qps")
        page.shows("#alerts", "get an error")
        assert "0" not in (page.text("#refused"), page.text("#errors"))


def test_a_row_opens_to_its_commands_senders_and_trend(keep, page, start, redis):
    proxy = start([redis], min_qps=50, rules=[{"match": "rare", "command": "GET", "min_qps": 2}])
    page.open(proxy.url("/?sort=rate"))
    with (repeating(keep(proxy.connect()), [("INCR", "views")] * 20),
          Steady(keep(proxy.connect()), 8, lambda _: ("GET", "rare"))):
        wait_for(lambda: list(states(page)) == ["views", "rare"])
        for row in (1, 2):
            page.click(f"#hot .item:nth-child({row}) button.state")
        page.shows("#hot .detail .commands", "INCR")
        page.shows("#hot .detail .senders", "127.0.0.1")
        assert page.find("#hot .detail .chart") and "NaN" not in page.text("main")


def test_the_keys_of_mgets_that_are_served_key_by_key_are_all_cached(keep, page, start, redis):
    proxy = start([redis], min_qps=50)
    page.open(proxy.url("/"))
    with Steady(keep(proxy.connect()), 400, lambda n: ("MGET", *f"a{n % 64:b}".replace("0", "b")
                                                       .replace("1", "a"))):
        wait_for(lambda: states(page) == {"a": "cached", "b": "cached"})


def test_keys_that_are_cut_alike_have_a_row_each(keep, page, start, redis):
    proxy = start([redis], min_qps=20)
    page.open(proxy.url("/"))
    with repeating(keep(proxy.connect()), [("GET", "k" * 1024 + end) for end in "ab"] * 5):
        wait_for(lambda: page.texts("#hot .subject .tag") == ["name cut"] * 2)
        assert not page.texts("#hot .subject .copy")


def test_a_frozen_heatsink_is_marked_and_its_figures_stay_legible(page, start, redis):
    proxy = start([redis])
    page.open(proxy.url("/"))
    page.shows("#headline", "every shard answers")
    assert not proxy.reload(min_qps=0)
    page.shows("#headline", "The last reload was refused")
    proxy.freeze()
    try:
        page.shows("#disconnected", "has given no new figures")  # Before any request times out.
        assert page.hard_to_read() == []
        assert page.run("return getComputedStyle(document.querySelector('main')).opacity") == "1"
    finally:
        proxy.thaw()
    wait_for(lambda: not page.is_in_view("#disconnected"))


def test_senders_are_readable_on_a_phone(keep, page, start, redis):
    proxy = start([{"address": redis, "name": "redis-7.cache.eu-west-1.internal.example.com:6379"}])
    page.lay_out(390, "light")
    page.open(proxy.url("/"))
    with Steady(named(keep, proxy, "checkout"), 2000, lambda n: ("SET", f"cart:{n}", 1)):
        page.shows("#senders", "checkout")
        assert page.run("return document.querySelector('#senders strong').getClientRects().length"
                        ) == 1
        assert page.run("return document.documentElement.scrollWidth") <= 390


@pytest.fixture(scope="module")
def outage():
    """Eight shards with a hot key each, of which the last is dead."""
    with ExitStack() as stack:
        shards = [stack.enter_context(Redis()) for _ in range(8)]
        proxy = stack.enter_context(Heatsink(
            [{"address": shard, "name": f"s{n + 1}"} for n, shard in enumerate(shards)],
            min_qps=20, alert_qps=30))
        keys = [key_on(proxy, shard, "sale:" + "x" * 130) for shard in shards]
        stack.enter_context(repeating(stack.enter_context(proxy.connect()),
                                      [("GET", key) for key in keys] * 5))
        wait_for(lambda: len(proxy.get("/alerts")["active"]) >= 8)
        shards[-1].kill()
        yield proxy, keys


@in_every_layout
def test_the_worst_thing_is_the_first_seen(page, outage, width, theme):
    proxy, keys = outage
    page.lay_out(width, theme)
    page.open(proxy.url("/"))
    page.shows("#headline", "s8 is down")
    page.shows("#alerts li:first-child", "s8")
    assert page.is_in_view("#headline") and page.is_in_view("#alerts li:first-child")
    wait_for(lambda: list(states(page).items())[:1] == [(keys[-1], "failing")])
    assert page.text("#shards li:first-child strong") == "s8"
    assert page.text("#shards .more") == "Show 4 more"
    assert re.fullmatch(r"Show \d+ more", page.text("#alerts .more"))
    page.click("#shards .more")
    assert len(page.texts("#shards li")) == 8

    page.run("document.querySelector('#hot .item').scrollIntoView()")
    assert all(page.is_in_view(f"#hot .item {part}") for part in [".subject", ".rate", ".state"])
    page.click("#hot button.state")
    page.shows("#hot .why", "Its shard can't serve it")
    assert page.run("return document.documentElement.scrollWidth") <= width
    assert page.is_dark() == (theme == "dark")
    assert page.hard_to_read() == []


def test_a_reason_can_be_tabbed_to(page, outage):
    page.open(outage[0].url("/"))
    page.shows("#hot .item", "failing")
    page.find("#filter").click()
    ActionChains(page.browser).send_keys(Keys.TAB, Keys.TAB, Keys.ENTER).perform()
    page.shows("#hot .advice", "Bring the shard back")
    page.wait_for_update()
    assert page.run("return document.activeElement.getAttribute('aria-expanded')") == "true"


def test_long_keys_are_told_apart_found_and_copied_whole(page, outage):
    proxy, keys = outage
    page.open(proxy.url("/"))
    wait_for(lambda: sorted(states(page)) == sorted(keys))
    assert page.run("return [...document.querySelectorAll('#hot .subject, #hot .key')]"
                    ".every(e => e.scrollWidth <= Math.ceil(e.getBoundingClientRect().width))")
    last = max(keys, key=len)
    page.find("#filter").send_keys(last[-8:])
    wait_for(lambda: list(states(page)) == [last])
    assert page.copy("#hot .subject .copy") == last


def test_a_selection_outlasts_updates_and_does_not_stop_them(keep, page, start, redis):
    proxy = start([redis], min_qps=20)
    client = keep(proxy.connect())
    page.open(proxy.url("/"))
    with repeating(client, [("GET", "stock:42")] * 5):  # At most 500 a second.
        page.shows("#hot button.state", "cached")
        key = page.find("#hot .key")
        half = key.size["width"] // 2
        drag = ActionChains(page.browser).move_to_element_with_offset(key, -half, 0)
        drag.click_and_hold().move_by_offset(half, 0).pause(1.2)  # For two updates.
        drag.move_by_offset(half, 0).release().perform()
    with repeating(client, [("GET", "stock:42")] * 200):
        wait_for(lambda: re.fullmatch(r"\d+,\d+/s", page.text("#hot .item .rate")))
    assert page.run("return getSelection().toString()") == "stock:42"


def test_a_binary_key_does_not_look_like_its_escape(keep, page, start, redis):
    proxy = start([redis], min_qps=20)
    page.open(proxy.url("/?sort=name"))
    with repeating(keep(proxy.connect()), [("GET", b"\x00"), ("GET", rb"\x00")] * 5):
        wait_for(lambda: len(states(page)) == 2)
        assert ["binary" in text for text in page.texts("#hot .item .subject")] == [True, False]
        assert [page.copy(f"#hot .item:nth-child({n}) .copy") for n in (1, 2)] == [
            r'"\x00"', r"\x00"]


def test_what_is_over_is_listed_in_local_time(keep, page, start, redis):
    proxy = start([redis], min_qps=20, alert_qps=50)
    with repeating(keep(proxy.connect()), [("GET", "storm")] * 20):
        [alert] = wait_for(lambda: proxy.get("/alerts")["active"])
    page.browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Kolkata"})
    page.open(proxy.url("/"))
    local = datetime.fromtimestamp(alert["raised_ms"] // 1000, timezone(timedelta(hours=5.5)))
    page.shows("#past-alerts", "GET storm")
    assert f"{local:%H:%M:%S} to " in page.text("#past-alerts")
    page.shows("#episodes", "storm")
    assert not re.search(r"\d{13}", page.text("main"))


def test_it_shows_a_fleet_and_claims_only_what_it_knows(keep, page, start, redis):
    meeting_point = keep(Redis())
    settings = {"min_qps": 20, "alert_qps": 50, "fleet_redis": meeting_point, "fleet_name": "f"}
    proxy, other = start([redis], **settings), start([redis], **settings)
    page.open(proxy.url("/"))
    page.shows("#about", "fleet of 2")
    with repeating(keep(other.connect()), [("GET", "k")] * 20):
        page.shows("#alerts", "across the fleet")
        page.shows("#note", "Something is hot across the fleet")
        wait_for(lambda: any(other.address in member and not member.endswith("\n0/s")
                             for member in page.texts("#fleet li")))
        page.click("#note button")
        wait_for(lambda: states(page) == {"k": "mostly absorbed"})
        assert page.browser.current_url == proxy.url("/?scope=fleet")
        assert "undefined" not in page.text("main") and "NaN" not in page.text("main")
    other.process.terminate()
    page.shows("#fleet li:first-child", "left")
    page.shows("#alerts", "has left the fleet")
    meeting_point.kill()
    page.shows("#fleet", "nothing is known of the other members")
    page.shows("#note", "is not known while its Redis can't be reached")


def test_the_rule_that_it_offers_for_a_stampede_ends_it(keep, page, start, redis):
    proxy = start([redis])
    clients = [keep(proxy.connect()) for _ in range(20)]

    def let_it_go_missing():
        proxy.call("DEL", MARKUP)
        return rebuilds(rush(clients, ("GET", MARKUP),
                             lambda client: client.call("SET", MARKUP, "new"), 0.5))

    wasted = let_it_go_missing() - 1
    page.open(proxy.url("/"))
    page.shows("#stampedes", f"{wasted} wasted rebuilds")
    assert "<img src=x" in page.text("#stampedes")
    page.click("#stampedes .stop-it")
    page.shows("#stampedes", "miss_wait_ms")
    proxy.reload(rules=[json.loads(page.text("#stampedes .rule code"))])
    assert let_it_go_missing() == 1
    page.shows("#stampedes", "waited under miss_wait_ms")


def test_it_shows_the_slow_lane_slow_commands_and_large_replies(keep, page, start, redis):
    proxy = start([redis])
    clients = [keep(proxy.connect()) for _ in range(8)]
    clients[0].pipeline([("CLIENT", "SETNAME", "export"), ("SET", "big", "x" * 200_000),
                         ("GET", "big")])
    page.open(proxy.url("/"))
    with Workers(*(partial(client.call, "EVAL", spin(15), 1, "board") for client in clients)):
        page.shows("#shards", "waiting in the slow lane")
        page.shows("#shards", "of its time goes to board")
        page.shows("#hot button.state", "slow lane")
        page.shows("#slow", "EVAL board")
    wait_for(lambda: "slow lane" not in page.text("#shards"))
    assert all(part in page.text("#large") for part in ["GET big", "200.0 kB", "from export"])


@in_every_layout
def test_it_works_behind_a_login_and_a_reverse_proxy_with_a_prefix(keep, page, start, redis, width,
                                                                   theme):
    proxy = start([redis], min_qps=20, http_password="pw")
    front = keep(Haproxy([
        "mode http", "http-request deny unless { path_beg /ops/redis/ }",
        r"http-request replace-path /ops/redis(/.*) \1",
        f"server one 127.0.0.1:{proxy.http_port}"]))
    page.lay_out(width, theme)
    page.open(f"http://{front.address}/ops/redis/")
    assert not page.texts("#headline")  # The browser has asked for a password, and got none.
    page.open(f"http://anyone:pw@{front.address}/ops/redis/")
    with repeating(keep(proxy.connect()), [("GET", "k")] * 20):
        page.find("#filter").send_keys("k")
        wait_for(lambda: states(page) == {"k": "cached"})
        assert page.hard_to_read() == []
    assert all("/ops/redis/" in link for link in page.run(
        "return [...document.links].map(link => link.href)"))
    assert proxy.reload(http_password="new")
    page.shows("#disconnected", "password has changed")
