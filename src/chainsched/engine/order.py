"""The snapshot of an order, and what can be done through it."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from datetime import date, datetime
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast

from chainsched._twins import twin
from chainsched._values import (
    Duration,
    check_page,
    checked_name,
    checked_priority,
    moment,
    optional_seconds,
)
from chainsched.chains.chain import JobChain
from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.cluster import roster
from chainsched.engine.pulse import Pulse
from chainsched.engine.runtime.aside import Aside
from chainsched.engine.runtime.waiting import LEAST_PATIENCE, Waits, WaitTarget
from chainsched.engine.transactions import Transactions, shared
from chainsched.model import orders, reviews, signals, steering, works
from chainsched.model.ledger import Ledger
from chainsched.model.records import (
    CANCELLED,
    DELAYED,
    FAILED,
    FINISHED,
    JOINING,
    RUNNING,
    SUCCEEDED,
    SUSPENDED,
    WAITING,
    OrderWork,
    RunRecord,
)
from chainsched.model.transaction import Transaction
from chainsched.stores.base import Queries, StoreError
from chainsched.tasks.job import checked_params
from chainsched.tasks.locks import Need
from chainsched.tasks.log import current_run
from chainsched.types import OrderStatus

if TYPE_CHECKING:
    from chainsched.engine.views import Run

STATUSES: dict[OrderStatus, tuple[str, ...]] = {
    "waiting": WAITING,
    "running": (RUNNING, JOINING),
    "suspended": (SUSPENDED,),
    "succeeded": (SUCCEEDED,),
    "failed": (FAILED,),
    "cancelled": (CANCELLED,),
}
"""What users call a status, and the engine's finer ones that it stands for."""
PUBLIC_STATUS = {fine: status for status, finer in STATUSES.items() for fine in finer}


class OrderHost(NamedTuple):
    """What an order's methods need of its scheduler."""

    catalog: Catalog
    pulse: Pulse
    transactions: Transactions
    waits: Waits
    aside: Aside
    run: Callable[[int], None]


class Order:
    """An order as it stood when it was read. Each method that changes it returns a fresh one.

    `await order` is `wait` for a coroutine.
    """

    __slots__ = ("_host", "_is_pinned", "_item", "_record", "_standing", "changed", "is_new")
    _is_pinned: bool
    _item: Any

    def __init__(
        self,
        host: OrderHost,
        order: OrderWork,
        standing: orders.Standing | None = None,
        is_new: bool = False,
    ) -> None:
        self._host = host
        self._record = order  # in memory this is the live record: only read what never changes
        self._standing = standing or orders.standing_of(order)
        self.is_new = is_new
        """Whether the call that returned it has added it or, for `signal`, that signal."""
        self.changed = is_new
        """Whether the call that returned it has changed anything."""

    @property
    def _aside(self) -> Aside:
        return self._host.aside

    @property
    def chain(self) -> str:
        return self._record.name

    @property
    def id(self) -> str:
        return self._record.key

    @property
    def title(self) -> str | None:
        return self._record.title

    @property
    def added(self) -> datetime:
        return datetime.fromtimestamp(self._record.added, self._host.catalog.zone)

    @property
    def date(self) -> date:
        """The day that it is for."""
        return date.fromisoformat(works.day_of(self._record, self._host.catalog.zone))

    @property
    def state(self) -> str | None:
        return self._standing.state

    @property
    def status(self) -> OrderStatus:
        return PUBLIC_STATUS[self._standing.status]

    @property
    def params(self) -> dict[str, Any]:
        return self._host.catalog.store.load(self._standing.params) or {}

    @property
    def payload(self) -> Any:
        return self._host.catalog.store.load(self._standing.payload)

    @property
    def error(self) -> str | None:
        """The last failure, as "ValueError: its message". An error branch can read it."""
        return self._standing.error

    @property
    def priority(self) -> int:
        return self._standing.priority

    @property
    def ended(self) -> datetime | None:
        """When it succeeded, failed or was cancelled; None until then."""
        return moment(self._standing.ended, self._host.catalog.zone)

    @property
    def number(self) -> str:
        """Tells it from every other order and branch, those with its id too. See `orders.find`."""
        return str(self._record.id)

    @property
    def outer(self) -> str | None:
        """For a branch: the number of the order that it is in."""
        return None if self._record.parent is None else str(self._record.parent)

    @property
    def is_replaced(self) -> bool:
        """Whether a newer order has taken its id."""
        return self._record.replaced

    @property
    def request(self) -> Literal["suspend", "cancel"] | None:
        """What is to be done to it once its step, or its branches, have ended."""
        return cast(Literal["suspend", "cancel"] | None, self._standing.request)

    @property
    def moving_to(self) -> str | None:
        """The state to which it is to go then."""
        return self._standing.move_to

    @property
    def starts_at(self) -> datetime | None:
        """The time that it waits for, if any."""
        ready_at, catalog = self._standing.ready_at, self._host.catalog
        waits = (
            self._standing.status in (DELAYED, SUSPENDED) and catalog.clock.now() < ready_at < 2e11
        )
        return moment(ready_at if waits else None, catalog.zone)

    @property
    def awaited_signal(self) -> str | None:
        """The signal of the `Wait` that it is at."""
        return None if self.ended else (self._standing.wait or {}).get("signal")

    @property
    def item(self) -> Any:
        """For a branch from `branches` or `orders.find`: what its fork has made it for."""
        return getattr(self, "_item", None)

    def refresh(self) -> "Order":
        """Return the order as it stands now."""
        return self._refresh(None)

    def explain(self) -> str:
        """Say what the order is doing now, or what it waits for."""
        return self._explain(None)

    def steps(self, *, last: int | None = None) -> list["Run"]:
        """Return each attempt at each node, those of its branches too, oldest first."""

        def steps(ledger: Queries) -> list[RunRecord]:
            order = self._find(ledger)
            if order.id != self._record.id and self.ended is not None:
                order = self._record  # it was replaced after it had ended, and keeps its own
            return ledger.steps(order.root or order.id, order.root and order.id, last)

        return list(map(self._host.catalog.view, self._host.transactions.read(steps)))

    def log(self) -> str:
        """Return one log across all of its steps."""
        return "".join(
            f"== {step.ended:%Y-%m-%d %H:%M:%S} {step.state}, attempt {step.attempt}: "
            f"{step.outcome}\n{step.log}" + ("\n" if step.log[-1:] not in ("", "\n") else "")
            for step in self.steps()
        )

    def branches(
        self, *, failed_first: bool = False, limit: int | None = None, offset: int = 0
    ) -> list["Order"]:
        """Return the orders of the fork or nested chain that it is at, or that it has failed at."""
        check_page(limit, offset)

        def branches(ledger: Queries) -> list[Order]:
            order = self._find(ledger)
            if failed_first or order.shelved:
                found = ledger.branch_page(_fork_of(order), limit, offset)
            else:
                found = ledger.branches(order.id, 0, limit and offset + limit)[offset:]
            return exactly(self._host, found, order)

        return self._host.transactions.read(branches)

    def branch_counts(self) -> dict[OrderStatus, int]:
        """Count its `branches` by status."""
        counts: Counter[OrderStatus] = Counter()
        found = self._host.transactions.read(lambda it: it.branch_counts(_fork_of(self._find(it))))
        for fine, number in found.items():
            if fine in PUBLIC_STATUS:  # and is not set aside
                counts[PUBLIC_STATUS[fine]] += number
        return dict(counts)

    def wait(self, timeout: Duration | None = None) -> "Order":
        """Wait until it has ended or is suspended; raise TimeoutError if that takes too long."""
        clock, limit = self._host.catalog.clock, optional_seconds(timeout, "timeout")
        began, seen = clock.monotonic(), [self]
        for wait in self._waits(seen):
            left = None if limit is None else max(limit - (clock.monotonic() - began), 0)
            if not self._host.waits.block(wait, left):
                try:
                    why = self._explain(LEAST_PATIENCE)
                except StoreError as error:
                    why = str(error)
                raise TimeoutError(f"{seen[0]!r} has not ended after {limit:g} seconds: {why}")
        return seen[0]

    def __await__(self) -> Generator[Any, None, "Order"]:
        seen = [self]
        for wait in self._waits(seen):
            yield from self._host.waits.pause(wait).__await__()
        return seen[0]

    def run(self) -> "Order":
        """Take the order as far as it can go now, on this thread."""
        self._host.run(self.refresh()._record.id)
        return self.refresh()

    def suspend(self) -> "Order":
        """Hold it. A step that is running ends first, and its result counts."""
        return self._change(steering.suspend)

    def resume(self) -> "Order":
        """Undo its suspension, and that of its branches."""
        return self._change(steering.resume)

    def retry(self) -> "Order":
        """Run it on from the step that failed. One that waits for a time goes on at once."""
        return self._change(steering.retry)

    def cancel(self) -> "Order":
        """End it. A running step is asked to stop, and the order is "running" until it has."""
        return self._change(orders.cancel)

    def signal(
        self, name: str, data: Any = None, *, id: str | None = None, connection: Any = None
    ) -> "Order":
        """Tell it that something has happened. One that comes before its `Wait` is kept.

        A repeat, with the same name and `id`, does nothing: its result's `is_new` is False. With
        a `connection` to the store's database, it counts only if that transaction commits.
        """
        host, catalog = self._host, self._host.catalog
        checked_name(name, "a signal's name")
        id = None if id is None else checked_name(id, "a signal's id")
        encoded, chain = catalog.store.dump(data, "data"), catalog.chain(self.chain)
        if chain is None or name not in catalog.signals_of(chain):
            host.transactions.read(lambda it: roster.check_signal(catalog, it, self.chain, name))

        def signal(tx: Transaction) -> Order:
            is_new = signals.add(tx, order := self._find(tx.ledger), name, id, encoded)
            tx.stir()
            return Order(host, order, None, is_new)

        connection = catalog.open_transaction() if connection is None else connection
        return host.transactions.write_within(connection, signal)

    def move(self, state: str, *, if_state: str | None = None, dry_run: bool = False) -> "Order":
        """Send it to a state. A running step ends first; a finished order starts again there.

        With `if_state`, raise ValueError unless it is there and is not being moved already. With
        `dry_run`, only raise what it would.
        """

        def move(tx: Transaction, order: OrderWork) -> None:
            if if_state is not None and if_state != (at := order.move_to or order.state):
                where = f'"{at}"' if at else "the entrance"
                raise ValueError(f'order "{order.key}" is at {where}, and not at "{if_state}"')
            roster.check_state(
                self._host.catalog, shared(tx.ledger), order.name, checked_name(state, "a state")
            )
            steering.check_move(order) if dry_run else steering.move(tx, order, state)

        return self._change(move)

    def update(
        self,
        *,
        priority: int | None = None,
        at: datetime | None = None,
        params: dict[str, Any] | None = None,
    ) -> "Order":
        """Change an order that is waiting or suspended. `params` are laid over its own."""
        priority = None if priority is None else checked_priority(priority)
        extra = checked_params(params)
        return self._change(lambda tx, order: steering.update(tx, order, priority, at, extra))

    arefresh = twin(refresh)
    aexplain = twin(explain)
    asteps = twin(steps)
    alog = twin(log)
    abranches = twin(branches)
    asuspend = twin(suspend)
    aresume = twin(resume)
    aretry = twin(retry)
    acancel = twin(cancel)
    asignal = twin(signal, adds_work=True)
    amove = twin(move)
    aupdate = twin(update)

    def __repr__(self) -> str:
        return f"<Order {self.id} of {self.chain}: {self.status} at {self.state}>"

    def _refresh(self, patience: float | None) -> "Order":
        return self._host.transactions.read(lambda it: self._like(self._find(it)), patience)

    def _like(self, order: OrderWork) -> "Order":
        fresh = Order(self._host, order)
        if hasattr(self, "_is_pinned"):
            fresh._is_pinned, fresh._item = True, self._item
        return fresh

    def _explain(self, patience: float | None) -> str:
        from chainsched.engine.inspect.reasons import Reasons

        host = self._host
        return host.transactions.read(
            lambda it: Reasons(host.catalog, host.pulse, it).of_work(self._find(it)), patience
        )

    def _change(self, change: Callable[[Transaction, OrderWork], None]) -> "Order":
        def decide(tx: Transaction) -> Order:
            order = self._find(tx.ledger)
            if tx.ledger.work(order.id) is None:
                raise KeyError(f'order "{self.id}" of chain "{self.chain}" is no longer kept')
            if order.replaced:
                raise ValueError(f'a newer order has the id "{self.id}" now; steer that one')
            changed = steering.changes(tx, order, change)
            reviews.carry_out(tx, ())
            (result := self._like(order)).changed = changed
            return result

        result = self._host.transactions.write(decide)
        if result._record.spreading and result._record.parent is None:
            changed, result = result.changed, result.refresh()
            result.changed = changed
        return result

    def _find(self, ledger: Ledger) -> OrderWork:
        record = self._record
        by_id = record.parent is None and not hasattr(self, "_is_pinned")
        found = ledger.order(record.name, record.key) if by_id else ledger.work(record.id)
        if isinstance(found, OrderWork):
            return found
        if record.status in FINISHED:
            return record
        raise KeyError(
            f'chain "{self.chain}" has no order "{self.id}": it is not, or no longer, kept'
        )

    def _waits(self, seen: list["Order"]) -> Iterator[WaitTarget]:
        """Yield a wait for this order, and for each that replaces it. `seen` holds the latest."""

        def is_over(patience: float | None) -> bool:
            seen[0] = self._refresh(patience)
            return seen[0].status not in ("waiting", "running") or seen[0]._record.id != awaited

        catalog, awaited = self._host.catalog, None
        chain = catalog.chain(self.chain)
        is_async = chain is not None and _has_async_step(catalog, chain)
        while seen[0]._record.id != awaited:
            awaited = seen[0]._record.id
            needs = _needs_ahead(catalog, chain, seen[0].state) if current_run.get() else ()
            yield WaitTarget(awaited, is_over, lambda: catalog.is_shared, is_async, needs)


def exactly(host: OrderHost, records: list[OrderWork], outer: OrderWork | None) -> list[Order]:
    """Return orders that do not follow their id to a newer order; as branches, with their items."""
    items: Any = None
    if outer is not None and records:
        is_shelved = outer.shelved and not outer.branches
        over = outer.shelved[2] if is_shelved and outer.shelved else outer.over
        payload = outer.detour[2] if is_shelved and outer.detour else outer.payload
        items = over and host.catalog.store.load(payload)
        items = items.get(over[0]) if over and isinstance(items, dict) else items
    found = [Order(host, record) for record in records]
    for order in found:
        place = int(order.id.rpartition("/")[2]) if isinstance(items, list | tuple) else 0
        order._is_pinned, order._item = (
            True,
            items[place - 1] if place and place <= len(items) else None,
        )
    return found


def _fork_of(order: OrderWork) -> int:
    """Return the number under which its branches are filed."""
    return -order.id if order.shelved and not order.branches else order.id


def _has_async_step(catalog: Catalog, chain: JobChain) -> bool:
    places = (place for inner in catalog.with_inner(chain) for place in inner.places.values())
    jobs = (getattr(catalog.plans.get(place.queue), "job", None) for place in places)
    return any(job and job.call.is_async for job in jobs)


def _needs_ahead(catalog: Catalog, chain: JobChain | None, state: str | None) -> tuple[Need, ...]:
    """Return the places that an order needs on its way if each step succeeds."""
    if chain is None:
        return ()
    needs, left = [chain.need] if chain.need else [], dict(chain.places)
    state = state or chain.first.state
    while place := left.pop(state or "", None):
        needs += getattr(getattr(catalog.plans.get(place.queue), "job", None), "needs", ())
        state = place.next_state
    return tuple(needs)
