"""Telling whether a write-ahead log still belongs to the database beside it.

SQLite can't: it applies a log to whatever file it finds. But only a checkpoint changes the file,
and the log's index records each. So a file that differs, with no checkpoint since, is another.
"""

import json
import os
import struct
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from chainsched.stores.sql.dialects.sqlite import descriptors

assert sys.platform == "linux"

SAMPLE = 2**17
"""A database begins with its change counter and the roots of its tables."""
_ATTRIBUTE = "user.chainsched"
_HEADER = struct.Struct("=14xHI12x8s56xI28xI")


class Header(NamedTuple):
    """The start of the index, as https://sqlite.org/walformat.html lays it out."""

    page_size: int
    frames: int
    salt: bytes
    """New each time that the log starts over."""
    copied: int
    attempted: int

    @classmethod
    def of(cls, index: descriptors.Descriptor) -> "Header":
        return cls._make(_HEADER.unpack(index.read(_HEADER.size).ljust(_HEADER.size, b"\0")))

    @property
    def checkpoints(self) -> tuple[bytes, int, int]:
        return self[2:]

    @property
    def log_size(self) -> int:
        return self.frames * (self.page_size + 24)


class Seal:
    """What the file held after the last checkpoint. Processes share it on the index."""

    def __init__(self, database: descriptors.Descriptor, index: descriptors.Descriptor) -> None:
        self._database, self._index = database, index
        # A copy of the index, or one from before a power cut, may have missed a checkpoint.
        self._origin = f"{_boot()} {index.stat.st_ino}"
        self._last = b"{}"  # for a file system that has no attributes

    def is_broken(self) -> bool:
        """If it is not, bring it up to date."""
        header, number = Header.of(self._index), self._database.number
        digest = [os.fstat(number).st_size, zlib.crc32(self._database.read(SAMPLE))]
        is_settled = header.copied == header.attempted and (
            header.checkpoints == Header.of(self._index).checkpoints
        )
        moment = f"{header.salt.hex()} {header.copied}" if is_settled else None
        inode = self._database.stat.st_ino
        with suppress(OSError):
            self._last = os.getxattr(self._index.number, _ATTRIBUTE)
        if last := json.loads(self._last).get(self._origin):
            if last["inode"] != inode and self._index.is_locked_by_others():
                return True
            if is_settled and last["moment"] == moment and last["digest"] != digest:
                return True
        seal = {"inode": inode, "moment": moment, "digest": digest}
        self._last = json.dumps({self._origin: seal}).encode()
        with suppress(OSError):
            os.setxattr(self._index.number, _ATTRIBUTE, self._last)
        return False


def _boot() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return os.urandom(8).hex()
