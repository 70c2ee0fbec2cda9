"""What `schedule` and `launch` mean on a durable store, in processes that start and that do not."""

import sys
from datetime import UTC, datetime, timedelta
from importlib import import_module

import pytest
from platforms import needs_signals
from watching import WAIT, Recorder, eventually, nothing

from chainsched import Every, Job, PayloadError, Retry, RunError, Scheduler
from chainsched.testing import simulate

DAILY = "0 9 * * *"


def report(tenant=None):
    return tenant


def pair():
    return (1, 2)


@pytest.fixture
def application(open_store):
    def build():
        scheduler = Scheduler(store=open_store(), timezone="UTC")
        scheduler.register(report, pair, nothing)
        return scheduler

    return build


@pytest.fixture
def hours_run(application, open_store):
    """Run a member that has no `schedule` lines for a day, and return the hours of its runs."""

    def run():
        with simulate(application(), store=open_store()) as sim:
            sim.advance(days=1)
            return [run.due.hour for run in sim.runs if run.outcome == "succeeded"]

    return run


@pytest.mark.parametrize("is_started", [False, True])
@pytest.mark.parametrize(("task", "args"), [(report, ["acme"]), (report, []), ("report", [])])
def test_a_web_workers_schedule_takes_effect(application, hours_run, is_started, task, args):
    worker = application()
    if is_started:
        worker.start()
    worker.schedule(DAILY, task, args=args, id="acme")
    worker.reschedule("acme", "0 17 * * *")
    worker.schedule(DAILY, task, args=args, id="acme")
    worker.stop()
    assert hours_run() == [9]


def test_a_line_that_is_taken_out_of_the_code_stops_running(application, hours_run):
    scheduler = application()
    scheduler.schedule(DAILY, report, args=["acme"], id="acme")
    scheduler.start()
    scheduler.stop()
    assert hours_run() == []
    with application() as member:
        assert "It is parked" in member.explain("acme")


def test_a_line_keeps_an_operators_reschedule_across_restarts(application):
    for restart in range(3):
        scheduler = application()
        scheduler.schedule(DAILY, report, args=["acme"], id="acme")
        with scheduler:
            if not restart:
                scheduler.reschedule("acme", "0 17 * * *")
            assert (scheduler.get("acme").next_run.hour, scheduler.get("acme").stored) == (
                17,
                False,
            )


def test_a_process_that_runs_the_lines_and_never_starts_changes_none(application):
    scheduler = application()
    scheduler.schedule(DAILY, report, id="purge")
    with scheduler:
        application().schedule("0 17 * * *", report, id="purge")
        assert (scheduler.get("purge").next_run.hour, scheduler.get("purge").stored) == (9, False)


def test_an_id_that_no_live_member_declares_can_be_stored(application, hours_run):
    scheduler = application()
    scheduler.schedule(DAILY, report, args=["acme"], id="acme")
    scheduler.start()
    scheduler.stop()
    application().schedule(DAILY, report, args=["acme"], id="acme")
    assert hours_run() == [9]


def test_members_that_each_start_an_interval_now_share_the_first_ones(open_store):
    def member():
        scheduler = Scheduler(store=open_store(lease=1))
        scheduler.schedule(Every(300, start=datetime.now()), nothing)
        return scheduler

    with member() as one:
        eventually(one.history.list)
        with member() as other:
            assert other.entries[0].next_run > other.now() and one.health() and other.health()


def test_importing_the_application_does_not_touch_its_store(tmp_path, monkeypatch):
    (tmp_path / "an_application.py").write_text(
        "from chainsched import Scheduler, SQLiteStore\n"
        "scheduler = Scheduler(store=SQLiteStore('jobs.db'))\n"
        "scheduler.register(print)\n"
        "scheduler.schedule('0 9 * * *', print, args=['eu'], id='eu')\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    with simulate(import_module("an_application").scheduler) as sim:
        sim.advance(days=1)
        assert len(sim.runs) == 1
    del sys.modules["an_application"]
    assert not (tmp_path / "jobs.db").exists()


def test_an_entry_that_no_started_process_has_says_so(application):
    with application():
        worker = application()
        worker.schedule(DAILY, lambda: None, id="unregistered")
        assert "only in a started process that schedules it" in worker.explain("unregistered")


def test_a_one_off_older_than_the_history_is_not_run_again(application):
    with application() as scheduler:
        scheduler.schedule(datetime.now(UTC) - timedelta(days=40), report, id="migrate")
        [run] = scheduler.history.list("migrate")
    assert run.outcome == "missed" and "older than the history" in run.reason


def test_the_later_launch_of_a_registered_task_survives_a_restart(application, hours_run):
    with application() as scheduler:
        later = scheduler.now() + timedelta(hours=2)
        scheduler.launch(report, args=["acme"], at=later)
        with pytest.raises(ValueError, match=r"call scheduler.register\(print\)"):
            scheduler.launch(print, at=later)
        with pytest.raises(PayloadError):
            scheduler.launch(report, args=[scheduler], at=later)
        assert scheduler.launch(report, args=[scheduler]).result(WAIT) is scheduler
    assert later.hour in hours_run()


def test_a_registered_task_has_its_jobs_rules(sim):
    def fails_once(context):
        return 1 / (context.attempt - 1)

    sim.scheduler.register(Job(fails_once, retry=Retry(2)))
    assert sim.scheduler.launch(fails_once).result() == 1


def test_a_result_comes_from_another_process_as_it_was_or_not_at_all(application):
    client, value = application(), {"day": datetime(2027, 3, 1), "rows": [1, None]}
    client.schedule("0 0 1 1 *", "report", args=[3], id="entry")
    with application():
        assert client.launch(report, args=[value]).result(WAIT) == value
        assert client.launch("nothing").result(WAIT) is None
        assert client.run_now("entry").result(WAIT) == 3
        run = client.launch("pair")
        with pytest.raises(RunError, match="succeeded, but its result would be changed by JSON"):
            run.result(WAIT)
        assert run.status == "succeeded"


@pytest.mark.parametrize("canarys", [{"trigger": Every(7)}, {"timezone": "Asia/Tokyo"}], ids=str)
def test_what_a_canary_leaves_behind_gives_way(open_store, canarys):
    def member(trigger=DAILY, **options):
        scheduler = Scheduler(store=open_store(lease=1), timezone="UTC")
        scheduler.schedule(trigger, nothing, id="nightly", **options)
        return scheduler

    with member() as old:
        old.add_listener(listener := Recorder())
        old.reschedule("nightly", "0 17 * * *")
        before = old.get("nightly").next_run
        with member(**canarys) as canary:
            for scheduler in (old, canary):
                [problem] = eventually(lambda it=scheduler: it.health().problems)
                assert 'declares the entry "nightly" otherwise' in problem
        eventually(old.health)
        eventually(lambda: old.get("nightly").next_run == before)
    assert len(listener.errors) == 1


def test_a_store_whose_only_member_was_killed_is_not_healthy(site):
    member = site.member("held")
    order = site.client.orders.add("held")
    site.began()
    assert len(site.client.history.running()) == len(site.client.health().members) == 1
    member.kill()
    health = site.client.health()
    assert health.members == () and "died, and no member has taken over" in health.problems[0]
    assert site.client.history.running() == [] and "was cut off" in order.explain()


@needs_signals
def test_nor_is_one_whose_only_members_lease_has_run_out(site):
    site.freeze_between_writes(site.member("held", lease=1))
    assert "ran out" in eventually(lambda: site.client.health().problems)[0]
    assert site.client.health().members == ()


@pytest.mark.parametrize("retries", [False, True])
def test_a_recurring_run_that_a_kill_cuts_off_is_run_again_or_told_as_failed(site, retries):
    victim, rules = site.process(), {"retry": Retry(5)} if retries else {}
    retry = "chainsched.Retry(5)" if retries else None
    job = f"Job(tasks['hold'].task, name='monthly', retry={retry})"
    victim(f"scheduler.schedule(chainsched.Every(1e6, start=scheduler.now()), {job})")
    victim("scheduler.start()")
    site.began()
    victim.kill()
    heir = site.scheduler()
    heir.add_listener(listener := Recorder())
    heir.schedule(site.client.get("monthly").trigger, Job(nothing, name="monthly", **rules))
    heir.start()
    eventually(lambda: listener.events[-1:] in (["succeeded"], ["failed RunInterrupted"]))
    outcomes = [run.outcome for run in heir.history.list("monthly")]
    assert outcomes == (["succeeded", "interrupted"] if retries else ["failed"])
