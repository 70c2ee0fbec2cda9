"""Operations on chains and their orders."""

from collections import Counter
from contextlib import suppress
from typing import Any

import chainsched
from chainsched._pacing import give_way
from chainsched.operations.base import MAX_PAGE, Base, Data, known, operation, page
from chainsched.operations.plain import run_data
from chainsched.types import NodeMode, OrderStatus

MAX_LOG = 500_000


class ChainOperations(Base):
    @operation("info")
    def chains(self, search: str | None = None, limit: int = 50, offset: int = 0) -> Data:
        """total, and a page of the `chains` that any member knows, each as in `chain`."""
        page(limit, offset)
        outlines = self._scheduler.outlines()
        names = sorted(name for name in outlines if (search or "") in name)
        shown = names[offset : offset + limit]
        return {"total": len(names), "chains": [self._chain(it, outlines[it]) for it in shown]}

    @operation("info")
    def chain(self, name: str) -> Data:
        """Its outline, the `modes` of its stopped and skipped nodes, and its orders' numbers.

        `counts` has those by state and then status ("" is the entrance), `totals` by status.
        """
        return self._chain(name, self._outline(name))

    @operation("no_add")
    def set_node(self, chain: str, state: str, mode: NodeMode) -> Data:
        """Have orders wait at a node ("stop"), pass it ("skip"), or run it again ("run")."""
        self._outline(chain)
        self._scheduler.set_node(chain, state, mode)
        return self.chain(chain)

    @operation("info")
    def orders(
        self,
        chain: str | None = None,
        status: OrderStatus | None = None,
        state: str | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> Data:
        """total, and a page of the `orders`, the newest first."""
        page(limit, offset, or_else="filter by status or state")
        orders = self._scheduler.orders
        if chain is not None:
            self._check_chain(chain)
        counts = orders.counts(chain, status=status)
        total = sum(number for (at, _), number in counts.items() if state in (None, at))
        if not total:  # the usual answer about failed orders, and the longest search
            return {"total": 0, "orders": []}
        give_way()
        found = orders.list(chain, status=status, state=state, limit=limit, offset=offset)
        return {"total": total, "orders": [_summary(order) for order in found]}

    @operation("info")
    def order(self, chain: str, id: str) -> Data:
        """One order as in `orders`, with params, payload, explanation, branches and its last steps.

        `earlier_steps` are those of the orders that it replaced. The newest steps have their logs,
        and so has each step that is `running`.
        """
        order = self._order(chain, id)
        steps, room, shown = order.steps(), MAX_LOG, []
        own = steps[-MAX_PAGE:]
        earlier = self._scheduler.history.steps(chain, id, limit=MAX_PAGE)[len(own) :]
        for step in (*reversed(own), *earlier):
            room -= len(step.log)
            shown.append(run_data(step) | {"log": step.log if room >= 0 else "[left out]\n"})
        live = self._scheduler.history.running() if order.status == "running" else []
        return {
            **_summary(order),
            "params": order.params,
            "payload": order.payload,
            "explanation": order.explain(),
            "branches": [_summary(branch) for branch in order.branches()[:MAX_PAGE]],
            "step_count": len(steps),
            "steps": shown[: len(own)][::-1],
            "earlier_steps": shown[len(own) :][::-1],
            "running": [
                run_data(run, log=True) for run in live if (run.chain, run.order_id) == (chain, id)
            ],
        }

    @operation("info")
    def order_log(self, chain: str, id: str) -> Data:
        """One `log` across the order's steps; of a very long one, the end."""
        log = self._order(chain, id).log()
        return {"log": log[-MAX_LOG:], "left_out": max(0, len(log) - MAX_LOG)}

    @operation("all")
    def add_order(
        self,
        chain: str,
        id: str | None = None,
        title: str | None = None,
        params: Data | None = None,
        payload: Any = None,
        at: str | None = None,
        priority: int = 0,
        state: str | None = None,
        end_state: str | None = None,
        replace: bool = False,
        renew: bool = False,
        date: str | None = None,
    ) -> Data:
        """Add an order. If its id exists, give that order, whose `is_new` is then false.

        `replace` adds it all the same, and `renew` does so if the other has ended. `date` is
        the day that it is for.
        """
        self._check_chain(chain)
        order = self._scheduler.orders.add(
            chain,
            id=id,
            title=title,
            params=params,
            payload=payload,
            at=self._time(at, "at"),
            priority=priority,
            state=state,
            end_state=end_state,
            replace=replace,
            renew=renew,
            date=date,
        )
        return {**_summary(order), "is_new": order.is_new}

    @operation("no_add")
    def suspend_order(self, chain: str, id: str) -> Data:
        """Hold an order. A step that is running ends first."""
        return _summary(self._order(chain, id).suspend())

    @operation("no_add")
    def resume_order(self, chain: str, id: str) -> Data:
        """Let a suspended order go on."""
        return _summary(self._order(chain, id).resume())

    @operation("no_add")
    def move_order(self, chain: str, id: str, state: str, if_state: str | None = None) -> Data:
        """Send an order to a state; with `if_state`, only from there. A finished one restarts."""
        return _summary(self._order(chain, id).move(state, if_state=if_state))

    @operation("no_add")
    def signal_order(
        self, chain: str, id: str, name: str, data: Any = None, signal_id: str | None = None
    ) -> Data:
        """Send an order a signal. A repeat does nothing, and the order's `is_new` is then false."""
        order = self._order(chain, id).signal(name, data, id=signal_id)
        return {**_summary(order), "is_new": order.is_new}

    @operation("no_add")
    def retry_order(self, chain: str, id: str) -> Data:
        """Run an order on from the step that failed, or end its wait."""
        return _summary(self._order(chain, id).retry())

    @operation("no_add")
    def cancel_order(self, chain: str, id: str) -> Data:
        """End an order. A step that is running is asked to stop."""
        return _summary(self._order(chain, id).cancel())

    @operation("no_add")
    def update_order(
        self,
        chain: str,
        id: str,
        priority: int | None = None,
        at: str | None = None,
        params: Data | None = None,
    ) -> Data:
        """Change an order that waits or is suspended. `params` are laid over its own."""
        order = self._order(chain, id)
        return _summary(order.update(priority=priority, at=self._time(at, "at"), params=params))

    def _outline(self, name: str) -> Data:
        outline: Data = known(name, "chain", self._scheduler.outlines())
        return outline

    def _check_chain(self, name: str) -> None:
        """A shared store takes any name, and a chain with no live member still has its orders."""
        scheduler = self._scheduler
        with suppress(TypeError, ValueError):
            if name in scheduler.chains or scheduler.orders.list(name, limit=1):
                return
        self._outline(name)

    def _order(self, chain: str, id: str) -> "chainsched.Order":
        self._check_chain(chain)
        return self._scheduler.orders.get(chain, id)

    def _chain(self, name: str, outline: Data) -> Data:
        counts: dict[str, dict[str, int]] = {}
        totals: Counter[str] = Counter()
        for (state, status), number in self._scheduler.orders.counts(name).items():
            counts.setdefault(state or "", {})[status] = number
            totals[status] += number
        modes = self._scheduler.node_modes(name)
        return {**outline, "name": name, "modes": modes, "counts": counts, "totals": totals}


def _summary(order: "chainsched.Order") -> Data:
    give_way()
    facts = "chain id title date state status error priority added ended"
    return {fact: getattr(order, fact) for fact in facts.split()}
