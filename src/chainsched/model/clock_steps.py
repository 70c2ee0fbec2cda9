"""Following a wall clock that was set back."""

from chainsched.model import entries, timing, waits, works
from chainsched.model.definitions import Declaration
from chainsched.model.records import AWAITING, EntryState, OrderWork
from chainsched.model.transaction import SLICE, Transaction

LEAST_STEP = 1.0
SAME_STEP = 5.0
"""Members that notice steps this close in time and in size have noticed the same one."""


def is_news(tx: Transaction, step: float) -> bool:
    """Say whether the step is still to be followed, and note that this member does so."""
    when, size, by = tx.ledger.noted("clock", "step") or (0, 0, tx.member)
    if by != tx.member and max(abs(tx.now - when), abs(step - size)) < SAME_STEP:
        return False
    tx.ledger.note("clock", "step", [tx.now, step, tx.member])
    tx.ledger.move_releases(-step)
    return True


def follow_entries(tx: Transaction, states: list[EntryState], step: float) -> None:
    """What counts elapsed time goes on counting. All else waits, unless the step is so large
    that the old time must have been wrong."""
    others = [state for state in states if not _shift(tx, state, step)]
    if step > timing.MAX_STEP_BACK:
        entries.replan(tx, others)


def follow_delays(tx: Transaction, after: int, step: float) -> int | None:
    """Do so for a slice of the delayed work, and return where to go on."""
    delayed = tx.ledger.delayed(after, SLICE)
    for work in delayed:
        if isinstance(work, OrderWork) and work.status is AWAITING:
            waits.follow_clock(tx, work, step)
        elif work.delayed_at is not None:
            since = min(work.delayed_at - step, tx.now)
            works.delay_until(tx, work, since + work.ready_at - work.delayed_at, work.reason, since)
    return delayed[-1].id if len(delayed) == SLICE else None


def _shift(tx: Transaction, state: EntryState, step: float) -> bool:
    """Move an entry that counts elapsed time back with the clock, and say whether it is one."""
    entry = timing.declaration_of(tx.catalog, state) or Declaration.from_state(state)
    trigger = timing.own_trigger(entry, state)
    if (pace := trigger.pace) is None or (trigger.has_start and step < pace):
        return False
    # A grid with a start stays where it is, and its nearest time is the next.
    after = tx.now if state.next_due is None else state.next_due - step - pace / 2
    state.declared = state.declared and state.declared - step
    state.last_end = state.last_end and state.last_end - step
    state.last_due = state.last_due and min(state.last_due - step, after)
    timing.plan_from(tx, entry, state, after)
    return True
