"""Storing how an attempt ended, together with all that follows from it."""

from contextlib import suppress
from copy import copy
from typing import Any, Protocol

from chainsched.chains import routing
from chainsched.chains.chain import Place
from chainsched.chains.nodes import Goto
from chainsched.model import adding, orders, switches, works
from chainsched.model.definitions import Plan
from chainsched.model.records import CANCELLED, FAILURES, RUNNING, OrderWork, RunRecord, Work
from chainsched.model.transaction import Transaction
from chainsched.payloads import PayloadError
from chainsched.tasks.errors import Reject, RunInterrupted, Setback
from chainsched.tasks.executor import Stop
from chainsched.tasks.exits import Start
from chainsched.tasks.job import Job
from chainsched.tasks.log import RunLog

# What the store made of an attempt.
FINAL = "final"
RETRY = "retry"
LATER = "later"  # it never began or was cut off, and is ready again

MAX_CRASHES = 5
_new_tuple = tuple.__new__


class Ending(Protocol):
    """How an attempt ended, as its worker left it. `runtime.execution` describes the fields."""

    work: Work
    plan: Plan | None
    job: Job | None
    member: str | None
    claim: int
    began: float | None
    ended: float
    outcome: str | None
    error: BaseException | None
    reason: str | None
    exit_code: int | None
    kept: dict[str, Any] | None
    abandoned: bool
    hopeless: bool
    follow_ups: tuple[tuple[Start, object], ...]
    puts_off: bool
    payload: Any
    params: Any
    goto: Goto | None
    goto_delay: float
    file_left: list[Any] | None
    verdict: str
    called: float | None
    _stop: Stop | None
    _log: RunLog | None


def settle(tx: Transaction, run: Ending) -> None:
    """Sets `run.verdict`, and nothing else of the run: the commit may yet fail."""
    ledger, job, outcome = tx.ledger, run.job, run.outcome
    work, run.verdict = ledger.work(run.work.id), FINAL
    if work is None or work.status is not RUNNING or work.claims != run.claim or job is None:
        return
    if run.member != tx.member:  # it lost its lease, and the work is taken over as it stands
        return
    work.owner = work.started = work.progress = work.paused = None
    if run.file_left is not None and type(work) is OrderWork:
        orders.set_file(tx, work, run.file_left)
    if work.holds:
        if run.called is not None:
            works.count_start(tx, work, run.called)
        works.release(tx, work)
    if outcome is not None:
        _record(tx, work, run, outcome)
        if type(work) is OrderWork and run.params is not work.params:
            works.set_params(work, run.params)

    if outcome == "succeeded":
        if job.retry is not None and job.retry.table is not None:
            ledger.note(switches.ERRORS, job.label, None)
    elif _goes_on(tx, work, run, job):
        if type(work) is OrderWork:
            orders.obey_requests(tx, work)
        return
    elif outcome in FAILURES and type(work) is Work:
        works.open_failure(tx, work, job.label, run.reason)
    for start, params in run.follow_ups:
        adding.follow_up(tx, start, params, work, put_off=run.puts_off)
    if type(work) is OrderWork:
        assert run.plan is not None and run.plan.place is not None
        _step_ended(tx, work, run, job, run.plan.place)
    else:
        works.conclude(tx, work)


def _record(tx: Transaction, work: Work, run: Ending, outcome: str) -> None:
    log = run._log
    order = root = None
    kept = run.kept
    if type(work) is OrderWork:
        order, root = (work.name, work.key, work.state), work.root or work.id
    elif outcome != "succeeded":
        kept = works.to_repeat(work, tx.catalog.zone, tx.is_durable)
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
            kept,
            work.ready_since or work.due,
        ),
    )
    if outcome == "skipped":
        works.record_not_run(tx, record)
    else:
        tx.ledger.record(record)


def _goes_on(tx: Transaction, work: Work, run: Ending, job: Job) -> bool:
    """If work that did not succeed is to be tried again, arrange that and return True."""
    stop, error = run._stop, run.error
    is_order = type(work) is OrderWork
    wanted = not run.abandoned and (is_order or work.request is None)
    if run.outcome is None:
        if wanted:
            run.verdict = LATER
            works.make_ready(tx, work)
        else:
            works.record_without_attempt(tx, work, "stopped", "it was stopped before it began")
        return wanted
    if run.outcome == "stopped":
        repeats = wanted and stop is not None and _is_made_up(tx, work, stop)
        if repeats:
            run.verdict = LATER
            works.make_ready(tx, work)
        return repeats
    if run.outcome not in FAILURES or error is None or isinstance(error, RunInterrupted | Reject):
        return False  # neither is an error of the job's, to count or to stop it for

    retry, delay = job.retry, None
    counted = retry is not None and retry.table is not None
    errors = work.attempt
    if counted:
        errors = (tx.ledger.noted(switches.ERRORS, job.label) or 0) + 1
        tx.ledger.note(switches.ERRORS, job.label, errors)
    applies = retry is not None and isinstance(error, (Setback, retry.on)) and not run.hopeless
    if retry is not None and applies:
        delay = retry.delay_after(errors, f"{job.label}#{work.id}")
    if isinstance(error, Setback) and (error.delay if retry is None else delay is not None):
        delay = delay if error.delay is None else error.delay
    if delay is None and (job.stop_on_error or (counted and applies)):
        what = f"{errors} errors in a row, the last" if counted else "an error"
        switches.stop_job(tx.ledger, job.label, f"after {what}: {run.reason}", tx.now)
    if delay is None or not wanted or work.request == "cancel":
        return False
    run.verdict = RETRY
    work.attempt += 1
    works.delay_for(tx, work, delay, f"attempt {work.attempt}, after {run.reason}")
    return True


def _is_made_up(tx: Transaction, work: Work, stop: Stop) -> bool:
    if stop.interrupts:
        return works.on_interrupt(work, tx.is_durable) == "rerun"
    return stop.again and works.is_owed(work, tx.is_durable)


def _step_ended(tx: Transaction, order: OrderWork, run: Ending, job: Job, place: Place) -> None:
    steered = order.request is not None or order.move_to is not None
    request, move_to = order.request, order.move_to
    if run.outcome in ("succeeded", "skipped") and not isinstance(run.error, Setback):
        order.payload = run.payload
        if move_to is None:
            state = run.goto.state if run.goto else routing.after_success(place, run.exit_code)
            orders.leave(tx, order, place, state if place.way else None, run.goto_delay)
    elif request == "cancel":
        orders.finish(tx, order, CANCELLED)
    elif move_to is None and (run.outcome in ("stopped", None) or run.error is None):
        orders.suspend(tx, order, "its step was stopped")
    elif move_to is None and run.error:
        stopped_job = switches.job_gate(job.label) in tx.ledger.marks
        if orders.fail_at(tx, order, place, run.error, run.reason, stopped_job):
            run.verdict = RETRY if run.outcome in FAILURES else FINAL
    if steered:
        if order.status == RUNNING:
            works.make_ready(tx, order)
        orders.obey_requests(tx, order)


def abandon(tx: Transaction, work: Work, reason: str) -> None:
    """Deal with work whose owner, or whose home, is no longer a member."""
    if work.entry is not None:  # whoever declares that can run it
        work.home = None
    if work.status is not RUNNING:
        _fail(tx, work, f"{reason} before it could run", None) if work.home else tx.ledger.save(
            work
        )
        return
    choice = works.on_interrupt(work, tx.is_durable)
    order = work if isinstance(work, OrderWork) else None
    work.owner = work.progress = work.paused = None
    work.crashes += 1
    works.count_start(tx, work, tx.now)
    how = "its process died" if reason.endswith("died") else "its member was lost"
    culprit = f"{how} {work.crashes} times while running it; at last, {reason}"
    if order is None and (work.request is not None or choice == "ignore"):
        works.drop(tx, work, "interrupted", reason)
    elif choice == "fail" and (order is None or not (order.request or order.move_to)):
        _fail(tx, work, reason, work.started)
    elif order is None and work.crashes >= MAX_CRASHES:
        _fail(tx, work, culprit, work.started)
    else:
        works.record_without_attempt(tx, work, "interrupted", reason, work.started)
        works.release(tx, work)
        works.make_ready(tx, work)
        if order is not None:
            if work.crashes >= MAX_CRASHES or choice == "ignore":
                order.error = reason if choice == "ignore" else culprit
                orders.suspend(tx, order, order.error)
                if choice != "ignore":
                    orders.tell_failure(tx, order)
            orders.obey_requests(tx, order)


def _fail(tx: Transaction, work: Work, reason: str, started: float | None) -> None:
    """End work that its own process cannot, as a failure that listeners hear of."""
    error, plan = RunInterrupted(reason), tx.catalog.plan_for(work)
    text = orders.describe(error)
    works.release(tx, work)
    works.record_without_attempt(tx, work, "failed", text, started)
    work.started = started
    tx.then(tx.outside.failed, copy(work), error, text)
    if plan is not None and plan.job is not None:
        with suppress(PayloadError):
            for start, params in adding.follow_ups(tx.store, plan.job, error, work.params, {}):
                adding.follow_up(tx, start, params, work, put_off=True)
    if not isinstance(work, OrderWork):
        works.open_failure(tx, work, tx.catalog.label_of(work.name), text)
        works.conclude(tx, work)
    elif plan is not None and plan.place is not None:
        orders.fail_at(tx, work, plan.place, error, text)
    else:  # only a process that knows the chain could take its error branch
        work.error = text
        orders.suspend(tx, work, f"its step failed: {text}")
