import os
import re
import socket
from datetime import UTC, datetime
from math import inf
from pathlib import Path

import pytest
from platforms import needs_sh
from programs import echoing, line, process, variable

from chainsched import config, remote

ROOT = Path(__file__).parents[2]


def shell(script, attributes="", more=""):
    script = re.sub(r"\$(SCHEDULER_\w+)", lambda it: variable(it[1]), script)
    return f'<job {attributes}><script language="shell">{script}</script>{more}</job>'


def python(attributes="", more=""):
    return f'<job {attributes}><script language="python" task="time:time"/>{more}</job>'


def chain(*jobs):
    nodes = "".join(f'<job_chain_node state="{job}" job="{job}"/>' for job in jobs)
    return f'<job_chain>{nodes}<job_chain_node state="end"/></job_chain>'


@needs_sh
def test_a_daily_order_passes_through_two_steps(run):
    sim = run(ROOT / "examples/config/live")
    sim.advance(days=7)
    assert [run.outcome for run in sim.runs] == ["succeeded"] * 5
    assert [step.log for step in sim.steps[:2]] == [
        "collecting north for order north\n",
        "publishing north\n",
    ]


def test_a_polling_job_follows_its_delay_table_and_its_exit_codes(write, run):
    more = """
    <delay_after_error error_count="2" delay="10"/>
    <delay_after_error error_count="3" delay="00:01"/>
    <delay_after_error error_count="4" delay="STOP"/>
    <run_time repeat="00:10"/>
    <commands on_exit_code="success">
      <start_job job="tell" at="now + 5">
        <params><copy_params from="task"/><param name="what" value="found"/></params>
      </start_job>
    </commands>
    <commands on_exit_code="3 SIGTERM"/>
    <commands on_exit_code="error"><add_order job_chain="tell" id="alarm"/></commands>
    <params><param name="where" value="ftp"/></params>
    """
    write("live/poll.job.xml", shell(line("read code"), more=more))
    write("live/tell.job.xml", shell("echo $SCHEDULER_PARAM_WHAT $SCHEDULER_PARAM_WHERE"))
    write("live/tell.job_chain.xml", chain("tell"))
    sim = run("live")
    for code in "301":
        write("code", code)
        sim.advance(minutes=10)
    sim.advance(minutes=5)
    assert [(f"{run.started:%M:%S}", run.outcome) for run in sim.runs if run.started] == [
        ("00:01", "succeeded"),
        ("10:01", "succeeded"),
        ("10:06", "succeeded"),
        *((time, "failed") for time in ("20:01", "20:01", "20:11", "21:11")),
    ]
    assert sim.runs[2].log == f"found ftp{os.linesep}"
    assert list(sim.scheduler.stopped_jobs()) == ["poll"]
    assert sim.scheduler.orders.get("tell", "alarm").status == "succeeded"


def test_a_watched_directory_starts_its_job_with_the_file_as_one_argument(write, run, tmp_path):
    show = echoing("${SCHEDULER_TASK_TRIGGER_FILES} $UNSET '\\$HOME'")
    text = f"""
    <job>
      {show}
      <start_when_directory_changed directory="in" regex="\\.csv$"/>
    </job>"""
    write("in/old.txt", "")
    sim = run(write("live/a.job.xml", text).parent)
    sim.advance(seconds=5)
    write("in/a b; $HOME.csv", "")
    sim.advance(seconds=5)
    assert [run.log.strip() for run in sim.runs] == [f"{tmp_path / 'in/a b; $HOME.csv'}||$HOME"]


def test_file_orders_end_in_their_sinks(write, run, tmp_path):
    text = """
    <job_chain>
      <file_order_source directory="in" regex="csv" repeat="5" max="10" next_state="read"/>
      <job_chain_node state="unused" job="missing_file"/>
      <job_chain_node state="read" job="read" error_state="bad"/>
      <file_order_sink state="good" remove="yes"/>
      <file_order_sink state="bad" move_to="rejected"/>
    </job_chain>"""
    write("live/inbox.job_chain.xml", text)
    write("live/missing_file.job.xml", shell("exit 1"))
    script = line("read $SCHEDULER_PARAM_SCHEDULER_FILE_PATH")
    write("live/read.job.xml", shell(script, 'stop_on_error="no"'))
    write("in/a.csv", "0")
    write("in/b.csv", "1")
    run("live").advance(seconds=30)
    assert list(tmp_path.rglob("*.csv")) == [tmp_path / "rejected/b.csv"]


def test_a_single_file_gives_settings_parameters_holidays_and_commands(write, run):
    text = f"""
    <spooler><config port="4444" udp_port="0" ip_address="127.0.0.1" time_zone="Asia/Tokyo">
      <params><param name="a" value="all"/><param name="b" value="all"/><param name="c" value="all"/></params>
      <security><allowed_host host="10.1.0.0" level="no_add"/></security>
      <holidays><include file="closed.xml"/></holidays>
      <jobs>
        {python('name="daily"', '<run_time single_start="09:00"/>')}
        <job name="show">
          <params><param name="b" value="job"/><param name="c" value="job"/></params>
          {echoing("$a $b $c $SCHEDULER_JOB_NAME $SCHEDULER_JOB_CHAIN $SCHEDULER_ORDER_ID")}
        </job>
      </jobs>
      <commands>
        <add_order job_chain="sub/show" id="first" at="now+00:01" title="First" priority="3">
          <payload><params><param name="c" value="order"/></params></payload>
        </add_order>
        <start_job job="daily"/>
      </commands>
    </config></spooler>"""  # noqa: E501
    days = '<holiday date="2027-03-02"/><weekdays><day day="thursday 5"/></weekdays>'
    write("closed.xml", f"<holidays>{days}</holidays>")
    write("live/sub/show.job_chain.xml", chain("/show"))
    path = write("scheduler.xml", text)
    assert config.settings(path) == config.Settings({"10.1.0.0": "no_add"}, 4444, None, "127.0.0.1")
    sim = run(path)
    sim.advance(days=6)
    daily = [f"{run.due:%d %R%z}" for run in sim.runs if run.name == "daily"]
    assert daily == ["01 00:00+0900", "01 09:00+0900", "03 09:00+0900", "06 09:00+0900"]
    [step] = sim.steps
    assert (f"{step.started:%R}", step.log) == ("00:01", "all|job|order|show|show|first\n")


AT_9 = '<period single_start="09:00"/>'
CLOSED = '<holidays><holiday date="2027-03-02"/></holidays>'


@pytest.mark.parametrize(
    ("attributes", "children", "expected"),
    [
        ('begin="08:00" end="09:00" absolute_repeat="00:30"', "", "1 08:00, 1 08:30, 2 08:00"),
        ('repeat="3600"', '<period begin="22:30" end="24:00"/>', "1 22:30, 1 23:30, 2 22:30"),
        ('repeat="60"', f'{AT_9}<period begin="10:00" repeat="0"/>', "1 09:00, 2 09:00, 3 09:00"),
        ("", '<at at="1999-01-01 00:00"/><at at="2027-03-02 10:00:00"/>', "2 10:00"),
        ("", f'{AT_9}<date date="2027-03-05"/>', "5 09:00"),
        ("", f'{AT_9}<weekdays><day day="0 Tuesday"/></weekdays>', "2 09:00, 7 09:00, 9 09:00"),
        (
            'single_start="09:00"',
            '<monthdays><day day="3"><period single_start="10:00"/></day><day day="4"/>'
            '<weekday day="friday" which="-1"/></monthdays>',
            "3 10:00, 4 09:00, 26 09:00",
        ),
        ("", f'{AT_9}<ultimos><day day="0 1"/></ultimos>', "30 09:00, 31 09:00, 29 09:00"),
        (
            'single_start="10:00"',
            '<monthdays><day day="2"/></monthdays>'
            f'<month month="march"><monthdays><day day="5">{AT_9}</day></monthdays></month>',
            "5 09:00, 2 10:00, 2 10:00",
        ),
        ("", AT_9 + CLOSED, "1 09:00, 3 09:00, 4 09:00"),
        ('when_holiday="ignore_holiday"', AT_9 + CLOSED, "1 09:00, 2 09:00, 3 09:00"),
        ('when_holiday="next_non_holiday"', f'{AT_9}<date date="2027-03-02"/>{CLOSED}', "3 09:00"),
        (
            'when_holiday="previous_non_holiday"',
            f'{AT_9}<date date="2027-03-02"/>{CLOSED}',
            "1 09:00",
        ),
        ('once="yes"', "", "1 00:00"),
        ('schedule="usual" single_start="01:00"', "<nonsense/>", "1 09:00, 2 12:00, 3 09:00"),
    ],
)
def test_a_run_time_starts_its_job(write, run, attributes, children, expected):
    write("live/usual.schedule.xml", f"<schedule>{AT_9}</schedule>")
    spell = 'substitute="usual" valid_from="2027-03-02 00:00" valid_to="2027-03-03 00:00"'
    write("live/fair.schedule.xml", f'<schedule {spell} single_start="12:00"/>')
    write("live/a.job.xml", python(more=f"<run_time {attributes}>{children}</run_time>"))
    sim = run("live")
    sim.advance(days=70)
    assert ", ".join(f"{run.started.day} {run.started:%R}" for run in sim.runs[:3]) == expected


@pytest.mark.parametrize(("let_run", "outcome"), [("no", "stopped"), ("yes", "succeeded")])
def test_a_window_holds_a_run_back_and_may_end_it(write, run, let_run, outcome):
    write("live/our_tasks.py", "def slow(context): context.sleep(7200)")
    window = f'<run_time begin="08:00" end="09:00" let_run="{let_run}"/>'
    write("live/a.job.xml", f'<job><script language="python" task="our_tasks:slow"/>{window}</job>')
    sim = run("live")
    sim.scheduler.launch("a").join()
    assert [(run.started.hour, run.outcome) for run in sim.runs] == [(8, outcome)]


@pytest.mark.parametrize(
    ("attributes", "more", "together"),
    [
        ("", "", 1),
        ('tasks="9"', "", 4),
        ('tasks="9" process_class="/small"', "", 3),
        ('tasks="9"', '<lock.use lock="../db"/>', 1),
        ('tasks="9"', '<lock.use lock="/db" exclusive="no"/>', 2),
    ],
)
def test_limits_bound_how_many_run_at_once(write, run, attributes, more, together):
    write("live/our_tasks.py", "def slow(context): context.sleep(60)")
    write("live/small.process_class.xml", '<process_class max_processes="3"/>')
    write("live/db.lock.xml", '<lock max_non_exclusive="2"/>')
    task = '<script language="python" task="our_tasks:slow"/>'
    write("live/sub/a.job.xml", f"<job {attributes}>{task}{more}</job>")
    sim = run("live")
    for _ in range(4):
        sim.scheduler.launch("sub/a")
    sim.advance(seconds=61)
    assert len(sim.runs) == together


def test_an_order_runs_once_waits_for_a_hand_or_is_held(write, run):
    write("live/a.job.xml", python())
    write("live/b.job.xml", python())
    write("live/c.job_chain.xml", chain("a", "b"))
    write("live/c,once.order.xml", '<order end_state="a"/>')
    write("live/c,held.order.xml", '<order suspended="yes" state="b"/>')
    write("live/c,manual.order.xml", "<order><run_time/></order>")
    write("live/c,paused.order.xml", f'<order suspended="yes"><run_time>{AT_9}</run_time></order>')
    sim = run("live")
    sim.advance(days=1)
    orders = sim.scheduler.orders
    assert {(it.id, it.state, it.status) for it in orders.list()} == {
        ("once", "a", "succeeded"),
        ("held", "b", "suspended"),
    }
    orders.get("c", "held").resume()
    sim.scheduler.run_now("c,manual")
    sim.scheduler.resume("c,paused")
    sim.advance(days=1)
    assert [order.status for order in orders.list()] == ["succeeded"] * 4


def test_a_step_is_set_back_and_routed_by_its_exit_code(write, run):
    table = """
    <delay_order_after_setback setback_count="1" delay="60"/>
    <delay_order_after_setback setback_count="2" delay="00:02" is_maximum="yes"/>"""
    write("live/try.job.xml", shell("exit $SCHEDULER_PARAM_CODE", 'stop_on_error="no"', table))
    text = """
    <job_chain>
      <job_chain_node state="try" job="try" on_error="setback" error_state="failed" delay="5">
        <on_return_codes>
          <on_return_code return_code="2 7..9"><to_state state="odd"/></on_return_code>
        </on_return_codes>
      </job_chain_node>
      <job_chain_node.end state="odd"/>
      <job_chain_node.end state="failed"/>
    </job_chain>"""
    write("live/c.job_chain.xml", text)
    write("live/outer.job_chain.xml", '<job_chain><job_chain_node.job_chain state="1" job_chain="c"/></job_chain>')  # fmt: skip  # noqa: E501
    orders = run("live").scheduler.orders
    failed = orders.add("c", params={"code": 1}).wait()
    assert [f"{step.started:%M:%S}" for step in failed.steps()] == ["00:05", "01:05", "03:05"]
    assert (failed.state, orders.add("c", params={"code": 8}).wait().state) == ("failed", "odd")
    assert orders.add("outer", params={"code": 0}).wait().status == "succeeded"


def test_an_error_stops_its_job_unless_it_is_excused(write, run):
    hourly = '<run_time absolute_repeat="01:00"/>'
    write("live/stops.job.xml", shell("exit 1", more=hourly))
    write("live/goes_on.job.xml", shell("exit 1", 'stop_on_error="no"', hourly))
    write("live/empty.job.xml", shell("exit 1", more=f'{hourly}<commands on_exit_code="error"/>'))
    old = process("exit 1", more='<commands on_exit_code="1"/>')
    write("live/old.job.xml", f"<job>{old}{hourly}</job>")
    sim = run("live")
    sim.advance(hours=1)
    assert list(sim.scheduler.stopped_jobs()) == ["stops"]
    assert {run.name for run in sim.runs if run.outcome == "succeeded"} == {"empty", "old"}


def test_a_disabled_job_starts_for_nothing_until_it_is_enabled(write, run):
    write("live/a.job.xml", python('enabled="no"', '<run_time single_start="09:00"/>'))
    write("live/c.job_chain.xml", chain("a"))
    sim = run("live")
    order = sim.scheduler.orders.add("c")
    sim.advance(days=2)
    assert (sim.runs, order.refresh().status) == ([], "waiting")
    write("live/a.job.xml", python())
    sim.advance(seconds=5)
    assert order.refresh().status == "succeeded"


@needs_sh
def test_a_script_has_its_interpreter_its_includes_and_its_encoding(tmp_path, write, run):
    script = """<![CDATA[
        #!/bin/sh -e
        echo "grün $COLOUR" && cat
    ]]><include live_file="/lib.sh"/>"""
    colour = '<environment><variable name="COLOUR" value="green"/></environment>'
    text = '<?xml version="1.0" encoding="ISO-8859-1"?>\n' + shell(script, more=colour)
    write("live/sub/a.job.xml", "").write_bytes(text.replace("\n", "\r\n").encode("latin-1"))
    (tmp_path / "live/lib.sh").write_bytes(b"\xef\xbb\xbfecho one\r\nfalse\r\necho two\r\n")
    executor = run("live").scheduler.launch("sub/a")
    executor.join()
    assert executor.status == "failed"
    assert executor.log().startswith("grün green\none\n") and "two" not in executor.log()


def test_toml_gives_a_hot_folder_its_settings(write, run):
    write("live/a.job.xml", shell("echo $SCHEDULER_PARAM_WHO"))
    text = 'scheduler.sos = "live"\nparams.who = "all"\n[entries.e]\nat = 2027-03-01\njob = "a"'
    sim = run(write("a.toml", text))
    sim.advance_to(datetime(2027, 3, 2))
    assert [run.log for run in sim.runs] == [f"all{os.linesep}"]


@pytest.mark.parametrize(
    ("how", "started"), [("", "00:00"), ('force="no"', "10:00"), ('at="period"', "10:00")]
)
def test_a_start_at_start_up_ignores_the_window_or_waits_for_it(write, run, how, started):
    job = python('name="a"', '<run_time begin="10:00" end="11:00"/>')
    commands = f'<commands><start_job job="a" {how}/></commands>'
    sim = run(write("a.xml", f"<spooler><config><jobs>{job}</jobs>{commands}</config></spooler>"))
    sim.advance(days=2)
    assert [f"{run.started:%R}" for run in sim.runs if run.name == "a"] == [started]


def test_a_follow_up_waits_for_a_disabled_job(write, run):
    then = '<commands on_exit_code="success"><start_job job="off"/></commands>'
    write("live/a.job.xml", shell("exit 0", more=f'<run_time once="yes"/>{then}'))
    write("live/off.job.xml", python('enabled="no"'))
    sim = run("live")
    sim.advance(hours=1)
    assert [run.name for run in sim.runs] == ["a"]
    write("live/off.job.xml", python())
    sim.advance(seconds=5)
    assert [run.name for run in sim.runs] == ["a", "off"]


@needs_sh
def test_an_escaped_dollar_reaches_the_shell_whatever_follows_it(write, run):
    write("live/a.job.xml", """<job><process file="sh" param="-c 'echo \\${NO:-plain}'"/></job>""")
    executor = run("live").scheduler.launch("a")
    executor.join()
    assert executor.log() == "plain\n"


@pytest.mark.parametrize(
    "program", ['<script language="shell">true</script>', '<process file="true"/>']
)
@pytest.mark.parametrize("times", ['begin="08:00" end="09:00"', 'schedule="office"'])
def test_the_end_of_its_period_never_ends_a_program(write, program, times):
    write("live/office.schedule.xml", '<schedule begin="08:00" end="09:00" let_run="no"/>')
    write("live/a.job.xml", f"<job>{program}<run_time {times}/></job>")
    path = write("a.toml", 'scheduler.sos = "live"\nholidays.dates = [2027-03-01]')
    window = config.load(path).jobs["a"].window
    monday, tuesday = (datetime(2027, 3, day, 8, tzinfo=UTC).timestamp() for day in (1, 2))
    assert window.span(monday, UTC) == (tuesday, inf)


def test_what_a_step_returns_reaches_the_later_steps_even_if_it_fails(write, run):
    write("values", "").write_bytes(b" region = a=b \r\n\ncount=1\n")
    returns = f'{line("cat")} &lt; values > "$SCHEDULER_RETURN_VALUES"'
    write("live/a.job.xml", shell(returns))
    fails = process("append $SCHEDULER_RETURN_VALUES why=broken", "exit 1")
    write("live/b.job.xml", f'<job stop_on_error="no">{fails}</job>')
    show = echoing("$region $count $why")
    write("live/c.job.xml", f"<job>{show}</job>")
    write("live/inner.job_chain.xml", chain("a"))
    text = """
    <job_chain>
      <job_chain_node.job_chain state="a" job_chain="inner"/>
      <job_chain_node state="b" job="b" error_state="c"/>
      <job_chain_node state="c" job="c"/>
    </job_chain>"""
    write("live/outer.job_chain.xml", text)
    order = run("live").scheduler.orders.add("outer", params={"REGION": "old"}).wait()
    assert order.params == {"REGION": "a=b", "count": "1", "why": "broken"}
    assert order.steps()[-1].log == "a=b|1|broken\n"


def test_a_returned_line_that_is_no_value_fails_the_step(write, run):
    write("live/a.job.xml", shell('echo oops > "$SCHEDULER_RETURN_VALUES"', 'stop_on_error="no"'))
    write("live/c.job_chain.xml", chain("a"))
    order = run("live").scheduler.orders.add("c").wait()
    assert order.status == "failed" and "line 1 of $SCHEDULER_RETURN_VALUES" in order.error


def test_a_program_is_told_where_it_runs(write, run, tmp_path):
    names = "ORDER_STATE HOST ID TCP_PORT UDP_PORT CONFIGURATION_DIRECTORY"
    names += " JOB_CONFIGURATION_DIRECTORY JOB_CHAIN_CONFIGURATION_DIRECTORY"
    write("live/jobs/a.job.xml", shell(" ".join(["echo", *(f"$SCHEDULER_{n}" for n in names.split())])))  # fmt: skip  # noqa: E501
    node = '<job_chain_node state="first" job="/jobs/a"/>'
    write("live/chains/c.job_chain.xml", f"<job_chain>{node}</job_chain>")
    sim = run(write("a.xml", '<spooler><config spooler_id="main" tcp_port="4444"/></spooler>'))

    def told():
        return sim.scheduler.orders.add("chains/c").wait().steps()[0].log.split()

    folders = [str(tmp_path / "live" / name) for name in ("", "jobs", "chains")]
    assert told() == ["first", socket.gethostname(), "main", "4444", "0", *folders]
    with remote.serve(sim.scheduler, udp_port=0) as server:
        assert told()[3:5] == ["0", str(server.udp_port)]


@pytest.mark.parametrize("table", ["", '<delay_after_error error_count="2" delay="STOP"/>'])
def test_an_order_whose_failure_stops_its_job_waits_at_the_node(write, run, table):
    write("live/a.job.xml", shell(line("read mended"), more=table))
    text = """
    <job_chain>
      <job_chain_node state="a" job="a" next_state="done" error_state="failed"/>
      <job_chain_node state="failed"/>
      <job_chain_node state="done"/>
    </job_chain>"""
    write("live/c.job_chain.xml", text)
    sim = run("live")
    order = sim.scheduler.orders.add("c")
    sim.advance(hours=1)
    assert (order.refresh().state, order.refresh().status) == ("a", "waiting")
    write("mended", "0")
    sim.scheduler.resume_job("a")
    assert (order.wait().state, order.wait().status) == ("done", "succeeded")


def test_an_order_is_suspended_as_it_arrives_at_a_node_that_says_so(write, run):
    text = """
    <job_chain>
      <job_chain_node state="first" job="a" suspend="no"/>
      <job_chain_node state="second" job="a" suspend="yes"/>
      <job_chain_node state="end" suspend="no"/>
    </job_chain>"""
    write("live/a.job.xml", python())
    sim = run(write("live/c.job_chain.xml", text).parent)
    order = sim.scheduler.orders.add("c")
    sim.advance(hours=1)
    order = order.refresh()
    assert (order.state, order.status, len(sim.steps)) == ("second", "suspended", 1)
    order.resume()
    sim.advance()
    assert (order.refresh().status, len(sim.steps)) == ("succeeded", 2)


CLEAN_UP = r"""
<job>
  <params>
    <param name="file_path" value="spool"/>
    <param name="file_specification" value="\.tmp$"/>
    <param name="file_age" value="01:00"/>
  </params>
  <script language="java" java_class="sos.scheduler.job.JobSchedulerCleanupFiles"/>
  <run_time single_start="03:00"/>
</job>"""


@pytest.mark.parametrize("language", ['language="java" java_class_path=""', ""])
def test_the_standard_clean_up_job_removes_old_files_that_match(write, run, tmp_path, language):
    for name in ("old.tmp", "old.csv"):
        os.utime(write(f"spool/{name}", ""), (0, 0))
    sim = run(write("live/a.job.xml", CLEAN_UP.replace('language="java"', language)).parent)
    sim.advance(days=1)
    assert [run.outcome for run in sim.runs] == ["succeeded"]
    assert os.listdir("spool") == ["old.csv"]


def test_a_bad_parameter_of_a_standard_job_is_a_problem(write, problems):
    [problem] = problems(write("live/a.job.xml", CLEAN_UP.replace("01:00", "soon")).parent)
    assert problem.startswith('live/a.job.xml:7: <script>: file_age is "soon"')
