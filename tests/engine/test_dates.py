from datetime import UTC, date, datetime, timedelta

import pytest
from programs import line

from chainsched import (
    Fork,
    Holidays,
    Job,
    JobChain,
    MemoryStore,
    MemoryTaskCollector,
    Node,
    Period,
    ProcessTask,
    Retry,
    RunTime,
    Scheduler,
    Start,
    Wait,
)
from chainsched.model import backfills
from chainsched.testing import simulate

FEBRUARY = {"since": date(2027, 2, 1), "until": date(2027, 3, 1)}
WEEK = {"since": date(2027, 2, 22), "until": date(2027, 3, 1)}


class Days(list):
    """A task that notes the day that it is for, and fails on the `bad` ones."""

    takes, bad = 0, ()

    def note(self, context):
        self.append(context.date.day)
        context.sleep(self.takes)
        assert context.date.day not in self.bad


def test_steps_branches_retries_and_follow_ups_keep_the_day(sim):
    days, outcomes = Days(), iter([0, 1])
    days.takes = 86400
    follower = Job(days.note, name="follower")
    flaky = Job(
        lambda: 1 / next(outcomes),
        name="flaky",
        retry=Retry(attempts=2, delay=86400),
        on_exit={"success": [Start(follower), Start(JobChain.of("next", follower), id="n")]},
    )
    chain = JobChain.of("c", Fork("f", [follower]), flaky, follower)
    sim.scheduler.schedule("30 23 1 3 *", chain, timezone="America/New_York")
    sim.advance(days=10)

    assert days == [1, 1, 1, 1]


@pytest.mark.parametrize("trigger", ["0 22 * * tue", RunTime(Period(at="22:00"), weekdays="tue")])
@pytest.mark.parametrize(("rule", "runs_on"), [("next", 3), ("previous", 1)])
def test_a_time_that_a_holiday_moves_is_still_for_its_own_day(simulation, trigger, rule, runs_on):
    days, holidays = Days(), Holidays(date(2027, 3, 2), when_holiday=rule)
    sim = simulation(Scheduler(holidays=holidays), datetime(2027, 3, 1))
    sim.scheduler.schedule(trigger, days.note, id="e")
    sim.advance(days=4)
    sim.scheduler.run_now("e", due=date(2027, 3, 2)).result()

    assert (days, [run.due.day for run in sim.runs]) == ([2, 2], [runs_on] * 2)
    [due] = sim.scheduler.backfill("e", since=date(2027, 3, 2), until=date(2027, 3, 3), rerun=True)
    assert due.day == runs_on


def test_an_order_is_for_the_day_that_it_is_given(sim):
    days = Days()
    chain = JobChain.of("c", Fork("f", [days.note]))
    order = sim.scheduler.orders.add(chain, date=date(2026, 12, 24)).wait()

    assert (order.date, days) == (date(2026, 12, 24), [24])
    with pytest.raises(ValueError, match="is no date"):
        sim.scheduler.orders.add(chain, date="24.12.2026")


def test_a_run_that_is_run_again_keeps_its_day(sim):
    days = Days()
    days.bad = [1]
    sim.scheduler.register(Job(days.note, name="j"))
    run = sim.scheduler.launch("j")
    sim.advance(days=3)
    sim.scheduler.executor(run.id).run_again().join()

    assert days == [1, 1]


def test_a_program_learns_its_day_its_due_time_and_its_key():
    task = ProcessTask(line("show SCHEDULER_DATE SCHEDULER_DUE SCHEDULER_KEY"))
    with Scheduler(timezone="Europe/Berlin") as scheduler:
        scheduler.schedule("0 22 1 1 *", task, id="e")
        (run := scheduler.run_now("e", due=date(2020, 1, 1))).result()

    assert run.log() == f"2020-01-01 2020-01-01T22:00:00+01:00 e/{run.id}\n"


@pytest.mark.parametrize(
    ("due", "message"),
    [
        (date(2027, 2, 27), "has no time for 2027-02-27"),
        (date(2027, 2, 26), "has several times for 2027-02-26"),
        (datetime(2027, 3, 2), "is yet to come"),
    ],
)
def test_a_run_for_a_day_needs_one_past_time(memory_sim, due, message):
    memory_sim.scheduler.schedule("0 8,20 * * mon-fri", print, id="e")
    with pytest.raises(ValueError, match=message):
        memory_sim.scheduler.run_now("e", due=due)


def test_an_entrys_orders_are_named_for_their_day_and_none_runs_twice_by_itself(sim):
    days, scheduler = Days(), sim.scheduler
    chain = JobChain.of("report", days.note)
    scheduler.schedule("0 22 * * *", chain, id="e", order={"id": "report-{date}"})
    scheduler.orders.add(chain, id="report-2027-03-02", date="2027-03-02")
    sim.advance(days=2)
    assert days == [2, 1]
    assert 'order "report-2027-03-02" has succeeded already' in scheduler.explain("e")

    scheduler.run_now("e", due=date(2027, 3, 1)).result()
    assert days == [2, 1, 1]
    assert scheduler.orders.get(chain, "report-2027-03-01").ended == sim.now
    with pytest.raises(ValueError, match="would be the same each time"):
        scheduler.schedule("@daily", chain, id="f", order={"id": "report"})
    with pytest.raises(ValueError, match=r"has \{region\}, which is unknown"):
        scheduler.schedule("@daily", chain, id="f", order={"id": "{region}-{date}"})


@pytest.mark.parametrize("overlap", ["skip", "allow", "replace"])
@pytest.mark.parametrize("is_chain", [False, True])
def test_a_backfill_runs_in_order_and_costs_no_regular_time_its_run(sim, overlap, is_chain):
    days, scheduler = Days(), sim.scheduler
    days.takes, days.bad = 5 * 3600, [23]
    task = JobChain.of("c", days.note) if is_chain else days.note
    scheduler.schedule("0 12 * * mon-fri", task, id="e", overlap=overlap)

    assert [due.day for due in scheduler.backfill("e", **WEEK)] == [22, 23, 24, 25, 26]
    sim.advance(hours=6)
    assert days == [22, 23]
    assert "A backfill has 3 more to run, from 2027-02-24" in scheduler.explain("e")
    assert [due.day for due in scheduler.history.unfinished("e")] == [23, 24, 25, 26]
    sim.advance(hours=29)
    assert days == [22, 23, 24, 1, 25, 26]
    assert [due.day for due in scheduler.backfill("e", **WEEK, dry_run=True)] == [23]
    assert len(scheduler.backfill("e", **WEEK, rerun=True, dry_run=True)) == 5
    sim.advance(minutes=1)
    assert len(days) == 6


def test_a_backfill_that_is_asked_for_twice_runs_each_time_once(sim):
    days, scheduler = Days(), sim.scheduler
    days.takes = 10
    scheduler.schedule("0 12 * * mon-fri", days.note, id="e")
    scheduler.backfill("e", **WEEK)
    sim.advance(15)
    scheduler.backfill("e", **WEEK)
    sim.advance(100)
    assert days == [22, 23, 24, 25, 26]

    scheduler.backfill("e", **WEEK, rerun=True)
    sim.advance(15)
    assert scheduler.cancel_backfill("e") == 3
    sim.advance(100)
    assert days[5:] == [22, 23]


def test_a_backfill_offers_the_times_that_were_skipped_behind_a_suspended_order(sim):
    days, scheduler = Days(), sim.scheduler
    days.bad = [2]
    chain = JobChain("c", [Node("n", days.note, on_error="suspend")])
    scheduler.schedule("0 22 * * *", chain, id="e", order={"id": "r-{date}"})
    sim.advance(days=4)
    days.bad = []

    times = scheduler.backfill("e", since=date(2027, 3, 1), until=date(2027, 4, 1))
    assert [due.day for due in times] == [3, 4]
    scheduler.orders.get("c", "r-2027-03-02").resume()
    sim.advance(1)
    assert days == [1, 2, 2, 3, 4]


def test_a_backfill_survives_a_restart(open_store):
    days = Days()
    days.takes = 10
    for seconds in (25, 1000):
        scheduler = Scheduler(timezone=UTC)
        scheduler.schedule("0 12 * * mon-fri", days.note, id="e")
        with simulate(scheduler, datetime(2027, 3, 1, 0, len(days)), store=open_store()) as sim:
            if not days:
                scheduler.backfill("e", **WEEK)
            sim.advance(seconds)

    assert days == [22, 23, 24, 24, 25, 26]  # the stop has cut one off


def test_a_backfill_past_its_size_is_refused_with_its_count(memory_sim):
    memory_sim.scheduler.schedule("* * * * *", print, id="e")
    with pytest.raises(ValueError, match="would have 40,320 times, and the limit is 10,000"):
        memory_sim.scheduler.backfill("e", **FEBRUARY)


def test_a_backfill_does_not_guess_about_times_that_history_has_dropped(simulation):
    store = MemoryStore(keep_runs=5)
    sim = simulation(Scheduler(timezone=UTC), datetime(2027, 2, 1), store=store)
    sim.scheduler.schedule("0 12 * * *", dict, id="e")
    sim.advance(days=28)

    with pytest.raises(ValueError, match="older than its history"):
        sim.scheduler.backfill("e", **FEBRUARY)
    assert sim.scheduler.backfill("e", **WEEK) == []
    assert len(sim.scheduler.backfill("e", **FEBRUARY, rerun=True)) == 28


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize(
    ("catch_up", "misfire", "hours"),
    [(False, "all", []), (True, "all", [1, 2, 3]), (True, "once", [3]), (True, "skip", [])],
)
def test_a_maintenance_window_ends_by_itself(sim, is_stored, catch_up, misfire, hours):
    scheduler = sim.scheduler
    scheduler.register(dict)
    scheduler.schedule("0 * * * *", "dict" if is_stored else list, id="e", misfire=misfire)
    scheduler.pause_all(end := sim.now + timedelta(hours=3.5), catch_up)
    sim.advance(hours=3)
    assert scheduler.health().paused_until == end
    assert "paused, until 2027-03-01 03:30:00+01:00" in scheduler.explain("e")
    sim.advance(hours=1)

    started = [(run.due.hour, run.started) for run in sim.runs if run.started]
    assert started == [*((hour, end) for hour in hours), (4, sim.now)]
    assert all("paused" in run.reason for run in sim.runs if not run.started)
    assert not scheduler.health().is_paused


def test_times_are_caught_up_when_a_window_is_ended_by_hand(sim):
    sim.scheduler.schedule("0 * * * *", dict, id="e", misfire="all")
    sim.scheduler.pause_all(catch_up=True)
    sim.advance(hours=2.5)
    sim.scheduler.resume_all()
    sim.advance(0)

    assert [(run.due.hour, run.outcome) for run in sim.runs] == [(1, "succeeded"), (2, "succeeded")]
    with pytest.raises(ValueError, match="has passed"):
        sim.scheduler.pause_all(sim.now)


def test_the_times_of_a_window_are_skipped_also_if_no_process_saw_them(sim):
    sim.scheduler.schedule("0 * * * *", dict, id="e", misfire="all")
    sim.scheduler.pause_all(sim.now + timedelta(hours=2.5))
    sim.jump(hours=3.5)

    assert [run.outcome for run in sim.runs] == ["skipped", "skipped", "succeeded"]


def test_a_run_that_replaces_another_takes_its_orders_id(sim):
    days = Days()
    days.takes = 100
    chain = JobChain.of("c", days.note)
    sim.scheduler.schedule("0 22 * * *", chain, id="e", order={"id": "r-{date}"}, overlap="replace")
    for _ in range(2):
        run = sim.scheduler.run_now("e")
        sim.advance(10)

    assert (run.join(), run.status, days) == (True, "succeeded", [1, 1])


def test_a_backfill_leaves_out_a_time_that_an_operator_has_started_since(sim):
    days = Days()
    days.takes = 10
    sim.scheduler.schedule("0 12 * * mon-fri", days.note, id="e")
    sim.scheduler.backfill("e", **WEEK)
    sim.scheduler.run_now("e", due=date(2027, 2, 23))
    sim.advance(100)

    assert days == [22, 23, 24, 25, 26]


def test_a_process_that_lacks_the_holidays_does_not_guess_the_days(open_store):
    member = Scheduler(store=open_store(), holidays=Holidays(date(2020, 2, 4)))
    member.schedule(RunTime(Period(at="22:00"), business_days=4), dict, id="e")
    with member:
        pass
    with pytest.raises(ValueError, match="holidays, which this process lacks"):
        Scheduler(store=open_store()).backfill("e", since=date(2020, 2, 1), until=date(2020, 3, 1))


def test_a_backfill_knows_that_history_may_have_dropped_an_earlier_backfill(simulation):
    store = MemoryStore(keep_runs=5)
    sim = simulation(Scheduler(timezone=UTC), datetime(2027, 3, 1), store=store)
    sim.scheduler.schedule("0 12 * * *", dict, id="e")
    sim.scheduler.backfill("e", **FEBRUARY)
    sim.advance(days=20)

    with pytest.raises(ValueError, match="older than its history"):
        sim.scheduler.backfill("e", **FEBRUARY)


def test_a_backfill_offers_a_day_whose_rerun_has_failed(sim):
    days = Days()
    sim.scheduler.schedule("0 12 * * mon-fri", days.note, id="e")
    sim.scheduler.backfill("e", **WEEK)
    sim.advance(1)
    days.bad = [23]
    sim.scheduler.run_now("e", due=date(2027, 2, 23)).join()

    assert "and failed" in sim.scheduler.explain("e", at=datetime(2027, 2, 23))
    assert [due.day for due in sim.scheduler.backfill("e", **WEEK)] == [23]
    sim.advance(1)
    assert days[5:] == [23, 23]


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_an_order_waits_for_the_rerun_of_the_one_that_it_needs(sim, is_cancelled):
    days, scheduler = Days(), sim.scheduler
    ledger = JobChain.of("ledger", days.note)
    scheduler.schedule("0 12 * * mon-fri", ledger, id="e", order={"id": "l-{date}"})
    scheduler.backfill("e", **WEEK)
    sim.advance(1)
    days.takes = 10
    scheduler.backfill("e", **WEEK, rerun=True)
    order = scheduler.orders.add(JobChain.of("c", Wait("w", orders=[(ledger, "l-2027-02-26")])))
    sim.advance(15)
    assert "which a backfill is to run again" in order.explain()
    if is_cancelled:
        scheduler.cancel_backfill("e")

    assert order.wait().ended.second == (16 if is_cancelled else 51)


def test_a_backfill_goes_on_when_its_row_returns(sim):
    days, rows = Days(), MemoryTaskCollector()
    days.takes = 10
    sim.scheduler.add_collector(rows)
    rows.add("0 12 * * mon-fri", days.note, id="e")
    sim.advance(0)
    sim.scheduler.backfill("e", **WEEK)
    sim.advance(5)
    rows.remove("e")
    sim.advance(100)
    assert days == [22]
    rows.add("0 12 * * mon-fri", days.note, id="e")
    sim.advance(100)
    assert days == [22, 23, 24, 25, 26]


def test_an_extra_run_costs_the_day_no_regular_one(sim):
    days = Days()
    sim.scheduler.schedule(
        "0 22 * * *", JobChain.of("c", days.note), id="e", order={"id": "{date}"}
    )
    sim.scheduler.run_now("e")
    sim.advance(days=1)

    assert days == [1, 1]


def test_a_time_that_is_queued_again_while_it_runs_is_not_doubled(sim):
    days, scheduler = Days(), sim.scheduler
    days.takes = 10
    scheduler.schedule("0 12 * * mon-fri", days.note, id="e")
    first, *_ = scheduler.backfill("e", **WEEK)
    sim.advance(5)
    scheduler._engine.transactions.write(backfills.add, "e", [first.timestamp()], False)
    sim.advance(100)

    assert days == [22, 23, 24, 25, 26]
