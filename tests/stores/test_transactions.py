"""Orders that are added in the application's own transaction."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import psycopg
import pymysql
import pytest
from stores.sites import ask_all
from watching import WAIT, Recorder, eventually

from chainsched import Scheduler, SQLiteStore, StoreError


@pytest.mark.parametrize("where", ["this process", "another process"])
def test_an_order_exists_and_runs_only_if_the_transaction_commits(site, where):
    scheduler = site.scheduler("three")
    scheduler.start() if where == "this process" else site.member("three")
    connection = site.connect()
    scheduler.orders.add("three", id="undone", connection=connection)
    connection.rollback()
    order = scheduler.orders.add("three", id="kept", connection=connection)
    assert site.client.orders.count() == 0
    connection.commit()
    assert order.wait(WAIT).status == "succeeded"
    assert {event["order"] for event in site.began()} == {"kept"}


def test_an_id_that_exists_does_not_spoil_the_transaction(site):
    site.client.orders.add("three", id="x", title="first")
    connection = site.connect()
    assert site.client.orders.add("three", id="x", connection=connection).title == "first"
    site.client.orders.add("three", id="y", connection=connection)
    connection.commit()
    assert site.client.orders.count() == 2


def test_a_transaction_can_add_a_delayed_order_while_the_launcher_waits_for_it(site):
    scheduler, recorder = site.scheduler("three"), Recorder()
    scheduler.add_listener(recorder)
    with scheduler:
        connection = site.connect()
        for delay in range(20):
            at = scheduler.now() + timedelta(milliseconds=10 * delay)
            order = scheduler.orders.add("three", at=at, connection=connection)
            threading.Event().wait(0.005)
        connection.commit()
        assert order.wait(WAIT).status == "succeeded"
    assert recorder.errors == []


def test_the_first_use_of_a_store_may_be_in_a_transaction_that_has_written(site):
    site.sql("CREATE TABLE users (name TEXT)" + " ENGINE InnoDB" * site.is_mysql)
    scheduler = site.scheduler(**{"adopt": True} if site.is_sqlite else {})
    connection = site.connect()
    for end in (connection.rollback, connection.commit):
        connection.execute("INSERT INTO users VALUES ('ada')")
        scheduler.orders.add("three", connection=connection)
        end()
    assert (scheduler.orders.count(), site.sql("SELECT * FROM users")) == (1, [("ada",)])


def test_an_applications_own_row_factory_does_no_harm(site):
    site.client.orders.add("three", id="x", payload=1)
    connection = site.connect()
    connection.row_factory = psycopg.rows.dict_row if site.is_postgres else lambda *_: "a row"
    if site.is_mysql:
        connection.cursorclass = pymysql.cursors.DictCursor
    assert site.client.orders.add("three", id="x", connection=connection).payload == 1


def test_processes_that_add_the_same_ids_at_once_make_each_order_once(site):
    processes = [site.process() for _ in range(2)]
    ask_all(processes, "scheduler.orders.count()")
    processes[0].send(
        "[scheduler.orders.add('c', id=f'{n}', payload=0).payload for n in range(99)]"
    )
    many = "scheduler.orders.add_many('c', [{'id': f'{n}', 'payload': 1}])[0].payload"
    processes[1].send(f"[{many} for n in range(99)]")
    assert processes[0].answer() == processes[1].answer()
    assert site.client.orders.count() == 99


def test_sqlite_waits_for_another_writer_in_a_transaction_that_has_not_read(sqlite_site):
    sqlite_site.client.orders.count()
    with closing(sqlite3.connect(sqlite_site.target, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        (later := threading.Timer(0.2, other.commit)).start()
        connection = sqlite_site.connect()
        connection.execute("BEGIN")
        sqlite_site.scheduler().orders.add("three", connection=connection)
        later.join()


def test_on_a_server_an_open_transaction_holds_up_only_an_order_of_the_same_id(server_site):
    site = server_site
    with site.scheduler("three") as scheduler, ThreadPoolExecutor() as pool:
        connection = site.connect()
        scheduler.orders.add("three", id="x", title="first", connection=connection)
        double = pool.submit(site.client.orders.add, "three", id="x")
        eventually(site.blocked)
        assert scheduler.orders.add("three").wait(WAIT).status == "succeeded"
        connection.commit()
        assert double.result().title == "first"


def test_a_connection_to_something_else_is_refused(sqlite_site, postgres_site, postgres, tmp_path):
    files, server = sqlite_site.client.orders, postgres_site.client.orders
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        with pytest.raises(ValueError, match=r"other\.db"):
            files.add("three", connection=other)
        with pytest.raises(TypeError, match=r"psycopg\.Connection"):
            server.add("three", connection=other)
    with psycopg.connect(postgres.new_dsn(), dbname="template1") as other:
        with pytest.raises(ValueError, match="database is not that"):
            server.add("three", connection=other)
        with pytest.raises(TypeError, match=r"sqlite3\.Connection"):
            files.add("three", connection=other)


def test_a_connection_does_not_adopt_an_applications_file(sqlite_site):
    sqlite_site.sql("CREATE TABLE users (name TEXT)")
    scheduler = Scheduler(store=SQLiteStore(sqlite_site.target))
    with pytest.raises(StoreError, match="adopt=True"):
        scheduler.orders.add("three", connection=sqlite_site.connect())
