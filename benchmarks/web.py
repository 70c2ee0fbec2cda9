"""The dashboard over a large store, and what it costs the runs."""

import statistics
import subprocess
import sys
import time
from datetime import date, timedelta

from werkzeug.test import Client

from benchmarks.harness import Row
from benchmarks.large import FAILED_ORDERS, KINDS, large
from chainsched.web import Dashboard, serve

TOKEN = "a-token-for-the-benchmark"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
LIMIT = 200
DAY = date.today() - timedelta(days=3)
ENTRY, ORDER = {"id": "entry-000007"}, {"chain": "line", "id": "order-999999"}
PAGES = [
    "/",
    "/attention",
    "/failures?job=line&offset=9000",
    "/entries",
    "/entries?offset=99900",
    "/entries?by=next_run",
    f"/entry?id=entry-000007&at={DAY}T03:00",
    "/timeline",
    "/runs",
    "/runs?offset=20000",
    "/runs?outcome=missed",
    f"/runs?job=job-7&outcome=failed,timed_out&day={DAY}",
    "/runs?entry=entry-000007&outcome=missed",
    "/run?id=7",
    "/jobs",
    "/audit",
    "/chains",
    "/chain?name=line",
    "/orders",
    "/orders?offset=20000",
    "/orders?status=failed",
    "/order?chain=line&id=order-7",
]
CHARTS = [
    "/?hours=1",
    "/?hours=720",
    "/job?name=job-0&hours=168",
    "/timeline?hours=24",
    "/timeline?hours=168",
]
SEARCHES = [
    "/entries?search=099",
    "/entries?search=JOB-4",
    "/orders?search=order",
    "/orders?search=r-99999",
    "/orders?search=ZÜRICH+",
    "/orders?search=nowhere",
    "/orders?search=order-1&status=waiting",
    "/orders?search=order&status=suspended",
    "/search?search=099",
    "/search?search=nowhere",
]
READS = [
    "health",
    "entries?limit=200",
    "entries?by=next_run&offset=99000",
    "entry?id=entry-000007",
    "explain?id=entry-000007&at=now",
    "preview?trigger=@daily",
    "timeline?limit=200",
    "running",
    "waiting",
    "backlog",
    "history?limit=200",
    "history?job=job-3&outcome=missed",
    "history?outcome=missed&until=now",
    "run?id=7",
    "jobs",
    "job?name=job-3",
    "chains",
    "chain?name=line",
    "orders?limit=200",
    "order?chain=line&id=order-7",
    "order_log?chain=line&id=order-7",
]
ACTIONS = {
    "pause_all": {},
    "resume_all": {},
    **dict.fromkeys(("run_now", "pause", "resume"), ENTRY),
    "reschedule": {**ENTRY, "trigger": "0 4 1 1 *"},
    **{f"{verb}_job": {"name": "job-3"} for verb in ("start", "stop", "resume")},
    "set_node": {"chain": "line", "state": "held", "mode": "stop"},
    "add_order": {"chain": "line"},
    **{f"{verb}_order": ORDER for verb in ("suspend", "update", "resume", "cancel", "retry")},
    "move_order": {**ORDER, "state": "held"},
    "steer_orders": {"action": "cancel", "dry_run": True},
}
BROWSER = """
import itertools, sys, time, urllib.request
url, token, *pages = sys.argv[1:]
for page in itertools.cycle(pages):
    request = urllib.request.Request(url + page, headers={"Authorization": f"Bearer {token}"})
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read()
    time.sleep(1)
"""


def timings(client, requests):
    """Milliseconds for each request: the median of five."""

    def once(url, body):
        began, method = time.perf_counter(), "GET" if body is None else "POST"
        answer = client.open(url, method=method, json=body, headers=BEARER)
        assert answer.status_code == 200, (url, answer.text)
        return (time.perf_counter() - began) * 1000

    return {url: statistics.median(once(url, body) for _ in range(5)) for url, body in requests}


def lateness(scheduler, meanwhile):
    """Milliseconds from due time to start, for an entry that fires a hundred times a second."""
    late = []

    def note(context):
        late.append((time.time() - context.due.timestamp()) * 1000)

    scheduler.schedule(timedelta(seconds=0.01), note, id="tick", overlap="allow", misfire="all")
    meanwhile()
    scheduler.deschedule("tick")
    return late


def with_and_without(scheduler):
    """The browser is another process, and asks for one page after another, once a second."""
    watched, alone = [], []
    with serve(scheduler, port=0, token=TOKEN) as server:
        pages = ["", "entries", "timeline", "runs", "chains", "orders"]
        for _ in range(3):
            alone += lateness(scheduler, lambda: time.sleep(10))
            command = [sys.executable, "-c", BROWSER, server.url, TOKEN, *pages]
            with subprocess.Popen(command) as browser:
                watched += lateness(scheduler, lambda: time.sleep(10))
                assert browser.poll() is None
                browser.terminate()
    return [statistics.quantiles(late, n=100) for late in (watched, alone)]


def retrying(scheduler, client):
    """As the page does it, while the workers run the orders that it has retried."""
    took = []

    def steer(**arguments):
        body = {"action": "retry", "chain": "line", **arguments}
        return client.post("/api/steer_orders", json=body, headers=BEARER).json

    def retry():
        began, count = time.perf_counter(), 0
        answer = steer(dry_run=True)
        while answer["cursor"]:
            count += (answer := steer(cursor=answer["cursor"]))["count"]
        took.append(time.perf_counter() - began)
        assert count == FAILED_ORDERS

    late = lateness(scheduler, retry)
    return took[0], max(late)


def of_store(kind):
    calls = [(f"/api/{read}", None) for read in READS]
    calls += [(f"/api/{name}", body) for name, body in ACTIONS.items()]
    groups = {"page": PAGES, "chart": CHARTS, "search": SEARCHES}
    requests = {what: [(url, None) for url in urls] for what, urls in groups.items()}
    with large(kind) as scheduler:
        client = Client(Dashboard(scheduler, token=TOKEN))
        for what, some in (requests | {"API call": calls}).items():
            url, slowest = max(timings(client, some).items(), key=lambda it: it[1])
            yield Row(f"{kind}: the slowest {what}, `{url}`", slowest, LIMIT, "the limit", "ms", 1)
        if kind != "PostgreSQL":  # whose server does the work in a process of its own
            watched, alone = with_and_without(scheduler)
            for name, at, target in (("median", 49, 0.8), ("99th percentile", 98, 0.5)):
                work = f"{kind}: lateness with the dashboard open, {name}"
                yield Row(work, watched[at], alone[at], "with none", "ms", target)
        seconds, latest = retrying(scheduler, client)
    yield Row(f"{kind}: retrying {FAILED_ORDERS:,} orders", seconds, 5, "the limit", "s", 1)
    yield Row(f"{kind}: the latest start of an entry meanwhile", latest, 1000, "a second", "ms", 1)


def rows():
    for kind in KINDS:
        yield from of_store(kind)
