"""The single step: store what has ended, do what is due, and claim for the free workers.

The launcher thread, a worker that has finished, a thread that the host lends and a simulation all
take this same step. It is one transaction, and to a server one message.
"""

import threading
import time
from collections.abc import Sequence
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any, cast

from chainsched.engine.dispatch.intake import Intake
from chainsched.engine.pulse import Pulse
from chainsched.engine.refusals import CONFLICT_WAIT, Handlers, Refusals, is_refusal
from chainsched.engine.runtime.execution import Execution
from chainsched.engine.runtime.lanes import Lanes
from chainsched.engine.runtime.runs import Runs
from chainsched.engine.runtime.timers import Timers
from chainsched.engine.schedule.calendar import Calendar
from chainsched.engine.transactions import Transactions, shared
from chainsched.model import clock_steps, endings, entries, reviews, switches, works
from chainsched.model.transaction import SLICE, Transaction
from chainsched.stores.base import NoMember, StepLedger

if TYPE_CHECKING:
    from chainsched.engine.cluster.membership import Membership

FIRING_TIME = 0.2
"""Seconds that one step spends on entries, whose missed times may take long to count."""
CATCHING_UP = 600.0
"""Seconds in which a member has seen to all the times that a pause has covered."""
HELD_WAIT = 0.05
"""When to look again for what is due, and that other transactions hold."""
SOON = 0.01
"""When to ask again for work that is ready, and that other transactions hold."""


class Step:
    def __init__(
        self,
        runs: Runs,
        pulse: Pulse,
        transactions: Transactions,
        timers: Timers,
        lanes: Lanes,
        calendar: Calendar,
        intake: Intake,
        membership: "Membership | None",
    ) -> None:
        self._runs = runs
        self._pulse = pulse
        self._transactions = transactions
        self._timers = timers
        self._lanes = lanes
        self._calendar, self._agenda = calendar, calendar.agenda
        self._intake = intake
        self._membership = membership
        self._catalog, self._events, self._clock = runs.host.catalog, runs.host.events, pulse.clock
        self.stepping = threading.Lock()
        """Held for a step. A worker that finds it taken leaves its result and goes on."""
        self.is_failing = False
        self._last_now = self._last_elapsed = -inf
        self._backlog = transactions.backlog
        self._pause_ends = self._forgets_pause_at = inf
        self._had_marks = False
        self._holds_entries = False
        """Whether a pause leaves them due."""
        self._declared: dict[str, None] = {}
        self._stored: dict[str, None] = {}
        self._delays: dict[int, None] = {}
        self._refusals = Refusals(runs, pulse, transactions, timers)
        self._handlers: Handlers = [
            (intake.doubtful, intake.resolve_doubts),
            (pulse.hurried, self._hurry),
            (runs.uncounted, runs.count_starts),
            (self._declared, partial(self._fire_some, self._declared)),
            (self._stored, partial(self._fire_some, self._stored)),
            (self._delays, self._wake),
            (transactions.backlog, self._review),
        ]
        self._pending = [pending for pending, _ in self._handlers]

    def advance(self) -> None:
        """Take a step, unless another thread is taking one; then see that one more follows."""
        pulse = self._pulse
        pulse.wanted = True
        if self.stepping.acquire(False):
            try:
                self.try_to_take()
            finally:
                self.stepping.release()
            if pulse.wanted:
                pulse.wake()

    def try_to_take(self) -> None:
        try:
            self.take()
        except Exception as error:
            self.is_failing = True
            self._events.trouble("step", "scheduling is held up", error)
            self._pulse.wake_by(self._clock.now())
        else:
            if self.is_failing:
                self.is_failing = False
                self._events.recovered("step")

    def take(self) -> None:
        """The caller holds `stepping`."""
        pulse = self._pulse
        pulse.wanted = False
        if self._timers.agenda.first < inf:
            self._timers.run_due()
        try:
            if self._membership is None:
                self._transactions.step(self._decide)
            else:
                self._take_as_member(self._membership)
        finally:
            if self._intake.opened:
                self._intake.submit()
        while pulse.errands:
            pulse.errands.popitem()[1]()

    @property
    def has_claims(self) -> bool:
        """Whether it has claimed work that is neither running nor given back."""
        return bool(self._intake.doubtful)

    def idle_time(self) -> float:
        """Return how long nothing will fall due. The caller holds the lock."""
        pulse, first = self._pulse, self._agenda.first
        if self._holds_entries or self._pause_ends < first:
            first = self._pause_ends
        left = (
            (first if first < pulse.look_at else pulse.look_at) - self._clock.now()
            if pulse.is_active
            else inf
        )
        timer = self._timers.first
        return left if timer == inf else min(left, timer - self._clock.monotonic())

    def _decide(self, tx: Transaction) -> None:
        pulse, now, hurried = self._pulse, tx.now, 0
        if self._runs.finished:
            self._settle(tx, self._runs.finished[:SLICE])
        if now > self._last_now:
            self._last_now, self._last_elapsed = now, self._clock.monotonic()
        if is_active := tx.is_active:
            if tx.ledger.marks or self._had_marks:
                self._mind_pause(tx)
            if now < self._last_now:
                step = self._last_now - now + self._clock.monotonic() - self._last_elapsed
                pulse.errands["clock"] = partial(self._follow_clock, step)
            elif now >= self._agenda.first or now >= pulse.look_at:
                self._find_due(tx)
        if any(self._pending):
            hurried = len(pulse.hurried)
            for pending, handle in self._handlers:
                if pending:
                    if len(pending) > SLICE:
                        pulse.wanted = True
                    handle(tx, list(pending)[:SLICE])
        if tx.reviews:
            reviews.carry_out(tx, ())
        # A worker that has only just begun to wait is for the work that it waits for.
        if is_active and not (pulse.hurried and len(pulse.hurried) > hurried):
            self._intake.claim(tx)

    def _mind_pause(self, tx: Transaction) -> None:
        marks = tx.ledger.marks
        if switches.paused_until(marks) <= tx.now:
            switches.resume(tx.ledger, tx.now)
        if switches.LAST_PAUSE not in marks or switches.PAUSED in marks:
            self._forgets_pause_at = inf
        elif tx.now > self._forgets_pause_at:
            tx.ledger.note("", switches.LAST_PAUSE, None)
            self._forgets_pause_at = inf
        else:
            self._forgets_pause_at = min(self._forgets_pause_at, tx.now + CATCHING_UP)
        if self._holds_entries and not switches.holds_entries(marks):
            self._pulse.look_at = -inf
        self._had_marks, self._pause_ends = bool(marks), switches.paused_until(marks)
        self._holds_entries = switches.holds_entries(marks)

    def _follow_clock(self, step: float) -> None:
        self._pulse.wanted = True
        is_news = step >= clock_steps.LEAST_STEP and self._transactions.step(
            clock_steps.is_news, (step,)
        )
        self._last_now = -inf
        if is_news:
            self._calendar.follow_clock(step)

    def _find_due(self, tx: Transaction) -> None:
        pulse, agenda, now = self._pulse, self._agenda, tx.now
        fires = not self._holds_entries
        if fires and not tx.is_shared:  # which is never decided again
            entries.fire_due(tx, agenda.pop_due(now, SLICE))
        elif fires and now >= agenda.first:
            with self._catalog.lock:
                self._declared.update(
                    dict.fromkeys(agenda.pop_due(now, SLICE - len(self._declared)))
                )
        if now >= pulse.look_at and not (self._stored or self._delays):
            self._look_at_the_store(tx)
        if (fires and now >= agenda.first) or now >= pulse.look_at:
            pulse.wanted = True

    def _settle(self, tx: Transaction, finished: Sequence[Execution]) -> None:
        if tx.is_shared:
            claimed = [run.work for run in finished]
            tx.ledger.expect([it.id for it in claimed], [it.entry for it in claimed if it.entry])
        # First among the effects, so that a step's own events come before its order's.
        tx.effects.append((self._runs.close, (finished,)))
        for run in finished:
            run.lane.busy.discard(run)
            endings.settle(tx, run)
        if not tx.is_active or len(finished) == SLICE:
            tx.stir()

    def _look_at_the_store(self, tx: Transaction) -> None:
        pulse, aside, following = self._pulse, self._refusals.aside, cast(float | None, -inf)
        pulse.look_at = inf
        try:
            delays, stored, following = cast(StepLedger, tx.ledger).due(
                () if self._holds_entries else self._catalog.named, tx.now, SLICE
            )
            if following is not None and following <= tx.now and not (delays or stored):
                following = tx.now + HELD_WAIT
            elif aside and (delays or stored) and aside.issuperset([*delays, *stored]):
                following = tx.now + CONFLICT_WAIT
            self._delays.update((id, None) for id in delays if id not in aside)
            self._stored.update((id, None) for id in stored if id not in aside)
        finally:
            if following is not None and following < pulse.look_at:
                pulse.look_at = following

    def _fire_some(self, pending: dict[str, None], tx: Transaction, ids: Sequence[str]) -> None:
        done: list[str] = []
        tx.then(_take_off, pending, done)
        tx.ledger.expect(entries=ids if tx.is_active else ())
        deadline = inf if self._clock.is_virtual else time.monotonic() + FIRING_TIME
        for start in range(0, len(ids), 25):
            done += (some := ids[start : start + 25])
            if tx.is_active:  # or else the next start looks at all of them
                entries.fire_due(tx, some)
            if time.monotonic() > deadline:
                tx.stir()
                break

    def _wake(self, tx: Transaction, ids: Sequence[int]) -> None:
        tx.then(_take_off, self._delays, ids)
        tx.ledger.expect(works=ids)
        for work in filter(None, map(tx.ledger.work, ids)):
            works.wake(tx, work)

    def _hurry(self, tx: Transaction, ids: Sequence[int]) -> None:
        tx.then(_take_off, self._pulse.hurried, ids)
        tx.ledger.expect(works=ids)
        for work in filter(None, map(tx.ledger.work, ids)):
            works.hurry(tx, work)

    def _review(self, tx: Transaction, names: Sequence[str]) -> None:
        tx.then(_take_off, self._backlog, names)
        reviews.carry_out(tx, names)

    # With a database, which may refuse a transaction or go out of reach

    def _take_as_member(self, membership: "Membership") -> None:
        pulse, intake = self._pulse, self._intake
        try:
            self._transactions.resume()
            membership.attend()
            if self._is_pointless():
                return
            try:
                tx = self._transactions.step(self._decide_as_member, (membership,))
            except Exception as error:
                if not is_refusal(error):
                    raise
                self._refusals.go_in_parts(error, self._settle, self._handlers)
                return
            self._refusals.patient_until = inf
        except NoMember:
            membership.lose()
            pulse.wanted = True
            return
        intake.submit()
        # The claims were made by what the last exchange had shown, and this one has shown more.
        if pulse.member is not None:
            if shared(tx.ledger).look_again(not tx.is_serial):
                pulse.wanted = True
            elif tx.is_active and not tx.is_serial and not pulse.wanted and intake.is_hungry(tx):
                self._timers.after(SOON, pulse.wake) if intake.misses > 1 else pulse.wake()

    def _decide_as_member(self, tx: Transaction, membership: "Membership") -> Transaction:
        self._intake.reserved.clear()  # by an attempt that did not get through
        if tx.member is not None:
            self._intake.give_back_strays(tx)
            if membership.is_behind(tx):
                self._pulse.alert()
        self._decide(tx)
        return tx

    def _is_pointless(self) -> bool:
        """With no worker free and nothing to store, an exchange would only delay the next."""
        if self._runs.finished or self._intake.loan or any(self._pending):
            return False
        now = self._clock.now()
        is_due = now >= min(self._agenda.first, self._pulse.look_at, self._pause_ends)
        return not (is_due or now < self._last_now or self._lanes.has_room())


def _take_off(pending: dict[Any, Any], keys: Sequence[Any]) -> None:
    for key in keys:
        pending.pop(key, None)
