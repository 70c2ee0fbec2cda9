from datetime import datetime
from xml.etree import ElementTree

import pytest
from platforms import posix_only
from watching import sleeper

from chainsched import Job, JobChain, config
from chainsched.remote.commands import answer

SETTINGS = """
scheduler = { sos = "live", timezone = "UTC" }
mail = { host = "localhost", to = "ops@example.com" }
"""
REPORT = """
<job title="A &amp; B" tasks="2" stop_on_error="no">
  <settings><mail_on_warning>yes</mail_on_warning></settings>
  <script language="shell">echo first; echo "&lt;last>"; exit $SCHEDULER_PARAM_CODE</script>
  <run_time><period begin="08:00" end="09:00" absolute_repeat="00:30"/></run_time>
</job>"""


def ask(scheduler, command):
    reply = answer(scheduler, ElementTree.fromstring(command), "info", "test")
    return ElementTree.fromstring(reply.removesuffix(b"\0")).find("answer")[0]


@pytest.fixture
def configured(tmp_path, simulation):
    (tmp_path / "live").mkdir()
    (tmp_path / "live/report.job.xml").write_text(REPORT)
    (tmp_path / "live/step.job.xml").write_text('<job order="yes"><process file="true"/></job>')
    (tmp_path / "a.toml").write_text(SETTINGS)
    return simulation(config.load(tmp_path / "a.toml"), datetime(2027, 3, 1))


@posix_only("a script for /bin/sh")
def test_a_job_tells_what_it_has_done_and_what_waits(configured):
    scheduler = configured.scheduler
    configured.advance(hours=8, minutes=10)
    later = scheduler.launch("report", at=datetime(2027, 3, 1, 8, 20))
    job = ask(scheduler, '<show_state job="/report" what="all"/>')
    assert job.attrib == {
        "job": "report",
        "path": "/report",
        "title": "A & B",
        "state": "pending",
        "all_steps": "1",
        "all_tasks": "1",
        "order": "no",
        "tasks": "2",
        "enabled": "yes",
        "in_period": "yes",
        "next_start_time": "2027-03-01T08:20:00+00:00",
    }
    assert job.find("tasks").get("count") == "0" and job.find("queued_tasks").get("length") == "1"
    assert job.find("queued_tasks/queued_task").get("id") == later.id
    assert job.find("log").attrib == {
        "level": "debug9",
        "highest_level": "info",
        "last_info": "<last>",
        "mail_on_error": "yes",
        "mail_on_warning": "yes",
        "mail_on_success": "no",
        "mail_to": "ops@example.com",
    }


@posix_only("a script for /bin/sh")
def test_a_job_outside_its_period_tells_its_next_start_and_its_last_error(configured):
    scheduler = configured.scheduler
    scheduler.launch("report", params={"code": 3}, force=True).join()
    job = ask(scheduler, '<show_job job="report"/>')
    assert (job.get("in_period"), job.get("next_start_time")) == ("no", "2027-03-01T08:00:00+00:00")
    assert job.find("log").get("highest_level") == "error"
    assert "code 3" in job.find("log").get("last_error")
    assert ask(scheduler, '<show_job job="step"/>').get("order") == "yes"


def test_a_job_from_the_code_counts_its_steps_and_is_stopping_while_one_runs(memory_sim):
    def slow(context):
        sleeper(60)(context)

    scheduler = memory_sim.scheduler
    scheduler.register(job := Job(slow), JobChain.of("chain", job))
    for _ in range(2):
        scheduler.orders.add("chain")
        memory_sim.advance(seconds=40)
    scheduler.stop_job("slow")
    one = ask(scheduler, '<show_job job="slow"/>')
    facts = [one.get(it) for it in ("state", "order", "all_steps", "all_tasks")]
    assert facts == ["stopping", "yes", "1", "2"]
    assert ask(scheduler, "<show_state/>").find("jobs/job/tasks").get("count") == "1"
