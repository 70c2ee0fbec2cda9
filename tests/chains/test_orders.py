import threading
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import uuid4
from zoneinfo import ZoneInfo

import pytest
from watching import Recorder, boom, flaky, nothing, sleeper, starts, timeline

from chainsched import (
    End,
    Fork,
    Goto,
    Job,
    JobChain,
    ManualService,
    MemoryStore,
    Node,
    Order,
    PayloadError,
    ProcessTask,
    Retry,
    Scheduler,
    SchedulerListener,
    Setback,
)


def add_one(context):
    return context.payload + 1


def path_of(order):
    return [(step.state, step.outcome) for step in order.steps()]


def test_an_order_carries_its_payload_through_the_states(sim):
    def edit(context):
        context.payload["n"] += context.params["by"]

    sim.scheduler.add_listener(listener := Recorder())
    chain = JobChain.of("c", Job(edit, params={"by": 1}), edit, nothing)
    order = sim.scheduler.orders.add(chain, id="x", payload={"n": 1}, params={"by": 10}).wait()
    assert (order.status, order.state, order.payload) == ("succeeded", "nothing", {"n": 21})
    assert [event for event in listener.events if event != "launching 1"] == [
        *("succeeded", "moved edit_2", "succeeded", "moved nothing"),
        *("succeeded", "finished succeeded"),
    ]


def test_payloads_come_back_as_themselves(sim):
    ambiguous = datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))
    payload = [
        ambiguous,
        date.min,
        Decimal("1.10"),
        uuid4(),
        Path("a"),
        {"$chainsched": 1},
        "\0\udcff",
    ]
    order = sim.scheduler.orders.add(
        JobChain.of("c", lambda context: context.payload), payload=payload
    )
    assert repr(order.wait().payload) == repr(payload)


def test_a_payload_that_cannot_be_stored_is_refused_or_fails_its_step_without_retry(sim):
    chain = JobChain.of("c", Job(lambda: {"file": object()}, retry=Retry(3)))
    with pytest.raises(PayloadError, match="under 'big'"):
        sim.scheduler.orders.add(chain, payload={"small": 1, "big": "x" * 1_000_000})
    with pytest.raises(PayloadError, match=r"payload\[1\] has a key that is no str"):
        sim.scheduler.orders.add(chain, payload={1: 2})
    order = sim.scheduler.orders.add(chain).wait()
    assert "payload['file']" in order.error and len(order.steps()) == 1


def test_a_store_that_does_not_copy_passes_any_object():
    scheduler, thing = Scheduler(store=MemoryStore(copy=False), service=ManualService()), object()
    assert (
        scheduler.orders.run(
            JobChain.of("c", lambda context: context.payload), payload=thing
        ).payload
        is thing
    )


def test_the_error_branch_is_taken_once_and_retry_goes_back_to_the_failed_step(sim):
    load, errors = flaky(3), []

    def attempt(context):
        context.payload.append("touched")
        load()

    def clean_up(context):
        errors.append(context.order.error)
        return ["cleaned"]

    nodes = [
        Node("load", Job(attempt, retry=Retry(3, delay=5)), next_state="done", error_state="clean"),
        Node("clean", clean_up, next_state="failed"),
        End("done"),
        End("failed"),
    ]
    order = sim.scheduler.orders.add(JobChain("etl", nodes), payload=[]).wait()
    assert (order.status, order.state, errors) == ("failed", "failed", ["ValueError: failure 3"])
    assert order.log().count("Traceback") == 3
    order = order.retry().wait()
    assert (order.status, order.state, order.payload, order.error) == (
        "succeeded",
        "done",
        ["touched"],
        None,
    )


@pytest.mark.parametrize(
    ("task", "state", "status"),
    [
        (flaky(9, KeyError), "lookup", "failed"),
        (ProcessTask("exit 4", shell=True), "four", "succeeded"),
        (boom, "other", "failed"),
        (lambda: Goto("lookup"), "lookup", "succeeded"),
        (lambda: Goto("nowhere"), "other", "failed"),
    ],
)
def test_routing(sim, task, state, status):
    node = Node("a", task, error_state="other", on_exit={LookupError: "lookup", 4: "four"})
    chain = JobChain("c", [node, End("done"), End("lookup"), End("four", ok=True), End("other")])
    order = sim.scheduler.orders.add(chain).wait()
    assert (order.state, order.status) == (state, status)


def test_a_runaway_loop_meets_its_limit(sim):
    chain = JobChain("c", [Node("spin", lambda: Goto("spin"))], max_steps=25)
    order = sim.scheduler.orders.add(chain).wait()
    assert "max_steps=25" in order.error and len(order.steps()) == 25


def test_delays_and_setbacks(sim):
    def not_yet():
        raise Setback()

    table = Retry.tiers({1: 10, 3: 100, 4: "stop"})
    nodes = [
        Node("poll", not_yet, delay=5, setbacks=table, error_state="late"),
        End("done"),
        End("late"),
    ]
    order = sim.scheduler.orders.add(
        JobChain("c", nodes), at=sim.now + timedelta(seconds=60)
    ).wait()
    assert (order.state, starts(sim, sim.steps)) == ("late", [65, 75, 85, 185])


def test_on_error_may_suspend_or_set_back(sim):
    nodes = [
        Node("a", flaky(1), on_error="setback", setbacks=Retry(2, delay=30)),
        Node("b", flaky(1), on_error="suspend"),
    ]
    order = sim.scheduler.orders.add(JobChain("c", nodes)).wait()
    assert (order.status, order.state, sim.now.second) == ("suspended", "b", 30)
    assert order.resume().wait().status == "succeeded"


def test_an_id_makes_adding_idempotent_unless_it_replaces(sim):
    orders, chain = sim.scheduler.orders, JobChain.of("c", sleeper(10), add_one)
    orders.add(chain, id="x", payload=1)
    assert orders.add(chain, id="x", payload=2).payload == 1
    sim.advance(1)
    assert orders.add(chain, id="x", payload=30, replace=True).wait().payload == 31
    assert orders.count("c") == 1


def test_bulk_adding_listing_and_counting(sim):
    orders, chain = sim.scheduler.orders, JobChain.of("c", add_one)
    with pytest.raises(PayloadError, match=r"orders\[1\]"):
        orders.add_many(chain, [{"payload": 1}, {"payload": object()}])
    orders.add_many(
        chain, [{"id": str(n), "payload": n if n % 2 else "text"} for n in (1, 2, 3, 3)]
    )
    sim.advance(0)
    assert [order.id for order in orders.list()] == ["3", "2", "1"]
    assert [order.id for order in orders.list("c", status="succeeded", offset=1)] == ["1"]
    assert orders.counts("c") == {("add_one", "succeeded"): 2, ("add_one", "failed"): 1}


def test_max_orders_priority_and_start_and_end_states(sim):
    chain = JobChain("c", [Node(state, sleeper(10)) for state in "abcd"], max_orders=1)
    for id, priority in (("plain", 0), ("urgent", 1)):
        sim.scheduler.orders.add(chain, id=id, priority=priority, state="b", end_state="c")
    sim.advance(100)
    assert [(step.order_id[0], step.state) for step in sim.steps] == [
        ("u", "b"),
        ("u", "c"),
        ("p", "b"),
        ("p", "c"),
    ]


def test_an_entrys_run_lasts_until_its_order_ends(sim):
    chain = JobChain.of("c", sleeper(90), boom)
    sim.scheduler.schedule("1-2 0 * * *", chain, id="nightly", params={"day": 1})
    sim.advance(hours=1)
    assert timeline(sim.runs) == [("00:01", "failed"), ("00:02", "skipped")]
    assert sim.scheduler.orders.list("c")[0].params == {"day": 1}
    executor = sim.scheduler.run_now("nightly")
    assert executor.join() and executor.status == "failed"


@pytest.mark.parametrize(
    ("act", "status", "path"),
    [
        (lambda order: order.suspend(), "suspended", [("a", "succeeded")]),
        (lambda order: order.cancel(), "cancelled", [("a", "stopped")]),
        (lambda order: order.move("c"), "succeeded", [("a", "succeeded"), ("c", "succeeded")]),
        (lambda order: order.suspend().resume(), "succeeded", [(s, "succeeded") for s in "abc"]),
    ],
)
def test_steering_while_a_step_runs(sim, act, status, path):
    order = sim.scheduler.orders.add(JobChain("c", [Node(state, sleeper(10)) for state in "abc"]))
    sim.advance(5)
    assert act(order).status == "running"
    assert (order.wait().status, path_of(order)) == (status, path)


def test_a_node_can_be_stopped_or_skipped(sim):
    scheduler = sim.scheduler
    scheduler.register(JobChain("c", [Node("a", boom), Node("b", nothing)]))
    scheduler.set_node("c", "a", "stop")
    order = scheduler.orders.add("c")
    sim.advance(60)
    assert order.explain() == 'it waits because node "a" is stopped'
    scheduler.set_node("c", "a", "skip")
    assert path_of(order.wait()) == [("a", "skipped"), ("b", "succeeded")]


def test_an_order_whose_state_is_gone_is_parked_and_can_be_moved(sim):
    scheduler = sim.scheduler
    order = scheduler.orders.add(JobChain("c", [Node("a", nothing), Node("old", boom, delay=10)]))
    sim.advance(1)
    scheduler.register(JobChain("c", [Node("a", nothing), Node("new", nothing)]))
    sim.advance(60)
    assert 'has no state "old"' in order.explain() and not scheduler.health()
    with pytest.raises(ValueError, match='did you mean "new"'):
        order.move("neww")
    assert order.move("new").wait().status == "succeeded"


def test_one_job_serves_two_chains_and_runs_alone(sim):
    scheduler = sim.scheduler
    scheduler.register(
        Job(sleeper(10), name="job", max_instances=1),
        JobChain.of("a", "job"),
        JobChain.of("b", "job"),
    )
    scheduler.orders.add("a")
    scheduler.orders.add("b")
    scheduler.launch("job").join()
    assert starts(sim, [*sim.steps, *sim.runs]) == [0, 10, 20]


def test_a_fork_joins_its_results_in_order(sim):
    def slowly(context):
        context.sleep(context.payload)
        return -context.payload

    nested = JobChain.of("twice", add_one, add_one)
    nodes = [
        Node("nested", nested),
        Fork("fixed", [nested, add_one]),
        Node("wrap", lambda context: {"items": context.payload}),
        Fork("each", each=slowly, over="items", into="results"),
    ]
    order = sim.scheduler.orders.add(JobChain("c", nodes), payload=0).wait()
    assert (order.payload, sim.now.second) == ({"items": [4, 3], "results": [-4, -3]}, 4)
    assert len(order.steps()) == 8 and sim.scheduler.orders.count() == 1


@pytest.mark.parametrize(
    ("on_failure", "other", "runs"), [("wait", "succeeded", 3), ("cancel", "cancelled", 4)]
)
def test_a_failed_branch_fails_the_fork_and_retry_runs_only_what_is_left(
    sim, on_failure, other, runs
):
    chain = JobChain("c", [Fork("f", [sleeper(10), flaky(1)], on_failure=on_failure)])
    order = sim.scheduler.orders.add(chain).wait()
    assert order.error == "branch 2 failed: ValueError: failure 1"
    assert [branch.status for branch in order.branches()] == [other, "failed"]
    assert (order.retry().wait().payload, len(order.steps())) == ([None, 2], runs)


def test_a_cancelled_branch_fails_the_fork_and_a_cancelled_order_takes_its_branches(sim):
    chain = JobChain("c", [Fork("f", each=sleeper(10))])
    first, second = (sim.scheduler.orders.add(chain, payload=[1, 2]) for _ in range(2))
    sim.advance(1)
    first.branches()[0].cancel()
    assert second.cancel().wait().status == "cancelled" and sim.now.second == 1
    assert first.wait().error == "branch 1 was cancelled"


def test_run_takes_only_its_own_order_on_the_callers_thread(store):
    def thread():
        return threading.current_thread().name

    chain = JobChain(
        "c",
        [
            Fork("f", [thread, JobChain.of("inner", nothing, thread)]),
            Node("later", nothing, delay=600),
        ],
    )
    with Scheduler(service=ManualService(), store=store) as scheduler:
        other = scheduler.orders.add(chain)
        order = scheduler.orders.run(chain)
        assert (order.state, order.status, order.payload) == ("later", "waiting", [thread()] * 2)
        assert other.steps() == [] and other.run().state == "later"


def test_finished_orders_are_bounded_and_unfinished_ones_never_dropped():
    scheduler = Scheduler(service=ManualService(), store=MemoryStore(keep_orders=5))
    chain = JobChain.of("c", nothing)
    held = scheduler.orders.add(chain).suspend()
    first, *_ = scheduler.orders.add_many(chain, [{}] * 20)
    scheduler.run_pending()
    assert scheduler.orders.count() == 6
    assert (held.refresh().status, first.wait().status) == ("suspended", "succeeded")


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        (
            [Node("a", nothing, error_state="eror"), End("error")],
            'which is no node; did you mean "error"',
        ),
        ([Node("a", nothing), End("a")], 'two nodes have the state "a"'),
        ([Node("a", nothing), Node("b", nothing, next_state="a"), End("z")], "no way to an end"),
        ([], "no nodes"),
    ],
)
def test_a_bad_chain_is_refused_when_it_is_built(nodes, words):
    with pytest.raises(ValueError, match=f'chain "c": .*{words}'):
        JobChain("c", nodes)


def test_a_chain_draws_itself():
    chain = JobChain("c", [Node('a"<b>', nothing, error_state="bad"), End("ok"), End("bad")])
    assert chain.to_mermaid().splitlines() == [
        "flowchart LR",
        '    n0["a#34;#60;b#62;"]',
        '    n1(["ok"])',
        '    n2(["bad"])',
        "    n0 --> n1",
        '    n0 -. "error" .-> n2',
    ]


def test_a_wait_follows_the_order_that_replaces_its_own(sim):
    chain = JobChain.of("c", sleeper(10), add_one)
    order = sim.scheduler.orders.add(chain, id="x", payload=1)

    def replace_it(context):
        context.sleep(3)
        sim.scheduler.orders.add(chain, id="x", payload=5, replace=True)

    sim.scheduler.launch(replace_it)
    assert order.wait().payload == 6


def test_a_higher_max_orders_lets_those_in_that_wait(sim):
    sim.scheduler.orders.add_many(JobChain.of("c", sleeper(10), max_orders=1), [{}] * 3)
    sim.advance(1)
    sim.scheduler.register(JobChain.of("c", sleeper(10), max_orders=3))
    sim.advance(60)
    assert starts(sim, sim.steps) == [0, 1, 1]


def test_a_jobs_priority_counts_for_its_step(sim):
    sim.scheduler.launch(Job(sleeper(10), locks="a"))
    sim.advance(1)
    for name, priority in (("plain", 0), ("urgent", 9)):
        order = sim.scheduler.orders.add(
            JobChain.of(name, Job(nothing, locks="a", priority=priority))
        )
    sim.advance(60)
    assert ([step.chain for step in sim.steps], order.priority) == (["urgent", "plain"], 0)


def test_a_nested_chain_that_ended_badly_is_retried_from_its_input(sim):
    inner = JobChain("inner", [Node("add", add_one), End("no", ok=False)])
    order = sim.scheduler.orders.add(JobChain.of("c", inner), payload=0).wait().retry().wait()
    assert [branch.payload for branch in order.branches()] == [1]


def test_a_coroutine_step_can_be_paused_and_stopping_it_suspends_its_order(sim):
    told, rounds = [], []

    class Listener(SchedulerListener):
        def task_stopped(self, executor):
            told.append(executor.step)

        def order_suspended(self, order):
            told.append(order.explain())

    async def step(context):
        context.executor.pause()
        await context.acheckpoint()
        rounds.append(1)

    sim.scheduler.add_listener(Listener())
    order = sim.scheduler.orders.add(JobChain.of("c", step), id="x")
    sim.advance(60)
    sim.scheduler.executors[0].stop()
    assert (order.wait().status, rounds) == ("suspended", [])
    assert told == [("c", "x", "step"), "it is suspended: its step was stopped"]


@pytest.mark.parametrize("act", [lambda it: it.suspend().resume(), lambda it: it.move("sleep")])
def test_steering_a_queued_order_does_not_let_it_overlap(sim, act):
    sim.scheduler.schedule("1-2 0 * * *", JobChain.of("c", sleeper(300)), overlap="queue")
    sim.advance(150)
    act(sim.scheduler.orders.list("c")[0])
    sim.advance(hours=1)
    assert starts(sim, sim.steps) == [60, 360]


@pytest.mark.parametrize("has_ended", [True, False])
def test_the_steps_of_an_order_that_is_replaced_stay_in_the_history(sim, has_ended):
    def load(context):
        context.log.info("loading %s", context.payload)
        context.sleep(10)

    orders = sim.scheduler.orders
    orders.add(JobChain.of("c", load), id="x", payload=1)
    for payload in (2, 3):
        sim.advance(20 if has_ended else 5)
        old, new = orders.get("c", "x"), orders.add("c", id="x", payload=payload, replace=True)
    assert len(new.wait().steps()) == orders.count() == 1
    assert [step.log[-2] for step in sim.scheduler.history.steps("c", "x")] == ["3", "2", "1"]
    assert f"loading {2 if has_ended else 3}" in old.log()


def test_a_retried_order_of_an_entry_shows_its_recovery_there(sim):
    sim.scheduler.schedule("0 1 * * *", JobChain.of("c", flaky(2)), id="nightly")
    sim.advance(hours=2)
    for _ in range(2):
        sim.scheduler.orders.list()[0].retry().wait()
    history = [
        (it.due.hour, it.attempt, it.outcome) for it in sim.scheduler.history.list("nightly")
    ]
    assert history == [(1, 3, "succeeded"), (1, 2, "failed"), (1, 1, "failed")]


def test_an_order_can_stay_at_the_job_that_it_has_stopped(sim):
    node = Node("load", Job(flaky(1), name="load", stop_on_error=True), on_error="stay")
    order = sim.scheduler.orders.add(JobChain("c", [node]))
    sim.advance(60)
    assert 'job "load" is stopped' in order.explain()
    sim.scheduler.resume_job("load")
    assert order.wait().status == "succeeded"


def sets_back():
    raise Setback(1)


@pytest.mark.parametrize(
    "node",
    [
        Node("a", sets_back, setbacks=Retry(2)),
        Node("a", lambda: Goto("a")),
        Fork("a", each=nothing, over="no such key"),
        Fork("a", [boom]),
    ],
    ids=["setbacks", "max_steps", "payload", "branch"],
)
def test_listeners_hear_once_of_each_way_in_which_an_order_fails(sim, node):
    sim.scheduler.add_listener(listener := Recorder())
    assert sim.scheduler.orders.add(JobChain("c", [node], max_steps=3)).wait().status == "failed"
    sim.advance(0)
    assert sum(event.startswith("failed") for event in listener.events) == 1


@pytest.mark.parametrize("first", [True, False])
def test_a_node_can_suspend_each_order_that_arrives(sim, first):
    class Told(SchedulerListener):
        def order_suspended(self, order):
            told.append(order.state)

    told = []
    sim.scheduler.add_listener(Told())
    gate = Node("pay", flaky(1), suspend=True, delay=60)
    chain = JobChain("c", [gate] if first else [Node("check", nothing), gate])
    order = sim.scheduler.orders.add(chain)
    sim.advance(30)
    assert (order.refresh().status, told) == ("suspended", ["pay"])
    assert 'node "pay" suspends each order' in order.explain()
    order.resume()
    sim.advance(29)
    assert order.refresh().status == "waiting"
    assert order.wait().status == "failed"
    assert order.retry().cancel().retry().status == "suspended"
    assert order.resume().wait().status == "succeeded"
    assert order.move("pay").status == "suspended"


def test_a_branch_that_is_suspended_as_it_arrives_holds_its_order(sim):
    inner = JobChain("inner", [Node("pay", nothing, suspend=True)])
    order = sim.scheduler.orders.add(JobChain("c", [Fork("both", [nothing, inner])]))
    sim.advance(1)
    assert order.refresh().status == "suspended"
    assert order.resume().wait().status == "succeeded"


def test_a_node_suspends_what_a_process_that_does_not_know_it_sends(open_store, simulation):
    chain = JobChain("c", [Node("check", boom), Node("pay", nothing, suspend=True)])
    (scheduler := Scheduler()).register(chain)
    sim = simulation(scheduler, datetime(2027, 3, 1), store=open_store())
    scheduler.orders.add(chain, id="moved").wait()
    outside = Scheduler(store=open_store()).orders
    orders = [outside.get("c", "moved").move("pay"), outside.add("c", state="pay")]
    sim.advance(timedelta(days=1))
    assert [(it.status, it.state) for it in map(Order.refresh, orders)] == [
        ("suspended", "pay")
    ] * 2
