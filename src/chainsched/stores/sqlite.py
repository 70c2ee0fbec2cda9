"""The store for all processes on one machine."""

import json
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from chainsched._values import Duration
from chainsched.stores.base import StoreError
from chainsched.stores.records import OrderWork
from chainsched.stores.sql import schema
from chainsched.stores.sql.session import OPENING, Opening, Row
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
        super().__init__(lease, keep)

    def __repr__(self) -> str:
        return f"SQLiteStore({str(self.path)!r})"

    def _connect(self) -> "SQLiteSession":
        if sqlite3.sqlite_version_info < (3, 35):
            raise StoreError(
                f"SQLite 3.35 or later is needed, and this is {sqlite3.sqlite_version}"
            )
        try:
            connection = sqlite3.connect(
                self.path, BUSY_TIMEOUT, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            hint = "" if self.path.parent.is_dir() else f"; {self.path.parent} is no directory"
            raise StoreError(f"{self!r}: {error}{hint}") from error
        session = SQLiteSession(self, connection)
        try:
            self._version(session, self._adopt)  # before any write
            _use_wal(session)
            session.query("PRAGMA synchronous = FULL")
            session.query("PRAGMA fullfsync = ON")  # on macOS nothing less reaches the disk
            self._bring_up_to_date(session, self._adopt)
        except BaseException:
            session.close()
            raise
        return session

    def _version(self, session: "SQLiteSession", adopt: bool) -> int:
        tables = [name for (name,) in session.query("SELECT name FROM sqlite_master")]
        if "chainsched_schema" in tables:
            [(version,)] = session.query("SELECT version FROM chainsched_schema")
            schema.is_current(version, self)
            return int(version)
        # SQLite takes a file of one byte for an empty database.
        if (tables and not adopt) or self.path.stat().st_size == 1:
            raise StoreError(
                f"{self.path} is no chainsched store, and was left as it is; name another file, or "
                "pass adopt=True to add chainsched's tables to an application's database"
            )
        return 0

    def _bring_up_to_date(self, session: "SQLiteSession", adopt: bool) -> None:
        if schema.is_current(self._version(session, adopt), self):
            return
        is_ours = not session.connection.in_transaction
        if is_ours:
            session.query("BEGIN IMMEDIATE")
        # Again, now that we hold the lock: another process may have done it.
        schema.migrate(session, self._version(session, adopt), _TYPES)
        if is_ours:
            session.commit(False)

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
        # On their connection: it may hold the write lock that ours would wait for.
        self._bring_up_to_date(theirs, adopt=True)
        return self._insert(theirs, order)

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
        free = shutil.disk_usage(self.path.parent).free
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
        self._cursor = connection.cursor()
        self._cursor.row_factory = None

    def begin(self, write: bool) -> Opening:
        self.query("BEGIN IMMEDIATE" if write else "BEGIN")
        return Opening(self.query(OPENING), time.time())

    def query(self, sql: str, args: Sequence[Any] = ()) -> list[Row]:
        try:
            return self._cursor.execute(sql, args).fetchall()
        except sqlite3.Error as error:
            raise StoreError(f"{self._name}: {error}") from error

    def many(self, sql: str, rows: Sequence[Row]) -> None:
        try:
            if rows:
                self._cursor.executemany(sql, rows)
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
