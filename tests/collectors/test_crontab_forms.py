"""Supercronic's crontabs, and the forms of a line's times that go beyond five fields."""

from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from platforms import needs_users

from chainsched import CrontabError, Every, FileTaskCollector, Predictor, Scheduler, SQLiteStore
from chainsched.testing import simulate

MONDAY = datetime(2027, 3, 1, tzinfo=UTC)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "jobs.crontab"


@pytest.fixture
def rows(path):
    def load(text, dialect=None):
        path.write_text(text)
        return list(FileTaskCollector(path, dialect=dialect).load())

    return load


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("30 2 * * *", ["2027-03-01 02:30:00", "2027-03-02 02:30:00"]),
        ("*/10 * * * * *", ["2027-03-01 00:10:00", "2027-03-01 00:20:00"]),
        ("*/10 * * * * * *", ["2027-03-01 00:00:10", "2027-03-01 00:00:20"]),
        ("0 0 1 1 * 2030", ["2030-01-01 00:00:00"]),
        ("5 0 0 L ? ? 2028-2029", ["2028-01-31 00:00:05", "2028-02-29 00:00:05"]),
        ("0 0 */10 * fri", ["2027-03-05 00:00:00", "2027-03-11 00:00:00"]),
        ("0 0 * * 5/2", ["2027-03-05 00:00:00", "2027-03-12 00:00:00"]),
        ("@weekly", ["2027-03-07 00:00:00", "2027-03-14 00:00:00"]),
    ],
)
def test_supercronics_fields(rows, when, expected):
    [row] = rows(f"{when} 7z a b", "supercronic")
    assert [f"{due:%F %T}" for due in islice(Predictor(row.trigger, MONDAY), 2)] == expected
    assert row.task.command == "7z a b"


def test_supercronic_hands_the_line_to_the_shell_as_it_is(rows):
    [row] = rows("HOME=/srv\nSHELL=/bin/bash\n" + r"@daily date +%F \% \\", "supercronic")
    assert row.task.arguments({}) == r"date +%F \% \\"
    assert (row.task.input, row.task.cwd, row.task.shell) == (None, None, "/bin/bash")


def test_supercronics_variables_hold_for_the_whole_file(rows):
    [row] = rows("A=0\nA=1\n@daily run\nB=2\nCRON_TZ=Asia/Tokyo\n#C=3", "supercronic")
    assert row.task.env == {"A": "1", "B": "2", "CRON_TZ": "Asia/Tokyo"}
    assert row.options["timezone"] == "Asia/Tokyo"


def test_supercronic_may_be_named_for_etc_crontab():
    assert FileTaskCollector("/etc/crontab", dialect="supercronic").dialect == "supercronic"


@pytest.mark.parametrize(
    ("text", "dialect", "message"),
    [
        ("0 0 9 * * 1-5 run", "supercronic", "is the year.*for seconds, add"),
        ("0 0 9 * * mon run", "supercronic", "is the year.*for seconds, add"),
        ("* * * * * * * * run", "supercronic", "one more time field"),
        ("A=1\n@daily a\nA=2\n@daily b", "supercronic", ":2: A is set again below[^\n]*$"),
        pytest.param("@daily root run", "supercronic", "is a user", marks=needs_users),
        ("*/2 * * * * * * run", None, 'dialect="supercronic"'),
        ("30 2 * * * 2027 run", "unix", 'dialect="supercronic"'),
        ("@every 1h 30m run", None, 'write "@every 1h30m"'),
        ("@every 5 minutes run", None, "like 90s"),
        ("TZ=Asia/Tokio @daily run", None, "Asia/Tokyo"),
        ("0 24 31 2 * run", None, "hour 24"),
        ("@daily|0 0 31 2 * run", None, "never match"),
    ],
)
def test_a_line_that_could_be_misread_is_refused(rows, text, dialect, message):
    with pytest.raises(CrontabError, match=message):
        rows(text, dialect)


@pytest.mark.parametrize("dialect", [None, "unix", "cron4j", "supercronic"])
def test_a_line_may_have_an_interval_an_h_or_a_zone(rows, dialect):
    text = "TZ=UTC\n@every 1h30m a\nH(0-29)/10 * * * * b\nCRON_TZ=Asia/Tokyo 0 9 * * * c\n@daily d"
    every, hashed, zoned, after = rows(text, dialect)
    assert (every.trigger, hashed.trigger.text) == (Every(5400), "H(0-29)/10 * * * *")
    assert (zoned.trigger.text, zoned.options["timezone"]) == ("0 9 * * *", "Asia/Tokyo")
    assert (after.task.env, after.options["timezone"]) == ({"TZ": "UTC"}, None)


def test_a_line_that_is_switched_off_says_why_and_can_be_switched_on(path, tmp_path):
    path.write_text("0 0 31 2 * python:os#getcwd\n@daily python:os#getpid\n")
    scheduler = Scheduler(timezone=UTC, store=SQLiteStore(tmp_path / "unused.db"))
    scheduler.schedule_file(path)
    with simulate(scheduler, MONDAY, store=SQLiteStore(tmp_path / "jobs.db")) as sim:
        sim.advance(hours=25)
        [off] = (entry.id for entry in scheduler.entries if entry.next_run is None)
        assert len(sim.runs) == 1
        assert "never, as no date has day of month 31 and month 2" in scheduler.explain(off)
        path.write_text("0 0 * * * python:os#getcwd\n")
        scheduler.schedule_file(path)
        assert scheduler.get(off).next_run == MONDAY + timedelta(days=2)
