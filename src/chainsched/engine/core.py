"""The engine, and its single step: do what is due now, and say when to look again.

The launcher thread, a worker that has finished, a thread that the host lends and a simulation all
take this same step.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import inf
from typing import TYPE_CHECKING

from chainsched.clock import Clock
from chainsched.engine import claiming, clock_steps, entries, firing, settling
from chainsched.engine.agenda import Agenda
from chainsched.engine.catalog import Catalog
from chainsched.engine.claiming import Claim, Loan
from chainsched.engine.events import Events
from chainsched.engine.lanes import Lane
from chainsched.engine.lifecycle import Lifecycle
from chainsched.engine.members import Membership
from chainsched.engine.order import Order
from chainsched.engine.plans import Declaration
from chainsched.engine.polling import Poller
from chainsched.engine.runs import Runs
from chainsched.engine.sources import Sources
from chainsched.engine.turn import Turn
from chainsched.engine.waiting import Waits
from chainsched.services.base import SchedulingService
from chainsched.services.loop import LoopService
from chainsched.stores.base import Ledger, Store
from chainsched.stores.records import READY, EntryState, OrderWork
from chainsched.triggers.base import Facts

if TYPE_CHECKING:
    from chainsched.scheduler import Scheduler

FEW_LANES = 8
NO_TIMERS = (inf, inf, inf)
BATCH = 1000
"""Entries fired, or delays ended, in one transaction."""


class Engine:
    def __init__(
        self, scheduler: "Scheduler", catalog: Catalog, store: Store, clock: Clock
    ) -> None:
        self.scheduler = scheduler
        self.catalog = catalog
        self.store = store
        self.is_shared = store.is_shared
        self.clock = clock
        self.plain_facts = Facts(catalog.zone)
        """For the triggers that need only a zone."""
        self.lock = threading.RLock()
        """Guards the catalog, the agendas, the runs and the store's transactions."""
        self.stepping = threading.Lock()
        """Held for a step. A worker that finds it taken leaves its result and goes on."""
        self.bell = threading.Lock()
        """The launcher sleeps in `acquire`: far cheaper to ring than an Event."""

        self.is_active = False
        """Whether entries fire."""
        self.is_serving = False
        """Whether services are given work."""
        self.wanted = False
        """Whether something has happened that the last step may not have seen."""
        self.is_failing = False
        self.alarm = inf
        """When the launcher will wake by itself."""
        self.look_at = -inf
        """When to ask the store for delayed work and stored entries."""

        self.calendar: Agenda[str] = Agenda()
        """Declared entries, by the wall clock."""
        self.timers: Agenda[Callable[[], object]] = Agenda()
        """Polls, by the monotonic clock."""
        self.unsynced: set[str] = set(catalog.entries)
        """Declared entries that the store may not know of yet."""
        self.events = Events(catalog, clock)
        self.loops = LoopService(catalog.max_coroutines)
        self.lanes: dict[object, Lane] = {}
        self.runs = Runs(self)
        self.waits = Waits(self)
        self.sources = Sources(self)
        self.dormant: dict[Poller, None] = {}
        """In a simulation: the pollers that rest until a task or the test has done something."""
        self.life = Lifecycle(self)
        self.membership = Membership(self)
        self.member: str | None = None
        self.stand_in: Callable[[SchedulingService], SchedulingService] = lambda real: real
        """A simulation puts its own in place of each service."""
        self._turn = Turn(self)
        self._lanes_version, self._lanes_to_keep = -1, FEW_LANES
        self._last_now = self._last_elapsed = -inf

    def with_catalog(self, catalog: Catalog) -> "Engine":
        """Return an engine that is never started, to try changes out on."""
        return Engine(self.scheduler, catalog, self.store, self.clock)

    def advance(self) -> None:
        """Take a step, unless another thread is taking one; then see that one more follows."""
        self.wanted = True
        if self.stepping.acquire(False):
            try:
                self.try_step()
            finally:
                self.stepping.release()
            if self.wanted:
                self.wake()

    def try_step(self) -> None:
        try:
            self.step()
        except Exception as error:
            self.is_failing = True
            self.membership.step_failed()
            self.events.trouble("step", "scheduling is held up", error)
            self.wake_by(self.clock.now())

    def step(self, loan: Loan | None = None) -> None:
        """The caller holds `stepping`."""
        self.wanted = False
        runs, turn = self.runs, self._turn
        with self.lock:
            if runs.deadline < inf or self.timers.first < inf:
                self._look_at_the_timers()
            if self._lanes_version != self.catalog.version:
                self.open_lanes()
            due: list[str] = []
            claims: list[Claim] = []
            try:
                turn.begin()
                try:
                    lent = self._decide(turn, loan, due, claims)
                except BaseException:
                    turn.abort()
                    raise
                turn.commit()
            except BaseException:
                self.membership.in_doubt = True
                for id in due:
                    self.calendar.put(id, self._last_now)
                raise
            if self.is_failing:
                self.is_failing = False
                self.events.recovered("step")
            if loan is not None:
                loan.execution = runs.open(turn, [lent], lent=True)[0] if lent else None
            if not claims:
                return
            opened = runs.open(turn, claims)
        runs.submit(opened)

    def _decide(
        self, turn: Turn, loan: Loan | None, due: list[str], claims: list[Claim]
    ) -> Claim | None:
        """Note the entries taken off the agenda in `due`, and return what the loan has claimed."""
        if self.is_shared:
            self.membership.attend(turn, self.clock.monotonic())
        if self.runs.finished:
            self._settle(turn)
        if not self.is_active:
            return None
        now, calendar = turn.now, self.calendar
        elapsed = self.clock.monotonic()
        if now < self._last_now:
            clock_steps.follow(turn, self._last_now - now + elapsed - self._last_elapsed)
            turn.then(self._note_time, now, elapsed)
        else:
            self._last_now, self._last_elapsed = now, elapsed
        if now >= calendar.first:
            due += calendar.pop_due(now, BATCH)
            firing.fire_all(turn, due)
            if now >= calendar.first:
                self.wanted = True
        if now >= self.look_at:
            self._look_at_the_store(turn)
        lent = None if loan is None else claiming.claim_for(turn, loan)
        if self.is_serving and turn.tx.ready_queues():
            claiming.claim_all(turn, claims)
        return lent

    def _look_at_the_timers(self) -> None:
        elapsed = self.clock.monotonic()
        if elapsed >= self.runs.deadline:
            self.runs.enforce_deadlines(elapsed)
        if elapsed >= self.timers.first:
            for timer in self.timers.pop_due(elapsed, BATCH):
                self.events.chores.post(timer, timer)

    def _settle(self, turn: Turn) -> None:
        finished = self.runs.finished[:]
        if self.is_shared:
            works = [run.work for run in finished]
            turn.tx.expect([w.id for w in works], [w.entry for w in works if w.entry])
        # First among the effects, so that a step's own events come before its order's.
        turn.effects.append((self.runs.close, (finished,)))
        for run in finished:
            run.lane.busy.discard(run)
            settling.settle(turn, run)
        if not self.is_active:
            turn.stir()

    def _note_time(self, now: float, elapsed: float) -> None:
        self._last_now, self._last_elapsed = now, elapsed

    def _look_at_the_store(self, turn: Turn) -> None:
        tx = turn.tx
        for work in tx.waking(turn.now, BATCH):
            work.status, work.timed, work.reason = READY, True, None
            tx.save(work)
        if self.is_shared:
            entries.fire_stored(turn, BATCH)
        following = tx.next_wake(self.catalog.named)
        turn.then(setattr, self, "look_at", inf if following is None else following)
        if following is not None and following <= turn.now:
            self.wanted = True

    def open_lanes(self) -> None:
        catalog, lanes = self.catalog, dict(self.lanes)
        if len(lanes) >= self._lanes_to_keep:
            runs = (*self.runs.handles.values(), *self.runs.running)
            waiting = self.store.begin().unfinished() if not self.is_shared else ()
            plans = (*(run.plan for run in runs), *(work.plan for work in waiting))
            in_use = {plan.lane for plan in plans if plan} | (catalog.queues.keys() - lanes.keys())
            for key in catalog.release_services(in_use):
                lanes.pop(key).service.shutdown()
            self._lanes_to_keep = 2 * len(lanes) + FEW_LANES
        for key, queues in catalog.queues.items():
            if key not in lanes:
                service = catalog.services.get(key, self.loops)
                lane = lanes[key] = Lane(key, self.stand_in(service), queues)
                if self.is_serving:
                    # If no thread can be had, that fails the lane's runs, and no others.
                    with suppress(RuntimeError):
                        lane.start()
        self.lanes, self._lanes_version = lanes, catalog.version

    def idle_time(self) -> float:
        """Return how long nothing will fall due. The caller holds the lock."""
        first = self.calendar.first if self.calendar.first < self.look_at else self.look_at
        left = first - self.clock.now() if self.is_active else inf
        timers = (self.timers.first, self.runs.deadline, self.membership.next_beat)
        return left if timers == NO_TIMERS else min(left, min(timers) - self.clock.monotonic())

    def wake(self) -> None:
        self.wanted = True
        if self.bell.locked():
            try:  # noqa: SIM105 (a context manager would cost more than the rest)
                self.bell.release()
            except RuntimeError:  # another thread rang first
                pass

    def wake_by(self, moment: float) -> None:
        if moment < self.alarm:
            self.alarm = moment
            self.wake()

    def look_by(self, moment: float) -> None:
        self.look_at = min(self.look_at, moment)
        self.wake_by(moment)

    def place(self, id: str, wake: float | None) -> None:
        self.calendar.put(id, wake)
        if wake is not None and wake < self.alarm:
            self.wake_by(wake)

    def after(self, delay: float | None, timer: Callable[[], object]) -> None:
        """Run `timer` as a chore after so many seconds; None calls that off."""
        with self.lock:
            self.timers.put(timer, None if delay is None else self.clock.monotonic() + delay)
            if delay is not None:
                self.wake_by(self.clock.now() + delay)

    @contextmanager
    def reading(self, *, lock: bool = True) -> Iterator[Ledger]:
        """A look at the store. A shared one gives it without holding up the engine."""
        if lock and not self.is_shared:
            with self.lock:
                yield self.store.begin()
            return
        ledger = self.store.begin(write=False)
        try:
            yield ledger
        finally:
            ledger.close()

    # For the modules below this one, which cannot import what these need.

    def consult(self, id: str, after: float) -> None:
        self.events.chores.post(("trigger", id), entries.consult, self, id, after)

    def postpone(self, id: str, error: BaseException) -> None:
        self.place(id, self.clock.now() + firing.TRIGGER_RETRY)
        self.events.chores.post(("trigger", id), entries.trigger_failed, self, id, error)

    def restore(self, turn: Turn, ids: set[str]) -> None:
        entries.restore(turn, ids)

    def reclaim(self, turn: Turn, entry: Declaration) -> EntryState | None:
        return entries.reclaim(turn, entry)

    def snapshot(self, order: OrderWork) -> Order:
        return Order(self, order)
