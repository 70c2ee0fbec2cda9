"""How ready work waits, and how it is claimed.

Work that a pause or a limit holds back stays ready, and is simply not asked for. So waiting costs
nothing for each waiter, and a subqueue holds only work to which the same rules apply.
"""

from typing import Any, NamedTuple

from attrs import define

from chainsched.model.records import LAUNCH, RUNNING, Work
from chainsched.tasks.locks import Need

# The traits that tell the subqueues of one queue apart.
BY_HAND = 1  # passes `pause_all`
FORCED = 2  # passes its job being stopped
TIMED = 4  # is for the timer thread of a ManualService too
OF_ENTRY = 8  # goes first among work of its priority
ADMITTED = 16  # has its place among its chain's `max_orders`
SUSPECT = 32  # has seen crashes
KEYED = 64  # waits apart by its keys

KEY, KEY_SIZE = "#", 21
"""Each digest in `Work.keys` begins with that, and so does the resource of each of its needs."""

SUSPECT_AFTER = 2
URGENCY = 2**23
"""More than any two priorities differ by."""

Subqueue = tuple[str, int, str | None]
"""A queue, traits, and the one member that may serve it, if only one may."""
Window = tuple[str, int]
"""Which keys of a subqueue to look at: so many after that one, going round."""
FIRST_WINDOW: Window = ("", 16)


def subqueue_of(work: Work) -> Subqueue:
    traits = TIMED if work.timed else 0
    if work.entry is not None and type(work) is Work:
        traits |= OF_ENTRY
    if work.origin is LAUNCH:
        traits |= BY_HAND
    if work.forced or work.holds or work.crashes or work.keys:
        traits |= FORCED * work.forced | ADMITTED * bool(work.holds)
        traits |= SUSPECT * (work.crashes >= SUSPECT_AFTER) | KEYED * bool(work.keys)
    return work.queue, traits, work.home


def digests(keys: str) -> list[str]:
    return [keys[start : start + KEY_SIZE] for start in range(0, len(keys), KEY_SIZE)]


def rank_of(work: Work) -> int:
    return -work.priority - URGENCY if work.urgent else -work.priority


def position(rank: int, id: int) -> int:
    """Return a number by which work is in order: by rank, and then by age."""
    return (rank << 64) + id


def position_of(work: Work) -> int:
    return position(rank_of(work), work.id)


def rank_and_id(position: int) -> tuple[int, int]:
    return divmod(position, 1 << 64)


FIRST, LAST = position(-(2**30), 0), position(2**30, 0)
NEWEST = 2**63 - 1


# Work that has seen two crashes runs with no other such work, so that the culprit shows.
SUSPECTS = Need("suspects", None, True)


class Demands(NamedTuple):
    """What decides whether the work of a queue may start."""

    label: str | None = None
    """That of its job, unless several jobs share the queue."""
    needs: tuple[Need, ...] = ()
    admission: Need | None = None
    """A place among its chain's `max_orders`."""
    on_interrupt: str | None = None

    def needs_with(self, traits: int) -> tuple[Need, ...]:
        first = (self.admission,) if self.admission and not traits & ADMITTED else ()
        common = (need for need in self.needs if need.key is None)
        return (*first, *common, *[SUSPECTS] * bool(traits & SUSPECT))

    def needs_for(self, keys: str | None) -> tuple[Need, ...]:
        """Return those that work with these keys has besides."""
        keyed = (need for need in self.needs if need.key is not None)
        return tuple(
            Need(f"{digest}:{need.resource}", *need[1:])
            for digest, need in zip(digests(keys or ""), keyed, strict=False)
        )

    @classmethod
    def from_data(cls, label: Any, needs: Any, admission: Any, on_interrupt: Any) -> "Demands":
        return cls(
            label, tuple(Need(*it) for it in needs), admission and Need(*admission), on_interrupt
        )


@define(repr=False)
class Claim:
    """A request for the first ready work of some subqueues. A store never overfills a need."""

    subqueues: tuple[Subqueue, ...]
    lane: object
    """Claims for one lane share its free workers, in their order."""
    count: int
    needs: tuple[Need, ...] = ()
    on_interrupt: str | None = None
    first: int = FIRST
    before: int = LAST
    """With `first`, bounds on the position."""
    newest: int = NEWEST
    """A bound on the id."""
    keys: str | None = None
    """For a keyed subqueue: those of the work."""


def start(
    work: Work, owner: str | None, now: float, needs: tuple[Need, ...], on_interrupt: str | None
) -> None:
    """Make the record that of work which has just been claimed."""
    work.status, work.owner, work.started, work.on_interrupt = RUNNING, owner, now, on_interrupt
    work.claims += 1
    if needs:
        work.holds += needs
