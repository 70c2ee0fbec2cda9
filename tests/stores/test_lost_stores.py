"""A store is deleted, moved or replaced while it is in use."""

import os
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
from platforms import linux_only, needs_fork, posix_only, windows_only
from stores.sites import RemoteError, Site

from chainsched import Scheduler, StoreError

on_linux = linux_only("locks on open files")
unlinks = posix_only("moving or deleting a file that is open")


@pytest.fixture
def file(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data" / "jobs.db"


@pytest.fixture
def files(file, tmp_path):
    """A site whose store has the order "old", as does the file `backup`."""
    with Site(file, tmp_path) as site:
        with closing(site.store()) as store:
            Scheduler(store=store).orders.add("three", id="old")
        shutil.copy(file, tmp_path / "backup")
        with closing(sqlite3.connect(tmp_path / "backup")) as backup:
            backup.execute("VACUUM")
        yield site


def backup_of(file):
    return file.parent.parent / "backup"


RESTORES = [
    pytest.param(lambda file: os.replace(backup_of(file), file), id="renamed over", marks=unlinks),
    pytest.param(lambda file: shutil.copy2(backup_of(file), file), id="copied", marks=on_linux),
]
LOSSES = [
    *RESTORES,
    pytest.param(os.unlink, id="deleted", marks=unlinks),
    pytest.param(lambda file: shutil.rmtree(file.parent), id="folder deleted", marks=unlinks),
    pytest.param(
        lambda file: file.parent.rename(f"{file.parent}2"), id="folder moved", marks=unlinks
    ),
    pytest.param(lambda file: os.truncate(file, 0), id="emptied", marks=on_linux),
    pytest.param(lambda file: os.unlink(f"{file}-wal"), id="log deleted", marks=on_linux),
    pytest.param(lambda file: os.truncate(f"{file}-wal", 0), id="log emptied", marks=on_linux),
    pytest.param(lambda file: os.unlink(f"{file}-shm"), id="index deleted", marks=on_linux),
]


def calls(scheduler, connection):
    later = scheduler.now() + timedelta(days=1)
    return [
        lambda: scheduler.orders.add("three", connection=connection),
        lambda: scheduler.orders.add("three"),
        lambda: scheduler.orders.add_many("three", [{}]),
        lambda: scheduler.schedule(later, "tick"),
        lambda: scheduler.launch("tick"),
        scheduler.orders.count,
    ]


def ids(process):
    return sorted(process("[order.id for order in scheduler.orders.list()]"))


@pytest.mark.parametrize("first", [0, 1, 3, 5], ids=["connection", "add", "schedule", "read"])
@pytest.mark.parametrize("lose", LOSSES)
def test_every_call_raises_once_the_files_have_changed(files, file, lose, first):
    files.client.orders.add("three")
    connection = files.connect()
    lose(file)
    for call in (calls(files.client, connection) * 2)[first:]:
        with pytest.raises(StoreError):
            call()
    assert "while in use" in files.client.health().problems[0]


@pytest.mark.parametrize("lose", LOSSES)
def test_a_started_scheduler_is_unhealthy_at_once(files, file, lose):
    member = files.member()
    lose(file)
    assert "while in use" in str(member.problems())


@pytest.mark.parametrize("then", ["calls", "closes", "idles", "is killed"])
@pytest.mark.parametrize("restore", RESTORES)
def test_the_old_log_is_never_applied_to_a_backup(files, file, restore, then):
    if then in ("idles", "is killed") and not has_attributes(file):
        pytest.skip("needs extended attributes")
    first = files.process()
    first("[scheduler.orders.add('three').id for _ in range(30)]")
    restore(file)
    if then == "calls":
        first("try_to(scheduler.orders.add, 'three')")
    elif then == "closes":
        first("store.close()")
    elif then == "is killed":
        first.kill()
    second = files.process()
    second("try_to(scheduler.orders.count)")
    first.kill()
    assert ids(second) == ["old"]
    assert files.sql("PRAGMA integrity_check") == [("ok",)]


def has_attributes(file):
    try:
        os.setxattr(file.parent, "user.test", b"")
    except (AttributeError, OSError):
        return False
    return True


@on_linux
def test_an_overwriting_is_noticed_after_another_processs_checkpoint(files, file):
    if not has_attributes(file):
        pytest.skip("needs extended attributes")
    idle, busy = files.process(), files.process()
    idle("scheduler.orders.add('three').id")
    busy("len([scheduler.orders.add('three') for _ in range(400)]), store.close()")
    shutil.copy(backup_of(file), file)
    with pytest.raises(RemoteError, match="overwritten"):
        idle("scheduler.orders.add('three')")


@unlinks
def test_a_file_that_is_moved_takes_its_orders_along(files, file):
    first = files.process()
    first("scheduler.orders.add('three', id='new').id")
    moved = file.rename(file.with_name("moved.db"))
    first("try_to(scheduler.orders.add, 'three')")
    first.kill()
    with Site(moved, file.parent) as site:
        assert ids(site.process()) == ["new", "old"]


@on_linux
@pytest.mark.parametrize("gone", [["-wal"], ["-shm"], ["-wal", "-shm"]])
def test_orders_are_saved_from_a_log_that_is_deleted(files, file, gone):
    first, second = files.process(), files.process()
    first("scheduler.orders.add('three', id='new').id")
    for suffix in gone:
        os.unlink(f"{file}{suffix}")
    with pytest.raises(RemoteError, match="still has it open"):
        second("scheduler.orders.add('three')")
    assert first.problems()
    first.kill()
    assert ids(second) == ["new", "old"]


@windows_only("a file that is open cannot be moved or deleted")
@pytest.mark.parametrize("suffix", ["", "-wal", "-shm"])
def test_the_files_cannot_be_taken_from_a_store(files, file, suffix):
    files.client.orders.add("three")
    for lose in (os.unlink, lambda path: os.replace(backup_of(file), path)):
        with pytest.raises(PermissionError):
            lose(f"{file}{suffix}")
    assert files.client.orders.count() == 2


def test_upkeep_is_not_taken_for_a_loss(files, file):
    member = files.member()
    upkeep = ["PRAGMA wal_checkpoint", "VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)", "ANALYZE"]
    for statement in upkeep:
        files.sql(statement)
        file.touch()
        file.chmod(0o640)
        member("scheduler.orders.add('three').id")
    assert member("store.problems()") == []


def test_a_killed_store_can_be_moved_or_copied_with_its_log(files, file, tmp_path):
    first = files.process()
    first("scheduler.orders.add('three', id='new').id")
    first.kill()
    shutil.copytree(file.parent, tmp_path / "copy")
    os.replace(shutil.copy(file, tmp_path / "same"), file)
    with Site(tmp_path / "copy" / file.name, tmp_path) as copy:
        assert ids(copy.process()) == ids(files.process()) == ["new", "old"]


@needs_fork
def test_a_file_that_went_while_no_connection_was_open_is_not_made_again(files, file):
    first = files.process()
    first("scheduler.orders.count(), in_a_fork(bool)")
    away = file.rename(file.with_name("away"))
    with pytest.raises(RemoteError, match="put it back"):
        first("scheduler.orders.add('three')")
    assert not file.exists()
    away.rename(file)
    assert ids(first) == ["old"]


def drop(site, what):
    [(schema,)] = site.sql("SELECT current_schema()")
    site.sql(f"DROP SCHEMA {schema} CASCADE")
    if what == "tables":
        site.sql(f"CREATE SCHEMA {schema}")


@pytest.mark.parametrize("what", ["schema", "tables"])
def test_dropped_tables_are_not_made_again(postgres_site, what):
    site, ours = postgres_site, "FROM pg_stat_activity WHERE application_name = 'chainsched'"
    site.client.orders.add("three")
    drop(site, what)
    for _ in ("on the old connections", "on new ones"):
        for call in calls(site.client, site.connect()):
            with pytest.raises(StoreError):
                call()
        site.sql(f"SELECT pg_terminate_backend(pid, 5000) {ours}")
    assert "while in use" in site.client.health().problems[0]
    assert site.sql("SELECT to_regclass('chainsched_work')") == [(None,)]


def test_tables_that_another_process_has_made_again_are_reached_and_reported(postgres_site):
    site = postgres_site
    site.client.orders.add("three")
    drop(site, "tables")
    (other := site.scheduler()).orders.count()
    site.client.orders.add("three")
    site.client.orders.add("three", connection=(connection := site.connect()))
    connection.commit()
    assert other.orders.count() == 2 and "replaced" not in str(other.health())
    assert "replaced while in use" in str(site.client.health())
