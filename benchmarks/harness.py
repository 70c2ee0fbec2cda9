"""What every benchmark shares: a way to time, and a row of the report."""

import gc
import time
from dataclasses import dataclass


@dataclass
class Row:
    """One comparison. `target` is the least advantage over the peer that we accept."""

    work: str
    ours: float
    peer: float
    peer_name: str
    unit: str
    target: float
    higher_is_better: bool = False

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
