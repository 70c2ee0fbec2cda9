"""A connection to SQLite: the application's, or one of the store's, which minds its files."""

import json
import sqlite3
import sys
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from chainsched.stores.base import StoreError
from chainsched.stores.sql.session import OPENING, Opening, Row
from chainsched.stores.sql.store import BUSY_TIMEOUT
from chainsched.stores.sqlite_files.files import Change, Files


def _wait_for(attempt: Callable[[], bool]) -> None:
    """For the locks that SQLite does not wait for by itself."""
    deadline, pause = time.monotonic() + BUSY_TIMEOUT, 0.0
    while not attempt():
        if time.monotonic() > deadline:
            raise TimeoutError("database is locked")
        if pause:
            time.sleep(pause)
        pause = min(pause + 0.0001, 0.01)


def _files_at(path: Path) -> Files:
    if sys.platform == "linux":
        from chainsched.stores.sqlite_files import descriptors, locked

        if descriptors.are_supported():
            return locked.LockedFiles(path, _wait_for)
    return Files(path)


class SQLiteSession:
    skip_locked = ""
    position = "instr"

    def __init__(self, name: str, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._name = name
        self.cursor = connection.cursor()
        self.cursor.row_factory = None

    def start(self, write: bool) -> None:
        self.query("BEGIN IMMEDIATE" if write else "BEGIN")

    def begin(self, write: bool) -> Opening:
        self.start(write)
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
        # Only lone surrogates are escaped: an older SQLite misreads an escaped pair of them.
        text = json.dumps(list(values), ensure_ascii=False).encode(errors="backslashreplace")
        return "IN (SELECT value FROM json_each(?))", text.decode()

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


class GuardedSession(SQLiteSession):
    """Raises once its files have changed, and adds that to the `losses` of its store."""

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
                timeout=BUSY_TIMEOUT,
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
        except StoreError as error:
            if getattr(error.__cause__, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                return False
            raise
        return True

    def begin(self, write: bool) -> Opening:
        try:
            return super().begin(write)
        finally:
            self.check()  # also if it failed, as a changed file would be the cause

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
        super().start(write=True)
        if not (is_guarded := self._files.guard_write()):
            self.rollback()
        return is_guarded

    def commit(self, announce: bool) -> None:
        self.check()
        super().commit(announce)
        self._check(self._files.committed)
        self._files.end_guard()

    def check(self) -> None:
        self._check(self._files.change)

    def _check(self, look: Callable[[], Change | None]) -> None:
        try:
            change = self._change or look()
        except OSError as error:
            raise StoreError(f"{self._name}: {error}") from error
        if change:
            self._change = change
            if change is not self._files.expected:
                self._losses.append(change)
            raise StoreError(lost(self._name, change))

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
