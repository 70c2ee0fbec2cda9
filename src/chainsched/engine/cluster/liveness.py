"""Knowing for certain that a process is gone, so that nobody need wait for its lease."""

import os
import sys
from functools import cache

if sys.platform == "win32":
    from chainsched import _win32


def birth(pid: int) -> str | None:
    """Return what tells this process from any other with its pid; None where we cannot know."""
    space = _pid_space()
    return space and f"{space} {_start_time(pid)}"


def is_dead(born: str | None, pid: int) -> bool:
    # A pid means nothing on another machine, after a reboot, or in another container.
    if born is None or born.rpartition(" ")[0] != _pid_space():
        return False
    try:
        if sys.platform != "win32":  # where signal 0 is Ctrl-C
            os.kill(pid, 0)
        return birth(pid) != born
    except ProcessLookupError:
        return True
    except PermissionError:  # another user's, whose details may be hidden
        return False


def _pid_space() -> str | None:
    return _space_of(os.getpid())


@cache
def _space_of(this: int) -> str | None:
    """By pid, as a forked child may be in another."""
    if sys.platform == "win32":
        import socket

        return f"{socket.gethostname()} {_win32.boot_time()}"
    try:
        boot = _read("/proc/sys/kernel/random/boot_id").decode().strip()
        return f"{boot} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return None


def _start_time(pid: int) -> str | None:
    if sys.platform == "win32":
        return str(_win32.start_time(pid))
    state, *fields = _status(pid)
    return None if state == b"Z" else fields[18].decode()


def is_running(born: str | None, pid: int) -> bool | None:
    """Whether that very process exists and is not held by a signal; None if we cannot see it."""
    if born is None or born.rpartition(" ")[0] != _pid_space():
        return None
    try:
        is_there = birth(pid) == born
    except PermissionError:
        return None
    return is_there and (sys.platform == "win32" or _status(pid)[0] not in (b"T", b"t"))


def _status(pid: int) -> list[bytes]:
    try:
        return _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    except OSError:
        return [b"Z"]


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
