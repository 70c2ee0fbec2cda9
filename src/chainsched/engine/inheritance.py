"""The state that an entry had before: when it was last here, or under another id."""

from attrs import evolve

from chainsched.engine import limits
from chainsched.engine.plans import Declaration, changes_scope, identity
from chainsched.engine.turn import Turn
from chainsched.stores.records import EntryState

RENAMED = "renamed"


def find(turn: Turn, entry: Declaration) -> EntryState | None:
    """Return the state for an entry that has none in the store, if it is known of old."""
    tx = turn.tx
    for id, is_contested in entry.formerly:
        old = tx.entry(id)
        absent = tx.take_absent(id) if old is None and entry.collected else None
        old = old or absent
        is_free = old is not None and old.spec is None and not _is_declared(turn, id)
        if old and is_free and (not is_contested or _has_times(old, entry)):
            return _renamed(turn, _returned(turn, entry, old) if absent else old, entry)
        if absent is not None:
            tx.set_absent(absent, turn.now)
    state = tx.take_absent(entry.id) if entry.collected else None
    return state and _returned(turn, entry, state)


def successor(turn: Turn, id: str) -> EntryState | None:
    """Return the state that another member has taken from this id to a new one."""
    new = turn.tx.noted(RENAMED, id)
    return None if new is None else turn.tx.entry(new)


def _returned(turn: Turn, entry: Declaration, state: EntryState) -> EntryState:
    if state.wake and state.wake < turn.now - entry.rules.misfire_after:
        state.next_due = state.wake = None  # the times in which it did not exist are not missed
    return state


def _is_declared(turn: Turn, id: str) -> bool:
    """A collector's rows that are about to leave do not count."""
    known = turn.engine.catalog.entries.get(id)
    return known is not None and not known.is_leaving


def _has_times(state: EntryState, entry: Declaration) -> bool:
    times = state.overrides if state.original else identity(state.trigger.bare)
    return times in (identity(entry.trigger.bare), identity(entry.trigger))


def _renamed(turn: Turn, old: EntryState, entry: Declaration) -> EntryState:
    tx = turn.tx
    tx.rename_history(old, entry.id, entry.name)
    for work in tx.unfinished(entry=old.id):
        if work.waits_for == limits.entry_line(old.id):
            work.waits_for = limits.entry_line(entry.id)
        work.name = entry.name if work.name == old.name else work.name
        tx.move(work, entry.id)
    if old.name != entry.name and (why := tx.marks.get(limits.job_gate(old.name))):
        tx.note("", limits.job_gate(entry.name), why)
        limits.open_gate(tx, limits.job_gate(old.name))
    if entry.events is not None:
        for key, value in tx.notes(scope := changes_scope(old.id, entry.events)).items():
            tx.note(scope, key, None)
            tx.note(changes_scope(entry.id, entry.events), key, value)
    if old.version is not None:  # a live member may still declare it under the old id
        tx.note(RENAMED, entry.id, None)
        tx.note(RENAMED, old.id, entry.id)
    tx.delete_entry(old.id)
    return evolve(old, id=entry.id)
