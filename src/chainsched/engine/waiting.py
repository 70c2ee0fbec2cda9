"""Waiting for a run or an order, in a way that cannot deadlock."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from math import inf
from typing import TYPE_CHECKING

from chainsched._values import Duration, optional_seconds
from chainsched.engine import results
from chainsched.engine.chores import current_chores
from chainsched.engine.claiming import Loan
from chainsched.engine.execution import Execution
from chainsched.engine.lending import lend
from chainsched.stores.records import FINISHED, RunFilter
from chainsched.tasks.errors import TaskStopped
from chainsched.tasks.log import current_run

if TYPE_CHECKING:
    from chainsched.engine.core import Engine

POLL = 0.02
"""Seconds between looks, where the news may come from another process or a delay may end."""


class Waits:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self.watchers: dict[int, tuple[Callable[[], object], ...]] = {}

    def for_run(self, run: Execution) -> "Wait":
        if current_run.get() is run and run._phase == "running":
            raise RuntimeError(f"{run.name} cannot wait for its own end")
        is_async = run.job is not None and run.job.call.is_async
        return Wait(self._engine, run.work.id, lambda: not run.is_alive, is_async)

    @contextmanager
    def needing_loop(self, run: Execution) -> Iterator[None]:
        """Tell whoever waits for the run that it now depends on the event loop."""
        before, run.needs_loop = run.needs_loop, True
        self.notify(run.work.id)
        try:
            yield
        finally:
            run.needs_loop = before

    def look_up(self, run: Execution) -> None:
        """End a detached executor if the store says that its work is over."""
        engine = self._engine
        with engine.reading() as tx:
            work = tx.work(run.work.id)
            if work is not None and work.status not in FINISHED:
                return
            records = tx.runs(RunFilter(work=run.work.id), 1)
        outcome, run.reason = "interrupted", "its history is gone"
        if records:
            [last] = records
            outcome, run.reason, run.began = last.outcome, last.reason, last.started
            run.try_number, run.error, run._log = last.attempt, None, None
            run.run_log.write(last.log or "")
            run.run_log.warned = last.warned
            if last.order is None:
                run.value, run.kept = results.ELSEWHERE, last.result
        run._phase = outcome
        run._tell("execution_terminated", None if outcome == "succeeded" else run.failure())

    def notify(self, id: int) -> None:
        for watcher in self.watchers.get(id, ()):
            watcher()

    def wake_all(self) -> None:
        with self._engine.lock:
            for id in self.watchers:
                self.notify(id)

    @contextmanager
    def watching(self, id: int, watcher: Callable[[], object]) -> Iterator[None]:
        with self._engine.lock:
            self.watchers[id] = (*self.watchers.get(id, ()), watcher)
        try:
            yield
        finally:
            with self._engine.lock:
                if others := tuple(w for w in self.watchers.pop(id) if w is not watcher):
                    self.watchers[id] = others


class Wait:
    """Until `is_over()` holds for a piece of work, and its listeners have been told."""

    def __init__(
        self, engine: "Engine", id: int, is_over: Callable[[], bool], is_async: bool
    ) -> None:
        self._engine = engine
        self._id = id
        self._is_over = is_over
        self._is_async = is_async
        self._lends = not engine.clock.is_virtual and engine.catalog.has_manual_service

    def block(self, timeout: Duration | None) -> bool:
        engine, limit = self._engine, optional_seconds(timeout, "timeout")
        deadline = inf if limit is None else engine.clock.monotonic() + limit
        if not self._is_over() and not self._block_until(deadline):
            return False
        with engine.lock:  # the step that ended it has queued its events by now
            pass
        left = max(deadline - engine.clock.monotonic(), 0)
        engine.events.chores.flush(self._id, None if left == inf else left)
        return True

    def _block_until(self, deadline: float) -> bool:
        engine = self._engine
        signal = engine.clock.signal()
        polls = self._lends or (engine.is_shared and not engine.clock.is_virtual)
        if self._lends:
            engine.life.activate_for_lending(quietly=True)
        with engine.waits.watching(self._id, signal.set), self._off_the_books():
            while True:
                if self._lends and engine.is_active:
                    lend(engine, Loan(engine.clock.now(), self._id, manual_only=True))
                if self._is_over():
                    return True
                left = deadline - engine.clock.monotonic()
                if left <= 0:
                    return False
                if left == inf:
                    self._refuse_if_hopeless()
                with self._minding_the_loop():
                    signal.wait(min(left, POLL) if polls else None if left == inf else left)
                signal.clear()

    async def until_over(self) -> None:
        import asyncio

        engine = self._engine
        if engine.clock.is_virtual:
            self.block(None)
            return
        with self._off_the_books():
            await (self._poll() if self._lends or engine.is_shared else self._listen())
        if self._id in engine.events.chores.boxes and not self._lends:
            await asyncio.wrap_future(engine.events.chores.submit(self._id, lambda: None))

    async def _poll(self) -> None:
        """On a thread, because a look waits for a disk, or runs the work."""
        import asyncio

        def look() -> bool:
            current_run.set(None)  # the coroutine is off the books already
            return self.block(0) and (not self._lends or self.block(None))

        while not await asyncio.to_thread(look):
            self._refuse_if_hopeless()
            await asyncio.sleep(POLL)

    async def _listen(self) -> None:
        import asyncio

        loop, event = asyncio.get_running_loop(), asyncio.Event()

        def ring() -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(event.set)

        with self._engine.waits.watching(self._id, ring):
            while not self._is_over():
                self._refuse_if_hopeless()
                await event.wait()
                event.clear()

    def _refuse_if_hopeless(self) -> None:
        engine = self._engine
        with engine.lock:
            if engine.is_active or engine.is_shared or self._is_over():
                return
            if not any(self._id in (run.work.id, run.root) for run in engine.runs.running):
                if isinstance(waiter := current_run.get(), Execution) and waiter._stop:
                    raise TaskStopped(waiter._stop.reason)
                raise RuntimeError("the scheduler is not running, so this would wait forever")

    def _minding_the_loop(self) -> AbstractContextManager[None]:
        engine, waiter = self._engine, current_run.get()
        target = engine.runs.handles.get(self._id)
        if not ((self._is_async and not self._lends) or (target and target.needs_loop)):
            return nullcontext()
        if engine.loops.is_current():
            raise RuntimeError(
                "this would block the event loop that the work needs; await it instead"
            )
        return engine.waits.needing_loop(waiter) if isinstance(waiter, Execution) else nullcontext()

    @contextmanager
    def _off_the_books(self) -> Iterator[None]:
        """A worker that waits does not count against its service, or all could wait for none."""
        run, chores = current_run.get(), current_chores.get()
        if chores is not None and not chores.lent:
            with getattr(chores.service, "blocked", nullcontext)():
                yield
        elif isinstance(run, Execution) and (blocked := getattr(run.lane.service, "blocked", None)):
            with blocked():
                run.waits += 1  # a coroutine may wait for several at once
                run.lane.busy.discard(run)
                run.engine.wake()
                try:
                    yield
                finally:
                    with run.engine.lock:
                        run.waits -= 1
                        if not (run.waits or run.is_lent) and run in run.engine.runs.running:
                            run.lane.busy.add(run)
        else:
            yield
