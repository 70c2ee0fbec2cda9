"""Each way to run work, at its usual size and at ten times that: the cost of one must stay put."""

import asyncio
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from pathlib import Path

from benchmarks.harness import Row, best_of
from chainsched import (
    ExecutorService,
    Fork,
    Job,
    JobChain,
    ManualService,
    ProcessService,
    ProcessTask,
    Scheduler,
    SchedulerListener,
    SQLiteStore,
)


def nothing():
    pass


async def coroutine():
    pass


def launches(count, task=nothing, listeners=(), **options):
    with Scheduler(**options) as scheduler:
        for listener in listeners:
            scheduler.add_listener(listener)

        def run(count=count):
            for executor in [scheduler.launch(task) for _ in range(count)]:
                executor.result()

        run(10)
        return best_of(run, 2)


def awaited(count):
    async def main():
        async with Scheduler() as scheduler:
            for executor in [scheduler.launch(coroutine) for _ in range(count)]:
                await executor

    return best_of(lambda: asyncio.run(main()), 2)


def lent(count):
    scheduler = Scheduler(service=ManualService())
    scheduler.register(JobChain.of("one", nothing))
    return best_of(lambda: [scheduler.orders.run("one") for _ in range(count)], 2)


def forked(count, **options):
    with Scheduler(**options) as scheduler:
        scheduler.register(JobChain("fan", [Fork("each", each=nothing)]))
        return best_of(lambda: scheduler.orders.add("fan", payload=[0] * count).wait(), 2)


def reminders(count, **options):
    with Scheduler(**options) as scheduler:
        scheduler.register(nothing)
        later = scheduler.now() + timedelta(days=1)
        return best_of(lambda: [scheduler.schedule(later, nothing) for _ in range(count)], 1)


def on_sqlite(measure, count):
    with tempfile.TemporaryDirectory(dir=".") as folder:
        return measure(count, store=SQLiteStore(Path(folder, "jobs.db")))


def rows():
    with ThreadPoolExecutor(4) as pool:
        ways = {
            "launch, on threads": (launches, 2000),
            "launch, with a listener": (partial(launches, listeners=[SchedulerListener()]), 1000),
            "launch, a coroutine on the private loop": (partial(launches, task=coroutine), 1000),
            "launch and await, on the application's loop": (awaited, 1000),
            "launch, ProcessService": (partial(launches, service=ProcessService(2)), 200),
            "launch, ExecutorService": (partial(launches, service=ExecutorService(pool)), 500),
            "launch, ProcessTask": (partial(launches, task=ProcessTask("true")), 50),
            "orders.run, ManualService": (lent, 2000),
            "a fork's branch": (forked, 2000),
            "SQLite: launch": (partial(on_sqlite, launches), 200),
            "SQLite: launch, with a lock": (
                partial(on_sqlite, partial(launches, task=Job(nothing, locks="one"))),
                200,
            ),
            "SQLite: a fork's branch": (partial(on_sqlite, forked), 1000),
            "SQLite: schedule a stored one-off": (partial(on_sqlite, reminders), 500),
        }
        for work, (measure, usual) in ways.items():
            many, few = (measure(count) / count * 1e6 for count in (10 * usual, usual))
            yield Row(f"{work}, {10 * usual:,}", many, few, f"{usual:,}", "µs each", 0.5)
