"""Keeping an operator's questions out of the way of runs."""

import threading
from collections.abc import Iterable, Iterator
from time import perf_counter, sleep
from typing import TypeVar

SLICE = 0.0003
MOST_WAIT = 0.005
T = TypeVar("T")


class _Turn(threading.local):
    ends = 0.0


_turn = _Turn()
hurrying: set[int] = set()
"""Threads that let go of the interpreter at each statement, and would wait a slice for each."""


def give_way() -> None:
    """Let other threads have the interpreter, if this one has had it for a while.

    They would otherwise wait 5 ms for it, and a run passes through several on its way to start.
    """
    if (now := perf_counter()) > _turn.ends:
        sleep(0)
        while (
            hurrying and threading.get_ident() not in hurrying and perf_counter() < now + MOST_WAIT
        ):
            sleep(SLICE)
        back = perf_counter()
        # A thread that computes gives nothing back for 5 ms. Then take as long a turn as it did.
        _turn.ends = back + max(SLICE, back - now)


def paced(items: Iterable[T]) -> Iterator[T]:
    """Give way between the items, which costs a single one nothing."""
    for number, item in enumerate(items):
        if number:
            give_way()
        yield item
