"""What `chainsched run` writes while it runs: each run's start, output and end."""

import errno
import logging
import sys
from contextvars import Context
from datetime import datetime
from functools import partial
from typing import TextIO

from chainsched import (
    Order,
    ProcessFailed,
    Run,
    Scheduler,
    SchedulerListener,
    StoreError,
    TaskExecutor,
    TaskExecutorListener,
)
from chainsched.cli.advice import reworded
from chainsched.cli.output import complain, discard_output, has_no_reader, length, lines_of
from chainsched.cli.task_logging import is_news, keep_in_run_logs
from chainsched.support import printable

MAX_LINE = 16_000
MAX_LABEL = 60

logger = logging.getLogger("chainsched.run")


def log_to_terminal(scheduler: Scheduler, *, quiet: bool, is_crontab: bool) -> None:
    keep_in_run_logs()
    handler = _Terminal(sys.stdout)
    handler.setFormatter(_Formatter(scheduler, quiet, is_crontab))
    library = logging.getLogger("chainsched")
    library.addHandler(handler)
    library.setLevel(logging.WARNING if quiet else logging.INFO)
    library.propagate = False
    if not quiet:
        # What a task logs there arrives with the rest of its output.
        handler.addFilter(lambda record: record.name != "chainsched.task")
        scheduler.add_listener(_Narrator())


class _Terminal(logging.StreamHandler[TextIO]):
    def handleError(self, record: logging.LogRecord) -> None:
        error = sys.exception()
        if not has_no_reader(error) and getattr(error, "errno", None) != errno.EIO:
            super().handleError(record)
            return
        discard_output(sys.stdout)  # or each task that prints would fail from now on
        try:
            complain("standard output is closed; the jobs go on, and their output is not shown")
        except OSError:
            discard_output(sys.stderr)


class _Formatter(logging.Formatter):
    def __init__(self, scheduler: Scheduler, is_quiet: bool, is_crontab: bool) -> None:
        super().__init__()
        self._is_quiet, self._is_crontab = is_quiet, is_crontab
        self._zone = scheduler.timezone

    def format(self, record: logging.LogRecord) -> str:
        text = record.getMessage()
        # A task's own output stays as it is.
        if self._is_crontab and record.levelno > logging.INFO and record.name != "chainsched.task":
            text = reworded(text)
        # The narrator shows the scheduler's own tracebacks; a task's is part of its output.
        is_ours_to_show = self._is_quiet or record.name != "chainsched"
        if is_ours_to_show and record.exc_info and _needs_traceback(record.exc_info[1]):
            text += f"\n{self.formatException(record.exc_info)}"
        level = f"{record.levelname} " if record.levelno > logging.INFO else ""
        time = datetime.fromtimestamp(record.created, self._zone)
        # Indented, so that no text can pass for a line of the scheduler's own.
        return f"{time:%Y-%m-%d %H:%M:%S} {level}" + "\n    ".join(map(printable, lines_of(text)))


class _Narrator(SchedulerListener, TaskExecutorListener):
    """The reason for a failure is left to the scheduler, which logs it."""

    def __init__(self) -> None:
        self._unended: dict[TaskExecutor, str] = {}
        """Each run's last line of output, until its end has come."""

    def task_launching(self, executor: TaskExecutor) -> None:
        again = f" attempt {executor.attempt}" if executor.attempt > 1 else ""
        _say(_label(executor), f"started{again}")
        executor.run_log.follow(partial(self._output, executor))
        executor.remove_listener(self)  # of an earlier attempt
        executor.add_listener(self)

    def task_retrying(self, executor: TaskExecutor, error: BaseException) -> None:
        self._flush(executor)

    def execution_terminated(self, executor: TaskExecutor, error: BaseException | None) -> None:
        self._flush(executor)
        if started := executor.started:
            took = length(datetime.now().timestamp() - started.timestamp())
            _say(_label(executor), f"{executor.status} after {took}")

    def task_skipped(self, run: Run) -> None:
        _say(run.entry or run.name, f"{run.outcome}: {run.reason}")

    def order_suspended(self, order: Order) -> None:
        self.order_finished(order)

    def order_finished(self, order: Order) -> None:
        _say(f"{order.chain} {order.id}", f"order {order.status} at {order.state}")

    def scheduler_error(self, error: BaseException) -> None:
        if _needs_traceback(error):
            logger.error("that came from:", exc_info=error)

    def _output(self, executor: TaskExecutor, text: str) -> None:
        if not is_news():
            return
        *lines, self._unended[executor] = (self._unended.get(executor, "") + text).split("\n")
        for line in lines:
            _say(_label(executor), f"| {line}")
        if len(self._unended.get(executor, "")) > MAX_LINE:
            self._flush(executor)

    def _flush(self, executor: TaskExecutor) -> None:
        if line := self._unended.pop(executor, ""):
            _say(_label(executor), f"| {line}")


def _needs_traceback(error: BaseException | None) -> bool:
    """A program's exit code, a store's trouble or a file's bad lines say all there is to say."""
    is_plain = isinstance(error, ProcessFailed | StoreError) or hasattr(error, "problems")
    return bool(error and error.__traceback__) and not is_plain


def _say(label: str, text: str) -> None:
    label = label if len(label) <= MAX_LABEL else f"{label[: MAX_LABEL - 3]}..."
    # Outside the run's context, in which whatever is logged becomes part of its output.
    Context().run(logger.info, "[%s] %s", label, text)


def _label(executor: TaskExecutor) -> str:
    step = executor.step
    return " ".join(filter(None, step)) if step else executor.entry or executor.name
