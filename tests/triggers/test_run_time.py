from calendar import monthrange
from datetime import UTC, date, datetime, time, timedelta

import holidays
import pytest
from triggers.support import BERLIN, DAYS_OF_2027, berlin, days_where, on, upcoming, year_of

from chainsched.triggers.base import Facts
from chainsched.triggers.convert import as_timetable
from chainsched.triggers.holidays import Holidays
from chainsched.triggers.period import Period
from chainsched.triggers.run_time import RunTime

WEEKEND = Holidays(weekdays="sat sun")


def left(day):
    return monthrange(day.year, day.month)[1] - day.day


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        ({}, lambda day: True),
        ({"weekdays": "mon-fri"}, lambda day: day.weekday() < 5),
        ({"weekdays": "0 3 7"}, lambda day: day.weekday() in (2, 6)),
        ({"weekdays": ["Friday", "sun"]}, lambda day: day.weekday() in (4, 6)),
        ({"monthdays": [1, 31]}, lambda day: day.day in (1, 31)),
        ({"monthdays": -2}, lambda day: left(day) == 1),
        ({"ultimos": [0, 3]}, lambda day: left(day) in (0, 3)),
        ({"nth_weekdays": (2, "tue")}, lambda day: day.weekday() == 1 and 7 < day.day <= 14),
        ({"nth_weekdays": [(-1, "sun")]}, lambda day: day.weekday() == 6 and left(day) < 7),
        ({"nth_weekdays": (-4, "mon")}, lambda day: day.weekday() == 0 and left(day) // 7 == 3),
        ({"months": "nov-feb"}, lambda day: day.month in (11, 12, 1, 2)),
        ({"months": [3, "oct"], "ultimos": 0}, lambda day: (day.month % 7, day.day) == (3, 31)),
        ({"dates": ["2027-03-28", date(2040, 1, 1)]}, lambda day: day == date(2027, 3, 28)),
        ({"weekdays": "mon", "monthdays": 1}, lambda day: day.weekday() == 0 or day.day == 1),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_a_year_of_chosen_days(options, chosen):
    run_time = RunTime("18:00", time(6), **options)
    assert year_of(run_time) == on(days_where(chosen), "06:00", "18:00")


def test_a_year_of_last_business_days():
    closed = holidays.UnitedKingdom(subdiv="ENG")
    run_time = RunTime("18:00", ultimos=0, holidays=WEEKEND | closed, when_holiday="previous")
    last = {day.month: day for day in days_where(lambda d: d.weekday() < 5 and d not in closed)}
    assert date(2027, 5, 28) in last.values()
    assert year_of(run_time) == on(last.values(), "18:00")


def test_a_year_of_periods_with_their_own_days_and_rules():
    run_time = RunTime(
        "08:00",
        Period(at="09:00", when_holiday="ignore"),
        Period(at="10:00", when_holiday="next"),
        Period(at="11:00", weekdays="wed"),
        monthdays=1,
        holidays=WEEKEND,
    )
    firsts = days_where(lambda day: day.day == 1)
    moved = [day + timedelta(days={5: 2, 6: 1}.get(day.weekday(), 0)) for day in firsts]
    assert year_of(run_time) == sorted(
        on([day for day in firsts if day.weekday() < 5], "08:00")
        + on(firsts, "09:00")
        + on(moved, "10:00")
        + on(days_where(lambda day: day.weekday() == 2), "11:00")
    )


def test_days_move_across_the_turn_of_the_year():
    closed = Holidays("2026-12-31", "2027-01-01", weekdays="sat sun")
    forward = RunTime("09:00", dates="2026-12-31", holidays=closed, when_holiday="next")
    back = RunTime("09:00", dates="2027-01-02", holidays=closed, when_holiday="previous")
    assert upcoming(forward, "2026-01-01") == ["2027-01-04 09:00"]
    assert upcoming(back, "2026-01-01") == ["2026-12-30 09:00"]


def test_a_year_of_a_start_in_the_hour_that_changes():
    days = [day for day in DAYS_OF_2027 if day != date(2027, 3, 28)]
    assert year_of(RunTime("02:30")) == sorted(on(days, "02:30") + on([date(2027, 3, 28)], "03:00"))


def test_a_year_of_a_grid_across_midnight_follows_elapsed_time():
    expected = []
    for saturday in days_where(lambda day: day.weekday() == 5):
        [due], [end] = on([saturday], "22:00"), on([saturday + timedelta(days=1)], "06:00")
        while due < end:
            expected.append(due)
            due += timedelta(minutes=40)
    assert year_of(RunTime(Period("22:00", "06:00", every=2400), weekdays="sat")) == expected


def test_a_year_of_a_long_grid_keeps_to_the_wall_clock():
    run_time = RunTime(Period(every=timedelta(hours=8)))
    assert year_of(run_time) == on(DAYS_OF_2027, "00:00", "08:00", "16:00")


def test_a_year_of_instant_runs_with_a_rest_between():
    run_time = RunTime(Period("08:00", "12:00", repeat=5400))
    assert year_of(run_time) == on(DAYS_OF_2027, "08:00", "09:30", "11:00")


@pytest.mark.parametrize(
    ("now", "last_end", "running", "expected"),
    [
        ("04 07:00", None, False, "04 08:00"),
        ("04 09:00", None, False, "04 09:00:01"),
        ("04 09:00", "03 16:59", False, "04 09:00:01"),
        ("04 08:00", None, True, "04 12:00"),
        ("04 12:00", "04 11:00", True, "05 08:00"),
        ("04 09:07", "04 09:07", False, "04 09:17"),
        ("04 10:00", "04 09:07", False, "04 10:00:01"),
        ("04 16:50", "04 16:50", False, "05 08:00"),
    ],
)
def test_repeat_counts_from_the_end_of_the_last_run(now, last_end, running, expected):
    def instant(text):
        return text and berlin(f"2027-01-{text}").timestamp()

    run_time = RunTime(Period("08:00", "17:00", repeat=600), "12:00")
    facts = Facts(BERLIN, None, instant(last_end), running)
    assert run_time.follows_runs and run_time.needs_facts
    assert run_time.next_time(instant(now), facts) == instant(expected)


def test_all_day_repeat_keeps_its_rest_over_midnight():
    run_time = RunTime(Period(repeat=3600))
    assert run_time.next_after(berlin("2027-01-04 23:50")) == berlin("2027-01-05 00:50")


def test_start_at_24_00_is_the_end_of_the_chosen_day():
    assert upcoming(RunTime("24:00", weekdays="fri"), "2027-01-01", 1) == ["2027-01-02 00:00"]


def test_calendar_keeps_its_own_zone():
    due = RunTime("09:00", timezone="Asia/Tokyo").next_after(datetime(2027, 1, 1, 5, tzinfo=UTC))
    assert due == datetime(2027, 1, 2, tzinfo=UTC)


def test_once_fires_at_start_up_only():
    assert as_timetable(RunTime(once=True)).at_start
    assert upcoming(RunTime(once=True), "2027-01-01") == []


def test_calendar_adds_the_schedulers_holidays_to_its_own_and_keeps_its_rule():
    own = Holidays("2027-01-01", when_holiday="next")
    run_time = RunTime("09:00", monthdays=1, holidays=own).observing(WEEKEND)
    assert upcoming(run_time, "2026-12-15", 1) == ["2027-01-04 09:00"]


def test_calendar_describes_itself():
    run_time = RunTime("18:00", ultimos=0, holidays=WEEKEND, when_holiday="previous")
    assert run_time.describe() == (
        "at 18:00 on the last day of the month, "
        "or the working day before if that is a holiday (Saturday and Sunday)"
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: RunTime("09:00", monthdays=30, months="feb"), "never fires"),
        (lambda: RunTime("09:00", weekdays="sat", holidays=WEEKEND), "never fires"),
        (lambda: RunTime("09:00", weekdays="sat").with_holidays(WEEKEND), "never fires"),
        (lambda: RunTime("09:00", dates=[]), "never fires"),
        (lambda: as_timetable(RunTime(Period("09:00", "17:00"))), "never fires"),
        (lambda: RunTime("25:00"), "HH:MM"),
        (lambda: RunTime("09:00", weekdays=[5]), "names"),
        (lambda: RunTime("09:00", weekdays="thurs"), "thursday"),
        (lambda: RunTime("09:00", weekdays="fri#2"), "nth_weekdays"),
        (lambda: RunTime("09:00", weekday="mon"), "weekdays"),
        (lambda: RunTime("09:00", monthdays=0), "1 to 31"),
        (lambda: RunTime("09:00", months=13), "month 13"),
        (lambda: RunTime("09:00", nth_weekdays="fri"), "pairs"),
        (lambda: RunTime("09:00", dates="24.12.2030"), "2030-12-24"),
        (lambda: RunTime("09:00", when_holiday="skip"), "suppress"),
        (lambda: Period("09:00", "09:00"), "empty"),
        (lambda: Period(every=60, repeat=60), "not both"),
        (lambda: Period(at="09:00", every=60), "single start"),
    ],
)
def test_bad_calendar_is_refused_with_the_way_out(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
