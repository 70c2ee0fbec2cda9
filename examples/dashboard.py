"""A busy scheduler with its dashboard. Needs the `web` extra. Open the address that it prints.

The order "invoice-1042" has failed: read its log, and retry it. The job "export-ledger" has
stopped itself after an error, "sync-rates" is rescheduled, and newsletters wait for their rate.
"""

import logging
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from chainsched import End, Fork, Job, JobChain, Limit, Node, Rate, Retry, Scheduler, SQLiteStore
from chainsched.operations import Operations
from chainsched.testing import simulate
from chainsched.web import serve

printer_is_up = False


def work(context, what, count, seconds):
    for done in range(1, count + 1):
        context.sleep(seconds / count)
        context.log.info("%s %d of %d", what, done, count)
        context.report(done / count, f"{what} {done} of {count}")


def validate(context):
    context.log.info("checking %s", context.payload)


def render(context):
    work(context, "page", 3, 2)
    if context.order.id == "invoice-1042" and not printer_is_up:
        raise ConnectionError("the PDF service at pdf.example.com did not answer")


def send(context):
    context.log.info("sent to billing@example.com")


def reindex(context):
    work(context, "shard", 120, 240)


def sync_rates(context):
    work(context, "currency", 4, 20)
    if context.due.hour in (5, 17) and context.due.minute == 0:
        raise TimeoutError("rates.example.com took too long")
    return {"EUR": 1, "USD": 1.09}


def export_ledger(context):
    work(context, "account", 6, 90)
    if datetime.now().astimezone() - context.due < timedelta(hours=6):
        raise PermissionError("the key for sftp.example.com has expired")


def newsletter(context):
    work(context, "recipient", 4, 2)


def backup(context):
    work(context, "table", 40, 1500)


def tidy(context):
    work(context, "batch", 5, 45)


invoices = JobChain.of("invoices", validate, render, send, End("done"), title="Bill customers")
warehouse = JobChain(
    "warehouse",
    [
        Node("extract", tidy, error_state="clean_up"),
        Fork("transform", [tidy, tidy], error_state="clean_up"),
        Node("load", tidy, next_state="done"),
        Node("clean_up", tidy, next_state="failed"),
        End("done"),
        End("failed"),
    ],
    title="Refresh the reporting tables",
)


database = Limit(2, name="database")
jobs = [
    Job(backup, name="backup", title="Dump the database", limits=database),
    Job(reindex, name="reindex", title="Rebuild the search index", limits=database),
    Job(export_ledger, name="export-ledger", retry=Retry(attempts=2), stop_on_error=True),
    Job(newsletter, name="newsletter", limits=Rate(2, per=600)),
]


def declare(scheduler):
    scheduler.register(invoices, warehouse, *jobs)
    scheduler.schedule("0 */4 * * *", "backup", id="backup")
    scheduler.schedule("10 */3 * * *", "export-ledger", id="export-ledger")
    scheduler.schedule("*/15 * * * *", Job(sync_rates, name="sync-rates"), id="sync-rates")
    scheduler.schedule("20 * * * *", "reindex", id="reindex")
    scheduler.schedule("0 4 * * sun", Job(tidy, name="purge-sessions"), id="purge-sessions")
    scheduler.schedule("40 */2 * * *", warehouse, id="warehouse")
    return scheduler


def live_through_yesterday(path):
    """So that there is a past to look at."""
    now = datetime.now().astimezone()
    with simulate(declare(Scheduler()), now - timedelta(days=1), store=SQLiteStore(path)) as sim:
        for number in range(1020, 1044):
            sim.advance(minutes=55)
            payload = {"customer": f"C-{number * 7 % 900}", "total": number % 13 * 40 + 19.5}
            sim.scheduler.orders.add(invoices, id=f"invoice-{number}", payload=payload)
        sim.advance_to(now - timedelta(minutes=25))
        for _ in range(12):
            sim.scheduler.launch("newsletter")
        held = sim.scheduler.orders.add(invoices, id="invoice-1044", at=now)
        operator = Operations(sim.scheduler, "all", who="night-shift")
        operator.suspend_order("invoices", held.id, reason="the address is in doubt")
        operator.reschedule("sync-rates", "*/10 * * * *", reason="the markets are restless")
        sim.advance_to(now)


if __name__ == "__main__":
    logging.getLogger("chainsched").setLevel(logging.CRITICAL)  # the failures here are for show
    with tempfile.TemporaryDirectory() as folder:
        live_through_yesterday(path := Path(folder, "jobs.db"))
        printer_is_up = True
        scheduler = declare(Scheduler(store=SQLiteStore(path)))
        with scheduler, serve(scheduler, port=int(sys.argv[1]) if sys.argv[1:] else 8470) as server:
            scheduler.run_now("reindex")
            scheduler.orders.add(warehouse, id="backfill-march")
            print(server.sign_in_url, flush=True)
            scheduler.run_forever()
