"""One attempt, on its worker: from `task_launching` to the ending that the engine will store."""

import os
import threading
import traceback
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from typing import Any

from chainsched._values import seconds
from chainsched.chains.nodes import FileSink, Goto
from chainsched.engine import flow, results, works
from chainsched.engine.context import UNREAD, Context
from chainsched.engine.execution import Execution
from chainsched.engine.file_steps import FileWatch
from chainsched.stores.records import LAUNCH, OrderWork, Work
from chainsched.tasks.errors import RunInterrupted, Setback, Skip, TaskStopped, TaskTimeout
from chainsched.tasks.executor import Stop
from chainsched.tasks.exits import exit_code
from chainsched.tasks.job import Job
from chainsched.tasks.lazy import completed, is_pending
from chainsched.tasks.log import current_run, redacted
from chainsched.tasks.naming import is_secret

_OWN_CODE = os.path.dirname(os.path.dirname(__file__)) + os.sep

LOOP_CLOSING = Stop("its event loop is closing", again=True, interrupts=True)
INTERRUPTED = Stop("the program was interrupted", again=True, interrupts=True)


def attempt(run: Execution) -> None:
    job, plan, engine = run.job, run.plan, run.engine
    assert job is not None and plan is not None
    current_run.set(run)
    call, invoke = job.call, run.lane.invoke
    context = Context(run) if call.wants_context or invoke or job.condition else None
    watch = value = error = None
    try:
        if run._stop is None and (run.ended or engine.catalog.listeners or job.condition):
            _prepare(run, job, context)
        if run._stop is not None:
            _give_up(run._stop)
            return
        run.began = engine.clock.now()
        args, kwargs = _arguments(run) if run.work.arguments else (plan.args, plan.kwargs)
        if run.file is not None:
            watch = FileWatch(run, isinstance(plan.place and plan.place.node, FileSink))
        if invoke is not None:
            value = invoke(job, context, args, kwargs)
        elif kwargs or call.wants_context:
            value = call(context, args, kwargs)
        else:
            value = call.function(*args)
        if value is not None and is_pending(value):
            value = _block_on(run, value)
    except BaseException as caught:
        error = caught
    if watch is not None:
        grown = watch.close()
        error = error or grown
    _end(run, job, context, value, error)


async def attempt_async(run: Execution) -> None:
    import asyncio

    job, plan, engine = run.job, run.plan, run.engine
    assert job is not None and plan is not None
    current_run.set(run)
    context = Context(run)
    watch = value = error = None
    try:
        if run._stop is None and (run.ended or engine.catalog.listeners or job.condition):
            # Listeners and conditions may block, and the loop must not.
            await asyncio.wrap_future(
                engine.events.chores.submit(run.work.id, _prepare, run, job, context)
            )
        if run._stop is not None:
            _give_up(run._stop)
            return
        run.began = engine.clock.now()
        args, kwargs = _arguments(run) if run.work.arguments else (plan.args, plan.kwargs)
        if run.file is not None:
            watch = FileWatch(run, is_sink=False)
        value = await _cancellable(run, job.call(context, args, kwargs))
    except BaseException as caught:
        error = caught
    if watch is not None:
        grown = watch.close()
        error = error or grown
    _end(run, job, context, value, error)


def fail_to_start(run: Execution, error: Exception) -> None:
    if run.job is None:
        _fail(run, "failed", error)
    else:
        _end(run, run.job, None, None, error)


def _give_up(stop: Stop) -> None:
    """Work that was stopped before it began goes back untouched; a time-out is an ending."""
    if stop.outcome == "timed_out":
        raise TaskStopped(stop.reason)


def _arguments(run: Execution) -> tuple[Any, Any]:
    args, kwargs = run.engine.store.load(run.work.arguments)
    return args, kwargs


def _prepare(run: Execution, job: Job, context: Context | None) -> None:
    events = run.engine.events
    events.chores.flush(run.work.id)
    # Only now: the listeners that were told of the last attempt have seen it as it was.
    run.try_number, run._log, run.began = run.work.attempt, None, run.engine.clock.now()
    if job.condition is not None:
        verdict = job.condition(context, (), None)
        if is_pending(verdict):
            verdict = _block_on(run, verdict)
        if not verdict:
            raise Skip(f"its condition {job.condition.name} does not hold")
    events.call(run.engine.catalog.listeners, "task_launching", (run,))


def _block_on(run: Execution, pending: Awaitable[Any]) -> Any:
    here = run.lane.is_manual or run.engine.clock.is_virtual
    with run.engine.waits.needing_loop(run):
        return run.engine.loops.run(_cancellable(run, pending), here=here)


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
    except (SystemExit, KeyboardInterrupt) as error:
        raise RuntimeError(f"the task raised {error!r}") from error  # these would end the loop
    finally:
        under_way = False


def _end(
    run: Execution, job: Job, context: Context | None, value: Any, error: BaseException | None
) -> None:
    run.ended = run.engine.clock.now()
    run.began = run.began or run.ended
    run.outcome, run.value = "succeeded", value
    if run.error is not None:
        run.error = run.reason = None
    if error is not None or run._stop is not None:
        _classify(run, job, error)
    passed_on = context and context.passed_on
    try:
        if passed_on:
            run.params = works.overlaid(run.engine.store, run.params, passed_on)
        if run.state is not None and run.outcome in ("succeeded", "skipped"):
            _take_result(run, context, value)
        if run.is_awaited_elsewhere and run.outcome == "succeeded":
            run.kept = results.kept(value)
        if job.on_exit is not None:
            _pick_follow_ups(run, job, passed_on or {})
    except Exception as unfit:
        run.hopeless = True
        _fail(run, "failed", unfit)


def _classify(run: Execution, job: Job, error: BaseException | None) -> None:
    on_main = threading.current_thread() is threading.main_thread()
    if isinstance(error, KeyboardInterrupt) and on_main:
        run._stop, run._saw_stop, run.was_interrupted = INTERRUPTED, True, True
    stop = run._stop
    if stop is not None and stop.outcome == "timed_out":
        timeout = TaskTimeout(stop.reason)
        timeout.__cause__ = error
        _fail(run, "timed_out", timeout)
    elif stop is not None and (run._saw_stop or isinstance(error, TaskStopped)):
        run.outcome, run.error, run.reason = "stopped", error, stop.reason
        if (
            stop.interrupts
            and not run.abandoned
            and works.on_interrupt(run.engine, run.work) == "fail"
        ):
            _fail(run, "failed", RunInterrupted(stop.reason))
    elif isinstance(error, TaskStopped):
        run.outcome, run.reason = "stopped", "the task stopped itself"
    elif isinstance(error, Skip):
        run.outcome, run.reason = "skipped", flow.describe(error).partition(": ")[2]
    elif isinstance(error, Setback) and run.state is not None:
        run.outcome, run.error, run.reason = "skipped", error, "the step asked for a setback"
    elif error is not None and job.excuses(error):
        run.exit_code, run.reason = exit_code(error), flow.describe(error)
    elif error is not None:
        _fail(run, "failed", error)


def _fail(run: Execution, outcome: str, error: BaseException) -> None:
    run.outcome, run.error, run.reason = outcome, error, redacted(flow.describe(error))
    frames = error.__traceback__
    # The engine's own frames tell a user nothing, and a program's failure has no others.
    while frames is not None and frames.tb_frame.f_code.co_filename.startswith(_OWN_CODE):
        frames = frames.tb_next
    with suppress(Exception):  # a worker must come back whatever the exception is like
        run.run_log.write(redacted("".join(traceback.format_exception(type(error), error, frames))))


def _take_result(run: Execution, context: Context | None, value: Any) -> None:
    store = run.engine.store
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


def _pick_follow_ups(run: Execution, job: Job, passed_on: Mapping[str, Any]) -> None:
    assert job.on_exit is not None
    applies = run.outcome in ("succeeded", "failed", "timed_out") and run.exit_code is None
    starts = (job.on_exit.pick(run.error) if applies else None) or ()
    store, dump = run.engine.store, run.engine.store.dump
    # A secret that the code gives a job has never been in the store, and must not get there now.
    defaults = {k: v for k, v in job.params.items() if not is_secret(k)} if starts else {}
    own = {**defaults, **(store.load(run.work.params) or {}), **passed_on} if starts else {}
    run.follow_ups = tuple(
        (start, dump({**(own if start.copy_params else {}), **start.params}, "params"))
        for start in starts
    )


def arm(run: Execution, work: Work) -> None:
    """Set the run up for the attempt that has just been claimed."""
    run.work, run.claim, run.member = work, work.claims, work.owner
    run._phase = "running"
    if work.holds:
        run.holds_locks = True
    if work.origin == LAUNCH:
        run.is_awaited_elsewhere = work.home is None and run.engine.is_shared
    if work.attempt != 1 and not run.ended:
        run.try_number = work.attempt
    if type(work) is OrderWork:
        run.state, run.moves = work.state, work.moves
        run.payload, run.params, run.file = work.payload, work.params, work.file
