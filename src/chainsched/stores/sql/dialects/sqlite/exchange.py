"""Carrying out a batch, statement by statement, under SQLite's one write lock."""

from collections.abc import Sequence
from typing import Any, Protocol

from chainsched.model.queues import FIRST_WINDOW, KEY, digests
from chainsched.stores.base import Conflict, NoMember
from chainsched.stores.sql import schema
from chainsched.stores.sql.changes import CHANGES
from chainsched.stores.sql.session import (
    HEAD,
    HOLDERS,
    HOLDERS_OF_KEY,
    Batch,
    Request,
    Row,
    Survey,
    Windows,
)

_CHANGES = {
    name: (change.sql("", "?{place}"), change.is_checked) for name, change in CHANGES.items()
}
_STATE = (
    "SELECT version, ?1 IS NULL OR EXISTS (SELECT 1 FROM chainsched_members WHERE id = ?1) "
    "FROM chainsched_schema"
)
_READY = (
    "SELECT rank, id, version, queue, payload, data FROM chainsched_work "
    "WHERE status = 'ready' AND line = ? "
    "AND (rank, id) >= (?, ?) AND (rank, id) < (?, ?) AND id + 0 <= ? ORDER BY rank, id LIMIT ?"
)
_CLAIM = (
    "UPDATE chainsched_work SET status = 'running', line = NULL, owner = ?, claim = ?, "
    "version = version + 1 WHERE id = ?"
)
_HELD = "SELECT count(*), max(exclusive) FROM chainsched_holds WHERE resource = ?"
_EXPIRE = "DELETE FROM chainsched_holds WHERE resource = ? AND expires + 0 <= ?"


class Statements(Protocol):
    def query(self, sql: str, args: Sequence[Any] = ()) -> list[Row]: ...
    def change(self, sql: str, rows: Sequence[Sequence[Any]]) -> int: ...


def survey(db: Statements, windows: Windows) -> Survey:
    [(revision, marks, is_held)] = db.query(
        "SELECT revision, marks, EXISTS (SELECT 1 FROM chainsched_holds) FROM chainsched_schema"
    )
    heads: list[Row] = []
    holders, after = db.query(HOLDERS) if is_held else [], ""
    while found := db.query(HEAD, (after,)):
        line, is_keyed, _ = found[0][0].partition(f"\n{KEY}")
        after = f"{line}\n$" if is_keyed else line
        heads += (
            found := _window(db, line, *windows.get(line, FIRST_WINDOW)) if is_keyed else found
        )
        if is_keyed and is_held:
            for digest in digests("".join(row[0][len(line) + 1 :] for row in found)):
                holders += db.query(HOLDERS_OF_KEY, (digest, digest))
    return Survey(revision, marks, heads, holders)


def _window(db: Statements, line: str, after: str, size: int) -> list[Row]:
    heads: list[Row] = []
    for start, end in ((after, "$"), ("", after)):
        last = f"{line}\n{start}"
        while len(heads) < size and (found := db.query(HEAD, (last,))):
            if (last := found[0][0]) > f"{line}\n{end}":
                break
            heads += found
    return heads


def carry_out(db: Statements, batch: Batch, name: str) -> list[Row]:
    [(version, is_member)] = db.query(_STATE, (batch.member,))
    schema.check_unchanged(version, name)
    if not is_member:
        raise NoMember(f"{name}: {batch.member} is no member")
    for sql, args, required in batch.statements:
        if max(db.change(sql, [args]), 0) < required:
            raise Conflict(f"{name}: a row has changed")
    for change, (sql, is_checked) in _CHANGES.items() if batch.rows else ():
        if (rows := batch.rows.get(change)) and db.change(sql, rows) < len(rows) and is_checked:
            raise Conflict(f"{name}: a record has changed")
    claimed, free = [], list(batch.free)
    for number, request in enumerate(batch.requests):
        if taken := _claim(db, request, min(request.count_, free[request.lane]), batch.member):
            free[request.lane] -= len(taken)
            claimed += [(number, id, version + 1, *rest) for _, id, version, *rest in taken]
    return claimed


def _claim(db: Statements, request: Request, count: int, owner: str | None) -> list[Row]:
    for resource, most, _, now in request.needs if count else ():
        if now is not None:
            db.change(_EXPIRE, [(resource, now)])
        [(holders, is_exclusive)] = db.query(_HELD, (resource,))
        count = 0 if is_exclusive else min(count, most - holders)
    if count <= 0:
        return []
    found = (
        row for line in request.lines for row in db.query(_READY, (line, *request.bounds, count))
    )
    taken = sorted(found, key=lambda row: row[:2])[:count]
    db.change(_CLAIM, [(owner, request.claim, row[1]) for row in taken])
    if holds := [(it[0], row[1], it[2]) for it in request.needs for row in taken]:
        db.change("INSERT INTO chainsched_holds VALUES (?, ?, ?, NULL)", holds)
    return taken
