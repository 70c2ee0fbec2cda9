"""Forks and nested chains: an order that waits for orders of its own."""

from collections.abc import Sequence
from typing import Any

from chainsched.chains.chain import JobChain, Place
from chainsched.chains.nodes import Fork
from chainsched.model import orders, signals, works
from chainsched.model.records import CANCELLED, FAILED, ONCE, SUSPENDED, OrderWork
from chainsched.model.transaction import SLICE, Transaction
from chainsched.payloads import MAX_SIZE
from chainsched.tasks.errors import RunError

MAX_BRANCHES = 100_000
COPIED = 1000
"""Characters of parameters that each branch keeps for itself. More stay with its order."""


def advance(tx: Transaction, order: OrderWork, place: Place) -> None:
    """Start the next branches of an order that is at a fork, or join those that have ended."""
    if order.revives and orders.revive_branches(tx, order):
        return
    try:
        is_held = False
        if not order.branches or (order.unspawned and not order.is_cancelling):
            is_held = _spawn(tx, order, place)
        if order.unspawned and not order.is_cancelling:
            works.make_ready(tx, order)
        elif not orders.is_forked(tx, order):
            _join(tx, order, place)
        elif is_held or (order.branches > SLICE and tx.ledger.first_branch(order.id, SUSPENDED)):
            orders.suspend(tx, order, "one of its branches is suspended")
        else:
            orders.join(tx, order)
    except (ValueError, RunError) as error:  # a payload is unreadable, or too large
        orders.fail_at(tx, order, place, error, str(error)[: orders.MAX_REASON])


def _spawn(tx: Transaction, order: OrderWork, place: Place) -> bool:
    """Return whether one of the new branches is suspended as it arrives."""
    node, store, done = place.node, tx.store, order.branches - order.unspawned
    starts: Sequence[tuple[JobChain, Any]]
    if not isinstance(node, Fork):
        name = place.target if isinstance(place.target, str) else getattr(place.target, "name", "")
        total, starts = 1, [(tx.catalog.chain(name) or place.chain, order.payload)]
    elif node.each is None:
        total = len(place.branches)
        starts = [(chain, order.payload) for chain in place.branches[done : done + SLICE]]
    else:
        total = len(items := _items(node, store.load(order.payload)))
        order.over = [node.over]
        starts = [(place.branches[0], store.dump(item)) for item in items[done : done + SLICE]]
    order.branches = max(total, done)
    order.unspawned = order.branches - done - len(starts)
    order.fail_fast = isinstance(node, Fork) and node.on_failure == "cancel"
    is_large = isinstance(order.params, str) and len(order.params) > COPIED
    for number, (chain, payload) in enumerate(starts, done + 1):
        branch = OrderWork(
            store.new_id(),
            "",
            chain.name,
            order.due,
            ONCE,
            priority=order.priority - order.boost,
            params=order.params,
            params_from=(order.params_from or order.id) if is_large else None,
            timed=order.timed,
            urgent=order.urgent,
            zone=order.zone,
            metadata=order.metadata,
            date=order.date,
            heard=signals.heard_before(order),
            key=f"{order.key}/{number}" if isinstance(node, Fork) else order.key,
            added=tx.now,
            payload=payload,
            given=None if chain.is_branch else payload,
            file=order.file,
            steps_write=order.steps_write,
            title=order.title,
            parent=order.id,
            root=order.root or order.id,
        )
        orders.relocate(tx, branch, None)
    return any(chain.first.suspends for chain, _ in starts)


def _items(fork: Fork, payload: Any) -> Sequence[Any]:
    where = "the payload" if fork.over is None else f"payload[{fork.over!r}]"
    if fork.over is not None:
        payload = payload.get(fork.over) if isinstance(payload, dict) else None
    if not isinstance(payload, list | tuple):
        raise RunError(f'fork "{fork.state}" needs {where} to be a list, not {payload!r:.80}')
    if len(payload) > MAX_BRANCHES:
        raise RunError(f'fork "{fork.state}" has {len(payload):,} items, over {MAX_BRANCHES:,}')
    return payload


def _join(tx: Transaction, order: OrderWork, place: Place) -> None:
    node, store = place.node, tx.store
    for status in (FAILED, CANCELLED):
        if branch := tx.ledger.first_branch(order.id, status):
            number = branch.key.rpartition("/")[2]
            who = f"branch {number}" if isinstance(node, Fork) else f'chain "{branch.name}"'
            how = f"failed: {branch.error}" if status == FAILED else "was cancelled"
            raise orders.BranchFailed(f"{who} {how}")
    if not isinstance(node, Fork):
        [branch] = tx.ledger.branches(order.id)
        order.payload = branch.payload
        works.set_params(order, branch.params)
    else:
        payloads = tx.ledger.branch_payloads(order.id, MAX_SIZE) if order.branches else []
        if payloads is None:
            raise RunError(
                f'the results of fork "{node.state}" take more than {MAX_SIZE:,} characters, which '
                "is the limit; keep the data elsewhere and return its path or key"
            )
        results: Any = [store.load(payload) for payload in payloads]
        if node.into is not None:
            payload = {} if order.payload is None else store.load(order.payload)
            if not isinstance(payload, dict):
                raise RunError(f'fork "{node.state}" has into=, so the payload must be a dict')
            results = {**payload, node.into: results}
        order.payload = store.dump(results)
    orders.leave(tx, order, place, place.next_state)
