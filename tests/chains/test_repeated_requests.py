"""`request_id`: a request that is sent again replaces nothing."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from functools import partial
from threading import Barrier

import pytest
from watching import nothing

from chainsched import JobChain, Scheduler, SQLiteStore
from chainsched.testing import simulate

CHAIN = JobChain.of("etl", nothing)


def test_a_late_repeat_leaves_a_newer_order_standing(sim):
    def send(request):
        return sim.scheduler.orders.add(
            CHAIN, id="a", payload=request, replace=True, request_id=request
        )

    assert [send(it).is_new for it in ("first", "second")] == [True, True]
    repeat = send("first")
    assert (repeat.is_new, repeat.payload) == (False, "second")


@pytest.mark.parametrize("exists", [False, True])
def test_of_twins_that_arrive_at_once_only_one_adds(open_store, exists):
    processes = [Scheduler(store=open_store()).orders for _ in range(4)]
    barrier = Barrier(len(processes))

    def send(orders, id):
        barrier.wait()
        return orders.add("etl", id=id, replace=True, request_id="r1")

    with ThreadPoolExecutor(len(processes)) as pool:
        for id in "abcdefgh":
            if exists:
                processes[0].add("etl", id=id)
            orders = list(pool.map(send, processes, id * len(processes)))
            assert sum(order.is_new for order in orders) == 1
            assert len({order.number for order in orders}) == 1


def test_it_needs_an_id():
    with pytest.raises(ValueError, match="request_id= needs an id="):
        Scheduler().orders.add(CHAIN, request_id="r1")


def test_an_empty_one_is_none(sim):
    add = partial(sim.scheduler.orders.add, CHAIN, id="a", replace=True, request_id="")
    assert [add().is_new, add().is_new] == [True, True]


def test_a_simulation_knows_a_repeat_in_the_applications_transaction(tmp_path):
    scheduler = Scheduler(store=SQLiteStore(path := tmp_path / "jobs.db"))
    with simulate(scheduler, datetime(2027, 1, 1)) as sim, closing(sqlite3.connect(path)) as own:
        add = partial(sim.scheduler.orders.add, CHAIN, id="a", replace=True, request_id="r1")
        first = add()
        own.execute("BEGIN IMMEDIATE")
        repeat = add(connection=own)
        assert (repeat.is_new, repeat.number) == (False, first.number)
