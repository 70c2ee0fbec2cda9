"""One transaction: what its transitions can see, and what is to follow once it is stored."""

from collections.abc import Callable, Iterator, Sequence
from math import inf
from typing import Any, NamedTuple, TypeVar

from chainsched.model.definitions import Definitions
from chainsched.model.ledger import Codec, Ledger
from chainsched.model.records import OrderWork, RunRecord, Work
from chainsched.tasks.executor import Stop

SLICE = 500
"""Records that one transaction changes for a large job. A review does the next so many."""
T = TypeVar("T")


def slices(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + SLICE] for start in range(0, len(items), SLICE))


class Outside(NamedTuple):
    """What a transition can have done outside the store, with `Transaction.then`."""

    wake: Callable[[], object]
    """There may be work to claim."""
    look_by: Callable[[float], object]
    """Delayed work or a stored entry is due at that time."""
    place: Callable[[str, float | None], object]
    """A declared entry is due at that time."""
    consult: Callable[[str, float], object]
    """An entry's trigger is a user's code, to be asked for a time after that one."""
    postpone: Callable[[str, BaseException], object]
    """An entry's trigger has failed."""
    forget: Callable[[str], object]
    """An entry is gone."""
    interrupt: Callable[[int, Stop], object]
    dropped: Callable[[int, str, str], object]
    """Work has ended with that outcome and reason, and with no attempt."""
    failed: Callable[[Work, BaseException, str | None], object]
    """Work has failed, and no worker here has reported that."""
    skipped: Callable[[RunRecord], object]
    order_changed: Callable[[OrderWork, tuple[Any, ...], str], object]
    """With the order's `Standing` as it was, and the name of the listeners' method."""
    order_ended: Callable[[int], object]
    file_awaited: Callable[[], object]
    report: Callable[[BaseException, str], object]


class Transaction:
    """It may be decided more than once, and its commit may fail.

    So a transition changes nothing but records in the ledger, and puts all else off with `then`.
    A store in memory cannot roll back, so whatever may be refused is checked before any change.
    """

    __slots__ = ("effects", "is_active", "later", "ledger", "member", "now", "reviews", "slices")

    # The same for all of a scheduler's transactions, which are of a subclass that has them.
    catalog: Definitions
    store: Codec
    outside: Outside
    is_shared: bool
    is_durable: bool
    is_serial: bool
    """Whether no other transaction can overlap it."""
    keep: float | None
    idle_until = -inf
    """When this scheduler started, if no other was running then."""

    def __init__(self, ledger: Ledger, now: float, member: str | None, is_active: bool) -> None:
        self.ledger = ledger
        self.now = now
        self.member = member
        self.is_active = is_active
        self.effects: list[tuple[Callable[..., object], tuple[Any, ...]]] = []
        self.reviews: dict[str, None] | None = None
        self.later: tuple[str, ...] = ()
        self.slices = 0

    def then(self, effect: Callable[..., object], *args: object) -> None:
        """Call `effect` after the commit. It must be quick, and must not run user code."""
        self.effects.append((effect, args))

    def stir(self) -> None:
        self.effects.append((self.outside.wake, ()))

    def review(self, what: str) -> None:
        """Have `reviews` see whether what waits for this can go on.

        That is done before the commit and, where transactions overlap, again after it. So of two
        that each end half of a wait, the later one sees both.
        """
        if self.reviews is None:
            self.reviews = {}
        self.reviews[what] = None
