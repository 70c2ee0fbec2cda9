"""Running a scheduler through days or years without sleeping."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime, timedelta

from chainsched._values import timestamp
from chainsched.engine.assembly import Engine
from chainsched.engine.views import Run
from chainsched.model.records import RunFilter, first_id
from chainsched.scheduler import Scheduler
from chainsched.services.base import SchedulingService
from chainsched.services.manual import ManualService
from chainsched.stores.base import Store
from chainsched.stores.memory.store import MemoryStore
from chainsched.testing.fibers import Fiber, VirtualClock, VirtualSignal

MAX_WAIT = 366 * 86400.0
"""How far a `join` or a `wait` with no time-out moves the clock before it gives up."""
TICK = 1e-6
MAX_AT_ONE_TIME = 1_000_000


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
        clock.drive, clock.await_signal = self._drive, self._await

    @property
    def scheduler(self) -> Scheduler:
        return self._engine.scheduler

    @property
    def now(self) -> datetime:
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

    def advance(self, by: timedelta | float = 0, /, **delta: float) -> None:
        """Let so much time elapse, and run all that falls due, up to and including its end."""
        length = _length(by, delta)
        if length < 0:
            raise ValueError("time cannot run backwards; use jump() to set the clock back")
        self._run(self._clock.wall + length)

    def advance_to(self, moment: datetime) -> None:
        until = timestamp(moment, self._engine.catalog.zone)
        if until < self._clock.wall:
            raise ValueError(f"{moment} has passed, for it is {self.now}; use jump() to go back")
        self._run(until)

    def jump(self, by: timedelta | float = 0, /, **delta: float) -> None:
        """Move the wall clock alone, as a suspend or a correction would, and have it noticed."""
        self._run(self._clock.wall)
        length = _length(by, delta)
        self._clock.wall += length
        self._clock.offset += length
        self._run(self._clock.wall)

    def _await(self, signal: VirtualSignal, timeout: float) -> None:
        self._run(self._clock.wall + min(timeout, MAX_WAIT), signal)
        if timeout > MAX_WAIT and not signal.is_set:
            raise TimeoutError("a simulated year has passed, and the wait has not ended")

    def _run(self, until: float, signal: VirtualSignal | None = None) -> None:
        if self._clock.is_inside:
            raise RuntimeError("a task cannot move the simulation; it can call context.sleep")
        self._until, self._signal, self._at_this_time = until, signal, 0
        self._engine.pulse.wanted = True
        self._engine.post.rouse()
        self._clock.run()

    def _drive(self) -> Fiber | None:
        engine, clock, queue = self._engine, self._clock, self._queue
        callbacks = engine.events.callbacks
        while True:
            if clock.runnable:
                return clock.runnable.popleft()
            if callbacks.waiting:
                callbacks.run_waiting()
            elif queue:
                self._at_this_time += 1
                if self._at_this_time > MAX_AT_ONE_TIME:
                    raise RuntimeError(f"work keeps starting at {self.now}; is a retry endless?")
                queue.popleft()()
                if engine.post.dormant:
                    self._engine.post.rouse()
            elif engine.pulse.wanted:
                engine.step.take()  # with no need for `stepping`: one thread runs at a time
            elif not self._move_on():
                return None

    def _move_on(self) -> bool:
        """With nothing left to do now: go to the next event, unless the goal is reached."""
        engine, clock = self._engine, self._clock
        left = engine.step.idle_time()
        if clock.sleepers:
            left = min(left, clock.sleep_left())
            if clock.runnable:
                return True
        if (self._signal and self._signal.is_set) or (left > 0 and clock.wall >= self._until):
            return False
        if left > 0:
            # By one tick at least, or a wait that is below a timestamp's precision never ends.
            goal = clock.wall + (left if left > TICK else TICK)
            clock.wall = goal if goal < self._until else self._until
            self._at_this_time = 0
            if clock.sleepers:
                clock.sleep_left()
        engine.pulse.wanted = True
        return True

    def _close(self) -> None:
        """Stop what is still running, as a shutdown would. The clock stays where it is."""
        engine, stopped_at = self._engine, self._clock.wall
        # What the end of a test cuts off is no failure, unless a durable store will tell of it.
        engine.launcher.ask_to_stop(0, interrupts=engine.catalog.is_durable)
        self._run(stopped_at)
        if engine.runs.running:
            self._run(stopped_at + 60)
        engine.lanes.loops.shutdown()
        if engine.membership is not None:
            engine.membership.leave()


def _length(by: timedelta | float, delta: dict[str, float]) -> float:
    return (
        (by if isinstance(by, timedelta) else timedelta(seconds=by)) + timedelta(**delta)
    ).total_seconds()


@contextmanager
def simulate(
    scheduler: Scheduler, start: datetime | None = None, *, store: Store | None = None
) -> Iterator[Simulation]:
    """Run the scheduler on a virtual clock from `start`, with no threads of its services.

    It uses a fresh memory store, or `store`. Afterwards it is as it was before, entries included.
    """
    real = scheduler._engine
    if real.pulse.is_started or not real.launcher.ended.is_set():
        raise RuntimeError("stop the scheduler before simulating it")
    copies = getattr(real.catalog.store, "copy", True)
    clock = VirtualClock(
        real.catalog.clock.now() if start is None else timestamp(start, real.catalog.zone)
    )
    if store is None:
        store = MemoryStore(copy=copies, keep_runs=None, keep_orders=None)
        store.count_from(first_id(clock.wall))  # the same ids on every run
    if getattr(store, "copy", True) != copies:
        raise ValueError("the simulation's store must copy payloads if the scheduler's own does")
    engine = real.successor(store, clock)
    simulation = Simulation(engine, clock)
    scheduler._engine = engine
    try:
        scheduler.start()
        yield simulation
    finally:
        try:
            simulation._close()
        finally:
            scheduler._engine = real
