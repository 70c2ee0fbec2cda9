"""Opens files with the rights of another user, who may have put a link where a file is expected.

A process has one user for all its threads, so this file is also run as a helper process, which
becomes that user and sends back descriptors. It must import nothing of the package.
"""

import array  # noqa: F401  for `send_fds`, while the library can still be read
import errno
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

ANSWER_WAIT = 30
_MAX_MESSAGE = 1 << 16


class Opener:
    """An `opener` for `open`. Names count from `directory`, and closing `stack` ends it."""

    def __init__(
        self, stack: ExitStack, directory: Path, user: int, group: int, extra_groups: Sequence[int]
    ) -> None:
        self._stack = stack
        self._directory = directory
        self._ids = (user, group, *extra_groups)
        self._link: socket.socket | None = None

    def __call__(self, path: str, flags: int) -> int:
        if sys.platform == "win32":
            raise NotImplementedError
        link = self._link = self._link or self._start()
        try:
            link.sendall(b"%d %b" % (flags, os.fsencode(path)))
            answer, descriptors, _, _ = socket.recv_fds(link, _MAX_MESSAGE, 1)
        except ConnectionError:  # it has no right to become that user
            answer, descriptors = b"", []
        except TimeoutError:
            link.close()  # or a late answer would pass for that to the next question
            raise
        if not descriptors:
            number = int(answer or errno.EPERM)
            raise OSError(number, f"{os.strerror(number)} for the program's user", path)
        os.set_inheritable(descriptors[0], False)
        return descriptors[0]

    def _start(self) -> socket.socket:
        near, far = socket.socketpair()
        self._stack.enter_context(near).settimeout(ANSWER_WAIT)
        with far:
            helper = subprocess.Popen(
                [sys.executable, "-I", "-S", __file__, *map(str, self._ids)],
                stdin=far.fileno(),
                cwd=self._directory,
                env={name: value for name, value in os.environ.items() if "LIBRARY_PATH" in name},
                start_new_session=True,
            )
        self._stack.enter_context(helper)
        self._stack.callback(helper.kill)
        return near


def _serve(user: int, group: int, *extra_groups: int) -> None:
    if sys.platform == "win32":
        return
    try:
        os.setgroups(extra_groups)
        os.setgid(group)
        os.setuid(user)
    except PermissionError:
        return
    link = socket.socket(fileno=0)
    while question := link.recv(_MAX_MESSAGE):
        flags, path = question.split(b" ", 1)
        try:
            descriptor = os.open(path, int(flags), 0o666)
        except OSError as error:
            link.sendall(str(error.errno).encode())
        else:
            socket.send_fds(link, [b"0"], [descriptor])
            os.close(descriptor)


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:]))
