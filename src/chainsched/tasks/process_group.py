"""A running program and all that it starts: watched, paused and ended as one."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

from chainsched.tasks.executor import TaskExecutor
from chainsched.tasks.process_stop import Countdown, raise_if_stopped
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


def has_survivors(leader: int) -> bool:
    """Say whether the group of a `leader` that has been waited for still has members."""
    if sys.platform != "win32":
        # As a container's first process we inherit orphans, which count until they are reaped.
        with suppress(ChildProcessError):
            os.waitpid(-leader, os.WNOHANG)
    return signal_group(leader, "")


def _guard(leader: int) -> "subprocess.Popen[bytes] | None":
    """Start a shell that kills the group if we die, or it would run beside its own repeat."""
    if not os.path.exists("/bin/sh"):
        return None
    script = 'trap "" TERM INT HUP; read word || kill -s KILL -- "-$0"'
    command = ["/bin/sh", "-c", script, str(leader)]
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

    def supervise(self, run: TaskExecutor, streams: Streams) -> int:
        """Carry output and obey the run's controls until the program ends; return its code."""
        countdown, guard = Countdown(), None
        try:
            guard = _guard(self._leader.pid)
            streams.hand_over()
            self._watch(run, streams, countdown)
        except BaseException:
            self._kill()
            raise
        finally:
            if guard is not None:
                guard.communicate(b"over\n")
            streams.finish()
        code = self._leader.wait()
        raise_if_stopped(run, code, was_asked=countdown.is_asked)
        return code

    def _watch(self, run: TaskExecutor, streams: Streams, countdown: Countdown) -> None:
        leader, is_held = self._leader, False
        while leader.poll() is None or (countdown.is_asked and has_survivors(leader.pid)):
            stop = run._stop
            if stop and countdown.follow(stop):
                self._signal("SIGTERM")
                self._signal("SIGCONT")  # whoever has stopped it
            if countdown.is_over:
                self._kill()
                return
            if is_held != (run._paused and not stop):
                is_held = not is_held
                self._signal("SIGSTOP" if is_held else "SIGCONT")
                run._stand_still(is_held and sys.platform != "win32")
            self._wait(streams)
        if is_held:
            self._signal("SIGCONT")

    def _kill(self) -> None:
        self._signal("SIGKILL")
        self._leader.wait()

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
