"""Following a wall clock that was set back."""

from chainsched.engine import entries, timing, works
from chainsched.engine.plans import Declaration
from chainsched.engine.turn import Turn
from chainsched.stores.records import DELAYED, EntryState

LEAST_STEP = 1.0
SAME_STEP = 5.0
"""Members that notice steps this close in time and in size have noticed the same one."""


def follow(turn: Turn, step: float) -> None:
    """What counts elapsed time goes on counting. All else waits, unless the step is so large
    that the old time must have been wrong."""
    tx, now = turn.tx, turn.now
    when, size = tx.noted("clock", "step") or (0, 0)
    is_followed = turn.engine.is_shared and max(abs(now - when), abs(step - size)) < SAME_STEP
    if step < LEAST_STEP or (is_followed and tx.noted("clock", "by") != turn.engine.member):
        return
    tx.note("clock", "step", [now, step])
    tx.note("clock", "by", turn.engine.member)
    states = tx.entries(None, None, 0)
    others = [state for state in states if not _shift(turn, state, step)]
    if step > timing.MAX_STEP_BACK:
        entries.replan(turn, others)
    for work in tx.unfinished(status=DELAYED):
        if work.delayed_at is not None:
            since = min(work.delayed_at - step, now)
            until = since + work.ready_at - work.delayed_at
            works.delay_until(turn, work, until, work.reason, since)


def _shift(turn: Turn, state: EntryState, step: float) -> bool:
    """Move an entry that counts elapsed time back with the clock, and say whether it is one."""
    entry = timing.declaration_of(turn.engine, state) or Declaration.from_state(state)
    trigger = timing.own_trigger(entry, state)
    if (pace := trigger.pace) is None or (trigger.has_start and step < pace):
        return False
    # A grid with a start stays where it is, and its nearest time is the next.
    after = turn.now if state.next_due is None else state.next_due - step - pace / 2
    state.declared = state.declared and state.declared - step
    state.last_end = state.last_end and state.last_end - step
    state.last_due = state.last_due and min(state.last_due - step, after)
    timing.plan_from(turn, entry, state, after)
    return True
