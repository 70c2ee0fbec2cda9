"""Doing one thing to many orders, a slice at a time."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from chainsched._pacing import give_way
from chainsched._values import one_of
from chainsched.engine.order import STATUSES, Order, OrderHost
from chainsched.model import orders, steering
from chainsched.model.records import CANCELLED, FAILED, SUSPENDED, OrderFilter, OrderWork, work_id
from chainsched.model.transaction import Transaction
from chainsched.stores.base import Queries
from chainsched.types import OrderAction

SLICE = 200
SKEW = 60
_GOING = (*STATUSES["waiting"], *STATUSES["running"])
_ACTIONS: dict[str, tuple[Callable[[Transaction, OrderWork], None], tuple[str, ...]]] = {
    "retry": (steering.retry, (FAILED, CANCELLED, SUSPENDED)),
    "cancel": (orders.cancel, (*_GOING, SUSPENDED)),
    "suspend": (steering.suspend, _GOING),
    "resume": (steering.resume, (SUSPENDED,)),
}
"""Each, with the statuses that it is for."""


class Batch:
    """It takes each order once, the newest first, and none that was added after it was made.

    To repeat a slice does no harm: an order that has gone on since is left alone.
    """

    def __init__(
        self,
        host: OrderHost,
        action: OrderAction,
        wanted: OrderFilter,
        numbers: Iterable[str] | None,
        cursor: str | None,
    ) -> None:
        # One that has gone on may have been dealt with already, or have only now come to match.
        self._host, self._minds_moves = (
            host,
            action in ("retry", "resume") or wanted.state is not None,
        )
        self._change, statuses = _ACTIONS[one_of(action, "action", _ACTIONS)]
        self._numbers = (
            None if numbers is None else sorted({work_id(it) or 0 for it in numbers})[::-1]
        )
        if action == "retry" and numbers is None and wanted.statuses is None:
            statuses = (FAILED,)  # the others were stopped on purpose
        self._wanted = wanted._replace(
            statuses=[it for it in statuses if it in (wanted.statuses or statuses)]
        )
        self._made = host.catalog.clock.now()
        if cursor is None:
            self._before = max(self._next(2**63 - 1, 1), default=0) + 1
        else:
            self._before, self._made = _read(cursor)

    @property
    def cursor(self) -> str | None:
        """For `orders.batch`, in any process; None once it is done."""
        return f"{self._before}:{self._made!r}" if self._before > 1 else None

    def count(self) -> int:
        """Return how many orders are left that it applies to."""
        wanted, numbers = self._wanted._replace(before=self._before), self._numbers
        if numbers is None:
            return sum(self._host.transactions.scan(lambda it: it.order_counts(wanted)).values())

        def count(ledger: Queries) -> int:
            ledger.expect(works=numbers)
            found = (ledger.work(id) for id in numbers if id < self._before)
            return sum(isinstance(it, OrderWork) and self._applies(it) for it in found)

        return self._host.transactions.read(count)

    def run(self) -> int:
        """Do all that is left, and return how many orders that has changed."""
        return sum(order.changed for some in self for order in some)

    def __iter__(self) -> Iterator[list[Order]]:
        """Do a slice for each item, which has its orders. `changed` tells those that it has."""
        while ids := self._next(self._before, SLICE):
            found, least = self._host.transactions.write(self._do, _ever_fewer(ids))
            self._before = 0 if len(ids) < SLICE and least == ids[-1] else least
            yield found
            give_way()
        self._before = 0

    def _next(self, before: int, limit: int) -> list[int]:
        if self._numbers is not None:
            return [id for id in self._numbers if id < before][:limit]
        wanted = self._wanted._replace(before=before)
        return self._host.transactions.scan(lambda it: it.order_ids(wanted, limit, 0))

    def _do(self, tx: Transaction, slices: Iterator[list[int]]) -> tuple[list[Order], int]:
        ids = next(slices)
        tx.ledger.expect(works=ids)
        done = []
        for order in map(tx.ledger.work, ids):
            if isinstance(order, OrderWork):
                changed = False
                with suppress(ValueError):  # it has no step to retry
                    changed = self._applies(order) and steering.changes(tx, order, self._change)
                done.append(view := Order(self._host, order))
                view.changed = changed
        return done, ids[-1]

    def _applies(self, order: OrderWork) -> bool:
        # A time that is yet to come is from before the clock was set back.
        latest, now = max(order.ended or 0, order.ready_since or 0), self._host.catalog.clock.now()
        has_gone_on = self._made < latest < now + SKEW
        is_outer = order.parent is None and not order.replaced
        return is_outer and self._wanted.matches(order) and not (self._minds_moves and has_gone_on)


def _ever_fewer(ids: list[int]) -> Iterator[list[int]]:
    """For each try at a slice. Orders that are under way keep changing, and so conflict."""
    while True:
        yield ids
        ids = ids[: len(ids) // 4 + 1]


def _read(cursor: str) -> tuple[int, float]:
    before, _, made = cursor.partition(":")
    with suppress(ValueError):
        if number := work_id(before):
            return number, float(made)
    raise ValueError(f"{cursor[:80]!r} is no batch's cursor")
