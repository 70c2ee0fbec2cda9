"""The pages of chains and orders."""

from contextlib import suppress
from secrets import token_hex

from flask import Response

from chainsched.operations import Data, NotFound
from chainsched.web.views import PAGE, listing, operations, pages, query, render, required

CHAINS_PAGE = 10


@pages.get("/chains")
def chains() -> Response:
    found = listing(operations().chains, "chains", CHAINS_PAGE, **query("search"))
    return render("chains.html", found=found)


@pages.get("/chain")
def chain() -> Response:
    found = operations().chain(required("name"))
    return render("chain.html", chain=found, request_id=f"manual-{token_hex(6)}")


@pages.get("/orders")
def orders() -> Response:
    filters = query("search", "chain", "state", "status")
    # A search reads every order, and to count its matches would read them again.
    found = listing(operations().orders, "orders", **filters, count="search" not in filters)
    return render("orders.html", found=found, filters=filters)


@pages.get("/order")
def order() -> Response:
    ops = operations()
    outline: Data | None = None
    found = ops.order(**_which(), **query("offset"), limit=PAGE)
    with suppress(NotFound):  # an order outlives its chain's definition
        outline = ops.outline(found["chain"]) | {"counts": {}}
    page = {"rows": found["branches"], "total": sum(found["branch_counts"].values())}
    branches = listing(lambda **_: page, "rows")  # they came with the order
    return render("order.html", order=found, chain=outline, branches=branches)


@pages.get("/order-log")
def order_log() -> Response:
    found = operations().order_log(**_which())
    cut = f"[{found['left_out']:,} earlier characters are left out]\n" * bool(found["left_out"])
    text = cut + (found["log"] or "No step has ended yet.\n")
    return Response(text.encode(errors="backslashreplace"), mimetype="text/plain")


def _which() -> Data:
    return query("number") or {"chain": required("chain"), "id": required("id")}
