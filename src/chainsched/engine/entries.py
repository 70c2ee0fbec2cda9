"""Keeping entries' stored state in step with what is declared and asked for."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, cast

from attrs import evolve

from chainsched._values import near_miss, timestamp
from chainsched.engine import firing, inheritance, steering, timing, works
from chainsched.engine.members import shared
from chainsched.engine.misfire import reckon
from chainsched.engine.plans import Declaration, identity
from chainsched.engine.turn import Turn
from chainsched.stores.base import Ledger, SharedStore
from chainsched.stores.records import (
    RECURRING,
    RUNNING,
    Described,
    EntryState,
    OrderWork,
    RunFilter,
)
from chainsched.triggers.base import Timetable
from chainsched.triggers.moments import just_before
from chainsched.triggers.simple import At, Every

if TYPE_CHECKING:
    from chainsched.engine.core import Engine

RECLAIM_EVERY = 1.0


def declare(
    turn: Turn,
    entry: Declaration,
    *,
    stored: bool = False,
    again: bool = False,
    restoring: bool = False,
) -> EntryState:
    """Bring the entry's state in line with its declaration, keeping its pause and missed times.

    `again` means that the code is only repeating itself, so a `reschedule` stays in force. With
    `restoring`, one that another member's declaration has put out of force comes back.
    """
    engine, now, trigger = turn.engine, turn.now, entry.trigger
    state = turn.tx.entry(entry.id) or inheritance.find(turn, entry)
    overdue = False
    if state is not None and engine.is_shared:
        trigger = entry.trigger = _as_running(turn, entry, state)
        _move_work(turn, entry, state)
    if state is None:
        state = EntryState(entry.id, entry.name, trigger, paused=entry.begins_paused)
    else:
        if state.override is not None:
            trigger = _under_override(state, state.override, trigger, again, restoring)
        overdue = _is_overdue(state, trigger, now)
        _set_trigger(state, trigger, now)
    state.name, state.zone = entry.name, entry.zone
    if engine.is_shared:
        state.zone = entry.zone or engine.catalog.zone  # other processes may have another default
        state.spec, state.hints = (entry.to_spec(), None) if stored else (None, entry.to_spec())
        state.version = None if stored else timing.version_of(engine, entry)
        state.declarer = None if stored or engine.member is None else [engine.member, now]
    if state.declared is None and (engine.is_active or stored):
        state.declared = now

    if overdue:
        timing.set_wake(turn, state, state.wake)
    else:
        timing.plan_from(turn, entry, state, now)
    if engine.is_shared and type(trigger) is At:
        _forget_if_done(turn, entry, state)
    return state


def _as_running(turn: Turn, entry: Declaration, state: EntryState) -> Timetable:
    """Each member has its own `Every(..., start=datetime.now())`, and joins the first one's."""
    own, theirs = entry.trigger, state.original or state.trigger
    if not (type(own) is Every and type(theirs) is Every and own.start and theirs.start):
        return own
    age = turn.now - timestamp(own.start, timing.zone_in_force(turn.engine, entry, state))
    is_joining = own.interval == theirs.interval and 0 <= age <= entry.rules.misfire_after
    return theirs if is_joining and turn.engine.membership.has_company(turn) else own


def _move_work(turn: Turn, entry: Declaration, state: EntryState) -> None:
    """What waits in a queue that the entry no longer has would hold up its later runs for good."""
    old = (state.hints or {}).get("queue")
    for work in (
        turn.tx.unfinished(entry=entry.id) if old and entry.plan and old != entry.plan.queue else ()
    ):
        if work.queue == old and entry.plan:
            work.queue = entry.plan.queue
            turn.tx.save(work)


def _under_override(
    state: EntryState, override: Timetable, trigger: Timetable, again: bool, restoring: bool
) -> Timetable:
    """Return the trigger in force. An override lasts until the code gives other times."""
    # A process that lacks the code may have had only the words for the whole trigger.
    same_times = state.overrides in (identity(trigger.bare), identity(trigger))
    if again and same_times and (restoring or state.original is not None):
        state.original, state.overrides = trigger, identity(trigger.bare)
        return _in_place_of(trigger, override)
    if same_times or not again:
        state.override = state.overrides = None
    state.original = None
    return trigger


def _in_place_of(original: Timetable, override: Timetable) -> Timetable:
    return override if type(override) is At else original.with_times(override)


def _set_trigger(state: EntryState, trigger: Timetable, now: float) -> None:
    """Other times count their intervals, and their firings, from now."""
    old = state.trigger
    if trigger is not old and identity(old) != identity(trigger) and not _same_times(old, trigger):
        state.declared = state.declared and now
        state.fired = state.fired if trigger.counts_firings else 0
    state.trigger = trigger


def _same_times(one: Timetable, other: Timetable) -> bool:
    if type(one) is Described:  # the words for holidays and bounds follow those for the times
        return one.text.startswith(f"{other.bare.describe()},")
    return identity(one.bare) == identity(other.bare)


def _is_overdue(state: EntryState, trigger: Timetable, now: float) -> bool:
    if state.declared is None or At in (type(trigger), type(state.trigger)):
        return False
    return state.next_due is not None and state.next_due <= now


def _forget_if_done(turn: Turn, entry: Declaration, state: EntryState) -> None:
    """A program that schedules the same one-off at each start must not run it again."""
    due, keep = state.next_due, cast(SharedStore, turn.engine.store).keep
    if due is not None and due <= turn.now:
        if not turn.tx.runs(RunFilter(entry=state.id, since=due, until=due + 0.001), 1):
            if keep is None or due > turn.now - keep:
                return
            why = "its time is older than the history, which cannot tell whether it has run"
            firing.skip(turn, entry, due, why, outcome="missed")
        state.last_due, state.next_due = due, None
        timing.set_wake(turn, state, None)
    if not turn.tx.active(state.id):
        works.retire_if_spent(turn, state.id)


def declare_all(turn: Turn) -> None:
    """At a start: declare every entry anew, and fire those that fire at a start."""
    engine = turn.engine
    declared = list(engine.catalog.entries.values())
    turn.tx.expect(entries=[entry.id for entry in declared])
    has_company = engine.membership.has_company(turn)
    for entry in declared:
        boot(turn, entry, declare(turn, entry, again=True), has_company)
    if engine.is_shared:
        replan(turn, shared(turn.tx).entries_ahead(turn.now + timing.MAX_STEP_BACK))
        works.reopen_windows(turn)
    turn.then(engine.unsynced.clear)


def restore(turn: Turn, ids: Collection[str]) -> None:
    """Declare again the entries that a member which has left declared otherwise."""
    turn.tx.expect(entries=ids)
    for id in ids:
        entry, state = turn.engine.catalog.entries.get(id), turn.tx.entry(id)
        if entry is not None and state is not None and state.spec is None:
            declare(turn, entry, again=True, restoring=True)


def reclaim(turn: Turn, entry: Declaration) -> EntryState | None:
    """Return the state of a row that another member's table has lost or renamed."""
    if (renamed := inheritance.successor(turn, entry.id)) is None:
        if state := turn.tx.take_absent(entry.id):
            turn.tx.save_entry(state)
        return state
    if renamed.declarer and shared(turn.tx).is_member(renamed.declarer[0]):  # which runs it
        turn.then(turn.engine.place, entry.id, turn.now + RECLAIM_EVERY)
        return None
    return declare(turn, evolve(entry, formerly=((renamed.id, False),)), again=True)


def boot(turn: Turn, entry: Declaration, state: EntryState, has_company: bool) -> None:
    """Fire a start-up trigger, unless the members that were here first have done so."""
    if timing.own_trigger(entry, state).at_start and not (has_company and state.booted):
        state.booted = True
        turn.tx.save_entry(state)
        firing.fire_now(turn, entry, state, RECURRING)
        turn.stir()


def sync(engine: "Engine") -> None:
    """Give a state to each entry that was declared while the scheduler was not running."""
    if engine.unsynced:
        with Turn(engine) as turn:
            turn.tx.expect(entries=engine.unsynced)
            for id in engine.unsynced:
                # Members that are running may rely on what is stored.
                if not engine.is_shared or turn.tx.entry(id) is None:
                    declare(turn, engine.catalog.entries[id])
            turn.then(engine.unsynced.clear)


def state_of(engine: "Engine", tx: Ledger, id: str) -> EntryState:
    if (state := tx.entry(id)) is None:
        raise unknown(engine, id)
    return state


def unknown(engine: "Engine", id: str) -> KeyError:
    known = engine.catalog.entries
    return KeyError(f'there is no entry "{id}"{near_miss(id, known if len(known) < 999 else ())}')


def reschedule(turn: Turn, state: EntryState, times: Timetable) -> None:
    """Give the entry other times, under the holidays and the bounds that it has."""
    entry = timing.declaration_of(turn.engine, state)
    declared = entry.trigger if entry and state.spec is None else None
    state.original = original = declared or state.original or state.trigger
    state.override, state.overrides = times, identity(original.bare)
    trigger = _in_place_of(original, times)
    overdue = _is_overdue(state, trigger, turn.now)
    _set_trigger(state, trigger, turn.now)
    if entry is None:  # those that declare it may know of holidays, and will plan it again
        state.version = None
    if overdue:
        timing.set_wake(turn, state, state.wake)
    else:
        timing.plan_from(turn, entry or Declaration.from_state(state), state, turn.now)


def set_paused(turn: Turn, state: EntryState, paused: bool) -> None:
    resumes_one_off = state.paused and not paused and type(state.trigger) is At
    state.paused = paused
    if resumes_one_off and state.next_due is not None and (state.wake or 0) <= turn.now:
        timing.set_wake(turn, state, turn.now)  # a one-off that has waited for this
    else:
        turn.tx.save_entry(state)


def remove(turn: Turn, id: str) -> None:
    """Nothing more of the entry starts. What runs may end, and its orders go on."""
    engine, tx = turn.engine, turn.tx
    tx.delete_entry(id)
    for work in tx.unfinished(entry=id)[::-1] if tx.active(id) else ():
        if work.status == RUNNING and not isinstance(work, OrderWork):
            work.request = work.request or steering.LAST
            tx.save(work)
        elif not isinstance(work, OrderWork):
            works.drop(turn, work, "stopped", "its entry was descheduled")
    turn.then(engine.catalog.entries.pop, id, None)
    turn.then(engine.unsynced.discard, id)
    turn.then(engine.calendar.put, id, None)
    turn.then(engine.events.recovered, ("trigger", id))


def fire_stored(turn: Turn, limit: int) -> None:
    engine = turn.engine
    known: firing.Reckonings = {}
    for state in shared(turn.tx).stored_entries(engine.catalog.named, turn.now, limit):
        if entry := timing.declaration_of(engine, state):
            if engine.catalog.holidays is not None and not state.fired and state.next_due:
                # The process that planned its first time may not have had these holidays.
                timing.plan_from(turn, entry, state, just_before(state.next_due))
            firing.fire(turn, entry, state, known)


def replan(turn: Turn, states: Iterable[EntryState]) -> None:
    for state in states:
        entry = timing.declaration_of(turn.engine, state)
        if entry is not None and type(state.trigger) is not At:
            timing.plan_from(turn, entry, state, turn.now)


def consult(engine: "Engine", id: str, after: float) -> None:
    """Ask a user's trigger, outside any lock, and act on its answer if nothing has changed."""
    with engine.reading() as tx:
        state = tx.entry(id)
        if state is None:
            return
        entry = engine.catalog.entries.get(id) or Declaration.from_state(state)
        now, due, wake, seen = engine.clock.now(), state.next_due, state.wake, _version(state)
        trigger = timing.timetable_of(engine, entry, state)
        facts = timing.facts_of(engine, entry, state, running=due is not None or tx.active(id) > 0)
        after = max(after, state.last_due or after)
        base = max(state.last_due or 0, state.last_end or 0) or state.declared or after
    try:
        if due is None:
            # As it was asked before: one that says "in five minutes" must not be put off for ever.
            reckoning, following = None, trigger.next_time(min(base, after), facts)
            if following is not None and following <= after:
                following = trigger.next_time(after, facts)
        elif wake is not None and wake <= now:
            reckoning = reckon(id, due, wake, now, entry.rules, timing.counting(trigger, facts))
        else:
            return
        with Turn(engine) as turn:
            state = turn.tx.entry(id)
            if state is None or engine.catalog.entries.get(id, entry) is not entry:
                return
            if _version(state) != seen:
                turn.then(engine.place, id, state.wake)
            elif reckoning is None:
                timing.set_next(turn, entry, state, following)
            elif engine.is_active:
                firing.carry_out(turn, entry, state, trigger, reckoning)
            turn.stir()
    except BaseException as error:
        trigger_failed(engine, id, error)
        engine.after(firing.TRIGGER_RETRY, lambda: engine.consult(id, after))
    else:
        engine.events.recovered(("trigger", id))


def trigger_failed(engine: "Engine", id: str, error: BaseException) -> None:
    engine.events.trouble(("trigger", id), f'the trigger of entry "{id}" failed', error)


def _version(state: EntryState) -> tuple[object, ...]:
    return (state.next_due, state.wake, state.last_due, state.last_end, state.override)
