"""A process and all that it starts, as a job object of Windows."""

import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import create_string_buffer
from typing import Any, ClassVar

from chainsched import _win32

assert sys.platform == "win32"

_SUSPENDED = 0x4
_TERMINATE, _SET_QUOTA, _RESUME = 0x1, 0x100, 0x800
_KILL_ON_CLOSE = 0x2000
# Two classes of a job's information, and their structures: the flags of the limits, and the
# number of active processes.
_LIMITS, _LIMITS_LAYOUT = 9, f"16xI{124 if sys.maxsize > 2**32 else 92}x"
_ACCOUNTS, _ACCOUNTS_LAYOUT = 1, "40xI4x"


class Tree:
    """Windows ends it when we die, unless it is released."""

    OPTIONS: ClassVar[dict[str, Any]] = {
        "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | _SUSPENDED
    }
    """Popen's arguments for a leader that ignores Ctrl-C, and starts nothing outside the job."""
    CAN_HOLD = False

    def __init__(self, leader: int) -> None:
        self._leader = leader
        self._job: int | None = _win32.create_job(None, None)
        try:
            self._limit(_KILL_ON_CLOSE)
            with self._opened(_TERMINATE | _SET_QUOTA) as process:
                _win32.assign_to_job(self._job, process)
        except OSError:
            self.release()
            raise

    def guard(self) -> None:
        """The job does that already, so the leader may begin."""
        with self._opened(_RESUME) as process:
            _win32.resume_process(process)

    def signal(self, name: str) -> None:
        if self._job and name in ("SIGTERM", "SIGKILL"):  # Windows can only end it
            _win32.terminate_job(self._job, 1)

    def has_survivors(self) -> bool:
        if not self._job:
            return False
        accounts = create_string_buffer(struct.calcsize(_ACCOUNTS_LAYOUT))
        _win32.query_job(self._job, _ACCOUNTS, accounts, len(accounts), None)
        return bool(struct.unpack(_ACCOUNTS_LAYOUT, accounts)[0])

    def release(self) -> None:
        if self._job:
            self._limit(0)
            _win32.close_handle(self._job)
            self._job = None

    def _limit(self, flags: int) -> None:
        limits = struct.pack(_LIMITS_LAYOUT, flags)
        _win32.set_job(self._job, _LIMITS, limits, len(limits))

    @contextmanager
    def _opened(self, rights: int) -> Iterator[int]:
        process = _win32.open_process(rights, False, self._leader)
        try:
            yield process
        finally:
            _win32.close_handle(process)
