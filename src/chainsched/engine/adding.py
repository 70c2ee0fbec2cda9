"""Making new work: a run of a job, or an order."""

from typing import TYPE_CHECKING, Any

from chainsched._values import seconds
from chainsched.chains.chain import JobChain, queue_at
from chainsched.engine import flow, works
from chainsched.engine.catalog import job_queue
from chainsched.engine.plans import Declaration
from chainsched.engine.turn import Turn
from chainsched.stores.records import DELAYED, FINISHED, ONCE, OrderWork, Work
from chainsched.tasks.exits import Start
from chainsched.tasks.job import Job

if TYPE_CHECKING:
    from chainsched.engine.core import Engine


def new_order(
    engine: "Engine",
    chain: str,
    key: str | None,
    now: float,
    params: Any,
    payload: Any,
    state: str | None = None,
    end_state: str | None = None,
    title: str | None = None,
    priority: int = 0,
    at: float | None = None,
) -> OrderWork:
    """Return an order that is ready to be saved. `params` and `payload` are encoded."""
    id, known = engine.store.new_id(), engine.catalog.named.get(chain)
    place = None
    if type(known) is JobChain:
        place = known.first if state is None else known.places.get(state)
    # At the entrance it waits for a process that knows the chain, and takes the node's delay.
    queue = queue_at(chain, None) if place is None or place.delay else place.queue
    order = OrderWork(id, queue, chain, now, ONCE, None, priority, params)
    order.key, order.added, order.payload = key or str(id), now, payload
    order.state, order.end_state, order.title = place.state if place else state, end_state, title
    if place is not None:
        flow.take_priority(engine, order, place)
    if at is not None and at > now:
        order.status, order.ready_at, order.due, order.reason = DELAYED, at, at, "its start time"
    return order


def add_order(turn: Turn, order: OrderWork, *, replace: bool = False) -> OrderWork:
    """Add the order, unless its id exists and is not to be replaced. Return the one that stands."""
    tx = turn.tx
    old = tx.order(order.name, order.key)
    if old is not None:
        if not replace:
            return old
        flow.cancel(turn, old)
        order.after, order.replaces = old.after if old.status in FINISHED else old.id, old.id
        if tx.work(old.id) is not None:  # retention may have taken it just now
            old.replaced = True
            tx.save(old)
    tx.save(order)
    if order.status == DELAYED:
        turn.then(turn.engine.look_by, order.ready_at)
    return order


def work_of(turn: Turn, entry: Declaration, due: float, origin: str) -> Work:
    """Return a run of the entry, or an order if its task is a chain; not yet saved."""
    engine, plan, name = turn.engine, entry.plan, entry.name
    if plan is not None and plan.job is not None:
        id, priority = engine.store.new_id(), plan.job.priority
        work = Work(id, plan.queue, name, due, origin, entry.id, priority, entry.params, True, plan)
    elif isinstance(target := engine.catalog.named.get(name), JobChain) or entry.order:
        options = entry.order or {}
        work = new_order(engine, name, None, turn.now, entry.params, entry.payload, **options)
        work.key, work.entry = f"{entry.id}@{work.id}", entry.id
        work.due, work.origin, work.timed = due, origin, True
    else:
        id, priority = engine.store.new_id(), target.priority if isinstance(target, Job) else 0
        queue = plan.queue if plan else job_queue(name)
        work = Work(id, queue, name, due, origin, entry.id, priority, entry.params, True)
        work.arguments = entry.arguments
    work.zone = entry.zone
    return work


def follow_up(turn: Turn, start: Start, params: object) -> None:
    """Start what a job's `on_exit` names, with these encoded parameters."""
    engine, now = turn.engine, turn.now
    name = start.target if isinstance(start.target, str) else start.target.name
    target, delay = engine.catalog.named.get(name), seconds(start.delay, "delay")
    if isinstance(target, JobChain):
        details = (start.state, start.end_state, start.title, start.priority or 0, now + delay)
        payload = engine.store.dump(start.payload)
        order = new_order(engine, name, start.id, now, params, payload, *details)
        order.timed = True
        add_order(turn, order, replace=start.replace)
    else:
        own = target.priority if target else 0
        id, priority = engine.store.new_id(), own if start.priority is None else start.priority
        work = Work(id, job_queue(name), name, now + delay, ONCE, None, priority, params, True)
        work.forced = start.force
        works.delay_for(turn, work, delay, "the delay of a follow-up")
