"""The service whose tasks run in worker processes."""

import os
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from chainsched.services.detached import Request, check_sendable
from chainsched.services.threads import ThreadPoolService
from chainsched.tasks.context import TaskContext
from chainsched.tasks.job import Job
from chainsched.tasks.process import ProcessTask

if TYPE_CHECKING:
    from chainsched.services.worker_handle import Worker


class ProcessService(ThreadPoolService):
    """Runs tasks in up to `max_workers` processes, by default one for each core.

    Workers start on demand and are reused. One that crashes or has to be killed costs only the
    run that it had. Each busy worker has a thread of the pool that stands in for it.
    """

    def __init__(self, max_workers: int | None = None) -> None:
        super().__init__((os.cpu_count() or 1) if max_workers is None else max_workers)

    def _reset(self) -> None:
        super()._reset()
        # Guards the two fields below.
        self._spare_lock = threading.Lock()
        self._spare: list[Worker] = []
        self._keeps_spares = True

    def start(self) -> None:
        import multiprocessing

        # A worker imports the main script, and must not run the application's schedule again.
        if getattr(multiprocessing.current_process(), "_inheriting", False):
            raise RuntimeError('start the scheduler under `if __name__ == "__main__":`')
        self._keeps_spares = True
        super().start()

    def shutdown(self) -> None:
        """End the idle workers now, and each busy one when its run is over."""
        with self._spare_lock:
            spare, self._spare, self._keeps_spares = self._spare, [], False
        for worker in spare:
            worker.kill()
        super().shutdown()

    def check(self, task: object, args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> None:
        if not isinstance(task, ProcessTask):
            check_sendable(task, args, kwargs)

    def invoke(
        self, job: Job, context: TaskContext, args: Sequence[Any], kwargs: Mapping[str, Any] | None
    ) -> Any:
        if isinstance(job.task, ProcessTask):
            # It is a process already, and would outlive a worker that was killed.
            return job.call(context, args, kwargs)
        request = Request.of(job, context, args, kwargs).pickled()
        worker = self._take()
        try:
            reply = worker.run(request, context)
        except BaseException:
            worker.kill()
            raise
        self._put_back(worker)
        return reply.deliver(context)

    def _take(self) -> "Worker":
        from chainsched.services.worker_handle import Worker

        while True:
            with self._spare_lock:
                worker = self._spare.pop() if self._spare else None
            if worker is None:
                return Worker()
            if worker.is_alive:
                return worker
            worker.kill()

    def _put_back(self, worker: "Worker") -> None:
        with self._spare_lock:
            if self._keeps_spares:
                self._spare.append(worker)
                return
        worker.kill()
