"""Records what clients see through several instances while the backend and its links are disturbed.

A run is a series of rounds. Each has its own keys and is checked alone, so memory stays level. The
seed fixes what each client sends and the series of disturbances, but not how they interleave.
"""
import itertools
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from helpers import Workers
from linearizability import LostWrite, Operation, find_violation
from relay import Relay
from harness.resp import ReplyError, encode
from harness.servers import Redis, wait_for
from harness.topologies import Cluster

TAGS = ["red", "green", "blue"]
OPERATIONS_PER_CLIENT = 6000  # In one round.
PIPELINE_DEPTHS = [1, 1, 2, 5, 20, 100, 300, 600]
# In a cluster a pipeline pauses for a transaction or a whole MGET, so only short ones hold those.
DEEPEST_WITH_PAUSES = 20
WRITE_SHARES = [0, 0, 0.02, 0.02, 0.3]  # Each pipeline draws one. Replies need lulls to be cached.
LINK_DELAYS = [0, 0, 0, 0, 0.0005, 0.002, 0.005]
CHANCE_OF_LEAVING = 0.01
# Redis counts a TTL in whole milliseconds, and rounds it again whenever the key migrates.
TTL_SLACK = 0.005
INCREMENT_KEY = "return redis.call('incr', KEYS[1])"
INCREMENT_UNDECLARED = "return redis.call('incr', ARGV[1])"


class SlowRelay(Relay):
    """Delays each link at random, in both directions."""

    def __init__(self, server, seed):
        self.chance = random.Random(seed)
        super().__init__(lambda: server, edit=self.delay_request, hold=self.delay_reply)

    def delay_request(self, data):
        time.sleep(self.chance.choice(LINK_DELAYS))
        return data

    def delay_reply(self, link):
        link.sent = b""  # A long run would otherwise keep every request.
        time.sleep(self.chance.choice(LINK_DELAYS))

    def carry_replies(self, link):
        super().carry_replies(link)
        self.links.remove(link)

    def cut_any(self, chance):
        with suppress(IndexError):
            self.cut(chance.choice(self.links))


class Keys:
    """One round's keys, of three kinds.

    Clients increment the counters. A lease is at version 0 until it expires, and then at 1. The
    swapped key changes only by SWAPDB.
    """

    def __init__(self, number):
        self.counters = [f"{{{tag}}}counter:{number}" for tag in TAGS]
        self.leases = [f"{{{tag}}}lease:{number}" for tag in TAGS]
        self.swapped = f"{{{TAGS[0]}}}swapped:{number}"
        self.all = [*self.counters, *self.leases, self.swapped]


class OneServer:
    """A connection's order holds across all keys, and databases are swapped."""

    settings = {}
    keeps_order_across_keys = allows_undeclared_keys = True

    def __init__(self, keep, seed):
        self.server = keep(Redis())
        self.nodes, self.relays = [self.server], [keep(SlowRelay(self.server, seed))]

    def home_of(self, key):
        return self.server

    def disturb(self, history, chance):
        """Swaps in a database that differs only in the swapped key. Redis announces no swap."""
        keys, version = history.keys, history.events["swaps"] + 1
        with self.server.connect() as client:
            client.pipeline([("SELECT", 1), ("SET", keys.swapped, version), ("SELECT", 0)])
            time.sleep(chance.uniform(0, 0.03))  # That SET ended the key's cached replies.
            copies = [("COPY", key, key, "DB", 1, "REPLACE") for key in keys.counters + keys.leases]
            sent = time.monotonic()
            replies = client.pipeline([("MULTI",), *copies, ("SWAPDB", 0, 1), ("EXEC",)])
            history.operations.append(
                Operation("swapper", keys.swapped, True, version, sent, time.monotonic()))
        assert replies[-1][-1] == "OK"
        history.events["swaps"] += 1


class RelayedCluster(Cluster):
    """Slots move. A redirect can reorder a connection's requests for different keys."""

    settings = {"mode": "cluster"}
    keeps_order_across_keys = allows_undeclared_keys = False

    def __init__(self, keep, seed):
        super().__init__()
        keep(self)
        self.relays = [keep(SlowRelay(node, f"{seed} {n}")) for n, node in enumerate(self.nodes)]
        ports = [relay.listener.getsockname()[1] for relay in self.relays]
        for node, port in zip(self.nodes, ports):
            node.call("CONFIG", "SET", "cluster-announce-port", port)
        wait_for(lambda: all(b":%d@" % port in node.call("CLUSTER", "NODES")
                             for node in self.nodes for port in ports), "the relays to be known")

    def owner(self, slot):
        return next(node for node in self.nodes
                    for first, last, master, *_ in node.call("CLUSTER", "SLOTS")
                    if first <= slot <= last and master[2] == self.ids[node])

    def home_of(self, key):
        return self.owner(self.slot_of(key))

    def disturb(self, history, chance):
        self.move_on(self.slot_of(chance.choice(TAGS)))
        history.events["moves"] += 1


class Request:
    """The commands of one operation. The last reply has the version, alone or first in a list."""

    def __init__(self, key, is_write, *commands):
        self.key, self.is_write, self.reply_count = key, is_write, len(commands)
        self.pauses = commands[0] in [("MULTI",), ("MGET", key, key)]
        self.bytes = b"".join(encode(*command) for command in commands)


def reads_of(key):
    """The first MGET is kept whole, and the second may be answered key by key."""
    forms = [("GET", key)] * 8 + [("MGET", key, key), ("MGET", key, "missing")]
    return [Request(key, False, command) for command in forms]


def writes_of(key, backend):
    forms = [[("INCR", key)], [("EVAL", INCREMENT_KEY, 1, key)],
             [("MULTI",), ("INCR", key), ("GET", key), ("EXEC",)],
             [("MULTI",), ("EVAL", INCREMENT_KEY, 1, key), ("EXEC",)]]
    if backend.allows_undeclared_keys:
        forms.append([("EVAL", INCREMENT_UNDECLARED, 0, key)])
    return [Request(key, True, *commands) for commands in forms]


class History:
    """One round: its keys, the requests that clients choose from, and what came of them."""

    def __init__(self, number, backend, chance):
        self.keys = keys = Keys(number)
        self.operations, self.lost_writes, self.events = [], [], Counter()
        self.reads = [read for key in keys.all + keys.counters for read in reads_of(key)]
        self.writes = [write for key in keys.counters for write in writes_of(key, backend)]
        for node in backend.nodes:
            node.call("FLUSHALL")
        for key in [*keys.counters, keys.swapped]:
            assert backend.home_of(key).call("SET", key, 0) == "OK"
        for key in keys.leases:
            home, ttl_ms = backend.home_of(key), chance.randrange(20, 400)
            self.lost_writes.append(LostWrite(key, time.monotonic() + ttl_ms / 1000 - TTL_SLACK))
            assert home.call("SET", key, 0, "PX", ttl_ms) == "OK"

    def draw_pipeline(self, chance):
        depth, write_share = chance.choice(PIPELINE_DEPTHS), chance.choice(WRITE_SHARES)
        drawn = [chance.choice(self.writes if chance.random() < write_share else self.reads)
                 for _ in range(depth)]
        return [request for request in drawn if depth <= DEEPEST_WITH_PAUSES or not request.pauses]

    def violations(self, across_keys):
        if across_keys:
            found = [find_violation(self.operations, self.lost_writes)]
        else:
            found = [find_violation([op for op in self.operations if op.key == key],
                                    self.lost_writes) for key in self.keys.all]
        return [violation for violation in found if violation]


class Client:
    """Sends pipelines to one of `servers`, and now and then leaves without reading the replies."""

    def __init__(self, name, servers, protocol, is_direct=False):
        self.name, self.servers, self.protocol, self.is_direct = name, servers, protocol, is_direct

    def run(self, history, chance):
        left = OPERATIONS_PER_CLIENT
        while left > 0:
            with chance.choice(self.servers).connect() as connection:
                # HELLO fails if its link to the backend is cut.
                wait_for(lambda: not isinstance(connection.call("HELLO", self.protocol), str))
                left = self.use(connection, history, chance, left)

    def use(self, connection, history, chance, left):
        """Returns how many operations are still to be sent."""
        while left > 0:
            batch = history.draw_pipeline(chance)
            left -= len(batch)
            sent = time.monotonic()
            connection.write(b"".join(request.bytes for request in batch))
            if chance.random() < CHANCE_OF_LEAVING:
                history.lost_writes += [LostWrite(r.key, sent) for r in batch if r.is_write]
                break
            for request in batch:
                replies = [connection.read() for _ in range(request.reply_count)]
                self.record(history, request, replies, sent)
        return left

    def record(self, history, request, replies, sent):
        reply = replies[-1][0] if isinstance(replies[-1], list) else replies[-1]
        if not isinstance(reply, ReplyError):
            assert reply is not None or request.key in history.keys.leases, request.bytes
            history.operations.append(Operation(self.name, request.key, request.is_write,
                                                1 if reply is None else int(reply), sent,
                                                time.monotonic()))
        elif self.is_direct:
            # It follows no redirect, so only what it sends to the right node runs.
            assert any(str(error).startswith(("MOVED", "ASK", "TRYAGAIN", "CROSSSLOT"))
                       for error in replies), replies
        else:
            # A link may be cut again while heatsink sends its reads for the second time.
            was_cut_twice = not request.is_write and "closed the connection twice" in reply
            assert (" is unavailable: " in reply or reply.startswith("TRYAGAIN")
                    or was_cut_twice), replies
            if request.is_write and reply.endswith("may have run"):
                history.lost_writes.append(LostWrite(request.key, sent))


def rounds(backend, proxies, seed):
    """Yields each round's history, without end."""
    clients = [Client(f"instance {number}, RESP{protocol}", [proxy], protocol)
               for number, proxy in enumerate(proxies) for protocol in (2, 3)]
    clients.append(Client("direct", backend.nodes, 2, is_direct=True))
    for number in itertools.count():
        yield record_round(number, backend, clients, f"{seed} {number}")


def record_round(number, backend, clients, seed):
    history = History(number, backend, random.Random(seed))
    disturbing, cutting = random.Random(f"{seed} disturb"), random.Random(f"{seed} cut")

    def disturb():
        backend.disturb(history, disturbing)
        time.sleep(disturbing.uniform(0, 0.05))

    def cut_a_link():
        time.sleep(0.02)
        if cutting.random() < 0.1:
            cutting.choice(backend.relays).cut_any(cutting)
            history.events["cuts"] += 1

    with Workers(disturb, cut_a_link), ThreadPoolExecutor(len(clients)) as threads:
        runs = [threads.submit(client.run, history, random.Random(f"{seed} {client.name}"))
                for client in clients]
        for run in runs:
            run.result()
    return history
