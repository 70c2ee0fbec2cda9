"""What a stop means for a process: when it is signalled, and how its end counts."""

import signal
import threading
import time
from math import inf

from chainsched.tasks.errors import TaskStopped
from chainsched.tasks.executor import Stop, TaskExecutor

LAST_CALL = 1.0
"""Seconds between TERM and KILL once a shutdown's grace is over."""
NOTICE = 1.0
"""Seconds by which a signal to all of a service's processes may be ahead of our shutdown."""

# A shell reports a death by signal as 128 plus its number.
_TOLD_TO_END = {code for it in (signal.SIGTERM, signal.SIGINT) for code in (-it, 128 + it)}


class Countdown:
    """The times of TERM and KILL. A later stop can only bring them forward."""

    def __init__(self) -> None:
        self._term_at = self._kill_at = inf
        self.is_asked = False
        """Whether the time for TERM has come."""

    def follow(self, stop: Stop) -> bool:
        """Take note of the stop, and say whether to send TERM now, which is so just once."""
        now = time.monotonic()
        term, kill = (stop.grace, stop.grace + LAST_CALL) if stop.patient else (0, stop.grace)
        self._term_at = min(self._term_at, now + term)
        self._kill_at = min(self._kill_at, now + kill)
        was_asked, self.is_asked = self.is_asked, now >= self._term_at
        return self.is_asked and not was_asked

    @property
    def is_over(self) -> bool:
        return time.monotonic() >= self._kill_at


def raise_if_stopped(run: TaskExecutor, code: int, *, was_asked: bool) -> None:
    """Raise TaskStopped if the process that ended with `code` did so because of a stop."""
    was_told = code in _TOLD_TO_END
    if was_told:
        changed = threading.Event()
        with run._waking(changed.set):
            if run._stop is None:
                changed.wait(NOTICE)
    # Not `context.is_stopped`, which would make any outcome "stopped".
    stop = run._stop
    if stop and (was_asked or was_told) and not (stop.again and code == 0):
        raise TaskStopped(stop.reason)
