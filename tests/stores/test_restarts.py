"""What one run of a program leaves for the next, with downtime on a virtual clock."""

from datetime import UTC, datetime, timedelta

import pytest
from stores.sites import outcomes
from watching import WAIT, boom, eventually, nothing, timeline

from chainsched import Clock, Fork, Job, JobChain, Node, Retry, Scheduler
from chainsched.testing import simulate


def at(hour, minute=0, day=1):
    return datetime(2027, 3, day, hour, minute, tzinfo=UTC)


@pytest.fixture
def life(open_store):
    """Run the program once: from a time, with what it registers and declares before its start."""

    def run(start, *registered, **declared):
        scheduler = Scheduler(timezone="UTC")
        scheduler.register(*registered)
        for id, (trigger, options) in declared.items():
            scheduler.schedule(trigger, nothing, id=id, **options)
        return simulate(scheduler, start, store=open_store())

    return run


@pytest.mark.parametrize("kind", ["declared", "stored"])
@pytest.mark.parametrize(
    ("misfire", "expected"),
    [
        ("once", [("02:00", "missed"), ("04:00", "succeeded")]),
        ("skip", [("02:00", "missed")]),
        ("all", [(f"0{hour}:00", "succeeded") for hour in (2, 3, 4)]),
    ],
)
def test_times_that_pass_while_nothing_runs_follow_misfire(life, kind, misfire, expected):
    declared = {"e": ("0 * * * *", {"misfire": misfire})} if kind == "declared" else {}
    with life(at(0, 30), nothing, **declared) as sim:
        if kind == "stored":
            sim.scheduler.schedule("0 * * * *", "nothing", id="e", misfire=misfire)
        sim.advance(hours=1)
    with life(at(4, 30), nothing, **declared) as sim:
        sim.advance(hours=1)
        assert timeline(sim.runs) == [("01:00", "succeeded"), *expected, ("05:00", "succeeded")]
        assert sum(run.count for run in sim.runs) == 5


def test_declaring_an_entry_again_keeps_its_next_run_and_its_pause(life):
    declared = {"e": (timedelta(hours=5), {})}
    with life(at(0), **declared) as sim:
        sim.scheduler.pause("e")
    with life(at(2), **declared) as sim:
        assert (sim.scheduler.get("e").next_run, sim.scheduler.get("e").paused) == (at(5), True)


def test_a_reschedule_holds_until_the_codes_trigger_changes(life):
    with life(at(0), e=("0 3 * * *", {})) as sim:
        sim.scheduler.reschedule("e", "0 9 * * *")
    with life(at(1), e=("0 3 * * *", {})) as sim:
        assert sim.scheduler.get("e").next_run == at(9)
    with life(at(2), e=("0 4 * * *", {})) as sim:
        assert sim.scheduler.get("e").next_run == at(4)


def test_an_entry_that_is_no_longer_declared_stays_until_it_is_descheduled(life):
    with life(at(0), e=("0 3 * * *", {})):
        pass
    with life(at(1)) as sim:
        sim.advance(days=1)
        assert (sim.runs, [entry.id for entry in sim.scheduler.entries]) == ([], ["e"])
        assert "parked" in sim.scheduler.explain("e")
        sim.scheduler.deschedule("e")
        assert sim.scheduler.entries == []


def test_a_one_off_runs_once_with_its_arguments_however_often_it_is_scheduled(life):
    calls = []
    remind = Job(lambda *args, **kwargs: calls.append((args, kwargs)), name="remind")
    for start in (at(0), at(1), at(6), at(7)):
        with life(start, remind) as sim:
            sim.scheduler.schedule(at(5), "remind", id="r", args=[at(9)], kwargs={"to": "x"})
            sim.advance(minutes=1)
    assert calls == [((at(9),), {"to": "x"})]


def test_what_could_not_survive_a_restart_is_refused_with_the_way_out(open_store):
    scheduler = Scheduler(store=open_store())
    with pytest.raises(ValueError, match=r"scheduler\.register\(nothing\)"):
        scheduler.schedule(at(0), nothing)
    with pytest.raises(ValueError, match="needs an id"):
        scheduler.schedule("0 3 * * *", lambda: None)
    with pytest.raises(ValueError, match="needs an id"):
        scheduler.schedule("0 3 * * *", "nothing")


def test_a_retry_that_waits_keeps_its_time_and_its_count(life):
    job = Job(boom, retry=Retry(attempts=3, delay=3600))
    with life(at(0), job) as sim:
        sim.scheduler.launch("boom")
        sim.advance(minutes=1)
    with life(at(0, 30), job) as sim:
        sim.advance(days=1)
        assert [(run.attempt, run.started) for run in sim.runs] == [
            (n + 1, at(n)) for n in range(3)
        ]


def test_error_counts_and_a_stopped_job_are_kept(life):
    job = Job(boom, retry=Retry.tiers({1: 3600, 2: "stop"}))
    with life(at(0), job) as sim:
        sim.scheduler.launch("boom")
        sim.advance(minutes=1)
    with life(at(2), job) as sim:
        sim.advance(minutes=1)
    with life(at(3), job) as sim:
        assert "2 errors in a row" in sim.scheduler.stopped_jobs()["boom"]


def test_a_fork_goes_on_with_the_branches_that_had_not_ended(life):
    def wait(context):
        context.sleep(context.payload)
        return -context.payload

    chain = JobChain("fan", [Fork("out", each=wait)])
    with life(at(0), chain) as sim:
        sim.scheduler.orders.add("fan", id="o", payload=[1, 600, 2])
        sim.advance(minutes=1)
    with life(at(1), chain) as sim:
        order = sim.scheduler.orders.get("fan", "o").wait()
        assert order.payload == [-1, -600, -2]
        assert outcomes(order.steps())[:4] == ["succeeded", "succeeded", "stopped", "succeeded"]


def test_old_history_and_finished_orders_go_but_each_entrys_last_run_stays(life, open_store):
    chain = JobChain("c", [Node("a", nothing)])
    with life(at(0), chain, rare=("0 1 1 * *", {}), often=("0 1,2 * * *", {})) as sim:
        sim.scheduler.orders.add("c", id="done").wait()
        sim.scheduler.orders.add("c", id="held", at=at(9)).suspend()
        sim.advance(hours=3)
    clock = Clock()
    clock.now = at(0, day=9).timestamp
    with Scheduler(store=open_store(keep=timedelta(days=7), lease=1), clock=clock) as scheduler:
        eventually(lambda: [order.id for order in scheduler.orders.list()] == ["held"])
        kept = {run.entry: run.due for run in scheduler.history.list()}
        assert (kept, len(scheduler.history.list())) == ({"rare": at(1), "often": at(2)}, 2)
        scheduler.register(chain)
        assert len(scheduler.orders.add("c", id="done").wait(WAIT).steps()) == 1
