"""A flash sale against three throwaway shards: first without heatsink, then through it."""

import argparse
import sys
import time
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from demo import shop, stampede
from harness.servers import Heatsink, Redis, Server, exit_on_signals
from harness.streams import Outcome, Stream, Traffic, sleep_until

WARM_UP_SECONDS, SECONDS = 1.5, 4


@dataclass(frozen=True)
class Sale:
    bystanders: Sequence[Outcome]  # By shard.
    shard_cpu: Sequence[float]  # As shares of a core.
    services: Sequence[Outcome]  # In the order of shop.crowd.
    purchases_seen: Sequence[bool]
    hot: Any  # /hotkeys at the height of the sale.

    def errors(self) -> int:
        return sum(outcome.errors for outcome in [*self.bystanders, *self.services])


def run_sale(shards: Sequence[Redis], bystanders: Sequence[Stream], sha: str,
             proxy: Heatsink | None) -> Sale:
    """Without a proxy, each client connects to the shard that holds its keys."""
    front: Server = proxy or shop.shard_of_sale(shards)
    streams = [*((proxy or shard, stream) for shard, stream in zip(shards, bystanders)),
               *((front, stream) for stream in shop.crowd(sha))]
    with ExitStack() as running:
        customer = running.enter_context(front.connect())
        customer.call("CLIENT", "SETNAME", "checker")
        traffic = Traffic(running, streams, WARM_UP_SECONDS, SECONDS)
        sleep_until(traffic.count_from)
        before = [shard.cpu_ns() for shard in shards]
        seen = []
        while time.time() < traffic.stop:
            seen.append(shop.sees_own_purchase(customer, sha, f"user:{uuid.uuid4()}"))
            sleep_until(min(traffic.stop, time.time() + 0.02))
        elapsed_ns = 1e9 * (time.time() - traffic.count_from)
        cpu = [(shard.cpu_ns() - start) / elapsed_ns for shard, start in zip(shards, before)]
        hot = proxy.get("/hotkeys") if proxy else {}
        outcomes = traffic.outcomes()
    return Sale(outcomes[:len(shards)], cpu, outcomes[len(shards):], seen, hot)


def print_hot(proxy: Heatsink, hot: Any) -> None:
    print(f"\nWhat heatsink found, from {proxy.url('/hotkeys')}")
    for listing, title, subject in [("keys", "Keys", "key"), ("kinds", "Kinds", "kind"),
                                    ("hotkeys", "Commands", "cmd")]:
        if not hot[listing]:
            continue
        has_state = listing == "hotkeys"
        print(f"\n{title:<24}{'a second':>9}  {'hot by':<8}{'shard time':>10}  "
              f"{'state' if has_state else 'to Redis':<13}sent by")
        for row in hot[listing]:
            outcome = row["state"] if has_state else f"{row['redis_percent']:>7.0f}%"
            print(f"  {row[subject]:<21.21} {row['qps']:>9,.0f}  {row['reason']:<8}"
                  f"{row['busy_percent']:>9.1f}%  {outcome:<13}"
                  + ", ".join(top["client"] for top in row["top_clients"]))


def print_comparison(title: str, names: Sequence[str], direct: Sequence[str],
                     proxied: Sequence[str]) -> None:
    print(f"\n{title:<42}{'without heatsink':>18}{'with heatsink':>16}")
    for name, without, through in zip(names, direct, proxied):
        print(f"  {name:<40}{without:>18}{through:>16}")


def print_results(shards: Sequence[Redis], services: Sequence[Stream], sales: list[Sale]) -> None:
    names = [f"shard{number}" + (", which holds the sale" * (shard is shop.shard_of_sale(shards)))
             for number, shard in enumerate(shards, 1)]
    print_comparison("Requests answered a second", [service.name for service in services],
                     *([f"{each.per_second:,.0f}" for each in sale.services] for sale in sales))
    print_comparison("Redis's CPU", names,
                     *([f"{share:.0%}" for share in sale.shard_cpu] for sale in sales))
    print_comparison("p99 of bystanders, who read other items", names,
                     *([f"{each.p99_ms:.1f} ms" for each in sale.bystanders] for sale in sales))


def print_things_to_try(proxy: Heatsink) -> None:
    print(f"""
Everything is still running. In another terminal, try:

  redis-cli -p {proxy.port} GET '{shop.STOCK}'
  redis-benchmark -p {proxy.port} -n 1000000 -P 16 -q GET stock:7
  curl {proxy.url('/hotkeys')}
  curl {proxy.url('/metrics')}

The live page is at {proxy.url('/')}

To tune min_qps, expire_ms or cache_count, edit {proxy.conf} and then:

  kill -HUP {proxy.process.pid}

heatsink's log follows. Ctrl-C stops everything and cleans up.""", flush=True)


def follow_log(proxy: Heatsink) -> None:
    with open(proxy.folder / "log", errors="replace") as log:
        log.read()
        while proxy.process.poll() is None:
            print(log.read(), end="", flush=True)
            time.sleep(0.2)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--keep", action="store_true", help="stay up afterwards, until Ctrl-C")
    keep = parser.parse_args().keep
    failed = False
    with ExitStack() as running:
        shards = [running.enter_context(Redis()) for _ in range(3)]
        backends = [{"address": shard.address, "name": f"shard{number}"}
                    for number, shard in enumerate(shards, 1)]
        # These are the defaults. They are in the file so that they are easy to edit.
        proxy = running.enter_context(
            Heatsink(backends, min_qps=1000, expire_ms=100, cache_count=1024))
        print(f"Three redis-servers are up, with heatsink in front on {proxy.address}. "
              "It has no rules.")
        sha = shop.open_sale(proxy)
        bystanders = [shop.bystanders(proxy, shard) for shard in shards]

        print("Item 42 goes on sale. Its visitors run a script that takes stock, ask whether they "
              f"have bought,\nread the stock, and load a page of {shop.PAGE_FIELDS:,} fields.\n")
        print("First they go straight to Redis...", flush=True)
        direct = run_sale(shards, bystanders, sha, None)
        print("...and then through heatsink.", flush=True)
        proxied = run_sale(shards, bystanders, sha, proxy)

        print_hot(proxy, proxied.hot)
        print_results(shards, shop.crowd(sha), [direct, proxied])
        wrong, errors = proxied.purchases_seen.count(False), direct.errors() + proxied.errors()
        print(f"\nBuyers who then read an old stock, or were not listed as buyers: {wrong} of "
              f"{len(proxied.purchases_seen)} checked\nRequests that failed: {errors}", flush=True)
        failed = bool(wrong or errors)
        stampede.show(proxy)
        if keep:
            print_things_to_try(proxy)
            follow_log(proxy)
    return 1 if failed else 0


if __name__ == "__main__":
    exit_on_signals(0)
    sys.exit(main())
