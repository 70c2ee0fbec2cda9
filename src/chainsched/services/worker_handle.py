"""The scheduler's end of one worker process."""

import logging
import multiprocessing
import pickle
import time
from contextlib import suppress
from typing import Any, cast

from chainsched.services.detached import Reply
from chainsched.services.worker import serve
from chainsched.tasks.context import TaskContext
from chainsched.tasks.errors import ProcessFailed, TaskStopped
from chainsched.tasks.executor import Stop
from chainsched.tasks.process_group import TICK
from chainsched.tasks.process_stop import Countdown, raise_if_stopped
from chainsched.tasks.process_tree import Tree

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
        self._tree = Tree(cast(int, self._process.pid))
        self._is_ready = self._has_had_term = False

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    def kill(self) -> None:
        """End the worker, and whatever its tasks have started."""
        self._tree.signal("SIGKILL")
        self._process.kill()
        self._process.join()
        self._tree.release()
        self._connection.close()

    def run(self, request: bytes, context: TaskContext) -> Reply:
        """Return the worker's reply. If this raises instead, the worker must be killed."""
        run, countdown = context.executor, Countdown()
        try:
            reply = self._converse(request, context, countdown)
        except WorkerDied as death:
            while self._has_had_term and not countdown.is_over and self._tree.has_survivors():
                time.sleep(TICK)
            # Only a reply is a success, whatever the code.
            raise_if_stopped(run, death.returncode or 1, was_asked=self._has_had_term)
            raise
        if self._has_had_term:
            reply.saw_stop |= reply.error is not None
            self.kill()  # it is not fit for another run
        return reply

    def _converse(self, request: bytes, context: TaskContext, countdown: Countdown) -> Reply:
        run, told = context.executor, None
        while True:
            controls = run._paused, run._stop
            if stop := controls[1]:
                self._enforce(stop, countdown)
            if self._is_ready and told is None:
                self._send("run", request, _log_levels(), *(told := controls))
            elif self._is_ready and told != controls:
                self._send("control", *(told := controls))
            match self._receive():
                case ("ready",):
                    self._is_ready = True
                case ("reply", data):
                    reply: Reply = pickle.loads(data)
                    return reply
                case ("report", completeness, message):
                    context.report(completeness, message)
                case ("still", is_still):
                    run._stand_still(is_still)
                case ("write", text):
                    run.run_log.write(text)
                case ("context.log", fields):
                    context.log.handle(logging.makeLogRecord(fields))
                case ("logging", fields):
                    logger = logging.getLogger(fields["name"])
                    if logger.isEnabledFor(fields["levelno"]):
                        logger.handle(logging.makeLogRecord(fields))

    def _enforce(self, stop: Stop, countdown: Countdown) -> None:
        # Any other stop leaves the worker alive for the next run, if its task heeds it.
        if countdown.follow(stop) and stop.patient:
            self._has_had_term = True
            self._tree.signal("SIGTERM")
        is_unstarted = countdown.is_asked and not self._is_ready
        if countdown.is_over or is_unstarted or stop.outcome == "timed_out":
            raise TaskStopped(stop.reason)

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
        self._process.join(1)
        if self.is_alive:
            self.kill()
        raise WorkerDied(
            "the worker process", self._process.exitcode or 0, "" if self._is_ready else _BOOT_HINT
        )


class WorkerDied(ProcessFailed):
    """A worker process ended in the middle of a run."""

    def __str__(self) -> str:
        return super().__str__() if self.returncode else f"{self.command} exited with code 0"


def _log_levels() -> dict[str, int]:
    """Return the levels set here, so that the worker sends just the records that are wanted."""
    loggers = [logging.root, *logging.root.manager.loggerDict.copy().values()]
    return {each.name: each.level for each in loggers if isinstance(each, logging.Logger)}
