"""From what a user passes to `schedule` to a checked declaration, and its id."""

from collections.abc import Container, Mapping, Sequence
from datetime import tzinfo
from functools import lru_cache
from typing import Any

from attrs import evolve

from chainsched._values import (
    Duration,
    checked_name,
    checked_priority,
    checked_title,
    one_of,
    printable,
    zone_of,
)
from chainsched.chains import template
from chainsched.chains.chain import JobChain
from chainsched.collectors.directory import DirectoryChanged
from chainsched.engine.catalog.catalog import Catalog
from chainsched.model import adding
from chainsched.model.definitions import Declaration, Plan
from chainsched.model.records import ONCE, Described
from chainsched.tasks.bound import BoundJob
from chainsched.tasks.job import Job, checked_params
from chainsched.tasks.naming import call_label, call_text
from chainsched.tasks.rules import rules_of
from chainsched.triggers.base import Facts, Timetable
from chainsched.triggers.convert import as_timetable
from chainsched.triggers.moments import zone_to_data
from chainsched.triggers.simple import At
from chainsched.types import OrderOptions

ORDER_OPTIONS = tuple(OrderOptions.__annotations__)

_pattern = lru_cache(maxsize=1024)(as_timetable)


def timetable(catalog: Catalog, trigger: Any, id: str | None = None) -> Timetable:
    dialect = catalog.dialect
    # Entries with the same text get the same object, and so share each answer.
    times = _pattern(trigger, dialect) if type(trigger) is str else as_timetable(trigger, dialect)
    return times.seeded(id) if id is not None and times.needs_seed else times


class _Hashed(Declaration):
    """An entry with an `H`, whose times are settled by whoever gives it its id."""

    __slots__ = ()

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "id" and value:
            self.trigger = self.trigger.seeded(value)


def declaration(
    catalog: Catalog,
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
    rules, store = rules_of(overlap, misfire, misfire_after, jitter), catalog.store
    zone = None if timezone is None else zone_of(timezone)
    events = trigger if type(trigger) is DirectoryChanged else None
    times = Described(events.describe()) if events else timetable(catalog, trigger)
    if times.is_foreign:
        times.seeded("").next_time(catalog.clock.now(), Facts(zone or catalog.zone))
    name, plan, arguments = target(catalog, *unbound(task, args, kwargs))
    kind = _Hashed if times.needs_seed else Declaration
    entry = kind("", times, name, plan, rules, zone, None, arguments)
    entry.events, entry.begins_paused, entry.by_name = events, paused, isinstance(task, str)
    if params is not None:
        entry.params = store.dump(checked_params(params), "params")
    if payload is not None or order or (plan is None and catalog.chain(name)):
        if plan is not None or isinstance(catalog.named.get(name), Job):
            raise TypeError(f"payload= and order= are for chains, and {name} is a job; use params=")
        entry.payload, entry.order = store.dump(payload), _order_options(catalog, name, order or {})
    if plan is None or (plan.job and plan.job.key_names):
        try_out(catalog, entry)
    return entry


def try_out(catalog: Catalog, entry: Declaration) -> None:
    """Raise ValueError if its work would lack a value that a limit, a wait or its id names."""
    now = catalog.clock.now()
    work = adding.work_of(catalog, entry, now, now, ONCE, 0)
    if entry.order and "id" in entry.order:
        adding.order_id(catalog, entry.order["id"], work)
    adding.check(catalog, work, entry.plan or catalog.plans.get(work.queue))


def target(
    catalog: Catalog, task: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None
) -> tuple[str, Plan | None, Any]:
    """Return the task's name, and either its plan or, for a name, its encoded arguments."""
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
        _check_call(catalog, job, args, kwargs)
        if (args or kwargs) and catalog.is_registered(job):
            job.call.form.check(args, kwargs)
        with catalog.lock:
            return job.label, catalog.local_plan(job, args, kwargs), None

    name = checked_name(task, "a name") if isinstance(task, str) else task.name
    # With a shared store, another process may be the one that knows it.
    known = catalog.named.get(name) if catalog.is_durable else catalog.lookup(name)
    if isinstance(known, Job):
        _check_call(catalog, known, args, kwargs)
    elif known is not None and (args or kwargs):
        raise TypeError(f'chain "{name}" takes no arguments; use params= or payload=')
    if not args and not kwargs:
        return name, None, None
    if not catalog.store.copy:
        return name, None, [args, kwargs]
    from chainsched.tasks.form import dump_arguments

    dump = known.call.form.dump if isinstance(known, Job) else dump_arguments
    return name, None, dump(args, kwargs)


def unbound(
    task: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None
) -> tuple[Any, Any, Any]:
    if not isinstance(task, BoundJob):
        return task, args, kwargs
    if args or kwargs:
        raise TypeError(f"{task!r} has its arguments already; leave out args= and kwargs=")
    return task.job, task.args, task.kwargs


def _check_call(
    catalog: Catalog, job: Job, args: tuple[Any, ...], kwargs: Mapping[str, Any] | None
) -> None:
    job.call.check(args, kwargs)
    catalog.check_job(job, args, kwargs)


def _order_options(catalog: Catalog, chain: str, order: Mapping[str, Any]) -> dict[str, Any]:
    known = catalog.chain(chain)
    for option, value in order.items():
        if one_of(option, "an order option", ORDER_OPTIONS) == "priority":
            checked_priority(value)
        elif option == "title" and value is not None:
            checked_title(value)
        elif option == "id":
            if not template.names_in(checked_name(value, "an order's id")) & {"date", "due"}:
                raise ValueError(
                    f'the order id "{value}" would be the same each time; put {{date}} or {{due}} '
                    "in it"
                )
        elif known is not None and value is not None:
            known.place(value)
    return {"priority": 0, **order}


def default_label(entry: Declaration, catalog: Catalog) -> str:
    args, kwargs = _arguments(entry, catalog)
    job = entry.plan.job if entry.plan else catalog.named.get(entry.name)
    # Where only another process knows the parameters, any of them may be a secret.
    names = job.call.names if args and isinstance(job, Job) else ["secret"] * len(args)
    return call_label(entry.name, args, kwargs, names)


def default_text(entry: Declaration, catalog: Catalog) -> str:
    """Return the default id with nothing left out, as stores of schema version 1 have it."""
    job = entry.plan.job if entry.plan else None
    is_unnamed = job is not None and job.label == printable(job.call.label)
    name = printable(job.call.text) if job and is_unnamed else entry.name
    return call_text(name, *_arguments(entry, catalog))


def _arguments(entry: Declaration, catalog: Catalog) -> tuple[Sequence[Any], Any]:
    if entry.plan is not None:
        return entry.plan.args, entry.plan.kwargs
    args, kwargs = catalog.store.load(entry.arguments) or ((), None)
    return args, kwargs


def is_same_call(one: Declaration, other: Declaration) -> bool:
    """Whether two entries of one label also have the same task and arguments."""
    calls = [
        it.plan and (it.plan.job and it.plan.job.task, it.plan.args, it.plan.kwargs)
        for it in (one, other)
    ]
    return calls[0] == calls[1]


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


def as_stored(
    catalog: Catalog, entry: Declaration, id: str | None, is_known: bool, is_active: bool
) -> Declaration | None:
    """For a durable store: return the entry as data, or None if it can only be declared.

    `is_known` says whether it was given a name, or a task that was registered by then.
    """
    plan, is_once = entry.plan, type(entry.trigger) is At
    has_arguments = entry.params or entry.payload or (plan and (plan.args or plan.kwargs))
    # No start would declare these again, so they are stored or refused.
    must = entry.by_name or is_once or (is_active and has_arguments)
    if not entry.events and (must or (is_known and id is not None)):
        try:
            return _stored(catalog, entry, id)
        except (TypeError, ValueError):
            if must:
                raise
    if id is None and "<lambda>" in entry.name:
        raise ValueError("with a durable store a lambda needs an id=, to find its state by")
    return None


def _stored(catalog: Catalog, entry: Declaration, id: str | None) -> Declaration:
    plan, is_once = entry.plan, type(entry.trigger) is At
    if plan is not None and plan.job is not None:
        given = plan.job.task if plan.job.is_wrapper else plan.job
        if (job := catalog.registered(given)) is None:
            why = "is a one-off" if is_once else "has arguments and comes after start()"
            raise unregistered(f"this entry {why}", plan.job)
        name, _, arguments = target(catalog, job.name, plan.args, plan.kwargs)
        entry = evolve(entry, name=name, plan=None, arguments=arguments)
    if id is None and not is_once:
        raise ValueError(
            f'a stored entry that recurs needs an id=, or each start would add "{entry.name}" again'
        )
    zone_to_data(entry.zone)
    try:
        entry.trigger.to_data()
    except TypeError as error:
        raise TypeError(f"{error}; schedule the task itself, before start(), instead") from None
    return entry


def unregistered(what: str, job: Job) -> ValueError:
    return ValueError(
        f"{what}, so it should survive a restart, but {job.label} is not registered; "
        f"call scheduler.register({job.name}) when the program starts"
    )
