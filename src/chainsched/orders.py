"""`scheduler.orders`: adding orders to chains, and finding them."""

import builtins
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from chainsched._twins import twin
from chainsched._values import (
    check_page,
    checked_date,
    checked_name,
    checked_priority,
    checked_search,
    checked_title,
    one_of,
    timestamp,
)
from chainsched.chains.chain import JobChain
from chainsched.engine.assembly import Engine
from chainsched.engine.order import PUBLIC_STATUS, STATUSES, Order, OrderHost, exactly
from chainsched.engine.runtime.aside import Aside
from chainsched.model import adding
from chainsched.model.records import OrderFilter, OrderWork, work_id
from chainsched.model.transaction import Transaction
from chainsched.stores.base import OrderCounts, Queries, SharedStore
from chainsched.tasks.job import checked_params
from chainsched.types import OrderAction, OrderStatus

if TYPE_CHECKING:
    from chainsched.engine.batch import Batch

OPTIONS = ("id", "title", "params", "payload", "at", "priority", "state", "end_state", "date")
NewOrder = Callable[..., OrderWork]
"""Takes an `id`. Each try has its own, as another process may have made the same."""


class Orders:
    """`scheduler.orders`: adds orders to chains, and finds them."""

    def __init__(self, engine: Callable[[], Engine]) -> None:
        self._engine = engine

    def add(
        self,
        chain: str | JobChain,
        *,
        id: str | None = None,
        title: str | None = None,
        params: Mapping[str, Any] | None = None,
        payload: Any = None,
        at: datetime | None = None,
        priority: int = 0,
        state: str | None = None,
        end_state: str | None = None,
        date: date | str | None = None,
        replace: bool = False,
        renew: bool = False,
        request_id: str | None = None,
        connection: Any = None,
    ) -> Order:
        """Add an order and return it. If its id exists, return that order.

        `replace` adds it all the same, and `renew` does so if the other has ended, unless a call
        with this `request_id` has already added one. With a `connection` to the store's database,
        it exists only if that transaction commits.

        It starts `at` that time, in `state`, and ends after the step at `end_state`. `date` is the
        day that it is for. Raise PayloadError if `payload` or `params` cannot be stored.
        """
        engine = self._engine()
        catalog = engine.catalog
        details = (id, title, params, payload, at, priority, state, end_state, date)
        new = self._new(engine, chain, catalog.metadata(), *details)
        if catalog.is_durable and connection is None:
            connection = catalog.open_transaction()
        if request_id and id is None:
            raise ValueError("request_id= needs an id=, by which a repeat finds the order")
        if replace or renew or request_id or connection is not None or not catalog.is_shared:
            write = engine.transactions.write_within
            return write(connection, _add, engine.order_host, new, replace, renew, request_id)
        order, is_new = cast(SharedStore, catalog.store).insert_order(new)
        engine.pulse.look_by(order.ready_at) if order.ready_at else engine.pulse.wake()
        return Order(engine.order_host, order, None, is_new)

    def add_many(
        self,
        chain: str | JobChain,
        orders: Iterable[Mapping[str, Any]],
        *,
        replace: bool = False,
        renew: bool = False,
        connection: Any = None,
    ) -> builtins.list[Order]:
        """Add all of the orders, or none. Each is a mapping of `add`'s keywords."""
        engine = self._engine()
        metadata, name = engine.catalog.metadata(), self._name(engine, chain)
        news, keys = [], []
        for number, options in enumerate(orders):
            try:
                news.append(self._new(engine, chain, metadata, **options))
            except (TypeError, ValueError) as error:
                error.args = (f"orders[{number}]: {error}",)
                raise
            keys += [(name, options["id"])] if options.get("id") else []

        def add(tx: Transaction) -> builtins.list[Order]:
            tx.ledger.expect(orders=keys)
            return [_add(tx, engine.order_host, new, replace, renew) for new in news]

        connection = engine.catalog.open_transaction() if connection is None else connection
        return engine.transactions.write_within(connection, add)

    def run(
        self, chain: str | JobChain, *, replace: bool = False, renew: bool = False, **options: Any
    ) -> Order:
        """Add an order as `add` does, and take it as far as it can go now, on this thread."""
        engine = self._engine()
        new = self._new(engine, chain, engine.catalog.metadata(), **options)
        record, is_new = engine.lending.run_new_order(new, replace, renew)
        order = Order(engine.order_host, record).refresh()
        order.is_new = is_new
        return order

    def get(self, chain: str | JobChain, id: str) -> Order:
        """Return the order, or raise KeyError."""
        engine = self._engine()
        name = self._name(engine, chain)

        def get(ledger: Queries) -> Order:
            if (order := ledger.order(name, checked_name(id, "an order's id"))) is None:
                raise KeyError(f'chain "{name}" has no order "{id}"')
            return Order(engine.order_host, order)

        return engine.transactions.read(get)

    def find(self, number: str) -> Order:
        """Return the order or the branch with that `number`, or raise KeyError."""
        engine = self._engine()

        def find(ledger: Queries) -> Order:
            if not isinstance(order := ledger.work(work_id(number) or 0), OrderWork):
                raise KeyError(
                    f'there is no order number "{number}": it is not, or no longer, kept'
                )
            outer = None if order.parent is None else ledger.work(order.parent)
            return exactly(engine.order_host, [order], cast(OrderWork | None, outer))[0]

        return engine.transactions.read(find)

    def list(
        self,
        chain: str | JobChain | None = None,
        *,
        status: OrderStatus | None = None,
        state: str | None = None,
        search: str | None = None,
        limit: int | None = 100,
        offset: int = 0,
    ) -> builtins.list[Order]:
        """Return orders, the newest first. `search` is a part of the id or title, in any case."""
        engine, wanted = self._engine(), self._filter(chain, status, state, search)
        check_page(limit, offset)
        ids = engine.transactions.scan(lambda ledger: ledger.order_ids(wanted, limit, offset))

        def read(ledger: Queries) -> builtins.list[Order]:
            ledger.expect(works=ids)
            found = (it for it in map(ledger.work, ids) if isinstance(it, OrderWork))
            return [Order(engine.order_host, order) for order in found if wanted.matches(order)]

        return engine.transactions.read(read)

    def count(
        self,
        chain: str | JobChain | None = None,
        *,
        status: OrderStatus | None = None,
        state: str | None = None,
        search: str | None = None,
        limit: int | None = None,
    ) -> int:
        """With a `limit`, a search counts no further than that."""
        check_page(limit, 0)
        wanted, most = self._filter(chain, status, state, search), limit if search else None
        total = sum(
            self._engine().transactions.scan(lambda it: it.order_counts(wanted, most)).values()
        )
        return total if most is None else min(total, most)

    def counts(
        self, chain: str | JobChain | None = None, *, status: OrderStatus | None = None
    ) -> dict[tuple[str | None, OrderStatus], int]:
        """Count orders by state and status."""
        wanted = self._filter(chain, status, None, None)
        return _public(self._engine().transactions.scan(lambda it: it.order_counts(wanted)))

    def nested(
        self, chain: str | JobChain, *, limit: int = 100
    ) -> tuple[dict[tuple[str | None, OrderStatus], int], builtins.list[Order]]:
        """Count the branches of other orders that are in this chain now, and return the oldest."""
        engine = self._engine()
        name = self._name(engine, chain)
        check_page(limit, 0)

        def nested(ledger: Queries) -> tuple[OrderCounts, builtins.list[Order]]:
            counts, oldest = ledger.inner_orders(name, limit)
            return counts, exactly(engine.order_host, oldest, None)

        counts, oldest = engine.transactions.read(nested)
        return _public(counts), oldest

    def batch(
        self,
        action: OrderAction,
        chain: str | JobChain | None = None,
        *,
        status: OrderStatus | None = None,
        state: str | None = None,
        search: str | None = None,
        numbers: Iterable[str] | None = None,
        cursor: str | None = None,
    ) -> "Batch":
        """Return a batch that does the action to the orders that match now, or to those `numbers`.

        Nothing is done before `Batch.run`. With an earlier batch's `cursor`, it goes on with that.
        """
        from chainsched.engine.batch import Batch

        wanted = self._filter(chain, status, state, search)
        return Batch(self._engine().order_host, action, wanted, numbers, cursor)

    def _filter(
        self,
        chain: str | JobChain | None,
        status: OrderStatus | None,
        state: str | None,
        search: str | None,
    ) -> OrderFilter:
        name = None if chain is None else self._name(self._engine(), chain)
        if status is not None:
            one_of(status, "status", STATUSES)
        return OrderFilter(name, status and STATUSES[status], state, checked_search(search))

    aadd = twin(add, adds_work=True)
    aadd_many = twin(add_many, adds_work=True)
    aget = twin(get)
    afind = twin(find)
    alist = twin(list)
    acount = twin(count)
    acounts = twin(counts)

    @property
    def _aside(self) -> Aside:
        return self._engine().aside

    def _name(self, engine: Engine, chain: str | JobChain) -> str:
        if isinstance(chain, JobChain):
            return chain.name
        known = engine.catalog.named.get(chain)
        if (
            known is None and engine.catalog.is_durable
        ):  # another process may be the one that knows it
            return checked_name(chain, "a chain's name")
        if not isinstance(known or engine.catalog.lookup(chain), JobChain):
            raise TypeError(f'"{chain}" is a job, not a chain; start it with scheduler.launch')
        return chain

    def _new(
        self,
        engine: Engine,
        chain: str | JobChain,
        metadata: Any,
        /,
        id: str | None = None,
        title: str | None = None,
        params: Mapping[str, Any] | None = None,
        payload: Any = None,
        at: datetime | None = None,
        priority: int = 0,
        state: str | None = None,
        end_state: str | None = None,
        date: date | str | None = None,
        **unknown: object,
    ) -> NewOrder:
        for option in unknown:
            one_of(option, "an order's option", OPTIONS)
        if isinstance(chain, JobChain) and (other := engine.catalog.chain(chain.name)) is not chain:
            if other is not None:
                raise ValueError(
                    f'another chain is registered as "{chain.name}"; register this one to replace '
                    "it, or pass the name"
                )
            engine.registry.register([chain])
        name, dump = self._name(engine, chain), engine.catalog.store.dump
        for named in (state, end_state):
            if named is not None:
                checked_name(named, "a state")
                if known := engine.catalog.chain(name):
                    known.place(named)
        new = partial(
            adding.new_order,
            engine.catalog,
            name,
            None if id is None else checked_name(id, "an order's id"),
            engine.catalog.clock.now(),
            None if params is None else dump(checked_params(params), "params"),
            None if payload is None else dump(payload),
            state,
            end_state,
            None if title is None else checked_title(title),
            0 if priority == 0 else checked_priority(priority),
            None if at is None else timestamp(at, engine.catalog.zone),
            metadata,
            None if date is None else checked_date(date).isoformat(),
        )
        if engine.catalog.checks_orders:
            trial = new(id=0)
            adding.check(engine.catalog, trial, engine.catalog.plans.get(trial.queue))
        return new


def _add(
    tx: Transaction,
    host: OrderHost,
    new: NewOrder,
    replace: bool,
    renew: bool,
    request_id: str | None = None,
) -> Order:
    tx.stir()
    standing = adding.add_order(tx, order := new(id=tx.store.new_id()), replace, renew, request_id)
    return Order(host, standing, None, standing is order)


def _public(found: OrderCounts) -> dict[tuple[str | None, OrderStatus], int]:
    counts: Counter[tuple[str | None, OrderStatus]] = Counter()
    for (state, fine), number in found.items():
        if fine in PUBLIC_STATUS:  # and is not set aside
            counts[state, PUBLIC_STATUS[fine]] += number
    return dict(counts)
