"""Keeping an entry's next time in step with its trigger."""

from collections.abc import Iterable, Sequence
from datetime import tzinfo
from functools import lru_cache
from math import floor, inf
from typing import TYPE_CHECKING

from chainsched.model import journal
from chainsched.model.definitions import Declaration, Definitions
from chainsched.model.misfire import wake_time
from chainsched.model.records import Described, EntryState, JournalRecord
from chainsched.model.transaction import Transaction
from chainsched.triggers.base import Facts, Timetable
from chainsched.triggers.moments import just_before
from chainsched.triggers.simple import At
from chainsched.triggers.years import DAY
from chainsched.triggers.zones import wall_clock

if TYPE_CHECKING:
    from chainsched.triggers.holidays import Holidays

MAX_LAPSES = 20
MAX_MOVE = 31
"""The days on either side of a time in which to look for where holidays have moved it."""
MAX_STEP_BACK = 3 * 3600
"""If the clock goes back by more, its old time was wrong, and schedules follow the new one."""


def declaration_of(catalog: Definitions, state: EntryState) -> Declaration | None:
    if state.spec is None:
        return catalog.entries.get(state.id)
    return Declaration.from_state(state)


def version_of(catalog: Definitions, entry: Declaration) -> str:
    return entry.version(catalog.zone, catalog.holidays)


def own_trigger(entry: Declaration | None, state: EntryState) -> Timetable:
    """Return the trigger in force: the store's, unless the store could only describe it."""
    if entry is None or type(state.trigger) is not Described:
        return state.trigger
    if state.original is None or state.override is None:
        return entry.trigger
    return entry.trigger.with_times(state.override)


def timetable_of(catalog: Definitions, entry: Declaration | None, state: EntryState) -> Timetable:
    trigger, holidays = own_trigger(entry, state), catalog.holidays
    if holidays is not None:
        trigger = observing(trigger, holidays)
    return with_moves(trigger, state.moved) if state.moved else trigger


def observing(trigger: Timetable, holidays: "Holidays") -> Timetable:
    return trigger.observing(holidays) if trigger.is_foreign else _observing(trigger, holidays)


def with_moves(
    trigger: Timetable, moves: Iterable[Sequence[float]], skips: bool = True
) -> Timetable:
    from chainsched.triggers.moved import Moved

    for source, target in moves:
        trigger = Moved(trigger, source, target, skips)
    return trigger


def moves_of(facts: Iterable[JournalRecord], state: EntryState | None) -> list[Sequence[float]]:
    """Return all that are known, the first first. `facts` are the entry's, from the journal."""
    past = [it.data["move"] for it in facts if it.data["kind"] == "moved"]
    return [*past[::-1], *((state and state.moved) or ())]


def pending_move(state: EntryState) -> list[float] | None:
    """Return the move of a run that has not fallen due."""
    return (
        state.moved[-1] if state.moved and state.moved[-1][1] > (state.last_due or -inf) else None
    )


def retire_moves(tx: Transaction, state: EntryState, last_due: float) -> None:
    kept = [move for move in state.moved or () if max(move) > last_due]
    for move in state.moved or ():
        if move not in kept:
            journal.write(tx, journal.times_of(state.id), "moved", move=move)
    state.moved = kept or None


@lru_cache(maxsize=4096)
def _observing(trigger: Timetable, holidays: "Holidays") -> Timetable:
    return trigger.observing(holidays)


def needs_consulting(state: EntryState, trigger: Timetable) -> bool:
    """Whether the trigger is user code, to be asked outside the lock. A stored one is data."""
    return trigger.is_foreign and state.spec is None


def zone_in_force(catalog: Definitions, entry: Declaration | None, state: EntryState) -> tzinfo:
    return (entry.zone if entry else state.zone) or catalog.zone


def facts_of(
    catalog: Definitions, entry: Declaration | None, state: EntryState, *, running: bool = False
) -> Facts:
    zone = zone_in_force(catalog, entry, state)
    return Facts(zone, state.declared, state.last_end, running, state.fired)


def plan_from(
    tx: Transaction,
    entry: Declaration,
    state: EntryState,
    after: float,
    holidays: "Holidays | None" = None,
) -> None:
    """Set the next time to the trigger's first one after `after` that has not been acted on.

    `holidays` are the members', for a process that has none.
    """
    trigger = timetable_of(tx.catalog, entry, state)
    if holidays is not None:
        trigger = observing(trigger, holidays)
    if state.last_due is not None and state.last_due > after + MAX_STEP_BACK:
        state.last_due = state.last_end = None
    if state.declared is not None and state.declared > after + MAX_STEP_BACK:
        state.declared = after
    for work in tx.ledger.unfinished(state.id) if trigger.follows_runs else ():
        if not work.follows:  # it began under another trigger, which did not wait for its end
            work.follows = True
            tx.ledger.save(work)
    if needs_consulting(state, trigger):
        set_next(tx, entry, state, None)
        tx.then(tx.outside.consult, entry.id, after)
        return
    running = trigger.follows_runs and tx.ledger.active(state.id) > 0
    facts = facts_of(tx.catalog, entry, state, running=running)
    if isinstance(trigger, At):
        due = trigger.next_time(-inf, facts)
        due = None if due == state.last_due else due
    else:
        if trigger.has_start and not state.fired:
            after = _before_its_start(trigger, facts, after, entry.rules.misfire_after)
        elif state.last_due and (pace := trigger.pace) and state.last_due > tx.now + pace:
            state.last_due = tx.now  # the clock was set back while no scheduler ran
        due = trigger.next_time(max(after, state.last_due or after), facts)
    if trigger.moves_days:
        note_meant(state, trigger, facts, due)
    set_next(tx, entry, state, due)


def _before_its_start(trigger: Timetable, facts: Facts, after: float, patience: float) -> float:
    """A start such as `datetime.now()` has just passed by the time that it is planned."""
    first = trigger.next_time(-inf, facts)
    return just_before(first) if first is not None and after - patience <= first <= after else after


def set_next(tx: Transaction, entry: Declaration, state: EntryState, due: float | None) -> None:
    state.next_due = due
    is_exact = due is None or (state.moved and state.moved[-1][1] == due)
    set_wake(tx, state, due if is_exact else wake_time(state.id, due or 0, entry.rules))


def set_wake(tx: Transaction, state: EntryState, wake: float | None) -> None:
    """Save the state with this wake time, and have every agenda that holds the entry follow."""
    state.wake = wake
    if state.spec is not None:
        tx.then(tx.outside.look_by, inf if wake is None else wake)
    else:
        tx.then(tx.outside.place, state.id, wake)
    tx.ledger.save_entry(state, revised=state.spec is None)


def is_meant(state: EntryState, trigger: Timetable, facts: Facts, due: float) -> int:
    """Return the second that a due time would have if no holiday had moved it."""
    is_moved_by_hand = any(due == target for _, target in state.moved or ())
    if is_moved_by_hand or not (days := trigger.days_moved(due, facts)):
        return floor(due)
    return days_later(trigger, facts, due, -days)


def days_later(trigger: Timetable, facts: Facts, moment: float, days: int) -> int:
    clock = wall_clock(trigger.own_zone or facts.zone)
    return clock.instant(clock.wall(moment) + days * DAY)


def was_meant(state: EntryState, due: float) -> float:
    """The same for its last or its next time, by the holidays that those were planned by."""
    return next((meant for its, meant in state.meant or () if its == due), floor(due))


def note_meant(state: EntryState, trigger: Timetable, facts: Facts, *dues: float | None) -> None:
    """Remember what the times stand for that are about to be its last or its next."""
    own = state.last_due, state.next_due
    kept = {due: meant for due, meant in state.meant or () if due in own}
    new = {due: is_meant(state, trigger, facts, due) for due in dues if due is not None}
    state.meant = [[*it] for it in (new | kept).items() if it[1] != floor(it[0])] or None


def note_lapse(tx: Transaction, state: EntryState, since: float, why: str, skips: bool) -> None:
    if state.next_due is not None and max(state.next_due, since) <= tx.now:
        state.lapses = [*(state.lapses or ())[-MAX_LAPSES:], [since, tx.now, why, skips]]


def note_earlier(state: EntryState, due: float, ran: float) -> None:
    first_due, first_ran = state.earlier or (due, ran)
    state.earlier = [min(first_due, due), min(first_ran, ran)]


def run_ended(tx: Transaction, state: EntryState) -> None:
    """Tell a trigger that counts from the end of a run."""
    state.last_end = tx.now
    entry = declaration_of(tx.catalog, state)
    if state.wake is not None and state.wake <= tx.now:
        tx.ledger.save_entry(state)
    elif entry is not None:
        plan_from(tx, entry, state, tx.now)
    else:
        # Its order ended in a process that does not declare it; those that do will plan it.
        state.next_due = None
        set_wake(tx, state, tx.now)
