from datetime import date, time
from math import inf

import pytest
from triggers.support import BERLIN, berlin

from chainsched.triggers.holidays import Holidays
from chainsched.triggers.period import Period
from chainsched.triggers.run_time import RunTime
from chainsched.triggers.simple import Every
from chainsched.triggers.window import Window, as_window


def at(text):
    return berlin(f"2027-{text}").timestamp()


def span(window, now):
    return as_window(window).span(at(now), BERLIN)


def test_window_across_midnight_belongs_to_the_day_it_opens():
    nights = Window("22:00", "06:00", weekdays="fri", let_run=False)
    first, second = (at("01-01 22:00"), at("01-02 06:00")), (at("01-08 22:00"), at("01-09 06:00"))
    assert span(nights, "01-01 12:00") == span(nights, "01-02 05:59:59") == first
    assert span(nights, "01-02 06:00") == second
    assert span(nights, "01-01 22:00") == first


@pytest.mark.parametrize(("night", "hours"), [("03-27", 7), ("10-30", 9)])
def test_window_keeps_to_the_wall_clock_when_it_changes(night, hours):
    opens, stops = span(Window("22:00", "06:00", let_run=False), f"{night} 12:00")
    assert stops - opens == hours * 3600


@pytest.mark.parametrize("value", ["22:00-06:00", "22:00 - 6:00", (time(22), "06:00")])
def test_plain_window_lets_a_run_finish(value):
    assert as_window(value) == Window("22:00", "06:00")
    assert span(value, "01-01 12:00") == (at("01-01 22:00"), inf)


def test_run_goes_on_through_adjoining_periods_and_the_last_decides():
    morning, afternoon = Period("08:00", "12:00", let_run=True), Period("12:00", "17:00")
    day = RunTime(morning, afternoon, Period("18:00", "19:00", let_run=True))
    assert span(day, "01-01 09:00") == (at("01-01 08:00"), at("01-01 17:00"))
    assert span(day, "01-01 17:00") == (at("01-01 18:00"), inf)


def test_whole_days_join_up():
    assert span(Window(weekdays="mon-fri", let_run=False), "01-04 09:00")[1] == at("01-09")
    assert span(Window(let_run=False), "01-04 09:00") == (at("01-04"), inf)


def test_single_start_opens_the_window_for_the_rest_of_its_day():
    assert span(RunTime("18:00"), "01-01 23:00") == (at("01-01 18:00"), inf)


def test_window_stays_shut_on_holidays():
    window = Window("09:00", "17:00", holidays=["2027-01-01"])
    assert span(window, "01-01 10:00")[0] == at("01-02 09:00")
    assert span(window.observing(Holidays(weekdays="sat sun")), "01-01 10:00")[0] == at(
        "01-04 09:00"
    )


def test_window_whose_dates_have_passed_never_opens():
    assert span(Window(dates="2026-01-01"), "01-01") is None


def test_window_follows_a_substitute_calendar():
    nights, days = RunTime(Period("22:00", "06:00")), RunTime(Period("09:00", "17:00"))
    window = as_window(nights.substituted(days, start=date(2027, 7, 1), end=date(2027, 7, 1)))
    assert span(window, "06-30 23:00") == (at("06-30 22:00"), at("07-01"))
    assert span(window, "07-01") == (at("07-01 09:00"), at("07-01 17:00"))
    assert span(window, "07-01 18:00") == (at("07-02"), at("07-02 06:00"))


def test_window_describes_itself():
    window = Window("22:00", "06:00", weekdays="mon-fri")
    assert window.describe() == "from 22:00 to 06:00 on Monday to Friday"


@pytest.mark.parametrize("value", ["22:00", "night-day", 5, ("1:00", "2:00", "3:00"), Every(5)])
def test_bad_window_is_refused(value):
    with pytest.raises((TypeError, ValueError), match=r"window|HH:MM"):
        as_window(value)
