"""Tells when a file has settled on a new version."""

import errno
import math
import os
import stat
import time
from pathlib import Path
from typing import NamedTuple

COARSEST_TICK = 2.0
"""Seconds within which some file system gives two edits the same time stamp."""


class Version(NamedTuple):
    """A file as one look found it: its content, or the errno and words for why it has none."""

    stamp: tuple[int, ...] = ()
    content: bytes = b""
    problem: tuple[int | None, str | None] | None = None


class WatchedFile:
    """Watches a path, not an inode, so a rename over it or a swapped link is an edit too."""

    def __init__(self, path: Path, max_bytes: int) -> None:
        self.path = path
        self._name = os.fspath(path)
        self._max_bytes = max_bytes
        self._seen: Version | None = None
        self._settled: Version | None = None
        self._stamped_at = self._read_at = -math.inf

    @property
    def is_quiet(self) -> bool:
        """False while a change is settling."""
        return self._seen is self._settled

    def read(self) -> Version:
        """Return the file as it is now, or raise OSError."""
        self._settled = None
        return self.poll()

    def poll(self) -> Version:
        """Return the last version that two polls in a row have seen, or raise its OSError.

        It is the same object until another version settles.
        """
        version, settled = self._look(), self._settled
        if (seen := self._seen) is not None and (version is seen or version == seen):
            settled = seen
        else:
            self._seen, settled = version, settled or version
        self._settled = settled
        if settled.problem:
            raise OSError(*settled.problem, self._name)
        return settled

    def _look(self) -> Version:
        seen = self._seen
        try:
            status = os.stat(self._name)
            stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if seen is None or stamp != seen.stamp:
                self._stamped_at = time.monotonic()
            elif self._read_at > self._stamped_at + COARSEST_TICK:
                # Only a reading made after the stamp's tick was over is sure to be the last word.
                return seen
            return Version(stamp, self._content(status))
        except OSError as error:
            return Version(problem=(error.errno, error.strerror))

    def _content(self, status: os.stat_result) -> bytes:
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        if status.st_size > self._max_bytes:
            raise OSError(errno.EFBIG, f"Larger than the limit of {self._max_bytes:,} bytes")
        now = time.monotonic()
        with self.path.open("rb") as file:
            content = file.read(self._max_bytes)
        self._read_at = now
        return content
