"""An operator in a browser, on a scheduler whose clock the test moves."""

from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect
from watching import boom, flaky, nothing, sleeper
from web.browsing import confirm, follow, press, status, toast

from chainsched import Job, JobChain, Limit, Retry


@pytest.fixture
def scheduler(memory_sim):
    return memory_sim.scheduler


def card(tab, heading):
    return tab.locator(".card").filter(has=tab.get_by_role("heading", name=heading))


def panel(tab, heading):
    tab.locator("summary", has_text=heading).click()
    return tab.locator(".panel", has=tab.locator("summary", has_text=heading))


def actions(scheduler):
    return [it.action for it in scheduler.audit.list() if it.action != "sign_in"]


def test_a_night_of_failures_is_seen_and_dismissed_but_not_a_later_one(memory_sim, tab, visit):
    scheduler = memory_sim.scheduler
    scheduler.schedule("0 * * * *", Job(boom, name="export"), id="hourly")
    scheduler.schedule("0 * * * *", Job(flaky(1), name="recovers"))
    scheduler.schedule("0 1 * * *", Job(sleeper(600), name="slow", timeout=60))
    memory_sim.advance(hours=3, minutes=1)
    visit()
    rows = card(tab, "Failures that need someone").locator("tbody tr")
    expect(rows).to_contain_text(["3 failures", "1 failure"])
    expect(tab.get_by_role("img", name="Failures: 5. Highest: 3, from Mon 1")).to_be_visible()
    press(tab, "Dismiss", rows.first)
    memory_sim.advance(hours=1)
    tab.get_by_role("dialog").get_by_role("textbox").fill("the share is back")
    confirm(tab, "Dismiss 3 failures of export?")
    toast(tab).to_have_text("Dismissed 3 failures.")
    assert scheduler.history.failure_counts() == {"export": 1, "slow": 1}
    follow(tab, "One by one")
    follow(tab, "export")
    expect(card(tab, "Audit trail")).to_contain_text("the share is back")


def test_a_button_acts_once_and_says_what_it_has_done(scheduler, tab, visit):
    scheduler.schedule("0 3 * * *", nothing, id="report")
    visit("entry?id=report")
    tab.get_by_text("Reason", exact=True).click()
    tab.get_by_label("Why you take your next action").fill("the ledger is late")
    tab.get_by_role("button", name="Pause").hover()
    tab.mouse.down()
    tab.mouse.up()
    tab.keyboard.press("Enter")
    status(tab).to_have_text("Paused")
    tab.mouse.down(click_count=2)  # the second of a slow double click, which now finds "Resume"
    tab.mouse.up(click_count=2)
    expect(card(tab, "Audit trail")).to_contain_text("the ledger is late")
    press(tab, "Live")
    expect(tab.get_by_role("button", name="Frozen")).to_be_visible()
    assert actions(scheduler) == ["pause"]
    scheduler.resume("report")
    press(tab, "Resume")
    toast(tab).to_have_text("It was not paused.")
    toast(tab).to_have_class("unchanged")


def test_a_form_keeps_its_values_and_says_what_is_wrong(scheduler, tab, visit):
    scheduler.register(Job(nothing, name="export"))
    visit("job?name=export")
    form = panel(tab, "Start a run")
    form.get_by_label("Not before").press_sequentially("03012027")
    press(tab, "Start")
    toast(tab).to_have_text('"Not before" needs both a date and a time.')
    form.get_by_label("Not before").fill("2027-03-01T09:00")
    form.get_by_label("Parameters").fill(typed := '{"sum": 12345678901234567.89}')
    press(tab, "Start")
    toast(tab).to_contain_text("12345678901234567.89 cannot be kept exactly")
    expect(form.get_by_label("Parameters")).to_have_value(typed)
    form.get_by_label("Parameters").fill("{}")
    tab.context.set_offline(True)
    press(tab, "Start")
    toast(tab).to_contain_text("may or may not have been done")
    tab.context.set_offline(False)
    press(tab, "Start")
    follow(tab, "Open")
    expect(tab.get_by_text("Next attempt: 09:00:00")).to_be_visible()
    assert actions(scheduler) == ["start_job"]


def test_a_stopped_job_holds_its_work_until_it_is_resumed_by_itself(memory_sim, tab, visit):
    scheduler = memory_sim.scheduler
    scheduler.register(Job(flaky(1), name="export", stop_on_error=True, limits=Limit(2, name="db")))
    scheduler.schedule("0 1 * * *", "export", id="nightly")
    memory_sim.advance(hours=2)
    run = scheduler.run_now("nightly")
    memory_sim.advance(minutes=20)
    visit()
    expect(tab.get_by_role("link", name="Longest wait")).to_contain_text("20 min")
    expect(tab.locator("#backlog")).to_contain_text("stopped")
    follow(tab, "export")
    expect(card(tab, "Limits and rates")).to_contain_text("0 of 2 in use")
    expect(card(tab, "Waiting runs")).to_contain_text("nightly")
    follow(tab, "Entries")
    expect(tab.get_by_text("Job stopped")).to_be_visible()
    press(tab, "Resume job")
    toast(tab).to_have_text("Resumed the job.")
    memory_sim.advance(1)
    assert run.status == "succeeded"


def test_an_entrys_times_are_changed_with_a_warning_and_restored(scheduler, tab, visit):
    scheduler.schedule("0 3 * * *", nothing, id="report", timezone="Asia/Tokyo")
    visit("entry?id=report")
    field = panel(tab, "Change the schedule").get_by_label("A pattern")
    field.fill("2026-03-05 09:00")
    expect(tab.locator("output")).to_contain_text("That time has passed.")
    field.fill("2027-03-05 09:00")
    expect(tab.locator("output")).to_contain_text("(Asia/Tokyo)\nFri, 5 Mar 2027, 09:00:00 +09:00")
    press(tab, "Reschedule")
    expect(tab.get_by_role("dialog")).to_contain_text("the entry is removed")
    press(tab, "Go back")
    panel(tab, "Move the next run").get_by_label("To, in Asia/Tokyo").fill("2027-03-02T05:00")
    press(tab, "Move")
    expect(tab.locator(".notice")).to_contain_text("moved from Tue 2 Mar 2027, 03:00 +09:00")
    expect(card(tab, "Next times")).to_contain_text("Tue 2 Mar 2027, 05:00 +09:00")
    press(tab, "Undo")
    confirm(tab)
    toast(tab).to_have_text("It has its own times again.")
    assert actions(scheduler) == ["restore_schedule", "move_next_run"]


def test_a_backfill_is_previewed_and_cancelled(scheduler, tab, visit):
    scheduler.schedule("0 3 * * *", sleeper(600), id="report")
    visit("entry?id=report")
    form = panel(tab, "Backfill")
    form.get_by_label("From the day").fill("2027-02-01")
    form.get_by_label("Up to").fill("2027-02-08")
    press(tab, "Preview the backfill")
    expect(tab.get_by_role("dialog")).to_contain_text("7 times would run")
    assert not scheduler.history.unfinished("report")
    confirm(tab)
    press(tab, "Cancel backfill")
    confirm(tab)
    toast(tab).to_contain_text("Dropped 6 times.")
    panel(tab, "Run for a day").get_by_label("The day, or").fill("2027-02-20")
    with tab.expect_response("**/api/run_now") as answer:
        press(tab, "Run")
    assert answer.value.json()["due"] == "2027-02-20T03:00:00+01:00"


def test_a_maintenance_window_ends_by_itself_and_catches_up(memory_sim, tab, visit):
    memory_sim.scheduler.schedule("0 3 * * *", nothing, id="report")
    visit()
    form = panel(tab, "Maintenance window")
    form.get_by_label("Until").fill("2027-03-01T04:00")
    form.get_by_label("Catch up").check()
    press(tab, "Pause until then")
    expect(tab.locator(".standing")).to_contain_text("until 04:00:00")
    memory_sim.advance(hours=5)
    assert [(it.outcome, it.started.hour) for it in memory_sim.runs] == [("succeeded", 4)]


def test_a_failed_one_off_is_run_again_and_a_retry_is_stopped(memory_sim, tab, visit):
    scheduler = memory_sim.scheduler
    scheduler.register(Job(boom, name="export", retry=Retry(attempts=2, delay=600)))
    scheduler.schedule(memory_sim.now + timedelta(minutes=1), "export", id="once")
    memory_sim.advance(hours=1)
    visit("entry?id=once")
    status(tab).to_have_text("Retired")
    follow(tab, "once")
    with tab.expect_navigation():
        press(tab, "Run again")
    toast(tab).to_contain_text("Queued run")
    memory_sim.advance(1)
    tab.reload()
    status(tab).to_have_text("Waiting")
    expect(tab.locator(".notice")).to_contain_text("Next attempt: 01:1")
    press(tab, "Stop run")
    confirm(tab)
    status(tab).to_have_text("Stopped")
    assert not scheduler.history.failures()


def test_one_jobs_failures_of_one_day_are_found_and_back_restores_the_filters(
    memory_sim, tab, visit
):
    scheduler, export = memory_sim.scheduler, Job(boom, name="export")
    scheduler.schedule("0 3 * * *", export, id="nightly")
    scheduler.schedule("0 3 * * *", Job(boom, name="other"))
    memory_sim.advance(days=1)
    order = scheduler.orders.add(JobChain.of("etl", export), id="march")
    memory_sim.advance(days=2)
    visit("runs?job=exprot")
    expect(tab.locator(".empty")).to_contain_text('did you mean "export"')
    tab.get_by_label("Job", exact=True).fill("export")
    tab.get_by_label("Outcome").select_option(label="Failed or timed out")
    tab.get_by_label("On the day").fill("2027-03-02")
    press(tab, "Filter")
    expect(tab.locator("tbody .name a")).to_have_text(["nightly", "march"])
    step = tab.get_by_role("link", name="march")
    expect(step).to_have_attribute("href", f"/order?number={order.number}")
    tab.go_back()
    expect(tab.get_by_label("Job", exact=True)).to_have_value("exprot")
    expect(tab.get_by_label("Outcome")).to_have_value("")


def test_times_are_explained_across_both_clock_changes(memory_sim, tab, visit):
    scheduler = memory_sim.scheduler
    scheduler.schedule("30 2 * * sun", nothing, id="report", timezone="America/New_York")
    scheduler.schedule("30 2 * * sun", nothing, id="local")
    memory_sim.advance_to(datetime(2027, 11, 1))
    url = visit("entry?id=report")
    for id, asked, words in [
        ("report", "2027-03-14T02:30", "2027-03-14 03:00:00-04:00 and succeeded"),
        ("report", "2027-03-28T02:30", "2027-03-28 02:30:00-04:00 and succeeded"),
        ("local", "2027-10-31T02:30", "2027-10-31 02:30:00+02:00 and succeeded"),
    ]:
        tab.goto(f"{url}entry?id={id}")
        tab.get_by_label("Ask about a time").fill(asked)
        press(tab, "Explain")
        expect(tab.locator(".explanation")).to_contain_text(words)
        # In the week in which only Berlin's clocks change, New York's entry has nothing to add.
        assert ("clocks" in tab.locator(".explanation").inner_text()) == ("03-28" not in asked)


def test_a_long_name_is_whole_on_a_phones_timeline(scheduler, tab, visit):
    scheduler.schedule("0 * * * *", nothing, id="customers/europe/" + "reconciliation-" * 4)
    tab.set_viewport_size({"width": 360, "height": 700})
    visit("timeline")
    name = tab.locator(".lanes .name")
    assert name.evaluate("it => it.scrollWidth <= it.clientWidth && it.clientWidth > 280")
