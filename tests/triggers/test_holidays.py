import random
from bisect import bisect_right
from datetime import date, datetime, timedelta
from itertools import takewhile
from math import inf

import holidays
import pytest
from triggers.support import BERLIN, berlin, days_where, on, upcoming, year_of

from chainsched.triggers.base import Facts
from chainsched.triggers.convert import as_timetable
from chainsched.triggers.holidays import Holidays
from chainsched.triggers.pattern import Predictor, SchedulingPattern
from chainsched.triggers.rrule import RRule
from chainsched.triggers.simple import At, Every

WEEKEND = Holidays(weekdays="sat sun")


class Thirteenths:
    def __contains__(self, day):
        return day.day == 13


def test_holidays_come_from_dates_weekdays_and_containers():
    closed = Holidays(
        "2027-02-01", [date(2027, 2, 2)], holidays.Germany(), Thirteenths(), weekdays="sun"
    )
    february = days_where(lambda day: day.month == 2 and day in closed)
    assert [day.day for day in february] == [1, 2, 7, 13, 14, 21, 28]
    assert date(2040, 10, 3) in closed


def test_packaged_holidays_stay_equal_however_they_are_used():
    closed = Holidays(holidays.Germany())
    assert date(2027, 10, 3) in closed
    assert {closed} == {Holidays(holidays.Germany())} != {Holidays(holidays.France())}


def test_only_a_users_container_counts_as_user_code():
    daily = SchedulingPattern("@daily")
    assert daily.with_holidays(Thirteenths()).is_foreign
    assert not daily.with_holidays(holidays.Germany()).is_foreign


@pytest.mark.parametrize("rule", ["suppress", "ignore", "previous", "next"])
@pytest.mark.parametrize(
    "trigger",
    [
        "0 18 L * *",
        "0 9 * * sat|0 7,23 * * sun|0 8 * * mon,fri",
        Every(timedelta(hours=31, microseconds=250), start=datetime(2026, 11, 1)),
        RRule("FREQ=DAILY;INTERVAL=5", start=datetime(2020, 1, 1, 12)),
    ],
    ids=["month end", "weekend", "every", "rrule"],
)
def test_a_year_of_each_rule_for_any_trigger(trigger, rule):
    public, expected = holidays.Germany(), set()
    times = Predictor(trigger, berlin("2026-12-01"))
    for due in takewhile(lambda due: due < berlin("2028-02-01"), times):
        while rule != "ignore" and due and (due.weekday() > 4 or due.date() in public):
            due = rule != "suppress" and due + timedelta(days=1 if rule == "next" else -1)
        if due and due.year == 2027:
            expected.add(due.timestamp())
    expected = sorted(expected)
    moved = as_timetable(trigger).with_holidays(WEEKEND | public, rule)
    assert [due.timestamp() for due in year_of(moved)] == expected
    rng = random.Random(1)
    for now in (rng.uniform(expected[0], expected[-1]) for _ in range(300)):
        assert moved.next_time(now, Facts(BERLIN)) == expected[bisect_right(expected, now)]


def test_time_in_the_changing_hour_moves_to_the_same_time_of_day():
    moved = SchedulingPattern("30 2 * * sun").with_holidays(WEEKEND, "next")
    assert year_of(moved) == on(days_where(lambda day: day.weekday() == 0), "02:30")


def test_suppressing_jumps_over_a_holiday():
    asked = []

    class EachSecond:
        def next_after(self, moment):
            asked.append(moment)
            return moment.replace(microsecond=0) + timedelta(seconds=1)

    assert upcoming(as_timetable(EachSecond()).observing(WEEKEND), "2027-01-02", 1) == [
        "2027-01-04 00:00"
    ]
    assert len(asked) == 2


def test_interval_keeps_its_phase_over_holidays():
    every = Every(timedelta(hours=7)).observing(WEEKEND)
    assert upcoming(every, "2027-01-01 12:00", 2) == ["2027-01-01 19:00", "2027-01-04 03:00"]


def test_interval_declared_on_a_holiday_waits_its_whole_interval():
    every = Every(timedelta(days=30)).with_holidays(WEEKEND, "next")
    assert upcoming(every, "2027-01-03 12:00", 1) == ["2027-02-02 12:00"]


def test_one_offs_and_start_up_ignore_the_schedulers_holidays():
    saturday = At(datetime(2027, 1, 2, 9))
    trigger = (saturday | "@reboot" | "0 12 * * *").observing(WEEKEND)
    assert trigger.at_start
    assert upcoming(trigger, "2027-01-02", 2) == ["2027-01-02 09:00", "2027-01-04 12:00"]
    assert upcoming(saturday.with_holidays(WEEKEND, "next"), "2027-01-01") == ["2027-01-04 09:00"]


@pytest.mark.parametrize(("rule", "day"), [("ignore", "05-01"), ("previous", "04-30")])
def test_trigger_keeps_its_own_rule_for_the_schedulers_holidays(rule, day):
    trigger = SchedulingPattern("0 9 1 * *").with_holidays(when_holiday=rule).observing(WEEKEND)
    assert upcoming(trigger, "2027-04-15", 1) == [f"2027-{day} 09:00"]


@pytest.mark.parametrize(("rule", "day"), [("previous", "01"), ("next", "04")])
def test_moved_one_off_in_the_past_is_found(rule, day):
    moved = At(datetime(2027, 1, 2, 9)).with_holidays(WEEKEND, rule)
    assert moved.next_time(-inf, Facts(BERLIN)) == berlin(f"2027-01-{day} 09:00").timestamp()


def test_holidays_are_the_days_of_the_triggers_own_zone():
    monday_in_tokyo = RRule("DTSTART;TZID=Asia/Tokyo:20270104T060000 RRULE:FREQ=WEEKLY")
    assert upcoming(monday_in_tokyo.observing(WEEKEND), "2027-01-01", 1) == ["2027-01-03 22:00"]


def test_trigger_with_all_its_times_on_holidays_is_refused():
    with pytest.raises(ValueError, match="never fires"):
        SchedulingPattern("0 9 * * sat").with_holidays(WEEKEND)
    with pytest.raises(ValueError, match="never fires"):
        SchedulingPattern("@daily").with_holidays(Holidays(weekdays="mon-sun"), "next")
    assert upcoming(SchedulingPattern("0 9 * * sat").observing(WEEKEND), "2027-01-01") == []


@pytest.mark.parametrize("source", [5, "Germany", [datetime(2027, 1, 1)], None])
def test_what_is_no_date_is_refused(source):
    with pytest.raises((TypeError, ValueError), match="date"):
        Holidays(source)
