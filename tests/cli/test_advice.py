import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from platforms import needs_users

CRONTAB = '0 0 1 * 1 true\n* * * * * echo dialect="unix" %\n* * * * * root true\n'


@needs_users
@pytest.mark.parametrize("words", [("check",), ("check", "--json"), ("plan",)])
def test_advice_on_a_crontab_names_the_option(cli, words):
    Path("jobs").write_text(CRONTAB)
    said = cli(*words, "jobs", code=1)
    assert all(f"--dialect {name}" in said for name in ("unix", "cron4j", "system"))
    assert "dialect=" not in said


def test_advice_on_a_pattern_names_the_option(cli):
    assert "a year needs --dialect quartz" in cli("next", "0 0 12 ? * 6L 2027", code=1)


def test_advice_on_a_module_stays_in_python(cli):
    Path("jobs").write_text(CRONTAB)
    Path("app.py").write_text("import chainsched\nchainsched.Scheduler().schedule_file('jobs')")
    assert 'pass dialect="unix"' in cli("check", "app:s", code=1)


def test_advice_on_a_store_names_nothing_that_only_python_has(cli):
    Path("jobs").write_text("")
    with closing(sqlite3.connect("app.db")) as connection:
        connection.execute("CREATE TABLE users (name TEXT)")
    assert cli("store", "backup", "app.db", "a.db", code=1).endswith("name another file\n")
    assert '"--store memory"' in cli("check", "jobs", "--store", ":memory:", code=1)


def test_check_has_the_warnings_also_when_there_are_problems(cli):
    Path("live").mkdir()
    Path("live/a.job.xml").write_text(
        '<job idle_timeout="5"><script language="shell">true</script></job>'
    )
    Path("live/b.job.xml").write_text("<job/>")
    report = json.loads(cli("check", "live", "--json", code=1))
    assert [Path(it["file"]).name for it in report["warnings"]] == ["a.job.xml"]
