"""Runs that are asked for by hand."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from attrs import evolve

from chainsched._values import timestamp
from chainsched.engine import declaring, entries, firing, timing, works
from chainsched.engine.catalog import job_queue
from chainsched.engine.claiming import plan_for
from chainsched.engine.execution import Execution
from chainsched.engine.plans import Declaration, Plan
from chainsched.engine.turn import Turn
from chainsched.payloads import PayloadError
from chainsched.stores.records import LAUNCH, OrderWork, RunRecord, Work
from chainsched.tasks.job import checked_params

if TYPE_CHECKING:
    from chainsched.engine.core import Engine


def launch(
    engine: "Engine",
    task: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None,
    params: Mapping[str, Any] | None,
    at: datetime | None,
    force: bool,
) -> Execution:
    store, catalog = engine.store, engine.catalog
    until = None if at is None else timestamp(at, catalog.zone)
    is_later = until is not None and until > engine.clock.now()
    name, plan, arguments = _target(engine, task, args, kwargs, is_later)
    if plan is None and catalog.chain(name):
        raise TypeError(f'"{name}" is a chain; add an order with scheduler.orders.add("{name}")')
    if plan is not None and engine.is_shared and not engine.is_active:
        raise RuntimeError(
            f"start() the scheduler before launching {name}, which only this process could run; "
            "or register it"
        )
    encoded = None if params is None else store.dump(checked_params(params), "params")
    known = plan or catalog.plans.get(job_queue(name))
    priority = known.job.priority if known and known.job else 0
    with Turn(engine) as turn:
        if plan and plan.job and plan.lane not in catalog.queues:  # its service was just let go
            plan = known = catalog.local_plan(plan.job, plan.args, plan.kwargs)
        queue, due = plan.queue if plan else job_queue(name), until or turn.now
        work = Work(store.new_id(), queue, name, due, LAUNCH, None, priority, encoded, False, plan)
        work.arguments, work.forced = arguments, force
        run = _handle(turn, work, known)
        if due > turn.now:
            works.delay_until(turn, work, due, "its start time")
        else:
            turn.tx.save(work)
    return run


def _target(
    engine: "Engine",
    task: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None,
    is_later: bool,
) -> tuple[str, Plan | None, Any]:
    """A registered task is its name, so that a durable store keeps the launch."""
    job = engine.catalog.registered(task)
    if job is not None and engine.is_shared:
        try:
            return declaring.target(engine, job.name, args, kwargs)
        except PayloadError:
            if is_later or not engine.is_active:
                raise
    name, plan, arguments = declaring.target(engine, job or task, args, kwargs)
    if is_later and engine.is_shared and plan is not None and plan.job is not None:
        raise declaring.unregistered("this launch is for later", plan.job)
    return name, plan, arguments


def run_now(engine: "Engine", id: str, params: Mapping[str, Any] | None) -> Execution:
    extra = checked_params(params)
    entries.sync(engine)
    with Turn(engine) as turn:
        state = entries.state_of(engine, turn.tx, id)
        entry = timing.declaration_of(engine, state) or Declaration.from_state(state)
        if extra:
            entry = evolve(entry, params=works.overlaid(engine.store, entry.params, extra))
        work = firing.fire_now(turn, entry, state, LAUNCH)
        if isinstance(work, RunRecord):
            run = Execution(
                engine, Work(work.work, "", work.name, work.due, LAUNCH, id), entry.plan
            )
            run._phase, run.reason = "skipped", work.reason
        else:
            run = _handle(turn, work, None if type(work) is OrderWork else plan_for(engine, work))
            turn.tx.save(work)
    if isinstance(work, RunRecord):
        engine.events.chores.flush(id)
    return run


def _handle(turn: Turn, work: Work, plan: Plan | None) -> Execution:
    """Return the work's executor. If this process can run it, no other will."""
    engine = turn.engine
    run = Execution(engine, work, plan)
    if type(work) is OrderWork or (engine.is_shared and not (plan and engine.is_active)):
        run.detached = True
    else:
        work.home = engine.member
        turn.effects.append((engine.runs.handles.__setitem__, (work.id, run)))
    turn.stir()
    return run
