"""The pages. They only read; their buttons call the JSON API.

Names and ids travel in the query, because they may hold slashes and dots.
"""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from flask import Blueprint, Response, abort, g, render_template, request

from chainsched.operations import MAX_PAGE, NotFound, Operations
from chainsched.web.timeline import FAILURES, plot

PAGE = 50
CHAINS_PAGE = 10
GLANCE = 5
SPANS = {"1": "An hour", "6": "6 hours", "24": "A day", "168": "A week"}

pages = Blueprint("pages", __name__)


def render(template: str, status: int = 200, /, **values: Any) -> Response:
    # A log may hold the undecodable bytes of a file's name.
    return Response(render_template(template, **values).encode(errors="backslashreplace"), status)


@pages.get("/")
def overview() -> Response:
    ops = _operations()
    since = g.now - timedelta(days=1)
    failures = [
        run
        for outcome in FAILURES
        for run in ops.history(outcome=outcome, since=since.isoformat(), limit=GLANCE)["runs"]
    ]
    return render(
        "overview.html",
        health=ops.health(),
        running=ops.running(limit=2 * GLANCE),
        entries=ops.entries(limit=1)["total"],
        coming=ops.entries(by="next_run", limit=GLANCE)["entries"],
        failures=failures,
        held={it: ops.orders(status=it, limit=GLANCE) for it in ("failed", "suspended")},
    )


@pages.get("/entries")
def entries() -> Response:
    found = _operations().entries(**_query("search", "by", "offset"), limit=PAGE)
    return render("entries.html", **found, size=PAGE)


@pages.get("/entry")
def entry() -> Response:
    ops, id = _operations(), _required("id")
    return render(
        "entry.html",
        entry=ops.entry(id),
        history=ops.history(entry=id, limit=20),
        explanation=ops.explain(id, **_query("at"))["explanation"],
    )


@pages.get("/timeline")
def timeline() -> Response:
    hours = request.args.get("hours", "6")
    if hours not in SPANS:
        abort(400, f"hours must be one of {', '.join(SPANS)}.")
    span = timedelta(hours=int(hours))
    ops = _operations()
    found = ops.timeline((g.now - span).isoformat(), (g.now + span).isoformat(), MAX_PAGE)
    chart = plot(found, ops.running()["runs"], g.now)
    return render("timeline.html", **found, chart=chart, spans=SPANS, hours=hours)


@pages.get("/runs")
def runs() -> Response:
    ops = _operations()
    history = ops.history(**_query("entry", "outcome", "until", "offset"), limit=PAGE)
    return render("runs.html", running=ops.running(limit=PAGE), history=history, size=PAGE)


@pages.get("/run")
def run() -> Response:
    return render("run.html", **_operations().run(_required("id")))


@pages.get("/chains")
def chains() -> Response:
    found = _operations().chains(**_query("offset"), limit=CHAINS_PAGE)
    return render("chains.html", **found, size=CHAINS_PAGE)


@pages.get("/chain")
def chain() -> Response:
    ops, name = _operations(), _required("name")
    return render("chain.html", chain=ops.chain(name), **ops.orders(name, limit=2 * GLANCE))


@pages.get("/orders")
def orders() -> Response:
    found = _operations().orders(**_query("chain", "status", "state", "offset"), limit=PAGE)
    return render("orders.html", **found, size=PAGE)


@pages.get("/order")
def order() -> Response:
    ops, name, outline = _operations(), _required("chain"), None
    with suppress(NotFound):  # an order outlives its chain's definition
        outline = ops.chain(name)
    try:
        found = ops.order(name, _required("id"))
    except NotFound:
        if "run" not in request.args:
            raise
        # The branch of a fork has no page of its own, but its running step has.
        return render("run.html", **ops.run(request.args["run"]))
    return render("order.html", order=found, chain=outline)


def _operations() -> Operations:
    operations: Operations = g.operations
    return operations


def _query(*names: str) -> dict[str, Any]:
    """A form sends the fields that were left empty, too."""
    return {name: request.args[name] for name in names if request.args.get(name)}


def _required(name: str) -> str:
    return request.args.get(name) or abort(400, f'This address lacks its "{name}".')
