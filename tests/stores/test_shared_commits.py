"""On SQLite, the calls that wait for a transaction are committed with it."""

import os
import signal
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from watching import WAIT, eventually

from chainsched import StoreError
from chainsched.stores.sql.dialects.sqlite import session, sharing
from chainsched.stores.sql.dialects.sqlite.files import Files
from chainsched.stores.sql.dialects.sqlite.session import SQLiteSession


@pytest.fixture
def scheduler(sqlite_site, monkeypatch):
    monkeypatch.setattr(sharing, "MOST_DELAY", WAIT)
    scheduler = sqlite_site.scheduler("three")
    scheduler.pause_all()
    return scheduler


@pytest.fixture
def commits(monkeypatch):
    """Holds an error for each commit that is to fail, and counts those that do not."""
    real = SQLiteSession.commit

    def commit(session):
        if commit.errors:
            raise commit.errors.pop()
        commit.count += 1
        real(session)

    commit.count, commit.errors = 0, []
    monkeypatch.setattr(SQLiteSession, "commit", commit)
    return commit


@contextmanager
def behind_a_write(scheduler, *calls):
    """Yield the futures of a write, and of calls that were all waiting while it was under way."""
    began, waiting = threading.Event(), scheduler.store._connections._waiting._calls

    def write(ledger):
        ledger.note("test", "first", True)
        began.set()
        eventually(lambda: len(waiting) == len(calls))

    with ThreadPoolExecutor(len(calls) + 1) as threads:
        first = threads.submit(scheduler.store.write, write)
        assert began.wait(WAIT)
        yield first, [threads.submit(call) for call in calls]


def test_calls_that_wait_share_one_commit(scheduler, commits):
    add = scheduler.orders.add
    calls = [lambda: add("three"), lambda: add("three", id="x"), lambda: add("three", id="x")]
    with behind_a_write(scheduler, *calls, scheduler.resume_all) as (_, futures):
        *orders, has_resumed = (it.result() for it in futures)
    assert sorted(order.is_new for order in orders) == [False, True, True] and has_resumed
    assert (commits.count, scheduler.orders.count()) == (1, 2)


def test_a_call_returns_only_once_others_can_see_what_it_has_added(scheduler):
    def add_and_look():
        number = scheduler.orders.add("three").number
        with closing(sqlite3.connect(scheduler.store.path)) as other:
            return other.execute(f"SELECT 1 FROM chainsched_work WHERE id = {number}").fetchall()

    with behind_a_write(scheduler, *[add_and_look] * 5) as (_, futures):
        assert [it.result() for it in futures] == [[(1,)]] * 5


def test_a_call_that_is_committed_does_not_wait_for_the_next_transaction(scheduler):
    store, adds = scheduler.store, []

    def let_calls_queue(ledger):
        adds.extend(threads.submit(scheduler.orders.add, "three") for _ in range(5))
        eventually(lambda: len(store._connections._waiting._calls) == 5)

    def write_twice():
        store.write(let_calls_queue)
        return store.write(lambda ledger: [add.result(WAIT).is_new for add in adds])

    with ThreadPoolExecutor(6) as threads:
        assert threads.submit(write_twice).result() == [True] * 5


def test_a_call_that_fails_halfway_leaves_nothing_and_harms_no_other(scheduler):
    def halfway(ledger):
        ledger.run("INSERT INTO chainsched_notes VALUES ('test', 'half', 'true')")
        ledger.run("INSERT INTO nowhere VALUES (1)")

    calls = [lambda: scheduler.store.write(halfway), lambda: scheduler.orders.add("three")]
    with behind_a_write(scheduler, *calls) as (first, (bad, good)):
        assert "nowhere" in str(bad.exception()) and good.result().is_new and not first.exception()
    assert scheduler.store.read(lambda ledger: ledger.notes("test")) == {"first": True}
    assert scheduler.orders.count() == 1


def test_if_the_shared_commit_fails_each_call_is_made_once_by_itself(scheduler, commits):
    commits.errors.append(StoreError("the disk has failed"))
    with behind_a_write(scheduler, *[lambda: scheduler.orders.add("three")] * 3) as (first, adds):
        numbers = {it.result().number for it in adds}
        assert isinstance(first.exception(), StoreError)
    assert {order.number for order in scheduler.orders.list()} == numbers and len(numbers) == 3
    assert scheduler.store.read(lambda ledger: ledger.notes("test")) == {}


def test_a_commit_stands_if_the_files_cannot_be_looked_at_after_it(scheduler, monkeypatch):
    errors = [OSError("too many open files")]

    def committed(files):
        if errors:
            raise errors.pop()

    monkeypatch.setattr(type(scheduler.store._connections._writer._files), "committed", committed)
    with behind_a_write(scheduler, *[lambda: scheduler.orders.add("three")] * 3) as (first, adds):
        assert all(it.result().is_new for it in adds) and not first.exception()
    assert scheduler.orders.count() == 3 and not errors


@pytest.mark.skipif(sys.platform == "win32", reason="nobody can delete an open file there")
def test_an_add_is_not_repeated_if_the_log_is_deleted_just_after_it(sqlite_site, monkeypatch):
    monkeypatch.setattr(session, "_files_at", Files)  # as on any system but Linux
    scheduler = sqlite_site.scheduler("three")
    scheduler.orders.count()
    logs = [f"{scheduler.store.path}-wal"]

    def committed(files):
        if logs:
            os.unlink(logs.pop())
        return files.change()

    monkeypatch.setattr(Files, "committed", committed)
    with pytest.raises(StoreError, match="-wal or -shm file was deleted"):
        scheduler.orders.add("three")
    scheduler.store.close()
    assert sqlite_site.scheduler().orders.count() == 1


def test_a_call_that_fills_the_disk_fails_alone(scheduler):
    connection = scheduler.store._connections._writer.connection
    [(pages,)] = connection.execute("PRAGMA page_count")
    connection.execute(f"PRAGMA max_page_count = {pages + 5}")

    def large():
        return scheduler.orders.add("three", payload="x" * 200_000)

    began, calls = threading.Event(), scheduler.store._connections._waiting._calls

    def small(ledger):
        ledger.note("test", "small", True)
        if not began.is_set():
            began.set()
            eventually(lambda: calls)

    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(scheduler.store.write, small)
        assert began.wait(WAIT)
        assert "full" in str(threads.submit(large).exception()) and not first.exception()
    assert scheduler.store.read(lambda ledger: ledger.notes("test")) == {"small": True}


@pytest.mark.skipif(sys.platform == "win32", reason="a signal ends no wait for a lock there")
def test_a_call_that_is_interrupted_takes_no_effect_later(scheduler):
    began, was_raised = threading.Event(), threading.Event()
    calls = scheduler.store._connections._waiting._calls

    def lead(ledger):
        began.set()
        eventually(lambda: calls)

    def interrupted(ledger):
        ledger.note("test", "interrupted", True)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        was_raised.wait(0.2)

    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with ThreadPoolExecutor(1) as threads:
        threads.submit(scheduler.store.write, lead)
        assert began.wait(WAIT)
        try:
            with pytest.raises(KeyboardInterrupt):
                scheduler.store.write(interrupted)
            at_once = scheduler.store.read(lambda ledger: ledger.notes("test"))
        finally:
            was_raised.set()
            signal.signal(signal.SIGUSR1, previous)
    assert at_once == scheduler.store.read(lambda ledger: ledger.notes("test"))


def test_a_signal_handler_harms_no_write_that_it_interrupts(scheduler):
    def handler(*_):
        assert scheduler.orders.count() == 0
        with pytest.raises(StoreError, match="a signal handler cannot write"):
            scheduler.orders.add("three")

    def write(ledger):
        signal.raise_signal(signal.SIGINT)
        ledger.note("test", "whole", True)

    previous = signal.signal(signal.SIGINT, handler)
    try:
        scheduler.store.write(write)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert scheduler.store.read(lambda ledger: ledger.notes("test")) == {"whole": True}
    assert scheduler.orders.add("three").is_new
