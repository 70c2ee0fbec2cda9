"""The state that an entry had before: when it was last here, or under another id."""

from attrs import evolve

from chainsched.model import journal, switches, works
from chainsched.model.definitions import Declaration, changes_scope, identity
from chainsched.model.records import EntryState
from chainsched.model.transaction import Transaction

RENAMED = "renamed"


def find(tx: Transaction, entry: Declaration) -> EntryState | None:
    """Return the state for an entry that has none in the store, if it is known of old."""
    ledger = tx.ledger
    for id, is_contested in entry.formerly:
        old = ledger.entry(id)
        absent = ledger.take_absent(id) if old is None and entry.collected else None
        old = old or absent
        is_free = old is not None and old.spec is None and not _is_declared(tx, id)
        if old and is_free and (not is_contested or _has_times(old, entry)):
            return _renamed(tx, _returned(tx, entry, old) if absent else old, entry)
        if absent is not None:
            ledger.set_absent(absent, tx.now)
    state = ledger.take_absent(entry.id) if entry.collected else None
    return state and _returned(tx, entry, state)


def successor(tx: Transaction, id: str) -> EntryState | None:
    """Return the state that another member has taken from this id to a new one."""
    new = tx.ledger.noted(RENAMED, id)
    return None if new is None else tx.ledger.entry(new)


def _returned(tx: Transaction, entry: Declaration, state: EntryState) -> EntryState:
    tx.later += (works.behind_backfill(entry.id),)  # once the catalog has the entry
    journal.write(tx, journal.times_of(entry.id), "returned")
    if state.wake and state.wake < tx.now - entry.rules.misfire_after:
        state.next_due = state.wake = None  # the times in which it did not exist are not missed
    return state


def _is_declared(tx: Transaction, id: str) -> bool:
    """A collector's rows that are about to leave do not count."""
    known = tx.catalog.entries.get(id)
    return known is not None and not known.is_leaving


def _has_times(state: EntryState, entry: Declaration) -> bool:
    times = state.overrides if state.original else identity(state.trigger.bare)
    return times in (identity(entry.trigger.bare), identity(entry.trigger))


def _renamed(tx: Transaction, old: EntryState, entry: Declaration) -> EntryState:
    ledger = tx.ledger
    ledger.rename_history(old, entry.id, entry.name)
    for work in ledger.unfinished(old.id):
        if work.waits_for == works.behind_entry(old.id):
            work.waits_for = works.behind_entry(entry.id)
        work.name = entry.name if work.name == old.name else work.name
        ledger.move(work, entry.id)
    if old.name != entry.name and (why := ledger.marks.get(switches.job_gate(old.name))):
        since = switches.last_stop(ledger, old.name)[0]
        switches.stop_job(ledger, entry.name, why, since)
        switches.resume_job(ledger, old.name, tx.now)
    if left := ledger.noted(works.BACKFILLS, old.id):
        ledger.note(works.BACKFILLS, old.id, None)
        ledger.note(works.BACKFILLS, entry.id, left)
    if entry.events is not None:
        for key, value in ledger.notes(scope := changes_scope(old.id, entry.events)).items():
            ledger.note(scope, key, None)
            ledger.note(changes_scope(entry.id, entry.events), key, value)
    if old.version is not None:  # a live member may still declare it under the old id
        ledger.note(RENAMED, entry.id, None)
        ledger.note(RENAMED, old.id, entry.id)
    ledger.delete_entry(old.id)
    return evolve(old, id=entry.id)
