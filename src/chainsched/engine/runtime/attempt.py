"""One attempt, on its worker: from `task_launching` to the ending that the engine will store."""

import os
import threading
import traceback
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from contextvars import Context as Variables
from contextvars import copy_context
from typing import Any

from chainsched._values import seconds
from chainsched.chains.nodes import FileSink, Goto
from chainsched.engine.runtime import results
from chainsched.engine.runtime.callbacks import current_callbacks
from chainsched.engine.runtime.context import UNREAD, Context
from chainsched.engine.runtime.execution import Execution
from chainsched.engine.runtime.file_steps import FileWatch
from chainsched.model import adding, keys, orders, works
from chainsched.model.records import LAUNCH, OrderWork, Work
from chainsched.tasks.errors import (
    RunError,
    RunInterrupted,
    Setback,
    Skip,
    TaskStopped,
    TaskTimeout,
)
from chainsched.tasks.executor import Stop
from chainsched.tasks.exits import exit_code
from chainsched.tasks.job import Job
from chainsched.tasks.lazy import completed, is_pending
from chainsched.tasks.log import current_run, redacted

_OWN_CODE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep

LOOP_CLOSING = Stop("its event loop is closing", again=True, interrupts=True)
FOLLOWED = ("succeeded", "failed", "timed_out")
INTERRUPTED = Stop("the program was interrupted", again=True, interrupts=True)

# A thread and a coroutine go through the same `_reset`, `_enter`, `_ask`, `_call` and `_end`. They
# differ only in how they wait.


def attempt(run: Execution) -> None:
    job, catalog = run.job, run.host.catalog
    assert job is not None
    current_run.set(run)
    value = error = entered = None
    try:
        if run._stop is None:
            if run.ended:
                _reset(run)
            # Middleware belongs on the task's own coroutine, also where a thread waits for that.
            on_loop = catalog.middleware and job.call.is_async and run.lane.invoke is None
            if catalog.middleware and not on_loop:
                _enter(run, entered := ExitStack())
            if catalog.listeners or job.condition:
                _ask(run, job)
            if on_loop:
                _on_a_loop(run, attempt_async(run, is_asked=True))
                return
        value = _call(run, job)
        if value is not None and is_pending(value):
            value = _block_on(run, value)
    except BaseException as caught:
        error = caught
    _end(run, job, value, error, entered)


async def attempt_async(run: Execution, is_asked: bool = False) -> None:
    job, catalog = run.job, run.host.catalog
    assert job is not None
    current_run.set(run)
    value = error = entered = None
    try:
        if run._stop is None:
            if run.ended and not is_asked:
                await _off_the_loop(run, _reset, run)
            if catalog.middleware:
                _enter(run, entered := ExitStack())
            if (catalog.listeners or job.condition) and not is_asked:
                await _off_the_loop(run, _ask, run, job)
        value = await _cancellable(run, _call(run, job))
    except BaseException as caught:
        error = caught
    _end(run, job, value, error, entered)


def _off_the_loop(run: Execution, *call: Any) -> Awaitable[object]:
    """Listeners and conditions may block, and the loop must not."""
    import asyncio

    callbacks = run.host.events.callbacks
    return asyncio.wrap_future(callbacks.submit(run.work.id, _as_callback, copy_context(), *call))


def _as_callback(variables: Variables, *call: Any) -> None:
    variables.run(current_callbacks.set, current_callbacks.get())
    variables.run(*call)


def fail_to_start(run: Execution, error: Exception) -> None:
    assert run.job is not None
    _end(run, run.job, None, error, None)


def fail_alone(run: Execution, error: Exception) -> None:
    """Replace an ending that the store refuses with one that holds nothing of it."""
    run.is_refused = run.hopeless = True
    run.follow_ups, run.kept, run.goto, run._log, run._stop = (), None, None, None, None
    run.params, run.ended = run.given_params, run.ended or run.host.catalog.clock.now()
    fail(run, "failed", RunError(f"its ending cannot be stored: {ascii(str(error))[1:-1]}"))


def _reset(run: Execution) -> None:
    run.host.events.callbacks.flush(run.work.id)
    # Only now: the listeners that were told of the last attempt have seen it as it was.
    run.try_number, run._log, run.context = run.work.attempt, None, None


def _enter(run: Execution, entered: ExitStack) -> None:
    run.began = run.host.catalog.clock.now()
    for middleware in run.host.catalog.middleware:
        entered.push(_unable_to_hide(middleware.around(run.own_context)))


def _unable_to_hide(manager: AbstractContextManager[object]) -> Callable[..., None]:
    """Enter it, and return what leaves it."""
    if not hasattr(manager, "__enter__"):
        raise TypeError(
            f"around() must return a context manager that is not async, not {manager!r}; "
            "put @contextmanager over it"
        )
    manager.__enter__()

    def leave(*error: Any) -> None:
        manager.__exit__(*error)

    return leave


def _leave(run: Execution, entered: ExitStack, error: BaseException | None) -> None:
    run.surroundings = copy_context()
    error = None if run.outcome == "succeeded" else run.error or error
    if run.outcome == "stopped" and not isinstance(error, TaskStopped):
        error = TaskStopped(run.reason)
    try:
        entered.close() if error is None else entered.__exit__(
            type(error), error, error.__traceback__
        )
    except BaseException as raised:
        if raised is not error:
            fail(run, "failed", raised)


def _ask(run: Execution, job: Job) -> None:
    catalog = run.host.catalog
    run.began = catalog.clock.now()
    run.host.events.callbacks.flush(run.work.id)
    if job.condition is not None:
        verdict = job.condition(run.own_context, (), None)
        if is_pending(verdict):
            verdict = _block_on(run, verdict)
        if not verdict:
            raise Skip(f"its condition {job.condition.name} does not hold")
    run.host.events.call(catalog.listeners, "task_launching", (run,))


class _Unbegun(BaseException):
    """Work that was stopped before it began goes back untouched."""


def _call(run: Execution, job: Job) -> Any:
    plan, catalog, call = run.plan, run.host.catalog, job.call
    assert plan is not None
    if (stop := run._stop) is not None:
        raise TaskStopped(stop.reason) if stop.outcome == "timed_out" else _Unbegun
    if job.key_names and run.work.keys is None:
        run.hopeless = True
        keys.values_of(catalog, run.work, plan)
    run.began = catalog.clock.now()
    if run.holds:
        run.called = run.began
    args: Sequence[Any] = plan.args
    kwargs = plan.kwargs
    if run.work.arguments:
        args, kwargs = catalog.store.load(run.work.arguments)
        call.check(args, kwargs)
        if catalog.store.copy:
            args, kwargs = call.form.revive(args, kwargs)
    if run.file is not None:
        run.close_file = FileWatch(run, isinstance(plan.place and plan.place.node, FileSink)).close
    if run.lane.invoke is not None:
        return run.lane.invoke(job, run.own_context, args, kwargs)
    if call.wants_context:
        return call(run.own_context, args, kwargs)
    return call.function(*args, **kwargs) if kwargs else call.function(*args)


def _block_on(run: Execution, pending: Awaitable[Any]) -> Any:
    return _on_a_loop(run, _cancellable(run, pending))


def _on_a_loop(run: Execution, coroutine: Coroutine[Any, Any, Any]) -> Any:
    here = run.lane.is_manual or run.host.catalog.clock.is_virtual
    with run.host.waits.needing_loop(run):
        return run.host.loops.run(coroutine, here=here)


async def _cancellable(run: Execution, pending: Awaitable[Any]) -> Any:
    """Await it, and cancel it when the run is stopped."""
    import asyncio

    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    under_way = True

    def cancel() -> None:
        nonlocal under_way
        if under_way and task is not None:
            under_way, run._saw_stop = False, True
            task.cancel()

    def on_control() -> None:
        if (stop := run._stop) is not None and not loop.is_closed():
            loop.call_soon_threadsafe(loop.call_later, stop.grace if stop.patient else 0, cancel)

    try:
        with run._waking(on_control):
            on_control()
            return await completed(pending)
    except asyncio.CancelledError:
        if task is not None and task.cancelling():
            run._stop = run._stop or LOOP_CLOSING
            raise TaskStopped(run._stop.reason) from None
        raise RuntimeError("something that the task awaited was cancelled") from None
    except GeneratorExit:  # its loop was closed under it
        run._stop, run._saw_stop = run._stop or LOOP_CLOSING, True
        raise
    except (SystemExit, KeyboardInterrupt) as error:
        raise RuntimeError(f"the task raised {error!r}") from error  # these would end the loop
    finally:
        under_way = False


def _end(
    run: Execution, job: Job, value: Any, error: BaseException | None, entered: ExitStack | None
) -> None:
    catalog, context = run.host.catalog, run.context
    if error is not None and type(error) is _Unbegun:
        with suppress(Exception), entered or nullcontext():
            pass
        return
    if run.file is not None and run.close_file is not None:
        grown = run.close_file()
        error = error or grown
    run.ended = catalog.clock.now()
    run.began = run.began or run.ended
    run.outcome, run.value = "succeeded", value
    if run.error is not None:
        run.error = run.reason = None
    if error is not None or run._stop is not None:
        _classify(run, job, error)
    passed_on = context and context.passed_on
    try:
        if passed_on:
            run.params = works.overlaid(catalog.store, run.params, passed_on)
        if run.state is not None and run.outcome in ("succeeded", "skipped"):
            _take_result(run, context, value)
        if run.keeps_result and run.outcome == "succeeded":
            run.kept = results.kept(value, job)
    except Exception as unfit:
        _fail_for_good(run, unfit)
    if entered is not None:
        _leave(run, entered, error)
    if context is not None and (entered is None or run.error is None):
        run.context = None  # it has the run, and with that the payload would wait for the collector
    if job.on_exit is not None and run.outcome in FOLLOWED and run.exit_code is None:
        try:
            given, extra = run.given_params, passed_on or {}
            run.follow_ups = adding.follow_ups(catalog.store, job, run.error, given, extra)
        except Exception as unfit:
            _fail_for_good(run, unfit)


def _fail_for_good(run: Execution, error: Exception) -> None:
    run.hopeless = True
    fail(run, "failed", error)


def _classify(run: Execution, job: Job, error: BaseException | None) -> None:
    on_main = threading.current_thread() is threading.main_thread()
    if isinstance(error, KeyboardInterrupt) and on_main:
        run._stop, run._saw_stop, run.was_interrupted = INTERRUPTED, True, True
    stop = run._stop
    if stop is not None and stop.outcome == "timed_out":
        timeout = TaskTimeout(stop.reason)
        timeout.__cause__ = error
        fail(run, "timed_out", timeout)
    elif stop is not None and (run._saw_stop or isinstance(error, TaskStopped)):
        run.outcome, run.error, run.reason = "stopped", error, stop.reason
        if (
            stop.interrupts
            and not run.abandoned
            and works.on_interrupt(run.work, run.host.catalog.is_durable) == "fail"
        ):
            fail(run, "failed", RunInterrupted(stop.reason))
    elif isinstance(error, TaskStopped):
        run.outcome, run.reason = "stopped", "the task stopped itself"
    elif isinstance(error, Skip):
        run.outcome, run.reason = "skipped", orders.describe(error).partition(": ")[2]
    elif isinstance(error, Setback) and run.state is not None:
        run.outcome, run.error, run.reason = "skipped", error, "the step asked for a setback"
    elif error is not None and job.excuses(error):
        run.exit_code, run.reason = exit_code(error), orders.describe(error)
    elif error is not None:
        fail(run, "failed", error)


def fail(run: Execution, outcome: str, error: BaseException) -> None:
    run.outcome, run.error, run.reason = outcome, error, redacted(orders.describe(error))
    run.kept = None
    frames = error.__traceback__
    # The engine's own frames tell a user nothing, and a program's failure has no others.
    while frames is not None and frames.tb_frame.f_code.co_filename.startswith(_OWN_CODE):
        frames = frames.tb_next
    with suppress(Exception):  # a worker must come back whatever the exception is like
        run.run_log.write(redacted("".join(traceback.format_exception(type(error), error, frames))))


def _take_result(run: Execution, context: Context | None, value: Any) -> None:
    store = run.host.catalog.store
    if type(value) is Goto:
        assert run.plan is not None and run.plan.place is not None
        run.plan.place.chain.place(value.state)
        if value.params:
            run.params = works.overlaid(store, run.params, value.params)
        run.goto, run.goto_delay, value = value, seconds(value.delay, "delay"), value.payload
    if value is not None:
        run.payload = store.dump(value)
    elif context is not None and context.own_payload is not UNREAD and run.outcome == "succeeded":
        run.payload = store.dump(context.own_payload)


def arm(run: Execution, work: Work) -> None:
    """Set the run up for the attempt that has just been claimed."""
    run.work, run.claim, run.member = work, work.claims, work.owner
    run._phase = "running"
    if work.holds:
        run.holds, run.called = work.holds, None
    if work.ready_since is not None:
        run.ready = work.ready_since
    if work.params is not None:
        run.given_params = work.params
    if work.origin is LAUNCH:
        run._paused = run._paused or bool(work.paused)
        catalog = run.host.catalog
        run.keeps_result = catalog.is_durable or catalog.is_registered(run.job)
    if work.attempt != 1 and not run.ended:
        run.try_number = work.attempt
    if type(work) is OrderWork:
        run.state, run.moves = work.state, work.moves
        run.payload, run.params, run.file = work.payload, work.params, work.file
