import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from platforms import needs_users, posix_only

from chainsched.cli.arguments import parser

SYSTEM_CRONTAB = """\
# m h dom mon dow user\tcommand
SHELL=/bin/sh
PATH=/usr/local/sbin:/usr/local/bin:/sbin:/bin:/usr/sbin:/usr/bin
17 *\t* * *\troot\tcd / && run-parts --report /etc/cron.hourly
47 6\t* * 7\troot\ttest -x /usr/sbin/anacron || { cd / && run-parts --report /etc/cron.weekly; }
57 0 1-7 * 0 root [ $(date +\\%d) -le 7 ] && /usr/local/bin/scrub --quiet
5-55/10 * * * * root command -v collect > /dev/null && collect 1 1
@reboot root test -e /run/systemd/system || MODE=1 /sbin/tidy -A
"""

APP = """
from pathlib import Path
from chainsched import *

def touch():
    Path("ran").touch()

scheduler = Scheduler(timezone="Europe/Berlin", store=SQLiteStore("jobs.db"))
scheduler.schedule("@reboot", touch, id="boot")
scheduler.schedule("0 */12 * * *", touch, id="twice")
scheduler.schedule("30 2 * * *", touch, id="nightly")
"""


@needs_users
def test_debians_crontabs_pass(cli):
    Path("etc/cron.d").mkdir(parents=True)
    for name in ("etc/crontab", "etc/cron.d/tools"):
        Path(name).write_text(SYSTEM_CRONTAB)
    Path("etc/cron.d/tools.dpkg-old").write_text("cron does not read this")
    assert cli("check", "etc/crontab", "etc/cron.d", "etc/cron.d/tools") == "No problems.\n"


def test_check_lists_every_problem_of_every_target(cli):
    Path("jobs").write_text("0 24 * * * a\n@daily b\n@daily\n")
    report = json.loads(cli("check", "jobs", "job", "--json", code=1))
    assert [problem["line"] for problem in report["problems"]] == [1, 3, None]
    assert 'did you mean "jobs"' in cli("check", "job", code=1)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("\nimport json; json.loads('')", "app.py:2: JSONDecodeError"),
        ("def", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("", "no attribute 'scheduler'"),
        ("scheduler = 1", "not a Scheduler"),
        (
            "import chainsched as c; scheduler = c.Scheduler(); scheduler.start()",
            "starts on import",
        ),
    ],
)
def test_a_modules_problem_is_one_line(cli, code, words):
    Path("app.py").write_text(code)
    problem, total = cli("check", "app:scheduler", code=1).splitlines()
    assert words in problem and total == "1 problem"


@pytest.mark.parametrize(
    ("pattern", "since", "notes"),
    [
        ("30 2 * * *", "2027-03-27", ["", "forward 60 minutes; in place of a time", ""]),
        ("30 * * * *", "2027-10-31 01:00", ["", "first pass", "back 60 minutes; the second pass"]),
    ],
)
def test_next_marks_clock_changes(cli, pattern, since, notes):
    text = cli("next", pattern, "--timezone", "Europe/Berlin", "--since", since, "-n", "3")
    for line, note in zip(text.splitlines()[3:], notes, strict=True):
        assert note in line if note else line.endswith("00")


def test_plan_lists_the_starts_and_neither_runs_a_task_nor_makes_the_store(cli):
    Path("app.py").write_text(APP)
    plan = json.loads(cli("plan", "app:scheduler", "--since", "2027-03-28", "--json"))
    assert [(it["due"][11:], it["entry"]) for it in plan["starts"]] == [
        ("00:00:00+01:00", "twice"),
        ("03:00:00+02:00", "nightly"),
        ("12:00:00+02:00", "twice"),
    ]
    assert [it["entry"] for it in plan["untimed"]] == ["boot"]
    assert "There are more" in cli("plan", "app:scheduler", "-n", "1")
    assert cli("check", "app:scheduler") == "No problems.\n"
    assert not Path("ran").exists() and not Path("jobs.db").exists()


@pytest.mark.parametrize("command", ["check", "plan"])
def test_what_a_module_adds_on_import_does_not_reach_its_store(cli, command):
    adding = 'scheduler.register(JobChain.of("c", touch)); scheduler.orders.add("c")'
    Path("app.py").write_text(APP + adding)
    cli(command, "app:scheduler")
    assert not Path("jobs.db").exists()


def test_a_module_in_memory_is_not_held_to_the_rules_of_a_durable_store(cli):
    code = "s = Scheduler(store=MemoryStore(copy=False), params={'a': print})"
    Path("app.py").write_text(f"from chainsched import *\n{code}")
    assert cli("check", "app:s") == "No problems.\n"


def test_check_reports_warnings_too(cli):
    Path("live").mkdir()
    Path("live/a.job.xml").write_text(
        '<job idle_timeout="5"><script language="shell">true</script></job>'
    )
    report = json.loads(cli("check", "live", "--json"))
    assert report["ok"] and [warning["line"] for warning in report["warnings"]] == [1]
    assert cli("check", "live").count("idle_timeout") == 1


def test_check_lists_a_configurations_problems(cli):
    Path("jobs.toml").write_text("\n[jbos]\n")
    Path("live").mkdir()
    Path("live/a.job.xml").write_text('<job>\n<script language="java" java_class="A"/></job>')
    text = cli("check", "jobs.toml", "live", code=1)
    assert "jobs.toml:2: " in text and "a.job.xml:2: " in text


def test_plan_reads_a_crontab(cli):
    Path("jobs").write_text("@reboot touch ran\n0 6 * * mon touch ran\n")
    text = cli("plan", "jobs", "--since", "2020-01-01", "--until", "2020-01-14")
    assert re.findall(r"Mon (\S+) 06:00", text) == ["2020-01-06", "2020-01-13"]
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("", 2, "COMMAND"),
        ("histroy x", 2, 'did you mean "history"'),
        ("orders lst x", 2, 'did you mean "list"'),
        ("next @daily -n 0", 2, "must be 1 to"),
        ("next '0 24 * * *'", 1, "out of range"),
        ("next @daily --timezone Europe/Berln", 1, "Europe/Berlin"),
        ("next @daily --since tomorrow", 1, "must be a time"),
        ("plan jobs --until 2001-01-01", 1, "later than"),
        ("plan jobs --profile a", 1, "--profile is for a configuration"),
        ("plan jobs --dialect vixie", 1, "not one of"),
        ("run jobs --grace -1", 1, "--grace"),
        pytest.param(f"plan {'x' * 300}", 1, "too long", marks=posix_only("this error's words")),
    ],
)
def test_a_mistake_is_explained(cli, line, code, words):
    Path("jobs").touch()
    assert words in cli(*shlex.split(line), code=code)


def test_every_command_has_help_with_examples_that_it_accepts(cli):
    pending = [((), parser())]
    for path, command in pending:
        examples = re.findall(r"^  chainsched (.*)", cli(*path, "--help"), re.M)
        assert examples and all(parser().parse_args(shlex.split(line)) for line in examples)
        if command.commands:
            pending += [((*path, name), it) for name, it in command.commands.choices.items()]


def test_a_pattern_without_quotes_is_told_so(cli):
    assert "in quotes" in cli("next", "30", "2", code=2)


def test_an_order_that_each_restart_would_repeat_needs_a_store_or_the_word_memory(cli):
    Path("a.toml").write_text(
        '[jobs.j]\ncommand = "true"\n[chains.c]\nsteps = ["j"]\n[orders.x]\nchain = "c"'
    )
    for command in ("check", "run"):
        assert "memory" in cli(command, "a.toml", code=1)
    for store in ("memory", "jobs.db"):
        assert cli("check", "a.toml", "--store", store) == "No problems.\n"


def test_next_loads_no_engine():
    code = "from chainsched.cli import main, sys; main(['next', '@daily']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "chainsched.triggers.pattern" in loaded and "chainsched.engine" not in loaded
