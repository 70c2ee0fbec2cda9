"""The store for all processes on one machine."""

import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cache, partial
from math import inf
from pathlib import Path
from typing import Any, TypeVar

from chainsched._pacing import hurrying
from chainsched._values import Duration
from chainsched.model.records import OrderWork
from chainsched.stores import base
from chainsched.stores.base import News, StoreError
from chainsched.stores.borrowed import Borrowed
from chainsched.stores.sql import codec, schema
from chainsched.stores.sql.dialects.sqlite.borrowed import BorrowedSession
from chainsched.stores.sql.dialects.sqlite.connections import Connections
from chainsched.stores.sql.dialects.sqlite.files import Change
from chainsched.stores.sql.dialects.sqlite.session import Busy, GuardedSession, SQLiteSession, lost
from chainsched.stores.sql.dialects.sqlite.sharing import Call
from chainsched.stores.sql.dialects.sqlite.tables import SQLiteTables, new_file
from chainsched.stores.sql.session import Row, Session
from chainsched.stores.sql.store import INSERT_ORDER, KEEP, SqlStore
from chainsched.stores.sql.tables import Tables, check_empty, create, no_store

OLDEST = (3, 24)
"""The first SQLite with `ON CONFLICT`."""
POLL = 0.03
LEAST_GAP, MOST_GAP = 0.002, 0.02
LOW_DISK = 100 * 2**20
LOG_SIZE = 8 * 2**20
"""What the write-ahead log shrinks to again after a large transaction."""
T = TypeVar("T")

_WORDS = {
    "second": "",
    "id": "INTEGER",
    "text": "TEXT",
    "time": "REAL",
    "bytes": "BLOB",
    "serial": "INTEGER PRIMARY KEY",
}


class SQLiteStore(SqlStore):
    """Keeps everything in a file on a local disk, and history for as long as `keep`.

    A database that holds only an application's tables is left alone, unless `adopt` is set.

    `lease` is how long a member may be silent before others take over its work.
    """

    is_serial = True
    vendor = "sqlite"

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
        self._has_opened = False
        super().__init__(lease, keep)

    def _reset(self) -> None:
        super()._reset()
        self._connections = Connections()
        self._step_began: float | None = None
        self._step_took = 0.0
        self._is_crowded = False
        """Whether a call has had to wait for the last step."""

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
        self._connections.drop_stale()
        if self._losses:
            raise StoreError(lost(repr(self), self._losses[0]))
        if not os.path.exists(self.path):
            if not may_create:
                raise self._gone()
            self._create()
        return GuardedSession(repr(self), self.path, self._losses)

    def _create(self) -> None:
        """For its owner alone. SQLite gives the files beside it the same mode."""
        try:
            Path(os.path.realpath(self.path)).touch(0o600, exist_ok=False)
        except FileExistsError:
            pass
        except OSError as error:
            hint = "" if self.path.parent.is_dir() else f"; {self.path.parent} is no directory"
            raise StoreError(f"{self!r}: {error.strerror}{hint}") from error

    def _connect(self) -> GuardedSession:
        may_create = not self._has_opened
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
            session.query(f"PRAGMA journal_size_limit = {LOG_SIZE}")
            if not schema.is_current(version, self):
                session.start(write=True)
                # Again, now that we hold the lock: another process may have done it.
                schema.migrate(session.query, self._version(session), _WORDS)
                session.commit()
        except BaseException:
            session.close()
            raise
        self._has_opened = True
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

    def _use(
        self, action: Callable[[GuardedSession], T], write: bool, patience: float | None = None
    ) -> T:
        return self._connections.use(action, self._connect, write, patience)

    def _reading(self, action: Callable[[Session], T], patience: float | None) -> T:
        return self._use(partial(self._in_transaction, action, False), False, patience)

    def _writing(self, action: Callable[[Session], T], member: str | None) -> T:
        write = partial(self._in_transaction, action, True)
        if member is None:
            if self._step_began is not None:
                self._is_crowded = True
                time.sleep(0)  # locks are not fair, and a loop of calls would keep it waiting
            return self._connections.use(write, self._connect, True, call=Call(action))
        # Steps that follow each other closely would take turns with calls, one small commit each.
        if self._is_crowded:
            self._is_crowded = False
            time.sleep(min(max(self._step_took, LEAST_GAP), MOST_GAP))
        self._step_began = began = time.monotonic()
        try:
            hurrying.add(threading.get_ident())
            return self._use(write, True)
        finally:
            hurrying.discard(threading.get_ident())
            self._step_began, self._step_took = None, time.monotonic() - began

    def _in_transaction(
        self, action: Callable[[Session], T], write: bool, session: GuardedSession
    ) -> T:
        try:
            session.start(write)
            if not write:  # a write is checked as it commits
                self._check_version(session)
                session.check()
            return action(session)
        except Exception:
            session.check()  # a changed file would be the cause
            raise

    def _check_version(self, session: Session) -> None:
        [(version,)] = session.query("SELECT version FROM chainsched_schema")
        schema.check_unchanged(version, self)

    def insert_order(self, new: Callable[..., OrderWork]) -> tuple[OrderWork, bool]:
        def add(session: Any) -> tuple[OrderWork, bool]:
            self._check_version(session)
            standing = self._insert(
                new, lambda it: session.change(INSERT_ORDER, [codec.new_row(it)]) > 0, session.query
            )
            session.commit()
            return standing

        return self._writing(add, None)

    def borrow(self, connection: Any) -> Borrowed:
        theirs = super().borrow(connection)
        # No read on their connection: SQLite never waits to turn a reader into a writer.
        file = theirs.execute("PRAGMA database_list")[0][0][2]
        if self._has_opened:
            self._use(GuardedSession.check, write=False)
        if not (file and _is_same_file(file, self.path)):
            raise ValueError(f"the connection is to {file or 'memory'}, and not to {self.path}")
        return theirs

    def beside(self, sql: str) -> list[Row]:
        with closing(self._open()) as session:
            return session.query(sql)

    def _within(self, theirs: Borrowed) -> AbstractContextManager[Session]:
        session = BorrowedSession(repr(self), theirs)
        if not self._has_opened:
            with closing(self._open()) as ours:
                is_current = schema.is_current(self._version(ours), self)
                has_log = ours.query("PRAGMA journal_mode") == [("wal",)]
            # To set up the file, a connection of ours would wait for a lock that they may hold.
            if (is_current and has_log) or not theirs.driver.in_transaction:
                self._use(GuardedSession.check, write=False)
            elif not is_current:
                schema.migrate(session.query, self._version(session), _WORDS)
        return session.part()

    @contextmanager
    def snapshot(self) -> Iterator[Tables]:
        if not self.path.is_file():
            raise no_store(self)
        with self._whole(write=False) as (session, tables):
            if not self._version(session):
                raise no_store(self)
            yield tables

    @contextmanager
    def filling(self, version: int) -> Iterator[Tables]:
        if not os.path.exists(self.path):
            with new_file(repr(self), self.path, version, _WORDS) as tables:
                yield tables
            return
        with self._whole(write=True) as (session, tables):
            if self._version(session):
                check_empty(tables, version, self)
            else:
                create(tables.query, version, _WORDS)
            yield tables

    @contextmanager
    def _whole(self, write: bool) -> Iterator[tuple[GuardedSession, SQLiteTables]]:
        """A long transaction on a connection of its own, which does not set the file up."""
        deadline = time.monotonic() + base.PATIENCE
        with closing(self._open()) as session:
            while True:
                try:
                    has_log = _begin(session, write)
                    break
                except Busy:
                    session.rollback()
                    if time.monotonic() > deadline:
                        raise
            tables = SQLiteTables(repr(self), session.connection)
            with closing(tables.cursor):
                yield session, tables
            session.commit() if has_log and write else SQLiteSession.commit(session)
            session.check()

    def _watch(
        self, tell: Callable[[News], None], member: str | None, ended: threading.Event
    ) -> None:
        def look(session: GuardedSession) -> object:
            session.check()
            return id(session), session.query("PRAGMA data_version")

        seen: object = None
        while not ended.wait(POLL):
            with suppress(StoreError):
                # On the writing connection, where only the commits of others count.
                if (version := self._use(look, write=True)) != seen:
                    seen = version
                    tell(News(True, -inf, True, None))

    def close(self) -> None:
        """Close the connections that are not in use. The next use opens one again."""
        self._connections.close()

    def __del__(self) -> None:
        if hasattr(self, "_connections"):
            self.close()

    def _before_fork(self) -> None:
        self._connections.before_fork()

    def _after_fork(self) -> None:
        self._connections.after_fork()

    def problems(self) -> list[str]:
        try:
            self._use(GuardedSession.check, write=False)
            free = shutil.disk_usage(self.path.parent).free
        except StoreError as error:
            return [str(error)]
        except OSError as error:
            return [f"{self!r}: {error}"]
        return [f"the disk of {self.path} has only {free // 2**20} MiB free"] * (free < LOW_DISK)


def _begin(session: GuardedSession, write: bool) -> bool:
    """Return whether the file has a log."""
    session.query("PRAGMA synchronous = FULL")
    if has_log := session.query("PRAGMA journal_mode") == [("wal",)]:
        session.use_log()
        session.start(write)
    else:  # a backup, which may be read-only, has no log to guard and is not given one
        SQLiteSession.start(session, write)
    session.query("PRAGMA schema_version")  # the first read fixes the moment
    return has_log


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
