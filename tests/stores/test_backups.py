"""Backing up a store, restoring it, and moving it to another database."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from itertools import count, product

import pytest
from platforms import WINDOWS, needs_signals, posix_only
from postgres_server import PASSWORD
from stores import busy_keepsake
from stores.keepsake import KEPT
from stores.sites import Site, outcomes
from watching import WAIT, eventually

from chainsched import (
    Job,
    JobChain,
    MemoryStore,
    PostgresStore,
    Scheduler,
    SQLiteStore,
    StoreError,
    backup_store,
    backups,
    copy_store,
)
from chainsched.cli import main
from chainsched.stores.sql import schema, transfer
from chainsched.stores.sql.dialects.postgres.tables import PostgresTables

AWKWARD = 'it\'s "a"\t\\N \\. ? %s $j$ \r\n\u2028 naïve 🐍'
HALTING = """
import sys, time
from chainsched import backups, cli
def halt(*_):
    print("all is written", flush=True)
    for _ in range(1000):  # one long wait would miss a signal that comes just before it
        time.sleep(0.05)
backups.difference = halt
sys.exit(cli.main(sys.argv[1:]))
"""


@pytest.fixture
def new_site(request, tmp_path):
    numbers = count()
    with ExitStack() as stack:

        def new_site(kind):
            file = tmp_path / f"copy-{next(numbers)}.db"
            place = file if kind == "sqlite" else request.getfixturevalue(kind).new_dsn()
            return stack.enter_context(Site(place, tmp_path))

        yield new_site


@pytest.fixture(params=["sqlite", "postgres", "mysql"])
def target(request, new_site):
    return new_site(request.param)


def contents(site):
    """By the driver alone."""
    if site.is_mysql:
        names = [it for (it,) in site.sql("SHOW TABLES") if it != "chainsched_turns"]
    elif site.is_postgres:
        sql = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
        names = [it for (it,) in site.sql(sql)]
    else:
        names = [it for (it,) in site.sql("SELECT name FROM sqlite_master WHERE type = 'table'")]
    return {it: sorted(site.sql(f"SELECT * FROM {it}"), key=repr) for it in names}


def is_untouched(site):
    if site.is_mysql:  # which cannot roll back the making of a table
        return not any(contents(site).values())
    if site.is_postgres:
        return contents(site) == {}
    return not list(site.desk.folder.glob("copy-*"))


migrating = pytest.mark.parametrize(
    ("site", "target"), list(product(["sqlite", "postgres"], repeat=2)), indirect=True
)
"""For the databases whose tables come from the shared migrations."""


def load(site, name):
    if site.is_postgres:
        site.sql((KEPT / f"{name}.sql").read_text())
    else:
        shutil.copyfile(KEPT / f"{name}.db", site.target)


def add_order(site, **options):
    return site.scheduler("three").orders.add("three", **options)


def after_writing(monkeypatch, action):
    """Act once all rows are in the target, and before it is committed."""

    def transfer_and_act(*args):
        tallies = transfer.transfer(*args)
        action(args[1])
        return tallies

    monkeypatch.setattr(backups, "transfer", transfer_and_act)


def test_a_copy_has_every_row_and_history_goes_on_after_it(site, target):
    def talk(context):
        context.log.info("%s \0 \udcff", AWKWARD)
        return context.payload

    def work(place, id):
        with Scheduler(store=place.store()) as scheduler:
            scheduler.register(JobChain.of("talk", talk), Job(talk, name="alone"))
            scheduler.launch("alone").result(WAIT)
            payload = [AWKWARD, "\0"]
            scheduler.orders.add("talk", id=id, title=AWKWARD, payload=payload).wait(WAIT)

    work(site, "before 🐍 '\\")
    site.sql(f"INSERT INTO chainsched_notes VALUES ('x', '', '{AWKWARD.replace(chr(39), '')}')")
    counts = copy_store(site.store(), target.store())
    assert contents(target) == contents(site)
    assert counts == {table: len(rows) for table, rows in contents(site).items()}
    work(target, "after")
    assert target.sql("SELECT seq FROM chainsched_runs ORDER BY seq") == [(1,), (2,)]
    assert target.sql("SELECT seq FROM chainsched_steps ORDER BY seq") == [(1,), (2,)]


@pytest.mark.parametrize("target", ["sqlite", "postgres"], indirect=True)
def test_a_copy_has_the_indexes_of_a_new_store(sqlite_site, target, new_site):
    add_order(sqlite_site)
    copy_store(sqlite_site.store(), target.store())
    add_order(new := new_site("postgres" if target.is_postgres else "sqlite"))
    sql = (
        "SELECT replace(indexdef, schemaname, '') FROM pg_indexes WHERE schemaname = current_schema"
        if target.is_postgres
        else "SELECT sql FROM sqlite_master WHERE sql <> ''"
    )
    assert sorted(target.sql(sql)) == sorted(new.sql(sql))


@migrating
def test_tables_and_columns_of_a_later_release_are_copied_too(site, target, monkeypatch):
    later = """;CREATE TABLE chainsched_later (seq {serial}, "user" {text}, at {time}, b {bytes});
        ALTER TABLE chainsched_notes ADD COLUMN later BIGINT"""
    *earlier, last = steps = schema.MIGRATIONS
    steps[:] = [*earlier, last + later]
    try:
        add_order(site)
        site.sql("""INSERT INTO chainsched_later ("user", at) VALUES ('a', 0.1), (NULL, 1e300)""")
        site.sql("INSERT INTO chainsched_notes VALUES ('x', 'y', '1', 9007199254740993)")
        copy_store(site.store(), target.store())
    finally:
        steps[-1] = last
    assert contents(target) == contents(site)


def test_a_table_that_would_be_left_out_is_refused(sqlite_site, target):
    add_order(sqlite_site)
    sqlite_site.sql("CREATE TABLE chainsched_mine (a TEXT)")
    with pytest.raises(StoreError, match="has a table chainsched_mine"):
        copy_store(sqlite_site.store(), target.store())
    assert is_untouched(target)


def test_a_backup_is_of_one_moment_while_others_go_on_writing(site, tmp_path, monkeypatch):
    member, orders = site.member("three"), site.client.orders
    member("feed(scheduler, desk)")
    eventually(lambda: orders.count(status="succeeded"))
    batches = transfer._batches

    def after_more_work(*args):
        done = orders.count(status="succeeded")
        eventually(lambda: orders.count(status="succeeded") > done)
        return batches(*args)

    monkeypatch.setattr(transfer, "_batches", after_more_work)
    backup_store(site.store(), file := tmp_path / "backup.db")
    assert member.problems() == []
    assert list(tmp_path.glob("backup*")) == [file]
    assert WINDOWS or file.stat().st_mode & 0o777 == 0o600
    with Site(file, tmp_path) as restored:
        kept = restored.client.orders.list(limit=None)
        assert 0 < len(kept) < orders.count()
        assert all(len(it.payload or ()) == len(it.steps()) for it in kept)


def test_a_restored_backup_takes_over_at_once_from_a_process_that_still_lives(
    site, target, tmp_path
):
    gate, calls = threading.Event(), []

    def application(place):
        def hold():
            calls.append(place)
            assert place is target or gate.wait(WAIT)

        scheduler = Scheduler(store=place.store(lease=3600))
        for choice in ("rerun", "fail"):
            job = Job(hold, name=f"{choice}-step", on_interrupt=choice, locks=choice)
            scheduler.register(JobChain.of(choice, job))
        return scheduler

    with application(site) as original, ExitStack() as stack:
        stack.callback(gate.set)
        originals = [original.orders.add(chain, id="a") for chain in ("rerun", "fail")]
        eventually(lambda: len(calls) == 2)
        backup_store(site.store(), tmp_path / "backup.db")
        with closing(SQLiteStore(tmp_path / "backup.db")) as backup:
            copy_store(backup, target.store())
        with application(target) as restored:
            again, failed = (restored.orders.get(it, "a").wait(WAIT) for it in ("rerun", "fail"))
            assert outcomes(again.steps()) == ["interrupted", "succeeded"]
            assert failed.status == "failed" and "when the store was copied" in failed.error
            assert restored.orders.add("fail").wait(WAIT).status == "succeeded"  # its lock is free
            assert (len(restored.health().members), restored.health().problems) == (1, ())
        gate.set()
        assert [it.wait(WAIT).status for it in originals] == ["succeeded"] * 2


def test_a_store_is_copied_only_once_its_members_are_gone(site, new_site):
    member, target = site.member("three"), new_site("sqlite")
    with pytest.raises(StoreError, match=rf"in use by process {member.pid} .* stop every"):
        copy_store(site.store(), target.store())
    assert is_untouched(target)
    member.kill()
    copy_store(site.store(), target.store())
    assert target.client.health().members == ()


def test_a_member_on_another_host_counts_until_its_lease_has_run_out(postgres_site, new_site):
    add_order(site := postgres_site)
    data = {"id": "m", "host": "far", "pid": 7, "birth": None, "started": 0, "heartbeat": 0}
    site.sql(
        f"INSERT INTO chainsched_members VALUES ('m', '{json.dumps(data | {'expires': 9e9})}')"
    )
    with pytest.raises(StoreError, match="in use by process 7 on far"):
        copy_store(site.store(), new_site("sqlite").store())
    site.sql("UPDATE chainsched_members SET data = replace(data, '9000000000', '9')")
    copy_store(site.store(), new_site("sqlite").store())


def test_an_order_that_is_added_during_a_copy_is_not_left_behind(site, target, monkeypatch):
    add_order(site)
    after_writing(monkeypatch, lambda _: add_order(site))
    with pytest.raises(StoreError, match="was written to during the copy"):
        copy_store(site.store(), target.store())
    assert is_untouched(target)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("DELETE FROM chainsched_work", "chainsched_work has 0 rows in place of 1"),
        ("UPDATE chainsched_work SET rank = 1", "a row of chainsched_work has other values"),
    ],
)
def test_a_copy_that_reads_back_otherwise_is_not_kept(
    sqlite_site, target, monkeypatch, damage, words
):
    add_order(sqlite_site)
    after_writing(monkeypatch, lambda tables: tables.query(damage))
    with pytest.raises(StoreError, match=words):
        copy_store(sqlite_site.store(), target.store())
    assert is_untouched(target)


def test_a_target_may_have_tables_but_no_rows(sqlite_site, target):
    add_order(sqlite_site, id="a")
    assert target.client.orders.count() == 0
    copy_store(sqlite_site.store(), target.store())
    assert target.client.orders.get("three", "a")
    before = contents(target)
    for source in (sqlite_site, target):
        with pytest.raises(StoreError, match=r"is not empty: chainsched_\w+ has rows"):
            copy_store(source.store(), target.store())
    assert contents(target) == before


@pytest.mark.parametrize("how", ["kill", pytest.param("terminate", marks=needs_signals)])
def test_a_copy_that_is_killed_leaves_no_store_and_can_be_repeated(sqlite_site, target, how):
    add_order(sqlite_site)
    words = ["store", "copy", sqlite_site.target, target.target]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HALTING, *words], **pipes) as process:
        assert process.stdout.readline().decode() == f"all is written{os.linesep}"
        getattr(process, how)()
        assert process.wait(WAIT)
    assert not target.store().exists()
    assert how == "kill" or is_untouched(target)
    assert main(words) == 0
    assert target.client.orders.count() == 1
    assert not list(target.desk.folder.glob("*.partial"))


def test_a_connection_that_is_lost_during_a_copy_is_an_error_without_the_password(
    postgres_site, new_site, postgres, monkeypatch
):
    add_order(postgres_site)
    insert, target = PostgresTables.insert, new_site("postgres")

    def cut_off(tables, *args):
        postgres.sql(f"SELECT pg_terminate_backend({tables.link.info.backend_pid}, 20000)")
        insert(tables, *args)

    monkeypatch.setattr(transfer, "BATCH", 1)  # so that the source is in the middle of a table
    monkeypatch.setattr(PostgresTables, "insert", cut_off)
    with pytest.raises(StoreError) as caught:
        copy_store(postgres_site.store(), target.store())
    assert PASSWORD not in str(caught.value) and is_untouched(target)


@pytest.mark.parametrize("target", ["mysql"], indirect=True)
def test_mysql_takes_a_store_of_version_1_once_that_is_migrated(sqlite_site, target):
    load(sqlite_site, "version-1")
    with pytest.raises(StoreError, match="chainsched status"):
        copy_store(sqlite_site.store(), target.store())
    main(["status", sqlite_site.target])
    copy_store(sqlite_site.store(), target.store())
    assert target.client.orders.counts() == sqlite_site.client.orders.counts() != {}


@migrating
def test_a_store_of_version_1_is_not_migrated_until_its_copy_is_opened(site, target):
    load(site, "version-1-busy")
    site.sql("""UPDATE chainsched_members SET data = replace(data, '"expires":', '"expires":-')""")
    before = contents(site)
    copy_store(site.store(), target.store())
    assert contents(site) == before
    assert target.sql("SELECT version FROM chainsched_schema") == [(1,)]
    (gate := threading.Event()).set()
    with busy_keepsake.application(target.store(), gate) as scheduler:
        order = scheduler.orders.get("locked", "first").wait(WAIT)
        assert outcomes(order.steps()) == ["interrupted", "succeeded"]


def test_a_store_of_a_newer_version_is_refused(site, tmp_path):
    add_order(site)
    site.sql("UPDATE chainsched_schema SET version = 99")
    with pytest.raises(StoreError, match="upgrade chainsched"):
        backup_store(site.store(), tmp_path / "backup.db")


def test_a_row_that_was_set_aside_is_still_reported_in_the_copy(site, target):
    add_order(site)
    site.sql("UPDATE chainsched_work SET data = '{broken'")
    with site.scheduler("three") as scheduler:
        problems = eventually(lambda: [it for it in scheduler.health().problems if "aside" in it])
    copy_store(site.store(), target.store())
    assert list(target.client.health().problems) == problems


@pytest.mark.parametrize("value", ["CAST(x'7bff' AS TEXT)", "CAST(x'7b0061' AS TEXT)", "x'7b'"])
@pytest.mark.parametrize("server", ["postgres", "mysql"])
def test_damage_is_kept_in_a_backup_and_named_where_a_server_cannot_hold_it(
    sqlite_site, new_site, value, server
):
    ids = [add_order(sqlite_site).id for _ in range(3)]
    sqlite_site.sql(f"UPDATE chainsched_work SET data = {value} WHERE id = {ids[1]}")
    backup, target = new_site("sqlite"), new_site(server)
    backup_store(sqlite_site.store(), backup.target)
    sql = "SELECT id, typeof(data), hex(data) FROM chainsched_work ORDER BY id"
    assert backup.sql(sql) == sqlite_site.sql(sql)
    with pytest.raises(StoreError, match=rf"chainsched_work\.data .* row with id {ids[1]} "):
        copy_store(sqlite_site.store(), target.store())
    assert is_untouched(target)


def test_a_backup_replaces_nothing(sqlite_site, tmp_path, monkeypatch):
    add_order(sqlite_site)
    file = tmp_path / "backup.db"
    after_writing(monkeypatch, lambda _: file.write_text("mine"))
    for words in ("was made by another process meanwhile", "exists, and a backup replaces nothing"):
        with pytest.raises(StoreError, match=words):
            backup_store(sqlite_site.store(), file)
    assert (file.read_text(), list(tmp_path.glob("backup*"))) == ("mine", [file])


def test_a_restore_refuses_the_log_of_the_file_that_was_there(sqlite_site, tmp_path):
    add_order(sqlite_site)
    (tmp_path / "new.db-wal").write_text("of the old file")
    with pytest.raises(StoreError, match=r"new\.db-wal is left from an earlier new\.db"):
        copy_store(sqlite_site.store(), SQLiteStore(tmp_path / "new.db"))


def test_a_restore_leaves_the_backup_as_it_was(sqlite_site, target, tmp_path):
    add_order(sqlite_site)
    backup_store(sqlite_site.store(), file := tmp_path / "backup.db")
    before = file.read_bytes()
    copy_store(SQLiteStore(file), target.store())
    assert (file.read_bytes(), list(tmp_path.glob("backup*"))) == (before, [file])


@posix_only("moving or deleting a file that is open")
def test_a_file_that_is_replaced_during_its_backup_is_noticed(sqlite_site, tmp_path, monkeypatch):
    add_order(sqlite_site)
    after_writing(monkeypatch, lambda _: os.rename(sqlite_site.target, tmp_path / "away.db"))
    with pytest.raises(StoreError, match="deleted, moved or replaced"):
        backup_store(sqlite_site.store(), tmp_path / "backup.db")
    assert not list(tmp_path.glob("backup*"))


def test_an_applications_database_is_filled_only_if_it_is_adopted(postgres_site, tmp_path):
    add_order(postgres_site)
    with closing(sqlite3.connect(file := tmp_path / "app.db")) as connection:
        connection.execute("CREATE TABLE users (name TEXT)")
    with pytest.raises(StoreError, match="is no chainsched store"):
        copy_store(postgres_site.store(), SQLiteStore(file))
    assert copy_store(postgres_site.store(), SQLiteStore(file, adopt=True))["chainsched_work"] == 1


def test_a_dsn_names_its_schema_and_may_lead_through_a_pooler(sqlite_site, postgres, tmp_path):
    add_order(sqlite_site)
    words = f"host=127.0.0.1 port={postgres.port} user=tester dbname=postgres password={PASSWORD}"
    copy_store(sqlite_site.store(), PostgresStore(f"{postgres.dsn}?schema=One%20%3F&sslmode=allow"))
    second = PostgresStore(f"{words} application_name='a schema=b' schema = 'it\\'s'")
    with postgres.pooler() as dsn:
        copy_store(PostgresStore(f"{dsn}?sslmode=allow&schema=One%20%3F"), second)
    assert postgres.sql("""SELECT count(*) FROM "it's".chainsched_work""") == [(1,)]


def test_what_holds_no_store_is_refused_and_is_not_given_one(site, tmp_path):
    with pytest.raises(StoreError, match="holds no chainsched store"):
        backup_store(site.store(), tmp_path / "backup.db")
    assert not site.store().exists()
    with pytest.raises(TypeError, match=r"not MemoryStore\(\)"):
        copy_store(site.store(), MemoryStore())
