"""Backlogs, large jobs, bad records and busy processes hold up nothing else."""

import asyncio
import itertools
import multiprocessing
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date, datetime, timedelta
from pathlib import Path

import pytest
from platforms import WINDOWS, needs_fork
from stores.program import in_a_fork
from stores.sites import outcomes, size
from watching import WAIT, Recorder, eventually, nothing, sleeper

from chainsched import (
    Every,
    Fork,
    Job,
    JobChain,
    Scheduler,
    Start,
    TaskTimeout,
    ThreadPoolService,
)
from chainsched.engine.cluster import heartbeat
from chainsched.stores.sql.dialects.postgres.session import PostgresSession
from chainsched.stores.sql.work import WITNESSES
from chainsched.testing import simulate

LONG = size(60, 900)


def peak_memory(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_nothing_in_the_process_waits_for_a_locked_file(sqlite_site):
    scheduler, locker = sqlite_site.scheduler(), sqlite_site.process()
    scheduler.start()
    locker("scheduler.orders.count()")
    timed = scheduler.launch(Job(sleeper(60), timeout=0.5))
    eventually(lambda: timed.status == "running")

    async def stop_while_the_loop_goes_on():
        stopping = asyncio.ensure_future(scheduler.astop(timeout=0.2))
        await asyncio.sleep(0)
        assert not stopping.done() and not await stopping

    locker("bool(tx := Open(store))")
    eventually(lambda: isinstance(timed.error, TaskTimeout))
    assert not timed.join(0.1)
    assert WINDOWS or in_a_fork(lambda: True)
    asyncio.run(stop_while_the_loop_goes_on())
    locker("tx.close()")
    assert timed.join(WAIT) and timed.status == "timed_out"


def test_many_entries_resume_after_days_of_downtime(site):
    before, count = Scheduler(), size(1000, 200_000)
    with simulate(before, datetime.now() - timedelta(days=2), store=site.store()):
        for number in range(count):
            before.schedule(Every(count / 100), "job", id=f"e{number}", jitter=5)
    scheduler, ran = site.scheduler(), set()
    scheduler.register(Job(lambda context: ran.add(context.executor.entry), name="job"))
    with scheduler:
        assert site.ticking(scheduler)()
        eventually(lambda: len(ran) == count, LONG)
    [missed] = scheduler.history.list("e7", outcome="missed")
    assert missed.count == pytest.approx(2 * 86400 / (count / 100), abs=10)


def test_a_backlog_starves_no_other_chain_no_job_and_no_entry(store, simulation):
    started = []

    def noting(name):
        def work(context):
            started.append(context.order.id if name == "backlog" else name)
            context.sleep(1)

        return Job(work, name=name)

    scheduler = Scheduler(service=ThreadPoolService(1))
    sim = simulation(scheduler, datetime(2027, 3, 1), store=store)
    scheduler.register(*(JobChain.of(it, noting(it)) for it in ("backlog", "chain")), noting("job"))
    scheduler.orders.add_many("backlog", [{"id": str(n)} for n in range(2000)])
    scheduler.orders.add_many("chain", [{}] * 2)
    scheduler.launch("job")
    scheduler.schedule(Every(4.5), noting("tick"))
    sim.advance(8.5)
    assert started == ["0", "chain", "job", "1", "chain", "tick", "2", "3", "4"]


def test_the_tick_goes_on_behind_a_large_backlog(site):
    scheduler = site.scheduler(workers=32)
    scheduler.register(JobChain.of("backlog", sleeper(0.01)))
    scheduler.orders.add_many("backlog", [{}] * size(10_000, 100_000))
    with scheduler:
        assert site.ticking(scheduler)() and scheduler.launch(nothing).join(WAIT)
        assert scheduler.orders.count(status="waiting") > 1000


def test_a_title_that_no_store_could_keep_is_refused_where_it_is_declared():
    with pytest.raises(ValueError, match="title"):
        Start("chain", title=date(2027, 3, 1))
    scheduler = Scheduler()
    with pytest.raises(ValueError, match="title"):
        scheduler.schedule(
            "0 3 * * *", JobChain.of("c", nothing), order={"title": date(2027, 3, 1)}
        )


def test_an_ending_that_the_database_refuses_fails_alone(site):
    scheduler = site.scheduler(workers=8)
    scheduler.register(JobChain.of("c", Job(lambda context: context.order.id, name="echo")))
    orders = scheduler.orders.add_many("c", [{"id": id} for id in ("a", "b", "poison", "c", "d")])
    site.sql(
        "ALTER TABLE chainsched_work ADD CHECK (payload NOT LIKE '%poison%')"
        if not site.is_sqlite
        else "CREATE TRIGGER picky BEFORE UPDATE ON chainsched_work "
        "WHEN new.payload LIKE '%poison%' BEGIN SELECT RAISE(ABORT, 'no poison'); END"
    )
    with scheduler:
        ended = [order.wait(WAIT) for order in orders]
        assert site.ticking(scheduler)() and scheduler.health()
    assert [order.id for order in ended if order.status != "succeeded"] == ["poison"]
    assert "cannot be stored" in ended[2].error


def test_a_wide_fork_keeps_its_parameters_once(site, caplog):
    scheduler, lengths = site.scheduler(workers=32), set()
    fork = Fork("fork", each=lambda context: lengths.add(len(context.params["text"])))
    scheduler.register(JobChain("c", [fork]))
    scheduler.register(Job(nothing, name="held"), JobChain("waits", [Fork("fork", each="held")]))
    scheduler.stop_job("held")
    width = size(1500, 50_000)
    details = {"payload": list(range(width)), "params": {"text": "x" * 50_000}}
    with scheduler:
        scheduler.orders.add("waits", **details)
        eventually(lambda: site.sql("SELECT count(*) FROM chainsched_work") == [(width + 1,)], LONG)
        assert site.sql("SELECT sum(length(data)) FROM chainsched_work")[0][0] < 600 * width
        assert site.ticking(scheduler)()
        order = scheduler.orders.add("c", **details)
        assert peak_memory(lambda: order.wait(LONG)) < size(20, 40) * 10**6
    assert (order.refresh().status, lengths) == ("succeeded", {50_000})
    assert "held up" not in caplog.text


@pytest.mark.parametrize("statistics", ["SELECT", "ANALYZE"], ids=["unknown", "known"])
def test_postgres_finds_a_forks_branches_without_reading_others(postgres_site, statistics):
    site, scheduler = postgres_site, postgres_site.scheduler()
    scheduler.register(Job(nothing, name="held"), JobChain("waits", [Fork("fork", each="held")]))
    scheduler.stop_job("held")
    with scheduler:
        order = scheduler.orders.add("waits", payload=list(range(1000)))
        eventually(lambda: site.sql("SELECT count(*) FROM chainsched_work") == [(1001,)])
    other = scheduler.orders.add("waits", payload=[])
    site.sql(statistics)
    branches = PostgresSession.descendants.format(f"= {order.number}")
    queries = {
        f"SELECT id FROM chainsched_work WHERE id {branches}": 1000,
        WITNESSES.format(changed="= 0", forks=f"= {other.number}"): 1,
    }
    with site.connect() as connection:
        for way in ("seqscan", "bitmapscan", "hashjoin", "mergejoin"):  # as the store has them
            connection.execute(f"SET enable_{way} = off")
        for sql, rows in queries.items():
            plan = [line for (line,) in connection.execute(f"EXPLAIN ANALYZE {sql}")]
            assert f"rows={rows} loops=1)" in plan[0]
            assert "Rows Removed" not in str(plan)


def test_a_join_measures_its_results_before_it_loads_them(site):
    scheduler = site.scheduler()
    scheduler.register(JobChain("c", [Fork("fork", each=lambda: "x" * 200_000)]))
    with scheduler:
        order = scheduler.orders.add("c", payload=list(range(size(200, 5000))))
        assert peak_memory(lambda: order.wait(LONG)) < 20_000_000
    assert "the results of fork" in order.refresh().error


def test_retention_loads_no_payload_and_the_log_shrinks_again(site, monkeypatch):
    monkeypatch.setattr(heartbeat, "PRUNE_EVERY", 0)
    for _ in range(size(1, 20)):
        for order in site.client.orders.add_many("three", [{"payload": "x" * 400_000}] * 100):
            order.cancel()
    scheduler = site.scheduler(keep=0.1, lease=1)

    def prune():
        with scheduler:
            eventually(lambda: scheduler.orders.count() == 0, LONG)
            assert site.ticking(scheduler)()

    assert peak_memory(prune) < 10_000_000
    assert not site.is_sqlite or Path(f"{site.target}-wal").stat().st_size <= 8 * 2**20


def test_the_worker_that_a_waiting_step_frees_goes_to_what_it_waits_for(store):
    scheduler, threads = Scheduler(store=store, service=ThreadPoolService(4)), set()

    def parent():
        threads.add(threading.current_thread())
        return scheduler.launch("child").result()

    scheduler.register(JobChain.of("c", parent), Job(nothing, name="child", priority=-1))
    orders = scheduler.orders.add_many("c", [{}] * size(400, 2000))
    with scheduler:
        assert {order.wait(LONG).status for order in orders} == {"succeeded"}
    assert len(threads) < 40


@pytest.mark.parametrize("through", ["a launch", "an order", "a task in between"])
def test_a_task_that_waits_for_work_that_needs_its_lock_gets_an_error(sim, through):
    scheduler, child = sim.scheduler, Job(nothing, name="child", locks="the lock")
    wait = {
        "a launch": lambda: scheduler.launch(child).result(),
        "an order": lambda: scheduler.orders.add(JobChain.of("c", nothing, child)).wait(),
        "a task in between": lambda: scheduler.launch(
            lambda: scheduler.launch(child).result()
        ).result(),
    }[through]
    with pytest.raises(RuntimeError, match='parent holds the lock "the lock"'):
        scheduler.launch(Job(wait, name="parent", locks="the lock")).result(60)


def test_coroutines_that_await_orders_leave_the_loops_threads_to_the_application(site):
    scheduler, recorder = site.scheduler("three"), Recorder()
    scheduler.add_listener(recorder)

    class Forbidden(ThreadPoolExecutor):
        def submit(self, *_):
            raise AssertionError("the application's executor was used")

    async def heard_of(order):
        await order
        return recorder.events.count("finished succeeded")

    async def main():
        asyncio.get_running_loop().set_default_executor(Forbidden())
        orders = scheduler.orders.add_many("three", [{}] * size(300, 10_000))
        waits = asyncio.gather(*map(heard_of, orders))
        await asyncio.sleep(0)
        scheduler.resume_all()
        return await waits

    scheduler.pause_all()
    with scheduler:
        counts = sorted(asyncio.run(main()))
    assert all(count >= number for number, count in enumerate(counts, 1))


def test_any_member_takes_what_another_has_launched_by_name(site):
    launcher, other = site.members(2, "hold")
    launcher(f"len([scheduler.launch('hold') for _ in range({size(50, 20_000)})])")
    assert len(site.began(4, pid=other.pid)) == len(site.began(4, pid=launcher.pid)) == 4
    site.desk.release()


def test_it_stays_usable_wherever_an_interrupt_lands_in_a_call(store):
    scheduler, lines = Scheduler(store=store), 0
    scheduler.register(JobChain.of("c", nothing))
    scheduler.orders.add("c")

    def interrupt_at(number):
        def trace(frame, event, _):
            nonlocal number
            if event == "call" and (number := number - 1) == 0:
                raise KeyboardInterrupt

        return trace

    with scheduler:
        while True:
            lines += 1
            sys.settrace(interrupt_at(lines))
            try:
                scheduler.orders.add("c")
                break
            except KeyboardInterrupt:
                continue
            finally:
                sys.settrace(None)
        eventually(lambda: scheduler.orders.count() == scheduler.orders.count(status="succeeded"))
        assert lines > 10 and scheduler.stop(timeout=WAIT)


def test_a_step_that_holds_the_gil_past_its_lease_runs_once(site):
    site.members(2, "stall", lease=1)
    run = site.client.launch("stall", args=[2])
    assert run.join(WAIT) and outcomes(site.client.history.list()) == ["succeeded"]
    assert len(site.desk.events("begin")) == 1


def test_past_a_longer_patience_the_reason_is_the_true_one(site):
    site.member("stall", lease=0.5)
    site.client.launch("stall", args=[30])
    site.began()
    eventually(lambda: "is alive, but has not renewed" in str(site.client.health().problems))
    site.member(lease=1)
    [run] = eventually(site.client.history.list)
    assert (run.outcome, "was alive" in run.reason, "held the GIL" in run.reason) == (
        "interrupted",
        True,
        True,
    )


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("kind", ["coroutine", "returns one"])
def test_a_step_whose_loop_is_closed_under_it_runs_again(store, kind):
    scheduler, began = Scheduler(store=store), []

    async def step():
        began.append(asyncio.get_running_loop())
        if len(began) == 1:
            await asyncio.Event().wait()

    async def main():
        scheduler.start()
        task = step if kind == "coroutine" else Job(lambda: step(), name="step")
        order = scheduler.orders.add(JobChain.of("c", task))
        while not began:
            await asyncio.sleep(0.001)
        return order

    with closing(asyncio.new_event_loop()) as loop:
        order = loop.run_until_complete(main())
    assert outcomes(order.wait(WAIT).steps()) == ["stopped", "succeeded"]
    assert scheduler.stop(timeout=WAIT)


@needs_fork
def test_a_task_can_make_a_pool_of_processes_while_other_threads_read(site):
    scheduler, done = site.scheduler(), threading.Event()

    def read():
        while not done.is_set():
            scheduler.orders.count()

    def task():
        with multiprocessing.get_context("fork").Pool(4) as pool:
            return pool.map(abs, [-1, -2])

    with scheduler, ThreadPoolExecutor(4) as threads:
        readers = [threads.submit(read) for _ in range(4)]
        try:
            assert scheduler.launch(task).result(5) == [1, 2]
        finally:
            done.set()
    assert [reader.result() for reader in readers] == [None] * 4


def test_an_order_that_is_replaced_again_and_again_never_runs_beside_itself(site):
    scheduler = site.scheduler("held")
    with scheduler:
        scheduler.orders.add("held", id="x", params={"deaf": True})
        site.began()
        for _ in range(60):
            last = scheduler.orders.add("held", id="x", replace=True)
        eventually(lambda: "replaces" in last.explain())
        assert len(site.desk.events("begin")) == 1
        site.desk.release()
        assert last.wait(WAIT).status == "succeeded"


def test_an_order_is_run_on_this_thread_though_a_switch_has_just_changed(site):
    with site.scheduler("three") as scheduler:
        for switch in (scheduler.stop_job, scheduler.resume_job) * 3:
            switch("unrelated")
            assert scheduler.orders.run("three").status == "succeeded"


@pytest.mark.parametrize("call", ["add", "add_many", "launch", "schedule"])
def test_two_processes_that_make_the_same_number_both_get_their_work(site, call):
    later, ids = site.client.now() + timedelta(days=1), set()
    number = site.client.store.new_id()
    for scheduler in (site.scheduler(), site.scheduler()):
        clashing = itertools.chain([number] * 2, iter(scheduler.store.new_id, None))
        scheduler.store.new_id = clashing.__next__
        ids.add(
            {
                "add": lambda it: it.orders.add("three").id,
                "add_many": lambda it: it.orders.add_many("three", [{}])[0].id,
                "launch": lambda it: it.launch("tick").id,
                "schedule": lambda it: it.schedule(later, "tick"),
            }[call](scheduler)
        )
    [(works,)] = site.sql("SELECT count(*) FROM chainsched_work")
    assert len(ids) == works + site.client.count_entries() == 2


def test_an_order_that_was_given_no_id_is_found_and_replaced_by_the_one_it_got(site):
    orders = site.client.orders
    id = orders.add("three", payload="first").id
    assert orders.get("three", id).payload == orders.add("three", id=id).payload == "first"
    assert orders.add_many("three", [{"id": id}])[0].payload == "first"
    assert orders.add("other", id=id, payload="other").payload == "other"
    orders.add("three", id=id, payload="second", replace=True)
    assert orders.get("three", id).payload == orders.add("three", id=id).payload == "second"
