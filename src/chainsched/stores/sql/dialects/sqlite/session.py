"""A connection to SQLite, and one that also minds its files."""

import json
import sqlite3
import sys
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from chainsched.stores import base
from chainsched.stores.base import Conflict, StoreError, Unwritable
from chainsched.stores.sql.dialects.sqlite import exchange
from chainsched.stores.sql.dialects.sqlite.files import Change, Files
from chainsched.stores.sql.session import DESCENDANTS, Batch, Row, Statement, Survey, Windows

CLASHES = ("SQLITE_CONSTRAINT_PRIMARYKEY", "SQLITE_CONSTRAINT_UNIQUE")
BUSY_WAIT = 0.02
"""SQLite waits no longer for a lock. The store does, but lets a fork happen in between."""


def _wait_for(attempt: Callable[[], bool], patience: float | None = None) -> None:
    """For the locks that SQLite does not wait for by itself."""
    deadline, pause = time.monotonic() + (patience or base.PATIENCE), 0.0
    while not attempt():
        if time.monotonic() > deadline:
            raise TimeoutError("database is locked")
        if pause:
            time.sleep(pause)
        pause = min(pause + 0.0001, 0.01)


def _files_at(path: Path) -> Files:
    if sys.platform == "linux":
        from chainsched.stores.sql.dialects.sqlite import descriptors, locked

        if descriptors.are_supported():
            return locked.LockedFiles(path, _wait_for)
    return Files(path)


class Busy(StoreError):
    """Another connection has the write lock."""


class Stale(StoreError):
    """The connection must be opened again, and nothing is lost by that."""


class SQLiteSession:
    position, joining, descendants = "instr", "group_concat", DESCENDANTS

    def __init__(self, name: str, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._name = name
        self.cursor = connection.cursor()
        self.cursor.row_factory = None

    def start(self, write: bool) -> None:
        self.query("BEGIN IMMEDIATE" if write else "BEGIN")

    def query(self, sql: str, args: Sequence[Any] = ()) -> list[Row]:
        try:
            return self.cursor.execute(sql, args).fetchall()
        except (sqlite3.Error, UnicodeError, OverflowError) as error:
            raise self._failure(error) from error

    def queries(self, statements: Sequence[Statement]) -> list[list[Row]]:
        return [self.query(statement.sql, statement.args) for statement in statements]

    def reserve(self, keys: Collection[str]) -> None:
        pass

    def at_one_moment(self) -> AbstractContextManager[None]:
        return nullcontext()  # as all of a session is

    def change(self, sql: str, rows: Sequence[Sequence[Any]]) -> int:
        """Run the statement for each row, and return how many rows it has changed."""
        try:
            return self.cursor.executemany(sql, rows).rowcount
        except (sqlite3.Error, UnicodeError, OverflowError) as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> StoreError:
        code = getattr(error, "sqlite_errorname", "")
        kind: type[StoreError] = StoreError
        if code.startswith("SQLITE_BUSY"):
            kind = Busy
        elif code in CLASHES:
            kind = Conflict
        elif code.startswith(("SQLITE_CONSTRAINT", "SQLITE_TOOBIG")) or not isinstance(
            error, sqlite3.DatabaseError
        ):
            kind = Unwritable
        return kind(f"{self._name}: {error}")

    def picking(self, table: str, column: str, where: Statement, until: float) -> Statement:
        return Statement(f"SELECT id FROM {table} WHERE {where.sql}", where.args)

    def awaiting(self, ids: Collection[int]) -> list[Statement]:
        return []

    def time(self) -> float:
        return time.time()

    def is_connected(self, member: str) -> bool:
        return False

    def survey(self, windows: Windows) -> Survey:
        return exchange.survey(self, windows)

    def exchange(self, batch: Batch) -> list[Row]:
        found = exchange.carry_out(self, batch, self._name)
        self.commit()
        return found

    def among(self, values: Collection[Any]) -> tuple[str, Any]:
        # Only lone surrogates are escaped: an older SQLite misreads an escaped pair of them.
        text = json.dumps(list(values), ensure_ascii=False).encode(errors="backslashreplace")
        return "IN (SELECT value FROM json_each(?))", text.decode()

    def commit(self) -> None:
        self.query("COMMIT")

    def rollback(self) -> bool:
        try:
            if self.connection.in_transaction:
                self.connection.rollback()
        except sqlite3.Error:
            return False
        return True

    def close(self) -> None:
        with suppress(sqlite3.ProgrammingError):  # it is closed already
            self.cursor.close()  # or SQLite would put off its own closing, until our locks are gone
        self.connection.close()


class GuardedSession(SQLiteSession):
    """Raises once its files have changed, and adds that to the `losses` of its store."""

    around_commit: Callable[[str, sqlite3.Connection], AbstractContextManager[None]] | None = None

    def __init__(self, name: str, path: Path, losses: list[Change]) -> None:
        self._losses = losses
        self._change: Change | None = None
        try:
            self._files = _files_at(path)
        except OSError as error:
            raise StoreError(f"{name}: {error}") from error
        try:
            connection = sqlite3.connect(
                f"{path.as_uri()}?mode=rw",
                uri=True,
                timeout=BUSY_WAIT,
                isolation_level=None,
                check_same_thread=False,
            )
        except sqlite3.Error as error:
            self._files.close()
            raise StoreError(f"{name}: {error}") from error
        # So that damaged text costs one row, and not each query that meets it.
        connection.text_factory = partial(str, encoding="utf-8", errors="replace")
        super().__init__(name, connection)

    def use_log(self) -> None:
        try:
            _wait_for(self._turn_on_wal)
            self.query("PRAGMA schema_version")  # the first read opens the log
            self._files.hold()
        except OSError as error:
            raise StoreError(f"{self._name}: {error}") from error
        self.check()

    def _turn_on_wal(self) -> bool:
        try:
            self.query("PRAGMA journal_mode = WAL")
        except Busy:
            return False
        return True

    def start(self, write: bool) -> None:
        try:
            _wait_for(self._start_writing if write else self._start_reading)
        except OSError as error:
            raise StoreError(f"{self._name}: {error}") from error

    def _start_reading(self) -> bool:
        if is_guarded := self._files.guard_read():
            super().start(write=False)
        return is_guarded

    def _start_writing(self) -> bool:
        try:
            _wait_for(self._files.take_turn, BUSY_WAIT)
        except TimeoutError as error:
            raise Busy(f"{self._name}: {error}") from None
        super().start(write=True)
        if not (is_guarded := self._files.guard_write()):  # another program has written
            self.rollback()
            self.query("PRAGMA shrink_memory")  # or SQLite would trust the pages that it has
        return is_guarded

    def commit(self) -> None:
        around = self.around_commit
        with around(self._name, self.connection) if around else nullcontext():
            self.check()
            super().commit()
            # Past the commit nothing may be repeated, so any change is final. If the files
            # cannot be looked at, the commit stands, and the next transaction looks again.
            with suppress(OSError):
                self._refuse(self._files.committed(), is_final=True)
        self._files.end_guard()

    def check(self) -> None:
        try:
            change = self._change or self._files.change()
        except OSError as error:
            raise StoreError(f"{self._name}: {error}") from error
        self._refuse(change, is_final=change is not self._files.expected)

    def _refuse(self, change: Change | None, is_final: bool) -> None:
        if change:
            self._change = change
            if is_final:
                self._losses.append(change)
            raise (StoreError if is_final or self._losses else Stale)(lost(self._name, change))

    def rollback(self) -> bool:
        is_good = super().rollback()
        self._files.end_guard()
        return is_good and not self._change and not self._losses

    def close(self) -> None:
        self.rollback()
        with suppress(StoreError, OSError):
            try:
                self.check()
                self._files.let_go()
            finally:
                if self._change:
                    self._files.abandon(self.connection, self._change)
        super().close()
        self._files.close()


def lost(name: str, change: Change) -> str:
    return f"{name}: {change} while in use; restart this process to open what is there now"
