"""Writes the stores in `kept/`, which every later version must open.

With each new schema version, run `python -m stores.keepsake` from `tests/`, and commit the new
files. Those of a released version are never written again.
"""

import logging
import re
import shutil
import sqlite3
import subprocess
import tempfile
import traceback
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import mysql_server
from installed import POSTGRES
from postgres_server import PostgresServer

from chainsched import (
    Fork,
    Job,
    JobChain,
    MySQLStore,
    Node,
    PostgresStore,
    Retry,
    RRule,
    Scheduler,
    SQLiteStore,
)
from chainsched.stores.sql.schema import MIGRATIONS
from chainsched.testing import simulate

KEPT = Path(__file__).parent / "kept"
START = datetime(2027, 3, 1, tzinfo=UTC)
END = START + timedelta(hours=2, minutes=30)
PAYLOAD = {
    "text": "naïve",
    "day": date(2027, 3, 1),
    "moment": START,
    "length": timedelta(seconds=90),
    "price": Decimal("1.10"),
    "id": UUID(int=7),
    "path": Path("in/a.csv"),
}


def pack(context):
    context.log.warning("packing %s", context.order.id)
    if context.params.get("fails") and context.now < END:
        raise ValueError("out of boxes")


def send(context):
    context.sleep(context.params.get("seconds", 0))


def double(context):
    context.sleep(context.payload if context.now < END else 0)
    return 2 * context.payload


def remind(context, user, *, by):
    context.log.info("reminding %s by %s", user, by)


def report(context):
    context.log.info("reporting")


def application():
    scheduler = Scheduler(timezone="UTC")
    sending = Job(send, locks="van")
    scheduler.register(
        JobChain("ship", [Node("pack", pack), Node("send", sending)], max_orders=5),
        JobChain("retry", [Node("pack", Job(pack, retry=Retry(attempts=2, delay=7200)))]),
        JobChain("fan", [Fork("double", each=double)]),
        remind,
        report,
    )
    scheduler.schedule("0 * * * *", report, id="declared")
    scheduler.schedule("0 1 * * *", report, id="rescheduled")
    return scheduler


def fill(store):
    with simulate(application(), START, store=store) as sim:
        scheduler, add = sim.scheduler, sim.scheduler.orders.add
        scheduler.reschedule("rescheduled", "15 6 * * *")
        scheduler.schedule(timedelta(hours=2), "report", id="stored", overlap="queue")
        scheduler.schedule("30 0 * * *", "report", id="paused")
        scheduler.pause("paused")
        tokyo = {"timezone": "Asia/Tokyo", "payload": PAYLOAD, "order": {"priority": 2}}
        scheduler.schedule("0 18 * * *", "ship", id="chain", **tokyo)
        rule = RRule("DTSTART:20270301T080000Z\nRRULE:FREQ=WEEKLY")
        scheduler.schedule(rule, "report", id="rule")
        once = START + timedelta(hours=5)
        scheduler.schedule(once, "remind", id="once", args=[17], kwargs={"by": "mail"})
        add("ship", id="succeeded", title="The first", payload=PAYLOAD)
        add("ship", id="failed", params={"fails": True})
        add("ship", id="cancelled").cancel()
        add("ship", id="suspended").suspend()
        add("ship", id="delayed", at=START + timedelta(hours=4))
        sim.advance_to(END - timedelta(minutes=5))
        add("retry", id="retrying", params={"fails": True})
        add("fan", id="forked", payload=[1, 3600, 2])
        scheduler.set_node("ship", "send", "stop")
        add("ship", id="at a stopped node")
        scheduler.stop_job("remind")
        sim.advance_to(END)
        add("ship", id="waiting", priority=3, payload=PAYLOAD)
        scheduler.pause_all()
    store.close()


def write_sqlite(file):
    with tempfile.TemporaryDirectory() as folder:
        fill(SQLiteStore(path := Path(folder, "jobs.db")))
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(
                "PRAGMA journal_mode = DELETE; PRAGMA page_size = 1024; VACUUM; "
                "PRAGMA journal_mode = WAL"
            )
        shutil.copyfile(path, file)


def write_postgres(file):
    with PostgresServer(durable=False) as server:
        fill(PostgresStore(server.dsn))
        dump_postgres(server.dsn, file)


def dump_postgres(dsn, file):
    command = [POSTGRES.path("pg_dump"), "--inserts", "--no-owner", "--table=chainsched_*", dsn]
    dump = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    # Without settings, psql's commands and the schema's name, it loads wherever it is run.
    dump = re.sub(r"^(--|\\|SET |SELECT pg_catalog\.set_config).*", "", dump, flags=re.M)
    file.write_text(re.sub(r"\n+", "\n", dump.replace("public.chainsched", "chainsched")).lstrip())


def write_mysql(file):
    """One statement a line."""
    with mysql_server.MySQLServer(durable=False) as server:
        fill(MySQLStore(url := server.new_dsn()))
        with mysql_server.connect(url) as connection, file.open("w") as dump:
            for (table,) in connection.execute("SHOW TABLES"):
                [(_, making)] = connection.execute(f"SHOW CREATE TABLE {table}")
                print(*making.split(), file=dump)
                for row in connection.execute(f"SELECT * FROM {table}"):
                    print(f"INSERT INTO {table} VALUES {connection.escape(row)}", file=dump)


if __name__ == "__main__":
    logging.getLogger("chainsched").addHandler(logging.NullHandler())
    # So that the stored logs name no file of this machine.
    traceback.format_exception = lambda *args, **_: traceback.format_exception_only(*args[:2])
    write_sqlite(KEPT / f"version-{len(MIGRATIONS)}.db")
    write_postgres(KEPT / f"version-{len(MIGRATIONS)}.sql")
    write_mysql(KEPT / f"version-{len(MIGRATIONS)}.mysql")
