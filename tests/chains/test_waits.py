from datetime import date, datetime, timedelta

import pytest
from watching import eventually

from chainsched import (
    End,
    Fork,
    Goto,
    JobChain,
    MemoryStore,
    Node,
    Scheduler,
    SchedulerListener,
    Wait,
)
from chainsched.model import reviews, signals, waits
from chainsched.testing import simulate


def nothing():
    pass


def onboarding(**options):
    return JobChain(
        "onboarding",
        [
            Node("welcome", lambda context: context.sleep(10)),
            Wait("confirm", signal="confirmed", into="answer", **options),
            Node("activate", nothing, next_state="done"),
            Node("remind", nothing, next_state="confirm"),
            End("done"),
        ],
    )


def path_of(order):
    return [step.state for step in order.steps()]


def test_an_order_waits_for_its_signal_and_gets_its_data(sim):
    order = sim.scheduler.orders.add(onboarding(), id="u", payload={"mail": "m"})
    sim.advance(days=300)
    assert (order.refresh().status, order.refresh().state) == ("waiting", "confirm")
    assert order.explain() == 'it waits for the signal "confirmed"'

    assert order.signal("confirmed", {"on": date(2027, 1, 1)}).is_new
    assert order.wait().payload == {"mail": "m", "answer": {"on": date(2027, 1, 1)}}
    assert path_of(order) == ["welcome", "confirm", "activate"]


def test_a_signal_that_comes_early_is_kept_and_a_repeat_does_nothing(sim):
    order = sim.scheduler.orders.add(onboarding())
    sim.advance(5)
    assert [order.signal("confirmed", n).is_new for n in (1, 2)] == [True, False]

    assert order.wait().payload == {"answer": 1}
    assert not order.signal("confirmed", 3).is_new
    assert path_of(order).count("activate") == 1


def test_a_loop_hears_each_signal_once_and_tells_them_apart_by_id(sim):
    heard = []
    nodes = [
        Wait("wait", signal="item", into="it", timeout=100, timeout_state="done"),
        Node("take", lambda context: heard.append(context.payload["it"]), next_state="wait"),
        End("done"),
    ]
    order = sim.scheduler.orders.add(JobChain("loop", nodes))
    for id in "abab":
        order.signal("item", id, id=id)
    sim.advance(1)
    order.signal("item", "a", id="a")
    sim.advance(1)

    assert heard == ["a", "b"]
    assert "with an id that it has not had; it times out at 2027-03-01 00:01:40" in order.explain()


def test_a_time_out_takes_its_way_and_the_wait_begins_afresh(sim):
    order = sim.scheduler.orders.add(onboarding(timeout=timedelta(days=3), timeout_state="remind"))
    sim.advance(days=7)
    order.signal("confirmed")

    assert order.wait().status == "succeeded"
    assert [step.started.day for step in order.steps() if step.state == "remind"] == [4, 7]


def test_with_no_timeout_state_a_time_out_fails_the_order_and_is_told_of(sim):
    class Failures(SchedulerListener, list):
        def task_failed(self, executor, error):
            self.append(str(error))

    sim.scheduler.add_listener(failures := Failures())
    order = sim.scheduler.orders.add(onboarding(timeout=60), id="u").wait()

    assert order.status == "failed"
    assert failures == [order.error] == ['wait "confirm" timed out without the signal "confirmed"']
    with pytest.raises(ValueError, match=r'order "u" .* has failed, so the signal .* too late'):
        order.signal("confirmed")
    order.retry().signal("confirmed")
    assert order.wait().status == "succeeded"


def test_a_time_out_counts_elapsed_time_when_the_clock_is_set_back(sim):
    order = sim.scheduler.orders.add(onboarding(timeout=60))
    sim.advance(40)
    sim.jump(hours=-1)

    assert f"{order.wait().ended:%X}" == "23:01:10"


def test_a_suspended_order_keeps_its_signal_and_its_deadline(sim):
    chain = onboarding(timeout=1000)
    told, untold = (sim.scheduler.orders.add(chain) for _ in range(2))
    sim.advance(100)
    told.suspend().signal("confirmed")
    untold.suspend()
    sim.advance(100)
    assert told.refresh().status == "suspended"
    told.resume(), untold.resume()

    assert f"{told.wait().ended:%M:%S}" == "03:20"
    assert f"{untold.wait().ended:%M:%S}" == "16:50"


def test_an_order_that_is_moved_back_takes_the_same_signal_again(sim):
    order = sim.scheduler.orders.add(onboarding()).signal("confirmed").wait()
    order.move("confirm")
    sim.advance(1)
    assert order.refresh().status == "waiting"
    assert order.signal("confirmed").wait().status == "succeeded"


def test_a_move_can_depend_on_where_the_order_is(sim):
    order = sim.scheduler.orders.add(onboarding(), id="u")
    sim.advance(20)
    order.move("activate", if_state="confirm")
    with pytest.raises(ValueError, match='order "u" is at "activate", and not at "confirm"'):
        order.move("activate", if_state="confirm")
    assert path_of(order.wait()).count("activate") == 1


def test_skipping_a_wait_lets_the_orders_pass_that_are_at_it_already(sim):
    order = sim.scheduler.orders.add(JobChain.of("c", Wait("w", signal="s")))
    sim.advance(1)
    sim.scheduler.set_node("c", "w", "skip")
    sim.advance(hours=1)

    assert order.refresh().status == "succeeded", order.explain()


def test_each_branch_of_a_wide_fork_hears_the_orders_signal(sim, monkeypatch):
    monkeypatch.setattr(reviews, "SLICE", 2)
    inner = JobChain.of("inner", Wait("go", signal="go", into="said"))
    chain = JobChain.of("outer", Fork("all", each=JobChain.of("middle", inner)))
    order = sim.scheduler.orders.add(chain, payload=[{}] * 5)
    sim.advance(10)
    assert order.refresh().status == "running"

    assert order.signal("go", 7).wait().payload == [{"said": 7}] * 5


def test_bad_signals_are_refused_and_change_nothing(sim, monkeypatch):
    monkeypatch.setattr(signals, "MAX_SIGNALS", 2)
    order = sim.scheduler.orders.add(onboarding())
    with pytest.raises(ValueError, match='waits for no signal "confirm"; did you mean "confirmed"'):
        order.signal("confirm")
    with pytest.raises(ValueError, match="the limit is 100,000"):
        order.signal("confirmed", "x" * 100_000)
    order.signal("confirmed", "first").signal("confirmed", id="2")
    with pytest.raises(ValueError, match="has 2 signals"):
        order.signal("confirmed", id="3")
    assert order.wait().payload == {"answer": "first"}


def test_an_order_waits_for_a_failed_one_to_be_retried_and_says_so(sim):
    outcomes, orders = iter([0, 1]), sim.scheduler.orders
    ledger = JobChain.of("ledger", lambda: 1 / next(outcomes))
    report = JobChain.of("report", Wait("inputs", orders=[(ledger, "ledger-{date}")]), nothing)
    order = orders.add(report, date="2027-02-02")
    sim.advance(hours=1)
    assert 'order "ledger-2027-02-02" of chain "ledger", which has not been' in order.explain()

    other = orders.add(ledger, id="ledger-2027-02-02").wait()
    sim.advance(hours=1)
    assert "which has failed: this goes on once that is retried" in order.explain()
    other.retry()
    assert order.wait().ended == other.refresh().ended


def test_all_who_wait_for_one_order_go_on(sim, monkeypatch):
    monkeypatch.setattr(waits, "SLICE", 2)
    orders = sim.scheduler.orders
    chain = JobChain.of("after", Wait("w", orders=[("first", "a"), ("first", "{which}")]))
    orders.add_many(chain, [{"params": {"which": "b"}}] * 7)
    sim.advance(hours=1)
    orders.add(JobChain.of("first", nothing), id="a")
    sim.advance(hours=1)
    assert orders.count("after", status="waiting") == 7
    orders.add("first", id="b")
    sim.advance(0)
    assert orders.count("after", status="succeeded") == 7


def test_an_order_waits_until_its_file_has_settled(sim, tmp_path):
    wait = Wait("w", signal="s", file=tmp_path / "rates-{date:%Y%m%d}.csv")
    order = sim.scheduler.orders.add(JobChain.of("report", wait))
    sim.advance(hours=1)
    file = tmp_path / "rates-20270301.csv"
    assert order.explain() == f'it waits for the signal "s", and then the file {file}, settled'
    order.signal("s")
    sim.advance(days=30)
    for text in ("a", "ab", "abc", "abcd"):
        file.write_text(text)
        sim.advance(1)
    assert order.refresh().status == "waiting"
    sim.advance(3)
    assert order.refresh().status == "succeeded"


def test_a_file_that_is_there_already_ends_the_wait_of_a_scheduled_order(sim, tmp_path):
    (tmp_path / "2027-03-01").touch()
    sim.scheduler.schedule("0 22 * * *", JobChain.of("c", Wait("w", file=tmp_path / "{date}")))
    sim.advance(hours=23)

    assert [order.status for order in sim.scheduler.orders.list()] == ["succeeded"]


@pytest.mark.parametrize("value", ["../secret", "..", "", "a\\b", "a\0"])
def test_a_value_in_a_path_stays_a_name(memory_sim, value):
    chain = JobChain.of("c", Wait("w", file="in/{tenant}/x"))
    with pytest.raises(ValueError, match="no file name"):
        memory_sim.scheduler.orders.add(chain, params={"tenant": value})


def test_an_unknown_name_is_refused_where_the_order_is_added_or_scheduled(sim):
    chain = JobChain.of("c", nothing, Wait("w", orders=[("other", "x-{dat}")]))
    message = r'wait "w" of chain "c": "x-\{dat\}" has \{dat\}, .* did you mean "date"'
    with pytest.raises(ValueError, match=message):
        sim.scheduler.orders.add(chain)
    with pytest.raises(ValueError, match=message):
        sim.scheduler.schedule("@daily", chain, id="e")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs signal=, orders= or file="),
        ({"signal": "s", "timeout": 1, "timeout_state": "ww"}, 'timeout_state "ww", which is no'),
        ({"signal": "s", "timeout_state": "w"}, "but no timeout"),
        ({"file": "{date.year}"}, "no plain name"),
        ({"file": "{tenant!r}"}, "no plain name"),
        ({"file": "{date:YYYYMMDD}"}, "write it like %Y%m%d"),
        ({"file": "{date"}, "write a brace itself twice"),
        ({"file": "x", "into": "k"}, "data of its signal="),
        ({"orders": ("ledger", "id-1")}, "orders are pairs"),
    ],
)
def test_a_bad_wait_is_refused_where_it_is_declared(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        JobChain("c", [Wait("w", **options)])


def test_a_wait_and_its_signal_survive_restarts(open_store):
    def life(day):
        scheduler = Scheduler(timezone="UTC")
        scheduler.register(onboarding(timeout=timedelta(days=3), timeout_state="remind"))
        return simulate(scheduler, datetime(2027, 3, day), store=open_store())

    with life(1) as sim:
        sim.scheduler.orders.add("onboarding", id="u")
        sim.advance(hours=1)
    with life(5) as sim:
        sim.advance(hours=1)
    Scheduler(store=open_store()).orders.get("onboarding", "u").signal("confirmed", 1)
    with life(6) as sim:
        order = sim.scheduler.orders.get("onboarding", "u").wait()
        assert path_of(order) == ["welcome", "confirm", "remind", "confirm", "activate"]


def test_a_loop_within_a_nested_chain_hears_a_signal_once(sim):
    paid = []
    approval = JobChain.of("approval", Wait("w", signal="ok"), lambda: paid.append(1))
    again = JobChain("again", [Node("approve", approval), Node("loop", lambda: Goto("approve"))])
    order = sim.scheduler.orders.add(JobChain.of("outer", again)).signal("ok")
    sim.advance(10)
    assert paid == [1]
    order.signal("ok", id="next")
    sim.advance(10)
    assert paid == [1, 1]


@pytest.mark.parametrize(
    ("node", "status"),
    [
        (Wait("w", signal="s"), "waiting"),
        (Wait("w", signal="s", timeout=60), "failed"),
        (Node("w", nothing), "succeeded"),
    ],
)
def test_a_new_version_of_a_wait_reaches_the_orders_that_are_there(sim, monkeypatch, node, status):
    monkeypatch.setattr(waits, "SLICE", 2)
    orders = sim.scheduler.orders
    orders.add_many(JobChain.of("c", Wait("w", signal="s")), [{}] * 5)
    sim.advance(100)
    sim.scheduler.register(JobChain.of("c", node))
    sim.advance(0)

    assert orders.count(status=status) == 5


def test_a_restart_with_a_new_path_frees_orders_and_a_late_one_finds_the_file(open_store, tmp_path):
    def life(day, name):
        scheduler = Scheduler(timezone="UTC")
        scheduler.register(JobChain.of("c", Wait("w", file=tmp_path / name, timeout=3 * 86400)))
        with simulate(scheduler, datetime(2027, 3, day), store=open_store()) as sim:
            scheduler.orders.add("c", id=str(day))
            sim.advance(60)
            return [order.status for order in scheduler.orders.list()][::-1]

    (tmp_path / "right-1").touch()
    assert life(1, "wrong") == ["waiting"]
    assert life(2, "right-{id}") == ["succeeded", "waiting"]
    (tmp_path / "right-2").touch()
    assert life(9, "right-{id}") == ["succeeded", "succeeded", "waiting"]


def test_an_order_that_succeeded_meanwhile_counts_when_it_is_no_longer_kept(simulation):
    sim = simulation(Scheduler(), datetime(2027, 3, 1), store=MemoryStore(keep_orders=1))
    orders, other = sim.scheduler.orders, JobChain.of("other", nothing)
    order = orders.add(JobChain.of("c", Wait("w", orders=[(other, "slow"), (other, "quick")])))
    for id in ("quick", "filler", "slow"):
        sim.advance(hours=2)
        orders.add(other, id=id)

    assert order.wait(1).status == "succeeded"


def test_a_process_with_only_the_store_refuses_a_signal_that_no_member_waits_for(open_store):
    member = Scheduler(store=open_store())
    member.register(onboarding())
    with member:
        order = Scheduler(store=open_store()).orders.add("onboarding")
        with pytest.raises(ValueError, match='did you mean "confirmed"'):
            order.signal("confirm")
        order.cancel()


def test_a_heartbeat_wakes_an_order_whose_wake_up_was_lost(open_store, monkeypatch):
    monkeypatch.setitem(reviews._REVIEWS, "~order", lambda tx, name: None)
    with Scheduler(store=open_store(lease=1)) as scheduler:
        order = scheduler.orders.add(JobChain.of("c", Wait("w", orders=[("other", "a")])))
        eventually(lambda: "has not been added" in order.explain())
        scheduler.orders.add(JobChain.of("other", nothing), id="a").wait()
        monkeypatch.undo()
        assert order.wait(30).status == "succeeded"


def test_a_time_out_within_a_pause_is_put_off_by_its_length(sim):
    order = sim.scheduler.orders.add(onboarding(timeout=60))
    sim.advance(30)
    sim.scheduler.pause_all(sim.now + timedelta(hours=1))

    assert f"{order.wait().ended:%X}" == "01:01:10"


def test_explain_names_a_signal_that_no_wait_has_heard(sim):
    chain = JobChain.of("c", Wait("a", signal="new"), Wait("b", signal="old"))
    order = sim.scheduler.orders.add(chain).signal("old")
    sim.advance(1)

    assert order.explain() == 'it waits for the signal "new" (it has "old")'
