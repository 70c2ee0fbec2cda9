"""An operator's day: finding what has failed, mending it, and leaving a trail."""

import json
import os
import subprocess
import sys
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest
from platforms import WINDOWS, posix_only
from watching import WAIT, boom, eventually, nothing, sleeper

from chainsched import (
    Fork,
    Job,
    JobChain,
    PostgresStore,
    Scheduler,
    SQLiteStore,
    StoreError,
    config,
)
from chainsched.engine.batch import Batch

LATER = datetime(2999, 1, 1)


def size(context):
    assert context.order.payload != "\x1b[2Jbad"


@pytest.fixture
def worker(cli):
    scheduler = Scheduler(store=SQLiteStore("jobs.db"), timezone="Asia/Tokyo")
    scheduler.register(
        JobChain.of("etl", nothing),
        JobChain.of("broken", Job(boom, name="load")),
        JobChain("sizes", [Fork("measure", each=size)]),
    )
    scheduler.schedule("0 3 29 2 *", Job(boom, name="Backup"), id="leap")
    with scheduler:
        yield scheduler


@pytest.fixture
def data(cli):
    return lambda *words: json.loads(cli(*words, "--json"))


def own_name():
    if WINDOWS:
        return os.environ["USERNAME"]
    import pwd

    return pwd.getpwuid(os.getuid()).pw_name


def on_a_terminal(answer, *words):
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "chainsched", *words]
    with open(ours, "r+b", buffering=0) as terminal, open(theirs) as its:
        terminal.write(f"{answer}\n".encode())
        done = subprocess.run(command, stdin=its, stderr=its, stdout=its, timeout=WAIT)
        said = b""
        while b"[y/N]" not in said:
            said += terminal.read(4096)
    return done.returncode, said.decode()


def test_an_action_is_recorded_with_its_user_and_reason(cli, data, worker, monkeypatch):
    monkeypatch.delenv("SUDO_USER", raising=False)
    monkeypatch.setenv("LOGNAME", "stale")
    assert (
        cli("entries", "pause", "jobs.db", "leap", "--reason", "disk full") == "Paused the entry.\n"
    )
    monkeypatch.setenv("SUDO_USER", "night\x1bshift")
    assert cli("entries", "pause", "jobs.db", "leap") == "It was already paused.\n"
    cli("hold", "jobs.db")
    repeat, pause = data("audit", "jobs.db", "--entry", "leap")["actions"]
    assert (pause["who"], pause["via"]) == (own_name(), "command line")
    assert (pause["reason"], repeat["outcome"]) == ("disk full", "no_change")
    first = cli("audit", "jobs.db", "--who", repeat["who"], "-n", "1")
    assert "night\\x1bshift" in first and "pause_all" in first and "--offset 1" in first
    assert "disk full" in cli("audit", "jobs.db", "--offset", "2")


def test_failures_show_until_they_are_dismissed(cli, data, worker):
    worker.run_now("leap").join(WAIT)
    for id in "ab":
        worker.orders.add("broken", id=id).wait(WAIT)
    assert "Needs someone: 3 failures" in cli("status", "jobs.db")
    steps = cli("history", "jobs.db", "--outcome", "timed_out,failed", "--job", "load")
    assert "broken a at load" in steps and "Backup" not in steps
    assert "load, attempt 1: failed" in cli("logs", "jobs.db", steps.split("\n")[1].split()[0])
    assert "Backup  leap" in cli("history", "jobs.db", "--outcome", "failed", "--outcome", "missed")
    [latest] = data("failures", "list", "jobs.db", "-n", "1")["failures"]
    assert "give one of" in cli("failures", "dismiss", "jobs.db", code=2)
    for which in (("--id", latest["id"]), ("broken",), ("--all",)):
        assert "ValueError: boom" in cli("failures", "list", "jobs.db")
        assert cli("failures", "dismiss", "jobs.db", *which) == "Dismissed 1 failure.\n"
    assert "Needs someone" not in cli("status", "jobs.db")


def test_a_stopped_job_is_marked_holds_its_work_and_is_resumed_apart(cli, data, worker):
    cli("jobs", "stop", "jobs.db", "Backup")
    started = data("entries", "start", "jobs.db", "leap")
    assert "is stopped" in started["message"]
    assert "Waiting to start: 1, the oldest for" in cli("status", "jobs.db")
    assert started["id"] in cli("runs", "list", "jobs.db")
    assert cli("runs", "stop", "jobs.db", started["id"]) == "Stopped the run.\n"
    assert "Its job is stopped" in cli("entries", "resume", "jobs.db", "leap")
    assert 'job "Backup" is stopped by request' in cli("entries", "list", "jobs.db")
    assert "Backup  by request" in cli("jobs", "list", "jobs.db", "back")
    assert cli("jobs", "resume", "jobs.db", "Backup") == "Resumed the job.\n"


def test_a_run_is_stopped_in_another_process(cli, worker):
    worker.register(Job(sleeper(3600), name="long"))
    run = worker.launch("long")
    eventually(worker.history.running)
    cli("runs", "stop", "jobs.db", run.id, "--reason", "stuck")
    assert run.join(WAIT) and run.status == "stopped"
    assert "already stopped" in cli("runs", "stop", "jobs.db", run.id)
    assert "stuck" in cli("runs", "show", "jobs.db", run.id)


def test_an_entry_is_listed_by_its_job_but_picked_only_by_its_id(cli, worker):
    assert "leap" in cli("entries", "list", "jobs.db", "backup ")
    assert "there is no entry" in cli("why", "jobs.db", "Backup", code=1)
    for number in range(7):
        worker.schedule("0 3 29 2 *", "Backup", id=f"a{number}")
    worker.schedule("0 3 29 2 *", nothing, id="weekly backup")
    assert '"id": "weekly backup"' in cli("why", "jobs.db", "Backup", "--json")


def test_an_entry_is_rescheduled_moved_and_restored(cli, worker):
    own, rescheduling = worker.get("leap").next_run, ("entries", "reschedule", "jobs.db", "leap")
    assert "(Asia/Tokyo)" in cli(*rescheduling, "0 4 29 2 *", "--dry-run")
    assert "Go on" not in cli(*rescheduling, "2020-01-01 04:00", code=1)
    assert "the entry is removed" in cli(*rescheduling, "2999-01-01 04:00", code=1)
    assert worker.get("leap").next_run == own
    cli(*rescheduling, "0 4 29 2 *")
    assert "2999-01-01 06:00 JST" in cli("entries", "move", "jobs.db", "leap", "2999-01-01 06:00")
    listed = cli("entries", "list", "jobs.db")
    assert "rescheduled from" in listed and "moved from" in listed
    cli("entries", "restore", "jobs.db", "leap")
    assert worker.get("leap").next_run == own


def test_an_order_that_has_ended_is_not_said_to_be_cancelled(cli, worker):
    worker.orders.add("etl", id="a").wait(WAIT)
    assert "it had already succeeded" in cli(
        "orders", "cancel", "jobs.db", "--reason", "x", "etl", "a"
    )


def test_numbers_are_exact_or_refused(cli, worker):
    adding = ("orders", "add", "jobs.db", "etl", "--id", "a")
    for option in ("--payload", "--params"):
        for number in ("12345678901234567.89", "1e400"):
            assert "exactly" in cli(*adding, option, f'{{"n": {number}}}', code=1)
    assert "an object" in cli(*adding, "--params", "[]", code=1)
    cli(*adding, "--params", '{"n": 12345678901234567890}', "--param", "m=1e400")
    assert worker.orders.get("etl", "a").params == {"n": 12345678901234567890, "m": "1e400"}


def test_a_forks_failed_branches_come_first_and_each_is_shown_by_its_number(cli, data, worker):
    worker.orders.add("sizes", id="a", payload=[*["good"] * 21, "\x1b[2Jbad"]).wait(WAIT)
    shown = cli("orders", "show", "jobs.db", "sizes", "a")
    assert "\\x1b[2Jbad" in shown and "\x1b" not in shown and "for the rest" in shown
    assert "21 more" in cli("orders", "branches", "jobs.db", "sizes", "a", "-n", "1")
    first = data("orders", "branches", "jobs.db", "sizes", "a")["branches"][0]
    shown = cli("orders", "show", "jobs.db", "--number", first["number"])
    assert 'branch of order "a"' in shown and shown.count(", attempt 1: ") == 1
    assert "AssertionError" in shown


@posix_only("pseudo-terminals")
def test_moving_a_dated_order_asks_on_a_terminal_and_tells_a_script(cli, worker):
    order = worker.orders.add("etl", id="a", at=LATER)
    moving = ("orders", "move", "jobs.db", "--number", order.number, "nothing")
    assert "no longer wait" in cli(*moving, "--dry-run")
    code, said = on_a_terminal("", *moving)
    assert code == 1 and "no longer wait" in said and order.refresh().starts_at
    assert on_a_terminal("y", *moving)[0] == 0
    assert order.wait(WAIT).status == "succeeded"
    assert "start again at once" in cli(
        "orders", "move", "jobs.db", "etl", "--json", "a", "nothing"
    )


@pytest.mark.parametrize(
    "words",
    [
        ("cancel", "jobs.db", "etl"),
        ("cancel", "jobs.db", "etl", "a", "--all"),
        ("cancel", "jobs.db", "etl", "a", "--dry-run"),
        ("show", "jobs.db", "etl", "a", "--number", "1"),
        ("move", "jobs.db", "etl", "a"),
    ],
)
def test_an_unclear_choice_of_orders_is_refused(cli, words):
    cli("orders", *words, code=2)


@posix_only("pseudo-terminals")
def test_all_failed_orders_are_retried_once_the_count_is_confirmed(cli, worker):
    failed = [worker.orders.add("broken", title=it).wait(WAIT) for it in ("EU 1", "eu 2", "us")]
    assert cli("orders", "list", "jobs.db", "--search", "Eu ").count("broken") == 2
    retrying = ("orders", "retry", "jobs.db", "--all", "--search", "eu")
    assert cli(*retrying, "--dry-run") == "2 orders would be retried.\n"
    assert "give --yes" in cli(*retrying, code=1)
    code, said = on_a_terminal("yes", *retrying)
    assert code == 0 and "2 orders would be retried." in said
    assert [len(order.wait(WAIT).steps()) for order in failed] == [2, 2, 1]


def test_a_batch_that_is_cut_off_goes_on_from_its_cursor(cli, postgres, monkeypatch):
    def first_call_only(batch, real=Batch.__iter__):
        patch.setattr(Batch, "__iter__", outage)
        return real(batch)

    def outage(batch):
        raise StoreError("the store is gone")

    with closing(PostgresStore(dsn := postgres.new_dsn())) as store:
        orders = Scheduler(store=store).orders
        orders.add_many("etl", [{}] * 1100)
        cancelling = ("orders", "cancel", dsn, "etl", "--all", "--yes")
        with monkeypatch.context() as patch:
            patch.setattr(Batch, "__iter__", first_call_only)
            said = cli(*cancelling, code=1)
        assert "1,000 of 1,100" in said and "Cancelled 1,000 orders." in said
        going_on = (*cancelling, "--cursor", said.partition("--cursor ")[2].split()[0])
        newcomer = orders.add("etl")
        assert "Cancelled 100 orders." in cli(*going_on)
        assert cli(*going_on) == "There is no order here to cancel.\n"
        assert [it.id for it in orders.list(status="waiting")] == [newcomer.id]


HOLIDAYS_APP = """
from chainsched import Scheduler, SQLiteStore

class Mondays:
    def __contains__(self, day):
        return day.weekday() == 0

scheduler = Scheduler(store=SQLiteStore("jobs.db"), holidays=Mondays())
scheduler.schedule("0 3 * * *", "report", id="daily")
"""


def test_a_module_lends_its_holidays(cli):
    Path("app.py").write_text(HOLIDAYS_APP)
    exec(HOLIDAYS_APP, app := {})
    with closing(app["scheduler"].store), app["scheduler"]:
        week = ("--since", "2021-03-01", "--until", "2021-03-08", "--dry-run")
        times = cli("backfill", "app:scheduler", "daily", *week)
    assert "6 times" in times and "Mon" not in times


def test_a_configurations_entry_keeps_its_holidays(cli):
    Path("a.toml").write_text(
        'holidays.dates = [2021-03-01]\njobs.j.command = "true"\n'
        'entries.daily = { cron = "0 3 * * *", job = "j" }'
    )
    with closing(SQLiteStore("jobs.db")) as store, config.load("a.toml", store=store):
        week = ("--since", "2021-03-01", "--until", "2021-03-08", "--dry-run")
        assert "6 times" in cli("backfill", "a.toml", "daily", "--store", "jobs.db", *week)
