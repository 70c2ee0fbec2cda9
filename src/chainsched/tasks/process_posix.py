"""A process and all that it starts, as a process group."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any, ClassVar

assert sys.platform != "win32"


class Tree:
    OPTIONS: ClassVar[dict[str, Any]] = {"start_new_session": True}
    """Popen's arguments for a leader, out of reach of the terminal's Ctrl-C."""
    CAN_HOLD = True

    def __init__(self, leader: int) -> None:
        self._leader = leader
        self._guard: subprocess.Popen[bytes] | None = None

    def guard(self) -> None:
        """Start a shell that kills the group if we die, or it would run beside its own repeat."""
        if os.path.exists("/bin/sh"):
            script = 'trap "" TERM INT HUP; read word || kill -s KILL -- "-$0"'
            command, quiet = ["/bin/sh", "-c", script, str(self._leader)], subprocess.DEVNULL
            self._guard = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
            )

    def signal(self, name: str) -> bool:
        """Say whether anyone was there."""
        try:
            os.killpg(self._leader, signal.Signals[name] if name else 0)
        except (ProcessLookupError, PermissionError):
            return False
        return True

    def has_survivors(self) -> bool:
        """Call it once the leader has been waited for."""
        # As a container's first process we inherit orphans, which count until they are reaped.
        with suppress(ChildProcessError):
            os.waitpid(-self._leader, os.WNOHANG)
        return self.signal("")

    def release(self) -> None:
        """Let what is left of it outlive us."""
        if self._guard is not None:
            self._guard.communicate(b"over\n")
