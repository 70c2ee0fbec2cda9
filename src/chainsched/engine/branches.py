"""Forks and nested chains: an order that waits for orders of its own."""

from collections.abc import Sequence
from typing import Any

from chainsched.chains.chain import JobChain, Place
from chainsched.chains.nodes import Fork
from chainsched.engine import flow
from chainsched.engine.turn import Turn
from chainsched.stores.records import CANCELLED, FAILED, JOINING, ONCE, OrderWork
from chainsched.tasks.errors import RunError

MAX_BRANCHES = 100_000


def advance(turn: Turn, order: OrderWork, place: Place) -> None:
    """Start the branches of an order that has just arrived, or join those that have ended."""
    try:
        if order.branches or not _split(turn, order, place):
            _join(turn, order, place)
    except (ValueError, RunError) as error:  # a payload is unreadable, or too large
        flow.fail_at(turn, order, place, error, str(error)[: flow.MAX_REASON])


def _split(turn: Turn, order: OrderWork, place: Place) -> bool:
    node, catalog, store = place.node, turn.engine.catalog, turn.engine.store
    starts: Sequence[tuple[JobChain, Any]]
    if not isinstance(node, Fork):
        name = place.target if isinstance(place.target, str) else getattr(place.target, "name", "")
        starts = [(catalog.chain(name) or place.chain, order.payload)]
    elif node.each is None:
        starts = [(chain, order.payload) for chain in place.branches]
    else:
        items = _items(node, store.load(order.payload))
        starts = [(place.branches[0], store.dump(item)) for item in items]
    if not starts:
        return False
    order.status = JOINING
    order.branches = order.remaining = len(starts)
    order.fail_fast = isinstance(node, Fork) and node.on_failure == "cancel"
    turn.tx.save(order)
    for number, (chain, payload) in enumerate(starts, 1):
        branch = OrderWork(
            store.new_id(),
            "",
            chain.name,
            order.due,
            ONCE,
            priority=order.priority - order.boost,
            params=order.params,
            timed=order.timed,
            zone=order.zone,
            key=f"{order.key}/{number}" if isinstance(node, Fork) else order.key,
            added=turn.now,
            payload=payload,
            given=None if chain.is_branch else payload,
            file=order.file,
            steps_write=order.steps_write,
            title=order.title,
            parent=order.id,
            root=order.root or order.id,
        )
        flow.relocate(turn, branch, None)
    return True


def _items(fork: Fork, payload: Any) -> Sequence[Any]:
    where = "the payload" if fork.over is None else f"payload[{fork.over!r}]"
    if fork.over is not None:
        payload = payload.get(fork.over) if isinstance(payload, dict) else None
    if not isinstance(payload, list | tuple):
        raise RunError(f'fork "{fork.state}" needs {where} to be a list, not {payload!r:.80}')
    if len(payload) > MAX_BRANCHES:
        raise RunError(f'fork "{fork.state}" has {len(payload):,} items, over {MAX_BRANCHES:,}')
    return payload


def _join(turn: Turn, order: OrderWork, place: Place) -> None:
    node, store = place.node, turn.engine.store
    branches = turn.tx.branches(order.id)
    for status in (FAILED, CANCELLED):
        for number, branch in enumerate(branches, 1):
            if branch.status == status:
                who = f"branch {number}" if isinstance(node, Fork) else f'chain "{branch.name}"'
                how = f"failed: {branch.error}" if status == FAILED else "was cancelled"
                raise flow.BranchFailed(f"{who} {how}")
    if not isinstance(node, Fork):
        order.payload, order.params = branches[0].payload, branches[0].params
    else:
        results: Any = [store.load(branch.payload) for branch in branches]
        if node.into is not None:
            payload = {} if order.payload is None else store.load(order.payload)
            if not isinstance(payload, dict):
                raise RunError(f'fork "{node.state}" has into=, so the payload must be a dict')
            results = {**payload, node.into: results}
        order.payload = store.dump(results)
    flow.leave(turn, order, place, place.next_state)
