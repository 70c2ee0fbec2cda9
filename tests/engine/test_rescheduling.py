"""An entry's times: after `reschedule`, from a start just past, and when the clock is set back."""

from datetime import date, datetime, timedelta

import holidays
import pytest
from watching import flaky, nothing, starts

from chainsched import (
    Every,
    Holidays,
    Job,
    Period,
    Retry,
    RRule,
    RunTime,
    Scheduler,
    as_timetable,
    config,
)
from chainsched.testing import simulate

START = datetime(2027, 3, 1)
CLOSED = Holidays("2027-03-02")


def days(sim):
    return [(run.due.day, run.due.hour) for run in sim.runs]


@pytest.mark.parametrize(
    "trigger",
    [
        as_timetable("0 9 * * *").with_holidays(CLOSED),
        RunTime("09:00", holidays=CLOSED),
        as_timetable("0 8 * * *").union("0 9 * * *").observing(CLOSED),
        as_timetable(timedelta(hours=9)).with_holidays(CLOSED),
    ],
    ids=lambda trigger: trigger.describe(),
)
def test_holidays_and_bounds_outlast_a_new_pattern(sim, trigger):
    sim.scheduler.register(nothing)
    for id, task in (("object", lambda: None), ("name", "nothing")):
        sim.scheduler.schedule(trigger.bounded(end=date(2027, 3, 3)), task, id=id)
        for times in ("0 4 * * *", datetime(2028, 1, 1), "0 5 * * *"):
            sim.scheduler.reschedule(id, times)
    sim.advance(days=7)
    assert days(sim) == [(1, 5), (1, 5), (3, 5), (3, 5)]


def test_a_count_goes_on_counting_and_new_bounds_replace_the_old(sim):
    for id in "ab":
        sim.scheduler.schedule(as_timetable("0 9 * * *").bounded(count=3), nothing, id=id)
    sim.advance(days=2)
    sim.scheduler.reschedule("a", "0 5 * * *")
    sim.scheduler.reschedule("b", as_timetable("0 5 * * *").bounded(count=4))
    sim.advance(days=9)
    assert [len(sim.scheduler.history.list(id)) for id in "ab"] == [3, 6]


TOML = """
[holidays]
dates = {}
[jobs.report]
command = "true"
[entries.daily]
cron = "0 9 * * *"
job = "report"
end = {}
"""


def test_a_new_pattern_outlasts_new_holidays_and_bounds(store, tmp_path):
    (file := tmp_path / "jobs.toml").write_text(TOML.format('["2027-03-02"]', "2027-03-03"))
    with simulate(config.load(file), START, store=store) as sim:
        sim.scheduler.reschedule("daily", "0 5 * * *")
        file.write_text(TOML.format('["2027-03-02", "2027-03-03"]', "2027-03-04"))
        sim.advance(days=7)
        assert days(sim) == [(1, 5), (4, 5)]


@pytest.mark.parametrize("whose", ["entry", "scheduler"])
def test_holidays_that_only_the_code_knows_hold_when_another_process_reschedules(open_store, whose):
    public, good_friday = holidays.country_holidays("DE"), datetime(2027, 3, 26)
    scheduler = Scheduler(holidays=public if whose == "scheduler" else None)
    trigger = as_timetable("0 9 * * *")
    scheduler.schedule(
        trigger.with_holidays(public) if whose == "entry" else trigger, nothing, id="a"
    )
    with simulate(scheduler, good_friday, store=open_store()) as sim:
        with simulate(Scheduler(), good_friday, store=open_store()) as operator:
            operator.scheduler.reschedule("a", "0 5 * * *")
        sim.advance(days=2)
        assert days(sim) == [(27, 5)]
    with simulate(scheduler, datetime(2027, 3, 28, 12), store=open_store()) as sim:
        sim.advance(0)
        assert scheduler.get("a").next_run.strftime("%d %H") == "30 05"


@pytest.mark.parametrize(
    "trigger",
    [
        lambda start: Every(300, start=start),
        lambda start: Every(300).bounded(start=start),
        lambda start: RRule("FREQ=MINUTELY;INTERVAL=5", start=start),
        lambda start: Every(300, start=start).bounded(count=9).with_holidays(CLOSED),
    ],
)
@pytest.mark.parametrize(("ago", "first"), [(0, 0), (2, 0), (100, 200)])
def test_a_start_that_has_only_just_passed_is_the_first_time(sim, trigger, ago, first):
    sim.scheduler.schedule(trigger(sim.now - timedelta(seconds=ago)), nothing)
    sim.advance(250)
    assert starts(sim) == [first]


@pytest.mark.parametrize(
    "trigger",
    [Every(10), Every(10, start=START - timedelta(days=1)), RunTime(Period(repeat=10))],
    ids=lambda trigger: trigger.describe(),
)
@pytest.mark.parametrize("step", [120, 86400])
def test_an_interval_goes_on_counting_when_the_clock_is_set_back(sim, trigger, step):
    sim.scheduler.register(nothing)
    sim.scheduler.schedule(trigger, lambda: None, id="object")
    sim.scheduler.schedule(trigger, "nothing", id="name")
    sim.advance(305)
    before = len(sim.runs)
    sim.jump(-step)
    sim.advance(60)
    assert len(sim.runs) - before == 12


@pytest.mark.parametrize("step", [120, 2400])
def test_an_hourly_interval_does_not_run_twice_for_that(sim, step):
    sim.scheduler.schedule(Every(3600, start=START + timedelta(hours=3)), nothing)
    sim.advance(hours=3, seconds=30)
    sim.jump(-step)
    sim.advance(minutes=110)
    assert days(sim) == [(1, 3), (1, 4)]


def test_a_retrys_delay_is_elapsed_time_too(sim):
    run = sim.scheduler.launch(Job(flaky(1), retry=Retry(2, delay=30)))
    sim.advance(10)
    sim.jump(-120)
    assert not run.join(19) and run.join(2)


def test_members_that_notice_the_same_step_follow_it_once(open_store):
    def member():
        (scheduler := Scheduler()).schedule(Every(3600), nothing)
        return simulate(scheduler, START, store=open_store())

    with member() as one, member() as other:
        for sim in (one, other):
            sim.jump(-120)
        assert one.scheduler.entries[0].next_run - one.now == timedelta(hours=1)
