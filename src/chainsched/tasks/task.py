"""Tasks, and how any callable is called as one."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import (
    Parameter,
    Signature,
    isasyncgenfunction,
    iscoroutinefunction,
    isgeneratorfunction,
    isroutine,
    signature,
)
from typing import TYPE_CHECKING, Any

from chainsched.tasks.naming import callable_label, qualified_name

if TYPE_CHECKING:
    from chainsched.tasks.context import TaskContext


class Task:
    """Work to be run. Override `execute`, with `def` or `async def`."""

    __slots__ = ()

    def execute(self, context: "TaskContext") -> Any:
        raise NotImplementedError

    def task_label(self) -> str:
        """Name this task for default ids and history, the same way in every process."""
        return qualified_name(type(self))


class Call:
    """How to call a task or a plain callable, worked out once."""

    __slots__ = (
        "_context_at",
        "_fitting",
        "_signature",
        "function",
        "is_async",
        "label",
        "name",
        "wants_context",
    )

    def __init__(self, task: object) -> None:
        self.function = _function_of(task)
        inner = self.function
        while isinstance(inner, partial):
            inner = inner.func
        body = inner if isroutine(inner) else type(inner).__call__
        is_task = isinstance(task, Task)
        self.label = task.task_label() if isinstance(task, Task) else callable_label(task)
        named = type(task) if is_task else inner
        self.name: str = getattr(named, "__name__", type(named).__name__)
        if isgeneratorfunction(body) or isasyncgenfunction(body):
            raise TypeError(f"{self.label} is a generator, so calling it would run none of it")
        self.is_async = iscoroutinefunction(body)
        self._signature = _signature_of(self.function)
        parameters = self._signature.parameters
        self.wants_context = is_task or "context" in parameters
        # By position where it can be, so that `args` fill the other parameters in their order.
        self._context_at = 0 if is_task else _position(parameters, "context")
        self._fitting: set[tuple[object, ...]] = set()

    def check(self, args: Sequence[object], kwargs: Mapping[str, object] | None) -> None:
        """Raise TypeError now if a call with these arguments would raise it later."""
        shape = (len(args), *kwargs) if kwargs else (len(args),)
        if shape in self._fitting:
            return
        try:
            if self.wants_context:
                if kwargs and "context" in kwargs:
                    raise TypeError("the scheduler passes `context` itself")
                args, kwargs = self._with_context(None, args, kwargs)
            self._signature.bind(*args, **(kwargs or {}))
        except TypeError as error:
            raise TypeError(
                f"{self.label}{self._signature} cannot be called with these arguments: {error}; "
                "give it what it needs with args= and kwargs=, or with functools.partial"
            ) from None
        self._fitting.add(shape)

    def __call__(
        self, context: "TaskContext | None", args: Sequence[Any], kwargs: Mapping[str, Any] | None
    ) -> Any:
        if self.wants_context:
            args, kwargs = self._with_context(context, args, kwargs)
        return self.function(*args, **kwargs) if kwargs else self.function(*args)

    def _with_context(
        self, context: object, args: Sequence[Any], kwargs: Mapping[str, Any] | None
    ) -> tuple[Sequence[Any], Mapping[str, Any] | None]:
        at = self._context_at
        if at is None or at > len(args):
            return args, {**(kwargs or {}), "context": context}
        return ((*args[:at], context, *args[at:]) if args else (context,)), kwargs


def _function_of(task: object) -> Callable[..., Any]:
    if isinstance(task, type) and issubclass(task, Task):
        raise TypeError(f"{task.__name__} is a class; pass an instance: {task.__name__}()")
    if isinstance(task, Task):
        if type(task).execute is Task.execute:
            raise TypeError(f"{task.task_label()} does not define execute(self, context)")
        return task.execute
    if not callable(task):
        raise TypeError(
            f"a task must be a function or a Task, not {task!r}; "
            "pass the function itself, without calling it"
        )
    return task


def _signature_of(function: Callable[..., Any]) -> Signature:
    """Return the signature that calls must fit, which a decorator may have changed."""
    try:
        outer = signature(function, follow_wrapped=False)
    except ValueError:
        outer = signature(lambda *args, **kwargs: None)
    try:
        inner = signature(function)
    except ValueError:  # some built-ins have none
        return outer
    # A wrapper may supply arguments itself, so the wrapped function only tells us about `context`.
    return inner if "context" in inner.parameters else outer


def _position(parameters: Mapping[str, Parameter], name: str) -> int | None:
    if name not in parameters or parameters[name].kind is Parameter.KEYWORD_ONLY:
        return None
    return list(parameters).index(name)
