import random
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from triggers.support import BERLIN, berlin

from chainsched import Every, Holidays, Period, RunTime, as_timetable
from chainsched.triggers.base import Facts

NEXT = Holidays(weekdays="sat sun", when_holiday="next")
PREVIOUS = Holidays(weekdays="sat sun", when_holiday="previous")
MONDAY = "2027-01-04 09:00"


def pattern(text, holidays=NEXT):
    return as_timetable(text).observing(holidays)


def moved(trigger, due, **facts):
    return trigger.days_moved(berlin(due).timestamp(), Facts(BERLIN, **facts))


@pytest.fixture(params=["pattern", "calendar"])
def at_nine(request):
    if request.param == "pattern":
        return lambda days, holidays=NEXT: pattern(f"0 9 * * {days}", holidays)
    return lambda days, holidays=NEXT: RunTime("09:00", weekdays=days).observing(holidays)


def test_only_a_rule_that_moves_times_says_so(at_nine):
    for holidays, expected in [(NEXT, True), (PREVIOUS, True), (Holidays("2027-01-01"), False)]:
        trigger = at_nine("sat", holidays)
        wrapped = [trigger | "0 0 * * *", trigger.bounded(count=1), Every(9).substituted(trigger)]
        assert [it.moves_days for it in (trigger, *wrapped)] == [expected] * 4
    assert not Every(9).moves_days and moved(Every(9), MONDAY) == 0
    assert not RunTime("09:00", when_holiday="next").moves_days
    assert RunTime(Period(at="09:00", when_holiday="next"), holidays="2027-01-01").moves_days


def test_a_later_time_has_moved_by_more_than_zero_days(at_nine):
    assert moved(at_nine("sat"), MONDAY) == 2
    assert moved(at_nine("sun", PREVIOUS), "2027-01-08 09:00") == -2


def test_a_time_that_it_has_anyway_has_not_moved(at_nine):
    assert moved(at_nine("sat,mon"), MONDAY) == 0
    assert moved(at_nine("sat") | "0 9 * * mon", MONDAY) == 0
    assert moved(at_nine("sat") | berlin(MONDAY), MONDAY) == 0
    assert moved(at_nine("sat") | "0 10 * * mon", MONDAY) == 2


def test_of_times_that_fall_together_the_nearest_counts(at_nine):
    assert moved(at_nine("sat,sun"), MONDAY) == 1
    assert moved(at_nine("sat") | at_nine("sun"), MONDAY) == 1
    tuesday = at_nine("tue", Holidays(weekdays="tue", when_holiday="previous"))
    assert moved(at_nine("sat") | tuesday, MONDAY) == -1
    assert moved(tuesday | at_nine("sun"), MONDAY) == 1


def test_only_the_parts_that_are_in_force_count(at_nine):
    saturdays, mondays = at_nine("sat"), at_nine("mon")
    spent = mondays.bounded(start=date(2026, 12, 1), count=2)
    assert moved(saturdays | spent | mondays.bounded(end=date(2027, 1, 3)), MONDAY) == 2
    last = saturdays.bounded(count=1)
    assert moved(last, MONDAY, declared=berlin("2027-01-01").timestamp(), fired=1) == 2
    swapped = mondays.substituted(saturdays, end=date(2027, 1, 5))
    assert (moved(swapped, MONDAY), moved(swapped, "2027-01-11 09:00")) == (2, 0)


def test_moves_by_two_sets_of_holidays_add_up(at_nine):
    trigger = at_nine("sat").bounded(end=date(2028, 1, 1)).with_holidays("2027-01-04", "next")
    assert moved(trigger, "2027-01-05 09:00") == 3


@pytest.mark.parametrize("starts", [{"every": 3600}, {"repeat": 60}])
def test_a_period_moves_with_its_hours_after_midnight(starts):
    nights = RunTime(Period("22:00", "06:00", **starts), weekdays="sat", holidays=NEXT)
    assert moved(nights, "2027-01-05 03:00", running=True) == 2


def test_a_grid_had_no_times_before_it_was_declared():
    declared = berlin("2027-01-02 09:00").timestamp()
    weekly = Every(timedelta(days=7)).observing(NEXT)
    assert moved(weekly, MONDAY, declared=declared) == 0
    assert moved(weekly, "2027-01-11 09:00", declared=declared) == 2


def test_a_users_code_is_never_called(at_nine):
    class Own:
        def next_after(self, moment):
            raise AssertionError

        def __contains__(self, day):
            return False

    own = as_timetable(Own())
    assert moved(own.observing(NEXT).bounded(start=date(2027, 1, 1), count=3), MONDAY) == 0
    assert moved(at_nine("sat", NEXT | Own()), MONDAY) == 2
    assert moved(own | at_nine("sat"), MONDAY) == 2


@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("Europe/Berlin", date(2027, 3, 28)),
        ("Europe/Berlin", date(2027, 10, 31)),
        ("Australia/Lord_Howe", date(2027, 10, 3)),
        ("America/Santiago", date(2027, 9, 5)),
        ("America/Santiago", date(2027, 4, 4)),
    ],
)
@pytest.mark.parametrize("rule", ["next", "previous"])
@pytest.mark.parametrize("kind", ["pattern", "calendar"])
def test_it_agrees_with_moving_each_day_around_a_clock_change(zone, change, rule, kind):
    rng, facts = random.Random(f"{zone} {change} {rule}"), Facts(ZoneInfo(zone))
    near = [change + timedelta(n) for n in range(-5, 6)]
    for _ in range(60):
        chosen, closed = rng.sample(near, 4), rng.sample(near, 6)
        at = time(rng.choice([0, 2, 3, 23]), rng.choice([0, 15]))
        holidays = Holidays(closed, when_holiday=rule)
        if kind == "calendar":
            trigger = RunTime(at, dates=chosen, holidays=holidays)
        else:
            first, *others = (f"{at.minute} {at.hour} {day.day} {day.month} *" for day in chosen)
            trigger = as_timetable(first).union(*others).observing(holidays)
        shifts = {}
        for meant in chosen:
            day = meant
            while day in closed:
                day += timedelta(1 if rule == "next" else -1)
            shifts.setdefault(day, []).append((day - meant).days)
        due = datetime.combine(change - timedelta(20), time(), facts.zone).timestamp()
        for day in sorted(shifts):
            due = trigger.next_time(due, facts)
            assert trigger.days_moved(due, facts) == min(shifts[day], key=abs), trigger.describe()


def test_a_time_from_the_second_pass_of_an_hour_has_moved_too():
    second_pass = datetime(2027, 10, 31, 2, 30, 0, 250_000, BERLIN, fold=1)
    trigger = Every(timedelta(days=7), start=second_pass).observing(NEXT)
    due = trigger.next_time(berlin("2027-10-30").timestamp(), Facts(BERLIN))
    assert trigger.days_moved(due, Facts(BERLIN)) == 1
