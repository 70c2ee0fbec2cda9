"""Storing how an attempt ended, together with all that follows from it."""

from typing import TYPE_CHECKING

from chainsched.chains import routing
from chainsched.engine import adding, attempt, flow, limits, works
from chainsched.engine.claiming import plan_for
from chainsched.engine.execution import FINAL, LATER, RETRY, Execution
from chainsched.engine.turn import Turn
from chainsched.stores.records import CANCELLED, RUNNING, OrderWork, RunRecord, Work
from chainsched.tasks.errors import RunInterrupted, Setback
from chainsched.tasks.executor import Stop
from chainsched.tasks.job import Job

if TYPE_CHECKING:
    from chainsched.chains.chain import Place
    from chainsched.engine.core import Engine

FAILURES = ("failed", "timed_out")
MAX_CRASHES = 5
_new_tuple = tuple.__new__


def settle(turn: Turn, run: Execution) -> None:
    """Sets `run.verdict`, and nothing else of the run: the commit may yet fail."""
    tx, job, outcome = turn.tx, run.job, run.outcome
    work = tx.work(run.work.id)
    if work is None or work.status != RUNNING or work.claims != run.claim or job is None:
        # The lease was lost; or else a commit that seemed to fail went through, verdict and all.
        if run.member != turn.engine.member:
            run.verdict = FINAL
        return
    run.verdict = FINAL
    work.owner = work.progress = work.paused = None
    if run.file_left is not None and type(work) is OrderWork:
        flow.set_file(turn, work, run.file_left)
    if work.holds:
        limits.release(tx, work)
    if outcome is not None:
        _record(turn, work, run, outcome)
        if run.state is not None:
            work.params = run.params

    if outcome == "succeeded":
        if tx.marks:
            tx.note("", limits.error_count(job.label), None)
    elif _goes_on(turn, work, run, job):
        if type(work) is OrderWork:
            flow.obey_requests(turn, work)
        return
    for start, params in run.follow_ups:
        adding.follow_up(turn, start, params)
    if type(work) is OrderWork:
        assert run.plan is not None and run.plan.place is not None
        _step_ended(turn, work, run, run.plan.place)
    else:
        works.conclude(turn, work)


def _record(turn: Turn, work: Work, run: Execution, outcome: str) -> None:
    log = run._log
    order = root = None
    if type(work) is OrderWork:
        order, root = (work.name, work.key, work.state), work.root or work.id
    # Without RunRecord's own constructor, which would take a tenth of a no-op run's time.
    record: RunRecord = _new_tuple(
        RunRecord,
        (
            work.id,
            work.entry,
            run.job.label if run.job else work.name,
            work.due,
            run.began,
            run.ended,
            work.attempt,
            outcome,
            run.reason,
            log is not None and log.warned,
            None if log is None else log.text() or None,
            1,
            None,
            order,
            root,
            run.kept,
        ),
    )
    if outcome == "skipped":
        works.record_not_run(turn, record)
    else:
        turn.tx.record(record)


def _goes_on(turn: Turn, work: Work, run: Execution, job: Job) -> bool:
    """If work that did not succeed is to be tried again, arrange that and return True."""
    stop, error = run._stop, run.error
    is_order = type(work) is OrderWork
    wanted = not run.abandoned and (is_order or work.request is None)
    if run.outcome is None:
        if wanted:
            run.verdict = LATER
            works.make_ready(turn, work)
        else:
            works.record_without_attempt(turn, work, "stopped", "it was stopped before it began")
        return wanted
    if run.outcome == "stopped":
        repeats = wanted and stop is not None and _is_made_up(turn.engine, work, stop)
        if repeats:
            run.verdict = LATER
            works.make_ready(turn, work)
        return repeats
    if run.outcome not in FAILURES or error is None or type(error) is RunInterrupted:
        return False  # an interruption is no error of the job's, to count or to stop it for

    retry, delay = job.retry, None
    counted = retry is not None and retry.table is not None
    errors = work.attempt
    if counted:
        errors = turn.tx.marks.get(limits.error_count(job.label), 0) + 1
        turn.tx.note("", limits.error_count(job.label), errors)
    applies = retry is not None and isinstance(error, (Setback, retry.on)) and not run.hopeless
    if retry is not None and applies:
        delay = retry.delay_after(errors, f"{job.label}#{work.id}")
    if isinstance(error, Setback) and (error.delay if retry is None else delay is not None):
        delay = delay if error.delay is None else error.delay
    if delay is None and (job.stop_on_error or (counted and applies)):
        what = f"{errors} errors in a row, the last" if counted else "an error"
        turn.tx.note("", limits.job_gate(job.label), f"after {what}: {run.reason}")
    if delay is None or not wanted or work.request == "cancel":
        return False
    run.verdict = RETRY
    work.attempt += 1
    works.delay_for(turn, work, delay, f"attempt {work.attempt}, after {run.reason}")
    return True


def _is_made_up(engine: "Engine", work: Work, stop: Stop) -> bool:
    if stop.interrupts:
        return works.on_interrupt(engine, work) == "rerun"
    return stop.again and works.is_owed(engine, work)


def _step_ended(turn: Turn, order: OrderWork, run: Execution, place: "Place") -> None:
    steered = order.request is not None or order.move_to is not None
    request, move_to = order.request, order.move_to
    if run.outcome in ("succeeded", "skipped") and not isinstance(run.error, Setback):
        order.payload = run.payload
        if move_to is None:
            state = run.goto.state if run.goto else routing.after_success(place, run.exit_code)
            flow.leave(turn, order, place, state if place.way else None, run.goto_delay)
    elif request == "cancel":
        flow.finish(turn, order, CANCELLED)
    elif move_to is None and (run.outcome in ("stopped", None) or run.error is None):
        flow.suspend(turn, order, "its step was stopped")
    elif move_to is None and run.error:
        stopped_job = limits.job_gate(run.name) in turn.tx.marks
        if flow.fail_at(turn, order, place, run.error, run.reason, stopped_job):
            run.verdict = RETRY if run.outcome in FAILURES else FINAL
    if steered:
        if order.status == RUNNING:
            works.make_ready(turn, order)
        flow.obey_requests(turn, order)


def abandon(turn: Turn, work: Work, reason: str) -> None:
    """Deal with running work whose process has died."""
    choice, order = (
        works.on_interrupt(turn.engine, work),
        work if isinstance(work, OrderWork) else None,
    )
    work.owner = work.home = work.progress = work.paused = None
    work.crashes += 1
    culprit = f"its process died {work.crashes} times while running it"
    if order is None and (work.request is not None or choice == "ignore"):
        works.drop(turn, work, "interrupted", reason)
    elif choice == "fail" and (order is None or not (order.request or order.move_to)):
        fail_interrupted(turn, work, reason)
    elif order is None and work.crashes >= MAX_CRASHES:
        fail_interrupted(turn, work, culprit)
    else:
        works.record_without_attempt(turn, work, "interrupted", reason, work.started)
        limits.release(turn.tx, work)
        works.make_ready(turn, work)
        if order is not None:
            if work.crashes >= MAX_CRASHES or choice == "ignore":
                order.error = reason if choice == "ignore" else culprit
                flow.suspend(turn, order, order.error)
                if choice != "ignore":
                    flow.tell_failure(turn, order)
            flow.obey_requests(turn, order)


def fail_interrupted(turn: Turn, work: Work, reason: str) -> None:
    """End work that its own process cannot, as a failure that listeners hear of."""
    engine, error = turn.engine, RunInterrupted(reason)
    run = Execution(engine, work, plan := plan_for(engine, work))
    run.try_number, run.began = work.attempt, work.started if work.status == RUNNING else None
    run.state = work.state if isinstance(work, OrderWork) else None
    started = run.began
    attempt.fail_to_start(run, error)
    limits.release(turn.tx, work)
    works.record_without_attempt(turn, work, "failed", flow.describe(error), started)
    turn.then(engine.runs.end_unrun, run)
    for start, params in run.follow_ups:
        adding.follow_up(turn, start, params)
    if not isinstance(work, OrderWork):
        works.conclude(turn, work)
    elif plan is not None and plan.place is not None:
        flow.fail_at(turn, work, plan.place, error, run.reason)
    else:  # only a process that knows the chain could take its error branch
        work.error = run.reason
        flow.suspend(turn, work, f"its step failed: {run.reason}")
