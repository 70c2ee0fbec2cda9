"""What a running task sees of the scheduler."""

import logging
from collections.abc import Iterator, Mapping
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

from chainsched._values import Duration, seconds
from chainsched.clock import Clock, as_timeout, running_loop
from chainsched.tasks.errors import TaskStopped
from chainsched.tasks.executor import TaskExecutor
from chainsched.tasks.log import RunLogger, current_run

if TYPE_CHECKING:
    import chainsched


class TaskContext:
    """Given to a `Task`, and to any function that has a parameter named `context`."""

    payload: Any
    """The order's payload: this attempt's own copy."""
    passed_on: Mapping[str, Any] = {}
    _logger: RunLogger | None = None

    def __init__(self, executor: TaskExecutor, clock: Clock) -> None:
        self.executor = executor
        """The `TaskExecutor` of this run."""
        self._clock = clock

    @property
    def scheduler(self) -> "chainsched.Scheduler":
        return self.executor.scheduler

    @property
    def params(self) -> dict[str, Any]:
        """The launch's or the order's parameters, over the job's, over the scheduler's."""
        raise NotImplementedError

    @property
    def metadata(self) -> dict[str, Any]:
        """What middleware gave the work when it was added."""
        raise NotImplementedError

    @property
    def order(self) -> "chainsched.Order | None":
        """The order that this is a step of, if any."""
        raise NotImplementedError

    @property
    def key(self) -> str:
        """Names this piece of work, the same on every retry and repeat: an idempotency key."""
        raise NotImplementedError

    @property
    def due(self) -> datetime:
        """When the run fell due."""
        return self.executor.due

    @property
    def date(self) -> date:
        """The day that the work is for: its due day, before any holiday moved that."""
        raise NotImplementedError

    @property
    def now(self) -> datetime:
        """The time on the scheduler's clock."""
        return datetime.fromtimestamp(self._clock.now(), self.due.tzinfo)

    @property
    def attempt(self) -> int:
        """Which try this is, from 1."""
        return self.executor.attempt

    @property
    def log(self) -> logging.Logger:
        """A logger for the run's own log."""
        if self._logger is None:
            self._logger = RunLogger(self.executor.run_log)
        return self._logger

    @property
    def is_stopped(self) -> bool:
        """Whether the run was asked to stop. A task that has seen this ends as "stopped"."""
        if self.executor._stop is None:
            return False
        self.executor._saw_stop = True
        return True

    def report(self, completeness: float | None = None, message: str | None = None) -> None:
        """Say how far the task is, from 0 to 1, and what it is doing."""
        executor = self.executor
        if completeness is not None and completeness != executor.completeness:
            if not 0 <= completeness <= 1:
                raise ValueError(f"completeness must be from 0 to 1, not {completeness!r}")
            executor.completeness = completeness
            executor._tell("completeness_changed", completeness)
        if message is not None and message != executor.message:
            executor.message = message
            executor._tell("message_changed", message)

    def pass_on(self, params: Mapping[str, Any]) -> None:
        """Lay these over the parameters of the order and of follow-ups, however the task ends."""
        self.passed_on = {**self.passed_on, **params}

    def checkpoint(self) -> None:
        """Wait while the run is paused; raise TaskStopped once it is stopped."""
        if self.executor._paused or self.executor._stop:
            self._block(self._deadline(0))

    def sleep(self, duration: Duration) -> None:
        """Wait on the scheduler's clock. A stop ends the wait at once, with TaskStopped."""
        job = self.executor.job
        if job is not None and job.call.is_async and running_loop() is not None:
            raise RuntimeError("sleep would block the event loop; use `await context.asleep(...)`")
        self._block(self._deadline(duration))

    async def acheckpoint(self) -> None:
        """Like `checkpoint`, for a coroutine."""
        if self.executor._paused or self.executor._stop:
            await self.asleep(0)

    async def asleep(self, duration: Duration) -> None:
        """Like `sleep`, for a coroutine."""
        import asyncio

        deadline, bell = self._deadline(duration), self._clock.bell()
        with self.executor._waking(bell.set):
            for timeout in self._waits(deadline):
                await bell.wait(timeout)
        await asyncio.sleep(0)

    def _block(self, deadline: float) -> None:
        signal = self._clock.signal()
        with self.executor._waking(signal.set):
            for timeout in self._waits(deadline):
                signal.wait(timeout)
                signal.clear()

    def _deadline(self, duration: Duration) -> float:
        return self._clock.monotonic() + seconds(duration, "the time to sleep")

    def _waits(self, deadline: float) -> Iterator[float | None]:
        """Yield each time-out to wait for, until the deadline is past and there is no pause."""
        while not self.is_stopped:
            left = deadline - self._clock.monotonic()
            self.executor._stand_still(is_paused := self.executor._paused)
            if left <= 0 and not is_paused:
                return
            yield as_timeout(left) if left > 0 else None
        self.executor._stand_still(False)
        raise TaskStopped(self.executor._stop and self.executor._stop.reason)


def current_context() -> TaskContext:
    """Return the running task's context, from any depth of its calls.

    Raise RuntimeError if no task is running here.
    """
    context: TaskContext | None = getattr(current_run.get(), "own_context", None)
    if context is None:
        raise RuntimeError(
            "no task is running here; launch the job, or run this thread's work in a copy of the "
            "task's context variables"
        )
    return context
