"""On Linux: doubling each lock of SQLite's with one that a job's copy of the files can't drop."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from chainsched.stores.sql.dialects.sqlite import descriptors
from chainsched.stores.sql.dialects.sqlite.files import Change, Files, identity, look_at

assert sys.platform == "linux"

from chainsched.stores.sql.dialects.sqlite.seal import Header, Seal  # noqa: E402

# In the database. Whoever can lock all of SHARED takes itself for the last, and deletes the log.
SHARED = (0x4000_0002, 510)
HELD = (0x4000_0200, 1)
"""Ours alone: a connection has the log open."""
# In the index.
WRITER = (120, 1)
BACKFILL = (123, 1)
"""A checkpoint needs this to write to the file."""
FIRST_READER = (124, 1)
"""While it is locked, no checkpoint passes the first reader's mark, and the log stays."""
IN_USE = (128, 1)
"""Whoever finds this free empties the index."""


class LockedFiles(Files):
    expected = None

    def __init__(self, path: Path, wait_for: Callable[[Callable[[], bool]], None]) -> None:
        super().__init__(path)
        self._wait_for = wait_for
        self._file = descriptors.borrow(self._path)
        self._borrowed = [self._file]
        self._guard: descriptors.Span | None = None
        self._has_turn = False
        self._stamp: object = None
        try:
            self._make_way()
        except BaseException:
            self.close()
            raise

    def _make_way(self) -> None:
        self._wait_for(lambda: self._file.share(SHARED))
        with suppress(FileNotFoundError):
            self._open_index()
            if self._seal.is_broken():
                self._set_log_aside()
        is_held = self._file.is_locked_by_others(HELD)
        has_log = os.path.exists(self._log_path) and os.path.exists(self._index_path)
        if is_held and not has_log:
            raise OSError(
                "the file was moved or overwritten, or its -wal or -shm deleted, under a process "
                "that still has it open; stop that process"
            )
        if not (has_log and self._file.read(20).endswith(b"\2\2")):
            self._file.unlock()  # turning on WAL needs the file to itself

    def _open_index(self) -> None:
        self._shm = descriptors.borrow(self._index_path)
        self._borrowed.append(self._shm)
        self._index = identity(self._shm.stat)
        self._seal = Seal(self._file, self._shm)
        self._header = Header.of(self._shm)

    def hold(self) -> None:
        self._wait_for(lambda: self._file.share(SHARED))
        while len(self._borrowed) > 1:
            descriptors.give_back(self._borrowed.pop())
        self._open_index()
        self._wait_for(lambda: self._shm.share(IN_USE))
        self._file.share(HELD)
        super().hold()

    def guard_read(self) -> bool:
        # The second serves while a checkpoint is under way, which a reader should not wait for.
        self._guard = next(filter(self._shm.share, (BACKFILL, FIRST_READER)), None)
        return self._guard is not None

    def take_turn(self) -> bool:
        # Before SQLite's own lock: one that is dropped lets in a second writer, and even rolling
        # that one back would damage the index.
        self._has_turn = True
        if is_ours := self._shm.take_turn():
            self._header = Header.of(self._shm)
        return is_ours

    def guard_write(self) -> bool:
        self._guard = WRITER
        is_ours = self._shm.take_over(WRITER)
        # Until now the lock could be dropped, so a commit since our last look may be one that
        # the transaction has not seen.
        before, self._header = self._header, Header.of(self._shm)
        return is_ours and self._header == before

    def end_guard(self) -> None:
        if self._guard:
            self._shm.unlock(self._guard)
            self._guard = None
        if self._has_turn:
            self._shm.end_turn()
            self._has_turn = False

    def change(self) -> Change | None:
        if self._log is None:
            return None
        header = self._header if self._guard is WRITER else Header.of(self._shm)
        database, log = look_at(self._path), look_at(self._log_path)
        change = self._compare(database, log)
        if database is None or change is Change.MOVED:
            return change
        if (stamp := (database.st_ctime_ns, database.st_size, header.checkpoints)) != self._stamp:
            if self._seal.is_broken():
                return Change.OVERWRITTEN
            self._stamp = stamp
        if log and log.st_size < header.log_size and header == Header.of(self._shm):
            return Change.LOG_LOST
        return change

    def committed(self) -> Change | None:
        before, self._header = self._header, Header.of(self._shm)
        # After a checkpoint the seal must be renewed, or it would excuse the next overwriting.
        return None if self._header.checkpoints == before.checkpoints else self.change()

    def _is_our_log(self) -> bool:
        """By its content, as a backup's own log may have been written over it."""
        with suppress(FileNotFoundError), open(self._log_path, "rb") as log:
            return log.read(24)[16:] == Header.of(self._shm).salt
        return False

    def let_go(self) -> None:
        # Newer releases of SQLite also take a lock on the index for another user's.
        for descriptor in self._borrowed:
            descriptor.unlock()

    def close(self) -> None:
        while self._borrowed:
            descriptors.give_back(self._borrowed.pop())
