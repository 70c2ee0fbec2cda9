"""The store for all processes on one machine."""

import json
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from chainsched._values import Duration
from chainsched.stores.base import StoreError
from chainsched.stores.records import OrderWork
from chainsched.stores.sql import schema
from chainsched.stores.sql.session import OPENING, Opening, Row, Session
from chainsched.stores.sql.store import BUSY_TIMEOUT, KEEP, SqlStore

POLL = 0.03
LOW_DISK = 100 * 2**20

_TYPES = {
    "id": "INTEGER",
    "text": "TEXT",
    "time": "REAL",
    "bytes": "BLOB",
    "serial": "INTEGER PRIMARY KEY",
}


class SQLiteStore(SqlStore):
    """Keeps everything in a file on a local disk, and history for as long as `keep`.

    A database that holds only an application's tables is left alone, unless `adopt` is set.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        lease: Duration = 30,
        keep: Duration | None = KEEP,
        adopt: bool = False,
    ) -> None:
        if os.fspath(path) in ("", ":memory:"):
            raise ValueError("a SQLiteStore needs a file; for memory, use MemoryStore()")
        self.path = Path(path).expanduser().absolute()
        self._adopt = adopt
        self._is_ready = False
        super().__init__(lease, keep)

    def __repr__(self) -> str:
        return f"SQLiteStore({str(self.path)!r})"

    def exists(self) -> bool:
        """Say whether there is a store in the file, and create nothing."""
        if not self.path.is_file():
            return False
        with closing(self._open()) as session:
            sql = "SELECT 1 FROM sqlite_master WHERE name = 'chainsched_schema'"
            return bool(session.query(sql))

    def _open(self) -> "SQLiteSession":
        if sqlite3.sqlite_version_info < (3, 35):
            raise StoreError(f"SQLite 3.35 or later is needed, not {sqlite3.sqlite_version}")
        try:
            connection = sqlite3.connect(
                self.path, timeout=BUSY_TIMEOUT, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            hint = "" if self.path.parent.is_dir() else f"; {self.path.parent} is no directory"
            raise StoreError(f"{self!r}: {error}{hint}") from error
        # So that damaged text costs one row, and not each query that meets it.
        connection.text_factory = partial(str, encoding="utf-8", errors="replace")
        return SQLiteSession(self, connection)

    def _connect(self) -> "SQLiteSession":
        session = self._open()
        try:
            is_current = schema.is_current(self._version(session), self)  # before any write
            # For a new file. A commit writes each page that it has touched, and rows are small.
            session.query("PRAGMA page_size = 2048")
            _use_wal(session)
            session.query("PRAGMA synchronous = FULL")
            session.query("PRAGMA fullfsync = ON")  # on macOS nothing less reaches the disk
            if not is_current:
                session.query("BEGIN IMMEDIATE")
                # Again, now that we hold the lock: another process may have done it.
                schema.migrate(session, self._version(session), _TYPES)
                session.commit(False)
        except BaseException:
            session.close()
            raise
        self._is_ready = True
        return session

    def _version(self, session: "SQLiteSession") -> int:
        tables = [name for (name,) in session.query("SELECT name FROM sqlite_master")]
        if "chainsched_schema" in tables:
            [(version,)] = session.query("SELECT version FROM chainsched_schema")
            schema.is_current(version, self)
            return int(version)
        # SQLite takes a file of one byte for an empty database.
        if (tables and not self._adopt) or self.path.stat().st_size == 1:
            raise StoreError(
                f"{self.path} is no chainsched store, and was left as it is; name another file, or "
                "pass adopt=True to add chainsched's tables to an application's database"
            )
        return 0

    def insert_order(self, order: OrderWork, connection: Any) -> OrderWork:
        if connection is None:
            with self._session(write=True) as session:
                return self._insert(session, order)
        if not isinstance(connection, sqlite3.Connection):
            raise TypeError(f"connection must be a sqlite3.Connection, not {type(connection)}")
        theirs = SQLiteSession(self, connection)
        file = theirs.query("PRAGMA database_list")[0][2]
        if not (file and self.path.exists() and self.path.samefile(file)):
            raise ValueError(f"the connection is to {file or 'memory'}, and not to {self.path}")
        # No read on their connection: SQLite never waits to turn a reader into a writer.
        if not self._is_ready:
            with closing(self._open()) as ours:
                version = self._version(ours)
            if not connection.in_transaction:
                self._connect().close()
            elif not schema.is_current(version, self):
                # They may hold the write lock that a connection of ours would wait for.
                schema.migrate(theirs, self._version(theirs), _TYPES)
        return self._insert(theirs, order)

    def _inserted(self, session: Session, sql: str, row: Row) -> bool:
        assert isinstance(session, SQLiteSession)
        session.query(sql, row)
        return session.cursor.rowcount > 0

    def _watch(self, changed: Callable[[], None], ended: threading.Event) -> None:
        seen: object = None
        while not ended.wait(POLL):
            if self._writing.locked():
                continue
            # On the writing connection, where only the commits of others count.
            with suppress(StoreError), self._session(write=True) as session:
                version = (id(session), session.query("PRAGMA data_version"))
                if version != seen:
                    seen = version
                    changed()

    def problems(self) -> list[str]:
        try:
            free = shutil.disk_usage(self.path.parent).free
        except OSError as error:
            return [f"{self!r}: {error}"]
        return [f"the disk of {self.path} has only {free // 2**20} MiB free"] * (free < LOW_DISK)


def _use_wal(session: "SQLiteSession") -> None:
    # SQLite does not wait for the lock that this takes, so processes that start together must.
    deadline = time.monotonic() + BUSY_TIMEOUT
    while True:
        try:
            session.query("PRAGMA journal_mode = WAL")
            return
        except StoreError as error:
            is_busy = getattr(error.__cause__, "sqlite_errorname", "").startswith("SQLITE_BUSY")
            if not is_busy or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


class SQLiteSession:
    skip_locked = ""
    position = "instr"

    def __init__(self, store: SQLiteStore, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._name = repr(store)
        self.cursor = connection.cursor()
        self.cursor.row_factory = None

    def begin(self, write: bool) -> Opening:
        self.query("BEGIN IMMEDIATE" if write else "BEGIN")
        return Opening(self.query(OPENING), time.time())

    def query(self, sql: str, args: Sequence[Any] = ()) -> list[Row]:
        try:
            return self.cursor.execute(sql, args).fetchall()
        except sqlite3.Error as error:
            raise StoreError(f"{self._name}: {error}") from error

    def insert(self, table: str, columns: str, rows: Sequence[Row], ending: str = "") -> None:
        if rows:
            marks = ", ".join("?" * len(rows[0]))
            self._many(f"INSERT INTO {table} ({columns}) VALUES ({marks}) {ending}", rows)

    def update(self, table: str, columns: str, rows: Sequence[Row]) -> None:
        if rows:
            settings = columns.removesuffix(", id").replace(",", " = ?,")
            self._many(f"UPDATE {table} SET {settings} = ? WHERE id = ?", rows)

    def _many(self, sql: str, rows: Sequence[Row]) -> None:
        try:
            self.cursor.executemany(sql, rows)
        except sqlite3.Error as error:
            raise StoreError(f"{self._name}: {error}") from error

    def among(self, values: Collection[Any]) -> tuple[str, Any]:
        return "IN (SELECT value FROM json_each(?))", json.dumps(list(values))

    def commit(self, announce: bool) -> None:
        self.query("COMMIT")

    def rollback(self) -> bool:
        try:
            if self.connection.in_transaction:
                self.connection.rollback()
        except sqlite3.Error:
            return False
        return True

    def close(self) -> None:
        self.connection.close()
