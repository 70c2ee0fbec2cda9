"""Deciding, inside the claiming transaction, whether ready work may start now."""

from functools import lru_cache
from math import inf
from typing import TYPE_CHECKING

from chainsched.chains.nodes import End
from chainsched.engine import branches, flow, limits, works
from chainsched.engine.plans import Plan
from chainsched.engine.turn import Turn
from chainsched.stores.records import LAUNCH, RECURRING, WINDOW_CLOSED, OrderWork, RunRecord, Work
from chainsched.tasks.job import Job
from chainsched.tasks.locks import Need

if TYPE_CHECKING:
    from chainsched.triggers.holidays import Holidays
    from chainsched.triggers.window import Window

SUSPECT_AFTER = 2
SUSPECT = Need("suspects", None, True)
"""Work that has seen two crashes runs with no other such work, so that the culprit shows."""


def admit(turn: Turn, work: Work, plan: Plan, *, queue_up: bool = True) -> bool:
    """Say whether the work may start. If not, it has been put wherever it now belongs."""
    job, tx = plan.job, turn.tx
    if tx.marks and (gate := _closed_gate(turn, work, job)):
        limits.release(tx, work)
        limits.block(tx, work, gate)
        return False
    if type(work) is OrderWork and not _at_a_step(turn, work, plan, queue_up):
        return False
    assert job is not None
    if job.window is not None and not work.forced and not _in_window(turn, work, job):
        return False
    needs = job.needs if work.crashes < SUSPECT_AFTER else (*job.needs, SUSPECT)
    return not needs or limits.acquire(tx, work, needs, queue_up=queue_up)


def _closed_gate(turn: Turn, work: Work, job: Job | None) -> str | None:
    marks = turn.tx.marks
    if limits.PAUSED in marks and work.origin != LAUNCH:
        return limits.PAUSED
    node = limits.node_gate(work.queue)
    if node in marks:
        return node if marks[node] == "stop" else None
    if job is not None and not work.forced and limits.job_gate(job.label) in marks:
        return limits.job_gate(job.label)
    return None


def _at_a_step(turn: Turn, order: OrderWork, plan: Plan, queue_up: bool) -> bool:
    """Take an order past a place that needs no worker, or say that its place needs one."""
    place, tx = plan.place, turn.tx
    if order.after is not None or order.is_queued:
        if line := _line_behind_others(turn, order):
            limits.release(tx, order, for_good=True)
            limits.block(tx, order, line)
            return False
        order.after, order.is_queued = None, False
    if place is None:
        flow.relocate(turn, order, order.state)
        return False
    if order.file is not None and order.root is not None:
        order.file = flow.root_of(turn, order).file
    need = place.chain.need
    if need is not None and not limits.acquire(tx, order, (need,), queue_up=queue_up):
        return False
    if tx.marks and not order.branches and tx.marks.get(limits.node_gate(order.queue)) == "skip":
        limits.release(tx, order)
        works.record_without_attempt(turn, order, "skipped", "the node is set to be skipped")
        flow.leave(turn, order, place, place.next_state)
    elif plan.job is not None:
        return True
    elif isinstance(place.node, End):
        flow.end_at(turn, order, place)
    else:
        branches.advance(turn, order, place)
    return False


def _line_behind_others(turn: Turn, order: OrderWork) -> str | None:
    """Asked each time, because steering an order takes it out of whatever line it is in."""
    if order.after is not None and limits.is_unfinished(turn.tx, order.after):
        return limits.successor_line(order.after)
    if order.entry is not None and turn.tx.unfinished(entry=order.entry, limit=1) != [order]:
        return limits.entry_line(order.entry)
    return None


def window_span(turn: Turn, work: Work, job: Job) -> tuple[float, float]:
    assert job.window is not None
    catalog = turn.engine.catalog
    window = job.window if catalog.holidays is None else _observing(job.window, catalog.holidays)
    return window.span(turn.now, work.zone or catalog.zone) or (inf, inf)


@lru_cache(maxsize=1024)
def _observing(window: "Window", holidays: "Holidays") -> "Window":
    return window.observing(holidays)


def _in_window(turn: Turn, work: Work, job: Job) -> bool:
    assert job.window is not None
    try:
        opens, _ = window_span(turn, work, job)
    except Exception as error:  # it reads the user's container of holidays
        turn.then(turn.engine.events.report_soon, error, f'the window of job "{job.label}" failed')
        opens = turn.now + 60
    if opens <= turn.now:
        return True
    limits.release(turn.tx, work)
    reason = f"{WINDOW_CLOSED} ({job.window.describe()})"
    if work.origin == RECURRING and not work.claims and type(work) is Work:
        run = RunRecord(work.id, work.entry, work.name, work.due, None, turn.now, 0, "skipped")
        works.record_not_run(turn, run._replace(reason=reason))
        works.conclude(turn, work)
    else:
        works.delay_until(turn, work, opens, reason)
    return False
