"""What the engine asks of a place where work runs."""

from collections.abc import Callable
from typing import Protocol


class SchedulingService(Protocol):
    """Decides on whose thread work runs. Its methods must be quick, and safe from any thread.

    A service may also define any of these:

    - `start()`, called when the scheduler starts.
    - `blocked()`, a context manager that a worker enters while it waits for other work. With it,
      such a worker does not count against the capacity.
    - `check(task, args, kwargs)`, which raises if the service could not run that call.
    - `invoke(job, context, args, kwargs)`, called on the worker in place of the task, to run the
      task somewhere else and return its result.
    """

    def submit(self, work: Callable[[], None], /) -> None:
        """Have `work` called soon, on another thread. It never raises.

        A call that is just returning already counts as done, so be ready to queue briefly.
        """

    def cancel(self, work: Callable[[], None], /) -> bool:
        """Take back submitted work that has not begun, and say whether that was possible."""

    def free_capacity(self, busy: int, /) -> int:
        """Return how many more runs it can start now, given that `busy` are under way."""

    def shutdown(self) -> None:
        """Let its threads go, without waiting. After a restart `submit` is called again."""
