"""A directory of this host."""

import errno
import os
import re
import stat
import sys
from collections.abc import Generator, Iterable
from contextlib import suppress
from pathlib import Path

from chainsched.standard.folder import CHUNK, Stamp
from chainsched.support import printable

WINDOWS = sys.platform == "win32"

# A drive, a stream, a device, or a name that Windows would shorten to another.
_NO_FILE_ON_WINDOWS = (
    r"(?i).*:.*|.*[. ]|(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[\d¹²³]) *(\..*)?"
)
# A link or a pipe may have taken the file's place since it was looked at.
_ONLY_A_FILE = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


class LocalFolder:
    def __init__(self, path: str) -> None:
        self._path = Path(path)

    def create(self) -> None:
        missing = [it for it in (self._path, *self._path.parents) if not it.exists()]
        self._path.mkdir(parents=True, exist_ok=True)
        for directory in missing:
            _flush_directory(directory.parent)

    def show(self, name: str) -> str:
        return printable(os.path.join(self._path, name))

    def names(self) -> list[str]:
        return os.listdir(self._path)

    def stamp(self, name: str) -> Stamp | None:
        with suppress(FileNotFoundError):
            status = self._file(name).lstat()
            if stat.S_ISREG(status.st_mode):
                return Stamp(status.st_size, (status.st_ino, status.st_mtime_ns))
        return None

    def read(self, name: str) -> Generator[bytes, None, None]:
        with open(self._file(name), "rb", opener=_open_file) as file:
            while chunk := file.read(CHUNK):
                yield chunk

    def write(self, name: str, chunks: Iterable[bytes]) -> None:
        with self._file(name).open("xb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())

    def flush(self, name: str) -> None:
        with open(self._file(name), "r+b" if WINDOWS else "rb", opener=_open_file) as file:
            os.fsync(file.fileno())
        _flush_directory(self._path)

    def rename(self, old: str, new: str, *, replace: bool) -> None:
        source, target = self._file(old), self._file(new)
        if replace:
            source.replace(target)
        else:
            _rename_to_free_name(source, target)
        _flush_directory(self._path)

    def remove(self, name: str) -> None:
        self._file(name).unlink()

    def _file(self, name: str) -> Path:
        if WINDOWS and re.fullmatch(_NO_FILE_ON_WINDOWS, name):
            raise OSError(f"{name!r} is no file name on Windows; have the sender rename it")
        return self._path / name


def _open_file(path: str, flags: int) -> int:
    return os.open(path, flags | _ONLY_A_FILE)


def _rename_to_free_name(source: Path, target: Path) -> None:
    try:
        os.link(source, target)  # which, unlike a rename, refuses a name that is taken
    except OSError:  # or the file system has no hard links
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, "The name is taken", str(target)) from None
        source.rename(target)
    else:
        source.unlink()


def _flush_directory(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Windows and some network mounts cannot flush a directory.
        if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):
            raise
