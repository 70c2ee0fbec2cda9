"""A new engine for the same definitions: for a simulation, or in a forked child."""

from chainsched.clock import Clock
from chainsched.engine import entries, limits
from chainsched.engine.core import Engine
from chainsched.engine.turn import Turn
from chainsched.stores.base import Store
from chainsched.stores.memory import MemoryStore


def successor(old: Engine, store: Store, clock: Clock) -> Engine:
    """Nothing that the new engine does, to its definitions either, reaches the old one."""
    catalog = old.catalog.copy()
    if not store.is_shared:
        seeds = {id: it for id, it in catalog.seeds.items() if it.name in catalog.named}
        catalog.entries = seeds | catalog.entries
    new = Engine(old.scheduler, catalog, store, clock)
    if store is not old.store and not old.is_shared:
        _carry_over(old, new)
    return new


def _carry_over(old: Engine, new: Engine) -> None:
    """Keep the pauses and new triggers that were set in memory, as part of the definitions."""
    ledger = old.store.begin()
    with Turn(new) as turn:
        for key, value in ledger.marks.items():
            if not key.startswith(limits.error_count("")):
                turn.tx.note("", key, value)
        for id, entry in new.catalog.entries.items():
            before = ledger.entry(id)
            if before is not None and (before.paused or before.override):
                state = entries.declare(turn, entry)
                state.paused, state.trigger = before.paused, before.trigger
                state.override, state.overrides = before.override, before.overrides
                state.original = before.original
                turn.tx.save_entry(state)
                turn.then(new.unsynced.discard, id)


def after_fork(old: Engine) -> Engine:
    """The parent's threads and locks are gone, and the work that it has under way is its own."""
    old.life.forget()
    store = old.store
    if isinstance(store, MemoryStore) and (old.is_active or old.runs.running):
        store = store.emptied()
    return successor(old, store, old.clock)
