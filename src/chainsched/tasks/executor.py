"""The handle on one run: what it reports, and how it is paused and stopped."""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, cast

from chainsched._values import Duration
from chainsched.listeners import TaskExecutorListener
from chainsched.tasks.log import RunLog
from chainsched.types import R, RunStatus

if TYPE_CHECKING:
    import chainsched
    from chainsched.tasks.job import Job

ALIVE = ("waiting", "running")

# Guards the control fields of all executors. Changes are rare, and a lock each is not free.
_guard = threading.RLock()


class Stop(NamedTuple):
    """Why a run is being stopped, and what follows from that."""

    reason: str
    outcome: str = "stopped"
    grace: float = 5.0
    """Seconds between TERM and KILL for a process."""
    patient: bool = False
    """Whether a coroutine, too, gets `grace` before it is cancelled."""
    again: bool = False
    """Whether the work is still wanted, so that what is owed runs again later."""
    interrupts: bool = False
    """Whether it is no fault and no rule of the job's: then its `on_interrupt` decides."""


class TaskExecutor(Generic[R]):
    """One run of a task, from its launch through its last attempt."""

    job: "Job | None" = None
    """The task with its rules; None if only another process knows it."""
    message: str | None = None
    """What the task last gave to `TaskContext.report`, as is `completeness`."""
    completeness: float | None = None
    _phase = "waiting"
    _paused = False
    _is_still = False
    """Whether the task has come to a halt for its pause."""
    _stop: Stop | None = None
    _saw_stop = False
    _log: RunLog | None = None
    _listeners: tuple[TaskExecutorListener, ...] = ()
    _wakers: tuple[Callable[[], object], ...] = ()

    def __init__(self, job: "Job | None") -> None:
        self.job = job

    @property
    def scheduler(self) -> "chainsched.Scheduler":
        raise NotImplementedError

    @property
    def id(self) -> str:
        """What `Scheduler.executor` and the history know it by."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        """The job's name, or the task's qualified name."""
        raise NotImplementedError

    @property
    def entry(self) -> str | None:
        """The id of the entry that this is a run of, if any."""
        raise NotImplementedError

    @property
    def step(self) -> tuple[str, str, str | None] | None:
        """For a step of an order: the chain, the order's id and the state."""
        return None

    @property
    def due(self) -> datetime:
        raise NotImplementedError

    @property
    def started(self) -> datetime | None:
        """When the latest attempt began."""
        raise NotImplementedError

    @property
    def ready_since(self) -> datetime:
        """From when the latest attempt could have begun, had nothing held it up."""
        return self.due

    @property
    def attempt(self) -> int:
        raise NotImplementedError

    @property
    def task(self) -> object:
        return self.job.task if self.job else None

    @property
    def status(self) -> RunStatus:
        """One of "waiting", "running", "paused" and "stopping", and at last the run's outcome."""
        if self._phase != "running":
            return cast(RunStatus, self._phase)
        return "stopping" if self._stop else "paused" if self._paused else "running"

    @property
    def is_alive(self) -> bool:
        """Whether it is not over yet."""
        return self._phase in ALIVE

    @property
    def run_log(self) -> RunLog:
        if self._log is None:
            with _guard:
                self._log = self._log or RunLog()
        return self._log

    @property
    def warned(self) -> bool:
        """Whether the latest attempt has logged a warning."""
        return self._log is not None and self._log.warned

    def log(self) -> str:
        """Return what the latest attempt has logged so far."""
        return self._log.text() if self._log else ""

    def pause(self) -> None:
        """Hold the task at its next `checkpoint()` or `sleep()`."""
        self._set_paused(True, "execution_pausing")

    def resume(self) -> None:
        """Undo `pause`."""
        self._set_paused(False, "execution_resuming")

    def stop(self) -> None:
        """Ask the run to end, with no retry. One that has not started never will."""
        raise NotImplementedError

    def run_again(self) -> "TaskExecutor[R]":
        """Launch a run that has not succeeded anew, with the same arguments and parameters."""
        raise NotImplementedError

    async def astop(self) -> None:
        """Like `stop`, but the event loop goes on meanwhile."""
        await self._aside.call(self.stop)

    async def arun_again(self) -> "TaskExecutor[R]":
        """Like `run_again`, but the event loop goes on meanwhile."""
        return cast(TaskExecutor[R], await self._aside.call(self.run_again))

    @property
    def _aside(self) -> Any:
        raise NotImplementedError

    def join(self, timeout: Duration | None = None) -> bool:
        """Wait until the run is over, and say whether it is."""
        raise NotImplementedError

    def result(self, timeout: Duration | None = None) -> R:
        """Wait for the run; return what the task returned, or raise what it raised.

        Raise RunError if it was skipped or stopped, and TimeoutError if it is not over after
        `timeout`. In a coroutine, `await` the executor instead.
        """
        raise NotImplementedError

    def __await__(self) -> Generator[Any, None, R]:
        raise NotImplementedError

    def add_listener(self, listener: TaskExecutorListener) -> None:
        """Tell it of this run's pauses, progress and end."""
        with _guard:
            self._listeners += (listener,)

    def remove_listener(self, listener: TaskExecutorListener) -> None:
        with _guard:
            self._listeners = tuple(known for known in self._listeners if known is not listener)

    def __repr__(self) -> str:
        return f"<TaskExecutor {self.id} of {self.name}: {self.status}>"

    def _tell(self, event: str, *details: object) -> None:
        """Queue an event for this run's listeners."""
        raise NotImplementedError

    def _set_paused(self, paused: bool, event: str) -> None:
        with _guard:
            if self._paused == paused or self._phase not in ALIVE:
                return
            self._paused = paused
            self._tell(event)
        self._wake()

    def _stand_still(self, is_still: bool) -> None:
        if is_still != self._is_still:
            self._is_still = is_still
            self._stillness_changed()

    def _stillness_changed(self) -> None:
        pass

    def _interrupt(self, stop: Stop) -> None:
        with _guard:
            first = self._stop
            if self._phase not in ALIVE:
                return
            if first is None:
                self._tell("execution_stopping")
                self._stop = stop
            else:  # the first final reason stands, but a later stop may be in more of a hurry
                grace, patient = min(first.grace, stop.grace), first.patient and stop.patient
                standing = stop if first.again and not stop.again else first
                self._stop = standing._replace(grace=grace, patient=patient)
        self._wake()

    def _wake(self) -> None:
        for waker in self._wakers:
            with suppress(RuntimeError):  # its event loop has closed
                waker()

    @contextmanager
    def _waking(self, waker: Callable[[], object]) -> Iterator[None]:
        with _guard:
            self._wakers += (waker,)
        try:
            yield
        finally:
            with _guard:
                self._wakers = tuple(known for known in self._wakers if known is not waker)
