"""What tasks write through `logging`: into their runs' logs, and once onto the terminal."""

import logging
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial

from chainsched import RunLogHandler

_is_shown: ContextVar[list[bool] | None] = ContextVar("chainsched_shown", default=None)
"""While a record is copied to a run's log: a cell that says whether the terminal has it."""


def keep_in_run_logs() -> None:
    """Attach a RunLogHandler, unless the target has its own."""
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    attached = {handler for it in loggers for handler in getattr(it, "handlers", ())}
    handlers = [it for it in attached if isinstance(it, RunLogHandler)]
    if not handlers:
        handlers.append(_Mirror())
        logging.root.addHandler(*handlers)
    for handler in handlers:
        handler.emit = partial(_emit, handler, handler.emit)  # type: ignore[method-assign]


def is_news() -> bool:
    """Say whether the terminal lacks what is now written to a run's log; the caller shows it."""
    cell = _is_shown.get() or [False]
    was_shown, cell[0] = cell[0], True
    return not was_shown


class _Mirror(RunLogHandler):
    """Keeps out of the store what the target's own handlers keep out of their logs."""

    def filter(self, record: logging.LogRecord) -> bool:
        handlers = _handlers(record)
        # All of `context.log` is kept, though filters may redact it.
        is_own = record.name == "chainsched.task"
        verdicts = [it.filter(record) for it in handlers if is_own or record.levelno >= it.level]
        for verdict in verdicts:
            if isinstance(verdict, logging.LogRecord):  # a filter's redacted copy
                vars(record).update(vars(verdict))
        return is_own or any(verdicts) or not handlers

    def format(self, record: logging.LogRecord) -> str:
        # Only a formatter with code of its own can redact.
        stock = (type(None), logging.Formatter)
        own = (it for it in _handlers(record) if type(it.formatter) not in stock)
        redacting = next(own, None)
        return redacting.format(record) if redacting else super().format(record)


def _emit(
    handler: RunLogHandler, copy: Callable[[logging.LogRecord], None], record: logging.LogRecord
) -> None:
    others = _handlers(record)
    terminals = (it for it in others if getattr(it, "stream", None) in (sys.stdout, sys.stderr))
    token = _is_shown.set([any(record.levelno >= it.level for it in terminals)])
    try:
        copy(record)
        # As Python does where there is no handler, which this one would otherwise prevent.
        if is_news() and not others and record.levelno >= logging.WARNING:
            print(handler.format(record), file=sys.stderr)
    except Exception:
        handler.handleError(record)
    finally:
        _is_shown.reset(token)


def _handlers(record: logging.LogRecord) -> list[logging.Handler]:
    """Return the target's handlers for this record. Of the library's, those are the root's."""
    is_library = record.name.partition(".")[0] == "chainsched"
    logger: logging.Logger | None = logging.getLogger(None if is_library else record.name)
    handlers = []
    while logger is not None:
        handlers += logger.handlers
        logger = logger.parent if logger.propagate else None
    return [it for it in handlers if not isinstance(it, RunLogHandler | logging.NullHandler)]
