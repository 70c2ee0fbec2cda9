"""Making new work: a run of a job, or an order."""

from collections.abc import Mapping
from math import inf
from typing import Any

from chainsched._values import checked_name, seconds
from chainsched.chains import template
from chainsched.chains.chain import JobChain, queue_at
from chainsched.model import journal, keys, orders, waits, works
from chainsched.model.definitions import Declaration, Definitions, Plan, job_queue
from chainsched.model.ledger import Codec
from chainsched.model.records import DELAYED, FAILED, FINISHED, ONCE, OrderWork, Origin, Work
from chainsched.model.transaction import Transaction
from chainsched.tasks.exits import Start
from chainsched.tasks.job import Job
from chainsched.tasks.naming import is_secret


def new_order(
    catalog: Definitions,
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
    metadata: Any = None,
    date: str | None = None,
    *,
    id: int,
) -> OrderWork:
    """Return an order that is ready to be saved. `params` and `payload` are encoded."""
    known = catalog.named.get(chain)
    place = None
    if type(known) is JobChain:
        place = known.first if state is None else known.places.get(state)
    # At the entrance it waits for a process that knows the chain, and then arrives at its node.
    is_direct = place is not None and not (place.delay or place.suspends)
    queue = place.queue if place and is_direct else queue_at(chain, None)
    order = OrderWork(id, queue, chain, now, ONCE, None, priority, params)
    order.key, order.added, order.payload = key or str(id), now, payload
    order.state, order.end_state, order.title = place.state if place else state, end_state, title
    order.metadata, order.date = metadata, date
    if place is not None:
        orders.take_rules(catalog, order, place)
    if at is not None and at > now:
        order.status, order.ready_at, order.due, order.reason = DELAYED, at, at, "its start time"
    return order


def check(catalog: Definitions, work: Work, plan: Plan | None) -> None:
    """Raise ValueError if new work lacks a value that its limits or its waits name."""
    if plan is not None and plan.job is not None and plan.job.key_names:
        keys.values_of(catalog, work, plan)
    chain = catalog.chain(work.name)
    if isinstance(work, OrderWork) and chain and work.state in (None, chain.first.state):
        for node in chain.waits:
            waits.wanted(catalog, work, node)


def add_order(
    tx: Transaction,
    order: OrderWork,
    replace: bool = False,
    renew: bool = False,
    request_id: str | None = None,
) -> OrderWork:
    """Return the order that stands. `renew` replaces one of its id only if that has ended."""
    ledger = tx.ledger
    old = ledger.order(order.name, order.key) if order.is_named else None
    if old is not None and not (replace or (renew and old.status in FINISHED)):
        return old
    if request_id:
        topic = journal.request(order.name, order.key, request_id)
        if old is not None and ledger.journal(topic, -inf, 1):
            ledger.save(old)  # so that it is read again if that call has only just replaced it
            return old
        journal.write(tx, topic, "added")
    if old is not None:
        take_over_id(tx, order, old)
    ledger.save(order)
    if order.status == DELAYED:
        tx.then(tx.outside.look_by, order.ready_at)
    return order


def take_over_id(tx: Transaction, order: OrderWork, old: OrderWork) -> None:
    orders.cancel(tx, old)
    if old.status is FAILED:
        tx.ledger.close_failures([old.id])
    has_begun = old.after is None and old.status not in FINISHED
    order.after, order.replaces = old.id if has_begun else old.after, old.id
    if tx.ledger.work(old.id) is not None:  # retention may have taken it just now
        old.replaced = True
        tx.ledger.save(old)


def launch(tx: Transaction, work: Work) -> Work:
    """Add a run, unless one with its `unique` has not begun. Return the one that stands."""
    ledger = tx.ledger
    if work.unique is not None and (other := ledger.with_key(work.unique)) is not None:
        if not other.claims:
            ledger.save(other)  # so that it cannot begin before the caller's own commit
            return other
        ledger.let_go_of_key(other)
    if work.due > tx.now:
        works.delay_until(tx, work, work.due, "its start time")
    else:
        ledger.save(work)
    return work


def work_of(
    catalog: Definitions, entry: Declaration, now: float, due: float, origin: Origin, id: int
) -> Work:
    """Return a run of the entry, or an order if its task is a chain; not yet saved."""
    plan, name = entry.plan, entry.name
    if plan is not None and (job := plan.job) is not None:
        work = Work(
            id, plan.queue, name, due, origin, entry.id, job.priority, entry.params, True, plan
        )
        if job.key_names:
            work.keys = keys.keys_of(catalog, work, plan)
    elif isinstance(target := catalog.named.get(name), JobChain) or entry.order:
        options = {key: value for key, value in (entry.order or {}).items() if key != "id"}
        work = new_order(catalog, name, None, now, entry.params, entry.payload, **options, id=id)
        work.key, work.entry = f"{entry.id}@{id}", entry.id
        work.due, work.origin, work.timed = due, origin, True
    else:
        priority = target.priority if isinstance(target, Job) else 0
        queue = plan.queue if plan else job_queue(name)
        work = Work(id, queue, name, due, origin, entry.id, priority, entry.params, True)
        work.arguments = entry.arguments
        work.keys = keys.keys_of(catalog, work, catalog.plans.get(queue))
    work.zone, work.metadata = entry.zone, entry.metadata
    return work


def order_id(catalog: Definitions, text: str, work: Work) -> str:
    return checked_name(template.fill(text, waits.template_values(catalog, work)), "an order's id")


def follow_ups(
    store: Codec, job: Job, error: BaseException | None, params: Any, passed_on: Mapping[str, Any]
) -> tuple[tuple[Start, object], ...]:
    """Return what the job's `on_exit` starts after this ending, each with its parameters."""
    if not (starts := job.on_exit.pick(error) if job.on_exit else None):
        return ()
    # A secret that the code gives a job has never been in the store, and must not get there now.
    defaults = {name: value for name, value in job.params.items() if not is_secret(name)}
    own = {**defaults, **(store.load(params) or {}), **passed_on}
    return tuple(
        (start, store.dump({**(own if start.copy_params else {}), **start.params}, "params"))
        for start in starts
    )


def follow_up(
    tx: Transaction, start: Start, params: object, ended: Work, *, put_off: bool = False
) -> None:
    """Start a follow-up. With `put_off`, an order with an id is added by a later transaction."""
    now, id = tx.now, tx.store.new_id()
    metadata, date = ended.metadata, works.day_of(ended, tx.catalog.zone)
    name = start.target if isinstance(start.target, str) else start.target.name
    target, delay = tx.catalog.named.get(name), seconds(start.delay, "delay")
    if isinstance(target, JobChain):
        details = (start.state, start.end_state, start.title, start.priority or 0, now + delay)
        order = [start.id, now, params, tx.store.dump(start.payload), *details, metadata, date]
        errand = Work(id, queue_at(name, None), name, now, ONCE, arguments=[start.replace, order])
        errand.timed = True
        tx.ledger.save(errand) if put_off and start.id else add_put_off(tx, errand)
    else:
        priority = (target.priority if target else 0) if start.priority is None else start.priority
        work = Work(id, job_queue(name), name, now + delay, ONCE, None, priority, params, True)
        work.forced, work.metadata, work.date = start.force, metadata, date
        work.arguments = start.bound and start.bound.stored(tx.store.copy)
        work.keys = keys.keys_of(tx.catalog, work, tx.catalog.plans.get(work.queue))
        works.delay_for(tx, work, delay, "the delay of a follow-up")


def add_put_off(tx: Transaction, errand: Work) -> None:
    replace, details = errand.arguments
    order = new_order(tx.catalog, errand.name, *details, id=tx.store.new_id())
    order.timed = True
    add_order(tx, order, replace)
