"""The sale's front page expires while visitors read it: first with no rule, then with one."""

import json
import time
from contextlib import ExitStack

from harness.rebuilders import Visit, rebuilds, rush
from harness.servers import Heatsink, wait_for

FRONT_PAGE = "page:front"
VISITORS = 100
REBUILD_SECONDS = 0.2


def let_it_expire(proxy: Heatsink) -> list[Visit]:
    with ExitStack() as connected:
        visitors = [connected.enter_context(proxy.connect()) for _ in range(VISITORS)]
        proxy.call("SET", FRONT_PAGE, "<html>", "PX", 10)
        time.sleep(0.05)
        visits = rush(visitors, ("GET", FRONT_PAGE),
                      lambda visitor: visitor.call("SET", FRONT_PAGE, "<html>"), REBUILD_SECONDS)
    return visits


def show(proxy: Heatsink) -> None:
    print(f"\nNow the front page expires while {VISITORS} visitors ask for it. Rebuilding it takes "
          f"the database {1000 * REBUILD_SECONDS:.0f} ms.", flush=True)
    before = let_it_expire(proxy)
    proxy.stats()
    found = wait_for(lambda: list(proxy.get("/stampedes")["stampedes"]), "a stampede")[0]
    rule = {"match": "page:*", "miss_wait_ms": found["miss_wait_ms"]}
    print(f"heatsink noticed {found['wasted_rebuilds']} wasted rebuilds of {found['key']}, "
          f"so it gets the rule {json.dumps(rule)}.", flush=True)
    proxy.reload(rules=[rule])
    after = let_it_expire(proxy)

    print(f"\n{'When the front page expires':<42}{'with no rule':>18}{'with the rule':>16}")
    for name, without, with_rule in [
            ("Queries to the database", *(str(rebuilds(visits)) for visits in (before, after))),
            ("The database's time", *(f"{rebuilds(visits) * REBUILD_SECONDS:.1f} s"
                                      for visits in (before, after))),
            ("The slowest visitor", *(f"{1000 * max(visit.seconds for visit in visits):.0f} ms"
                                      for visits in (before, after)))]:
        print(f"  {name:<40}{without:>18}{with_rule:>16}", flush=True)
