import getpass
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from aiosmtpd.controller import Controller
from platforms import (
    OWN_CONSOLE,
    WINDOWS,
    ask_to_end,
    ctrl_c,
    needs_signals,
    needs_users,
    posix_only,
)
from postgres_server import free_port
from programs import line, variable
from watching import WAIT, eventually

from chainsched import Scheduler, SQLiteStore

COMMAND = [sys.executable, "-m", "chainsched"]
OWN_PIDS = ["unshare", "--pid", "--fork", "--kill-child"]

SOS = """<spooler><config>
<security><allowed_host host="127.0.0.1" level="no_add"/></security>
<jobs><job name="greet" order="yes">
  <script language="shell">echo hello $ORDER</script>
</job></jobs>
<job_chains><job_chain name="chain">
  <job_chain_node state="first" job="greet"/>
</job_chain></job_chains>
<commands><add_order job_chain="chain" id="yearly">
  <run_time><at at="2999-01-01 00:00"/></run_time>
</add_order></commands>
</config></spooler>""".replace("$ORDER", variable("SCHEDULER_ORDER_ID"))

UNTIL_GO = line("say begun", "until go")
STOP = "SIGINT" if WINDOWS else "SIGTERM"

LOGGING_APP = """
import logging, chainsched
class Redacting(logging.Formatter):
    def format(self, record):
        return super().format(record).replace("hunter2", "***")
def work():
    logging.getLogger("muted").warning("hunter2")
    logging.getLogger("app").warning("logs in with hunter2")
logging.getLogger("muted").disabled = True
scheduler = chainsched.Scheduler()
scheduler.schedule("@reboot", work, id="work")
"""

fetch = build_opener(ProxyHandler({})).open


class Running(subprocess.Popen):
    def expect(self, pattern):
        self.seen = seen = []
        for text in self.stdout:
            seen.append(text)
            if found := re.search(pattern, text):
                return found
        raise AssertionError(f"no {pattern} in {''.join(seen)}")

    def end(self, ask=ask_to_end, code=0):
        ask(self)
        rest = self.stdout.read()
        assert self.wait(WAIT) == code, rest
        return rest


def stop(process):
    """Gently first, even after a failed test, or its programs would be left running."""
    if process.poll() is None:
        ask_to_end(process)
        process.communicate(timeout=WAIT)


@pytest.fixture
def run(cli):
    with ExitStack() as stack:

        def run(name, text, *words, under=(), **env):
            if text is not None:
                Path(name).write_text(text)
            command = [*under, *COMMAND, "run", name.replace(".py", ":scheduler"), *words]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            process = stack.enter_context(
                Running(command, env=os.environ | env, **pipes, **OWN_CONSOLE)
            )
            stack.callback(process.kill)
            stack.callback(stop, process)
            return process

        yield run


@needs_signals
@pytest.mark.parametrize("ask", [ask_to_end, ctrl_c])
def test_output_shows_as_it_comes_and_a_signal_stops_the_run_cleanly(run, cli, ask):
    script = r"trap 'printf bye; exit 1' TERM; printf 'a\033[2J\n'; while :; do sleep 0.01; done"
    process = run("jobs", f"@reboot {script}\n", "--store", "jobs.db", "--grace", "0")
    process.expect(r"\] \| a\\x1b\[2J$")
    assert "1 run under way" in cli("status", "jobs.db")
    assert re.search(r"(?s)\| .*bye.*\n.* failed .*RunInterrupted.* stopped\n$", process.end(ask))
    assert "bye" in cli("logs", "jobs.db", "trap")


def test_a_program_may_finish_within_the_grace(run):
    process = run("jobs", f"@reboot {UNTIL_GO}\n", "--grace", "600")
    process.expect(r"\| begun")
    ask_to_end(process)
    process.expect(f"stopping on {STOP}")
    Path("go").touch()
    process.expect("succeeded after")
    assert process.wait(WAIT) == 0


def test_a_second_ctrl_c_ends_the_grace(run):
    process = run("jobs", f"@reboot {UNTIL_GO}\n", "--grace", "600")
    process.expect(r"\| begun")
    ctrl_c(process)
    process.expect("stopping on SIGINT")
    assert "the grace is over" in process.end(ctrl_c)


@needs_signals
def test_a_second_signal_ends_the_grace(run):
    process = run("jobs", f"@reboot trap '' TERM; {UNTIL_GO}\n", "--grace", "600")
    process.expect(r"\| begun")
    process.send_signal(signal.SIGQUIT)
    process.expect("stopping on SIGQUIT")
    assert "the grace is over" in process.end(ctrl_c)


@needs_signals
@pytest.mark.parametrize("name", ["SIGHUP", "SIGUSR2"])
def test_a_signal_has_the_target_read_again_while_jobs_go_on(run, name):
    number = signal.Signals[name]
    process = run("jobs", text := f"@reboot {UNTIL_GO}\n")
    process.expect(r"\| begun")
    Path("jobs").write_text(text + "@daily true\n")
    process.send_signal(number)
    process.expect(f"reading jobs again on {number.name}")
    process.expect("read again, with 2 entries")
    Path("jobs").write_text("0 24 * * * true\n")
    process.send_signal(number)
    process.expect("after reading again.*jobs:1: hour 24")
    Path("go").touch()
    process.expect("succeeded after")
    process.end()


@needs_signals
def test_a_configuration_is_read_again_on_hup(run):
    process = run("a.toml", text := 'jobs.a.command = "true"\n')
    process.expect("running a.toml")
    Path("a.toml").write_text(text + 'entries.a = { cron = "@daily", job = "a" }')
    process.send_signal(signal.SIGHUP)
    process.expect("read again, with 1 entry")
    process.end()


@needs_signals
def test_signals_that_can_do_nothing_say_so(run):
    process = run("app.py", "import chainsched\nscheduler = chainsched.Scheduler()")
    process.expect("running app")
    for number, words in ((signal.SIGHUP, "only by a restart"), (signal.SIGUSR1, "no effect")):
        process.send_signal(number)
        process.expect(words)
    process.end()


@needs_users
def test_files_may_come_and_go_in_a_cron_d_folder(run, cli):
    user = getpass.getuser()
    Path("cron.d").mkdir()
    Path("cron.d/old").write_text(f"@daily {user} echo old\n")
    process = run("cron.d", None, "--store", "jobs.db")
    process.expect("running cron.d")
    Path("cron.d/old").unlink()
    Path("cron.d/new").write_text(f"@reboot {user} echo boot\n@daily {user} echo new\n")
    process.send_signal(signal.SIGHUP)
    process.expect("read again, with 2 entries")
    Path("cron.d/later").write_text(f"@daily {user} echo later\n")
    eventually(lambda: "echo later" in cli("entries", "list", "jobs.db"))
    assert "echo old" not in cli("entries", "list", "jobs.db")
    assert "ERROR" not in process.end()
    assert cli("history", "jobs.db") == "No runs.\n"


def test_jobs_go_on_when_the_reader_of_the_output_leaves(run, cli):
    process = run("jobs", f"@reboot {UNTIL_GO} && echo more\n", "--store", "jobs.db")
    process.expect(r"\| begun")
    process.stdout.close()
    Path("go").touch()
    eventually(lambda: "succeeded" in cli("history", "jobs.db"))
    ask_to_end(process)
    assert process.wait(WAIT) == 0


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.toml", 'jobs.a.shell = "exit 0"\nentries.a = { cron = "@reboot", job = "a" }'),
        (
            "app.py",
            "from chainsched import *\nscheduler = Scheduler(store=SQLiteStore('own.db'))\n"
            "scheduler.schedule('@reboot', print, id='a')",
        ),
    ],
)
def test_any_target_may_be_given_a_store(run, cli, name, text):
    target = name.replace(".py", ":scheduler")
    process = run(name, text, "--store", "jobs.db")
    process.expect("succeeded after")
    process.end()
    assert "succeeded" in cli("history", target, "--store", "jobs.db")
    assert cli("check", target, "--store", "other.db") == "No problems.\n"
    assert [path.name for path in Path().glob("*.db")] == ["jobs.db"]


@pytest.mark.parametrize(
    ("handlers", "shown"),
    [
        ("", "hunter2"),
        ("logging.StreamHandler()", "***"),
        ("logging.FileHandler('app.log')", "***"),
        ("chainsched.RunLogHandler()", "***"),
        ("chainsched.RunLogHandler(), logging.StreamHandler()", "***"),
    ],
)
def test_a_tasks_record_is_kept_and_shown_once_as_the_application_writes_it(
    run, cli, handlers, shown
):
    setup = f"for h in [{handlers}]: h.setFormatter(Redacting()); logging.root.addHandler(h)"
    process = run("app.py", LOGGING_APP + setup, "--store", "jobs.db")
    process.expect("succeeded after")
    text = "".join(process.seen) + process.end()
    for log in (text, cli("logs", "jobs.db", "work")):
        assert re.findall(r"hunter2|\*\*\*", log) == [shown]


def test_a_warning_from_outside_any_task_is_still_shown(run):
    code = "import atexit; atexit.register(logging.getLogger('app').warning, 'leaving')"
    process = run("app.py", LOGGING_APP + code)
    process.expect("succeeded after")
    assert "leaving" in process.end()


def test_all_of_a_long_output_shows_and_then_the_exit_code(run):
    process = run("jobs", f"@reboot {line('count 20000', 'exit 3')}\n")
    lines = [process.expect(r"\| (\d+)$")[1] for _ in range(20000)]
    assert lines == [str(number) for number in range(1, 20001)]
    process.expect("ERROR .* code 3")
    process.end()


@pytest.mark.parametrize("words", [(), ("--quiet",)])
def test_a_python_tasks_traceback_shows_once(run, words):
    code = "import chainsched\nscheduler = chainsched.Scheduler()\n"
    process = run("app.py", code + "scheduler.schedule('@reboot', lambda: 1 / 0, id='a')", *words)
    process.expect("Traceback")
    assert "Traceback" not in process.end()


def test_a_task_that_ignores_the_stop_is_given_up(run):
    code = "import chainsched, threading\nscheduler = chainsched.Scheduler()\n"
    code += "def deaf(): print('in', flush=True); threading.Event().wait()\n"
    process = run("app.py", code + "scheduler.schedule('@reboot', deaf)", "--grace", "0")
    process.expect("^in$")
    assert "gave up waiting for" in process.end(code=1)


@posix_only("process 1")
def test_as_the_first_process_it_reaps_orphans_and_stops_on_term(run):
    if subprocess.run(" ".join([*OWN_PIDS, "true"]), shell=True, capture_output=True).returncode:
        pytest.skip("needs the right to make a PID namespace")
    # A zombie still takes signals, so the loop ends only if the orphan is reaped.
    script = "p=$(sh -c 'true & echo $!'); while kill -0 $p; do sleep 0.01; done; exit 3"
    process = run("jobs", f"@reboot {script}\n", under=OWN_PIDS)
    process.expect("ERROR .* code 3")
    os.kill(
        int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()), signal.SIGTERM
    )
    process.expect("stopped$")
    assert process.wait(WAIT) == 0


def test_mailto_is_mailed_and_metrics_are_served(run):
    class Inbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(envelope)
            return "250 OK"

    server = Controller(inbox := Inbox(), "127.0.0.1", free_port())
    server.start()
    try:
        words = ("--smtp", f"127.0.0.1:{server.port}", "--smtp-security", "none", "--metrics", "0")
        process = run("jobs", f"MAILTO=ops@example.com\n@reboot {line('count 42')}\n", *words)
        port = process.expect(r"metrics on 127.0.0.1, port (\d+)")[1]
        [mail] = eventually(lambda: inbox)
        assert mail.rcpt_tos == ["ops@example.com"] and b"41\r\n42" in mail.content
        assert b"chainsched_healthy 1" in fetch(f"http://127.0.0.1:{port}/metrics").read()
        process.end()
    finally:
        server.stop()


def test_the_dashboard_has_the_environments_token_which_no_program_inherits(run):
    token = "a-token-of-some-length"
    process = run(
        "jobs",
        f"@reboot {line('show CHAINSCHED_TOKEN', 'say done')}\n",
        "--web",
        "0",
        CHAINSCHED_TOKEN=token,
    )
    url = process.expect(r"Dashboard: (http://127.0.0.1:\d+/)$")[1]
    process.expect(r"\| done$")
    assert token not in "".join(process.seen)
    assert fetch(Request(f"{url}api/health", headers={"Authorization": f"Bearer {token}"})).read()
    assert token not in process.end()


def test_named_tokens_come_from_the_environment_and_the_configuration(run, cli):
    night, deploy, wall = (f"{name}-token-0123456789=" for name in ("night", "deploy", "wall"))
    text = '[dashboard]\ntokens.night-shift = "${NIGHT}"'
    env = {"CHAINSCHED_TOKENS": f"deploy={deploy}", "CHAINSCHED_READ_TOKENS": f"wall={wall}\n"}
    process = run("jobs.toml", text, "--web", "0", "--store", "jobs.db", NIGHT=night, **env)
    url = process.expect(r"Dashboard: (http://127.0.0.1:\d+/)$")[1]
    for token, page, body in [
        (night, "pause_all", b"{}"),
        (deploy, "resume_all", b"{}"),
        (wall, "health", None),
    ]:
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        fetch(Request(f"{url}api/{page}", body, headers)).close()
    process.end()
    with closing(SQLiteStore("jobs.db")) as store:
        assert [it.who for it in Scheduler(store=store).audit.list()] == ["deploy", "night-shift"]


def test_a_token_that_lacks_its_name_is_refused_and_not_shown(run):
    process = run("jobs", "", "--web", "0", CHAINSCHED_TOKENS="hunter2-0123456789")
    output = process.stdout.read()
    assert process.wait(WAIT) and "NAME=TOKEN" in output and "hunter2" not in output


def test_a_dashboard_token_is_made_up_and_shown_once(run):
    process = run("jobs", "", "--web", "0", "--quiet")
    process.expect(r"Dashboard: .*#token=.{16}")
    assert process.end() == ""


def test_an_sos_configuration_takes_commands_from_its_allowed_hosts(run):
    process = run("scheduler.xml", SOS, "--tcp-port", "0")
    port = int(process.expect(r"TCP port (\d+)")[1])
    with socket.create_connection(("127.0.0.1", port), WAIT) as client:
        client.sendall(b'<modify_order job_chain="/chain" order="yearly" at="now"/>\n')
        assert b"<ok" in client.recv(1000)
    process.expect(r"first\] \| hello yearly")
    process.expect("order succeeded")
    process.end()


def test_a_port_that_is_taken_is_one_line_and_nothing_runs(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        process = run("jobs", "@reboot touch ran\n", "--tcp-port", str(taken.getsockname()[1]))
        assert process.stdout.read().startswith("chainsched: cannot listen for XML commands")
    assert process.wait(WAIT) == 1 and not Path("ran").exists()


def test_a_reader_that_leaves_early_causes_no_traceback():
    command = [*COMMAND, "next", "* * * * *", "-n", "5000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_configuration_is_read_once_and_its_address_is_for_xml_commands_alone(run):
    Path("spoiler.py").write_text("open('a.toml', 'w').write('[')\ndef work(): ...")
    text = 'jobs.a.python = "spoiler:work"\nremote = { tcp_port = 0, bind = "localhost" }'
    process = run("a.toml", text, "--metrics", "0")
    process.expect("metrics on 127.0.0.1")
    process.expect("XML commands on localhost")
    process.end()


def test_allowing_a_host_needs_a_port(run):
    process = run("jobs", "@daily true\n", "--allow", "127.0.0.1=all")
    process.expect("give them a --tcp-port")
    assert process.wait(WAIT) == 1


def test_a_configurations_mail_goes_out_even_if_a_task_is_given_up(run):
    Path("deaf.py").write_text(
        "import threading\nfrom chainsched.notify import MailServer\n"
        "MailServer.send = lambda *_: print('mailed', flush=True)\n"
        "def work(): threading.Event().wait()"
    )
    text = """
    mail = { host = "mail.invalid", to = "ops@example.com" }
    jobs = { deaf.python = "deaf:work", bad.shell = "exit 1" }
    entries.deaf = { cron = "@reboot", job = "deaf" }
    entries.bad = { every = 0.1, job = "bad" }
    """
    process = run("a.toml", text, "--grace", "0")
    process.expect("mailed")
    for _ in range(2):  # these wait for the digest
        process.expect(r"\[bad\] failed")
    assert "mailed" in process.end(code=1)


def test_mailto_without_a_server_gets_a_warning(run):
    process = run("jobs", "MAILTO=ops@example.com\n@reboot echo fine\n")
    process.expect("WARNING MAILTO has no effect")
    process.expect(r"\| fine")
    process.end()


RESTORED_APP = """
from chainsched import *
scheduler = Scheduler(store=SQLiteStore("jobs.db"))
for name in ("boot", "once", "step", "launched"):
    scheduler.register(Job(lambda: None, name=name))
scheduler.register(JobChain.of("chain", scheduler.jobs["step"]))
scheduler.schedule("@reboot", scheduler.jobs["boot"], id="boot")
"""


def test_a_paused_run_starts_nothing_and_loses_nothing_until_it_is_released(run, cli):
    exec(RESTORED_APP, app := {})
    scheduler = app["scheduler"]
    scheduler.schedule(scheduler.now(), "once", id="once")
    scheduler.launch("launched")
    order = scheduler.orders.add("chain")
    for is_released in (False, True):
        process = run("app.py", RESTORED_APP, "--paused", "--reason", "restored", "--web", "0")
        process.expect("paused: nothing starts")
        assert scheduler.health().is_paused and "once" in cli("entries", "list", "jobs.db")
        if not is_released:
            assert "the hold stays" in process.end()
            assert (scheduler.history.list(), order.steps()) == ([], [])
    hold = scheduler.audit.list()[-1]
    assert (hold.action, hold.via, hold.reason) == ("pause_all", "command line", "restored")
    cli("release", "jobs.db")
    assert order.wait(WAIT).status == "succeeded"
    eventually(lambda: len(scheduler.history.list()) == 3)
    assert {it.outcome for it in scheduler.history.list()} == {"succeeded"}
    process.end()
    scheduler.store.close()


def test_a_paused_run_that_nothing_could_release_is_refused(run):
    process = run("jobs", "@reboot true\n", "--paused")
    process.expect("give --store or --web")
    assert process.wait(WAIT) == 1


@needs_signals
def test_advice_on_a_bad_edit_names_the_option(run):
    process = run("jobs", "@daily true\n")
    process.expect("running jobs")
    Path("jobs").write_text("0 0 1 * 1 true\n")
    process.send_signal(signal.SIGHUP)
    assert process.expect(r"both day fields; pass (\S+ \w+)")[1] == "--dialect unix"
