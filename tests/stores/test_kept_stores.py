"""Stores that earlier versions wrote, as `keepsake.py` describes, still open and run on."""

import shutil
import sqlite3
import threading
from contextlib import closing
from datetime import timedelta

import psycopg
import pytest
from stores import busy_keepsake
from stores.keepsake import END, KEPT, PAYLOAD, START, application
from stores.sites import outcomes
from watching import WAIT, eventually, timeline

from chainsched.stores.sql.schema import MIGRATIONS
from chainsched.testing import simulate

SHAPES = {
    "sqlite": "SELECT name, sql FROM sqlite_master WHERE name LIKE 'chainsched%'",
    "postgres": (
        "SELECT table_name || '.' || column_name, data_type FROM information_schema.columns "
        "WHERE table_schema = current_schema() UNION ALL "
        "SELECT indexname, replace(indexdef, schemaname, '') FROM pg_indexes "
        "WHERE schemaname = current_schema()"
    ),
    "mysql": (
        "SELECT table_name || '.' || column_name, concat_ws(' ', data_type, extra) "
        "FROM information_schema.columns WHERE table_schema = database() UNION ALL "
        "SELECT concat_ws(' ', table_name, index_name, seq_in_index), column_name "
        "FROM information_schema.statistics WHERE table_schema = database()"
    ),
}


FIRST_VERSIONS = {"sqlite": 1, "postgres": 1, "mysql": 2}
VERSIONS = [
    (kind, version)
    for kind, first in FIRST_VERSIONS.items()
    for version in range(first, len(MIGRATIONS) + 1)
]


def restored(request, kind, name):
    site = request.getfixturevalue(f"{kind}_site")
    if site.is_postgres:
        site.sql((KEPT / f"{name}.sql").read_text())
    elif site.is_mysql:
        with closing(site.connect()) as connection:
            for statement in (KEPT / f"{name}.mysql").read_text().splitlines():
                connection.execute(statement)
            connection.commit()
    else:
        shutil.copyfile(KEPT / f"{name}.db", site.target)
    site.kind = kind
    return site


@pytest.fixture(params=VERSIONS, ids=lambda it: "{}-{}".format(*it))
def kept(request):
    kind, version = request.param
    return restored(request, kind, f"version-{version}")


def hours(number):
    return START + timedelta(hours=number)


def test_a_kept_store_ends_up_with_the_tables_of_a_new_one(kept, request, tmp_path):
    target = tmp_path / "new.db" if kept.is_sqlite else request.getfixturevalue(kept.kind).new_dsn()
    shapes = []
    with type(kept)(target, tmp_path) as new:
        for site in (kept, new):
            site.client.orders.count()
            shapes.append(dict(site.sql(SHAPES[kept.kind])))
    assert shapes[0] == shapes[1]


def test_its_orders_read_as_they_were_written(kept):
    orders = {order.id: order for order in kept.client.orders.list()}
    assert {id: (order.state, order.status) for id, order in orders.items()} == {
        "succeeded": ("send", "succeeded"),
        "failed": ("pack", "failed"),
        "cancelled": ("pack", "cancelled"),
        "suspended": ("pack", "suspended"),
        "delayed": ("pack", "waiting"),
        "retrying": ("pack", "waiting"),
        "forked": ("double", "running"),
        "at a stopped node": ("send", "waiting"),
        "waiting": ("pack", "waiting"),
    }
    first = orders["succeeded"]
    assert (first.title, first.payload, first.added) == ("The first", PAYLOAD, START)
    assert "packing succeeded" in first.log() and first.steps()[0].warned
    assert (orders["failed"].error, orders["waiting"].priority) == ("ValueError: out of boxes", 3)
    branches = orders["forked"].branches()
    assert [(branch.status, branch.payload) for branch in branches] == [
        ("succeeded", 2),
        ("waiting", 3600),
        ("succeeded", 4),
    ]
    assert all(order.explain() for order in orders.values())


def test_its_entries_switches_and_history_read_as_they_were_written(kept):
    client = kept.client
    assert {it.id: (it.next_run, it.stored, it.paused) for it in client.entries} == {
        "chain": (hours(9), True, False),
        "declared": (hours(3), False, False),
        "once": (hours(5), True, False),
        "paused": (hours(24.5), True, True),
        "rescheduled": (hours(6.25), False, False),
        "rule": (hours(8), True, False),
        "stored": (hours(4), True, False),
    }
    assert timeline(client.history.list("paused")) == [("00:30", "skipped")]
    assert timeline(client.history.list("declared")) == [(f"0{n}:00", "succeeded") for n in (2, 1)]
    assert "reporting" in client.history.list("stored")[0].log
    assert (list(client.stopped_jobs()), client.node_modes("ship")) == (
        ["remind"],
        {"send": "stop"},
    )
    assert client.health().is_paused


def test_it_runs_on_from_where_it_was_left(kept):
    with simulate(application(), END, store=kept.store()) as sim:
        scheduler, orders = sim.scheduler, sim.scheduler.orders
        scheduler.resume_all()
        scheduler.resume_job("remind")
        scheduler.set_node("ship", "send", "run")
        orders.get("ship", "suspended").resume()
        for id in ("failed", "cancelled"):
            orders.get("ship", id).retry()
        sim.advance_to(hours(9.5))

        assert (orders.count(), orders.count(status="succeeded")) == (10, 10)
        assert orders.get("fan", "forked").payload == [2, 7200, 4]
        assert outcomes(orders.get("retry", "retrying").steps()) == ["failed", "succeeded"]
        [scheduled] = [order for order in orders.list() if order.id.startswith("chain@")]
        assert (scheduled.payload, scheduled.priority) == (PAYLOAD, 2)
        ran = {}
        for run in sim.runs:
            if run.due > END and run.outcome == "succeeded":
                ran.setdefault(run.entry, []).append((run.due - START) / timedelta(hours=1))
        assert ran == {
            "declared": [3, 4, 5, 6, 7, 8, 9],
            "stored": [4, 6, 8],
            "once": [5],
            "rescheduled": [6.25],
            "rule": [8],
            "chain": [9],
        }
        assert "reminding 17 by mail" in scheduler.history.list("once")[0].log
        assert scheduler.health().problems == ()


@pytest.fixture(params=["sqlite", "postgres"])
def busy(request):
    site = restored(request, request.param, "version-1-busy")
    site.sql("""UPDATE chainsched_members SET data = replace(data, '"expires":', '"expires":-')""")
    return site


def test_the_work_of_a_member_of_version_1_is_taken_over_in_every_state(busy):
    gate = threading.Event()
    scheduler = busy_keepsake.application(busy.store(), gate)
    orders = scheduler.orders
    with scheduler:
        try:
            eventually(lambda: len(scheduler.history.running()) == 8)
            assert {run.order_id for run in scheduler.history.running()} == {
                "first",
                "forked/2",
                "replaced",
                None,
            }
            assert all(
                "waits" in orders.get(it, "second").explain()
                for it in ("locked", "shared", "instances", "few")
            )
        finally:
            gate.set()
        scheduler.resume_job("stopped-step")
        assert orders.get("plain", "suspended").resume().wait(WAIT).status == "succeeded"
        eventually(lambda: orders.count(status="succeeded") == orders.count() - 1 == 15)
        assert orders.get("plain", "cancelled").status == "cancelled"
        assert outcomes(orders.get("locked", "first").steps()) == ["interrupted", "succeeded"]
        eventually(lambda: len(scheduler.history.list()) == 5)
    assert sorted((run.name, run.outcome) for run in scheduler.history.list()) == [
        ("declared", "failed"),
        ("declared", "succeeded"),
        ("job", "interrupted"),
        ("job", "succeeded"),
        ("unnamed", "failed"),
    ]
    assert busy.sql("SELECT * FROM chainsched_holds") == []
    assert busy.sql("SELECT status FROM chainsched_work WHERE ended IS NULL") == [("delayed",)]


def test_a_process_of_version_1_cannot_add_an_order_after_the_migration(busy):
    """That is the one write before which it does not check the version."""
    add = (
        "INSERT INTO chainsched_work (id, queue, status, rank, chain, key, state, data) "
        "VALUES ({0}, 'q', 'suspended', 0, 'c', 'k{0}', '', '{{}}') "
        "ON CONFLICT (chain, key) WHERE chain IS NOT NULL DO NOTHING"
    )
    busy.sql(add.format(1))
    busy.client.orders.count()
    with pytest.raises((sqlite3.Error, psycopg.Error), match="ON CONFLICT"):
        busy.sql(add.format(2))


def test_what_it_held_is_found_by_search_in_the_history_and_among_the_failures(kept):
    orders, history = kept.client.orders, kept.client.history
    assert [order.id for order in orders.list(search="THE FIRST")] == ["succeeded"]
    assert [order.id for order in orders.list(search="a stopped")] == ["at a stopped node"]
    steps = history.list(outcome="failed", steps=True)
    assert [step.order_id for step in steps] == ["retrying", "failed"]
    [failure] = history.failures()
    assert (failure.name, failure.order_id) == ("ship", "failed") and "boxes" in failure.reason
    orders.get("ship", "failed").retry()
    assert history.failures() == []
