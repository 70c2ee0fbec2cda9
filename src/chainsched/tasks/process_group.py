"""A running program and all that it starts: watched, paused and ended as one."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

from chainsched.tasks.context import TaskContext
from chainsched.tasks.errors import TaskStopped
from chainsched.tasks.process_streams import Streams

TICK = 0.05
"""Seconds between looks at what sends no event: a log file, or an exit that leaves pipes open."""


def signal_group(leader: int, name: str) -> bool:
    """Send the signal `name` to the group of `leader`, and say whether anyone was there."""
    if sys.platform == "win32":
        # Windows has no signals for a group. All it can do is end a tree of processes.
        if name in ("SIGTERM", "SIGKILL"):
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(leader)], capture_output=True)
        return False
    try:
        os.killpg(leader, signal.Signals[name] if name else 0)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _guard(leader: int) -> "subprocess.Popen[bytes] | None":
    """Start a shell that kills the group if we die, or it would run beside its own repeat."""
    if not os.path.exists("/bin/sh"):
        return None
    command = ["/bin/sh", "-c", 'read word || kill -s KILL -- "-$0"', str(leader)]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    )


class ProcessGroup:
    """Starts a program, given Popen's arguments, out of reach of the terminal's Ctrl-C."""

    def __init__(self, **options: Any) -> None:
        if sys.platform == "win32":
            options["creationflags"] = subprocess.CREATE_NEW_PROCESS_GROUP
        self._leader = subprocess.Popen(**options, start_new_session=True)

    def supervise(self, context: TaskContext, streams: Streams) -> int:
        """Carry output and obey the run's controls until the program ends; return its code."""
        executor, paused, guard = context.executor, False, None
        try:
            guard = _guard(self._leader.pid)
            streams.hand_over()
            while self._leader.poll() is None:
                if context.is_stopped and (stop := executor._stop):
                    self._ask_to_end(streams, stop.grace)
                    raise TaskStopped(stop.reason)
                if executor._paused != paused:
                    paused = not paused
                    self._signal("SIGSTOP" if paused else "SIGCONT")
                self._wait(streams)
            if paused:
                self._signal("SIGCONT")
        except BaseException:
            self._signal("SIGKILL")
            self._leader.wait()
            raise
        finally:
            if guard is not None:
                guard.communicate(b"over\n")
            # One more read, and no waiting for the end: a background child may keep the pipes.
            streams.copy(0, last=True)
        return self._leader.wait()

    def _ask_to_end(self, streams: Streams, grace: float) -> None:
        self._signal("SIGTERM")
        self._signal("SIGCONT")
        deadline = time.monotonic() + grace
        while self._has_members() and time.monotonic() < deadline:
            self._wait(streams)

    def _has_members(self) -> bool:
        if self._leader.poll() is None:
            return True
        if sys.platform != "win32":
            # As a container's first process we inherit orphans, which count until they are reaped.
            with suppress(ChildProcessError):
                os.waitpid(-self._leader.pid, os.WNOHANG)
        return self._signal("")

    def _wait(self, streams: Streams) -> None:
        if streams.has_pipes:
            return streams.copy(TICK)
        if self._leader.returncode is not None:
            time.sleep(TICK)
        with suppress(subprocess.TimeoutExpired):
            self._leader.wait(TICK)
        return streams.copy(0)

    def _signal(self, name: str) -> bool:
        return signal_group(self._leader.pid, name)
