"""Carrying an order from state to state, to its end."""

from copy import copy
from typing import Any, NamedTuple

from chainsched.chains import routing
from chainsched.chains.chain import Place, queue_at
from chainsched.chains.nodes import End, FileSink
from chainsched.chains.wait import Wait
from chainsched.model import keys, switches, works
from chainsched.model.definitions import Definitions
from chainsched.model.records import (
    CANCELLED,
    FAILED,
    FINISHED,
    JOINING,
    READY,
    RUNNING,
    SUCCEEDED,
    SUSPENDED,
    OrderWork,
    RunRecord,
    Status,
)
from chainsched.model.transaction import Transaction
from chainsched.tasks.errors import RunError, Setback
from chainsched.tasks.executor import Stop

MAX_REASON = 4000

CANCEL = Stop("its order was cancelled")


class BranchFailed(RunError):
    """A branch of a fork, or a nested chain, has failed or was cancelled."""


def describe(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = "(its message cannot be shown)"
    return (f"{type(error).__name__}: {text}" if text else type(error).__name__)[:MAX_REASON]


class Standing(NamedTuple):
    """What can change of all that users see of an order."""

    state: str | None
    status: Status
    params: Any
    payload: Any
    error: str | None
    priority: int
    ended: float | None
    request: str | None
    move_to: str | None
    ready_at: float
    wait: dict[str, Any] | None


def standing_of(order: OrderWork) -> Standing:
    values = (
        order.state,
        order.status,
        order.params,
        order.payload,
        order.error,
        order.priority - order.boost,
        order.ended,
        order.request,
        order.move_to,
        order.ready_at,
        order.wait,
    )
    return tuple.__new__(Standing, values)  # its own constructor would slow each add


def tell_failure(tx: Transaction, order: OrderWork) -> None:
    """Tell listeners, and so the mail, of `order.error` where no step has failed with it."""
    tx.then(tx.outside.failed, copy(order), RunError(order.error), order.error)


def announce(tx: Transaction, order: OrderWork, event: str) -> None:
    if tx.catalog.listeners and order.parent is None:
        tx.then(tx.outside.order_changed, order, standing_of(order), event)
    if event != "order_moved":
        tx.effects.append((tx.outside.order_ended, (order.id,)))


def is_forked(tx: Transaction, order: OrderWork) -> bool:
    """Whether any of its branches has not ended."""
    return bool(order.branches and (order.spreading or tx.ledger.has_open_branch(order.id)))


def join(tx: Transaction, order: OrderWork) -> None:
    """Have the order wait for its branches."""
    order.status, order.reason, order.ready_since = JOINING, None, tx.now
    tx.ledger.save(order)
    tx.review(works.behind_fork(order.id))


def spread(tx: Transaction, order: OrderWork, action: str) -> None:
    """Have one of `reviews.ACTIONS` done to each of its branches, a slice at a time."""
    order.spreading = [action, 0]
    tx.ledger.save(order)
    tx.review(works.behind_fork(order.id))


def enter(tx: Transaction, order: OrderWork, place: Place, delay: float = 0.0) -> None:
    """Put the order at a place, with nothing left of its work at the last one."""
    order.state, order.queue, order.wait = place.state, place.queue, None
    order.attempt, order.setbacks, order.crashes = 1, 0, 0
    take_rules(tx.catalog, order, place)
    if type(place.node) is End:
        end_at(tx, order, place)
    elif delay or place.delay:
        works.delay_for(tx, order, delay + place.delay, "the delay before its step")
    else:
        order.status, order.ready_at, order.ready_since = READY, 0.0, tx.now
        tx.ledger.save(order)
    if place.suspends:
        suspend(tx, order, f'node "{place.state}" suspends each order that arrives')


def take_rules(catalog: Definitions, order: OrderWork, place: Place) -> None:
    """Give the order the priority and the keys of the job at that place."""
    plan = catalog.plans.get(place.queue)
    job = plan.job if plan is not None else None
    order.keys = keys.keys_of(catalog, order, plan) if job is not None and job.key_names else None
    boost = job.priority if job is not None else 0
    if boost != order.boost:
        order.priority, order.boost = order.priority - order.boost + boost, boost


def relocate(tx: Transaction, order: OrderWork, state: str | None) -> None:
    """Send the order to a state by name, whether or not this process knows it."""
    chain = tx.catalog.chain(order.name)
    _drop_branches(tx, order)
    if chain is not None and (state is None or state in chain.places):
        enter(tx, order, chain.places[state] if state else chain.first)
    else:  # from the entrance, a process that knows the chain has it arrive
        order.queue = queue_at(order.name, state if chain else None)
        order.state, order.wait = state, None
        order.attempt, order.setbacks, order.crashes = 1, 0, 0
        works.make_ready(tx, order)


def leave(
    tx: Transaction, order: OrderWork, place: Place, state: str | None, delay: float = 0
) -> None:
    """Move on from a place whose work is done, to `state`; None ends the order."""
    chain = place.chain
    order.moves += 1
    if state is None or order.end_state == place.state:
        end_at(tx, order, place)
    elif order.moves - order.forgiven >= chain.max_steps and chain.places[state].way:
        order.error = f"it has taken max_steps={chain.max_steps} steps; is it caught in a loop?"
        order.state, order.queue = state, chain.places[state].queue
        _drop_branches(tx, order)
        tell_failure(tx, order)
        finish(tx, order, FAILED)
    else:
        if order.branches:
            _drop_branches(tx, order)
        following = chain.places[state]
        if type(following.node) is End or following.suspends:
            order.state = state
            announce(tx, order, "order_moved")
            enter(tx, order, following, delay)
        else:
            enter(tx, order, following, delay)
            if tx.catalog.listeners:
                announce(tx, order, "order_moved")


def fail_at(
    tx: Transaction,
    order: OrderWork,
    place: Place,
    error: BaseException,
    text: str | None,
    stopped_job: bool = False,
) -> bool:
    """Act on a failure at a place, and say whether the order will try there again by itself."""
    route = routing.after_failure(place, error, order.setbacks, str(order.id), stopped_job)
    if route.action == routing.SETBACK and (route.delay or order.setbacks < place.chain.max_steps):
        order.setbacks += 1
        order.attempt = 1
        _drop_branches(tx, order)
        works.delay_for(tx, order, route.delay, f"setback {order.setbacks}")
        return True
    if route.action == routing.STAY:
        order.attempt = 1
        works.make_ready(tx, order)
        return False
    order.error = _why_not_again(order, place) if isinstance(error, Setback) else text
    # A step that raises is told of as it ends, and so is each branch.
    has_no_step = place.branches or isinstance(place.node, Wait)
    if isinstance(error, Setback) or (has_no_step and not isinstance(error, BranchFailed)):
        tell_failure(tx, order)
    if route.action == routing.SUSPEND:
        order.attempt, order.setbacks, order.join_failed = 1, 0, bool(order.branches)
        if file := root_of(tx, order).file:  # the operator may mend it
            set_file(tx, order, [*file[:3], True])
        suspend(tx, order, f"its step failed: {order.error}")
    elif route.action == routing.DETOUR:
        if order.detour is None:
            order.detour = [place.state, order.error, order.payload]
            if isinstance(error, BranchFailed):
                _shelve_branches(tx, order)
        leave(tx, order, place, route.state)
    else:
        finish(tx, order, FAILED)
    return False


def _why_not_again(order: OrderWork, place: Place) -> str:
    if order.setbacks or (place.way and place.way.setbacks):
        return f"setback {order.setbacks + 1} was one too many"
    return "the step raised Setback() with no delay, and its node has no setbacks= table"


def end_at(tx: Transaction, order: OrderWork, place: Place) -> None:
    ok = place.node.ok if isinstance(place.node, End | FileSink) else None
    order.reached_end = True
    if ok is None:
        ok = order.detour is None
    if not ok and order.error is None:
        order.error = f'it ended in state "{place.state}"'
    finish(tx, order, SUCCEEDED if ok else FAILED)


def finish(tx: Transaction, order: OrderWork, status: Status) -> None:
    ledger = tx.ledger
    if order.holds or order.waits_for:
        works.release(tx, order, for_good=True)
    order.status, order.ended = status, tx.now
    order.endings += 1
    order.request = order.move_to = order.reason = None
    if order.branches and (status == SUCCEEDED or order.reached_end):
        _drop_branches(tx, order)
    if status is not SUCCEEDED:
        if status is FAILED and order.parent is None and not order.replaced:
            works.open_failure(tx, order, order.name, order.error)
    elif order.shelved:
        drop_shelved(tx, order)
    ledger.save(order)
    announce(tx, order, "order_finished")
    if entry := order.entry or order.fired_by:
        _record_for_entry(tx, order, entry)
    if order.file is not None:
        _let_go_of_file(tx, order, *order.file[:3])
    if order.parent is not None:
        _branch_ended(tx, order)
    if order.replaced:
        tx.review(works.behind_work(order.id))
    if status is SUCCEEDED and ledger.marks and switches.awaited(order.name) in ledger.marks:
        tx.review(works.behind_order(order.name, order.key))


def suspend(tx: Transaction, order: OrderWork, reason: str) -> None:
    """Hold an order that is not running, and with it the orders that it is a branch of."""
    works.release(tx, order)
    order.status, order.reason = SUSPENDED, reason
    tx.ledger.save(order)
    announce(tx, order, "order_suspended")
    parent = parent_of(tx, order)
    if parent is not None and parent.status == JOINING and not (parent.request or parent.move_to):
        suspend(tx, parent, f'its branch "{order.key}" is suspended: {reason}'[:MAX_REASON])
    elif parent is not None:
        tx.ledger.save(parent)  # so that a resume which overlaps this is decided again


def cancel(tx: Transaction, order: OrderWork) -> None:
    """End the order now or, if a step or a branch is under way, as soon as that has stopped."""
    if order.status in FINISHED:
        return
    if order.status == RUNNING:
        order.request = "cancel"
        tx.ledger.save(order)
        tx.then(tx.outside.interrupt, order.id, CANCEL)
    elif is_forked(tx, order):
        order.request = "cancel"
        cancel_branches(tx, order)
    else:
        finish(tx, order, CANCELLED)


def cancel_branches(tx: Transaction, order: OrderWork) -> None:
    order.is_cancelling = True
    if order.request or order.move_to:
        order.status = JOINING
    spread(tx, order, "cancel")


def obey_requests(tx: Transaction, order: OrderWork) -> None:
    """Carry out what operators asked for while a step, or the order's branches, were running."""
    request, move_to = order.request, order.move_to
    order.request = order.move_to = None
    if order.status in FINISHED:
        return
    if request == "cancel":
        cancel(tx, order)
        return
    if move_to is not None:
        relocate(tx, order, move_to)
        announce(tx, order, "order_moved")
    if request == "suspend" and order.status not in (*FINISHED, SUSPENDED):
        suspend(tx, order, "by request")
    elif order.status not in FINISHED:
        tx.ledger.save(order)


def retry(tx: Transaction, order: OrderWork) -> None:
    """Take a failed or cancelled order back to the step that it did not get past."""
    state = order.state
    if order.reached_end:
        state, _, order.payload = order.detour or (None, None, order.given)
        order.detour = None
    resumes_branches = order.branches and not order.reached_end
    shelved = order.shelved if order.reached_end else None
    reopen(tx, order)
    if shelved and tx.ledger.shelve_branches(-order.id):
        order.state, order.queue = state, queue_at(order.name, state)
        order.branches, order.unspawned, order.over = shelved
        order.shelved, order.revives = None, True
        works.make_ready(tx, order)
    elif not resumes_branches:
        if shelved:
            drop_shelved(tx, order)
        relocate(tx, order, state)
    elif not revive_branches(tx, order):
        works.make_ready(tx, order)


def detour_error(order: OrderWork) -> str | None:
    return order.detour[1] if order.detour else None


def reopen(tx: Transaction, order: OrderWork) -> None:
    if order.status is FAILED and order.parent is None:
        tx.ledger.close_failures([order.id])
    # It holds up no later run of its entry, whose history will still show how it ends.
    order.fired_by, order.endings = order.entry or order.fired_by, order.endings or 1
    order.ended = order.entry = None
    order.error = detour_error(order)
    order.reached_end, order.forgiven = False, order.moves


def revive_branches(tx: Transaction, order: OrderWork) -> bool:
    """Retry those branches that did not succeed, if any; the others keep their results."""
    order.revives = False
    if not any(tx.ledger.first_branch(order.id, status) for status in (FAILED, CANCELLED)):
        return False
    order.status, order.is_cancelling, order.join_failed = JOINING, False, False
    order.ready_since = tx.now
    spread(tx, order, "revive")
    return True


def parent_of(tx: Transaction, order: OrderWork) -> OrderWork | None:
    parent = None if order.parent is None else tx.ledger.work(order.parent)
    return parent if isinstance(parent, OrderWork) else None


def root_of(tx: Transaction, order: OrderWork) -> OrderWork:
    root = None if order.root is None else tx.ledger.work(order.root)
    return root if isinstance(root, OrderWork) else order


def set_file(tx: Transaction, order: OrderWork, file: list[Any]) -> None:
    """The outermost order keeps what is known of the file, for all of its branches."""
    root = root_of(tx, order)
    root.file = file
    if root is not order:
        tx.ledger.save(root)


def _branch_ended(tx: Transaction, branch: OrderWork) -> None:
    """One that succeeds does not touch its order, so that the members need not take turns at it."""
    tx.review(works.behind_fork(branch.parent or 0))
    parent = None if branch.status is SUCCEEDED else parent_of(tx, branch)
    if parent is not None and parent.fail_fast and not parent.is_cancelling:
        cancel_branches(tx, parent)


def _drop_branches(tx: Transaction, order: OrderWork) -> None:
    if order.branches:
        _leave_branches(order)
        tx.ledger.drop_branches(order.id)


def _shelve_branches(tx: Transaction, order: OrderWork) -> None:
    """Keep them through the error branch, so that a retry need not repeat those that succeeded."""
    if order.branches and tx.ledger.shelve_branches(order.id):
        order.shelved = [order.branches, order.unspawned, order.over]
        _leave_branches(order)


def drop_shelved(tx: Transaction, order: OrderWork) -> None:
    if order.shelved:
        order.shelved = None
        tx.ledger.drop_branches(-order.id)


def _leave_branches(order: OrderWork) -> None:
    order.branches = order.unspawned = 0
    order.is_cancelling = order.join_failed = order.revives = False
    order.spreading = order.over = None


def _let_go_of_file(
    tx: Transaction, order: OrderWork, source: str, path: str, identity: str | None
) -> None:
    """Tell the source that the name is free for another file, but not for this one again."""
    claim = tx.ledger.noted(source, ascii(path))
    if claim is not None and claim[1] == order.id:
        tx.ledger.note(source, ascii(path), identity and [identity, None])


def _record_for_entry(tx: Transaction, order: OrderWork, entry: str) -> None:
    outcome = "stopped" if order.status == CANCELLED else order.status
    reason = {CANCELLED: CANCEL.reason, FAILED: order.error}.get(order.status)
    run = RunRecord(
        order.id, entry, order.name, order.due, order.added, tx.now, order.endings, outcome
    )
    tx.ledger.record(run._replace(reason=reason, order=(order.name, order.key, None)))
    if order.entry is not None:
        works.end_entry_run(tx, order, entry)
