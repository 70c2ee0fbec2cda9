"""The pages about the scheduler as a whole."""

from datetime import UTC, timedelta

from flask import Response, g

from chainsched.operations import MAX_PAGE, Data
from chainsched.web.timeline import FAILURES, plot, sum_up
from chainsched.web.views import GLANCE, hours_of, listing, operations, pages, query, render

TIMELINE_SPANS = {1: "An hour", 6: "6 hours", 24: "A day", 168: "A week"}
SUMMED_FROM = 24
SEARCHED: dict[str, Data] = {"entries": {}, "jobs": {}, "chains": {}, "orders": {"count": False}}


@pages.get("/")
def overview() -> Response:
    ops = operations()
    return render(
        "overview.html",
        health=ops.health(),
        attention=ops.attention(limit=2 * GLANCE),
        running=ops.running(limit=2 * GLANCE),
        backlog=ops.backlog(limit=GLANCE),
        load=ops.load(hours=hours_of()),
        coming=ops.entries(by="next_run", limit=GLANCE),
        failed=ops.orders(status="failed", limit=1),
        suspended=ops.orders(status="suspended", limit=GLANCE),
    )


@pages.get("/attention")
def attention() -> Response:
    found = listing(operations().attention, "groups")
    return render("attention.html", found=found | {"total": found.get("names")})


@pages.get("/failures")
def failures() -> Response:
    return render("failures.html", found=listing(operations().failures, "failures", **query("job")))


@pages.get("/timeline")
def timeline() -> Response:
    ops, hours = operations(), hours_of(TIMELINE_SPANS, 6)
    if hours >= SUMMED_FROM:
        outlook = ops.outlook(hours)
        chart = sum_up(outlook, g.now)
        return render("outlook.html", **outlook, chart=chart, spans=TIMELINE_SPANS)
    now, span = g.now.astimezone(UTC), timedelta(hours=hours)  # as the wall clock may jump
    found = ops.timeline((now - span).isoformat(), (now + span).isoformat(), MAX_PAGE)
    lanes = plot(found, ops.running()["runs"], g.now)
    return render("timeline.html", **found, chart=lanes, failures=FAILURES, spans=TIMELINE_SPANS)


@pages.get("/audit")
def audit() -> Response:
    filters = query("entry", "job", "run", "chain", "order", "who", "since")
    return render("audit.html", found=listing(operations().audit, "actions", **filters))


@pages.get("/search")
def search() -> Response:
    ops, part = operations(), query("search")
    found = {
        kind: listing(getattr(ops, kind), kind, 2 * GLANCE, **part, **options)
        for kind, options in SEARCHED.items()
        if part
    }
    return render("search.html", found=found)
