import json
import sqlite3
from pathlib import Path

import pytest
from postgres_server import PASSWORD
from watching import WAIT, eventually, flaky, nothing

from chainsched import Job, JobChain, PostgresStore, Scheduler, SQLiteStore


def noisy(context):
    context.log.info("first\n\x1b[2Jsecond")
    raise ValueError("\x1b]0;title\x07")


def waiting(context):
    context.report(0.25, "a quarter")
    context.sleep(3600)


@pytest.fixture
def worker(cli):
    scheduler = Scheduler(store=SQLiteStore("jobs.db"), timezone="Asia/Tokyo")
    scheduler.register(JobChain.of("etl", nothing, flaky(1)))
    scheduler.schedule("0 3 29 2 *", noisy, id="leap backup")
    scheduler.schedule("0 4 29 2 *", waiting, id="leap report")
    with scheduler:
        yield scheduler


def test_status_shows_the_members_and_their_work_and_fails_when_there_is_none(cli, worker):
    worker.run_now("leap report")
    eventually(worker.history.running)
    text = cli("status", "jobs.db")
    assert text.startswith("Running: 1 member, 2 entries, 1 chain, 1 run under way")
    assert "leap report, attempt 1: running" in cli("logs", "jobs.db", "report")
    worker.stop()
    assert "No scheduler is running" in cli("status", "jobs.db", code=1)


def test_a_failure_is_traced_and_its_text_steers_no_terminal(cli, worker):
    cli("entries", "start", "jobs.db", "leap backup")
    [run] = eventually(worker.history.list)
    texts = [cli(command, "jobs.db", "backup") for command in ("history", "why", "logs")]
    assert all("\\x1b]0;title" in text and "\x1b" not in text for text in texts)
    assert "first\n\\x1b[2Jsecond" in texts[2] == cli("logs", "jobs.db", run.id)
    [shown] = json.loads(cli("history", "jobs.db", "--outcome", "failed", "--json"))["runs"]
    assert shown["reason"] == run.reason


def test_an_entry_is_named_by_a_part_that_only_it_has(cli, worker):
    assert "leap report" in cli("why", "jobs.db", "leap", code=1)
    assert "there is no entry" in cli("history", "jobs.db", "restore", code=1)
    assert "has not run" in cli("logs", "jobs.db", "backup", code=1)


def test_entries_are_listed_planned_and_paused(cli, worker):
    assert "1 more; go on with --offset 1" in cli("entries", "list", "jobs.db", "-n", "1")
    cli("entries", "pause", "jobs.db", "leap backup")
    assert worker.get("leap backup").paused
    span = ("--since", "2096-02-28", "--until", "2096-03-01", "--timezone", "UTC")
    assert "2096-02-28 18:00:00 +0000  leap backup  paused" in cli("plan", "jobs.db", *span)


def test_an_order_is_added_read_and_retried_while_another_scheduler_works(cli, worker):
    cli("orders", "add", "jobs.db", "etl", "--id", "a", "--param", "k=v=w", "--payload", "[1]")
    order = worker.orders.get("etl", "a").wait(WAIT)
    assert (order.params, order.payload) == ({"k": "v=w"}, [1])
    assert "ValueError: failure 1" in cli("orders", "list", "jobs.db", "--status", "failed")
    assert "attempt, attempt 1: failed" in cli("orders", "show", "jobs.db", "etl", "a")
    cli("orders", "retry", "jobs.db", "etl", "a")
    assert order.wait(WAIT).status == "succeeded"


def test_an_order_is_suspended_moved_resumed_and_cancelled(cli, worker):
    worker.pause_all()
    cli("orders", "add", "jobs.db", "etl", "--id", "a")
    for action, *more, expected in (
        ("suspend", ("suspended", "nothing")),
        ("move", "attempt", ("suspended", "attempt")),
        ("resume", ("waiting", "attempt")),
        ("cancel", ("cancelled", "attempt")),
    ):
        order = json.loads(cli("orders", action, "jobs.db", "etl", "a", *more, "--json"))
        assert order["status"] == expected[0] and order["state"] in (None, expected[1])
    assert 'did you mean "etl"' in cli("orders", "add", "jobs.db", "elt", code=1)
    assert "not valid JSON" in cli("orders", "add", "jobs.db", "etl", "--payload", "{", code=1)


def test_a_module_lends_its_store_and_chains_but_its_entries_are_not_written(cli, worker):
    worker.stop()
    Path("app.py").write_text(
        "from chainsched import *\nscheduler = Scheduler(store=SQLiteStore('jobs.db'))\n"
        "scheduler.register(JobChain.of('new', print))\n"
        "scheduler.schedule('@daily', print, id='draft')\n"
        "scheduler.orders.add('new', id='on-import')"
    )
    assert "waiting" in cli("orders", "add", "app:scheduler", "new")
    assert "on-import" not in cli("orders", "list", "jobs.db")
    assert "draft" not in cli("entries", "list", "app:scheduler")


def test_a_store_in_memory_is_said_to_be(cli):
    Path("app.py").write_text("import chainsched; scheduler = chainsched.Scheduler()")
    Path("jobs").touch()
    for target in ("app:scheduler", "jobs"):
        assert "in memory" in cli("status", target, code=1)


def test_looking_never_makes_a_store(cli):
    Path("app.py").write_text("from chainsched import *; s = Scheduler(store=SQLiteStore('a.db'))")
    Path("empty.db").touch()
    Path("text.db").write_text("no database")
    sqlite3.connect("theirs.db").execute("CREATE TABLE users (id)").connection.close()
    before = {path: path.read_bytes() for path in Path().glob("*.db*")}
    for target in ("app:s", "missing.db", "empty.db", "text.db", "theirs.db"):
        cli("status", target, code=1)
    assert {path: path.read_bytes() for path in Path().glob("*.db*")} == before


def test_a_dsn_is_a_target_and_its_password_is_never_shown(cli, postgres):
    dsn = postgres.new_dsn()
    texts = [cli("status", dsn, code=1) for _ in range(2)]
    assert all("no chainsched store" in text for text in texts)
    with Scheduler(store=(store := PostgresStore(dsn))):
        texts += [cli("status", dsn)]
    store.close()
    texts += [
        cli("status", dsn.replace("tester", "nobody"), code=1),
        cli("status", dsn.replace("postgresql", "postgresq"), code=1),
        cli("status", f"hots=a password='{PASSWORD} b'", code=1),
        cli("status", "a", dsn, code=2),
        cli("check", dsn, "--json", code=1),
        cli("plan", dsn, "--profile", "a", code=1),
    ]
    assert not any(PASSWORD in text for text in texts)


def test_a_run_is_shown_from_its_wait_to_its_result_and_run_again(cli, worker):
    attempt = flaky(1)
    worker.register(Job(lambda n: (attempt(), {"n": n})[1], name="count"))
    worker.stop_job("count")
    run = worker.launch("count", args=[7])
    why = 'It waits because job "count" is stopped: by request.'
    assert cli("runs", "show", "jobs.db", run.id) == f"Run {run.id} of count: waiting\n{why}\n"
    assert cli("logs", "jobs.db", run.id) == f"Run {run.id} is waiting. {why}\n"
    worker.resume_job("count")
    assert run.join(WAIT) and "failure 1" in cli("runs", "show", "jobs.db", run.id)
    again = json.loads(cli("runs", "again", "jobs.db", run.id, "--json"))["id"]
    assert worker.executor(again).join(WAIT)
    assert cli("runs", "show", "jobs.db", again).endswith('Result: {\n  "n": 7\n}\n')
    assert "cannot be run again" in cli("runs", "again", "jobs.db", again, code=1)


def test_adding_an_order_that_exists_says_so_unless_it_is_renewed(cli, worker):
    adding = ("orders", "add", "jobs.db", "etl", "--id", "a")
    assert "Nothing was added" not in cli(*adding)
    worker.orders.get("etl", "a").wait(WAIT)
    refusal = cli(*adding, "--payload", "1", code=1)
    assert refusal.startswith('chainsched: Nothing was added: the id "a" exists')
    assert '"is_new": false' in cli(*adding, "--json", code=1)
    assert json.loads(cli(*adding, "--renew", "--json"))["is_new"]
