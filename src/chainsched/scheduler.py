"""The facade: it holds the definitions, and delegates all else to its engine."""

import os
import threading
from collections.abc import Callable, Container, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from datetime import date, datetime, tzinfo
from functools import update_wrapper
from inspect import isroutine
from math import inf
from typing import (
    TYPE_CHECKING,
    Any,
    ParamSpec,
    Protocol,
    Self,
    TypedDict,
    TypeVar,
    Unpack,
    cast,
    overload,
)
from weakref import WeakSet

from chainsched._twins import twin
from chainsched._values import (
    Duration,
    one_of,
    optional_seconds,
    seconds,
    timestamp,
    whole_number,
    zone_of,
)
from chainsched.chains.chain import JobChain
from chainsched.clock import Clock
from chainsched.collectors.base import TaskCollector, TaskTable
from chainsched.engine.assembly import Engine
from chainsched.engine.catalog import declaring
from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.runtime.aside import Aside
from chainsched.history import History
from chainsched.listeners import SchedulerListener
from chainsched.orders import Orders
from chainsched.services.base import SchedulingService
from chainsched.services.threads import ThreadPoolService
from chainsched.stores.base import Store
from chainsched.stores.memory.store import MemoryStore
from chainsched.stores.swap import swapped
from chainsched.tasks.bound import BoundJob
from chainsched.tasks.executor import TaskExecutor
from chainsched.tasks.job import Job, JobRules, checked_params
from chainsched.tasks.middleware import Middleware, checked_middleware
from chainsched.tasks.task import Task
from chainsched.triggers.pattern import DIALECTS
from chainsched.types import (
    CrontabDialect,
    Dialect,
    EntriesBy,
    EntryOptions,
    Misfire,
    NodeMode,
    OrderOptions,
    Overlap,
    RunAction,
)

if TYPE_CHECKING:
    from chainsched.audit import Audit
    from chainsched.collectors.directory import DirectoryChanged
    from chainsched.engine.inspect.health import Health
    from chainsched.engine.views import Entry, Forecast, Preview, Usage
    from chainsched.triggers.base import TriggerLike
    from chainsched.triggers.holidays import Holidays

TaskLike = Task | BoundJob | Callable[..., Any] | str
T = TypeVar("T")
Q = ParamSpec("Q")
F = TypeVar("F", bound=Callable[..., Any])


class LaunchOptions(TypedDict, total=False):
    params: Mapping[str, Any] | None
    at: datetime | None
    force: bool
    unique: str | None
    connection: Any


class _ScheduledOptions(EntryOptions, total=False):
    id: str | None
    connection: Any


class Scheduler:
    """Runs tasks at their times, and orders through their chains. Safe to call from any thread.

    `with` and `async with` start and stop it.

    - `timezone` is that of its entries and of naive datetimes; by default the system's.
    - `service` runs the work; by default a `ThreadPoolService`.
    - `store` keeps the state; by default a `MemoryStore`.
    - `dialect` says how patterns are read, and `holidays` apply to every entry.
    - `params` are the defaults of every task's parameters.
    - `max_coroutines` is how many coroutines run at once.
    - `middleware` goes around each attempt, the first outermost.
    - With `daemon=False`, a started scheduler keeps the process alive.
    """

    def __init__(
        self,
        *,
        timezone: str | tzinfo | None = None,
        service: SchedulingService | None = None,
        store: Store | None = None,
        clock: Clock | None = None,
        dialect: Dialect = "cron4j",
        daemon: bool = True,
        holidays: "Holidays | Container[date] | None" = None,
        params: Mapping[str, Any] | None = None,
        max_coroutines: int = 100,
        middleware: Iterable[Middleware] = (),
    ) -> None:
        store = swapped(store)
        store = _checked(store, "store", "new_id", 'SQLiteStore("jobs.db")') or MemoryStore()
        service = _checked(service, "service", "free_capacity", "ExecutorService(executor)")
        if holidays is not None:
            from chainsched.triggers.holidays import as_holidays

            holidays = as_holidays(holidays)
        store.dump(defaults := checked_params(params), "params")
        one_of(dialect, "dialect", DIALECTS)
        most, zone = whole_number(max_coroutines, "max_coroutines"), zone_of(timezone)
        service = service or ThreadPoolService()
        settings = (
            zone,
            dialect,
            service,
            holidays,
            defaults,
            most,
            checked_middleware(middleware),
        )
        catalog = Catalog(store, clock or Clock(), *settings)
        self._engine = Engine(self, catalog)
        self._daemon = daemon
        self.orders = Orders(lambda: self._engine)
        """Its `Orders`: add orders to chains, and find them."""
        self.history = History(lambda: self._engine)
        """Its `History`: what has run, what runs, and what waits."""
        _schedulers.add(self)

    # Life

    def start(self) -> None:
        """Start firing entries and running work. A second call does nothing."""
        self._engine.launcher.start(daemon=self._daemon)

    def stop(
        self, *, wait: bool = True, grace: Duration = 10, timeout: Duration | None = None
    ) -> bool:
        """Start nothing new, ask what runs to stop, and return whether all of it has ended.

        Programs, worker processes and coroutines are ended once `grace` is over.

        With `wait=False` it only asks. Threads are waited for until `timeout`.
        """
        limit = optional_seconds(timeout, "timeout")
        return self._engine.launcher.stop(wait, seconds(grace, "grace"), limit)

    async def astop(self, *, grace: Duration = 10, timeout: Duration | None = None) -> bool:
        """Like `stop`, but the event loop goes on, so coroutines can end by themselves."""
        import asyncio

        self.stop(wait=False, grace=grace)
        if self._engine.catalog.clock.is_virtual:
            return self.stop(grace=grace, timeout=timeout)
        return await asyncio.to_thread(self.stop, grace=grace, timeout=timeout)

    def run_forever(self, *, grace: Duration = 7) -> None:
        """Start, and block until `stop()`, Ctrl-C or SIGTERM; then stop cleanly.

        The default `grace` lets the whole stop fit within the 10 seconds that Docker allows.
        """
        import signal

        grace = seconds(grace, "grace")

        has_signal = False

        def stop(number: int, _: object) -> None:
            nonlocal has_signal
            if has_signal and number == signal.SIGINT:  # a second Ctrl-C does not wait
                raise KeyboardInterrupt
            has_signal = True
            self.stop(wait=False, grace=grace)

        @contextmanager
        def stopping_on(number: int) -> Iterator[None]:
            with ExitStack() as stack:
                if threading.current_thread() is threading.main_thread():
                    previous = signal.signal(number, stop)
                    stack.callback(signal.signal, number, previous or signal.SIG_DFL)
                yield

        interrupts = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        with stopping_on(signal.SIGTERM), ExitStack() as stack, suppress(KeyboardInterrupt):
            # A KeyboardInterrupt would leave the start half done.
            with stopping_on(signal.SIGINT) if interrupts else nullcontext():
                self.start()
                stack.callback(self.stop, grace=grace)
            if has_signal:  # which may have come before there was anything to stop
                return
            # Windows delivers Ctrl-C only between waits.
            while not self._engine.launcher.ended.wait(1):
                pass

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        import asyncio

        engine = self._engine
        if engine.catalog.is_shared and not self.is_simulated:  # the loop must not wait for it
            await asyncio.to_thread(
                engine.launcher.start, daemon=self._daemon, loop=asyncio.get_running_loop()
            )
            return self
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        await self.astop()

    @property
    def is_started(self) -> bool:
        """Whether it has been started, and not stopped since."""
        return self._engine.pulse.is_started

    @property
    def is_simulated(self) -> bool:
        """Whether it is on a virtual clock, as in `simulate`."""
        return self._engine.catalog.clock.is_virtual

    @property
    def service(self) -> SchedulingService:
        """Where work runs, unless its job has a service of its own."""
        return self._engine.catalog.default_service

    @property
    def store(self) -> Store:
        """Where its state is kept."""
        return self._engine.catalog.store

    @property
    def timezone(self) -> tzinfo:
        """The zone of naive datetimes, and of entries that have none of their own."""
        return self._engine.catalog.zone

    @property
    def dialect(self) -> Dialect:
        """How it reads a pattern that is given as text."""
        return self._engine.catalog.dialect

    @property
    def holidays(self) -> "Holidays | None":
        """The holidays that apply to every entry, if any."""
        return self._engine.catalog.holidays

    def now(self) -> datetime:
        """Return the time on the scheduler's clock, which in a simulation is the virtual one."""
        return datetime.fromtimestamp(self._engine.catalog.clock.now(), self.timezone)

    @property
    def audit(self) -> "Audit":
        """The trail of what operators have done."""
        from chainsched.audit import Audit

        return Audit(lambda: self._engine)

    def health(self) -> "Health":
        """Say whether it is started, what is wrong, and which members share its store."""
        return self._engine.monitor.health()

    def add_listener(self, listener: SchedulerListener) -> None:
        """Tell it of this process's runs and orders. Raise TypeError if a method is async."""
        self._engine.registry.add_listener(listener)

    def remove_listener(self, listener: SchedulerListener) -> None:
        """Tell it no more. One that was never added is ignored."""
        self._engine.registry.remove_listener(listener)

    # Jobs and chains

    def register(self, *jobs_and_chains: Job | JobChain | Task | Callable[..., Any]) -> None:
        """Make their names usable. A name that is registered again gets the new version."""
        self._engine.registry.register(jobs_and_chains)

    @overload
    def job(self, function: Callable[Q, T], /) -> Job[Q, T]: ...
    @overload
    def job(self, /, **rules: Unpack[JobRules]) -> "_JobDecorator": ...
    def job(self, function: Any = None, /, **rules: Any) -> Any:
        """As a decorator: make a `Job` with these rules of the function, and register it.

        The `rules` are the keywords of `Job`. With none, `@scheduler.job` needs no parentheses.
        """

        def decorate(function: Callable[..., Any]) -> Job:
            self.register(job := Job(function, **rules))
            update_wrapper(job, job.task, updated=())
            return job

        return decorate if function is None else decorate(function)

    def unregister(self, *names: str) -> None:
        """Forget jobs or chains. Their waiting work is parked, not dropped."""
        self._engine.registry.unregister(names)

    @property
    def jobs(self) -> dict[str, Job]:
        """The jobs that are registered in this process, by name."""
        return {k: v for k, v in self._engine.catalog.named.items() if isinstance(v, Job)}

    @property
    def chains(self) -> dict[str, JobChain]:
        """The chains that are registered in this process, by name."""
        return self._engine.catalog.chains()

    def outlines(self) -> dict[str, dict[str, Any]]:
        """Return the `outline()` of each chain that this process or a live member knows."""
        return self._engine.monitor.outlines()

    def job_names(self) -> dict[str, str]:
        """Name the jobs and steps of all live members, and the tasks that this one schedules.

        Each comes with what history calls it, which for a function has its module too.
        """
        return self._engine.monitor.job_names()

    def limits(self) -> list["Usage"]:
        """Return the locks, limits and rates of the jobs and chains, and how full each is."""
        return self._engine.gauges.usage()

    def stop_job(self, name: str) -> bool:
        """Skip the job's recurring times, and hold its other work, until `resume_job`.

        Like each of the switches, it returns whether it has changed anything.
        """
        return self._engine.switches.set_job_stopped(name, True)

    def resume_job(self, name: str) -> bool:
        """Let a stopped job run again, and return whether it was stopped."""
        return self._engine.switches.set_job_stopped(name, False)

    def stopped_jobs(self) -> dict[str, str]:
        """Return each stopped job's name, with the reason."""
        return self._engine.switches.stopped_jobs()

    def set_node(self, chain: str | JobChain, state: str, mode: NodeMode) -> bool:
        """Have orders wait at a node ("stop"), pass it ("skip"), or run it again ("run")."""
        name = chain if isinstance(chain, str) else chain.name
        return self._engine.switches.set_node(name, state, mode)

    def node_modes(self, chain: str) -> dict[str, NodeMode]:
        """Return the chain's nodes that are stopped or skipped."""
        return cast(dict[str, NodeMode], self._engine.switches.node_modes(chain))

    # Entries

    def schedule(
        self,
        trigger: "TriggerLike | DirectoryChanged",
        task: TaskLike | JobChain,
        *,
        id: str | None = None,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        timezone: str | tzinfo | None = None,
        overlap: Overlap = "skip",
        misfire: Misfire = "once",
        misfire_after: Duration = 60,
        jitter: Duration | None = None,
        params: Mapping[str, Any] | None = None,
        payload: Any = None,
        order: OrderOptions | None = None,
        paused: bool = False,
        connection: Any = None,
    ) -> str:
        """Add an entry, or replace the one with that id, and return its id.

        For a chain, each firing adds an order with `params`, `payload` and, from `order`, its
        id, title, priority, state and end_state. With `paused`, an entry that is new begins paused.
        With a `connection` to the store's database, it exists only if that transaction commits.

        - `trigger` may be a pattern's text, a timedelta for an interval, or a datetime for once.
        - `task` may be a registered name. It is called with `args` and `kwargs`.
        - `id` is by default the task's qualified name with its arguments.
        - `overlap` says what a due time does while an earlier run has not ended.
        - `misfire` says which times run, of those noticed more than `misfire_after` late.
        - `jitter` starts each run up to that much later.

        A mistake in the trigger or the task is raised here, and not when the time comes.
        """
        engine, rules = self._engine, (overlap, misfire, misfire_after, jitter)
        task, args, kwargs = declaring.unbound(task, args, kwargs)
        job = engine.catalog.registered(task) if id is not None else None
        is_chain = isinstance(task, JobChain) and engine.catalog.chain(task.name) is task
        task, is_known = job or task, job is not None or is_chain
        if isinstance(task, JobChain):
            engine.registry.register([task])
        entry = declaring.declaration(
            engine.catalog,
            trigger,
            task,
            args,
            kwargs,
            timezone,
            *rules,
            params,
            payload,
            order,
            paused,
        )
        entry.metadata = engine.catalog.metadata()
        return engine.editor.schedule(entry, id, is_known, connection)

    def scheduled(
        self, trigger: "TriggerLike | DirectoryChanged", **options: Unpack[_ScheduledOptions]
    ) -> Callable[[F], F]:
        """As a decorator: schedule the function, and leave it as it is.

        The `options` are the keywords of `schedule`.
        """
        if isroutine(trigger):
            raise TypeError('scheduled needs a trigger, as in @scheduler.scheduled("0 3 * * *")')

        def decorate(function: F) -> F:
            self.schedule(trigger, function, **options)
            return function

        return decorate

    def reschedule(self, id: str, trigger: "TriggerLike") -> None:
        """Give the entry other times, until `restore_schedule`. A past time is refused."""
        self._engine.editor.reschedule(id, trigger)

    def move_next_run(self, id: str, to: datetime) -> None:
        """Move one run, which keeps its `context.date`. Times that it is moved past have none."""
        self._engine.editor.move_next_run(id, to)

    def restore_schedule(self, id: str) -> bool:
        """Undo `reschedule` and `move_next_run`, and return whether there was any to undo."""
        return self._engine.editor.restore_schedule(id)

    def deschedule(self, id: str, *, connection: Any = None) -> None:
        """Remove an entry. A run that has begun may end, and no other starts."""
        self._engine.editor.deschedule(id, connection)

    def pause(self, id: str) -> bool:
        """Skip the entry's times until `resume`, and return whether it was not yet paused.

        A one-off waits instead. Raise KeyError if there is no such entry.
        """
        return self._engine.editor.set_paused(id, True)

    def resume(self, id: str) -> bool:
        """Undo `pause`. A job that is stopped stays so, until `resume_job`."""
        return self._engine.editor.set_paused(id, False)

    def pause_all(self, until: datetime | None = None, catch_up: bool = False) -> bool:
        """Start nothing but what is launched by hand, until that time or `resume_all`.

        Recurring times are skipped or, with `catch_up`, follow their `misfire` afterwards.
        """
        return self._engine.switches.pause_all(until, catch_up)

    def resume_all(self) -> bool:
        """Undo `pause_all`, and return whether there was any to undo."""
        return self._engine.switches.resume_all()

    def get(self, id: str) -> "Entry":
        """Return a snapshot of the entry, or raise KeyError."""
        return self._engine.entries.get(id)

    @property
    def entries(self) -> list["Entry"]:
        """All entries, in the order of their ids."""
        return self.find_entries(limit=None)

    def find_entries(
        self,
        search: str | None = None,
        *,
        limit: int | None = 100,
        offset: int = 0,
        by: EntriesBy = "id",
    ) -> list["Entry"]:
        """Return a page of the entries whose id or job's name has `search` in it, in any case.

        With `by="next_run"` they are those that have a next run, the soonest first.
        """
        return self._engine.entries.find(search, limit, offset, by)

    def count_entries(self, search: str | None = None) -> int:
        """Count the entries that `find_entries` has for this `search`."""
        return self._engine.entries.count(search)

    def upcoming(
        self,
        id: str,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 10,
    ) -> list[datetime]:
        """Return the entry's coming due times, with holidays applied, as if runs took no time."""
        start = timestamp(since or self.now(), self.timezone)
        end = inf if until is None else timestamp(until, self.timezone)
        return self._engine.entries.upcoming(id, start, end, limit)

    def coming(
        self, ids: Iterable[str], *, since: datetime, until: datetime, limit: int = 100
    ) -> list[tuple[datetime, str]]:
        """Return the first due times of those of these entries that exist, each with its id."""
        start, end = (timestamp(it, self.timezone) for it in (since, until))
        return self._engine.entries.coming([*ids], start, end, limit)

    def preview(
        self, trigger: "TriggerLike", id: str | None = None, *, limit: int = 5
    ) -> "Preview":
        """Return the times that a trigger would have here or, with an `id`, for that entry."""
        return self._engine.entries.preview(trigger, id, whole_number(limit, "limit"))

    def forecast(self, *, until: datetime, step: Duration = 3600) -> "Forecast":
        """Count the runs that will fall due, by job. For many entries that is an estimate."""
        end, length = timestamp(until, self.timezone), seconds(step, "step", positive=True)
        return self._engine.entries.forecast(end, length)

    def explain(self, id: str, at: datetime | None = None) -> str:
        """Say why the entry did or did not run at a time, or else what it waits for now.

        With the id of a run, say what that waits for, or how it has ended.
        """
        return self._engine.entries.explain(id, at)

    # Runs

    @overload
    def launch(
        self, task: BoundJob[Coroutine[Any, Any, T]], **options: Unpack[LaunchOptions]
    ) -> TaskExecutor[T]: ...
    @overload
    def launch(self, task: BoundJob[T], **options: Unpack[LaunchOptions]) -> TaskExecutor[T]: ...
    @overload
    def launch(
        self,
        task: Task | Callable[..., Any] | str,
        *,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        **options: Unpack[LaunchOptions],
    ) -> TaskExecutor: ...
    def launch(
        self,
        task: TaskLike,
        *,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
        at: datetime | None = None,
        force: bool = False,
        unique: str | None = None,
        connection: Any = None,
    ) -> TaskExecutor:
        """Run a task once. With `force` it ignores its job's window, and the job being stopped.

        While a run of this task with the same `unique` has not begun, that run is returned. With a
        `connection` to the store's database, it exists only if that transaction commits.

        It starts as soon as it can, or `at` that time. `task` may be a registered name.
        """
        launches = self._engine.launches
        launch = launches.prepare(task, args, kwargs, params, at, force, unique, connection)
        return launches.write(*launch)

    def executor(self, id: str) -> TaskExecutor:
        """Return the executor of any run that the store knows, or raise KeyError."""
        return self._engine.launches.executor(id)

    def run_now(
        self, id: str, *, params: Mapping[str, Any] | None = None, due: date | None = None
    ) -> TaskExecutor:
        """Run an entry once, even a paused one, under its overlap rule and its job's rules.

        `due` is the past moment to run it for or, as a date, the day whose time that is.
        """
        engine = self._engine
        return engine.launches.run_now(
            id, params, None if due is None else engine.past.due(id, due)
        )

    def backfill(
        self, id: str, *, since: date, until: date, rerun: bool = False, dry_run: bool = False
    ) -> list[datetime]:
        """Run an entry for its past times from `since` and before `until`, and return those.

        They run one at a time, the oldest first. Unless `rerun`, those that succeeded are left out.
        """
        return self._engine.past.backfill(id, since, until, rerun, dry_run)

    def cancel_backfill(self, id: str) -> int:
        """Drop the times of the entry's backfill that have no run yet, and return their number."""
        return self._engine.past.cancel_backfill(id)

    @property
    def executors(self) -> list[TaskExecutor]:
        """This process's runs that are not over."""
        with self._engine.catalog.lock:
            runs = self._engine.runs
            return list(dict.fromkeys([*runs.running, *runs.handles.values()]))

    def steer_run(self, id: str, action: RunAction) -> None:
        """Ask a run in any process that shares the store to "pause", "resume" or "stop"."""
        self._engine.switches.steer_run(id, action)

    def run_pending(self) -> int:
        """Lend this thread to a ManualService until nothing is due. Return how many tasks ran."""
        return self._engine.lending.run_pending()

    # Sources

    def schedule_file(
        self, path: str | os.PathLike[str], *, dialect: CrontabDialect | None = None
    ) -> None:
        """Schedule a crontab's lines, and follow its edits. Raises CrontabError on bad lines."""
        self._engine.collectors.add_file(path, dialect)

    def deschedule_file(self, path: str | os.PathLike[str]) -> None:
        """Undo `schedule_file`, or raise KeyError if the file is not scheduled."""
        self._engine.collectors.remove_file(path)

    def add_collector(self, collector: TaskCollector, table: TaskTable | None = None) -> None:
        """Follow a collector. A first `table` is applied at once, and raises if it is bad."""
        self._engine.collectors.add(collector, table)

    def remove_collector(self, collector: TaskCollector) -> None:
        """Remove a collector and its rows, or raise ValueError if it is not this scheduler's."""
        self._engine.collectors.remove(collector)
        if removed := getattr(collector, "removed", None):
            removed(self)

    @property
    def collectors(self) -> list[TaskCollector]:
        """The collectors that it follows, those of `schedule_file` too."""
        return list(self._engine.catalog.collectors)

    # For coroutines

    @overload
    async def alaunch(
        self, task: BoundJob[Coroutine[Any, Any, T]], **options: Unpack[LaunchOptions]
    ) -> TaskExecutor[T]: ...
    @overload
    async def alaunch(
        self, task: BoundJob[T], **options: Unpack[LaunchOptions]
    ) -> TaskExecutor[T]: ...
    @overload
    async def alaunch(
        self,
        task: Task | Callable[..., Any] | str,
        *,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        **options: Unpack[LaunchOptions],
    ) -> TaskExecutor: ...
    async def alaunch(self, task: TaskLike, **options: Any) -> TaskExecutor:
        """Like `launch`, but the event loop goes on meanwhile."""
        launches = self._engine.launches
        return await launches.awrite(*launches.prepare(task, **options))

    aschedule = twin(schedule, adds_work=True)
    arun_now = twin(run_now, adds_work=True)
    abackfill = twin(backfill)
    areschedule = twin(reschedule)
    amove_next_run = twin(move_next_run)
    arestore_schedule = twin(restore_schedule)
    apreview = twin(preview)
    adeschedule = twin(deschedule)
    apause = twin(pause)
    aresume = twin(resume)
    aget = twin(get)
    afind_entries = twin(find_entries)
    aupcoming = twin(upcoming)
    aexplain = twin(explain)
    aexecutor = twin(executor)
    asteer_run = twin(steer_run)
    ahealth = twin(health)

    @property
    def _aside(self) -> Aside:
        return self._engine.aside


class _JobDecorator(Protocol):
    def __call__(self, function: Callable[Q, T], /) -> Job[Q, T]: ...


def _checked(value: T, what: str, method: str, example: str) -> T:
    if value is not None and (isinstance(value, type) or not hasattr(value, method)):
        raise TypeError(f"{what}= cannot be a {type(value).__name__}; pass one such as {example}")
    return value


_schedulers: WeakSet[Scheduler] = WeakSet()


def _start_afresh() -> None:
    for scheduler in _schedulers:
        scheduler._engine = scheduler._engine.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
