import getpass
import os
from datetime import UTC, datetime

import pytest
from platforms import needs_users

from chainsched.collectors.crontab import MAX_LINE, MAX_LINES, MAX_VARIABLES, CrontabError
from chainsched.collectors.file import MAX_BYTES, FileTaskCollector

MONDAY = datetime(2027, 3, 1, tzinfo=UTC)


@pytest.fixture
def rows(tmp_path):
    def load(text, dialect=None, name="jobs.crontab"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return list(FileTaskCollector(path, dialect=dialect).load())

    return load


def test_a_line_for_sunday_fires_on_sunday(rows):
    for row in rows("0 9 * * 0 a\n0 9 * * 7 b\n0 9 * * SUN c\n"):
        assert row.trigger.next_after(MONDAY) == datetime(2027, 3, 7, 9, tzinfo=UTC)


def test_each_line_has_the_variables_as_they_stood_there(rows):
    first, second, third = rows(
        "@daily a\nMAILTO = ops\nA='  x '\n@daily b\nMAILTO=\"\"\nA=$A # y\n@daily c"
    )
    assert first.task.env == {}
    assert second.task.env == {"MAILTO": "ops", "A": "  x "}
    assert third.task.env == {"MAILTO": "", "A": "$A # y"}


def test_shell_home_and_zone_apply_to_later_lines(rows):
    text = "SHELL=/bin/bash\nHOME=/srv\nCRON_TZ=Asia/Tokyo\n@daily a\nCRON_TZ=\n@daily b"
    first, second = rows(text)
    assert (first.task.shell, first.task.cwd.as_posix()) == ("/bin/bash", "/srv")
    assert (first.options["timezone"], second.options["timezone"]) == ("Asia/Tokyo", None)


@pytest.mark.parametrize(
    ("text", "dialect", "command", "stdin"),
    [
        (r"date +\%F", None, "date +%F", None),
        (r"mail ops%Dear all,%%100\% done", "unix", "mail ops", "Dear all,\n\n100% done\n"),
        (r"printf 'a\n'  | wc # why", None, r"printf 'a\n'  | wc # why", None),
        ("A=1 run", None, "A=1 run", None),
        ("7z a b", None, "7z a b", None),
        ("monitor now", None, "monitor now", None),
        ("date +%F", "cron4j", ("date", "+%F"), None),
        (r'say "a \"b\"\t\u00e9" "" C:\new', "cron4j", ("say", 'a "b"\té', "", r"C:\new"), None),
    ],
)
def test_commands_are_read_as_their_dialect_reads_them(rows, text, dialect, command, stdin):
    [row] = rows(f"* * * * * {text}", dialect)
    assert (row.task.command, row.task.input) == (command, stdin)


@pytest.mark.parametrize(
    ("when", "dialect", "expected"),
    [
        ("0 0 13 * fri", "unix", "2027-03-05 00:00:00"),
        ("0 0 13 * fri", "cron4j", "2027-08-13 00:00:00"),
        ("0 9 * * *|30 5 * * *", None, "2027-03-01 05:30:00"),
        ("0 9 * * * | 30 5 * * *", None, "2027-03-01 05:30:00"),
        ("*/10 * * * * *", None, "2027-03-01 00:00:10"),
        ("30 2 * * * ?", None, "2027-03-01 00:02:30"),
        ("30 2 * * * *", "unix", "2027-03-01 00:02:30"),
        ("0 30 2 * * *", None, "2027-03-01 02:30:00"),
        ("5 0 9 * * tue-fri", None, "2027-03-02 09:00:05"),
    ],
)
def test_the_pattern_ends_where_the_command_begins(rows, when, dialect, expected):
    [row] = rows(f"{when} run", dialect)
    assert row.task.task_label() == "run"
    assert f"{row.trigger.next_after(MONDAY):%F %T}" == expected


def test_cron4j_options_need_no_dialect_and_no_shell(rows):
    [row] = rows('A=1\n0 0 13 * fri IN:i OUT:o ERR:e "DIR:my dir" ENV:B=x=y run 50% >')
    task = row.task
    assert (task.command, task.shell) == (("run", "50%", ">"), False)
    assert task.env == {"A": "1", "B": "x=y"}
    paths = [task.stdin, task.stdout, task.stderr, task.cwd]
    assert list(map(str, paths)) == list(map(os.path.abspath, ["i", "o", "e", "my dir"]))


def test_a_python_line_calls_a_function_with_its_words(rows):
    [row] = rows('@daily python:os.path#join a "b c"')
    assert (row.task, row.options["args"]) == (os.path.join, ("a", "b c"))


@needs_users
@pytest.mark.parametrize(
    ("name", "dialect"), [("etc/crontab", None), ("cron.d/backup", None), ("copy", "system")]
)
def test_system_crontabs_have_a_user_column(rows, name, dialect):
    user = getpass.getuser()
    hourly, monthly = rows(
        f"SHELL=/bin/sh\n# m h dom mon dow user\tcommand\n"
        f"17 *\t* * *\t{user}\tcd / && run-parts --report /etc/cron.hourly\n"
        f"52 6\t1 * 7\t{user}\ttest -x /a || {{ cd / && b; }}\n",
        dialect,
        name,
    )
    assert (hourly.task.user, monthly.task.command) == (user, "test -x /a || { cd / && b; }")


@needs_users
@pytest.mark.parametrize("dialect", [None, "unix", "cron4j"])
@pytest.mark.parametrize("when", ["17 * * * *", "52 6 1 * 7", "@reboot"])
def test_a_user_column_is_not_run_as_the_program(rows, when, dialect):
    with pytest.raises(CrontabError, match=r'"root" is a user and no program.*dialect="system"'):
        rows(f"{when}\troot\tcd / && run-parts /etc/cron.hourly", dialect)


@needs_users
def test_a_program_may_have_the_name_of_a_user(rows, tmp_path):
    (tmp_path / "root").touch(0o755)
    text = f"PATH={tmp_path}\n@daily root analysis.C"
    assert [row.task.command for row in rows(text)] == ["root analysis.C"]
    with pytest.raises(CrontabError, match='"root" begins a command'):
        rows(f"PATH={tmp_path}\n@daily root > out", "system")
    assert rows("@daily root > emptied.log", "system")


@pytest.mark.parametrize("command", ["/srv/backup.sh now", "cd / && run", "root --batch"])
def test_a_system_crontabs_line_without_a_user_is_refused_as_that(rows, command):
    with pytest.raises(CrontabError, match="a system crontab has a user before the command"):
        rows(f"@daily {command}", name="cron.d/backup")


@pytest.mark.parametrize(
    "text",
    [
        b"A=1\r\n0 9 * * * run it\r\n",
        b"\xef\xbb\xbfA=1\n0 9 * * * run it\n",
        b"  A = 1 \n\n\t0\t9  *\t* *\trun it  \t",
        b"# caf\xe9\nA=1\r0 9 * * * run it",
    ],
)
def test_untidy_files_read_like_clean_ones(rows, text):
    [row], [clean] = rows(text), rows("A=1\n0 9 * * * run it\n")
    assert (row.trigger, vars(row.task)) == (clean.trigger, vars(clean.task))


BAD_LINES = {
    "0 24 * * * run": "24",
    "0 9 * * run": "run",
    "0 9 * * *": "no command",
    "0 9 * * * # run": "no command",
    "@dayly run": "@dayly",
    "export TOKEN=hunter2": "NAME=value",
    'TOKEN="hunter2': "quote",
    "CRON_TZ=Europe/Berlim": "Europe/Berlin",
    "0 0 13 * fri run": "dialect",
    "* * * * * date +%F": "dialect",
    "*/2 * * * * * * echo hi": "one more time field",
    "0 0 12 * * ? 2027-2030 run": "one more time field",
    "0 0 12 ? * L run": "one more time field",
    "@daily * run": "one more time field",
    "30 2 * * * * run": "or end with a year",
    "0 9 * * *|0 */5 * * * * run": "or end with a year",
    "30 2 * * * 2027 run": "ends with a year",
    "0 0 9 * * mon run": "as a number",
    "* * * * * OUT:o": "no command",
    "* * * * * OUT: o run": "path",
    '* * * * * DIR:"a b" run': "whole option",
    "* * * * * ENV:hunter2 run": "NAME=value",
    '* * * * * IN:i run "open': "never closed",
    r'* * * * * IN:i run "open\"': "never closed",
    "* * * * * java:a.B#c": "python:",
    "* * * * * python:os:getcwd": "module#function",
    "* * * * * python:no_such_module#f": "no_such_module",
    "* * * * * python:os#sep": "must be a function",
    "* * * * * python:os.path#basename": "arguments",
    "* * * * * OUT:o python:os#getcwd": "for programs",
    "* * * * * " + "x" * MAX_LINE: "limit",
}


def test_one_error_lists_every_bad_line(rows, tmp_path):
    with pytest.raises(CrontabError) as refusal:
        rows("@daily fine\n" + "\n".join(BAD_LINES))
    problems = str(refusal.value).splitlines()
    for number, (problem, word) in enumerate(zip(problems, BAD_LINES.values(), strict=True), 2):
        place, _, message = problem.partition(f":{number}: ")
        assert place == str(tmp_path / "jobs.crontab")
        assert word in message
        assert "hunter2" not in message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("#" * (MAX_BYTES + 1), "limit", id="bytes"),
        pytest.param("#\n" * (MAX_LINES + 1), "limit", id="lines"),
        pytest.param("".join(f"V{n}=\n" for n in range(MAX_VARIABLES + 1)), "limit", id="names"),
        pytest.param("@daily run".encode("utf-16"), "UTF-8", id="utf-16"),
    ],
)
def test_oversized_and_binary_files_are_refused(rows, text, message):
    with pytest.raises((CrontabError, OSError), match=message):
        rows(text)


def test_ten_thousand_lines_with_one_command_get_different_ids(rows):
    table = rows("".join(f"{n % 60} * * * * run\n" for n in range(10_000)))
    assert len({row.id for row in table}) == 10_000
