"""Several processes on one server across a slow network, against pgqueuer."""

import asyncio
import itertools
import multiprocessing
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

import psycopg

from benchmarks.harness import Countdown, Row
from chainsched import Job, JobChain, Node, PostgresStore, Scheduler
from chainsched.support import store_on_server
from tests.mysql_server import MySQLServer
from tests.postgres_server import PostgresServer
from tests.relay import Relay

WORKERS = 32
WARM_UP, WINDOW = 2, 3
_processes = multiprocessing.get_context("spawn")
_databases = itertools.count()


@dataclass(frozen=True)
class Load:
    members: int
    round_trip: float
    job: float
    steps: int = 1
    limit: int | None = None

    @property
    def capacity(self):
        return self.members * WORKERS / self.job

    @property
    def backlog(self):
        rate = self.capacity if self.job else 18_000 / self.steps
        return int(rate * (WARM_UP + WINDOW + 1))

    def __str__(self):
        job = f"jobs of {self.job * 1000:g} ms" if self.job else "empty jobs"
        job = f"orders of {self.steps} empty steps" if self.steps > 1 else job
        away = f"{self.round_trip * 1000:g} ms away" if self.round_trip else "on loopback"
        limit = f", at most {self.limit} at once" if self.limit else ""
        return f"{self.members} member{'s' * (self.members > 1)} {away}, {job}{limit}"


class Ours:
    def __init__(self, dsn, load, ends):
        def work():
            if load.job:
                time.sleep(load.job)
            ends.append(time.time())

        job = Job(work, name="work", max_instances=load.limit)
        self._load, self._scheduler = load, Scheduler(store=store_on_server(dsn))
        self._scheduler.register(JobChain("c", [Node(f"s{n}", job) for n in range(load.steps)]))

    def fill(self):
        self._scheduler.orders.add_many("c", [{"payload": 1}] * self._load.backlog)

    def serve(self):
        self._scheduler.run_forever()


class PgQueuer:
    """Each step adds the next through a pool, at a priority that finishes orders."""

    def __init__(self, dsn, load, ends):
        import asyncpg
        import pgqueuer

        self._load, self._ends, self._runner = load, ends, asyncio.Runner()
        driver = pgqueuer.AsyncpgDriver(self._runner.run(asyncpg.connect(dsn)))
        self._queries = pgqueuer.Queries(driver)
        self._manager = pgqueuer.QueueManager(self._queries)
        if load.steps > 1:
            pool = self._runner.run(asyncpg_pool(dsn))
            self._queries = pgqueuer.Queries(pgqueuer.AsyncpgPoolDriver(pool))

    def fill(self):
        count = self._load.backlog
        self._runner.run(self._queries.install())
        self._runner.run(self._queries.enqueue(["work"] * count, [b"1"] * count, [0] * count))

    def serve(self):
        load = self._load

        @self._manager.entrypoint("work", concurrency_limit=load.limit or 0)
        async def work(job):
            if load.job:
                await asyncio.sleep(load.job)
            if (step := int(job.payload)) < load.steps:
                await self._queries.enqueue("work", b"%d" % (step + 1), step)
            self._ends.append(time.time())

        self._runner.run(self._manager.run(batch_size=WORKERS // 2, max_concurrent_tasks=WORKERS))


async def asyncpg_pool(dsn):
    import asyncpg

    async def leave_as_it_is(connection):
        """The default costs a round trip after each use."""

    return await asyncpg.create_pool(dsn, min_size=8, max_size=8, reset=leave_as_it_is)


def member(side, dsn, load, together, rates):
    ends = []
    serving = side(dsn, load, ends)
    together.wait()
    since = time.time() + WARM_UP

    def report():
        rates.put(sum(since <= end < since + WINDOW for end in ends) / WINDOW)

    threading.Timer(WARM_UP + WINDOW, report).start()
    serving.serve()


def fill(side, dsn, load):
    side(dsn, load, []).fill()


def keep_relay(dsn, round_trip, answers):
    with Relay(dsn, round_trip) as relay:
        answers.put(relay.dsn)
        threading.Event().wait()


@contextmanager
def running(function, *args):
    process = _processes.Process(target=function, args=args)
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


@contextmanager
def far_away(round_trip):
    answers = _processes.SimpleQueue()
    with PostgresServer() as server, running(keep_relay, server.dsn, round_trip, answers):
        yield answers.get()


def jobs_per_second(server, side, load):
    server.sql(f"CREATE DATABASE {(name := f'fleet_{next(_databases)}')}")
    is_postgres, answers = isinstance(server, PostgresServer), _processes.SimpleQueue()
    dsn = server.dsn.removesuffix("postgres") + name if is_postgres else server.url(name)
    with running(fill, side, dsn, load) as filler:
        filler.join()
    if is_postgres:
        with psycopg.connect(dsn, autocommit=True) as connection:
            connection.execute("ANALYZE")  # without which pgqueuer is ten times slower
            connection.execute("CHECKPOINT")
    with ExitStack() as stack:
        if load.round_trip:
            stack.enter_context(running(keep_relay, dsn, load.round_trip, answers))
            dsn = answers.get()
        together = _processes.Barrier(load.members)
        for _ in range(load.members):
            stack.enter_context(running(member, side, dsn, load, together, answers))
        rate = sum(answers.get() for _ in range(load.members))
    server.sql(f"DROP DATABASE {name}{' WITH (FORCE)' * is_postgres}")
    if rate * (WARM_UP + WINDOW) > 0.95 * load.backlog * load.steps:
        raise RuntimeError(f"{side.__name__} ran out of work with {load}")
    return rate


def draining():
    shares = {Load(4, 0.002, 0.05): 0.85, Load(16, 0.005, 0.2): 0.9}
    leads = {
        Load(4, 0.002, 0.05, limit=200): 1,
        Load(4, 0.002, 0): 1.2,
        Load(1, 0, 0): 1.2,
        Load(4, 0.002, 0, steps=3): 2,
    }
    with PostgresServer() as server:
        for load in (*shares, *leads):
            ours, peer = (jobs_per_second(server, side, load) for side in (Ours, PgQueuer))
            goal = 2 if load == Load(4, 0.002, 0) else None
            yield Row(str(load), ours, peer, "pgqueuer", "jobs/s", leads.get(load, 1), True, goal)
            if load in shares:
                yield Row(
                    "the same",
                    ours,
                    load.capacity,
                    "what the workers allow",
                    "jobs/s",
                    shares[load],
                    True,
                )


def mysql():
    loads = (
        Load(1, 0, 0, steps=3),
        Load(4, 0.002, 0, steps=3),
        Load(1, 0, 0),
        Load(4, 0.002, 0),
        Load(4, 0.002, 0.05, limit=200),
    )
    with MySQLServer() as ours, PostgresServer() as other:
        product = "MariaDB" if "MariaDB" in ours.sql("SELECT version()")[0][0] else "MySQL"
        for load in loads:
            rates = [jobs_per_second(server, Ours, load) for server in (ours, other)]
            yield Row(f"{product}: {load}", *rates, "PostgreSQL", "steps/s", 0.5, True)


def stored_entries():
    def microseconds(server, count):
        done = Countdown(count)
        scheduler = Scheduler(store=(store := PostgresStore(server.new_dsn(), flush=False)))
        scheduler.register(Job(done.tick, name="tick"))
        for _ in range(count):
            scheduler.schedule(datetime.now(UTC), "tick", misfire_after=3600)
        store.flush = True
        store.close()
        began = time.time()
        with scheduler:
            return done.seconds_since(began) / count * 1e6

    with PostgresServer() as server:
        few, many = microseconds(server, 5000), microseconds(server, 100_000)
    yield Row("PostgreSQL: 100,000 stored entries due at once", many, few, "5,000", "µs each", 0.75)


def rows():
    yield from draining()
    yield from mysql()
    yield from stored_entries()
