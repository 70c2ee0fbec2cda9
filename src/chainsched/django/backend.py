# mypy: disable-error-code="import-untyped, misc"
"""The backend for `django.tasks`.

Each task has a chain of one node for each queue, and each call is an order. Unlike a launch, that
has a priority of its own, and keeps its arguments after its end.
"""

import hashlib
import json
import os
import socket
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from importlib import import_module
from inspect import iscoroutinefunction
from traceback import format_exception
from types import ModuleType
from typing import Any, NamedTuple

import django
from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone

from chainsched import (
    Job,
    JobChain,
    Node,
    Order,
    RunError,
    Setback,
    Skip,
    Task,
    TaskContext,
    TaskStopped,
)
from chainsched.django.project import scheduler
from chainsched.django.store import seeing_uncommitted
from chainsched.support import near_miss

_API = "django.tasks" if django.VERSION >= (6,) else "django_tasks"
try:
    api, base, backends, exceptions, signals = (
        import_module(_API + name)
        for name in ("", ".base", ".backends.base", ".exceptions", ".signals")
    )
except ImportError as error:
    raise ImportError("Django's tasks need Django 6, or else the package django-tasks") from error
normalize_json = import_module(
    "django.utils.json" if django.VERSION >= (6,) else "django_tasks.utils"
).normalize_json
_Backend: Any = backends.BaseTaskBackend
_TaskError: Any = base.TaskError

_STATUSES = {
    "waiting": "READY",
    "suspended": "READY",
    "running": "RUNNING",
    "succeeded": "SUCCESSFUL",
    "failed": "FAILED",
    "cancelled": "FAILED",
}
_UNRAISED = f"{RunError.__module__}.RunError"
"""The class of an error that no code of the task has raised, as after a crash."""


class _Route(NamedTuple):
    task: Any
    queue: str | None
    """None for a backend that takes any name."""
    chain: str


_routes: dict[str, _Route] = {}
"""By the prefix of their results' ids. Only a task that this process has defined gets here."""
_served: set[str] = set()
"""The queues that this process runs, if it does not run all."""


class TaskBackend(_Backend):
    """The backend for `django.tasks`. Name it in the setting TASKS, with no OPTIONS."""

    supports_defer = supports_async_task = supports_get_result = supports_priority = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        if self.options:
            raise ImproperlyConfigured(
                f'TASKS["{alias}"] takes no OPTIONS; the scheduler\'s settings are in CHAINSCHED'
            )

    def validate_task(self, task: Any) -> None:
        """Django calls this as each task is defined."""
        super().validate_task(task)
        self.learn(task)

    def learn(self, task: Any) -> None:
        for queue in self.queues or [None]:
            chain = _chain_name(task, queue)
            known = _routes.get(_prefix(chain))
            if known is None or known.task.func is not task.func:
                if not _served or queue in _served:
                    scheduler.register(JobChain(chain, [Node("run", _job_for(task))]))
                _routes[_prefix(chain)] = _Route(task, queue, chain)

    def enqueue(self, task: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        self.validate_task(task)
        call = {
            "args": _as_json(args),
            "kwargs": _as_json(kwargs),
            "backend": self.alias,
            "queue_name": task.queue_name,
            "run_after": task.run_after and task.run_after.isoformat(),
        }
        chain = _chain_name(task, task.queue_name if self.queues else None)
        order = scheduler.orders.add(
            chain, params={"call": call}, priority=int(task.priority), at=task.run_after
        )
        result = _result(task, order, "READY", [])
        signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Any:
        prefix, _, id = str(result_id).partition("-")
        try:
            route = _routes[prefix]
            try:
                return _look_up(route, id)
            except KeyError:
                with seeing_uncommitted():
                    return _look_up(route, id)
        except (KeyError, ValueError):
            raise exceptions.TaskResultDoesNotExist(
                f'there is no result "{result_id}": it is not, or no longer, kept, or this process '
                "has not imported its task"
            ) from None


def learn_from(modules: Iterable[ModuleType]) -> None:
    """Also the tasks of other backends, which `using(backend=...)` can send here."""
    tasks = [it for module in modules for it in vars(module).values() if _is_task(it)]
    for backend in _our_backends():
        for task in tasks:
            backend.learn(task)


def serve_only(queues: Collection[str]) -> None:
    known = sorted({queue for backend in _our_backends() for queue in backend.queues})
    for queue in queues:
        if queue not in known:
            hint = near_miss(queue, known) or "; list it in the backend's QUEUES"
            raise ValueError(f'TASKS has no queue "{queue}" for chainsched{hint}')
    _served.update(queues)
    scheduler.unregister(*(it.chain for it in _routes.values() if it.queue not in _served))


def _is_task(value: object) -> bool:
    return issubclass(type(value), base.Task)  # `isinstance` would evaluate a lazy object


def _our_backends() -> list[TaskBackend]:
    return [it for it in api.task_backends.all() if isinstance(it, TaskBackend)]


def _chain_name(task: Any, queue: str | None) -> str:
    return f"{task.module_path}@{queue or '*'}"


def _prefix(chain: str) -> str:
    """Django allows an id 64 characters, which a chain's name may exceed."""
    return hashlib.sha256(chain.encode()).hexdigest()[:16]


def _as_json(value: object) -> Any:
    return json.loads(json.dumps(normalize_json(value)))


# Results


class _Attempt(NamedTuple):
    started: datetime | None
    worker: str
    error: Any = None


class _Error(_TaskError):
    @property
    def exception_class(self) -> type[BaseException]:
        """Django's own would import whichever module the row names."""
        parts = self.exception_class_path.split(".")
        for at in range(len(parts) - 1, 0, -1):
            found = sys.modules.get(".".join(parts[:at]))
            for name in parts[at:]:
                found = getattr(found, "__dict__", {}).get(name)
            if isinstance(found, type) and issubclass(found, BaseException):
                return found
        raise ValueError(f"{self.exception_class_path!r} is no exception of an imported module")


def _look_up(route: _Route, id: str) -> Any:
    order, live = scheduler.orders.get(route.chain, id), None
    if order.status == "running":
        runs = scheduler.history.running()
        live = next((it for it in runs if (it.chain, it.order_id) == (route.chain, id)), None)
        order = order if live else order.refresh()
    attempts = _ended_attempts(order)
    if live and live.started:  # it may have ended since, and then counts once
        attempts = [it for it in attempts if it.started and it.started < live.started]
        attempts.append(_Attempt(live.started, (live.member or "").rpartition(":")[0] or _worker()))
    return _result(route.task, order, _STATUSES[order.status], attempts)


def _ended_attempts(order: Order) -> list[_Attempt]:
    attempts = []
    for number, step in enumerate(it for it in order.steps() if it.started):
        noted = order.params.get(f"attempt {number + 1}", {})
        path, text = noted.get("error", _UNRAISED), step.log or step.reason or ""
        has_failed = step.outcome not in ("succeeded", "skipped")
        error = _Error(exception_class_path=path, traceback=text) if has_failed else None
        attempts.append(_Attempt(step.started, noted.get("worker", "unknown"), error))
    return attempts


def _result(task: Any, order: Order, status: str, attempts: list[_Attempt]) -> Any:
    call = order.params["call"]
    run_after = call["run_after"] and datetime.fromisoformat(call["run_after"])
    # Not `using`, which cannot take a time away.
    as_enqueued = replace(
        task,
        priority=max(base.TASK_MIN_PRIORITY, min(order.priority, base.TASK_MAX_PRIORITY)),
        queue_name=call["queue_name"],
        backend=call["backend"],
        run_after=run_after,
    )
    result = base.TaskResult(
        task=as_enqueued,
        id=f"{_prefix(order.chain)}-{order.id}",
        status=base.TaskResultStatus(status),
        enqueued_at=_local(order.added),
        started_at=_local(attempts[0].started) if attempts else None,
        last_attempted_at=_local(attempts[-1].started) if attempts else None,
        finished_at=_local(order.ended),
        args=call["args"],
        kwargs=call["kwargs"],
        backend=call["backend"],
        errors=[it.error for it in attempts if it.error],
        worker_ids=[it.worker for it in attempts],
    )
    object.__setattr__(result, "_return_value", order.payload)
    return result


def _local(moment: datetime | None) -> datetime | None:
    return moment if moment is None or settings.USE_TZ else timezone.make_naive(moment)


def _worker() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


# Attempts


def _job_for(task: Any) -> Job:
    return Job(
        (_AsyncStep if iscoroutinefunction(task.func) else _Step)(task), name=task.module_path
    )


class _Step(Task):
    def __init__(self, task: Any) -> None:
        self.task = task

    def task_label(self) -> str:
        return str(self.task.module_path)

    def execute(self, context: TaskContext) -> Any:
        call = _Call(self.task, context)
        try:
            return call.succeed(call.begin()())
        except BaseException as error:
            call.fail(error)
            raise


class _AsyncStep(_Step):
    async def execute(self, context: TaskContext) -> Any:
        # Off the loop, as the store and the signals' receivers block.
        call = await sync_to_async(_Call)(self.task, context)
        try:
            function = await sync_to_async(call.begin)()
            return await sync_to_async(call.succeed)(await function())
        except Exception as error:
            await sync_to_async(call.fail)(error)
            raise


class _Call:
    """One attempt, as Django's signals tell of it."""

    def __init__(self, task: Any, context: TaskContext) -> None:
        if (order := context.order) is None or "call" not in order.params:
            raise TypeError(f"{task.module_path} is a task of Django's; start it with its enqueue")
        attempts = [*_ended_attempts(order), _Attempt(context.executor.started, _worker())]
        self._context, self._result = context, _result(task, order, "RUNNING", attempts)
        self._sender = type(self._result.task.get_backend())
        self._note()

    def begin(self) -> Any:
        """Return the function, with its arguments."""
        result, task = self._result, self._result.task
        signals.task_started.send(self._sender, task_result=result)
        first = [base.TaskContext(task_result=result)] if task.takes_context else []
        return partial(task.func, *first, *result.args, **result.kwargs)

    def succeed(self, returned: object) -> Any:
        scheduler.store.dump(value := _as_json(returned), "its result")  # it may be too large
        self._finish("SUCCESSFUL", value)
        return value

    def fail(self, error: BaseException) -> None:
        if not isinstance(error, TaskStopped | Skip | Setback):
            self._note(error=(path := f"{type(error).__module__}.{type(error).__qualname__}"))
            text = "".join(format_exception(error))
            self._result.errors.append(_Error(exception_class_path=path, traceback=text))
            self._finish("FAILED", None)

    def _note(self, **more: str) -> None:
        """Keep with the order what its steps do not say."""
        self._context.pass_on({f"attempt {self._result.attempts}": {"worker": _worker(), **more}})

    def _finish(self, status: str, value: object) -> None:
        object.__setattr__(self._result, "status", base.TaskResultStatus(status))
        object.__setattr__(self._result, "finished_at", _local(self._context.now))
        object.__setattr__(self._result, "_return_value", value)
        # The work is done, so a receiver's error must not change its outcome.
        signals.task_finished.send_robust(self._sender, task_result=self._result)
