"""The pages of chains and orders."""

from contextlib import suppress

from flask import Response, request

from chainsched.operations import NotFound
from chainsched.web.views import GLANCE, listing, operations, pages, query, render, required

CHAINS_PAGE = 10


@pages.get("/chains")
def chains() -> Response:
    return render("chains.html", found=listing(operations().chains, "chains", CHAINS_PAGE))


@pages.get("/chain")
def chain() -> Response:
    ops, name = operations(), required("name")
    return render("chain.html", chain=ops.chain(name), **ops.orders(name, limit=2 * GLANCE))


@pages.get("/orders")
def orders() -> Response:
    filters = query("chain", "status", "state", "search")
    return render("orders.html", found=listing(operations().orders, "orders", **filters))


@pages.get("/order")
def order() -> Response:
    ops, outline = operations(), None
    if number := request.args.get("number"):
        found = ops.order(number=number)
    else:
        found = ops.order(required("chain"), required("id"))
    with suppress(NotFound):  # an order outlives its chain's definition
        outline = ops.chain(found["chain"])
    return render("order.html", order=found, chain=outline)
