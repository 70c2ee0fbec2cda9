"""The thread that renews a member's lease and keeps house, so that no step waits for either."""

import threading
from collections.abc import Callable
from math import inf
from typing import cast

from attrs import evolve

from chainsched.engine.cluster import roster, takeover
from chainsched.engine.pulse import Pulse
from chainsched.engine.runtime.runs import Runs
from chainsched.engine.runtime.timers import Timers
from chainsched.engine.transactions import Transactions, shared
from chainsched.model import waits, works
from chainsched.model.ledger import is_member
from chainsched.model.records import Member
from chainsched.model.transaction import SLICE, Transaction
from chainsched.stores.base import Queries, SharedStore
from chainsched.tasks.executor import Stop

MAX_BEAT = 2.0
RETRY_WAIT = 0.25
PRUNE_EVERY = 60.0
CHECK_EVERY = 30.0
TRUSTED = 0.6
"""The share of its lease after which a member that has not renewed it stops its limited runs."""
CUT_OFF = Stop(
    "this process is cut off from its store, and its lease is running out",
    again=True,
    interrupts=True,
)


class Heartbeat:
    """For one membership. `check` reports parked work, and `on_beat` follows each renewal."""

    def __init__(
        self,
        record: Member,
        runs: Runs,
        pulse: Pulse,
        transactions: Transactions,
        timers: Timers,
        *,
        check: Callable[[], object],
        on_beat: Callable[[Queries], object],
    ) -> None:
        self._record, self._runs, self._pulse = record, runs, pulse
        self._transactions, self._timers = transactions, timers
        self._check, self._on_beat = check, on_beat
        self._events, self._clock = runs.host.events, pulse.clock
        self._store = cast(SharedStore, runs.host.catalog.store)
        self._interval = min(self._store.lease / 5, MAX_BEAT)
        self._prune_every = min(PRUNE_EVERY, (self._store.keep or inf) / 2)
        self._ended = threading.Event()
        self._last_line = ""
        self._steady_since, self._watched_until = record.heartbeat, inf
        self._next_prune = self._next_check = self._next_sweep = -inf

    def start(self, sent: float, has_elders: bool) -> None:
        if has_elders:  # who have kept house
            self._next_sweep, self._next_check = sent + self._store.lease, sent + CHECK_EVERY
            self._next_prune = sent + self._prune_every
        self._renewed(sent)
        threading.Thread(
            target=self._keep_beating, name="chainsched-heartbeat", daemon=True
        ).start()

    def stop(self) -> None:
        with self._runs.host.catalog.lock:
            self._ended.set()
            self._timers.after(None, self._watch_lease)
            self._events.recovered("lease")

    def _keep_beating(self) -> None:
        with self._store.dedicated():
            self._beat_until_ended()

    def _beat_until_ended(self) -> None:
        wait = self._interval
        while not self._ended.wait(wait):
            sent = self._clock.monotonic()
            try:
                interval = self._beat(sent)
            except Exception as error:
                wait = min(RETRY_WAIT, self._interval)
                if not self._ended.is_set():
                    self._events.trouble("lease", "the heartbeat is held up", error)
            else:
                wait = sent + interval - self._clock.monotonic()
                self._events.recovered("lease")

    def _beat(self, sent: float) -> float:
        """Return the time until the next."""
        write, lease = self._transactions.write, self._store.lease
        if (suspects_any := write(self._renew)) is None:
            self._pulse.alert()  # whose transaction finds that it is no member
            return self._interval
        self._renewed(sent)
        must_sweep = suspects_any and write(self._strike_off)
        if sent >= self._next_sweep:  # for what a crash between two transactions has left
            loose_ends = self._transactions.read(self._loose_ends)
            self._transactions.backlog.update(dict.fromkeys(loose_ends))
            must_sweep = True
        if must_sweep:
            self._next_sweep = -inf
            if write(takeover.take_over):
                return 0
            self._next_sweep = sent + lease
        self._transactions.read(self._on_beat)
        self._store.write_tallies()
        if sent >= self._next_check:
            self._next_check = sent + CHECK_EVERY
            self._events.callbacks.post("parked", self._check)
        if sent >= self._next_prune:
            if write(lambda tx: shared(tx.ledger).prune(tx.now)):
                return self._interval / 20  # to keep up with any rate of work
            self._next_prune = sent + self._prune_every
        return self._interval

    def _loose_ends(self, ledger: Queries) -> list[str]:
        lines = ledger.lines(works.ORDER, self._last_line, SLICE)
        self._last_line = lines[-1] if len(lines) == SLICE else ""
        return [
            *shared(ledger).loose_ends(SLICE),
            *waits.loose_ends(ledger, lines),
            *map(works.behind_backfill, ledger.notes(works.BACKFILLS)),
        ]

    def _renew(self, tx: Transaction) -> bool | None:
        """Return whether another member may be gone, or None if this one is."""
        ledger, record, lease = shared(tx.ledger), self._record, self._store.lease
        if not is_member(ledger, record.id):
            return None
        others, now = [it for it in ledger.members() if it.id != record.id], ledger.time()
        if abs(now - record.heartbeat) > lease / 2:
            self._steady_since = now
        renewed = evolve(record, heartbeat=now, expires=now + lease)
        ledger.save_member(renewed)
        tx.then(setattr, self, "_record", renewed)
        troubles = self._events.troubles.copy().items()
        lasting = [trouble for source, trouble in troubles if source not in ("step", "lease")]
        ledger.note(roster.TROUBLES, record.id, lasting or None)
        return any(it.expires < now or roster.why_gone(ledger, it) for it in others)

    def _strike_off(self, tx: Transaction) -> bool:
        # After an outage every lease looks lapsed. The others need time to renew theirs.
        is_steady = shared(tx.ledger).time() - self._steady_since >= self._store.lease / 2
        return takeover.strike_off_the_gone(tx, is_steady)

    def _renewed(self, sent: float) -> None:
        with self._runs.host.catalog.lock:
            if not self._ended.is_set():
                self._pulse.leased_until = self._watched_until = sent + TRUSTED * self._store.lease
                self._timers.after(self._watched_until - self._clock.monotonic(), self._watch_lease)

    def _watch_lease(self) -> None:
        """By its own clock, and well before another member may take their places."""
        elapsed, allowance = self._clock.monotonic(), self._store.lease / 5
        # If this comes late, the whole process stood still, and has yet to try a renewal.
        if elapsed - self._watched_until < allowance / 2:
            stop = CUT_OFF._replace(grace=min(CUT_OFF.grace, allowance))
            for run in self._runs.running:
                if any(not need.per for need in run.holds):
                    run._interrupt(stop)
        else:
            self._watched_until = elapsed + allowance
            self._timers.after(allowance, self._watch_lease)
