"""From what a user passes to `schedule` to a checked declaration, and its id."""

from collections.abc import Container, Mapping, Sequence
from datetime import tzinfo
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from chainsched._values import Duration, checked_name, one_of, zone_of
from chainsched.chains.chain import JobChain
from chainsched.collectors.directory import DirectoryChanged
from chainsched.engine import registry
from chainsched.engine.plans import Declaration, Plan
from chainsched.payloads import PayloadError
from chainsched.stores.records import Described
from chainsched.tasks.job import Job, checked_params, checked_priority
from chainsched.tasks.naming import call_label
from chainsched.tasks.rules import rules_of
from chainsched.triggers.base import Facts, Timetable
from chainsched.triggers.convert import as_timetable
from chainsched.triggers.moments import zone_to_data
from chainsched.triggers.simple import At

if TYPE_CHECKING:
    from chainsched.engine.core import Engine

ORDER_OPTIONS = ("title", "priority", "state", "end_state")

_pattern = lru_cache(maxsize=1024)(as_timetable)


def timetable(engine: "Engine", trigger: Any) -> Timetable:
    dialect = engine.catalog.dialect
    # Entries with the same text get the same object, and so share each answer.
    return _pattern(trigger, dialect) if type(trigger) is str else as_timetable(trigger, dialect)


def declaration(
    engine: "Engine",
    trigger: Any,
    task: Any,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    timezone: str | tzinfo | None = None,
    overlap: str = "skip",
    misfire: str = "once",
    misfire_after: Duration = 60,
    jitter: Duration | None = None,
    params: Mapping[str, Any] | None = None,
    payload: Any = None,
    order: Mapping[str, Any] | None = None,
    paused: bool = False,
) -> Declaration:
    """Check everything that can be checked now. The caller gives the result its id."""
    rules, store = rules_of(overlap, misfire, misfire_after, jitter), engine.store
    zone = None if timezone is None else zone_of(timezone)
    events = trigger if type(trigger) is DirectoryChanged else None
    times = Described(events.describe()) if events else timetable(engine, trigger)
    if times.is_foreign:
        times.next_time(engine.clock.now(), Facts(zone or engine.catalog.zone))
    name, plan, arguments = target(engine, task, args, kwargs)
    entry = Declaration("", times, name, plan, rules, zone, None, arguments)
    entry.events, entry.begins_paused = events, paused
    if params is not None:
        entry.params = store.dump(checked_params(params), "params")
    if payload is not None or order or (plan is None and engine.catalog.chain(name)):
        if plan is not None or isinstance(engine.catalog.named.get(name), Job):
            raise TypeError(f"payload= and order= are for chains, and {name} is a job; use params=")
        entry.payload, entry.order = store.dump(payload), _order_options(engine, name, order or {})
    return entry


def target(
    engine: "Engine", task: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None
) -> tuple[str, Plan | None, Any]:
    """Return the task's name, and either its plan or, for a name, its encoded arguments."""
    catalog = engine.catalog
    if type(args) is not tuple:
        if isinstance(args, str | bytes) or not isinstance(args, Sequence):
            raise TypeError(f"args must be a tuple or a list, as in args=({args!r},)")
        args = tuple(args)
    if kwargs is not None:
        if not isinstance(kwargs, Mapping):
            raise TypeError(f"kwargs must be a mapping of names to values, not {kwargs!r}")
        kwargs = dict(kwargs)
    if not isinstance(task, str | JobChain):
        job = catalog.job_for(task)
        if not (args or kwargs) and (plan := catalog.known_plan(job)):
            job.call.check(args, kwargs)
            return job.label, plan, None
        _check_call(engine, job, args, kwargs)
        with engine.lock:
            return job.label, catalog.local_plan(job, args, kwargs), None

    if isinstance(task, JobChain):
        registry.register(engine, [task])
    name = checked_name(task, "a name") if isinstance(task, str) else task.name
    # With a shared store, another process may be the one that knows it.
    known = catalog.named.get(name) if engine.is_shared else catalog.lookup(name)
    if isinstance(known, Job):
        _check_call(engine, known, args, kwargs)
    elif known is not None and (args or kwargs):
        raise TypeError(f'chain "{name}" takes no arguments; use params= or payload=')
    if not args and not kwargs:
        return name, None, None
    try:
        return name, None, engine.store.dump([args, kwargs], "args")
    except PayloadError as error:
        together = error
    engine.store.dump(args, "args")  # apart, so that the error names the argument
    engine.store.dump(kwargs, "kwargs")
    raise together


def _check_call(
    engine: "Engine", job: Job, args: tuple[Any, ...], kwargs: Mapping[str, Any] | None
) -> None:
    job.call.check(args, kwargs)
    registry.check_job(engine, job, args, kwargs)


def _order_options(engine: "Engine", chain: str, order: Mapping[str, Any]) -> dict[str, Any]:
    known = engine.catalog.chain(chain)
    for option, value in order.items():
        if one_of(option, "an order option", ORDER_OPTIONS) == "priority":
            checked_priority(value)
        elif option != "title" and known is not None and value is not None:
            known.place(value)
    return {"priority": 0, **order}


def default_label(entry: Declaration, engine: "Engine") -> str:
    if entry.plan is not None:
        return call_label(entry.name, entry.plan.args, entry.plan.kwargs)
    return call_label(entry.name, *(engine.store.load(entry.arguments) or ((), None)))


def numbered(label: str, taken: Container[str], counts: dict[str, int]) -> str:
    """Return the label, or the first of `label#2`, `label#3`, ... that is free."""
    if label not in taken:
        counts.pop(label, None)
        return label
    number = counts.get(label, 1)
    while (id := f"{label}#{(number := number + 1)}") in taken:
        pass
    counts[label] = number
    return id


def as_stored(engine: "Engine", entry: Declaration, id: str | None, by_name: bool) -> bool:
    """With a shared store: say whether the entry is to be stored, and if so make it storable."""
    plan, is_once = entry.plan, type(entry.trigger) is At
    has_arguments = entry.params or entry.payload or (plan and (plan.args or plan.kwargs))
    if entry.events or not (by_name or is_once or (engine.is_active and has_arguments)):
        if id is None and "<lambda>" in entry.name:
            raise ValueError("with a durable store a lambda needs an id=, to find its state by")
        return False
    if plan is not None and plan.job is not None:
        name = engine.catalog.name_of(plan.job)
        if name is None:
            why = "is a one-off" if is_once else "has arguments and comes after start()"
            raise ValueError(
                f"this entry {why}, so it should survive a restart, but {entry.name} is not "
                f"registered; call scheduler.register({plan.job.name}) when the program starts"
            )
        entry.name, entry.plan, entry.arguments = target(engine, name, plan.args, plan.kwargs)
    if id is None and not is_once:
        raise ValueError(
            f'a stored entry that recurs needs an id=, or each start would add "{entry.name}" again'
        )
    zone_to_data(entry.zone)
    try:
        entry.trigger.to_data()
    except TypeError as error:
        raise TypeError(f"{error}; schedule the task itself, before start(), instead") from None
    return True
