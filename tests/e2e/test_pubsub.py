import itertools

import pytest
from harness.resp import encode
from harness.servers import Redis, wait_for
from helpers import Workers, keys_on, wait_all_returned


@pytest.mark.parametrize("protocol, kind", [(2, b"*"), (3, b">")])
def test_each_message_comes_once_wherever_it_was_published(keep, start, shards, protocol, kind):
    proxy = start(shards)
    keys = keys_on(proxy, shards)
    subscriber, publisher = keep(proxy.connect()), keep(proxy.connect())
    subscriber.pipeline([("HELLO", protocol), ("SUBSCRIBE", "news"), ("PSUBSCRIBE", "p*"),
                         ("SSUBSCRIBE", "shard")])
    for key in keys:
        assert publisher.pipeline([("MULTI",), ("SET", key, 1), ("PUBLISH", "news", key),
                                   ("EXEC",)])[-1] == ["OK", 1]
        assert subscriber.read_raw() == kind + encode("message", "news", key)[1:]
        assert publisher.call("EVAL", "return redis.call('publish', 'p1', 'lua')", 1, key) == 1
        assert subscriber.read() == [b"pmessage", b"p*", b"p1", b"lua"]
    assert publisher.call("SPUBLISH", "shard", "s") == 1
    assert subscriber.read() == [b"smessage", b"shard", b"s"]
    assert publisher.call("PUBSUB", "NUMSUB", "news") == [b"news", 1]
    publisher.pipeline(("PUBLISH", "news", n) for n in range(1000))
    assert [int(subscriber.read()[2]) for _ in range(1000)] == list(range(1000))


def test_keyspace_notifications_come_from_all_shards(keep, start):
    shards = [keep(Redis("--notify-keyspace-events", "EA")) for _ in range(3)]
    proxy = start(shards)
    keys = keys_on(proxy, shards)
    subscriber = keep(proxy.connect())
    subscriber.call("SUBSCRIBE", "__keyevent@0__:incrby")
    keep(proxy.connect()).pipeline(("INCR", key) for key in keys)
    assert {subscriber.read()[2].decode() for _ in keys} == set(keys)


def test_no_message_comes_outside_its_subscription(keep, start, shards):
    proxy = start(shards)
    client, publisher = keep(proxy.connect()), keep(proxy.connect())
    channels = [f"{n}channel" for n in range(6)]
    rounds = [("SUBSCRIBE", *channels), ("UNSUBSCRIBE",), ("UNSUBSCRIBE",), ("ECHO", "out")]
    messages = 0
    with Workers(lambda: publisher.pipeline(("PUBLISH", name, "m") for name in channels * 5)):
        for done in itertools.count():
            if done > 200 and messages > 100:
                break
            client.write(b"".join(encode(*command) for command in rounds))
            words = [reply[0] for reply in iter(client.read, b"out")]
            assert words[:6] == [b"subscribe"] * 6 and words[-7:] == [b"unsubscribe"] * 7
            assert set(words[6:-7]) <= {b"message"}
            messages += len(words) - 13
    wait_all_returned(proxy)
    assert proxy.stats()["backends"][0]["connects"] < 7


def test_a_shard_that_was_down_is_subscribed_to_when_it_returns(keep, start, shards):
    proxy = start(shards)
    shards[0].kill()
    subscriber = keep(proxy.connect())
    assert subscriber.call("SUBSCRIBE", "a") == [b"subscribe", b"a", 1]
    assert subscriber.call("PSUBSCRIBE", "b*") == [b"psubscribe", b"b*", 2]
    shards[0].start()
    for channel in ["a", "b1"]:
        wait_for(lambda: shards[0].call("PUBLISH", channel, "back"))
        assert subscriber.read()[-2:] == [channel.encode(), b"back"]


def test_a_subscriber_follows_a_new_shard_and_is_closed_when_one_is_lost(keep, start, shards):
    proxy = start(shards[:2], allow_rehash=True)
    subscriber = keep(proxy.connect())
    subscriber.call("SUBSCRIBE", "a")
    assert proxy.reload(backends=shards)
    wait_for(lambda: shards[2].call("PUBLISH", "a", "new"))
    assert subscriber.read() == [b"message", b"a", b"new"]
    shards[1].kill()
    assert subscriber.read_to_end() == b""
    wait_all_returned(proxy)


def test_a_refused_subscription_leaves_an_ordinary_client(keep, start, redis):
    redis.call("ACL", "SETUSER", "default", "resetchannels", "&open")
    client = keep(start([redis]).connect())
    assert client.call("SUBSCRIBE", "open", "closed").startswith("NOPERM")
    assert client.call("INCR", "k") == 1
    redis.kill()
    assert "unavailable" in client.call("SUBSCRIBE", "open")
    assert client.call("PING") == "PONG"


def test_a_subscriber_that_stops_reading_is_closed(keep, start, redis):
    proxy = start([redis])
    keep(proxy.connect()).call("SUBSCRIBE", "c")
    publisher = keep(proxy.connect())
    wait_for(lambda: publisher.call("PUBLISH", "c", "x" * 1_000_000) == 0)
    stats = proxy.stats()
    assert (stats["overflows"]["client_output"], stats["clients"]) == (1, 1)


def test_a_message_from_a_transaction_keeps_its_place(keep, start, shards):
    proxy = start(shards)
    subscriber, publisher = keep(proxy.connect()), keep(proxy.connect())
    subscriber.call("SUBSCRIBE", "c")
    for key, shard in zip(keys_on(proxy, shards), shards):
        shard.call("CLIENT", "PAUSE", 200)
        publisher.pipeline([("MULTI",), ("SET", key, 1), ("PUBLISH", "c", 1), ("EXEC",),
                            ("PUBLISH", "c", 2)])
        assert [subscriber.read()[2], subscriber.read()[2]] == [b"1", b"2"]


def test_a_subscriber_that_a_working_shard_has_no_room_for_is_closed(keep, start, shards):
    proxy = start(shards, tracking=False)
    keys_on(proxy, shards)
    shards[0].call("CONFIG", "SET", "maxclients", 1)
    subscriber = keep(proxy.connect())
    subscriber.send("SUBSCRIBE", "c")
    assert subscriber.read_to_end() == b""
