"""Making, migrating and refusing a store, and keeping its password to itself."""

import logging
import os
import re
import socket
import sqlite3
import stat
import traceback
from contextlib import closing

import pytest
from platforms import WINDOWS, posix_only
from postgres_server import PASSWORD
from stores.sites import ask_all
from watching import WAIT, eventually

from chainsched import PostgresStore, Scheduler, SQLiteStore, StoreError
from chainsched.stores.sql import schema

NEXT_STEP = "CREATE TABLE chainsched_next (n INTEGER); INSERT INTO chainsched_next VALUES (1)"
VERSION = "SELECT version FROM chainsched_schema"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_many_processes_make_the_schema_together_and_then_migrate_it_together(site):
    processes = [site.process("three") for _ in range(5)]
    ask_all(processes, "None")
    ask_all(processes, "scheduler.orders.add('three'), store.close()")
    assert site.sql(VERSION) == [(len(schema.MIGRATIONS),)]
    if site.is_mysql:  # which has had only one version
        return

    steps = "sys.modules['chainsched.stores.sql.schema'].MIGRATIONS"
    ask_all(processes, f"{steps}.append({NEXT_STEP!r})")
    ask_all(processes, "scheduler.start()")
    assert site.sql(VERSION) == [(len(schema.MIGRATIONS) + 1,)]
    assert site.sql("SELECT n FROM chainsched_next") == [(1,)]
    eventually(lambda: processes[0]("scheduler.orders.count(status='succeeded')") == 5)


@pytest.mark.parametrize("site", ["sqlite", "postgres"], indirect=True)
def test_a_migration_that_fails_leaves_the_store_as_it_was(site, monkeypatch):
    site.client.orders.add("three")
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="syntax"):
        patch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, f"{NEXT_STEP}; NONSENSE"])
        site.scheduler().start()
    assert site.scheduler().orders.count() == 1
    site.sql(NEXT_STEP.partition(";")[0])  # which would fail if the table were there


def test_an_add_is_refused_once_an_older_store_has_been_restored(site):
    site.client.orders.add("three")
    site.sql("UPDATE chainsched_schema SET version = 1")
    with pytest.raises(StoreError, match="gone back to schema version 1"):
        site.client.orders.add("three")


def test_a_newer_schema_is_refused_and_left_as_it_is(site):
    site.client.orders.add("three")
    site.sql("UPDATE chainsched_schema SET version = 99")
    tables = [f"SELECT * FROM chainsched_{name}" for name in ("schema", "work", "members", "notes")]
    before, scheduler = list(map(site.sql, tables)), site.scheduler("three")
    for call in (scheduler.start, scheduler.orders.count, lambda: scheduler.orders.add("three")):
        with pytest.raises(StoreError, match=r"version 99.*upgrade chainsched"):
            call()
    with pytest.raises(StoreError, match="version 99"):
        scheduler.orders.add("three", connection=site.connect())
    assert not scheduler.is_started and "version 99" in scheduler.health().problems[0]
    assert list(map(site.sql, tables)) == before


def test_a_running_process_stops_working_on_a_store_that_a_newer_one_has_migrated(site):
    scheduler = site.scheduler("three")
    scheduler.start()
    site.sql("UPDATE chainsched_schema SET version = 99")
    for call in (scheduler.pause_all, lambda: scheduler.orders.add("three")):
        with pytest.raises(StoreError, match="version 99"):
            call()


def test_a_store_is_not_opened_before_it_is_used(tmp_path):
    scheduler = Scheduler(store=SQLiteStore(tmp_path / "jobs.db"))
    scheduler.schedule("0 3 * * *", os.getpid)
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("data", [b"x", b"notes\n", b"a longer text\n" * 999, b"SQLite format 3\0"])
def test_a_file_that_is_no_database_is_not_harmed(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    path = re.escape(str(tmp_path / "file")).replace(r"\\", r"\\+")  # a repr doubles them
    for adopt in (False, True):
        with pytest.raises(StoreError, match=path):
            Scheduler(store=SQLiteStore(tmp_path / "file", adopt=adopt)).start()
    assert contents(tmp_path) == {"file": data}


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_an_applications_database_is_not_touched_unless_it_is_adopted(tmp_path, journal):
    path = tmp_path / "app.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"PRAGMA journal_mode = {journal}; CREATE TABLE users (name)")
    before = contents(tmp_path)
    with pytest.raises(StoreError, match="adopt=True"):
        Scheduler(store=SQLiteStore(path)).start()
    assert contents(tmp_path) == before

    with Scheduler(store=SQLiteStore(path, adopt=True)), closing(sqlite3.connect(path)) as after:
        assert after.execute("SELECT * FROM users").fetchall() == []
        assert after.execute("PRAGMA journal_mode").fetchall() == [("wal",)]


def modes(folder):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.glob("jobs.db*")}


@posix_only("a file's mode")
@pytest.mark.parametrize("name", ["jobs.db", "link"])
def test_only_its_owner_may_read_a_new_store(tmp_path, name):
    (tmp_path / "link").symlink_to("jobs.db")
    with Scheduler(store=SQLiteStore(tmp_path / name)):
        assert modes(tmp_path) == {"jobs.db": 0o600, "jobs.db-wal": 0o600, "jobs.db-shm": 0o600}


@posix_only("a file's mode")
def test_a_file_that_exists_keeps_its_mode(tmp_path):
    (tmp_path / "jobs.db").touch()
    (tmp_path / "jobs.db").chmod(0o660)
    with Scheduler(store=SQLiteStore(tmp_path / "jobs.db")):
        assert set(modes(tmp_path).values()) == {0o660}


def test_a_file_may_have_any_name(tmp_path):
    name = "a b&mode=ro#%41é" if WINDOWS else "a b?mode=ro#%41é"
    with Scheduler(store=SQLiteStore(tmp_path / name)):
        pass
    assert name in contents(tmp_path)


def test_sqlite_is_refused_only_if_it_is_too_old(tmp_path, monkeypatch):
    scheduler = Scheduler(store=SQLiteStore(tmp_path / "jobs.db"))
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 23, 1))
    with pytest.raises(StoreError, match=r"3\.24 or later"):
        scheduler.orders.count()
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 24, 0))
    assert scheduler.orders.count() == 0


def test_a_start_that_fails_says_why_and_can_be_made_again(tmp_path):
    scheduler = Scheduler(store=SQLiteStore(tmp_path / "missing" / "jobs.db"))
    with pytest.raises(StoreError, match="missing is no directory"):
        scheduler.start()
    (tmp_path / "missing").mkdir()
    with scheduler:
        assert scheduler.launch(os.getpid).result(WAIT) == os.getpid()


@pytest.mark.parametrize("options", [{"path": ":memory:"}, {"lease": 0}, {"keep": -1}])
def test_settings_that_cannot_work_are_refused(tmp_path, options):
    with pytest.raises(ValueError, match=r"MemoryStore|lease|keep"):
        SQLiteStore(**{"path": tmp_path / "jobs.db", **options})


def all_that_is_shown(error):
    return "".join(traceback.format_exception(error)) + repr(error) + repr(error.__cause__)


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://tester:{}@x@127.0.0.1/postgres",
        "postgresql://tester:x/{}@127.0.0.1/postgres",
        "postgresql://tester:{}%zz@127.0.0.1/postgres",
        "postgresql+psycopg://tester:{}@127.0.0.1/postgres",
        "host=127.0.0.1 password=x {}",
        "host=127.0.0.1 password='{}",
    ],
)
def test_a_dsn_that_cannot_be_read_is_refused_without_being_quoted(form):
    with pytest.raises(ValueError, match="DSN") as caught:
        PostgresStore(form.format(PASSWORD))
    assert PASSWORD not in all_that_is_shown(caught.value)


@pytest.fixture
def deaf_port():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        yield ours.getsockname()[1]


@pytest.mark.parametrize("fault", ["password", "database", "port", "schema"])
def test_a_failure_to_connect_does_not_show_the_password(postgres, caplog, deaf_port, fault):
    caplog.set_level(logging.DEBUG)
    right, wrong = {
        "password": (PASSWORD, PASSWORD + "x"),
        "database": ("/postgres?", "/missing?"),
        "port": (f":{postgres.port}/", f":{deaf_port}/"),
        "schema": ("test_", "missing_"),
    }[fault]
    store = PostgresStore(postgres.new_dsn().replace(right, wrong))
    scheduler = Scheduler(store=store)
    with pytest.raises(StoreError, match=r"host=127\.0\.0\.1") as caught:
        scheduler.start()
    shown = [all_that_is_shown(caught.value), repr(store), repr(scheduler.health()), caplog.text]
    assert PASSWORD not in "".join(shown)
