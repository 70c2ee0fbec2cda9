"""The pages of entries, jobs and runs."""

from datetime import date, timedelta
from typing import Any

from flask import redirect, url_for
from werkzeug import Response

from chainsched.operations import BadInput, Data, NotFound
from chainsched.web.views import (
    GLANCE,
    hours_of,
    listing,
    operations,
    pages,
    query,
    render,
    required,
)

RECENT = 10


@pages.get("/entries")
def entries() -> Response:
    found = listing(operations().entries, "entries", **query("search", "by"))
    return render("entries.html", found=found)


@pages.get("/entry")
def entry() -> Response:
    ops, id = operations(), required("id")
    history = ops.history(entry=id, limit=RECENT)
    runs = {"history": history, **_unfinished(entry=id)}
    try:
        found = ops.entry(id)
    except NotFound:
        if not any(it["runs"] for it in runs.values()):
            raise
        audit = ops.audit(entry=id, limit=RECENT)["actions"]
        return render("retired.html", id=id, explanation=_explained(id), audit=audit, **runs)
    explanation = _explained(id) if query("at") else found["explanation"]
    return render("entry.html", entry=found, explanation=explanation, **runs)


@pages.get("/jobs")
def jobs() -> Response:
    ops = operations()
    return render("jobs.html", found=listing(ops.jobs, "jobs", **query("search")), **ops.limits())


@pages.get("/job")
def job() -> Response:
    ops, name = operations(), required("name")
    found = ops.job(name)
    if found["is_chain"]:  # an entry or a failure names either in the same way
        return redirect(url_for("pages.chain", name=name))
    return render(
        "job.html",
        job=found,
        load=ops.load(name, hours_of()),
        backlog=ops.backlog(name),
        limits=[it for it in ops.limits()["limits"] if found["label"] in it["users"]],
        failures=ops.failures(name, limit=GLANCE),
        waiting=ops.waiting(name, limit=2 * GLANCE),
        history=ops.history(job=name, limit=RECENT),
    )


@pages.get("/runs")
def runs() -> Response:
    whose, past = query("job", "entry"), query("outcome", "day", "since", "until")
    history = listing(_history, "runs", **whose, **past)
    is_of_the_past = past or history["offset"] or history["hint"]
    return render("runs.html", history=history, now=not is_of_the_past and _unfinished(**whose))


@pages.get("/run")
def run() -> Response:
    return render("run.html", run=operations().run(required("id")))


def _unfinished(**whose: str) -> Data:
    ops, filters = operations(), dict[str, Any](whose, limit=RECENT)
    return {"running": ops.running(**filters), "waiting": ops.waiting(**filters)}


def _explained(id: str) -> str:
    """A time that cannot be read is answered in its place, and not with a page of its own."""
    try:
        return str(operations().explain(id, **query("at"))["explanation"])
    except (BadInput, NotFound) as error:
        return str(error)


def _history(day: str | None = None, **filters: Any) -> Data:
    ops = operations()
    if day and filters.keys() & {"since", "until"}:
        raise BadInput("give either a day or a span, not both")
    found = ops.history(**filters, **(_span_of(day) if day else {}))
    # The history takes any name, but these two say which one may have been meant.
    if not found["runs"] and "job" in filters:
        ops.job(filters["job"])
    if not found["runs"] and "entry" in filters:
        ops.explain(filters["entry"])
    return found


def _span_of(day: str) -> Data:
    try:
        return {"since": day, "until": str(date.fromisoformat(day) + timedelta(days=1))}
    except (ValueError, OverflowError):
        raise BadInput(f'day must be a date such as "2027-03-01", not {day[:80]!r}') from None
