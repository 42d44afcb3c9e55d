import asyncio
import sys
import time

import redis
import redis.asyncio

port, mode = int(sys.argv[1]), sys.argv[2]
options = {"host": "127.0.0.1", "port": port, "decode_responses": True}
if mode in ("resp3", "cache"):
    options["protocol"] = 3
if mode == "cache":
    from redis.cache import CacheConfig
    options["cache_config"] = CacheConfig()


def use_sync():
    client, other = redis.Redis(**options), redis.Redis(**options)
    for stock in map(str, range(5)):
        other.set("stock", stock)
        while mode == "cache" and client.get("stock") != stock:
            time.sleep(0.005)
        assert {client.get("stock") for _ in range(30)} == {stock}
    items = {f"{n}:item": str(n) for n in range(30)}
    client.mset(items)
    assert client.mget(list(items)) == list(items.values())
    assert set(client.scan_iter("*:item")) == set(items)
    assert client.pipeline().hset("{u}h", "a", 1).hgetall("{u}h").execute() == [1, {"a": "1"}]
    client.transaction(lambda p: (value := int(p.get("stock")), p.multi(),
                                  p.set("stock", value + 1)), "stock")
    assert other.incr("stock") == 6
    twice = client.register_script("return 2 * redis.call('get', KEYS[1])")
    assert [twice([key]) for key in items] == list(range(0, 60, 2))
    with client.lock("lock", timeout=30):
        assert not other.lock("lock").acquire(blocking=False)
    listener = redis.Redis(**options | ({"cache_config": None} if mode == "cache" else {})).pubsub()
    listener.subscribe("news")
    assert listener.get_message(timeout=30)["type"] == "subscribe"
    assert other.publish("news", "hello") == 1
    assert listener.get_message(timeout=30)["data"] == "hello"
    assert client.info()["db0"]["keys"] == client.dbsize() == 32


async def use_async():
    client = redis.asyncio.Redis(**options)
    await client.set("stock", 5)
    assert set(await asyncio.gather(*(client.get("stock") for _ in range(50)))) == {"5"}
    popped, _ = await asyncio.gather(client.blpop("queue"), client.rpush("queue", "job"))
    assert list(popped) == ["queue", "job"]
    assert await client.pipeline().decr("stock").get("stock").execute() == [4, "4"]


asyncio.run(use_async()) if mode == "asyncio" else use_sync()
print("done")
