import subprocess
import sys
from datetime import datetime

import pytest
from prometheus_client import CollectorRegistry, generate_latest
from watching import boom, nothing, sleeper

from chainsched import Job, JobChain, ProcessTask, Retry, Scheduler
from chainsched.notify import gauges
from chainsched.notify.metrics import Metrics


@pytest.fixture
def registry():
    return CollectorRegistry()


@pytest.fixture
def read(registry):
    return lambda metric, **labels: registry.get_sample_value(f"chainsched_{metric}", labels)


def test_runs_are_counted_and_timed(memory_sim, registry, read):
    def export(context):
        context.sleep(20)
        assert context.attempt == 2

    scheduler = memory_sim.scheduler
    Metrics(scheduler, registry=registry)
    job = Job(export, name="export", retry=Retry(attempts=2), max_instances=1, window="01:00-02:00")
    scheduler.launch(job).join()
    ended = memory_sim.now.timestamp()
    scheduler.pause(scheduler.schedule("0 * * * *", job))
    memory_sim.advance(hours=2)
    outcomes = ("retried", "succeeded", "skipped")
    assert [read("runs_total", name="export", outcome=it) for it in outcomes] == [1, 1, 2]
    assert read("run_duration_seconds_sum", name="export") == 40
    assert read("run_lateness_seconds_sum", name="export") == 3600
    assert read("last_success_timestamp_seconds", name="export") == ended
    assert read("healthy") == 1


def test_orders_are_counted_by_node(sim, registry, read):
    def fetch(): ...

    def upload(): ...

    sim.scheduler.register(JobChain.of("thumbs", fetch, upload))
    Metrics(sim.scheduler, registry=registry)
    sim.scheduler.orders.add("thumbs").wait()
    sim.scheduler.set_node("thumbs", "upload", "stop")
    sim.scheduler.orders.add_many("thumbs", [{}] * 3)
    sim.advance()
    assert read("orders", chain="thumbs", state="upload", status="waiting") == 3
    assert read("orders_finished_total", chain="thumbs", status="succeeded") == 1


def test_the_last_success_is_known_from_before(sim, registry, read):
    sim.scheduler.schedule("0 1 * * *", Job(dict, name="nightly"))
    sim.advance(hours=3)
    Metrics(sim.scheduler, registry=registry)
    assert read("last_success_timestamp_seconds", name="nightly") == sim.now.timestamp() - 7200


def test_names_beyond_the_limit_share_a_label(memory_sim, registry, read):
    metrics = Metrics(memory_sim.scheduler, registry=registry, max_names=3)
    for number in range(10):
        memory_sim.scheduler.launch(Job(dict, name=f"job-{number}"))
    memory_sim.advance()
    assert read("runs_total", name="(other)", outcome="succeeded") == 7
    metrics.close()
    assert generate_latest(registry) == b""


def test_a_missing_extra_says_what_to_install():
    script = "import sys; sys.modules['prometheus_client'] = None; import chainsched.notify.metrics"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install "chainsched[metrics]"' in done.stderr


def test_a_pause_of_everything_shows(memory_sim, registry, read):
    Metrics(memory_sim.scheduler, registry=registry)
    assert read("paused") == 0
    memory_sim.scheduler.pause_all()
    assert read("paused") == 1


def test_a_process_that_only_watches_tells_of_the_members(open_store, registry, read):
    def upload(): ...

    Metrics(Scheduler(store=open_store()), registry=registry)
    assert read("healthy") == 0
    with Scheduler(store=open_store()) as member:
        member.orders.add(JobChain.of("thumbs", upload)).wait()
        member.set_node("thumbs", "upload", "stop")
        member.orders.add("thumbs")
        assert read("healthy") == 1
        assert read("orders", chain="thumbs", state="upload", status="waiting") == 1
    assert read("healthy") == 0


def test_the_last_success_follows_those_of_other_members(open_store, simulation, registry, read):
    start = datetime(2027, 3, 1)
    member, other = (simulation(Scheduler(), start, store=open_store()) for _ in range(2))
    Metrics(other.scheduler, registry=registry)
    member.scheduler.schedule("0 0 * * *", Job(dict, name="nightly"))
    for _ in range(2):
        member.advance(days=1)
        other.advance(days=1)
        assert read("last_success_timestamp_seconds", name="nightly") == member.now.timestamp()


def test_a_programs_secrets_are_in_no_label(memory_sim, registry):
    Metrics(memory_sim.scheduler, registry=registry)
    memory_sim.scheduler.launch(ProcessTask("true postgres://app:hunter2@db/x")).join()
    assert b"runs_total{" in generate_latest(registry)
    assert b"hunter2" not in generate_latest(registry)


def test_a_first_failure_is_an_increase_and_stays_open_until_it_is_dismissed(sim, registry, read):
    def figures():
        return [
            read("runs_total", name="nightly", outcome="failed"),
            read("open_failures", name="nightly"),
            read("runs_total", name="upload", outcome="failed"),
            read("orders_finished_total", chain="thumbs", status="failed"),
            read("open_failures", name="thumbs"),
        ]

    Metrics(sim.scheduler, registry=registry)
    sim.scheduler.schedule("0 1 * * *", Job(boom, name="nightly"))
    sim.scheduler.register(JobChain.of("thumbs", Job(boom, name="upload")))
    assert figures() == [0] * 5
    sim.scheduler.orders.add("thumbs")
    sim.advance(hours=2)
    assert figures() == [1] * 5
    sim.scheduler.history.dismiss()
    assert figures() == [1, 0, 1, 1, 0]


def test_a_filter_by_name_finds_each_metric(memory_sim, registry):
    Metrics(memory_sim.scheduler, registry=registry)
    memory_sim.scheduler.orders.add(JobChain.of("thumbs", nothing)).wait()
    memory_sim.scheduler.launch(nothing).join()
    families = list(registry.collect())
    assert all(it.samples for it in families)
    for name in {sample.name for it in families for sample in it.samples}:
        [found] = registry.restricted_registry([name]).collect()
        assert {sample.name for sample in found.samples} == {name}


def test_a_step_waits_from_when_it_is_ready(sim, registry, read):
    Metrics(sim.scheduler, registry=registry)
    sim.scheduler.register(JobChain.of("thumbs", sleeper(600), Job(nothing, name="upload")))
    sim.scheduler.set_node("thumbs", "upload", "stop")
    sim.scheduler.orders.add_many("thumbs", [{}] * 2)
    sim.advance(minutes=15)
    assert [read(it, name="upload") for it in ("backlog", "backlog_age_seconds")] == [2, 300]
    sim.scheduler.set_node("thumbs", "upload", "run")
    sim.advance()
    assert [read(it, name="upload") for it in ("backlog", "backlog_age_seconds")] == [0, 0]
    assert read("run_wait_seconds_sum", name="upload") == 600


def test_a_large_count_is_taken_once_a_minute(memory_sim, registry, read, monkeypatch):
    monkeypatch.setattr(gauges, "LARGE", 3)
    scheduler = memory_sim.scheduler
    Metrics(scheduler, registry=registry)
    scheduler.register(Job(nothing, name="report"))
    scheduler.stop_job("report")
    sizes = []
    for _ in range(5):
        scheduler.launch("report")
        memory_sim.advance(seconds=30)
        sizes.append(read("backlog", name="report"))
    assert sizes == [1, 2, 3, 3, 5]


def test_a_function_is_at_zero_under_the_name_that_its_runs_have(memory_sim, registry, read):
    Metrics(memory_sim.scheduler, registry=registry)
    job = memory_sim.scheduler.job(boom)
    assert read("runs_total", name="watching.boom", outcome="failed") == 0
    memory_sim.scheduler.launch(job).join()
    assert read("runs_total", name="watching.boom", outcome="failed") == 1
    assert read("open_failures", name="watching.boom") == 1


def test_idle_jobs_do_not_take_a_chains_label(memory_sim, registry, read):
    jobs = [Job(dict, name=f"job-{number}") for number in range(5)]
    memory_sim.scheduler.register(*jobs, JobChain.of("thumbs", nothing))
    Metrics(memory_sim.scheduler, registry=registry, max_names=3)
    assert read("open_failures", name="thumbs") == 0
    assert read("runs_total", name="(other)", outcome="failed") == 0
