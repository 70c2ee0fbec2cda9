"""Why work waits, in words."""

from collections.abc import Collection
from math import inf
from typing import TYPE_CHECKING, Any

from chainsched._values import near_miss
from chainsched.chains.chain import queue_at
from chainsched.engine import limits
from chainsched.engine.catalog import LOCAL, job_queue
from chainsched.engine.members import (
    LABELS,
    OUTLINES,
    QUEUES,
    live_members,
    live_notes,
    shared,
    why_gone,
)
from chainsched.engine.views import show
from chainsched.stores.base import Ledger
from chainsched.stores.records import (
    BLOCKED,
    DELAYED,
    JOINING,
    READY,
    RUNNING,
    SUSPENDED,
    EntryState,
    OrderWork,
    Work,
)

if TYPE_CHECKING:
    from chainsched.engine.core import Engine

_LINES = {
    "lock": 'it waits for the lock "{}"',
    "instances": 'it waits because job "{}" is at its max_instances',
    "orders": 'it waits because chain "{}" is at its max_orders',
    "entry": 'it waits for an earlier run of entry "{}" to end',
    "work": "it waits for the order that it replaces to end",
    "suspects": "it has seen crashes, and waits to run apart from other work that has",
}


def of_work(engine: "Engine", tx: Ledger, work: Work) -> str:
    zone = work.zone or engine.catalog.zone
    if work.status == RUNNING:
        if why := gone_members(engine, tx).get(work.owner):
            return f"attempt {work.attempt} was cut off, and waits for a member to take over: {why}"
        where = f" in {work.owner}" if work.owner else ""
        return f"attempt {work.attempt} has run since {show(work.started or 0, zone)}{where}"
    if work.status == DELAYED:
        until = f" until {show(work.ready_at, zone)}" if work.ready_at < 2e11 else ""
        return f"it waits{until}" + (f": {work.reason}" if work.reason else "")
    if work.status == BLOCKED:
        return _of_line(tx, work.waits_for or "")
    if work.status == READY:
        return _of_ready(engine, tx, work)
    assert isinstance(work, OrderWork)
    if work.status == JOINING:
        return f"it waits for {work.remaining} of its {work.branches} branches"
    if work.status == SUSPENDED:
        return f"it is suspended: {work.reason}"
    return f"it {'was ' * (work.status == 'cancelled')}{work.status}" + (
        f": {work.error}" if work.status == "failed" else ""
    )


def is_running(engine: "Engine", tx: Ledger) -> bool:
    """Whether this process or any other does the store's work."""
    return engine.is_active or (engine.is_shared and bool(live_members(tx)))


def gone_members(engine: "Engine", tx: Ledger) -> dict[str | None, str]:
    """Return the members that have died and that nobody has taken over from, with the cause."""
    if not engine.is_shared:
        return {}
    whys = {it.id: why_gone(it, shared(tx).time()) for it in shared(tx).members()}
    return {id: why for id, why in whys.items() if why and id != engine.member}


def is_declared(engine: "Engine", tx: Ledger, state: EntryState) -> bool:
    """Whether a live member may declare the entry."""
    return bool(live_members(tx)) and not is_orphan(engine, tx, state)


def is_orphan(engine: "Engine", tx: Ledger, state: EntryState) -> bool:
    """Whether there are live members, and it is certain that none of them declares the entry."""
    if (
        not engine.is_shared
        or state.spec
        or (engine.is_active and state.id in engine.catalog.entries)
    ):
        return False
    # Each member declares all of its entries once it has started.
    declarer, when = state.declarer or (None, -inf if state.declared is None else inf)
    members = live_members(tx)
    return bool(members) and all(it.id != declarer and it.started > when for it in members)


def _of_line(tx: Ledger, line: str) -> str:
    kind, *names = line.split("\t")
    if line == limits.PAUSED:
        return "it waits because the scheduler is paused"
    if kind == "stopped":
        return f'it waits because job "{names[0]}" is stopped: {tx.marks.get(line)}'
    if kind == "node":
        return f'it waits because node "{names[-1]}" is stopped'
    kind, _, name = line.partition(":")
    return _LINES[kind].format(name)


def _of_ready(engine: "Engine", tx: Ledger, work: Work) -> str:
    if not work.queue.startswith(LOCAL) and work.queue not in (served := _served(engine, tx)):
        return f"it is parked: {_unserved(work.queue, served)}"
    if not is_running(engine, tx):
        return "it waits for the scheduler to be started"
    if engine.catalog.has_manual_service:
        return "it waits for a thread: the host lends one with run_pending()"
    return "it waits for a free worker"


def parked(engine: "Engine", tx: Ledger, is_active: bool) -> list[str]:
    """Describe the work that no live process knows how to run."""
    queues = [queue for queue in tx.ready_queues() if not queue.startswith(LOCAL)]
    names = shared(tx).stored_names() if engine.is_shared else ()
    served = _served(engine, tx, is_active) if queues or names else ()
    problems = [f"work is parked: {_unserved(q, served)}" for q in queues if q not in served]
    whys = filter(None, (_unknown(name, served) for name in names))
    return sorted([*problems, *(f"stored entries are parked: {why}" for why in whys)])


def unknown_name(engine: "Engine", tx: Ledger, name: str) -> str | None:
    return _unknown(name, _served(engine, tx))


def _unknown(name: str, served: Collection[str]) -> str | None:
    is_known = job_queue(name) in served or queue_at(name, None) in served
    return None if is_known else f'no live process has registered "{name}"'


def check_state(engine: "Engine", tx: Ledger, chain: str, state: str) -> None:
    """Refuse a state that is in no known version of the chain."""
    served = {*_served(engine, tx), *engine.catalog.plans}
    entrance = queue_at(chain, None)
    if entrance in served and queue_at(chain, state) not in served:
        states = [queue.removeprefix(entrance) for queue in served if queue.startswith(entrance)]
        raise ValueError(f'chain "{chain}" has no state "{state}"{near_miss(state, states)}')


def outlines(engine: "Engine") -> dict[str, dict[str, Any]]:
    with engine.reading() as tx:
        theirs = {k: v for chains in tx.notes(OUTLINES).values() for k, v in chains.items()}
    return theirs | {name: chain.outline() for name, chain in engine.catalog.chains().items()}


def label_of(engine: "Engine", tx: Ledger, name: str) -> str:
    """Return a job's label, asking the other members if this process does not know the name."""
    if name in engine.catalog.named:
        return engine.catalog.label_of(name)
    theirs = (labels[name] for labels in tx.notes(LABELS).values() if name in labels)
    return str(next(theirs, name))


def _served(engine: "Engine", tx: Ledger, was_active: bool = False) -> Collection[str]:
    if not engine.is_shared:
        return engine.catalog.plans
    served = {queue for queues in live_notes(engine, tx, QUEUES).values() for queue in queues}
    return served.union(engine.catalog.plans) if was_active or engine.is_active else served


def _unserved(queue: str, served: Collection[str]) -> str:
    kind, name, *state = queue.split("\t")
    if state and queue_at(name, None) in served:
        return f'chain "{name}" has no state "{state[0]}" now; move its orders to one that it has'
    return f'no live process has registered the {kind} "{name}"'
