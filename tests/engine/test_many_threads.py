"""The whole public API at once, from many threads that switch as often as they can."""

import os
import random
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
from watching import WAIT, Recorder, nothing

from chainsched import Fork, Job, JobChain, Node, Retry, Scheduler

CALLS = int(os.environ.get("CHAINSCHED_HAMMER", 60))


@pytest.fixture
def short_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def test_no_work_is_lost_or_doubled(store, short_switches):
    ran, launched, orders = [], [], []

    def note(context):
        ran.append(context.key)

    async def coroutine(context):
        note(context)

    def fails_once(context):
        assert context.attempt > 1

    tasks = [note, coroutine, Job(note, name="locked", locks="a", timeout=600)]
    nodes = [Fork("fork", tasks), Node("last", Job(fails_once, retry=Retry(2)))]
    scheduler = Scheduler(store=store)
    scheduler.register(tasks[2], JobChain("chain", nodes, max_orders=5))
    scheduler.add_listener(listener := Recorder())

    def hammer(seed):
        rng = random.Random(seed)
        for _ in range(CALLS):
            id = f"entry {rng.randrange(4)}"
            on_entry = [scheduler.pause, scheduler.resume, scheduler.deschedule, scheduler.explain]
            calls = [
                (scheduler.schedule, timedelta(seconds=0.02), nothing, id),
                (rng.choice([*on_entry, scheduler.run_now, scheduler.get]), id),
                (scheduler.reschedule, id, "* * * * * *"),
                (lambda: launched.append(scheduler.launch("locked")),),
                (lambda: orders.append(scheduler.orders.add("chain")),),
                (lambda: orders and orders[-1].suspend().resume(),),
                (rng.choice([scheduler.health, scheduler.history.list, scheduler.orders.list]),),
                (lambda: (scheduler.entries, scheduler.executors, scheduler.history.running()),),
                (lambda: seed or (scheduler.stop(wait=rng.random() < 0.5), scheduler.start()),),
            ]
            function, *args = rng.choice(calls)
            with suppress(KeyError):
                function(*args[:2], **({"id": id} if len(args) == 3 else {}))

    with scheduler, ThreadPoolExecutor(8) as pool:
        list(pool.map(hammer, range(8)))
        assert {order.wait(WAIT * 3).status for order in orders} == {"succeeded"}
        assert all(executor.join(WAIT) for executor in launched)
    assert listener.errors == []
    assert set(Counter(ran).values()) == {1}
    assert len(ran) == len(launched) + 3 * len(orders)
