"""The `orders` commands."""

import json
from argparse import Namespace
from collections.abc import Iterator

from chainsched.cli.acting import Operator, confirm, json_of, params_of, picked
from chainsched.cli.batches import steer_all
from chainsched.cli.output import complain, lines_of, more, rest, show, table, when
from chainsched.cli.runs import attempt_with_log, trail
from chainsched.operations import Data

SHOWN_BRANCHES = 20
_REQUESTS = {"suspend": "being suspended", "cancel": "being cancelled"}


def listing(options: Namespace) -> None:
    def render(data: Data) -> Iterator[str]:
        yield from _table(data["orders"])
        yield from rest(options, data["total"]) if data["total_is_exact"] else more(options, data)

    wanted = picked(options, "chain status state search limit offset")
    show(options, Operator.of(options).orders(**wanted), render)


def one(options: Namespace) -> None:
    which = _which(options)
    show(options, Operator.of(options).order(**which), _details)


def branches(options: Namespace) -> None:
    def render(data: Data) -> Iterator[str]:
        yield from _branches(data["branches"], data["branch_counts"])
        yield from rest(options, sum(data["branch_counts"].values()))

    which, store = _which(options), Operator.of(options)
    number = options.number or store.order(**which)["number"]
    show(options, store.branches(number, options.limit, options.offset), render)


def add(options: Namespace) -> int:
    given = picked(options, "chain id title at priority state replace renew date")
    given |= {"params": params_of(options), "payload": json_of(options, "payload")}
    order = Operator.of(options).act("add_order", **given)
    if order["is_new"]:
        show(options, order, _result)
        return 0
    show(options, order, lambda _: ())  # the other order's row would pass for the new one's
    complain(f"{order['message']} See --renew and --replace.")
    return 1


def signal(options: Namespace) -> None:
    given = picked(options, "chain id name signal_id") | {"data": json_of(options, "data")}
    show(options, Operator.of(options).act("signal_order", **given), _result)


def steer(options: Namespace) -> None:
    if options.all:
        if options.id is not None or options.number is not None:
            options.refuse("--all takes no ID and no --number; choose with --search")
        steer_all(options)
        return
    if any(picked(options, "status state search cursor dry_run").values()):
        options.refuse("--status, --state, --search, --cursor and --dry-run need --all")
    store, which = _with_order(options)
    show(options, store.act(f"{options.action}_order", **which), _result)


def move(options: Namespace) -> None:
    if options.number and options.id is None:
        options.chain, options.state = None, options.chain
    if options.state is None:
        options.refuse("give CHAIN ID STATE, or else --number and STATE")
    store, which = _with_order(options)
    given = which | picked(options, "state if_state")
    plan = store.move_order(**given, dry_run=True)
    if options.dry_run:
        show(options, plan, _result)
        return
    if plan["is_drastic"]:
        confirm(options, plan["message"], scripts_may=True)
    show(options, store.act("move_order", **given), _result)


def _which(options: Namespace) -> Data:
    given = [it is not None for it in (options.chain, options.id, options.number)]
    if given not in ([True, True, False], [False, False, True]):
        options.refuse(f"give CHAIN and ID, or else --number{' or --all' * ('all' in options)}")
    return picked(options, "chain id number")


def _with_order(options: Namespace) -> tuple[Operator, Data]:
    which, store = _which(options), Operator.of(options)
    if options.number is not None:
        order = store.order(**which)
        which |= {"chain": order["chain"], "id": order["id"]}
    return store, which


def _result(order: Data) -> list[str]:
    return [*_table([order]), order["message"]]


def _details(order: Data) -> Iterator[str]:
    yield from _table([order])
    for outer in order["within"][-1:]:
        yield f'It is a branch of order "{outer["id"]}", number {outer["number"]}.'
    yield from ("", *lines_of(order["explanation"]))
    for part in ("params", "payload"):
        if order[part] not in (None, {}):
            text = json.dumps(order[part], indent=2, ensure_ascii=False)
            yield from lines_of(f"{part.capitalize()}: {text}")
    if order["branches"]:
        yield from ("", *_branches(order["branches"][:SHOWN_BRANCHES], order["branch_counts"]))
    if len(order["branches"]) > SHOWN_BRANCHES:
        yield 'See "chainsched orders branches" for the rest.'
    yield from trail(order)
    if order["more_steps"]:
        yield f"The last {order['step_count']:,} of its steps:"
    for step in (*order["steps"], *order["running"]):
        yield from attempt_with_log(step)
    if order["earlier_steps"]:
        yield "Steps of the orders that it replaced:"
    for step in order["earlier_steps"]:
        yield from attempt_with_log(step)


def _branches(branches: list[Data], counts: Data) -> Iterator[str]:
    totals = ", ".join(f"{number:,} {status}" for status, number in counts.items())
    yield f"Branches: {totals or 'none'}"
    facts = ("place", "number", "chain", "status", "state", "item", "error")
    yield from table(" ".join(facts), [[it[fact] for fact in facts] for it in branches])


def _table(orders: list[Data]) -> list[str]:
    rows = [
        (
            it["chain"],
            it["id"],
            it["status"],
            it["state"],
            it["date"],
            when(it["added"]),
            it["number"],
            "; ".join(_notes(it)),
            it["title"],
            it["error"],
        )
        for it in orders
    ]
    return table("chain order status state date added number note title error", rows, "No orders.")


def _notes(order: Data) -> Iterator[str]:
    if order["request"]:
        yield _REQUESTS[order["request"]]
    if order["moving_to"]:
        yield f"will move to {order['moving_to']}"
    if order["starts_at"]:
        yield f"waits until {when(order['starts_at'])}"
