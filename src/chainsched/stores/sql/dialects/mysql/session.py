"""Queries and exchanges on MySQL, on our own connections or on the application's."""

import time
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from hashlib import sha256
from typing import Any

from chainsched.model.queues import FIRST_WINDOW
from chainsched.stores import base
from chainsched.stores.base import Conflict, Held, NoMember, StoreError, Unwritable
from chainsched.stores.borrowed import Borrowed
from chainsched.stores.sql.dialects.mysql import script
from chainsched.stores.sql.dialects.mysql.links import TOO_LARGE, as_text, is_refusal
from chainsched.stores.sql.dialects.mysql.procedures import (
    DUPLICATE,
    EACH_NAME,
    EXCHANGE,
    PICK,
    QUERY,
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
    NO_MEMBER,
    Channel,
    ServerSession,
)
from chainsched.stores.sql.session import Batch, Row, Statement, Survey, Windows

LEAST_PATIENCE = 2.5
"""The server takes up to two seconds to say that a row or a table is locked."""
_KINDS: dict[str, type[StoreError]] = {
    **dict.fromkeys((CONFLICT, str(DUPLICATE), "1020", "1213"), Conflict),
    **dict.fromkeys(("1205", "3572"), Held),
    # A value does not fit its column, or a constraint or a trigger refuses it.
    **dict.fromkeys((TOO_LARGE, "1048", "1264", "1366", "1406", "3819", "4025"), Unwritable),
    "45000": Unwritable,
    NO_MEMBER: NoMember,
}
_BY_NAME = {
    FIRST_WAKES: (
        "chainsched_entries",
        "waking_name",
        f"SELECT {FOUND}, min(wake) FROM chainsched_entries WHERE waking_name = {FOUND}",
    ),
    LAST_STEPS: (
        "chainsched_steps",
        "name",
        f"SELECT max(ended), {FOUND} FROM chainsched_steps WHERE name = {FOUND} AND ended < ?",
    ),
}
"""For the recursions over names: the table, its column of them, and what is asked of each."""


def lock_name(member: str) -> str:
    """That of a lock which a member holds for as long as it is connected."""
    return f"chainsched {sha256(ascii(member).encode()).hexdigest()[:40]}"


class MySQLSession(ServerSession):
    position, joining = "instr", "group_concat"
    _MOMENT = (
        [b"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION READ ONLY"],
        [b"ROLLBACK"],
    )

    def __init__(self, channel: Channel, patience: float, member: str | None) -> None:
        super().__init__(channel, max(patience, LEAST_PATIENCE), member)

    def _ask(self, statements: Sequence[Statement]) -> Answers:
        if not statements:
            return []
        return self._send([";".join(map(_text_of, statements))]) or [[]]

    def _send(self, packets: list[str]) -> Answers:
        message = [*map(encoded, packets)]
        return self._transmit(message, sum(map(len, message)))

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
            str(isinstance(self, BorrowedSession)),
            *map(literal, conditions),
            "NULL" if windows is None else self._quoted(_windows_text(windows)),
        )
        *claimed, [(code, answer, is_through)] = self._send(
            [*packets, f"CALL {EXCHANGE}({','.join(arguments)})"]
        )
        if code is None:
            return [row for rows in claimed for row in rows], answer
        if code.isdigit() and len(code) < 5 and not is_refusal(int(code)):
            raise Broken(answer, was_sent=True)
        raise Refused(code, answer, is_through)

    def _quoted(self, text: str) -> str:
        return "_binary'" + text.replace("'", "''") + "'"

    def _is_past_receipt(self, error: Refused) -> bool:
        return error.number > 0

    def _kind(self, code: str) -> type[StoreError]:
        return _KINDS.get(code, StoreError)


class BorrowedSession(MySQLSession):
    """Within the application's transaction, whatever its character set and its SQL mode."""

    def __init__(self, channel: Channel, theirs: Borrowed, sees_latest: bool) -> None:
        """A transaction's snapshot may be old. To see past it is to lock what is read."""
        super().__init__(channel, base.PATIENCE, None)
        self._theirs, self._ending = theirs, " LOCK IN SHARE MODE" * sees_latest

    def _ask(self, statements: Sequence[Statement]) -> Answers:
        answers = []
        for text in map(_text_of, statements):
            call = f"CALL {QUERY}({self._quoted(text + self._ending)})"
            answers += self._send([text if text.startswith("CALL") else call])
        return answers

    def _send(self, packets: list[str]) -> Answers:
        return [[as_text(self._theirs.execute(it)[0]) for it in packets][-1]]

    def at_one_moment(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _next_receipt(self) -> None:  # type: ignore[override]
        return None

    def _quoted(self, text: str) -> str:
        return f"x'{encoded(text).hex()}'"


def _text_of(statement: Statement) -> str:
    sql, args, _ = statement
    if sql in _BY_NAME:
        table, column, question = _BY_NAME[sql]
        following = (
            f"SELECT min({column}) INTO @chainsched_found FROM {table} WHERE {column} > {FOUND}"
        )
        return bound(f"CALL {EACH_NAME}(?, ?)", (following, bound(question, args)))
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
