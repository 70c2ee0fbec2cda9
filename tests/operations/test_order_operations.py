"""What an operator is told of orders is so, and what is done to them is what was asked."""

from collections import Counter

import pytest
from watching import boom, flaky, nothing, sleeper

from chainsched import End, Fork, Job, JobChain, Node, Wait
from chainsched.operations import BadInput, NotFound, Operations


@pytest.fixture
def ops(sim):
    return Operations(sim.scheduler, "all", who="night-shift", via="api")


class Picky:
    """A step that fails for the payloads in `bad`, and counts its calls by payload."""

    def __init__(self, *bad):
        self.bad, self.calls = set(bad), Counter()

        def step(context):
            self.calls[context.payload] += 1
            if context.payload in self.bad:
                raise ValueError(f"cannot take {context.payload}")
            context.log.info("took %s", context.payload)

        self.job = Job(step, name="picky")


def line(name, **steps):
    return JobChain(name, [Node(state, Job(it, name=state)) for state, it in steps.items()])


def add(sim, chain, count, prefix="o", **options):
    ids = ({"id": f"{prefix}{number}", **options} for number in range(count))
    return sim.scheduler.orders.add_many(chain, ids)


def ids(found):
    return [order["id"] for order in found["orders"]]


def told(result):
    return result["changed"], result["message"]


def trail(order):
    return [(it["action"], it["outcome"]) for it in order["audit"]]


# One order


def test_an_id_that_exists_adds_nothing_and_says_so(ops, sim):
    sim.scheduler.register(line("etl", load=nothing))
    assert told(ops.add_order("etl", "a", payload=1)) == (True, 'Added order "a".')
    for options in ({}, {"renew": True}):
        assert told(ops.add_order("etl", "a", payload=2, **options)) == (
            False,
            'Nothing was added: the id "a" exists, and that order is waiting.',
        )
    sim.advance(1)
    again = ops.add_order("etl", "a", payload=2)
    assert not again["is_new"] and "had already succeeded" in again["message"]
    assert ops.order("etl", "a")["payload"] == 1
    assert ops.add_order("etl", "a", payload=3, renew=True)["changed"]
    assert ops.add_order("etl", "a", payload=4, replace=True)["changed"]
    assert ops.order("etl", "a")["payload"] == 4


@pytest.mark.parametrize("options", [{}, {"id": "a", "replace": True}, {"id": "a", "renew": True}])
def test_a_request_that_is_sent_again_adds_no_second_order(ops, sim, options):
    sim.scheduler.register(line("etl", load=nothing))
    first = ops.add_order("etl", **options, request_id="r1")
    sim.advance(1)
    again = ops.add_order("etl", **options, request_id="r1")
    assert first["changed"] and (again["changed"], again["number"]) == (False, first["number"])
    assert ops.add_order("etl", **options, request_id="r2")["changed"]


@pytest.mark.parametrize("action", ["cancel_order", "suspend_order", "resume_order"])
def test_an_order_that_has_just_finished_is_said_to_have(ops, sim, action):
    sim.scheduler.orders.add(line("etl", load=nothing), id="a")
    sim.advance(1)
    result = ops.call(action, {"chain": "etl", "id": "a"})
    assert told(result) == (False, "Nothing was changed, as it had already succeeded.")


def test_a_suspension_during_a_step_is_pending_until_the_step_ends(ops, sim):
    sim.scheduler.orders.add(line("etl", slow=sleeper(60), load=nothing), id="a")
    sim.advance(1)
    assert told(ops.suspend_order("etl", "a")) == (
        True,
        "It will be suspended once its step has ended.",
    )
    assert not ops.suspend_order("etl", "a")["changed"]
    order = ops.order("etl", "a")
    assert (order["status"], order["request"], len(order["running"])) == ("running", "suspend", 1)
    sim.advance(60)
    order = ops.order("etl", "a")
    assert (order["status"], order["state"], order["request"]) == ("suspended", "load", None)


def test_a_suspension_that_is_pending_can_be_taken_back(ops, sim):
    sim.scheduler.orders.add(line("etl", slow=sleeper(60), load=nothing), id="a")
    sim.advance(1)
    ops.suspend_order("etl", "a")
    assert ops.resume_order("etl", "a")["changed"]
    sim.advance(60)
    assert ops.order("etl", "a")["status"] == "succeeded"


def test_a_move_during_a_step_is_pending_until_the_step_ends(ops, sim):
    sim.scheduler.orders.add(line("etl", slow=sleeper(60), check=boom, load=nothing), id="a")
    sim.advance(1)
    assert "once its step has ended" in ops.move_order("etl", "a", "load", dry_run=True)["message"]
    assert 'will move to "load"' in ops.move_order("etl", "a", "load")["message"]
    order = ops.order("etl", "a")
    assert (order["state"], order["moving_to"]) == ("slow", "load")
    sim.advance(60)
    assert [step["state"] for step in ops.order("etl", "a")["steps"]] == ["slow", "load"]


def test_moving_a_dated_or_a_finished_order_is_foretold_and_not_done(ops, sim):
    sim.scheduler.register(line("etl", fetch=nothing, load=nothing))
    ops.add_order("etl", "dated", at="2027-03-08 09:00")
    ops.add_order("etl", "done")
    sim.advance(1)
    dated, done = (ops.move_order("etl", id, "load", dry_run=True) for id in ("dated", "done"))
    assert dated["is_drastic"] and "no longer wait until 2027-03-08 09:00 CET" in dated["message"]
    assert done["is_drastic"] and "start again at once" in done["message"]
    sim.advance(1)
    assert len(sim.steps) == 2 and trail(ops.order("etl", "done")) == [("add_order", "done")]
    assert ops.move_order("etl", "dated", "load")["changed"]
    sim.advance(1)
    assert ops.order("etl", "dated")["status"] == "succeeded"
    ops.set_node("etl", "load", "stop")
    assert "it will wait there" in ops.move_order("etl", "done", "load", dry_run=True)["message"]


def test_a_move_to_an_end_is_foretold_as_an_end(ops, sim):
    sim.scheduler.register(JobChain("etl", [Node("load", boom), End("done")]))
    ops.add_order("etl", "a")
    sim.advance(1)
    foretold = ops.move_order("etl", "a", "done", dry_run=True)
    assert 'end at "done"' in foretold["message"] and "again" not in foretold["message"]
    assert "has ended as succeeded" in ops.move_order("etl", "a", "done")["message"]


def test_a_move_that_would_be_refused_is_refused_beforehand(ops, sim):
    sim.scheduler.register(line("etl", fetch=sleeper(60), load=nothing))
    old = ops.add_order("etl", "a")["number"]
    sim.advance(1)
    ops.add_order("etl", "a", replace=True)
    for arguments, words in [
        ({"state": "lod"}, 'did you mean "load"'),
        ({"state": "load", "if_state": "load"}, 'not at "load"'),
        ({"state": "load", "number": old}, "a newer order"),
    ]:
        for dry_run in (True, False):
            with pytest.raises(BadInput, match=words):
                ops.move_order("etl", "a", **arguments, dry_run=dry_run)


def test_a_replaced_order_is_found_by_its_number(ops, sim):
    sim.scheduler.register(line("etl", load=sleeper(60)))
    old = ops.add_order("etl", "a", payload="old")["number"]
    sim.advance(1)
    ops.add_order("etl", "a", payload="new", replace=True)
    assert ops.order(number=old)["is_replaced"]
    sim.advance(90)
    new = ops.order("etl", "a")
    assert (new["payload"], len(new["steps"]), len(new["earlier_steps"])) == ("new", 1, 1)
    order = ops.order(number=old)
    assert (order["payload"], order["status"], order["is_replaced"]) == ("old", "cancelled", True)


def test_a_wait_names_its_signal_and_takes_it_once(ops, sim):
    sim.scheduler.orders.add(JobChain("c", [Wait("confirm", signal="ok", into="answer")]), id="a")
    sim.advance(1)
    order = ops.order("c", "a")
    assert order["awaited_signal"] == "ok" and 'the signal "ok"' in order["explanation"]
    assert ops.signal_order("c", "a", "ok", 7)["changed"]
    assert not ops.signal_order("c", "a", "ok", 8)["changed"]
    sim.advance(1)
    order = ops.order("c", "a")
    assert (order["payload"], order["awaited_signal"]) == ({"answer": 7}, None)


# Nested chains


def test_an_order_at_a_nested_chains_stopped_node_shows_on_both_sides(ops, sim):
    inner = line("inner", pack=nothing)
    sim.scheduler.register(inner, JobChain("outer", [Node("ship", inner)]))
    ops.set_node("inner", "pack", "stop")
    outer = ops.add_order("outer", "a")
    sim.advance(1)
    chain = ops.chain("inner")
    assert (chain["counts"], chain["nested_total"]) == ({"pack": {"waiting": 1}}, 1)
    assert 'at "pack" of chain "inner"' in ops.order("outer", "a")["explanation"]
    branch = ops.order(number=chain["nested"][0]["number"])
    assert [it["number"] for it in branch["within"]] == [outer["number"]]
    assert 'node "pack" is stopped' in branch["explanation"]
    assert ops.orders("inner", state="pack")["nested_total"] == 1
    assert ops.orders("inner", status="failed")["nested_total"] == 0


def test_a_nested_step_leads_to_its_own_order_and_not_to_a_namesake(ops, sim):
    inner = line("inner", pack=sleeper(60))
    sim.scheduler.register(inner, JobChain("outer", [Node("ship", inner)]))
    ops.add_order("inner", "a", at="2027-04-01")
    outer = ops.add_order("outer", "a")["number"]
    sim.advance(1)
    assert [run["order_number"] for run in ops.running()["runs"]] == [outer]
    sim.advance(60)
    assert [run["order_number"] for run in ops.history()["runs"]] == [outer]
    assert [step["state"] for step in ops.order(number=outer)["steps"]] == ["pack"]
    assert ops.order("inner", "a")["steps"] == []


def test_a_branch_is_steered_by_its_number_and_its_namesake_is_left_alone(ops, sim):
    inner = line("inner", pack=nothing)
    sim.scheduler.register(inner, JobChain("outer", [Node("ship", inner)]))
    ops.set_node("inner", "pack", "stop")
    for chain in ("inner", "outer"):
        ops.add_order(chain, "a")
    sim.advance(1)
    [branch] = ops.order("outer", "a")["branches"]
    assert ops.suspend_order(number=branch["number"])["changed"]
    assert trail(ops.order(number=branch["number"])) == [("suspend_order", "done")]
    assert trail(ops.order("outer", "a"))[0] == ("suspend_order", "done")
    namesake = ops.order("inner", "a")
    assert (namesake["status"], trail(namesake)) == ("waiting", [("add_order", "done")])


def test_each_order_about_a_running_step_has_its_live_log(ops, sim):
    def slow(context):
        context.log.info("at %s", context.payload)
        context.sleep(60)

    deepest = JobChain("deepest", [Fork("each", each=Job(slow, name="slow"))])
    middle = JobChain("middle", [Node("down", deepest)])
    sim.scheduler.orders.add(
        JobChain("outer", [Fork("f", each=middle)]), id="a", payload=[[1], [2]]
    )
    sim.advance(1)
    order = ops.order("outer", "a")
    assert len(order["running"]) == 2
    while order["branches"]:
        order = ops.order(number=order["branches"][-1]["number"])
        [run] = order["running"]
        assert "at 2" in run["log"]
    assert len(order["within"]) == 3


# Forks


def guarded(picky, clean_up=None, *, nested=False):
    """A fork whose failure leads through an error branch to a failed end."""
    fork = Fork("split", each=picky.job)
    ways = {"next_state": "done", "error_state": "clean_up"}
    first = (
        Node("split", JobChain("inner", [fork]), **ways)
        if nested
        else Fork("split", each=picky.job, **ways)
    )
    clean_up = clean_up or Node("clean_up", nothing, next_state="failed")
    return JobChain("wide", [first, clean_up, End("done"), End("failed")])


CLEAN_UPS = {
    "step": lambda: None,
    "fork": lambda: Fork("clean_up", each=Job(nothing, name="tidy"), next_state="failed"),
    "chain": lambda: Node("clean_up", line("tidying", tidy=nothing), next_state="failed"),
}


@pytest.mark.parametrize("nested", [False, True], ids=["fork", "nested"])
@pytest.mark.parametrize("clean_up", CLEAN_UPS)
def test_a_retry_after_an_error_state_runs_only_the_failed_branches(ops, sim, clean_up, nested):
    picky = Picky(2, 4)
    chain = guarded(picky, CLEAN_UPS[clean_up](), nested=nested)
    sim.scheduler.orders.add(chain, id="a", payload=[*range(6)])
    sim.advance(1)
    for mended, status in [(2, "failed"), (4, "succeeded")]:
        assert ops.order("wide", "a")["state"] == "failed"
        picky.bad.remove(mended)
        assert told(ops.retry_order("wide", "a")) == (True, 'It goes on at "split".')
        sim.advance(1)
        assert ops.order("wide", "a")["status"] == status
    assert picky.calls == {0: 1, 1: 1, 2: 2, 3: 1, 4: 3, 5: 1}
    assert ops.order("wide", "a")["payload"] == [*range(6)]


@pytest.mark.parametrize("has_error_state", [False, True])
def test_a_wide_forks_failed_branches_come_first_each_with_its_own_page(ops, sim, has_error_state):
    picky = Picky("item 7", "item 230")
    plain = JobChain("wide", [Fork("split", each=picky.job)])
    items = [f"item {number}" for number in range(1, 241)]
    sim.scheduler.orders.add(guarded(picky) if has_error_state else plain, id="a", payload=items)
    sim.advance(1)
    order = ops.order("wide", "a")
    assert order["branch_counts"] == {"failed": 2, "succeeded": 238}
    pages = [ops.branches(order["number"], 200, offset)["branches"] for offset in (0, 200)]
    assert [it["place"] for it in pages[0][:3]] == [7, 230, 1]
    assert {it["item"] for page in pages for it in page} == set(items)

    failed = ops.order(number=pages[0][1]["number"])
    assert (failed["place"], failed["item"], failed["status"]) == (230, "item 230", "failed")
    assert [it["number"] for it in failed["within"]] == [order["number"]]
    assert "cannot take item 230" in failed["steps"][0]["reason"]
    assert "took item 1\n" in ops.order_log(number=pages[0][2]["number"])["log"]
    with pytest.raises(BadInput, match="the order that it is in"):
        ops.move_order(number=failed["number"], state=failed["state"], dry_run=True)


def test_a_nested_chain_has_no_place_even_if_its_id_ends_in_a_number(ops, sim):
    chain = JobChain("outer", [Node("ship", line("inner", pack=boom))])
    sim.scheduler.orders.add(chain, id="2027/03")
    sim.advance(1)
    [branch] = ops.order("outer", "2027/03")["branches"]
    assert branch["place"] is ops.order(number=branch["number"])["place"] is None


def test_a_nested_chain_in_a_fork_has_its_page(ops, sim):
    each = JobChain("each", [Node("down", line("inner", pack=sleeper(60)))])
    sim.scheduler.orders.add(JobChain("outer", [Fork("f", each=each)]), id="a", payload=[["x"]])
    sim.advance(1)
    [nested] = ops.chain("inner")["nested"]
    order = ops.order(number=nested["number"])
    assert (order["place"], order["item"], len(order["within"])) == (None, None, 2)


# Finding


@pytest.mark.parametrize(
    ("search", "found"),
    [
        ("voice-1", ["Invoice-17"]),
        ("INVOICE ", ["Invoice-17"]),
        ("münchen", ["b"]),
        ("ΑΘΉΝΑ", ["αθήνα-1"]),
        ("0%", ["100%"]),
        ("_", []),
        ('"', ["100%"]),
        ("title", []),
    ],
)
def test_orders_are_found_by_a_part_of_the_id_or_title_in_any_case(ops, sim, search, found):
    sim.scheduler.register(line("etl", load=nothing))
    titles = {"Invoice-17": None, "b": "MÜNCHEN, Hauptstraße", "αθήνα-1": None, "100%": 'a "b"'}
    for id, title in titles.items():
        ops.add_order("etl", id, title)
    assert ids(ops.orders(search=search)) == found
    assert ops.steer_orders("cancel", search=search, dry_run=True)["count"] == len(found)


def test_a_mistyped_chain_gives_a_hint(ops, sim):
    sim.scheduler.register(line("invoices", load=nothing))
    with pytest.raises(NotFound, match='did you mean "invoices"'):
        ops.orders("invoces")


def test_paging_goes_past_row_10_000(ops, sim):
    add(sim, line("etl", load=nothing), 10_060, at=sim.now.replace(year=2028))
    for search in (None, "O"):
        page = ops.orders(search=search, offset=10_005)
        assert (ids(page)[0], page["more"]) == ("o54", True)
        assert page["total"] >= 10_055 and page["total_is_exact"] == (search is None)
        uncounted = ops.orders(search=search, count=False)
        assert (uncounted["total"], uncounted["total_is_exact"]) == (50, False)
        last = ops.orders(search=search, offset=10_050)
        assert (last["total"], last["total_is_exact"], last["more"]) == (10_060, True, False)
        beyond = ops.orders(search=search, offset=20_000)
        assert ids(beyond) == [] and beyond["total_is_exact"] == (search is None)


# Many at once


def finish(ops, action, cursor, **wanted):
    counts = []
    while cursor:
        result = ops.steer_orders(action, cursor=cursor, **wanted)
        counts.append(result["count"])
        cursor = result["cursor"]
    return counts


def test_many_orders_are_counted_first_and_then_taken_in_slices(ops, sim):
    add(sim, line("etl", load=nothing), 1100, at=sim.now.replace(year=2028))
    add(sim, line("other", load2=nothing), 3)
    asked = ops.steer_orders("suspend", "etl", dry_run=True)
    assert told(asked) == (False, "1,100 orders would be suspended.")
    assert ops.orders(status="suspended")["total"] == 0
    assert finish(ops, "suspend", asked["cursor"], chain="etl") == [1000, 100]
    assert ops.orders(status="suspended")["total"] == 1100


def test_a_repeated_slice_retries_no_order_twice(ops, sim):
    add(sim, line("etl", load=boom), 5)
    sim.advance(1)
    cursor = ops.steer_orders("retry", dry_run=True)["cursor"]
    sim.advance(1)
    assert told(ops.steer_orders("retry", cursor=cursor)) == (True, "Retried 5 orders.")
    assert not ops.steer_orders("retry", cursor=cursor)["changed"]
    sim.advance(1)
    assert not ops.steer_orders("retry", cursor=cursor)["changed"]
    sim.advance(1)
    assert len(sim.steps) == 10


def test_orders_that_are_added_or_fail_after_the_count_are_left_alone(ops, sim):
    chain = line("etl", load=boom)
    sim.scheduler.orders.add(chain, id="fails-later", at=sim.now.replace(minute=1))
    add(sim, chain, 2)
    sim.advance(1)
    asked = ops.steer_orders("retry", dry_run=True)
    add(sim, chain, 1, "new")
    sim.advance(minutes=2)
    assert finish(ops, "retry", asked["cursor"]) == [asked["count"]] == [2]
    assert ids(ops.orders(status="failed")) == ["new0", "fails-later"]


def test_a_selection_changes_those_orders_to_which_the_action_applies(ops, sim):
    orders = add(sim, line("etl", load=flaky(3)), 4)
    sim.advance(1)
    numbers = [orders[0].number, orders[2].number, orders[3].number, "99999", "no number"]
    asked = ops.steer_orders("retry", numbers=numbers, dry_run=True)
    assert finish(ops, "retry", asked["cursor"], numbers=numbers) == [asked["count"]] == [2]
    assert ids(ops.orders(status="failed")) == ["o1"]
    assert ops.steer_orders("retry", numbers=[], dry_run=True)["count"] == 0
    with pytest.raises(BadInput, match="numbers must be"):
        ops.steer_orders("retry", numbers=[1])


def test_cancelling_many_says_how_many_have_yet_to_stop(ops, sim):
    add(sim, line("etl", load=sleeper(60)), 1)
    add(sim, "etl", 2, "dated", at=sim.now.replace(year=2028))
    sim.advance(1)
    result = ops.steer_orders("cancel")
    assert (result["count"], result["pending"]) == (3, 1) and "For 1 of them" in result["message"]


def test_each_order_has_the_trail_of_what_was_done_to_it(ops, sim):
    sim.scheduler.register(line("etl", load=boom))
    ops.add_order("etl", "a", payload="secret")
    ops.add_order("etl", "b", at="2027-04-01")
    sim.advance(1)
    ops.cancel_order("etl", "a")
    ops.dismiss(id=ops.order("etl", "a")["number"])
    ops.steer_orders("retry", reason="the disk is back")
    with pytest.raises(BadInput):
        ops.move_order("etl", "a", "nowhere")
    order = ops.order("etl", "a")
    assert trail(order) == [
        ("move_order", "refused"),
        ("steer_orders", "done"),
        ("dismiss", "done"),
        ("cancel_order", "no_change"),
        ("add_order", "done"),
    ]
    assert (order["audit"][1]["who"], order["audit"][1]["reason"]) == (
        "night-shift",
        "the disk is back",
    )
    assert "secret" not in str(order["audit"])
    assert trail(ops.order("etl", "b")) == [("add_order", "done")]
