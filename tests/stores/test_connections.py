"""Each call that takes `connection=`, with each library, for real and in a simulation."""

import asyncio
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from datetime import timedelta

import drivers
import psycopg
import pytest
import sqlalchemy
from drivers import Rollback, call, transaction
from sqlalchemy.orm import Session
from watching import WAIT, eventually, nothing

from chainsched import Fork, Job, JobChain, Scheduler, Wait
from chainsched.testing import simulate


def state_of(scheduler):
    orders = {it.id: it.payload for it in scheduler.orders.list()}
    return orders, [entry.id for entry in scheduler.entries]


@pytest.mark.parametrize("how", ["for real", "simulated"])
@pytest.mark.parametrize(("database", "kind"), drivers.ALL)
def test_all_of_a_transactions_calls_take_effect_or_none(request, database, kind, how):
    site = request.getfixturevalue(f"{database}_site")
    scheduler, ran = Scheduler(store=site.store()), []
    scheduler.register(JobChain.of("c", nothing), Job(lambda word: ran.append(word), name="job"))
    site.client.orders.count()

    async def calls(connection, word):
        orders, later = scheduler.orders, scheduler.now() + timedelta(days=1)
        first = await call(orders.add, "c", id="new", payload=word, connection=connection)
        again = await call(orders.add, "c", id="new", connection=connection)
        assert (first.is_new, again.is_new, again.payload) == (True, False, word)
        await call(orders.add, "c", id="old", payload=word, replace=True, connection=connection)
        await call(orders.add_many, "c", [{"id": "a"}, {"id": "a"}], connection=connection)
        await call(scheduler.schedule, later, "job", args=[word], id="set", connection=connection)
        await call(scheduler.deschedule, "unset", connection=connection)
        with pytest.raises(KeyError):
            await call(scheduler.deschedule, "unset", connection=connection)
        launch = {"args": [word], "unique": "k", "connection": connection}
        runs = [await call(scheduler.launch, "job", **launch) for _ in range(2)]
        assert runs[0].id == runs[1].id
        return runs[0]

    async def main():
        async with scheduler if how == "for real" else simulate(scheduler):
            later = scheduler.now() + timedelta(days=1)
            scheduler.orders.add("c", id="old", payload="before", at=later)
            scheduler.schedule(later, "job", args=["never"], id="unset")
            before = state_of(scheduler)
            async with transaction(kind, site.target) as connection:
                undone = await calls(connection, "it's 100% :undone $1 (?) $j$")
                assert state_of(scheduler) == before
                raise Rollback
            assert state_of(scheduler) == before
            with pytest.raises(RuntimeError, match="was rolled back"):
                await undone
            async with transaction(kind, site.target) as connection:
                run = await calls(connection, "kept")
            await run
            assert (await scheduler.orders.get("c", "old")).status == "succeeded"
            assert state_of(scheduler) == ({"new": "kept", "old": "kept", "a": None}, ["set"])

    asyncio.run(main())
    assert ran == ["kept"]


@pytest.mark.parametrize("how", ["for real", "simulated"])
@pytest.mark.parametrize(("database", "kind"), drivers.ALL)
def test_a_signal_counts_only_if_its_transaction_commits(request, database, kind, how):
    site = request.getfixturevalue(f"{database}_site")
    scheduler = Scheduler(store=site.store())
    scheduler.register(JobChain.of("c", Wait("w", signal="paid", into="said"), nothing), nothing)
    site.client.orders.count()

    async def signal_twice(order, word, connection):
        sent = [await call(order.signal, "paid", it, connection=connection) for it in (word, "2")]
        assert [it.is_new for it in sent] == [True, False]

    async def main():
        async with scheduler if how == "for real" else simulate(scheduler):
            order = scheduler.orders.add("c")
            await scheduler.launch(nothing, at=scheduler.now() + timedelta(seconds=0.01))
            async with transaction(kind, site.target) as connection:
                await signal_twice(order, "undone", connection)
                raise Rollback
            async with transaction(kind, site.target) as connection:
                await signal_twice(order, "it's 100% :kept $1 (?)", connection)
                assert order.refresh().payload is None
            assert (await order).payload == {"said": "it's 100% :kept $1 (?)"}
            assert [step.state for step in order.steps()] == ["w", "nothing"]
            assert not (await order.asignal("paid")).is_new

    asyncio.run(main())


@pytest.mark.parametrize("how", [nullcontext, simulate])
def test_a_signal_in_a_transaction_reaches_the_branches_that_wait(site, how):
    scheduler = Scheduler(store=site.store())
    branch = JobChain.of("branch", Wait("w", signal="go", into="said"))
    scheduler.register(JobChain.of("c", Fork("all", each=branch)))
    site.client.orders.count()

    def all_wait():
        scheduler.launch(nothing).result(WAIT)
        return ["for the signal" in it.explain() for it in order.branches()] == [True] * 3

    with scheduler if how is nullcontext else how(scheduler), closing(site.connect()) as connection:
        order = scheduler.orders.add("c", payload=[{}] * 3)
        eventually(all_wait)
        order.signal("go", "undone", connection=connection)
        connection.rollback()
        assert all_wait()
        order.signal("go", "kept", connection=connection)
        connection.commit()
        assert order.wait(WAIT).payload == [{"said": "kept"}] * 3


@pytest.mark.parametrize("how", [nullcontext, simulate])
def test_one_transaction_can_add_an_order_and_signal_it(site, how):
    scheduler = Scheduler(store=site.store())
    scheduler.register(JobChain.of("c", Wait("w", signal="paid", into="said")))
    site.client.orders.count()
    with scheduler if how is nullcontext else how(scheduler), closing(site.connect()) as connection:
        order = scheduler.orders.add("c", id="x", connection=connection)
        connection.execute("SAVEPOINT inside")
        order.signal("paid", "undone", connection=connection)
        connection.execute("ROLLBACK TO inside")
        assert order.signal("paid", "kept", connection=connection).is_new
        connection.commit()
        assert order.wait(WAIT).payload == {"said": "kept"}


@pytest.mark.parametrize("commits", [True, False])
def test_in_a_simulation_a_time_out_waits_for_the_transaction_that_has_signalled(site, commits):
    scheduler = Scheduler(store=site.store())
    site.client.orders.count()
    with simulate(scheduler) as sim, closing(site.connect()) as connection:
        order = scheduler.orders.add(JobChain.of("c", Wait("w", signal="paid", timeout=5)))
        sim.advance(1)
        order.signal("paid", connection=connection)
        sim.advance(10)
        assert order.refresh().status == "waiting"
        connection.commit() if commits else connection.rollback()
        sim.advance()
        assert [step.outcome for step in order.steps()] == ["succeeded" if commits else "timed_out"]


@pytest.mark.parametrize("how", [nullcontext, simulate])
def test_a_savepoint_that_is_rolled_back_takes_its_calls_with_it(site, how):
    scheduler = site.scheduler("three")
    site.client.orders.count()
    with how(scheduler), closing(site.connect()) as connection:
        scheduler.orders.add("three", id="outer", connection=connection)
        connection.execute("SAVEPOINT inside")
        scheduler.orders.add("three", id="inner", connection=connection)
        connection.execute("ROLLBACK TO inside")
        connection.commit()
        assert [order.id for order in scheduler.orders.list()] == ["outer"]


def test_a_running_order_is_not_disturbed_by_a_replacement_that_is_rolled_back(site):
    with site.scheduler("held") as scheduler, closing(site.connect()) as connection:
        order = scheduler.orders.add("held", id="x")
        site.began()
        scheduler.orders.add("held", id="x", replace=True, connection=connection)
        connection.rollback()
        site.desk.release()
        assert order.wait(WAIT).status == "succeeded"
    assert not site.desk.events("end")[0]["stopped"]


def test_a_unique_run_does_not_begin_before_the_transaction_that_has_found_it(server_site):
    site, scheduler = server_site, server_site.scheduler("tick")
    first = scheduler.launch("tick", unique="k")
    with closing(site.connect()) as connection:
        assert scheduler.launch("tick", unique="k", connection=connection).id == first.id
        scheduler.start()
        assert site.ticking(scheduler)() and first.status == "waiting"
        connection.commit()
    assert first.join(WAIT) and first.status == "succeeded"


def test_an_entry_that_a_transaction_holds_keeps_no_member_busy(server_site):
    relay, far = server_site.far_away()
    scheduler = far.scheduler("tick")
    scheduler.schedule(scheduler.now(), "tick", id="due")
    with closing(server_site.connect()) as connection:
        server_site.client.deschedule("due", connection=connection)
        relay.messages = []
        scheduler.start()
        assert server_site.ticking(scheduler)() and len(relay.messages) < 150
        connection.rollback()
    assert eventually(lambda: server_site.desk.events("tick"))


def test_the_transaction_keeps_its_own_settings(postgres_site):
    settings = "SELECT name, setting FROM pg_settings WHERE name NOT LIKE '%.%' ORDER BY name"
    with closing(postgres_site.connect()) as connection:
        connection.execute("SET search_path = pg_catalog; SET lock_timeout = '7s'")
        before = connection.execute(settings).fetchall()
        postgres_site.client.orders.add("c", id="x", connection=connection)
        assert connection.execute(settings).fetchall() == before


def test_the_drivers_own_errors_pass_through(postgres_site):
    site, orders = postgres_site, postgres_site.client.orders
    orders.count()
    with closing(site.connect()) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        connection.execute("SELECT 1")
        orders.add("c", id="x")
        with pytest.raises(psycopg.errors.SerializationFailure):
            orders.add("c", id="x", connection=connection)
        with pytest.raises(psycopg.errors.InFailedSqlTransaction):
            orders.add("c", connection=connection)
    engine = sqlalchemy.create_engine(site.target.replace(":", "+psycopg:", 1))
    with engine.connect() as connection, pytest.raises(sqlalchemy.exc.InternalError):
        connection.exec_driver_sql("SET TRANSACTION READ ONLY")
        orders.add("c", connection=connection)
    engine.dispose()


@pytest.mark.parametrize("how", [nullcontext, simulate])
def test_what_cannot_be_part_of_a_transaction_is_refused(site, how):
    scheduler = site.scheduler("tick")
    scheduler.schedule("0 3 * * *", nothing, id="declared")
    site.client.orders.count()
    with how(scheduler), closing(site.connect()) as connection:
        for refused, words in (
            (lambda **it: scheduler.launch(nothing, **it), "not registered"),
            (lambda **it: scheduler.schedule("0 4 * * *", nothing, **it), "only a stored entry"),
            (lambda **it: scheduler.deschedule("declared", **it), "only a stored entry"),
        ):
            with pytest.raises(ValueError, match=words):
                refused(connection=connection)
        with pytest.raises(TypeError, match=r"cannot be a builtins\.str.*SQLAlchemy's Connection"):
            scheduler.launch("tick", connection="main")
    with how(memory := Scheduler()), pytest.raises(ValueError, match="needs a SQLiteStore"):
        memory.orders.add(JobChain.of("c", nothing), connection=sqlite3.connect(":memory:"))


def test_an_async_connection_needs_the_twin_and_another_database_spoils_nothing(postgres_site):
    orders, other = (
        postgres_site.client.orders,
        postgres_site.target.replace("/postgres?", "/template1?"),
    )

    async def main():
        async with transaction("asyncpg", other) as connection:
            with pytest.raises(TypeError, match="await the call's twin"):
                orders.add("c", connection=connection)
            with pytest.raises(ValueError, match="database is not that"):
                await orders.aadd("c", connection=connection)
            assert await connection.fetchval("SELECT 1") == 1

    asyncio.run(main())


def test_many_transactions_that_wait_for_one_leave_it_a_thread(postgres_site):
    site, orders = postgres_site, postgres_site.client.orders

    async def add(id):
        async with transaction("async psycopg", site.target) as connection:
            return await orders.aadd("c", id=id, connection=connection)

    async def main():
        async with transaction("async psycopg", site.target) as connection:
            await orders.aadd("c", id="x", connection=connection)
            waiting = asyncio.gather(*(add("x") for _ in range(30)))
            blocked = "SELECT count(*) FROM pg_locks WHERE NOT granted"
            await asyncio.to_thread(eventually, lambda: site.sql(blocked) == [(30,)])
            await orders.aadd("c", id="y", connection=connection)
        return [order.is_new for order in await waiting]

    assert asyncio.run(main()) == [False] * 30


def test_a_cancelled_call_leaves_the_connection_alone_afterwards(postgres_site):
    site, orders = postgres_site, postgres_site.client.orders

    async def main(holder):
        async with transaction("asyncpg", site.target) as connection:
            adding = asyncio.create_task(orders.aadd("c", id="x", connection=connection))
            await asyncio.to_thread(
                eventually, lambda: site.sql("SELECT 1 FROM pg_locks WHERE NOT granted")
            )
            adding.cancel()
            with pytest.raises(asyncio.CancelledError):
                await adding
            holder.rollback()
            raise Rollback

    with closing(site.connect()) as holder:
        orders.add("c", id="x", connection=holder)
        asyncio.run(main(holder))
    assert orders.count() == 0


def test_processes_that_launch_one_unique_run_at_once_get_the_same(site):
    clients = [site.scheduler() for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        ids = threads.map(
            lambda it: [it.launch("tick", unique=f"k{n}").id for n in range(30)], clients
        )
        assert len({tuple(own) for own in ids}) == 1


def test_a_run_that_a_transaction_holds_delays_no_other_result_and_no_other_progress(server_site):
    site, member, go = server_site, server_site.scheduler(lease=3600), threading.Event()

    @member.job
    def work(context):
        go.wait()
        context.report(0.5)
        context.sleep(60)

    member.register(nothing)
    later, client = member.now() + timedelta(days=1), site.client
    with member, closing(site.connect()) as connection, ThreadPoolExecutor() as threads:
        held, other = client.launch("work", unique="k"), client.launch("work")
        waiting = client.launch("nothing", unique="k", at=later)
        eventually(lambda: held.status == other.status == "running")
        for name in ("work", "nothing"):
            client.launch(name, unique="k", connection=connection)
        awaited = threads.submit(waiting.join, WAIT)
        go.set()
        eventually(lambda: other.is_alive and other.completeness == 0.5)
        assert all(client.launch("nothing").join(2) for _ in range(5))
        connection.rollback()
        waiting.stop()
        assert awaited.result()


def test_calls_that_wait_for_a_transaction_leave_it_a_thread(postgres_site):
    site, orders = postgres_site, postgres_site.client.orders

    async def main():
        async with transaction("asyncpg", site.target) as connection:
            await orders.aadd("c", id="x", connection=connection)
            waiting = asyncio.gather(*(orders.aadd("c", id="x") for _ in range(30)))
            await asyncio.sleep(0)
            await orders.aadd("c", id="y", connection=connection)
        return [order.is_new for order in await waiting]

    assert asyncio.run(main()) == [False] * 30


@pytest.mark.parametrize("commits", [True, False])
def test_in_a_simulation_what_an_open_transaction_has_changed_waits_for_it(site, commits):
    scheduler, ran = Scheduler(store=site.store()), []
    scheduler.register(Job(lambda word: ran.append(word), name="job"))
    site.client.orders.count()
    with simulate(scheduler) as sim, closing(site.connect()) as connection:
        soon = sim.now + timedelta(seconds=5)
        scheduler.schedule(soon, "job", args=["reminder"], id="reminder")
        scheduler.launch("job", args=["first"], unique="k", at=soon)
        scheduler.deschedule("reminder", connection=connection)
        scheduler.launch("job", args=["second"], unique="k", connection=connection)
        sim.advance(10)
        assert ran == []
        connection.commit() if commits else connection.rollback()
        sim.advance()
    assert sorted(ran) == (["first"] if commits else ["first", "reminder"])


def test_a_simulations_first_transactions_may_be_concurrent(server_site):
    scheduler = server_site.scheduler("three")
    server_site.client.orders.count()
    together = threading.Barrier(6)

    def request(number):
        with closing(server_site.connect()) as connection:
            together.wait(WAIT)
            scheduler.orders.add("three", id=str(number), connection=connection)
            connection.commit()

    with simulate(scheduler), ThreadPoolExecutor(6) as threads:
        list(threads.map(request, range(6)))
        assert scheduler.orders.count() == 6


def test_a_simulation_goes_by_the_commits_of_a_session_within_the_tests_transaction(postgres_site):
    scheduler = postgres_site.scheduler("three")
    url = str(postgres_site.target).replace(":", "+psycopg:", 1)
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    with engine.connect() as outer, outer.begin(), simulate(scheduler):
        session = Session(outer, join_transaction_mode="create_savepoint")

        def add(id):
            return scheduler.orders.add("three", id=id, connection=session)

        add("undone")
        session.rollback()
        with session.begin_nested():
            add("kept")
        with suppress(Rollback), session.begin_nested():
            add("inner")
            raise Rollback
        assert not add("kept").is_new and not scheduler.orders.list()
        session.commit()
        add("left")
        session.close()
        assert [it.id for it in scheduler.orders.list()] == ["kept"]
