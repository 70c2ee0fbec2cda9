"""A directory that is reached through no link, and that no link can replace while it is in use."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from attrs import frozen


@frozen
class Pinned:
    path: Path
    descriptor: int | None = None
    """Names count from it. Windows has none, and there the path is kept from changing."""

    def names(self) -> list[str]:
        with _held(self._at("."), self.descriptor, to_list=True) as descriptor:
            return sorted(os.listdir(self.path if descriptor is None else descriptor))

    def status(self, name: str) -> os.stat_result:
        return os.lstat(self._at(name), dir_fd=self.descriptor)

    def remove(self, name: str) -> None:
        os.unlink(self._at(name), dir_fd=self.descriptor)

    @contextmanager
    def enter(self, name: str) -> Iterator["Pinned"]:
        """Raise NotADirectoryError for anything else, such as a link to a directory."""
        with _held(self._at(name), self.descriptor) as descriptor:
            yield Pinned(self.path / name, descriptor)

    def _at(self, name: str) -> str:
        return str(self.path / name) if self.descriptor is None else name


@contextmanager
def pinned(path: Path) -> Iterator[Pinned]:
    """Go down an absolute path one name at a time, as any of them may be a link."""
    with ExitStack() as stack:
        directory = Pinned(Path())
        for name in path.parts:
            try:
                directory = stack.enter_context(directory.enter(name))
            except OSError as error:
                error.filename = str(directory.path / name)
                if (real := path.resolve()) != path and isinstance(error, NotADirectoryError):
                    error.strerror = f'No link is followed; if "{real}" is meant, write that'
                raise
        yield directory


if sys.platform == "win32":
    import errno

    from chainsched import _win32

    _JUNCTION = 0xA0000003

    @contextmanager
    def _held(name: str, within: int | None, to_list: bool = False) -> Iterator[int | None]:
        handle = _win32.hold_directory(name)
        try:
            status = os.lstat(name)
            if status.st_reparse_tag == _JUNCTION or not stat.S_ISDIR(status.st_mode):
                raise NotADirectoryError(errno.ENOTDIR, "Not a directory", name)
            yield None
        finally:
            _win32.close_handle(handle)

else:

    @contextmanager
    def _held(name: str, within: int | None, to_list: bool = False) -> Iterator[int | None]:
        # With O_PATH, passing through a directory takes no right to read it.
        access = os.O_RDONLY if to_list else getattr(os, "O_PATH", os.O_RDONLY)
        descriptor = os.open(name, access | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=within)
        try:
            yield descriptor
        finally:
            os.close(descriptor)
