"""Keeping an entry's next time in step with its trigger."""

from collections.abc import Callable
from datetime import tzinfo
from functools import lru_cache
from math import inf
from typing import TYPE_CHECKING

from chainsched.engine.misfire import wake_time
from chainsched.engine.plans import Declaration
from chainsched.engine.turn import Turn
from chainsched.stores.records import Described, EntryState
from chainsched.triggers.base import Facts, Timetable
from chainsched.triggers.moments import just_before
from chainsched.triggers.simple import At

if TYPE_CHECKING:
    from chainsched.engine.core import Engine
    from chainsched.triggers.holidays import Holidays

MAX_STEP_BACK = 3 * 3600
"""If the clock goes back by more, its old time was wrong, and schedules follow the new one."""
REVISION = "revision"


def declaration_of(engine: "Engine", state: EntryState) -> Declaration | None:
    if state.spec is None:
        return engine.catalog.entries.get(state.id)
    return Declaration.from_state(state)


def version_of(engine: "Engine", entry: Declaration) -> str:
    return entry.version(engine.catalog.zone, engine.catalog.holidays)


def own_trigger(entry: Declaration | None, state: EntryState) -> Timetable:
    """Return the trigger in force: the store's, unless the store could only describe it."""
    if entry is None or type(state.trigger) is not Described:
        return state.trigger
    if state.original is None or state.override is None:
        return entry.trigger
    return entry.trigger.with_times(state.override)


def timetable_of(engine: "Engine", entry: Declaration | None, state: EntryState) -> Timetable:
    trigger, holidays = own_trigger(entry, state), engine.catalog.holidays
    if holidays is None:
        return trigger
    return trigger.observing(holidays) if trigger.is_foreign else _observing(trigger, holidays)


@lru_cache(maxsize=4096)
def _observing(trigger: Timetable, holidays: "Holidays") -> Timetable:
    return trigger.observing(holidays)


def needs_consulting(state: EntryState, trigger: Timetable) -> bool:
    """Whether the trigger is user code, to be asked outside the lock. A stored one is data."""
    return trigger.is_foreign and state.spec is None


def zone_in_force(engine: "Engine", entry: Declaration | None, state: EntryState) -> tzinfo:
    return (entry.zone if entry else state.zone) or engine.catalog.zone


def facts_of(
    engine: "Engine", entry: Declaration | None, state: EntryState, *, running: bool = False
) -> Facts:
    zone = zone_in_force(engine, entry, state)
    return Facts(zone, state.declared, state.last_end, running, state.fired)


def counting(trigger: Timetable, facts: Facts) -> Callable[[float], float | None]:
    """Return a function from each time that has fallen due to the next."""

    def next_time(due: float) -> float | None:
        facts.fired += 1
        return trigger.next_time(due, facts)

    return next_time


def plan_from(turn: Turn, entry: Declaration, state: EntryState, after: float) -> None:
    """Set the next time to the trigger's first one after `after` that has not been acted on."""
    engine = turn.engine
    trigger = timetable_of(engine, entry, state)
    if state.last_due is not None and state.last_due > after + MAX_STEP_BACK:
        state.last_due = state.last_end = None
    if state.declared is not None and state.declared > after + MAX_STEP_BACK:
        state.declared = after
    for work in turn.tx.unfinished(entry=state.id) if trigger.follows_runs else ():
        if not work.follows:  # it began under another trigger, which did not wait for its end
            work.follows = True
            turn.tx.save(work)
    if needs_consulting(state, trigger):
        set_next(turn, entry, state, None)
        turn.then(engine.consult, entry.id, after)
        return
    running = trigger.follows_runs and turn.tx.active(state.id) > 0
    facts = facts_of(engine, entry, state, running=running)
    if isinstance(trigger, At):
        due = trigger.next_time(-inf, facts)
        due = None if due == state.last_due else due
    else:
        if trigger.has_start and not state.fired:
            after = _before_its_start(trigger, facts, after, entry.rules.misfire_after)
        elif state.last_due and (pace := trigger.pace) and state.last_due > turn.now + pace:
            state.last_due = turn.now  # the clock was set back while no scheduler ran
        due = trigger.next_time(max(after, state.last_due or after), facts)
    set_next(turn, entry, state, due)


def _before_its_start(trigger: Timetable, facts: Facts, after: float, patience: float) -> float:
    """A start such as `datetime.now()` has just passed by the time that it is planned."""
    first = trigger.next_time(-inf, facts)
    return just_before(first) if first is not None and after - patience <= first <= after else after


def set_next(turn: Turn, entry: Declaration, state: EntryState, due: float | None) -> None:
    state.next_due = due
    set_wake(turn, state, None if due is None else wake_time(state.id, due, entry.rules))


def set_wake(turn: Turn, state: EntryState, wake: float | None) -> None:
    """Save the state with this wake time, and have every agenda that holds the entry follow."""
    engine = turn.engine
    state.wake = wake
    if state.spec is not None:
        turn.then(engine.look_by, inf if wake is None else wake)
    else:
        turn.then(engine.place, state.id, wake)
        if engine.is_shared:
            state.revision = turn.tx.marks.get(REVISION, 0) + 1
            turn.tx.note("", REVISION, state.revision)
    turn.tx.save_entry(state)


def run_ended(turn: Turn, state: EntryState) -> None:
    """Tell a trigger that counts from the end of a run."""
    state.last_end = turn.now
    entry = declaration_of(turn.engine, state)
    if state.wake is not None and state.wake <= turn.now:
        turn.tx.save_entry(state)
    elif entry is not None:
        plan_from(turn, entry, state, turn.now)
    else:
        # Its order ended in a process that does not declare it; those that do will plan it.
        state.next_due = None
        set_wake(turn, state, turn.now)
