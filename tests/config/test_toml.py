from datetime import datetime
from pathlib import Path

import pytest
from platforms import NO_SUCH_FILE, needs_sh
from programs import ECHO

from chainsched import MemoryStore, ProcessService, Scheduler, SQLiteStore, config
from chainsched.config.toml.lines import Lines
from chainsched.testing import simulate

ECHO_LINE = " ".join(f'"{word}"' for word in ECHO)
EXAMPLES = Path(__file__).parents[2] / "examples" / "config"
NOTHING = '[jobs.a]\npython = "time:time"\n'


@needs_sh
def test_the_example_runs_its_nightly_chain(simulation):
    scheduler = config.load(EXAMPLES / "scheduler.toml")
    scheduler.deschedule("heartbeat")
    sim = simulation(scheduler, datetime(2027, 3, 1, 2, 29, 59))
    sim.advance(seconds=2)
    [order] = scheduler.orders.list("etl")
    assert (order.status, order.state) == ("succeeded", "done")
    assert "extracting from crm" in order.log()
    assert f"{scheduler.upcoming('closing', limit=5)[-1]:%F %R}" == "2027-07-30 18:00"


def test_a_parameter_stays_one_argument(write, run):
    text = """
    [jobs.show]
    command = '''ECHO ${file} $${file} '$1' '''
    [jobs.unset]
    command = ["echo", "${nothing}/"]
    """
    scheduler = run(write("a.toml", text.replace("ECHO", ECHO_LINE))).scheduler
    shown = scheduler.launch("show", params={"file": "a b; $(touch x) ${HOME}"})
    unset = scheduler.launch("unset")
    assert shown.join() and unset.join()
    assert shown.log().strip() == "a b; $(touch x) ${HOME}|${file}|$1"
    assert "no variable and no parameter" in unset.log()


def test_a_python_task_beside_the_file_gets_arguments_and_parameters(write, run):
    write(
        "app/our_tasks.py",
        "def greet(word, context, end): return word + context.params['who'] + end",
    )
    text = """
    params = { who = "all", unused = 2027-01-01 }
    [jobs.greet]
    python = "our_tasks:greet"
    args = ["hello "]
    kwargs = { end = "!" }
    """
    scheduler = run(write("app/a.toml", text)).scheduler
    assert scheduler.launch("greet").result() == "hello all!"


def test_a_profile_is_laid_over_the_file_and_takes_secrets_from_the_environment(
    write, problems, monkeypatch
):
    text = """
    [scheduler]
    timezone = "Asia/Tokyo"
    max_workers = 2
    [profiles.live]
    scheduler = { service = "processes", store = "${PLACE}/jobs.db" }
    remote = { tcp_port = "${PORT}", allowed_hosts = { "10.0.0.0" = "info" } }
    """
    path = write("a.toml", text)
    monkeypatch.setenv("PORT", "4444")
    assert problems(path) == []
    assert problems(path, "life") == [
        'a.toml:4: profiles: there is no profile "life"; did you mean "live"?'
    ]
    assert problems(path, "live") == [
        'a.toml:5: scheduler: store is "${PLACE}/jobs.db": the environment has no PLACE; set it'
    ]
    monkeypatch.setenv("PLACE", ".")
    scheduler = config.load(path, "live")
    assert isinstance(scheduler.service, ProcessService)
    assert (scheduler.service.max_workers, str(scheduler.timezone)) == (2, "Asia/Tokyo")
    assert config.settings(path, "live") == config.Settings({"10.0.0.0": "info"}, 4444)


def test_a_secret_is_in_no_message(write, problems, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    text = '[scheduler]\nstore = "postgresql://a:${SECRET}@x@/"\nmax_workers = "${SECRET}"'
    found = problems(write("a.toml", text))
    assert len(found) == 2 and "hunter2" not in str(found)


def test_loading_and_checking_leave_the_store_alone(write, tmp_path):
    text = '[scheduler]\nstore = "jobs.db"\n[chains.c]\nsteps = ["a"]\n[orders.one]\nchain = "c"\n'
    path = write("a.toml", text + NOTHING + '[entries.e]\nevery = 5\nchain = "c"')
    assert config.check(path) == []
    with simulate(config.load(path), start=datetime(2027, 3, 1)) as sim:
        sim.advance(seconds=1)
        assert sim.scheduler.orders.get("c", "one").status == "succeeded"
    assert [file.name for file in tmp_path.iterdir()] == ["a.toml"]


def test_a_standing_order_is_added_once_however_often_the_scheduler_starts(write):
    text = '[chains.c]\nsteps = ["a"]\n[orders.one]\nchain = "c"\nreplace = true\n'
    path, store = write("a.toml", text + NOTHING), SQLiteStore("jobs.db")
    for day in (1, 2):
        with simulate(config.load(path), start=datetime(2027, 3, day), store=store) as sim:
            sim.advance(seconds=1)
            assert [step.started.day for step in sim.steps] == [1]
    store.close()


@pytest.mark.parametrize(
    ("trigger", "expected"),
    [
        ('cron = "0 9 * * *"', ["01 09:00", "03 09:00"]),
        ('cron = "0 9 * * *"\nwhen_holiday = "ignore"', ["01 09:00", "02 09:00", "03 09:00"]),
        ('cron = "0 9 * * *"\nstart = 2027-03-02', ["03 09:00"]),
        ('every = "1h 30m"\ncount = 2', ["01 01:30", "01 03:00"]),
        ("at = 2027-03-02 10:00:00", ["02 10:00"]),
        ('rrule = "FREQ=DAILY;INTERVAL=2"\nstart = 2027-03-01T07:00:00', ["01 07:00", "03 07:00"]),
        ('calendar = "c"', ["01 08:00", "01 08:30", "01 12:00", "03 12:00"]),
        ('cron = "0 9 * * *"\nenabled = false', []),
    ],
)
def test_an_entry_fires_by_its_trigger_around_the_holidays(write, run, trigger, expected):
    text = """
holidays.dates = [2027-03-02]
[calendars.c]
at = 12:00:00
periods = [{ begin = "08:00", end = "09:00", every = "30m", weekdays = "mon" }]
[entries.e]
job = "a"
"""
    sim = run(write("a.toml", f"{text}{trigger}\n{NOTHING}"))
    sim.advance(days=3)
    assert [f"{run.due:%d %R}" for run in sim.runs] == expected


def test_a_jobs_rules_apply(write, run):
    text = """
    [jobs.poll]
    shell = "exit 8"
    window = "22:00-06:00"
    retry = { attempts = 2, delay = "1m", on = "chainsched:ProcessFailed" }
    shared_locks = { db = 2, files = true }
    on_exit = { "1 7..9" = { job = "tell", delay = 5, params = { why = "late" } }, 3 = [] }
    [jobs.tell]
    command = 'ECHO ${why}'
    """
    sim = run(write("a.toml", text.replace("ECHO", ECHO_LINE)))
    sim.advance(hours=12)
    sim.scheduler.launch("poll")
    sim.advance(hours=11)
    assert [f"{run.started:%X}" for run in sim.runs] == ["22:00:00", "22:01:00", "22:01:05"]
    assert sim.runs[-1].log == "late\n"


def test_files_pass_through_a_chain_with_a_fork(write, run, tmp_path):
    text = """
    [chains.inbox]
    sources = { directory = "in", regex = '\\.csv$' }
    nodes = [{ state = "both", fork = ["a", "a"] }, { state = "done", move_to = "out" }]
    """
    write("app/in/a.csv", "1")
    run(write("app/a.toml", text + NOTHING)).advance(seconds=10)
    assert (tmp_path / "app/out/a.csv").exists()


def test_every_problem_is_listed_at_once_with_its_line(write, problems):
    text = """
    [scheduler]
    timezone = "Europe/Berln"
    [jobs.backup]
    command = "backup > log"
    timout = 5
    retry = { attempts = 0 }
    [jobs.mail]
    python = "no_such_module:main"
    [chains.etl]
    nodes = [
        { job = "backup" },
        { job = "bakup", delay = "soon" },
    ]
    [entries.night]
    cron = "0 24 * * *"
    job = "etl"
    [entries.day]
    every = 60
    job = "mail"
    overlap = "skp"
    [entrys.x]
    """
    expected = {
        2: 'did you mean "Europe/Berlin"?',
        4: 'only a shell understands ">"',
        5: 'jobs.backup: unknown key "timout"; did you mean "timeout"?',
        6: "attempts must be a whole number",
        7: 'cannot load "no_such_module:main"',
        12: 'chains.etl.nodes[2]: there is no job "bakup"; did you mean "backup"?',
        15: "24",
        16: '"etl" is a chain, not a job',
        20: 'did you mean "skip"?',
        21: 'did you mean "entries"?',
    }
    found = problems(write("a.toml", text))
    for line, words in expected.items():
        assert any(it.startswith(f"a.toml:{line}: ") and words in it for it in found), found
    assert len(found) == len(expected) + 1
    with pytest.raises(config.ConfigError) as caught:
        config.load("a.toml")
    assert caught.value.problems == config.check("a.toml")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a = 1\nb = ", "this is not TOML"),
        ("", "a.toml: it is empty"),
        ("jobs = 3", "a.toml:1: jobs: this must be a table"),
        ("[jobs.a]", "give one of command, shell, python"),
        ('[jobs.a]\npython = "math:sqrt"\n[entries.e]\nevery = 1\njob = "a"', "cannot be called"),
        ('[chains.a]\nsteps = ["b"]\n[chains.b]\nsteps = ["a"]', "chains contain each other"),
        ('[chains.a]\nnodes = [{ state = "x" }]\n' + NOTHING, 'the name "a" is taken by jobs.a'),
        ('[chains.c]\nsteps = "a"\n[orders.o]\nchain = "c"\nstate = "b"\n' + NOTHING, "no state"),
        (NOTHING + 'window = "nights"', "there is no such calendar"),
        (NOTHING + "on_exit.eror = []", 'did you mean "error"?'),
        ('holidays.country = "Narnia"', "ISO 3166"),
        ("a = " + "[" * 5000, "this is not TOML"),
    ],
    ids=range(12),
)
def test_a_mistake_is_named(write, problems, text, words):
    [problem] = problems(write("a.toml", text))
    assert words in problem


def test_a_file_from_windows_reads_like_a_clean_one(tmp_path, problems):
    path = tmp_path / "a.toml"
    path.write_bytes(b'\xef\xbb\xbf[jobs.a]\r\nshell = """\r\necho 1\r\necho 2"""\r\n')
    assert config.load(path).jobs["a"].task.command == "echo 1\necho 2"
    path.write_bytes(b"#\n# gr\xfcn")
    assert problems(path) == ["a.toml:2: this is not UTF-8, as TOML must be; save it as that"]
    assert problems("b.toml") == [f"b.toml: cannot be read: {NO_SUCH_FILE}"]


def test_lines_are_found_past_text_that_looks_like_keys():
    text = 'a = """\n[b]\n"x" \\""" """ # [c]\n[[b]]\n[[b]]\n"c.d" . e = [ # ]\n1979-05-27 07:32:00,\n{ f = \'}\' }]\n[b.g]'  # noqa: E501
    lines = Lines(text).found
    assert [lines["b", 0], lines["b", 1, "c.d", "e", 1, "f"], lines["b", 1, "g"]] == [4, 8, 9]


def test_a_running_application_adds_a_file_and_removes_it(write, memory_sim):
    path = write("a.toml", NOTHING + '[entries.e]\nevery = 60\njob = "a"')
    scheduler = memory_sim.scheduler
    added = config.add(scheduler, path)
    memory_sim.advance(minutes=2)
    with pytest.raises(config.ConfigError, match='has a job or a chain "a" already'):
        config.add(scheduler, path)
    scheduler.remove_collector(added)
    assert (len(memory_sim.runs), scheduler.jobs, scheduler.entries) == (2, {}, [])


def test_an_added_file_keeps_its_own_zone(write):
    text = 'scheduler.timezone = "Asia/Tokyo"\n[entries.e]\ncron = "0 9 * * *"\njob = "a"\n'
    config.add(scheduler := Scheduler(timezone="UTC"), write("a.toml", text + NOTHING))
    assert f"{scheduler.upcoming('e')[0]:%R%z}" == "09:00+0900"


def test_a_given_store_goes_before_the_files(write):
    path = write("s.toml", '[scheduler]\nstore = "jobs.db"')
    store = MemoryStore()
    assert config.load(path, store=store).store is store
    assert config.check(path, store=store) == []


@pytest.mark.parametrize(
    "when",
    [
        'cron = "0 0 13 * 5"',
        'cron = "@daily|0 0 0 1-7 * mon"',
        'cron = "@daily"\nalert.late_by = "0 6 13 * fri"',
    ],
)
def test_a_pattern_with_both_day_fields_needs_a_dialect(write, problems, when):
    text = f'{NOTHING}[entries.e]\njob = "a"\n{when}'
    [problem] = problems(write("a.toml", text))
    assert problem.startswith(f"a.toml:{len(text.splitlines())}: ")
    assert 'dialect = "unix"' in problem and 'dialect = "cron4j"' in problem
    for dialect in ("unix", "cron4j"):
        assert problems(write("a.toml", f'scheduler.dialect = "{dialect}"\n{text}')) == []


def test_the_options_for_interruptions_coroutines_and_growing_files_are_read(write, problems):
    text = f"""
    scheduler.max_coroutines = 0
    {NOTHING}on_interrupt = "rerun"
    [chains.c]
    steps = "a"
    sources = {{ directory = "in", steps_write = true }}
    [entries.e]
    job = "a"
    watch = "in"
    settle = "1m"
    """
    [problem] = problems(write("a.toml", text))
    assert "max_coroutines" in problem
    scheduler = config.load(write("a.toml", text.replace("= 0", "= 5")))
    assert scheduler.jobs["a"].on_interrupt == "rerun"
    assert scheduler.chains["c"].sources[0].steps_write
    assert [row.trigger.settle for row in scheduler.collectors[0].get_tasks()] == [60]


def test_a_removed_configuration_takes_its_mailer_along(write, memory_sim):
    scheduler = memory_sim.scheduler
    path = write("a.toml", 'mail = { host = "localhost", to = "ops@example.com" }')
    added = config.add(scheduler, path)
    scheduler.remove_collector(added)
    scheduler.launch(int, args=["no number"]).join()
    assert added.mailer.simulated == []


@pytest.mark.parametrize(
    "work",
    [
        'entries.e = { job = "a", cron = "@daily", params.key = "${API_TOKEN}" }',
        'orders.o = { chain = "c", payload = { from = ["${SOURCE}"] } }',
        'jobs.b = { shell = "true", on_exit.error = { job = "a", params.key = "${API_TOKEN}" } }',
        'scheduler.sos = "live"',
    ],
)
def test_a_secret_of_the_environment_is_not_put_into_the_store(write, problems, monkeypatch, work):
    monkeypatch.setenv("API_TOKEN", "hunter2")
    monkeypatch.setenv("SOURCE", "postgres://app:hunter2@db/x")
    params = '<params><param name="key" value="$API_TOKEN"/></params>'
    write("live/c,o.order.xml", f"<order>{params}</order>")
    text = f'scheduler.store = "jobs.db"\nchains.c.steps = "a"\n{work}\n{NOTHING}'
    [problem] = problems(write("a.toml", text))
    assert "would be kept in the store" in problem and "hunter2" not in problem
    assert problems(write("a.toml", text.replace("jobs.db", "memory"))) == []
