"""Everything that this process has been told about: jobs, chains, entries, collectors."""

from collections.abc import Collection, Iterable, Mapping
from copy import copy
from datetime import tzinfo
from types import BuiltinMethodType, MethodType
from typing import TYPE_CHECKING, Any

from chainsched._values import near_miss
from chainsched.chains.chain import JobChain, Place, queue_at
from chainsched.collectors.base import TaskCollector
from chainsched.engine import references
from chainsched.engine.plans import Declaration, Plan
from chainsched.engine.references import Named
from chainsched.listeners import SchedulerListener
from chainsched.services.base import SchedulingService
from chainsched.services.manual import ManualService
from chainsched.tasks.job import Job

if TYPE_CHECKING:
    from chainsched.triggers.holidays import Holidays

DEFAULT_LANE = "default"
LOOP_LANE = "loop"
LOCAL = "local\t"
"""Begins the queues of unnamed tasks, which only a process that declared them can run."""

MAX_WRAPPERS = 256


def job_queue(name: str) -> str:
    return f"job\t{name}"


def _identity(task: object) -> object:
    """A bound method is made anew at each look, from two objects that last."""
    if type(task) is MethodType:
        return id(task.__self__), task.__func__
    return (id(task.__self__), task.__name__) if type(task) is BuiltinMethodType else id(task)


class Catalog:
    """Definitions only: nothing here depends on the store or the clock.

    The engine's lock guards changes. `version` counts those that alter which queues are served.
    """

    def __init__(
        self,
        zone: tzinfo,
        dialect: str,
        service: SchedulingService,
        holidays: "Holidays | None",
        params: dict[str, Any],
    ) -> None:
        self.zone = zone
        self.dialect = dialect
        self.holidays = holidays
        self.params = params
        self.max_coroutines = 0
        self.version = 0
        self.default_service = service
        self.services: dict[object, SchedulingService] = {DEFAULT_LANE: service}
        self.queues: dict[object, set[str]] = {DEFAULT_LANE: set()}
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
        self._local_plans: dict[int, Plan] = {}
        self._by_task: dict[object, tuple[Job, ...]] = {}
        self._wrappers: dict[int, Job] = {}
        self._lock_limits: references.LockLimits = {}

    def copy(self) -> "Catalog":
        twin = copy(self)
        vars(twin).update({key: copy(v) for key, v in vars(self).items() if isinstance(v, dict)})
        twin.queues = {lane: set(queues) for lane, queues in self.queues.items()}
        return twin

    @property
    def has_manual_service(self) -> bool:
        return any(isinstance(service, ManualService) for service in list(self.services.values()))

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

    def label_of(self, name: str) -> str:
        """Return what a registered job is called in history and in limits."""
        return getattr(self.named.get(name), "label", name)

    def registered(self, task: object) -> Job | None:
        """Return the job that is this very job, or the one that has this task, if registered."""
        if isinstance(task, Job):
            return task if self.named.get(task.name) is task else None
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

    def local_plan(self, job: Job, args: tuple[Any, ...], kwargs: Mapping[str, Any] | None) -> Plan:
        plan = self.known_plan(job)
        if plan is None:
            if job.on_exit or job.locks:
                self.register((), using=job)
            kind = f"job\t{job.label}" if job.service else "async" if job.call.is_async else ""
            queue = LOCAL + kind
            if len(self._local_plans) >= MAX_WRAPPERS:
                self._local_plans.clear()
            plan = self._local_plans[id(job)] = Plan(queue, self._serve(queue, job), job)
        return Plan(plan.queue, plan.lane, job, args, kwargs) if args or kwargs else plan

    def release_services(self, in_use: Collection[object]) -> list[object]:
        """Forget the services that came with launches, and return their keys."""
        plans = (*self.plans.values(), *(it.plan for it in self.entries.values() if it.plan))
        kept = {DEFAULT_LANE, *in_use, *(plan.lane for plan in plans)}
        released = [lane for lane in self.services if lane not in kept]
        for lane in released:
            del self.services[lane], self.queues[lane]
        self._local_plans = {k: v for k, v in self._local_plans.items() if v.lane not in released}
        return released

    def register(
        self, items: Iterable[Named], *, using: Job | None = None, dropping: Collection[str] = ()
    ) -> None:
        """Drop some names and register the items with all that they contain, or do nothing."""
        kept, limits = self.named, self._lock_limits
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
        limits.update(references.lock_limits(jobs, limits))
        self._lock_limits = limits
        if new or dropping:
            afresh = bool(dropping) or any(name in kept for name in new)
            self.named = named
            self._plan(named.items() if afresh else new.items(), afresh)

    def _plan(self, items: Iterable[tuple[str, Named]], afresh: bool) -> None:
        plans, by_task = ({}, {}) if afresh else (self.plans, self._by_task)
        if afresh:
            self._local_plans.clear()
            for queues in self.queues.values():
                queues.difference_update(self.plans)
        for name, item in items:
            if isinstance(item, Job):
                spots: list[tuple[str, Job | None, Place | None]] = [(job_queue(name), item, None)]
                key = _identity(item.task)
                by_task[key] = (*by_task.get(key, ()), item)
            else:
                spots = [(queue_at(name, None), None, None)]
                spots += [(p.queue, self._job_at(p), p) for p in item.places.values()]
            for queue, job, place in spots:
                plans[queue] = Plan(queue, self._serve(queue, job), job, place=place)
        self.plans, self._by_task = plans, by_task
        self.version += 1

    def _job_at(self, place: Place) -> Job | None:
        target = self.named[place.target] if isinstance(place.target, str) else place.target
        return target if isinstance(target, Job) else None

    def _serve(self, queue: str, job: Job | None) -> object:
        """Have the job's service serve the queue, and return that service's key."""
        lane: object = DEFAULT_LANE
        default = self.default_service
        if job is not None and job.service is not None and job.service is not default:
            lane = id(job.service)
            self.services[lane] = job.service
        elif job is not None and job.call.is_async and job.service is None:
            # These two say where all code runs, coroutines included.
            decides = isinstance(default, ManualService) or hasattr(default, "invoke")
            lane = DEFAULT_LANE if decides else LOOP_LANE
        if queue not in self.queues.setdefault(lane, set()):
            self.queues[lane].add(queue)
            self.version += 1
        return lane
