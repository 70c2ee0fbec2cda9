from datetime import datetime

import pytest

from chainsched import MemoryStore, Scheduler, SQLiteStore, config
from chainsched.testing import simulate

TOML = 'jobs.a.python = "time:time"\nchains.c.steps = ["a"]\n'
ONE_TIME = [
    '[orders.X]\nchain = "c"',
    '[orders.X]\nchain = "c"\nat = 2020-01-01',
    '[orders.X]\nchain = "c"\nat = 2999-01-01',
    '[entries.e]\njob = "a"\nat = 2020-01-01',
    '[entries.e]\njob = "a"\ncron = "@daily"\ncount = 2',
]


def sos(write, commands="", order=None):
    write("live/a.job.xml", '<job><script language="python" task="time:time"/></job>')
    write("live/c.job_chain.xml", '<job_chain><job_chain_node state="a" job="a"/></job_chain>')
    if order:
        write("live/c,X.order.xml", order)
    return write("a.xml", f"<spooler><config><commands>{commands}</commands></config></spooler>")


@pytest.mark.parametrize("work", ONE_TIME)
def test_work_that_each_restart_would_repeat_needs_a_store_to_be_named(write, problems, work):
    path = write("a.toml", TOML + work)
    [problem] = problems(path)
    assert "at each restart" in problem and '"memory"' in problem
    with pytest.raises(config.ConfigError, match="at each restart"):
        config.load(path, strict=True)
    assert config.check(path, store=MemoryStore()) == []
    for store in ("memory", "jobs.db"):
        assert problems(write("a.toml", f'scheduler.store = "{store}"\n{TOML}{work}')) == []


@pytest.mark.parametrize(
    "work",
    [
        '[orders.X]\nchain = "c"\nenabled = false',
        '[entries.e]\njob = "a"\nat = 2999-01-01',
        '[entries.e]\njob = "a"\ncron = "@reboot"',
        '[entries.e]\njob = "a"\ncron = "@daily"\ncount = 2\nstart = 2020-01-01',
    ],
)
def test_work_that_no_restart_repeats_needs_no_store(write, problems, work):
    assert problems(write("a.toml", TOML + work)) == []


@pytest.mark.parametrize(
    ("commands", "order"),
    [
        ("", "<order/>"),
        ("", '<order at="now"><run_time single_start="09:00"/></order>'),
        ('<add_order job_chain="c"/>', None),
        ('<start_job job="a" at="2020-01-01 09:00"/>', None),
    ],
)
def test_one_time_work_in_xml_needs_a_store(write, problems, commands, order):
    path = sos(write, commands, order)
    [problem] = problems(path)
    assert "at each restart" in problem and "--store" in problem
    assert config.check(path, store=MemoryStore()) == []
    assert problems(write("a.toml", 'scheduler = { sos = "a.xml", store = "jobs.db" }')) == []


def test_an_application_is_warned_unless_its_store_is_durable(write, caplog):
    path = write("a.toml", TOML + ONE_TIME[0])
    config.add(Scheduler(store=SQLiteStore("jobs.db")), path)
    assert not caplog.messages
    config.add(Scheduler(), path)
    config.load(path)
    assert ["at each restart" in message for message in caplog.messages] == [True, True]


def test_an_edit_cannot_bring_what_a_start_would_refuse(write, simulation):
    sim = simulation(config.load(write("a.toml", TOML), strict=True), datetime(2027, 3, 1))
    write("a.toml", TOML + ONE_TIME[0])
    with pytest.raises(config.ConfigError, match="at each restart"):
        for _ in range(5):
            sim.scheduler.collectors[0].get_tasks()


def test_a_given_store_needs_nothing_of_the_files(write, monkeypatch):
    monkeypatch.delenv("NO_SUCH_URL", raising=False)
    path = write("a.toml", 'scheduler = { store = "${NO_SUCH_URL}", lease = 30 }')
    assert config.check(path, store=MemoryStore()) == []


def test_a_delayed_start_at_start_up_is_made_at_each_start_on_a_durable_store(write):
    path, store = sos(write, '<start_job job="a" at="now+60"/>'), SQLiteStore("jobs.db")
    for day in (1, 2):
        with simulate(config.load(path), datetime(2027, 3, day), store=store) as sim:
            sim.advance(hours=1)
        starts = [f"{run.started:%d %R}" for run in sim.runs if run.name == "a"]
    assert starts == ["01 00:01", "02 00:01"]
    store.close()
