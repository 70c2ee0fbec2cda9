"""Tasks, and how any callable is called as one."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from inspect import (
    Parameter,
    Signature,
    isasyncgenfunction,
    iscoroutinefunction,
    isgeneratorfunction,
    ismethod,
    isroutine,
    signature,
)
from types import MethodType
from typing import TYPE_CHECKING, Any

from chainsched.tasks.bound import BoundJob
from chainsched.tasks.naming import callable_label, positional_names, qualified_name

if TYPE_CHECKING:
    from chainsched.tasks.context import TaskContext
    from chainsched.tasks.form import Form

MAX_WRAPPINGS = 20


class Task:
    """Work to be run. Override `execute`, with `def` or `async def`."""

    __slots__ = ()

    def execute(self, context: "TaskContext") -> Any:
        """Do one attempt. What it returns is the run's result, and what it raises fails it."""
        raise NotImplementedError

    def task_label(self) -> str:
        """Name this task for default ids and history, the same way in every process."""
        return qualified_name(type(self))


class Call:
    """How to call a task or a plain callable, worked out once."""

    __slots__ = (
        "_context_at",
        "_form",
        "_is_task",
        "_names",
        "_signature",
        "_takes_context",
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
        if inner is not self.function and hasattr(inner, "bind") and hasattr(inner, "call"):
            raise TypeError(f"a partial of {inner!r} would lose its rules; use its bind(...)")
        body = inner if isroutine(inner) else type(inner).__call__
        self._is_task = is_task = isinstance(task, Task)
        self.label = task.task_label() if isinstance(task, Task) else callable_label(task)
        named = type(task) if is_task else inner
        self.name: str = getattr(named, "__name__", type(named).__name__)
        if isgeneratorfunction(body) or isasyncgenfunction(body):
            raise TypeError(f"{self.label} is a generator, so calling it would run none of it")
        self.is_async = iscoroutinefunction(body)
        self._signature = (
            _signature_of_method(self.function.__func__)
            if ismethod(self.function)
            else _signature_of(self.function)
        )
        parameters = self._signature.parameters
        self.wants_context = is_task or ("context" in parameters and not _has_context(task))
        # By position where it can be, so that `args` fill the other parameters in their order.
        self._context_at = 0 if is_task else _position(parameters, "context")
        self._form: Form | None = None
        self._names: tuple[str, ...] | None = None
        self._takes_context: dict[tuple[object, ...], bool] = {}
        """By the shape of each call that fits: whether it leaves room for the context."""

    @property
    def text(self) -> str:
        """Its label with nothing left out, never to be shown."""
        if self._is_task:
            return str(
                getattr(getattr(self.function, "__self__", None), "command_line", self.label)
            )
        return callable_label(self.function, as_text=True)

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters that positional arguments fill."""
        if self._names is None:
            self._names = tuple(it for it in positional_names(self.function) if it != "context")
        return self._names

    def default_of(self, name: str) -> object:
        """Return the value that a parameter has if no argument fills it, or None."""
        default = getattr(self._signature.parameters.get(name), "default", None)
        return None if default is Parameter.empty else default

    @property
    def form(self) -> "Form":
        """Its annotations. They are read on first use, when all that they name is defined."""
        if self._form is None:
            from chainsched.tasks.form import Form

            first = next(iter(self._signature.parameters), None)
            context = first if self._is_task else "context" if self.wants_context else None
            self._form = Form(self.function, self.label, context)
        return self._form

    def check(self, args: Sequence[object], kwargs: Mapping[str, object] | None) -> bool:
        """Raise TypeError if these arguments do not fit; say whether the context goes with them."""
        shape = (len(args), *kwargs) if kwargs else (len(args),)
        if (takes := self._takes_context.get(shape)) is None:
            takes = self._takes_context[shape] = self._fit(args, kwargs or {})
        return takes

    def __call__(
        self, context: "TaskContext | None", args: Sequence[Any], kwargs: Mapping[str, Any] | None
    ) -> Any:
        if self.wants_context and (not (args or kwargs) or self.check(args, kwargs)):
            args, kwargs = self._with_context(context, args, kwargs)
        return self.function(*args, **kwargs) if kwargs else self.function(*args)

    def _fit(self, args: Sequence[object], kwargs: Mapping[str, object]) -> bool:
        unfit = None
        if self.wants_context and ("context" not in kwargs or self._is_task):
            unfit = self._misfit(*self._with_context(None, args, kwargs))
            if unfit is None:
                return True
        # Arguments that leave no room for the scheduler's context have one of their own.
        if (own := self._misfit(args, kwargs)) is None and not self._is_task:
            return False
        raise TypeError(
            f"{self.label}{self._signature} cannot be called with these arguments: {unfit or own}; "
            "give it what it needs with args= and kwargs=, or with functools.partial"
        )

    def _misfit(self, args: Sequence[object], kwargs: Mapping[str, object] | None) -> str | None:
        try:
            self._signature.bind(*args, **(kwargs or {}))
        except TypeError as error:
            return str(error)
        return None

    def _with_context(
        self, context: object, args: Sequence[Any], kwargs: Mapping[str, Any] | None
    ) -> tuple[Sequence[Any], Mapping[str, Any] | None]:
        at = self._context_at
        if at is None or at > len(args):
            return args, {**(kwargs or {}), "context": context}
        return ((*args[:at], context, *args[at:]) if args else (context,)), kwargs


def _has_context(function: object) -> bool:
    """Whether a `partial`, however it is wrapped, supplies a `context` of its own."""
    for _ in range(MAX_WRAPPINGS):  # a mock has a `__wrapped__` without end
        if isinstance(function, partial) and "context" in function.keywords:
            return True
        function = getattr(
            function, "func" if isinstance(function, partial) else "__wrapped__", None
        )
    return False


def _function_of(task: object) -> Callable[..., Any]:
    if isinstance(task, type) and issubclass(task, Task):
        raise TypeError(f"{task.__name__} is a class; pass an instance: {task.__name__}()")
    if isinstance(task, Task):
        if type(task).execute is Task.execute:
            raise TypeError(f"{task.task_label()} does not define execute(self, context)")
        return task.execute
    if isinstance(task, BoundJob):
        raise TypeError(f"{task!r} has its rules and arguments already; use it as it is")
    if not callable(task):
        raise TypeError(
            f"a task must be a function or a Task, not {task!r}; "
            "pass the function itself, without calling it"
        )
    return task


@lru_cache(maxsize=256)
def _signature_of_method(function: Callable[..., Any]) -> Signature:
    """A crontab has thousands of tasks of one class."""
    return _signature_of(MethodType(function, object()))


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
    passes_on = "context" in outer.parameters or any(
        it.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        for it in outer.parameters.values()
    )
    return inner if passes_on and "context" in inner.parameters else outer


def _position(parameters: Mapping[str, Parameter], name: str) -> int | None:
    if name not in parameters or parameters[name].kind is Parameter.KEYWORD_ONLY:
        return None
    return list(parameters).index(name)
