import re
import subprocess
import sys
from pathlib import Path

import chainsched

PACKAGE = Path(chainsched.__file__).parent
NAMES = re.findall(r"import \w+ as (\w+)", (PACKAGE / "__init__.pyi").read_text())

TYPED_PROGRAM = """
from datetime import timedelta
from typing import assert_type

from chainsched import Job, JobChain, Order, Retry, Run, Scheduler, SQLiteStore, TaskContext
from chainsched import ManualService, MemoryStore, PostgresStore, ProcessService

def step(context: TaskContext) -> int:
    return context.attempt

for store in (MemoryStore(), SQLiteStore("jobs.db")):
    Scheduler(store=MemoryStore(), service=ManualService())
scheduler = Scheduler(store=PostgresStore("dsn"), service=ProcessService(2))
scheduler = Scheduler(store=SQLiteStore("jobs.db"))
scheduler.schedule(timedelta(hours=1), Job(step, retry=Retry(3), window="22:00-06:00"))
assert_type(scheduler.orders.add(JobChain.of("chain", step)).wait(), Order)
assert_type(scheduler.history.list(), list[Run])
scheduler.schedule("* * * * *", step, jitter="5")  # type: ignore[arg-type]
"""


def test_programs_and_type_checkers_see_the_same_names():
    assert sorted(NAMES) == sorted([*chainsched.__all__, "PostgresStore"])
    assert all(getattr(chainsched, name).__name__ == name for name in NAMES)


def test_the_reference_names_them_all():
    reference = (Path(__file__).parent.parent / "docs" / "reference.md").read_text()
    methods = [name for name in vars(chainsched.Scheduler) if not name.startswith("_")]
    assert [name for name in NAMES + methods if not re.search(rf"`{name}\b", reference)] == []


def test_a_typed_program_passes_strict_mypy(tmp_path):
    (tmp_path / "program.py").write_text(TYPED_PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
