import logging
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from platforms import OWN_CONSOLE, WINDOWS, ctrl_c, needs_signals
from services import remote_tasks as tasks
from tasks.process_probes import kill, state_of
from watching import eventually

from chainsched import Job, RunLogHandler, Scheduler
from chainsched.services.processes import ProcessService
from chainsched.tasks.errors import ProcessFailed


@pytest.fixture
def scheduler():
    with Scheduler(service=ProcessService(2)) as scheduler:
        yield scheduler


@pytest.fixture
def run_logs():
    logging.root.addHandler(handler := RunLogHandler())
    yield
    logging.root.removeHandler(handler)


def reported_pids(run):
    return [int(word) for word in eventually(lambda: run.message).split()]


def test_workers_are_reused_and_end_with_the_scheduler(scheduler):
    for _ in range(2):
        [worker] = {scheduler.launch(tasks.pid).result() for _ in range(3)}
        assert worker != os.getpid()
        scheduler.stop()
        eventually(lambda: not state_of(worker))  # noqa: B023
        scheduler.start()


@pytest.mark.parametrize("code", [0, 3])
def test_a_crash_costs_only_that_run(scheduler, code):
    neighbour = scheduler.launch(tasks.doze)
    reported_pids(neighbour)
    with pytest.raises(ProcessFailed, match=f"worker process exited with code {code}"):
        scheduler.launch(tasks.exit_with, args=[code]).result()
    assert scheduler.launch(tasks.pid).result()
    assert neighbour.status == "running"


def test_a_worker_that_died_while_idle_costs_no_run(scheduler):
    worker = scheduler.launch(tasks.pid).result()
    kill(worker)
    if WINDOWS:
        eventually(lambda: not state_of(worker))
    else:
        os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)
    assert scheduler.launch(tasks.pid).result() != worker


def test_a_time_out_kills_the_worker(scheduler):
    worker = scheduler.launch(tasks.pid).result()
    run = scheduler.launch(Job(tasks.hog, timeout=0.3))
    run.join()
    assert (run.status, state_of(worker)) == ("timed_out", "")


@pytest.mark.parametrize("task", [tasks.doze, tasks.await_forever])
def test_a_task_that_heeds_a_stop_keeps_its_worker(scheduler, task):
    run = scheduler.launch(Job(task))
    [worker] = reported_pids(run)
    run.stop()
    run.join()
    assert run.status == "stopped"
    assert scheduler.launch(tasks.pid).result() == worker


def test_a_task_that_ignores_a_stop_is_killed_with_its_children(scheduler):
    pids = reported_pids(scheduler.launch(tasks.hog))
    scheduler.stop(grace=0.1)
    eventually(lambda: not any(map(state_of, pids)))


def test_pause_and_resume_reach_the_task(scheduler):
    run = scheduler.launch(tasks.tick)
    eventually(lambda: run.message == "running")
    run.pause()
    eventually(lambda: run.message == "paused")
    run.resume()
    eventually(lambda: run.message == "running")
    run.stop()


def test_logging_reaches_the_run_and_the_applications_handlers(scheduler, caplog, run_logs):
    run = scheduler.launch(tasks.talk)
    run.result()
    assert run.log() == "DEBUG chainsched.task: own words\nWARNING app: shared words\n"
    assert caplog.record_tuples == [("app", logging.WARNING, "shared words")]


def test_a_workers_records_obey_filters_and_muted_loggers(scheduler, run_logs, monkeypatch):
    def redact(record):
        record.args = tuple("***" if it == "hunter2" else it for it in record.args)
        return True

    monkeypatch.setattr(logging.getLogger("app.login"), "filters", [redact])
    monkeypatch.setattr(logging.getLogger("app.muted"), "propagate", False)
    run = scheduler.launch(tasks.log_in, args=["hunter2"])
    run.result()
    assert run.log().splitlines() == [
        f"WARNING app.login: {Path('/me')!r} logs in with ***",
        "WARNING app.login: it costs 2.0",
    ]
    logging.disable()
    try:
        run = scheduler.launch(tasks.log_in, args=["hunter2"])
        run.result()
    finally:
        logging.disable(logging.NOTSET)
    assert run.log() == ""


def test_a_shutdown_lets_a_task_finish_though_its_worker_is_still_starting(scheduler):
    run = scheduler.launch(tasks.pid)
    eventually(lambda: run.started)
    scheduler.stop()
    assert run.status == "succeeded"


@needs_signals
def test_a_worker_gets_term_once_a_shutdowns_grace_is_over(scheduler):
    run = scheduler.launch(tasks.finish_on_term)
    reported_pids(run)
    scheduler.stop(wait=False, grace=600)
    assert not run.join(0.2)
    scheduler.stop(grace=0)
    assert run.result() == "finished"


@needs_signals
def test_a_worker_that_is_ended_together_with_the_scheduler_is_stopped(scheduler, tmp_path):
    run = scheduler.launch(Job(tasks.wait_for, on_interrupt="ignore"), args=[tmp_path / "never"])
    [worker] = reported_pids(run)
    os.kill(worker, signal.SIGTERM)
    eventually(lambda: not state_of(worker))
    scheduler.stop(grace=600)
    assert run.status == "stopped"


@needs_signals
def test_workers_ignore_ctrl_c(scheduler):
    worker = scheduler.launch(tasks.pid).result()
    os.kill(worker, signal.SIGINT)
    assert scheduler.launch(tasks.pid).result() == worker


def test_a_task_may_have_processes_of_its_own(scheduler):
    assert scheduler.launch(tasks.use_own_pool).result() == 1


def script(tmp_path, body):
    head = """
        import time
        from chainsched import Scheduler
        from chainsched.services.processes import ProcessService
        from services import remote_tasks as tasks
        scheduler = Scheduler(service=ProcessService(1))
    """
    (tmp_path / "app.py").write_text(textwrap.dedent(head) + textwrap.dedent(body))
    return subprocess.Popen(
        [sys.executable, "-u", tmp_path / "app.py"],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **OWN_CONSOLE,
    )


@pytest.mark.parametrize(
    "task", ["doze", "hog"] if WINDOWS or sys.platform == "linux" else ["doze"]
)
def test_workers_die_with_a_parent_that_is_killed(tmp_path, task):
    body = f"""
        if __name__ == "__main__":
            scheduler.start()
            run = scheduler.launch(tasks.{task})
            while not run.message:
                time.sleep(0.01)
            time.sleep(0.2)
            print(run.message)
            run.join()
    """
    with script(tmp_path, body) as app:
        pids = [int(word) for word in app.stdout.readline().split()]
        app.kill()
    assert pids
    eventually(lambda: not any(map(state_of, pids)))


def test_a_worker_goes_on_after_the_consoles_ctrl_c(tmp_path):
    body = f"""
        import pathlib, signal
        if __name__ == "__main__":
            signal.signal(signal.SIGINT, lambda *_: print("interrupted"))
            scheduler.start()
            run = scheduler.launch(tasks.wait_for, args=[pathlib.Path({str(tmp_path / "go")!r})])
            while not run.message:
                time.sleep(0.01)
            print("begun")
            while not run.join(0.01):
                pass
            print(run.status)
    """
    with script(tmp_path, body) as app:
        app.stdout.readline()
        ctrl_c(app)
        assert app.stdout.readline() == "interrupted\n"
        (tmp_path / "go").touch()
        assert app.stdout.read() == "succeeded\n"


def test_a_decorated_function_of_a_script_runs_and_the_script_exits(tmp_path):
    body = """
        @scheduler.scheduled("@yearly", id="greet")
        def greet():
            print("hello from", __name__)

        if __name__ == "__main__":
            scheduler.start()
            scheduler.run_now("greet").result()
    """
    with script(tmp_path, body) as app:
        assert app.communicate()[0] == "hello from __mp_main__\n"


def test_a_script_with_no_main_guard_is_told_so(tmp_path):
    with script(tmp_path, "scheduler.start(); scheduler.launch(tasks.pid).result()") as app:
        assert 'under `if __name__ == "__main__":`' in app.communicate()[0].splitlines()[-1]
