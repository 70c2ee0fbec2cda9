"""Waiting for a run or an order, in a way that cannot deadlock."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from math import inf
from typing import NamedTuple, cast

from chainsched._values import Duration, optional_seconds
from chainsched.clock import as_timeout
from chainsched.engine.pulse import Pulse
from chainsched.engine.runtime import results
from chainsched.engine.runtime.callbacks import Callbacks, current_callbacks
from chainsched.engine.runtime.execution import Execution
from chainsched.engine.runtime.runs import Runs
from chainsched.engine.runtime.watchers import Watchers
from chainsched.engine.transactions import Transactions
from chainsched.model.queues import Demands
from chainsched.model.records import FINISHED, RUNNING, RunFilter, RunRecord, Work
from chainsched.stores.base import Queries, StoreError
from chainsched.tasks.errors import TaskStopped
from chainsched.tasks.locks import Need
from chainsched.tasks.log import current_run
from chainsched.types import RunStatus

POLL = 0.02
"""Seconds between the offers of a waiting thread to run what it waits for."""
LEAST_PATIENCE = 0.5


class WaitTarget(NamedTuple):
    """What is waited for."""

    id: int
    is_over: Callable[[float | None], bool]
    """It may read the store, for at most so many seconds."""
    is_elsewhere: Callable[[], bool]
    """Whether another process may end it."""
    is_async: bool
    needs: tuple[Need, ...]


class Waits:
    def __init__(
        self, runs: Runs, pulse: Pulse, transactions: Transactions, watchers: Watchers
    ) -> None:
        self._runs = runs
        self._pulse = pulse
        self._transactions = transactions
        self._watchers = watchers
        self._catalog, self._callbacks = runs.host.catalog, runs.host.events.callbacks
        self._clock = clock = self._catalog.clock
        self._aside = runs.host.aside
        self._readers = Callbacks(self._aside.pool, False, clock, runs.host.events.report)
        self._waiters: dict[int, tuple[Execution, ...]] = {}
        """The runs that wait for each piece of work."""
        self.lend: Callable[[int], object] = lambda id: None
        """Has this thread run what is ready of that work, if it is for a ManualService."""

    # For a run

    def join(self, run: Execution, timeout: Duration | None) -> bool:
        return self.block(self._for_run(run), optional_seconds(timeout, "timeout"))

    async def until_over(self, run: Execution) -> None:
        await self.pause(self._for_run(run))

    def _for_run(self, run: Execution) -> WaitTarget:
        if current_run.get() is run and run._phase == "running":
            raise RuntimeError(f"{run.name} cannot wait for its own end")

        def is_over(patience: float | None) -> bool:
            if run.detached:
                self.look_up(run, patience)
            if run.detached and run.is_provisional:
                raise RuntimeError(
                    f"{run.name} was launched in a transaction that has not committed yet, or "
                    "that was rolled back"
                )
            return run._phase not in ("waiting", "running")

        job = run.job
        needs = job.needs if job and run._phase == "waiting" else ()
        if needs and run.work.keys:
            needs += Demands(needs=needs).needs_for(run.work.keys)
        return WaitTarget(
            run.work.id, is_over, lambda: run.detached, bool(job and job.call.is_async), needs
        )

    def look_up(self, run: Execution, patience: float | None = None) -> None:
        """Bring a detached executor up to date with the store."""
        if run._phase == "waiting":
            self._transactions.read(partial(self.look_in, run), patience)

    def look_in(self, run: Execution, ledger: Queries, known: Sequence[RunRecord] = ()) -> None:
        """`known` has its last record, if that has just been read."""
        work = ledger.work(run.work.id)
        is_over = work is None or work.status in FINISHED
        records = (known or ledger.runs(RunFilter(work=run.work.id), 1)) if is_over else ()
        with self._catalog.lock:
            run.seen_at = time.monotonic()
            run.is_provisional &= work is None and not records
            if not run.detached or run._phase != "waiting" or run.is_provisional:
                return  # it has run here after all, or does not exist yet
            if is_over:
                _end_as_recorded(run, records)
            elif type(work) is Work:
                status, *progress, _ = work.progress or ("running", None, None, "")
                status = "paused" if status == "pausing" else status
                run.seen_as = cast(RunStatus, status) if work.status is RUNNING else None
                run.began, (run.completeness, run.message) = work.started, progress
                run.try_number = work.attempt

    def follow(self, run: Execution) -> None:
        """See a detached run to its end, for the sake of its listeners."""
        id = run.work.id

        def look() -> None:
            with suppress(StoreError):
                if not run.is_alive:
                    self._watchers.remove(id, watcher)

        def watcher() -> None:
            (self._callbacks if self._clock.is_virtual else self._readers).post(run, look)

        self._watchers.add(id, watcher)
        self._watchers.look_out_for(id)

    @contextmanager
    def needing_loop(self, run: Execution) -> Iterator[None]:
        """Tell whoever waits for the run that it now depends on the event loop."""
        before, run.needs_loop = run.needs_loop, True
        self._watchers.notify(run.work.id)
        try:
            yield
        finally:
            run.needs_loop = before

    # For any work

    def block(self, wait: WaitTarget, limit: float | None) -> bool:
        """Wait until it is over, and its listeners have been told."""
        clock = self._clock
        deadline = inf if limit is None else clock.monotonic() + limit
        if not self._is_over(wait, deadline) and not self._block_until(wait, deadline):
            return False
        left = max(deadline - clock.monotonic(), 0)
        with self._catalog.lock:  # the step that ended it here has queued its events by now
            is_heard = bool(self._catalog.listeners)
        if is_heard and wait.is_elsewhere():
            self._transactions.catch_up(min(left, 1))
        self._callbacks.flush(wait.id, None if left == inf else left)
        return True

    def _is_over(self, wait: WaitTarget, deadline: float) -> bool:
        if deadline == inf:
            return wait.is_over(None)
        try:
            return wait.is_over(min(max(deadline - self._clock.monotonic(), LEAST_PATIENCE), 5))
        except StoreError:
            if self._clock.monotonic() < deadline:
                raise
            return False

    @property
    def _lends(self) -> bool:
        return self._catalog.has_manual_service and not self._clock.is_virtual

    def _block_until(self, wait: WaitTarget, deadline: float) -> bool:
        signal, lends = self._clock.signal(), self._lends
        with self._watchers.watching(wait.id, signal.set), self._off_the_books(wait, deadline):
            # The lookout looks once more for us, now that we listen.
            looks = not (self._catalog.is_shared and wait.is_elsewhere()) or self._clock.is_virtual
            while True:
                if lends:
                    self.lend(wait.id)
                if looks and self._is_over(wait, deadline):
                    return True
                left = deadline - self._clock.monotonic()
                if left <= 0:
                    return False
                if left == inf:
                    self._refuse_if_hopeless(wait)
                if wait.is_elsewhere():
                    self._watchers.look_out_for(wait.id)
                with self._minding_the_loop(wait):
                    signal.wait(min(left, POLL) if lends else as_timeout(left))
                signal.clear()
                looks = True

    async def pause(self, wait: WaitTarget) -> None:
        """Like `block`, for a coroutine."""
        import asyncio

        with self._off_the_books(wait, inf):
            await (self._lend_until_over(wait) if self._lends else self._listen(wait))
        if self._catalog.listeners and self._catalog.is_shared:
            await self._aside.call(self._transactions.catch_up, (1,))
        with self._catalog.lock:
            is_unheard = wait.id in self._callbacks.boxes and not self._lends
        if is_unheard and self._clock.is_virtual:
            self._callbacks.flush(wait.id)
        elif is_unheard:
            await asyncio.wrap_future(self._callbacks.submit(wait.id, lambda: None))

    async def _lend_until_over(self, wait: WaitTarget) -> None:
        import asyncio

        def look() -> bool:
            current_run.set(None)  # the coroutine is off the books already
            return self.block(wait, 0) and self.block(wait, None)

        while not await asyncio.to_thread(look):
            self._refuse_if_hopeless(wait)
            await asyncio.sleep(POLL)

    async def _listen(self, wait: WaitTarget) -> None:
        bell = self._clock.bell()
        with self._watchers.watching(wait.id, bell.set):
            while not (
                await self._aside.call(wait.is_over, (None,))
                if wait.is_elsewhere()
                else wait.is_over(None)
            ):
                self._refuse_if_hopeless(wait)
                if wait.is_elsewhere():
                    self._watchers.look_out_for(wait.id)
                await bell.wait()

    def _refuse_if_hopeless(self, wait: WaitTarget) -> None:
        if self._pulse.is_active or self._catalog.is_shared:
            return
        with self._catalog.lock:
            if self._pulse.is_active or wait.is_over(None):
                return
            if not any(wait.id in (run.work.id, run.root) for run in self._runs.running):
                if isinstance(waiter := current_run.get(), Execution) and waiter._stop:
                    raise TaskStopped(waiter._stop.reason)
                raise RuntimeError("the scheduler is not running, so this would wait forever")

    def _refuse_own_places(self, run: Execution, needs: tuple[Need, ...]) -> None:
        """Also those of the runs that wait for this one."""
        for held in run.holds:
            for need in needs:
                is_one = not need.per and (held.exclusive or need.most == 1)
                if need.resource == held.resource and is_one:
                    kind, name = need.parts
                    what = f'the lock "{name}"' if kind == "lock" else f'the one place of "{name}"'
                    raise RuntimeError(
                        f"{run.name} holds {what}, which the awaited work needs, "
                        "so this would wait forever"
                    )
        for waiter in (*self._waiters.get(run.work.id, ()), *self._waiters.get(run.root or 0, ())):
            self._refuse_own_places(waiter, needs)

    def _minding_the_loop(self, wait: WaitTarget) -> AbstractContextManager[None]:
        waiter, target = current_run.get(), self._runs.handles.get(wait.id)
        if not ((wait.is_async and not self._lends) or (target and target.needs_loop)):
            return nullcontext()
        if self._runs.host.loops.is_current():
            raise RuntimeError(
                "this would block the event loop that the work needs; await it instead"
            )
        return self.needing_loop(waiter) if isinstance(waiter, Execution) else nullcontext()

    def _off_the_books(self, wait: WaitTarget, deadline: float) -> AbstractContextManager[None]:
        """A worker that waits does not count against its service, or all could wait for none."""
        run, callbacks = current_run.get(), current_callbacks.get()
        if callbacks is not None and not callbacks.lent:
            blocked: AbstractContextManager[None] = getattr(
                callbacks.service, "blocked", nullcontext
            )()
            return blocked
        if not isinstance(run, Execution):
            return nullcontext()
        if wait.needs and deadline == inf and run.host is self._runs.host:
            self._refuse_own_places(run, wait.needs)
        self._pulse.hurried[wait.id] = None  # before its place is free, which that work is to get
        own = cast(Waits, run.host.waits)  # it may be a run of another scheduler
        return own._freeing(run, wait.id) if hasattr(run.lane.service, "blocked") else nullcontext()

    @contextmanager
    def _freeing(self, run: Execution, id: int) -> Iterator[None]:
        with run.lane.service.blocked():  # type: ignore[attr-defined]
            with self._catalog.lock:
                run.waits += 1  # a coroutine may wait for several at once
                run.lane.busy.discard(run)
                self._waiters[id] = (*self._waiters.get(id, ()), run)
            self._pulse.wake()
            try:
                yield
            finally:
                with self._catalog.lock:
                    run.waits -= 1
                    if others := tuple(it for it in self._waiters.pop(id, ()) if it is not run):
                        self._waiters[id] = others
                    if not (run.waits or run.is_lent) and run in self._runs.running:
                        run.lane.busy.add(run)


def _end_as_recorded(run: Execution, records: Sequence[RunRecord]) -> None:
    outcome, run.reason = "interrupted", "its history is gone"
    for last in records:
        outcome, run.reason, run.began = last.outcome, last.reason, last.started
        run.try_number, run.error, run._log = last.attempt, None, None
        run.run_log.write(last.log or "")
        run.run_log.warned = last.warned
        if last.order is None:
            run.value, run.kept = results.ELSEWHERE, last.result
    run._phase = outcome
    run._tell("execution_terminated", None if outcome == "succeeded" else run.failure())
