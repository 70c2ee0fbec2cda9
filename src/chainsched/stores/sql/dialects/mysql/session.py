"""Queries and exchanges on MySQL."""

import time
from collections.abc import Collection, Sequence
from hashlib import sha256
from typing import Any

from chainsched.model.queues import FIRST_WINDOW
from chainsched.stores.base import Conflict, Held, InDoubt, NoMember, StoreError, Unwritable
from chainsched.stores.sql import schema
from chainsched.stores.sql.changes import CHANGES
from chainsched.stores.sql.dialects.mysql import script
from chainsched.stores.sql.dialects.mysql.layout import VERSION
from chainsched.stores.sql.dialects.mysql.links import TOO_LARGE, is_refusal
from chainsched.stores.sql.dialects.mysql.procedures import (
    COMMITTING,
    DUPLICATE,
    EACH_NAME,
    EXCHANGE,
    PICK,
)
from chainsched.stores.sql.dialects.mysql.wording import (
    END,
    FOUND,
    NOW,
    SPLIT,
    bound,
    encoded,
    literal,
)
from chainsched.stores.sql.history import LAST_STEPS
from chainsched.stores.sql.queries import FIRST_WAKES
from chainsched.stores.sql.server.links import Answers, Broken, Refused
from chainsched.stores.sql.server.session import (
    CONFLICT,
    LOCK_WAIT,
    MAY_BE_DONE,
    NO_MEMBER,
    Channel,
    ServerSession,
)
from chainsched.stores.sql.session import DESCENDANTS, Batch, Row, Statement, Survey, Windows


class Duplicate(Conflict):
    """A row with that id or key has been committed."""


LEAST_PATIENCE = 2.5
"""The server takes up to two seconds to say that a row or a table is locked."""
_EXCHANGING = f"CALL {EXCHANGE}".encode()
_INSERT_WORK = (
    CHANGES["work inserted"].sql(f"chainsched_schema WHERE version = {VERSION}", "?")
    + "; SELECT row_count()"
)
_KINDS: dict[str, type[StoreError]] = {
    **dict.fromkeys((CONFLICT, "1020", "1213"), Conflict),
    str(DUPLICATE): Duplicate,
    **dict.fromkeys(("1205", "3572"), Held),
    # A value does not fit its column, or a constraint or a trigger refuses it.
    **dict.fromkeys((TOO_LARGE, "1048", "1264", "1366", "1406", "3819", "4025"), Unwritable),
    "45000": Unwritable,
    NO_MEMBER: NoMember,
}
_BY_NAME = {
    FIRST_WAKES: "SELECT waking_name, wake INTO @chainsched_found, @chainsched_time "
    "FROM chainsched_entries FORCE INDEX (waking) "
    f"WHERE waking_name > {FOUND} ORDER BY waking_name, wake LIMIT 1",
    LAST_STEPS: "SELECT name, ended INTO @chainsched_found, @chainsched_time "
    "FROM chainsched_steps FORCE INDEX (name) "
    f"WHERE name < coalesce(nullif({FOUND}, ''), x'ff') AND ended < ? "
    "ORDER BY name DESC, ended DESC LIMIT 1",
}
"""In place of the recursions: what finds the name that follows the last, and its time."""


def lock_name(member: str) -> str:
    """That of a lock which a member holds for as long as it is connected."""
    return f"chainsched {sha256(ascii(member).encode()).hexdigest()[:40]}"


class MySQLSession(ServerSession):
    position, joining, descendants = "instr", "group_concat", DESCENDANTS
    _is_borrowed = False
    _MOMENT = (
        [b"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION READ ONLY"],
        [b"ROLLBACK"],
    )

    def __init__(self, channel: Channel, patience: float, member: str | None) -> None:
        super().__init__(channel, max(patience, LEAST_PATIENCE), member)

    def _ask(self, statements: Sequence[Statement]) -> Answers:
        if not statements:
            return []
        return self._send([";".join(map(text_of, statements))]) or [[]]

    def _send(self, packets: list[str]) -> Answers:
        message = [*map(encoded, packets)]
        return self._transmit(message, sum(map(len, message)))

    def insert_work(self, row: Row) -> bool:
        """Return whether the row, which ends in its id, is there by this call."""
        deadline = time.monotonic() + self._patience
        while True:
            try:
                [(is_inserted,)] = self.change(_INSERT_WORK, row)
            except Duplicate:
                return self.is_own_copy(row[-1])
            except Conflict as conflict:  # perhaps with its own first copy, which is yet to commit
                if time.monotonic() < deadline:
                    continue
                if self.has_repeated:
                    raise InDoubt(f"{conflict}; {MAY_BE_DONE}") from None
                raise
            if is_inserted or self.is_own_copy(row[-1]):
                return True
            [(version,)] = self.query("SELECT version FROM chainsched_schema")
            schema.check_unchanged(version, self._channel.describe(None))

    def among(self, values: Collection[Any]) -> tuple[str, Any]:
        return "IN ?", list(values)

    def picking(self, table: str, column: str, where: Statement, until: float) -> Statement:
        parts = script.picking(table, column, bound(where.sql, where.args), until)
        return Statement(f"CALL {PICK}(?, ?, ?)", parts)

    def awaiting(self, ids: Collection[int]) -> list[Statement]:
        return []

    def time(self) -> float:
        return float(self.query(f"SELECT {NOW}")[0][0])

    def is_connected(self, member: str) -> bool:
        return self.query("SELECT is_free_lock(?)", (lock_name(member),)) == [(0,)]

    def _survey(self, windows: Windows) -> Survey:
        try:
            return _survey_from(self._run(script.Script(), (None,) * 4, windows)[1])
        except (Broken, Refused) as error:
            raise self._failure(error) from None

    def _carry_out(self, batch: Batch) -> tuple[list[Row], Survey | None]:
        member, statements = self._member, script.script_of(batch)
        conditions = (member, batch.marks, *(self._receipt or (None, None)))
        deadline = time.monotonic() + LOCK_WAIT
        while True:
            try:
                rows, survey = self._run(statements, conditions, batch.windows if member else None)
                return rows, _survey_from(survey) if member else None
            except Refused as error:
                if self._kind(error.code) is not Held or time.monotonic() > deadline:
                    raise
            time.sleep(LOCK_WAIT / 20)

    def _run(
        self, statements: script.Script, conditions: Sequence[Any], windows: Windows | None
    ) -> tuple[list[Row], str]:
        ahead, text = statements.in_parts()
        packets = [f"SET @chainsched_{n} = {self._quoted(it)}" for n, it in enumerate(ahead)]
        arguments = (
            self._quoted(text),
            str(self._is_borrowed),
            *map(literal, conditions),
            "NULL" if windows is None else self._quoted(_windows_text(windows)),
        )
        *claimed, [(code, answer, stage)] = self._send(
            [*packets, f"CALL {EXCHANGE}({','.join(arguments)})"]
        )
        if code is None:
            return [row for rows in claimed for row in rows], answer
        raise Refused(code, answer, stage)

    def _send_once(self, message: Any, patience: float) -> Answers:
        answers = super()._send_once(message, patience)
        if message[-1].startswith(_EXCHANGING):
            [(code, answer, stage)] = answers[-1]
            if code and (stage == COMMITTING or (code.isdigit() and not is_refusal(int(code)))):
                raise Broken(answer, was_sent=True)
        return answers

    def _quoted(self, text: str) -> str:
        return "_binary'" + text.replace("'", "''") + "'"

    def _is_past_receipt(self, error: Refused) -> bool:
        return error.number > 0

    def _kind(self, code: str) -> type[StoreError]:
        return _KINDS.get(code, StoreError)


def text_of(statement: Statement) -> str:
    sql, args, _ = statement
    if sql in _BY_NAME:
        return bound(f"CALL {EACH_NAME}(?)", [bound(_BY_NAME[sql], args)])
    return bound(sql, args)


def _windows_text(windows: Windows) -> str:
    own = (f"{FOUND}{line}{FOUND}{after}{SPLIT}{size}" for line, (after, size) in windows.items())
    return SPLIT.join(map(str, FIRST_WINDOW)) + "".join(own)


def _survey_from(text: str) -> Survey:
    (revision, marks), *rows = (row.split(SPLIT) for row in text.split(END))
    heads = [(it[0], int(it[1]), int(it[2])) for it in rows if len(it) == 3]
    holders = [
        (it[0], int(it[1]), int(it[2]), float(it[3]) if it[3] else None)
        for it in rows
        if len(it) == 4
    ]
    return Survey(int(revision), int(marks), heads, holders)
