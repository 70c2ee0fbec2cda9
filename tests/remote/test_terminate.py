import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from platforms import posix_only
from watching import WAIT, eventually

from chainsched import Scheduler, remote

JOB = """
<job>
  <script language="shell">echo begun; until [ -e go ]; do sleep 0.01; done</script>
  <monitor><script language="python">
    def spooler_task_after():
        spooler_log.info(f"ended with {spooler_task.exit_code}")
  </script></monitor>
  <run_time once="yes"/>
</job>"""


def send(port, command):
    with socket.create_connection(("127.0.0.1", port), WAIT) as client:
        client.sendall(command)
        return client.recv(1000)


@pytest.mark.parametrize("command", [b"<terminate/>", b'<modify_spooler cmd="terminate"/>'])
def test_terminate_is_answered_and_recorded_and_ends_run_forever(command):
    scheduler = Scheduler()

    def application():
        with remote.serve(scheduler, tcp_port=0, allowed_hosts={"127.0.0.1": "all"}):
            scheduler.run_forever()

    with ThreadPoolExecutor() as pool:
        running = pool.submit(application)
        try:
            eventually(lambda: scheduler.is_started)
            assert b"<ok" in send(remote.server_of(scheduler).tcp_port, command)
            running.result(WAIT)
        finally:
            scheduler.stop()
    [action] = scheduler.audit.list()
    assert (action.who, action.outcome) == ("127.0.0.1", "done")


def test_a_host_that_is_not_allowed_everything_cannot_terminate():
    rules = {"127.0.0.1": "no_add"}
    with Scheduler() as scheduler, remote.serve(scheduler, tcp_port=0, allowed_hosts=rules) as it:
        assert b"SCHEDULER-121" in send(it.tcp_port, b'<modify_spooler cmd="terminate"/>')
        assert scheduler.is_started


def expect(process, pattern):
    return next(filter(None, (re.search(pattern, line) for line in process.stdout)))


@contextmanager
def running(folder, *words):
    (folder / "a.job.xml").write_text(JOB)
    command = [sys.executable, "-m", "chainsched", "run", ".", "--tcp-port", "0", *words]
    command += ["--allow", "127.0.0.1=all"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, **pipes) as process:
        try:
            yield process, int(expect(process, r"TCP port (\d+)")[1])
            assert process.wait(WAIT) == 0
        finally:
            (folder / "go").touch()
            process.kill()


@posix_only("a script for /bin/sh")
def test_the_run_command_lets_a_program_finish_and_then_exits(tmp_path):
    with running(tmp_path, "--grace", "0") as (process, port):
        expect(process, "begun")
        assert b"<ok" in send(port, b"<terminate/>")
        expect(process, "stopping on <terminate>")
        (tmp_path / "go").touch()
        assert re.search(r"(?s)ended with 0.*succeeded.* stopped\n$", process.stdout.read())


@posix_only("a script for /bin/sh")
def test_a_timeout_ends_the_programs_that_outlast_it(tmp_path):
    with running(tmp_path, "--grace", "600") as (process, port):
        expect(process, "begun")
        assert b"<ok" in send(port, b'<terminate timeout="0"/>')
        assert re.search(r"(?s)ended with 1.*RunInterrupted.* stopped\n$", process.stdout.read())


def test_a_scheduler_that_waits_for_its_release_can_be_terminated(tmp_path):
    with running(tmp_path, "--paused") as (process, port):
        assert b"<ok" in send(port, b"<terminate/>")
        assert "stopped; the hold stays" in process.stdout.read()
