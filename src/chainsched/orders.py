"""`scheduler.orders`: adding orders to chains, and finding them."""

import builtins
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, cast

from attrs import evolve

from chainsched._values import check_page, checked_name, one_of, timestamp
from chainsched.chains.chain import JobChain
from chainsched.engine import adding
from chainsched.engine.claiming import Loan
from chainsched.engine.core import Engine
from chainsched.engine.lending import lend
from chainsched.engine.order import PUBLIC_STATUS, STATUSES, Order
from chainsched.engine.turn import Turn
from chainsched.stores.base import Clash, SharedStore
from chainsched.stores.records import OrderWork
from chainsched.tasks.job import checked_params, checked_priority

if TYPE_CHECKING:
    from chainsched.scheduler import Scheduler


MAX_TITLE = 1000
OPTIONS = ("id", "title", "params", "payload", "at", "priority", "state", "end_state")


class Orders:
    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler = scheduler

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
        replace: bool = False,
        connection: Any = None,
    ) -> Order:
        """Add an order and return it. If its id exists, return that order, unless `replace`.

        With a `connection` to the store's database, it exists only if that transaction commits.
        """
        engine = self._scheduler._engine
        order = self._new(engine, chain, id, title, params, payload, at, priority, state, end_state)
        if connection is not None and (
            replace or not (engine.is_shared or engine.clock.is_virtual)
        ):
            raise ValueError("connection= needs a SQLiteStore or a PostgresStore, and no replace=")
        if engine.is_shared and not replace:
            order = cast(SharedStore, engine.store).insert_order(order, connection)
            # Without the engine's lock, whose holder may be waiting for the caller's transaction.
            engine.membership.store_changed() if order.ready_at else engine.wake()
            return Order(engine, order)
        if engine.is_shared:
            return _add_all(engine, [order], replace)[0]
        with Turn(engine) as turn:
            added = Order(engine, adding.add_order(turn, order, replace=replace))
        engine.wake()
        return added

    def add_many(
        self, chain: str | JobChain, orders: Iterable[Mapping[str, Any]], *, replace: bool = False
    ) -> builtins.list[Order]:
        """Add all of the orders, or none. Each is a mapping of `add`'s keywords."""
        engine = self._scheduler._engine
        new = []
        for number, options in enumerate(orders):
            try:
                new.append(self._new(engine, chain, **options))
            except (TypeError, ValueError) as error:
                error.args = (f"orders[{number}]: {error}",)
                raise
        return _add_all(engine, new, replace)

    def run(self, chain: str | JobChain, *, replace: bool = False, **options: Any) -> Order:
        """Add an order as `add` does, and take it as far as it can go now, on this thread."""
        engine = self._scheduler._engine
        engine.life.activate_for_lending()
        order = self._new(engine, chain, **options)
        if not engine.is_active:
            raise RuntimeError("the scheduler is stopped; add the order, or start() again")
        loan = Loan(engine.clock.now())
        loan.new_order, loan.replace = order, replace
        lend(engine, loan)
        return Order(engine, order).refresh()

    def get(self, chain: str | JobChain, id: str) -> Order:
        """Return the order, or raise KeyError."""
        engine = self._scheduler._engine
        name = self._name(engine, chain)
        with engine.reading() as tx:
            if (order := tx.order(name, checked_name(id, "an order's id"))) is None:
                raise KeyError(f'chain "{name}" has no order "{id}"')
            return Order(engine, order)

    def list(
        self,
        chain: str | JobChain | None = None,
        *,
        status: str | None = None,
        state: str | None = None,
        limit: int | None = 100,
        offset: int = 0,
    ) -> builtins.list[Order]:
        """Return orders, the newest first."""
        engine = self._scheduler._engine
        name = None if chain is None else self._name(engine, chain)
        statuses = _statuses(status)
        check_page(limit, offset)
        with engine.reading() as tx:
            found = tx.orders(name, statuses, state, limit, offset)
            return [Order(engine, order) for order in found]

    def count(self, chain: str | JobChain | None = None, *, status: str | None = None) -> int:
        return sum(self.counts(chain, status=status).values())

    def counts(
        self, chain: str | JobChain | None = None, *, status: str | None = None
    ) -> dict[tuple[str | None, str], int]:
        """Count orders by state and status."""
        engine = self._scheduler._engine
        name = None if chain is None else self._name(engine, chain)
        counts: Counter[tuple[str | None, str]] = Counter()
        with engine.reading() as tx:
            for (state, fine), number in tx.order_counts(name, _statuses(status)).items():
                counts[state, PUBLIC_STATUS[fine]] += number
        return dict(counts)

    def _name(self, engine: Engine, chain: str | JobChain) -> str:
        if isinstance(chain, JobChain):
            return chain.name
        known = engine.catalog.named.get(chain)
        if known is None and engine.is_shared:  # another process may be the one that knows it
            return checked_name(chain, "a chain's name")
        if not isinstance(known or engine.catalog.lookup(chain), JobChain):
            raise TypeError(f'"{chain}" is a job, not a chain; start it with scheduler.launch')
        return chain

    def _new(
        self,
        engine: Engine,
        chain: str | JobChain,
        id: str | None = None,
        title: str | None = None,
        params: Mapping[str, Any] | None = None,
        payload: Any = None,
        at: datetime | None = None,
        priority: int = 0,
        state: str | None = None,
        end_state: str | None = None,
        **unknown: object,
    ) -> OrderWork:
        for option in unknown:
            one_of(option, "an order's option", OPTIONS)
        if isinstance(chain, JobChain) and (other := engine.catalog.chain(chain.name)) is not chain:
            if other is not None:
                raise ValueError(
                    f'another chain is registered as "{chain.name}"; register this one to replace '
                    "it, or pass the name"
                )
            self._scheduler.register(chain)
        name, dump = self._name(engine, chain), engine.store.dump
        for named in (state, end_state):
            if named is not None:
                checked_name(named, "a state")
                if known := engine.catalog.chain(name):
                    known.place(named)
        if title is not None and not (isinstance(title, str) and len(title) <= MAX_TITLE):
            raise ValueError(f"a title must be a str of up to {MAX_TITLE:,} characters")
        return adding.new_order(
            engine,
            name,
            None if id is None else checked_name(id, "an order's id"),
            engine.clock.now(),
            None if params is None else dump(checked_params(params), "params"),
            None if payload is None else dump(payload),
            state,
            end_state,
            title,
            0 if priority == 0 else checked_priority(priority),
            None if at is None else timestamp(at, engine.catalog.zone),
        )


def _add_all(engine: Engine, orders: list[OrderWork], replace: bool) -> list[Order]:
    while True:
        fresh = [evolve(order) for order in orders] if engine.is_shared else orders
        try:
            with Turn(engine) as turn:
                turn.tx.expect(orders=[(order.name, order.key) for order in fresh])
                turn.stir()
                return [Order(engine, adding.add_order(turn, it, replace=replace)) for it in fresh]
        except Clash:
            continue  # this time that order will be found


def _statuses(status: str | None) -> tuple[str, ...] | None:
    return None if status is None else STATUSES[one_of(status, "status", STATUSES)]
