"""Being one of several processes on a store: the lease, and taking over from the dead."""

import os
from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING, Any, cast

from chainsched.engine import flow, limits, liveness, settling, steering, timing, works
from chainsched.engine.agreement import Agreement
from chainsched.engine.catalog import LOCAL
from chainsched.engine.turn import Turn
from chainsched.stores.base import ROWS_LOST, Ledger, SharedLedger, SharedStore, StoreError
from chainsched.stores.records import RUNNING, Member, OrderWork, Work
from chainsched.tasks.executor import Stop

if TYPE_CHECKING:
    from chainsched.engine.core import Engine

QUEUES = "queues"
"""The scope of the notes in which each member lists the queues that it serves."""
OUTLINES = "outlines"
LABELS = "labels"
TROUBLES = "troubles"
MAX_BEAT = 2.0
PRUNE_EVERY = 60.0
CHECK_EVERY = 30.0
LOST = Stop("this process lost its lease, and another has taken over")
CUT_OFF = Stop(
    "this process is cut off from its store, and its lease has run out", again=True, interrupts=True
)


def shared(tx: Ledger) -> SharedLedger:
    return cast(SharedLedger, tx)


def why_gone(member: Member, now: float) -> str | None:
    """Say why a member that is still listed no longer counts, if it does not."""
    if liveness.is_dead(member.birth, member.pid):
        return f"process {member.pid} on {member.host} died"
    if member.expires < now:
        return f"the lease of process {member.pid} on {member.host} ran out"
    return None


def live_members(tx: Ledger) -> list[Member]:
    now = shared(tx).time()
    return [member for member in shared(tx).members() if why_gone(member, now) is None]


def live_notes(engine: "Engine", tx: Ledger, scope: str) -> dict[str, Any]:
    """Return what the live members have noted, each under its id."""
    live = {member.id for member in live_members(tx)} if engine.is_shared else ()
    return {id: noted for id, noted in tx.notes(scope).items() if id in live}


class Membership:
    """Idle unless the store is shared. All of it happens inside the engine's steps."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self.next_beat = inf
        self.in_doubt = False
        """A transaction failed, perhaps only in reporting its commit."""
        self._changed = False
        self._unwatch: Callable[[], None] = lambda: None
        self._record: Member | None = None
        self._steady_since = -inf
        self._published = -1
        self._agreement = Agreement(engine)
        self._next_prune = self._next_check = -inf

    @property
    def _store(self) -> SharedStore:
        return cast(SharedStore, self._engine.store)

    def store_changed(self) -> None:
        self._changed = True
        self._engine.wake()

    def join(self, turn: Turn) -> None:
        import socket

        engine, tx = self._engine, shared(turn.tx)
        now, host, pid = tx.time(), socket.gethostname(), os.getpid()
        id = f"{host}:{pid}:{os.urandom(4).hex()}"
        record = Member(id, host, pid, liveness.birth(pid), turn.now, now, now + self._store.lease)
        tx.save_member(record)
        self._publish(tx, id)
        self._reap(turn, id, trust_leases=engine.member is None)
        # If this commit fails, the next step finds that it is no member, and joins again.
        self._record, engine.member, self._published = record, id, engine.catalog.version
        self._agreement.revision, self._steady_since = tx.marks.get(timing.REVISION, 0), now
        if not engine.clock.is_virtual:
            self.next_beat = engine.clock.monotonic() + self._beat_interval

    def leave(self) -> None:
        engine = self._engine
        if engine.member is None:
            return
        self._unwatch()
        try:
            with Turn(engine) as turn:
                self._remove(turn, engine.member, "its scheduler stopped")
        finally:
            with engine.lock:
                self._detach_handles()
                engine.member, self.next_beat = None, inf
            self._store.close()

    def has_company(self, turn: Turn) -> bool:
        me = self._engine.member
        return self._engine.is_shared and any(m.id != me for m in live_members(turn.tx))

    def watch(self) -> None:
        self._unwatch = self._store.watch(self.store_changed)

    def step_failed(self) -> None:
        """Cut off for longer than the lease, we must assume that others now hold our locks."""
        engine = self._engine
        if engine.member and engine.clock.monotonic() > self.next_beat + self._store.lease:
            for run in list(engine.runs.running):
                if run.holds_locks:
                    run._interrupt(CUT_OFF)

    def attend(self, turn: Turn, elapsed: float) -> None:
        """Begin a step: make sure of the lease, and catch up with what the others have done."""
        engine, tx = self._engine, shared(turn.tx)
        if engine.member is None:
            return
        if not tx.is_member(engine.member):
            self._lose(turn)
        elif elapsed >= self.next_beat:
            self._beat(turn, elapsed)
        if self._published != engine.catalog.version:
            self._publish(tx, engine.member)
            turn.then(setattr, self, "_published", engine.catalog.version)
        if ROWS_LOST in tx.marks:
            tx.note("", ROWS_LOST, None)
            limits.deal_again(tx, tx.tied_up())
            limits.free_orphans(tx)
        if self.in_doubt:
            self._give_back_unknown_claims(turn)
            turn.then(setattr, self, "in_doubt", False)
        if self._changed or self.in_doubt:
            self._changed, engine.look_at = False, -inf
            self._obey_requests(turn, engine.member)
        self._agreement.attend(turn, tx)

    @property
    def _beat_interval(self) -> float:
        return min(self._store.lease / 5, MAX_BEAT)

    def _publish(self, tx: Ledger, me: str) -> None:
        catalog = self._engine.catalog
        tx.note(QUEUES, me, sorted(catalog.plans))
        tx.note(LABELS, me, {name: catalog.label_of(name) for name in catalog.named})
        tx.note(OUTLINES, me, {name: chain.outline() for name, chain in catalog.chains().items()})

    def _beat(self, turn: Turn, elapsed: float) -> None:
        engine, tx, record = self._engine, shared(turn.tx), self._record
        assert record is not None
        now, lease = tx.time(), self._store.lease
        if self.in_doubt or abs(now - record.heartbeat) > lease / 2:
            self._steady_since = now
        record.heartbeat, record.expires = now, now + lease
        tx.save_member(record)
        # After an outage every lease looks lapsed. The others need time to renew theirs.
        self._reap(turn, record.id, trust_leases=now - self._steady_since >= lease / 2)
        self._share_progress(turn)
        troubles = [it for source, it in engine.events.troubles.copy().items() if source != "step"]
        tx.note(TROUBLES, record.id, troubles or None)
        interval = self._beat_interval
        if elapsed >= self._next_prune:
            if tx.prune(turn.now):
                interval /= 20  # so that pruning keeps up with any rate of work
            else:
                self._next_prune = elapsed + min(PRUNE_EVERY, (self._store.keep or inf) / 2)
        if elapsed >= self._next_check:
            self._next_check = elapsed + CHECK_EVERY
            turn.then(engine.events.chores.post, "parked", engine.scheduler.health)
        self._changed = True  # in case a notification was lost
        turn.then(setattr, self, "next_beat", elapsed + interval)

    def _reap(self, turn: Turn, me: str, *, trust_leases: bool) -> None:
        now = shared(turn.tx).time()
        for member in shared(turn.tx).members():
            reason = member.id != me and why_gone(member, now if trust_leases else -inf)
            if reason:
                self._remove(turn, member.id, reason)

    def _remove(self, turn: Turn, member: str, reason: str) -> None:
        tx = shared(turn.tx)
        tx.delete_member(member)
        for scope in (QUEUES, OUTLINES, LABELS, TROUBLES):
            tx.note(scope, member, None)
        for work in tx.tied_up():
            if work.status == RUNNING and work.owner == member:
                settling.abandon(turn, work, reason)
            elif work.home == member and work.queue.startswith(LOCAL) and work.entry is None:
                settling.fail_interrupted(turn, work, f"{reason} before it could run")
            elif work.home == member:
                work.home = None
                tx.save(work)
        # A lock may have been handed to work that only that member knew.
        limits.deal_again(tx, tx.tied_up())

    def _lose(self, turn: Turn) -> None:
        engine = self._engine
        for run in engine.runs.running:
            run._interrupt(LOST)
        self._detach_handles()
        engine.events.report_soon(
            StoreError(LOST.reason), "the scheduler was cut off from its store"
        )
        revision = self._agreement.revision
        self.join(turn)
        self._agreement.revision = revision

    def _detach_handles(self) -> None:
        runs = self._engine.runs
        for id, run in list(runs.handles.items()):
            run.detached = run not in runs.running
            del runs.handles[id]

    def _give_back_unknown_claims(self, turn: Turn) -> None:
        engine = self._engine
        known = {(run.work.id, run.claim) for run in engine.runs.running}
        for work in shared(turn.tx).tied_up():
            mine = work.status == RUNNING and work.owner == engine.member
            if mine and (work.id, work.claims) not in known:
                work.owner = None
                works.make_ready(turn, work)

    def _obey_requests(self, turn: Turn, me: str) -> None:
        engine = self._engine
        for work in shared(turn.tx).requests(me) if engine.runs.running else ():
            if stop := _stop_asked_of(work):
                turn.then(engine.runs.interrupt, work.id, stop)
            if work.paused is not None and (run := engine.runs.handles.get(work.id)):
                turn.then(run.pause if work.paused else run.resume)
                work.paused = None
                turn.tx.save(work)

    def _share_progress(self, turn: Turn) -> None:
        changed = {}
        for run in self._engine.runs.running:
            summary = (run.status, run.completeness, run.message, run._log and run._log.size)
            if summary != run.shared_progress and run.member == self._engine.member:
                changed[run.work.id], run.shared_progress = run, summary
        turn.tx.expect(works=changed)
        for id, run in changed.items():
            if (work := turn.tx.work(id)) and work.status == RUNNING and work.claims == run.claim:
                message = None if run.message is None else str(run.message)[: flow.MAX_REASON]
                done = None if run.completeness is None else float(run.completeness)
                work.progress = [run.status, done, message, run.log()]
                turn.tx.save(work)


def _stop_asked_of(work: Work) -> Stop | None:
    if isinstance(work, OrderWork) and work.request == "cancel":
        return flow.CANCEL
    if work.request is not None and work.request.startswith(steering.STOP):
        return Stop(work.request.removeprefix(steering.STOP))
    return None
