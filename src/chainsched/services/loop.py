"""Where coroutines run: the application's event loop, or else one private loop."""

import threading
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

from chainsched.clock import running_loop

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

CLOSED_CHECK = 0.5
"""Seconds between looks at whether a loop was closed, which it tells nobody."""


class LoopService:
    """Calls the submitted work on the loop's thread."""

    def __init__(self, max_coroutines: int) -> None:
        self._max_coroutines = max_coroutines
        self.host: AbstractEventLoop | None = None
        self._private: AbstractEventLoop | None = None
        self._queue: deque[Callable[[], None]] = deque()
        self._draining_on: AbstractEventLoop | None = None
        self._lock = threading.Lock()  # guards the start and the end of the private loop

    @property
    def loop(self) -> "AbstractEventLoop":
        if self.host is not None and not self.host.is_closed():
            return self.host
        return self._private or self._start_private()

    def is_current(self) -> bool:
        """Whether the calling thread is the one that coroutines need."""
        current = running_loop()
        return current is not None and current in (self.host, self._private)

    def start(self) -> None:
        self._draining_on = None
        self.loop  # noqa: B018 (starts its thread while threads can still be started)

    def submit(self, work: Callable[[], None], /) -> None:
        self._queue.append(work)
        try:
            self.keep_draining()
        except RuntimeError:
            self.cancel(work)
            raise

    def keep_draining(self) -> None:
        """See that a loop which is still open will come to the queue."""
        asked = self._draining_on
        # One wake-up for a whole batch: each costs a write to the loop's socket.
        if self._queue and (asked is None or asked.is_closed()):
            self._draining_on = loop = self.loop
            loop.call_soon_threadsafe(self._drain)

    def cancel(self, work: Callable[[], None], /) -> bool:
        with suppress(ValueError, IndexError):
            self._queue.remove(work)
            return True
        return False

    def free_capacity(self, busy: int, /) -> int:
        return self._max_coroutines - busy

    def blocked(self) -> AbstractContextManager[None]:
        """A coroutine that waits for other work holds nothing that this work could need."""
        return nullcontext()

    def shutdown(self) -> None:
        with self._lock:
            private, self._private = self._private, None
        if private is not None:
            private.call_soon_threadsafe(private.stop)

    def run(self, coroutine: Coroutine[Any, Any, Any], *, here: bool) -> Any:
        """Block until the coroutine is done. With `here`, prefer this thread to a private one."""
        import asyncio
        from concurrent import futures

        on_host = self.host is not None and self.host.is_running()
        if running_loop() is None and here and not on_host:
            return asyncio.run(coroutine)
        loop = (self._private or self._start_private()) if self.is_current() else self.loop
        future = asyncio.run_coroutine_threadsafe(coroutine, loop)
        while not futures.wait([future], CLOSED_CHECK).done:
            if loop.is_closed():
                coroutine.close()
                raise RuntimeError("the event loop was closed while the task ran on it")
        return future.result()

    def _drain(self) -> None:
        self._draining_on = None
        with suppress(IndexError):
            while True:
                self._queue.popleft()()

    def _start_private(self) -> "AbstractEventLoop":
        import asyncio

        with self._lock:
            if self._private is None:
                loop = asyncio.new_event_loop()
                threading.Thread(
                    target=_serve, args=(loop,), name="chainsched-loop", daemon=True
                ).start()
                self._private = loop
            return self._private


def _serve(loop: "AbstractEventLoop") -> None:
    import asyncio

    # The runner cancels what tasks have left behind, and closes the loop.
    with asyncio.Runner(loop_factory=lambda: loop):
        while True:
            # A task that the user's coroutine has spawned can raise these through the loop.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()
                return
