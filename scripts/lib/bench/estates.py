"""CPU per request on what people run: reads and writes on shards, on a cluster and over TLS."""

import statistics
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from bench.contenders import (KEYS, LOAD_CORE, SERVER_CORE, VALUE_BYTES, Floor, Load, Options,
                              Predixy, finish_load, in_turns, start_load)
from bench.ratios import paired_ratio
from harness.servers import Heatsink, Redis, Server, Twemproxy, reserve_port
from harness.topologies import Cluster

# The digits come first: ketama places keys that differ only at their end together.
KEY = "__rand_int__:key"
VALUE = "x" * VALUE_BYTES
MIX = [Load(("GET", KEY), 720_000, 16, KEYS, clients=45),
       Load(("SET", KEY, VALUE), 80_000, 16, KEYS, clients=5)]
DEEP_READS = [Load(("GET", KEY), 1_280_000, 64, KEYS)]


def start_shards(running: ExitStack, count: int) -> list[Redis]:
    """Each has every key, so it doesn't matter where a proxy places them."""
    shards = [running.enter_context(Redis()) for _ in range(count)]
    for shard in shards:
        shard.call("EVAL", "for n = 0, ARGV[1] - 1 do "
                   "redis.call('SET', string.format('%012d:key', n), ARGV[2]) end", 0, KEYS, VALUE)
        shard.pin(LOAD_CORE)
    return shards


def cpu_ns(server: Server, loads: Sequence[Load]) -> float:
    def run(fraction: int) -> None:
        for process in [start_load(server, replace(load, requests=load.requests // fraction))
                        for load in loads]:
            finish_load(process)

    server.pin(SERVER_CORE)
    run(10)
    before = server.cpu_ns()
    run(1)
    return (server.cpu_ns() - before) / sum(load.requests for load in loads)


def compare(title: str, servers: dict[str, Server], loads: Sequence[Load], rounds: int) -> None:
    runs = in_turns(servers, rounds, lambda server: cpu_ns(server, loads))
    for name, run in runs.items():
        ratio = "" if name == "heatsink" else paired_ratio(runs["heatsink"], run)
        print(f"| {title if name == 'heatsink' else ''} | {name} | {statistics.median(run):,.0f} "
              f"| {ratio} |", flush=True)


def on_shards(running: ExitStack, options: Options) -> None:
    shards = start_shards(running, 3)
    servers: dict[str, Server] = {"heatsink": running.enter_context(Heatsink(shards))}
    if options.predixy:
        servers["Predixy"] = running.enter_context(Predixy(options.predixy, shards))
    servers["twemproxy"] = running.enter_context(Twemproxy([f"{s.address}:1" for s in shards]))
    compare("Nine GETs to one SET, three shards, -P 16", servers, MIX, options.rounds)


def on_a_cluster(running: ExitStack, options: Options) -> None:
    nodes = running.enter_context(Cluster(3)).nodes
    proxy = running.enter_context(Heatsink(nodes, mode="cluster"))
    with proxy.connect() as client:
        client.pipeline(("SET", f"{number:012}:key", VALUE) for number in range(KEYS))
    for node in nodes:
        node.pin(LOAD_CORE)
    servers: dict[str, Server] = {"heatsink": proxy}
    if options.predixy:
        servers["Predixy"] = running.enter_context(Predixy(options.predixy, nodes, is_cluster=True))
    compare("The same on a cluster of three", servers, MIX, options.rounds)


def over_tls(running: ExitStack, options: Options) -> None:
    """Neither peer has TLS, so it is held against one Redis that has."""
    shards = start_shards(running, 3)
    certificate, key = (str(shards[0].folder / name) for name in ("tls.crt", "tls.key"))
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj",
                    "/CN=bench", "-out", certificate, "-keyout", key],
                   check=True, capture_output=True)
    ours, theirs = (running.enter_context(reserve_port()).getsockname()[1] for _ in range(2))
    proxy = running.enter_context(Heatsink(shards, tls_listen=f"127.0.0.1:{ours}",
                                           tls_cert_file=certificate, tls_key_file=key))
    [direct] = start_shards(running, 1)
    direct.call("CONFIG", "SET", "tls-cert-file", certificate, "tls-key-file", key,
                "tls-auth-clients", "no", "tls-port", theirs)
    proxy.port, direct.port = ours, theirs
    compare("The same on three shards, with TLS to the clients",
            {"heatsink": proxy, "one Redis, direct": direct},
            [replace(load, tls=True) for load in MIX], options.rounds)


def on_thirty_shards(running: ExitStack, options: Options) -> None:
    shards = start_shards(running, 30)
    compare("GETs on thirty shards, -P 64",
            {"heatsink": running.enter_context(Heatsink(shards)),
             "floor (thirty)": running.enter_context(Floor(VALUE_BYTES, shards)),
             "heatsink on three": running.enter_context(Heatsink(shards[:3]))},
            DEEP_READS, options.rounds)


def report_estates(options: Options) -> None:
    print("\n| Workload | Server | CPU per request, ns | heatsink's CPU / this |\n"
          "|---|---|--:|--:|")
    for estate in (on_shards, on_a_cluster, over_tls, on_thirty_shards):
        with ExitStack() as running:
            estate(running, options)
