"""The `orders` commands."""

import json
from argparse import Namespace
from collections.abc import Iterator

from chainsched.cli.output import Mistake, lines_of, show, table, when
from chainsched.cli.records import attempt_with_log, rest
from chainsched.cli.targets import operations
from chainsched.operations import Data


def listing(options: Namespace) -> None:
    def render(data: Data) -> Iterator[str]:
        yield from _table(data["orders"])
        yield from rest(data["total"], options.offset + len(data["orders"]))

    wanted = (options.chain, options.status, options.state, options.limit, options.offset)
    show(options, operations(options).orders(*wanted), render)


def add(options: Namespace) -> None:
    payload = _json(options.payload, "--payload")
    given = _picked(options, "chain", "id", "title", "at", "priority", "state", "replace", "renew")
    params = dict(options.param) or None
    order = operations(options).add_order(
        **given, params=params, payload=payload, date=options.date
    )
    notes = (
        []
        if order["is_new"]
        else ["Nothing was added, as this order exists; see --renew and --replace."]
    )
    show(options, order, lambda order: [*_table([order]), *notes])


def signal(options: Namespace) -> None:
    data = _json(options.data, "--data")
    given = _picked(options, "chain", "id", "name", "signal_id")
    order = operations(options).signal_order(**given, data=data)
    if order["is_new"]:
        note = f'The order has the signal "{options.name}".'
    else:
        note = "Nothing was changed, as this repeats an earlier signal; see --signal-id."
    show(options, order, lambda order: [*_table([order]), note])


def steer(options: Namespace) -> None:
    given = _picked(options, "chain", "id", "state", "if_state")
    order = operations(options).call(options.operation, given)
    show(options, order, lambda order: _table([order]))


def one(options: Namespace) -> None:
    show(options, operations(options).order(options.chain, options.id), _details)


def _details(order: Data) -> Iterator[str]:
    yield from _table([order, *order["branches"]])
    yield from ("", *lines_of(order["explanation"]))
    for part in ("params", "payload"):
        if order[part] not in (None, {}):
            text = json.dumps(order[part], indent=2, ensure_ascii=False)
            yield from lines_of(f"{part.capitalize()}: {text}")
    for step in (*order["steps"], *order["running"]):
        yield from attempt_with_log(step)
    if order["earlier_steps"]:
        yield "Steps of the orders that it replaced:"
    for step in order["earlier_steps"]:
        yield from attempt_with_log(step)


def _table(orders: list[Data]) -> list[str]:
    rows = [
        (
            it["chain"],
            it["id"],
            it["status"],
            it["state"],
            it["date"],
            when(it["added"]),
            it["title"],
            it["error"],
        )
        for it in orders
    ]
    return table("chain order status state date added title error", rows, "No orders.")


def _json(text: str | None, option: str) -> object:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Mistake(f"{option} is not JSON ({error}); text needs quotes: '\"a\"'") from None


def _picked(options: Namespace, *names: str) -> Data:
    return {name: value for name, value in vars(options).items() if name in names}
