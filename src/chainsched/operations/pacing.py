"""Keeping an operator's questions out of the way of runs."""

import threading
from time import perf_counter, sleep

SLICE = 0.0003


class _Turn(threading.local):
    ends = 0.0


_turn = _Turn()


def give_way() -> None:
    """Let other threads have the interpreter, if this one has had it for a while.

    They would otherwise wait 5 ms for it, and a run passes through several on its way to start.
    """
    if (now := perf_counter()) > _turn.ends:
        sleep(0)
        back = perf_counter()
        # A thread that computes gives nothing back for 5 ms. Then take as long a turn as it did.
        _turn.ends = back + max(SLICE, back - now)
