"""The service that hands work to a `concurrent.futures.Executor`."""

import pickle
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from chainsched.services.detached import (
    DetachedContext,
    DetachedExecutor,
    Reply,
    Request,
    check_sendable,
    unpickled_request,
)
from chainsched.services.threads import ThreadPoolService
from chainsched.tasks.context import TaskContext
from chainsched.tasks.errors import RunError
from chainsched.tasks.job import Job

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future


class ExecutorService(ThreadPoolService):
    """Runs tasks on `executor`, which stays the caller's to shut down.

    At most `max_workers` are submitted at a time: by default as many as a standard pool has
    workers, and otherwise 32. A task's log and last report arrive when it ends. A stop cancels
    work that a standard pool has not begun, and waits for all other work.
    """

    def __init__(self, executor: "Executor", max_workers: int | None = None) -> None:
        from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor

        if not isinstance(executor, Executor):
            raise TypeError(
                f"expected a concurrent.futures.Executor, not {executor!r}; "
                "for a Dask client pass client.get_executor()"
            )
        if max_workers is None:
            max_workers = getattr(executor, "_max_workers", 32)
        super().__init__(max_workers)
        self.executor = executor
        # A process pool breaks for good on what it cannot unpickle, so it only gets bytes.
        self._needs_bytes = isinstance(executor, ProcessPoolExecutor)
        # Others, such as Dask's, accept a cancellation while the task goes on, still needing locks.
        self._can_cancel = isinstance(executor, ProcessPoolExecutor | ThreadPoolExecutor)

    def check(self, task: object, args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> None:
        if self._needs_bytes:
            check_sendable(task, args, kwargs)

    def invoke(
        self, job: Job, context: TaskContext, args: Sequence[Any], kwargs: Mapping[str, Any] | None
    ) -> Any:
        request = Request.of(job, context, args, kwargs)
        if self._needs_bytes:
            data = self._outcome(self.executor.submit(_run_pickled, request.pickled()), context)
            return pickle.loads(data).deliver(context)
        return self._outcome(self.executor.submit(run_task, request), context).deliver(context)

    def _outcome(self, future: "Future[Any]", context: TaskContext) -> Any:
        run, changed = context.executor, threading.Event()
        future.add_done_callback(lambda _: changed.set())
        with run._waking(changed.set):
            # Not `is_stopped`: work that a stop cannot reach keeps its own outcome.
            while not (future.done() or (run._stop and self._can_cancel and future.cancel())):
                changed.wait()
                changed.clear()
        if future.cancelled():
            if context.is_stopped:
                context.checkpoint()
            raise RunError("the executor cancelled the task; it may have been shut down")
        return future.result()


def run_task(request: Request) -> Reply:
    run = DetachedExecutor(request)
    reply = DetachedContext(run).run()
    reply.completeness, reply.message = run.completeness, run.message
    reply.log, reply.warned = run.log(), run.run_log.warned
    return reply


def _run_pickled(data: bytes) -> bytes:
    loaded = unpickled_request(data)
    return (loaded if isinstance(loaded, Reply) else run_task(loaded)).pickled()
