import json
import pickle
import random
from calendar import monthrange
from datetime import date, timedelta
from itertools import takewhile

import pytest
from triggers.support import BERLIN, berlin, upcoming

from chainsched import Holidays, Period, Predictor, RunTime, Scheduler, Window, config
from chainsched.triggers.storage import from_data

NEW_YEAR = Holidays("2027-01-01")
WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]


def days(trigger, count=1):
    return [due[5:10] for due in upcoming(trigger, "2027-01-01", count)]


@pytest.mark.parametrize(
    ("holidays", "expected"),
    [
        (None, ["01-04", "01-29"]),
        (NEW_YEAR, ["01-05", "01-29"]),
        (Holidays(weekdays="fri sat"), ["01-04", "01-31"]),
        (Holidays(weekdays="sun"), ["01-02", "01-30"]),
    ],
)
def test_the_weekend_is_saturday_and_sunday_unless_the_holidays_name_one(holidays, expected):
    assert days(RunTime("09:00", business_days=[2, -1], holidays=holidays), 2) == expected


@pytest.mark.parametrize("rule", ["suppress", "ignore", "next", "previous"])
def test_no_rule_for_holidays_changes_the_count(rule):
    first = RunTime("09:00", business_days=1, holidays=NEW_YEAR, when_holiday=rule)
    assert days(first, 2) == ["01-04", "02-01"]


def test_the_rule_still_moves_the_days_of_other_options():
    both = RunTime("09:00", business_days=2, monthdays=1, holidays=NEW_YEAR, when_holiday="next")
    assert days(both, 2) == ["01-02", "01-05"]


@pytest.mark.parametrize("rule", ["suppress", "ignore", "next"])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda it: it,
        lambda it: it.bounded(count=5),
        lambda it: it | "0 0 1 6 *",
        lambda it: RunTime("08:00").substituted(it, end=date(2028, 1, 1)),
        lambda it: it.bounded(count=5).with_holidays("2027-12-24"),
    ],
)
def test_holidays_from_outside_are_left_out_of_the_count(wrap, rule):
    trigger = wrap(RunTime("09:00", business_days=2)).with_holidays(NEW_YEAR, rule)
    assert days(trigger) == ["01-05"]
    observed = trigger.observing(Holidays("2027-01-04"))
    assert days(observed) == days(from_data(observed.to_data())) == ["01-06"]


def test_a_scheduler_counts_by_its_holidays(simulation):
    scheduler = Scheduler(timezone=BERLIN, holidays=NEW_YEAR)
    scheduler.schedule(RunTime(Period(at="09:00", business_days=1)), int)
    sim = simulation(scheduler, berlin("2027-01-01"))
    sim.advance(days=40)
    assert [f"{run.due:%m-%d}" for run in sim.runs] == ["01-04", "02-01"]


def test_a_window_opens_on_a_business_day():
    window = Window("08:00", "17:00", business_days=1).observing(NEW_YEAR)
    opens, _ = window.span(berlin("2027-01-01").timestamp(), BERLIN)
    assert opens == berlin("2027-01-04 08:00").timestamp()


def test_it_is_described_and_stored():
    trigger = RunTime("09:00", business_days=[-1, 4], holidays=NEW_YEAR)
    assert trigger.describe() == (
        "at 09:00 on the 4th working day of the month and the last working day of the month, "
        "not counting holidays (2027-01-01)"
    )
    assert from_data(json.loads(json.dumps(trigger.to_data()))) == trigger
    assert pickle.loads(pickle.dumps(trigger)) == trigger
    assert RunTime("09:00", monthdays=1).to_data()["days"] == {"monthdays": [1]}


def test_toml_takes_it_for_a_calendar_and_for_a_period(tmp_path):
    (tmp_path / "a.toml").write_text("""
    [jobs.a]
    python = "time:time"
    [calendars.closing]
    at = "09:00"
    business_days = [4, -1]
    periods = [{ at = "10:00", business_days = 1 }]
    [entries.e]
    job = "a"
    calendar = "closing"
    """)
    [row] = config.load(tmp_path / "a.toml").collectors[0].get_tasks()
    assert days(row.trigger, 3) == ["01-01", "01-06", "01-29"]


@pytest.mark.parametrize("number", [0, 32, -32, 1.0, True, "4"])
def test_a_bad_number_is_refused(number):
    with pytest.raises(ValueError, match=r"business_days must be 1 to 31, or -1 \(the last\)"):
        RunTime("09:00", business_days=number)


def test_a_number_that_no_month_reaches_is_refused():
    with pytest.raises(ValueError, match=r"24th working day.*never fires"):
        RunTime("09:00", business_days=24)


@pytest.mark.parametrize("seed", range(40))
def test_it_agrees_with_counting_day_by_day(seed):
    rng = random.Random(seed)
    year = rng.randrange(2026, 2034)
    own, shared = (
        {date(year, 1, 1) + timedelta(rng.randrange(730)) for _ in range(rng.choice([0, 20, 200]))}
        for _ in range(2)
    )
    weekend = rng.sample(WEEKDAYS, rng.randrange(3))
    numbers = [rng.choice([-1, 1]) * rng.randint(1, most) for most in (5, 23, 31)]
    months = sorted(rng.sample(range(1, 13), rng.choice([3, 12])))
    rule = rng.choice(["suppress", "ignore", "next", "previous"])
    trigger = RunTime(
        "09:00", business_days=numbers, months=months, holidays=own, when_holiday=rule
    ).observing(Holidays(shared, weekdays=weekend))

    expected = []
    for y, month in ((y, month) for y in (year, year + 1) for month in months):
        working = [
            day
            for day in (date(y, month, n + 1) for n in range(monthrange(y, month)[1]))
            if day not in own | shared and WEEKDAYS[day.weekday()] not in (weekend or WEEKDAYS[5:])
        ]
        expected += [
            day for n, day in enumerate(working) if {n + 1, n - len(working)} & set(numbers)
        ]
    times = takewhile(lambda due: due.year < year + 2, Predictor(trigger, berlin(f"{year}-01-01")))
    assert [due.date() for due in times] == expected
