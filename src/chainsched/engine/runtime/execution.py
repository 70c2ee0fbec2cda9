"""A TaskExecutor that is tied to a scheduler and to a piece of work."""

import time
from collections.abc import Callable, Coroutine, Generator
from contextlib import AbstractContextManager
from contextvars import Context
from datetime import datetime
from math import inf
from typing import TYPE_CHECKING, Any, Protocol, cast

from chainsched._tzinfo import moment_at
from chainsched._values import Duration, moment
from chainsched.chains.nodes import Goto
from chainsched.clock import running_loop
from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.runtime import results
from chainsched.engine.runtime.aside import Aside
from chainsched.engine.runtime.events import Events
from chainsched.engine.runtime.lanes import Lane
from chainsched.listeners import TaskExecutorListener
from chainsched.model.definitions import Plan
from chainsched.model.endings import FINAL
from chainsched.model.records import OrderWork, Work
from chainsched.services.loop import LoopService
from chainsched.tasks.context import TaskContext
from chainsched.tasks.errors import RunError
from chainsched.tasks.executor import Stop, TaskExecutor
from chainsched.tasks.exits import Start
from chainsched.tasks.locks import Need
from chainsched.types import LiveStatus, RunStatus

if TYPE_CHECKING:
    import chainsched

FRESH = 0.1


class Waiting(Protocol):
    def join(self, run: "Execution", timeout: Duration | None) -> bool: ...
    def until_over(self, run: "Execution") -> Coroutine[Any, Any, None]: ...
    def look_up(self, run: "Execution") -> None: ...
    def follow(self, run: "Execution") -> None: ...
    def needing_loop(self, run: "Execution") -> AbstractContextManager[None]: ...


class Host:
    """What a run needs of the scheduler that it is in."""

    scheduler: "chainsched.Scheduler"
    catalog: Catalog
    events: Events
    loops: LoopService
    waits: Waiting
    execute: Callable[["Execution"], None]
    stop: Callable[["Execution"], None]
    again: Callable[["Execution"], "Execution"]
    progressed: Callable[[], None]
    context: Callable[["Execution"], TaskContext]
    aside: Aside
    ask: Callable[["Execution", str], None]
    snapshot: Callable[[OrderWork], "chainsched.Order"]


class Execution(TaskExecutor):
    """The worker writes an attempt's ending here, and the next step stores it."""

    # What every run reads has a slot. The rest has its default on the class, and costs nothing.
    __slots__ = (
        *("_listeners", "_log", "_phase", "_stop", "began", "claim", "context", "ended", "error"),
        *("file", "host", "is_lent", "job", "lane", "member", "moves", "outcome", "params"),
        *("payload", "plan", "ready", "reason", "state", "value", "verdict", "work"),
    )
    lane: Lane
    is_lent: bool
    """It runs on the host's thread, and not on one of its service's."""
    waits = 0
    """For how many other runs or orders it is waiting."""
    is_held = False
    """The store did not take its ending when it was first offered."""
    is_refused = False
    """The store has refused its ending, which has been replaced with a failure."""
    needs_loop = False
    """It is blocked on a coroutine, or on a run that needs the event loop."""
    was_interrupted = False
    """By Ctrl-C, on a thread that the host lent."""
    holds: tuple[Need, ...] = ()
    member: str | None
    try_number = 1
    ready: float | None
    began: float | None
    called: float | None = None
    """When the task itself was called, if it holds any places."""
    deadline = inf
    deadline_stop: Stop | None = None
    abandoned = False
    """Stopped by request, so there is no further attempt."""
    outcome: str | None
    """None if the attempt never began."""
    value: Any
    error: BaseException | None
    reason: str | None
    detached = False
    """Its work is an order, or may be run by another process; only the store knows its end."""
    seen_as: RunStatus | None = None
    """While it is detached: its status in the process that runs it, at the last look."""
    seen_at = -inf
    is_provisional = False
    """It was added in the application's transaction, and has not been seen in the store since."""
    keeps_result = False
    kept: results.Kept | None = None
    """Its value, as the store keeps it."""
    context: Any
    """The attempt's, once something has asked for it."""
    surroundings: Context | None = None
    """With middleware: the context variables as they were within the attempt."""
    hopeless = False
    """The error is one that another attempt would not mend."""
    exit_code: int | None = None
    follow_ups: tuple[tuple[Start, object], ...] = ()
    puts_off = False
    """Whether the orders among them are added by a later transaction."""
    shared_progress: tuple[object, ...] = ("running", None, None, None)
    shares_at = -inf
    given_params: Any = None
    # For a step
    state: str | None
    payload: Any
    params: Any
    goto: Goto | None = None
    goto_delay = 0.0
    file: list[Any] | None
    close_file: Callable[[], Exception | None] | None = None
    file_left: list[Any] | None = None

    def __init__(self, host: Host, work: Work, plan: Plan | None) -> None:
        self.host = host
        self.work = work
        self.plan = plan
        self.job = plan.job if plan else None
        self._phase, self._listeners, self.ended, self.verdict = "waiting", (), 0.0, FINAL
        self._stop = self._log = self.error = self.reason = self.state = self.file = None
        self.member = self.ready = self.began = self.outcome = self.value = self.context = None
        self.params = self.payload = None
        self.claim = self.moves = 0

    def __call__(self) -> None:
        self.host.execute(self)

    @property
    def scheduler(self) -> "chainsched.Scheduler":
        return self.host.scheduler

    @property
    def own_context(self) -> TaskContext:
        if self.context is None:
            self.context = self.host.context(self)
        return cast(TaskContext, self.context)

    @property
    def _aside(self) -> Aside:
        return self.host.aside

    @property
    def id(self) -> str:
        return str(self.work.id)

    @property
    def name(self) -> str:
        return self.job.label if self.job else self.work.name

    @property
    def entry(self) -> str | None:
        return self.work.entry

    @property
    def step(self) -> tuple[str, str, str | None] | None:
        work = self.work
        return (work.name, work.key, self.state) if isinstance(work, OrderWork) else None

    @property
    def root(self) -> int | None:
        return self.work.root if isinstance(self.work, OrderWork) else None

    @property
    def due(self) -> datetime:
        return moment_at(self.work.due, self.work.zone or self.host.catalog.zone)

    @property
    def started(self) -> datetime | None:
        self._refresh()
        return moment(self.began, self.work.zone or self.host.catalog.zone)

    @property
    def ready_since(self) -> datetime:
        zone = self.work.zone or self.host.catalog.zone
        return moment_at(self.ready or self.work.due, zone)

    @property
    def attempt(self) -> int:
        return self.try_number

    @property
    def status(self) -> RunStatus:
        if self.detached and self.is_alive:
            return self.seen_as or super().status
        return super().status

    @property
    def is_alive(self) -> bool:
        self._refresh()
        return super().is_alive

    def _refresh(self) -> None:
        # What a coroutine has just awaited is fresh enough, so that it need not block to read it.
        if self.detached and not (running_loop() and time.monotonic() < self.seen_at + FRESH):
            self.host.waits.look_up(self)

    def add_listener(self, listener: TaskExecutorListener) -> None:
        super().add_listener(listener)
        if self.detached and len(self._listeners) == 1:
            self.host.waits.follow(self)

    def stop(self) -> None:
        self.host.stop(self)

    def run_again(self) -> TaskExecutor:
        return self.host.again(self)

    def _set_paused(self, paused: bool, event: str) -> None:
        super()._set_paused(paused, event)
        if self.detached and self._phase == "waiting":
            self.host.ask(self, "pause" if paused else "resume")

    def join(self, timeout: Duration | None = None) -> bool:
        return self.host.waits.join(self, timeout)

    def result(self, timeout: Duration | None = None) -> Any:
        if not self.join(timeout):
            raise TimeoutError(f"{self.name} is still {self.status} after {timeout} seconds")
        return self._result()

    def __await__(self) -> Generator[Any, None, Any]:
        yield from self.host.waits.until_over(self).__await__()
        return self._result()

    def failure(self) -> Exception:
        """Return what stands for the ending of a run that did not succeed."""
        if self._phase in ("failed", "timed_out") and isinstance(self.error, Exception):
            return self.error
        error = RunError(f"{self.name} {self._phase}: {self.reason}")
        error.__cause__ = self.error
        return error

    def _result(self) -> Any:
        if self._phase != "succeeded":
            raise self.failure()
        if self.value is results.ELSEWHERE:
            return results.revived(self.name, self.kept, self.host.catalog.named)
        return self.value

    @property
    def live_status(self) -> LiveStatus:
        status = self.status
        return "pausing" if status == "paused" and not self._is_still else status

    def _stillness_changed(self) -> None:
        self.host.progressed()

    def _tell(self, event: str, *details: object) -> None:
        if event.endswith("_changed"):
            self.host.progressed()
        if self._listeners:
            events = self.host.events
            events.callbacks.post(
                self.work.id, events.call, self._listeners, event, (self, *details)
            )
