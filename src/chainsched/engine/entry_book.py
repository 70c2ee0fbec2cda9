"""Scheduling, changing and reading entries."""

import sys
from datetime import datetime
from traceback import walk_stack
from typing import TYPE_CHECKING, Any

from chainsched._values import check_page, checked_name, one_of, timestamp
from chainsched.engine import declaring, entries, limits, reasons, timing
from chainsched.engine.explain import Explainer
from chainsched.engine.plans import Declaration
from chainsched.engine.turn import Turn
from chainsched.engine.views import Entry, moment
from chainsched.stores.records import EntryState
from chainsched.triggers.base import Facts
from chainsched.triggers.convert import Foreign
from chainsched.triggers.simple import At

if TYPE_CHECKING:
    from chainsched.engine.core import Engine

MAX_REMEMBERED = 10_000
"""Of the entries that a process stores before it starts. One that never does may store millions."""


def schedule(engine: "Engine", entry: Declaration, id: str | None, *, is_known: bool) -> str:
    catalog, is_once = engine.catalog, type(entry.trigger) is At
    stored = declaring.as_stored(engine, entry, id, is_known) if engine.is_shared else None
    label = (
        declaring.default_label(stored or entry, engine) if id is None else checked_name(id, "id")
    )
    if id is None and is_once:
        label = f"{label}@{engine.store.new_id()}"
    with engine.lock:
        if id is None:
            label = _free_id(engine, entry, label)
        entry.id, old = label, catalog.entries.get(label)
        if stored is None:
            _declare(engine, entry, old)
        else:
            stored.id = label
            _store(engine, stored, entry, old)
        watches = entry.events is not None or (old is not None and old.events is not None)
        poller = engine.sources.follow_entry(label) if watches else None
    if poller is not None:
        engine.events.chores.flush(poller)
    elif entry.trigger.is_foreign:
        engine.events.chores.flush(("trigger", label))
    return label


def _free_id(engine: "Engine", entry: Declaration, label: str) -> str:
    catalog = engine.catalog
    if "#" in label:  # something is left out of it
        entry.formerly = ((declaring.default_text(entry, engine), False),)
    if not engine.is_shared:
        return declaring.numbered(label, catalog.entries, catalog.doubles)
    if label in catalog.entries:
        raise ValueError(
            f'another entry has the id "{label}" too; give each an id=, or a change in their order '
            "would give one the pause and the history of the other"
        )
    return label


def _declare(engine: "Engine", entry: Declaration, old: Declaration | None) -> None:
    if engine.is_active or (old is not None and entry.id not in engine.unsynced):
        with Turn(engine) as turn:
            state = entries.declare(turn, entry, again=old is None)
            if engine.is_active and old is None and entry.trigger.at_start:
                entries.boot(turn, entry, state, engine.membership.has_company(turn))
    else:
        engine.unsynced.add(entry.id)
    engine.catalog.entries[entry.id] = entry


def _store(
    engine: "Engine", stored: Declaration, entry: Declaration, old: Declaration | None
) -> None:
    """Write the entry at once, so that the call takes effect whether or not a start follows.

    If one does, the call was a line of the program, and the start declares it.
    """
    catalog, id, is_once = engine.catalog, entry.id, type(entry.trigger) is At
    may_be_line, is_import = not (entry.by_name or is_once), _is_importing()
    if may_be_line and is_import:
        _declare(engine, entry, old)
        return
    is_first = old is None and id not in catalog.seeds
    with Turn(engine) as turn:
        state = turn.tx.entry(id)
        was_line = state is not None and state.spec is None and may_be_line
        again = is_first and (is_import or was_line)
        # An id that the live members declare belongs to the code, and only a start changes it.
        if engine.is_active or not (
            was_line and state and reasons.is_declared(engine, turn.tx, state)
        ):
            state = entries.declare(turn, stored, stored=True, again=again)
            if engine.is_active and is_first and entry.trigger.at_start and not state.booted:
                entries.boot(turn, stored, state, True)
    catalog.entries.pop(id, None)
    engine.unsynced.discard(id)
    if not (is_once or engine.is_active) and len(catalog.seeds) < MAX_REMEMBERED:
        catalog.seeds[id] = stored
        if may_be_line:
            catalog.entries[id] = entry


def _is_importing() -> bool:
    """Every tool and test imports the application, and must not change its store by that."""
    frames = (frame for frame, _ in walk_stack(sys._getframe()))
    return any(frame.f_globals.get("__name__") == "importlib._bootstrap" for frame in frames)


def reschedule(engine: "Engine", id: str, trigger: Any) -> None:
    times = declaring.timetable(engine, trigger)
    if engine.is_shared:
        times.to_data()  # the other members must be able to read it
    elif times.is_foreign:
        times.next_time(engine.clock.now(), Facts(engine.catalog.zone))
    entries.sync(engine)
    with Turn(engine) as turn:
        state = entries.state_of(engine, turn.tx, id)
        if getattr(engine.catalog.entries.get(id), "events", None):
            raise ValueError(f'entry "{id}" watches a directory; schedule it again to change that')
        entries.reschedule(turn, state, times)
    engine.events.chores.flush(("trigger", id))


def deschedule(engine: "Engine", id: str) -> None:
    with engine.lock:
        with Turn(engine) as turn:
            if id not in engine.catalog.entries and not turn.tx.delete_entry(id):
                raise entries.unknown(engine, id)
            entries.remove(turn, id)
        engine.catalog.seeds.pop(id, None)
        engine.sources.follow_entry(id)


def set_paused(engine: "Engine", id: str, paused: bool) -> None:
    entries.sync(engine)
    with Turn(engine) as turn:
        state = entries.state_of(engine, turn.tx, id)
        entries.set_paused(turn, state, paused)
        if not paused:
            limits.resume_job(turn.tx, reasons.label_of(engine, turn.tx, state.name))
            turn.stir()


def get(engine: "Engine", id: str) -> Entry:
    entries.sync(engine)
    with engine.reading() as tx:
        return _view(engine, entries.state_of(engine, tx, id))


def find(
    engine: "Engine", search: str | None, limit: int | None, offset: int, by: str
) -> list[Entry]:
    is_by_id = one_of(by, "by", ("id", "next_run")) == "id"
    check_page(limit, offset)
    entries.sync(engine)
    if not (is_by_id or search or engine.is_shared or limit is None):
        with engine.reading() as tx:  # what a dashboard asks all the time: the agenda knows it
            soonest = map(tx.entry, engine.calendar.earliest(offset + limit)[offset:])
            states = sorted(filter(None, soonest), key=lambda state: state.next_due or 0)
    else:
        with engine.reading(lock=False) as tx:
            states = (tx.entries if is_by_id else tx.soonest)(search, limit, offset)
    return [_view(engine, state) for state in states]


def count(engine: "Engine", search: str | None) -> int:
    entries.sync(engine)
    with engine.reading(lock=False) as tx:
        return tx.entry_count(search)


def explain(engine: "Engine", id: str, at: datetime | None) -> str:
    entries.sync(engine)
    with engine.reading() as tx:
        explainer = Explainer(engine, tx, id)
        if not explainer.is_known:
            raise entries.unknown(engine, id)
        return explainer.now() if at is None else explainer.at(timestamp(at, explainer.zone))


def upcoming(engine: "Engine", id: str, start: float, end: float, limit: int) -> list[datetime]:
    entries.sync(engine)
    with engine.reading() as tx:
        state = entries.state_of(engine, tx, id)
        entry = timing.declaration_of(engine, state)
        trigger, facts = (
            timing.timetable_of(engine, entry, state),
            timing.facts_of(engine, entry, state),
        )
        due = state.next_due
    if due is None or due < start or start < engine.clock.now() - 1:
        due = trigger.next_time(start - 1e-6, facts)
    times: list[datetime] = []
    while due is not None and due < end and len(times) < limit:
        times.append(datetime.fromtimestamp(due, facts.zone))
        facts.fired, facts.last_end = facts.fired + 1, due  # as if each run took no time
        due = trigger.next_time(due, facts)
    return times


def _view(engine: "Engine", state: EntryState) -> Entry:
    catalog = engine.catalog
    entry = catalog.entries.get(state.id) if state.spec is None else None
    trigger, zone = timing.own_trigger(entry, state), timing.zone_in_force(engine, entry, state)
    task: object = catalog.named.get(state.name, state.name)
    if entry is not None and entry.plan is not None and (job := entry.plan.job):
        task = job.task if job.is_wrapper else job
    given = trigger.trigger if isinstance(trigger, Foreign) else trigger
    return Entry(
        id=state.id,
        trigger=(entry and entry.events) or given,
        description=trigger.describe(),
        task=task,
        name=state.name,
        next_run=moment(state.next_due, zone),
        paused=state.paused,
        timezone=zone,
        stored=state.spec is not None,
    )
