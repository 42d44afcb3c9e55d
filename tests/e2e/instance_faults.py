"""Records what clients see through several instances, while those are frozen, killed and started.

Every write goes through an instance and declares its keys, and slots move in a cluster. See
troubled_history.py for the rest.
"""
import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from helpers import Workers
from linearizability import LostWrite
from troubled_history import INCREMENT_UNDECLARED, Client, History, RelayedCluster

ROUND_SECONDS = 5
# Seldom enough for a key to keep its leases. Each write comes amid a pipeline of reads.
CHANCE_OF_WRITING = 0.15


class SurvivingClient(Client):
    """Goes on when its instance dies. A write that was then unanswered may have run."""

    def run_until(self, end, history, chance):
        while time.monotonic() < end:
            with suppress(ConnectionError), self.servers[0].connect() as connection:
                connection.call("HELLO", self.protocol)
                while time.monotonic() < end:
                    self.send_pipeline(connection, history, chance)
            time.sleep(0.01)

    def send_pipeline(self, connection, history, chance):
        batch = chance.choices(history.reads, k=chance.choice([1, 1, 1, 2, 5, 20]))
        if chance.random() < CHANCE_OF_WRITING:
            batch.insert(chance.randrange(len(batch) + 1), chance.choice(history.writes))
        sent = time.monotonic()
        try:
            connection.write(b"".join(request.bytes for request in batch))
            while batch:
                replies = [connection.read() for _ in range(batch[0].reply_count)]
                self.record(history, batch.pop(0), replies, sent)
        finally:
            history.lost_writes += [LostWrite(lost.key, sent) for lost in batch if lost.is_write]


def rounds_of_instance_faults(backend, proxies, seed):
    """Yields each round's history, without end."""
    for number in itertools.count():
        yield record_round(number, backend, proxies, f"{seed} {number}")


def record_round(number, backend, proxies, seed):
    history, chance = History(number, backend, random.Random(seed)), random.Random(f"{seed} faults")
    history.writes = [write for write in history.writes
                      if INCREMENT_UNDECLARED.encode() not in write.bytes]
    clients = [SurvivingClient(f"instance {at}, RESP{protocol}", [proxy], protocol)
               for at, proxy in enumerate(proxies) for protocol in (2, 3)]

    def disturb():
        time.sleep(chance.uniform(0.4, 1))
        victim = chance.choice(proxies)
        stats = victim.get("/stats")
        history.events.update(lease_waits=stats["lease_waits"], cached=stats["cache"]["fills"])
        if chance.random() < 0.6:
            victim.freeze()
            time.sleep(chance.uniform(0.05, 0.7))
            victim.thaw()
            history.events["freezes"] += 1
        else:
            victim.kill()
            time.sleep(chance.uniform(0, 0.3))
            (victim.folder / "log").unlink()
            victim.start()
            history.events["kills"] += 1
        if isinstance(backend, RelayedCluster) and chance.random() < 0.5:
            backend.disturb(history, chance)

    end = time.monotonic() + ROUND_SECONDS
    with Workers(disturb), ThreadPoolExecutor(len(clients)) as threads:
        for run in [threads.submit(client.run_until, end, history,
                                   random.Random(f"{seed} {client.name}")) for client in clients]:
            run.result()
    return history
