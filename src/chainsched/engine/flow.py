"""Carrying an order from state to state, to its end."""

from typing import TYPE_CHECKING, Any

from chainsched.chains import routing
from chainsched.chains.chain import Place, queue_at
from chainsched.chains.nodes import End, FileSink
from chainsched.engine import limits, works
from chainsched.engine.execution import Execution
from chainsched.engine.turn import Turn
from chainsched.stores.records import (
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
)
from chainsched.tasks.errors import RunError, Setback
from chainsched.tasks.executor import Stop

if TYPE_CHECKING:
    from chainsched.engine.core import Engine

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


def tell_failure(turn: Turn, order: OrderWork) -> None:
    """Tell listeners, and so the mail, of `order.error` where no step has failed with it."""
    run = Execution(turn.engine, order, None)
    run.state, run.reason, run.error = order.state, order.error, RunError(order.error)
    turn.then(turn.engine.runs.end_unrun, run)


def announce(turn: Turn, order: OrderWork, event: str) -> None:
    engine = turn.engine
    if engine.catalog.listeners and order.parent is None:
        turn.tell(order.id, event, engine.snapshot(order))
    if event != "order_moved":
        turn.effects.append((engine.waits.notify, (order.id,)))


def enter(turn: Turn, order: OrderWork, place: Place, delay: float = 0.0) -> None:
    """Put the order at a place, with nothing left of its work at the last one."""
    order.state, order.queue = place.state, place.queue
    order.attempt, order.setbacks, order.crashes = 1, 0, 0
    take_priority(turn.engine, order, place)
    if type(place.node) is End:
        end_at(turn, order, place)
    elif delay or place.delay:
        works.delay_for(turn, order, delay + place.delay, "the delay before its step")
    else:
        order.status, order.ready_at = READY, 0.0
        turn.tx.save(order)


def take_priority(engine: "Engine", order: OrderWork, place: Place) -> None:
    plan = engine.catalog.plans.get(place.queue)
    boost = plan.job.priority if plan is not None and plan.job is not None else 0
    if boost != order.boost:
        order.priority, order.boost = order.priority - order.boost + boost, boost


def relocate(turn: Turn, order: OrderWork, state: str | None) -> None:
    """Send the order to a state by name, whether or not this process knows it."""
    chain = turn.engine.catalog.chain(order.name)
    _drop_branches(turn, order)
    if chain is not None and (state is None or state in chain.places):
        enter(turn, order, chain.places[state] if state else chain.first)
    else:
        order.state, order.queue = state, queue_at(order.name, state)
        order.attempt, order.setbacks, order.crashes = 1, 0, 0
        works.make_ready(turn, order)


def leave(turn: Turn, order: OrderWork, place: Place, state: str | None, delay: float = 0) -> None:
    """Move on from a place whose work is done, to `state`; None ends the order."""
    chain = place.chain
    order.moves += 1
    if state is None or order.end_state == place.state:
        end_at(turn, order, place)
    elif order.moves - order.forgiven >= chain.max_steps and chain.places[state].way:
        order.error = f"it has taken max_steps={chain.max_steps} steps; is it caught in a loop?"
        order.state, order.queue = state, chain.places[state].queue
        _drop_branches(turn, order)
        tell_failure(turn, order)
        finish(turn, order, FAILED)
    else:
        if order.branches:
            _drop_branches(turn, order)
        following = chain.places[state]
        if type(following.node) is End:
            order.state = state
            announce(turn, order, "order_moved")
            enter(turn, order, following)
        else:
            enter(turn, order, following, delay)
            if turn.engine.catalog.listeners:
                announce(turn, order, "order_moved")


def fail_at(
    turn: Turn,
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
        _drop_branches(turn, order)
        works.delay_for(turn, order, route.delay, f"setback {order.setbacks}")
        return True
    if route.action == routing.STAY:
        order.attempt = 1
        works.make_ready(turn, order)
        return False
    order.error = _why_not_again(order, place) if isinstance(error, Setback) else text
    # A step that raises is told of as it ends, and so is each branch.
    if isinstance(error, Setback) or (place.branches and not isinstance(error, BranchFailed)):
        tell_failure(turn, order)
    if route.action == routing.SUSPEND:
        order.attempt, order.setbacks, order.join_failed = 1, 0, bool(order.branches)
        if file := root_of(turn, order).file:  # the operator may mend it
            set_file(turn, order, [*file[:3], True])
        suspend(turn, order, f"its step failed: {order.error}")
    elif route.action == routing.DETOUR:
        order.detour = order.detour or [place.state, order.error, order.payload]
        leave(turn, order, place, route.state)
    else:
        finish(turn, order, FAILED)
    return False


def _why_not_again(order: OrderWork, place: Place) -> str:
    if order.setbacks or (place.way and place.way.setbacks):
        return f"setback {order.setbacks + 1} was one too many"
    return "the step raised Setback() with no delay, and its node has no setbacks= table"


def end_at(turn: Turn, order: OrderWork, place: Place) -> None:
    ok = place.node.ok if isinstance(place.node, End | FileSink) else None
    order.reached_end = True
    if ok is None:
        ok = order.detour is None
    if not ok and order.error is None:
        order.error = f'it ended in state "{place.state}"'
    finish(turn, order, SUCCEEDED if ok else FAILED)


def finish(turn: Turn, order: OrderWork, status: str) -> None:
    tx = turn.tx
    if order.holds or order.waits_for:
        limits.release(tx, order, for_good=True)
    order.status, order.ended = status, turn.now
    order.endings += 1
    order.request = order.move_to = order.reason = None
    if order.branches and (status == SUCCEEDED or order.reached_end):
        _drop_branches(turn, order)
    tx.save(order)
    announce(turn, order, "order_finished")
    if entry := order.entry or order.fired_by:
        _record_for_entry(turn, order, entry)
    if order.file is not None:
        _let_go_of_file(turn, order, *order.file[:3])
    if order.parent is not None:
        _branch_ended(turn, order)
    if order.replaced:
        for successor in tx.all_waiting(limits.successor_line(order.id)):
            limits.unblock(tx, successor)


def suspend(turn: Turn, order: OrderWork, reason: str) -> None:
    """Hold an order that is not running, and with it the orders that it is a branch of."""
    limits.release(turn.tx, order)
    order.status, order.reason = SUSPENDED, reason
    turn.tx.save(order)
    announce(turn, order, "order_suspended")
    parent = parent_of(turn, order)
    if parent is not None and parent.status == JOINING and not (parent.request or parent.move_to):
        suspend(turn, parent, f'its branch "{order.key}" is suspended: {reason}'[:MAX_REASON])


def cancel(turn: Turn, order: OrderWork) -> None:
    """End the order now or, if a step or a branch is under way, as soon as that has stopped."""
    if order.status in FINISHED:
        return
    if order.status == RUNNING:
        order.request = "cancel"
        turn.tx.save(order)
        turn.then(turn.engine.runs.interrupt, order.id, CANCEL)
    elif order.remaining:
        order.request = "cancel"
        cancel_branches(turn, order)
    else:
        finish(turn, order, CANCELLED)


def cancel_branches(turn: Turn, order: OrderWork) -> None:
    order.is_cancelling = True
    if order.request or order.move_to:
        order.status = JOINING
    turn.tx.save(order)
    for branch in turn.tx.branches(order.id):
        cancel(turn, branch)


def obey_requests(turn: Turn, order: OrderWork) -> None:
    """Carry out what operators asked for while a step, or the order's branches, were running."""
    request, move_to = order.request, order.move_to
    order.request = order.move_to = None
    if order.status in FINISHED:
        return
    if request == "cancel":
        cancel(turn, order)
        return
    if move_to is not None:
        relocate(turn, order, move_to)
        announce(turn, order, "order_moved")
    if request == "suspend" and order.status not in (*FINISHED, SUSPENDED):
        suspend(turn, order, "by request")
    elif order.status not in FINISHED:
        turn.tx.save(order)


def retry(turn: Turn, order: OrderWork) -> None:
    """Take a failed or cancelled order back to the step that it did not get past."""
    state = order.state
    if order.reached_end:
        state, _, order.payload = order.detour or (None, None, order.given)
        order.detour = None
    resumes_branches = order.branches and not order.reached_end
    reopen(order)
    if not resumes_branches:
        relocate(turn, order, state)
    elif not revive_branches(turn, order):
        works.make_ready(turn, order)


def detour_error(order: OrderWork) -> str | None:
    return order.detour[1] if order.detour else None


def reopen(order: OrderWork) -> None:
    # It holds up no later run of its entry, whose history will still show how it ends.
    order.fired_by, order.endings = order.entry or order.fired_by, order.endings or 1
    order.ended = order.entry = None
    order.error = detour_error(order)
    order.reached_end, order.forgiven = False, order.moves


def revive_branches(turn: Turn, order: OrderWork) -> bool:
    """Retry those branches that did not succeed, if any; the others keep their results."""
    failed = [b for b in turn.tx.branches(order.id) if b.status in (FAILED, CANCELLED)]
    if failed:
        order.status, order.remaining = JOINING, order.remaining + len(failed)
        order.is_cancelling = order.join_failed = False
        turn.tx.save(order)
    for branch in failed:
        retry(turn, branch)
    return bool(failed)


def parent_of(turn: Turn, order: OrderWork) -> OrderWork | None:
    parent = None if order.parent is None else turn.tx.work(order.parent)
    return parent if isinstance(parent, OrderWork) else None


def root_of(turn: Turn, order: OrderWork) -> OrderWork:
    root = None if order.root is None else turn.tx.work(order.root)
    return root if isinstance(root, OrderWork) else order


def set_file(turn: Turn, order: OrderWork, file: list[Any]) -> None:
    """The outermost order keeps what is known of the file, for all of its branches."""
    root = root_of(turn, order)
    root.file = file
    if root is not order:
        turn.tx.save(root)


def _branch_ended(turn: Turn, branch: OrderWork) -> None:
    parent = parent_of(turn, branch)
    if parent is None:
        return
    parent.remaining -= 1
    if (
        parent.remaining
        and parent.fail_fast
        and branch.status != SUCCEEDED
        and not parent.is_cancelling
    ):
        cancel_branches(turn, parent)
    elif parent.remaining or parent.status != JOINING:
        turn.tx.save(parent)
    else:
        # Whoever claims it does the join: this process may not know the outer chain.
        works.make_ready(turn, parent)
        obey_requests(turn, parent)


def _drop_branches(turn: Turn, order: OrderWork) -> None:
    if order.branches:
        order.branches, order.is_cancelling, order.join_failed = 0, False, False
        for branch in turn.tx.branches(order.id):
            turn.tx.delete(branch)


def _let_go_of_file(
    turn: Turn, order: OrderWork, source: str, path: str, identity: str | None
) -> None:
    """Tell the source that the name is free for another file, but not for this one again."""
    claim = turn.tx.noted(source, ascii(path))
    if claim is not None and claim[1] == order.id:
        turn.tx.note(source, ascii(path), identity and [identity, None])


def _record_for_entry(turn: Turn, order: OrderWork, entry: str) -> None:
    outcome = "stopped" if order.status == CANCELLED else order.status
    reason = {CANCELLED: CANCEL.reason, FAILED: order.error}.get(order.status)
    run = RunRecord(
        order.id, entry, order.name, order.due, order.added, turn.now, order.endings, outcome
    )
    turn.tx.record(run._replace(reason=reason, order=(order.name, order.key, None)))
    if order.entry is not None:
        works.end_entry_run(turn, order, entry)
