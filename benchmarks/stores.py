"""The durable stores, with every commit on disk, against huey and DBOS."""

import itertools
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from unittest.mock import patch

from huey import SqliteHuey

from benchmarks.chains import first, orders_per_second, pipelines_per_second, second
from benchmarks.fleet import far_away
from benchmarks.harness import Countdown, Row, best_of
from chainsched import JobChain, PostgresStore, Scheduler, SQLiteStore
from chainsched.stores import base
from tests.postgres_server import PostgresServer

COUNT = 1000
SLOW_FLUSH = 5
"""Milliseconds, as on a network volume."""


@contextmanager
def databases():
    """Yield, for each kind, a function that returns a picklable opener of a new database."""
    with tempfile.TemporaryDirectory(dir=".") as folder, PostgresServer() as server:
        numbers = itertools.count()
        yield {
            "SQLite": lambda: partial(SQLiteStore, Path(folder, f"{next(numbers)}.db").absolute()),
            "PostgreSQL": lambda: partial(PostgresStore, server.new_dsn()),
        }


def workflows_per_second(dsn, count):
    """DBOS starts a workflow at once, which is its fastest way; its queues poll."""
    from dbos import DBOS

    done = Countdown(count)
    DBOS(config={"name": "bench", "system_database_url": dsn, "log_level": "ERROR"})
    steps = [DBOS.step(name=str(n))(f) for n, f in enumerate((first, second, lambda: done.tick()))]

    @DBOS.workflow()
    def line():
        for step in steps:
            step()

    DBOS.launch()
    began = time.time()
    handles = [DBOS.start_workflow(line) for _ in range(count)]
    seconds = done.seconds_since(began)
    for handle in handles:
        handle.get_result()
    DBOS.destroy(destroy_registry=True)
    return count / seconds


def on_sqlite(count, threads):
    """Return our steps a second, and huey's with its best number of workers."""
    with tempfile.TemporaryDirectory(dir=".") as folder:
        files = (Path(folder, f"{number}.db") for number in itertools.count())
        ours, huey = [], []
        for workers in (1, 2, 4):  # in turns, as a disk's speed drifts
            ours.append(orders_per_second(count, SQLiteStore(next(files)), threads))
            peer = SqliteHuey(filename=next(files), fsync=True)
            huey.append(pipelines_per_second(peer, count, workers, threads))
    return 3 * max(ours), 3 * max(huey)


def on_a_slow_disk(count, threads):
    """The same in a process whose every flush strace holds up."""
    flushes, code = "fsync,fdatasync", f"print(*on_sqlite({count}, {threads}))"
    strace = ["strace", "-f", "--seccomp-bpf", "-o", os.devnull, "-e", f"trace={flushes}"]
    strace += ["-e", f"inject={flushes}:delay_exit={SLOW_FLUSH}ms"]
    python = [sys.executable, "-c", f"from {__name__} import on_sqlite; {code}"]
    return map(float, subprocess.check_output([*strace, *python]).split())


def sqlite():
    work = "three-step orders on SQLite"
    yield Row(work, *on_sqlite(COUNT, 1), "huey", "steps/s", 3, True, goal=5)
    yield Row("the same, added by 8 threads", *on_sqlite(COUNT, 8), "huey", "steps/s", 3, True)
    for threads, who in ((1, "one thread"), (8, "8 threads")):
        work = f"a disk that takes {SLOW_FLUSH} ms more to flush, {who}"
        yield Row(work, *on_a_slow_disk(200, threads), "huey", "steps/s", 3, True)


def postgres():
    def both(dsn, count):
        ours = max(orders_per_second(count, PostgresStore(dsn)) for _ in range(5))
        return 3 * ours, 3 * max(workflows_per_second(dsn, count) for _ in range(2))

    with PostgresServer() as server:
        work = "three-step orders on PostgreSQL"
        yield Row(work, *both(server.dsn, COUNT), "DBOS", "steps/s", 3, True)
    with far_away(0.005) as dsn:
        yield Row("the same, 5 ms away", *both(dsn, 200), "DBOS", "steps/s", 2, True)


def add_slowly(opener, count):
    orders = Scheduler(store=opener()).orders
    orders.count()
    for _ in range(count):
        time.sleep(0.047)
        orders.add("ping", payload=time.time())


def latency(count=100):
    waits = SimpleQueue()
    ping = JobChain.of("ping", lambda context: waits.put(time.time() - context.payload))
    with databases() as new:
        for kind, limit in (("SQLite", 100), ("PostgreSQL", 20)):
            opener = new[kind]()
            scheduler = Scheduler(store=opener())
            scheduler.register(ping)
            with scheduler:
                adder = multiprocessing.get_context("spawn").Process(
                    target=add_slowly, args=(opener, count)
                )
                adder.start()
                slow = statistics.quantiles([waits.get() for _ in range(count)], n=100)[98] * 1000
                adder.join()
            work = f"{kind}: from another process's add to the start, 99th percentile"
            yield Row(work, slow, limit, "the limit", "ms", 1)


def fill(opener, finished, waiting):
    """Run one order, and copy its rows in SQL: a million real ones would take minutes."""
    scheduler = Scheduler(store=(store := opener()))
    scheduler.register(JobChain.of("line", first))
    with scheduler:
        scheduler.orders.add("line").wait()
    later = datetime.now(UTC) + timedelta(days=1)
    scheduler.orders.add_many("line", [{"at": later}] * (waiting // 2))
    scheduler.orders.add_many("elsewhere", [{}] * (waiting // 2))
    numbers = (
        f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {finished})"
    )
    orders = (
        f"{numbers} INSERT INTO chainsched_work "
        "(id, queue, status, rank, chain, key, state, ended, data) "
        "SELECT i, queue, status, rank, chain, 'old' || i, state, ended, data "
        "FROM n, (SELECT * FROM chainsched_work WHERE status = 'succeeded') AS one"
    )
    steps = (
        f"{numbers} INSERT INTO chainsched_steps (root, data) "
        "SELECT i, data FROM n, (SELECT * FROM chainsched_steps) AS one"
    )
    with patch.object(base, "PATIENCE", 600):
        store.write(lambda ledger: (ledger.run(orders), ledger.run(steps)))
    store.close()


def timings(opener):
    def new():
        scheduler = Scheduler(store=opener())
        scheduler.register(JobChain.of("line", first))
        return scheduler

    def start():
        started.append(new())
        started[-1].start()

    started, starts = [], []
    for _ in range(10):
        starts.append(best_of(start, 1))
        started.pop().stop()
    with new() as scheduler:
        orders = scheduler.orders

        def claim():
            orders.add_many("line", [{}] * 200)[-1].wait()

        def look():
            orders.list(), orders.list("line", status="succeeded")

        return {"start-up": min(starts), "claim": best_of(claim, 10), "list": best_of(look, 20)}


def size():
    with databases() as new:
        for kind, opener in new.items():
            fill(large := opener(), 1_000_000, 100_000)
            full, empty = timings(large), timings(opener())
            for what in full:
                work = f"{kind}: {what} with a million finished and 100,000 waiting orders"
                yield Row(work, full[what] * 1000, empty[what] * 1000, "an empty store", "ms", 0.5)


def rows():
    for benchmark in (sqlite, postgres, latency, size):
        yield from benchmark()
