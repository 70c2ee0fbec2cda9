"""Finding a run by its id, unique launches, renewed orders, and the calls' async twins."""

import asyncio
import inspect
from datetime import timedelta

import psycopg
import pytest
from relay import Relay
from watching import WAIT, eventually, nothing, sleeper

from chainsched import (
    History,
    Job,
    JobChain,
    Order,
    Orders,
    PostgresStore,
    Retry,
    RunError,
    Scheduler,
    StoreError,
    current_context,
)


def test_any_run_is_found_by_its_id_while_it_waits_and_after_it_has_ended(sim):
    scheduler = sim.scheduler
    scheduler.register(Job(lambda: {"answer": 42}, name="job"))
    later = sim.now + timedelta(hours=1)
    kept, stopped = (scheduler.launch("job", at=later).id for _ in range(2))
    found = scheduler.executor(kept)
    assert (found.status, found.name, found.due, found.started) == ("waiting", "job", later, None)
    scheduler.executor(stopped).stop()
    assert found.result() == scheduler.executor(kept).result() == {"answer": 42}
    with pytest.raises(RunError, match="job stopped"):
        scheduler.executor(stopped).result()
    assert scheduler.executor(stopped).run_again().result() == {"answer": 42}
    for unknown in ("17", "", "x", "9" * 30):
        with pytest.raises(KeyError, match="there is no run"):
            scheduler.executor(unknown)


def test_another_process_sees_a_runs_progress_and_can_stop_it(open_store):
    def work():
        current_context().report(0.5, "half")
        current_context().sleep(60)

    watcher = Scheduler(store=open_store())
    with Scheduler(store=open_store(lease=3600)) as member:
        member.register(work)
        run = watcher.executor(member.launch(work).id)
        eventually(lambda: (run.status, run.completeness, run.message) == ("running", 0.5, "half"))
        run.stop()
        assert run.join(WAIT) and run.status == "stopped"


def test_a_failed_task_that_is_not_registered_is_run_again_by_its_own_executor(sim):
    answers = iter([0, 0, 2])
    run, other = (sim.scheduler.launch(lambda n: n / next(answers), args=[6]) for _ in range(2))
    run.join(), other.join()
    if sim.scheduler.store.is_shared:
        with pytest.raises(ValueError, match="does not have its arguments"):
            sim.scheduler.executor(other.id).run_again()
    else:  # which keeps the task itself
        run = sim.scheduler.executor(run.id)
    again = run.run_again()
    assert again.result() == 3 and run.run_again().id == again.id


def test_a_unique_launch_is_the_run_that_has_not_begun(sim):
    scheduler, later = sim.scheduler, sim.now + timedelta(hours=1)
    scheduler.register(Job(sleeper(10), name="job", max_instances=1), Job(nothing, name="other"))
    first = scheduler.launch("job", unique="k", at=later)
    assert scheduler.launch("job", unique="k").id == first.id
    others = scheduler.launch("job", unique="l", at=later), scheduler.launch("other", unique="k")
    assert first.id not in {run.id for run in others}
    sim.advance(hours=1, seconds=1)
    assert first.status == "running"
    second = scheduler.launch("job", unique="k")
    sim.advance(10)
    assert first.id != second.id == scheduler.launch("job", unique="k").id
    second.stop()
    assert scheduler.launch("job", unique="k").result() is None


def test_a_unique_run_that_waits_for_its_window_has_not_begun_and_one_that_retries_has(sim):
    scheduler = sim.scheduler
    failing = Job(lambda: 1 / 0, name="failing", retry=Retry(2, delay=60))
    scheduler.register(Job(nothing, name="nightly", window="22:00-23:00"), failing)
    first = [scheduler.launch(name, unique="k").id for name in ("nightly", "failing")]
    sim.advance(1)
    again = [scheduler.launch(name, unique="k").id for name in ("nightly", "failing")]
    assert (first[0] == again[0], first[1] == again[1]) == (True, False)


def test_renewing_adds_an_order_again_only_once_it_has_ended(sim):
    orders, chain = sim.scheduler.orders, JobChain.of("c", sleeper(10))
    first = orders.add(chain, id="x", payload=1, renew=True)
    during = orders.add(chain, id="x", payload=2, renew=True)
    first.wait()
    plain = orders.add(chain, id="x", payload=3)
    [renewed] = orders.add_many(chain, [{"id": "x", "payload": 4}], renew=True)
    assert [(it.is_new, it.payload) for it in (first, during, plain, renewed)] == [
        *[(True, 1), (False, 1), (False, 1), (True, 4)]
    ]
    assert not renewed.wait().is_new
    assert len(sim.scheduler.history.steps("c", "x")) == 2


@pytest.mark.parametrize("cls", [Scheduler, Orders, Order, History])
def test_a_twin_takes_what_its_call_takes(cls):
    twins = {name: it for name, it in vars(cls).items() if hasattr(it, "__wrapped__")}
    assert twins
    for name, twin in twins.items():
        assert inspect.iscoroutinefunction(twin) and twin.__name__ == name
        assert inspect.signature(twin) == inspect.signature(getattr(cls, name[1:]))


def test_the_loop_goes_on_while_async_calls_wait_for_the_database(postgres):
    async def turns_during(awaitable):
        task, turns = asyncio.ensure_future(awaitable), 0
        while not task.done():
            turns += 1
            await asyncio.sleep(0)
        assert turns > 3
        return task.result()

    async def main(scheduler):
        later = scheduler.now() + timedelta(days=1)
        run = await turns_during(scheduler.alaunch("job", at=later))
        found = await turns_during(scheduler.aexecutor(run.id))
        relay.messages = []
        assert (found.status, found.started, relay.messages) == ("waiting", None, [])
        await turns_during(found.astop())
        await turns_during(scheduler.aschedule(later, "job", id="reminder"))
        assert (await turns_during(scheduler.aget("reminder"))).next_run == later
        await turns_during(scheduler.adeschedule("reminder"))
        order = await turns_during(scheduler.orders.aadd("c", id="x"))
        assert (await turns_during(order.acancel())).status == "cancelled"
        assert len(await turns_during(scheduler.history.alist())) == 1
        with pytest.raises(KeyError):
            await turns_during(scheduler.orders.aget("c", "y"))

    with Relay(postgres.new_dsn(), 0.01) as relay:
        asyncio.run(main(scheduler := Scheduler(store=PostgresStore(relay.dsn))))
        scheduler.store.close()


def test_launches_that_are_awaited_together_are_each_made_once_and_a_refused_one_fails_alone(
    postgres,
):
    scheduler = Scheduler(store=PostgresStore(dsn := postgres.new_dsn()))
    scheduler.register(Job(lambda word: word, name="echo"))
    scheduler.orders.count()
    with psycopg.connect(dsn) as connection:
        connection.execute("ALTER TABLE chainsched_work ADD CHECK (data NOT LIKE '%poison%')")
    words = [*map(str, range(150)), "poison", *map(str, range(150, 300))]

    async def main():
        calls = (scheduler.alaunch("echo", args=[word]) for word in words)
        runs = await asyncio.gather(*calls, return_exceptions=True)
        assert isinstance(runs.pop(150), StoreError)
        async with scheduler:
            return await asyncio.gather(*runs)

    assert asyncio.run(main()) == list(map(str, range(300)))
    assert len(scheduler.history.list(limit=None)) == 300
    scheduler.store.close()


def test_a_run_that_was_skipped_is_not_run_again_without_its_arguments(sim):
    sim.scheduler.register(Job(lambda context, pause=0: context.sleep(pause), name="job"))
    sim.scheduler.schedule("0 3 * * *", "job", kwargs={"pause": 10}, id="nightly")
    _, skipped = (sim.scheduler.run_now("nightly") for _ in range(2))
    with pytest.raises(ValueError, match="run_now for an entry"):
        skipped.run_again()
