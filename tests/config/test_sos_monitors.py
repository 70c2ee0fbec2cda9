from textwrap import dedent, indent

import pytest
from platforms import posix_only
from watching import WAIT

from chainsched import config

pytestmark = posix_only("scripts for /bin/sh")

CHAIN = """
<job_chain>
  <job_chain_node state="work" job="a" next_state="next" error_state="bad"/>
  <job_chain_node state="next" job="show"/>
  <job_chain_node state="good"/>
  <job_chain_node state="bad"/>
</job_chain>"""
SHOW = '<job><script language="shell">echo "$SCHEDULER_PARAM_X $SCHEDULER_PARAM_Y"</script></job>'
TRACE = """
def spooler_task_before(): spooler_log.info("task_before NAME")
def spooler_process_before(): spooler_log.info("process_before NAME")
def spooler_process_after(result): spooler_log.info("process_after NAME")
def spooler_task_after(): spooler_log.info("task_after NAME")
"""
TASKS = """
from chainsched import Job

def plain(context):
    context.log.info("work %s", context.params["x"])
    return 7

async def coroutine(context):
    return plain(context)

@Job
def decorated(context):
    return plain(context)
"""


def monitor(text, attributes=""):
    script = indent(dedent(text), "    ")
    return f'<monitor {attributes}><script language="python">{script}</script></monitor>'


def job(monitors, script="echo work", attributes='stop_on_error="no"'):
    return f'<job {attributes}><script language="shell">{script}</script>{monitors}</job>'


def lines(run):
    return [line.rpartition("chainsched.task: ")[2] for line in run.log.splitlines()]


@pytest.fixture
def start(write, run):
    def start(text):
        write("live/c.job_chain.xml", CHAIN)
        write("live/show.job.xml", SHOW)
        return run(write("live/a.job.xml", text).parent)

    return start


def test_monitors_nest_by_their_ordering(write, start):
    write("live/all/named.monitor.xml", monitor(TRACE.replace("NAME", "b"), 'ordering="9"'))
    sim = start(
        job(
            monitor(TRACE.replace("NAME", "c"), 'ordering="10"')
            + '<monitor.use monitor="all/named" ordering="0"/>'
            + monitor(TRACE.replace("NAME", "a"))
        )
    )
    sim.scheduler.launch("a").join()
    assert lines(sim.runs[0]) == [
        *(f"{when}_before {name}" for when in ("task", "process") for name in "bac"),
        "work",
        *(f"{when}_after {name}" for when in ("process", "task") for name in "cab"),
    ]


@pytest.mark.parametrize(
    ("function", "code", "has_run", "outcome", "end"),
    [
        ("spooler_task_before(): return False", 0, False, "skipped", "bad"),
        ("spooler_task_before(): return True", 0, True, "succeeded", "good"),
        ("spooler_process_before(): return False", 0, False, "skipped", "bad"),
        ("spooler_process_before(): 1 / 0", 0, False, "failed", "bad"),
        ("spooler_process_before(): return 'no'", 0, False, "failed", "bad"),
        ("spooler_process_before(): spooler_log.error('no')", 0, False, "failed", "bad"),
        ("spooler_process_after(ok): return False", 0, True, "succeeded", "bad"),
        ("spooler_process_after(ok): return ok", 7, True, "failed", "bad"),
        ("spooler_process_after(ok): pass", 7, True, "failed", "bad"),
        ("spooler_process_after(ok): return spooler_task.exit_code == 7", 7, True, "failed", "good"),  # noqa: E501
        ("spooler_task_after(): return False", 0, True, "succeeded", "good"),
        ("spooler_task_after(): 1 / 0", 0, True, "succeeded", "good"),
        ("spooler_task_after(): spooler_log.error('no')", 0, True, "failed", "bad"),
    ],
)  # fmt: skip
def test_what_a_function_returns_decides_a_run_and_an_orders_way(
    start, function, code, has_run, outcome, end
):
    sim = start(job(monitor(f"def {function}"), f"echo work; exit {code}"))
    sim.scheduler.launch("a")
    order = sim.scheduler.orders.add("c")
    sim.advance()
    assert (sim.runs[0].outcome, order.refresh().state) == (outcome, end)
    assert ["work" in lines(it) for it in (sim.runs[0], sim.steps[0])] == [has_run] * 2


@pytest.mark.parametrize("function", ["spooler_process_before()", "spooler_process_after(ok)"])
def test_a_rejected_order_takes_its_error_state_and_the_job_goes_on(start, function):
    sim = start(
        job(monitor(f"def {function}: return spooler_task.order.id != 'no'"), attributes="")
    )
    orders = [sim.scheduler.orders.add("c", id=id) for id in ("no", "yes")]
    sim.advance()
    assert [(it.refresh().state, it.refresh().status) for it in orders] == [
        ("bad", "failed"),
        ("good", "succeeded"),
    ]


def test_a_refused_task_ends_only_the_monitors_that_admitted_it(start):
    refusing = TRACE.replace("NAME", "b") + "def spooler_task_before(): return False\n"
    sim = start(job(monitor(TRACE.replace("NAME", "a")) + monitor(refusing, 'name="gate"')))
    sim.scheduler.launch("a").join()
    assert lines(sim.runs[0]) == ["task_before a", "task_after a"]
    assert sim.runs[0].reason == 'spooler_task_before of the monitor "gate" returned False'


def test_parameters_pass_between_the_monitor_the_program_and_the_order(start):
    text = """
    def spooler_process_before():
        order = spooler_task.order
        spooler_task.params.set_var("y", f"{spooler_job.name} {order.id} {order.state}")
        order.params.set_var("X", order.params.value("X") + order.params.value("none") + "2")

    def spooler_process_after(result):
        params = spooler_task.order.params
        params.set_value("x", params.value("back") + "4")
        return result
    """
    script = 'echo $SCHEDULER_PARAM_Y; echo "back=${SCHEDULER_PARAM_X}3" > $SCHEDULER_RETURN_VALUES'
    sim = start(job(monitor(text), script))
    order = sim.scheduler.orders.add("c", id="o", params={"x": "1"})
    sim.advance()
    assert [step.log for step in sim.steps] == ["a o work\n", "1234 \n"]
    assert order.refresh().params == {"x": "1234", "back": "123"}


def test_a_monitor_sets_its_order_back_until_a_file_is_there(write, start):
    text = """
    import os

    def spooler_process_before():
        if not os.path.exists("ready"):
            spooler_task.order.setback()
            return False
    """
    table = '<delay_order_after_setback setback_count="1" delay="60"/>'
    sim = start(job(monitor(text) + table, attributes=""))
    order = sim.scheduler.orders.add("c")
    sim.advance(seconds=90)
    assert order.refresh().state == "work"
    write("ready", "")
    sim.advance(seconds=30)
    assert order.refresh().state == "good"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("spooler_task.order.state = 'good'", "spooler_task.order.state cannot be set here"),
        ("spooler_task.order.parms", 'has no "parms" here; did you mean "params"?'),
    ],
)
def test_what_the_api_lacks_fails_the_step_at_the_files_line(start, line, words):
    sim = start(job(monitor(f"\n\ndef spooler_process_before():\n    {line}\n")))
    sim.scheduler.orders.add("c")
    sim.advance()
    assert words in sim.steps[0].reason and 'a.job.xml", line 4' in sim.steps[0].log


def test_an_edit_of_an_included_script_is_followed_also_by_an_added_folder(write, memory_sim):
    script = "def spooler_task_before():\n    spooler_log.info('{}')\n".format
    write("live/m.py", script("old"))
    write("live/m.monitor.xml", monitor('\n <include live_file="m.py"/>\n'))
    scheduler = memory_sim.scheduler
    config.add(scheduler, write("live/a.job.xml", job('<monitor.use monitor="m"/>')).parent)
    for text in (script("old"), script("newer"), "def broken("):
        write("live/m.py", text)
        memory_sim.advance(seconds=5)
        scheduler.launch("a").join()
    assert [lines(run)[0] for run in memory_sim.runs] == ["old", "newer", "newer"]
    assert "m.py:1: the monitor's script" in scheduler.health().problems[0]


@pytest.mark.parametrize("service", ["threads", "processes"])
def test_python_tasks_run_within_their_monitors(write, service):
    text = TRACE.replace(" NAME", "") + "spooler_task.params.set_var('x', 1)\n"
    write("live/our_tasks.py", TASKS)
    for name in (names := ("plain", "coroutine", "decorated")):
        script = f'<script language="python" task="our_tasks:{name}"/>'
        write(f"live/{name}.job.xml", f"<job>{script}{monitor(text)}</job>")
    settings = f'scheduler = {{ sos = "live", service = "{service}", max_workers = 1 }}'
    scheduler = config.load(write("a.toml", settings))
    with scheduler:
        assert [scheduler.launch(name).result(WAIT) for name in names] == [7] * 3
    expected = ["task_before", "process_before", "work 1", "process_after", "task_after"]
    assert [lines(run) for run in scheduler.history.list()] == [expected] * 3


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (monitor("\ndef spooler_task_before(:"), "a.job.xml:2: the monitor's script: "),
        (monitor("x = 1"), "it defines none of spooler_task_before"),
        (monitor("def spooler_task_befor(): pass"), 'did you mean "spooler_task_before"?'),
        (monitor("def spooler_process_after(): pass"), "write def spooler_process_after(result)"),
        (monitor("async def spooler_task_after(): pass"), "write def spooler_task_after()"),
        (monitor("def spooler_task_after(): spooler_log.mail"), 'spooler_log has no "mail" here'),
        (monitor("def spooler_task_after(): spooler.terminate()"), 'there is no "spooler" here'),
        ('<monitor><script language="java" java_class="a.B"/></monitor>', 'write it in "python"'),
        ('<monitor.use monitor="gone"/>', 'there is no monitor "gone"'),
    ],
    ids=range(9),
)
def test_a_mistake_in_a_monitor_is_found_without_running_it(write, problems, text, words):
    [problem] = problems(write("live/a.job.xml", job(text)).parent)
    assert words in problem
