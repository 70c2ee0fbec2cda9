"""This process's runs: handing them to their services, and closing them once they are stored."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from chainsched.engine.pulse import Pulse
from chainsched.engine.runtime import attempt
from chainsched.engine.runtime.callbacks import current_callbacks
from chainsched.engine.runtime.execution import Execution, Host
from chainsched.engine.runtime.lanes import Lane
from chainsched.engine.runtime.timers import Timers
from chainsched.engine.runtime.watchers import Watchers
from chainsched.engine.transactions import Transactions
from chainsched.model import admission, steering, works
from chainsched.model.definitions import Plan
from chainsched.model.endings import FINAL, RETRY
from chainsched.model.records import LAUNCH, RUNNING, OrderWork, Work
from chainsched.model.transaction import Transaction
from chainsched.services.loop import CLOSED_CHECK
from chainsched.tasks.errors import ProcessFailed, RunInterrupted
from chainsched.tasks.executor import Stop
from chainsched.tasks.log import current_run, logger

if TYPE_CHECKING:
    from asyncio import Task


WINDOW_CLOSED = Stop("its job's window closed", again=True)

COUNT_WITHIN = 0.5

_FINAL_EVENTS = {"succeeded": "task_succeeded", "stopped": "task_stopped"}


class Runs:
    """The lock guards all but `finished`, to which workers append."""

    def __init__(
        self,
        host: Host,
        pulse: Pulse,
        transactions: Transactions,
        timers: Timers,
        watchers: Watchers,
    ) -> None:
        self.host, self._catalog, self._events = host, host.catalog, host.events
        self._pulse, self._transactions = pulse, transactions
        self._timers, self._watchers = timers, watchers
        self.running: dict[Execution, None] = {}
        """Claimed, and their ending not yet stored."""
        self.handles: dict[int, Execution] = {}
        """By work id: those that run, and those that wait to be run here."""
        self.expected: WeakValueDictionary[int, Execution] = WeakValueDictionary()
        """Detached ones, which become the run itself if this process claims their work."""
        self.finished: list[Execution] = []
        self.uncounted: dict[Execution, None] = {}
        """Those that hold a place in a rate, and run for too long to leave that to their ending."""
        self._in_rates: dict[Execution, float] = {}
        self.advance: Callable[[], None] = pulse.wake
        """How a worker has the endings stored."""
        self._deadline = self._counts_at = inf
        self._tasks: dict[Task[None], Execution] = {}  # a loop holds its tasks only weakly
        self._minds_loops = False

    def plan_for(self, work: Work) -> Plan | None:
        handle = work.home and (self.handles.get(work.id) or self.expected.get(work.id))
        return (handle and handle.plan) or self._catalog.plan_for(work)

    def lanes_in_use(self) -> set[Lane]:
        return {run.lane for run in self.running}

    def keep(self, run: Execution) -> None:
        """Hold on to an expected run that only this process can run, unless it has begun."""
        if self.expected.pop(run.work.id, None) is run:
            self.handles[run.work.id] = run

    def open(self, work: Work, plan: Plan, lane: Lane, now: float, is_lent: bool) -> Execution:
        """Make the executor of work whose claim is stored."""
        id = work.id
        run = self.handles.get(id)
        if (
            run is None
            and (work.origin is LAUNCH or (work.claims > 1 and type(work) is Work))
            and (run := self.expected.pop(id, None))
        ):
            self.handles[id], run.detached = run, False
        if run is None or run._phase != "waiting":
            run = self.handles[id] = Execution(self.host, work, plan)
        else:
            run.plan, run.job = plan, plan.job
        attempt.arm(run, work)
        run.lane, run.is_lent = lane, is_lent
        self.running[run] = None
        if not is_lent:
            lane.busy.add(run)
            lane.unstarted.add(run)
        job = plan.job
        if job is not None and (job.timeout is not None or job.window is not None):
            self._set_deadline(run, now)
        if work.holds and (pers := [need.per for need in work.holds if need.per]):
            self._in_rates[run] = wait = min(min(pers) / 2, COUNT_WITHIN)
            self._count_within(wait)
        return run

    def _count_within(self, wait: float) -> None:
        if (moment := self._catalog.clock.monotonic() + wait) < self._counts_at:
            self._counts_at = moment
            self._timers.after(wait, self._find_uncounted)

    def _find_uncounted(self) -> None:
        self._counts_at = inf
        for run, wait in list(self._in_rates.items()):
            if run in self.running and run.called is None:
                self._count_within(wait)
                continue
            del self._in_rates[run]
            if run in self.running:
                self.uncounted[run] = None
                self._pulse.wake()

    def count_starts(self, tx: Transaction, runs: Sequence[Execution]) -> None:
        tx.ledger.expect(works=[run.work.id for run in runs])
        for run in runs:
            tx.then(self.uncounted.pop, run, None)
            work, called = tx.ledger.work(run.work.id), run.called
            if work and work.status is RUNNING and work.claims == run.claim and called is not None:
                works.count_start(tx, work, called)
                tx.ledger.save(work)

    def take_back(self, run: Execution) -> None:
        run.lane.unstarted.discard(run)
        self.finished.append(run)
        self._pulse.wake()

    def hold(self, run: Execution, delay: float) -> None:
        """Have a finished run's ending stored after the others, and not before so many seconds."""
        self.finished.remove(run)
        run.is_held = True
        self._timers.after(delay, partial(self.take_back, run))

    def execute(self, run: Execution) -> None:
        """What a service's worker calls."""
        lane = run.lane
        unstarted = lane.unstarted
        unstarted.discard(run)
        if lane.is_loop:
            self._spawn(run)
            return
        # Endings are stored in groups, by the last of a batch. That one may take long.
        if not unstarted and self.finished:
            self._pulse.wake()
        copy_context().run(attempt.attempt, run)
        self.finished.append(run)
        if not unstarted:
            self.advance()

    def _spawn(self, run: Execution) -> None:
        import asyncio

        task = asyncio.get_running_loop().create_task(attempt.attempt_async(run), context=Context())
        self._tasks[task] = run
        task.add_done_callback(self._task_ended)
        if not self._minds_loops:
            self._minds_loops = True
            self._timers.after(CLOSED_CHECK, self._mind_loops)

    def _task_ended(self, task: "Task[None]") -> None:
        self.take_back(self._tasks.pop(task))  # the launcher stores it: the loop must not wait

    def _mind_loops(self) -> None:
        self._minds_loops = False
        for task in [task for task in list(self._tasks) if task.get_loop().is_closed()]:
            run = self._tasks.pop(task)
            self._events.callbacks.post(run, self._close_coroutine, task.get_coro(), run)
        if self._tasks:
            self._minds_loops = True
            self._timers.after(CLOSED_CHECK, self._mind_loops)

    def _close_coroutine(self, coroutine: Any, run: Execution) -> None:
        with suppress(RuntimeError):  # it may try to await something more
            coroutine.close()
        self.take_back(run)

    def close(self, settled: Sequence[Execution]) -> None:
        """Close the first of the finished runs, whose endings are stored."""
        del self.finished[: len(settled)]
        quiet, watched = not self._catalog.listeners, self._watchers.by_id
        for run in settled:
            del self.running[run]
            id = run.work.id
            if run.verdict is not FINAL:
                self._close_attempt(run)
                continue
            if self.handles.get(id) is run:
                del self.handles[id]
            if (
                quiet
                and run.outcome == "succeeded"
                and not run._listeners
                and run.member == self._pulse.member
            ):
                run._phase = "succeeded"
                if id in watched and run.state is None:
                    self._watchers.notify(id)
            else:
                self._end(run, run.outcome or "stopped", run.reason)

    def _end(self, run: Execution, outcome: str, reason: str | None) -> None:
        events, id = self._events, run.work.id
        run.reason = reason
        if run.member != self._pulse.member and run.member is not None:
            outcome, run.reason = "interrupted", "this process had lost its lease"
        # Under the lock, which a waiter takes before it waits for these events.
        run._phase = outcome
        if outcome in ("failed", "timed_out") and run.error is not None:
            self._log_failure(run, logging.ERROR, "")
            events.tell(id, "task_failed", run, run.error)
        elif outcome in _FINAL_EVENTS:
            events.tell(id, _FINAL_EVENTS[outcome], run)
        run._tell("execution_terminated", None if outcome == "succeeded" else run.failure())
        self._watchers.notify(id)

    def interrupt(self, id: int, stop: Stop) -> None:
        if (run := self.handles.get(id)) and run in self.running:
            self.obey(run, stop)
        else:  # a step may have claimed it, and not yet opened it
            self._pulse.alert()

    def obey(self, run: Execution, stop: Stop) -> None:
        run.abandoned = True
        run._interrupt(stop)

    def dropped(self, id: int, outcome: str, reason: str) -> None:
        if (run := self._unrun(id)) is not None:
            self._end(run, outcome, reason)
        self._watchers.notify(id)

    def failed(self, work: Work, error: BaseException, reason: str | None) -> None:
        """Tell of a failure that no worker here has reported."""
        is_order = isinstance(work, OrderWork)
        run = None if is_order else self._unrun(work.id)
        if run is None:
            is_step = type(error) is RunInterrupted
            run = Execution(self.host, work, self._catalog.plan_for(work) if is_step else None)
            run.try_number, run.began = work.attempt, work.started if is_step else None
            run.state = work.state if isinstance(work, OrderWork) else None
        attempt.fail(run, "failed", error)
        run.member = run.surroundings = None
        self._end(run, "failed", reason)

    def _unrun(self, id: int) -> Execution | None:
        """Remove and return the executor of work that has ended while it waited."""
        run = self.handles.get(id) or self.expected.pop(id, None)
        if run is None or run in self.running:
            return None
        self.handles.pop(id, None)
        run.detached = False
        return run

    def detach_all(self) -> None:
        """This process is no longer the member that the waiting work was for."""
        for id, run in list(self.handles.items()):
            run.detached = run not in self.running
            del self.handles[id]

    def stop(self, run: Execution) -> None:
        stop = Stop(steering.BY_REQUEST)

        def stop_work(tx: Transaction) -> None:
            if work := tx.ledger.work(run.work.id):
                steering.stop(tx, work, stop.reason)
            tx.stir()

        if run.is_alive:
            with self._catalog.lock:
                run.abandoned, is_running = True, run in self.running
                run._interrupt(stop)
            # One that has just ended may be on its way to a retry.
            if not is_running or run.outcome is not None:
                self._transactions.write(stop_work)

    def ask(self, run: Execution, action: str) -> None:
        """Have whichever member runs it "pause" or "resume" it."""

        def ask(tx: Transaction) -> None:
            if type(work := tx.ledger.work(run.work.id)) is Work:
                steering.ask(tx, work, action)

        self._transactions.write(ask)

    def _close_attempt(self, run: Execution) -> None:
        work = run.work
        if run.verdict is RETRY:
            self._log_failure(run, logging.WARNING, "; it will be tried again")
            self._events.tell(work.id, "task_retrying", run, run.error)
        is_order = type(work) is OrderWork
        if is_order:  # its next attempt may be elsewhere, or at another node
            run._phase = run.outcome or "stopped"
            run._tell("execution_terminated", run.failure())
        else:
            run._phase, run._stop, run._saw_stop, run.deadline = "waiting", None, False, inf
            run.outcome, run.follow_ups, run.is_held, run.kept = None, (), False, None
            run.detached = self._catalog.is_shared and work.home is None
        if (is_order or run.detached) and self.handles.get(work.id) is run:
            del self.handles[work.id]
            if run.detached:
                self.expected[work.id] = run
        self._watchers.notify(work.id)

    def _log_failure(self, run: Execution, level: int, ending: str) -> None:
        who, error = run.entry or run.name, run.error
        if step := run.step:
            who = 'chain "{}", order "{}", state "{}"'.format(*step)
        text = f"{who} failed on attempt {run.attempt}: {run.reason}{ending}"
        # A handler is the application's code.
        call: tuple[Any, ...] = (_log, level, text, error)
        if self._catalog.middleware:  # with no attempt it has no variables, and nobody else's
            variables = Context() if run.surroundings is None else run.surroundings.copy()
            told = self._catalog.middleware if level == logging.ERROR else ()
            call = (self._log_within, variables, told, run.own_context, call)
        self._events.callbacks.post(run.work.id, *call)

    def _log_within(
        self, variables: Context, told: Any, context: Any, log: tuple[Any, ...]
    ) -> None:
        """So that the log, too, has the request id and the span of the attempt."""
        variables.run(current_run.set, None)
        variables.run(current_callbacks.set, current_callbacks.get())
        variables.run(self._events.call, told, "failed", (context, log[-1]))
        variables.run(*log)

    def _set_deadline(self, run: Execution, now: float) -> None:
        job, left = run.job, inf
        assert job is not None
        run.deadline_stop = None
        if job.window is not None and not run.work.forced:
            with suppress(Exception):  # a container of holidays that has only just begun to fail
                left = admission.window_span(self._catalog, run.work, job, now)[1] - now
            run.deadline_stop = WINDOW_CLOSED
        if job.timeout is not None and job.timeout <= left:
            left, run.deadline_stop = job.timeout, None
        run.deadline = self._catalog.clock.monotonic() + left
        if run.deadline < self._deadline:
            self._deadline = run.deadline
            self._timers.after(left, self._enforce_deadlines)

    def _enforce_deadlines(self) -> None:
        elapsed, finished = self._catalog.clock.monotonic(), set(self.finished)
        self._deadline = inf
        for run in self.running:
            if run.deadline > elapsed:
                self._deadline = min(self._deadline, run.deadline)
            elif run.job is not None and run not in finished:
                run.deadline = inf
                reason = f"it ran for more than its timeout of {run.job.timeout or 0:g} seconds"
                run._interrupt(run.deadline_stop or Stop(reason, "timed_out"))
        if self._deadline < inf:
            self._timers.after(self._deadline - elapsed, self._enforce_deadlines)


def _log(level: int, text: str, error: BaseException | None) -> None:
    logger.log(
        level,
        "%s",
        text,
        exc_info=None if type(error) in (ProcessFailed, RunInterrupted) else error,
    )
