from pathlib import Path

import pytest
from platforms import NO_SUCH_FILE, WINDOWS

from chainsched import MemoryStore, config

SAMPLES = Path(__file__).parents[3] / "shared" / "sos-samples"
SCRIPT = '<script language="shell">true</script>'


def test_all_that_cannot_be_honoured_is_listed_with_its_line(write, problems):
    text = """
    <spooler>
      <config supervisor="master:4444">
        <process_classes><process_class name="far" remote_scheduler="agent:4445"/></process_classes>
        <jobs>
          <job name="a" taks="2">
            <script language="java" java_class="com.example.Job"/>
            <monitor><script language="javascript">x</script></monitor>
            <runtime/>
          </job>
        </jobs>
      </config>
    </spooler>"""
    found = problems(write("scheduler.xml", text))
    expected = [
        "2: <config>: supervisor= is not supported",
        "3: <process_class>: remote_scheduler= is not supported",
        '5: <job>: unknown attribute "taks"; did you mean "tasks"?',
        '6: <script>: language="java" is not supported',
        '7: <script>: language="javascript" is not supported in a monitor',
        '8: <runtime>: unknown element in <job>; did you mean "run_time"?',
    ]
    assert len(found) == len(expected)
    for problem, start in zip(found, expected, strict=True):
        assert problem.startswith(f"scheduler.xml:{start}")


def test_what_has_no_effect_is_logged_and_the_rest_runs(write, problems, caplog):
    write("live/a.job.xml", f'<job idle_timeout="5">{SCRIPT}</job>')
    write("live/b.jobs.xml", "<job/>")
    assert problems("live") == []
    first, second = caplog.messages
    assert first.endswith("a.job.xml:1: <job>: idle_timeout= has no effect")
    assert second.endswith('no file includes it; did you mean "job"?')


def job(inner):
    return "a.job.xml", f"<job>{SCRIPT}{inner}</job>"


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.job.xml", '<!DOCTYPE job [<!ENTITY a "b">]><job>&a;</job>', "DOCTYPE"),
        ("a.job.xml", '<!DOCTYPE job SYSTEM "other.dtd"><job/>', "DOCTYPE"),
        ("a.job.xml", "<job>\n&a;</job>", "a.job.xml:2: cannot be read as XML"),
        ("a.job.xml", '<?xml version="1.0" encoding="klingon"?><job/>', "unknown encoding"),
        ("a.job.xml", "", "cannot be read as XML"),
        ("a.job.xml", "<order/>", "must hold a <job>"),
        ("a.job.xml", "<job/>", "needs a <script> or a <process>"),
        ("a.job.xml", f'<job timeout="1h">{SCRIPT}</job>', "write seconds, HH:MM or HH:MM:SS"),
        ("a.job.xml", '<job><process file="ls" param="a | b"/></job>', "only a shell"),
        ("a.order.xml", "<order/>", "CHAIN,ID.order.xml"),
        ("c,1.order.xml", "<order/>", 'there is no chain "c"'),
        ("a.monitor.xml", "<monitor/>", "it needs a <script>"),
        ("a.schedule.xml", '<schedule substitute="a"/>', "a substitute itself"),
        (*job("<a>" * 5000 + "</a>" * 5000), "unknown element"),
        (
            "a.job_chain.xml",
            '<job_chain><job_chain_node state="1" job="a"/></job_chain>',
            'there is no job "a", only a chain of that name',
        ),
        (
            "a.job_chain.xml",
            '<job_chain><job_chain_node state="1" suspend="yes"/></job_chain>',
            "an end state, which takes no suspend",
        ),
        (*job("echo"), 'it takes no text, but has "echo"'),
        (*job('<lock.use lock="db"/>'), 'there is no lock "db"'),
        (*job('<run_time schedule="../x"/>'), "leads out of the hot folder"),
        (*job('<run_time single_start="25:00"/>'), "25:00"),
        (*job('<run_time><weekdays><day day="8"/></weekdays></run_time>'), "0 to 7"),
        (*job('<run_time><monthdays><weekday day="1" which="0"/></monthdays></run_time>'), "0"),
        (*job('<run_time><date date="31.12.2027"/></run_time>'), "yyyy-mm-dd"),
        (*job('<params><include live_file="gone.xml"/></params>'), NO_SUCH_FILE),
        (*job('<commands on_exit_code="SIGTREM"/>'), 'did you mean "SIGTERM"?'),
        (*job('<commands on_exit_code="1"><kill_task/></commands>'), "unknown element"),
        (*job('<start_when_directory_changed directory="$UNSET/in"/>'), "has no UNSET"),
        (*job("<settings><mail_on_error>maybe</mail_on_error></settings>"), "true or false"),
    ],
    ids=range(28),
)
def test_a_mistake_is_named(write, problems, name, text, words):
    [problem] = problems(write(f"live/{name}", text).parent)
    assert words in problem


def test_commands_that_an_endless_delay_table_never_reaches_are_logged(write, problems, caplog):
    table = '<delay_after_error error_count="1" delay="5"/>'
    commands = '<commands on_exit_code="error"><start_job job="a"/></commands>'
    assert problems(write("live/a.job.xml", job(table + commands)[1]).parent) == []
    assert "the delay table tries for ever" in caplog.text


def test_includes_and_links_cannot_loop(write, problems, tmp_path):
    write("live/a.job.xml", job('<params><include live_file="one.xml"/></params>')[1])
    write("live/one.xml", '<params><include live_file="two.xml"/></params>')
    write("live/two.xml", '<params><include file="one.xml"/></params>')
    [include] = problems("live")
    assert include.endswith("a.job.xml > one.xml > two.xml > one.xml")
    if not WINDOWS:  # where a link needs a privilege
        (tmp_path / "live/again").symlink_to(".")
        link, again = problems("live")
        assert link.startswith("live/again: this link leads back") and again == include


def test_a_file_over_the_limit_is_refused(write, problems):
    [problem] = problems(write("scheduler.xml", "<spooler/>" + " " * 4_000_000))
    assert "limit of 4,000,000 bytes" in problem


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="SOS's own samples are not part of the project")
def test_the_samples_of_sos_pass_or_name_a_true_cause():
    causes = {
        "js1322": 'no job "dummy"',
        "js1529": 'no process class "test"',
        "js1659": 'no job "MISSING"',
        "js994-two": "is a substitute itself",
        "js995": 'no schedule "test-b"',
        "scheduler-fileorder": 'no process class "test"',
    }
    found = {folder.name: config.check(folder, store=MemoryStore()) for folder in SAMPLES.iterdir()}
    assert {name for name in found if found[name]} == causes.keys()
    assert all(any(causes[name] in it.message for it in found[name]) for name in causes)
