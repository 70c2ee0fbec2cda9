"""A task with a name and its rules."""

from collections.abc import Callable, Iterable, Mapping
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    TypedDict,
    TypeVar,
    get_args,
    overload,
)

from chainsched._values import (
    Duration,
    checked_name,
    checked_priority,
    one_of,
    optional_seconds,
    printable,
    whole_number,
)
from chainsched.tasks.bound import BoundJob
from chainsched.tasks.exits import ExitTable, Start, exit_code
from chainsched.tasks.locks import Lock, Need
from chainsched.tasks.naming import script_prefix
from chainsched.tasks.retry import Retry
from chainsched.tasks.task import Call, Task
from chainsched.types import OnInterrupt, P, R

if TYPE_CHECKING:
    import chainsched
    from chainsched.tasks.limits import Limit, Limits, Rate
    from chainsched.triggers.window import Window


Q = ParamSpec("Q")
T = TypeVar("T")


class JobRules(TypedDict, total=False):
    """The keywords of `Job`."""

    name: str | None
    title: str | None
    params: Mapping[str, Any] | None
    retry: Retry | None
    timeout: Duration | None
    max_instances: int | None
    limits: "Limits"
    locks: str | Lock | Iterable[str | Lock]
    priority: int
    window: Any
    condition: Callable[..., object] | None
    on_exit: Mapping[Any, Any] | None
    on_interrupt: OnInterrupt | None
    stop_on_error: bool
    service: "chainsched.SchedulingService | None"


class Job(Generic[P, R]):
    """A task with a name and its rules. It can stand wherever a task can, and is not changed.

    - `name` is by default that of the function or class. Jobs of one name share their limits.
    - `timeout` is for each attempt. It kills a process, cancels a coroutine and asks a thread.
    - `max_instances`, `limits` and `locks` make a run wait for its turn, in all members.
    - `priority` orders the runs that wait: higher goes first.
    - `window` is when it may start. A recurring time outside it is skipped, and other work waits.
    - `condition` is called before each attempt. If it is false, the run is skipped.
    - `on_exit` maps "success", "error", an exit code or an exception's class to what starts next.
    - `on_interrupt` says what becomes of a run that a shutdown or a crash cuts off.
    - `stop_on_error` stops the job when a run has failed for good.
    - `params` go over the scheduler's, and `service` stands in for the scheduler's.
    """

    __slots__ = (
        "__dict__",  # for the name and the docstring of a function that it decorates
        "_is_named",
        "call",
        "condition",
        "is_wrapper",
        "key_names",
        "label",
        "limits",
        "locks",
        "max_instances",
        "name",
        "needs",
        "on_exit",
        "on_interrupt",
        "params",
        "priority",
        "retry",
        "service",
        "stop_on_error",
        "task",
        "timeout",
        "title",
        "window",
    )

    def __init__(
        self,
        task: Task | Callable[P, R],
        *,
        name: str | None = None,
        title: str | None = None,
        params: Mapping[str, Any] | None = None,
        retry: Retry | None = None,
        timeout: Duration | None = None,
        max_instances: int | None = None,
        limits: "Limits" = (),
        locks: str | Lock | Iterable[str | Lock] = (),
        priority: int = 0,
        window: "Window | str | tuple[Any, Any] | Any | None" = None,
        condition: Callable[..., object] | None = None,
        on_exit: Mapping[Any, Any] | None = None,
        on_interrupt: OnInterrupt | None = None,
        stop_on_error: bool = False,
        service: "chainsched.SchedulingService | None" = None,
    ) -> None:
        self.task: Any = task.task if isinstance(task, Job) else task
        self.is_wrapper = False
        """Whether the scheduler made it, around a task that came with no rules."""
        self.call = Call(self.task)
        self.name = self.call.name if name is None else checked_name(name, "a job's name")
        self.label = printable(self.call.label) if name is None else name
        """Its name in history and in limits: the given one, or else the task's qualified name."""
        self._is_named = name is not None
        self.title = title
        self.stop_on_error = stop_on_error
        self.service = service
        try:
            self.params = checked_params(params)
            self.retry = _retry(retry)
            self.timeout = optional_seconds(timeout, "timeout", positive=True)
            self.max_instances = max_instances
            self.locks = _locks(locks) if locks else ()
            self.limits = _limits(limits) if limits else ()
            self.key_names = tuple(it.key for it in self.limits if it.key) if limits else ()
            self.needs = self._needs()
            self.priority = checked_priority(priority)
            self.window = None if window is None else _window(window)
            self.condition = None if condition is None else _condition(condition)
            self.on_exit = _follow_ups(on_exit) if on_exit else None
            self.on_interrupt = _on_interrupt(on_interrupt, retry)
            """None leaves it to the kind of run: see `works.on_interrupt`."""
            counts = max_instances or stop_on_error or (retry and retry.table is not None)
            is_counted = counts or not all(it.name for it in self.limits)
            if is_counted and name is None and "<lambda>" in self.label:
                raise ValueError("these rules count by name, which lambdas share; give it a name=")
        except (TypeError, ValueError) as error:
            error.args = (f'job "{self.name}": {error}',)
            raise
        if service is not None and (check := getattr(service, "check", None)):
            check(self.task, (), None)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call the plain function, here and now, with none of the rules."""
        result: R = self.call.function(*args, **kwargs)
        return result

    # With `Job[...]` as the type of `self`, mypy would let any job leave out its first argument.
    @overload
    def bind(  # type: ignore[misc]
        self: "Callable[Concatenate[chainsched.TaskContext, Q], T]",
        *args: Q.args,
        **kwargs: Q.kwargs,
    ) -> BoundJob[T]: ...
    @overload
    def bind(self, *args: P.args, **kwargs: P.kwargs) -> BoundJob[R]: ...
    def bind(self, *args: Any, **kwargs: Any) -> BoundJob[Any]:
        """Return the call with these arguments, which are checked against their annotations."""
        return BoundJob(self, args, kwargs)

    @property
    def imported_label(self) -> str:
        """The same in a process that runs the task's script and in one that imports it."""
        return self.label if self._is_named else script_prefix(self.task) + self.label

    def _needs(self) -> tuple[Need, ...]:
        needs = [*(it.need(self.imported_label) for it in self.limits)]
        needs += (lock.need for lock in self.locks)
        if self.max_instances is None:
            return tuple(needs)
        limit = whole_number(self.max_instances, "max_instances")
        labels = dict.fromkeys((self.label, self.imported_label))
        return (*(Need(f"instances:{label}", limit, False) for label in labels), *needs)

    def excuses(self, error: BaseException) -> bool:
        """Whether `error` is an exit code that `on_exit` lists with nothing to follow."""
        return self.on_exit is not None and self.on_exit.rows.get(exit_code(error)) == ()

    def __repr__(self) -> str:
        return f"<Job {self.label}>"


def checked_params(params: Mapping[str, Any] | None) -> dict[str, Any]:
    if params is None:
        return {}
    if not isinstance(params, Mapping):
        raise TypeError(f"params must be a mapping of names to values, not {params!r}")
    return dict(params)


def _retry(retry: Retry | None) -> Retry | None:
    if retry is not None and not isinstance(retry, Retry):
        raise TypeError(f"retry must be a Retry, such as Retry(attempts=3), not {retry!r}")
    return retry


def _on_interrupt(choice: OnInterrupt | None, retry: Retry | None) -> OnInterrupt | None:
    if choice is None:
        return None if retry is None else "rerun"
    one_of(choice, "on_interrupt", get_args(OnInterrupt))
    return choice


def _locks(given: str | Lock | Iterable[str | Lock]) -> tuple[Lock, ...]:
    locks: dict[str, Lock] = {}
    for item in (given,) if isinstance(given, str | Lock) else given:
        lock = item if isinstance(item, Lock) else Lock(item)
        if locks.setdefault(lock.name, lock) != lock:
            raise ValueError(f'lock "{lock.name}" is listed in two different ways')
    return tuple(locks[name] for name in sorted(locks))


def _limits(given: "Limits") -> "tuple[Limit | Rate, ...]":
    from chainsched.tasks.limits import checked_limits

    return checked_limits(given)


def _window(window: Any) -> "Window":
    from chainsched.triggers.window import as_window

    return as_window(window)


def _condition(condition: Callable[..., object]) -> Call:
    call = Call(condition)
    call.check((), None)
    return call


def _follow_ups(table: Mapping[Any, Any]) -> ExitTable[tuple[Start, ...]]:
    def starts(given: Any) -> tuple[Start, ...]:
        items = given if isinstance(given, list | tuple) else () if given is None else (given,)
        return tuple(item if isinstance(item, Start) else Start(item) for item in items)

    return ExitTable({selector: starts(given) for selector, given in table.items()})
