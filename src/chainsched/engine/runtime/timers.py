"""Quick calls at times on the monotonic clock: deadlines, polls, and the watch on the lease."""

import threading
from collections.abc import Callable
from math import inf

from chainsched.engine.agenda import Agenda
from chainsched.engine.pulse import Pulse

Timer = Callable[[], object]
MAX_WAIT = 60.0


class Timers:
    """Steps call `run_due`. Where a step may wait for a database, a thread of their own does."""

    def __init__(self, lock: threading.RLock, pulse: Pulse) -> None:
        self._lock, self._pulse, self._clock = lock, pulse, pulse.clock
        self.agenda: Agenda[Timer] = Agenda()
        self._bell: threading.Event | None = None

    def after(self, delay: float | None, timer: Timer) -> None:
        """Have it called, under the lock, after so many seconds. None calls that off."""
        with self._lock:
            first = self.agenda.first
            self.agenda.put(timer, None if delay is None else self._clock.monotonic() + delay)
            if delay is not None and self.agenda.first < first:
                self._bell.set() if self._bell else self._pulse.wake_by(self._clock.now() + delay)

    @property
    def first(self) -> float:
        """When a step is needed for their sake."""
        return inf if self._bell else self.agenda.first

    def run_due(self) -> None:
        if (elapsed := self._clock.monotonic()) >= self.agenda.first:
            with self._lock:
                for timer in self.agenda.pop_due(elapsed, 2**30):
                    timer()

    def start(self) -> None:
        self._bell = bell = threading.Event()
        name = "chainsched-timers"
        threading.Thread(target=self._keep_time, args=(bell,), name=name, daemon=True).start()

    def stop(self) -> None:
        bell, self._bell = self._bell, None
        if bell is not None:
            bell.set()

    def _keep_time(self, bell: threading.Event) -> None:
        while self._bell is bell:
            self.run_due()
            bell.wait(min(self.agenda.first - self._clock.monotonic(), MAX_WAIT))
            bell.clear()
