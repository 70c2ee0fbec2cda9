import logging
import random
import sys
import threading
from collections import Counter
from datetime import timedelta
from itertools import pairwise

import pytest
from platforms import needs_signals
from watching import WAIT, Recorder, boom, flaky, nothing, sleeper, starts, timeline

from chainsched import (
    Job,
    JobChain,
    Lock,
    ProcessTask,
    Retry,
    RunError,
    Scheduler,
    Skip,
    Start,
    TaskTimeout,
    ThreadPoolService,
    Window,
)


def test_retries_back_off_and_the_failure_is_told_once(sim):
    sim.scheduler.add_listener(listener := Recorder())
    executor = sim.scheduler.launch(Job(boom, retry=Retry(4, delay=10, backoff=2, max_delay=30)))
    with pytest.raises(ValueError, match="boom"):
        executor.result()
    assert starts(sim) == [0, 10, 30, 60]
    told = [event for n in (1, 2, 3) for event in (f"launching {n}", f"retrying {n}")]
    assert listener.events == [*told, "launching 4", "failed ValueError"]


def test_only_the_named_errors_are_retried(sim):
    retry = Retry(3, on=OSError)
    assert sim.scheduler.launch(Job(flaky(2, OSError), retry=retry)).result() == 3
    assert sim.scheduler.launch(Job(flaky(1), retry=retry)).join()
    assert [run.attempt for run in sim.runs] == [1, 2, 3, 1]


def test_the_table_of_consecutive_errors_ends_by_stopping_the_job(sim):
    table = Retry.tiers({2: 10, 5: 60, 10: timedelta(hours=24), 20: "stop"})
    id = sim.scheduler.schedule("0 0 2 * *", Job(flaky(20), name="poll", retry=table))
    sim.advance(days=40)
    *failed, skipped = sim.runs
    waits = [later - earlier for earlier, later in pairwise(starts(sim, failed))]
    assert waits == [0] + [10] * 3 + [60] * 5 + [86400] * 10
    assert "stopped" in skipped.reason and "20 errors in a row" in sim.scheduler.explain(id)
    sim.scheduler.resume_job("poll")
    sim.advance(days=30)
    assert sim.runs[-1].outcome == "succeeded"


def test_a_run_overlaps_until_its_last_retry(sim):
    sim.scheduler.schedule("1-2 0 * * *", Job(flaky(1), retry=Retry(2, delay=90)))
    sim.advance(minutes=5)
    assert timeline(sim.runs) == [("00:01", "failed"), ("00:02", "skipped"), ("00:01", "succeeded")]


def test_stopping_a_run_that_waits_for_its_retry_ends_it(sim):
    executor = sim.scheduler.launch(Job(boom, retry=Retry(5, delay=60)))
    sim.advance(1)
    executor.stop()
    sim.advance(hours=1)
    assert (executor.status, [run.outcome for run in sim.runs]) == (
        "stopped",
        ["failed", "stopped"],
    )


def test_a_time_out_is_the_outcome_once(sim):
    async def slow(context):
        await context.asleep(1000)

    for task in (sleeper(1000), slow):
        with pytest.raises(TaskTimeout):
            sim.scheduler.launch(Job(task, timeout=30)).result()
    assert [(run.outcome, (run.ended - run.started).seconds) for run in sim.runs] == [
        ("timed_out", 30)
    ] * 2


def test_instances_are_limited(sim):
    job = Job(sleeper(10), max_instances=2)
    for _ in range(5):
        sim.scheduler.launch(job)
    sim.advance(60)
    assert starts(sim) == [0, 0, 10, 10, 20]


def test_shared_users_do_not_slip_past_a_waiting_exclusive_one(sim):
    read = Job(sleeper(10), name="read", locks=Lock.shared("db", limit=2))
    write = Job(sleeper(10), name="write", locks="db")
    for job in (read, write, read, read, read):
        sim.scheduler.launch(job)
    sim.advance(60)
    assert [run.name for run in sim.runs] == ["read", "write", "read", "read", "read"]
    assert starts(sim) == [0, 10, 20, 20, 30]


def test_priority_decides_among_waiters(sim):
    sim.scheduler.launch(Job(sleeper(10), name="holder", locks="a"))
    sim.advance(1)
    for name, priority in (("low", -1), ("plain", 0), ("high", 5)):
        sim.scheduler.launch(Job(sleeper(1), name=name, locks="a", priority=priority))
    sim.advance(60)
    assert [run.name for run in sim.runs] == ["holder", "high", "plain", "low"]


def test_explain_names_the_lock(sim):
    sim.scheduler.launch(Job(sleeper(600), locks="db"))
    id = sim.scheduler.schedule("1 0 * * *", Job(nothing, locks="db"))
    sim.advance(90)
    assert 'waits for the lock "db"' in sim.scheduler.explain(id)


def test_a_window_holds_a_launch_and_skips_a_recurring_time(sim):
    job = Job(nothing, window="02:00-03:00")
    sim.scheduler.schedule("30 1,2 * * *", job)
    sim.scheduler.launch(job)
    sim.advance(hours=4)
    assert [run.outcome for run in sim.runs] == ["skipped", "succeeded", "succeeded"]
    assert starts(sim) == [7200, 9000]


@pytest.mark.parametrize(("let_run", "ending"), [(True, ("succeeded", 2)), (False, ("stopped", 1))])
def test_when_the_window_closes(sim, let_run, ending):
    sim.scheduler.launch(Job(sleeper(7200), window=Window("23:00", "01:00", let_run=let_run)))
    sim.advance(hours=3)
    assert [(run.outcome, run.ended.hour) for run in sim.runs] == [ending]


def test_a_condition_or_the_task_may_skip_a_run(sim):
    def has_stock():
        return False

    def declines():
        raise Skip("nothing new")

    for job in (Job(boom, condition=has_stock), Job(boom, condition=declines), declines):
        with pytest.raises(RunError, match="skipped"):
            sim.scheduler.launch(job).result()
    assert [run.reason for run in sim.runs] == [
        "its condition has_stock does not hold",
        *["nothing new"] * 2,
    ]


def test_on_exit_starts_jobs_and_orders_with_the_parameters(sim):
    seen = []

    def note(context):
        seen.append(context.params)

    alert, chain = Job(note, name="alert", params={"to": "ops"}), JobChain.of("tidy", note)
    on_exit = {
        ValueError: [alert, Start(chain, params={"deep": True})],
        "error": [],
        "success": alert,
    }
    job = Job(boom, params={"a": 1, "b": 1}, retry=Retry(2), on_exit=on_exit)
    sim.scheduler.launch(job, params={"b": 2})
    sim.advance(1)
    assert seen == [{"to": "ops", "a": 1, "b": 2}, {"a": 1, "b": 2, "deep": True}]


@pytest.mark.parametrize(
    ("script", "ran"),
    [
        ("exit 3", [("main", "succeeded")]),
        ("exit 8", [("main", "failed"), ("by_code", "succeeded")]),
        pytest.param(
            "kill -TERM $$", [("main", "failed"), ("by_signal", "succeeded")], marks=needs_signals
        ),
    ],
)
def test_on_exit_by_code_and_signal(memory_sim, script, ran):
    memory_sim.scheduler.register(Job(nothing, name="by_code"), Job(nothing, name="by_signal"))
    on_exit = {3: [], range(7, 10): "by_code", "SIGTERM": "by_signal"}
    memory_sim.scheduler.launch(Job(ProcessTask(script, shell=True), name="main", on_exit=on_exit))
    memory_sim.advance(1)
    assert [(run.name, run.outcome) for run in memory_sim.runs] == ran


def test_each_run_has_its_own_bounded_log(sim, run_log_handler):
    def chatty(context):
        context.log.info("first")
        logging.getLogger("app").warning("careful")
        for number in range(20_000):
            context.log.debug("line %d \udcff", number)

    sim.scheduler.launch(chatty).join()
    sim.scheduler.launch(nothing).join()
    loud, quiet = sim.runs
    assert loud.log.startswith("INFO chainsched.task: first\nWARNING app: careful\n")
    assert "line 19999" in loud.log and "left out" in loud.log and len(loud.log) < 100_000
    assert (loud.warned, quiet.warned, quiet.log) == (True, False, "")


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: Retry(0), "attempts"),
        (lambda: Retry(3, backoff=2), "give a delay"),
        (lambda: Retry.tiers({2: "stop", 5: 10}), "stops at 2"),
        (lambda: Job(nothing, timeout=0), 'job "nothing": timeout'),
        (lambda: Job(lambda: 0, max_instances=1), "give it a name"),
        (lambda: Job(nothing, locks=["a", Lock.shared("a")]), "two different ways"),
        (lambda: Job(nothing, on_exit={"sucess": []}), 'did you mean "success"'),
        (lambda: Scheduler().launch(Job(nothing, on_exit={"error": "alert"})), "not registered"),
        (
            lambda: Scheduler().register(
                Job(nothing, locks=Lock.shared("a", 2)), Job(boom, locks=Lock.shared("a", 3))
            ),
            "share one Lock",
        ),
    ],
)
def test_a_contradictory_rule_is_refused_when_declared(declare, words):
    with pytest.raises(ValueError, match=words):
        declare()


@pytest.mark.parametrize("seed", range(2))
def test_on_real_threads_no_limit_is_exceeded_and_no_waiter_starves(store, seed):
    rng, guard, held, broken = random.Random(seed), threading.Lock(), Counter(), []
    choices = [[None, Lock(name), Lock.shared(name, limit=3)] for name in "abc"]

    def make(number):
        locks = [lock for lock in map(rng.choice, choices) if lock]
        rng.shuffle(locks)
        # An exclusive holder takes all three places of a lock.
        uses = Counter({lock.name: 3 if lock.exclusive else 1 for lock in locks} | {number: 1})

        def task(context):
            with guard:
                held.update(uses)
                broken.extend(key for key in uses if held[key] > (2 if key == number else 3))
            context.sleep(0.0002)
            with guard:
                held.subtract(uses)

        return Job(task, name=f"job {number}", locks=locks, max_instances=2)

    jobs, interval = [make(number) for number in range(10)], sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with Scheduler(store=store, service=ThreadPoolService(6)) as scheduler:
            executors = [scheduler.launch(rng.choice(jobs)) for _ in range(200)]
            assert all(executor.join(WAIT) for executor in executors)
    finally:
        sys.setswitchinterval(interval)
    assert broken == []
    assert {executor.status for executor in executors} == {"succeeded"}


@pytest.mark.parametrize("by_name", [True, False])
def test_a_stopped_job_is_known_by_its_functions_name(sim, by_name):
    scheduler, job = sim.scheduler, Job(boom, stop_on_error=True)
    scheduler.register(*[job] * by_name)
    scheduler.schedule("0 * * * *", "boom" if by_name else job, id="x")
    for _ in range(2):
        sim.advance(hours=2)
        assert (
            scheduler.pause("x") and scheduler.resume("x") and "error" in scheduler.get("x").stopped
        )
        assert scheduler.resume_job("boom") and not scheduler.resume_job("boom")
    assert [run.outcome for run in sim.runs] == ["failed", "skipped"] * 2
    assert scheduler.stopped_jobs() == {}


def test_work_that_waits_for_a_window_follows_a_new_version_of_its_job(sim):
    sim.scheduler.register(Job(nothing, window="22:00-23:00"))
    executor = sim.scheduler.launch("nothing")
    sim.advance(60)
    sim.scheduler.register(Job(nothing, window="01:00-02:00"))
    assert executor.join() and sim.now.hour == 1
