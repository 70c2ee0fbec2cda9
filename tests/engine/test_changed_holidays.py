"""A deploy changes the scheduler's holidays, after entries have been planned by the old ones."""

import random
from datetime import UTC, date, datetime, timedelta
from functools import partial

import pytest
from watching import eventually, nothing

from chainsched import Holidays, Job, Scheduler, SchedulingPattern, SQLiteStore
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
            assert "planned by other holidays" in sim.scheduler.explain("weekly", sim.runs[0].due)


@pytest.mark.parametrize(("rule", "days"), [("suppress", [9]), ("previous", [1, 9])])
def test_an_entry_from_a_process_without_the_holidays_keeps_to_them(open_store, rule, days):
    closed = Holidays("2027-03-02", when_holiday=rule)
    with simulate(application(closed), SUNDAY, store=open_store()) as sim:
        with simulate(application(), SUNDAY, store=open_store()) as other:
            other.scheduler.schedule(TUESDAYS, "job", id="weekly")
        sim.advance(days=10)
        assert days_run(sim) == days


def tuesday(rule):
    return Holidays("2027-03-02", when_holiday=rule)


def deploy(store, holidays, start, kind, times=TUESDAYS):
    scheduler = application(holidays if kind != "own holidays" else None)
    if kind == "own holidays" and holidays is not None:
        times = SchedulingPattern(times).with_holidays(holidays)
    if kind != "stored":
        scheduler.schedule(times, lambda: None, id="weekly", misfire="all")
    elif start == SUNDAY:
        with simulate(application(holidays), start, store=store()) as sim:
            sim.scheduler.schedule(times, "job", id="weekly", misfire="all")
    return simulate(scheduler, start, store=store())


KINDS = pytest.mark.parametrize("kind", ["stored", "declared", "own holidays"])


@KINDS
@pytest.mark.parametrize(
    ("old", "day", "new", "days"),
    [
        (None, 2, tuesday("next"), [2, 9]),
        (tuesday("previous"), 1, None, [1, 9]),
        (tuesday("previous"), 1, tuesday("next"), [1, 9]),
        (tuesday("next"), 2, None, [2, 9]),
        (tuesday("next"), 2, Holidays("2027-12-25", when_holiday="next"), [2, 9]),
        (tuesday("next"), 2, tuesday("previous"), [1, 9]),
        (tuesday("suppress"), 2, None, [9]),
        (tuesday("suppress"), 3, tuesday("previous"), [9]),
    ],
)
def test_a_time_runs_once_whichever_way_the_holidays_change(open_store, kind, old, day, new, days):
    with deploy(open_store, old, SUNDAY, kind) as sim:
        sim.advance_to(noon := datetime(2027, 3, day, 12))
    for start in (noon, noon + timedelta(hours=1)):
        with deploy(open_store, new, start, kind) as sim:
            sim.advance(0)
    with deploy(open_store, new, start, kind) as sim:
        sim.advance_to(datetime(2027, 3, 10))
        assert days_run(sim) == days


@KINDS
@pytest.mark.parametrize("seed", range(12))
def test_no_time_is_lost_or_doubled_by_any_run_of_deploys(tmp_path, kind, seed):
    chance, now = random.Random(seed), SUNDAY
    store = partial(SQLiteStore, tmp_path / "jobs.db")
    while now < datetime(2027, 3, 20):
        days = [date(2027, 3, 7 * week + chance.randint(1, 3)) for week in [0, 1, 2] * 2]
        rule = chance.choice(["previous", "next", None])
        holidays = rule and Holidays(days, when_holiday=rule)
        with deploy(store, holidays, now, kind, "0 3,15 * * tue") as sim:
            sim.advance_to(now := now + timedelta(hours=chance.randint(1, 40)))
            runs = list(sim.runs)
    assert [(run.due.hour, run.outcome) for run in runs] == [
        (3, "succeeded"),
        (15, "succeeded"),
    ] * 3


@pytest.mark.parametrize("rule", ["previous", "next"])
def test_restarts_under_the_same_holidays_change_no_time(tmp_path, rule):
    weekends = Holidays(weekdays="sat sun", when_holiday=rule)
    times = "0 1 * * sun|0 3 * * sat|0 2,15 * * fri,mon"  # which the moves put out of order
    found = []
    for hours in (240, 1):
        store = partial(SQLiteStore, tmp_path / f"{hours}.db")
        for start in range(0, 240, hours):
            with deploy(store, weekends, SUNDAY + timedelta(hours=start), "declared", times) as sim:
                sim.advance(hours=hours)
                dues = [run.due for run in sim.runs]
        found.append(dues)
    assert len(found[0]) > 7 and found[0] == found[1]


def test_a_time_that_has_run_ahead_says_so(open_store):
    with deploy(open_store, tuesday("previous"), SUNDAY, "declared") as sim:
        sim.advance_to(noon := datetime(2027, 3, 1, 12))
    with deploy(open_store, None, noon, "declared") as sim:
        sim.advance(days=2)
        why = sim.scheduler.explain("weekly", datetime(2027, 3, 2, 3))
    assert "under the holidays of before, that run was due by 2027-03-01 03:00" in why


@KINDS
def test_a_time_that_was_missed_between_two_deploys_runs_once(open_store, kind):
    with deploy(open_store, None, SUNDAY, kind):
        pass
    with deploy(open_store, tuesday("next"), datetime(2027, 3, 2, 12), kind) as sim:
        sim.advance(days=8)
        assert days_run(sim) == [3, 9]


def test_another_zone_does_not_repeat_a_run_that_a_holiday_had_moved(open_store):
    for zone, day in [("UTC", 0), ("America/New_York", 1)]:
        scheduler = Scheduler(holidays=tuesday("previous"), timezone=zone)
        scheduler.schedule(TUESDAYS, lambda: None, id="weekly")
        start = datetime(2027, 2, 28, 12, tzinfo=UTC) + timedelta(day)
        with simulate(scheduler, start, store=open_store()) as sim:
            sim.advance(days=1)
            runs = list(sim.runs)
    assert len(runs) == 1


def test_what_a_member_has_planned_is_undone_when_it_is_rolled_back(open_store):
    with simulate(application(), SUNDAY, store=open_store()) as sim:
        sim.scheduler.schedule(TUESDAYS, "job", id="weekly")
        canary = application(Holidays("2027-03-09"))
        with simulate(canary, datetime(2027, 3, 2, 2, 59), store=open_store()) as other:
            other.advance(120)
            assert next_day(other) == 16
    with simulate(application(), datetime(2027, 3, 3), store=open_store()) as sim:
        assert next_day(sim) == 9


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


class Flaky:
    is_down = True

    def __contains__(self, day):
        if self.is_down:
            raise ConnectionError("the calendar is down")
        return day == date(2027, 3, 2)


def test_a_calendar_that_fails_holds_up_only_its_own_entries(open_store):
    with simulate(application(), SUNDAY, store=open_store()) as sim:
        sim.scheduler.schedule(TUESDAYS, "job", id="weekly")
        sim.scheduler.schedule(datetime(2027, 3, 2, 3, 30), "job", id="once")
    calendar, start = Flaky(), datetime(2027, 3, 2, 2, 50)
    with simulate(application(calendar), start, store=open_store()) as sim:
        sim.advance_to(datetime(2027, 3, 2, 4))
        assert [run.entry for run in sim.runs] == ["once"]
        assert "the calendar is down" in str(sim.scheduler.health().problems)
        calendar.is_down = False
        sim.advance(days=8)
        assert days_run(sim) == [2, 9]
        assert not sim.scheduler.health().problems


def test_a_calendar_that_was_down_at_the_start_is_taken_up_later(open_store, monkeypatch):
    monkeypatch.setattr(heartbeat, "CHECK_EVERY", 0)
    closed = date.today() + timedelta(days=3)
    closed += timedelta(closed == date(2027, 3, 2))
    calendar = Flaky()
    old, new = (Scheduler(store=open_store(lease=1), holidays=it) for it in ([closed], calendar))
    for scheduler in (old, new):
        scheduler.register(Job(nothing, name="job"))
    with old:
        old.schedule(f"0 3 {closed.day} * *", "job", id="monthly")
    with new:
        eventually(lambda: "the calendar is down" in str(new.health().problems))
        calendar.is_down = False
        eventually(lambda: new.get("monthly").next_run.date() == closed)
