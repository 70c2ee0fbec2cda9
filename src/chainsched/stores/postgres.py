"""The store for processes on many hosts."""

import json
import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from chainsched._values import Duration
from chainsched.stores.base import Clash, StoreError
from chainsched.stores.records import OrderWork
from chainsched.stores.sql import schema
from chainsched.stores.sql.session import OPENING, Opening, Row, Session
from chainsched.stores.sql.store import BUSY_TIMEOUT, KEEP, SqlStore

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.errors import UniqueViolation
    from psycopg.pq import TransactionStatus
    from psycopg.rows import tuple_row
except ImportError as error:
    raise ImportError(
        'PostgresStore needs psycopg: install chainsched with its "postgres" extra'
    ) from error

CHANNEL = "chainsched"
LARGE = 2000
# One lock for each schema, so that stores which share a database do not wait for each other.
_LOCK = "1667785070, hashtext(current_schema())"
_PLACE = "SELECT current_database(), to_regclass('chainsched_work')::oid"
# For one transaction. Every setting other than "off" flushes, and is kept.
_FLUSH = (
    "set_config('synchronous_commit', "
    "coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), true)"
)
_to_json = json.JSONEncoder(default=lambda data: f"\\x{data.hex()}").encode

_TYPES = {
    "id": "BIGINT",
    "text": 'TEXT COLLATE "C"',
    "time": "DOUBLE PRECISION",
    "bytes": "BYTEA",
    "serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
}
# A peer that has vanished must not hold up the launcher for the system's default of hours.
_DEFAULTS = {
    "application_name": "chainsched",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}


class PostgresStore(SqlStore):
    """Keeps everything in tables named `chainsched_*`, and history for as long as `keep`.

    Its commits wait for the disk. With `flush=False`, the server's `synchronous_commit` decides.
    """

    def __init__(
        self, dsn: str, *, lease: Duration = 30, keep: Duration | None = KEEP, flush: bool = True
    ) -> None:
        self._options = _parse(dsn)
        self.flush = flush
        self._place: list[Row] | None = None
        """Where the tables were when this process first opened them."""
        super().__init__(lease, keep)

    def _reset(self) -> None:
        super()._reset()
        self.token = os.urandom(8).hex()
        """Marks this process's own notifications."""

    def __repr__(self) -> str:
        shown = (
            f"{k}={self._options[k]}" for k in ("host", "port", "dbname") if k in self._options
        )
        return f"PostgresStore({' '.join(shown)})"

    def failure(self, error: Exception) -> StoreError:
        text, password = " ".join(str(error).split()), self._options.get("password")
        is_clash = isinstance(error, UniqueViolation) and "chainsched_keys" in text
        return (Clash if is_clash else StoreError)(
            f"{self!r}: {text.replace(password, '***') if password else text}"
        )

    def exists(self) -> bool:
        """Say whether the database has the store's tables, and create nothing."""
        with self._open() as connection:
            return self._version(PostgresSession(self, connection)) > 0

    def _open(self) -> "psycopg.Connection[Row]":
        try:
            return psycopg.connect(
                autocommit=True, **{**_DEFAULTS, **self._options, "client_encoding": "utf8"}
            )
        except psycopg.Error as error:
            raise self.failure(error) from None

    def _connect(self, may_create: bool) -> "PostgresSession":
        session = PostgresSession(self, self._open())
        try:
            session.query(
                f"SET lock_timeout = {BUSY_TIMEOUT * 1000:.0f}; "
                # A process that freezes inside a transaction must not keep the write lock.
                f"SET idle_in_transaction_session_timeout = {max(self.lease / 3, 1) * 1000:.0f}; "
                # Queues swing between empty and huge, so a plan made from statistics goes stale.
                "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off; "
                "SET enable_hashjoin = off; SET enable_mergejoin = off; "
                "SET tcp_user_timeout = 10000; "
                "SET default_transaction_isolation = 'read committed'"
            )
            if (version := self._version(session)) == 0 and not may_create:
                raise self._gone()
            if not schema.is_current(version, self):
                session.begin_writing()
                schema.migrate(session, self._version(session), _TYPES)
                session.commit(False)
            self._place = self._place or session.query(_PLACE)
        except BaseException:
            session.close()
            raise
        return session

    def _version(self, session: Session) -> int:
        sql = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?"
        if not session.query(sql, ("chainsched_schema",)):
            return 0
        [(version,)] = session.query("SELECT version FROM chainsched_schema")
        schema.is_current(version, self)
        return int(version)

    def insert_order(self, order: OrderWork, connection: Any) -> OrderWork:
        if connection is not None:
            return self._insert(self._theirs(connection), order)
        # One statement, which takes no lock; a repeat adds nothing twice.
        return self._run(lambda session: self._insert(session, order), write=False)

    def _theirs(self, connection: Any) -> "PostgresSession":
        if not isinstance(connection, psycopg.Connection):
            raise TypeError(f"connection must be a psycopg.Connection, not {type(connection)}")
        known = self._place or self._place_now()
        theirs = PostgresSession(self, connection, token="")
        place = theirs.query(_PLACE)
        if place != known and place != self._place_now():
            raise ValueError(f"the connection's database or search_path is not that of {self!r}")
        return theirs

    def _place_now(self) -> list[Row]:
        place = self._run(lambda session: session.query(_PLACE), write=False)
        if place[0][1] is None:
            raise self._gone()
        return place

    def problems(self) -> list[str]:
        try:
            is_replaced = self._place_now() != self._place
        except StoreError as error:
            return [str(error)]
        return [
            f"{self!r}: its tables were replaced while in use, and work that the old ones held "
            "may be gone; restart this process"
        ] * is_replaced

    def _inserted(self, session: Session, sql: str, row: Row) -> bool:
        assert isinstance(session, PostgresSession)
        notify = f"SELECT pg_notify('{CHANNEL}', '{session.token}'){session.flushing()} FROM added"
        return bool(session.query(f"WITH added AS ({sql} RETURNING 1) {notify}", row))

    def _watch(self, changed: Callable[[], None], ended: threading.Event) -> None:
        while not ended.is_set():
            with suppress(StoreError, psycopg.Error), self._open() as connection:
                connection.execute(f"LISTEN {CHANNEL}")
                changed()  # whatever happened while nobody listened
                while not ended.is_set():
                    for notice in connection.notifies(timeout=0.5):
                        if notice.payload != self.token:
                            changed()
            ended.wait(0.5)


def _parse(dsn: str) -> dict[str, Any]:
    # Never the parser's own words, which quote the text, password and all.
    try:
        options = conninfo_to_dict(dsn)
    except (psycopg.Error, TypeError, AttributeError):
        options = None
    # A bare "@" or "/" in a URL's password leaves pieces of it in the host, port or database.
    if options is None or any("@" in str(options.get(k, "")) for k in ("host", "port", "dbname")):
        raise ValueError(
            'the DSN is not of the form "postgresql://user:password@host/database" or '
            '"host=... dbname=..."; in a URL, percent-encode a password\'s special characters'
        )
    return options


def _is_large(argument: object) -> bool:
    if isinstance(argument, list):
        return sum(len(str(item)) + 8 for item in argument) > LARGE
    return isinstance(argument, str) and len(argument) > LARGE


def _batches(rows: Sequence[Row]) -> Iterator[Sequence[Row]]:
    """Few enough that even the largest payloads stay under PostgreSQL's limit for one value."""
    for start in range(0, len(rows), 100):
        yield rows[start : start + 100]


@lru_cache(maxsize=512)
def _with_placeholders(sql: str) -> bytes:
    return sql.replace("?", "%s").encode()


class PostgresSession:
    skip_locked = " FOR UPDATE SKIP LOCKED"
    position = "strpos"

    def __init__(
        self, store: PostgresStore, connection: "psycopg.Connection[Any]", token: str | None = None
    ) -> None:
        self._store = store
        self._connection = connection
        self._cursor = psycopg.Cursor(connection, row_factory=tuple_row)
        self._whole_cursor = psycopg.ClientCursor(connection, row_factory=tuple_row)
        self.token = store.token if token is None else token

    def flushing(self) -> str:
        """Return a column to select, so that the transaction which the statement starts is flushed.

        One that the application has started, or will commit, is left as the application wants it.
        """
        is_idle = self._connection.info.transaction_status == TransactionStatus.IDLE
        return (
            f", {_FLUSH}" if self._store.flush and self._connection.autocommit and is_idle else ""
        )

    def begin_writing(self) -> None:
        self.query(f"BEGIN; SELECT pg_advisory_xact_lock({_LOCK}){self.flushing()}")

    def begin(self, write: bool) -> Opening:
        if write:
            self.begin_writing()
        else:
            self.query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        now = "SELECT 'time', '', extract(epoch FROM clock_timestamp())::text"
        *rows, (_, _, time) = sorted(self.query(f"{OPENING} UNION ALL {now}"))
        return Opening(rows, float(time))

    def query(self, sql: str, args: Sequence[Any] = ()) -> list[Row]:
        try:
            # Bound on the server, a large statement goes as several messages, and no time-out
            # would catch a process that froze between two of them.
            cursor = self._whole_cursor if any(map(_is_large, args)) else self._cursor
            cursor.execute(_with_placeholders(sql), args or None)
            return cursor.fetchall() if cursor.rownumber is not None else []
        except psycopg.Error as error:
            raise self._store.failure(error) from None

    def insert(self, table: str, columns: str, rows: Sequence[Row], ending: str = "") -> None:
        self._write(
            f"INSERT INTO {table} ({columns}) SELECT {columns}", table, columns, rows, ending
        )

    def update(self, table: str, columns: str, rows: Sequence[Row]) -> None:
        settings = ", ".join(f"{name} = new.{name}" for name in columns.split(", ")[:-1])
        sql = f"UPDATE {table} AS old SET {settings}"
        self._write(sql, table, columns, rows, "WHERE old.id = new.id")

    def _write(self, sql: str, table: str, columns: str, rows: Sequence[Row], ending: str) -> None:
        # One statement: between those of a pipeline, no time-out would catch a frozen process.
        names = columns.split(", ")
        source = f"FROM json_populate_recordset(NULL::{table}, ?) AS new"
        for batch in _batches(rows):
            records = [dict(zip(names, row, strict=True)) for row in batch]
            self.query(f"{sql} {source} {ending}", (_to_json(records),))

    def among(self, values: Collection[Any]) -> tuple[str, Any]:
        return "= ANY(?)", list(values)

    def commit(self, announce: bool) -> None:
        self.query(f"NOTIFY {CHANNEL}, '{self.token}'; COMMIT" if announce else "COMMIT")

    def rollback(self) -> bool:
        try:
            if self._connection.info.transaction_status != TransactionStatus.IDLE:
                self._connection.rollback()
        except psycopg.Error:
            return False
        return not self._connection.closed

    def close(self) -> None:
        self._connection.close()
