"""Redis evicts by how keys are used, and a hit from the cache is a use."""

import pytest
from harness.resp import ReplyError
from harness.servers import Redis, wait_for
from helpers import EAGER, repeating, wait_all_returned


@pytest.mark.parametrize("settings", [{}, EAGER], ids=["only one is cached", "both are"])
def test_under_lfu_the_hotter_key_has_the_higher_frequency(keep, start, settings):
    redis = keep(Redis("--maxmemory-policy", "allkeys-lfu"))
    proxy = start([redis], **settings)
    client = keep(proxy.connect())
    client.call("MSET", "hot", "v", "warm", "v")
    with repeating(client, [("GET", "hot")] * 300 + [("GET", "warm")] * 2):
        wait_for(lambda: redis.call("OBJECT", "FREQ", "warm") > 11)
        wait_for(lambda: redis.call("OBJECT", "FREQ", "hot") > redis.call("OBJECT", "FREQ", "warm")
                 + 10)
        wait_for(lambda: proxy.stats()["requests"] > 60_000)  # The first thousand are not hits.
    assert redis.calls("get") + redis.calls("touch") < proxy.stats()["requests"] / 20


def test_under_lru_a_key_that_is_long_cached_is_not_idle(keep, start):
    redis = keep(Redis("--maxmemory-policy", "allkeys-lru"))
    client = keep(start([redis], **EAGER).connect())
    client.call("MSET", "hot", "v", "idle", "v")
    with repeating(client, [("GET", "hot")]):
        wait_for(lambda: redis.call("OBJECT", "IDLETIME", "idle") >= 4)
        wait_for(lambda: redis.call("OBJECT", "IDLETIME", "hot") <= 1, seconds=5)


def test_a_server_that_does_not_evict_by_use_is_told_nothing(keep, start, redis):
    proxy = start([redis], **EAGER)
    with repeating(keep(proxy.connect()), [("GET", "hot")] * 10):
        wait_for(lambda: proxy.stats()["uptime_ms"] > 2500)
    assert redis.calls("touch") == 0


def test_a_client_that_asks_not_to_touch_keys_does_not(keep, start):
    redis = keep(Redis("--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", "0",
                       "--lfu-decay-time", "0"))
    proxy = start([redis])
    client = keep(proxy.connect())
    client.call("SET", "k", "v")
    if isinstance(client.call("CLIENT", "NO-TOUCH", "ON"), ReplyError):
        pytest.skip("this server has no CLIENT NO-TOUCH")
    before = redis.call("OBJECT", "FREQ", "k")
    assert client.pipeline([("GET", "k")] * 5) == [b"v"] * 5
    assert proxy.call("GET", "k") == b"v" and redis.call("OBJECT", "FREQ", "k") == before + 1
    client.pipeline([("CLIENT", "NO-TOUCH", "OFF"), ("GET", "k")])
    assert redis.call("OBJECT", "FREQ", "k") == before + 2
    wait_all_returned(proxy)
