"""Keeping entries' stored state in step with what is declared and asked for."""

from collections.abc import Collection, Iterable, Sequence
from datetime import tzinfo
from math import inf
from typing import TYPE_CHECKING

from attrs import evolve

from chainsched._values import timestamp
from chainsched.model import (
    eras,
    firing,
    holiday_changes,
    inheritance,
    steering,
    switches,
    timing,
    works,
)
from chainsched.model.definitions import Declaration, Definitions, identity
from chainsched.model.ledger import is_member
from chainsched.model.records import (
    ONCE,
    RECURRING,
    RUNNING,
    Described,
    EntryState,
    OrderWork,
    RunFilter,
)
from chainsched.model.transaction import Transaction
from chainsched.triggers.base import Timetable
from chainsched.triggers.moments import zone_key
from chainsched.triggers.simple import At, Every

if TYPE_CHECKING:
    from chainsched.triggers.holidays import Holidays

RECLAIM_EVERY = 1.0


def declare(
    tx: Transaction,
    entry: Declaration,
    *,
    stored: bool = False,
    again: bool = False,
    restoring: bool = False,
    has_company: bool = False,
) -> EntryState:
    """Bring the entry's state in line with its declaration, keeping its pause and missed times.

    `again` means that the code is only repeating itself, so a `reschedule` stays in force. With
    `restoring`, one that another member's declaration has put out of force comes back.
    """
    now, trigger = tx.now, entry.trigger
    state = None if entry.is_new else tx.ledger.entry(entry.id) or inheritance.find(tx, entry)
    overdue = is_same = False
    if state is not None and has_company:
        trigger = entry.trigger = _as_running(tx, entry, state)
    if state is None:
        state = EntryState(entry.id, entry.name, trigger, paused=entry.begins_paused)
    else:
        if state.override is not None:
            trigger = _under_override(state, state.override, trigger, again, restoring)
        if state.moved and not _same_times(state.trigger, trigger):
            _take_back_move(tx, state)
        overdue = _is_overdue(state, trigger, now)
        is_same = _set_trigger(tx, state, trigger, entry.zone)
    state.name, state.zone = entry.name, entry.zone
    if tx.is_durable:
        state.zone = entry.zone or tx.catalog.zone  # other processes may have another default
        spec = entry.to_spec() | ({"metadata": entry.metadata} if entry.metadata else {})
        state.spec, state.hints = (spec, None) if stored else (None, spec)
        state.version = None if stored else timing.version_of(tx.catalog, entry)
        state.declarer = None if stored or tx.member is None else [tx.member, now]
    if state.declared is None and (tx.is_active or stored):
        state.declared = now

    if overdue:
        timing.set_wake(tx, state, state.wake)
        if is_same and holiday_changes.may_be_moved(tx, entry, state):
            holiday_changes.check_due(tx, entry, state)
    elif is_same:
        holiday_changes.plan_anew(tx, entry, state, now)
    else:
        timing.plan_from(tx, entry, state, now)
    if tx.is_durable and type(trigger) is At and not entry.is_new:
        _forget_if_done(tx, entry, state)
    return state


def minds_company(entry: Declaration) -> bool:
    """Whether it makes a difference to `declare` or `boot` that other members run."""
    return entry.trigger.at_start or (type(entry.trigger) is Every and entry.trigger.has_start)


def _as_running(tx: Transaction, entry: Declaration, state: EntryState) -> Timetable:
    """Each member has its own `Every(..., start=datetime.now())`, and joins the first one's."""
    own, theirs = entry.trigger, state.original or state.trigger
    if not (type(own) is Every and type(theirs) is Every and own.start and theirs.start):
        return own
    age = tx.now - timestamp(own.start, timing.zone_in_force(tx.catalog, entry, state))
    is_joining = own.interval == theirs.interval and 0 <= age <= entry.rules.misfire_after
    return theirs if is_joining else own


def _under_override(
    state: EntryState, override: Timetable, trigger: Timetable, again: bool, restoring: bool
) -> Timetable:
    """Return the trigger in force. An override lasts until the code gives other times."""
    # A process that lacks the code may have had only the words for the whole trigger.
    same_times = state.overrides in (identity(trigger.bare), identity(trigger))
    if again and same_times and (restoring or state.original is not None):
        state.original, state.overrides = trigger, identity(trigger.bare)
        return in_place_of(trigger, override)
    if same_times or not again:
        state.override = state.overrides = None
    state.original = None
    return trigger


def in_place_of(original: Timetable, override: Timetable) -> Timetable:
    return override if type(override) is At else original.with_times(override)


def _set_trigger(
    tx: Transaction, state: EntryState, trigger: Timetable, zone: tzinfo | None
) -> bool:
    """Other times count their intervals, and their firings, from now.

    Return whether it has the same times as before, but for holidays.
    """
    old, own = state.trigger, tx.catalog.zone
    differs = trigger is not old and identity(old) != identity(trigger)
    has_other_zone = zone_key(state.zone or own) != zone_key(zone or own)
    if differs or has_other_zone:
        eras.end(tx, state, "changed")
    if has_other_times := differs and not _same_times(old, trigger):
        timing.retire_moves(tx, state, inf)  # they were of the times that it is losing
        if state.declared and state.last_due:
            timing.note_earlier(state, state.declared, state.declared)
        state.declared = state.declared and tx.now
        state.fired = state.fired if trigger.counts_firings else 0
    state.trigger = trigger
    return not (has_other_times or has_other_zone)


def _same_times(one: Timetable, other: Timetable) -> bool:
    if type(one) is Described:  # the words for holidays and bounds follow those for the times
        return one.text.startswith(f"{other.bare.describe()},")
    return identity(one.bare) == identity(other.bare)


def _is_overdue(state: EntryState, trigger: Timetable, now: float) -> bool:
    if state.declared is None or At in (type(trigger), type(state.trigger)):
        return False
    return state.next_due is not None and state.next_due <= now


def _forget_if_done(tx: Transaction, entry: Declaration, state: EntryState) -> None:
    """A program that schedules the same one-off at each start must not run it again."""
    due, keep = state.next_due, tx.keep
    if due is not None and due <= tx.now:
        if not tx.ledger.runs(RunFilter(entry=state.id, since=due, until=due + 0.001), 1):
            if keep is None or due > tx.now - keep:
                return
            why = "its time is older than the history, which cannot tell whether it has run"
            firing.skip(tx, entry, due, why, outcome="missed")
        state.last_due, state.next_due = due, None
        timing.set_wake(tx, state, None)
    if not tx.ledger.active(state.id):
        works.retire_if_spent(tx, state.id)


def declare_at_start(tx: Transaction, declared: Sequence[Declaration], has_company: bool) -> None:
    """Declare the entries anew, and fire those that fire at a start."""
    tx.ledger.expect(entries=[entry.id for entry in declared])
    for entry in declared:
        boot(tx, entry, declare(tx, entry, again=True, has_company=has_company), has_company)


def restore(tx: Transaction, ids: Collection[str]) -> None:
    """Declare again the entries that a member which has left declared otherwise."""
    tx.ledger.expect(entries=ids)
    for id in ids:
        entry, state = tx.catalog.entries.get(id), tx.ledger.entry(id)
        if entry is not None and state is not None and state.spec is None:
            declare(tx, entry, again=True, restoring=True)


def reclaim(tx: Transaction, entry: Declaration) -> EntryState | None:
    """Return the state of a row that another member's table has lost or renamed."""
    if (renamed := inheritance.successor(tx, entry.id)) is None:
        if state := tx.ledger.take_absent(entry.id):
            tx.ledger.save_entry(state)
        return state
    if renamed.declarer and is_member(tx.ledger, renamed.declarer[0]):  # which runs it
        tx.then(tx.outside.place, entry.id, tx.now + RECLAIM_EVERY)
        return None
    return declare(tx, evolve(entry, formerly=((renamed.id, False),)), again=True)


def boot(tx: Transaction, entry: Declaration, state: EntryState, has_company: bool) -> None:
    """Fire a start-up trigger, unless the members that were here first have done so."""
    if not timing.own_trigger(entry, state).at_start or (has_company and state.booted):
        return
    # One that has joined a moment later may have been quicker.
    if state.booted == tx.member or not (state.booted and is_member(tx.ledger, str(state.booted))):
        state.booted = tx.member or True
        tx.ledger.save_entry(state)
        is_put_off = switches.holds_entries(tx.ledger.marks) and not state.paused
        firing.fire_now(tx, entry, state, ONCE if is_put_off else RECURRING)
        tx.stir()


def scheduled_trigger(catalog: Definitions, state: EntryState) -> Timetable:
    """Return the trigger that the entry has where no `reschedule` is in force."""
    entry = timing.declaration_of(catalog, state) if state.spec is None else None
    return entry.trigger if entry else state.original or state.trigger


def reschedule(
    tx: Transaction, state: EntryState, times: Timetable | None, holidays: "Holidays | None" = None
) -> None:
    """Give the entry other times, under the holidays and the bounds that it has; or its own."""
    entry, original = timing.declaration_of(tx.catalog, state), scheduled_trigger(tx.catalog, state)
    state.original = state.override = state.overrides = None
    if times is not None:
        state.original, state.override, state.overrides = original, times, identity(original.bare)
    trigger = original if times is None else in_place_of(original, times)
    _take_back_move(tx, state)
    overdue = _is_overdue(state, trigger, tx.now)
    _set_trigger(tx, state, trigger, state.zone)
    if entry is None:  # those that declare it may know of holidays, and will plan it again
        state.version = None
    if overdue:
        timing.set_wake(tx, state, state.wake)
    else:
        timing.plan_from(tx, entry or Declaration.from_state(state), state, tx.now, holidays)


def move_next_run(tx: Transaction, state: EntryState, target: float) -> None:
    """It stays the run for its own day, and the times that it is moved past have none."""
    assert state.next_due is not None
    if (move := timing.pending_move(state)) and move[1] == state.next_due:
        state.moved = [*(state.moved or ())[:-1], [move[0], target]]
    else:
        state.moved = [*(state.moved or ()), [state.next_due, target]]
    state.next_due = target
    timing.set_wake(tx, state, target)


def _take_back_move(tx: Transaction, state: EntryState) -> None:
    """The times that it has been moved past, and that have come, follow its `misfire`."""
    while (move := timing.pending_move(state)) and move[1] > tx.now:
        state.moved = (state.moved or [])[:-1] or None
        state.next_due = state.wake = min(move[0], state.next_due or inf)
        why = "its next run had been moved, and that was taken back"
        timing.note_lapse(tx, state, move[0], why, False)


def take_steering(tx: Transaction, state: EntryState, other: EntryState) -> None:
    state.paused, state.trigger, state.original = other.paused, other.trigger, other.original
    state.override, state.overrides = other.override, other.overrides
    tx.ledger.save_entry(state)


def set_paused(tx: Transaction, state: EntryState, paused: bool) -> None:
    since, due = state.paused_at, state.next_due
    state.paused, state.paused_at = paused, tx.now if paused else None
    if not paused and type(state.trigger) is At and due is not None and (state.wake or 0) <= tx.now:
        why = (
            "the entry was paused"
            if (since or due) <= due
            else "it had not run when the entry was paused"
        )
        firing.record_late(tx, state.id, due, due, why, None)
        timing.set_wake(tx, state, tx.now)  # a one-off that has waited for this
    else:
        if since is not None and not paused:
            timing.note_lapse(tx, state, since, "the entry was paused", True)
        tx.ledger.save_entry(state)


def remove(tx: Transaction, id: str) -> bool:
    """Nothing more of the entry starts. What runs may end, and its orders go on.

    Return whether the store had it.
    """
    ledger = tx.ledger
    if (state := ledger.entry(id)) and (type(state.trigger) is not At or state.original):
        _take_back_move(tx, state)
        timing.retire_moves(tx, state, inf)
        eras.end(tx, state, "removed")
    if not ledger.delete_entry(id) and id not in tx.catalog.entries:
        return False
    for work in ledger.unfinished(id)[::-1] if ledger.active(id) else ():
        if work.status == RUNNING and not isinstance(work, OrderWork):
            work.request = work.request or steering.LAST
            ledger.save(work)
        elif not isinstance(work, OrderWork):
            works.drop(tx, work, "stopped", "its entry was descheduled")
    tx.then(tx.outside.forget, id)
    return True


def fire_due(tx: Transaction, ids: Sequence[str]) -> None:
    """Act on the entries that an agenda, or the store, says are due."""
    known: firing.Reckonings | None = {} if len(ids) > 1 else None
    for id in ids:
        state, entry = tx.ledger.entry(id), tx.catalog.entries.get(id)
        if state is None and entry is not None and entry.collected:
            state = reclaim(tx, entry)
        if state is None:
            continue
        if state.spec is not None:
            entry = Declaration.from_state(state)
            if tx.catalog.holidays is not None:
                try:
                    holiday_changes.check_due(tx, entry, state)
                except Exception as error:
                    firing.postpone(tx, state, error)
                    continue
        if entry is not None:
            firing.fire(tx, entry, state, known)


def replan(tx: Transaction, states: Iterable[EntryState]) -> None:
    for state in states:
        entry = timing.declaration_of(tx.catalog, state)
        if entry is not None and type(state.trigger) is not At:
            timing.plan_from(tx, entry, state, tx.now)
