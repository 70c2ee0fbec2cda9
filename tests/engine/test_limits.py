from collections import Counter
from datetime import datetime
from enum import Enum
from random import Random

import pytest

from chainsched import (
    Fork,
    Job,
    JobChain,
    Limit,
    ManualService,
    Rate,
    Retry,
    Scheduler,
    Start,
    ThreadPoolService,
)
from chainsched.engine.dispatch import rings


class Calls:
    """A task that notes when it begins for whom, and how many run for each at once."""

    def __init__(self, sim, takes=0):
        self.sim, self.takes, self.began = sim, takes, sim.now
        self.starts, self.inside, self.most = [], Counter(), Counter()

    def job(self, *limits, name="call", **rules):
        def call(context, tenant=None):
            tenant = tenant or context.params.get("tenant") or (context.payload or {}).get("tenant")
            self.starts.append((round((context.now - self.began).total_seconds(), 3), tenant))
            self.inside[tenant] += 1
            self.most[tenant] = max(self.most[tenant], self.inside[tenant])
            context.sleep(self.takes)
            self.inside[tenant] -= 1

        self.sim.scheduler.register(job := Job(call, name=name, limits=limits, **rules))
        return job

    def launch(self, job, *tenants):
        return [self.sim.scheduler.launch(job, args=(tenant,)) for tenant in tenants]

    def times(self, tenant=None):
        return [at for at, its in self.starts if tenant in (None, its)]


def test_a_key_at_its_limit_holds_up_no_other(sim):
    calls = Calls(sim, takes=10)
    job = calls.job(Limit(2, key="tenant"))
    calls.launch(job, *["large"] * 30)
    sim.advance(1)
    calls.launch(job, "small")
    sim.advance(200)

    assert calls.times("small") == [1]
    assert calls.times("large") == [10 * (number // 2) for number in range(30)]


def test_keys_take_turns_at_the_workers(store, simulation):
    sim = simulation(Scheduler(service=ThreadPoolService(1)), datetime(2027, 3, 1), store=store)
    calls = Calls(sim, takes=1)
    calls.launch(calls.job(Limit(5, key="tenant")), *"aaaa", *"bbbb", *"cccc")
    sim.advance(20)

    order = [tenant for _, tenant in calls.starts]
    assert all(set(order[start : start + 3]) == set("abc") for start in (0, 3, 6, 9)), order


def test_a_rate_allows_so_many_starts_in_any_stretch(sim):
    calls = Calls(sim)
    job = calls.job(Rate(3, per=10))
    calls.launch(job, "a", "a")
    sim.advance(4)
    calls.launch(job, *"aaaaaa")
    sim.advance(60)

    assert calls.times() == [0, 0, 4, 10, 10, 14, 20, 20]


def test_a_rate_counts_starts_and_not_how_long_runs_take(sim):
    calls = Calls(sim, takes=100)
    calls.launch(calls.job(Rate(2, per=1)), *"aaaaa")
    sim.advance(200)

    assert calls.times() == [0, 0, 1, 1, 2]


def test_retries_count_against_a_rate(sim):
    def flaky():
        raise OSError("no")

    job = Job(flaky, limits=Rate(1, per=30), retry=Retry(attempts=3, delay=0))
    sim.scheduler.register(job)
    sim.scheduler.launch(job)
    sim.advance(100)

    assert [f"{run.started:%M:%S}" for run in sim.runs] == ["00:00", "00:30", "01:00"]


def test_a_run_that_its_condition_skips_uses_up_no_start(sim):
    calls, verdicts = Calls(sim), iter([False, True])
    calls.launch(calls.job(Rate(1, per=30), condition=lambda: next(verdicts)), "a", "a")
    sim.advance(60)

    assert calls.times() == [0]


def test_jobs_share_a_limit_by_its_name_and_neither_starves(sim):
    calls, shared = Calls(sim, takes=5), Limit(1, key="tenant", name="api")
    one, other = calls.job(shared, name="one"), calls.job(shared, name="other")
    calls.launch(one.name, *"aaaa")
    [last] = calls.launch(other.name, "a")
    sim.advance(12)

    assert last.status == "succeeded"
    sim.advance(60)
    assert (len(calls.starts), calls.most["a"]) == (5, 1)


def test_a_stopped_job_keeps_no_place_of_a_shared_limit(sim):
    calls, shared = Calls(sim), Limit(1, key="tenant", name="api")
    one, other = calls.job(shared, name="one"), calls.job(shared, name="other")
    sim.scheduler.stop_job("one")
    runs = calls.launch(one, "a") + calls.launch(other, "a")
    sim.advance(1)

    assert [run.status for run in runs] == ["waiting", "succeeded"]


def test_work_that_waits_for_its_key_holds_up_no_lock_and_no_lower_priority(sim):
    calls = Calls(sim)
    calls.launch(calls.job(Rate(1, per=100, key="tenant"), locks="db", priority=5), "a", "a")
    calls.launch(calls.job(name="other", locks="db"), "b")
    sim.advance(200)

    assert calls.starts == [(0, "a"), (0, "b"), (100, "a")]


def test_a_key_is_an_argument_a_parameter_or_in_the_payload(sim):
    class Tenant(Enum):
        A = "a"

    calls, scheduler = Calls(sim, takes=10), sim.scheduler
    job = calls.job(Limit(1, key="tenant"))
    scheduler.register(JobChain.of("line", job), JobChain.of("wide", Fork("each", each=job)))
    scheduler.launch(job, kwargs={"tenant": Tenant.A})
    scheduler.launch(job, params={"tenant": "a"})
    scheduler.orders.add("line", payload={"tenant": "a"})
    scheduler.orders.add("wide", payload=[{"tenant": "a"}] * 2)
    scheduler.schedule(datetime(2027, 3, 1, 0, 0, 1), job, args=("a",))
    scheduler.launch(Job(print, on_exit={"success": Start(job)}), params={"tenant": "a"})
    sim.advance(100)

    assert calls.times() == [0, 10, 20, 30, 40, 50, 60]


def test_an_unregistered_job_has_its_limits_too(sim):
    starts = []

    def call(context, tenant):
        starts.append((f"{context.now:%S}", tenant))
        context.sleep(5)

    job = Job(call, limits=[Limit(1, key="tenant"), Rate(2, per=3)])
    for tenant in "aabc":
        sim.scheduler.launch(job, args=(tenant,))
    sim.advance(20)

    assert [at for at, _ in starts] == ["00", "00", "03", "05"]
    assert Counter(tenant for _, tenant in starts) == {"a": 2, "b": 1, "c": 1}


def test_a_limit_that_a_deploy_adds_changes_or_drops_applies_to_waiting_work(sim):
    calls, scheduler = Calls(sim, takes=10), sim.scheduler
    calls.job()
    scheduler.stop_job("call")
    calls.launch("call", *"aaaaaa")
    calls.job(Limit(1, key="tenant"))
    scheduler.resume_job("call")
    sim.advance(5)
    calls.job(Limit(2, key="tenant"))
    sim.advance(1)
    calls.job()
    sim.advance(1)

    assert calls.times() == [0, 5, 6, 6, 6, 6]


def test_work_that_lacks_its_key_is_refused_where_it_is_added(sim):
    scheduler, job = sim.scheduler, Calls(sim).job(Limit(1, key="tenant"))
    scheduler.register(JobChain.of("line", job))
    for add in (
        lambda: scheduler.launch(job, params={"tennant": "a"}),
        lambda: scheduler.schedule("* * * * *", job, id="e", params={"tennant": "a"}),
        lambda: scheduler.orders.add("line", payload={"tennant": "a"}),
    ):
        with pytest.raises(ValueError, match=r'limit for each "tenant".*did you mean "tennant"'):
            add()
    with pytest.raises(ValueError, match='"tenant" is a list'):
        scheduler.launch(job, args=(["a"],))


def test_a_later_step_that_lacks_its_key_fails_by_name_and_does_not_run(sim):
    calls = Calls(sim)
    job = calls.job(Limit(1, key="tenant"), retry=Retry(attempts=5))
    order = sim.scheduler.orders.add(JobChain.of("line", dict, job)).wait()

    assert (order.status, calls.starts, len(order.steps())) == ("failed", [], 2)
    assert 'limit for each "tenant"' in order.error


def test_explain_names_the_key_and_its_count(sim):
    calls, orders = Calls(sim, takes=10), sim.scheduler.orders
    line = JobChain.of("line", calls.job(Limit(2, key="tenant"), Rate(3, per=60)))
    added = [orders.add(line, params={"tenant": tenant}) for tenant in "aaa"]
    sim.advance(1)
    added += [orders.add(line, params={"tenant": "b"}) for _ in range(2)]
    sim.advance(1)

    assert added[2].explain() == (
        'it waits because the limit of "call" for tenant "a" is reached: 2 of 2 are running'
    )
    assert added[4].explain() == (
        'it waits because the rate of "call" is reached: 3 of 3 have started within 60 s, '
        "and the next may start at 2027-03-01 00:01:00+01:00"
    )


def test_a_key_with_room_is_found_among_more_full_ones_than_a_step_looks_at(sim, monkeypatch):
    monkeypatch.setattr(rings, "MAX_WINDOW", 16)
    calls = Calls(sim)
    job = calls.job(Rate(1, per=86400, key="tenant"))
    calls.launch(job, *[f"t{number}" for number in range(60)] * 2)
    sim.advance(100)
    assert calls.times() == [0] * 60
    for number in range(10):
        calls.launch(job, f"new{number}")
        sim.advance(1)
    sim.advance(days=2)

    assert [round(at) for at in calls.times()[60:]] == [*range(100, 110), *[86400] * 60]


def test_a_rate_follows_a_clock_that_is_set_back(sim):
    calls = Calls(sim)
    runs = calls.launch(calls.job(Rate(1, per=60)), "a", "a")
    sim.advance(10)
    sim.jump(hours=-5)
    sim.advance(49)
    assert runs[1].status == "waiting"
    sim.advance(2)
    assert runs[1].status == "succeeded"


def test_a_lent_thread_minds_keys_and_rates(store):
    seen = []
    job = Job(lambda tenant: seen.append(tenant), name="j", limits=Rate(1, 3600, key="tenant"))
    scheduler = Scheduler(store=store, service=ManualService())
    scheduler.register(job, JobChain.of("line", job.bind("a")))
    with scheduler:
        for tenant in "aab":
            scheduler.launch(job, args=(tenant,))
        scheduler.run_pending()
        assert (sorted(seen), scheduler.orders.run("line").status) == (["a", "b"], "waiting")


def test_a_run_cannot_wait_for_the_one_place_of_its_own_key(memory_sim):
    def parent(context, tenant, child=None):
        return child and context.scheduler.launch(job, args=(child,)).result()

    job = Job(parent, limits=Limit(1, key="tenant"))
    assert memory_sim.scheduler.launch(job, args=("a", "b")).result() is None
    with pytest.raises(RuntimeError, match="would wait forever"):
        memory_sim.scheduler.launch(job, args=("a", "a")).result()


@pytest.mark.parametrize("seed", range(3))
def test_random_work_never_exceeds_a_limit_or_a_rate_and_all_of_it_runs(sim, seed):
    rng, calls = Random(seed), Calls(sim)
    limits = [Limit(2, key="tenant", name="n"), Rate(3, 5, key="tenant", name="n")]
    limits += [Rate(7, per=2, name="all")]
    jobs = [calls.job(*limits, name=name, priority=rng.choice([0, 1])) for name in "xy"]
    for _ in range(120):
        calls.takes = rng.choice([0, 0, 1, 3])
        calls.launch(rng.choice(jobs), f"t{min(rng.randrange(25), rng.randrange(25))}")
        if rng.random() < 0.2:
            sim.advance(rng.choice([0, 0.5, 2]))
    sim.advance(100)

    assert (len(calls.starts), max(calls.most.values())) in ((120, 1), (120, 2))
    for tenant, count, per in [(None, 7, 2), *((it, 3, 5) for it in calls.most)]:
        times = calls.times(tenant)
        assert all(b - a >= per for a, b in zip(times, times[count:], strict=False)), tenant


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Limit(0), "whole number, 1 or more"),
        (lambda: Rate(10**6, per=1), "at most 100,000"),
        (lambda: Rate(1, per=0), "more than 0 seconds"),
        (lambda: Job(print, limits=[3]), "limits are such as"),
        (lambda: Job(print, limits=[Limit(1), Limit(2)]), "count the same thing"),
        (lambda: Job(lambda: 0, limits=Limit(1)), "give it a name="),
        (
            lambda: Scheduler().register(
                Job(print, limits=Limit(1, name="api")), Job(dict, limits=Limit(2, name="api"))
            ),
            'limit "api" has the limit',
        ),
    ],
)
def test_a_bad_limit_is_refused_where_it_is_declared(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_a_lent_thread_finds_a_new_key_among_many_full_ones(monkeypatch):
    monkeypatch.setattr(rings, "MAX_WINDOW", 16)
    monkeypatch.setattr(rings, "REST", 0.5)
    job = Job(lambda tenant: None, name="j", limits=Rate(1, 3600, key="tenant"))
    scheduler = Scheduler(service=ManualService())
    for tenant in [*range(50)] * 2:
        scheduler.launch(job, args=(tenant,))
    assert scheduler.run_pending() == 50
    scheduler.launch(job, args=("new",))
    assert scheduler.run_pending() == 1


def test_explain_takes_the_id_of_a_launch(sim):
    calls = Calls(sim, takes=10)
    _, run = calls.launch(calls.job(Limit(1, key="tenant")), "a", "a")
    sim.advance(1)
    assert sim.scheduler.explain(run.id) == (
        'It waits because the limit of "call" for tenant "a" is reached: 1 of 1 are running.'
    )
    run.join()
    assert sim.scheduler.explain(run.id).endswith(
        "began at 2027-03-01 00:00:10+01:00 and succeeded."
    )
