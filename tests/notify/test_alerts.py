import threading
from datetime import datetime, timedelta
from queue import Queue

import pytest
from watching import eventually

from chainsched import (
    Every,
    Holidays,
    Job,
    JobChain,
    ManualService,
    RunTime,
    Scheduler,
    SchedulerListener,
    Skip,
    ThreadPoolService,
)
from chainsched.notify import Mailer, MailRule, MailServer, alert_if_late, alert_if_slow, late_alert

HOUR = timedelta(hours=1)


def alerts(sim):
    failed = (run for run in sim.runs if "Overdue" in (run.reason or ""))
    return [f"{run.due:%a %H:%M}" for run in failed]


def test_only_the_night_that_failed_raises_an_alert(sim):
    def backup(context):
        assert context.due.weekday() != 2

    sim.scheduler.schedule("30 2 * * mon-fri", backup, id="backup")
    alert_if_late(sim.scheduler, "backup", by="0 6 * * *")
    sim.advance(days=8)
    assert alerts(sim) == ["Wed 06:00"]


def test_yesterdays_repair_does_not_cover_for_today(memory_sim):
    scheduler = memory_sim.scheduler
    scheduler.schedule("30 2 * * *", lambda: None, id="backup")
    scheduler.pause("backup")
    alert_if_late(scheduler, "backup", by="0 6 * * *")
    memory_sim.advance(hours=9)
    scheduler.run_now("backup").join()
    memory_sim.advance(days=1)
    assert alerts(memory_sim) == ["Mon 06:00", "Tue 06:00"]
    assert "The entry is paused" in scheduler.history.list("late:backup")[0].reason


def test_within_asks_for_a_recent_success_whether_due_or_not(memory_sim):
    memory_sim.scheduler.schedule("30 2 * * mon", lambda: None, id="backup")
    alert_if_late(memory_sim.scheduler, "backup", by="0 6 * * *", within=48 * HOUR)
    memory_sim.advance(days=3)
    assert alerts(memory_sim) == ["Wed 06:00"]


def test_each_slow_run_raises_one_alert(sim):
    def backup(context):
        context.sleep(5 * HOUR if context.due.hour < 12 else HOUR / 2)

    sim.scheduler.schedule("0 1,7,13 * * *", backup, id="backup")
    alert_if_slow(sim.scheduler, "backup", after=2 * HOUR)
    sim.advance(hours=16)
    assert alerts(sim) == ["Mon 03:00", "Mon 09:00"]


def test_a_slow_alert_is_on_time_and_leaves_few_rows(sim):
    def backup(context):
        context.sleep(timedelta(minutes=59 if context.due.hour == 7 else 61))

    sim.scheduler.schedule("17 1,7 * * *", backup, id="backup")
    check = alert_if_slow(sim.scheduler, "backup", after=HOUR)
    sim.advance(hours=12, minutes=41)
    sim.scheduler.run_now("backup")
    sim.advance(hours=11)
    assert alerts(sim) == ["Mon 02:17", "Mon 13:41"]
    assert len(sim.scheduler.history.list(check)) <= 24 + 3


def test_an_alert_is_mailed_under_the_rule_of_what_it_watches(memory_sim):
    scheduler, mailer = memory_sim.scheduler, Mailer(MailServer("mail.invalid"))
    mailer.set_rules({"backup": MailRule("storage@example.com")})
    scheduler.add_listener(mailer)
    scheduler.schedule(
        "0 1 * * *", Job(lambda context: context.sleep(9 * HOUR), name="backup"), id="b"
    )
    alert_if_late(scheduler, "b", by="0 6 * * *")
    memory_sim.advance(hours=7)
    assert [(m["To"], m["Subject"]) for m in mailer.simulated] == [
        ("storage@example.com", "[chainsched] b is late")
    ]


def test_one_of_two_busy_members_raises_the_alert(open_store):
    raised, release = Queue(), threading.Event()

    class Hear(SchedulerListener):
        def task_failed(self, executor, error):
            raised.put(error)

    members = [Scheduler(store=open_store(), service=ThreadPoolService(1)) for _ in range(2)]
    for member in members:
        member.add_listener(Hear())
        member.schedule("0 0 1 1 *", lambda: None, id="yearly")
        alert_if_late(member, "yearly", by="0 0 2 1 *", within=1)
    with members[0], members[1]:
        runs = [member.launch(release.wait) for member in members]
        eventually(lambda: all(run.started for run in runs))
        members[0].reschedule("late:yearly", datetime.now().astimezone())
        try:
            assert raised.get(timeout=20).entry == "yearly"
        finally:
            release.set()
    assert raised.empty()


def fail():
    raise ValueError("no rows")


def succeed(): ...


def watch(sim, trigger, task, by="0 6 * * *", **options):
    sim.scheduler.schedule(trigger, task, id="backup", **options)
    return alert_if_late(sim.scheduler, "backup", by=by)


@pytest.fixture(params=["suppress", "next", "previous"])
def easter(request, simulation):
    """From noon on the Thursday before four days off."""
    closed = Holidays("2027-03-26", "2027-03-29", weekdays="sat sun", when_holiday=request.param)
    scheduler = Scheduler(timezone="Europe/Berlin", holidays=closed)
    return simulation(scheduler, datetime(2027, 3, 25, 12))


@pytest.mark.parametrize("by", ["0 6 * * *", RunTime("06:00")])
def test_holidays_do_not_hold_back_a_late_alert(easter, by):
    watch(easter, "0 23 * * *", fail, by)
    easter.advance(days=4, hours=20)
    assert alerts(easter) == ["Fri 06:00"]


def test_holidays_do_not_hold_back_a_slow_alert(easter):
    easter.scheduler.schedule("17 23 * * *", lambda context: context.sleep(9 * HOUR), id="backup")
    alert_if_slow(easter.scheduler, "backup", after=2 * HOUR)
    easter.advance(days=1)
    easter.scheduler.run_now("backup")
    easter.advance(days=1)
    assert alerts(easter) == ["Fri 01:17", "Fri 14:00"]


def test_a_deadline_keeps_the_holidays_that_it_was_given_itself(memory_sim):
    watch(memory_sim, "0 2 * * *", fail, RunTime("06:00", holidays="2027-03-02"))
    memory_sim.advance(days=3)
    assert alerts(memory_sim) == ["Mon 06:00", "Wed 06:00"]


def test_a_deadline_is_read_in_the_schedulers_dialect(simulation):
    sim = simulation(Scheduler(dialect="unix"), datetime(2027, 3, 1))
    watch(sim, "0 2 * * *", fail, "0 6 2 * wed")
    sim.advance(days=4)
    assert alerts(sim) == ["Tue 06:00", "Wed 06:00"]


def test_a_deadline_for_a_collector_must_not_depend_on_the_dialect():
    late_alert("backup", by="0 6 * * sun")
    with pytest.raises(ValueError, match="restricts both day fields"):
        late_alert("backup", by="0 6 2 * wed")


def test_a_deadline_may_have_a_zone_of_its_own(memory_sim):
    memory_sim.scheduler.schedule("0 2 * * *", fail, id="backup", timezone="America/New_York")
    alert_if_late(memory_sim.scheduler, "backup", by="0 6 * * *", timezone="America/New_York")
    memory_sim.advance(days=1)
    assert alerts(memory_sim) == ["Mon 12:00"]


@pytest.mark.parametrize("paused", ["the check", "all"])
def test_a_deadline_that_passes_in_a_pause_is_made_up_for(sim, paused):
    scheduler, check = sim.scheduler, watch(sim, "0 2 * * tue", fail)
    sim.advance(days=1, hours=3)
    scheduler.pause_all() if paused == "all" else scheduler.pause(check)
    sim.advance(days=1)
    scheduler.resume_all() if paused == "all" else scheduler.resume(check)
    sim.advance(days=3)
    assert alerts(sim) == ["Wed 06:00"]


@pytest.mark.parametrize(("night", "raised"), [(succeed, []), (fail, ["Wed 06:00"])])
def test_deadlines_that_pass_in_downtime_are_made_up_for(sim, night, raised):
    watch(sim, "0 2 * * mon", night)
    sim.advance(hours=3)
    sim.jump(days=2, hours=5)
    sim.advance(days=2)
    assert alerts(sim) == raised


@pytest.mark.parametrize("misfire", ["once", "skip"])
def test_a_run_that_downtime_puts_past_its_deadline_is_late(sim, misfire):
    watch(sim, "0 2 * * *", succeed, misfire=misfire)
    sim.jump(hours=7)
    sim.advance(days=1)
    assert alerts(sim) == ["Mon 06:00"]


def test_the_first_check_knows_of_a_failure_before_the_weekend(sim):
    sim.advance(days=4, hours=12)
    watch(sim, "0 23 * * fri", fail, "0 6 * * mon-fri")
    sim.advance(days=5)
    assert alerts(sim) == ["Mon 06:00"]


def test_an_entry_is_not_late_for_a_time_before_it_existed(sim):
    watch(sim, "0 23 * * *", succeed)
    sim.advance(days=2)
    assert alerts(sim) == []


@pytest.mark.parametrize(
    "task", [fail, Job(succeed, window="09:00-10:00")], ids=["failed", "waits"]
)
def test_a_reschedule_does_not_hide_the_run_before_it(sim, task):
    watch(sim, "0 2 * * *", task)
    sim.advance(hours=3)
    sim.scheduler.reschedule("backup", "0 9 * * sat")
    sim.advance(days=2)
    assert alerts(sim) == ["Mon 06:00"]


@pytest.mark.parametrize("before", ["0 1 * * *", "0 1 * * sun"])
def test_a_reschedule_does_not_make_an_entry_due_in_the_past(sim, before):
    watch(sim, before, succeed)
    sim.advance(hours=3)
    sim.scheduler.reschedule("backup", "0 2 * * *")
    sim.advance(days=2)
    assert alerts(sim) == []


def test_a_run_that_is_due_at_a_deadline_has_until_the_next(memory_sim):
    watch(memory_sim, "0 6 * * mon", fail)
    memory_sim.advance(days=3)
    assert alerts(memory_sim) == ["Tue 06:00"]


def test_the_recovery_of_an_older_run_does_not_hide_a_newer_success(sim):
    def backup(context):
        context.sleep(27 * HOUR if context.due.day == 1 else 0)

    watch(sim, "0 2 * * *", backup, overlap="allow")
    sim.advance(days=2)
    assert alerts(sim) == ["Mon 06:00"]


def test_a_repair_by_hand_does_not_cover_for_a_run_that_hangs(memory_sim):
    def backup(context):
        context.sleep(4 * HOUR)

    watch(memory_sim, "0 5 * * tue", backup)
    memory_sim.advance(hours=9)
    memory_sim.scheduler.run_now("backup")
    memory_sim.advance(days=1)
    assert alerts(memory_sim) == ["Tue 06:00"]


def finds_no_work():
    raise Skip


@pytest.mark.parametrize(
    ("later", "raised"),
    [
        (lambda context: fail(), ["Mon 06:00"]),
        (lambda context: context.sleep(9 * HOUR), ["Mon 06:00"]),
        (lambda context: context.scheduler.pause("backup"), ["Mon 06:00"]),
        (lambda context: finds_no_work(), []),
    ],
    ids=["fails", "hangs", "is paused", "skips"],
)
def test_an_early_success_does_not_cover_for_the_rest_of_the_night(memory_sim, later, raised):
    watch(memory_sim, "0 * * * *", lambda context: context.due.hour == 1 or later(context))
    memory_sim.advance(hours=7)
    assert alerts(memory_sim) == raised


@pytest.mark.parametrize(("every", "takes"), [(60, 150), (295, 200), (1700, 1500)])
def test_an_entry_that_runs_often_may_be_at_work_at_a_deadline(memory_sim, every, takes):
    watch(memory_sim, Every(every), lambda context: context.sleep(takes), "0 * * * *")
    memory_sim.advance(days=1)
    assert alerts(memory_sim) == []


def test_each_night_that_an_order_is_held_up_raises_an_alert(memory_sim):
    watch(memory_sim, "0 2 * * *", JobChain.of("etl", succeed), overlap="allow")
    memory_sim.scheduler.set_node("etl", "succeed", "stop")
    memory_sim.advance(days=7)
    assert len(alerts(memory_sim)) == 7


@pytest.mark.parametrize(("task", "raised"), [(succeed, []), (fail, ["Mon 06:00"])])
def test_a_one_off_is_watched_although_it_leaves(memory_sim, task, raised):
    watch(memory_sim, datetime(2027, 3, 1, 2), task, datetime(2027, 3, 1, 6))
    memory_sim.advance(days=2)
    assert alerts(memory_sim) == raised
    assert "KeyError" not in repr(memory_sim.runs)


def test_an_entry_that_is_gone_is_late(memory_sim):
    watch(memory_sim, "0 2 * * *", succeed)
    memory_sim.scheduler.deschedule("backup")
    memory_sim.advance(days=1)
    assert alerts(memory_sim) == ["Mon 06:00"]


def test_a_run_that_gets_slow_in_a_pause_is_told_of_afterwards(memory_sim):
    scheduler = memory_sim.scheduler
    scheduler.schedule("30 1 * * *", lambda context: context.sleep(9 * HOUR), id="backup")
    alert_if_slow(scheduler, "backup", after=HOUR)
    memory_sim.advance(hours=2, minutes=10)
    scheduler.pause_all()
    memory_sim.advance(hours=1)
    scheduler.resume_all()
    memory_sim.advance(hours=12)
    assert alerts(memory_sim) == ["Mon 03:30"]


def test_a_slow_run_that_holds_the_only_thread_is_told_of_afterwards(simulation):
    sim = simulation(Scheduler(service=ManualService()), datetime(2027, 3, 1))
    sim.scheduler.schedule("30 1 * * *", lambda context: context.sleep(3 * HOUR), id="backup")
    alert_if_slow(sim.scheduler, "backup", after=HOUR)
    sim.advance(hours=12)
    assert len(alerts(sim)) == 1


def test_a_slow_run_is_told_of_once_although_it_was_slow_to_begin(memory_sim):
    def is_ready(context):
        context.sleep(5)
        return True

    job = Job(lambda context: context.sleep(1.5 * HOUR), condition=is_ready)
    memory_sim.scheduler.schedule("30 1 * * *", job, id="backup")
    alert_if_slow(memory_sim.scheduler, "backup", after=HOUR)
    memory_sim.advance(hours=12)
    assert alerts(memory_sim) == ["Mon 02:30"]


@pytest.mark.parametrize(("retried_at", "raised"), [(5, []), (7, ["Mon 06:00"])])
def test_an_order_that_is_retried_in_time_raises_no_alert(sim, retried_at, raised):
    def load(context):
        assert context.now.hour != 2

    watch(sim, "0 2 * * mon", JobChain.of("etl", load))
    sim.advance(hours=retried_at)
    [order] = sim.scheduler.orders.list("etl")
    order.retry()
    sim.advance(days=2)
    assert alerts(sim) == raised


@pytest.mark.parametrize(("fails_on", "raised"), [({1}, ["Mon"]), ({1, 2}, ["Mon", "Tue"])])
def test_retrying_yesterdays_order_says_nothing_of_today(sim, fails_on, raised):
    def load(context):
        assert context.now.hour != 2 or context.now.day not in fails_on

    watch(sim, "0 2 * * *", JobChain.of("etl", load))
    sim.advance(days=1, hours=4)
    min(sim.scheduler.orders.list("etl"), key=lambda order: order.added).retry()
    sim.advance(days=2)
    assert alerts(sim) == [f"{day} 06:00" for day in raised]
