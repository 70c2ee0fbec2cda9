"""The store for all processes on one machine."""

import os
import shutil
import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

from chainsched._values import Duration
from chainsched.stores.base import StoreError
from chainsched.stores.records import OrderWork
from chainsched.stores.sql import schema
from chainsched.stores.sql.session import Row, Session
from chainsched.stores.sql.store import KEEP, SqlStore
from chainsched.stores.sqlite_files.files import Change
from chainsched.stores.sqlite_session import GuardedSession, SQLiteSession, lost

OLDEST = (3, 24)
"""The first SQLite with `ON CONFLICT`."""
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
        self._losses: list[Change] = []
        """What befell the files. It is final: what this process knows came from the old ones."""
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

    def _open(self, may_create: bool = False) -> GuardedSession:
        if lack := _lack():
            raise StoreError(f"{self!r}: {lack}")
        self._drop_stale_sessions()
        if self._losses:
            raise StoreError(lost(repr(self), self._losses[0]))
        if not os.path.exists(self.path):
            if not may_create:
                raise self._gone()
            self._create()
        return GuardedSession(repr(self), self.path, self._losses)

    def _drop_stale_sessions(self) -> None:
        """A new connection would share their index of the log, whichever log it opens."""
        with self._lock:
            for session in filter(None, (self._writer, *self._idle, *self._lent)):
                try:
                    cast(GuardedSession, session).check()
                except StoreError:
                    self.close()
                    if self._lent:
                        raise
                    return

    def _create(self) -> None:
        """For its owner alone. SQLite gives the files beside it the same mode."""
        try:
            Path(os.path.realpath(self.path)).touch(0o600, exist_ok=False)
        except FileExistsError:
            pass
        except OSError as error:
            hint = "" if self.path.parent.is_dir() else f"; {self.path.parent} is no directory"
            raise StoreError(f"{self!r}: {error.strerror}{hint}") from error

    def _connect(self, may_create: bool) -> GuardedSession:
        session = self._open(may_create)
        try:
            version = self._version(session)  # before any write
            if version == 0 and not may_create:
                raise self._gone()
            # For a new file. A commit writes each page that it has touched, and rows are small.
            session.query("PRAGMA page_size = 2048")
            session.use_log()
            session.query("PRAGMA synchronous = FULL")
            session.query("PRAGMA fullfsync = ON")  # on macOS nothing less reaches the disk
            if not schema.is_current(version, self):
                session.start(write=True)
                # Again, now that we hold the lock: another process may have done it.
                schema.migrate(session, self._version(session), _TYPES)
                session.commit(False)
        except BaseException:
            session.close()
            raise
        return session

    def _version(self, session: SQLiteSession) -> int:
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
        def add(session: Session) -> OrderWork:
            cast(GuardedSession, session).start(write=True)
            standing = self._insert(session, order)
            session.commit(False)
            return standing

        if connection is None:
            return self._run(add, write=True)
        return self._insert(self._theirs(connection), order)

    def _theirs(self, connection: Any) -> SQLiteSession:
        if not isinstance(connection, sqlite3.Connection):
            raise TypeError(f"connection must be a sqlite3.Connection, not {type(connection)}")
        theirs = SQLiteSession(repr(self), connection)
        # No read on their connection: SQLite never waits to turn a reader into a writer.
        file = theirs.query("PRAGMA database_list")[0][2]
        if self._has_opened:
            self._run(_check, write=False)
        if not (file and _is_same_file(file, self.path)):
            raise ValueError(f"the connection is to {file or 'memory'}, and not to {self.path}")
        if not self._has_opened:
            with closing(self._open()) as ours:
                is_current = schema.is_current(self._version(ours), self)
                has_log = ours.query("PRAGMA journal_mode") == [("wal",)]
            # To set up the file, a connection of ours would wait for a lock that they may hold.
            if (is_current and has_log) or not connection.in_transaction:
                self._run(_check, write=False)
            elif not is_current:
                schema.migrate(theirs, self._version(theirs), _TYPES)
        return theirs

    def _inserted(self, session: Session, sql: str, row: Row) -> bool:
        assert isinstance(session, SQLiteSession)
        session.query(sql, row)
        return session.cursor.rowcount > 0

    def _watch(self, changed: Callable[[], None], ended: threading.Event) -> None:
        def look(session: Session) -> object:
            _check(session)
            return id(session), session.query("PRAGMA data_version")

        seen: object = None
        while not ended.wait(POLL):
            if self._writing.locked():
                continue
            with suppress(StoreError):
                # On the writing connection, where only the commits of others count.
                if (version := self._run(look, write=True)) != seen:
                    seen = version
                    changed()

    def problems(self) -> list[str]:
        try:
            self._run(_check, write=False)
            free = shutil.disk_usage(self.path.parent).free
        except StoreError as error:
            return [str(error)]
        except OSError as error:
            return [f"{self!r}: {error}"]
        return [f"the disk of {self.path} has only {free // 2**20} MiB free"] * (free < LOW_DISK)


def _check(session: Session) -> None:
    cast(GuardedSession, session).check()


def _is_same_file(one: str, other: Path) -> bool:
    try:
        return other.samefile(one)
    except OSError:
        return False


def _lack() -> str | None:
    """Say what this Python's SQLite lacks."""
    if sqlite3.sqlite_version_info < OLDEST:
        return f"SQLite {OLDEST[0]}.{OLDEST[1]} or later is needed, not {sqlite3.sqlite_version}"
    return None if _has_json() else "this SQLite was built without its JSON functions"


@cache
def _has_json() -> bool:
    with closing(sqlite3.connect(":memory:")) as connection, suppress(sqlite3.OperationalError):
        connection.execute("SELECT * FROM json_each('[]')")
        return True
    return False
