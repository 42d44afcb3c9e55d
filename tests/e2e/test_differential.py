"""Random pipelines, hot and cold, in both protocols, must get the bytes that Redis sends."""

import hashlib
import random
import re

import pytest
from data_commands import TEMPLATES, random_command
from harness.resp import encode
from harness.servers import Redis
from helpers import EAGER

SCRIPT = "return{redis.call('get',KEYS[1]),ARGV[1],1.5,false}"
SHA = hashlib.sha1(SCRIPT.encode()).hexdigest()
LIBRARY = """#!lua name=lib
redis.register_function('f', function(keys) return redis.call('incr', keys[1]) end)"""

# Each is true to Redis on any number of shards.
ANYWHERE = f"""
HELLO 3|HELLO 2|HELLO|HELLO 4|HELLO 3 SETNAME v|HELLO 2 AUTH default v|HELLO 3 NOPE|RESET
CLIENT SETNAME v|CLIENT GETNAME|CLIENT NOPE|CLIENT REPLY SKIP|CLIENT REPLY v|CLIENT UNBLOCK 99999
CLIENT KILL 1.2.3.4:5|CLIENT KILL ID 99999|CLIENT LIST TYPE v|CLIENT LIST ID 99999|CLIENT GETREDIR
CLIENT CACHING YES|CLIENT TRACKINGINFO|COMMAND COUNT|COMMAND INFO get|COMMAND GETKEYS SET s v
CONFIG GET maxmemory|CLUSTER INFO|READONLY|PUBSUB NUMPAT|PUBLISH quiet v|SPUBLISH quiet v|DBSIZE
KEYS nothing*|SCAN nope|SWAPDB 0 1|FLUSHDB v|EXEC|DISCARD|UNWATCH|WAIT 0 0|WAIT v 0|UNSUBSCRIBE
PUNSUBSCRIBE v|SUNSUBSCRIBE|EVAL {SCRIPT} 1 s v|EVALSHA {SHA} 1 s v|EVALSHA_RO {SHA} 1 s v
SCRIPT LOAD {SCRIPT}|SCRIPT EXISTS {SHA} v|SCRIPT FLUSH|SCRIPT KILL|FCALL f 1 s|FCALL nope 1 s
FUNCTION LIST WITHCODE|FUNCTION KILL|BLPOP l l 0.001|BRPOP l 0.001|BLMOVE l l LEFT LEFT 0.001
BRPOPLPUSH l l 0.001|BLMPOP 0.001 2 l l LEFT|BZPOPMIN z 0.001|BZPOPMAX z z 0.001|BLPOP l -1
BZMPOP 0.001 1 z MIN|XREAD BLOCK 1 STREAMS x 0|XREADGROUP GROUP grp me BLOCK 1 STREAMS x >
""".strip().replace("\n", "|").split("|")
IN_TRANSACTION = [t for t in TEMPLATES if not t.startswith("SELECT")] + [
    "BLPOP l 0", "PUBLISH quiet v", "CLIENT GETNAME", "CLIENT SETNAME v", "UNWATCH", "MULTI",
    "WATCH s", "CONFIG GET maxmemory", f"EVALSHA {SHA} 1 s v", "FCALL f 1 s"] * 2
IN_TRANSACTION_ON_ONE_SHARD = ["SELECT 0", "SELECT 1", "SELECT 16", "DBSIZE", "SWAPDB 0 1"] * 3
SUBSCRIBING = """SUBSCRIBE v v|UNSUBSCRIBE v|PSUBSCRIBE v|PUNSUBSCRIBE v v|SSUBSCRIBE v
SUNSUBSCRIBE v|PING|PING v|GET s|PUBSUB NUMSUB a b|PUBSUB NUMPAT""".replace("\n", "|").split("|")


def random_run(chance, shard_count):
    """Commands that belong together."""
    roll = chance.random()
    if roll < 0.08:
        tag = chance.choice(["red", "green", "blue"])
        body = IN_TRANSACTION + (IN_TRANSACTION_ON_ONE_SHARD if shard_count == 1 else [])
        before = [random_command(chance, ["WATCH s h", "SET s v", "GET s"], tag)
                  for _ in range(chance.randrange(4))]
        return [["UNWATCH"], *before, ["MULTI"],
                *(random_command(chance, body, tag) for _ in range(chance.randrange(6))),
                [chance.choice(["EXEC"] * 6 + ["DISCARD", "RESET"])]]
    if roll < 0.09:
        return [*(random_command(chance, SUBSCRIBING) for _ in range(6)), ["RESET"]]
    if roll < 0.095:
        return [["CLIENT", "REPLY", "OFF"], random_command(chance), ["CLIENT", "REPLY", "ON"]]
    if roll < 0.097:
        return [[chance.choice(["FLUSHDB", "FLUSHALL"])]]
    return [random_command(chance, ANYWHERE if roll < 0.3 else TEMPLATES)]


def exchange(client, commands):
    """Every message up to an ECHO at the end, less the client's id."""
    client.write(b"".join(encode(*command) for command in [*commands, ["PING"], ["ECHO", "end"]]))
    replies = iter(client.read_raw, b"$3\r\nend\r\n")
    return [re.sub(rb"\nid\r\n:\d+", b"", reply) for reply in replies]


@pytest.mark.parametrize("between", [b"\r\n", b"*0\r\n", encode("RESET")])
@pytest.mark.parametrize("mode", ["SKIP", "OFF"])
def test_a_blank_request_or_a_reset_while_replies_are_muted(start, redis, between, mode):
    def received(server):
        with server.connect() as client:
            client.write(encode("CLIENT", "REPLY", mode) + between + encode("ECHO", "a")
                         + encode("CLIENT", "REPLY", "ON") + encode("QUIT"))
            return client.read_to_end()
    assert received(start([redis])) == received(redis)


@pytest.mark.parametrize("shard_count, seed", [(1, 1), (1, 2), (3, 3), (3, 4)])
def test_random_pipelines(keep, start, shard_count, seed):
    # A high hz ends the short blocks promptly.
    reference, *backends = (keep(Redis("--hz", "500")) for _ in range(1 + shard_count))
    proxy = start([{"address": b.address, "name": f"s{n}"} for n, b in enumerate(backends)],
                  **EAGER)
    pairs = [(keep(proxy.connect()), keep(reference.connect())) for _ in range(3)]
    for client in pairs[0]:
        assert client.call("FUNCTION", "LOAD", LIBRARY) == b"lib"
    chance = random.Random(seed)
    for _ in range(300):
        few = [random_run(chance, shard_count) for _ in range(chance.randrange(1, 30))]
        commands = sum(chance.choices(few, k=chance.randrange(1, 150)), [])
        ours, theirs = (exchange(client, commands) for client in chance.choice(pairs))
        for at, (got, expected) in enumerate(zip(ours + [b""], theirs + [b""])):
            assert got == expected, (ours[max(0, at - 3):at], commands[max(0, at - 3):at + 4])
    stats = proxy.stats()
    assert stats["hits"] > 500 and stats["cache"]["invalidations"] > 100
    assert all(backend["requests"] > 1000 for backend in stats["backends"])
