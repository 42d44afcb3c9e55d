"""Clients of three instances, and one of Redis itself, must be able to agree on one order.

LINEARIZABLE_OPERATIONS=10000000 runs it at full length, and LINEARIZABLE_SEED varies it.
"""
import itertools
import os
import random
from collections import Counter

import pytest
import troubled_history
from instance_faults import rounds_of_instance_faults
from linearizability import LostWrite, Operation, find_violation
from troubled_history import OneServer, RelayedCluster, rounds

OPERATIONS = int(os.environ.get("LINEARIZABLE_OPERATIONS", 100_000))
SEED = os.environ.get("LINEARIZABLE_SEED", "1")
# Settings under which no client may be able to tell heatsink from Redis.
EXACT = {"no cache": {"cache_count": 0}, "linearizable": {"consistency": "linearizable"}}
# Makes a script slow enough to wait its turn in the slow lane.
SPIN = "local sum = 0 for i = 1, 100000 do sum = sum + i end "
MOST_EXTRA_ROUNDS = 20


@pytest.fixture(params=[OneServer, RelayedCluster])
def backend(request, keep):
    return request.param(keep, SEED)


def start_instances(start, backend, settings):
    return [start(backend.relays, min_qps=3, expire_ms=30_000, **backend.settings, **settings)
            for _ in range(3)]


@pytest.mark.timeout(240 + OPERATIONS // 2000)
@pytest.mark.parametrize("name", EXACT)
def test_every_history_is_linearizable(start, backend, name):
    proxies = start_instances(start, backend, EXACT[name])
    check_rounds(backend, proxies, OPERATIONS, ["hits"] if name == "linearizable" else [])
    assert [proxy.stats()["hits"] > 0 for proxy in proxies] == [name == "linearizable"] * 3


@pytest.mark.timeout(240 + OPERATIONS // 2000)
def test_so_is_one_in_which_scripts_wait_their_turn(start, backend, monkeypatch):
    monkeypatch.setattr(troubled_history, "INCREMENT_KEY", SPIN + troubled_history.INCREMENT_KEY)
    proxies = start_instances(start, backend, EXACT["linearizable"])
    check_rounds(backend, proxies, OPERATIONS // 3, ["hits", "slow_lane_waits"])


def check_rounds(backend, proxies, operations, counters):
    """Goes on past `operations` until a link has been cut, and `counters` rise on every instance.

    Clients share a read only when they happen to meet on it, so a round may have no hit.
    """
    totals, extra_rounds = Counter(), 0
    for history in rounds(backend, proxies, SEED):
        violations = history.violations(backend.keeps_order_across_keys)
        assert not violations, violations[0]
        totals.update(history.events, operations=len(history.operations),
                      writes=sum(operation.is_write for operation in history.operations))
        if totals["operations"] < operations or totals["cuts"] == 0:
            continue
        stats = [proxy.stats() for proxy in proxies] if counters else []
        at_zero = [name for name in counters if any(each[name] == 0 for each in stats)]
        if not at_zero:
            break
        extra_rounds += 1
        assert extra_rounds <= MOST_EXTRA_ROUNDS, f"an instance never counted {at_zero}"
    print(dict(totals))


def test_the_same_run_finds_an_old_read_under_eventual(start, backend):
    proxies = start_instances(start, backend, {"consistency": "eventual"})
    assert any(history.violations(backend.keeps_order_across_keys)
               for history in itertools.islice(rounds(backend, proxies, SEED), 50))


@pytest.mark.timeout(240 + OPERATIONS // 2000)
def test_on_default_settings_so_is_each_keys_while_instances_are_frozen_and_killed(start, backend):
    """Only the threshold is lowered, so that these clients make keys hot."""
    proxies = [start(backend.relays, min_qps=3, **backend.settings) for _ in range(3)]
    totals = Counter()
    for history in rounds_of_instance_faults(backend, proxies, SEED):
        violations = history.violations(across_keys=False)
        assert not violations, violations[0]
        totals.update(history.events, operations=len(history.operations), rounds=1)
        if totals["operations"] >= OPERATIONS // 3 and all(
                totals[event] for event in ("freezes", "kills", "lease_waits", "cached")):
            break
        assert totals["rounds"] <= MOST_EXTRA_ROUNDS + OPERATIONS // 1000, totals
    print(dict(totals))


def random_history(chance):
    """Small enough to try every order of. Many are possible, and many are not."""
    operations = []
    for client in range(3):
        sent = answered = 0
        for _ in range(chance.randrange(3)):
            sent += chance.randrange(4)
            answered = max(answered, sent) + chance.randrange(4)
            is_write = chance.random() < 0.4
            operations.append(Operation(client, chance.choice("ab"), is_write,
                                        is_write + chance.choice([0, 0, 0, 1, 1, 2]), sent,
                                        answered))
    return operations, [LostWrite(chance.choice("ab"), chance.randrange(8))
                        for _ in range(chance.randrange(4))]


def has_an_order(operations, lost_writes, versions):
    """Tries every order, straight from the definition."""
    if not operations:
        return True
    for at, next_one in enumerate(operations + lost_writes):
        is_lost = at >= len(operations)
        after = versions + Counter({next_one.key: int(is_lost or next_one.is_write)})
        if any(other.answered < next_one.sent for other in operations):
            continue
        if is_lost:
            at -= len(operations)
            if has_an_order(operations, lost_writes[:at] + lost_writes[at + 1:], after):
                return True
        elif (after[next_one.key] == next_one.version
              and all(other.client != next_one.client for other in operations[:at])
              and has_an_order(operations[:at] + operations[at + 1:], lost_writes, after)):
            return True
    return False


def test_the_checker_agrees_with_a_search_of_every_order():
    chance, verdicts = random.Random(SEED), Counter()
    for _ in range(10_000):
        history = random_history(chance)
        possible = has_an_order(*history, Counter())
        assert (find_violation(*history) is None) == possible, history
        verdicts[possible] += 1
    assert min(verdicts[True], verdicts[False]) > 1000
