"""A deploy changes the scheduler's holidays, after entries have been planned by the old ones."""

from datetime import date, datetime, timedelta

import pytest
from watching import eventually, nothing

from chainsched import Holidays, Job, Scheduler
from chainsched.engine.cluster import heartbeat
from chainsched.testing import simulate

SUNDAY = datetime(2027, 2, 28)
TUESDAYS = "0 3 * * tue"


def application(holidays=None, job="job"):
    (scheduler := Scheduler(holidays=holidays)).register(Job(nothing, name=job))
    return scheduler


def next_day(sim):
    return sim.scheduler.get("weekly").next_run.day


def days_run(sim):
    assert {run.outcome for run in sim.runs} == {"succeeded"}
    return [run.due.day for run in sim.runs]


@pytest.mark.parametrize(
    ("rule", "days"), [("suppress", [2, 16]), ("next", [2, 10, 16]), ("previous", [2, 8, 16])]
)
def test_a_stored_entry_follows_a_holiday_that_came_after_it(open_store, rule, days):
    with simulate(application(), SUNDAY, store=open_store()) as sim:
        sim.scheduler.schedule(TUESDAYS, "job", id="weekly")
        sim.advance_to(deployed := datetime(2027, 3, 5))
    closed = Holidays("2027-03-09", when_holiday=rule)
    with simulate(application(closed), deployed, store=open_store()) as sim:
        assert next_day(sim) == days[1]
        sim.advance_to(datetime(2027, 3, 17))
        assert days_run(sim) == days
        assert all(run.started == run.due for run in sim.runs)


@pytest.mark.parametrize("others", [None, Holidays("2027-12-25")], ids=["all", "one"])
def test_a_stored_entry_runs_on_a_day_that_is_a_holiday_no_longer(open_store, others):
    with simulate(application(Holidays("2027-03-02")), SUNDAY, store=open_store()) as sim:
        sim.scheduler.schedule(TUESDAYS, "job", id="weekly")
        assert next_day(sim) == 9
    with simulate(application(others), SUNDAY, store=open_store()) as sim:
        sim.advance(days=10)
        assert days_run(sim) == [2, 9]


@pytest.mark.parametrize("task", ["job", nothing], ids=["stored", "declared"])
def test_a_run_that_a_new_holiday_moves_into_the_past_is_late_and_not_lost(open_store, task):
    def deploy(holidays, start):
        scheduler = application(holidays, job="job" if task == "job" else "other")
        if task is nothing:
            scheduler.schedule(TUESDAYS, lambda: None, id="weekly")
        return simulate(scheduler, start, store=open_store())

    with deploy(None, SUNDAY) as sim:
        if task == "job":
            sim.scheduler.schedule(TUESDAYS, task, id="weekly")
        sim.advance_to(monday_noon := datetime(2027, 3, 1, 12))
    for _ in range(2):
        with deploy(Holidays("2027-03-02", when_holiday="previous"), monday_noon) as sim:
            sim.advance(0)
            assert (days_run(sim), next_day(sim)) == ([1], 9)
            assert "planned without the holiday" in sim.scheduler.explain("weekly", sim.runs[0].due)


@pytest.mark.parametrize(("rule", "days"), [("suppress", [9]), ("previous", [1, 9])])
def test_an_entry_from_a_process_without_the_holidays_keeps_to_them(open_store, rule, days):
    closed = Holidays("2027-03-02", when_holiday=rule)
    with simulate(application(closed), SUNDAY, store=open_store()) as sim:
        with simulate(application(), SUNDAY, store=open_store()) as other:
            other.scheduler.schedule(TUESDAYS, "job", id="weekly")
        sim.advance(days=10)
        assert days_run(sim) == days


def test_the_old_holidays_hold_until_the_last_old_member_has_left(open_store, monkeypatch):
    monkeypatch.setattr(heartbeat, "CHECK_EVERY", 0)
    closed = date.today() + timedelta(days=3)
    old, new = (Scheduler(store=open_store(lease=1), holidays=it) for it in ([closed], None))
    for scheduler in (old, new):
        scheduler.register(Job(nothing, name="job"))
    with old:
        old.schedule(f"0 3 {closed.day} * *", "job", id="monthly")
        new.start()
        planned = new.get("monthly").next_run.date()
    with new:
        assert planned > closed
        eventually(lambda: new.get("monthly").next_run.date() == closed)


def test_another_application_on_the_store_leaves_the_entries_alone(open_store):
    with simulate(application(), SUNDAY, store=open_store()) as sim:
        sim.scheduler.schedule(TUESDAYS, "job", id="weekly")
    other = application(Holidays("2027-03-02"), job="other")
    with simulate(other, SUNDAY, store=open_store()) as sim:
        assert next_day(sim) == 2


def test_a_calendar_that_fails_holds_up_only_its_own_entries(open_store):
    class Flaky:
        is_down = True

        def __contains__(self, day):
            if self.is_down:
                raise ConnectionError("the calendar is down")
            return day == date(2027, 3, 2)

    with simulate(application(), SUNDAY, store=open_store()) as sim:
        sim.scheduler.schedule(TUESDAYS, "job", id="weekly")
        sim.scheduler.schedule(datetime(2027, 3, 2, 3, 30), "job", id="once")
    with simulate(application(calendar := Flaky()), SUNDAY, store=open_store()) as sim:
        sim.advance_to(datetime(2027, 3, 2, 4))
        assert [run.entry for run in sim.runs] == ["once"]
        assert "the calendar is down" in str(sim.scheduler.health().problems)
        calendar.is_down = False
        sim.advance(days=8)
        assert days_run(sim) == [2, 9]
