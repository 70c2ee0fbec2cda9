"""Planning an entry by other holidays than before, so that no time runs twice and none is lost."""

from collections.abc import Sequence
from math import inf

from chainsched.model import journal, timing
from chainsched.model.definitions import Declaration
from chainsched.model.records import EntryState
from chainsched.model.transaction import Transaction
from chainsched.triggers.base import Facts, Timetable
from chainsched.triggers.moments import just_before
from chainsched.triggers.simple import At


def take_up(tx: Transaction, ids: Sequence[str]) -> set[str]:
    """Plan the stored ones anew, as a start does the others. Return the names of any that fail."""
    failed = set()
    tx.ledger.expect(entries=ids)
    for state in filter(None, map(tx.ledger.entry, ids)):
        is_ahead = state.next_due is None or state.next_due > tx.now
        if state.spec is not None and type(state.trigger) is not At and is_ahead:
            try:
                plan_anew(tx, Declaration.from_state(state), state, tx.now)
            except Exception as error:  # of a user's container; it keeps the time that it has
                tx.then(tx.outside.postpone, state.id, error)
                failed.add(state.name)
    return failed


def check_due(tx: Transaction, entry: Declaration, state: EntryState) -> None:
    """Its time has come, but may have been planned by other holidays."""
    planned, since = state.next_due, max(state.last_due or 0, state.declared or 0)
    if planned is None or planned < since or type(state.trigger) is At:
        return
    trigger, after = timing.timetable_of(tx.catalog, entry, state), just_before(planned)
    if trigger.next_time(after, timing.facts_of(tx.catalog, entry, state)) != planned:
        plan_anew(tx, entry, state, after)


def may_be_moved(tx: Transaction, entry: Declaration, state: EntryState) -> bool:
    """Whether these holidays or the last ones move its times, and a transaction may ask how."""
    trigger = timing.timetable_of(tx.catalog, entry, state)
    return bool(trigger.moves_days or state.meant) and not timing.needs_consulting(state, trigger)


def plan_anew(tx: Transaction, entry: Declaration, state: EntryState, after: float) -> None:
    """A run that has moved to before `after` is late. One that was made is not made again."""
    start = after
    if state.next_due is not None and may_be_moved(tx, entry, state):
        start = _start(tx, entry, state, state.next_due, after)
    timing.plan_from(tx, entry, state, start)
    if start < after:
        timing.note_lapse(tx, state, start, "it had been planned by other holidays", False)


def _start(
    tx: Transaction, entry: Declaration, state: EntryState, planned: float, after: float
) -> float:
    """Return the moment after which the times are still to be run."""
    trigger = timing.timetable_of(tx.catalog, entry, state)
    facts = timing.facts_of(tx.catalog, entry, state)
    last = state.last_due or 0
    ran_for, planned_for = timing.was_meant(state, last), timing.was_meant(state, planned)
    is_gone = trigger.next_time(just_before(planned), facts) != planned
    if is_gone and (owed := _owed_from_before(state, trigger, facts, ran_for, planned_for)):
        state.last_due = last = just_before(owed)
        state.meant = [*(state.meant or ()), [last, ran_for]]
    start, done = after, []
    due: float | None = max(last, state.declared or after)
    while due and (due := trigger.next_time(due, facts)):
        meant = timing.is_meant(state, trigger, facts, due)
        if meant <= ran_for and meant != planned_for and due != planned:
            start = max(start, due)
            done.append(due)
        elif due > after:
            break
        elif meant >= min(planned_for, after):
            start = just_before(due)
            break
    if done:
        data = {"first": done[0], "last": done[-1], "ran": last}
        journal.write(tx, journal.times_of(state.id), "ran before", **data)
    return start


def _owed_from_before(
    state: EntryState, trigger: Timetable, facts: Facts, ran_for: float, planned_for: float
) -> float | None:
    """Return the planned run's new time, if that is before the last run and none since has run."""
    first, last = state.declared or inf, state.last_due or -inf
    for days in range(-timing.MAX_MOVE, timing.MAX_MOVE):
        moment = timing.days_later(trigger, facts, planned_for, days)
        if moment > last:
            break
        owed = due = trigger.next_time(just_before(moment), facts) if moment > first else None
        if owed and owed <= last and timing.is_meant(state, trigger, facts, owed) == planned_for:
            while due and due <= last:
                if timing.is_meant(state, trigger, facts, due) < max(planned_for, ran_for + 1):
                    return None
                due = trigger.next_time(due, facts)
            return owed
    return None
