"""Pipes for a program's output: making them, waiting for them, and leaving them."""

import os
import selectors
import subprocess
import sys
import threading
import time
from contextlib import suppress

CHUNK = 1 << 20
"""As much as a pipe can be made to hold, so that one read empties it."""

if sys.platform == "win32":
    from chainsched import _win32

    POLL = 0.01

    def pipe() -> tuple[int, int]:
        return _win32.pipe(CHUNK)

    class Selector(selectors.SelectSelector):
        """Windows can wait only for sockets, so this one polls."""

        def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
            deadline = time.monotonic() + (timeout or 0)
            while True:
                ready = [it for it in self.get_map().values() if _win32.is_readable(it.fd)]
                if ready or time.monotonic() >= deadline:
                    return [(it, selectors.EVENT_READ) for it in ready]
                time.sleep(POLL)

    def drain(descriptor: int) -> None:
        def discard(copy: int) -> None:
            with open(copy, "rb", buffering=0) as output:
                while output.read(CHUNK):
                    pass

        name = "chainsched-drain"
        threading.Thread(target=discard, args=[os.dup(descriptor)], name=name, daemon=True).start()

else:
    pipe, Selector = os.pipe, selectors.DefaultSelector

    def drain(descriptor: int) -> None:
        command, quiet = ["/bin/sh", "-c", "exec 3<&0; cat <&3 &"], subprocess.DEVNULL
        with suppress(OSError):
            subprocess.run(
                command, stdin=descriptor, stdout=quiet, stderr=quiet, start_new_session=True
            )
