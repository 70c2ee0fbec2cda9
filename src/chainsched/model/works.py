"""The transitions that runs and orders have in common."""

from collections.abc import Mapping
from datetime import datetime, tzinfo
from math import inf
from typing import Any

from chainsched.model import timing
from chainsched.model.definitions import LOCAL, job_queue
from chainsched.model.ledger import Codec
from chainsched.model.records import (
    AWAITING,
    BACKFILL,
    BLOCKED,
    CANCELLED,
    DELAYED,
    FINISHED,
    LAUNCH,
    ONCE,
    READY,
    RECURRING,
    RUNNING,
    FailureRecord,
    OrderWork,
    RunRecord,
    Work,
)
from chainsched.model.transaction import Transaction
from chainsched.triggers.simple import At

ORDERS = "orders:"
"""Begins the place that an order keeps in its chain from step to step."""


# What work can wait for. Each is also the name of a review.


def behind_entry(entry: str) -> str:
    return f"entry:{entry}"


def behind_work(id: int) -> str:
    return f"work:{id}"


def behind_fork(parent: int) -> str:
    return f"fork:{parent}"


def behind_backfill(entry: str) -> str:
    return f"backfill:{entry}"


BACKFILLS = "backfills"
"""The scope of a note for each entry: its times that are left, and those that run in any case."""
OUTSIDE = "~"
"""Begins what a `Wait` waits for. There may be millions of those, which are swept in slices."""
ORDER = f"{OUTSIDE}order:"


def behind_order(chain: str, key: str) -> str:
    return f"{ORDER}{chain}\t{key}"


def day_of(work: Work, zone: tzinfo) -> str:
    return work.date or datetime.fromtimestamp(work.due, work.zone or zone).date().isoformat()


def is_owed(work: Work, is_durable: bool) -> bool:
    """Whether no later time takes the work's place, so that it must be made up if it is cut off."""
    if work.origin in (ONCE, BACKFILL) or type(work) is OrderWork:
        return True
    return work.origin is LAUNCH and is_durable and not work.queue.startswith(LOCAL)


def on_interrupt(work: Work, is_durable: bool) -> str:
    """Say what becomes of work that a shutdown or a crash cuts off: "rerun", "fail" or "ignore"."""
    choice = work.on_interrupt or ("rerun" if is_owed(work, is_durable) else "fail")
    is_unknown_elsewhere = work.home is not None and work.entry is None
    return "fail" if choice == "rerun" and is_unknown_elsewhere else choice


def overlaid(store: Codec, params: Any, extra: Mapping[str, Any]) -> Any:
    """Return the encoded `params` with `extra` laid over them."""
    return store.dump({**(store.load(params) or {}), **extra}, "params")


def set_params(order: OrderWork, params: Any) -> None:
    if params is not order.params and params != order.params:
        order.params, order.params_from = params, None


def make_ready(tx: Transaction, work: Work) -> None:
    work.status, work.reason, work.ready_at, work.waits_for = READY, None, 0.0, None
    work.ready_since = tx.now
    tx.ledger.save(work)


def wake(tx: Transaction, work: Work) -> None:
    """End a delay whose time was found to have come, unless it has changed since."""
    if work.status is DELAYED or work.status is AWAITING:
        if work.ready_at <= tx.now:
            work.status, work.timed, work.reason, work.waits_for = READY, True, None, None
            work.ready_since = work.ready_at
        else:
            tx.then(tx.outside.look_by, work.ready_at)
        tx.ledger.save(work)


def hurry(tx: Transaction, work: Work) -> None:
    """Put first the work that a task waits for, or the worker that it frees would take another."""
    if not work.urgent and work.status not in FINISHED and work.owner in (None, tx.member):
        work.urgent = True
        tx.ledger.save(work)


def start_over(work: Work) -> None:
    """For a record that was set aside, and has lost its places meanwhile."""
    work.holds = ()
    if work.status in (RUNNING, BLOCKED, AWAITING):
        work.status, work.owner, work.waits_for = READY, None, None


def delay_for(tx: Transaction, work: Work, delay: float, reason: str) -> None:
    if delay > 0:
        delay_until(tx, work, tx.now + delay, reason, since=tx.now)
    else:
        make_ready(tx, work)


def delay_until(
    tx: Transaction, work: Work, until: float, reason: str | None, since: float | None = None
) -> None:
    work.status, work.ready_at, work.reason, work.delayed_at = DELAYED, until, reason, since
    tx.ledger.save(work)
    if until < inf:
        tx.then(tx.outside.look_by, until)


def block(tx: Transaction, work: Work, behind: str) -> None:
    work.status, work.waits_for = BLOCKED, behind
    tx.ledger.save(work)
    if not tx.is_serial:  # what it waits for may be ending just now
        tx.review(behind)


def count_start(tx: Transaction, work: Work, began: float) -> None:
    """Have its places in rates come free, each so long after the task was really called."""
    for need in work.holds:
        if need.per:
            tx.ledger.release(work, need, began + need.per)
            work.holds = tuple(it for it in work.holds if it is not need)


def release(tx: Transaction, work: Work, *, for_good: bool = False) -> None:
    """Give up the work's places, and its wait for other work. The caller sets its status."""
    if work.status is AWAITING:  # it will look again, and is not delayed until its time-out
        work.ready_at = 0.0
    held, work.holds, work.waits_for = work.holds, (), None
    for need in held:
        if not for_good and need.resource.startswith(ORDERS):
            work.holds += (need,)
        else:
            tx.ledger.release(work, need)


def to_repeat(work: Work, zone: tzinfo, is_durable: bool) -> dict[str, Any] | None:
    """Return what any process needs in order to run the work again, if it can."""
    given = {"params": work.params, "arguments": work.arguments, "metadata": work.metadata}
    given["date"] = day_of(work, zone)
    if work.queue != job_queue(work.name):
        if is_durable or work.plan is None:
            return given if work.entry else None  # whose declarers know the task
        given["plan"] = work.plan
    return {"again": work.name, **given}


def open_failure(tx: Transaction, work: Work, name: str, reason: str | None) -> None:
    """A later time of its entry makes up for it, unless it is work that has to be done."""
    key, entry = (
        (work.key, work.entry or work.fired_by) if type(work) is OrderWork else (None, work.entry)
    )
    until = work.due if key or work.origin in (ONCE, BACKFILL) else inf
    tx.ledger.open_failure(
        FailureRecord(work.id, name, entry, work.due, until, tx.now, reason, key)
    )


def record_without_attempt(
    tx: Transaction, work: Work, outcome: str, reason: str | None, started: float | None = None
) -> None:
    """Record what became of work that this process did not run."""
    run = RunRecord(
        work.id, work.entry, work.name, work.due, started, tx.now, work.attempt, outcome, reason
    )
    if isinstance(work, OrderWork):
        run = run._replace(order=(work.name, work.key, work.state), root=work.root or work.id)
    elif outcome != "skipped":
        run = run._replace(result=to_repeat(work, tx.catalog.zone, tx.is_durable))
    tx.ledger.record(run)


def record_not_run(tx: Transaction, run: RunRecord) -> None:
    tx.ledger.record(run)
    if tx.catalog.listeners:
        tx.then(tx.outside.skipped, run)


def drop(tx: Transaction, work: Work, outcome: str, reason: str) -> None:
    """End work, other than an order, that is not running here, and say why."""
    release(tx, work)
    record_without_attempt(
        tx, work, outcome, reason, work.started if outcome == "interrupted" else None
    )
    conclude(tx, work)
    tx.then(tx.outside.dropped, work.id, outcome, reason)


def conclude(tx: Transaction, work: Work) -> None:
    """Forget work, other than an order, that is over. Its history stays."""
    work.status = CANCELLED  # for a caller that still has it in hand
    tx.ledger.delete(work)
    if work.entry is not None:
        end_entry_run(tx, work, work.entry)


def end_entry_run(tx: Transaction, work: Work, entry: str) -> None:
    others = tx.ledger.active(entry)
    if work.origin is BACKFILL:
        tx.review(behind_backfill(entry))
    if work.follows and (state := tx.ledger.entry(entry)):
        timing.run_ended(tx, state)
    elif work.origin is not RECURRING and not others and retire_if_spent(tx, entry):
        return
    if others or not tx.is_serial:
        tx.review(behind_entry(entry))


def retire_if_spent(tx: Transaction, id: str) -> bool:
    """Remove a one-off entry that has fired, and say whether it was one. No run may be left."""
    state, entries = tx.ledger.entry(id), tx.catalog.entries
    if state is None or state.next_due is not None or type(state.trigger) is not At:
        return False
    # A collector would declare it again, so its state must go on saying that it has fired.
    if id in entries and entries[id].collected:
        return False
    tx.ledger.delete_entry(id)
    tx.effects.append((entries.pop, (id, None)))
    return True
