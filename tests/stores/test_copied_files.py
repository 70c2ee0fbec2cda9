"""A job copies a SQLite store's files, which costs its process every POSIX lock on them."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from platforms import linux_only
from stores.sites import ask_all

from chainsched import Scheduler, SQLiteStore

on_linux = linux_only("locks on open files")
COPY = "[len(path.read_bytes()) for path in desk.folder.glob('jobs.db*')]"
NO_LOCKS = (
    "setattr(__import__('chainsched.stores.sql.dialects.sqlite.descriptors', fromlist='_'), "
    "'are_supported', bool)"
)


def add(process, number):
    process(f"[scheduler.orders.add('three').id for _ in range({number})]")


def as_a_stranger(site, script):
    """Run SQL in a process that knows nothing of chainsched, and return its complaint."""
    code = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1], timeout=0); "
    code += "c.executescript(sys.argv[2]); c.close()"
    command = [sys.executable, "-c", code, site.target, script]
    return subprocess.run(command, capture_output=True, text=True).stderr


def names(folder):
    return sorted(path.name for path in folder.glob("jobs.db*"))


@pytest.mark.parametrize("visitor", ["ours", "a stranger"])
@pytest.mark.parametrize(
    "system", ["this", pytest.param("one without lasting locks", marks=on_linux)]
)
def test_orders_outlast_a_copy_a_visitor_and_a_kill(sqlite_site, visitor, system):
    first = sqlite_site.process()
    first("None" if system == "this" else NO_LOCKS)
    add(first, 2)
    first(COPY)
    if visitor == "ours":
        sqlite_site.process()("scheduler.orders.count(), store.close()")
    else:
        assert not as_a_stranger(sqlite_site, "SELECT * FROM chainsched_work")
    add(first, 20)
    assert first("store.problems()") == []
    first.kill()
    assert sqlite_site.client.orders.count() == 22


@on_linux
def test_a_copy_in_the_middle_of_a_write_lets_no_other_writer_in(sqlite_site):
    first = sqlite_site.process()
    first("bool(tx := Open(store))")
    first(COPY)
    assert "locked" in as_a_stranger(sqlite_site, "BEGIN IMMEDIATE")
    first("tx.commit(), tx.close()")
    assert not as_a_stranger(sqlite_site, "BEGIN IMMEDIATE")


@on_linux
def test_a_copy_in_the_middle_of_a_read_does_not_change_what_is_read(sqlite_site):
    first = sqlite_site.process()
    add(first, 3)
    first("store.close()")
    first("bool(tx := Open(store, write=False))")
    first(COPY)
    assert not as_a_stranger(sqlite_site, "DELETE FROM chainsched_work; PRAGMA wal_checkpoint")
    assert first("len(tx.ledger.order_ids(chainsched.model.records.OrderFilter(), None, 0))") == 3


@on_linux
def test_processes_that_write_while_they_copy_lose_nothing(sqlite_site):
    processes = [sqlite_site.process() for _ in range(3)]
    ask_all(processes, "scheduler.orders.count()")
    copying = f"lambda: [{COPY} for _ in iter(desk.is_released, True)]"
    ask_all(processes, f"threading.Thread(target={copying}, daemon=True).start()")
    ask_all(processes, "[scheduler.orders.add('three').id for _ in range(200)]")
    for process in processes:
        assert process("store.problems()") == []
        process.kill()
    assert sqlite_site.sql("PRAGMA integrity_check") == [("ok",)]
    assert sqlite_site.client.orders.count() == 600


def test_closing_the_store_leaves_the_application_its_own_locks(sqlite_site, tmp_path):
    connection = sqlite_site.connect()
    connection.execute("CREATE TABLE users (name)")
    with sqlite_site.scheduler(adopt=True):
        pass
    connection.execute("INSERT INTO users VALUES ('ada')")
    with closing(SQLiteStore(sqlite_site.target)) as store:
        Scheduler(store=store).orders.count()
    assert "locked" in as_a_stranger(sqlite_site, "BEGIN IMMEDIATE")
    assert "jobs.db-wal" in names(tmp_path)


@pytest.mark.parametrize("ending", ["scheduler.start(), scheduler.stop()", "None"])
def test_the_last_process_to_end_leaves_one_whole_file(sqlite_site, tmp_path, ending):
    processes = [sqlite_site.process() for _ in range(2)]
    ask_all(processes, f"scheduler.orders.add('three').id, {COPY}")
    for process in processes:
        process(ending)
        process.popen.stdin.close()
        process.popen.wait()
    assert names(tmp_path) == ["jobs.db"]
    assert sqlite_site.client.orders.count() == 2


@on_linux
def test_a_forked_child_neither_keeps_nor_drops_its_parents_locks(sqlite_site, tmp_path):
    first, second = sqlite_site.process(), sqlite_site.process()
    ask_all([first, second], "scheduler.orders.count()")
    wait = "any(map(time.sleep, (0.01 for _ in iter(desk.is_released, True))))"
    first(f"os.fork() or (scheduler.orders.add('three'), store.close(), {wait}, os._exit(0))")
    try:
        first("bool(tx := Open(store))")
        first.kill()
        add(second, 1)
    finally:
        sqlite_site.desk.release()


@on_linux
def test_stores_that_come_and_go_leave_no_descriptors(tmp_path):
    def use(name):
        with closing(SQLiteStore(tmp_path / name)) as store:
            Scheduler(store=store).orders.add("three")
        return len(os.listdir("/proc/self/fd"))

    use("shared.db")
    with closing(sqlite3.connect(tmp_path / "shared.db")) as other:
        other.execute("SELECT * FROM chainsched_work").fetchall()
        counts = [use(name) for number in range(10) for name in ("shared.db", f"{number}.db")]
    assert max(counts[10:]) <= max(counts[:10])
