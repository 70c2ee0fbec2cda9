"""The part of a transaction that deals with notes, marks and members."""

import json
from collections.abc import Iterable
from typing import Any

from chainsched._values import once
from chainsched.model.records import Member
from chainsched.stores.sql import codec
from chainsched.stores.sql.entries import EntryTables
from chainsched.stores.sql.session import Row, Session

Marks = tuple[int, dict[str, Any]]
"""The count of changes to the marks, and the marks after that many."""


class NoteTables(EntryTables):
    def __init__(self, session: Session, owned: dict[int, Any], marks: list[Marks] | None) -> None:
        """`marks` is where a member remembers them from one transaction to the next."""
        super().__init__(session, owned)
        self._remembered = marks
        self._read: dict[tuple[str, str], str | None] = {}
        self._notes: dict[tuple[str, str], Any] = {}

    @once
    def marks(self) -> dict[str, Any]:
        remembered = self._remembered
        if remembered and remembered[0][0] == self.survey.marks:
            count, marks = remembered[0]
        else:
            (_, count), *pairs = self.db.query(
                "SELECT NULL, CAST(marks AS TEXT) FROM chainsched_schema "
                "UNION ALL SELECT key, value FROM chainsched_notes WHERE scope = ''"
            )
            count, marks = int(count), _readable(pairs)
            if remembered is not None:
                remembered[:] = [(count, marks)]
        self.batch.marks = count
        return dict(marks)

    def notes(self, scope: str) -> dict[str, Any]:
        sql = "SELECT key, value FROM chainsched_notes WHERE scope = ?"
        changed = {key: value for (its, key), value in self._notes.items() if its == scope}
        notes = _readable(self.db.query(sql, (scope,))) | changed
        return {key: value for key, value in notes.items() if value is not None}

    def noted(self, scope: str, key: str) -> Any:
        if (scope, key) in self._notes:
            return self._notes[scope, key]
        if (scope, key) not in self._read:
            sql = "SELECT value FROM chainsched_notes WHERE scope = ? AND key = ?"
            self._read[scope, key] = next((it for (it,) in self.db.query(sql, (scope, key))), None)
        return _readable([(key, self._read[scope, key] or "")]).get(key)

    def note(self, scope: str, key: str, value: Any) -> None:
        if scope == "":
            if self.marks.get(key) == value:
                return
            self.marks[key] = value
            if value is None:
                del self.marks[key]
        self._notes[scope, key] = value

    def add_notes_to_batch(self) -> None:
        batch, notes = self.batch, self._notes
        if any(scope == "" for scope, _ in notes):
            sql = "UPDATE chainsched_schema SET marks = marks + 1 WHERE marks = ?"
            self.run(sql, batch.marks, required=1)
            batch.news.append("control")
        # One that was found missing is only inserted, so that another's insert is a conflict.
        if deleted := [key for key in notes if self._read.get(key, "") is not None]:
            batch.rows["notes deleted"] = deleted
        if kept := [(*key, codec.to_json(it)) for key, it in notes.items() if it is not None]:
            batch.rows["notes inserted"] = kept
        for key, text in sorted(self._read.items()) if not batch.is_empty else ():
            if text is not None:
                sql = "UPDATE chainsched_notes SET value = value WHERE scope = ? AND key = ?"
                self.run(f"{sql} AND value = ?", *key, text, required=1)

    @once
    def _members(self) -> dict[str, str]:
        return dict(self.db.query("SELECT id, data FROM chainsched_members"))

    @once
    def _time(self) -> float:
        return self.db.time()

    def time(self) -> float:
        return self._time

    def members(self) -> list[Member]:
        members = []
        for id, data in sorted(self._members.items()):
            try:
                members.append(codec.member_from(data))
            except codec.UNREADABLE:  # as one whose lease has lapsed; if it lives, it writes again
                members.append(Member(id, "an unknown host", 0, None, 0, 0, 0))
        return members

    def is_connected(self, member: str) -> bool:
        return self.db.is_connected(member)

    def save_member(self, member: Member) -> None:
        data = codec.member_data(member)
        if member.id in self._members:
            sql = "UPDATE chainsched_members SET data = ? WHERE id = ?"
            self.run(sql, data, member.id, required=1)
        else:
            self.run("INSERT INTO chainsched_members VALUES (?, ?)", member.id, data)
        self._members[member.id] = data

    def delete_member(self, id: str) -> None:
        if (data := self._members.pop(id, None)) is not None:  # unless it has just renewed
            sql = "DELETE FROM chainsched_members WHERE id = ? AND data = ?"
            self.run(sql, id, data, required=1)
            self.batch.news.append("control")


def _readable(pairs: Iterable[Row]) -> dict[str, Any]:
    values = {}
    for key, text in pairs:
        try:
            values[key] = json.loads(text)
        except ValueError:
            continue
    return values
