"""Signals, past days and holds, from a process that has only the store."""

import json
from datetime import date, datetime, timedelta
from pathlib import Path

import pytest
from watching import WAIT, eventually, nothing

from chainsched import JobChain, Node, Scheduler, SQLiteStore, Wait, as_timetable

WEEK = ("--since", "2021-03-01", "--until", "2021-03-08")


def note(context):
    return [str(context.date), dict(context.params)]


def endless(context):
    context.sleep(3600)


@pytest.fixture
def worker(cli):
    scheduler = Scheduler(store=SQLiteStore("jobs.db"), timezone="Asia/Tokyo")
    nodes = [Wait("ask", signal="ok", into="answer"), Wait("sign", signal="signed")]
    scheduler.register(JobChain("deal", [*nodes, Node("file", nothing)]))
    # All of its times are past, so that none comes during a test.
    weekdays = as_timetable("0 3 * * mon-fri").bounded(end=datetime(2022, 1, 1))
    scheduler.schedule(weekdays, note, id="report")
    scheduler.schedule(weekdays, endless, id="slow")
    with scheduler:
        yield scheduler


def reaches(order, state):
    eventually(lambda: order.refresh().state == state)


def test_an_entry_is_started_for_a_day_of_its_own_zone_with_parameters(cli, worker):
    words = ("report", "--for", "2021-03-02", "--param", "region=eu", "--timezone", "UTC")
    run = json.loads(cli("entries", "start", "jobs.db", *words, "--json"))
    assert worker.executor(run["id"]).result(WAIT) == ["2021-03-02", {"region": "eu"}]


@pytest.mark.parametrize(
    ("day", "words"), [("2021-03-06", "2021-03-06"), ("2.3.2021", "such as"), ("2999-01-01", "")]
)
def test_a_start_for_a_day_that_the_entry_does_not_have_fails(cli, worker, day, words):
    assert words in cli("entries", "start", "jobs.db", "report", "--for", day, code=1)
    assert not worker.history.list()


def test_a_start_that_is_skipped_says_why_and_fails(cli, worker):
    cli("entries", "start", "jobs.db", "slow")
    assert "was not run: it would overlap" in cli("entries", "start", "jobs.db", "slow", code=1)


def test_a_backfill_is_previewed_run_and_repeated_only_on_request(cli, worker):
    backfill = ("backfill", "jobs.db", "report", *WEEK)
    preview = cli(*backfill, "--dry-run", "--timezone", "Asia/Tokyo")
    assert preview.startswith("Mon 2021-03-01 03:00:00 +0900\n") and "5 times would" in preview
    assert "Queued 5 times" in cli(*backfill)
    eventually(lambda: len(worker.history.list(outcome="succeeded")) == 5)
    assert "nothing to run in that span.\nTimes that have succeeded need --rerun" in cli(*backfill)
    assert "Queued 5 times" in cli(*backfill, "--rerun")


def test_cancelling_a_backfill_drops_what_has_not_begun(cli, worker):
    cli("backfill", "jobs.db", "slow", *WEEK)
    eventually(worker.history.running)
    assert "Dropped 4 times" in cli("backfill", "jobs.db", "slow", "--cancel")
    assert "No time of a backfill was waiting" in cli("backfill", "jobs.db", "slow", "--cancel")


def test_a_backfill_needs_a_whole_id_and_either_a_span_or_cancel(cli, worker):
    assert 'did you mean "report"' in cli("backfill", "jobs.db", "rep", *WEEK, code=1)
    assert "give both" in cli("backfill", "jobs.db", "report", *WEEK[:2], code=2)
    assert "takes no" in cli("backfill", "jobs.db", "report", "--cancel", "--dry-run", code=2)


def test_a_signal_brings_its_data_and_a_repeat_says_that_it_is_one(cli, worker):
    order = worker.orders.add("deal", id="a", payload={})
    signal = ("orders", "signal", "jobs.db", "deal", "a", "ok", "--data", "[1]", "--signal-id", "x")
    assert 'has the signal "ok"' in cli(*signal)
    reaches(order, "sign")
    assert worker.orders.get("deal", "a").payload == {"answer": [1]}
    assert "repeats an earlier signal" in cli(*signal)


def test_a_signal_that_can_have_no_effect_fails(cli, worker):
    order, signal = worker.orders.add("deal", id="a"), ("orders", "signal", "jobs.db", "deal")
    assert 'no order "b"' in cli(*signal, "b", "ok", code=1)
    assert "--data is not valid JSON" in cli(*signal, "a", "ok", "--data", "yes", code=1)
    order.cancel()
    assert "cancelled" in cli(*signal, "a", "ok", code=1)


def test_a_target_that_defines_the_chain_refuses_a_misspelt_signal(cli, worker):
    worker.orders.add("deal", id="a")
    Path("a.toml").write_text('chains.deal.nodes = { state = "sign", signal = "signed" }')
    words = ("a.toml", "deal", "a", "singed", "--store", "jobs.db")
    assert 'did you mean "signed"' in cli("orders", "signal", *words, code=1)


def test_an_order_is_added_for_a_date(cli, worker):
    adding = ("orders", "add", "jobs.db", "deal", "--id", "a", "--date")
    assert "2021-02-30" in cli(*adding, "2021-02-30", code=1)
    assert "2021-03-02" in cli(*adding, "2021-03-02")
    assert worker.orders.get("deal", "a").date == date(2021, 3, 2)


def test_an_order_is_moved_only_from_the_state_that_is_named(cli, worker):
    reaches(order := worker.orders.add("deal", id="a"), "ask")
    moving = ("orders", "move", "jobs.db", "deal", "a", "file", "--if-state")
    assert '"ask"' in cli(*moving, "sign", code=1)
    cli(*moving, "ask")
    assert order.wait(WAIT).status == "succeeded"


def test_a_hold_shows_in_the_status_until_it_is_released(cli, worker):
    until = (worker.now() + timedelta(days=1)).replace(microsecond=0)
    assert "misfire rules" in cli("hold", "jobs.db", "--until", until.isoformat(), "--catch-up")
    assert worker.health().paused_until == until
    status = cli("status", "jobs.db", "--timezone", "Asia/Tokyo")
    assert status.startswith(f"Paused until {until:%a %Y-%m-%d %H:%M:%S}")
    assert cli("release", "jobs.db") == "Resumed.\n"
    assert "It was not paused" in cli("release", "jobs.db")


def test_a_hold_lasts_until_release_and_cannot_end_in_the_past(cli, worker):
    assert "until" in cli("hold", "jobs.db", "--until", "2021-03-01", code=1)
    assert not worker.health().is_paused
    assert "until it is resumed" in cli("hold", "jobs.db")
    assert worker.health().is_paused
