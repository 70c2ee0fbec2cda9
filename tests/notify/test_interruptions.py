"""Runs that a shutdown or a crash cuts off, as mail and metrics tell of them."""

import subprocess
import sys

import pytest
from prometheus_client import CollectorRegistry
from watching import eventually

from chainsched import Scheduler, SQLiteStore
from chainsched.notify import Mailer, MailRule, MailServer
from chainsched.notify.metrics import Metrics

AT_WORK = """
import os, threading
from chainsched import Scheduler, SQLiteStore
from chainsched.notify import *

def monthly(context):
    began.set()
    context.sleep(600)

began = threading.Event()
scheduler = Scheduler(store=SQLiteStore("jobs.db", lease={lease}))
scheduler.schedule("0 0 1 * *", monthly, id="monthly")
{before}
scheduler.start()
scheduler.run_now("monthly")
began.wait()
{then}
"""


@pytest.fixture
def program(tmp_path):
    def run(then, before="", lease=30):
        script = AT_WORK.format(before=before, then=then, lease=lease)
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=60)

    return run


def mailer_for(postbox, rule=None):
    return Mailer(MailServer("127.0.0.1", postbox.port, security="none"), rule=rule)


@pytest.mark.parametrize(
    "ending",
    [
        "scheduler.launch(dict).join(); mailer.flush(); scheduler.stop(grace=0); os._exit(0)",
        "",
    ],
    ids=["killed after stop", "exits"],
)
def test_a_run_that_a_shutdown_cuts_off_is_mailed(postbox, program, ending):
    postbox.open()
    before = f"""
server = MailServer("127.0.0.1", {postbox.port}, security="none")
mailer = Mailer(server, rule=MailRule("ops@example.com", on_success=True))
scheduler.add_listener(mailer)
"""
    program(ending, before)
    mail = postbox.mail.queue[-1]
    assert mail["Subject"] == "[chainsched] monthly failed"
    assert "RunInterrupted" in mail.get_content()


@pytest.mark.parametrize("is_known", [True, False])
def test_a_run_that_a_crash_cuts_off_is_mailed_and_counted(postbox, program, tmp_path, is_known):
    def monthly(): ...

    postbox.open()
    program("os._exit(0)")
    scheduler, registry = Scheduler(store=SQLiteStore(tmp_path / "jobs.db")), CollectorRegistry()
    if is_known:
        scheduler.schedule("0 0 1 * *", monthly, id="monthly")
    Metrics(scheduler, registry=registry)
    with mailer_for(postbox) as mailer:
        mailer.set_rules({"monthly": MailRule("ops@example.com")})
        scheduler.add_listener(mailer)
        with scheduler:
            assert "RunInterrupted" in postbox.next().get_content()
    [runs] = (it for it in registry.collect() if it.name == "chainsched_runs")
    counted = [it for it in runs.samples if it.name == "chainsched_runs_total" and it.value]
    assert [(it.labels["outcome"], it.value) for it in counted] == [("failed", 1)]
    scheduler.store.close()


def test_mailto_hears_of_a_line_that_a_crash_cuts_off(postbox, program, tmp_path):
    postbox.open()
    (tmp_path / "crontab").write_text("MAILTO=a@example.com\n0 0 1 * * sleep 600\n")
    before = """
class Crash:
    def task_launching(self, executor):
        if executor.entry != "monthly":
            os._exit(0)
scheduler.add_listener(Crash())
scheduler.schedule_file("crontab")
"""
    program('scheduler.run_now("crontab:sleep 600").join()', before)
    scheduler = Scheduler(store=SQLiteStore(tmp_path / "jobs.db"))
    scheduler.schedule_file(tmp_path / "crontab")
    with mailer_for(postbox) as mailer:
        scheduler.add_listener(mailer)
        with scheduler:
            mail = postbox.next()
    assert mail.recipients == ["a@example.com"] and "RunInterrupted" in mail.get_content()
    scheduler.store.close()


def test_a_watcher_is_unhealthy_once_the_only_members_lease_has_run_out(program, tmp_path):
    program("os._exit(0)", lease=1)
    watcher, registry = Scheduler(store=SQLiteStore(tmp_path / "jobs.db")), CollectorRegistry()
    Metrics(watcher, registry=registry)
    eventually(lambda: registry.get_sample_value("chainsched_healthy") == 0)
    assert watcher.health().problems
    watcher.store.close()
