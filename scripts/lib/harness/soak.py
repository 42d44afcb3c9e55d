"""Load, reloads and faults on fixed shards and on a cluster; memory and descriptors must stay flat.
"""

import argparse
import itertools
import random
import statistics
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from harness.resp import Arg, ReplyError, encode
from harness.servers import Heatsink, Redis, exit_on_signals
from harness.topologies import QUICK_REPLICATION, Cluster

MB = 1_000_000
Step = Callable[[], object]
# The keys 0k to 3k are the hot ones.
RULES = [{"match": "1k", "consistency": "linearizable"},
         {"match": "2k", "read_from": "replica", "stale_ms": 1000},
         {"match": "capped", "limit_qps": 20}]
USERS = ["ann", "bob"]
ACL = [word for user in USERS for word in ("--user", user, "on", ">pw", "~*", "&*", "+@all")]
COSTLY_SCRIPT = "for i = 1, 100000 do end return string.rep('x', ARGV[1])"


def load(proxy: Heatsink, seed: int) -> Step:
    """Each call is one client's visit. Every value names its key, so a stray reply shows."""
    chance = random.Random(seed)

    def visit() -> None:
        keys = [f"{min(chance.randrange(5000), chance.choice([3, 5000]))}k" for _ in range(200)]
        filler = "x" * chance.choice([10, 10, 1000, 10_000])
        commands: list[tuple[Arg, ...]] = [("HELLO", chance.choice([2, 3]))]
        if proxy.settings.get("auth") == "backend" and chance.random() < 0.5:
            commands.append(("AUTH", chance.choice(USERS), "pw"))
        commands += [("SET", key, f"{key}:{filler}", "PX", 2000) for key in keys[:5]]
        commands += [("MGET", *keys[:20]), ("WATCH", keys[0]), ("MULTI",), ("GET", keys[0]),
                     ("EXEC",), ("EVAL", "return 1", 1, keys[1]), ("PUBLISH", "news", filler)]
        commands += [("INCR", "capped"),
                     ("EVAL", COSTLY_SCRIPT, 1, keys[2], chance.randrange(100_000))]
        with proxy.connect() as client:
            client.pipeline(commands)
            for key, reply in zip(keys, client.pipeline(("GET", key) for key in keys)):
                if not (reply is None or isinstance(reply, ReplyError)
                        or reply.startswith(f"{key}:".encode())):
                    raise RuntimeError(f"GET {key} gave {reply[:50]!r}")
            parting = [encode("BLPOP", "queue", 0), encode("SUBSCRIBE", "news"), b"*2\r\n$9",
                       b"*x\r\n", encode("CLIENT", "TRACKING", "ON"), encode("MGET", *keys)]
            client.write(chance.choice(parting))
        time.sleep(0.005)
    return visit


def watch(proxies: list[Heatsink]) -> Step:
    def read_routes() -> None:
        for proxy, route in itertools.product(
                proxies, ["/hotkeys?trend=true", "/slowlog", "/alerts", "/metrics"]):
            proxy.text(route)
        time.sleep(0.5)
    return read_routes


def faults(fixed: Heatsink, shards: list[Redis], replica: Redis, clustered: Heatsink,
           cluster: Cluster) -> Step:
    chance = random.Random(0)

    def restart() -> None:
        shard = chance.choice([*shards, replica])
        shard.kill()
        shard.start()

    def freeze() -> None:
        server = chance.choice(shards + cluster.nodes)
        server.freeze()
        time.sleep(0.7)
        server.thaw()

    def retune() -> None:
        chance.choice([fixed, clustered]).reload(
            min_qps=chance.choice([20, 200]), cache_count=chance.choice([2, 1024]),
            tracking=chance.random() < 0.8, prewarm=chance.choice([[], [["GET", "3k"]]]))

    def reshard() -> None:
        fixed.reload(backends=chance.sample(backends, chance.randint(1, 3)))

    backends = fixed.settings["backends"]
    turns: list[Step] = [restart, retune, freeze, reshard,
                         lambda: cluster.move_on(cluster.slot_of("3k"))]
    cycle = itertools.cycle(turns)

    def next_fault() -> None:
        next(cycle)()
        time.sleep(0.2)
    return next_fault


def is_flat(name: str, samples: list[float], slack: float) -> bool:
    """Holds the last quarter against the second; the first is for warming up."""
    quarter = len(samples) // 4
    early, late = (statistics.median(samples[at:at + quarter]) for at in (quarter, 3 * quarter))
    print(f"{name}: {early:,.1f} in the second quarter, {late:,.1f} in the last")
    return late <= early + slack


def soak(seconds: int) -> bool:
    stop = threading.Event()

    def repeat(step: Step) -> None:
        try:
            while not stop.is_set():
                step()
        finally:
            stop.set()

    with ExitStack() as running:
        shards = [running.enter_context(Redis(*ACL, *QUICK_REPLICATION)) for _ in range(3)]
        replica = running.enter_context(
            Redis(*ACL, "--replicaof", "127.0.0.1", str(shards[0].port)))
        cluster = running.enter_context(Cluster())
        proxies = {
            "ketama": running.enter_context(Heatsink(
                [{"address": shards[0], "replicas": [replica]}, *shards[1:]], timeout_ms=500,
                allow_rehash=True, auth="backend", rules=RULES)),
            "cluster": running.enter_context(
                Heatsink(cluster.nodes, timeout_ms=500, mode="cluster", rules=RULES))}
        steps = [load(proxy, seed) for seed, proxy in enumerate(2 * [*proxies.values()])]
        steps.append(watch([*proxies.values()]))
        steps.append(faults(proxies["ketama"], shards, replica, proxies["cluster"], cluster))
        pool = running.enter_context(ThreadPoolExecutor(len(steps)))
        running.callback(stop.set)
        workers = [pool.submit(repeat, step) for step in steps]
        samples: list[dict[str, tuple[float, float]]] = []
        while len(samples) < 2 * seconds and not stop.wait(0.5):
            samples.append({mode: (proxy.memory_bytes() / MB, proxy.descriptors())
                            for mode, proxy in proxies.items()})
        stop.set()
        for worker in workers:
            worker.result()

        flat = True
        for mode, proxy in proxies.items():
            stats = proxy.stats()
            print(f"{mode}: {stats['requests']:,} requests, {stats['clients_accepted']:,} clients, "
                  f"{stats['reloads']} reloads, {stats['hits']:,} hits, "
                  f"{stats['slow_lane_waits']:,} waits in the slow lane, "
                  f"{stats['throttled']:,} refusals")
            flat &= is_flat("  memory, MB", [sample[mode][0] for sample in samples], 4)
            flat &= is_flat("  descriptors", [sample[mode][1] for sample in samples], 15)
    return flat


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="how long (default 600)")
    seconds = parser.parse_args().seconds
    if not 4 <= seconds <= 86_400:
        parser.error("--seconds must be from 4 to 86400")
    sys.exit(0 if soak(seconds) else "not flat")


if __name__ == "__main__":
    exit_on_signals(1)
    main()
