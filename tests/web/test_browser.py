import subprocess
import sys
import threading
from datetime import timedelta
from pathlib import Path
from queue import Queue

from playwright.sync_api import expect
from watching import boom, flaky, nothing
from web.browsing import confirm, follow, press, status

from chainsched import Job, JobChain, Node

MARKUP = "<i id=injected>\"'</title></svg>{{7*7}}&amp;/../?#"


def test_an_operator_finds_a_failed_order_reads_its_log_and_retries_it(scheduler, tab, visit):
    attempt = flaky(1, ConnectionError)

    def upload(context):
        context.log.info("connecting to files.example.com")
        attempt()

    scheduler.register(JobChain.of("thumbs", nothing, upload))
    scheduler.orders.add("thumbs", id="img-17", payload={"width": 640}).wait()
    scheduler.orders.add("thumbs", id="img-18").wait()
    visit()
    tab.get_by_role("link", name="Failed orders").click()
    expect(tab.locator("tbody tr")).to_have_count(1)
    follow(tab, "img-17")
    status(tab).to_have_text("Failed")
    expect(tab.locator(".log")).to_be_visible()
    expect(tab.locator(".log")).to_contain_text("connecting to files.example.com")
    expect(tab.locator(".log")).to_contain_text("ConnectionError: failure 1")
    expect(tab.get_by_text('"width": 640')).to_be_visible()
    press(tab, "Retry")
    status(tab).to_have_text("Succeeded")
    assert scheduler.orders.get("thumbs", "img-17").status == "succeeded"


def test_a_live_log_follows_and_the_run_obeys(scheduler, tab, visit):
    def chatty(context):
        context.log.info("start\n" * 200)
        began.set()
        context.log.info("more\n" * 50 + lines.get())
        context.report(0.5, "half way")
        context.sleep(3600)

    began, lines = threading.Event(), Queue()
    run = scheduler.launch(Job(chatty, name="chatty"))
    try:
        began.wait()
        visit()
        follow(tab, f"Run {run.id}")
    finally:
        lines.put("the newest line")
    expect(tab.locator(".log")).to_contain_text("the newest line")
    expect(tab.get_by_text("half way")).to_be_visible()
    assert (
        tab.locator(".log").evaluate("it => it.scrollHeight - it.scrollTop - it.clientHeight") < 2
    )
    for button, shown in [
        ("Pause run", "Paused"),
        ("Resume run", "Running"),
        ("Stop run", "Stopped"),
    ]:
        press(tab, button)
        if button == "Stop run":
            confirm(tab, "Stop this run of chatty?")
        status(tab).to_have_text(shown)
    assert run.status == "stopped"


def test_a_run_with_no_checkpoint_is_only_pausing_and_then_shows_its_result(scheduler, tab, visit):
    began, results = threading.Event(), Queue()
    scheduler.register(Job(lambda: began.set() or results.get(), name="export"))
    run = scheduler.launch("export")
    try:
        began.wait()
        visit(f"run?id={run.id}")
        press(tab, "Pause run")
        status(tab).to_have_text("Pausing")
    finally:
        results.put({"rows": 12})
    expect(tab.get_by_text('"rows": 12')).to_be_visible()


def test_an_entry_is_steered_and_rescheduled_with_a_preview(scheduler, tab, visit):
    ran = threading.Event()
    scheduler.schedule("0 0 1 1 *", ran.set, id="report")
    visit("entry?id=report")
    tab.get_by_text("Change the schedule").click()
    field = tab.get_by_label("A pattern, or one time")
    field.fill("0 24 * * *")
    expect(tab.locator("output")).to_contain_text("hour 24 is out of range")
    press(tab, "Reschedule")
    expect(tab.locator("#toast")).to_contain_text("hour 24 is out of range")
    field.fill("30 2 29 2 *")
    expect(tab.locator("output")).to_contain_text("02:30:00")
    press(tab, "Pause")
    status(tab).to_have_text("Paused")
    expect(field).to_have_value("30 2 29 2 *")  # the page's update has left it alone
    press(tab, "Reschedule")
    expect(tab.locator(".standing")).to_contain_text("02:30")
    press(tab, "Resume")
    status(tab).to_have_count(0)
    press(tab, "Run now")
    assert ran.wait(20)


def test_an_order_is_added_held_moved_and_cancelled(scheduler, tab, visit):
    scheduler.register(JobChain("etl", [Node("extract", nothing), Node("load", nothing)]))
    visit("chain?name=etl")
    for state, button in [("extract", "Stop"), ("load", "Skip")]:
        press(tab, button, node := tab.get_by_role("group", name=f"Node {state}"))
        if button == "Skip":
            confirm(tab)
        expect(node).to_contain_text("Run again")
    assert scheduler.node_modes("etl") == {"extract": "stop", "load": "skip"}
    tab.get_by_label("Id", exact=True).fill("march")
    tab.get_by_label("Payload").fill("{oops")
    press(tab, "Add order")
    expect(tab.locator("#toast")).to_contain_text("not valid JSON")
    tab.get_by_label("Payload").fill('{"big": 12345678901234567891}')
    with tab.expect_navigation():
        press(tab, "Add order")
    assert scheduler.orders.get("etl", "march").payload == {"big": 12345678901234567891}
    for button, shown in [("Suspend", "Suspended"), ("Resume", "Waiting"), ("Cancel", "Cancelled")]:
        press(tab, button)
        if button == "Cancel":
            confirm(tab)
        status(tab).to_have_text(shown)
    tab.get_by_label("Send it to a state").select_option("load")
    press(tab, "Move")
    confirm(tab, "It will start again at once")
    status(tab).to_have_text("Succeeded")


def test_markup_is_text_everywhere_and_fits_a_phone(scheduler, tab, visit):
    def noisy(context):
        context.log.warning(MARKUP + "\udcff")
        context.report(0.1, MARKUP)
        raise ValueError(MARKUP)

    job = Job(noisy, name=MARKUP + "x" * 80)
    scheduler.register(chain := JobChain(MARKUP, [Node(MARKUP, job)], title=MARKUP))
    scheduler.schedule(timedelta(hours=1), job, id=MARKUP)
    scheduler.run_now(MARKUP).join()
    scheduler.orders.add(
        chain, id=MARKUP, title=MARKUP, payload=[MARKUP], params={MARKUP: 1}
    ).wait()
    tab.set_viewport_size({"width": 360, "height": 700})
    visit()
    for link in [
        "Entries",
        MARKUP,
        MARKUP + "x" * 80,
        "Jobs",
        "Timeline",
        "A week",
        "Runs",
        MARKUP,
        "Chains",
        MARKUP,
        "Overview",
        "One by one",
        "Orders",
        MARKUP,
    ]:
        follow(tab, link)
        assert MARKUP in tab.locator("main").inner_text()
        assert tab.locator("#injected").count() == 0
        assert tab.evaluate("document.documentElement.scrollWidth") == 360, tab.url
    expect(tab.locator(".log")).to_contain_text(MARKUP)
    press(tab, "Retry")
    expect(tab.locator(".attempt")).to_have_count(2)
    assert tab.locator("#injected").count() == 0
    follow(tab, "Audit")
    expect(tab.locator("main")).to_contain_text(MARKUP)
    tab.get_by_label("Find anything").fill(MARKUP)
    tab.keyboard.press("Enter")
    expect(tab.locator("main h2")).to_have_text(["Entries", "Jobs", "Chains", "Orders"])
    assert tab.locator("#injected").count() == 0


def test_a_reader_sees_no_buttons_and_can_sign_out(scheduler, tab, visit):
    scheduler.orders.add(JobChain.of("etl", boom), id="march").wait()
    visit("order?chain=etl&id=march", "read_token")
    expect(tab.get_by_text("Read-only")).to_be_visible()
    status(tab).to_have_text("Failed")
    expect(tab.locator("main form button")).to_have_count(0)
    press(tab, "Sign out")
    expect(tab.get_by_role("heading", name="Sign in")).to_be_visible()


def test_the_keyboard_is_enough_and_keeps_its_place(scheduler, tab, visit):
    scheduler.schedule("0 0 1 1 *", nothing, id="report")
    visit("entry?id=report")
    for key in ("Tab", "Enter", "Tab", "Tab", "Tab", "Enter"):  # to the content, and on to Pause
        tab.keyboard.press(key)
    expect(tab.get_by_role("button", name="Resume")).to_be_focused()


def test_the_colours_follow_the_system(tab, visit):
    visit()
    expect(tab.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    tab.emulate_media(color_scheme="dark")
    expect(tab.locator("body")).to_have_css("background-color", "rgb(16, 19, 24)")


def test_the_examples_link_signs_in(tab):
    command = [sys.executable, Path(__file__).parents[2] / "examples" / "dashboard.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as example:
        try:
            tab.goto(example.stdout.readline().strip(), wait_until="commit")
            expect(tab.get_by_role("link", name="invoice-1042")).to_be_visible()
            assert "token" not in tab.url
        finally:
            example.terminate()
    assert example.returncode == 0
