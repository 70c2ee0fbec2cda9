"""What an operator can do to work, wherever it is in its life."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from chainsched._values import timestamp
from chainsched.model import keys, orders, signals, works
from chainsched.model.records import (
    AWAITING,
    CANCELLED,
    DELAYED,
    FAILED,
    FINISHED,
    READY,
    RUNNING,
    SUSPENDED,
    WAITING,
    OrderWork,
    Work,
)
from chainsched.model.transaction import Transaction
from chainsched.tasks.executor import Stop

STOP = "stop: "
"""Begins the request that ends a run, and is followed by the reason."""
BY_REQUEST = "it was stopped by request"
LAST = "last"
"""The request that lets an attempt end as it will, but allows no retry."""


def stop(tx: Transaction, work: Work, reason: str) -> None:
    if isinstance(work, OrderWork):
        orders.cancel(tx, work)
    elif work.status == RUNNING:
        work.request = STOP + reason
        tx.ledger.save(work)
        tx.then(tx.outside.interrupt, work.id, Stop(reason))
    else:
        works.drop(tx, work, "stopped", reason)


def changes(
    tx: Transaction, order: OrderWork, change: Callable[[Transaction, OrderWork], None]
) -> bool:
    """Make the change, and say whether it was one."""

    def standing() -> tuple[Any, ...]:
        # To have a `Wait` looked at again changes nothing.
        is_waiting = order.status is AWAITING or (order.status is READY and order.wait is not None)
        times = None if is_waiting else (order.status, max(order.ready_at, tx.now))
        return times, order.params, order.priority, order.request, order.move_to, order.moves

    before = standing()
    change(tx, order)
    tx.stir()
    return before != standing()


def suspend(tx: Transaction, order: OrderWork) -> None:
    if order.status in FINISHED or order.request == "cancel":
        return
    if order.status == RUNNING or order.move_to is not None:
        order.request = "suspend"
        tx.ledger.save(order)
        return
    if order.status != SUSPENDED:
        orders.suspend(tx, order, "by request")
    if orders.is_forked(tx, order) and not order.is_cancelling:
        orders.spread(tx, order, "suspend")


def resume(tx: Transaction, order: OrderWork, *, at_once: bool = False) -> None:
    """Undo a suspension of the order, of its branches, and of the orders that wait for it."""
    resume_down(tx, order, at_once)
    outer = orders.parent_of(tx, order)
    while outer is not None and outer.status == SUSPENDED:
        if tx.ledger.first_branch(outer.id, SUSPENDED):
            return
        _wake(tx, outer)
        outer = orders.parent_of(tx, outer)


def resume_down(tx: Transaction, order: OrderWork, at_once: bool = False) -> None:
    if order.status is AWAITING or (at_once and order.status is DELAYED):
        works.make_ready(tx, order)
    if order.request == "suspend":
        order.request = None
        tx.ledger.save(order)
    if order.status is SUSPENDED:
        order.error, order.crashes = orders.detour_error(order), 0
        order.ready_at = 0.0 if at_once else order.ready_at
        if order.join_failed and orders.revive_branches(tx, order):
            return
        _wake(tx, order)
    if orders.is_forked(tx, order) and not order.is_cancelling:
        orders.spread(tx, order, "hurry" if at_once else "resume")


def _wake(tx: Transaction, order: OrderWork) -> None:
    if orders.is_forked(tx, order):
        orders.join(tx, order)
    elif order.ready_at > tx.now:
        works.delay_until(tx, order, order.ready_at, None, order.delayed_at)
    else:
        works.make_ready(tx, order)


def check_move(order: OrderWork) -> None:
    if order.status in FINISHED:
        _refuse_branch(order)


def move(tx: Transaction, order: OrderWork, state: str) -> None:
    """A running step ends first; branches are cancelled first; a suspended order stays so."""
    check_move(order)
    if order.status in FINISHED:
        order.detour = None
        orders.drop_shelved(tx, order)
        orders.reopen(tx, order)
    if order.status == SUSPENDED:
        order.request, order.error = "suspend", orders.detour_error(order)
    order.move_to, order.forgiven = state, order.moves
    order.moves += 1
    signals.forget_heard(order)
    if order.status == RUNNING:
        tx.ledger.save(order)
    elif orders.is_forked(tx, order):
        orders.cancel_branches(tx, order)
    else:
        works.release(tx, order)
        works.make_ready(tx, order)
        orders.obey_requests(tx, order)


def retry(tx: Transaction, order: OrderWork) -> None:
    """Run a failed or cancelled order on; one that is suspended or delayed goes on at once."""
    if order.status in (FAILED, CANCELLED):
        _refuse_branch(order)
        if order.reached_end and not order.detour:
            raise ValueError(
                f'order "{order.key}" was sent to "{order.state}" with no step failing, so there '
                "is none to retry; move it to the state that it should go on from"
            )
        orders.retry(tx, order)
    elif order.status in FINISHED:
        raise ValueError(f'order "{order.key}" has succeeded; move it to run a step again')
    elif order.status != RUNNING:
        resume(tx, order, at_once=True)


def update(
    tx: Transaction,
    order: OrderWork,
    priority: int | None,
    at: datetime | None,
    params: dict[str, Any],
) -> None:
    if order.status not in (*WAITING, SUSPENDED) or orders.is_forked(tx, order):
        raise ValueError(f'order "{order.key}" can be changed only while it waits or is suspended')
    until = None if at is None else timestamp(at, tx.catalog.zone)
    if params:
        works.set_params(order, works.overlaid(tx.store, order.params, params))
        order.keys = keys.keys_of(tx.catalog, order, tx.catalog.plans.get(order.queue))
        signals.look_again(tx, order)
    if priority is not None:
        order.priority = priority + order.boost
    if until is not None and order.status != SUSPENDED:
        works.release(tx, order)
        works.delay_until(tx, order, until, "its start time")
    else:
        order.ready_at = order.ready_at if until is None else until
        tx.ledger.save(order)


def _refuse_branch(order: OrderWork) -> None:
    if order.parent is not None:
        raise ValueError(f'branch "{order.key}" has ended; retry or move the order that it is in')


def ask(tx: Transaction, work: Work, action: str) -> None:
    """Ask the member that runs the work to "pause", "resume" or "stop" it."""
    if action != "stop":
        work.paused = action == "pause"
    elif work.request != "cancel":
        work.request = STOP + BY_REQUEST
    tx.ledger.save(work)
