"""What a task is given, and what is made of what it returns."""

import asyncio
import contextlib
import functools
import itertools
import logging
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from watching import WAIT, Recorder, eventually, nothing

from chainsched import (
    ExecutorService,
    Job,
    JobChain,
    Node,
    Scheduler,
    SchedulerListener,
    TaskContext,
)


def wrapped(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def rows():
    yield 1


async def async_rows():
    yield 1


async def seven():
    return 7


async def returns_a_coroutine():
    return seven()


async def returns_a_generator():
    return rows()


class Query:
    def __await__(self):
        return seven().__await__()


@pytest.fixture(params=["threads", "executor"])
def scheduler(request):
    with ThreadPoolExecutor(2) as pool:
        service = ExecutorService(pool) if request.param == "executor" else None
        with Scheduler(service=service) as scheduler:
            yield scheduler


@pytest.mark.parametrize(
    "task",
    [
        wrapped(rows),
        wrapped(async_rows),
        returns_a_generator,
        contextlib.contextmanager(rows),
        lambda: map(print, "ab"),
        lambda: itertools.starmap(print, [()]),
    ],
)
def test_work_that_is_returned_undone_fails_the_run(scheduler, task):
    with pytest.raises(TypeError, match="its work has not been done"):
        scheduler.launch(task).result(WAIT)


@pytest.mark.parametrize(
    "task",
    [wrapped(seven), returns_a_coroutine, Query, lambda: ThreadPoolExecutor(1).submit(int, "7")],
)
def test_whatever_can_be_awaited_is(scheduler, task):
    assert scheduler.launch(task).result(WAIT) == 7


def test_a_client_that_awaits_to_itself_is_a_result(scheduler):
    class Client:
        def __await__(self):
            yield from ()
            return self

    assert isinstance(scheduler.launch(Client).result(WAIT), Client)


def test_a_cursor_or_an_executor_is_only_a_value():
    with Scheduler() as scheduler:
        scheduler.launch(lambda: sqlite3.connect(":memory:").execute("SELECT 1")).result(WAIT)
        assert scheduler.launch(lambda: scheduler.launch(int)).result(WAIT).result(WAIT) == 0


def test_a_lazy_condition_or_listener_is_not_taken_for_done(memory_sim):
    class Lazy(SchedulerListener):
        task_failed = wrapped(lambda *_: rows())

    memory_sim.scheduler.add_listener(Lazy())
    memory_sim.scheduler.add_listener(listener := Recorder())
    memory_sim.scheduler.launch(Job(nothing, condition=wrapped(rows))).join()
    memory_sim.advance(0)
    assert memory_sim.runs[0].outcome == "failed" and "plain method" in str(listener.errors[0])


def greet(name="you", context=None):
    return context


def supplying(function):
    @functools.wraps(function)
    def wrapper():
        return function(context="mine")

    return wrapper


@pytest.mark.parametrize(
    ("task", "given"),
    [
        (partial(greet, context="mine"), {}),
        (partial(greet, "me", "mine"), {}),
        (wrapped(partial(greet, context="mine")), {"args": ["me"]}),
        (partial(wrapped(partial(greet, context="mine")), "me"), {}),
        (greet, {"kwargs": {"context": "mine"}}),
        (greet, {"args": ["me", "mine"]}),
        (supplying(greet), {}),
    ],
)
def test_a_context_that_the_user_supplies_wins(scheduler, task, given):
    assert scheduler.launch(task, **given).result(WAIT) == "mine"


def test_otherwise_it_is_the_schedulers(scheduler):
    assert isinstance(scheduler.launch(wrapped(greet), args=["me"]).result(WAIT), TaskContext)


def test_a_step_passes_parameters_on_even_if_it_fails(sim):
    def count(context):
        context.pass_on({"rows": 3})
        raise ValueError("the last row is bad")

    nodes = [Node("count", count, error_state="tell"), Node("tell", lambda context: context.params)]
    order = sim.scheduler.orders.add(JobChain("c", nodes), params={"day": 1}).wait()
    assert order.payload == {"day": 1, "rows": 3}


@pytest.mark.parametrize(("options", "most"), [({}, 100), ({"max_coroutines": 15}, 15)])
def test_only_so_many_coroutines_run_at_once(options, most):
    inside, release = [], threading.Event()

    async def report():
        inside.append(None)
        while not release.is_set():
            await asyncio.sleep(0.01)

    scheduler = Scheduler(**options)
    runs = [scheduler.launch(report) for _ in range(300)]
    with scheduler:
        eventually(lambda: len(inside) >= most)
        scheduler.launch(nothing).result(WAIT)
        assert len(inside) == most
        release.set()
        assert all(run.join(WAIT) for run in runs)


def test_coroutines_that_await_others_leave_them_room(store):
    async def parent():
        return sum(await asyncio.gather(*(completed(scheduler.launch(seven)) for _ in "ab")))

    async def completed(run):
        return await run

    with Scheduler(store=store, max_coroutines=2) as scheduler:
        runs = [scheduler.launch(parent) for _ in range(6)]
        assert [run.result(WAIT) for run in runs] == [14] * 6


def test_awaiting_a_run_waits_for_its_listeners(store):
    heard, awaited = [], threading.Event()

    class Slow(SchedulerListener):
        def task_succeeded(self, executor):
            heard.append(awaited.wait(0.3))

    async def main():
        await scheduler.launch(nothing)
        awaited.set()

    with Scheduler(store=store) as scheduler:
        scheduler.add_listener(Slow())
        asyncio.run(main())
    assert heard == [False]


def talk(context):
    logging.getLogger("app").warning("the password is hunter2")
    logging.getLogger("muted").warning("private")
    context.log.info("hunter2 again")


def test_no_other_loggers_records_are_stored_unasked(memory_sim):
    call_handlers = logging.Logger.callHandlers
    memory_sim.scheduler.launch(talk).join()
    assert memory_sim.runs[0].log == "INFO chainsched.task: hunter2 again\n"
    assert logging.Logger.callHandlers is call_handlers
    assert not call_handlers.__module__.startswith(
        "chainsched"
    )  # Sentry's tests may have wrapped it


def test_a_handler_brings_them_with_its_filters_and_formatter(memory_sim, run_log_handler):
    class Redacting(logging.Formatter):
        def format(self, record):
            return super().format(record).replace("hunter2", "***")

    run_log_handler.setFormatter(Redacting())
    run_log_handler.addFilter(lambda record: record.name != "muted")
    memory_sim.scheduler.launch(talk).join()
    assert memory_sim.runs[0].log == "the password is ***\n*** again\n"


def test_they_hold_for_the_text_of_a_failure_too(memory_sim, run_log_handler):
    def connect():
        raise ConnectionError("app:" + "hunter2@db")

    def redact(record):
        record.msg, record.args = record.getMessage().replace("hunter2", "***"), ()
        return True

    run_log_handler.addFilter(redact)
    memory_sim.scheduler.launch(connect).join()
    [run] = memory_sim.runs
    assert run.reason == "ConnectionError: app:***@db"
    assert run.log.startswith("Traceback") and "hunter2" not in run.log


def test_a_follow_up_takes_no_secret_of_the_code_into_the_store(sim):
    chain = JobChain.of("publish", nothing)
    job = Job(nothing, params={"db_password": "hunter2", "day": 1}, on_exit={"success": chain})
    sim.scheduler.launch(job, params={"token": "the caller's"}).join()
    assert sim.scheduler.orders.list()[0].params == {"day": 1, "token": "the caller's"}
