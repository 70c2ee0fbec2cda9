"""What becomes of claimed work that cannot simply be run: it is passed on, or put back."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from math import inf
from typing import TYPE_CHECKING, Any

from chainsched.chains.chain import Place
from chainsched.chains.nodes import End
from chainsched.chains.wait import Wait
from chainsched.model import adding, forks, keys, orders, reviews, steering, switches, waits, works
from chainsched.model.definitions import LOCAL, Definitions, Plan
from chainsched.model.records import RECURRING, WINDOW_CLOSED, OrderWork, RunRecord, Work
from chainsched.model.transaction import SLICE, Transaction
from chainsched.tasks.job import Job

if TYPE_CHECKING:
    from chainsched.triggers.holidays import Holidays
    from chainsched.triggers.window import Window

Diversion = Callable[[], object]


def is_plain(
    catalog: Definitions, marks: Mapping[str, Any], work: Work, plan: Plan, now: float
) -> bool:
    """Whether the work can be run with no transaction of `admit_or_divert`."""
    job = plan.job
    if job is None or (plan.queue != work.queue and not _is_apart_from(plan, work)):
        return False
    if type(work) is OrderWork and (work.after or work.is_queued or (work.file and work.root)):
        return False
    if marks and (switches.node_gate(work.queue) in marks or _is_stopped(marks, work, job)):
        return False
    if (job.key_names or work.keys) and work.keys != keys.keys_of(catalog, work, plan):
        return False
    try:
        return job.window is None or work.forced or window_span(catalog, work, job, now)[0] <= now
    except Exception:
        return False


def admit_or_divert(tx: Transaction, work: Work, plan: Plan | None) -> bool:
    """Say whether the claimed work may start. If not, it has been put where it now belongs."""
    is_asked = work.request or (isinstance(work, OrderWork) and work.move_to)
    diversion = None if is_asked else _diversion(tx, work, plan)
    if not is_asked and diversion is None:
        tx.ledger.save(work)
        return True
    give_back(tx, work)
    if diversion is not None:
        diversion()
    return False


def give_back(tx: Transaction, work: Work) -> None:
    """Undo a claim, and carry out what was asked of the work since."""
    work.owner = work.started = None
    work.claims -= 1
    works.release(tx, work)
    works.make_ready(tx, work)
    if isinstance(work, OrderWork):
        if work.request or work.move_to:
            orders.obey_requests(tx, work)
    elif work.request is not None:
        steering.stop(tx, work, "it was stopped before it began")


def _diversion(tx: Transaction, work: Work, plan: Plan | None) -> Diversion | None:
    if plan is None and work.entry is None and work.queue.startswith(LOCAL):
        return partial(works.drop, tx, work, "interrupted", "no process knows its task any longer")
    if plan is None:
        # Unnamed tasks share a queue. This one gets its own, which only its declarers serve.
        return partial(_move, tx, work, _apart(work.queue, work.name, work.entry))
    if plan.queue != work.queue and not _is_apart_from(plan, work):  # it was declared anew
        return partial(_move, tx, work, plan.queue)
    if isinstance(work, OrderWork) and (diversion := _of_order(tx, work, plan)):
        return diversion
    if (job := plan.job) is None:
        return partial(_add_order, tx, work)
    if _is_stopped(tx.ledger.marks, work, job):
        return partial(_move, tx, work, _apart(work.queue, job.label, None))
    if work.keys != (own := keys.keys_of(tx.catalog, work, plan)):
        return partial(_give_keys, tx, work, own)
    if job.window is None or work.forced:
        return None
    try:
        opens, _ = window_span(tx.catalog, work, job, tx.now)
    except Exception as error:  # it reads the user's container of holidays
        tx.then(tx.outside.report, error, f'the window of job "{job.label}" failed')
        opens = tx.now + 60
    reason = f"{WINDOW_CLOSED} ({job.window.describe()})"
    return None if opens <= tx.now else partial(_wait_for_window, tx, work, opens, reason)


def _of_order(tx: Transaction, order: OrderWork, plan: Plan) -> Diversion | None:
    place = plan.place
    if order.after is not None or order.is_queued:
        if behind := _behind_others(tx, order):
            return partial(_block, tx, order, behind)
        order.after, order.is_queued = None, False
    if place is None:
        return partial(orders.relocate, tx, order, order.state)
    if order.file is not None and order.root is not None:
        order.file = orders.root_of(tx, order).file
    if not order.branches and tx.ledger.marks.get(switches.node_gate(order.queue)) == "skip":
        return partial(_skip, tx, order, place)
    if plan.job is not None:
        return None
    if isinstance(place.node, End):
        return partial(orders.end_at, tx, order, place)
    return partial((waits if isinstance(place.node, Wait) else forks).advance, tx, order, place)


def _behind_others(tx: Transaction, order: OrderWork) -> str | None:
    """Asked each time, because steering an order ends whatever wait it is in."""
    if order.after is not None and reviews.is_unfinished(tx, order.after):
        return works.behind_work(order.after)
    if order.entry is not None and tx.ledger.unfinished(order.entry, 1) != [order]:
        return works.behind_entry(order.entry)
    return None


def _is_stopped(marks: Mapping[str, Any], work: Work, job: Job) -> bool:
    return not work.forced and switches.job_gate(job.label) in marks


def _apart(queue: str, label: str, entry: str | None) -> str:
    """Return the queue for one job or one entry among those that share a local one."""
    if not queue.startswith(LOCAL):
        return queue
    return "\t".join((*queue.split("\t")[:2], label, entry or ""))


def _is_apart_from(plan: Plan, work: Work) -> bool:
    return work.queue.startswith(f"{plan.queue}\t")


def _move(tx: Transaction, work: Work, queue: str) -> None:
    work.queue = queue
    tx.ledger.save(work)


def _give_keys(tx: Transaction, work: Work, own: str | None) -> None:
    """It was added by a process that did not know its job, or knew another version."""
    work.keys = own
    tx.ledger.save(work)


def _add_order(tx: Transaction, errand: Work) -> None:
    adding.add_put_off(tx, errand)
    works.conclude(tx, errand)


def _block(tx: Transaction, order: OrderWork, behind: str) -> None:
    works.release(tx, order, for_good=True)
    works.block(tx, order, behind)


def _skip(tx: Transaction, order: OrderWork, place: Place) -> None:
    works.record_without_attempt(tx, order, "skipped", "the node is set to be skipped")
    orders.leave(tx, order, place, place.next_state)


def _wait_for_window(tx: Transaction, work: Work, opens: float, reason: str) -> None:
    if work.origin is RECURRING and not work.claims and type(work) is Work:
        run = RunRecord(
            work.id, work.entry, work.name, work.due, None, tx.now, 0, "skipped", reason
        )
        works.record_not_run(tx, run)
        works.conclude(tx, work)
    else:
        works.delay_until(tx, work, opens, reason)


def reopen_windows(tx: Transaction, after: int) -> int | None:
    """Have a slice of what waits for a window be examined again: its job may now have another."""
    waiting = tx.ledger.waiting_for(WINDOW_CLOSED, SLICE, after)
    for work in waiting:
        works.make_ready(tx, work)
    tx.stir()
    return waiting[-1].id if len(waiting) == SLICE else None


def window_span(catalog: Definitions, work: Work, job: Job, now: float) -> tuple[float, float]:
    assert job.window is not None
    window = job.window if catalog.holidays is None else _observing(job.window, catalog.holidays)
    return window.span(now, work.zone or catalog.zone) or (inf, inf)


@lru_cache(maxsize=1024)
def _observing(window: "Window", holidays: "Holidays") -> "Window":
    return window.observing(holidays)
