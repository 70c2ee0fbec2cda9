"""The pages of the scheduler, its entries and its runs."""

from datetime import timedelta

from flask import Response, abort, g, request

from chainsched.operations import MAX_PAGE
from chainsched.web.timeline import FAILURES, plot
from chainsched.web.views import GLANCE, PAGE, listing, operations, pages, query, render, required

SPANS = {"1": "An hour", "6": "6 hours", "24": "A day", "168": "A week"}


@pages.get("/")
def overview() -> Response:
    ops = operations()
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
    found = listing(operations().entries, "entries", **query("search", "by"))
    return render("entries.html", found=found)


@pages.get("/entry")
def entry() -> Response:
    ops, id = operations(), required("id")
    return render(
        "entry.html",
        entry=ops.entry(id),
        history=ops.history(entry=id, limit=20),
        explanation=ops.explain(id, **query("at"))["explanation"],
    )


@pages.get("/timeline")
def timeline() -> Response:
    hours = request.args.get("hours", "6")
    if hours not in SPANS:
        abort(400, f"hours must be one of {', '.join(SPANS)}.")
    span = timedelta(hours=int(hours))
    ops = operations()
    found = ops.timeline((g.now - span).isoformat(), (g.now + span).isoformat(), MAX_PAGE)
    chart = plot(found, ops.running()["runs"], g.now)
    return render("timeline.html", **found, chart=chart, spans=SPANS, hours=hours)


@pages.get("/runs")
def runs() -> Response:
    ops = operations()
    history = listing(ops.history, "runs", **query("entry", "outcome", "until"))
    return render("runs.html", running=ops.running(limit=PAGE), history=history)


@pages.get("/run")
def run() -> Response:
    return render("run.html", **operations().run(required("id")))


@pages.get("/audit")
def audit() -> Response:
    filters = query("entry", "job", "run", "chain", "order", "who", "since")
    return render("audit.html", found=listing(operations().audit, "actions", **filters))
