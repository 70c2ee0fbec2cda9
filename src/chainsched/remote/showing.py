"""The commands that only look. Attributes that they don't know ask for detail, and are let be."""

from contextlib import suppress
from xml.etree.ElementTree import Element

from chainsched.operations import MAX_PAGE, Data, NotFound, Operations
from chainsched.remote import answers, jobs
from chainsched.remote.answers import element
from chainsched.remote.request import Request

MAX_LOGS = 20


def show_state(request: Request) -> Element:
    if request.get("job"):
        return show_job(request)
    operations = request.operations
    health, running = operations.health(), operations.running()["runs"]
    known, chains = operations.jobs(limit=MAX_PAGE), operations.chains(limit=MAX_PAGE)
    labels = request.scheduler.job_names()
    briefs = [
        answers.job(job, [run for run in running if run["name"] == label])
        for job in known["jobs"]
        for label in [labels.get(job["name"], job["name"])]
    ]
    state = "paused" if health["is_paused"] else "running" if health["is_started"] else "stopped"
    return element(
        "state",
        element("jobs", *briefs, count=known["total"]),
        element("job_chains", *map(answers.job_chain, chains["chains"]), count=chains["total"]),
        *(element("problem", text=problem) for problem in health["problems"]),
        time=health["now"],
        time_zone=health["timezone"],
        state=state,
    )


def show_job(request: Request) -> Element:
    job = request.operations.job(request.job())
    if job["is_chain"]:
        raise NotFound(f'there is no job "{job["name"]}", only a chain of that name')
    return jobs.job(request.scheduler, job)


def show_job_chain(request: Request) -> Element:
    operations, name, orders = request.operations, request.chain(), []
    chain = operations.chain(name)
    if request.wants("orders") or request.wants("job_chain_orders"):
        for status in answers.UNFINISHED:
            orders += operations.orders(name, status, limit=_limit(request, "max_orders"))["orders"]
    return answers.job_chain(chain, orders)


def show_order(request: Request) -> Element:
    operations, which = request.operations, (request.chain(), request.order())
    log = answers.log(operations.order_log(*which)["log"]) if request.wants("log") else None
    return answers.order(operations.order(*which), log)


def show_history(request: Request) -> Element:
    operations = request.operations
    job = operations.job(request.job())["name"] if request.get("job") else None
    if id := request.get("id"):
        runs = operations.run(id)["attempts"]
    else:
        runs = operations.history(job=job, limit=_limit(request, "prev", 10))["runs"]
        if request.wants("log"):
            runs = [_with_log(operations, run) for run in runs[:MAX_LOGS]]
    return element("history", *map(answers.history_entry, runs))


def _with_log(operations: Operations, run: Data) -> Data:
    attempts = []
    with suppress(NotFound):  # it is no longer kept
        if number := run["order_number"]:
            attempts = operations.order(number=number)["steps"]
        else:
            attempts = operations.run(run["id"])["attempts"]
    facts = ("id", "state", "attempt", "ended")
    return next((it for it in attempts if all(it[fact] == run[fact] for fact in facts)), run)


def show_calendar(request: Request) -> Element:
    since, until = request.time("from") or "now", request.time("before")
    timeline = request.operations.timeline(since, until, _limit(request, "limit"))
    starts = [
        element("at", at=it["due"], job=it["name"], entry=it["entry"])
        for it in timeline["coming"]
        if not it["paused"]
    ]
    return element("calendar", *starts, more=timeline["more_coming"] or None)


def _limit(request: Request, name: str, default: int = 100) -> int:
    return min(abs(request.number(name) or default), MAX_PAGE)
