"""A run away from its scheduler: the facts that are sent there, and the reply that comes back."""

import pickle
import sys
import traceback
from collections.abc import Awaitable, Mapping, Sequence
from contextvars import copy_context
from datetime import date, datetime
from importlib import import_module
from inspect import isfunction
from typing import Any, NoReturn, Self

from attrs import astuple, define, fields, frozen

from chainsched.clock import Clock
from chainsched.tasks.context import TaskContext
from chainsched.tasks.errors import RunError, TaskStopped
from chainsched.tasks.executor import TaskExecutor
from chainsched.tasks.job import Job
from chainsched.tasks.lazy import completed, is_pending
from chainsched.tasks.log import current_run
from chainsched.tasks.task import Call

_WAY_OUT = (
    "use a function or a Task class from the top level of a module or a script, with data that "
    "can be pickled, or run it on a ThreadPoolService"
)


@frozen
class OrderView:
    """What a step in another process can read of its order."""

    chain: str
    id: str
    title: str | None
    priority: int
    state: str | None
    status: str
    params: dict[str, Any]
    payload: Any
    error: str | None
    date: date

    @classmethod
    def of(cls, order: object) -> Self:
        return cls(*(getattr(order, field.name) for field in fields(OrderView)))


@frozen(repr=False)
class Request:
    """One attempt of a run, with all that its context shows."""

    task: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any] | None
    id: str
    name: str
    entry: str | None
    due: datetime
    date: date
    started: datetime | None
    attempt: int
    key: str
    params: dict[str, Any]
    metadata: dict[str, Any]
    order: OrderView | None
    payload: Any

    @classmethod
    def of(
        cls, job: Job, context: TaskContext, args: Sequence[Any], kwargs: Mapping[str, Any] | None
    ) -> Self:
        run, order = context.executor, context.order
        return cls(
            job.task,
            args,
            kwargs,
            run.id,
            run.name,
            run.entry,
            run.due,
            context.date,
            run.started,
            run.attempt,
            context.key,
            context.params,
            context.metadata,
            None if order is None else OrderView.of(order),
            context.payload,
        )

    def pickled(self) -> bytes:
        return _pickled(self, self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        task, *others = astuple(self, recurse=False)
        return Request, (_sendable(task), *others)


@frozen
class _Decorated:
    """Pickles as a function whose name in its module stands for its job."""

    module: str
    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _task_of, (self.module, self.name)


def _task_of(module: str, name: str) -> Any:
    return getattr(import_module(module), name).task


def _sendable(task: Any) -> Any:
    if isfunction(task):
        named = getattr(sys.modules.get(task.__module__), task.__qualname__, None)
        if isinstance(named, Job) and named.task is task:
            return _Decorated(task.__module__, task.__qualname__)
    return task


class RemoteTraceback(Exception):
    """The cause of an error that was raised elsewhere: its traceback there, as text."""


@define
class Reply:
    """How an attempt ended, and what it left in its context."""

    result: Any = None
    error: BaseException | None = None
    trace: str = ""
    payload: Any = None
    passed_on: Mapping[str, Any] | None = None
    saw_stop: bool = False
    completeness: float | None = None
    message: str | None = None
    log: str = ""
    warned: bool = False

    def fail(self, error: BaseException) -> None:
        self.error = error
        self.trace = self.trace or "".join(traceback.format_exception(error))

    def deliver(self, context: TaskContext) -> Any:
        """Act on the scheduler's side as the task did: return its result or raise its error."""
        run = context.executor
        run._saw_stop |= self.saw_stop
        context.report(self.completeness, self.message)
        context.pass_on(self.passed_on or {})
        if self.log:
            run.run_log.write(self.log)
            run.run_log.warned |= self.warned
        if self.error is None:
            context.payload = self.payload
            return self.result
        if self.error.__traceback__ is None:
            self.error.__cause__ = RemoteTraceback("\n" + self.trace.rstrip())
        raise self.error

    def pickled(self) -> bytes:
        """Return this reply or, if it would not arrive whole, one that says so."""
        try:
            data = pickle.dumps(self)
            if self.error is not None:
                pickle.loads(data)  # many exceptions can be pickled, but not rebuilt
        except Exception as problem:
            what = "its result or payload" if self.error is None else f"its error {self.error!r}"
            self.result = self.payload = self.passed_on = None
            self.fail(RunError(f"the task ended, but {what} cannot be sent back: {problem}"))
            return pickle.dumps(self)
        return data


class DetachedExecutor(TaskExecutor):
    """Shows a run's facts, and holds its controls, where the scheduler is out of reach."""

    own_context: TaskContext

    def __init__(self, request: Request) -> None:
        super().__init__(None)
        self.request = request
        self._phase = "running"

    @property
    def id(self) -> str:
        return self.request.id

    @property
    def name(self) -> str:
        return self.request.name

    @property
    def entry(self) -> str | None:
        return self.request.entry

    @property
    def due(self) -> datetime:
        return self.request.due

    @property
    def started(self) -> datetime | None:
        return self.request.started

    @property
    def attempt(self) -> int:
        return self.request.attempt

    @property
    def task(self) -> object:
        return self.request.task

    def stop(self) -> None:
        _out_of_reach("executor.stop()", "raise TaskStopped")

    def pause(self) -> None:
        _out_of_reach("executor.pause()", "pause the run from the scheduler's side")

    def _tell(self, event: str, *details: object) -> None:
        """Its listeners are on the scheduler's side."""


class DetachedContext(TaskContext):
    executor: DetachedExecutor

    def __init__(self, executor: DetachedExecutor) -> None:
        super().__init__(executor, Clock())
        self.payload = executor.request.payload

    @property
    def scheduler(self) -> NoReturn:
        _out_of_reach("context.scheduler", "return a value, and act on it in a later step")

    @property
    def params(self) -> dict[str, Any]:
        return self.executor.request.params

    @property
    def metadata(self) -> dict[str, Any]:
        return self.executor.request.metadata

    @property
    def order(self) -> Any:
        return self.executor.request.order

    @property
    def key(self) -> str:
        return self.executor.request.key

    @property
    def date(self) -> date:
        return self.executor.request.date

    def run(self) -> Reply:
        """Run the task. Whatever it raises goes into the reply."""
        return copy_context().run(self._run)

    def _run(self) -> Reply:
        run, reply = self.executor, Reply()
        run.own_context = self
        current_run.set(run)
        try:
            result = Call(run.task)(self, run.request.args, run.request.kwargs)
            reply.result = self._await(result) if is_pending(result) else result
            reply.payload = self.payload
        except BaseException as error:
            reply.fail(error)
        reply.saw_stop, reply.passed_on = run._saw_stop, self.passed_on
        return reply

    def _await(self, awaitable: Awaitable[Any]) -> Any:
        import asyncio

        async def until_stopped() -> Any:
            loop, future = asyncio.get_running_loop(), asyncio.ensure_future(completed(awaitable))

            def cancel_if_stopped() -> None:
                if (stop := self.executor._stop) and not stop.patient and not loop.is_closed():
                    loop.call_soon_threadsafe(future.cancel)

            with self.executor._waking(cancel_if_stopped):
                cancel_if_stopped()
                return await future

        try:
            return asyncio.run(until_stopped())
        except asyncio.CancelledError:
            if self.is_stopped:
                raise TaskStopped(self.executor._stop and self.executor._stop.reason) from None
            raise


def unpickled_request(data: bytes) -> Request | Reply:
    """Return the request or, if this process cannot rebuild it, the reply that says so."""
    try:
        request: Request = pickle.loads(data)
    except Exception as problem:
        reply = Reply(trace=traceback.format_exc())
        reply.fail(RunError(f"the worker process cannot load the task: {problem}; {_WAY_OUT}"))
        return reply
    return request


def check_sendable(task: object, args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> None:
    """Raise TypeError if this call could not be rebuilt in another process."""
    label = Call(task).label
    module = sys.modules.get(getattr(task, "__module__", ""))
    if module is sys.modules["__main__"] and not hasattr(module, "__file__"):
        raise TypeError(f"{label} is in no file that another process could import; {_WAY_OUT}")
    # While a decorator runs, the function does not have its name in the module yet.
    if isfunction(task) and task.__qualname__.isidentifier() and not hasattr(module, task.__name__):
        task = None
    _pickled((_sendable(task), args, kwargs), label)


def _pickled(value: object, label: str) -> bytes:
    try:
        return pickle.dumps(value)
    except Exception as error:
        raise TypeError(f"{label} cannot be sent to another process: {error}; {_WAY_OUT}") from None


def _out_of_reach(what: str, way_out: str) -> NoReturn:
    raise RuntimeError(f"{what} is not available to a task that runs elsewhere; {way_out}")
