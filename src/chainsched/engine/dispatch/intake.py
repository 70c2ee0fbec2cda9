"""Claiming work for the free workers, and making runs of what the store has given."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from chainsched.engine.dispatch.loans import Loan
from chainsched.engine.dispatch.planner import Planner
from chainsched.engine.pulse import Pulse
from chainsched.engine.runtime import attempt
from chainsched.engine.runtime.execution import Execution
from chainsched.engine.runtime.lanes import Lane, Lanes
from chainsched.engine.runtime.runs import Runs
from chainsched.engine.transactions import shared
from chainsched.model import admission
from chainsched.model.definitions import Plan
from chainsched.model.queues import Claim
from chainsched.model.records import RUNNING, Work
from chainsched.model.transaction import Transaction
from chainsched.stores.base import Claimed, StepLedger, StoreError


class Taken(NamedTuple):
    claims: int
    taker: object
    """A lane or a loan."""


class Intake:
    """Only the thread that takes a step uses it."""

    def __init__(self, runs: Runs, pulse: Pulse, lanes: Lanes, planner: Planner) -> None:
        self._runs, self._pulse, self._lanes, self._planner = runs, pulse, lanes, planner
        self._catalog = runs.host.catalog
        self.loan: Loan | None = None
        self.doubtful: dict[int, Taken] = {}
        """Claimed work that cannot simply be run, and that the next transaction sees to."""
        self.reserved: dict[object, int] = {}
        """The workers that this transaction has given to such work."""
        self.opened: list[Execution] = []
        """To be submitted once the lock is let go."""
        self.misses = 0
        """How many steps in a row have asked for work, and been given none."""

    def _wishes(self, tx: Transaction, ledger: StepLedger, free: dict[object, int]) -> list[Claim]:
        pulse, loan = self._pulse, self.loan
        if tx.member is not None and pulse.clock.monotonic() > pulse.leased_until:
            if loan is not None:
                raise StoreError("this process cannot renew its lease, and starts nothing")
            return []
        if loan is None or loan in self.reserved:
            return self._planner.claims(ledger, tx.now, free, self.reserved)
        free[loan] = 1
        own = loan.claims(tx, ledger, self._planner)
        return own + self._planner.claims(ledger, tx.now, free, self.reserved)

    def is_owed(self, loan: Loan) -> bool:
        """Whether the next step, too, must be that of the lent thread."""
        is_adding = loan.new_order is not None and self._pulse.is_active
        return is_adding or any(taken.taker is loan for taken in self.doubtful.values())

    def is_hungry(self, tx: Transaction) -> bool:
        """After a commit: whether another step would ask for work."""
        self.reserved = {self.loan: 1} if self.loan and self.loan.execution else {}
        if not (is_hungry := bool(self._wishes(tx, shared(tx.ledger), {}))):
            self.misses = 0
        self._planner.rings.looks = {}
        return is_hungry

    def claim(self, tx: Transaction) -> None:
        """Be the last act of a transaction."""
        ledger: StepLedger = tx.ledger  # type: ignore[assignment]
        if ledger.subqueues or self.loan:
            free: dict[object, int] = {}
            planner, claims = self._planner, self._wishes(tx, ledger, free)
            if planner.rings.looks:
                self._turn_rings(tx, ledger)
            if planner.is_guessing and tx.is_serial:  # or else `is_hungry` sees what is left
                planner.is_guessing, self._pulse.wanted = False, True
            if claims:
                claimed = ledger.claim(claims, free, tx.member, tx.now)
                tx.effects.append((self._take, (claimed, ledger.marks, tx.now)))
        if self.reserved:
            self.reserved = {}

    def _turn_rings(self, tx: Transaction, ledger: StepLedger) -> None:
        pulse = self._pulse
        has_changed, pulse.is_stirred = pulse.is_stirred or bool(tx.effects), False
        if self._planner.rings.turn(ledger, tx.now, has_changed):
            pulse.wanted = True

    def submit(self) -> None:
        opened, self.opened = self.opened, []
        for run in opened:
            try:
                run.lane.service.submit(run)
            except Exception as error:
                attempt.fail_to_start(run, error)
                self._runs.take_back(run)

    def _take(self, claimed: Claimed, marks: Mapping[str, Any], now: float) -> None:
        catalog = self._catalog
        for claim, works in claimed:
            for work in works:
                plan = work.plan or catalog.plans.get(work.queue) or self._runs.plan_for(work)
                if plan is not None and admission.is_plain(catalog, marks, work, plan, now):
                    self._open(work, plan, claim.lane, now)
                else:
                    self._doubt(work, claim.lane)
        self.misses = 0 if claimed else self.misses + 1
        if self._planner.has_chosen or self.loan:
            self._planner.served(claimed)

    def _doubt(self, work: Work, taker: object) -> None:
        self.doubtful[work.id] = Taken(work.claims, taker)
        self._pulse.wanted = True

    def _is_welcome(self, work: Work, taker: object) -> bool:
        pulse = self._pulse
        if pulse.member is not None and (
            work.owner != pulse.member or pulse.clock.monotonic() > pulse.leased_until
        ):
            return False
        if type(taker) is Loan:
            return taker is self.loan and pulse.is_active and taker.accepts(work)
        return pulse.is_serving

    def _open(self, work: Work, plan: Plan, taker: object, now: float) -> None:
        if not self._is_welcome(work, taker):
            self._doubt(work, taker)
            return
        lane: Lane = self._lanes.open.get(plan.outlet) or self._lanes.of(plan.outlet)
        if type(taker) is Loan:
            taker.execution = self._runs.open(work, plan, lane, now, True)
        else:
            self.opened.append(self._runs.open(work, plan, lane, now, False))

    def give_back_strays(self, tx: Transaction) -> None:
        def known() -> list[int]:
            return [*self.doubtful, *(run.work.id for run in list(self._runs.running))]

        for work in shared(tx.ledger).strays(known):
            admission.give_back(tx, work)

    def resolve_doubts(self, tx: Transaction, ids: Sequence[int]) -> None:
        tx.ledger.expect(works=ids)
        for id in ids:
            (claims, taker), work = self.doubtful[id], tx.ledger.work(id)
            tx.then(self.doubtful.pop, id, None)
            if (
                work is None
                or work.status is not RUNNING
                or (work.claims, work.owner) != (claims, tx.member)
            ):
                continue
            if not self._is_welcome(work, taker):
                admission.give_back(tx, work)
            elif admission.admit_or_divert(tx, work, plan := self._runs.plan_for(work)):
                self.reserved[taker] = self.reserved.get(taker, 0) + 1
                tx.then(self._open, work, plan, taker, tx.now)
