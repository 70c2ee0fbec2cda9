"""This member: joining and leaving, what it tells the others, and what they ask of it."""

import os
from collections.abc import Callable
from math import inf
from typing import cast

from chainsched.engine.catalog.catalog import demands_of
from chainsched.engine.cluster import liveness, roster, takeover
from chainsched.engine.cluster.agreement import Agreement
from chainsched.engine.cluster.heartbeat import Heartbeat
from chainsched.engine.pulse import Pulse
from chainsched.engine.runtime.execution import Execution
from chainsched.engine.runtime.lanes import Lanes
from chainsched.engine.runtime.runs import Runs
from chainsched.engine.runtime.timers import Timers
from chainsched.engine.runtime.watchers import Watchers
from chainsched.engine.transactions import Transactions, shared
from chainsched.model import orders, steering
from chainsched.model.queues import Demands
from chainsched.model.records import RUNNING, Member, OrderWork, Work
from chainsched.model.transaction import Transaction
from chainsched.services.manual import ManualService
from chainsched.stores.base import Conflict, News, Queries, SharedStore, StoreError, Unwritable
from chainsched.tasks.executor import Stop

SHARE_AFTER, SHARE_AGAIN = 0.2, 2.0
LOST = Stop("this process lost its lease, and another has taken over")


class Membership:
    """Only for a durable store. Whoever takes a step calls `attend` first."""

    def __init__(
        self,
        runs: Runs,
        pulse: Pulse,
        transactions: Transactions,
        timers: Timers,
        watchers: Watchers,
        lanes: Lanes,
    ) -> None:
        self._runs, self._pulse, self._transactions = runs, pulse, transactions
        self._timers, self._watchers, self._lanes = timers, watchers, lanes
        self._catalog = catalog = runs.host.catalog
        self._events, self._clock = runs.host.events, catalog.clock
        self._store = cast(SharedStore, catalog.store)
        self._agreement = Agreement(catalog, transactions, self._events)
        self.has_elders = False
        """Whether other members were there when this one joined."""
        self.foreign: dict[str, Demands] = {}
        """The queues that the live members serve."""
        self.check: Callable[[], object] = lambda: None
        """Reports work that is parked."""
        self._ends: list[Callable[[], None]] = []
        self._is_lost = self._is_time_to_share = self._will_share = False
        self._published = -1

    def join(self) -> None:
        """Become a member, and take over from those that are gone."""
        self._enrol()
        self._agreement.revision = self._transactions.read(lambda ledger: shared(ledger).revision)
        self._transactions.write(takeover.strike_off_the_gone, True)
        while self._transactions.write(takeover.take_over):
            pass

    def _enrol(self) -> None:
        import socket

        host, pid, sent = socket.gethostname(), os.getpid(), self._clock.monotonic()
        id, version = f"{host}:{pid}:{os.urandom(4).hex()}", self._catalog.version
        own = self._catalog.holidays
        holidays = None if own is None else own.sketch(self._clock.now())

        def enrol(tx: Transaction) -> Member:
            # Through this note members join one after another, so that only one is the first.
            tx.ledger.noted("members", "latest")
            tx.ledger.note("members", "latest", id)
            self.has_elders = roster.has_company(tx.ledger, id)
            now = shared(tx.ledger).time()
            record = Member(
                id, host, pid, liveness.birth(pid), tx.now, now, now + self._store.lease, True
            )
            shared(tx.ledger).save_member(record)
            roster.note_holidays(tx, holidays)
            self._publish(tx, id)
            return record

        record = self._transactions.write(enrol)
        self._pulse.member, self._pulse.control, self._is_lost = id, True, False
        self._published = version
        if not self._clock.is_virtual:
            parts = self._runs, self._pulse, self._transactions, self._timers
            heartbeat = Heartbeat(record, *parts, check=self.check, on_beat=self._on_beat)
            self._ends = [heartbeat.stop, self._store.watch(self._hear, id)]
            heartbeat.start(sent, self.has_elders)

    def _end(self) -> None:
        while self._ends:
            self._ends.pop()()

    def leave(self) -> None:
        if (member := self._pulse.member) is None:
            return
        self._end()
        try:
            self._transactions.write(takeover.strike_off, member, "its scheduler stopped")
            while self._transactions.write(takeover.take_over):
                pass
            self._store.write_tallies()
        finally:
            with self._catalog.lock:
                self._runs.detach_all()
                self._pulse.member, self._pulse.leased_until = None, inf
            self._watchers.hear(News(ended=None))
            self._store.close()

    def lose(self) -> None:
        """The others have struck this member off."""
        self._is_lost = True
        self._end()
        with self._catalog.lock:
            for run in self._runs.running:
                run._interrupt(LOST)
            self._runs.detach_all()
            self._watchers.wake_all()
        self._events.report_soon(
            StoreError(LOST.reason), "the scheduler was cut off from its store"
        )

    def _hear(self, news: News) -> None:
        self._watchers.hear(news)
        with self._catalog.lock:
            if news.wake is not None:
                self._pulse.look_by(news.wake)
        if news.control:
            self._pulse.alert()
        elif news.work and self._lanes.has_room():  # or else the next ending asks for a step
            self._pulse.wake()

    def progressed(self) -> None:
        """A task has reported. The others hear of it soon, and not of each report."""
        if not self._will_share:
            self._will_share = True
            self._timers.after(SHARE_AFTER, self._share_soon)

    def _share_soon(self) -> None:
        self._will_share, self._is_time_to_share = False, True
        self._pulse.wake()

    def attend(self) -> None:
        """Tell the others what has changed here, and catch up with what they have done."""
        pulse, step = self._pulse, self._transactions.step
        if pulse.member is None:
            return
        if self._is_lost:
            self._enrol()
        if self._is_time_to_share:
            self._is_time_to_share = False
            if summaries := self._progressed():
                self._share(summaries)
        if self._published != (version := self._catalog.version):
            step(self._publish, (pulse.member,))
            self._published = version
        if pulse.control:
            pulse.control = False
            try:
                step(self._catch_up)
                if pulse.is_active:
                    self._agreement.restore()
            except BaseException:
                pulse.control = True
                raise

    def is_behind(self, tx: Transaction) -> bool:
        return shared(tx.ledger).revision != self._agreement.revision

    def _publish(self, tx: Transaction, me: str) -> None:
        catalog, note = self._catalog, tx.ledger.note
        with catalog.lock:
            plans, chains = dict(catalog.plans), catalog.chains()
        queues = {
            queue: (isinstance(plan.outlet.service, ManualService), *demands_of(plan))
            for queue, plan in plans.items()
        }
        note(roster.QUEUES, me, queues)
        note(roster.DIGESTS, me, catalog.holidays_digest)
        note(roster.LABELS, me, {name: catalog.label_of(name) for name in catalog.named})
        note(roster.OUTLINES, me, {name: chain.outline() for name, chain in chains.items()})
        note(
            roster.SIGNALS,
            me,
            {name: sorted(catalog.signals_of(it)) for name, it in chains.items()},
        )

    def _on_beat(self, ledger: Queries) -> None:
        """In case a notification was lost. It is asked here, so that no step is held up."""
        pulse, catalog = self._pulse, self._catalog
        if self._runs.running and shared(ledger).requests(pulse.member or ""):
            pulse.control = True
        self._follow_rivals(ledger)
        following = ledger.due(catalog.named, 0, 0).following
        with catalog.lock:
            pulse.look_by(inf if following is None else following)
        self._is_time_to_share = True
        pulse.control |= (
            self._agreement.has_disputes or shared(ledger).revision != self._agreement.revision
        )
        pulse.wake()

    def _follow_rivals(self, ledger: Queries) -> None:
        if any(queue not in self._catalog.plans for queue, _, _ in ledger.heads()):
            self.foreign = roster.served(ledger, at_once=True)

    def _catch_up(self, tx: Transaction) -> None:
        ledger, runs = shared(tx.ledger), self._runs
        for work in ledger.requests(tx.member or "") if runs.running else ():
            run = runs.handles.get(work.id)
            if run is not None and (stop := _stop_asked_of(work)):
                tx.then(runs.obey, run, stop)
            if run is not None and work.paused is not None:
                tx.then(run.pause if work.paused else run.resume)
                work.paused = None
                ledger.save(work)
        self._follow_rivals(ledger)
        self._agreement.take_in(tx)

    def _progressed(self) -> dict[Execution, tuple[object, ...]]:
        now = self._clock.monotonic()
        summaries = {
            run: (run.live_status, run.completeness, run.message, run._log and run._log.size)
            for run in list(self._runs.running)
            if run.member == self._pulse.member and run.outcome is None and run.shares_at <= now
        }
        return {run: it for run, it in summaries.items() if it != run.shared_progress}

    def _share(self, summaries: dict[Execution, tuple[object, ...]]) -> None:
        try:
            self._transactions.step(self._share_progress, (summaries,))
        except (Conflict, Unwritable):  # as when the application's transaction holds one
            (first, _), *others = pairs = list(summaries.items())
            if not others:
                first.shares_at = self._clock.monotonic() + SHARE_AGAIN
            for half in (pairs[::2], pairs[1::2]) if others else ():
                self._share(dict(half))

    def _share_progress(
        self, tx: Transaction, summaries: dict[Execution, tuple[object, ...]]
    ) -> None:
        changed = {run.work.id: run for run in summaries}
        for run, summary in summaries.items():
            tx.then(setattr, run, "shared_progress", summary)
        tx.ledger.expect(works=changed)
        for id, run in changed.items():
            if (work := tx.ledger.work(id)) and work.status == RUNNING and work.claims == run.claim:
                message = None if run.message is None else str(run.message)[: orders.MAX_REASON]
                done = None if run.completeness is None else float(run.completeness)
                work.progress = [run.live_status, done, message, run.log()]
                tx.ledger.save(work)


def _stop_asked_of(work: Work) -> Stop | None:
    if isinstance(work, OrderWork) and work.request == "cancel":
        return orders.CANCEL
    if work.request is not None and work.request.startswith(steering.STOP):
        return Stop(work.request.removeprefix(steering.STOP))
    return None
