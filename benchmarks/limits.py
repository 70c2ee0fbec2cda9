"""Limits by key, rates and waits: one member on SQLite, and four 2 ms away from PostgreSQL."""

import itertools
import multiprocessing
import os
import statistics
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import psycopg

from benchmarks.fleet import WARM_UP, WINDOW, keep_relay, running
from benchmarks.harness import Row
from chainsched import Job, JobChain, Limit, PostgresStore, Rate, Scheduler, SQLiteStore, Wait
from chainsched.stores import base
from tests.postgres_server import PostgresServer

LEASE = 5
_processes = multiprocessing.get_context("spawn")
_numbers = itertools.count()


@dataclass(frozen=True)
class Load:
    backlog: int = 0
    keys: int = 1
    job: float = 0
    limit: Limit | Rate = Limit(2, key="tenant")  # noqa: RUF009


class Ours:
    def __init__(self, url, load, on_start):
        def work(context):
            on_start(context.payload.get("sent"))
            if load.job:
                time.sleep(load.job)

        kind = PostgresStore if url.startswith("postgres") else SQLiteStore
        self._load, self.scheduler = load, Scheduler(store=kind(url, lease=LEASE))
        self.scheduler.register(JobChain.of("c", Job(work, name="work", limits=load.limit)))
        self.scheduler.register(JobChain.of("w", Wait("w", signal="go", timeout=86400)))

    def fill(self):
        tenants = (n % self._load.keys for n in range(self._load.backlog))
        self.scheduler.orders.add_many("c", [{"payload": {"tenant": it}} for it in tenants])

    def serve(self):
        self.scheduler.run_forever()


class Dbos:
    """It polls each 10 ms, where its default is each second."""

    def __init__(self, url, load, on_start):
        from dbos import DBOS

        url = url if url.startswith("postgres") else f"sqlite:///{url}"
        config = {"name": "bench", "system_database_url": url, "log_level": "CRITICAL"}
        DBOS(config={**config, "executor_id": str(os.getpid()), "application_version": "1"})

        @DBOS.workflow(name="work")
        def work():
            on_start(None)
            if load.job:
                time.sleep(load.job)

        self._dbos, self._load, self._work = DBOS, load, work

    def fill(self):
        from dbos import SetEnqueueOptions

        self._dbos.listen_queues([])
        self._dbos.launch()
        limits = {"partition_concurrency": self._load.limit.count, "worker_concurrency": 32}
        queue = self._dbos.register_queue("work", polling_interval_sec=0.01, **limits)
        for number in range(self._load.backlog):
            with SetEnqueueOptions(queue_partition_key=str(number % self._load.keys)):
                queue.enqueue(self._work)
        self._dbos.destroy()

    def serve(self):
        self._dbos.launch()
        threading.Event().wait()


def fill(side, url, load):
    side(url, load, None).fill()


def member(side, url, load, together, rates, waits):
    starts = []

    def on_start(sent):
        waits.put(time.time() - sent) if sent else starts.append(time.time())

    serving = side(url, load, on_start)
    together.wait()
    since = time.time() + WARM_UP

    def report():
        rates.put(sum(since <= start < since + WINDOW for start in starts) / WINDOW)

    threading.Timer(WARM_UP + WINDOW, report).start()
    serving.serve()


class Site:
    """Makes databases of one kind, and starts their members."""

    def __init__(self, folder, server=None):
        self._folder, self.server = folder, server
        self.name = "PostgreSQL" if server else "SQLite"

    def filled(self, side, load):
        name = f"limits_{next(_numbers)}"
        url = str(Path(self._folder, name).absolute())
        if self.server:
            self.server.sql(f"CREATE DATABASE {name}")
            url = self.server.dsn.removesuffix("postgres") + name
        with running(fill, side, url, load) as filler:
            filler.join()
        if self.server:
            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute("ANALYZE")
                connection.execute("CHECKPOINT")
        return url

    @contextmanager
    def serving(self, side, url, load):
        """Yield the members' process ids, and their starts a second once they are warm."""
        count = 4 if self.server else 1
        # New ones, as a process that is killed may keep their locks.
        self.rates, self.waits = _processes.SimpleQueue(), _processes.SimpleQueue()
        with ExitStack() as stack:
            if self.server:
                stack.enter_context(running(keep_relay, url, 0.002, self.rates))
                url = self.rates.get()
            together = _processes.Barrier(count)
            args = (side, url, load, together, self.rates, self.waits)
            pids = [stack.enter_context(running(member, *args)).pid for _ in range(count)]
            yield pids, sum(self.rates.get() for _ in pids)

    def per_second(self, side, load):
        with self.serving(side, self.filled(side, load), load) as (_, rate):
            if rate * (WARM_UP + WINDOW) > 0.95 * load.backlog:
                raise RuntimeError(f"{side.__name__} ran out of work with {load}")
            return rate


def on_each(measure):
    with tempfile.TemporaryDirectory(dir=".") as folder, PostgresServer() as server:
        for site in (Site(folder), Site(folder, server)):
            for row in measure(site):
                row.work = f"{site.name}: {row.work}"
                yield row


def behind_a_key():
    def milliseconds(site, backlog):
        load = Load(backlog, job=0.5)
        url = site.filled(Ours, load)
        orders, waits = Ours(url, load, None).scheduler.orders, []
        with site.serving(Ours, url, load):
            for number in range(60):
                time.sleep(0.047)
                orders.add("c", payload={"tenant": f"small {number}", "sent": time.time()})
                waits.append(site.waits.get() * 1000)
        return statistics.median(waits)

    def measure(site):
        full, empty = milliseconds(site, 100_000), milliseconds(site, 0)
        work = "another key's start, with 100,000 runs behind one"
        yield Row(work, full, empty, "an empty store", "ms", 0.8)

    return on_each(measure)


def many_keys():
    def measure(site):
        few, many = (site.per_second(Ours, Load(40_000, keys)) for keys in (10, 10_000))
        yield Row("10,000 keys, two at once for each", many, few, "10 keys", "runs/s", 1, True)

    return on_each(measure)


def rate():
    def measure(site):
        starts = site.per_second(Ours, Load(3000, job=0.05, limit=Rate(100, per=1)))
        yield Row("a saturated `Rate(100, per=1)`", starts, 95, "the least", "runs/s", 1, True)

    return on_each(measure)


def against_dbos():
    def measure(site):
        ours = site.per_second(Ours, Load(30_000, 100, 0.01))
        peer = site.per_second(Dbos, Load(2500, 100, 0.01))
        yield Row("100 keys, two at once for each, 10 ms", ours, peer, "DBOS", "runs/s", 2, True)

    return on_each(measure)


def cpu_seconds(pids):
    tasks = (it for pid in pids for it in Path(f"/proc/{pid}").glob("task/*/schedstat"))
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def idling():
    def percent(site, count):
        """Have one order wait, and copy its row in SQL: a million real ones would take minutes."""
        url = site.filled(Ours, Load())
        with Ours(url, Load(), None).scheduler as scheduler:
            order = scheduler.orders.add("w")
            while "signal" not in order.explain():
                time.sleep(0.01)
        columns = "queue, status, rank, ready_at, chain, state, data"
        copies = (
            f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}) "
            f"INSERT INTO chainsched_work (id, {columns}) SELECT i, {columns} "
            "FROM n, (SELECT * FROM chainsched_work) AS one"
        )
        with patch.object(base, "PATIENCE", 600):
            scheduler.store.write(lambda ledger: ledger.run(copies))
        scheduler.store.close()
        with site.serving(Ours, url, Load()) as (pids, _):
            if site.server:
                with psycopg.connect(url, autocommit=True) as connection:
                    backends = "pg_stat_activity WHERE application_name LIKE 'chainsched%'"
                    pids += [pid for (pid,) in connection.execute(f"SELECT pid FROM {backends}")]
            before = cpu_seconds(pids)
            time.sleep(2 * LEASE)
            return (cpu_seconds(pids) - before) / (2 * LEASE) * 100

    def measure(site):
        many, one = percent(site, 1_000_000), percent(site, 1)
        yield Row("idle, with a million waiting orders", many, one, "two", "% of a core", 0.8)

    return on_each(measure)


def rows():
    for part in (behind_a_key, many_keys, rate, against_dbos, idling):
        yield from part()
