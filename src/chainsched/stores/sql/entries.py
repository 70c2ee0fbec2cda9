"""The part of a transaction that deals with entries."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from chainsched._pacing import paced
from chainsched._values import printable
from chainsched.model.records import EntryState
from chainsched.stores.sql import codec
from chainsched.stores.sql.claims import Claims
from chainsched.stores.sql.session import Row, Session
from chainsched.stores.sql.work import Question

_ENTRIES = f"SELECT {codec.ENTRY} FROM chainsched_entries"


class EntryTables(Claims):
    def __init__(self, session: Session, owned: dict[int, Any]) -> None:
        super().__init__(session, owned)
        self._entries: dict[str, EntryState | None] = {}
        self._versions: dict[str, int] = {}
        self._changed: dict[str, bool] = {}
        """The entries to write, and whether each is revised."""
        self._absent: dict[str, Row | None] = {}

    def about_entries(self, ids: Iterable[str]) -> list[Question]:
        if not (missing := [id for id in ids if id not in self._entries]):
            return []
        self.db.reserve(missing)

        def take(rows: list[Row]) -> None:
            self._adopt_entries(rows)
            for id in missing:
                self._entries.setdefault(id, None)

        return [(self._among(f"{_ENTRIES} WHERE id", [printable(id) for id in missing]), take)]

    def _adopt_entries(self, found: Iterable[Row]) -> list[EntryState]:
        states = []
        for row in found:
            if (id := row[0]) not in self._entries:
                self._versions[id] = row[3]
                try:
                    self._entries[id] = state = codec.entry_from(row)
                    state.revision = row[4] or 0
                except codec.UNREADABLE as error:
                    self._entries[id] = None
                    self.set_aside[f"entry {id}"] = f'entry "{id}" is unreadable: {error!r}'
            if (known := self._entries[id]) is not None:
                states.append(known)
        return states

    def select_entries(self, clauses: str, args: Sequence[Any]) -> list[EntryState]:
        return self._adopt_entries(paced(self.db.query(f"{_ENTRIES} {clauses}", args)))

    def entry(self, id: str) -> EntryState | None:
        if id not in self._entries:  # whoever reads an entry soon asks for its work
            self.ask([*self.about_entries((id,)), *self.about_active((printable(id),))])
        return self._entries[id]

    def save_entry(self, state: EntryState, *, revised: bool = False) -> None:
        self._entries[state.id] = state
        self._changed[state.id] = revised or self._changed.get(state.id, False)

    def delete_entry(self, id: str) -> bool:
        if existed := self.entry(id) is not None or (
            id in self._versions and id not in self._changed
        ):
            self._entries[id], self._changed[id] = None, False
        return existed

    def set_absent(self, state: EntryState, now: float) -> None:
        self._absent[state.id] = row = (state.id, state.name, codec.entry_row(state)[4])
        self.run("DELETE FROM chainsched_absent WHERE id = ?", state.id)
        self.run("INSERT INTO chainsched_absent VALUES (?, ?, ?, ?)", *row, now)

    def take_absent(self, id: str) -> EntryState | None:
        if id not in self._absent:  # with all the others that may be asked for next
            lacking = {id, *(it for it, state in self._entries.items() if state is None)}
            missing = [printable(it) for it in lacking if it not in self._absent]
            question = self._among("SELECT id, name, data FROM chainsched_absent WHERE id", missing)
            self._absent = dict.fromkeys(lacking) | self._absent
            self._absent.update({row[0]: row for row in self.db.query(*question[:2])})
        row, self._absent[id] = self._absent[id], None
        if row is not None:
            self.run("DELETE FROM chainsched_absent WHERE id = ?", id)
            with suppress(*codec.UNREADABLE):
                return codec.entry_from(row)
        return None

    def add_entries_to_batch(self, first_version: int) -> None:
        """An entry that is deleted and made again must not come back with a version that it had."""
        rows, news, wake = self.batch.rows, self.batch.news, codec.NEVER
        for id, is_revised in self._changed.items():
            state, version = self._entries[id], self._versions.get(id)
            if state is not None:
                name = "entry inserted" if version is None else "entry updated"
                key = (first_version if version is None else version, id)
                rows.setdefault(name, []).append((*codec.entry_row(state, is_revised), *key))
                if state.spec is not None and state.wake is not None:
                    wake = min(wake, state.wake)
            elif version is not None:
                rows.setdefault("entry deleted", []).append((version, id))
        if wake < codec.NEVER:
            news.append(f"wake {wake}")
        if any(self._changed.values()):
            self.run("UPDATE chainsched_schema SET revision = revision + 1")
            news.append("control")
