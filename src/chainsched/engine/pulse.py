"""How the scheduler stands, and how any thread asks for another step."""

import threading
from collections.abc import Callable
from math import inf

from chainsched.clock import Clock


class Pulse:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.is_started = False
        self.is_active = False
        """Whether entries fire."""
        self.is_serving = False
        """Whether services are given work."""
        self.member: str | None = None
        self.leased_until = inf
        """By the monotonic clock: until when no other member can take this one's work."""

        self.wanted = False
        """Whether something has happened that the last step may not have seen."""
        self.is_stirred = False
        """Whether a thread has asked for a step since keys were last looked at."""
        self.control = False
        """Whether other processes may have asked or changed something."""
        self.look_at = -inf
        """When to ask the store for delayed work and stored entries."""
        self.hurried: dict[int, None] = {}
        """The work for which tasks have begun to wait."""
        self.errands: dict[str, Callable[[], None]] = {}
        """Rare things to do after the next step, and before another."""
        self.alarm = inf
        """When the launcher will wake by itself."""
        self.bell = threading.Lock()
        """The launcher sleeps in `acquire`: far cheaper to ring than an Event."""

    def wake(self) -> None:
        self.wanted = self.is_stirred = True
        if self.bell.locked():
            try:  # noqa: SIM105 (a context manager would cost more than the rest)
                self.bell.release()
            except RuntimeError:  # another thread rang first
                pass

    def wake_by(self, moment: float) -> None:
        if moment < self.alarm:
            self.alarm = moment
            self.wake()

    def look_by(self, moment: float) -> None:
        if moment < self.look_at:
            self.look_at = moment
        self.wake_by(moment)

    def alert(self) -> None:
        self.control = True
        self.wake()
