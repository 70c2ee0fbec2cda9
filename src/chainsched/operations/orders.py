"""Operations that add orders and steer them. Each takes an order as `order` does."""

from itertools import islice
from typing import Any

import chainsched
from chainsched.operations.base import BadInput, Data, done, operation, when
from chainsched.operations.chains import ChainOperations, summary, thing_of
from chainsched.support import counted, near_miss
from chainsched.types import OrderAction, OrderStatus

ORDER = ("order", "chain", "id")
SLICES = 5
MAX_SELECTED = 1000
_DONE = {"retry": "Retried", "cancel": "Cancelled", "suspend": "Suspended", "resume": "Resumed"}
_MODES: dict[str | None, str] = {
    "stop": " That node is stopped, so it will wait there.",
    "skip": " That node is skipped, so it will pass it.",
}
_STANDINGS = {
    "succeeded": "had already succeeded",
    "failed": "had already failed",
    "cancelled": "was already cancelled",
    "suspended": "is suspended",
    "waiting": "is waiting",
    "running": "is running",
    "cancel": "is being cancelled",
    "suspend": "will be suspended once its step has ended",
}


class OrderOperations(ChainOperations):
    @operation("all", ("chain", "chain"))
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
        request_id: str | None = None,
    ) -> Data:
        """Add an order. If its id exists, give that order, whose `is_new` is then false.

        `replace` adds it all the same, and `renew` does so if the other has ended. `date` is
        the day that it is for. A call with the `request_id` of one that has added the order adds
        nothing, even so; that is also the order's id, if it is given none.
        """
        self._check_chain(chain)
        nodes = self._scheduler.outlines().get(chain, {}).get("nodes", ())
        for named in filter(None, (state, end_state)) if nodes else ():  # another process's too
            if named not in (states := [node["state"] for node in nodes]):
                raise BadInput(f'chain "{chain}" has no state "{named}"{near_miss(named, states)}')
        order = self._scheduler.orders.add(
            chain,
            id=request_id if id is None else id,
            title=title,
            params=self._params(params),
            payload=payload,
            at=self._time(at, "at"),
            priority=priority,
            state=state,
            end_state=end_state,
            replace=replace,
            renew=renew,
            request_id=request_id,
            date=date,
        )
        start = f", to start at {when(order.starts_at)}" if order.starts_at else ""
        taken = f'Nothing was added: the id "{order.id}" exists, and that order {_standing(order)}.'
        if request_id and (id is None or replace):
            taken = f'Nothing more was added: this request has added "{order.id}" already.'
        return self._result(order, f'Added order "{order.id}"{start}.', taken) | {
            "is_new": order.is_new
        }

    @operation("no_add", ORDER)
    def suspend_order(
        self, chain: str | None = None, id: str | None = None, number: str | None = None
    ) -> Data:
        """Hold an order. A step that is running ends first."""
        order = self._order(chain, id, number).suspend()
        return self._result(
            order, f"It {_standing(order)}." if order.request else "Suspended the order."
        )

    @operation("no_add", ORDER)
    def resume_order(
        self, chain: str | None = None, id: str | None = None, number: str | None = None
    ) -> Data:
        """Let a suspended order go on."""
        order = self._order(chain, id, number).resume()
        start = f" It waits until {when(order.starts_at)}." if order.starts_at else ""
        return self._result(order, f"Resumed the order.{start}")

    @operation("no_add", ORDER)
    def move_order(
        self,
        chain: str | None = None,
        id: str | None = None,
        state: str | None = None,
        if_state: str | None = None,
        number: str | None = None,
        dry_run: bool = False,
    ) -> Data:
        """Send an order to a state; with `if_state`, only from there. A finished one restarts.

        With `dry_run`, the `message` says what would happen, and `is_drastic` whether the order
        would run before its time, or again.
        """
        if not state:
            raise BadInput("state is required, and was left blank")
        order = self._order(chain, id, number)
        if dry_run:
            order = order.move(state, if_state=if_state, dry_run=True)
            is_end = self._is_end(order, state)
            is_early = order.starts_at and order.status == "waiting"
            mode = _MODES.get(self._scheduler.node_modes(order.chain).get(state), "")
            result = self._result(order, "", _foretold(order, state, is_end) + mode)
            return result | {"is_drastic": bool(order.ended or is_early) and not is_end}
        order = order.move(state, if_state=if_state)
        later = f'It will move to "{state}" once what is under way has ended.'
        return self._result(
            order, later if order.moving_to else f'Moved it to "{state}"; it {_fate(order)}.'
        )

    @operation("no_add", ORDER)
    def signal_order(
        self, chain: str, id: str, name: str, data: Any = None, signal_id: str | None = None
    ) -> Data:
        """Send an order a signal. A repeat does nothing, and the order's `is_new` is then false."""
        order = self._order(chain, id, None).signal(name, data, id=signal_id)
        repeat = "Nothing was changed, as this repeats an earlier signal."
        return self._result(order, f'The order has the signal "{name}".', repeat) | {
            "is_new": order.is_new
        }

    @operation("no_add", ORDER)
    def retry_order(
        self, chain: str | None = None, id: str | None = None, number: str | None = None
    ) -> Data:
        """Run an order on from the step that failed, or end its wait."""
        order = self._order(chain, id, number).retry()
        return self._result(
            order, f'It goes on at "{order.state}".' if order.state else "It goes on."
        )

    @operation("no_add", ORDER)
    def cancel_order(
        self, chain: str | None = None, id: str | None = None, number: str | None = None
    ) -> Data:
        """End an order. A step that is running is asked to stop."""
        order = self._order(chain, id, number).cancel()
        asked = "It is being cancelled: what is under way has been asked to stop."
        return self._result(order, "Cancelled the order." if order.ended else asked)

    @operation("no_add", ORDER)
    def update_order(
        self,
        chain: str | None = None,
        id: str | None = None,
        priority: int | None = None,
        at: str | None = None,
        params: Data | None = None,
        number: str | None = None,
    ) -> Data:
        """Change an order that waits or is suspended. `params` are laid over its own."""
        order = self._order(chain, id, number)
        params = self._params(params, order.params)
        order = order.update(priority=priority, at=self._time(at, "at"), params=params)
        return self._result(order, "Changed the order.", "It had those values already.")

    @operation("no_add", ("chain", "chain"))
    def steer_orders(
        self,
        action: OrderAction,
        chain: str | None = None,
        status: OrderStatus | None = None,
        state: str | None = None,
        search: str | None = None,
        numbers: list[str] | None = None,
        cursor: str | None = None,
        dry_run: bool = False,
    ) -> Data:
        """Retry, cancel, suspend or resume the orders that match, or those with these `numbers`.

        First ask with `dry_run`, for their `count` and a `cursor`. Then call with each cursor until
        it is null. Each call takes up to 1,000 (`seen`), changes `count`, and is safe to repeat.
        Of that count, `pending` have a step that must end first.
        """
        if numbers is not None and (len(numbers) > MAX_SELECTED or {*map(type, numbers)} - {str}):
            raise BadInput(f"numbers must be up to {MAX_SELECTED:,} orders' numbers, as text")
        if chain is not None:
            self._check_chain(chain)
        batch = self._scheduler.orders.batch(
            action, chain, status=status, state=state, search=search, numbers=numbers, cursor=cursor
        )
        none = f"There is no order here to {action}."
        if dry_run:
            count = batch.count()
            would = f"{counted(count, 'order')} would be {_DONE[action].lower()}."
            return done(False, "", would if count else none, count=count, cursor=batch.cursor)
        seen = [order for some in islice(batch, SLICES) for order in some]
        things = [thing_of(order) for order in seen if order.changed]
        did = f"{_DONE[action]} {counted(len(things), 'order')}."
        if pending := sum(order.changed and order.request == action for order in seen):
            did += f" For {pending:,} of them, that follows once their step has ended."
        data = {"count": len(things), "pending": pending, "seen": len(seen), "cursor": batch.cursor}
        return done(things, did, none, **data, _things=things)

    def _result(self, order: "chainsched.Order", did: str, or_else: str | None = None) -> Data:
        """What is done to a branch is done to the orders about it, so their trails have it too."""
        or_else = or_else or f"Nothing was changed, as it {_standing(order)}."
        things = [thing_of(it) for it in (order, *self._within(order))]
        return summary(order) | done(order.changed, did, or_else, _things=things)

    def _is_end(self, order: "chainsched.Order", state: str) -> bool:
        nodes = self._scheduler.outlines().get(order.chain, {}).get("nodes", ())
        return any((node["state"], node["kind"]) == (state, "end") for node in nodes)


def _standing(order: "chainsched.Order") -> str:
    return _STANDINGS[order.request or order.status]


def _fate(order: "chainsched.Order") -> str:
    return f"has ended as {order.status}" if order.ended else _standing(order)


def _foretold(order: "chainsched.Order", state: str, is_end: bool) -> str:
    if order.request == "cancel":
        return f'It is being cancelled, so it will not reach "{state}".'
    if order.status == "running":
        forked = order.branch_counts().keys() & {"waiting", "running", "suspended"}
        once = "its branches have been cancelled" if forked else "its step has ended"
        return f'It will {"end at" if is_end else "go to"} "{state}" once {once}.'
    if is_end:
        return f'It {_standing(order)}. It will end at "{state}", and run no further step.'
    if order.ended:
        return f'It {_standing(order)}. It will start again at once, from "{state}".'
    dropped = f" It will no longer wait until {when(order.starts_at)}." if order.starts_at else ""
    if order.status == "suspended":
        return f'It will go to "{state}", and stay suspended.{dropped}'
    return f'It will go on at once, from "{state}".{dropped}'
