"""Whose turn it is at a lock or a limit."""

from collections.abc import Callable, Iterable
from math import inf
from typing import Protocol

from chainsched.model.queues import LAST
from chainsched.stores.base import StepLedger
from chainsched.tasks.locks import NO_HOLDERS, Need

Holders = Callable[[str], tuple[int, bool]]


class Waiter(Protocol):
    """The first work of a subqueue."""

    head: int
    needs: tuple[Need, ...]
    will_start: bool
    """Whether a worker will take it if it gets its places."""
    obstacle: Need | None
    before: int


class Places:
    """How the resources are held at one moment."""

    def __init__(self, ledger: StepLedger, now: float) -> None:
        self._ledger, self.now = ledger, now
        self.frees_at = inf
        """The first time at which a rate that was asked about will have more room."""

    def holders(self, resource: str) -> tuple[int, bool]:
        """Once one of a rate's places is free, only a claim finds out how many are."""
        if (frees_at := self._ledger.frees_at(resource)) <= self.now:
            return NO_HOLDERS
        self.frees_at = min(self.frees_at, frees_at)
        return self._ledger.holders(resource)

    def room(self, need: Need) -> int:
        return need.room(self.holders(need.resource))


def have_room(needs: Iterable[Need], holders: Holders) -> bool:
    for need in needs:  # noqa: SIM110 (a generator would cost more than the rest)
        if need.room(holders(need.resource)) <= 0:
            return False
    return True


def sort_out(waiters: Iterable[Waiter], holders: Holders) -> None:
    """Set what each waits for, if anything, and the position at which a rival's turn comes.

    Places are taken all at once or not at all, so nothing can deadlock. Work that waits only for
    locks keeps later work from them, so nothing can starve.
    """
    promised: dict[str, tuple[int, bool]] = {}
    awaited: set[str] = set()
    takers: dict[str, list[Waiter]] = {}
    for waiter in sorted(waiters, key=lambda it: it.head):
        needs, waiter.before = waiter.needs, LAST
        held = [promised.get(need.resource) or holders(need.resource) for need in needs]
        lacking = [
            need
            for need, now in zip(needs, held, strict=True)
            if need.resource in awaited or need.room(now) <= 0
        ]
        waiter.obstacle = lacking[0] if lacking else None
        if lacking and all(map(_is_lock, lacking)):
            awaited.update(need.resource for need in needs if _is_lock(need))
        elif lacking or not waiter.will_start:
            continue
        for need, (count, _) in zip(needs, held, strict=True):
            if not lacking:
                promised[need.resource] = (count + 1, need.exclusive)
            earlier = takers.setdefault(need.resource, [])
            if lacking and _is_lock(need):  # a shared user never passes a waiting exclusive one
                for rival in earlier:
                    rival.before = min(rival.before, waiter.head)
                earlier.clear()
            elif not lacking:
                earlier.append(waiter)


def _is_lock(need: Need) -> bool:
    return need.resource.startswith("lock:")
