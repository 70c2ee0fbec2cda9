"""Linux's locks on an open file, which last whatever else the process opens and closes.

SQLite's own are POSIX locks. A process loses all of those on a file when it closes any descriptor
of that file, as a job does that copies it. The two kinds conflict, even within one process.
"""

import fcntl
import os
import struct
import sys
from functools import cache

assert sys.platform == "linux"

Span = tuple[int, int]
"""A first byte and a length."""
WHOLE = (0, 0)
_FLOCK = struct.Struct("hhqqi0q")


@cache
def _request(kind: int, span: Span) -> bytes:
    return _FLOCK.pack(kind, os.SEEK_SET, *span, 0)


class Descriptor:
    def __init__(self, path: str) -> None:
        self.number = os.open(path, os.O_RDONLY)
        self.stat = os.fstat(self.number)
        _open.add(self)

    def share(self, span: Span, command: int = fcntl.F_OFD_SETLK) -> bool:
        """Take a read lock, unless there is a write lock."""
        try:
            fcntl.fcntl(self.number, command, _request(fcntl.F_RDLCK, span))
        except BlockingIOError:
            return False
        return True

    def take_over(self, span: Span) -> bool:
        """Keep writers out of a span on which this process has a POSIX write lock."""
        if not (self.share(span, fcntl.F_SETLK) and self.share(span)):
            return False
        # That lock may have been dropped, and another process may have come this far too.
        fcntl.fcntl(self.number, fcntl.F_SETLK, _request(fcntl.F_UNLCK, span))
        return not self.is_locked_by_others(span)

    def take_turn(self) -> bool:
        """Take a lock of a third kind, which only chainsched uses, and which is exclusive."""
        try:
            fcntl.flock(self.number, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def end_turn(self) -> None:
        fcntl.flock(self.number, fcntl.LOCK_UN)

    def unlock(self, span: Span = WHOLE) -> None:
        fcntl.fcntl(self.number, fcntl.F_OFD_SETLK, _request(fcntl.F_UNLCK, span))

    def is_locked_by_others(self, span: Span = WHOLE) -> bool:
        found = fcntl.fcntl(self.number, fcntl.F_OFD_GETLK, _request(fcntl.F_WRLCK, span))
        return bool(_FLOCK.unpack(found)[0] != fcntl.F_UNLCK)

    def read(self, size: int) -> bytes:
        return os.pread(self.number, size, 0)

    def close(self) -> None:
        _open.discard(self)
        number, self.number = self.number, -1
        os.close(number)


# Each is changed in single steps and has no lock, since a finalizer may come here at any time.
_open: set[Descriptor] = set()
_spare: dict[Descriptor, bool] = {}


def borrow(path: str) -> Descriptor:
    stat = os.stat(path)
    for spare in _spare.copy():
        if os.path.samestat(spare.stat, stat) and _spare.pop(spare, False):
            return spare
    return Descriptor(path)


def give_back(descriptor: Descriptor) -> None:
    """It stays open while anyone locks the file: that may be the application's own connection."""
    descriptor.unlock()
    _spare[descriptor] = True
    for spare in _spare.copy():
        if _spare.pop(spare, False):
            if spare.is_locked_by_others():
                _spare[spare] = True
            else:
                spare.close()


@cache
def are_supported() -> bool:
    """Some systems that pass for Linux lack these locks."""
    probe = Descriptor("/dev/null")
    try:
        probe.is_locked_by_others()
    except OSError:
        return False
    finally:
        probe.close()
    return True


def _close_inherited() -> None:
    """A child would share its parent's locks, and keep them after the parent's death."""
    _spare.clear()
    for descriptor in list(_open):
        descriptor.close()


os.register_at_fork(after_in_child=_close_inherited)
