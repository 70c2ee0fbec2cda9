"""A run's own log: bounded, and fed by `context.log`, by programs and by a handler."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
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


class RunLogHandler(logging.Handler):
    """Copies the records that a task makes to its run's log. Attach it as you do any handler.

    A run's log is stored, so give it the filters and the formatter that keep secrets out.
    """

    def format(self, record: logging.LogRecord) -> str:
        return (self.formatter or _formatter).format(record)

    def emit(self, record: logging.LogRecord) -> None:
        if (run := current_run.get()) is not None:
            self.copy(record, run.run_log)

    def copy(self, record: logging.LogRecord, log: RunLog) -> None:
        log.warned |= record.levelno >= logging.WARNING
        try:
            log.write(self.format(record) + "\n")
        except Exception:  # a log call with bad arguments must not fail the task
            place = f"{record.filename}:{record.lineno}"  # not its text, which is unredacted
            log.write(f"{record.levelname} {record.name}: {place} cannot be formatted\n")


_plain = RunLogHandler()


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
        # The application's redactions hold here too, though its level does not.
        handler = _attached()
        if kept := _filtered(handler, record):
            handler.copy(kept, self._run_log)


def redacted(text: str) -> str:
    """Return what the application's filters and formatter leave of an error's text."""
    if (handler := _attached()) is _plain:
        return text
    record = logging.LogRecord(_task_logger.name, logging.ERROR, "", 0, f"[[[{text}]]]", None, None)
    try:
        shown = handler.format(kept) if (kept := _filtered(handler, record)) else "(left out)"
    except Exception:
        return "(left out)"
    inner = shown.partition("[[[")[2] or shown  # without the time and the level that it adds
    return inner.rpartition("]]]")[0] or inner


def _attached() -> RunLogHandler:
    handlers = (handler for it in (_task_logger, logger, logging.root) for handler in it.handlers)
    return next((handler for handler in handlers if isinstance(handler, RunLogHandler)), _plain)


def _filtered(handler: RunLogHandler, record: logging.LogRecord) -> logging.LogRecord | None:
    kept = handler.filter(record)
    return kept if isinstance(kept, logging.LogRecord) else record if kept else None
