"""A job's monitors at work: the four functions of their scripts, around each attempt."""

from collections.abc import Awaitable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from inspect import isawaitable
from types import CodeType
from typing import Any, NamedTuple

from attrs import frozen

from chainsched import (
    Job,
    Middleware,
    ProcessFailed,
    Reject,
    RunError,
    Setback,
    Skip,
    Task,
    TaskContext,
)
from chainsched.config.sos.script_api import Attempt

TASK_BEFORE, PROCESS_BEFORE, PROCESS_AFTER, TASK_AFTER = FUNCTIONS = (
    "spooler_task_before",
    "spooler_process_before",
    "spooler_process_after",
    "spooler_task_after",
)


class Source(NamedTuple):
    """Text rather than code, which could not be sent to a worker process."""

    text: str
    file: str


class Monitor(NamedTuple):
    label: str
    sources: tuple[Source, ...]


@lru_cache(maxsize=1024)
def compiled(source: Source) -> CodeType:
    return compile(source.text, source.file, "exec", dont_inherit=True)


class _Script:
    """A monitor within one attempt. It has variables of its own, so attempts share none."""

    def __init__(self, monitor: Monitor, attempt: Attempt) -> None:
        self.label = monitor.label
        self._attempt = attempt
        self._variables = {"__name__": "monitor", **attempt.variables()}
        for source in monitor.sources:
            exec(compiled(source), self._variables)

    def ask(self, function: str, *args: bool) -> bool | None:
        """Return the function's verdict, or None if it has none."""
        verdict = self._variables[function](*args) if function in self._variables else None
        if not isinstance(verdict, int | None):
            raise TypeError(f"{self.said(function, verdict)}; return True or False")
        return None if verdict is None else bool(verdict)

    def admit(self, function: str) -> None:
        if self.ask(function) is False:
            # An order must not go on as if its step were done.
            failure = RunError if function == TASK_BEFORE else Reject
            refusal = Skip if self._attempt.context.order is None else failure
            _heed(self._attempt)
            raise refusal(self.said(function, False))

    def end(self) -> None:
        try:
            if TASK_AFTER in self._variables:
                self._variables[TASK_AFTER]()
        except Exception:  # the work is over, and a failure would have it repeated
            self._attempt.context.log.exception("%s of %s failed", TASK_AFTER, self.label)

    def said(self, function: str, verdict: object) -> str:
        return f"{function} of {self.label} returned {verdict!r:.80}"


@frozen
class Monitors(Middleware):
    """The monitors of one job, the outermost first.

    The job's task enters it. A scheduler's own middleware is fixed, so it could not follow an
    edit, and it is left too late to overrule an error or to give the order a parameter.
    """

    job: str
    monitors: tuple[Monitor, ...]

    @contextmanager
    def around(self, context: TaskContext) -> Iterator[None]:
        attempt, scripts = Attempt(context, self.job), []
        with ExitStack() as endings:
            for monitor in self.monitors:
                scripts.append(script := _Script(monitor, attempt))
                script.admit(TASK_BEFORE)
                endings.callback(script.end)
            for script in scripts:
                script.admit(PROCESS_BEFORE)
            _heed(attempt)
            attempt.exit_code, error = 1, None  # which stands if it is stopped
            try:
                yield
                attempt.exit_code = 0
            except (Skip, Setback):
                attempt.exit_code = 0
                raise
            except Exception as raised:
                error = raised
                if isinstance(error, ProcessFailed):
                    attempt.exit_code = error.returncode
            failure = _judged(error, scripts, context)
        if failure is not None and not attempt.is_set_back:
            raise failure
        _heed(attempt)


def _judged(
    error: Exception | None, scripts: list[_Script], context: TaskContext
) -> Exception | None:
    """Return how the attempt has failed, once each script has had its say."""
    is_good, why = error is None, ""
    for script in reversed(scripts):
        if (verdict := script.ask(PROCESS_AFTER, is_good)) not in (None, is_good):
            is_good, why = not is_good, script.said(PROCESS_AFTER, verdict)
    # To SOS the result is only the way that an order takes.
    if context.order is None or is_good == (error is None):
        return error
    if error is None:
        return Reject(why)
    context.log.warning("%s, so the order goes on after: %s", why, error)
    return None


def _heed(attempt: Attempt) -> None:
    if attempt.is_set_back:
        raise Setback
    if attempt.errors:
        raise RunError(f"a monitor has logged an error: {attempt.errors[0]}")


@frozen
class Monitored(Task):
    """A Python task within its job's monitors."""

    task: Any
    monitors: Middleware

    def execute(self, context: TaskContext) -> Any:
        result = None
        with ExitStack() as entered:
            entered.enter_context(self.monitors.around(context))
            result = Job(self.task).call(context, (), None)
            if isawaitable(result):
                return _awaited(result, entered.pop_all())
        return result


async def _awaited(pending: Awaitable[Any], entered: ExitStack) -> Any:
    with entered:
        return await pending
    return None  # a monitor has overruled its error
