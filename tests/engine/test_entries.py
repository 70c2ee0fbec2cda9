from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from dateutil.tz import tzstr
from watching import Recorder, boom, eventually, nothing, sleeper, starts, timeline

from chainsched import (
    Every,
    InvalidPatternError,
    Job,
    MemoryStore,
    Period,
    RunTime,
    Scheduler,
    Task,
)


def test_an_entry_runs_at_each_of_its_times(sim):
    id = sim.scheduler.schedule("*/20 * * * *", nothing)
    sim.advance(hours=1)
    assert timeline(sim.runs) == [(at, "succeeded") for at in ("00:20", "00:40", "01:00")]
    assert sim.scheduler.get(id).next_run == sim.now + timedelta(minutes=20)


def test_a_month_of_weekdays_crosses_the_clock_change(memory_sim):
    memory_sim.scheduler.schedule("30 2 * * mon-fri", nothing)
    memory_sim.advance(days=31)
    assert timeline(memory_sim.runs) == [("02:30", "succeeded")] * 23


def test_each_entry_may_have_its_own_zone(sim):
    sim.scheduler.schedule(
        "0 9 * * *", lambda context: seen.append(context.due), id="x", timezone="Asia/Tokyo"
    )
    seen = []
    sim.advance(days=1)
    assert [due.isoformat() for due in seen] == ["2027-03-01T09:00:00+09:00"]


@pytest.mark.parametrize(
    ("overlap", "expected", "began"),
    [
        ("skip", ["succeeded", "skipped", "skipped"], [60]),
        ("queue", ["succeeded"] * 3, [60, 210, 360]),
        ("allow", ["succeeded"] * 3, [60, 120, 180]),
        ("replace", ["stopped", "stopped", "succeeded"], [60, 120, 180]),
    ],
)
def test_overlap(sim, overlap, expected, began):
    sim.scheduler.schedule("1-3 0 * * *", sleeper(150), overlap=overlap)
    sim.advance(hours=1)
    assert [run.outcome for run in sim.runs] == expected
    assert starts(sim) == began


@pytest.mark.parametrize(
    ("misfire", "ran", "missed"), [("once", 1, 29), ("skip", 0, 30), ("all", 30, 0)]
)
def test_misfire_after_a_forward_jump(sim, misfire, ran, missed):
    sim.scheduler.schedule("*/10 * * * *", nothing, misfire=misfire)
    sim.jump(hours=5, minutes=5)
    assert sum(run.outcome == "succeeded" for run in sim.runs) == ran
    assert [run.count for run in sim.runs if run.outcome == "missed"] == [missed][:missed]


def test_catching_up_on_all_is_capped(memory_sim):
    memory_sim.scheduler.schedule("* * * * *", nothing, misfire="all")
    memory_sim.jump(minutes=250)
    [missed, *ran] = memory_sim.runs
    assert (missed.count, len(ran), ran[-1].due) == (150, 100, memory_sim.now)


def test_a_year_of_missed_seconds_is_one_record_and_one_run(memory_sim):
    memory_sim.scheduler.schedule("* * * * * *", nothing)
    memory_sim.jump(days=365)
    missed, late = memory_sim.runs
    assert (missed.outcome, late.outcome, late.due) == ("missed", "succeeded", memory_sim.now)
    assert "at least" in missed.reason


def test_a_run_that_is_a_second_late_still_runs(sim):
    sim.scheduler.schedule("1 0 * * *", nothing, misfire="skip")
    sim.jump(seconds=61)
    assert timeline(sim.runs) == [("00:01", "succeeded")]


def test_no_time_runs_twice_when_the_clock_is_corrected(sim):
    sim.scheduler.schedule("0 * * * *", nothing)
    sim.advance(hours=2, minutes=5)
    sim.jump(hours=-2)
    sim.advance(hours=3)
    assert [at for at, _ in timeline(sim.runs)] == ["01:00", "02:00", "03:00"]


def test_schedules_follow_a_clock_that_was_far_ahead(sim):
    sim.scheduler.schedule("0 * * * *", nothing, id="pattern")
    sim.scheduler.schedule(timedelta(hours=1), nothing, id="every")
    sim.advance(hours=1)
    sim.jump(days=-400)
    sim.advance(hours=2)
    assert [len(sim.scheduler.history.list(id)) for id in ("pattern", "every")] == [3, 3]


def test_the_next_time_follows_the_due_time_and_not_the_end(memory_sim):
    memory_sim.scheduler.schedule("50 23 * * *", sleeper(3600))
    memory_sim.advance(days=3, hours=1)
    assert [run.due.day for run in memory_sim.runs] == [1, 2, 3]


def test_nothing_is_caught_up_from_before_an_entry_existed(sim):
    sim.advance(hours=12)
    sim.scheduler.schedule("0 3 * * *", nothing, misfire="all")
    sim.advance(hours=1)
    assert sim.runs == []


def test_jitter_delays_the_start_but_never_moves_a_due_time(simulation):
    def month():
        scheduler = Scheduler(timezone="Europe/Berlin")
        scheduler.schedule("0 0 * * *", nothing, jitter=600)
        sim = simulation(scheduler, datetime(2027, 3, 1))
        sim.advance(days=31)
        return sim.runs

    runs = month()
    delays = [(run.started - run.due).total_seconds() for run in runs]
    assert timeline(runs) == [("00:00", "succeeded")] * 31
    assert 0 <= min(delays) < 200 < 400 < max(delays) < 600
    assert runs == month()


def test_every_does_not_drift(sim):
    sim.scheduler.schedule(Every(100), sleeper(7))
    sim.advance(seconds=350)
    assert starts(sim) == [100, 200, 300]


def test_a_repeat_counts_from_the_end_of_the_last_run(sim):
    sim.scheduler.schedule(RunTime(Period("01:00", "02:00", repeat=900)), sleeper(300))
    sim.advance(hours=3)
    assert [at for at, _ in timeline(sim.runs)] == ["01:00", "01:20", "01:40"]


def test_paused_times_are_skipped_with_the_reason(sim):
    id = sim.scheduler.schedule("0 * * * *", nothing)
    sim.scheduler.pause(id)
    sim.advance(hours=1)
    sim.scheduler.resume(id)
    sim.scheduler.pause_all()
    sim.advance(hours=1)
    sim.scheduler.resume_all()
    sim.advance(hours=1)
    assert [run.reason for run in sim.runs] == [
        "the entry is paused",
        "the scheduler is paused",
        None,
    ]


@pytest.mark.parametrize("everything", [False, True])
def test_a_one_off_waits_for_the_resume(sim, everything):
    scheduler = sim.scheduler
    scheduler.register(nothing)
    id = scheduler.schedule(sim.now + timedelta(minutes=1), nothing, misfire="skip")
    scheduler.pause_all() if everything else scheduler.pause(id)
    sim.advance(hours=1)
    assert sim.runs == []
    scheduler.resume_all() if everything else scheduler.resume(id)
    sim.advance(0)
    assert timeline(sim.runs) == [("00:01", "succeeded")]
    assert scheduler.entries == []


def test_a_one_off_in_the_past_runs_and_two_never_replace_each_other(sim):
    sim.scheduler.register(nothing)
    for _ in range(2):
        sim.scheduler.schedule(sim.now - timedelta(days=1), nothing)
    sim.advance(0)
    assert [run.outcome for run in sim.runs] == ["succeeded"] * 2


def test_a_one_off_may_schedule_its_own_id_again(sim):
    def again(context):
        if context.due.minute < 3:
            context.scheduler.schedule(context.due + timedelta(minutes=1), again, id="again")
            context.sleep(90)

    sim.scheduler.register(again)
    sim.scheduler.schedule(sim.now + timedelta(minutes=1), again, id="again")
    sim.advance(hours=1)
    assert timeline(sim.runs) == [(f"00:0{n}", "succeeded") for n in (1, 2, 3)]


def test_declaring_again_keeps_the_pause_and_the_next_run(sim):
    sim.scheduler.schedule(timedelta(hours=5), nothing, id="x")
    before = sim.scheduler.get("x").next_run
    sim.scheduler.pause("x")
    sim.advance(hours=1)
    sim.scheduler.schedule(timedelta(hours=5), boom, id="x")
    entry = sim.scheduler.get("x")
    assert (entry.paused, entry.next_run, entry.task) == (True, before, boom)


def test_reschedule_and_deschedule(sim):
    id = sim.scheduler.schedule("0 3 * * *", nothing)
    sim.scheduler.reschedule(id, "0 1,2 * * *")
    sim.advance(minutes=90)
    sim.scheduler.deschedule(id)
    sim.advance(days=1)
    assert timeline(sim.runs) == [("01:00", "succeeded")]
    with pytest.raises(KeyError, match="no entry"):
        sim.scheduler.deschedule(id)


def test_run_now_obeys_the_overlap_rule(sim):
    id = sim.scheduler.schedule("0 3 * * *", sleeper(60))
    first, second = sim.scheduler.run_now(id), sim.scheduler.run_now(id)
    assert first.join() and (first.status, second.status) == ("succeeded", "skipped")


def test_a_start_up_entry_runs_at_each_start():
    scheduler = Scheduler()
    scheduler.schedule("@reboot", nothing)
    for count in (1, 2):
        with scheduler:
            eventually(lambda: len(scheduler.history.list(outcome="succeeded")) == count)  # noqa: B023


class Reindex(Task):
    def execute(self, context):
        pass


def send(to, urgent=False):
    pass


def test_default_ids_come_from_the_task_and_its_arguments_only():
    def ids(trigger):
        schedule = partial(Scheduler().schedule, trigger)
        return [
            schedule(send, args=("a",)),
            schedule(send, args=["a"]),
            schedule(partial(send, object()), kwargs={"urgent": True}),
            schedule(Reindex()),
            schedule(Job(nothing, name="named")),
        ]

    assert ids("0 * * * *") == ids(timedelta(seconds=5))
    assert [id.rpartition("test_entries.")[2] for id in ids("0 * * * *")] == [
        "send('a')",
        "send('a')#2",
        "send(<object>)(urgent=True)",
        "Reindex",
        "named",
    ]


@pytest.mark.parametrize(
    ("trigger", "task", "options", "error", "words"),
    [
        ("0 24 * * *", nothing, {}, InvalidPatternError, "hour 24"),
        (5, nothing, {}, TypeError, r"Every\(5\)"),
        ("* * * * *", None, {}, TypeError, "without calling it"),
        ("* * * * *", Reindex, {}, TypeError, r"Reindex\(\)"),
        ("* * * * *", "nothin", {}, ValueError, "register it first"),
        ("* * * * *", send, {}, TypeError, "missing a required argument: 'to'"),
        ("* * * * *", send, {"args": "me"}, TypeError, r"args=\('me',\)"),
        ("* * * * *", nothing, {"timezone": "Europe/Berln"}, ValueError, "Europe/Berlin"),
        ("* * * * *", nothing, {"overlap": "skp"}, ValueError, 'did you mean "skip"'),
        ("* * * * *", nothing, {"jitter": -1}, ValueError, "jitter"),
        ("* * * * *", nothing, {"id": "a\nb"}, ValueError, "printable"),
        ("* * * * *", nothing, {"params": {"a": [object()]}}, ValueError, r"params\['a'\]\[0\]"),
    ],
)
def test_bad_input_fails_at_schedule(trigger, task, options, error, words):
    scheduler = Scheduler()
    with pytest.raises(error, match=words):
        scheduler.schedule(trigger, task, **options)
    assert scheduler.entries == []


class Hourly:
    broken = False

    def next_after(self, moment):
        if self.broken:
            raise SystemExit("broken")
        return moment.astimezone(UTC).replace(minute=0, second=0, microsecond=0) + timedelta(
            hours=1
        )


def test_a_users_trigger_that_fails_is_reported_once_and_asked_again(sim):
    trigger, listener = Hourly(), Recorder()
    sim.scheduler.add_listener(listener)
    sim.scheduler.schedule(trigger, nothing)
    sim.advance(hours=1)
    trigger.broken = True
    sim.advance(minutes=70)
    assert len(listener.errors) == 1 and not sim.scheduler.health()
    trigger.broken = False
    sim.advance(minutes=50)
    assert [at for at, _ in timeline(sim.runs)] == ["01:00", "02:00", "03:00"]
    assert sim.scheduler.health()


def test_explain_answers_for_any_time(simulation, store):
    scheduler = Scheduler(timezone="UTC", holidays=[datetime(2027, 3, 2).date()])
    scheduler.schedule("0 3 * * *", boom, id="x")
    assert "not running" in scheduler.explain("x")
    sim = simulation(scheduler, datetime(2027, 3, 1), store=store)
    sim.advance(days=2)
    sim.jump(days=3)

    def why(day, hour, month=3):
        return scheduler.explain("x", datetime(2027, month, day, hour))

    assert "failed: ValueError: boom" in why(1, 3)
    assert "holiday" in why(2, 3)
    assert "were missed" in why(4, 3)
    assert "not due" in why(1, 4)
    assert "did not exist" in why(1, 3, month=2)
    assert "has not started" in why(9, 3)
    assert "next run is due at 2027-03-06 03:00" in scheduler.explain("x")
    assert [due.day for due in scheduler.upcoming("x", limit=2)] == [6, 7]


def test_a_process_in_another_zone_sees_an_entry_in_its_own(open_store):
    with Scheduler(timezone="Asia/Tokyo", store=open_store()) as worker:
        worker.schedule("0 3 29 2 *", nothing, id="x")
    viewer = Scheduler(timezone="UTC", store=open_store())
    viewer.reschedule("x", "0 4 29 2 *")
    assert f"{viewer.get('x').next_run:%H %z}" == "04 +0900"


def test_a_busy_entry_does_not_push_a_rare_ones_history_out(simulation):
    scheduler = Scheduler()
    scheduler.schedule("1 0 * * *", nothing, id="rare")
    scheduler.schedule("* * * * *", nothing, id="busy")
    simulation(scheduler, datetime(2027, 3, 1), store=MemoryStore(keep_runs=20)).advance(hours=5)
    kept = [len(scheduler.history.list(entry)) for entry in ("rare", "busy", None)]
    assert kept[0] == 1 and 20 <= kept[1] == kept[2] <= 21
    scheduler.deschedule("rare")
    assert scheduler.history.list("rare") == []


def test_a_stored_entry_needs_a_zone_that_has_a_name(open_store):
    with pytest.raises(TypeError, match="no name to store"):
        Scheduler(store=open_store()).schedule(
            "0 9 * * *", "job", id="x", timezone=tzstr("EST5EDT,M3.2.0,M11.1.0")
        )


def test_a_repeat_that_takes_over_during_a_run_counts_from_its_end(sim):
    id = sim.scheduler.schedule("1 0 * * *", sleeper(60))
    sim.advance(90)
    sim.scheduler.reschedule(id, RunTime(Period(repeat=600)))
    sim.advance(minutes=15)
    assert starts(sim) == [60, 720]


def test_a_paused_one_off_that_is_declared_again_still_waits_for_the_resume(sim):
    sim.scheduler.register(nothing)
    declare = partial(sim.scheduler.schedule, sim.now + timedelta(minutes=1), nothing, id="x")
    sim.scheduler.pause(declare(misfire="skip"))
    sim.advance(hours=1)
    sim.scheduler.resume(declare(misfire="skip"))
    sim.advance(0)
    assert timeline(sim.runs) == [("00:01", "succeeded")]
