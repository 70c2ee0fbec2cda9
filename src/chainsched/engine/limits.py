"""Locks, instance limits and gates.

Work takes the places that it needs one at a time, in an order common to all, and waits in line
for each. A place that comes free is handed to the head of the line in the same transaction, so
there is no deadlock, and no newcomer can slip in.
"""

from collections.abc import Iterable

from chainsched.stores.base import Ledger
from chainsched.stores.records import BLOCKED, FINISHED, READY, Work
from chainsched.tasks.locks import Need

ORDERS = "orders:"
"""Begins the place that an order keeps in its chain from step to step."""

# Gates are marks in the store. Work that finds one closed waits for it by its key.
PAUSED = "paused"


def job_gate(label: str) -> str:
    return f"stopped\t{label}"


def node_gate(queue: str) -> str:
    return f"node\t{queue}"


def error_count(label: str) -> str:
    return f"errors\t{label}"


def entry_line(entry: str) -> str:
    return f"entry:{entry}"


def successor_line(work: int) -> str:
    return f"work:{work}"


def is_unfinished(tx: Ledger, id: int) -> bool:
    work = tx.work(id)
    return work is not None and work.status not in FINISHED


def acquire(tx: Ledger, work: Work, needs: Iterable[Need], *, queue_up: bool) -> bool:
    """Take every place that the work needs, or else leave it waiting and return False."""
    for need in needs:
        if work.holds and (need in work.holds or _holds_as_before(work, need)):
            continue
        if tx.first_waiting(need.resource) is None and need.fits(*tx.holders(need.resource)):
            tx.hold(work, need)
            work.holds += (need,)
            continue
        if queue_up:
            block(tx, work, need.resource, need)
        else:
            release(tx, work)
            tx.save(work)
        return False
    return True


def _holds_as_before(work: Work, need: Need) -> bool:
    """Whether it got the place under another limit, which has been changed since."""
    return any(held.resource == need.resource for held in work.holds)


def block(tx: Ledger, work: Work, resource: str, need: Need | None = None) -> None:
    work.status, work.waits_for, work.wants = BLOCKED, resource, need
    tx.save(work)


def unblock(tx: Ledger, work: Work) -> None:
    work.status, work.waits_for, work.wants = READY, None, None
    tx.save(work)


def release(tx: Ledger, work: Work, *, for_good: bool = False) -> None:
    """Give up what the work holds and its place in any line. The caller sets its status."""
    if work.status == BLOCKED:
        wanted = work.wants
        unblock(tx, work)
        if wanted is not None:
            _grant(tx, wanted.resource)
    held, work.holds = work.holds, ()
    for need in held:
        if not for_good and need.resource.startswith(ORDERS):
            work.holds += (need,)
        else:
            tx.release(work, need)
            _grant(tx, need.resource)


def open_gate(tx: Ledger, gate: str) -> None:
    tx.note("", gate, None)
    for work in tx.all_waiting(gate):
        unblock(tx, work)


def deal_again(tx: Ledger, tied_up: list[Work]) -> None:
    """Have all that waits for a lock, or holds one and has not begun, ask for it afresh."""
    for work in tied_up:
        if work.wants is not None:
            unblock(tx, work)
    for work in tied_up:
        if work.status == READY:
            release(tx, work)
            tx.save(work)


def reconsider(tx: Ledger) -> None:
    """Have all that waits for a place, or at a node, be examined again."""
    for work in tx.unfinished(status=BLOCKED):
        if work.wants is not None or work.waits_for == node_gate(work.queue):
            unblock(tx, work)


def free_orphans(tx: Ledger) -> None:
    """Let work go that waits for earlier work which is no longer there."""
    for work in tx.unfinished(status=BLOCKED):
        kind, _, name = (work.waits_for or "").partition(":")
        if (kind == "work" and not is_unfinished(tx, int(name))) or (
            kind == "entry" and tx.unfinished(entry=name, limit=1) == [work]
        ):
            unblock(tx, work)


def resume_job(tx: Ledger, label: str) -> None:
    if job_gate(label) in tx.marks:
        tx.note("", error_count(label), None)
        open_gate(tx, job_gate(label))


def _grant(tx: Ledger, resource: str) -> None:
    while (head := tx.first_waiting(resource)) and (need := head.wants):
        if not need.fits(*tx.holders(resource)):
            return
        tx.hold(head, need)
        head.holds += (need,)
        unblock(tx, head)
        if need.exclusive:
            return
