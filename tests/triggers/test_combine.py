from datetime import date, datetime, timedelta

import pytest
from triggers.support import berlin, days_where, on, upcoming, year_of

from chainsched.triggers.holidays import Holidays
from chainsched.triggers.pattern import SchedulingPattern
from chainsched.triggers.period import Period
from chainsched.triggers.run_time import RunTime
from chainsched.triggers.simple import Every

NOON = SchedulingPattern("0 12 * * *")


def test_bounds_include_both_ends():
    by_moments = NOON.bounded(start=datetime(2027, 3, 27, 12), end=berlin("2027-10-31 12:00"))
    by_dates = NOON.bounded(start=date(2027, 3, 27), end=date(2027, 10, 31))
    days = days_where(lambda day: date(2027, 3, 27) <= day <= date(2027, 10, 31))
    assert year_of(by_moments) == year_of(by_dates) == on(days, "12:00")


def test_count_runs_from_the_start_whenever_it_is_asked():
    three = NOON.bounded(start=date(2027, 1, 1), count=3)
    assert not three.needs_facts
    assert three.next_after(berlin("2027-01-03 12:00")) is None
    assert upcoming(three, "2027-01-02") == ["2027-01-02 12:00", "2027-01-03 12:00"]


def test_count_with_no_start_runs_from_the_declaration():
    twice = Every(3600).bounded(count=2)
    assert twice.needs_facts
    assert upcoming(twice, "2027-01-01") == ["2027-01-01 01:00", "2027-01-01 02:00"]
    assert upcoming(twice, "2027-06-01") == ["2027-06-01 01:00", "2027-06-01 02:00"]


def test_count_in_a_union_counts_only_its_own_times():
    assert year_of(SchedulingPattern("0 9 1 * *").bounded(count=2) | NOON) == sorted(
        year_of(NOON) + on([date(2027, 1, 1), date(2027, 2, 1)], "09:00")
    )


def test_count_of_a_repeat_counts_its_runs():
    assert len(year_of(RunTime(Period(repeat=60)).bounded(count=4))) == 4


def test_count_leaves_out_suppressed_times():
    twice = NOON.bounded(count=2).observing(Holidays(weekdays="sat sun"))
    assert upcoming(twice, "2027-01-01") == ["2027-01-01 12:00", "2027-01-04 12:00"]


def test_union_takes_plain_values_and_fires_once_where_they_agree():
    union = "0 12 * * *" | Every(timedelta(hours=12)) | datetime(2027, 1, 1, 15)
    assert upcoming(union, "2027-01-01") == [
        "2027-01-01 12:00",
        "2027-01-01 15:00",
        "2027-01-02 00:00",
    ]


def test_a_year_with_a_summer_timetable():
    trigger = NOON.substituted(RunTime("00:00"), start=date(2027, 7, 1), end=date(2027, 8, 31))
    summer = on(days_where(lambda day: day.month in (7, 8)), "00:00")
    rest = on(days_where(lambda day: day.month not in (7, 8)), "12:00")
    assert year_of(trigger) == sorted(summer + rest)


@pytest.mark.parametrize(
    "bounds", [{"start": date(2028, 1, 1), "end": date(2027, 1, 1)}, {"count": 0}, {"end": "soon"}]
)
def test_bad_bounds_are_refused(bounds):
    with pytest.raises((TypeError, ValueError), match=r"end|count"):
        NOON.bounded(**bounds)
