"""How soon a command answers: from a cold start, and on a store that has grown large."""

import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.harness import Row, best_of
from chainsched import JobChain, Scheduler, SQLiteStore

# Copies of one real row each, because a million real runs would take minutes.
GROW = """
CREATE TEMP TABLE n AS
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {runs})
    SELECT i FROM n;
CREATE TEMP TABLE entry AS SELECT * FROM chainsched_entries;
INSERT INTO chainsched_entries
    SELECT 'copy-' || i, {entry_columns} FROM entry, n WHERE i <= {entries};
INSERT INTO chainsched_runs (work, entry, name, due, ended, outcome, data, log)
    SELECT i, 'copy-' || (1 + i % {entries}), name, due - i, ended - i, outcome, data, log
    FROM (SELECT * FROM chainsched_runs LIMIT 1), n;
"""


def nothing():
    pass


def grown_store(path, entries, runs):
    with Scheduler(store=SQLiteStore(path)) as scheduler:
        scheduler.register(JobChain.of("chain", nothing))
        scheduler.schedule("0 3 * * *", nothing, id="nightly")
        scheduler.run_now("nightly").join()
        scheduler.pause_all()
        scheduler.orders.add_many("chain", [{}] * (entries // 2))
    scheduler.store.close()
    with closing(sqlite3.connect(path)) as db:
        _, *columns = (row[1] for row in db.execute("PRAGMA table_info(chainsched_entries)"))
        db.executescript(GROW.format(entries=entries, runs=runs, entry_columns=", ".join(columns)))
    return str(path)


def python(folder, *words):
    """Milliseconds from a process's start to its end."""
    # With compiled modules, as after an installation.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}

    def run():
        done = subprocess.run([sys.executable, *words], capture_output=True, env=env)
        assert not done.stderr, done.stderr

    return best_of(run, 7) * 1000


def rows():
    with tempfile.TemporaryDirectory() as folder:
        ours = python(folder, "-m", "chainsched", "next", "30 2 * * mon-fri")
        peer = python(folder, "-c", "import apscheduler.schedulers.background")
        yield Row(
            "`chainsched next`, start to end", ours, peer, "importing APScheduler", "ms", 0.75
        )
        small = grown_store(Path(folder, "small.db"), 100, 1000)
        large = grown_store(Path(folder, "large.db"), 100_000, 1_000_000)
        for line in (
            "status {}",
            "history {}",
            "why {} nightly",
            "logs {} nightly",
            "orders list {}",
        ):
            work = f"`{line.replace(' {}', '')}`, 100,000 entries and a million runs"
            times = (
                python(folder, "-m", "chainsched", *line.format(store).split())
                for store in (large, small)
            )
            yield Row(work, *times, "100 and 1,000", "ms", 0.67)
