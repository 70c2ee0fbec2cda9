"""How soon a command answers: from a cold start, and on a store that has grown large."""

import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial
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


def race(folder, *commands):
    """Each command's milliseconds. They take turns, so that a busy spell slows them alike."""
    # With compiled modules, as after an installation.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}

    def run(words):
        done = subprocess.run([sys.executable, *words], capture_output=True, env=env)
        assert not done.stderr, done.stderr

    rounds = [[best_of(partial(run, words), 1) for words in commands] for _ in range(10)]
    return [min(timings) * 1000 for timings in zip(*rounds, strict=True)]


def rows():
    ours = ["-m", "chainsched"]
    with tempfile.TemporaryDirectory() as folder:
        peer = ["-c", "import apscheduler.schedulers.background"]
        times = race(folder, [*ours, "next", "30 2 * * mon-fri"], peer)
        yield Row("`chainsched next`, start to end", *times, "importing APScheduler", "ms", 0.75)
        large = grown_store(Path(folder, "large.db"), 100_000, 1_000_000)
        small = grown_store(Path(folder, "small.db"), 100, 1000)
        for name, *rest in (
            ["status"],
            ["history"],
            ["why", "nightly"],
            ["logs", "nightly"],
            ["orders list"],
        ):
            times = race(folder, *([*ours, *name.split(), it, *rest] for it in (large, small)))
            work = f"`{name}`, 100,000 entries and a million runs"
            yield Row(work, *times, "100 and 1,000", "ms", 0.67)
