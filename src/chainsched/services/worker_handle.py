"""The scheduler's end of one worker process."""

import logging
import math
import multiprocessing
import pickle
import time
from contextlib import suppress
from typing import Any, NoReturn

from chainsched.services.detached import Reply
from chainsched.services.worker import serve
from chainsched.tasks.context import TaskContext
from chainsched.tasks.errors import ProcessFailed, TaskStopped
from chainsched.tasks.executor import Stop
from chainsched.tasks.process_group import TICK, signal_group

_BOOT_HINT = (
    "it had not finished starting, and its reason is on stderr; a worker imports the main script, "
    'which must start the scheduler under `if __name__ == "__main__":`'
)


class Worker:
    """Starts a worker, gives it one run at a time, and relays what passes between the two."""

    def __init__(self) -> None:
        # A fork would copy the locks that the application's other threads hold.
        spawn = multiprocessing.get_context("spawn")
        self._connection, far_end = spawn.Pipe()
        self._process = spawn.Process(target=serve, args=(far_end,), name="chainsched-worker")
        with far_end:
            self._process.start()
        # Or else multiprocessing reaps it from any thread, and at exit waits for it before the
        # scheduler has had its turn to stop it.
        multiprocessing.process._children.discard(self._process)  # type: ignore[attr-defined]
        self._is_ready = False

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    def kill(self) -> None:
        """End the worker, and whatever its tasks have started."""
        if self._process.pid is not None:
            signal_group(self._process.pid, "SIGKILL")
        self._process.kill()
        self._process.join()
        self._connection.close()

    def run(self, request: bytes, context: TaskContext) -> Reply:
        """Return the worker's reply. If this raises instead, the worker must be killed."""
        run = context.executor
        while not self._is_ready:
            if context.is_stopped:
                context.checkpoint()
            self._is_ready = self._receive() is not None
        told = run._paused, run._stop
        self._send("run", request, _log_levels(), *told)
        deadline = math.inf
        while True:
            if (controls := (run._paused, run._stop)) != told:
                self._send("control", *(told := controls))
            if stop := told[1]:
                deadline = min(deadline, time.monotonic() + _patience(stop))
                if time.monotonic() >= deadline and context.is_stopped:
                    raise TaskStopped(stop.reason)
            match self._receive():
                case ("reply", data):
                    reply: Reply = pickle.loads(data)
                    return reply
                case ("report", completeness, message):
                    context.report(completeness, message)
                case ("write", text):
                    run.run_log.write(text)
                case ("context.log", record):
                    context.log.handle(logging.makeLogRecord(record))
                case ("logging", record):
                    logging.getLogger(record["name"]).handle(logging.makeLogRecord(record))

    def _send(self, *message: object) -> None:
        with suppress(OSError):  # it has died, which the next `_receive` finds out
            self._connection.send(message)

    def _receive(self) -> Any:
        """Return the next message, or None if there is none within a tick."""
        # A process that a task has forked may keep the pipe open after the worker's death.
        was_alive = self.is_alive
        with suppress(EOFError, OSError):
            if self._connection.poll(TICK):
                return self._connection.recv()
            if was_alive:
                return None
        return self._died()

    def _died(self) -> NoReturn:
        self._process.join(1)
        self.kill()
        raise WorkerDied(
            "the worker process", self._process.exitcode or 0, "" if self._is_ready else _BOOT_HINT
        )


class WorkerDied(ProcessFailed):
    """A worker process ended in the middle of a run."""

    def __str__(self) -> str:
        return super().__str__() if self.returncode else f"{self.command} exited with code 0"


def _patience(stop: Stop) -> float:
    return 0 if stop.outcome == "timed_out" else stop.grace


def _log_levels() -> dict[str, int]:
    """Return the levels set here, so that the worker sends just the records that are wanted."""
    loggers = [logging.root, *logging.root.manager.loggerDict.copy().values()]
    return {each.name: each.level for each in loggers if isinstance(each, logging.Logger)}
