import asyncio
from datetime import datetime, timedelta

import pytest
from watching import nothing, sleeper, starts

from chainsched import JobChain, Scheduler, SQLiteStore, ThreadPoolService
from chainsched.testing import simulate

START = datetime(2027, 3, 1)


def test_the_scheduler_is_as_it_was_afterwards():
    scheduler = Scheduler()
    scheduler.schedule(START + timedelta(hours=1), nothing, id="once")
    scheduler.schedule("30 0 * * *", nothing, id="paused")
    scheduler.pause("paused")
    for _ in range(2):
        with simulate(scheduler, START) as sim:
            scheduler.schedule("0 2 * * *", sleeper(10**6), id="extra")
            sim.advance(hours=3)
        assert [run.outcome for run in sim.runs] == ["skipped", "succeeded", "stopped"]
    assert [entry.id for entry in scheduler.entries] == ["once", "paused"]
    assert scheduler.history.list() == [] and not scheduler.is_started


def test_the_applications_database_is_not_touched(tmp_path):
    scheduler = Scheduler(store=SQLiteStore(tmp_path / "jobs.db"))
    scheduler.schedule("0 * * * *", nothing)
    with simulate(scheduler, START) as sim:
        sim.advance(days=1)
    assert len(sim.runs) == 24 and list(tmp_path.iterdir()) == []


def test_the_services_capacity_holds():
    with simulate(Scheduler(service=ThreadPoolService(2)), START) as sim:
        for _ in range(3):
            sim.scheduler.schedule("1 0 * * *", sleeper(600), misfire="skip")
        sim.advance_to(START + timedelta(hours=1))
    assert starts(sim) == [60, 60, 660]


def test_a_wait_passes_virtual_time(memory_sim):
    executor = memory_sim.scheduler.launch(sleeper(3600))
    assert not executor.join(60) and memory_sim.now.minute == 1
    assert executor.join() and memory_sim.now.hour == 1


def test_a_running_scheduler_is_refused():
    with Scheduler() as scheduler, pytest.raises(RuntimeError, match="stop"), simulate(scheduler):
        pass


def test_in_an_async_test_a_runs_coroutines_sleep_side_by_side():
    async def task(context):
        await asyncio.gather(*(context.asleep(seconds) for seconds in (30, 10, 20)))

    async def main():
        with simulate(Scheduler(), START) as sim:
            await sim.scheduler.launch(task)
            assert sim.now.second == 30

    asyncio.run(main())


def test_a_chain_object_is_declared_so_it_needs_no_id_and_no_database(tmp_path):
    scheduler = Scheduler(store=SQLiteStore(tmp_path / "jobs.db"))
    scheduler.schedule("30 2 * * mon-fri", JobChain.of("etl", nothing), params={"a": 1})
    with simulate(scheduler, START) as sim:
        sim.advance(days=7)
    assert len(sim.steps) == 5 and list(tmp_path.iterdir()) == []
    with scheduler:
        assert scheduler.run_now("etl").join(20) and scheduler.orders.count("etl") == 1
