"""Churn a scheduler for some minutes on each store, and check that nothing grows. Linux only."""

import gc
import logging
import os
import random
import sys
import tempfile
import threading
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from chainsched import (
    Fork,
    Job,
    JobChain,
    MemoryStore,
    Node,
    PostgresStore,
    Retry,
    Scheduler,
    SchedulerListener,
    SQLiteStore,
)
from chainsched.model import journal, tallies
from chainsched.stores.memory import history as in_memory
from chainsched.stores.memory import journal as journal_in_memory
from chainsched.stores.sql import retention
from tests.postgres_server import PostgresServer

SAMPLES = 20
ALLOWED_GROWTH = 1.2


def moody(context):
    context.log.info("x" * 200)
    context.sleep(random.random() / 200)
    if random.random() < 0.3:
        raise ValueError("bad luck")


async def coroutine(context):
    await context.asleep(0.001)


class Grumpy(SchedulerListener):
    def task_failed(self, executor, error):
        raise RuntimeError("a listener fails too")


def build(store):
    scheduler = Scheduler(store=store)
    job = Job(moody, retry=Retry(2, delay=0.01), timeout=5, locks="one")
    scheduler.register(
        job, JobChain("chain", [Fork("fork", [moody, coroutine]), Node("last", moody)])
    )
    scheduler.add_listener(Grumpy())
    return scheduler


def churn(scheduler, rng):
    id = f"entry {rng.randrange(30)}"
    actions = [
        lambda: scheduler.schedule(timedelta(seconds=rng.uniform(0.3, 2)), moody, id=id),
        lambda: scheduler.schedule(scheduler.now() + timedelta(seconds=0.1), "moody"),
        lambda: scheduler.deschedule(id),
        lambda: rng.choice([scheduler.pause, scheduler.resume, scheduler.run_now])(id),
        lambda: scheduler.launch(coroutine),
        lambda: scheduler.orders.add("chain"),
        lambda: scheduler.orders.add("chain", id=id, replace=True),
    ]
    scheduler.start()
    for _ in range(300):
        with suppress(KeyError):
            rng.choice(actions)()
        time.sleep(0.02)
    scheduler.stop()


def keep_less():
    """Some records are kept for hours or months whatever `keep` says, and would hide a leak."""
    journal.KEPT, journal_in_memory.KEPT = 5, 100
    retention.MINUTES_KEPT = retention.RECEIPTS_KEPT = in_memory.TALLIES_KEPT[tallies.MINUTE] = 60


def main(minutes):
    keep_less()
    logging.getLogger("chainsched").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as folder, PostgresServer() as server:
        path, postgres = Path(folder, "soak.db"), PostgresStore(server.new_dsn(), keep=5)
        stores = [MemoryStore(keep_runs=500, keep_orders=500), SQLiteStore(path, keep=5), postgres]
        schedulers, rng, samples = [build(store) for store in stores], random.Random(0), []

        def postgres_rows():
            tables = ("work", "runs", "steps", "notes", "entries", "holds", "receipts")
            tables += ("journal", "tallies", "failures")
            return sum(
                postgres.beside(f"SELECT count(*) FROM chainsched_{t}")[0][0] for t in tables
            )

        began = time.monotonic()
        for number in range(1, SAMPLES + 1):
            while time.monotonic() < began + minutes * 60 * number / SAMPLES:
                for scheduler in schedulers:
                    churn(scheduler, rng)
            gc.collect()
            samples.append(
                {
                    "objects": len(gc.get_objects()),
                    "resident kB": int(Path("/proc/self/statm").read_text().split()[1]) * 4,
                    "threads": threading.active_count(),
                    "file handles": len(os.listdir("/proc/self/fd")),
                    "SQLite kB": path.stat().st_size // 1024,
                    "PostgreSQL rows": postgres_rows(),
                }
            )
            print(samples[-1], flush=True)
    early, late = samples[SAMPLES // 4 : SAMPLES // 2], samples[-SAMPLES // 4 :]
    grown = [
        what
        for what in samples[0]
        if min(it[what] for it in late) > max(it[what] for it in early) * ALLOWED_GROWTH + 1
    ]
    print(f"grew: {', '.join(grown)}" if grown else "nothing grew")
    return bool(grown)


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]) if sys.argv[1:] else 20))
