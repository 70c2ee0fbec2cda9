"""A run's own log: bounded, and fed by `context.log`, by `logging` and by processes."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Protocol

HEAD = 16_000
TAIL = 48_000

logger = logging.getLogger("chainsched")
_task_logger = logging.getLogger("chainsched.task")
_formatter = logging.Formatter("%(levelname)s %(name)s: %(message)s")


class RunLog:
    """Keeps the first `HEAD` and the last `TAIL` characters written to it, from any thread."""

    def __init__(self) -> None:
        self.warned = False
        self.size = 0
        self._followers: tuple[Callable[[str], object], ...] = ()
        self._head = ""
        self._tail: deque[str] = deque()
        self._tail_size = 0
        # Re-entrant, because a finalizer or a signal handler may log in the middle of a write.
        self._lock = threading.RLock()

    def write(self, text: str) -> None:
        with self._lock:
            self.size += len(text)
            room = HEAD - len(self._head)
            self._head += text[:room]
            if rest := text[room:][-TAIL:]:
                self._tail.append(rest)
                self._tail_size += len(rest)
                while self._tail_size - len(self._tail[0]) >= TAIL:
                    self._tail_size -= len(self._tail.popleft())
        for follower in self._followers:
            follower(text)

    def follow(self, callback: Callable[[str], object]) -> None:
        """Pass all later text to `callback` too, on the thread that writes it."""
        with self._lock:
            self._followers += (callback,)

    def record(self, record: logging.LogRecord) -> None:
        self.warned |= record.levelno >= logging.WARNING
        try:
            self.write(_formatter.format(record) + "\n")
        except Exception:  # a log call with bad arguments must not fail the task
            self.write(f"{record.levelname} {record.name}: {record.msg!r}\n")

    def text(self) -> str:
        with self._lock:
            tail = "".join(self._tail)[-TAIL:]
            left_out = self.size - len(self._head) - len(tail)
            gap = f"\n[{left_out:,} characters left out]\n" if left_out else ""
            return self._head + gap + tail


class HasLog(Protocol):
    @property
    def run_log(self) -> RunLog: ...


current_run: ContextVar[HasLog | None] = ContextVar("chainsched_run", default=None)


class RunLogger(logging.Logger):
    """`context.log`: all of it reaches the run's log, and `chainsched.task` gets its share."""

    def __init__(self, log: RunLog) -> None:
        super().__init__(_task_logger.name, logging.DEBUG)
        self._run_log = log

    def handle(self, record: logging.LogRecord) -> None:
        if _task_logger.isEnabledFor(record.levelno):
            token = current_run.set(None)
            try:
                _task_logger.handle(record)
            finally:
                current_run.reset(token)
        self._run_log.record(record)


@cache
def capture_logging() -> None:
    """From now on, copy what a task writes through `logging` to its run's log.

    A handler on the root logger would turn the application's `basicConfig()` into a no-op and
    silence the last-resort handler; a record factory would see secrets before filters redact them.
    """
    call_handlers = logging.Logger.callHandlers

    def call_handlers_and_copy(self: logging.Logger, record: logging.LogRecord) -> None:
        call_handlers(self, record)
        if (run := current_run.get()) is not None:
            run.run_log.record(record)

    logging.Logger.callHandlers = call_handlers_and_copy  # type: ignore[method-assign]
