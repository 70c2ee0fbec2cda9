"""Adding jobs, chains and listeners to a scheduler that may be running."""

from collections.abc import Collection, Iterable
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any

from chainsched.chains.chain import JobChain
from chainsched.engine import health, limits, works
from chainsched.engine.references import Named
from chainsched.engine.turn import Turn
from chainsched.listeners import SchedulerListener
from chainsched.tasks.job import Job

if TYPE_CHECKING:
    from chainsched.engine.core import Engine

EVENTS = [name for name in vars(SchedulerListener) if not name.startswith("_")]


def register(engine: "Engine", items: Iterable[Any]) -> None:
    apply(engine, checked(engine, items))


def checked(engine: "Engine", items: Iterable[Any]) -> list[Named]:
    job_for = engine.catalog.job_for
    named: list[Named] = [it if isinstance(it, JobChain) else job_for(it) for it in items]
    for item in named:
        targets = [p.target for p in item.places.values()] if isinstance(item, JobChain) else [item]
        for job in targets:
            if isinstance(job, Job):
                check_job(engine, job, (), None)
    return named


def unregister(engine: "Engine", names: Collection[str]) -> None:
    for name in names:
        engine.catalog.lookup(name)
    apply(engine, [], dropping=names)


def apply(engine: "Engine", named: list[Named], dropping: Collection[str] = ()) -> None:
    with engine.lock:
        version, plans = engine.catalog.version, engine.catalog.plans
        engine.catalog.register(named, dropping=dropping)
        if engine.catalog.plans is not plans and (engine.is_active or not engine.is_shared):
            with Turn(engine) as turn:  # a new version may have other limits, windows or states
                limits.reconsider(turn.tx)
                works.reopen_windows(turn)
        if engine.catalog.version != version:
            _changed(engine)


def check_job(engine: "Engine", job: Job, args: tuple[Any, ...], kwargs: Any) -> None:
    if job.params:
        engine.store.dump(job.params, f'job "{job.name}": params')
    if job.window is not None:  # so that a container of holidays is read here, not by the launcher
        job.window.span(engine.clock.now(), engine.catalog.zone)
    if check := getattr(job.service or engine.catalog.default_service, "check", None):
        check(job.task, args, kwargs)


def _changed(engine: "Engine") -> None:
    if engine.is_active:
        engine.sources.follow_chains()
        engine.look_by(-float("inf"))
        engine.wake()
        if not engine.is_shared:  # members check at their heartbeats
            engine.events.chores.post("parked", health.health, engine)


def add_listener(engine: "Engine", listener: SchedulerListener) -> None:
    own = [event for event in EVENTS if hasattr(listener, event)]
    if isinstance(listener, type) or not own:
        raise TypeError(f"a listener is an instance of a SchedulerListener, not {listener!r}")
    for event in own:
        if iscoroutinefunction(getattr(listener, event)):
            raise TypeError(
                f"{type(listener).__name__}.{event} is async, and listeners are called on threads; "
                "make it a plain method that calls scheduler.launch or loop.call_soon_threadsafe"
            )
    with engine.lock:
        if all(known is not listener for known in engine.catalog.listeners):
            engine.catalog.listeners += (listener,)


def remove_listener(engine: "Engine", listener: SchedulerListener) -> None:
    with engine.lock:
        catalog = engine.catalog
        catalog.listeners = tuple(known for known in catalog.listeners if known is not listener)
