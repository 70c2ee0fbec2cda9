import threading
from datetime import datetime, timedelta
from queue import Queue

from chainsched import Job, Scheduler, SchedulerListener, ThreadPoolService
from chainsched.notify import Mailer, MailRule, MailServer, alert_if_late, alert_if_slow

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
        for member in members:
            member.launch(release.wait)
        members[0].reschedule("late:yearly", datetime.now().astimezone())
        try:
            assert raised.get(timeout=20).entry == "yearly"
        finally:
            release.set()
    assert raised.empty()
