"""The exceptions by which a run ends other than by returning."""

import signal

from chainsched._values import Duration, optional_seconds


class TaskStopped(BaseException):
    """The run was asked to stop.

    Like asyncio's CancelledError it is no Exception, so that `except Exception` lets it pass.
    """


class Skip(Exception):
    """Raised by a task or a condition: record the run as skipped, for this reason."""

    def __init__(self, reason: str = "the task chose to skip") -> None:
        super().__init__(reason)


class Reject(Exception):
    """Raised by a task: this work has failed, but its job has not, so no retry and no stop."""


class Setback(Exception):
    """Raised by a task: try again after `delay`, or as its node's setbacks or its retry say."""

    def __init__(self, delay: Duration | None = None) -> None:
        super().__init__(delay)
        self.delay = optional_seconds(delay, "a setback's delay")


class TaskTimeout(TimeoutError):
    """The run lasted longer than its job's `timeout`."""


class RunError(RuntimeError):
    """A run has no result: it was skipped or stopped, or it failed in another process."""


class RunInterrupted(RunError):
    """A shutdown or a crash cut the run off, and it is not run again."""


class ProcessFailed(Exception):
    """A program ended badly. `returncode` is negative if a signal ended it."""

    def __init__(self, command: str, returncode: int, stderr: str = "") -> None:
        super().__init__(command, returncode, stderr)
        self.command = command
        self.returncode = returncode
        self.stderr = stderr

    def __str__(self) -> str:
        if self.returncode < 0:
            how = f"was ended by signal {-self.returncode} ({signal.strsignal(-self.returncode)})"
        elif self.returncode:
            how = f"exited with code {self.returncode}"
        else:
            how = "wrote to stderr"
        return f"{self.command} {how}" + (f": {self.stderr}" if self.stderr else "")
