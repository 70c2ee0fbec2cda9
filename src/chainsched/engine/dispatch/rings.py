"""The keys of a subqueue take turns, and a step looks only at the next few of them."""

from collections.abc import Callable
from typing import NamedTuple

from attrs import define

from chainsched.engine.dispatch.limits import Places
from chainsched.model.queues import FIRST_WINDOW, Claim, Demands, Subqueue, Window
from chainsched.stores.base import StepLedger
from chainsched.tasks.locks import UNLIMITED, Need

SPARE = 4
MAX_WINDOW = 512
REST = 0.00005
"""Seconds for each key after a round in which none had room, so that other work has its steps."""


class Key(NamedTuple):
    """One that has room."""

    keys: str
    head: int
    needs: tuple[Need, ...]
    room: int


@define(eq=False, repr=False)
class Look:
    """What one step has seen of a subqueue, and done with it."""

    seen: list[str]
    open: list[Key]
    asked: int = 0
    """For how many of the open ones it has made a claim in their turn."""

    def claims(self, claim: Claim) -> list[Claim]:
        """Share out a claim for the whole subqueue among the keys whose turn it is."""
        keys = [key for key in self.open if key.head < claim.before]
        share, left, claims = -(-claim.count // max(len(keys), 1)), claim.count, []
        for key in keys:
            if left <= 0:
                break
            left -= (count := min(share, key.room))
            needs = claim.needs + key.needs
            bounds = (claim.first, claim.before, claim.newest)
            claims.append(
                Claim(
                    claim.subqueues, claim.lane, count, needs, claim.on_interrupt, *bounds, key.keys
                )
            )
        if claims and not self.asked:
            self.asked = self.open.index(keys[len(claims) - 1]) + 1
        return claims


@define(eq=False, repr=False)
class Ring:
    window: Window = FIRST_WINDOW
    began: str | None = None
    """While it goes round in search of a key with room: the key after which it set out."""
    passed: int = 0
    is_stale: bool = False
    """Whether a key that it has passed may have got room since."""
    rests_until: float = 0.0

    def turn(self, look: Look, now: float) -> bool:
        """Move the window on, and say whether the next should be looked at without delay."""
        (after, size), seen, began = self.window, look.seen, self.began
        last = look.open[look.asked - 1].keys if look.asked else after
        if began is None or look.open or len(seen) < size:
            self.began, self.passed, self.is_stale = None, 0, False
        if len(seen) < size:  # which are all of them
            self.window = (last, len(seen) + SPARE)
            return False
        if look.asked < len(look.open):
            used = seen.index(last) + 1 if look.asked else 0
            self.window = (last, min(used + used // 4 + SPARE, MAX_WINDOW) if used else size)
            return False
        self.window = (seen[-1], min(size * (2 if look.open else 8), MAX_WINDOW))
        if not look.open:
            self.began, self.passed = after if began is None else began, self.passed + size
            if began is not None and size == MAX_WINDOW and _is_between(after, began, seen[-1]):
                self.window, self.rests_until = (seen[-1], 1), now + self.passed * REST
                self.began = None
                return False
        return True


def _is_between(after: str, key: str, last: str) -> bool:
    """Going round."""
    return after < key <= last if after < last else not last < key <= after


class Rings:
    def __init__(self, wake_by: Callable[[float, float], None]) -> None:
        """`wake_by` takes the time at which a step is wanted, and the time now."""
        self._wake_by = wake_by
        self._rings: dict[Subqueue, Ring] = {}
        self.looks: dict[Subqueue, Look | None] = {}
        """This step's. None is for a subqueue that rests."""

    def look(
        self, ledger: StepLedger, subqueue: Subqueue, demands: Demands, places: Places
    ) -> Look | None:
        """Return None unless a key has room."""
        ring = self._rings.get(subqueue)
        if ring is not None and 0 < ring.rests_until - places.now <= 60:
            self.looks[subqueue] = None
            return None
        if (look := self.looks.get(subqueue)) is None:
            heads = ledger.keys(subqueue)
            look = self.looks[subqueue] = Look([keys for keys, _ in heads], [])
            for keys, head in heads:
                needs = demands.needs_for(keys)
                if (room := min(map(places.room, needs), default=UNLIMITED)) > 0:
                    look.open.append(Key(keys, head, needs, room))
        return look if look.open else None

    def end_rests(self) -> None:
        for ring in self._rings.values():
            ring.rests_until = 0.0

    def turn(self, ledger: StepLedger, now: float, has_changed: bool) -> bool:
        """Before the claims are made. Return whether another step should follow at once."""
        present, goes_on = ledger.subqueues, False
        rings = self._rings = {key: it for key, it in self._rings.items() if key in present}
        for subqueue, look in self.looks.items():
            ring = rings.setdefault(subqueue, Ring())
            ring.is_stale |= has_changed
            goes_on |= look is not None and ring.turn(look, now)
            if ring.rests_until > now and ring.is_stale:
                self._wake_by(ring.rests_until, now)
        ledger.set_windows({subqueue: ring.window for subqueue, ring in rings.items()})
        self.looks = {}
        return goes_on
