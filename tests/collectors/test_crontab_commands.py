"""What reaches the shell. The expected results are those of Debian's cron 3.0pl1-162."""

import os
from datetime import UTC, datetime

import pytest
from platforms import needs_sh

from chainsched import Scheduler
from chainsched.testing import simulate

pytestmark = needs_sh

START = datetime(2027, 3, 1, 0, 0, 30, tzinfo=UTC)


def scheduler_of(folder, line):
    path = folder / "jobs.crontab"
    path.write_text(f"HOME={folder}\n{line}\n")
    scheduler = Scheduler(timezone="UTC")
    scheduler.schedule_file(path, dialect="unix")
    return scheduler


@pytest.mark.parametrize(
    ("command", "lines"),
    [
        (
            r"printf '\%s\n' 'a\\b' 'c\d' 'e\\\\f' 'g\\\%h' > out",
            [r"a\b", r"c\d", r"e\\f", r"g\%h"],
        ),
        (r"cat > out %a\\b%c\\%d%e\%f\x%g\\\%h", [r"a\\b", r"c\%d", r"e%f\x", r"g\\%h"]),
        (r"cat > out # x\\%in", ["in"]),
    ],
)
def test_backslashes_are_read_as_cron_reads_them(tmp_path, command, lines):
    with simulate(scheduler_of(tmp_path, f"@reboot {command}"), start=START) as sim:
        sim.advance(seconds=1)
    assert (tmp_path / "out").read_text().splitlines() == lines


def test_an_id_has_the_backslashes_of_the_file(tmp_path):
    [entry] = scheduler_of(tmp_path, r"@daily find . -exec rm {} \\;").entries
    assert entry.id.endswith(r"find . -exec rm {} \\;")


def test_a_child_left_behind_holds_up_no_run_and_outlives_the_scheduler(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    line = "* * * * * (echo $$ > pipe) &"
    with simulate(scheduler_of(tmp_path, line), start=START) as sim:
        sim.advance(minutes=2)
        assert [run.outcome for run in sim.runs] == ["succeeded"] * 2
    # Each child has waited for this reader.
    with open(tmp_path / "pipe", "r+b", buffering=0) as pipe:
        assert pipe.readline() != pipe.readline()
