"""Seeing whether work that waits for other work can go on.

A review looks at how things stand, not at what has just happened. So it does no harm to repeat one,
and one that a crash has lost is made up for by `loose_ends`.
"""

from collections.abc import Callable, Collection
from functools import partial

from chainsched.model import backfills, orders, signals, steering, waits, works
from chainsched.model.records import CANCELLED, FAILED, FINISHED, JOINING, OrderWork
from chainsched.model.transaction import SLICE, Transaction

_ORDER = works.ORDER.removesuffix(":")


def _revive(tx: Transaction, branch: OrderWork) -> None:
    (orders.retry if branch.status in (FAILED, CANCELLED) else steering.resume_down)(tx, branch)


ACTIONS: dict[str, Callable[[Transaction, OrderWork], None]] = {
    "cancel": orders.cancel,
    "suspend": steering.suspend,
    "resume": steering.resume_down,
    "hurry": partial(steering.resume_down, at_once=True),
    "revive": _revive,
    "look": signals.look_again,
}


def carry_out(tx: Transaction, given: Collection[str]) -> None:
    """Do these reviews, the transaction's own, and those that they lead to.

    Leave in `tx.later` those that another transaction is to do.
    """
    while names := {**dict.fromkeys(given), **(tx.reviews or {})}:
        if not tx.is_serial and tx.reviews:
            tx.later += tuple(tx.reviews)
        given, tx.reviews = (), None
        reviews = [name.partition(":")[::2] for name in names]
        tx.ledger.expect(
            entries=[name for kind, name in reviews if kind == "entry"],
            forks=[int(name) for kind, name in reviews if kind == "fork"],
            orders=[name.partition("\t")[::2] for kind, name in reviews if kind == _ORDER],
            lines=[name for name in names if name.startswith(works.OUTSIDE)],
        )
        for kind, name in reviews:
            _REVIEWS[kind](tx, name)


def _entry(tx: Transaction, entry: str) -> None:
    for oldest in tx.ledger.unfinished(entry, 1):
        if oldest.waits_for == works.behind_entry(entry):
            works.make_ready(tx, oldest)
            tx.stir()
    if not tx.ledger.active(entry):
        works.retire_if_spent(tx, entry)


def _replaced(tx: Transaction, id: str) -> None:
    if not is_unfinished(tx, int(id)):
        for successor in tx.ledger.waiting_for(works.behind_work(int(id)), SLICE):
            works.make_ready(tx, successor)
            tx.stir()


def _fork(tx: Transaction, id: str) -> None:
    order = tx.ledger.work(int(id))
    if not isinstance(order, OrderWork):
        return
    if order.spreading and tx.slices:  # it has done its share
        tx.later += (works.behind_fork(order.id),)
    elif order.spreading:
        action, after = order.spreading
        branches = tx.ledger.branches(order.id, after, SLICE)
        order.spreading = [action, branches[-1].id] if len(branches) == SLICE else None
        tx.ledger.save(order)
        tx.slices += bool(order.spreading)
        tx.later += (works.behind_fork(order.id),) * bool(order.spreading)
        for branch in branches:
            ACTIONS[action](tx, branch)
        tx.stir()
    if order.status is JOINING and not orders.is_forked(tx, order):
        # Whoever claims it does the join: this process may not know the outer chain.
        works.make_ready(tx, order)
        orders.obey_requests(tx, order)
        tx.stir()


def is_unfinished(tx: Transaction, id: int) -> bool:
    work = tx.ledger.work(id)
    return work is not None and work.status not in FINISHED


_REVIEWS: dict[str, Callable[[Transaction, str], None]] = {
    "entry": _entry,
    "work": _replaced,
    "fork": _fork,
    "backfill": backfills.go_on,
    _ORDER: waits.order_succeeded,
}
