"""User code that is not a task: listeners, collectors, triggers. It runs off the launcher."""

import threading
from collections import deque
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from chainsched.clock import Clock
from chainsched.services.base import SchedulingService

if TYPE_CHECKING:
    from concurrent.futures import Future

Callback = tuple[Callable[..., object], tuple[Any, ...]]

current_callbacks: ContextVar["Callbacks | None"] = ContextVar("chainsched_callbacks", default=None)


class Callbacks:
    """Runs calls in order for each key, and different keys side by side.

    If threads are `lent`, whoever waits for a call runs it; with no `service`, nobody else does.
    """

    def __init__(
        self,
        service: SchedulingService | None,
        lent: bool,
        clock: Clock,
        on_error: Callable[[BaseException], None],
    ) -> None:
        self.service = service
        self.lent = lent
        self._clock = clock
        self.waiting: deque[Hashable] = deque()
        self.boxes: dict[Hashable, deque[Callback]] = {}
        self._on_error = on_error
        self._lock = threading.RLock()  # guards `boxes`: whoever makes a box has it emptied

    def post(self, key: Hashable, function: Callable[..., object], *args: object) -> None:
        with self._lock:
            if key in self.boxes:
                self.boxes[key].append((function, args))
                return
            self.boxes[key] = deque([(function, args)])
            self.waiting.append(key)
        if self.service is not None:
            self.service.submit(self._run_next)

    def submit(
        self, key: Hashable, function: Callable[..., object], *args: Any
    ) -> "Future[object]":
        """Like `post`, for a caller that wants the result."""
        from concurrent.futures import Future

        future: Future[object] = Future()
        future.set_running_or_notify_cancel()

        def call() -> None:
            try:
                future.set_result(function(*args))
            except BaseException as error:
                future.set_exception(error)

        self.post(key, call)
        return future

    def run_waiting(self) -> None:
        while self.waiting:
            self._run_next()

    def flush(self, key: Hashable, timeout: float | None = None) -> None:
        """Wait until all that was posted under the key has run. A callback itself does not wait."""
        if key in self.boxes and current_callbacks.get() is not self:
            done = self._clock.signal()
            self.post(key, done.set)
            if self.lent:
                self.run_waiting()
            done.wait(timeout)

    def _run_next(self) -> None:
        try:
            key = self.waiting.popleft()
        except IndexError:
            return
        box, token = self.boxes[key], current_callbacks.set(self)
        while True:
            with self._lock:
                if not box:
                    del self.boxes[key]
                    break
            function, args = box.popleft()
            try:
                function(*args)
            except BaseException as error:
                self._on_error(error)
        current_callbacks.reset(token)
