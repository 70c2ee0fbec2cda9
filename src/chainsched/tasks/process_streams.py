"""A program's input and output, carried on the calling thread in bounded memory."""

import codecs
import os
import selectors
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

from chainsched.tasks import process_pipes
from chainsched.tasks.process_pipes import CHUNK

STDERR_END = 2000
_MARK = 256

Write = Callable[[str], object]


class _Decoder:
    def __init__(self, write: Write) -> None:
        self._write = write
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode

    def feed(self, data: bytes) -> None:
        if text := self._decode(data):
            self._write(text)


class _Follower:
    """Passes on what is written to a file from now on, be it appended or written afresh."""

    def __init__(self, path: Path, read: Callable[[], IO[bytes]], write: Write) -> None:
        self._path = path
        self._read = read
        self._decoder = _Decoder(write)
        self._offset = 0
        # The bytes before the offset: if they change, the file was truncated or replaced.
        self._mark = b""
        self._old_mtime: int | None = None
        if path.is_file():
            with suppress(OSError), read() as file:
                status = os.fstat(file.fileno())
                file.seek(max(0, status.st_size - _MARK))
                self._mark = file.read(_MARK)
                self._offset, self._old_mtime = file.tell(), status.st_mtime_ns

    def copy(self, *, last: bool = False) -> None:
        # The file is the program's: it may come late, or never, and that fails no run.
        with suppress(OSError):
            if self._path.is_file():
                with self._read() as file:
                    self._copy_from(file, last)

    def _copy_from(self, file: IO[bytes], last: bool) -> None:
        status = os.fstat(file.fileno())
        touched = self._old_mtime not in (None, status.st_mtime_ns)
        same_again = last and touched and status.st_size == self._offset
        file.seek(self._offset - len(self._mark))
        if file.read(len(self._mark)) != self._mark or same_again:
            self._offset, self._mark = file.seek(0), b""
        while self._offset < status.st_size and (data := file.read(CHUNK)):
            self._offset += len(data)
            self._mark = (self._mark + data[-_MARK:])[-_MARK:]
            self._old_mtime = None
            self._decoder.feed(data)


class Streams:
    """Connects one program to its files and to `log`. Closing `stack` releases everything.

    With `credentials`, which are Popen's arguments, the files are opened as that user.
    """

    def __init__(
        self, stack: ExitStack, directory: Path, credentials: Mapping[str, Any], log: Write
    ) -> None:
        self.stderr_end = ""
        self._stack = stack
        self._directory = directory
        self._opener: Callable[[str, int], int] = self._open_as_ourselves
        if credentials:
            from chainsched.tasks.process_opener import Opener

            self._opener = Opener(stack, directory, **credentials)
        self._log = log
        self._pipes = stack.enter_context(process_pipes.Selector())
        self._followers: list[_Follower] = []
        self._far_ends = stack.enter_context(ExitStack())

    def connect(
        self, text: str | None, stdin: Path | None, stdout: Path | None, stderr: Path | None
    ) -> dict[str, IO[bytes]]:
        """Return the program's three standard streams, by name."""
        source = self._open(stdin, "rb") if stdin else self._spool(text)
        out = self._open(stdout, "wb") if stdout else self._capture(self._log)
        if stderr:
            err = out if stderr == stdout else self._open(stderr, "wb")
            self.follow(stderr, self._keep_end)
        else:
            err = self._capture(self._log_and_keep_end)
        return {"stdin": source, "stdout": out, "stderr": err}

    def follow(self, path: Path, write: Write | None = None) -> None:
        def read() -> IO[bytes]:
            return open(path, "rb", opener=self._open_to_follow)

        self._followers.append(_Follower(self._directory / path, read, write or self._log))

    def hand_over(self) -> None:
        """Close our copies of what the program now holds, so that its pipes can end."""
        self._far_ends.close()

    @property
    def has_pipes(self) -> bool:
        return bool(self._pipes.get_map())

    def copy(self, timeout: float, *, last: bool = False) -> None:
        """Pass on what has been written, waiting up to `timeout` if a pipe is still open."""
        for pipe, _ in self._pipes.select(timeout) if self.has_pipes else ():
            if data := os.read(pipe.fd, CHUNK):
                pipe.data.feed(data)
            else:
                self._pipes.unregister(pipe.fd)
        for follower in self._followers:
            follower.copy(last=last)

    def finish(self) -> None:
        """Pass on the rest, without waiting for the end: a background child may keep the pipes."""
        self.copy(0)
        self.copy(0, last=True)
        for pipe in self._pipes.get_map().values():
            process_pipes.drain(pipe.fd)  # with no reader, that child would die of its next line

    def _open(self, path: Path, mode: str) -> IO[bytes]:
        return self._far_ends.enter_context(open(path, mode, opener=self._opener))

    def _open_as_ourselves(self, path: str, flags: int) -> int:
        return os.open(self._directory / path, flags, 0o666)

    def _open_to_follow(self, path: str, flags: int) -> int:
        if sys.platform == "win32":
            from chainsched._win32 import open_to_read

            # Or the program could not rename its own file while we look.
            return open_to_read(self._directory / path, beside_writers=True)
        # What was a file a moment ago may be a named pipe by now.
        return self._opener(path, flags | os.O_NONBLOCK)

    def _spool(self, text: str | None) -> IO[bytes]:
        if text is None:
            return self._far_ends.enter_context(open(os.devnull, "rb"))
        # A file, unlike a pipe, needs no feeding while the program runs.
        file = self._far_ends.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        file.write(os.fsencode(text))
        file.seek(0)
        return file

    def _capture(self, write: Write) -> IO[bytes]:
        near, far = process_pipes.pipe()
        self._stack.callback(os.close, near)
        self._pipes.register(near, selectors.EVENT_READ, _Decoder(write))
        return self._far_ends.enter_context(os.fdopen(far, "wb"))

    def _keep_end(self, text: str) -> None:
        self.stderr_end = (self.stderr_end + text)[-STDERR_END:]

    def _log_and_keep_end(self, text: str) -> None:
        self._log(text)
        self._keep_end(text)
