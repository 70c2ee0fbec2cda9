"""Scheduling entries, and changing them."""

import sys
from collections.abc import Callable
from datetime import datetime, tzinfo
from math import inf
from traceback import walk_stack
from typing import Any, TypeVar

from chainsched._values import checked_name, show, timestamp
from chainsched.engine.catalog import declaring
from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.cluster import roster
from chainsched.engine.pulse import Pulse
from chainsched.engine.runtime.callbacks import Callbacks
from chainsched.engine.schedule.calendar import Calendar
from chainsched.engine.transactions import NO_CONNECTION, Transactions, shared
from chainsched.model import backfills, entries, firing, timing
from chainsched.model.definitions import Declaration
from chainsched.model.records import EntryState
from chainsched.model.transaction import Transaction
from chainsched.triggers.base import Facts
from chainsched.triggers.simple import At

MAX_REMEMBERED = 10_000
"""Of the entries that a process stores before it starts. One that never does may store millions."""
T = TypeVar("T")
_NOT_STORED = (
    "only a stored entry can be part of a transaction: a one-off, or a registered task or a name "
    "with an id that no program declares"
)


class EntryEditor:
    def __init__(
        self,
        catalog: Catalog,
        pulse: Pulse,
        transactions: Transactions,
        calendar: Calendar,
        callbacks: Callbacks,
        follow_entry: Callable[[str], object],
    ) -> None:
        """`follow_entry` starts or ends the watch on an entry's directory, and returns it."""
        self._catalog, self._pulse, self._write = catalog, pulse, transactions.write
        self._write_within = transactions.write_within
        self._calendar, self._callbacks, self._follow_entry = calendar, callbacks, follow_entry

    def schedule(self, entry: Declaration, id: str | None, is_known: bool, connection: Any) -> str:
        catalog, is_once, stored = self._catalog, type(entry.trigger) is At, None
        if catalog.is_durable:
            stored = declaring.as_stored(catalog, entry, id, is_known, self._pulse.is_active)
        if connection is not None and (stored is None or self._is_declared(id)):
            raise ValueError(_NOT_STORED if catalog.is_durable else NO_CONNECTION)
        label = (
            declaring.default_label(stored or entry, catalog)
            if id is None
            else checked_name(id, "id")
        )
        if id is None and is_once:
            label = f"{label}@{catalog.store.new_id()}"
            (stored or entry).is_new = catalog.is_durable
        # In memory the lock also covers the transaction, so that two calls never get one id.
        with catalog.lock:
            if id is None:
                label = self._free_id(entry, label)
            entry.id, old = label, catalog.entries.get(label)
            is_done = stored is None and self._put_off(entry, old)
            if not (is_done or stored or catalog.is_shared):
                is_done = self._write(self._declare, entry, old)
        if stored is not None:
            stored.id = label
            self._store(stored, entry, old, connection)
            label = stored.id
        elif not is_done:
            self._write(self._declare, entry, old)
        if entry.events is not None or (old is not None and old.events is not None):
            self._callbacks.flush(self._follow_entry(label))
        if entry.trigger.is_foreign:
            self._callbacks.flush(("trigger", label))
        return label

    def _free_id(self, entry: Declaration, label: str) -> str:
        catalog = self._catalog
        if "#" in label:  # something is left out of it
            entry.formerly = ((declaring.default_text(entry, catalog), False),)
        if not catalog.is_durable:
            return declaring.numbered(label, catalog.entries, catalog.doubles)
        if label in catalog.entries:
            raise ValueError(
                f'another entry has the id "{label}" too; give each an id=, or a change in their '
                "order would give one the pause and the history of the other"
            )
        return label

    def _put_off(self, entry: Declaration, old: Declaration | None) -> bool:
        """Leave the entry to the start, if the store need not hear of it before."""
        unsynced = self._calendar.unsynced
        with self._catalog.lock:
            if self._pulse.is_active or (old is not None and entry.id not in unsynced):
                return False
            unsynced.add(entry.id)
            self._catalog.entries[entry.id] = entry
            return True

    def _declare(self, tx: Transaction, entry: Declaration, old: Declaration | None) -> bool:
        tx.effects.append((self._catalog.entries.__setitem__, (entry.id, entry)))
        has_company = tx.is_shared and roster.has_company_for(tx, entry)
        state = entries.declare(tx, entry, again=old is None, has_company=has_company)
        if tx.is_active and old is None and entry.trigger.at_start:
            entries.boot(tx, entry, state, has_company)
        return True

    def _is_declared(self, id: str | None) -> bool:
        return id in self._catalog.entries and id not in self._catalog.seeds

    def _joined(self, id: str, connection: Any) -> Any:
        """An entry of the code is no part of any transaction."""
        if connection is None and not self._is_declared(id):
            return self._catalog.open_transaction()
        return connection

    def _store(
        self, stored: Declaration, entry: Declaration, old: Declaration | None, connection: Any
    ) -> None:
        """Write the entry at once, so that the call takes effect whether or not a start follows.

        If one does, the call was a line of the program, and the start declares it.
        """
        catalog, id, is_once = self._catalog, entry.id, type(entry.trigger) is At
        connection = self._joined(id, connection)
        may_be_line = not (entry.by_name or is_once) and connection is None
        is_import = not stored.is_new and _is_importing()
        is_first = old is None and id not in catalog.seeds

        def store(tx: Transaction) -> None:
            if stored.is_new:  # anew for each try, as another process may have made the same
                stored.id = f"{id.rpartition('@')[0]}@{tx.store.new_id()}"
            tx.then(self._note_stored, stored, entry if may_be_line else None)
            state = None if stored.is_new else tx.ledger.entry(id)
            if connection is not None and state is not None and state.spec is None:
                raise ValueError(_NOT_STORED)
            was_line = state is not None and state.spec is None and may_be_line
            # An id that the live members declare belongs to the code, and only a start changes it.
            if (
                state
                and was_line
                and not tx.is_active
                and roster.is_declared(shared(tx.ledger), state)
            ):
                return
            again = is_first and (is_import or was_line)
            has_company = state is not None and roster.has_company_for(tx, stored)
            state = entries.declare(tx, stored, stored=True, again=again, has_company=has_company)
            if tx.is_active and is_first and entry.trigger.at_start and not state.booted:
                entries.boot(tx, stored, state, True)

        if not (may_be_line and is_import):
            self._write_within(connection, store)
        elif not self._put_off(entry, old):
            self._write(self._declare, entry, old)

    def _note_stored(self, stored: Declaration, line: Declaration | None) -> None:
        catalog, id = self._catalog, stored.id
        catalog.entries.pop(id, None)
        self._calendar.unsynced.discard(id)
        is_seed = type(stored.trigger) is not At and not self._pulse.is_active
        if is_seed and len(catalog.seeds) < MAX_REMEMBERED:
            catalog.seeds[id] = stored
            if line is not None:
                catalog.entries[id] = line

    def reschedule(self, id: str, trigger: Any) -> None:
        catalog = self._catalog
        times = declaring.timetable(catalog, trigger, id)
        if catalog.is_durable:
            times.to_data()  # the other members must be able to read it
        elif times.is_foreign:
            times.next_time(catalog.clock.now(), Facts(catalog.zone))

        def reschedule(tx: Transaction, state: EntryState) -> None:
            if getattr(catalog.entries.get(id), "events", None):
                raise ValueError(
                    f'entry "{id}" watches a directory; schedule it again to change that'
                )
            if isinstance(times, At):
                self._coming(tx, state, times.moment)
            entries.reschedule(tx, state, times, roster.borrowed_holidays(tx))

        self._change(id, reschedule)

    def restore_schedule(self, id: str) -> bool:
        def restore(tx: Transaction, state: EntryState) -> bool:
            if is_changed := bool(state.original or timing.pending_move(state)):
                original = entries.scheduled_trigger(tx.catalog, state)
                if isinstance(original, At):
                    self._coming(tx, state, original.moment)
                entries.reschedule(tx, state, None, roster.borrowed_holidays(tx))
            return is_changed

        return self._change(id, restore)

    def move_next_run(self, id: str, to: datetime) -> None:
        def move(tx: Transaction, state: EntryState) -> None:
            target = self._coming(tx, state, to)
            trigger = timing.own_trigger(timing.declaration_of(tx.catalog, state), state)
            if state.next_due is None or trigger.follows_runs:
                raise ValueError(
                    f'entry "{id}" ({trigger.describe()}) has no set time to move; '
                    "run it now, pause it, or give it other times"
                )
            if type(trigger) is At:
                entries.reschedule(tx, state, At(to))
                return
            zone, last = _zone_of(tx, state), state.last_due or -inf
            if (state.wake or inf) < tx.now - firing.LATE:
                raise ValueError(
                    f'entry "{id}" has times from {show(state.next_due, zone)} on that no '
                    "scheduler has acted on yet; let one do so, and then move the next"
                )
            if (target := max(target, tx.now)) <= last:
                raise ValueError(f'entry "{id}" has run for {show(last, zone)}; give a later time')
            entries.move_next_run(tx, state, target)

        self._change(id, move)

    def _coming(self, tx: Transaction, state: EntryState, moment: datetime) -> float:
        zone = _zone_of(tx, state)
        if (instant := timestamp(moment, zone)) < tx.now - firing.LATE:
            raise ValueError(
                f'{show(instant, zone)} has passed, and entry "{state.id}" would run at once; '
                "give a time to come, or run it now"
            )
        return instant

    def _change(self, id: str, change: Callable[[Transaction, EntryState], T]) -> T:
        self._calendar.sync()
        result = self._write(lambda tx: change(tx, self._calendar.state_of(tx.ledger, id)))
        self._callbacks.flush(("trigger", id))
        return result

    def deschedule(self, id: str, connection: Any) -> None:
        connection = self._joined(id, connection)

        def remove(tx: Transaction) -> None:
            state = None if connection is None else tx.ledger.entry(id)
            if connection is not None and (self._is_declared(id) or (state and not state.spec)):
                raise ValueError(_NOT_STORED)
            backfills.cancel(tx, id)
            if not entries.remove(tx, id):
                raise self._calendar.unknown(id)
            tx.then(self._catalog.seeds.pop, id, None)
            tx.then(self._follow_entry, id)

        self._write_within(connection, remove)

    def set_paused(self, id: str, paused: bool) -> bool:
        def change(tx: Transaction) -> bool:
            state = self._calendar.state_of(tx.ledger, id)
            if differs := state.paused != paused:
                entries.set_paused(tx, state, paused)
                tx.stir()
            return differs

        self._calendar.sync()
        return self._write(change)


def _zone_of(tx: Transaction, state: EntryState) -> tzinfo:
    return timing.zone_in_force(tx.catalog, timing.declaration_of(tx.catalog, state), state)


def _is_importing() -> bool:
    """Every tool and test imports the application, and must not change its store by that."""
    frames = (frame for frame, _ in walk_stack(sys._getframe()))
    return any(frame.f_globals.get("__name__") == "importlib._bootstrap" for frame in frames)
