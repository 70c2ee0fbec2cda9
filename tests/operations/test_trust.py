"""What an operator is told of entries, runs and failures is so."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import holidays
import pytest
from watching import boom, flaky, nothing, sleeper

from chainsched import Fork, Job, JobChain, Limit, Node, Rate, Retry, Scheduler, StoreError
from chainsched.operations import BadInput, NotFound, Operations
from chainsched.testing import simulate

BERLIN = ZoneInfo("Europe/Berlin")


@pytest.fixture
def ops(sim):
    return Operations(sim.scheduler, "all", who="night-shift", via="api")


def attention(ops):
    return {group["name"]: group["count"] for group in ops.attention()["groups"]}


# Failures


def test_failures_stay_until_they_are_seen_to_and_recoveries_do_not(ops, sim):
    scheduler = sim.scheduler

    def hourly(context):
        if context.due.minute == 0:
            raise ValueError("now and then")

    scheduler.register(Job(boom, name="broken"), Job(sleeper(99), name="slow", timeout=5))
    scheduler.schedule("0,30 * * * *", Job(hourly, name="hourly"))
    scheduler.schedule("0 1-3 * * *", "broken", id="nightly")
    scheduler.schedule("0 * * * *", Job(flaky(1), name="retried", retry=Retry(attempts=2, delay=1)))
    slow = [scheduler.launch("slow") for _ in range(2)]
    sim.advance(hours=8, minutes=45)
    assert attention(ops) == {"broken": 3, "slow": 2}
    assert "timeout" in ops.attention()["groups"][1]["latest"]["reason"]
    assert len(ops.history(outcome="failed,timed_out", job="slow")["runs"]) == 2

    scheduler.register(Job(nothing, name="slow"))
    again = ops.run_again(slow[0].id)
    sim.advance(1)
    assert attention(ops) == {"broken": 3, "slow": 1}
    repeat = ops.run_again(slow[0].id)
    assert (repeat["changed"], repeat["id"]) == (False, again["id"])
    assert [ops.run(it)["ran_again_as"] for it in (slow[0].id, again["id"])] == [again["id"], None]

    assert ops.dismiss("broken", until="2027-03-01 02:30")["dismissed"] == 2
    assert ops.dismiss(id=slow[1].id)["changed"] and not ops.dismiss(id=slow[1].id)["changed"]
    assert attention(ops) == {"broken": 1}


@pytest.mark.parametrize("how", ["run_now", "run_again"])
def test_a_backfills_failed_day_is_mended_by_that_day_alone(ops, sim, how):
    bad = [23]

    def day(context):
        assert context.date.day not in bad

    sim.scheduler.schedule("0 12 * * *", Job(day, name="day"), id="e")
    ops.backfill("e", "2027-02-22", "2027-02-26")
    sim.advance(days=1)
    assert [it["due"][:10] for it in ops.failures()["failures"]] == ["2027-02-23"]
    bad.clear()
    if how == "run_now":
        ops.run_now("e", due="2027-02-23")
    else:
        ops.run_again(ops.failures()["failures"][0]["id"])
    sim.advance(1)
    assert attention(ops) == {}
    assert ops.backfill("e", "2027-02-22", "2027-02-26", dry_run=True)["times"] == []


def test_a_failed_order_needs_someone_until_it_is_retried_or_replaced(ops, sim):
    chain = JobChain.of("etl", Job(flaky(2), name="load"))
    sim.scheduler.orders.add_many(chain, [{"id": "a"}, {"id": "b"}])
    sim.advance(1)
    assert attention(ops) == {"etl": 2}
    for wanted in ({"outcome": "failed"}, {"job": "load"}, {"since": "2027-03-01"}, {}):
        assert {run["order_id"] for run in ops.history(**wanted)["runs"]} == {"a", "b"}
    assert ops.run(ops.history()["runs"][0]["id"])["status"] == "failed"
    ops.retry_order("etl", "a")
    ops.add_order("etl", "b", renew=True)
    assert attention(ops) == {}


def test_a_failed_one_off_is_run_again_after_its_entry_has_gone(ops, sim):
    sim.scheduler.register(Job(flaky(1), name="once"))
    sim.scheduler.schedule(datetime(2027, 3, 1, 1), "once", id="e")
    sim.advance(hours=2)
    [failure] = ops.failures()["failures"]
    again = ops.run_again(failure["id"])
    sim.advance(1)
    assert ops.run(again["id"])["status"] == "succeeded"


def test_history_pages_through_runs_and_steps_with_no_gap(ops, sim):
    sim.scheduler.schedule("* * * * *", JobChain.of("c", nothing, Job(nothing, name="second")))
    sim.scheduler.schedule("* * * * *", boom)
    sim.advance(minutes=10)
    for wanted in ({}, {"until": "2027-03-02"}, {"outcome": "succeeded,failed"}):
        pages = [ops.history(**wanted, limit=7, offset=at)["runs"] for at in range(0, 49, 7)]
        runs = [(run["id"], run["state"]) for page in pages for run in page]
        assert len(runs) == len(set(runs)) == 40
    assert ops.history(offset=20_000) == {"runs": [], "more": False}


# Runs


def test_a_run_that_has_to_wait_says_what_for_and_can_be_stopped(ops, sim):
    scheduler = sim.scheduler
    scheduler.register(Job(nothing, name="late", window="22:00-23:00"), Job(nothing, name="off"))
    with pytest.raises(NotFound, match='did you mean "off"'):
        ops.stop_job("of")
    ops.stop_job("off")
    assert "window is closed" in ops.start_job("late")["message"]
    held = ops.start_job("off")
    assert 'job "off" is stopped' in held["message"]
    sim.advance(1)
    assert [run["name"] for run in ops.waiting()["runs"]] == ["off", "late"]
    assert [run["starts_at"][11:16] for run in ops.waiting("late")["runs"]] == ["22:00"]
    assert ops.stop_run(held["id"])["message"] == "Stopped the run."
    assert "already stopped" in ops.stop_run(held["id"])["message"]


def test_a_run_that_waits_for_its_retry_is_not_failed(ops, sim):
    sim.scheduler.register(Job(boom, retry=Retry(attempts=2, delay=600, jitter=0)))
    id = ops.start_job("boom")["id"]
    sim.advance(1)
    run = ops.run(id)
    assert (run["status"], run["next_attempt"][11:16], attention(ops)) == ("waiting", "00:10", {})
    assert ops.stop_run(id)["changed"]
    sim.advance(hours=1)
    assert [it["outcome"] for it in ops.run(id)["attempts"]] == ["failed", "stopped"]


def test_a_run_is_pausing_until_it_comes_to_a_checkpoint(simulation, store):
    def deaf(context):
        context._clock.signal().wait(60)
        context.checkpoint()

    sim = simulation(Scheduler(), datetime(2027, 3, 1), store=store)
    ops, id = Operations(sim.scheduler, "all"), sim.scheduler.launch(deaf).id
    sim.advance(1)
    assert ops.pause_run(id)["status"] == "pausing" and not ops.pause_run(id)["changed"]
    sim.advance(60)
    assert ops.run(id)["status"] == "paused"
    assert ops.resume_run(id)["status"] == "running"
    sim.advance(1)
    assert "already succeeded" in ops.stop_run(id)["message"]


# Entries


def test_a_reschedule_to_the_past_is_refused_and_an_override_can_be_undone(ops, sim):
    sim.scheduler.schedule("0 3 * * *", nothing, id="e")
    with pytest.raises(BadInput, match=r"2026-03-05 03:00:00\+01:00 has passed"):
        ops.reschedule("e", "2026-03-05 03:00")
    assert "the entry is removed" in ops.preview("2027-03-05 03:00", "e")["warning"]
    own = ops.entry("e")
    assert ops.reschedule("e", "0\N{NO-BREAK SPACE}5 * * * ")["original"] == own["description"]
    restored = ops.restore_schedule("e")
    assert (restored["next_run"], restored["original"]) == (own["next_run"], None)
    assert not ops.restore_schedule("e")["changed"]
    with pytest.raises(BadInput, match="give a pattern"):
        ops.preview(" ")


@pytest.mark.parametrize(
    ("to", "runs"),
    [
        ("2027-03-01 01:00", [(1, 1, 1), (2, 3, 2), (3, 3, 3)]),
        ("2027-03-02 01:00", [(2, 1, 1), (2, 3, 2), (3, 3, 3)]),
        ("2027-03-02 09:00", [(2, 9, 1), (3, 3, 3)]),
    ],
)
def test_a_moved_run_runs_once_and_for_its_own_day_across_restarts(open_store, to, runs):
    ran = []

    def note(context):
        ran.append((context.now.day, context.now.hour, context.date.day))

    for hours in range(0, 60, 2):
        scheduler = Scheduler(timezone=BERLIN)
        scheduler.schedule("0 3 * * *", note, id="e")
        start = datetime(2027, 3, 1) + timedelta(hours=hours)
        with simulate(scheduler, start, store=open_store()) as sim:
            if not hours:
                moved = Operations(scheduler, "all").move_next_run("e", to)
                assert moved["moved_from"] == "2027-03-01T03:00:00+01:00"
            sim.advance(hours=2)
            told = scheduler.explain("e", datetime(2027, 3, 1, 3))
            owed = scheduler.backfill(
                "e", since=date(2027, 3, 1), until=date(2027, 3, 2), dry_run=True
            )
    assert (ran, owed) == (runs, []) and "was moved to" in told


def test_times_that_were_missed_before_a_change_are_the_old_ones(sim):
    ran, scheduler = [], sim.scheduler
    scheduler.schedule("0 3 * * *", lambda context: ran.append(context.due), id="e", misfire="all")
    scheduler.stop()
    sim.advance(days=2, hours=1)
    scheduler.reschedule("e", "0 4 * * *")
    scheduler.start()
    sim.advance(hours=5)
    assert [(due.day, due.hour) for due in ran] == [(1, 3), (2, 3), (3, 4)]
    assert "It was late because" in scheduler.explain("e", ran[0])


def test_a_start_up_run_waits_for_the_end_of_a_window_that_is_caught_up_on(sim):
    sim.scheduler.pause_all(catch_up=True)
    sim.scheduler.schedule("@reboot", nothing)
    sim.advance(hours=1)
    assert not sim.runs
    sim.scheduler.resume_all()
    sim.advance(1)
    assert [run.outcome for run in sim.runs] == ["succeeded"]


def test_a_process_with_only_the_store_knows_the_holidays(open_store):
    scheduler = Scheduler(timezone=BERLIN, holidays=holidays.country_holidays("DE"))
    scheduler.schedule("0 9 * * *", nothing, id="e", timezone="Asia/Tokyo")
    with simulate(scheduler, datetime(2027, 3, 25), store=open_store()) as sim:
        viewer = Scheduler(
            store=open_store(), timezone="UTC", clock=scheduler._engine.catalog.clock
        )
        ops = Operations(viewer)
        preview = ops.preview("0 10 * * *", "e", limit=2)
        assert preview["timezone"] == "Asia/Tokyo"
        assert preview["times"] == ["2027-03-25T10:00:00+09:00", "2027-03-27T10:00:00+09:00"]
        sim.advance(days=3)
        assert "that is a holiday" in ops.explain("e", "2027-03-26 09:00")["explanation"]
        assert "succeeded" in ops.explain("e", "2027-03-27 09:00")["explanation"]
        scheduler.stop()
        viewer.reschedule("e", "0 10 * * mon")
        assert viewer.get("e").next_run.date() == date(2027, 4, 5)  # and not Easter Monday


def test_a_time_that_the_clocks_leave_out_or_repeat_is_explained(simulation, store):
    sim = simulation(Scheduler(timezone=BERLIN), datetime(2027, 3, 27), store=store)
    sim.scheduler.schedule("30 2 28,31 3,10 *", nothing, id="e")
    sim.advance_to(datetime(2027, 11, 1))
    autumn = sim.scheduler.explain("e", datetime(2027, 10, 31, 2, 30)).splitlines()
    assert "twice" in autumn[0] and "succeeded" in autumn[1] and "not due" in autumn[2]
    spring = sim.scheduler.explain("e", datetime(2027, 3, 28, 2, 30)).splitlines()
    assert "does not exist" in spring[0] and "due at 2027-03-28 03:00:00+02:00 began" in spring[1]


def test_an_entry_has_what_an_edit_screen_needs(sim):
    def send(to, *, copies):
        pass

    sim.scheduler.register(Job(send, name="Versand-Ä"))
    given = {"args": ("a",), "kwargs": {"copies": 2}, "params": {"p": 1}, "overlap": "queue"}
    given |= {"misfire": "all", "misfire_after": 5, "jitter": 2}
    sim.scheduler.stop()
    for id, task in (("stored", "Versand-Ä"), ("declared", lambda to, copies: None)):
        entry = sim.scheduler.get(sim.scheduler.schedule("0 3 * * *", task, id=id, **given))
        assert {name: getattr(entry, name) for name in given} == given
    assert [it.id for it in sim.scheduler.find_entries(" versand-ä ")] == ["stored"]
    assert Operations(sim.scheduler).jobs("VERSAND ")["total"] == 1


# Load


def test_the_load_is_summed_up_by_job_and_time(ops, sim):
    sim.scheduler.schedule("*/10 * * * *", Job(sleeper(30), name="a", max_instances=1))
    sim.scheduler.schedule("*/10 * * * *", Job(sleeper(30), name="a", max_instances=1), id="twin")
    sim.scheduler.schedule("0 * * * *", JobChain.of("c", Job(boom, name="b")))
    sim.advance(hours=2, minutes=5)
    _, hour, _ = sim.scheduler.history.load("a", since=datetime(2027, 3, 1))
    assert (hour.runs, hour.failures, hour.duration, hour.waited) == (12, 0, 30, 15)
    for hours in (6, 24, 168):
        points = ops.load(hours=hours)["points"]
        assert [sum(it[what] for it in points) for what in ("runs", "failures")] == [26, 2]
    outlook = ops.outlook(24)
    assert list(outlook["past"]) == ["b", "a"] and not outlook["is_estimate"]
    assert {name: sum(runs) for name, runs in outlook["coming"].items()} == {"a": 288, "c": 24}


def test_the_forecast_of_many_entries_is_a_close_estimate(memory_sim):
    for number in range(3000):
        memory_sim.scheduler.schedule(f"{number % 60} */{1 + number % 2} * * *", nothing)
    memory_sim.scheduler.schedule("0 3 * * *", Job(nothing, name="rare"))
    forecast = memory_sim.scheduler.forecast(until=memory_sim.now + timedelta(days=7))
    assert forecast.is_estimate and sum(forecast.runs["rare"]) == 7
    assert sum(forecast.total) == pytest.approx(1500 * (168 + 84), rel=0.05)


def test_the_backlog_has_the_oldest_of_each_job_and_what_it_waits_for(ops, sim):
    scheduler = sim.scheduler
    job = Job(sleeper(3600), name="call", limits=[Limit(1), Rate(5, per=1, key="tenant")])
    scheduler.register(job, JobChain.of("c", Job(sleeper(60), name="a"), Job(nothing, name="b")))
    scheduler.set_node("c", "b", "stop")
    scheduler.orders.add("c")
    for tenant in "xyz":
        scheduler.launch("call", params={"tenant": tenant})
    sim.advance(minutes=10)
    calls, steps = ops.backlog()["queues"]
    assert (calls["name"], calls["count"], calls["since"][11:16]) == ("call", 2, "00:00")
    assert (steps["name"], steps["state"], steps["since"][11:16]) == ("b", "b", "00:01")
    assert "1 of 1" in calls["reason"] and 'node "b" is stopped' in steps["reason"]
    usage = {it["kind"]: (it["used"], it["key"], it["users"]) for it in ops.limits()["limits"]}
    assert usage == {"limit": (1, None, ["call"]), "rate": (None, "tenant", ["call"])}


# The audit trail


def test_each_action_is_in_the_trail_as_it_came_out(ops, sim):
    sim.scheduler.schedule("0 3 * * *", nothing, id="e")
    ops.pause("e", reason="the ledger is late")
    ops.pause("e")
    run = ops.run_now("e", params={"password": "hunter2"})
    ops.backfill("e", "2027-02-01", "2027-02-03", dry_run=True)
    with pytest.raises(NotFound):
        ops.pause("f")
    refused, started, repeat, paused = ops.audit()["actions"]
    assert [it["outcome"] for it in (refused, repeat, paused)] == ["refused", "no_change", "done"]
    assert (paused["who"], paused["via"], paused["reason"]) == (
        "night-shift",
        "api",
        "the ledger is late",
    )
    assert "hunter2" not in str(started) and paused["at"] == "2027-03-01T00:00:00+01:00"
    assert ops.entry("e")["audit"] == [started, repeat, paused]
    assert ops.run(run["id"])["audit"] == [started]
    assert len(ops.audit(who="night-shift")["actions"]) == 4 and not ops.audit(who="x")["actions"]


def test_the_answer_to_an_action_shows_it_as_done(ops, sim):
    sim.scheduler.register(JobChain.of("etl", nothing))
    sim.scheduler.schedule("0 3 * * *", nothing, id="e")
    for answer in (ops.pause("e"), ops.set_node("etl", "nothing", "stop")):
        assert [action["outcome"] for action in answer["audit"]] == ["done"]


def test_an_action_that_is_cut_off_is_in_the_trail_and_claims_nothing(sim):
    audit = sim.scheduler.audit
    with pytest.raises(StoreError), audit.recording("purge", who="a", about=("job", "j")):
        assert [it.outcome for it in audit.list()] == ["unknown"]
        raise StoreError("gone")
    assert [(it.outcome, it.result) for it in audit.list(about=("job", "j"))] == [
        ("unknown", "gone")
    ]


def test_the_trail_outlasts_history_and_then_goes_too(open_store):
    store = open_store(keep=timedelta(days=1))
    with simulate(Scheduler(), datetime(2027, 3, 1), store=store) as sim:
        scheduler, start = sim.scheduler, sim.now
        Operations(scheduler, "all").resume_all()
        scheduler.launch(boom).join()
        assert scheduler.history.load(since=start)[0].runs == 1
        for days, actions in ((2, 1), (91, 0)):
            store.write(lambda ledger, days=days: ledger.prune(start.timestamp() + days * 86400))
            assert (len(scheduler.audit.list()), scheduler.history.failures()) == (actions, [])
            assert scheduler.history.load(since=start)[0].runs == 0


def test_a_job_is_found_by_its_name_or_its_label_from_any_process(open_store):
    scheduler = Scheduler()
    scheduler.register(job := Job(boom, max_instances=1, retry=Retry(attempts=2, delay=600)))
    with simulate(scheduler, datetime(2027, 3, 1), store=open_store()) as sim:
        scheduler.launch("boom").join()
        scheduler.launch("boom")
        sim.advance(1)
        scheduler.stop_job("boom")
        scheduler.launch("boom")
        viewer = Scheduler(store=open_store(), clock=scheduler._engine.catalog.clock)
        assert job.label != "boom"
        for ops in (Operations(scheduler), Operations(viewer)):
            for name in ("boom", job.label):
                assert len(ops.history(job=name)["runs"]) == 3
                assert (len(ops.waiting(name)["runs"]), ops.backlog(name)["total"]) == (2, 1)
                assert len(ops.failures(name)["failures"]) == 1
                assert ops.job(name)["stopped"] == "by request"


def test_a_search_knows_the_cases_of_other_scripts(ops, sim):
    names = ["Hauptstraße", "ΟΔΟΣ", "Жук", "a0416b"]
    chain = JobChain.of("c", nothing)
    for name in names:
        sim.scheduler.orders.add(chain, id=name)
        sim.scheduler.schedule("0 3 * * *", nothing, id=name)
    for name, search in zip(names, ["STRASSE", "οδος", "жУ", "41"], strict=True):
        assert [it["id"] for it in ops.orders(search=search)["orders"]] == [name]
        assert [it["id"] for it in ops.entries(search)["entries"]] == [name]


@pytest.mark.parametrize("target", [datetime(2027, 3, 1, 10), datetime(2027, 3, 5, 10)])
def test_a_deploy_with_other_times_takes_a_move_back(open_store, target):
    ran = []
    for pattern, hours in (("0 3 * * *", 1), ("0 2 * * *", 48)):
        scheduler = Scheduler(timezone=BERLIN)
        scheduler.schedule(pattern, lambda context: ran.append(context.due), id="e", jitter=60)
        with simulate(scheduler, datetime(2027, 3, 1, hours // 48), store=open_store()) as sim:
            if hours == 1:
                scheduler.move_next_run("e", target)
            sim.advance(hours=hours)
    assert [(due.day, due.hour) for due in ran] == [(1, 2), (2, 2)]


def test_a_one_off_at_the_time_that_a_run_was_moved_from_runs(sim):
    sim.scheduler.schedule("0 3 * * *", nothing, id="e")
    sim.scheduler.move_next_run("e", datetime(2027, 3, 1, 1))
    sim.advance(hours=2)
    sim.scheduler.reschedule("e", datetime(2027, 3, 1, 3))
    sim.advance(hours=2)
    assert ([run.due.hour for run in sim.runs], sim.scheduler.entries) == ([1, 3], [])


def test_a_move_that_would_repeat_or_drop_past_times_is_refused(sim):
    scheduler = sim.scheduler
    scheduler.schedule("0 3 * * *", nothing, id="e", misfire="all")
    sim.advance(hours=3)
    with pytest.raises(ValueError, match="has run for 2027-03-01 03:00"):
        scheduler.move_next_run("e", sim.now)
    scheduler.pause_all(catch_up=True)
    sim.advance(days=3, hours=1)
    with pytest.raises(ValueError, match="no scheduler has acted on"):
        scheduler.move_next_run("e", sim.now + timedelta(hours=1))
    scheduler.resume_all()
    sim.advance(1)
    assert [run.due.day for run in sim.runs] == [1, 2, 3, 4]
    sim.advance(hours=1)
    scheduler.run_now("e", due=date(2027, 3, 2)).join()
    late, repeated = scheduler.explain("e", datetime(2027, 3, 2, 3)).splitlines()
    assert "late because the scheduler was paused" in late and "late" not in repeated


@pytest.mark.parametrize("old", ["*/10 * * * * *", timedelta(seconds=10)])
def test_times_are_counted_across_a_change_in_an_outage(memory_sim, old):
    scheduler = memory_sim.scheduler
    scheduler.schedule(old, nothing, id="e", misfire="skip", misfire_after=1)
    scheduler.stop()
    memory_sim.advance(days=1, seconds=5)
    scheduler.reschedule("e", "* * * * *")
    memory_sim.advance(days=1)
    scheduler.start()
    memory_sim.advance(1)
    assert [(run.outcome, run.count) for run in memory_sim.runs] == [("missed", 8640 + 1440)]


def test_a_slice_that_is_sent_again_does_not_resume_a_fork_again(ops, sim):
    branch = JobChain("inner", [Node("n", boom, on_error="suspend")])
    order = sim.scheduler.orders.add(JobChain("c", [Fork("f", [branch])]))
    sim.advance(1)
    cursor = ops.steer_orders("resume", dry_run=True)["cursor"]
    for count in (1, 0):
        sim.advance(1)
        assert ops.steer_orders("resume", cursor=cursor)["count"] == count
    assert len(order.steps()) == 2


def test_two_who_run_a_failure_again_at_once_get_one_run(open_store):
    with Scheduler(store=open_store()) as scheduler, ThreadPoolExecutor(2) as pool:
        scheduler.register(Job(boom, name="job"))
        for _ in range(10):
            (run := scheduler.launch("job")).join()
            one, other = pool.map(Operations(scheduler, "all").run_again, [run.id] * 2)
            assert one["id"] == other["id"]


def test_a_failed_run_of_a_declared_entry_is_run_again_from_any_process(open_store):
    scheduler = Scheduler()
    scheduler.schedule("0 3 * * *", flaky(1), id="e")
    with simulate(scheduler, datetime(2027, 3, 1), store=open_store()) as sim:
        sim.advance(hours=4)
        ops = Operations(Scheduler(store=open_store()), "all")
        assert ops.run_again(ops.failures()["failures"][0]["id"])["changed"]
        scheduler.launch(nothing).join()
        sim.advance(1)
        again, first = scheduler.history.list("e")
        assert (again.due, again.outcome) == (first.due, "succeeded")


def test_a_backfill_offers_what_a_move_passed_over_and_no_day_that_other_times_have_done(sim):
    scheduler, days = sim.scheduler, {"since": date(2027, 3, 1), "until": date(2027, 3, 6)}
    scheduler.schedule("0 3 * * *", nothing, id="e")
    scheduler.move_next_run("e", datetime(2027, 3, 3, 1))
    sim.advance(days=5)
    assert [due.day for due in scheduler.backfill("e", **days, dry_run=True)] == [2]
    scheduler.reschedule("e", "0 5 * * *")
    assert [due.day for due in scheduler.backfill("e", **days, dry_run=True)] == [2]
    scheduler.reschedule("e", "0 5,17 * * *")
    assert len(scheduler.backfill("e", **days, dry_run=True)) >= 8


def test_a_move_that_is_undone_after_its_time_is_caught_up_on(sim):
    sim.scheduler.schedule("0 3 * * *", nothing, id="e")
    sim.scheduler.move_next_run("e", datetime(2027, 3, 1, 9))
    sim.advance(hours=5)
    sim.scheduler.restore_schedule("e")
    sim.advance(hours=12)
    [run] = sim.runs
    assert (run.due.hour, run.started.hour) == (3, 5)
    assert "late because its next run had been moved" in sim.scheduler.explain("e", run.due)


@pytest.mark.parametrize("what", ["entry", "job"])
def test_times_of_a_pause_that_no_scheduler_saw_are_skipped(sim, what):
    scheduler = sim.scheduler
    scheduler.register(Job(nothing, name="job"))
    scheduler.schedule("0 * * * *", "job", id="e", misfire="all")
    scheduler.stop()
    sim.advance(hours=1, minutes=30)
    scheduler.pause("e") if what == "entry" else scheduler.stop_job("job")
    sim.advance(hours=2)
    scheduler.resume("e") if what == "entry" else scheduler.resume_job("job")
    sim.advance(hours=1)
    scheduler.start()
    sim.advance(1)
    assert [run.due.hour for run in sim.runs if run.outcome == "succeeded"] == [1, 4]
    assert f"skipped: the {what} was" in scheduler.explain("e", datetime(2027, 3, 1, 2))


def test_a_run_of_an_entry_that_no_member_schedules_is_parked(open_store):
    old = Scheduler()
    old.schedule("0 3 * * *", nothing, id="gone")
    with simulate(old, datetime(2027, 3, 1), store=open_store()):
        pass
    with simulate(Scheduler(), datetime(2027, 3, 1, 1), store=open_store()) as sim:
        why = 'parked: no live process schedules the entry "gone"'
        assert why in Operations(sim.scheduler, "all").run_now("gone")["message"]
        sim.advance(1)
        assert why in str(sim.scheduler.health().problems)


def test_a_things_trail_is_whole_by_any_of_its_names(ops, sim):
    sim.scheduler.register(job := Job(boom), JobChain.of("c", job))
    ops.add_order("c", "o")
    sim.advance(1)
    ops.stop_job(job.label), ops.resume_job("boom"), ops.dismiss("c")
    for trail in (ops.job("boom")["audit"], ops.audit(job=job.label)["actions"]):
        assert [it["action"] for it in trail] == ["resume_job", "stop_job"]
    assert (
        ops.chain("c")["audit"][0] == ops.order("c", "o")["audit"][0] == ops.audit()["actions"][0]
    )
    with pytest.raises(BadInput, match="is a chain"):
        ops.stop_job("c")
    with pytest.raises(NotFound):
        ops.dismiss("nosuch")


def test_a_moved_run_that_no_scheduler_saw_keeps_its_day_through_a_reschedule(sim):
    scheduler, dates = sim.scheduler, []
    scheduler.schedule("0 3 * * *", lambda context: dates.append(context.date), id="e")
    scheduler.move_next_run("e", datetime(2027, 3, 2, 1))
    scheduler.stop()
    sim.advance(days=1, hours=2)
    scheduler.reschedule("e", "0 9 * * *")
    scheduler.start()
    sim.advance(hours=8)
    assert dates == [date(2027, 3, 1), date(2027, 3, 2)]
