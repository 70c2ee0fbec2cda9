"""One transaction on an SQL store."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from chainsched._values import printable
from chainsched.stores.base import ROWS_LOST, UNREADABLE
from chainsched.stores.records import EntryState, Member, RunFilter, RunRecord
from chainsched.stores.sql import rows, schema
from chainsched.stores.sql.session import Opening, Row, Session, distinct, replacing
from chainsched.stores.sql.work import WorkTables

if TYPE_CHECKING:
    from chainsched.stores.sql.store import SqlStore

PRUNE_BATCH = 2000
MAX_DECODED = 1000

_ENTRIES = "SELECT id, name, data FROM chainsched_entries"
_ENTRY_COLUMNS = "id, name, next_due, wake, last_due, revision, data"
_STORED_NAMES = distinct("name", "chainsched_entries", "wake IS NOT NULL")


class SqlLedger(WorkTables):
    def __init__(
        self,
        store: "SqlStore",
        session: Session,
        write: bool,
        opening: Opening,
        give_back: Callable[[Session], object],
    ) -> None:
        found: dict[str, dict[str, str]] = {"mark": {}, "member": {}, "queue": {}, "schema": {}}
        for kind, key, value in opening.rows:
            found[kind][key] = value
        schema.is_current(int(found["schema"][""]), store)  # a newer member may have migrated it
        super().__init__(session, write, found["queue"], store.decoded if write else {})
        self.marks = _readable(found["mark"].items())
        self._store, self._give_back, self._time = store, give_back, opening.time
        self._members = found["member"]
        self._entries: dict[str, EntryState | None] = {}
        self._dirty_entries: dict[str, EntryState | None] = {}
        self._absent: dict[str, Row | None] = {}
        self._notes: dict[tuple[str, str], Any] = {}
        self._runs: list[RunRecord] = []

    def commit(self) -> None:
        for key, problem in self.set_aside.items():
            self.note(UNREADABLE, key, f"{problem}; it is set aside until it is mended or deleted")
            if key.startswith("work"):
                self.note("", ROWS_LOST, True)
        self.flush_work()
        self._flush_entries()
        self._flush_runs()
        self._flush_notes()
        self.db.commit(self.has_news)
        if len(self._store.decoded) > MAX_DECODED:
            self._store.decoded.clear()
        self._store.decoded.update(self.claimed)

    def close(self) -> None:
        self._give_back(self.db)

    def time(self) -> float:
        return self._time

    def expect(
        self,
        works: Iterable[int] = (),
        entries: Iterable[str] = (),
        orders: Iterable[tuple[str, str]] = (),
    ) -> None:
        self.expect_work(works)
        self.expect_orders(orders)
        if ids := list(entries):
            self.expect_active(ids)
            self._expect_entries(ids)

    # Entries

    def _expect_entries(self, ids: Iterable[str]) -> None:
        if missing := [id for id in ids if id not in self._entries]:
            among, arg = self.db.among([printable(id) for id in missing])
            self._adopt_entries(self.db.query(f"{_ENTRIES} WHERE id {among}", (arg,)))
            for id in missing:
                self._entries.setdefault(id, None)

    def _adopt_entries(self, found: Iterable[Row]) -> list[EntryState]:
        states = []
        for row in found:
            if (id := row[0]) not in self._entries:
                try:
                    self._entries[id] = rows.entry_from(row)
                except rows.UNREADABLE as error:
                    self._entries[id] = None
                    self.set_aside[f"entry {id}"] = f'entry "{id}" is unreadable: {error!r}'
                    if self.is_writing:
                        self.db.query(
                            "UPDATE chainsched_entries SET wake = NULL WHERE id = ?", (id,)
                        )
            if (state := self._entries[id]) is not None:
                states.append(state)
        return states

    def _select_entries(self, clauses: str, args: Sequence[Any]) -> list[EntryState]:
        self._flush_entries()
        return self._adopt_entries(self.db.query(f"{_ENTRIES} {clauses}", args))

    def _flush_entries(self) -> None:
        if dirty := self._dirty_entries:
            self._dirty_entries = {}
            if gone := [id for id, state in dirty.items() if state is None]:
                among, arg = self.db.among(gone)
                self.db.query(f"DELETE FROM chainsched_entries WHERE id {among}", (arg,))
            saved = [rows.entry_row(state) for state in dirty.values() if state]
            ending = replacing("id", _ENTRY_COLUMNS.removeprefix("id, "))
            self.db.insert("chainsched_entries", _ENTRY_COLUMNS, saved, ending)
            for id in dirty if self.set_aside else ():
                if self.set_aside.pop(f"entry {id}", None):
                    self.note(UNREADABLE, f"entry {id}", None)
            self.has_news |= any(state and state.spec for state in dirty.values())

    def entry(self, id: str) -> EntryState | None:
        self._expect_entries((id,))
        return self._entries[id]

    def save_entry(self, state: EntryState) -> None:
        self._entries[state.id] = self._dirty_entries[state.id] = state

    def delete_entry(self, id: str) -> bool:
        existed = self.entry(id) is not None or f"entry {id}" in self.set_aside
        if existed:
            self._entries[id] = self._dirty_entries[id] = None
        return existed

    def set_absent(self, state: EntryState, now: float) -> None:
        row = (state.id, state.name, rows.entry_row(state)[-1], now)
        columns = "name, data, since"
        self.db.insert("chainsched_absent", f"id, {columns}", [row], replacing("id", columns))
        self._absent[state.id] = row[:3]

    def _expect_absent(self, ids: Iterable[str]) -> None:
        if missing := [id for id in ids if id not in self._absent]:
            among, arg = self.db.among([printable(id) for id in missing])
            found = self.db.query(
                f"SELECT id, name, data FROM chainsched_absent WHERE id {among}", (arg,)
            )
            self._absent.update({**dict.fromkeys(missing), **{row[0]: row for row in found}})

    def take_absent(self, id: str) -> EntryState | None:
        if id not in self._absent:  # with all the others that may be asked for next
            self._expect_absent([id, *(it for it, state in self._entries.items() if state is None)])
        row, self._absent[id] = self._absent[id], None
        if row is not None:
            self.db.query("DELETE FROM chainsched_absent WHERE id = ?", (id,))
            with suppress(*rows.UNREADABLE):
                return rows.entry_from(row)
        return None

    def rename_history(self, old: EntryState, id: str, name: str) -> None:
        self._flush_runs()
        texts = map(rows.to_json, (old.id, id, old.name, name))
        self.db.query(
            "UPDATE chainsched_runs SET entry = ?, name = CASE name WHEN ? THEN ? ELSE name END, "
            "data = replace(replace(data, ?, ?), ?, ?) WHERE entry = ?",
            (id, old.name, name, *texts, old.id),
        )

    def entries(self, search: str | None, limit: int | None, offset: int) -> list[EntryState]:
        where, args = self._matching(search)
        page = (2**62 if limit is None else limit, offset)
        return self._select_entries(f"{where} ORDER BY id LIMIT ? OFFSET ?", (*args, *page))

    def soonest(self, search: str | None, limit: int | None, offset: int) -> list[EntryState]:
        where, args = self._matching(search)
        clauses = f"{where} AND next_due IS NOT NULL ORDER BY next_due LIMIT ? OFFSET ?"
        return self._select_entries(clauses, (*args, 2**62 if limit is None else limit, offset))

    def entry_count(self, search: str | None) -> int:
        self._flush_entries()
        where, args = self._matching(search)
        return int(self.db.query(f"SELECT count(*) FROM chainsched_entries {where}", args)[0][0])

    def _matching(self, search: str | None) -> tuple[str, tuple[str, ...]]:
        return (
            (f"WHERE {self.db.position}(id, ?) > 0", (printable(search),))
            if search
            else ("WHERE 1 = 1", ())
        )

    def stored_names(self) -> Collection[str]:
        return self._first_wakes()

    def _first_wakes(self) -> dict[str, float]:
        self._flush_entries()
        first = "SELECT min(wake) FROM chainsched_entries WHERE name = value AND wake IS NOT NULL"
        found = self.db.query(f"SELECT value, ({first}) FROM ({_STORED_NAMES}) AS names")
        return dict(found)

    def stored_entries(self, names: Collection[str], now: float, limit: int) -> list[EntryState]:
        due: list[EntryState] = []
        for wake, name in sorted((wake, name) for name, wake in self._first_wakes().items()):
            if wake <= now and name in names and len(due) < limit:
                clauses = "WHERE name = ? AND wake <= ? ORDER BY wake LIMIT ?"
                due += self._select_entries(clauses, (name, now, limit - len(due)))
        self.expect_active(state.id for state in due)
        return due

    def next_wake(self, names: Collection[str]) -> float | None:
        times = [wake for name, wake in self._first_wakes().items() if name in names]
        delay = self.next_delay()
        return min(times if delay is None else [*times, delay], default=None)

    def revised_entries(self, since: int) -> list[EntryState]:
        return self._select_entries("WHERE revision > ?", (since,))

    def entries_ahead(self, moment: float) -> list[EntryState]:
        return self._select_entries("WHERE last_due > ?", (moment,))

    # History

    def record(self, run: RunRecord) -> None:
        self._runs.append(run)

    def _flush_runs(self) -> None:
        if runs := self._runs:
            self._runs = []
            steps = [(run.root, *rows.run_data(run)) for run in runs if run.root is not None]
            self.db.insert("chainsched_steps", "root, data, log", steps)
            others = [
                (*r[:4], r.ended, r.outcome, r.result, *rows.run_data(r))
                for r in runs
                if not r.root
            ]
            columns = "work, entry, name, due, ended, outcome, result, data, log"
            self.db.insert("chainsched_runs", columns, others)

    def runs(self, wanted: RunFilter, limit: int | None) -> list[RunRecord]:
        # An expression keeps the database off the index of a column that narrows less.
        by_outcome = "outcome || ''" if wanted.entry or wanted.work else "outcome"
        by_name = "name || ''" if wanted.entry or wanted.work else "name"
        tests = {
            "work = ?": wanted.work,
            "entry = ?": wanted.entry and printable(wanted.entry),
            f"{by_name} = ?": wanted.name and printable(wanted.name),
            f"{by_outcome} = ?": wanted.outcome,
            "due >= ?": wanted.since,
            "due < ?": wanted.until,
        }
        given = {test: value for test, value in tests.items() if value is not None}
        order = (
            "seq DESC" if wanted.since is None and wanted.until is None else "due DESC, seq DESC"
        )
        sql = f"chainsched_runs WHERE {' AND '.join(given) or '1 = 1'} ORDER BY {order} LIMIT ?"
        args = (*given.values(), 2**62 if limit is None else limit)
        return self._select_runs(sql, args, "result" if wanted.work else "NULL")

    def steps(self, root: int | None) -> list[RunRecord]:
        if root is None:
            return self._select_runs("chainsched_steps ORDER BY seq", ())
        return self._select_runs("chainsched_steps WHERE root = ? ORDER BY seq", (root,))

    def _select_runs(
        self, source: str, args: Sequence[Any], result: str = "NULL"
    ) -> list[RunRecord]:
        self._flush_runs()
        runs = []
        for row in self.db.query(f"SELECT data, log, {result} FROM {source}", args):
            with suppress(*rows.UNREADABLE):
                runs.append(rows.run_from(row))
        return runs

    def forget_steps(self, roots: list[int]) -> None:
        self._flush_runs()
        among, arg = self.db.among(roots)
        self.db.query(f"DELETE FROM chainsched_steps WHERE root {among}", (arg,))

    def prune(self, now: float) -> bool:
        self._restore_what_is_mended()
        if self._store.keep is None:
            return False
        cutoff = now - self._store.keep
        self.db.query("DELETE FROM chainsched_absent WHERE since < ?", (cutoff,))
        orders = self.select("ended < ? ORDER BY ended", (cutoff,), PRUNE_BATCH)
        for order in orders:
            if getattr(order, "branches", 0):
                self.delete(order)
        if ids := [order.id for order in orders]:
            self.forget_steps(ids)
            self.erase(ids)
        return self._prune_runs(cutoff) or len(orders) == PRUNE_BATCH

    def _restore_what_is_mended(self) -> None:
        for key in self.notes(UNREADABLE):
            kind, _, id = key.partition(" ")
            if kind == "entry" and (state := self.entry(id)):
                self.save_entry(state)
            if self.restore_work(int(id)) if kind == "work" else key not in self.set_aside:
                self.note(UNREADABLE, key, None)

    def _prune_runs(self, cutoff: float) -> bool:
        """An entry's last run stays, however old, so that `explain` has something to say."""
        sql = "SELECT seq, ended FROM chainsched_runs WHERE seq > ? ORDER BY seq LIMIT ?"
        start = self._store.pruned_to
        old = [seq for seq, ended in self.db.query(sql, (start, PRUNE_BATCH)) if ended < cutoff]
        if old:
            self.db.query(
                "DELETE FROM chainsched_runs AS run WHERE seq > ? AND seq <= ? AND ended < ? AND ("
                "NOT EXISTS (SELECT 1 FROM chainsched_entries WHERE id = run.entry) OR EXISTS ("
                "SELECT 1 FROM chainsched_runs WHERE entry = run.entry AND seq > run.seq))",
                (start, old[-1], cutoff),
            )
        has_more = len(old) == PRUNE_BATCH
        self._store.pruned_to = old[-1] if has_more else 0
        return has_more

    # Notes

    def notes(self, scope: str) -> dict[str, Any]:
        self._flush_notes()
        sql = "SELECT key, value FROM chainsched_notes WHERE scope = ?"
        return _readable(self.db.query(sql, (scope,)))

    def noted(self, scope: str, key: str) -> Any:
        if (scope, key) in self._notes:
            return self._notes[scope, key]
        sql = "SELECT key, value FROM chainsched_notes WHERE scope = ? AND key = ?"
        return _readable(self.db.query(sql, (scope, key))).get(key)

    def note(self, scope: str, key: str, value: Any) -> None:
        if scope == "":
            if self.marks.get(key) == value:
                return
            self.has_news = True
            self.marks[key] = value
            if value is None:
                del self.marks[key]
        self._notes[scope, key] = value

    def _flush_notes(self) -> None:
        if notes := self._notes:
            self._notes = {}
            gone = [key for key, value in notes.items() if value is None]
            for scope in {scope for scope, _ in gone}:
                among, arg = self.db.among([key for its, key in gone if its == scope])
                sql = f"DELETE FROM chainsched_notes WHERE scope = ? AND key {among}"
                self.db.query(sql, (scope, arg))
            kept = [(*key, rows.to_json(it)) for key, it in notes.items() if it is not None]
            ending = replacing("scope, key", "value")
            self.db.insert("chainsched_notes", "scope, key, value", kept, ending)

    # Members

    def is_member(self, id: str) -> bool:
        return id in self._members

    def members(self) -> list[Member]:
        members = []
        for id, data in sorted(self._members.items()):
            try:
                members.append(rows.member_from(data))
            except rows.UNREADABLE:  # as one whose lease has lapsed; if it lives, it writes again
                members.append(Member(id, "an unknown host", 0, None, 0, 0, 0))
        return members

    def save_member(self, member: Member) -> None:
        self._members[member.id] = data = rows.member_data(member)
        self.db.insert(
            "chainsched_members", "id, data", [(member.id, data)], replacing("id", "data")
        )

    def delete_member(self, id: str) -> None:
        self._members.pop(id, None)
        self.db.query("DELETE FROM chainsched_members WHERE id = ?", (id,))


def _readable(pairs: Iterable[Row]) -> dict[str, Any]:
    values = {}
    for key, text in pairs:
        try:
            values[key] = json.loads(text)
        except ValueError:
            continue
    return values
