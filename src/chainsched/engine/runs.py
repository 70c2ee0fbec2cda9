"""This process's runs: handing them to their services, and closing them once they are stored."""

import logging
from collections.abc import Iterable
from contextvars import Context, copy_context
from math import inf
from typing import TYPE_CHECKING

from chainsched.engine import admission, attempt, steering
from chainsched.engine.claiming import Claim
from chainsched.engine.execution import FINAL, RETRY, Execution
from chainsched.engine.turn import Turn
from chainsched.stores.records import OrderWork
from chainsched.tasks.errors import ProcessFailed, RunInterrupted
from chainsched.tasks.executor import Stop
from chainsched.tasks.log import logger

if TYPE_CHECKING:
    from asyncio import Task

    from chainsched.engine.core import Engine

WINDOW_CLOSED = Stop("its job's window closed", again=True)

_FINAL_EVENTS = {"succeeded": "task_succeeded", "stopped": "task_stopped"}


class Runs:
    """The engine's lock guards all but `finished`, to which workers append."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self.running: dict[Execution, None] = {}
        """Claimed, and their ending not yet stored."""
        self.handles: dict[int, Execution] = {}
        """By work id: those that run, and those that wait to be run here."""
        self.finished: list[Execution] = []
        self.deadline = inf
        """No run is to be stopped before this monotonic time."""
        self._tasks: set[Task[None]] = set()  # a loop holds its tasks only weakly

    def open(self, turn: Turn, claims: Iterable[Claim], *, lent: bool = False) -> list[Execution]:
        """Make the executors of work whose claim is stored."""
        engine, handles, opened = self._engine, self.handles, []
        for work, plan, lane in claims:
            run = handles.get(work.id)
            if run is None or run._phase != "waiting":
                run = handles[work.id] = Execution(engine, work, plan)
            else:
                run.plan, run.job = plan, plan.job
            attempt.arm(run, work)
            run.lane = lane
            self.running[run] = None
            run.is_lent = lent
            if not lent:
                lane.busy.add(run)
                lane.unstarted.add(run)
            job = plan.job
            if job is not None and (job.timeout is not None or job.window is not None):
                self._set_deadline(turn, run)
            opened.append(run)
        return opened

    def submit(self, opened: list[Execution]) -> None:
        for run in opened:
            try:
                run.lane.service.submit(run)
            except Exception as error:
                attempt.fail_to_start(run, error)
                self.take_back(run)

    def take_back(self, run: Execution) -> None:
        run.lane.unstarted.discard(run)
        self.finished.append(run)
        self._engine.wake()

    def execute(self, run: Execution) -> None:
        """What a service's worker calls."""
        lane, engine = run.lane, self._engine
        unstarted = lane.unstarted
        unstarted.discard(run)
        if lane.is_loop:
            self._spawn(run)
            return
        # Endings are stored in groups, by the last of a batch. That one may take long.
        if not unstarted and self.finished:
            engine.wake()
        copy_context().run(attempt.attempt, run)
        self.finished.append(run)
        if not unstarted:
            engine.advance()

    def _spawn(self, run: Execution) -> None:
        import asyncio

        def done(task: "Task[None]") -> None:
            self._tasks.discard(task)
            self.take_back(run)  # the launcher stores it: the loop must not wait for a disk

        task = asyncio.get_running_loop().create_task(attempt.attempt_async(run), context=Context())
        self._tasks.add(task)
        task.add_done_callback(done)

    def close(self, settled: list[Execution]) -> None:
        """Close the first of the finished runs, whose endings are stored."""
        del self.finished[: len(settled)]
        engine = self._engine
        quiet = not engine.catalog.listeners
        for run in settled:
            del self.running[run]
            id = run.work.id
            if run.verdict is not FINAL:
                self._close_attempt(run)
                continue
            if self.handles.get(id) is run:
                del self.handles[id]
            if quiet and run.outcome == "succeeded" and not run._listeners:
                run._phase = "succeeded"
                if id in engine.waits.watchers:
                    engine.waits.notify(id)
            else:
                self.end(run, run.outcome or "stopped", run.reason)

    def end(self, run: Execution, outcome: str, reason: str | None) -> None:
        engine, id = self._engine, run.work.id
        run.reason = reason
        if run.member != engine.member and run.member is not None:
            outcome, run.reason = "interrupted", "this process had lost its lease"
        # Under the engine's lock, which a waiter takes before it waits for these events.
        run._phase = outcome
        if outcome in ("failed", "timed_out") and run.error is not None:
            self._log_failure(run, logging.ERROR, "")
            engine.events.tell(id, "task_failed", run, run.error)
        elif outcome in _FINAL_EVENTS:
            engine.events.tell(id, _FINAL_EVENTS[outcome], run)
        run._tell("execution_terminated", None if outcome == "succeeded" else run.failure())
        engine.waits.notify(id)

    def interrupt(self, id: int, stop: Stop) -> None:
        if run := self.handles.get(id):
            run.abandoned = True
            run._interrupt(stop)

    def end_handle(self, id: int, outcome: str, reason: str) -> None:
        if (run := self.handles.get(id)) and run not in self.running:
            del self.handles[id]
            self.end(run, outcome, reason)
        self._engine.waits.notify(id)

    def end_unrun(self, stand_in: Execution) -> None:
        """Tell of a failure that no worker here has reported."""
        is_order = isinstance(stand_in.work, OrderWork)
        run = stand_in if is_order else self.handles.pop(stand_in.work.id, stand_in)
        run.error, run.member = stand_in.error, None
        self.end(run, "failed", stand_in.reason)

    def stop(self, run: Execution) -> None:
        stop = Stop(steering.BY_REQUEST)
        if run.is_alive:
            run.abandoned = True
            run._interrupt(stop)
            with self._engine.lock:
                run._interrupt(stop)  # again, in case a retry has begun meanwhile
                if run.is_alive and run not in self.running:
                    with Turn(self._engine) as turn:
                        if work := turn.tx.work(run.work.id):
                            steering.stop(turn, work, stop.reason)
                        turn.stir()

    def _close_attempt(self, run: Execution) -> None:
        engine, work = self._engine, run.work
        if run.verdict is RETRY:
            self._log_failure(run, logging.WARNING, "; it will be tried again")
            engine.events.tell(work.id, "task_retrying", run, run.error)
        if type(work) is OrderWork:  # its next attempt may be elsewhere, or at another node
            run._phase = run.outcome or "stopped"
            run._tell("execution_terminated", run.failure())
        else:
            run._phase, run._stop, run._saw_stop, run.deadline = "waiting", None, False, inf
            run.outcome, run.follow_ups = None, ()
            run.detached = engine.is_shared and work.home is None
        if (type(work) is OrderWork or run.detached) and self.handles.get(work.id) is run:
            del self.handles[work.id]
        engine.waits.notify(work.id)

    def _log_failure(self, run: Execution, level: int, ending: str) -> None:
        who, error = run.entry or run.name, run.error
        if step := run.step:
            who = 'chain "{}", order "{}", state "{}"'.format(*step)
        text = f"{who} failed on attempt {run.attempt}: {run.reason}{ending}"
        # A handler is the application's code.
        self._engine.events.chores.post(run.work.id, _log, level, text, error)

    def _set_deadline(self, turn: Turn, run: Execution) -> None:
        job, left = run.job, inf
        assert job is not None
        run.deadline_stop = None
        if job.window is not None and not run.work.forced:
            left = admission.window_span(turn, run.work, job)[1] - turn.now
            run.deadline_stop = WINDOW_CLOSED
        if job.timeout is not None and job.timeout <= left:
            left, run.deadline_stop = job.timeout, None
        run.deadline = self._engine.clock.monotonic() + left
        if run.deadline < self.deadline:
            self.deadline = run.deadline
            self._engine.wake_by(turn.now + left)

    def enforce_deadlines(self, elapsed: float) -> None:
        self.deadline, finished = inf, set(self.finished)
        for run in self.running:
            if run.deadline > elapsed:
                self.deadline = min(self.deadline, run.deadline)
            elif run.job is not None and run not in finished:
                run.deadline = inf
                reason = f"it ran for more than its timeout of {run.job.timeout or 0:g} seconds"
                run._interrupt(run.deadline_stop or Stop(reason, "timed_out"))


def _log(level: int, text: str, error: BaseException | None) -> None:
    logger.log(
        level,
        "%s",
        text,
        exc_info=None if type(error) in (ProcessFailed, RunInterrupted) else error,
    )
