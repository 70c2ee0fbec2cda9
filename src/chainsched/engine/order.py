"""The snapshot of an order, and what can be done through it."""

from collections.abc import Callable, Generator, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any

from chainsched._values import Duration, checked_name, optional_seconds
from chainsched.chains.chain import JobChain
from chainsched.engine import flow, reasons, steering
from chainsched.engine.claiming import Loan
from chainsched.engine.lending import lend
from chainsched.engine.turn import Turn
from chainsched.engine.views import Run, moment
from chainsched.engine.waiting import Wait
from chainsched.stores.base import Ledger
from chainsched.stores.records import FINISHED, JOINING, RUNNING, SUSPENDED, WAITING, OrderWork
from chainsched.tasks.job import checked_params, checked_priority

if TYPE_CHECKING:
    from chainsched.engine.core import Engine

STATUSES = {
    "waiting": WAITING,
    "running": (RUNNING, JOINING),
    **{status: (status,) for status in (SUSPENDED, *FINISHED)},
}
"""What users call a status, and the engine's finer ones that it stands for."""
PUBLIC_STATUS = {fine: status for status, finer in STATUSES.items() for fine in finer}


class Order:
    """An order as it stood when it was read. Each method that changes it returns a fresh one."""

    __slots__ = ("_engine", "_facts", "_record")

    def __init__(self, engine: "Engine", order: OrderWork) -> None:
        self._engine = engine
        self._record = order  # in memory this is the live record: only read what never changes
        self._facts = (
            order.state,
            order.status,
            order.params,
            order.payload,
            order.error,
            order.priority - order.boost,
            order.ended,
        )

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
        return datetime.fromtimestamp(self._record.added, self._engine.catalog.zone)

    @property
    def state(self) -> str | None:
        return self._facts[0]

    @property
    def status(self) -> str:
        return PUBLIC_STATUS[self._facts[1]]

    @property
    def params(self) -> dict[str, Any]:
        return self._engine.store.load(self._facts[2]) or {}

    @property
    def payload(self) -> Any:
        return self._engine.store.load(self._facts[3])

    @property
    def error(self) -> str | None:
        """The last failure, as "ValueError: its message". An error branch can read it."""
        return self._facts[4]

    @property
    def priority(self) -> int:
        return self._facts[5]

    @property
    def ended(self) -> datetime | None:
        return moment(self._facts[6], self._engine.catalog.zone)

    def refresh(self) -> "Order":
        with self._engine.reading() as tx:
            return Order(self._engine, self._find(tx))

    def explain(self) -> str:
        """Say what the order is doing now, or what it waits for."""
        with self._engine.reading() as tx:
            return reasons.of_work(self._engine, tx, self._find(tx))

    def steps(self) -> list[Run]:
        """Return each attempt at each node, those of its branches too, oldest first."""
        with self._engine.reading() as tx:
            order = self._find(tx)
            if order.id != self._record.id and self.ended is not None:
                order = self._record  # it was replaced after it had ended, and keeps its own
            records = tx.steps(order.root or order.id)
        own = (record for record in records if order.root is None or record.work == order.id)
        return [Run.of(record, self._engine.catalog.zone) for record in own]

    def log(self) -> str:
        """Return one log across all of its steps."""
        return "".join(
            f"== {step.ended:%Y-%m-%d %H:%M:%S} {step.state}, attempt {step.attempt}: "
            f"{step.outcome}\n{step.log}" + ("\n" if step.log[-1:] not in ("", "\n") else "")
            for step in self.steps()
        )

    def branches(self) -> list["Order"]:
        """Return the orders of the fork or the nested chain that it is at."""
        with self._engine.reading() as tx:
            return [Order(self._engine, branch) for branch in tx.branches(self._find(tx).id)]

    def wait(self, timeout: Duration | None = None) -> "Order":
        """Wait until it has ended or is suspended; raise TimeoutError if that takes too long."""
        clock, limit = self._engine.clock, optional_seconds(timeout, "timeout")
        began, seen = clock.monotonic(), [self]
        for wait in self._waits(seen):
            left = None if limit is None else max(limit - (clock.monotonic() - began), 0)
            if not wait.block(left):
                why = self.explain()
                raise TimeoutError(f"{seen[0]!r} has not ended after {limit:g} seconds: {why}")
        return seen[0]

    def __await__(self) -> Generator[Any, None, "Order"]:
        seen = [self]
        for wait in self._waits(seen):
            yield from wait.until_over().__await__()
        return seen[0]

    def run(self) -> "Order":
        """Take the order as far as it can go now, on this thread."""
        engine = self._engine
        engine.life.activate_for_lending()
        lend(engine, Loan(engine.clock.now(), self.refresh()._record.id))
        return self.refresh()

    def suspend(self) -> "Order":
        """Hold it. A step that is running ends first, and its result counts."""
        return self._change(steering.suspend)

    def resume(self) -> "Order":
        return self._change(steering.resume)

    def retry(self) -> "Order":
        """Run it on from the step that failed. One that waits for a time goes on at once."""
        return self._change(steering.retry)

    def cancel(self) -> "Order":
        """End it. A running step is asked to stop, and the order is "running" until it has."""
        return self._change(flow.cancel)

    def move(self, state: str) -> "Order":
        """Send it to a state. A running step ends first; a finished order starts again there."""

        def move(turn: Turn, order: OrderWork) -> None:
            reasons.check_state(turn.engine, turn.tx, order.name, checked_name(state, "a state"))
            steering.move(turn, order, state)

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
        return self._change(lambda turn, order: steering.update(turn, order, priority, at, extra))

    def __repr__(self) -> str:
        return f"<Order {self.id} of {self.chain}: {self.status} at {self.state}>"

    def _change(self, change: Callable[[Turn, OrderWork], None]) -> "Order":
        with Turn(self._engine) as turn:
            order = self._find(turn.tx)
            if turn.tx.work(order.id) is None:
                raise KeyError(f'order "{self.id}" of chain "{self.chain}" is no longer kept')
            change(turn, order)
            turn.stir()
            return Order(self._engine, order)

    def _find(self, tx: Ledger) -> OrderWork:
        record = self._record
        found = tx.order(record.name, record.key) if record.parent is None else tx.work(record.id)
        if isinstance(found, OrderWork):
            return found
        if record.status in FINISHED:
            return record
        raise KeyError(
            f'chain "{self.chain}" has no order "{self.id}": it is not, or no longer, kept'
        )

    def _waits(self, seen: list["Order"]) -> Iterator[Wait]:
        """Yield a wait for this order, and for each that replaces it. `seen` holds the latest."""

        def is_over() -> bool:
            seen[0] = self.refresh()
            return seen[0].status not in ("waiting", "running") or seen[0]._record.id != awaited

        chain = self._engine.catalog.chain(self.chain)
        is_async = chain is not None and self._has_async_step(chain)
        seen[0], awaited = self.refresh(), None
        while seen[0]._record.id != awaited:
            awaited = seen[0]._record.id
            yield Wait(self._engine, awaited, is_over, is_async)

    def _has_async_step(self, chain: JobChain) -> bool:
        catalog = self._engine.catalog
        for place in chain.places.values():
            job = getattr(catalog.plans.get(place.queue), "job", None)
            nested = catalog.chain(str(getattr(place.target, "name", place.target)))
            inner = (*place.branches, nested) if nested and job is None else place.branches
            if (job and job.call.is_async) or any(map(self._has_async_step, inner)):
                return True
        return False
