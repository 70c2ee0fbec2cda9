"""Everything that this process has been told about: jobs, chains, entries, collectors."""

import json
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import copy
from datetime import tzinfo
from types import BuiltinMethodType, MethodType
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary
from zlib import crc32

from attrs import define

from chainsched._values import near_miss, once
from chainsched.chains.chain import JobChain, Place, queue_at
from chainsched.clock import Clock
from chainsched.collectors.base import TaskCollector
from chainsched.engine.catalog import references
from chainsched.engine.catalog.references import Named
from chainsched.listeners import SchedulerListener
from chainsched.model.definitions import LOCAL, Declaration, Plan, job_queue
from chainsched.model.queues import Demands
from chainsched.model.records import RunRecord, Work
from chainsched.services.base import SchedulingService
from chainsched.services.manual import ManualService
from chainsched.stores.base import Store
from chainsched.tasks.job import Job
from chainsched.tasks.middleware import Middleware, metadata_of
from chainsched.triggers.base import Facts
from chainsched.types import Dialect

if TYPE_CHECKING:
    from chainsched.engine.views import Run
    from chainsched.triggers.holidays import Holidays

MAX_WRAPPERS = 256


@define(eq=False, repr=False)
class Outlet:
    """A service, and the tag by which the queues of unnamed tasks name it. Plans keep it alive."""

    service: SchedulingService | None
    """None for the event loop."""
    tag: str


def local_demands(queue: str) -> tuple[str, Demands, str]:
    """Return what the name of a local queue says: its tag, its demands, and its one entry."""
    _, rules, label, entry = (*queue.split("\t"), "", "")[:4]
    tag, needs, on_interrupt = json.loads(rules)
    return tag, Demands.from_data(label or None, needs, None, on_interrupt), entry


def demands_of(plan: Plan) -> Demands:
    job, admission = plan.job, plan.place.chain.need if plan.place else None
    return (
        Demands(job.label, job.needs, admission, job.on_interrupt)
        if job
        else Demands(None, (), admission)
    )


def _identity(task: object) -> object:
    """A bound method is made anew at each look, from two objects that last."""
    if type(task) is MethodType:
        return id(task.__self__), task.__func__
    return (id(task.__self__), task.__name__) if type(task) is BuiltinMethodType else id(task)


class Catalog:
    """`lock` guards changes, and `version` counts those that alter which queues are served."""

    def __init__(
        self,
        store: Store,
        clock: Clock,
        zone: tzinfo,
        dialect: Dialect,
        service: SchedulingService,
        holidays: "Holidays | None",
        params: dict[str, Any],
        max_coroutines: int,
        middleware: tuple[Middleware, ...],
    ) -> None:
        self.lock = threading.RLock()
        """The scheduler's one lock. It is held briefly, and never while a database is asked."""
        self.store, self.clock, self.is_shared = store, clock, store.is_shared
        self.is_durable = store.is_shared
        """Whether work is to outlive the process, as it also is when that is only simulated."""
        self.zone = zone
        self.plain_facts = Facts(zone)
        """For the triggers that need only a zone."""
        self.dialect: Dialect = dialect
        self.holidays = holidays
        self.params = params
        self.max_coroutines = max_coroutines
        self.middleware = middleware
        self.own_store = store
        """The one that the scheduler was given, whatever a simulation puts in its place."""
        self.version = 0
        self.default_service = service
        self.default_outlet = Outlet(service, "")
        self.outlets = WeakValueDictionary({"": self.default_outlet})
        self._by_service = WeakValueDictionary({id(service): self.default_outlet})
        self.named: dict[str, Named] = {}
        self.plans: dict[str, Plan] = {}
        self.entries: dict[str, Declaration] = {}
        self.seeds: dict[str, Declaration] = {}
        """Recurring entries stored before the first start, for a simulation to schedule."""
        self.doubles: dict[str, int] = {}
        self.collectors: dict[TaskCollector, str] = {}
        self.collected: dict[TaskCollector, tuple[tuple[str, ...], tuple[str, ...]]] = {}
        """The ids of each collector's entries, and the names that it has registered."""
        self.listeners: tuple[SchedulerListener, ...] = ()
        self.has_manual_service = isinstance(service, ManualService)
        self.checks_orders = False
        """Whether any chain has waits or keys, whose values a new order might lack."""
        self._local_plans: dict[int, Plan] = {}
        self._by_task: dict[object, tuple[Job, ...]] = {}
        self._wrappers: dict[int, Job] = {}
        self._shared_limits: references.SharedLimits = {}

    def copy(self, store: Store, clock: Clock) -> "Catalog":
        twin, tables = copy(self), (dict, WeakValueDictionary)
        vars(twin).update({key: copy(v) for key, v in vars(self).items() if isinstance(v, tables)})
        twin.lock, twin.store, twin.clock = threading.RLock(), store, clock
        twin.is_shared, twin.is_durable = store.is_shared, store.is_shared or self.is_durable
        return twin

    @once
    def holidays_digest(self) -> int:
        """What members tell each other's holidays by. It is 0 for none."""
        sketch = None if self.holidays is None else self.holidays.sketch(self.clock.now())
        return 0 if sketch is None else crc32(ascii(sketch).encode())

    def plan_for(self, work: Work) -> Plan | None:
        return work.plan or self.plans.get(work.queue) or self.plan_of_entry(work.entry or "")

    def plan_of_entry(self, id: str) -> Plan | None:
        entry = self.entries.get(id)
        return (entry.plan or self.plans.get(job_queue(entry.name))) if entry else None

    def outlets_in_use(self) -> set[Outlet]:
        """Return those that do not only serve a launch."""
        plans = (*self.plans.values(), *(it.plan for it in self.entries.values() if it.plan))
        return {self.default_outlet, *(plan.outlet for plan in plans)}

    def metadata(self) -> Any:
        """Return, encoded, what is to travel with the work that the caller is adding."""
        if not self.middleware or not (metadata := metadata_of(self.middleware)):
            return None
        return self.store.dump(metadata, "metadata")

    def open_transaction(self) -> Any:
        """Return the application's connection, if the store has calls join its transaction."""
        return self.own_store.open_transaction()

    def view(self, record: RunRecord) -> "Run":
        from chainsched.engine.views import Run  # a program that never looks need not load it

        return Run.of(record, self.zone)

    def lookup(self, name: str) -> Named:
        try:
            return self.named[name]
        except KeyError:
            hint = near_miss(name, self.named) or "; register it first"
            raise ValueError(f'no job or chain is registered as "{name}"{hint}') from None

    def chain(self, name: str) -> JobChain | None:
        found = self.named.get(name)
        return found if isinstance(found, JobChain) else None

    def chains(self) -> dict[str, JobChain]:
        """Return the chains that users wrote, as opposed to those made for a fork's branches."""
        return {k: v for k, v in self.named.items() if isinstance(v, JobChain) and not v.is_branch}

    def with_inner(self, chain: JobChain) -> Iterator[JobChain]:
        """Yield the chain, and those of its forks and its nodes, however deep."""
        yield chain
        for place in chain.places.values():
            job = getattr(self.plans.get(place.queue), "job", None)
            nested = self.chain(str(getattr(place.target, "name", place.target)))
            for inner in (*place.branches, nested) if nested and job is None else place.branches:
                yield from self.with_inner(inner)

    def signals_of(self, chain: JobChain) -> set[str]:
        return {it.signal for inner in self.with_inner(chain) for it in inner.waits if it.signal}

    def label_of(self, name: str) -> str:
        """Return what a registered job is called in history and in limits."""
        return getattr(self.named.get(name), "label", name)

    def is_registered(self, job: Job | None) -> bool:
        return job is not None and self.named.get(job.name) is job

    def registered(self, task: object) -> Job | None:
        """Return the job that is this very job, or the one that has this task, if registered."""
        if isinstance(task, Job):
            return task if self.is_registered(task) else None
        jobs = self._by_task.get(_identity(task)) if self._by_task else None
        if jobs is None or len(jobs) == 1:
            return jobs[0] if jobs else None
        return next((job for job in jobs if job.name == job.call.name), None)

    def job_for(self, task: Any) -> Job:
        if isinstance(task, Job):
            return task
        job = self._wrappers.get(id(task))
        if job is None:
            if len(self._wrappers) >= MAX_WRAPPERS:
                self._wrappers.clear()
            job = self._wrappers[id(task)] = Job(task)  # which keeps the task, and so its id
            job.is_wrapper = True
        return job

    def known_plan(self, job: Job) -> Plan | None:
        """Return the job's plan if it was checked before, and nothing has been dropped since."""
        return self._local_plans.get(id(job))

    def forget_local_plans(self) -> None:
        self._local_plans.clear()

    def local_plan(self, job: Job, args: tuple[Any, ...], kwargs: Mapping[str, Any] | None) -> Plan:
        plan = self.known_plan(job)
        if plan is None:
            if job.on_exit or job.needs:
                self.register((), using=job)
            outlet = self._outlet(job)
            rules = json.dumps([outlet.tag, job.needs, job.on_interrupt], separators=(",", ":"))
            if len(self._local_plans) >= MAX_WRAPPERS:
                self._local_plans.clear()
            plan = self._local_plans[id(job)] = Plan(LOCAL + rules, outlet, job)
        return Plan(plan.queue, plan.outlet, job, args, kwargs) if args or kwargs else plan

    def check_job(self, job: Job, args: tuple[Any, ...], kwargs: Any) -> None:
        if job.params:
            self.store.dump(job.params, f'job "{job.name}": params')
        if job.window is not None:  # so that a container of holidays is read here, not in a step
            job.window.span(self.clock.now(), self.zone)
        if check := getattr(job.service or self.default_service, "check", None):
            check(job.task, args, kwargs)

    def checked(self, items: Iterable[Any]) -> list[Named]:
        named: list[Named] = [it if isinstance(it, JobChain) else self.job_for(it) for it in items]
        for item in named:
            if isinstance(item, Job):
                self.check_job(item, (), None)
            for place in item.places.values() if isinstance(item, JobChain) else ():
                if isinstance(place.target, Job):
                    self.check_job(place.target, *place.arguments)
        return named

    def register(
        self, items: Iterable[Named], *, using: Job | None = None, dropping: Collection[str] = ()
    ) -> None:
        """Drop some names and register the items with all that they contain, or do nothing."""
        kept, limits = self.named, self._shared_limits
        if dropping:
            gone = set(dropping)
            kept = {name: item for name, item in kept.items() if name not in gone}
            limits = {lock: use for lock, use in limits.items() if use[1] not in gone}
        new: dict[str, Named] = {}
        jobs: list[Job] = [using] if using else []
        references.gather(
            [*items, *(references.follow_ups(using) if using else ())], kept, new, jobs
        )
        named = {**kept, **new} if new else kept  # a new dict, because readers hold no lock
        if dropping:
            references.check_names(
                named, [job for job in named.values() if isinstance(job, Job)], named
            )
        references.check_names(new, jobs, named)
        limits.update(references.shared_limits(jobs, limits))
        self._shared_limits = limits
        if new or dropping:
            afresh = bool(dropping) or any(name in kept for name in new)
            self.named = named
            self._plan(named.items() if afresh else new.items(), afresh)

    def _plan(self, items: Iterable[tuple[str, Named]], afresh: bool) -> None:
        plans, by_task = ({}, {}) if afresh else (self.plans, self._by_task)
        if afresh:
            self._local_plans.clear()
        for name, item in items:
            if isinstance(item, Job):
                spots: list[tuple[str, Job | None, Place | None]] = [(job_queue(name), item, None)]
                key = _identity(item.task)
                by_task[key] = (*by_task.get(key, ()), item)
            else:
                spots = [(queue_at(name, None), None, None)]
                spots += [(p.queue, self._job_at(p), p) for p in item.places.values()]
            for queue, job, place in spots:
                args, kwargs = place.arguments if place else ((), None)
                plans[queue] = Plan(queue, self._outlet(job), job, args, kwargs, place)
                self.checks_orders |= bool(place and (place.chain.waits or (job and job.key_names)))
        self.plans, self._by_task = plans, by_task
        self.version += 1

    def _job_at(self, place: Place) -> Job | None:
        target = self.named[place.target] if isinstance(place.target, str) else place.target
        return target if isinstance(target, Job) else None

    def _outlet(self, job: Job | None) -> Outlet:
        service, default = job and job.service, self.default_service
        # These two say where all code runs, coroutines included.
        decides = isinstance(default, ManualService) or hasattr(default, "invoke")
        if job is None or (service is None and (decides or not job.call.is_async)):
            return self.default_outlet
        if (outlet := self._by_service.get(id(job.service))) is None:
            tag = "async" if service is None else f"for {job.label}"
            tag += f"#{self.version}" * (tag in self.outlets)
            outlet = self.outlets[tag] = self._by_service[id(job.service)] = Outlet(
                job.service, tag
            )
            self.has_manual_service |= isinstance(job.service, ManualService)
            self.version += 1
        return outlet
