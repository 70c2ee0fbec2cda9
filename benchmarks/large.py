"""A store as it is after a month of heavy use, and an outage."""

import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from chainsched import Job, JobChain, MemoryStore, Node, PostgresStore, Scheduler, SQLiteStore
from chainsched.chains.chain import queue_at
from chainsched.model.records import (
    FAILED,
    ONCE,
    SUCCEEDED,
    FailureRecord,
    OrderWork,
    RunRecord,
    first_id,
)
from tests.postgres_server import PostgresServer

ENTRIES, RUNS, ORDERS = 100_000, 1_000_000, 1_000_000
FAILED_ORDERS, WAITING_ORDERS = 10_000, 100_000
JOBS, SLICE, SPAN = 50, 10_000, 9 * 86400
KINDS = ("SQLite", "PostgreSQL", "memory")


def nothing():
    pass


def application(store):
    scheduler = Scheduler(store=store)
    jobs = [Job(nothing, name=f"job-{n}") for n in range(JOBS)]
    scheduler.register(*jobs, JobChain("line", [Node("first", jobs[0]), Node("held", jobs[1])]))
    return scheduler


def fill(scheduler):
    """The entries are all due within a day, but none in the next hours."""
    store, hour, now = scheduler.store, scheduler.now().hour, time.time()
    for n in range(ENTRIES):
        pattern = f"{n % 60} {(hour + 3 + n % 19) % 24} * * *"
        scheduler.schedule(pattern, f"job-{n % JOBS}", id=f"entry-{n:06}")
    scheduler.set_node("line", "held", "stop")
    for start in range(0, RUNS, SLICE):

        def write(ledger, start=start):
            for n in range(start, start + SLICE):
                moment = now - SPAN * (1 - n / RUNS)
                _add_run(ledger, n, moment)
                _add_order(ledger, n, moment)

        store.write(write) if store.is_shared else write(store.ledger)
    if store.is_shared:
        store.write_tallies()


def _add_run(ledger, n, due):
    entry, job = f"entry-{n % ENTRIES:06}", f"job-{n % JOBS}"
    outcome, reason = ("succeeded", None) if n % 1001 else ("failed", "ValueError: no luck")
    ledger.record(RunRecord(n + 1, entry, job, due, due, due + 0.5, 1, outcome, reason, ready=due))
    if reason:
        ledger.open_failure(FailureRecord(n + 1, job, entry, due, 1e18, due + 0.5, reason, None))


def _add_order(ledger, n, added):
    """Each has taken its first step. The newest wait at the next, and those before them failed."""
    id, left = first_id(added), ORDERS - n
    has_failed = WAITING_ORDERS < left <= WAITING_ORDERS + FAILED_ORDERS
    state, error = ("first", "OSError: the share is gone") if has_failed else ("held", None)
    order = OrderWork(id, queue_at("line", state), "line", added, ONCE, key=f"order-{n}")
    order.added, order.state, order.error, order.payload = added, state, error, '{"size":1}'
    order.title = None if n % 10 else f"Invoice {n} for Zürich"
    if left > WAITING_ORDERS:
        order.status, order.ended = FAILED if has_failed else SUCCEEDED, added + 0.5
    ledger.save(order)
    outcome, place = "failed" if has_failed else "succeeded", ("line", order.key, "first")
    step = RunRecord(id, None, "job-0", added, added, added + 0.5, 1, outcome, error)
    ledger.record(step._replace(order=place, root=id, ready=added))
    if has_failed:
        ledger.open_failure(
            FailureRecord(id, "line", None, added, added, order.ended, error, order.key)
        )


@contextmanager
def large(kind):
    """A started scheduler."""
    with ExitStack() as stack:
        store = MemoryStore(keep_runs=None, keep_orders=None)
        if kind == "SQLite":
            store = SQLiteStore(
                Path(stack.enter_context(tempfile.TemporaryDirectory(dir=".")), "jobs.db")
            )
        elif kind == "PostgreSQL":
            store = PostgresStore(stack.enter_context(PostgresServer()).dsn)
        stack.callback(getattr(store, "close", lambda: None))
        fill(scheduler := application(store))
        if kind == "PostgreSQL":  # as autovacuum would have by now
            store.beside("VACUUM ANALYZE")
        yield stack.enter_context(scheduler)
