"""What an operator can do to work, wherever it is in its life."""

from datetime import datetime
from typing import Any

from chainsched._values import timestamp
from chainsched.engine import flow, limits, works
from chainsched.engine.turn import Turn
from chainsched.stores.records import (
    CANCELLED,
    DELAYED,
    FAILED,
    FINISHED,
    JOINING,
    RUNNING,
    SUSPENDED,
    WAITING,
    OrderWork,
    Work,
)
from chainsched.tasks.executor import Stop

STOP = "stop: "
"""Begins the request that ends a run, and is followed by the reason."""
BY_REQUEST = "it was stopped by request"
LAST = "last"
"""The request that lets an attempt end as it will, but allows no retry."""


def stop(turn: Turn, work: Work, reason: str) -> None:
    if isinstance(work, OrderWork):
        flow.cancel(turn, work)
    elif work.status == RUNNING:
        work.request = STOP + reason
        turn.tx.save(work)
        turn.then(turn.engine.runs.interrupt, work.id, Stop(reason))
    else:
        works.drop(turn, work, "stopped", reason)


def suspend(turn: Turn, order: OrderWork) -> None:
    if order.status in FINISHED or order.request == "cancel":
        return
    if order.status == RUNNING or order.move_to is not None:
        order.request = "suspend"
        turn.tx.save(order)
        return
    if order.status != SUSPENDED:
        flow.suspend(turn, order, "by request")
    for branch in turn.tx.branches(order.id):
        suspend(turn, branch)


def resume(turn: Turn, order: OrderWork) -> None:
    """Undo a suspension of the order, of its branches, and of the orders that wait for it."""
    _resume_down(turn, order)
    outer = flow.parent_of(turn, order)
    while outer is not None and outer.status == SUSPENDED:
        if any(branch.status == SUSPENDED for branch in turn.tx.branches(outer.id)):
            return
        _wake(turn, outer)
        outer = flow.parent_of(turn, outer)


def _resume_down(turn: Turn, order: OrderWork) -> None:
    if order.request == "suspend":
        order.request = None
        turn.tx.save(order)
    if order.status == SUSPENDED:
        order.error, order.crashes = flow.detour_error(order), 0
        if not (order.join_failed and flow.revive_branches(turn, order)):
            _wake(turn, order)
    for branch in turn.tx.branches(order.id) if order.remaining else ():
        _resume_down(turn, branch)


def _wake(turn: Turn, order: OrderWork) -> None:
    if order.remaining:
        order.status, order.reason = JOINING, None
        turn.tx.save(order)
    elif order.ready_at > turn.now:
        works.delay_until(turn, order, order.ready_at, None, order.delayed_at)
    else:
        works.make_ready(turn, order)


def move(turn: Turn, order: OrderWork, state: str) -> None:
    """A running step ends first; branches are cancelled first; a suspended order stays so."""
    if order.status in FINISHED:
        _refuse_branch(order)
        order.detour = None
        flow.reopen(order)
    if order.status == SUSPENDED:
        order.request, order.error = "suspend", flow.detour_error(order)
    order.move_to, order.forgiven = state, order.moves
    order.moves += 1
    if order.status == RUNNING:
        turn.tx.save(order)
    elif order.remaining:
        flow.cancel_branches(turn, order)
    else:
        limits.release(turn.tx, order)
        works.make_ready(turn, order)
        flow.obey_requests(turn, order)


def retry(turn: Turn, order: OrderWork) -> None:
    """Run a failed or cancelled order on; one that is suspended or delayed goes on at once."""
    if order.status in (FAILED, CANCELLED):
        _refuse_branch(order)
        if order.reached_end and not order.detour:
            raise ValueError(
                f'order "{order.key}" was sent to "{order.state}" with no step failing, so there '
                "is none to retry; move it to the state that it should go on from"
            )
        flow.retry(turn, order)
    elif order.status in FINISHED:
        raise ValueError(f'order "{order.key}" has succeeded; move it to run a step again')
    elif order.status != RUNNING:
        _hurry(turn, order)
        resume(turn, order)


def _hurry(turn: Turn, order: OrderWork) -> None:
    if order.status == DELAYED:
        works.make_ready(turn, order)
    elif order.status == SUSPENDED:
        order.ready_at = 0.0
    for branch in turn.tx.branches(order.id) if order.remaining else ():
        _hurry(turn, branch)


def update(
    turn: Turn, order: OrderWork, priority: int | None, at: datetime | None, params: dict[str, Any]
) -> None:
    if order.status not in (*WAITING, SUSPENDED) or order.remaining:
        raise ValueError(f'order "{order.key}" can be changed only while it waits or is suspended')
    until = None if at is None else timestamp(at, turn.engine.catalog.zone)
    if params:
        order.params = works.overlaid(turn.engine.store, order.params, params)
    if priority is not None:
        order.priority = priority + order.boost
    if until is not None and order.status != SUSPENDED:
        limits.release(turn.tx, order)
        works.delay_until(turn, order, until, "its start time")
    else:
        order.ready_at = order.ready_at if until is None else until
        turn.tx.save(order)


def _refuse_branch(order: OrderWork) -> None:
    if order.parent is not None:
        raise ValueError(f'branch "{order.key}" has ended; retry or move the order that it is in')
