"""The dashboard over a large store, and what it costs the runs."""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from werkzeug.test import Client

from benchmarks.harness import Row
from chainsched import Job, JobChain, MemoryStore, Scheduler, SQLiteStore
from chainsched.model.records import RunRecord
from chainsched.web import Dashboard, serve

ENTRIES, RUNS, ORDERS = 100_000, 1_000_000, 10_000
TOKEN = "a-token-for-the-benchmark"
LIMIT = 200
ENTRY, ORDER = {"id": "entry-000007"}, {"chain": "line", "id": "order-7"}
PAGES = [
    "/",
    "/entries",
    "/entries?offset=99900",
    "/entries?search=099",
    "/entries?by=next_run",
    "/entry?id=entry-000007",
    "/timeline",
    "/timeline?hours=168",
    "/runs",
    "/runs?outcome=failed",
    "/runs?outcome=missed",
    "/runs?entry=entry-000007&outcome=missed",
    "/run?id=7",
    "/chains",
    "/chain?name=line",
    "/orders",
    "/orders?status=failed",
    "/orders?chain=line&state=nothing&offset=9000",
    "/order?chain=line&id=order-7",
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
    "history?limit=200",
    "history?job=nothing&outcome=missed",
    "history?outcome=missed&until=now",
    "run?id=7",
    "jobs",
    "job?name=nothing",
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
    **{f"{verb}_job": {"name": "nothing"} for verb in ("start", "stop", "resume")},
    "set_node": {"chain": "line", "state": "nothing", "mode": "stop"},
    "add_order": {"chain": "line"},
    **{f"{verb}_order": ORDER for verb in ("suspend", "update", "resume", "cancel", "retry")},
    "move_order": {**ORDER, "state": "nothing"},
}
BROWSER = """
import itertools, sys, time, urllib.request
url, token, *pages = sys.argv[1:]
for page in itertools.cycle(pages):
    request = urllib.request.Request(url + page, headers={"Authorization": f"Bearer {token}"})
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read()
    time.sleep(1)
"""


def nothing():
    pass


@contextmanager
def large(kind):
    """A started scheduler. Its entries are all due within a day, but none in the next hours."""
    with tempfile.TemporaryDirectory(dir=".") as folder:
        path = Path(folder, "jobs.db")
        store = SQLiteStore(path) if kind == "SQLite" else MemoryStore(keep_runs=None)
        scheduler, job = Scheduler(store=store), Job(nothing, name="nothing")
        scheduler.register(job, JobChain.of("line", job))
        hour, now = scheduler.now().hour, time.time()
        for n in range(ENTRIES):
            scheduler.schedule(
                f"{n % 60} {(hour + 2 + n % 19) % 24} * * *", job, id=f"entry-{n:06}"
            )

        def fill(ledger):
            for n in range(RUNS):
                due, entry = now - (RUNS - n) * 0.8, f"entry-{n % ENTRIES:06}"
                outcome = "succeeded" if n % 1001 else "failed"
                ledger.record(RunRecord(n + 1, entry, "nothing", due, due, due + 0.5, 1, outcome))

        store.write(fill) if kind == "SQLite" else fill(store.ledger)
        scheduler.set_node("line", "nothing", "stop")
        scheduler.orders.add_many("line", [{"id": f"order-{n}"} for n in range(ORDERS)])
        with scheduler:
            yield scheduler
        if kind == "SQLite":
            store.close()


def timings(scheduler, requests):
    """Milliseconds for each request: the median of five."""
    client = Client(Dashboard(scheduler, token=TOKEN))

    def once(url, body):
        began, method = time.perf_counter(), "GET" if body is None else "POST"
        answer = client.open(url, method=method, json=body, headers=bearer)
        assert answer.status_code == 200, (url, answer.text)
        return (time.perf_counter() - began) * 1000

    bearer = {"Authorization": f"Bearer {TOKEN}"}
    return {url: statistics.median(once(url, body) for _ in range(5)) for url, body in requests}


def lateness(scheduler, seconds=10):
    """Milliseconds from due time to start, for an entry that fires a hundred times a second."""
    late = []

    def note(context):
        late.append((time.time() - context.due.timestamp()) * 1000)

    scheduler.schedule(timedelta(seconds=0.01), note, id="tick", overlap="allow", misfire="all")
    time.sleep(seconds)
    scheduler.deschedule("tick")
    return late


def with_and_without(scheduler):
    """The browser is another process, and asks for one page after another, once a second."""
    watched, alone = [], []
    with serve(scheduler, port=0, token=TOKEN) as server:
        pages = ["", "entries", "timeline", "runs", "chains", "orders"]
        for _ in range(3):
            alone += lateness(scheduler)
            command = [sys.executable, "-c", BROWSER, server.url, TOKEN, *pages]
            with subprocess.Popen(command) as browser:
                watched += lateness(scheduler)
                assert browser.poll() is None
                browser.terminate()
    return [statistics.quantiles(late, n=100) for late in (watched, alone)]


def rows():
    calls = [(f"/api/{read}", None) for read in READS]
    calls += [(f"/api/{name}", body) for name, body in ACTIONS.items()]
    for kind in ("SQLite", "memory"):
        with large(kind) as scheduler:
            for what, requests in (("page", [(it, None) for it in PAGES]), ("API call", calls)):
                url, slowest = max(timings(scheduler, requests).items(), key=lambda it: it[1])
                work = f"{kind}, 100,000 entries and a million runs: the slowest {what}, `{url}`"
                yield Row(work, slowest, LIMIT, "the limit", "ms", 1)
            watched, alone = with_and_without(scheduler)
        for name, at, target in (("median", 49, 0.8), ("99th percentile", 98, 0.5)):
            work = f"{kind}: lateness with the dashboard open, {name}"
            yield Row(work, watched[at], alone[at], "with none", "ms", target)
