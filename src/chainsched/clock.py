"""The only source of time, and of waiting, that the scheduler has."""

import sys
import threading
import time
from contextlib import suppress
from math import inf
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


class Signal(Protocol):
    """The part of `threading.Event` that waiting needs."""

    def set(self) -> None: ...
    def clear(self) -> None: ...
    def wait(self, timeout: float | None = None) -> bool: ...


class Bell:
    """What a coroutine waits for. Any thread can set it, and each wait clears it."""

    def __init__(self) -> None:
        import asyncio

        self._loop, self._event = asyncio.get_running_loop(), asyncio.Event()

    def set(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._event.set)

    async def wait(self, timeout: float | None = None) -> None:
        import asyncio

        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._event.wait()
        self._event.clear()


class Clock:
    """The system's clock. Subclass it to give a scheduler another."""

    is_virtual = False

    def now(self) -> float:
        """Return the wall-clock time as a POSIX timestamp."""
        return time.time()

    def monotonic(self) -> float:
        """Return seconds on a clock that is never corrected."""
        return time.monotonic()

    def signal(self) -> Signal:
        """Return an event whose time-outs count on this clock."""
        return threading.Event()

    def bell(self) -> Bell:
        """The same for a coroutine."""
        return Bell()


def as_timeout(seconds: float) -> float | None:
    """Return as much of the time as one wait can take, which on Windows is 49 days."""
    return None if seconds == inf else min(seconds, threading.TIMEOUT_MAX)


def running_loop() -> "AbstractEventLoop | None":
    """Return this thread's running loop, without loading asyncio to learn that there is none."""
    get_running_loop = getattr(sys.modules.get("asyncio"), "get_running_loop", None)
    try:
        return get_running_loop() if get_running_loop else None
    except RuntimeError:
        return None
