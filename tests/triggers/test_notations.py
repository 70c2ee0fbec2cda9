"""`@every`, a zone before a pattern, and the notations that are refused by name."""

import re
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from chainsched import Every, InvalidPatternError, Scheduler, SchedulingPattern, as_timetable
from chainsched.cli import main
from chainsched.testing import simulate
from chainsched.triggers.storage import from_data

START = datetime(2027, 3, 1, tzinfo=UTC)
TOKYO = ZoneInfo("Asia/Tokyo")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("@every 90s", 90),
        ("@every 1h30m", 5400),
        (" @EVERY\t1.5h ", 5400),
        ("@every .5s250ms", 0.75),
        ("@every 2000µs", 0.002),
        ("CRON_TZ=Asia/Tokyo @every 24h", 86400),
    ],
)
def test_every_takes_the_durations_of_go(text, seconds):
    assert as_timetable(text) == Every(seconds)


def test_every_is_scheduled_and_rescheduled_as_an_interval():
    with simulate(Scheduler(timezone=UTC), START) as sim:
        sim.scheduler.schedule("@every 90s", int, id="a")
        sim.advance(seconds=200)
        sim.scheduler.reschedule("a", "@every 1h")
        sim.advance(hours=1)
    assert [(run.due - START).total_seconds() for run in sim.runs] == [90, 180, 3800]


@pytest.mark.parametrize("prefix", ["CRON_TZ=Asia/Tokyo ", "TZ=Asia/Tokyo\n"])
@pytest.mark.parametrize("text", ["0 8 * * tue", "0 8 * * tue|0 8 * * wed"])
def test_a_prefix_gives_a_pattern_its_own_zone(prefix, text):
    pattern, due = SchedulingPattern(prefix + text), datetime(2027, 3, 2, 8, tzinfo=TOKYO)
    assert pattern.next_after(START) == due == pattern.previous_before(due + timedelta(hours=1))
    assert pattern.next_after(START).tzinfo is UTC
    assert pattern.matches(due.astimezone(UTC) + timedelta(seconds=30))
    assert pattern.describe().endswith(", in Asia/Tokyo")
    assert from_data(pattern.to_data()) == pattern


def test_the_prefix_goes_before_the_entrys_zone_and_decides_its_holidays():
    trigger = as_timetable("CRON_TZ=Asia/Tokyo 0 8 * * *").with_holidays([date(2027, 3, 2)])
    with simulate(Scheduler(), START) as sim:
        sim.scheduler.schedule(trigger, int, timezone="America/New_York")
        sim.advance(days=2)
    assert [run.due for run in sim.runs] == [datetime(2027, 3, 3, 8, tzinfo=TOKYO)]


@pytest.mark.parametrize("text", ["CRON_TZ=Asia/Tokyo @daily", "@every 7m"])
def test_the_command_line_notes_no_clock_change_where_there_is_none(capsys, text):
    assert main(["next", text, "--since", "2027-01-10"]) == 0
    shown = capsys.readouterr().out
    assert as_timetable(text).describe() in shown
    assert "skipped" not in shown


@pytest.mark.parametrize(
    ("text", "name", "way_out"),
    [
        ("OnCalendar=Mon..Fri *-*-* 09:00:00", "systemd", 'write "0 9 * * mon-fri"'),
        ("*-*-01 02:30:15 Europe/Berlin", "systemd", 'write "CRON_TZ=Europe/Berlin 15 30 2 1 * *"'),
        ("*:0/15", "systemd", 'write "0/15 * * * *"'),
        ("*-02~03", "systemd", 'write "0 0 L-2 2 *"'),
        ("weekly", "systemd", 'write "0 0 * * mon"'),
        ("2030-*-01 06:00", "systemd", 'write "0 0 6 1 * * 2030" with dialect="quartz"'),
        ("OnCalendar=soon", "systemd", "write a pattern such as"),
        ("OnUnitActiveSec=1h 30min", "systemd", 'write "@every 1h30m"'),
        ("rate(1 day)", "AWS", 'write "@every 24h"'),
        ("cron(15 10 ? * 6L *)", "AWS", '"CRON_TZ=UTC 0 15 10 ? * 6L *" with dialect="quartz"'),
        ("0 12 * * ? *", "AWS", '"CRON_TZ=UTC 0 0 12 * * ? *" with dialect="quartz"'),
        ("R/PT1H30M", "ISO 8601", 'write "@every 1h30m"'),
        ("R5/2027-03-01T13:00:00Z/P1D", "ISO 8601", '"@every 24h").bounded(start=..., count=5)'),
        ("R/P1M", "ISO 8601", "write a pattern"),
        ("PT15M", "ISO 8601", 'write "@every 15m"'),
        ("at(2027-05-01T09:00:00)", "a single moment", '"2027-05-01 09:00:00"'),
        ("09:30", "a time of day", 'write "30 9 * * *"'),
        ("every 5 minutes", "an interval", 'write "@every 5m"'),
        ("every monday at 9", "in words", "write a pattern"),
        ("RRULE:FREQ=DAILY", "iCalendar", "RRule()"),
        ("crontab(minute=0)", "Celery", "in that order"),
        ("cron('H 4 * * 1-5')", "another file", 'write only "H 4 * * 1-5"'),
        ("H 1 * * *\n# later\nH 2 * * *", "Jenkins", 'write "H 1 * * *|H 2 * * *"'),
        ("0~29 * * * *", "OpenBSD", "H(0-29)"),
        ("0 9 * * * /bin/backup --all", "a crontab", "schedule_file()"),
        ("@every 1d", '"1d" is not understood', "a day as 24h"),
        ("@every", "missing", "90s"),
        ("@every 0s", "too short", "1ms"),
        ("@every 5m|0 9 * * *", "an interval", "on its own"),
        ("CRON_TZ=Europe/Berlim @daily", "unknown timezone", 'did you mean "Europe/Berlin"'),
        ("@daily|TZ=UTC @hourly", "out of place", "comes first"),
    ],
)
def test_what_is_refused_is_named_with_the_way_to_write_it(text, name, way_out):
    with pytest.raises(InvalidPatternError, match=f"{re.escape(name)}.*{re.escape(way_out)}"):
        as_timetable(text)


def test_advice_names_a_dialect_only_where_that_matters():
    with pytest.raises(InvalidPatternError, match=r'"0 4 1-7 \* mon" with dialect="cron4j"$'):
        as_timetable("Mon *-*-1..7 04:00", "unix")
    with pytest.raises(InvalidPatternError, match=r'"0 4 \* \* mon"$'):
        as_timetable("Mon 04:00", "unix")
