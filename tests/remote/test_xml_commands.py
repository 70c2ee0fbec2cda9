import os
import random
from contextlib import suppress
from datetime import datetime
from xml.etree import ElementTree

import pytest
from programs import process
from watching import boom, flaky, nothing, sleeper

from chainsched import Job, JobChain, Setback, config
from chainsched.remote.commands import answer
from chainsched.remote.reading import Reader, Unreadable

SAMPLES = [
    '<start_job job="talk" at="now+00:01" force="no"><params><param name="a" value="b>"/></params></start_job>',  # noqa: E501
    '<?xml version="1.0" encoding="ISO-8859-1"?><!-- <a> --><modify_job job="talk" cmd="wake"/>',
    '<add_order job_chain="etl" id="o" suspended="yes"><payload><![CDATA[</a>]]></payload></add_order>',  # noqa: E501
    "<modify_order job_chain='etl' order='o' state='load' priority='2' at='2027-03-02 10:00'/>",
    '<commands><show_order job_chain="etl" order="o" what="log"/><show_state/></commands>',
    '<show_history job="talk" prev="3" what="log"/>',
    '<show_calendar limit="2" before="now + 9000"/>',
    '<show_job_chain job_chain="/etl" what="orders"/>',
    '<kill_task job="talk" id="1"/>',
    '<remove_order job_chain="etl" order="o"/>',
]


def talk(context):
    context.log.info("<b>\x1b[2J %s", context.params)


def load(context):
    if context.params.get("slow") and context.attempt == 1 and context.now.minute == 0:
        raise Setback(3600)


@pytest.fixture
def sim(memory_sim):
    memory_sim.scheduler.register(
        Job(talk, name="talk"),
        Job(sleeper(600), name="long"),
        Job(nothing, name="evening", window=("18:00", "20:00")),
        JobChain.of("etl", nothing, load),
    )
    return memory_sim


@pytest.fixture
def send(sim):
    def send(text, level="all"):
        [command] = Reader().feed(text.encode())
        reply = answer(sim.scheduler, command, level, "test")
        sim.advance()
        return ElementTree.fromstring(reply.removesuffix(b"\0")).find("answer")[-1]

    return send


@pytest.mark.parametrize(
    ("how", "start"),
    [
        ("", "00:00:00"),
        ('at="now"', "00:00:00"),
        ('at="now + 90"', "00:01:30"),
        ('at="now+01:30"', "01:30:00"),
        ('at="now+00:00:05"', "00:00:05"),
        ('at="2027-03-01 12:34"', "12:34:00"),
        ('after="60"', "00:01:00"),
        ('at="period"', "18:00:00"),
        ('force="no"', "18:00:00"),
    ],
)
def test_a_job_starts_when_it_is_asked_to(send, sim, how, start):
    task = send(f'<start_job job="/evening" {how}/>').find("task")
    sim.advance(days=1)
    assert [(run.id, f"{run.started:%T}") for run in sim.runs] == [(task.get("id"), start)]


def test_a_job_that_shares_its_name_with_a_chain_is_found(send, sim):
    sim.scheduler.register(Job(nothing, name="etl.job"))
    send('<start_job job="/etl"/>')
    assert [run.name for run in sim.runs] == ["etl.job"]


def test_a_stopped_job_is_started_but_not_woken(send, sim):
    send('<modify_job job="talk" cmd="stop"/>')
    assert send('<show_job job="talk"/>').get("state") == "stopped"
    send('<modify_job job="talk" cmd="wake"/>')
    assert not sim.runs
    send('<modify_job job="talk" cmd="start"/>')
    send('<modify_job job="talk" cmd="unstop"/>')
    send('<modify_job job="talk" cmd="wake"/>')
    assert len(sim.runs) == 2


def test_a_jobs_runs_are_suspended_continued_and_ended(send, sim):
    first, _ = (send('<start_job job="long"/>')[0].get("id") for _ in range(2))
    assert send(f'<kill_task job="talk" id="{first}"/>').tag == "ERROR"
    send(f'<kill_task job="long" id="{first}" immediately="yes"/>')
    for command, states in (("suspend", ["paused"]), ("continue", ["running"]), ("end", [])):
        send(f'<modify_job job="long" cmd="{command}"/>')
        assert [it.get("state") for it in send('<show_job job="long"/>').iter("task")] == states


def test_the_scheduler_pauses_and_continues(send):
    for command, state in (("pause", "paused"), ("continue", "running")):
        send(f'<modify_spooler cmd="{command}"/>')
        assert send("<show_state/>").get("state") == state


def test_a_runs_parameters_arrive_and_its_log_stays_text(send):
    send('<start_job job="talk"><params><param name="a" value="${HOME}"/></params></start_job>')
    log = send('<show_history job="talk" what="log"/>').findtext("history.entry/log")
    assert "<b>\\x1b[2J {'a': '${HOME}'}" in log


def test_an_order_is_added_suspended_changed_and_let_go(send, sim):
    added = send(
        '<add_order job_chain="etl" id="o" suspended="yes"><payload>p</payload></add_order>'
    )
    assert added.find("order").get("suspended") == "yes" and not sim.steps
    assert send('<show_job_chain job_chain="etl" what="orders"/>').find(".//order") is not None
    send('<modify_order job_chain="etl" order="o" state="load" at="now+60" suspended="no"/>')
    sim.advance(hours=1)
    assert [(step.state, f"{step.started:%T}") for step in sim.steps] == [("load", "00:01:00")]
    assert sim.scheduler.orders.get("etl", "o").payload == "p"


def test_an_order_replaces_its_namesake_unless_told_not_to(send):
    for title, how, shown in (("a", "", "a"), ("b", "", "b"), ("c", 'replace="no"', "b")):
        reply = send(f'<add_order job_chain="etl" id="o" title="{title}" at="now+60" {how}/>')
        assert reply.tag == ("ok" if shown == title else "ERROR")
        assert send('<show_order job_chain="etl" order="o"/>').get("title") == shown


@pytest.mark.parametrize(
    ("command", "status", "states"),
    [
        ('modify_order setback="no"', "succeeded", ["nothing", "load", "load"]),
        ('modify_order action="reset"', "succeeded", ["nothing", "load", "nothing", "load"]),
        ("remove_order", "cancelled", ["nothing", "load"]),
    ],
)
def test_an_order_that_was_set_back_is_steered(send, sim, command, status, states):
    params = '<params><param name="slow" value="1"/></params>'
    send(f'<add_order job_chain="etl" id="o">{params}</add_order>')
    sim.advance(minutes=1)
    assert send(f'<{command} job_chain="etl" order="o"/>').tag == "ok"
    assert sim.scheduler.orders.get("etl", "o").status == status
    assert [step.state for step in sim.steps] == states


def test_a_recurring_orders_name_means_the_start_that_is_under_way(send, sim):
    sim.scheduler.schedule("0 3 * * *", "etl", id="etl,daily")
    params = '<params><param name="slow" value="1"/></params>'
    send(f'<modify_order job_chain="etl" order="daily" at="now">{params}</modify_order>')
    sim.advance(minutes=1)
    assert send('<show_order job_chain="etl" order="daily"/>').get("state") == "load"
    send('<modify_order job_chain="etl" order="daily" setback="no"/>')
    assert [order.status for order in sim.scheduler.orders.list()] == ["succeeded"]


def test_a_recurring_order_is_started_now_and_suspended(send, sim):
    sim.scheduler.schedule("0 3 * * *", "etl", id="etl,daily")
    send('<modify_order job_chain="etl" order="daily" at="now"/>')
    assert len(sim.steps) == 2
    assert send('<show_calendar before="2027-03-02"/>')[0].get("at").startswith("2027-03-01T03")
    send('<modify_order job_chain="etl" order="daily" suspended="yes"/>')
    assert len(send("<show_calendar/>")) == 0


@pytest.mark.parametrize(
    ("command", "least"),
    [
        ("<show_state/>", "info"),
        ('<start_job job="talk"/>', "no_add"),
        ('<modify_job job="talk" cmd="end"/>', "no_add"),
        ('<add_order job_chain="etl"/>', "all"),
        ("<terminate/>", "all"),
        ('<modify_spooler cmd="terminate" timeout="5"/>', "all"),
    ],
)
def test_a_command_needs_its_level(send, command, least):
    levels = ["signal", "info", "no_add", "all"]
    refused = [it for it in levels if send(command, it).get("code") == "SCHEDULER-121"]
    assert refused == levels[: levels.index(least)]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ('<job name="x"><script language="shell">true</script></job>', "definition"),
        ("<commands><add_jobs/><start_job job='talk'/></commands>", "definition"),
        ('<start_job job="talk"><environment/></start_job>', "cannot have <environment>"),
        ('<start_job job="talk"><params><include file="a"/></params></start_job>', "only <param"),
        ('<add_order job_chain="etl"><run_time/></add_order>', "cannot have <run_time>"),
        ('<start_job job="talk" forse="no"/>', 'did you mean "force"'),
        ('<start_job job="tlak"/>', 'did you mean "talk"'),
        ('<start_job job="talk" at="soon"/>', "must be a time"),
        ("<show_stat/>", 'did you mean "show_state"'),
        ('<modify_spooler cmd="reload"/>', "not one of pause, continue, terminate"),
        ('<terminate restart="yes"/>', "service manager"),
        ('<terminate all_schedulers="yes"/>', "to each of them"),
        ('<terminate timeout="-1"/>', "timeout must be 0 to"),
        ('<show_job job="etl"/>', 'no job "etl", only a chain'),
    ],
)
def test_what_cannot_be_obeyed_whole_does_nothing(send, sim, command, words):
    assert words in send(command).get("text")
    assert not sim.runs and not sim.steps


def test_commands_are_found_however_the_stream_is_cut():
    stream = b"\xef\xbb\xbf" + "\r\n\0".join(SAMPLES).encode()
    expected = [ElementTree.tostring(ElementTree.fromstring(text)) for text in SAMPLES]
    for size in (1, 2, 7, len(stream)):
        reader, pieces = Reader(), (stream[at : at + size] for at in range(0, len(stream), size))
        found = [ElementTree.tostring(it) for piece in pieces for it in reader.feed(piece)]
        assert found == expected


def test_a_command_is_read_in_its_declared_encoding():
    [command] = Reader().feed(b'<?xml version="1.0" encoding="ISO-8859-1"?><a b="\xe4"/>')
    assert command.get("b") == "ä"


def test_mangled_commands_are_answered_or_refused(sim):
    dice, answered = random.Random(7), 0
    bits = [
        b"",
        b"<",
        b">",
        b'"',
        b"/",
        b"&a;",
        b"&#1;",
        b"&#x202e;",
        b"\0",
        b"\xff",
        b"-",
        b"9" * 30,
    ]
    bits += [b"<!DOCTYPE a>", b"<a>", b"]]>", b"now", b"utf-16", "٣".encode(), b' what="all"']
    for _ in range(max(4000, int(os.environ.get("FUZZ_ROUNDS", "0")))):
        data = bytearray(dice.choice(SAMPLES).encode())
        for _ in range(dice.randint(0, 2)):
            at = dice.randrange(len(data))
            data[at : at + dice.choice([0, 0, 1, 4])] = dice.choice(bits)
        with suppress(Unreadable):
            for command in Reader().feed(bytes(data)):
                reply = answer(sim.scheduler, command, "all", "test")
                assert ElementTree.fromstring(reply[:-1]).find("answer") is not None
                answered += 1
    assert answered > 1000
    sim.advance_to(datetime(2027, 3, 3))
    assert sim.scheduler.health().ok


def test_a_command_with_a_bad_time_changes_nothing(sim, send):
    orders = sim.scheduler.orders
    order = orders.add("etl", id="o", at=datetime(2027, 6, 1))
    for command in ('add_order id="new"', 'modify_order order="o"'):
        assert send(f'<{command} job_chain="etl" suspended="yes" at="soon"/>').tag == "ERROR"
    assert [(it.id, it.status) for it in orders.list()] == [(order.id, "waiting")]


@pytest.mark.parametrize(
    "command", ['<start_job job="off" force="yes"/>', '<modify_job job="off" cmd="start"/>']
)
def test_a_forced_start_waits_for_a_disabled_job(sim, send, tmp_path, command):
    path = tmp_path / "off.job.xml"
    path.write_text('<job enabled="no"><process file="true"/></job>')
    config.add(sim.scheduler, tmp_path)
    assert send(command).tag == "ok"
    sim.advance(hours=1)
    assert sim.runs == []
    path.write_text(f"<job>{process()}</job>")
    sim.advance(seconds=5)
    assert [run.outcome for run in sim.runs] == ["succeeded"]


def test_the_state_of_one_job_is_that_job_alone(send):
    reply = send('<show_state job="talk" what="all"/>')
    assert [job.get("job") for job in reply.iter("job")] == ["talk"]


def test_an_id_that_is_taken_is_left_alone_and_is_free_once_its_order_has_ended(send, sim):
    adding = '<add_order job_chain="etl" id="o" replace="no" at="now+60" {}/>'.format
    send(adding(""))
    assert "exists" in send(adding('suspended="yes"')).get("text")
    sim.advance(minutes=1)
    assert send(adding("")).find("order").get("status") == "waiting"
    sim.advance(minutes=1)
    assert len(sim.steps) == 4


@pytest.mark.parametrize(
    "command",
    [
        "remove_order",
        'modify_order suspended="yes"',
        'modify_order suspended="no"',
        'modify_order setback="no"',
        'modify_order priority="3"',
        'modify_order state="load" suspended="yes"',
        'modify_order state="load" at="now+60"',
    ],
)
def test_an_order_that_has_ended_is_not_said_to_be_changed(send, sim, command):
    send('<add_order job_chain="etl" id="o"/>')
    assert "ended as succeeded" in send(f'<{command} job_chain="etl" order="o"/>').get("text")
    assert len(sim.steps) == 2


def test_a_start_that_would_overlap_is_an_error(send, sim):
    sim.scheduler.schedule("0 3 * * *", "long", id="etl,daily")
    starting = '<modify_order job_chain="etl" order="daily" at="now"/>'
    assert send(starting).tag == "ok"
    assert "overlap" in send(starting).get("text")


def test_a_task_that_waits_is_killed_only_under_its_own_job(send, sim):
    sim.scheduler.job(boom)
    id = send('<start_job job="boom" at="now+60"/>')[0].get("id")
    assert send(f'<kill_task job="talk" id="{id}"/>').tag == "ERROR"
    assert send(f'<kill_task job="boom" id="{id}"/>').tag == "ok"
    assert sim.scheduler.executor(id).status == "stopped"


def test_each_command_is_one_action_in_the_trail(send, sim):
    send('<add_order job_chain="etl" id="o" at="now+600" suspended="yes"/>')
    send('<modify_order job_chain="etl" order="o" suspended="no"/>')
    params = '<params><param name="key" value="hunter2"/></params>'
    send(
        f'<modify_order job_chain="etl" order="o" state="load" at="now+60">{params}</modify_order>'
    )
    actions = sim.scheduler.audit.list()
    assert [(it.action, it.result) for it in actions[::-1]] == [
        ("add_order", 'Added order "o", suspended.'),
        ("modify_order", "Resumed the order. It waits until 2027-03-01 00:10 CET."),
        ("modify_order", 'Moved it to "load". Changed the order.'),
    ]
    assert {(it.who, it.via, it.outcome) for it in actions} == {("test", "xml", "done")}
    assert sim.scheduler.audit.list(about=("order", "etl", "o")) == actions
    assert "hunter2" not in str(actions)


def test_ending_a_jobs_runs_shows_on_each_of_them(send, sim):
    ids = [send('<start_job job="long"/>')[0].get("id") for _ in range(2)]
    send('<modify_job job="long" cmd="end"/>')
    ending, *starts = sim.scheduler.audit.list()
    assert len(starts) == 2
    assert all(sim.scheduler.audit.list(about=("run", id))[0] == ending for id in ids)


def test_only_unstop_lets_a_job_go_on_that_an_error_has_stopped(send, sim):
    job = Job(flaky(1), name="fragile", stop_on_error=True)
    sim.scheduler.register(JobChain.of("feed", job))
    sim.scheduler.schedule("0 * * * *", "feed", id="feed,hourly")
    sim.advance(minutes=61)
    for suspended in ("yes", "no"):
        send(f'<modify_order job_chain="feed" order="hourly" suspended="{suspended}"/>')
    assert not sim.scheduler.get("feed,hourly").paused
    assert send('<show_job job="fragile"/>').get("state") == "stopped"
    send('<modify_job job="fragile" cmd="unstop"/>')
    sim.advance(hours=1)
    assert sim.scheduler.stopped_jobs() == {} and sim.steps[-1].outcome == "succeeded"


def test_a_payload_is_text_so_no_number_in_it_is_rounded(send, sim):
    send('<add_order job_chain="etl" id="o"><payload>12345678901234567.89</payload></add_order>')
    assert sim.scheduler.orders.get("etl", "o").payload == "12345678901234567.89"


@pytest.mark.parametrize("what", ["", "log"])
def test_a_jobs_history_has_its_own_steps(send, sim, what):
    sim.scheduler.register(JobChain.of("chat", nothing, sim.scheduler.jobs["talk"]))
    send('<add_order job_chain="chat"/>')
    [entry] = send(f'<show_history job="talk" what="{what}"/>')
    assert entry.get("job_name") == "talk" and ("<b>" in entry.findtext("log", "")) == bool(what)
