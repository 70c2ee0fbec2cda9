"""Running a scheduler through days or years without sleeping."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, nullcontext
from datetime import datetime, timedelta
from math import inf
from typing import TYPE_CHECKING

from chainsched._values import timestamp
from chainsched.clock import Bell, running_loop
from chainsched.engine.assembly import Engine
from chainsched.engine.inspect.reasons import Reasons
from chainsched.engine.views import Run
from chainsched.model.records import RunFilter, first_id
from chainsched.scheduler import Scheduler
from chainsched.services.base import SchedulingService
from chainsched.services.manual import ManualService
from chainsched.stores.base import Store
from chainsched.stores.memory.store import MemoryStore
from chainsched.testing.coroutines import SimulatedLoops, StrandBell, current_strand
from chainsched.testing.fibers import OTHER_THREAD, Fiber, VirtualClock, VirtualSignal
from chainsched.testing.transactions import Rehearsing

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

MAX_WAIT = 366 * 86400.0
"""How far a `join` or a `wait` with no time-out moves the clock before it gives up."""
TICK = 1e-6
MAX_AT_ONE_TIME = 1_000_000
_ONLY_AWAITED = (
    "this would block the loop that the simulated coroutines run on; "
    "use `await sim.aadvance(...)`, or await the run or the order"
)


class SimulatedService:
    """Has the capacity of the service that it stands in for, and none of its threads."""

    def __init__(self, real: SchedulingService, queue: deque[Callable[[], None]]) -> None:
        self._queue = queue
        self.submit = queue.append
        self.free_capacity = _one if isinstance(real, ManualService) else real.free_capacity

    def cancel(self, work: Callable[[], None], /) -> bool:
        if found := work in self._queue:
            self._queue.remove(work)
        return found

    def blocked(self) -> AbstractContextManager[None]:
        return nullcontext()

    def shutdown(self) -> None:
        pass


def _one(busy: int, /) -> int:
    return 1 - busy


class Simulation:
    """What `simulate` yields. Nothing runs but during its calls, or while the test waits."""

    def __init__(self, engine: Engine, clock: VirtualClock) -> None:
        self._engine = engine
        self._clock = clock
        self._queue: deque[Callable[[], None]] = deque()
        self._until = clock.wall
        self._signal: VirtualSignal | None = None
        self._at_this_time = 0
        engine.lanes.stand_in = lambda real: SimulatedService(real, self._queue)
        self._loops = SimulatedLoops(clock, engine.catalog.max_coroutines)
        engine.lanes.loops = engine.runs.host.loops = self._loops
        if engine.membership is None:
            engine.runs.advance = engine.step.take
        transactions = engine.transactions
        self._rehearsing = transactions if isinstance(transactions, Rehearsing) else None
        self._may_have_committed = self._is_unchecked = False
        self._tests_loop: AbstractEventLoop | None = None
        self._under_way: Future[None] | None = None
        self._set_time: Callable[[float], None] | None = None
        clock.drive, clock.await_signal, clock.make_bell = self._drive, self._await, self._bell

    @property
    def scheduler(self) -> Scheduler:
        return self._engine.scheduler

    @property
    def now(self) -> datetime:
        """The time on the virtual clock."""
        return datetime.fromtimestamp(self._clock.wall, self._engine.catalog.zone)

    @property
    def runs(self) -> list[Run]:
        """The runs of entries and launches, each attempt apart, oldest first."""
        records = self._engine.transactions.read(lambda ledger: ledger.runs(RunFilter(), None))[
            ::-1
        ]
        records.sort(key=lambda run: run.due if run.started is None else run.started)
        return [Run.of(record, self._engine.catalog.zone) for record in records]

    @property
    def steps(self) -> list[Run]:
        """The steps of all orders, in the order in which they ended."""
        records = self._engine.transactions.read(lambda ledger: ledger.steps(None))
        return [Run.of(record, self._engine.catalog.zone) for record in records]

    @property
    def parked(self) -> list[str]:
        """Why work cannot go on, as when no job is registered under its name."""
        engine = self._engine
        return engine.transactions.read(
            lambda it: Reasons(engine.catalog, engine.pulse, it).parked()
        )

    def advance(self, by: timedelta | float = 0, /, **delta: float) -> None:
        """Let so much time elapse, and run all that falls due, up to and including its end.

        Give seconds, a timedelta, or a timedelta's keywords, as in `advance(days=31)`.
        """
        self._run(self._after(by, delta))

    def advance_to(self, moment: datetime) -> None:
        """Like `advance`, up to that moment."""
        self._run(self._at(moment))

    async def aadvance(self, by: timedelta | float = 0, /, **delta: float) -> None:
        """Like `advance`, and coroutines run on this very loop."""
        await self._arun(self._after(by, delta))

    async def aadvance_to(self, moment: datetime) -> None:
        """Like `advance_to`, and coroutines run on this very loop."""
        await self._arun(self._at(moment))

    async def ajump(self, by: timedelta | float = 0, /, **delta: float) -> None:
        """Like `jump`, and coroutines run on this very loop."""
        await self.aadvance()
        self._clock.offset += (length := _length(by, delta))
        self._skip(length)
        await self.aadvance()

    def jump(self, by: timedelta | float = 0, /, **delta: float) -> None:
        """Move the wall clock alone, as a suspend or a correction would, and have it noticed."""
        self._run(self._clock.wall)
        length = _length(by, delta)
        self._clock.offset += length
        self._skip(length)
        self._run(self._clock.wall)

    def _after(self, by: timedelta | float, delta: dict[str, float]) -> float:
        if (length := _length(by, delta)) < 0:
            raise ValueError("time cannot run backwards; use jump() to set the clock back")
        return self._clock.wall + length

    def _at(self, moment: datetime) -> float:
        if (until := timestamp(moment, self._engine.catalog.zone)) < self._clock.wall:
            raise ValueError(f"{moment} has passed, for it is {self.now}; use jump() to go back")
        return until

    def _skip(self, seconds: float) -> None:
        self._clock.wall += seconds
        if self._set_time is not None:
            self._set_time(self._clock.wall)

    # The test's own waits

    def _await(self, signal: VirtualSignal, timeout: float) -> None:
        self._run(self._clock.wall + min(timeout, MAX_WAIT), signal)
        self._give_up_on(signal, timeout)

    def _bell(self) -> Bell:
        if not self._clock.is_inside:
            return _TestsBell(self, self._clock.signal())
        strand = current_strand.get()
        return Bell() if strand is None or strand.is_over else StrandBell(strand)

    def _give_up_on(self, signal: VirtualSignal, timeout: float) -> None:
        if timeout > MAX_WAIT and not signal.is_set:
            why = "".join(f"; {it}" for it in self.parked)
            raise TimeoutError(f"a simulated year has passed, and the wait has not ended{why}")

    def _run(self, until: float, signal: VirtualSignal | None = None) -> None:
        here = running_loop()
        for loop in set(self._loops.on_host.values()) if not self._clock.is_inside else ():
            if loop is here:
                raise RuntimeError(_ONLY_AWAITED)
            if here is None and not (loop.is_running() or loop.is_closed()):
                return loop.run_until_complete(self._arun(until, signal))
        if here is not None and here is self._tests_loop and not self._clock.is_inside:
            raise RuntimeError(_ONLY_AWAITED)
        if self._under_way and not self._under_way.done() and not self._clock.is_inside:
            raise RuntimeError(OTHER_THREAD)
        return self._begin(until, signal, None).result()

    async def _arun(self, until: float, signal: VirtualSignal | None = None) -> None:
        import asyncio

        while self._under_way and not self._under_way.done() and not self._clock.is_inside:
            await asyncio.wait([asyncio.wrap_future(self._under_way)])
        ended = asyncio.wrap_future(self._begin(until, signal, asyncio.get_running_loop()))
        try:
            await asyncio.shield(ended)
        except asyncio.CancelledError:
            self._until = self._clock.wall
            raise

    def _begin(
        self, until: float, signal: VirtualSignal | None, loop: "AbstractEventLoop | None"
    ) -> Future[None]:
        if self._clock.is_inside:
            raise RuntimeError("a task cannot move the simulation; it can call context.sleep")
        self._until, self._signal, self._at_this_time = until, signal, 0
        self._engine.pulse.wanted = self._may_have_committed = self._is_unchecked = True
        self._engine.poller_host.rouse()
        self._loops.host, self._under_way = loop, (ended := Future[None]())
        ended.set_running_or_notify_cancel()

        def end(error: BaseException | None) -> None:
            if not ended.done():
                ended.set_result(None) if error is None else ended.set_exception(error)

        self._clock.run(end)
        return ended

    # On the simulation's threads

    def _drive(self) -> Fiber | None:
        engine, clock, queue = self._engine, self._clock, self._queue
        callbacks = engine.events.callbacks
        while True:
            if clock.runnable:
                self._may_have_committed = True
                return clock.runnable.popleft()
            if callbacks.waiting:
                callbacks.run_waiting()
            elif queue:
                self._at_this_time += 1
                if self._at_this_time > MAX_AT_ONE_TIME:
                    raise RuntimeError(f"work keeps starting at {self.now}; is a retry endless?")
                queue.popleft()()
                self._may_have_committed = True
                if engine.poller_host.dormant:
                    self._engine.poller_host.rouse()
            elif engine.pulse.wanted:
                engine.step.take()  # with no need for `stepping`: one thread runs at a time
            elif not self._move_on():
                return None

    def _move_on(self) -> bool:
        """With nothing left to do now: go to the next event, unless the goal is reached."""
        engine, clock = self._engine, self._clock
        if self._rehearsing is not None and self._rehearsing.pending and self._may_have_committed:
            self._may_have_committed = False
            self._rehearsing.take_in_commits()
            return True
        left = engine.step.idle_time()
        if clock.sleepers:
            left = min(left, clock.sleep_left())
            if clock.runnable:
                return True
        if (self._signal and self._signal.is_set) or (left > 0 and clock.wall >= self._until):
            return self._report_parked_work()
        if left > 0:
            # By one tick at least, or a wait that is below a timestamp's precision never ends.
            goal = clock.wall + (left if left > TICK else TICK)
            clock.wall = goal if goal < self._until else self._until
            self._at_this_time = 0
            if self._set_time is not None:
                self._set_time(clock.wall)
            if clock.sleepers:
                clock.sleep_left()
        engine.pulse.wanted = True
        return True

    def _report_parked_work(self) -> bool:
        """As a member does at its heartbeats. Return whether that has left anything to do."""
        if self._is_unchecked and self._engine.catalog.is_durable:
            self._is_unchecked = False
            self._engine.monitor.health()
        return bool(self._engine.events.callbacks.waiting)

    def _closing(self) -> Iterator[float]:
        """Stop what is still running, as a shutdown would. Yield each time to run until."""
        engine, stopped_at = self._engine, self._clock.wall
        # What the end of a test cuts off is no failure, unless a durable store will tell of it.
        engine.launcher.ask_to_stop(0, interrupts=engine.catalog.is_shared)
        if self._clock.is_stuck:
            return
        yield stopped_at
        if engine.runs.running:
            yield stopped_at + 60
        engine.lanes.loops.shutdown()
        if engine.membership is not None:
            engine.membership.leave()


class _TestsBell(Bell):
    """Virtual time passes while the test awaits it."""

    def __init__(self, simulation: Simulation, signal: VirtualSignal) -> None:
        self._simulation, self._signal = simulation, signal

    def set(self) -> None:
        self._signal.set()

    async def wait(self, timeout: float | None = None) -> None:
        simulation, limit = self._simulation, inf if timeout is None else timeout
        await simulation._arun(simulation._clock.wall + min(limit, MAX_WAIT), self._signal)
        simulation._give_up_on(self._signal, limit)
        self._signal.clear()


def _length(by: timedelta | float, delta: dict[str, float]) -> float:
    return (
        (by if isinstance(by, timedelta) else timedelta(seconds=by)) + timedelta(**delta)
    ).total_seconds()


class simulate:
    """Run the scheduler on a virtual clock from `start`, with no threads of its services.

    It uses a fresh memory store, or `store`. Afterwards it is as it was before, entries included.
    With `patch_time`, the time of day and the tasks' own sleeps follow that clock too.

    Use it in a `with`, which gives a `Simulation`. That raises RuntimeError if the scheduler is
    started.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        start: datetime | None = None,
        *,
        store: Store | None = None,
        patch_time: bool = False,
    ) -> None:
        self._scheduler, self._start, self._store = scheduler, start, store
        self._patch_time = patch_time

    def __enter__(self) -> Simulation:
        scheduler, real = self._scheduler, self._scheduler._engine
        if real.pulse.is_started or not real.launcher.ended.is_set():
            raise RuntimeError("stop the scheduler before simulating it")
        start, catalog = self._start, real.catalog
        # By way of a datetime, or `sim.now` would differ from the clock by a fraction.
        clock = VirtualClock(timestamp(start or scheduler.now(), catalog.zone))
        engine = real.successor(self._store_for(real, clock), clock, Rehearsing)
        self._simulation = simulation = Simulation(engine, clock)
        with ExitStack() as stack:
            stack.callback(setattr, scheduler, "_engine", real)
            scheduler._engine = engine
            if simulation._rehearsing is not None:
                stack.callback(simulation._rehearsing.close)
            if self._patch_time:
                from chainsched.testing.patches import patched_time

                simulation._set_time = stack.enter_context(patched_time(clock, simulation._skip))
            for middleware in catalog.middleware:
                stack.enter_context(middleware.simulating())
            scheduler.start()
            self._stack = stack.pop_all()
        return simulation

    def __exit__(self, *_: object) -> None:
        with self._stack:
            for until in self._simulation._closing():
                self._simulation._run(until)

    async def __aenter__(self) -> Simulation:
        self.__enter__()._tests_loop = running_loop()
        return self._simulation

    async def __aexit__(self, *_: object) -> None:
        with self._stack:
            for until in self._simulation._closing():
                await self._simulation._arun(until)

    def _store_for(self, real: Engine, clock: VirtualClock) -> Store:
        store, copies = self._store, real.catalog.store.copy
        if store is None:
            store = MemoryStore(copy=copies, keep_runs=None, keep_orders=None)
            store.count_from(first_id(clock.wall))  # the same ids on every run
            store.ledger.tally_on_demand()
        if store.copy != copies:
            raise ValueError(
                "the simulation's store must copy payloads if the scheduler's own does"
            )
        return store
