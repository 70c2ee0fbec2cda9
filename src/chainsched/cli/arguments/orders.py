"""The `orders` commands."""

from chainsched.cli.arguments.parsing import Parser, either
from chainsched.types import OrderStatus


def add_to(top: Parser) -> None:
    orders = top.command(
        "orders",
        None,
        "list, add and steer orders",
        "orders list jobs.db --status failed",
        "orders retry jobs.db etl 2027-03-01",
        "orders retry jobs.db etl --all",
    )
    for add in (_looking, _adding, _steering):
        add(orders)


def _looking(orders: Parser) -> None:
    listing = orders.command(
        "list",
        "orders:listing",
        "list orders, the newest first",
        "orders list jobs.db etl",
        "orders list jobs.db --search invoice",
    ).store()
    _filters(listing.word("chain", "only this chain's", nargs="?")).paged(50)
    show = orders.command(
        "show",
        "orders:one",
        "show an order with its payload, steps and log",
        "orders show jobs.db etl 2027-03-01",
        "orders show jobs.db --number 1893456000123456",
    )
    _order(show.store())
    branches = orders.command(
        "branches",
        "orders:branches",
        "list the branches of an order's fork, the failed first",
        "orders branches jobs.db etl 2027-03-01",
    )
    _order(branches.store()).paged(50)


def _adding(orders: Parser) -> None:
    add = orders.action(
        "add",
        "orders:add",
        "add an order",
        "orders add jobs.db etl --id 2027-03-01 --param region=eu",
        """orders add jobs.db thumbs --payload '{"url": "a.png"}'""",
    )
    add.word("chain", "the chain's name").option("--id", "ID", "a unique one if left out")
    add.params().option("--date", "DATE", "the day that it is for")
    add.option("--payload", "JSON", "its payload").option("--title", "TEXT", "its title")
    add.option("--at", "TIME", "when it starts").option("--state", "STATE", "where it starts")
    add.option("--priority", "N", "higher goes first", type=int, default=0)
    add.flag("--replace", "replace an order that has this id")
    add.flag("--renew", "add it again if the order that has this id has ended")

    signal = orders.action(
        "signal",
        "orders:signal",
        "send an order a signal that its chain waits for",
        """orders signal jobs.db onboarding user-17 confirmed --data '{"plan": "pro"}'""",
    )
    signal.word("chain", "the chain's name").word("id", "the order's id")
    signal.word("name", "the signal's name").option("--data", "JSON", "its data")
    signal.option("--signal-id", "ID", "tells a new signal from a repeat of an earlier one")


def _steering(orders: Parser) -> None:
    for name, about in (
        ("retry", "run an order on from the step that failed"),
        ("cancel", "end an order"),
        ("suspend", "hold an order; a running step ends first"),
        ("resume", "let a suspended order go on"),
    ):
        examples = (
            f"orders {name} jobs.db etl {it}" for it in ("2027-03-01", "--all --state load")
        )
        one = _order(orders.action(name, "orders:steer", about, *examples))
        _filters(one.flag("--all", "every order that matches, in CHAIN or in any")).asking()
        one.option("--cursor", "CURSOR", "go on with an --all that was cut off")
        one.set_defaults(action=name)

    move = orders.action(
        "move", "orders:move", "send an order to a state", "orders move jobs.db etl 2027-03-01 load"
    )
    _order(move).word("state", "where it goes on", nargs="?")
    move.option("--if-state", "STATE", "move it only if it is here, and else fail").asking()


def _order(command: Parser) -> Parser:
    command.word("chain", "the chain's name", nargs="?").word("id", "the order's id", nargs="?")
    return command.option("--number", "NUMBER", "an order's or a branch's, in place of CHAIN ID")


def _filters(command: Parser) -> Parser:
    command.option("--status", "STATUS", either(OrderStatus))
    command.option("--state", "STATE", "only those at this node")
    return command.option("--search", "TEXT", "only those with this in their id or title")
