"""`request_id`: a request that is sent again replaces nothing."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from watching import nothing

from chainsched import JobChain, Scheduler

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
