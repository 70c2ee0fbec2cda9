"""Finding work for a thread that the host lends."""

from collections.abc import Callable

from attrs import Factory, define

from chainsched.engine.dispatch import limits
from chainsched.engine.dispatch.planner import Planner
from chainsched.engine.runtime.execution import Execution
from chainsched.engine.runtime.lanes import Lane
from chainsched.model import adding, switches
from chainsched.model.queues import NEWEST, OF_ENTRY, Claim, position_of, subqueue_of
from chainsched.model.records import READY, RECURRING, OrderWork, Work
from chainsched.model.transaction import Transaction
from chainsched.stores.base import StepLedger


@define(eq=False, repr=False)
class Loan:
    """A host's thread on offer: for any work of a ManualService, or for one piece of work."""

    began: float
    target: int | None = None
    also: Lane | None = None
    """A lane that is not manual, and whose part of the target it runs too."""
    new_order: Callable[..., OrderWork] | None = None
    """To be added in the transaction that claims it, so that nobody else can."""
    replace: bool = False
    renew: bool = False
    added: tuple[OrderWork, bool] | None = None
    """The order that stands, and whether it is the new one."""
    newest: int = NEWEST
    candidates: list[int] = Factory(list)
    execution: Execution | None = None
    """What was claimed for it in the last step."""

    def accepts(self, work: Work) -> bool:
        """Or an entry that takes longer than its interval would never give the thread back."""
        if self.target is None and work.origin is RECURRING and work.due > self.began:
            self.newest = min(self.newest, work.id - 1)
            return False
        return True

    def claims(self, tx: Transaction, ledger: StepLedger, planner: Planner) -> list[Claim]:
        if self.new_order is not None:
            new = self.new_order(id=tx.store.new_id())
            order = adding.add_order(tx, new, self.replace, self.renew)
            self.target, self.added = order.id, (order, order is new)
            tx.then(setattr, self, "new_order", None)
        if self.target is not None:
            return self._for_target(ledger, planner, self.target, tx.now)
        planner.rings.end_rests()  # the thread is lent only now
        offers = planner.in_turn(
            planner.offers(ledger, tx.now, lambda route: bool(route.lane and route.lane.is_manual))
        )
        claims = [claim for offer in offers for claim in offer.claims(self, 1)]
        for claim in claims:
            claim.newest = self.newest if claim.subqueues[0][1] & OF_ENTRY else NEWEST
        return claims

    def _for_target(
        self, ledger: StepLedger, planner: Planner, target: int, now: float
    ) -> list[Claim]:
        for _ in range(2):  # what is left of the last list, and then a fresh one
            while self.candidates:
                work = ledger.work(self.candidates[-1])
                if work is not None and (claim := self._claim(ledger, planner, work, now)):
                    return [claim]  # it stays first: its end may free a place for the others
                self.candidates.pop()
            self.candidates = _ready_within(ledger, ledger.work(target))[::-1]
        self.candidates = []
        return []

    def _claim(self, ledger: StepLedger, planner: Planner, work: Work, now: float) -> Claim | None:
        if work.status is not READY:
            return None
        subqueue, first = subqueue_of(work), position_of(work)
        route = planner.route(subqueue)
        if (
            route is None
            or route.lane is None
            or not (route.lane.is_manual or route.lane is self.also)
        ):
            return None
        if switches.closed_gate(ledger.marks, work.queue, subqueue[1], route.demands.label):
            return None
        needs = route.needs + route.demands.needs_for(work.keys) if work.keys else route.needs
        if needs and not limits.have_room(needs, limits.Places(ledger, now).holders):
            return None
        on_interrupt = route.demands.on_interrupt
        return Claim((subqueue,), self, 1, needs, on_interrupt, first, first + 1, keys=work.keys)


def _ready_within(ledger: StepLedger, work: Work | None) -> list[int]:
    if work is None:
        return []
    if work.status is not READY and isinstance(work, OrderWork) and work.branches:
        return [id for branch in ledger.branches(work.id) for id in _ready_within(ledger, branch)]
    if work.entry is not None and work.waits_for is not None:
        work = ledger.unfinished(work.entry, 1)[0]  # the run that it waits behind
    return [work.id] if work.status is READY else []
