import json
from pathlib import Path

import pytest
from postgres_server import PASSWORD

from chainsched import Scheduler, SQLiteStore


@pytest.fixture
def jobs(cli):
    scheduler = Scheduler(store=SQLiteStore("jobs.db"))
    scheduler.schedule("0 3 * * *", "report", id="nightly")
    yield
    scheduler.store.close()


def test_a_store_moves_to_postgres_and_is_backed_up_from_there(cli, jobs, postgres):
    dsn = f"{postgres.dsn}?schema=moved"
    said = cli("store", "copy", "jobs.db", dsn)
    assert "schema=moved), and verified" in said
    said += cli("store", "copy", "jobs.db", dsn, code=1)
    said += cli("store", "backup", "jobs.db", dsn, code=1)
    assert PASSWORD not in said
    report = json.loads(cli("store", "backup", dsn, "monday.db", "--json"))
    assert report["tables"]["chainsched_entries"] == 1
    assert all("nightly" in cli("entries", "list", it) for it in (dsn, "monday.db"))


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (("backup", "job.db", "a.db"), 'did you mean "jobs.db"?'),
        (("backup", "notes", "a.db"), "name a SQLite file or a database's URL"),
        (("backup", "jobs.db", "jobs.db"), "name a new file"),
        (("backup", "jobs.db", "nowhere/a.db"), "nowhere is no directory"),
        (("copy", "jobs.db", "memory"), "name a file or a DSN"),
        (("copy", "jobs.db", "notes"), "not a database"),
        (("copy", "jobs.db", "."), "SQLiteStore"),
        (("copy", "jobs.db", "redis://db/jobs"), "a postgresql:// URL or a mysql:// URL"),
    ],
)
def test_a_mistake_is_named(cli, jobs, words, advice):
    Path("notes").write_text("some notes\n" * 100)
    assert advice in cli("store", *words, code=1)
    assert Path("notes").read_text() == "some notes\n" * 100
