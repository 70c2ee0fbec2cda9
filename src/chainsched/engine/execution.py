"""A TaskExecutor that is tied to an engine and to a piece of work."""

from collections.abc import Generator
from datetime import datetime
from math import inf
from typing import TYPE_CHECKING, Any

from chainsched._values import Duration
from chainsched.engine import results
from chainsched.engine.views import moment
from chainsched.stores.records import OrderWork, Work
from chainsched.tasks.errors import RunError
from chainsched.tasks.executor import Stop, TaskExecutor

if TYPE_CHECKING:
    from chainsched.chains.nodes import Goto
    from chainsched.engine.core import Engine
    from chainsched.engine.lanes import Lane
    from chainsched.engine.plans import Plan
    from chainsched.scheduler import Scheduler
    from chainsched.tasks.exits import Start

# What the store made of an attempt.
FINAL = "final"
RETRY = "retry"
LATER = "later"  # it never began, and is ready again


class Execution(TaskExecutor):
    """The worker writes an attempt's ending here, and the next step stores it."""

    # Defaults live on the class, so that a run pays only for the fields that it uses.
    lane: "Lane"
    claim = 0
    is_lent = False
    """It runs on the host's thread, and not on one of its service's."""
    waits = 0
    """For how many other runs or orders it is waiting."""
    needs_loop = False
    """It is blocked on a coroutine, or on a run that needs the event loop."""
    was_interrupted = False
    """By Ctrl-C, on a thread that the host lent."""
    holds_locks = False
    member: str | None = None
    try_number = 1
    began: float | None = None
    ended = 0.0
    deadline = inf
    deadline_stop: Stop | None = None
    abandoned = False
    """Stopped by request, so there is no further attempt."""
    outcome: str | None = None
    """None if the attempt never began."""
    verdict = FINAL
    value: Any = None
    error: BaseException | None = None
    reason: str | None = None
    detached = False
    """Its work is an order, or may be run by another process; only the store knows its end."""
    is_awaited_elsewhere = False
    kept: str | None = None
    """Its value, as the store keeps it for another process."""
    hopeless = False
    """The error is one that another attempt would not mend."""
    exit_code: int | None = None
    follow_ups: "tuple[tuple[Start, object], ...]" = ()
    shared_progress: tuple[object, ...] = ("running", None, None, None)
    # For a step
    state: str | None = None
    moves = 0
    payload: Any = None
    params: Any = None
    goto: "Goto | None" = None
    goto_delay = 0.0
    file: list[Any] | None = None
    file_left: list[Any] | None = None

    def __init__(self, engine: "Engine", work: Work, plan: "Plan | None") -> None:
        self.engine = engine
        self.work = work
        self.plan = plan
        self.job = plan.job if plan else None
        # Every run reads these, which is slower from the class.
        self._stop = self._log = self.error = self.reason = self.state = self.file = None

    def __call__(self) -> None:
        self.engine.runs.execute(self)

    @property
    def scheduler(self) -> "Scheduler":
        return self.engine.scheduler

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
        return datetime.fromtimestamp(self.work.due, self.work.zone or self.engine.catalog.zone)

    @property
    def started(self) -> datetime | None:
        return moment(self.began, self.work.zone or self.engine.catalog.zone)

    @property
    def attempt(self) -> int:
        return self.try_number

    @property
    def status(self) -> str:
        return super().status if not self.detached or self.is_alive else self._phase

    @property
    def is_alive(self) -> bool:
        if self.detached and super().is_alive:
            self.engine.waits.look_up(self)
        return super().is_alive

    def stop(self) -> None:
        self.engine.runs.stop(self)

    def join(self, timeout: Duration | None = None) -> bool:
        return self.engine.waits.for_run(self).block(timeout)

    def result(self, timeout: Duration | None = None) -> Any:
        if not self.join(timeout):
            raise TimeoutError(f"{self.name} is still {self.status} after {timeout} seconds")
        return self._result()

    def __await__(self) -> Generator[Any, None, Any]:
        yield from self.engine.waits.for_run(self).until_over().__await__()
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
        return (
            results.revived(self.name, self.kept) if self.value is results.ELSEWHERE else self.value
        )

    def _tell(self, event: str, *details: object) -> None:
        if self._listeners:
            events = self.engine.events
            events.chores.post(self.work.id, events.call, self._listeners, event, (self, *details))
