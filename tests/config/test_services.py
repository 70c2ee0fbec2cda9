import threading

import pytest
from watching import WAIT, eventually

from chainsched import ManualService, Scheduler, config
from chainsched.cli import main

WORK = """
[jobs.where]
python = "threading:get_ident"
[chains.c]
steps = ["where"]
"""
ORDER = '[orders.first]\nchain = "c"\n'
SERVICES = """
from chainsched import ThreadPoolService

class Counting(ThreadPoolService):
    submitted = 0

    def submit(self, work):
        self.submitted += 1
        super().submit(work)

class Needy(ThreadPoolService):
    def __init__(self, address): ...

shared = Counting(3)
"""


@pytest.mark.parametrize("is_added", [False, True])
def test_a_manual_service_adds_and_runs_an_order_on_the_thread_that_is_lent(write, is_added):
    if is_added:
        config.add(scheduler := Scheduler(service=ManualService()), write("a.toml", WORK + ORDER))
    else:
        scheduler = config.load(write("a.toml", 'scheduler.service = "manual"' + WORK + ORDER))
    eventually(lambda: scheduler.run_pending() and scheduler.orders.count("c", status="succeeded"))
    assert scheduler.orders.get("c", "first").payload == threading.get_ident()


def test_active_timers_run_what_is_due_with_no_thread_lent(write):
    text = """
    scheduler = { service = "manual", active_timers = true }
    jobs.ring.python = "our_tasks:bell.set"
    entries.e = { every = "10ms", job = "ring" }
    """
    write("our_tasks.py", "import threading\nbell = threading.Event()")
    with config.load(write("a.toml", text)):
        assert __import__("our_tasks").bell.wait(WAIT)


@pytest.mark.parametrize(
    "text",
    [
        'scheduler = { service = "manual", active_timers = true }',
        'services.lent.kind = "chainsched:ManualService"',
    ],
)
def test_the_run_command_refuses_a_manual_service(write, problems, capsys, text):
    assert problems(write("a.toml", text)) == []
    assert main(["run", "a.toml"]) == 1
    message = capsys.readouterr().err
    assert "a.toml:1: " in message and '"chainsched run" lends none' in message


def test_an_edit_cannot_bring_a_manual_service_to_a_host_that_lends_no_thread(write, run):
    sim = run(write("a.toml", WORK))
    sim.scheduler.collectors[0].refuse_manual_services()
    write("a.toml", 'services.lent.kind = "manual"' + WORK)
    sim.advance(seconds=5)
    assert "lends none" in sim.scheduler.health().problems[0]


def test_a_profile_can_put_threads_in_place_of_a_manual_service(write, caplog):
    text = """
    scheduler = { service = "manual", active_timers = true }
    profiles.alone.scheduler.service = "threads"
    """
    assert not isinstance(config.load(write("a.toml", text), "alone").service, ManualService)
    assert 'active_timers has no effect on "threads"' in caplog.text


def test_a_service_of_ones_own_runs_the_work(write):
    write("our_tasks.py", SERVICES)
    text = """
    scheduler = { service = "our_tasks:Counting", max_workers = 2 }
    services.shared.kind = "our_tasks:shared"
    jobs.a = { python = "time:time" }
    jobs.b = { python = "time:time", service = "shared" }
    """
    with config.load(write("a.toml", text)) as scheduler:
        assert all(scheduler.launch(name).result(WAIT) for name in "ab")
    services = scheduler.service, scheduler.jobs["b"].service
    assert [(it.max_workers, it.submitted) for it in services] == [(2, 1), (3, 1)]


def test_an_edit_is_no_change_of_a_service_of_ones_own(write, run):
    write("our_tasks.py", SERVICES)
    sim = run(write("a.toml", text := 'scheduler.service = "our_tasks:Counting"'))
    write("a.toml", text + WORK)
    sim.advance(seconds=5)
    assert list(sim.scheduler.jobs) == ["where"]


def test_a_scheduler_that_a_file_is_added_to_keeps_its_service_and_says_so(write, caplog):
    config.add(scheduler := Scheduler(), write("a.toml", 'scheduler.service = "manual"'))
    assert not isinstance(scheduler.service, ManualService)
    assert "its service is not used" in caplog.text


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("manuel", 'did you mean "manual"?'),
        ("our_tasks:Gone", 'cannot load "our_tasks:Gone"'),
        ("our_tasks:Needy", "make an instance in a module, and name that"),
        ("concurrent.futures:ThreadPoolExecutor", "it has no cancel, free_capacity"),
    ],
)
def test_what_is_no_service_is_a_problem_at_its_line(write, problems, kind, words):
    write("our_tasks.py", SERVICES)
    [problem] = problems(write("a.toml", f'[scheduler]\nservice = "{kind}"'))
    assert problem.startswith("a.toml:2: ") and words in problem
