import json
import os
import signal
import subprocess
import sys
import tempfile
import tracemalloc
from datetime import date
from pathlib import Path

import programs
import pytest
from platforms import (
    OWN_CONSOLE,
    WINDOWS,
    ctrl_c,
    needs_signals,
    needs_users,
    posix_only,
    windows_only,
)
from programs import line
from tasks.process_probes import kill, state_of
from watching import WAIT, eventually

from chainsched import Job, JobChain, ProcessService, Scheduler, SQLiteStore
from chainsched.tasks.errors import ProcessFailed, TaskTimeout
from chainsched.tasks.process import ProcessTask

needs_root = needs_users if WINDOWS else pytest.mark.skipif(os.geteuid() != 0, reason="needs root")

UNTIL_GO = "echo $$; until [ -e go ]; do sleep 0.01; done"


@pytest.fixture
def open_folder():
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        yield Path(name)


@pytest.fixture
def scheduler():
    with Scheduler() as scheduler:
        yield scheduler


def sh(script, **options):
    return ProcessTask(script, shell=True, **options)


def program(*steps, **options):
    return ProcessTask(line(*steps), **options)


def python(code, **options):
    return ProcessTask([sys.executable, "-c", code], **options)


def log_of(scheduler, task):
    run = scheduler.launch(task)
    assert run.result() is None
    return run.log()


def printed_pid(run):
    eventually(lambda: "\n" in run.log())
    return int(run.log().split()[0])


def test_both_outputs_reach_the_log(scheduler):
    assert sorted(log_of(scheduler, program("say out", "warn err")).split()) == ["err", "out"]


def test_a_string_is_split_into_words_without_a_shell(scheduler):
    command = f'"{sys.executable}" -c "import sys; print(sys.argv[1:])" "a > b" $HOME %PATH%'
    assert log_of(scheduler, ProcessTask(command)).strip() == "['a > b', '$HOME', '%PATH%']"


@posix_only("single quotes")
def test_a_string_is_quoted_as_for_sh(scheduler):
    assert log_of(scheduler, ProcessTask("printf '%s|' 'a > b' $HOME")) == "a > b|$HOME|"


@pytest.mark.parametrize("shell", [True, "cmd.exe" if WINDOWS else "/bin/sh"])
def test_a_shell_line_may_have_quotes_and_operators(scheduler, shell):
    task = ProcessTask(f"{line('say a b')} && {line('say c')}", shell=shell)
    assert log_of(scheduler, task) == "a b\nc\n"


def test_a_failure_has_the_code_and_the_end_of_stderr(scheduler):
    with pytest.raises(ProcessFailed, match="code 3") as failure:
        scheduler.launch(program("count 100000 2", "exit 3")).result()
    assert failure.value.stderr.endswith("99999\n100000")
    assert len(str(failure.value)) < 3000


@needs_signals
def test_death_by_signal_is_a_negative_code(scheduler):
    with pytest.raises(ProcessFailed) as failure:
        scheduler.launch(sh("kill -9 $$")).result()
    assert failure.value.returncode == -signal.SIGKILL


def test_a_missing_program_fails_by_name(scheduler):
    with pytest.raises(FileNotFoundError, match="no-such-program"):
        scheduler.launch(ProcessTask(["no-such-program"])).result()


@pytest.mark.parametrize("stderr", [None, "errors.txt"])
def test_output_on_stderr_can_count_as_failure(scheduler, tmp_path, stderr):
    options = {"cwd": tmp_path, "stderr": stderr, "fail_on_stderr": True}
    for _ in range(2):
        with pytest.raises(ProcessFailed, match="wrote to stderr: careful"):
            scheduler.launch(program("warn careful", **options)).result()
    log_of(scheduler, program("say fine", **options))


def test_redirections_count_from_the_directory(scheduler, tmp_path):
    (tmp_path / "in").write_bytes(b"hello\n")
    task = program("cat", "warn again", cwd=tmp_path, stdin="in", stdout="all", stderr="all")
    assert log_of(scheduler, task) == ""
    assert (tmp_path / "all").read_text() == "hello\nagain\n"


def test_input_may_be_larger_than_a_pipe(scheduler):
    task = python("import sys; print(len(sys.stdin.read()))", input="x" * 3_000_000)
    assert log_of(scheduler, task).strip() == "3000000"


def test_huge_output_takes_little_memory(scheduler):
    code = "import sys; sys.stdout.buffer.write(bytes(100_000_000) + b'the end\\n')"
    tracemalloc.start()
    try:
        log = log_of(scheduler, python(code))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert log.endswith("the end\n")
    assert peak < 10_000_000


def test_bytes_that_are_no_text_do_not_fail_the_run(scheduler):
    assert log_of(scheduler, python(r"import os; os.write(1, b'a\377b')")) == "a\ufffdb"


@pytest.mark.parametrize(
    ("before", "steps", "expected"),
    [
        (None, ["write own.log new"], "new\n"),
        (None, [], ""),
        ("old\n", [], ""),
        ("old\n", ["append own.log new"], "new\n"),
        ("old\n", ["write own.log new and longer"], "new and longer\n"),
        ("old\n", ["write own.log old"], "old\n"),
        ("old\n", ["write next new", "move next own.log"], "new\n"),
    ],
)
def test_only_this_runs_part_of_a_log_file_is_copied(scheduler, tmp_path, before, steps, expected):
    if before:
        (tmp_path / "own.log").write_bytes(before.encode())
        os.utime(tmp_path / "own.log", (0, 0))
    assert log_of(scheduler, program(*steps, cwd=tmp_path, log_file="own.log")) == expected


def test_a_log_file_is_copied_while_the_program_runs(scheduler, tmp_path):
    run = scheduler.launch(program("write log begun", "sleep", cwd=tmp_path, log_file="log"))
    eventually(lambda: run.log() == "begun\n")
    run.stop()


def test_a_background_child_does_not_hold_up_the_run(scheduler):
    pid = int(log_of(scheduler, program("spawn sleep")))
    assert state_of(pid)
    kill(pid)


def test_a_background_child_survives_its_own_output(scheduler, tmp_path):
    log_of(scheduler, program("spawn until:go count:500000 write:done", cwd=tmp_path))
    (tmp_path / "go").touch()
    eventually((tmp_path / "done").exists)


def test_stop_ends_the_whole_group(scheduler):
    run = scheduler.launch(program("spawn sleep", "sleep"))
    child = printed_pid(run)
    run.stop()
    run.join()
    assert run.status == "stopped"
    eventually(lambda: not state_of(child))


@needs_signals
def test_a_stopped_program_can_clean_up(scheduler):
    run = scheduler.launch(sh("trap 'echo tidy; exit' TERM; echo $$; while :; do sleep 1; done"))
    printed_pid(run)
    run.stop()
    run.join()
    assert "tidy\n" in run.log().partition("\n")[2]


@needs_signals
def test_a_program_that_ignores_term_is_killed_after_the_grace(scheduler):
    run = scheduler.launch(sh("trap '' TERM; sleep 600 & echo $!; wait"))
    child = printed_pid(run)
    scheduler.stop(grace=0.1)
    eventually(lambda: not state_of(child))


@pytest.mark.parametrize("service", [None, ProcessService(1)])
@pytest.mark.parametrize(("code", "status"), [(0, "succeeded"), (3, "failed")])
def test_a_shutdown_lets_a_program_come_to_its_own_end(tmp_path, service, code, status):
    with Scheduler(service=service) as scheduler:
        run = scheduler.launch(program("pid", "until go", f"exit {code}", cwd=tmp_path))
        printed_pid(run)
        scheduler.stop(wait=False, grace=600)
        assert not run.join(0.2)
        (tmp_path / "go").touch()
    assert run.status == status


@needs_signals
def test_a_shutdown_lets_a_paused_program_go_on(scheduler, tmp_path):
    run = scheduler.launch(sh(UNTIL_GO, cwd=tmp_path))
    pid = printed_pid(run)
    run.pause()
    eventually(lambda: state_of(pid) == "T")
    (tmp_path / "go").touch()
    scheduler.stop()
    assert run.status == "succeeded"


@needs_signals
def test_a_step_that_exits_with_0_after_a_shutdowns_term_is_not_repeated(tmp_path):
    pay = sh(f"trap 'echo paid >> books; exit 0' TERM; touch in; {UNTIL_GO}", cwd=tmp_path)
    receipt = Job(sh("echo receipt >> books", cwd=tmp_path), name="receipt")
    scheduler = Scheduler(store=SQLiteStore(tmp_path / "jobs.db"))
    scheduler.register(receipt, JobChain.of("c", Job(pay, name="pay", on_exit={0: "receipt"})))
    with scheduler:
        order = scheduler.orders.add("c")
        eventually((tmp_path / "in").exists)
        scheduler.stop(grace=0)
    with scheduler:
        assert order.wait(WAIT).status == "succeeded"
        eventually(lambda: (tmp_path / "books").read_text() == "paid\nreceipt\n")


@pytest.mark.parametrize("hurry", ["run", "scheduler", "timeout"])
def test_a_later_stop_cuts_a_shutdowns_grace_short(scheduler, hurry):
    timeout = (5 if WINDOWS else 1) if hurry == "timeout" else None
    run = scheduler.launch(Job(program("pid", "sleep"), timeout=timeout))
    pid = printed_pid(run)
    scheduler.stop(wait=False, grace=600)
    if hurry == "run":
        run.stop()
    elif hurry == "scheduler":
        scheduler.stop(wait=False, grace=0)
    eventually(lambda: not state_of(pid))


@needs_signals
@pytest.mark.parametrize("script", ["echo $$; exec sleep 600", "sleep 600 & echo $!; wait $!"])
def test_a_program_that_is_ended_together_with_the_scheduler_is_stopped(scheduler, script):
    run = scheduler.launch(Job(sh(script), on_interrupt="ignore"))
    os.kill(pid := printed_pid(run), signal.SIGTERM)
    eventually(lambda: not state_of(pid))
    scheduler.stop(grace=600)
    assert run.status == "stopped"


@needs_signals
def test_a_program_that_dies_of_term_with_no_shutdown_has_failed(scheduler):
    with pytest.raises(ProcessFailed, match="signal 15"):
        scheduler.launch(sh("kill $$")).result()


def test_a_time_out_ends_the_program(scheduler):
    run = scheduler.launch(Job(program("sleep"), timeout=0.1))
    with pytest.raises(TaskTimeout):
        run.result()


@needs_signals
def test_pause_holds_the_program_and_a_stop_still_ends_it(scheduler):
    run = scheduler.launch(sh("echo $$; exec sleep 600"))
    pid = printed_pid(run)
    run.pause()
    eventually(lambda: state_of(pid) == "T")
    run.resume()
    eventually(lambda: state_of(pid) != "T")
    run.pause()
    eventually(lambda: state_of(pid) == "T")
    run.stop()
    run.join()
    assert not state_of(pid)


def test_parameters_are_variables_and_never_shell_text(scheduler, tmp_path):
    params = {"file.name": "$(touch spliced); '", "day": date(2027, 3, 1), "dry": True}
    command = line("show SCHEDULER_PARAM_FILE_NAME SCHEDULER_PARAM_DAY SCHEDULER_PARAM_DRY")
    log = log_of(scheduler, Job(sh(command, cwd=tmp_path), params=params))
    assert log == "$(touch spliced); ' 2027-03-01 true\n"
    assert not list(tmp_path.iterdir())


def test_a_step_knows_its_order_and_leaves_the_payload_alone(scheduler, tmp_path):
    dump = python("import json, os; print(json.dumps(dict(os.environ)))", stdout=tmp_path / "env")
    scheduler.register(JobChain.of("etl", Job(dump, name="dump")))
    files = {"changed_files": [Path("/in/a"), Path("/in/b")]}
    order = scheduler.orders.add("etl", id="o-1", params=files, payload={"n": 1}).wait()
    env = json.loads((tmp_path / "env").read_text())
    assert order.payload == {"n": 1}
    assert env["SCHEDULER_JOB_NAME"] == "dump"
    assert (env["SCHEDULER_JOB_CHAIN"], env["SCHEDULER_ORDER_ID"]) == ("etl", "o-1")
    assert env["SCHEDULER_TASK_TRIGGER_FILES"] == "/in/a;/in/b".replace("/", os.sep)
    assert env["SCHEDULER_TASK_ID"]


def test_a_subclass_computes_arguments_from_the_environment(scheduler):
    class Greet(ProcessTask):
        def arguments(self, env):
            return [*self.command, f"say {env['SCHEDULER_PARAM_WHO']}"]

    task = Greet([sys.executable, programs.__file__])
    assert log_of(scheduler, Job(task, params={"who": "you"})) == "you\n"


def test_secrets_in_env_are_passed_and_never_shown(scheduler):
    task = python("import os; exit(len(os.environ['TOKEN']))", env={"TOKEN": "hunter2"})
    with pytest.raises(ProcessFailed, match="code 7") as failure:
        scheduler.launch(task).result()
    with pytest.raises(TypeError) as refusal:
        ProcessTask("true", env={"TOKEN": b"hunter2"})
    assert "hunter2" not in f"{task!r} {task.task_label()} {failure.value!r} {refusal.value}"


@needs_root
def test_a_program_runs_as_another_user(scheduler):
    user, name, groups = log_of(
        scheduler, sh("id -un; echo $USER; id -G", user="nobody", cwd="/")
    ).splitlines()
    assert user == name == "nobody"
    assert "0" not in groups.split()


@needs_root
@pytest.mark.parametrize(("user", "seen"), [("nobody", ""), ("root", "secret")])
def test_only_our_own_user_gets_our_environment(scheduler, monkeypatch, user, seen):
    monkeypatch.setenv("DATABASE_URL", "secret")
    task = sh("echo $DATABASE_URL/$OWN/$SCHEDULER_PARAM_A", user=user, env={"OWN": "own"})
    assert log_of(scheduler, Job(task, params={"a": 1})) == f"{seen}/own/1\n"


def test_env_goes_before_the_variables_of_the_run(scheduler):
    task = program("show SCHEDULER_JOB_NAME", env={"SCHEDULER_JOB_NAME": "mine"})
    assert log_of(scheduler, task) == "mine\n"


@needs_root
def test_another_users_files_are_that_users_own(scheduler, open_folder):
    (open_folder / "in").write_text("hello\n")
    files = {"stdin": "in", "stdout": "out", "stderr": "err", "log_file": "log"}
    task = sh("cat; echo noted > log; echo oh >&2; exit 3", user="nobody", cwd=open_folder, **files)
    run = scheduler.launch(task)
    with pytest.raises(ProcessFailed, match="code 3: oh"):
        run.result()
    assert run.log().startswith("noted\n")
    assert (open_folder / "out").read_text() == "hello\n"
    assert (open_folder / "out").owner() == "nobody"


@needs_root
@pytest.mark.parametrize("stream", ["stdin", "stdout", "stderr"])
def test_a_file_that_the_user_may_not_open_is_not_opened_for_it(scheduler, open_folder, stream):
    (private := open_folder / "private").write_text("secret")
    private.chmod(0o660)
    with pytest.raises(PermissionError, match="private"):
        scheduler.launch(ProcessTask("cat", user="nobody", **{stream: private})).result()
    assert private.read_text() == "secret"


@needs_root
def test_a_log_file_shows_nothing_that_the_user_may_not_read(scheduler, open_folder):
    (private := open_folder / "private").write_text("secret")
    private.chmod(0o600)
    task = sh("ln -s private log", user="nobody", cwd=open_folder, log_file="log")
    assert log_of(scheduler, task) == ""


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        (" ", {}, "empty"),
        ([], {}, "empty"),
        (7, {}, "must be a str"),
        (["sleep", 1], {}, "each word"),
        ("echo 'open", {}, "cannot split"),
        ("make > out", {}, "shell=True"),
        ("a && b", {}, "shell=True"),
        ("a\0", {}, "NUL"),
        (["a", "b"], {"shell": True}, "one str"),
        ("a", {"env": {"A=B": "c"}}, "each name"),
        ("a", {"env": ["A=B"]}, "mapping"),
        ("a", {"stdout": 1}, "stdout must be"),
        ("a", {"stdin": "f", "input": "text"}, "not both"),
        ("a", {"stdin": "f", "stdout": "f"}, "emptied"),
        ("a", {"stdout": "f", "stderr": "f", "fail_on_stderr": True}, "of its own"),
        ("a", {"user": "no-such-user"}, "another user on Windows" if WINDOWS else "no user"),
    ],
)
def test_bad_arguments_are_refused_at_once(command, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ProcessTask(command, **options)


@windows_only("names that differ only in case are one variable")
def test_env_replaces_a_variable_whatever_its_case(scheduler, monkeypatch):
    monkeypatch.setenv("COLOUR", "red")
    assert log_of(scheduler, program("show COLOUR", env={"Colour": "blue"})) == "blue\n"


def host_of(command, folder):
    """Start a scheduler that runs the command, and prints its first output and how it ends."""
    code = """if True:
        import signal, sys
        from chainsched import ProcessTask, Scheduler
        signal.signal(signal.SIGINT, lambda *_: print("interrupted", flush=True))
        with Scheduler() as scheduler:
            run = scheduler.launch(ProcessTask(sys.argv[1], shell=True))
            while not run.log():
                run.join(0.01)
            print(run.log().strip(), flush=True)
            while not run.join(0.01):
                pass
            print(run.status)
    """
    options = {"cwd": folder, "stdout": subprocess.PIPE, "text": True, **OWN_CONSOLE}
    return subprocess.Popen([sys.executable, "-c", code, command], **options)


def test_a_program_does_not_outlive_a_scheduler_that_is_killed(tmp_path):
    with host_of(line("spawn sleep", "sleep"), tmp_path) as host:
        child = int(host.stdout.readline())
        assert state_of(child)
        host.kill()
    eventually(lambda: not state_of(child))


def test_a_program_is_out_of_reach_of_ctrl_c(tmp_path):
    with host_of(line("pid", "until go"), tmp_path) as host:
        host.stdout.readline()
        ctrl_c(host)
        assert host.stdout.readline() == "interrupted\n"
        (tmp_path / "go").touch()
        assert host.stdout.read() == "succeeded\n"
