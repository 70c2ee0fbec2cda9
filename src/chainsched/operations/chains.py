"""Operations on chains, and for finding their orders."""

import json
from collections import Counter
from contextlib import suppress
from typing import Any

import chainsched
from chainsched._pacing import give_way
from chainsched.operations.base import (
    MAX_PAGE,
    BadInput,
    Base,
    Data,
    done,
    known,
    matching,
    operation,
    page,
)
from chainsched.operations.plain import plain, run_data
from chainsched.types import NodeMode, OrderStatus

MAX_LOG = 500_000
MAX_FOUND = 10_000
SHOWN = 20
NEWEST = 10
MAX_ITEM = 200
_FACTS = (
    "chain id number outer title date state status error priority added ended "
    "request moving_to starts_at awaited_signal is_replaced"
)
_MODES = {"stop": "stopped", "skip": "skipped", "run": "set to run"}


class ChainOperations(Base):
    @operation("info")
    def chains(self, search: str | None = None, limit: int = 50, offset: int = 0) -> Data:
        """total, and a page of the `chains` that any member knows, each as in `chain`."""
        page(limit, offset)
        outlines = self._scheduler.outlines()
        names = matching(outlines, search, lambda outline: outline["title"])
        shown = names[offset : offset + limit]
        return {"total": len(names), "chains": [self._chain(it, outlines[it], 0) for it in shown]}

    @operation("info")
    def chain(self, name: str) -> Data:
        """Its outline, the `modes` of its stopped and skipped nodes, and its orders' numbers.

        `counts` has those by state and then status ("" is the entrance), `totals` by status. Both
        include the `nested_total` branches of other orders, of which `nested` has the oldest.
        `newest` has a few orders of its own.
        """
        return self._chain(name, self._outline(name), SHOWN) | {
            "newest": [summary(it) for it in self._scheduler.orders.list(name, limit=NEWEST)],
            "audit": self._trail("chain", name),
        }

    @operation("info")
    def outline(self, name: str) -> Data:
        """A chain's title, nodes, edges and `modes`, without the cost of counting its orders."""
        return {**self._outline(name), "name": name, "modes": self._scheduler.node_modes(name)}

    @operation("no_add", ("chain", "chain"))
    def set_node(self, chain: str, state: str, mode: NodeMode) -> Data:
        """Have orders wait at a node ("stop"), pass it ("skip"), or run it again ("run")."""
        self._outline(chain)
        changed = self._scheduler.set_node(chain, state, mode)
        did, was = (f'Node "{state}" {it} {_MODES[mode]}.' for it in ("is now", "was already"))
        return self.chain(chain) | done(changed, did, was)

    @operation("info")
    def orders(
        self,
        chain: str | None = None,
        status: OrderStatus | None = None,
        state: str | None = None,
        limit: int = 50,
        offset: int = 0,
        search: str | None = None,
        count: bool = True,
    ) -> Data:
        """total, and a page of the `orders`, the newest first, and whether there are `more`.

        `search` is a part of the id or the title. Its total stops at 10,000: see `total_is_exact`.
        Without `count` it stops at this page's end, which spares a second look at all orders.
        `nested_total` counts the branches of other orders that are in this chain, and not listed.
        """
        page(limit, offset)
        orders = self._scheduler.orders
        if chain is not None:
            self._check_chain(chain)
        wanted: Data = {"status": status, "state": state, "search": search}
        found = orders.list(chain, **wanted, limit=limit + 1, offset=offset)
        total, more = offset + len(found[:limit]) if found else 0, len(found) > limit
        is_exact = not (more or (offset and not found))
        if count and not is_exact:
            give_way()
            every = orders.count(chain, **wanted, limit=MAX_FOUND)
            total, is_exact = max(total, every), not (search and every == MAX_FOUND)
        inner = orders.nested(chain, limit=0)[0] if chain and not search else {}
        return {
            "total": total,
            "total_is_exact": is_exact,
            "nested_total": sum(
                number
                for (its_state, its_status), number in inner.items()
                if state in (None, its_state) and status in (None, its_status)
            ),
            "more": more,
            "orders": [summary(order) for order in found[:limit]],
        }

    @operation("info")
    def order(
        self,
        chain: str | None = None,
        id: str | None = None,
        number: str | None = None,
        limit: int = MAX_PAGE,
        offset: int = 0,
    ) -> Data:
        """One order or branch, by its chain and id or by its `number`, as in `orders`.

        It also has params, payload, explanation, audit, a page of `branches` and its last `steps`.
        `earlier_steps` are those of the orders that it replaced. The newest steps have their logs,
        and so has each step that is `running`. For a branch, `within` has the orders about it.
        """
        page(limit, offset)
        scheduler, order = self._scheduler, self._order(chain, id, number)
        steps, earlier, within = order.steps(last=MAX_PAGE + 1), [], self._within(order)
        if not (within or order.is_replaced):
            earlier = scheduler.history.steps(order.chain, order.id, limit=MAX_PAGE)[len(steps) :]
        room, shown, own = MAX_LOG, [], steps[-MAX_PAGE:]
        for step in (*reversed(own), *earlier):
            room -= len(step.log)
            shown.append(run_data(step) | {"log": step.log if room >= 0 else "[left out]\n"})
        live = scheduler.history.running() if order.status in ("running", "suspended") else []
        root = (within or [order])[0].number
        # A branch's id is its order's, and then its place in each fork on the way.
        live = [it for it in live if it.order_number == root]
        live = [it for it in live if f"{it.order_id}/".startswith(f"{order.id}/")]
        line = [*map(summary, (*within, order), (None, *within))]
        return {
            **line.pop(),
            "params": order.params,
            "payload": order.payload,
            "explanation": order.explain(),
            "within": line,
            **self._branches(order, limit, offset),
            "step_count": len(own),
            "more_steps": len(steps) > len(own),
            "steps": shown[: len(own)][::-1],
            "earlier_steps": shown[len(own) :][::-1],
            "running": [run_data(run, log=True) for run in live[:SHOWN]],
            "needs_attention": bool(scheduler.history.failures(id=order.number)),
            "audit": self._trail(*thing_of(order)),
        }

    @operation("info")
    def branches(self, number: str, limit: int = 50, offset: int = 0) -> Data:
        """A page of an order's `branches`, the failed first, and their `branch_counts` by status.

        Each is as in `orders`, with its `place` in the fork and its `item`, cut short.
        """
        page(limit, offset)
        return self._branches(self._scheduler.orders.find(number), limit, offset)

    @operation("info")
    def order_log(
        self, chain: str | None = None, id: str | None = None, number: str | None = None
    ) -> Data:
        """One `log` across the order's steps; of a very long one, the end."""
        log = self._order(chain, id, number).log()
        return {"log": log[-MAX_LOG:], "left_out": max(0, len(log) - MAX_LOG)}

    def _branches(self, order: "chainsched.Order", limit: int, offset: int) -> Data:
        counts = order.branch_counts()
        found = order.branches(failed_first=True, limit=limit, offset=offset) if counts else []
        return {"branch_counts": counts, "branches": [summary(it, order) for it in found]}

    def _within(self, order: "chainsched.Order") -> list["chainsched.Order"]:
        """The outermost first."""
        found: list[chainsched.Order] = []
        while order.outer is not None:
            found.insert(0, order := self._scheduler.orders.find(order.outer))
        return found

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

    def _order(self, chain: str | None, id: str | None, number: str | None) -> "chainsched.Order":
        if number:
            return self._scheduler.orders.find(number)
        if not (chain and id):
            raise BadInput("an order needs its chain and its id, or else its number")
        self._check_chain(chain)
        return self._scheduler.orders.get(chain, id)

    def _chain(self, name: str, outline: Data, shown: int) -> Data:
        counts: dict[str, Counter[str]] = {}
        totals: Counter[str] = Counter()
        inner, oldest = self._scheduler.orders.nested(name, limit=shown)
        for (state, status), number in (
            *self._scheduler.orders.counts(name).items(),
            *inner.items(),
        ):
            counts.setdefault(state or "", Counter())[status] += number
            totals[status] += number
        return {
            **outline,
            "name": name,
            "modes": self._scheduler.node_modes(name),
            "counts": counts,
            "totals": totals,
            "nested_total": sum(inner.values()),
            "nested": [summary(it) for it in oldest],
        }


def summary(order: "chainsched.Order", outer: "chainsched.Order | None" = None) -> Data:
    """Given the order that it is a branch of, it has its `place` and its `item`."""
    give_way()
    data = {fact: getattr(order, fact) for fact in _FACTS.split()}
    if outer is not None:
        place = order.id.removeprefix(outer.id)[1:]  # a nested chain has its order's id
        data |= {"place": int(place) if place else None, "item": _brief(order.item)}
    return data


def thing_of(order: "chainsched.Order") -> tuple[str, ...]:
    """What the audit trail knows it as."""
    return ("branch", order.number) if order.outer else ("order", order.chain, order.id)


def _brief(item: Any) -> str | None:
    text = (
        item
        if item is None or isinstance(item, str)
        else json.dumps(plain(item), ensure_ascii=False)
    )
    return text and text[:MAX_ITEM] + "..." * (len(text) > MAX_ITEM)
