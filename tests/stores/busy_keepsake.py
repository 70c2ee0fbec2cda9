"""Writes `kept/version-N-busy.*`: a store as a member leaves it in the middle of its work."""

import os
import shutil
import socket
import sqlite3
import sys
import tempfile
import threading
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from unittest.mock import Mock

from postgres_server import PostgresServer
from stores.keepsake import KEPT, dump_postgres
from watching import eventually

from chainsched import (
    Fork,
    Job,
    JobChain,
    Lock,
    PostgresStore,
    Scheduler,
    SQLiteStore,
    ThreadPoolService,
)


def application(store, gate):
    def hold(context):
        if context.payload != "quick":
            gate.wait()

    def holding(name, max_orders=None, **rules):
        return JobChain.of(name, Job(hold, name=f"{name}-step", **rules), max_orders=max_orders)

    scheduler = Scheduler(store=store, timezone="UTC", service=ThreadPoolService(16))
    scheduler.register(
        holding("plain"),
        holding("locked", locks="lock"),
        holding("both", locks=["lock", "other"]),
        holding("shared", locks=Lock.shared("pool", 1)),
        holding("instances", max_instances=1),
        holding("few", max_orders=1),
        holding("stopped"),
        JobChain("fan", [Fork("fork", each=Job(hold, name="branch"))]),
        Job(hold, name="job"),
    )
    scheduler.schedule("0 0 1 1 *", Job(hold, name="declared"), id="entry", overlap="queue")
    return scheduler


def fill(scheduler):
    add = scheduler.orders.add
    scheduler.start()
    scheduler.stop_job("stopped-step")
    for id in ("first", "second"):
        for chain in ("locked", "both", "shared", "instances", "few", "stopped"):
            add(chain, id=id)
        scheduler.run_now("entry")
    add("fan", id="forked", payload=["quick", "slow"])
    for id in ("replaced", "cancelled", "suspended"):
        add("plain", id=id)
    scheduler.launch("job")
    scheduler.launch("job", at=scheduler.now() + timedelta(days=36500))
    scheduler.launch(Job(threading.Event().wait, name="unnamed"))
    eventually(lambda: len(scheduler.history.running()) == 11)
    add("plain", id="replaced", replace=True)
    scheduler.orders.get("plain", "cancelled").cancel()
    scheduler.orders.get("plain", "suspended").suspend()
    eventually(lambda: "earlier run" in scheduler.explain("entry"))


if __name__ == "__main__":
    socket.gethostname, os.readlink = lambda: "old-host", Mock(side_effect=OSError)
    name = f"version-{sys.argv[1]}-busy"
    with tempfile.TemporaryDirectory() as folder, PostgresServer(durable=False) as server:
        fill(application(SQLiteStore(path := Path(folder, "jobs.db")), threading.Event()))
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("VACUUM INTO ?", (str(copy := Path(folder, "copy.db")),))
        shutil.copyfile(copy, KEPT / f"{name}.db")
        fill(application(PostgresStore(server.dsn), threading.Event()))
        dump_postgres(server.dsn, KEPT / f"{name}.sql")
    os._exit(0)  # the tasks never end
