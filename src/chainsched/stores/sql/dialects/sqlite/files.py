"""Noticing that a connection's files are no longer those at their paths, on any system."""

import os
import sqlite3
import sys
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

Identity = tuple[int, int] | None


class Change(StrEnum):
    MOVED = "the file was deleted, moved or replaced"
    OVERWRITTEN = "the file was overwritten"
    LOG_LOST = "its -wal or -shm file was deleted, emptied or replaced"


def look_at(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def identity(stat: os.stat_result | None) -> Identity:
    return stat and (stat.st_dev, stat.st_ino)


class Files:
    """One connection's database, write-ahead log and index of that log. Made before it opens."""

    expected: Change | None = Change.LOG_LOST
    """Once a copy has cost this process its locks, another that leaves folds the log away."""

    def __init__(self, path: Path) -> None:
        real = os.path.realpath(path)
        self._path, self._log_path, self._index_path = str(path), f"{real}-wal", f"{real}-shm"
        self._database = identity(os.stat(path))
        self._log: Identity = None
        self._index: Identity = None

    def hold(self) -> None:
        """Call once the connection has opened its log."""
        if sys.platform == "win32":
            return  # nobody can delete, move or replace what SQLite has open
        log, index = os.stat(self._log_path), os.stat(self._index_path)
        self._log, self._index = identity(log), identity(index)

    def guard_read(self) -> bool:
        """Call before a transaction that reads, until it returns true."""
        return True

    def take_turn(self) -> bool:
        """Call before a transaction that writes, until it returns true."""
        return True

    def guard_write(self) -> bool:
        """Call when a transaction has SQLite's write lock. If false, it must begin again."""
        return True

    def end_guard(self) -> None:
        pass

    def change(self) -> Change | None:
        if self._log is None:
            return None
        return self._compare(look_at(self._path), look_at(self._log_path))

    def _compare(
        self, database: os.stat_result | None, log: os.stat_result | None
    ) -> Change | None:
        if identity(database) != self._database:
            return Change.MOVED
        if identity(log) != self._log or identity(look_at(self._index_path)) != self._index:
            return Change.LOG_LOST
        return None

    def committed(self) -> Change | None:
        """Return the change, if any, that has undone the commit."""
        return self.change()

    def abandon(self, connection: sqlite3.Connection, change: Change) -> None:
        """Save the log's commits where they belong, and keep them from any other file."""
        log = look_at(self._log_path)
        if change is Change.LOG_LOST and log and log.st_size:
            return  # others may be writing to it, so that our index is out of date
        if change is not Change.OVERWRITTEN:
            with suppress(sqlite3.Error):
                connection.execute("PRAGMA wal_checkpoint(FULL)")
        self._set_log_aside()

    def _set_log_aside(self) -> None:
        with suppress(FileNotFoundError):  # another process was quicker
            if self._is_our_log():
                os.replace(self._log_path, f"{self._log_path}.old")
            if identity(look_at(self._index_path)) == self._index:
                os.unlink(self._index_path)

    def _is_our_log(self) -> bool:
        return identity(look_at(self._log_path)) == self._log

    def let_go(self) -> None:
        """Allow the connection, if it is the last, to fold the log into the file as it closes."""

    def close(self) -> None:
        pass
