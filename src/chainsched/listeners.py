"""What an application can be told. Override the methods that you care about."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import chainsched


class SchedulerListener:
    """Hears of every run and order in this process. One run's events come in order."""

    def task_launching(self, executor: "chainsched.TaskExecutor") -> None:
        """An attempt is about to start; it waits until this returns."""

    def task_succeeded(self, executor: "chainsched.TaskExecutor") -> None:
        """The run succeeded, and that is recorded."""

    def task_failed(self, executor: "chainsched.TaskExecutor", error: BaseException) -> None:
        """The last attempt failed or timed out."""

    def task_retrying(self, executor: "chainsched.TaskExecutor", error: BaseException) -> None:
        """An attempt failed, and another will follow."""

    def task_stopped(self, executor: "chainsched.TaskExecutor") -> None:
        """The run ended early because it was asked to."""

    def task_skipped(self, run: "chainsched.Run") -> None:
        """A due time was skipped or missed; `run.reason` says why."""

    def order_moved(self, order: "chainsched.Order") -> None:
        """An order reached another state."""

    def order_suspended(self, order: "chainsched.Order") -> None:
        """An order was suspended, and waits for an operator."""

    def order_finished(self, order: "chainsched.Order") -> None:
        """An order succeeded, failed or was cancelled."""

    def scheduler_error(self, error: BaseException) -> None:
        """Something other than a task went wrong: a collector, a trigger, a listener, the store."""


class TaskExecutorListener:
    """Hears of one run."""

    def execution_pausing(self, executor: "chainsched.TaskExecutor") -> None:
        """The run was asked to pause at its next checkpoint."""

    def execution_resuming(self, executor: "chainsched.TaskExecutor") -> None:
        """The run was resumed."""

    def execution_stopping(self, executor: "chainsched.TaskExecutor") -> None:
        """The run was asked to stop."""

    def execution_terminated(
        self, executor: "chainsched.TaskExecutor", error: BaseException | None
    ) -> None:
        """The run is over; `error` is None if it succeeded."""

    def message_changed(self, executor: "chainsched.TaskExecutor", message: str) -> None:
        """The task reported a new message."""

    def completeness_changed(
        self, executor: "chainsched.TaskExecutor", completeness: float
    ) -> None:
        """The task reported how far it is, from 0 to 1."""
