"""The steps of a piece of work's life that runs and orders have in common."""

from collections.abc import Mapping
from math import inf
from typing import TYPE_CHECKING, Any

from chainsched.engine import limits, timing
from chainsched.engine.catalog import LOCAL
from chainsched.engine.turn import Turn
from chainsched.engine.views import Run
from chainsched.stores.base import Store
from chainsched.stores.records import (
    CANCELLED,
    DELAYED,
    LAUNCH,
    ONCE,
    READY,
    RECURRING,
    WINDOW_CLOSED,
    OrderWork,
    RunRecord,
    Work,
)
from chainsched.triggers.simple import At

if TYPE_CHECKING:
    from chainsched.engine.core import Engine


def is_owed(engine: "Engine", work: Work) -> bool:
    """Whether no later time takes the work's place, so that it must be made up if it is cut off."""
    if work.origin == ONCE or type(work) is OrderWork:
        return True
    return work.origin == LAUNCH and engine.is_shared and not work.queue.startswith(LOCAL)


def on_interrupt(engine: "Engine", work: Work) -> str:
    """Say what becomes of work that a shutdown or a crash cuts off: "rerun", "fail" or "ignore"."""
    choice = work.on_interrupt or ("rerun" if is_owed(engine, work) else "fail")
    is_known_only_here = engine.is_shared and work.entry is None and work.queue.startswith(LOCAL)
    return "fail" if choice == "rerun" and is_known_only_here else choice


def overlaid(store: Store, params: Any, extra: Mapping[str, Any]) -> Any:
    """Return the encoded `params` with `extra` laid over them."""
    return store.dump({**(store.load(params) or {}), **extra}, "params")


def make_ready(turn: Turn, work: Work) -> None:
    work.status, work.reason, work.ready_at = READY, None, 0.0
    turn.tx.save(work)


def reopen_windows(turn: Turn) -> None:
    """Have what waits for a window be examined again: its job may now have another."""
    for work in turn.tx.all_waiting(WINDOW_CLOSED):
        make_ready(turn, work)


def delay_for(turn: Turn, work: Work, delay: float, reason: str) -> None:
    if delay > 0:
        delay_until(turn, work, turn.now + delay, reason, since=turn.now)
    else:
        make_ready(turn, work)


def delay_until(
    turn: Turn, work: Work, until: float, reason: str | None, since: float | None = None
) -> None:
    work.status, work.ready_at, work.reason, work.delayed_at = DELAYED, until, reason, since
    turn.tx.save(work)
    if until < inf:
        turn.then(turn.engine.look_by, until)


def record_without_attempt(
    turn: Turn, work: Work, outcome: str, reason: str, started: float | None = None
) -> None:
    """Record what became of work that this process did not run."""
    run = RunRecord(
        work.id, work.entry, work.name, work.due, started, turn.now, work.attempt, outcome, reason
    )
    if isinstance(work, OrderWork):
        order = (work.name, work.key, work.state)
        run = run._replace(order=order, root=work.root or work.id)
    turn.tx.record(run)


def record_not_run(turn: Turn, run: RunRecord) -> None:
    turn.tx.record(run)
    if turn.engine.catalog.listeners:
        turn.tell(
            run.work if run.attempt else run.entry,
            "task_skipped",
            Run.of(run, turn.engine.catalog.zone),
        )


def drop(turn: Turn, work: Work, outcome: str, reason: str) -> None:
    """End work, other than an order, that is not running here, and say why."""
    limits.release(turn.tx, work)
    started = work.started if outcome == "interrupted" else None
    record_without_attempt(turn, work, outcome, reason, started)
    conclude(turn, work)
    turn.then(turn.engine.runs.end_handle, work.id, outcome, reason)


def conclude(turn: Turn, work: Work) -> None:
    """Forget work, other than an order, that is over. Its history stays."""
    work.status = CANCELLED  # for a caller that still has it in hand
    turn.tx.delete(work)
    if work.entry is not None:
        end_entry_run(turn, work, work.entry)


def end_entry_run(turn: Turn, work: Work, entry: str) -> None:
    tx = turn.tx
    if others := tx.active(entry):
        [oldest] = tx.unfinished(entry=entry, limit=1)
        if oldest.waits_for == limits.entry_line(entry):
            limits.unblock(tx, oldest)
    if work.follows and (state := tx.entry(entry)):
        timing.run_ended(turn, state)
    elif work.origin != RECURRING and not others:
        retire_if_spent(turn, entry)


def retire_if_spent(turn: Turn, id: str) -> None:
    """Remove a one-off entry that has fired. None of its runs may be left."""
    state = turn.tx.entry(id)
    if state is None or state.next_due is not None or type(state.trigger) is not At:
        return
    entries = turn.engine.catalog.entries
    # A collector would declare it again, so its state must go on saying that it has fired.
    if not (id in entries and entries[id].collected):
        turn.tx.delete_entry(id)
        turn.effects.append((entries.pop, (id, None)))
