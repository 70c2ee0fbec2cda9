"""Queries and exchanges as messages, each a transaction that sets what it needs for itself."""

import json
import os
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.sql import quote

from chainsched.stores.base import Conflict, Held, NoMember, StoreError, Unwritable
from chainsched.stores.sql import schema
from chainsched.stores.sql.changes import CHANGES
from chainsched.stores.sql.dialects.postgres.functions import CHANNEL, COUNTS, SUBQUEUE, VERSION
from chainsched.stores.sql.server.links import Answers, Links, Refused
from chainsched.stores.sql.server.session import (
    CONFLICT,
    LOCK_WAIT,
    NO_MEMBER,
    Channel,
    ServerSession,
)
from chainsched.stores.sql.session import Batch, Request, Row, Statement, Survey, Windows

ROWS_AT_ONCE = 100

Changes = dict[str, list[Row]]

_BEGIN = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"
_OPENING = 2
"""The statements with which each message begins."""
_KINDS: dict[str, type[StoreError]] = {
    **dict.fromkeys((CONFLICT, "40001", "40P01", "23505"), Conflict),
    "55P03": Held,
    **dict.fromkeys(("22", "23", "54", "P0001"), Unwritable),
    NO_MEMBER: NoMember,
}
_to_json = json.JSONEncoder(
    ensure_ascii=False,
    separators=(",", ":"),
    check_circular=False,
    default=lambda data: f"\\x{data.hex()}",
).encode


_quoted = lru_cache(maxsize=256)(quote)


def bound(sql: str, args: Sequence[Any]) -> str:
    """Return the statement with its arguments, so that several can travel in one message."""
    if not args:
        return sql
    first, *parts = sql.split("?")
    return first + "".join([_literal(arg) + part for arg, part in zip(args, parts, strict=True)])


def _literal(value: Any) -> str:
    if value is None or type(value) is int:
        return "NULL" if value is None else f" {value}"
    try:
        return _quoted(value) if type(value) is str and len(value) < 100 else quote(value)
    except (psycopg.Error, UnicodeError) as error:
        raise Unwritable(f"a value cannot be stored: {error}") from None


def _json_literal(value: Any) -> str:
    """JSON can write a dollar sign in another way, so nothing in it can end the quotation."""
    return "$j$" + _to_json(value).replace("$", "\\u0024") + "$j$"


class PostgresChannel(Channel):
    def __init__(
        self, links: Links, namespace: str, flush: bool, describe: Callable[[object], str]
    ) -> None:
        super().__init__(links, describe)
        first = f"{quote(namespace)},{len(schema.MIGRATIONS)}"
        self.namespace, self.flush = namespace, flush
        self.opening = f"SELECT {namespace}.chainsched_open_{VERSION}({first}"
        self.token = os.urandom(8).hex()
        """Marks this store's own notifications."""


class PostgresSession(ServerSession):
    position, joining = "strpos", "string_agg"
    # Probes of an index. Given a join, the server may compare each branch with every other.
    descendants = (
        "= ANY(ARRAY(WITH RECURSIVE found(id) AS (SELECT id FROM chainsched_work WHERE parent {} "
        "UNION ALL SELECT unnest(ARRAY(SELECT id FROM chainsched_work "
        "WHERE parent IN (found.id, -found.id) ORDER BY parent)) FROM found) SELECT id FROM found))"
    )
    _channel: PostgresChannel
    _MOMENT = (
        b"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; "
        b"SET LOCAL idle_in_transaction_session_timeout = 30000",
        b"ROLLBACK",
    )

    def _ask(self, statements: Sequence[Statement]) -> Answers:
        return self._send([bound(it.sql, it.args) for it in statements])

    def among(self, values: Collection[Any]) -> tuple[str, Any]:
        return "= ANY(?)", list(values)

    def picking(self, table: str, column: str, where: Statement, until: float) -> Statement:
        first = f"SELECT id FROM {table} WHERE {where.sql} FOR UPDATE SKIP LOCKED"
        sql = f"UPDATE {table} SET {column} = ? WHERE id = ANY(ARRAY({first})) RETURNING id"
        return Statement(sql, (until, *where.args))

    def awaiting(self, ids: Collection[int]) -> list[Statement]:
        rows = "SELECT id FROM chainsched_work WHERE id = ANY(?) AND awaited IS NULL "
        rows += "FOR UPDATE SKIP LOCKED"
        sql = f"UPDATE chainsched_work SET awaited = 1 WHERE id = ANY(ARRAY({rows}))"
        return [Statement("SET LOCAL synchronous_commit = off"), Statement(sql, (list(ids),))]

    def time(self) -> float:
        return float(self.query("SELECT date_part('epoch', clock_timestamp())")[0][0])

    def is_connected(self, member: str) -> bool:
        sql = "SELECT 1 FROM pg_stat_activity WHERE application_name = ?"
        return bool(self.query(sql, (application_name(member),)))

    def _survey(self, windows: Windows) -> Survey:
        return _take_survey(self.query(_exchanging({}, windows)))

    def _carry_out(self, batch: Batch) -> tuple[list[Row], Survey | None]:
        channel = self._channel
        conditions = map(_literal, (self._member, batch.marks, *(self._receipt or (None, 0))))
        *_, rows = self._send(
            self._statements(batch, channel.token),
            f"{LOCK_WAIT * 1000:.0f},{','.join(conditions)},{channel.flush}",
        )
        return rows, None if self._member is None else _take_survey(rows)

    def _is_past_receipt(self, error: Refused) -> bool:
        return error.number >= _OPENING or error.code[:2] in ("CS", "40")

    def _kind(self, code: str) -> type[StoreError]:
        return _KINDS.get(code) or _KINDS.get(code[:2], StoreError)

    def _statements(self, batch: Batch, token: str) -> list[str]:
        texts = []
        for sql, args, required in batch.statements:
            if required:
                check = f"SELECT chainsched_require_{VERSION}(count(*) >= {required}) FROM changed"
                sql = f"WITH changed AS ({sql} RETURNING 1) {check}"
            texts.append(bound(sql, args))
        for news in dict.fromkeys(batch.news):
            texts.append(f"NOTIFY {CHANNEL}, '{token} {news}'")
        *parts, last = _parts(batch.rows)
        texts += map(_exchanging, parts)
        member = batch.member
        windows = None if member is None else batch.windows
        return [*texts, _exchanging(last, windows, member, batch.requests, batch.free)]

    def _send(self, statements: list[str], terms: str | None = None) -> list[list[Row]]:
        """`terms` are the last arguments of the function that opens the message."""
        channel = self._channel
        begin = "SELECT" if self._kept else _BEGIN
        opening = f"{begin};{channel.opening},{terms or int(900 * self._patience)})"
        try:
            message = ";".join([opening, *statements]).encode()
        except UnicodeError as error:
            raise Unwritable(f"a value cannot be stored: {error}") from None
        return self._transmit(message, len(message))[_OPENING:]


def _take_survey(rows: list[Row]) -> Survey:
    """Take its rows off the end of the list."""
    heads: list[Row] = []
    holders: list[Row] = []
    while (row := rows.pop())[0] != COUNTS:
        if row[0] == SUBQUEUE:
            heads.append((row[3], row[1], row[2]))
        else:
            holders.append((row[3], row[1], row[2], row[4] and float(row[4])))
    return Survey(row[1], row[2], heads[::-1], holders)


def application_name(member: str) -> str:
    """The server cuts it short, and a member's id ends in what is most its own."""
    return f"chainsched {member.encode('ascii', 'replace').decode()[-50:]}"


def _exchanging(
    changes: Changes,
    windows: Windows | None = None,
    member: str | None = None,
    requests: Sequence[Request] = (),
    free: Sequence[int] = (),
) -> str:
    resources = sorted({need[0] for request in requests for need in request.needs})
    return (
        f"SELECT * FROM chainsched_exchange_{VERSION}({_json_literal(changes)},"
        f"{_json_literal(windows)},{_literal(member)},{_json_literal(requests)},"
        f"'{{{','.join(map(str, free))}}}',"
        f"{_literal(resources or '{}')})"
    )


def _parts(changes: Changes) -> list[Changes]:
    """Return the rows in order, and so few at once that the largest stay within limits."""
    if sum(map(len, changes.values())) <= 2 * ROWS_AT_ONCE:
        return [changes]
    return [
        {name: changes[name][start : start + ROWS_AT_ONCE]}
        for name in CHANGES
        for start in range(0, len(changes.get(name, ())), ROWS_AT_ONCE)
    ]
