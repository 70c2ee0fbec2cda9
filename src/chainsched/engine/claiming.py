"""Taking ready work for the workers that are free."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from chainsched.engine import adding, admission
from chainsched.engine.catalog import DEFAULT_LANE
from chainsched.engine.lanes import Lane
from chainsched.engine.plans import Plan
from chainsched.engine.turn import Turn
from chainsched.stores.records import READY, RECURRING, RUNNING, OrderWork, Work

if TYPE_CHECKING:
    from chainsched.engine.core import Engine
    from chainsched.engine.execution import Execution

MAX_EXAMINED = 2000
"""In one transaction, so that others get their turn at the store."""

Claim = tuple[Work, Plan, Lane]
Accepts = Callable[[Work], bool]


class Loan:
    """A host's thread on offer: for any work of a ManualService, or for one piece of work."""

    def __init__(self, now: float, target: int | None = None, *, manual_only: bool = False) -> None:
        self.manual_only = manual_only
        self.began = now
        self.target = target
        self.new_order: OrderWork | None = None
        """To be added in the transaction that claims it, so that nobody else can."""
        self.replace = False
        self.candidates: list[int] = []
        self.execution: Execution | None = None
        """What was claimed for it in the last step."""
        self.more = False
        """Whether that step ended before it had looked at everything."""

    def accepts(self, work: Work) -> bool:
        # Or an entry that takes longer than its interval would never give the thread back.
        return work.origin != RECURRING or work.due <= self.began


def is_timed(work: Work) -> bool:
    return work.timed


def plan_for(engine: "Engine", work: Work) -> Plan | None:
    """Return how this process runs the work, or None if it must leave the work alone."""
    if work.plan is not None:
        plan: Plan = work.plan
        return plan
    if work.home is not None and work.home != engine.member:
        return None
    if found := engine.catalog.plans.get(work.queue):
        return found
    if (handle := engine.runs.handles.get(work.id)) and handle.plan:
        return handle.plan
    entry = engine.catalog.entries.get(work.entry or "")
    return entry.plan if entry else None


def claim_all(turn: Turn, claims: list[Claim]) -> None:
    engine = turn.engine
    for lane in engine.lanes.values():
        free = lane.service.free_capacity(len(lane.busy))
        if free > 0 and claim(turn, lane, free, claims, is_timed if lane.is_manual else None):
            engine.wanted = True


def claim(turn: Turn, lane: Lane, free: int, claims: list[Claim], accepts: Accepts | None) -> bool:
    """Claim up to `free` pieces of the lane's work. Return whether another step is needed."""
    tx, engine = turn.tx, turn.engine
    passed: list[Work] = []
    refused = 0
    while free > 0 and refused < MAX_EXAMINED:
        # Pages grow with what came to nothing, so a long scan stays linear.
        limit, before = free + refused + len(passed), refused
        batch = tx.take(lane.queues, limit)
        for work in batch:
            if work.status != READY:  # something earlier in the batch has changed it
                continue
            plan = work.plan or plan_for(engine, work)
            if not free or plan is None or (accepts is not None and not accepts(work)):
                passed.append(work)
            elif plan.queue != work.queue:  # its entry was declared again, with another service
                work.queue = plan.queue
                tx.save(work)
                refused += 1
            elif plan.lane != lane.key:
                passed.append(work)
            elif admission.admit(turn, work, plan):
                _take(turn, work, plan)
                claims.append((work, plan, lane))
                free -= 1
            else:
                refused += 1
        if len(batch) < limit and refused == before:
            break
    for work in passed:
        if work.status == READY:
            tx.put_back(work)
    return refused > 0


def claim_for(turn: Turn, loan: Loan) -> Claim | None:
    engine = turn.engine
    loan.more = False
    if loan.new_order is not None:
        loan.target = adding.add_order(turn, loan.new_order, replace=loan.replace).id
        turn.then(setattr, loan, "new_order", None)
    if loan.target is not None:
        return _claim_target(turn, loan, loan.target)
    claims: list[Claim] = []
    for lane in engine.lanes.values():
        if lane.is_manual and not claims:
            loan.more |= claim(turn, lane, 1, claims, loan.accepts)
    return claims[0] if claims else None


def _claim_target(turn: Turn, loan: Loan, target: int) -> Claim | None:
    engine, tx = turn.engine, turn.tx
    for _ in range(2):  # what is left of the last list, and then a fresh one
        while loan.candidates:
            work = tx.work(loan.candidates.pop())
            if work is None or work.status != READY or not (plan := plan_for(engine, work)):
                continue
            lane = engine.lanes.get(plan.lane)
            if lane is None or not (
                lane.is_manual or (lane.key == DEFAULT_LANE and not loan.manual_only)
            ):
                continue
            before = (work.status, work.queue)
            # It takes no place in a line: the caller may never come back to use it.
            if admission.admit(turn, work, plan, queue_up=False):
                _take(turn, work, plan)
                loan.candidates.append(work.id)  # first again: its end may free a place for others
                return work, plan, lane
            loan.more |= before != (work.status, work.queue)
        loan.candidates = _ready_within(turn, tx.work(target))[::-1]
    loan.candidates = []
    return None


def _ready_within(turn: Turn, work: Work | None) -> list[int]:
    if work is None:
        return []
    if isinstance(work, OrderWork) and work.remaining:
        return [id for branch in turn.tx.branches(work.id) for id in _ready_within(turn, branch)]
    if work.entry is not None and work.waits_for is not None:
        work = turn.tx.unfinished(entry=work.entry, limit=1)[0]  # the run that it waits behind
    return [work.id] if work.status == READY else []


def _take(turn: Turn, work: Work, plan: Plan) -> None:
    work.on_interrupt = plan.job.on_interrupt if plan.job else None
    work.status, work.owner, work.started = RUNNING, turn.engine.member, turn.now
    work.claims += 1
    turn.tx.save(work)
