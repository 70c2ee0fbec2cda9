import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone
from math import inf
from zoneinfo import ZoneInfo

import pytest
from triggers.support import BERLIN, berlin, upcoming

from chainsched.triggers import zones
from chainsched.triggers.base import Facts
from chainsched.triggers.memo import Memo
from chainsched.triggers.pattern import InvalidPatternError, SchedulingPattern


@pytest.mark.parametrize(
    ("dialect", "text", "expected"),
    [
        ("cron4j", "0 0 * * 0", ["01-03 00:00", "01-10 00:00"]),
        ("unix", "0 0 * * 7", ["01-03 00:00", "01-10 00:00"]),
        ("quartz", "0 0 0 ? * 1", ["01-03 00:00", "01-10 00:00"]),
        ("quartz", "0 0 0 ? * L", ["01-02 00:00", "01-09 00:00"]),
        ("cron4j", "0 0 * * 0-7", ["01-02 00:00", "01-03 00:00", "01-04 00:00"]),
        ("cron4j", "0 9-9 * * *", ["01-01 09:00", "01-02 09:00"]),
        ("cron4j", "5/30 * * * *", ["01-01 00:05", "01-01 00:35", "01-01 01:05"]),
        ("cron4j", "0 0 * FEBRUARY Saturday-sun", ["02-06 00:00", "02-07 00:00", "02-13 00:00"]),
        ("cron4j", "0 0 L-3 * ?", ["01-28 00:00", "02-25 00:00"]),
        ("cron4j", "0 0 LW * *", ["01-29 00:00", "02-26 00:00"]),
        ("cron4j", "0 0 1W may *", ["05-03 00:00"]),
        ("cron4j", "0 0 * * 5L,mon#2", ["01-11 00:00", "01-29 00:00"]),
        ("cron4j", "0 0 13 * fri", ["08-13 00:00"]),
        ("unix", "0 0 13 * fri", ["01-08 00:00", "01-13 00:00"]),
        ("unix", "0 0 */2 * fri", ["01-15 00:00", "01-29 00:00"]),
        ("unix", "0 0 31 2 mon", ["02-01 00:00"]),
        ("cron4j", "0 5 * * *|0 5 * * *|30 4 * * *", ["01-01 04:30", "01-01 05:00", "01-02 04:30"]),
        ("quartz", "@Weekly", ["01-03 00:00"]),
    ],
)
def test_syntax(dialect, text, expected):
    times = upcoming(SchedulingPattern(text, dialect=dialect), "2027-01-01", len(expected))
    assert times == [f"2027-{time}" for time in expected]


def test_sixth_field_is_seconds_and_comes_first():
    assert (
        SchedulingPattern("*/20 5 * * * *").next_after(berlin("2027-01-01 00:05:20.5")).second == 40
    )


def test_pattern_with_years_has_a_first_and_a_last_time():
    pattern = SchedulingPattern("0 0 0 1 1 ? 2030/40", dialect="quartz")
    assert upcoming(pattern, "1900-01-01") == ["2030-01-01 00:00", "2070-01-01 00:00"]
    assert pattern.previous_before(berlin("2030-01-01")) is None
    assert pattern.previous_before(berlin("9000-01-01")) == berlin("2070-01-01")


def test_rare_day_is_found_across_a_century_with_no_leap_day():
    assert upcoming("0 0 29 2 sun", "2089-01-01", 1) == ["2128-02-29 00:00"]


def test_next_time_is_later_by_instant_in_both_passes_of_a_repeated_hour():
    pattern = SchedulingPattern("30 * * * *")
    moment = datetime(2017, 10, 29, 3, 45, tzinfo=ZoneInfo("Europe/Helsinki"))
    assert pattern.next_after(moment).isoformat() == "2017-10-29T03:30:00+02:00"
    assert pattern.next_after(moment.replace(fold=1)).isoformat() == "2017-10-29T04:30:00+02:00"


def test_nightly_job_runs_once_when_clocks_go_back():
    assert upcoming("30 2 * * *", "2027-10-31", 2) == ["2027-10-31 02:30", "2027-11-01 02:30"]


def test_nightly_job_runs_at_the_end_of_the_skipped_hour():
    assert upcoming("30 2 * * *", "2027-03-28", 2) == ["2027-03-28 03:00", "2027-03-29 02:30"]


def test_midnight_job_keeps_the_day_after_the_spring_change():
    assert upcoming("0 0 * * *", "2027-03-28 00:00:30", 1) == ["2027-03-29 00:00"]


def test_pattern_that_lies_wholly_in_the_skipped_hour_has_no_time():
    assert upcoming("* 2 * mar sunL", "2027-01-01") == []


def test_search_stays_within_the_range_of_datetime():
    pattern = SchedulingPattern("0 0 1 1 *")
    assert pattern.next_after(datetime.max.replace(tzinfo=UTC)) is None
    assert pattern.next_time(inf, Facts(BERLIN)) is None
    assert pattern.next_time(-inf, Facts(BERLIN)) < 0


def test_pattern_matches_all_through_its_minute_unless_it_has_seconds():
    moment = berlin("2027-01-01 09:00:30")
    assert SchedulingPattern("0 9 * * *").matches(moment)
    assert not SchedulingPattern("0 0 9 * * *").matches(moment)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 24 * * *", 'hour 24 is out of range 0-23 in "0 24 * * *"; midnight is 0'),
        ("0 0 31 2 *", "no date has day of month 31 and month 2"),
        ("0 0 1 * mon#2", "never match"),
        ("0 0 * * mnday", 'did you mean "monday"?'),
        ("*/90 * * * *", "use Every"),
        ("*/0 * * * *", "minute step 0"),
        ("1,,2 * * * *", "minute is missing"),
        ("0 0 * * fri#6", "#1 to #5"),
        ("0 0 L-31 * *", "L-30"),
        ("? * * * *", 'minute "?"'),
        ("* * * *", "there are 4 fields"),
        ("* * * * *|", "there are 0 fields"),
        ("0 0 0 * * ? 2030", 'dialect="quartz"'),
        ("@dayly", 'did you mean "@daily"?'),
        ("@reboot", "schedule()"),
        ("1," * 3000 + "1 * * * *", "4,096 characters"),
        ("|".join(["* * * * *"] * 101), "100 alternatives"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_pattern_is_refused_with_the_way_out(text, message):
    assert not SchedulingPattern.validate(text)
    with pytest.raises(InvalidPatternError) as caught:
        SchedulingPattern(text)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    "text",
    ["0 0 * * *", "0 0 0 ? * 0", "0 0 0 1 * MON", "0 0 0 29 2 ? 2027", "0 0 0 * * ? 2031-2030"],
)
def test_quartz_refuses(text):
    assert not SchedulingPattern.validate(text, dialect="quartz")


def test_unknown_dialect_and_naive_moment_are_refused():
    with pytest.raises(ValueError, match='did you mean "quartz"'):
        SchedulingPattern("* * * * *", dialect="quarz")
    with pytest.raises(ValueError, match="no time zone"):
        SchedulingPattern("* * * * *").next_after(datetime(2027, 1, 1))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("* * * * *", "every minute"),
        ("*/10 * * * * *", "every 10th second"),
        ("@hourly", "every hour"),
        ("15 * * * *", "at minute 15 of every hour"),
        ("0 9-17 * * *", "at minute 0 of hours 9 to 17"),
        ("30 2 * * *", "at 02:30 every day"),
        ("*/5 9-17 * * mon-fri", "every 5th minute of hours 9 to 17 on Monday to Friday"),
        ("0 9,17 LW dec *", "at 09:00 and 17:00 on the last weekday of the month in December"),
        ("0 0 13 * fri", "at 00:00 on the 13th of the month if it is Friday"),
        ("0 0 * * tue#2", "at 00:00 on the 2nd Tuesday of the month"),
    ],
)
def test_pattern_describes_itself(text, words):
    assert SchedulingPattern(text).describe() == words


def test_pattern_is_an_immutable_value():
    pattern = SchedulingPattern("0 0 1 * 1")
    assert {pattern, SchedulingPattern("0 0 1 * 1")} == {pattern}
    assert pattern != SchedulingPattern("0 0 1 * 1", dialect="unix")
    with pytest.raises(AttributeError):
        pattern.text = "* * * * *"


def test_caches_are_bounded():
    squares = Memo(lambda number: number**2, 10)
    assert [squares[number] for number in range(50)][-1] == 49**2
    assert len(squares) <= 10
    for minutes in range(2 * zones.MAX_ZONES):
        moment = datetime(2027, 1, 1, tzinfo=timezone(timedelta(minutes=minutes)))
        assert SchedulingPattern("0 9 * * *").next_after(moment) == moment.replace(hour=9)
    assert len(zones.CLOCKS) <= zones.MAX_ZONES


def test_importing_triggers_loads_no_slow_library():
    code = (
        "import sys, chainsched.triggers.storage, chainsched.triggers.window;"
        "sys.exit(bool({'croniter', 'dateutil', 'calendar'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
