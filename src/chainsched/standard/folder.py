"""What a transfer needs of a directory, here or on a server."""

from collections.abc import Generator, Iterable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from chainsched.standard.connection import Connection
from chainsched.support import printable

CHUNK = 1 << 20


class Stamp(NamedTuple):
    """Differs once a file has been written to."""

    size: int
    version: object


class Folder(Protocol):
    """Each failure is an OSError."""

    def show(self, name: str) -> str:
        """Return the file's path or URL, for a message."""

    def names(self) -> list[str]:
        """Return all that it holds, unchecked."""

    def stamp(self, name: str) -> Stamp | None:
        """Return None unless a regular file has this name."""

    def read(self, name: str) -> Generator[bytes, None, None]: ...

    def write(self, name: str, chunks: Iterable[bytes]) -> None:
        """Make a new file, and flush it."""

    def flush(self, name: str) -> None:
        """Flush a file that is there already."""

    def rename(self, old: str, new: str, *, replace: bool) -> None: ...

    def remove(self, name: str) -> None: ...


class RemoteFolder:
    """What the folders of both protocols share."""

    def __init__(self, connection: Connection, url: str) -> None:
        self._connection = connection
        self._url = url.removesuffix("/")

    def show(self, name: str) -> str:
        return printable(f"{self._url}/{name}")

    def _call(self, verb: str, name: str) -> AbstractContextManager[None]:
        return self._connection.call(f"{verb} {self.show(name)}")
