"""The pages of chains and orders, in a browser."""

import threading
from datetime import timedelta

import pytest
from playwright.sync_api import expect
from watching import WAIT, boom, eventually, nothing
from web.browsing import confirm, follow, press, status, toast

from chainsched import Fork, Job, JobChain, Node, Wait
from chainsched.operations import orders as order_operations

MARKUP = "<i id=injected>\"'{{7*7}}&amp;/../?#"


def held(scheduler, count, prefix="o"):
    """Orders that wait at a stopped node."""
    scheduler.register(JobChain("etl", [Node("extract", nothing), Node("load", nothing)]))
    scheduler.set_node("etl", "extract", "stop")
    return scheduler.orders.add_many("etl", [{"id": f"{prefix}{n}"} for n in range(count)])


def progress(tab):
    return expect(tab.locator("#batch"))


def update(tab):
    """Have the page update itself now, as it does every few seconds."""
    press(tab, "Live")


def lose_next_answer(tab, operation):
    def lose(route):
        route.fetch()
        route.abort()

    tab.route(f"**/api/{operation}", lose, times=1)


@pytest.fixture
def small_slices(monkeypatch):
    monkeypatch.setattr(order_operations, "SLICES", 1)  # of 200 orders


# Orders


def test_orders_are_searched_and_a_mistyped_chain_is_no_dead_end(scheduler, tab, visit):
    held(scheduler, 3)
    scheduler.orders.add("etl", id="march", title="Rechnung für Zürich")
    visit("orders?chain=elt")
    expect(tab.locator("main")).to_contain_text('did you mean "etl"')
    tab.get_by_label("Chain").fill("etl")
    tab.get_by_label("Id or title").fill("ZÜRICH ")
    with tab.expect_navigation():
        press(tab, "Filter")
    expect(tab.locator("tbody a")).to_have_text(["march"])
    press(tab, "Cancel")
    confirm(tab, "1 order would be cancelled")
    progress(tab).to_contain_text("Cancelled 1 order.")
    assert scheduler.orders.count(status="waiting") == 3


def test_all_failed_orders_are_retried_once_their_count_is_confirmed(scheduler, tab, visit):
    is_mended = threading.Event()
    chain = JobChain("etl", [Node("load", Job(lambda: is_mended.is_set() or boom(), name="load"))])
    for order in scheduler.orders.add_many(chain, [{"id": f"o{n}"} for n in range(60)]):
        order.wait()
    visit("orders?status=failed")
    expect(tab.locator(".bulk .choices button")).to_have_text(["Retry"])
    press(tab, "Retry")
    press(tab, "Go back")
    assert scheduler.orders.count(status="failed") == 60

    tab.get_by_role("button", name="Retry").dblclick()
    expect(tab.get_by_role("dialog")).to_contain_text("60 orders would be retried")
    scheduler.orders.add(chain, id="late").wait()
    is_mended.set()
    tab.get_by_role("dialog").get_by_role("textbox").fill("the share is back")
    confirm(tab)
    progress(tab).to_contain_text("Retried 60 orders.")
    expect(tab.locator("tbody a")).to_have_text(["late"])
    retries = [it for it in scheduler.audit.list() if it.action == "steer_orders"]
    assert [it.reason for it in retries] == ["the share is back"]


def test_a_bulk_action_shows_its_progress_stops_and_goes_on(scheduler, tab, visit, small_slices):
    held(scheduler, 450)
    visit("orders?status=waiting")
    press(tab, "Suspend")
    expect(tab.get_by_role("dialog")).to_be_visible()
    calls = []
    tab.route("**/api/steer_orders", lambda route: calls.append(route), times=1)
    with tab.expect_request("**/api/steer_orders"):
        confirm(tab, "450 orders")
    progress(tab).to_contain_text("Suspended 0 of 450")
    press(tab, "Stop")
    calls[0].continue_()
    progress(tab).to_contain_text("Stopped. Suspended 200 of 450 orders.")
    expect(tab.get_by_role("progressbar")).to_have_attribute("value", "200")
    expect(tab.locator("h1")).to_have_text("Orders 250")
    press(tab, "Go on")
    expect(tab.get_by_text("No order matches")).to_be_visible()
    progress(tab).to_contain_text("Suspended 450 orders.")


def test_a_bulk_action_goes_on_after_a_lost_answer_and_claims_no_more_than_it_knows(
    scheduler, tab, visit, small_slices
):
    held(scheduler, 250)
    visit("orders")
    press(tab, "Cancel")
    expect(tab.get_by_role("dialog")).to_be_visible()
    lose_next_answer(tab, "steer_orders")
    with tab.expect_response("**/orders"):
        confirm(tab)
        progress(tab).to_contain_text("safe to go on")
    scheduler.orders.add("etl", id="late")
    press(tab, "Go on")
    progress(tab).to_contain_text("Cancelled 50 of 250 orders. Up to 200 more may have been")
    assert [it.id for it in scheduler.orders.list(status="waiting")] == ["late"]


def test_a_selection_survives_updates_that_push_it_off_the_page(scheduler, tab, visit):
    orders = held(scheduler, 50)
    visit("orders")
    tab.get_by_label("Select this page").check()
    expect(tab.locator("#scope")).to_contain_text("50 selected")
    press(tab, "Clear")
    for id in ("o0", "o20", "o49"):
        tab.get_by_label(f"Select {id}", exact=True).check()
    held(scheduler, 5, "new")
    update(tab)
    expect(tab.locator("#scope")).to_contain_text("3 selected, 1 not on this page now")
    expect(tab.locator("tr:has(:checked) a")).to_have_text(["o49", "o20"])
    press(tab, "Suspend")
    expect(tab.get_by_role("dialog")).to_contain_text("3 orders would be suspended")
    orders[20].cancel()
    confirm(tab)
    progress(tab).to_contain_text("Suspended 2 of 3 orders. The rest were left as they were.")
    assert [it.id for it in scheduler.orders.list(status="suspended")] == ["o49", "o0"]
    expect(tab.locator(".pick:checked")).to_have_count(0)


# An order


def test_what_is_asked_during_a_step_shows_as_pending_beside_the_live_log(scheduler, tab, visit):
    def crunch(context):
        context.log.info("crunching")
        began.set()
        release.wait(WAIT)

    began, release = threading.Event(), threading.Event()
    chain = JobChain("etl", [Node("crunch", crunch), Node("check", boom), Node("load", nothing)])
    scheduler.orders.add(chain, id="a")
    try:
        assert began.wait(WAIT)
        visit("order?chain=etl&id=a")
        expect(tab.locator(".log")).to_contain_text("crunching")
        press(tab, "Suspend")
        expect(tab.locator(".pending")).to_have_text(["will be suspended"])
        tab.get_by_label("Send it to a state").select_option("load")
        press(tab, "Move")
        confirm(tab, 'It will go to "load" once its step has ended')
        expect(tab.locator(".pending")).to_have_text(['will move to "load"', "will be suspended"])
    finally:
        release.set()
    status(tab).to_have_text("Suspended")
    expect(tab.locator("[aria-current=step]")).to_contain_text("load")
    expect(tab.locator(".trail .name")).to_have_text(["Move order", "Suspend order"])


def test_a_dated_order_is_changed_and_is_not_moved_unasked(scheduler, tab, visit):
    held(scheduler, 0)
    order = scheduler.orders.add("etl", id="a", at=scheduler.now() + timedelta(days=7))
    visit("order?chain=etl&id=a")
    tab.get_by_label("Send it to a state").select_option("load")
    press(tab, "Move")
    expect(tab.get_by_role("dialog")).to_contain_text("It will no longer wait until")
    press(tab, "Go back")
    tab.get_by_text("Change its priority").click()
    tab.get_by_label("Priority").fill("5")
    tab.get_by_label("Not before").fill("2099-03-01T09:00")
    tab.get_by_label("Parameters to set").fill('{"region": "eu"}')
    press(tab, "Change")
    expect(tab.locator("dl")).to_contain_text("1 Mar 2099, 09:00")
    order = order.refresh()
    assert (order.state, order.priority, order.params) == ("extract", 5, {"region": "eu"})


def test_a_page_that_is_out_of_date_does_not_claim_to_have_acted(scheduler, tab, visit):
    [order] = held(scheduler, 1)
    visit("order?chain=etl&id=o0")
    press(tab, "Cancel")
    expect(tab.get_by_role("dialog")).to_be_visible()
    scheduler.set_node("etl", "extract", "run")
    order.wait()
    confirm(tab)
    toast(tab).to_contain_text("it had already succeeded")


def test_a_nested_wait_is_found_from_its_chain_and_hears_a_resent_signal_once(
    scheduler, tab, visit
):
    waits = [Wait(state, signal="ok", into=state) for state in ("first", "second")]
    scheduler.register(inner := JobChain("inner", waits))
    order = scheduler.orders.add(JobChain("outer", [Node("ask", inner)]), id="a")
    scheduler.orders.add("inner", id="a").cancel()
    eventually(lambda: "the signal" in order.explain())
    visit("orders?chain=inner&state=first&status=waiting")
    follow(tab, "Show them")
    with tab.expect_navigation():
        tab.locator("#nested").get_by_role("link").click()
    expect(tab.locator(".standing")).to_contain_text('It waits for the signal "ok"')
    update(tab)  # and no more after that
    lose_next_answer(tab, "signal_order")
    for words in ("did not answer", "repeats an earlier signal"):
        tab.get_by_label("Its data").fill("1")
        press(tab, "Send signal")
        toast(tab).to_contain_text(words)
    eventually(lambda: 'at "second"' in order.explain() and "the signal" in order.explain())
    follow(tab, "a")
    expect(tab.locator("dl")).to_contain_text("outer")
    tab.get_by_label("Its data").fill("2")
    press(tab, "Send signal")
    assert order.wait(WAIT).payload == {"first": 1, "second": 2}


def test_a_wide_forks_failed_branch_is_first_and_has_its_page_and_log(scheduler, tab, visit):
    def resize(context):
        context.log.info("resizing %s", context.payload)
        assert context.payload != MARKUP

    items = [*map(str, range(59)), MARKUP]
    chain = JobChain("album", [Fork("resize", each=resize)])
    scheduler.orders.add(chain, id=MARKUP, payload=items).wait()
    tab.set_viewport_size({"width": 360, "height": 700})
    visit("orders")
    follow(tab, MARKUP)
    expect(tab.locator(".tally")).to_have_text("1 failed 59 succeeded")
    expect(tab.locator("td.branch").first).to_contain_text(f"Branch 60 {MARKUP}")
    for link, words in [
        ("Next", "51–60 of 60"),  # noqa: RUF001
        ("Previous", "resize, branch 60"),
        ("Branch 60", f"resizing {MARKUP}"),
        (MARKUP, "Dismiss"),
    ]:
        follow(tab, link)
        expect(tab.locator("main")).to_contain_text(words)
        assert tab.locator("#injected").count() == 0
        assert tab.evaluate("document.documentElement.scrollWidth") == 360, tab.url
    press(tab, "Dismiss")
    expect(tab.get_by_role("button", name="Dismiss")).to_have_count(0)
    assert scheduler.history.failures() == []
    follow(tab, "Log")
    expect(tab.locator("body")).to_contain_text(f"resizing {MARKUP}")


# A chain


def test_an_id_that_exists_keeps_the_form_and_can_be_replaced(scheduler, tab, visit):
    [old] = held(scheduler, 1)
    url = visit("chain?name=etl")
    tab.get_by_label("Id", exact=True).fill("o0")
    tab.get_by_label("Payload").fill('"new"')
    press(tab, "Add order")
    toast(tab).to_contain_text('the id "o0" exists, and that order is waiting')
    expect(tab.get_by_role("button", name="Add order")).to_be_enabled()
    tab.get_by_label("Replace any order").check()
    with tab.expect_navigation():
        press(tab, "Add order")
    assert scheduler.orders.get("etl", "o0").payload == "new"
    expect(tab.locator(".trail .row")).to_have_count(2)
    assert scheduler.orders.get("etl", "o0").number != old.number
    tab.goto(f"{url}chain?name=etl")
    expect(tab.locator(".trail")).to_contain_text("Nothing was added")


def test_a_double_click_and_a_resend_add_one_order(scheduler, tab, visit):
    held(scheduler, 0)
    visit("chain?name=etl")
    lose_next_answer(tab, "add_order")
    tab.get_by_role("button", name="Add order").dblclick()
    toast(tab).to_contain_text("did not answer")
    press(tab, "Add order")
    toast(tab).to_contain_text("Nothing more was added")
    follow(tab, "Open")
    status(tab).to_have_text("Waiting")
    assert scheduler.orders.count() == 1


# With no browser


def test_a_replaced_order_leads_to_the_newer_one_and_offers_no_action(memory_sim, client_of):
    orders = memory_sim.scheduler.orders
    old = orders.add(JobChain.of("etl", lambda context: context.sleep(60)), id="a")
    memory_sim.advance(1)
    orders.add("etl", id="a", replace=True)
    memory_sim.advance(1)
    text = client_of(memory_sim.scheduler).get(f"/order?number={old.number}").text
    assert 'href="/order?chain=etl&amp;id=a">Open the newer' in text
    assert "data-operation" not in text


@pytest.mark.parametrize("page", ["/orders", "/chain?name=c", "/order?chain=c&id=a"])
def test_a_reader_is_offered_no_action(memory_sim, client_of, page):
    memory_sim.scheduler.orders.add(JobChain("c", [Wait("ask", signal="ok")]), id="a")
    memory_sim.advance(1)
    reader, operator = (
        client_of(memory_sim.scheduler, it).get(page).text for it in ("read_token", "token")
    )
    assert "data-operation" in operator
    assert not any(it in reader for it in ("data-operation", "checkbox", "bulk.js", "Send "))
