"""What every benchmark shares: a way to time, and a row of the report."""

import gc
import itertools
import threading
import time
from dataclasses import dataclass


@dataclass
class Row:
    """One comparison. `target` is the least advantage that we accept, and `goal` what we want."""

    work: str
    ours: float
    peer: float
    peer_name: str
    unit: str
    target: float
    higher_is_better: bool = False
    goal: float | None = None

    @property
    def advantage(self):
        better, worse = (self.ours, self.peer) if self.higher_is_better else (self.peer, self.ours)
        return better / worse if worse else float("inf")


def best_of(function, repeat=5):
    """Return the shortest of `repeat` timings, in seconds: noise only ever adds."""
    timings = []
    for _ in range(repeat):
        gc.collect()
        began = time.perf_counter()
        function()
        timings.append(time.perf_counter() - began)
    return min(timings)


class Countdown:
    """A no-op task that notes when it has been called `count` times."""

    def __init__(self, count):
        gc.collect()  # or this timing would pay for what the last one has left
        self._left = itertools.count(count - 1, -1)
        self._done = threading.Event()

    def tick(self, *_):
        if next(self._left) == 0:
            self._at = time.time()
            self._done.set()

    def seconds_since(self, moment):
        if not self._done.wait(300):
            raise TimeoutError("the work was not all done")
        return self._at - (moment if isinstance(moment, float) else moment.timestamp())
