"""Queries and exchanges as messages, each a transaction that sets what it needs for itself."""

import json
import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.sql import quote

from chainsched.stores.base import Conflict, Held, InDoubt, NoMember, StoreError, Unwritable
from chainsched.stores.sql import schema
from chainsched.stores.sql.changes import CHANGES
from chainsched.stores.sql.dialects.postgres import functions
from chainsched.stores.sql.dialects.postgres.functions import CHANNEL, VERSION
from chainsched.stores.sql.dialects.postgres.link import Broken, Refused
from chainsched.stores.sql.dialects.postgres.links import Links
from chainsched.stores.sql.session import Batch, Row, Statement, Survey

LOCK_WAIT = 100
"""Milliseconds. A row that is locked for longer is in an application's open transaction."""
ROWS_AT_ONCE = 100
MAY_BE_DONE = "the call may have taken effect"
BYTES_A_SECOND = 1_000_000
"""What a large message adds to the time that it is given."""

# Queues swing between empty and huge, so a plan that is made from statistics goes stale.
_SETTINGS = (
    "enable_seqscan = off",
    "enable_bitmapscan = off",
    "enable_hashjoin = off",
    "enable_mergejoin = off",
    "plan_cache_mode = force_generic_plan",
    "jit = off",
)
_KINDS: dict[str, type[StoreError]] = {
    **dict.fromkeys((functions.CONFLICT, "40P01", "23505"), Conflict),
    "55P03": Held,
    **dict.fromkeys(("22", "23", "54", "P0001"), Unwritable),
    functions.NO_MEMBER: NoMember,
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
    return first + "".join(_literal(arg) + part for arg, part in zip(args, parts, strict=True))


def _literal(value: Any) -> str:
    if value is None or type(value) is int:
        return "NULL" if value is None else f" {value}"
    try:
        return _quoted(value) if type(value) is str and len(value) < 100 else quote(value)
    except (psycopg.Error, UnicodeError) as error:
        raise Unwritable(f"a value cannot be stored: {error}") from None


class Channel:
    """The way to one schema, and what is remembered between the sessions that use it."""

    def __init__(
        self, links: Links, namespace: str, flush: bool, describe: Callable[[object], str]
    ) -> None:
        self.links, self.flush, self.describe = links, flush, describe
        settings = (f"search_path = {namespace}", *_SETTINGS)
        self.opening = ["SET TRANSACTION ISOLATION LEVEL READ COMMITTED"]
        self.opening += [f"SET LOCAL {setting}" for setting in settings]
        self.token = os.urandom(8).hex()
        """Marks this store's own notifications."""
        self.surveys: dict[str, Survey] = {}
        self.receipts: list[tuple[str, int]] = []
        """Senders that are free, each with the number of its last message."""


class PostgresSession:
    position = "strpos"

    def __init__(self, channel: Channel, patience: float, member: str | None) -> None:
        self._channel, self._patience, self._member = channel, patience, member
        self._receipt: tuple[str, int] | None = None
        self._is_in_doubt = False

    def query(self, sql: str, args: Sequence[Any] = ()) -> list[Row]:
        return self.queries([Statement(sql, args)])[0]

    def queries(self, statements: Sequence[Statement]) -> list[list[Row]]:
        try:
            return self._send([bound(it.sql, it.args) for it in statements], 0.9 * self._patience)
        except (Broken, Refused) as error:
            raise self._failure(error) from None

    def change(self, sql: str, args: Sequence[Any]) -> list[Row]:
        """For a statement that does no harm if it is repeated."""
        deadline, was_sent = time.monotonic() + self._patience, False
        while True:
            try:
                return self._send([bound(sql, args)], 0.9 * self._patience)[0]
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
        rows = "SELECT id FROM chainsched_work WHERE id = ANY(?) AND awaited IS NULL ORDER BY id"
        sql = f"UPDATE chainsched_work SET awaited = 1 WHERE id = ANY(ARRAY({rows} FOR UPDATE))"
        return [Statement("SET LOCAL synchronous_commit = off"), Statement(sql, (list(ids),))]

    def time(self) -> float:
        return float(self.query("SELECT date_part('epoch', clock_timestamp())")[0][0])

    def is_connected(self, member: str) -> bool:
        sql = "SELECT 1 FROM pg_stat_activity WHERE application_name = ?"
        return bool(self.query(sql, (application_name(member),)))

    def survey(self) -> Survey:
        known = self._channel.surveys.get(self._member or "")
        return known or self._keep_survey(
            self.query(f"SELECT * FROM chainsched_survey_{VERSION}()")
        )

    def _keep_survey(self, rows: list[Row]) -> Survey:
        (_, _, revision, marks), *others = rows
        holders, heads = ([row[1:] for row in others if row[0] == kind] for kind in (1, 2))
        survey = Survey(revision, marks, heads, holders)
        if self._member is not None:
            self._channel.surveys[self._member] = survey
        return survey

    def exchange(self, batch: Batch) -> list[Row] | None:
        channel, member = self._channel, self._member
        if batch.is_empty and member is None:
            return []
        if not (batch.is_empty or self._receipt):
            self._receipt = self._next_receipt()
        channel.surveys.pop(member or "", None)
        try:
            *_, claimed, survey = self._send(self._statements(batch), LOCK_WAIT / 1000)
        except (Broken, Refused) as error:
            self._after(error)
            return None
        self._free_receipt()
        if member is not None:
            self._keep_survey(survey)
        return claimed

    def _after(self, error: Broken | Refused) -> None:
        """Return if the exchange turns out to be done, or else raise."""
        if isinstance(error, Refused) and error.code == functions.REPEATED:
            return
        # Once the receipt is through, no earlier copy of the message can have been carried out.
        is_answer = isinstance(error, Refused) and (
            error.number > len(self._channel.opening) + 1 or error.code[:2] in ("CS", "40")
        )
        if self._is_in_doubt and self._receipt and not is_answer:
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
        channel, (sender, number) = self._channel, self._receipt or (None, 0)
        opening = f"SELECT chainsched_open_{VERSION}(?, ?, ?, ?, ?, {channel.flush})"
        texts = [
            bound(opening, (len(schema.MIGRATIONS), batch.member, batch.marks, sender, number))
        ]
        for sql, args, is_required in batch.statements:
            if is_required:
                check = f"SELECT chainsched_require_{VERSION}(count(*) > 0) FROM changed"
                sql = f"WITH changed AS ({sql} RETURNING 1) {check}"
            texts.append(bound(sql, args))
        texts += [bound(f"SELECT chainsched_write_{VERSION}(?)", (it,)) for it in _parts(batch)]
        for news in dict.fromkeys(batch.news):
            texts.append(f"NOTIFY {CHANNEL}, '{channel.token} {news}'")
        claiming, surveying = "SELECT WHERE false", "SELECT WHERE false"
        if requests := batch.requests:
            resources = sorted({need[0] for request in requests for need in request.needs})
            free = "{" + ",".join(map(str, batch.free)) + "}"
            sql = f"SELECT * FROM chainsched_claim_{VERSION}(?, ?, '{free}', ?)"
            claiming = bound(sql, (batch.member, _to_json(requests), resources or "{}"))
        if batch.member is not None:
            surveying = f"SELECT * FROM chainsched_survey_{VERSION}()"
        return [*texts, claiming, surveying]

    def _send(self, statements: list[str], lock_wait: float) -> list[list[Row]]:
        """Each message may be sent twice, which mends a connection that broke while it was idle."""
        channel = self._channel
        opening = [*channel.opening, f"SET LOCAL lock_timeout = {lock_wait * 1000:.0f}"]
        message = ";".join(opening + statements).encode()
        patience = self._patience + len(message) / BYTES_A_SECOND
        deadline, is_repeat = time.monotonic() + patience, False
        while True:
            try:
                return channel.links.send(message, patience, self._member)[len(opening) :]
            except Broken as error:
                self._is_in_doubt |= error.was_sent and self._receipt is not None
                if not error.was_sent or is_repeat or time.monotonic() > deadline:
                    error.was_sent |= is_repeat
                    raise
                is_repeat = True

    def _failure(self, error: Exception) -> StoreError:
        code, describe = getattr(error, "code", ""), self._channel.describe
        if code == functions.NEWER:
            schema.is_current(int(str(error)), describe(None))
        return (_KINDS.get(code) or _KINDS.get(code[:2], StoreError))(describe(error))


def application_name(member: str) -> str:
    """The server cuts it short, and a member's id ends in what is most its own."""
    return f"chainsched {member.encode('ascii', 'replace').decode()[-50:]}"


def _parts(batch: Batch) -> Iterator[str]:
    """Yield the rows as JSON, in order, and so few at once that the largest stay within limits."""
    if sum(map(len, batch.rows.values())) <= 2 * ROWS_AT_ONCE:
        yield from [_to_json(batch.rows)] if batch.rows else ()
        return
    for name in CHANGES:
        rows = batch.rows.get(name, [])
        for start in range(0, len(rows), ROWS_AT_ONCE):
            yield _to_json({name: rows[start : start + ROWS_AT_ONCE]})
