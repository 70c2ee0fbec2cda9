"""Signals. The outermost order keeps them, and no way through it hears one twice."""

from typing import Any

from chainsched.model import orders, works
from chainsched.model.records import AWAITING, FINISHED, OrderWork
from chainsched.model.transaction import Transaction
from chainsched.payloads import MAX_SIZE

MAX_SIGNALS = 1000
MAX_DATA = 100_000
"""Characters of JSON in one signal."""
INHERITED = -1


def add(tx: Transaction, order: OrderWork, name: str, id: str | None, data: Any) -> bool:
    """Return whether it is new. `data` is encoded."""
    root = orders.root_of(tx, order)
    signals, who = root.signals or [], f'order "{root.key}" of chain "{root.name}"'
    if any((its_name, its_id) == (name, id) for its_name, its_id, _ in signals):
        return False
    if root.status in FINISHED:
        ended = "was cancelled" if root.status == "cancelled" else f"has {root.status}"
        raise ValueError(f'{who} {ended}, so the signal "{name}" comes too late')
    size, kept = _size(data), sum(_size(its_data) for _, _, its_data in signals)
    if size > MAX_DATA:
        raise ValueError(
            f'the data of signal "{name}" takes {size:,} characters as JSON, and the limit is '
            f"{MAX_DATA:,}; keep it elsewhere and pass its key"
        )
    if len(signals) >= MAX_SIGNALS or size + kept > MAX_SIZE:
        raise ValueError(
            f"{who} has {len(signals):,} signals with {kept:,} characters of data, and the limits "
            f"are {MAX_SIGNALS:,} and {MAX_SIZE:,}"
        )
    root.signals = [*signals, [name, id, data]]
    tx.ledger.save(root)
    look_again(tx, root)
    return True


def _size(data: Any) -> int:
    return len(data) if isinstance(data, str) else 0


def look_again(tx: Transaction, order: OrderWork) -> None:
    if order.status is AWAITING:
        works.make_ready(tx, order)
    elif not order.is_cancelling and orders.is_forked(tx, order):
        orders.spread(tx, order, order.spreading[0] if order.spreading else "look")


def find(root: OrderWork, order: OrderWork, name: str | None) -> int | None:
    """Return the number of the first signal of that name that the order has not heard."""
    heard = _numbers(order)
    named = (number for number, (its, _, _) in enumerate(root.signals or ()) if its == name)
    return next((number for number in named if number not in heard), None)


def unheard(root: OrderWork, order: OrderWork) -> set[str]:
    heard = _numbers(order)
    return {name for number, (name, _, _) in enumerate(root.signals or ()) if number not in heard}


def data_of(root: OrderWork, number: int) -> Any:
    return (root.signals or [])[number][2]


def hear(tx: Transaction, order: OrderWork, number: int) -> None:
    """The orders that it is a branch of note it too, for whatever comes after their forks."""
    if order.signals is not None:  # no branch will need the data
        order.signals = [
            [name, id, None if its == number else data]
            for its, (name, id, data) in enumerate(order.signals)
        ]
    hearer: OrderWork | None = order
    while hearer is not None and number not in _numbers(hearer):
        hearer.heard = [*(hearer.heard or ()), [number, hearer.moves]]
        tx.ledger.save(hearer)
        hearer = orders.parent_of(tx, hearer)


def heard_before(order: OrderWork) -> list[list[int]] | None:
    """Return `heard` for a new branch, which may hear what its siblings have."""
    return [[it, INHERITED] for it, moves in order.heard or () if moves < order.moves] or None


def forget_heard(order: OrderWork) -> None:
    """Have what it has used up count as new, if it is sent again."""
    heard = _numbers(order)
    order.signals = [it for n, it in enumerate(order.signals or ()) if n not in heard] or None
    order.heard = [[it, moves] for it, moves in order.heard or () if moves == INHERITED] or None


def _numbers(order: OrderWork) -> set[int]:
    return {number for number, _ in order.heard or ()}
