"""Queries and exchanges as messages, each a transaction that sets what it needs for itself."""

import json
import os
import time
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.sql import quote

from chainsched.stores.base import Conflict, Held, InDoubt, NoMember, StoreError, Unwritable
from chainsched.stores.sql import schema
from chainsched.stores.sql.changes import CHANGES
from chainsched.stores.sql.dialects.postgres import functions
from chainsched.stores.sql.dialects.postgres.functions import CHANNEL, COUNTS, SUBQUEUE, VERSION
from chainsched.stores.sql.dialects.postgres.link import Broken, Refused
from chainsched.stores.sql.dialects.postgres.links import Links
from chainsched.stores.sql.session import Batch, Request, Row, Statement, Survey, Windows

LOCK_WAIT = 100
"""Milliseconds. A row that is locked for longer is in an application's open transaction."""
ROWS_AT_ONCE = 100
MAY_BE_DONE = "the call may have taken effect"
BYTES_A_SECOND = 1_000_000
"""What a large message adds to the time that it is given."""

Changes = dict[str, list[Row]]

_BEGIN = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"
_OPENING = 2
"""The statements with which each message begins."""
_KINDS: dict[str, type[StoreError]] = {
    **dict.fromkeys((functions.CONFLICT, "40001", "40P01", "23505"), Conflict),
    "55P03": Held,
    **dict.fromkeys(("22", "23", "54", "P0001"), Unwritable),
    functions.NO_MEMBER: NoMember,
}
_IS_HELD = (
    "; a transaction that is still open has changed the same entry, order or run, "
    "and if it is your own, pass its connection="
)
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


class Channel:
    """The way to one schema, and what is remembered between the sessions that use it."""

    def __init__(
        self, links: Links, namespace: str, flush: bool, describe: Callable[[object], str]
    ) -> None:
        self.links, self.flush, self.describe = links, flush, describe
        first = f"{quote(namespace)},{len(schema.MIGRATIONS)}"
        self.namespace = namespace
        self.opening = f"SELECT {namespace}.chainsched_open_{VERSION}({first}"
        self.token = os.urandom(8).hex()
        """Marks this store's own notifications."""
        self.surveys: dict[str, Survey] = {}
        self.receipts: list[tuple[str, int]] = []
        """Senders that are free, each with the number of its last message."""


class PostgresSession:
    position, joining = "strpos", "string_agg"

    def __init__(self, channel: Channel, patience: float, member: str | None) -> None:
        self._channel, self._patience, self._member = channel, patience, member
        self._receipt: tuple[str, int] | None = None
        self._token = channel.token
        self._is_in_doubt = False
        self.has_repeated = False
        """Whether a message may have arrived without an answer to it."""

    def query(self, sql: str, args: Sequence[Any] = ()) -> list[Row]:
        return self.queries([Statement(sql, args)])[0]

    def queries(self, statements: Sequence[Statement]) -> list[list[Row]]:
        try:
            return self._send([bound(it.sql, it.args) for it in statements])
        except (Broken, Refused) as error:
            raise self._failure(error) from None

    def change(self, sql: str, args: Sequence[Any]) -> list[Row]:
        """For a statement that does no harm if it is repeated."""
        deadline, was_sent = time.monotonic() + self._patience, False
        while True:
            try:
                return self._send([bound(sql, args)])[0]
            except Refused as error:
                raise self._failure(error) from None
            except Broken as error:
                if not (was_sent := was_sent or error.was_sent):
                    raise self._failure(error) from None
                if time.monotonic() > deadline:
                    raise InDoubt(f"{self._channel.describe(error)}; {MAY_BE_DONE}") from None
            time.sleep(0.1)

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

    def survey(self, windows: Windows) -> Survey:
        known = self._channel.surveys.get(self._member or "")
        return known or self._keep_survey(self.query(_exchanging({}, windows)))

    def _keep_survey(self, rows: list[Row]) -> Survey:
        """Take the rows of a survey off the end of the list."""
        heads: list[Row] = []
        holders: list[Row] = []
        while (row := rows.pop())[0] != COUNTS:
            if row[0] == SUBQUEUE:
                heads.append((row[3], row[1], row[2]))
            else:
                holders.append((row[3], row[1], row[2], row[4] and float(row[4])))
        survey = Survey(row[1], row[2], heads[::-1], holders)
        if self._member is not None:
            self._channel.surveys[self._member] = survey
        return survey

    def exchange(self, batch: Batch) -> list[Row] | None:
        channel, member = self._channel, self._member
        if not batch.is_empty:
            self._receipt = self._receipt or self._next_receipt()
        elif member is None:
            return []
        channel.surveys.pop(member or "", None)
        conditions = (member, batch.marks, *(self._receipt or (None, 0)))
        try:
            *_, rows = self._send(
                self._statements(batch),
                f"{LOCK_WAIT},{','.join(map(_literal, conditions))},{channel.flush}",
            )
        except (Broken, Refused) as error:
            self._after(error)
            return None
        self._free_receipt()
        if member is not None:
            self._keep_survey(rows)
        return rows

    def _after(self, error: Broken | Refused) -> None:
        """Return if the exchange turns out to be done, or else raise."""
        if isinstance(error, Refused) and error.code == functions.REPEATED:
            return
        # Once the receipt is through, no earlier copy of the message can have been carried out.
        is_answer = isinstance(error, Refused) and (
            error.number >= _OPENING or error.code[:2] in ("CS", "40")
        )
        if self._is_in_doubt and not is_answer:
            raise InDoubt(f"{self._channel.describe(error)}; {MAY_BE_DONE}")
        if not self._is_in_doubt:
            self._free_receipt()
        raise self._failure(error) from None

    def _next_receipt(self) -> tuple[str, int]:
        try:
            sender, number = self._channel.receipts.pop()
        except IndexError:
            sender, number = os.urandom(8).hex(), 0
        return sender, number + 1

    def _free_receipt(self) -> None:
        if self._receipt:
            self._channel.receipts.append(self._receipt)

    def _statements(self, batch: Batch) -> list[str]:
        texts = []
        for sql, args, is_required in batch.statements:
            if is_required:
                check = f"SELECT chainsched_require_{VERSION}(count(*) > 0) FROM changed"
                sql = f"WITH changed AS ({sql} RETURNING 1) {check}"
            texts.append(bound(sql, args))
        for news in dict.fromkeys(batch.news):
            texts.append(f"NOTIFY {CHANNEL}, '{self._token} {news}'")
        *parts, last = _parts(batch.rows)
        texts += map(_exchanging, parts)
        member = batch.member
        windows = None if member is None else batch.windows
        return [*texts, _exchanging(last, windows, member, batch.requests, batch.free)]

    def _send(self, statements: list[str], terms: str | None = None) -> list[list[Row]]:
        """Each message may be sent twice, which mends a connection that broke while it was idle.

        `terms` are the last arguments of the function that opens it.
        """
        channel = self._channel
        opening = f"{_BEGIN};{channel.opening},{terms or int(900 * self._patience)})"
        try:
            message = ";".join([opening, *statements]).encode()
        except UnicodeError as error:
            raise Unwritable(f"a value cannot be stored: {error}") from None
        patience = self._patience + len(message) / BYTES_A_SECOND
        deadline, is_repeat = time.monotonic() + patience, False
        while True:
            try:
                return channel.links.send(message, patience, self._member)[_OPENING:]
            except Broken as error:
                self.has_repeated |= error.was_sent
                self._is_in_doubt |= error.was_sent and self._receipt is not None
                if not error.was_sent or is_repeat or time.monotonic() > deadline:
                    error.was_sent |= is_repeat
                    raise
                is_repeat = True

    def _failure(self, error: Exception) -> StoreError:
        code, describe = getattr(error, "code", ""), self._channel.describe
        if code == functions.NEWER:
            schema.is_current(int(str(error)), describe(None))
        kind = _KINDS.get(code) or _KINDS.get(code[:2], StoreError)
        return kind(describe(error) + _IS_HELD * (kind is Held))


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
