"""Everything that this process has been told about: jobs, chains, entries, collectors."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from datetime import tzinfo
from typing import TYPE_CHECKING, Any

from chainsched._values import near_miss
from chainsched.chains.chain import JobChain, Place, queue_at
from chainsched.collectors.base import TaskCollector
from chainsched.engine.plans import Declaration, Plan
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

Named = Job | JobChain


def job_queue(name: str) -> str:
    return f"job\t{name}"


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
        self.collected: dict[TaskCollector, frozenset[str]] = {}
        self.listeners: tuple[SchedulerListener, ...] = ()
        self._wrappers: dict[int, Job] = {}
        self._lock_limits: dict[str, tuple[int | None, str]] = {}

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

    def name_of(self, job: Job) -> str | None:
        """Return the name under which this very job, or its task, is registered, if it is."""
        if self.named.get(job.name) is job:
            return job.name
        for name, known in self.named.items() if job.is_wrapper else ():
            if isinstance(known, Job) and known.task == job.task:
                return name
        return None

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

    def local_plan(self, job: Job, args: tuple[Any, ...], kwargs: Mapping[str, Any] | None) -> Plan:
        if job.on_exit or job.locks:
            self.register((), using=job)
        kind = f"job\t{job.label}" if job.service else "async" if job.call.is_async else ""
        queue = LOCAL + kind if kind else LOCAL
        return Plan(queue, self._serve(queue, job), job, args, kwargs)

    def register(self, items: Iterable[Named], using: Job | None = None) -> None:
        """Register the items and all that they contain, or nothing if one of them is wrong."""
        new: dict[str, Named] = {}
        jobs: list[Job] = [using] if using else []
        self._gather([*items, *(_follow_ups(using) if using else ())], new, jobs)
        if not new and not jobs:
            return
        named = {**self.named, **new} if new else self.named  # readers hold no lock
        self._check_names(new, jobs, named)
        self._check_locks(jobs)
        if new:
            replaces = any(self.named.get(name, item) is not item for name, item in new.items())
            self.named = named
            self._plan(named.items() if replaces else new.items(), afresh=replaces)

    def unregister(self, names: Iterable[str]) -> None:
        gone = {name: self.lookup(name) for name in names}
        named = {name: item for name, item in self.named.items() if name not in gone}
        self._check_names(named, [job for job in named.values() if isinstance(job, Job)], named)
        self.named = named
        self._lock_limits = {}
        self._plan(named.items(), afresh=True)

    def _gather(self, pending: list[Any], new: dict[str, Named], jobs: list[Job]) -> None:
        while pending:
            item = pending.pop()
            if isinstance(item, str) or new.get(item.name) is item:
                continue
            other = new.get(item.name) or self.named.get(item.name)
            if other is item:
                continue
            if other is not None and (item.name in new or not _is_version_of(item, other)):
                raise ValueError(
                    f'two different things are named "{item.name}": {other!r} and {item!r}; '
                    "give one of them another name"
                )
            new[item.name] = item
            parts = [item] if isinstance(item, Job) else _parts(item)
            for part in parts:
                if isinstance(part, Job):
                    jobs.append(part)
                    pending += _follow_ups(part)
                else:
                    pending.append(part)

    def _check_names(
        self, new: Mapping[str, Named], jobs: list[Job], named: Mapping[str, Named]
    ) -> None:
        users = [(f'job "{job.name}" starts', _follow_ups(job)) for job in jobs if job.on_exit]
        chains = [item for item in new.values() if isinstance(item, JobChain)]
        users += [(f'chain "{chain.name}" uses', list(_parts(chain))) for chain in chains]
        for user, targets in users:
            for target in targets:
                if isinstance(target, str) and target not in named:
                    hint = near_miss(target, named) or "; register it first, or in the same call"
                    raise ValueError(f'{user} "{target}", which is not registered{hint}')
        for chain in chains:
            _check_nesting(chain, named, ())

    def _check_locks(self, jobs: list[Job]) -> None:
        limits: dict[str, tuple[int | None, str]] = {}
        for job in jobs:
            for lock in job.locks:
                if lock.exclusive:
                    continue
                limit, user = limits.get(lock.name) or self._lock_limits.get(lock.name, (0, ""))
                redefined = lock.name not in limits and any(j.label == user for j in jobs)
                if user and limit != lock.limit and not redefined:
                    raise ValueError(
                        f'lock "{lock.name}" has the limit {lock.limit} in job "{job.label}" '
                        f'but {limit} in job "{user}"; share one Lock object'
                    )
                limits[lock.name] = (lock.limit, job.label)
        self._lock_limits.update(limits)

    def _plan(self, items: Iterable[tuple[str, Named]], afresh: bool) -> None:
        plans = {} if afresh else self.plans
        if afresh:
            for queues in self.queues.values():
                queues.difference_update(self.plans)
        for name, item in items:
            if isinstance(item, Job):
                spots: list[tuple[str, Job | None, Place | None]] = [(job_queue(name), item, None)]
            else:
                spots = [(queue_at(name, None), None, None)]
                spots += [(p.queue, self._job_at(p), p) for p in item.places.values()]
            for queue, job, place in spots:
                plans[queue] = Plan(queue, self._serve(queue, job), job, place=place)
        self.plans = plans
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


def _is_version_of(item: Named, other: Named) -> bool:
    """Whether `item` is meant to replace `other`, rather than sharing its name by accident."""
    if isinstance(item, Job) and isinstance(other, Job):
        return item.label == item.name or item.label == other.label
    return isinstance(item, JobChain) and isinstance(other, JobChain)


def _parts(chain: JobChain) -> Iterator[Named | str]:
    for place in chain.places.values():
        yield from place.branches
        if place.target is not None:
            yield place.target


def _follow_ups(job: Job) -> list[Named | str]:
    rows = job.on_exit.rows.values() if job.on_exit else ()
    return [start.target for starts in rows for start in starts]


def _check_nesting(chain: JobChain, named: Mapping[str, Named], path: tuple[str, ...]) -> None:
    if chain.name in path:
        raise ValueError(f"chains contain each other: {' > '.join((*path, chain.name))}")
    for part in _parts(chain):
        if not isinstance(part, Job):
            inner = named.get(part if isinstance(part, str) else part.name)
            if isinstance(inner, JobChain):
                _check_nesting(inner, named, (*path, chain.name))
