"""The TOML forms of limits, rates, waits and an entry's order id."""

from datetime import date

import pytest

from chainsched import Limit, Rate

TASKS = """
from chainsched import Job, Limit

def call(context):
    context.sleep(10)

limited = Job(call, limits=[Limit(3)])
"""
WAITS = """
[jobs]
work.python = "builtins:dict"
remind.python = "builtins:dict"

[chains.ledger]
steps = ["work"]

[chains.report]
nodes = [
    { state = "inputs", orders = { chain = "ledger", id = "ledger-{date}" }, file = "{date}.csv" },
    { state = "ask", signal = "ok", into = "answer", timeout = "1h", timeout_state = "remind" },
    { job = "work", next_state = "done" },
    { job = "remind", next_state = "ask" },
    { state = "done" },
]

[entries.report]
cron = "0 1 * * *"
chain = "report"
order_id = "report-{date}"
payload = {}
"""


def limited(write, limits, task="call"):
    write("our_tasks.py", TASKS)
    return write("a.toml", f'[jobs.call]\npython = "our_tasks:{task}"\nlimits = {limits}')


def test_a_limit_counts_each_value_of_its_key_apart(write, run):
    sim = run(limited(write, '{ count = 1, key = "tenant" }'))
    runs = [sim.scheduler.launch("call", params={"tenant": it}) for it in "aab"]
    sim.advance(1)
    assert [run.status for run in runs] == ["running", "waiting", "running"]


def test_a_limit_with_per_is_a_rate(write, run):
    sim = run(limited(write, '[{ count = 2, per = "1m" }]'))
    for _ in range(3):
        sim.scheduler.launch("call")
    sim.advance(minutes=2)
    assert [run.started.minute for run in sim.runs] == [0, 0, 1]


def test_a_files_limits_are_added_to_the_codes(write, run):
    sim = run(limited(write, '{ count = 5, per = 1, name = "crm" }', "limited"))
    described = [limit.describe() for limit in sim.scheduler.jobs["call"].limits]
    assert described == [Limit(3).describe(), Rate(5, 1, name="crm").describe()]


@pytest.mark.parametrize("folder", ["plain", "{odd} }"])
def test_an_order_waits_for_another_a_file_beside_the_configuration_and_a_signal(
    write, run, folder
):
    sim = run(write(f"{folder}/a.toml", WAITS))
    sim.advance(hours=2)
    order = sim.scheduler.orders.get("report", "report-2027-03-01")
    sim.scheduler.orders.add("ledger", id="ledger-2027-03-01")
    sim.advance(minutes=1)
    assert (order.refresh().state, order.date) == ("inputs", date(2027, 3, 1))
    write(f"{folder}/2027-03-01.csv", "1")
    sim.advance(minutes=90)
    assert "remind" in [step.state for step in order.steps()]
    order.signal("ok", 7)
    assert order.wait().status == "succeeded"


def test_limits_and_waits_that_an_edit_does_not_touch_stay_as_they_are(write, run):
    text = (
        WAITS + '[jobs.few]\ncommand = "true"\nlimits = [{ count = 1 }, { count = 2, per = 3 }]\n'
    )
    sim = run(write("a.toml", text))
    scheduler = sim.scheduler
    job, chain = scheduler.jobs["few"], scheduler.chains["report"]
    sim.advance(hours=2)
    write("a.toml", text + '[jobs.new]\ncommand = "true"')
    sim.advance(seconds=5)
    assert "new" in scheduler.jobs
    assert scheduler.jobs["few"] is job and scheduler.chains["report"] is chain
    assert scheduler.orders.get("report", "report-2027-03-01").state == "inputs"


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ("2", "this must be a table"),
        ('{ key = "a" }', 'the key "count" is missing'),
        ("{ count = 0 }", "count"),
        ('{ count = 1, per = "second" }', 'per is "second": write seconds'),
        ("{ count = 1, per = 0 }", "per"),
        ('{ count = 1, keys = "a" }', 'did you mean "key"'),
    ],
)
def test_a_bad_limit_is_named_with_its_line(write, problems, limit, words):
    found = problems(limited(write, f"[\n{{ count = 1, per = 9 }},\n{limit},\n]"))
    assert all(it.startswith("a.toml:5: jobs.call.limits[2]: ") for it in found)
    assert words in found[0]


@pytest.mark.parametrize(
    ("good", "bad", "line", "words"),
    [
        ('chain = "ledger"', 'chain = "leger"', 10, 'did you mean "ledger"'),
        ('chain = "ledger"', 'chain = "work"', 10, "is a job, not a chain"),
        (', id = "ledger-{date}"', "", 10, 'the key "id" is missing'),
        ("{date}.csv", "{date.csv", 10, "{date.csv"),
        ('signal = "ok"', "signal = 1", 11, "write text in quotes"),
        ('signal = "ok"', 'signal = "ok", job = "work"', 11, "give job a node of its own"),
        ('into = "answer"', 'int = "answer"', 11, 'did you mean "into"'),
        ('signal = "ok", ', "", 11, "needs signal"),
        ('timeout = "1h"', 'timeout = "soon"', 11, "write seconds"),
        ('timeout = "1h", ', "", 11, "timeout"),
        ('state = "remind"', 'state = "remid"', 8, 'did you mean "remind"'),
        ("report-{date}", "report", 20, "the same each time"),
        ("report-{date}", "{date}-{region}", 20, "{region}, which is unknown"),
        ('chain = "report"', 'job = "work"', 20, 'unknown key "order_id"'),
    ],
)
def test_a_bad_wait_or_order_id_is_named_once_with_its_line(
    write, problems, good, bad, line, words
):
    [problem] = problems(write("a.toml", WAITS.replace(good, bad).replace("payload = {}", "")))
    assert problem.startswith(f"a.toml:{line}: ") and words in problem
