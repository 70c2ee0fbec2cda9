"""The examples in examples/web, under their real servers, on loopback."""

import ast
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from itertools import pairwise
from pathlib import Path

import pytest
from platforms import posix_only
from stores.sites import Site, outcomes
from watching import eventually

WEB = Path(__file__).parents[2] / "examples" / "web"
WAIT = 60
FUTURE = "due=2999-01-01T00:00Z"


class Deployment(Site):
    def __init__(self, target, folder):
        super().__init__(target, folder)
        self._socket = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._environment = {
            **os.environ,
            "DATABASE_URL": self.target if self.is_postgres else "",
            "PYTHONPATH": os.pathsep.join(filter(None, [str(WEB), os.getenv("PYTHONPATH")])),
            "HOME": str(folder),
            "XDG_RUNTIME_DIR": str(folder),
        }

    def python(self, *args):
        self.server = subprocess.Popen(
            [sys.executable, *args],
            cwd=self.desk.folder,
            env=self._environment,
            pass_fds=[self._socket.fileno()],
            start_new_session=True,
        )
        self.callback(self._kill, self.server)
        return self.server

    def _kill(self, server):
        if server.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()

    def gunicorn(self, *args):
        bind = f"--bind=fd://{self._socket.fileno()}"
        self.python("-m", "gunicorn", f"--config={WEB}/gunicorn.conf.py", bind, *args)

    def uvicorn(self, app):
        self.python("-m", "uvicorn", f"--fd={self._socket.fileno()}", "--workers=2", app)
        eventually(lambda: len(self.pids()) == 2, WAIT)

    def request(self, method, path):
        with closing(HTTPConnection(*self._socket.getsockname(), timeout=WAIT)) as connection:
            connection.request(method, path)
            response = connection.getresponse()
            self.answered_by = int(response.getheader("X-Process", 0))
            is_json = response.getheader("Content-Type") == "application/json"
            return response.status, json.load(response) if is_json else None

    def get_from(self, pid, path):
        """The workers share a socket, so ask until it is that one which answers."""

        def ask():
            answer = self.request("GET", path)
            return self.answered_by == pid and answer[1]

        return eventually(ask, WAIT)

    def pids(self):
        return {member.pid for member in self.client.health().members}

    def shut_down(self):
        self.server.terminate()
        self.server.wait(WAIT)
        assert self.pids() == set()


@pytest.fixture
def web(request, tmp_path):
    is_postgres = request.param == "postgres"
    target = request.getfixturevalue("postgres").new_dsn() if is_postgres else tmp_path / "app.db"
    with Deployment(target, tmp_path) as deployment:
        yield deployment


@pytest.fixture
def shop(postgres, tmp_path):
    with Deployment(postgres.new_dsn(), tmp_path) as deployment:
        deployment.uvicorn("fastapi_app:app")
        yield deployment


@posix_only("gunicorn")
@pytest.mark.parametrize(
    ("web", "options"),
    [("sqlite", []), ("sqlite", ["--preload"]), ("postgres", ["--preload"])],
    indirect=["web"],
    ids=["sqlite", "sqlite-preload", "postgres-preload"],
)
def test_four_flask_workers_run_each_time_once_and_each_order_once(web, options):
    web.gunicorn(*options, "flask_app:app")
    assert web.request("GET", "/health") == (200, {"problems": []})
    eventually(lambda: len(web.pids()) == 4, WAIT)
    assert web.server.pid not in web.pids()

    every = timedelta(seconds=0.1)
    web.client.reschedule("tidy-up", every)
    for name in ("ada", "bob") * 4:
        assert web.request("POST", f"/users/{name}")[0] == 202
    for order in web.client.orders.list():
        assert outcomes(order.wait(WAIT).steps()) == ["succeeded"]
    assert web.request("GET", "/users/ada") == (200, {"status": "succeeded"})
    assert (web.request("GET", "/users/eve")[0], web.client.orders.count()) == (404, 2)

    eventually(lambda: len(web.client.history.list("tidy-up", outcome="succeeded")) >= 5, WAIT)
    web.client.deschedule("tidy-up")
    web.shut_down()
    dues = sorted(run.due for run in web.client.history.list("tidy-up", limit=None))
    # Before the reschedule, the entry's own pattern may have fired once.
    assert {round((b - a) / every) for a, b in pairwise(dues[1:])} == {1}


def test_in_fastapi_a_row_and_its_reminder_commit_or_roll_back_together(shop):
    assert shop.request("POST", f"/invoices/1?total=10&{FUTURE}")[0] == 201
    reminder, now = shop.client.get("due-1"), f"due={datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"

    # The database refuses these rows, after their reminders have been written.
    assert shop.request("POST", f"/invoices/1?total=10&{now}")[0] == 409
    assert shop.request("POST", f"/invoices/2?total=-5&{FUTURE}")[0] == 409
    assert shop.client.get("due-1").next_run == reminder.next_run
    with pytest.raises(KeyError):
        shop.client.get("due-2")

    assert shop.request("POST", f"/invoices/3?total=10&{now}")[0] == 201
    eventually(lambda: shop.client.history.list("due-3"), WAIT)
    shop.shut_down()
    assert outcomes(shop.client.history.list()) == ["succeeded"]
    assert shop.sql("SELECT number, reminded FROM invoices ORDER BY 1") == [(1, False), (3, True)]


def halfway_report(shop, seconds=0):
    run = shop.client.executor(shop.request("POST", f"/reports?seconds={seconds}")[1]["id"])
    eventually(lambda: run.status == "running" and run.message, WAIT)
    return run


def test_one_uvicorn_worker_reports_the_progress_and_the_result_of_a_run_in_the_other(shop):
    for number in (1, 2):
        assert shop.request("POST", f"/invoices/{number}?total=1.25&{FUTURE}")[0] == 201
    (transaction := shop.connect()).execute("LOCK invoices")  # which holds the report up
    run = halfway_report(shop)
    runner = int(run.message.split()[-1])
    [other] = shop.pids() - {runner}
    assert shop.get_from(other, f"/reports/{run.id}") == {
        "status": "running",
        "done": 0.5,
        "message": f"adding up in process {runner}",
        "result": None,
    }
    transaction.rollback()
    assert run.join(WAIT)
    answer = shop.get_from(other, f"/reports/{run.id}")
    assert (answer["status"], answer["result"]) == ("succeeded", {"count": 2, "total": 2.5})
    assert [shop.request("GET", f"/reports/{id}")[0] for id in ("999", "x")] == [404, 404]

    run = halfway_report(shop, 3600)
    shop.shut_down()
    assert run.status == "waiting"  # for the next start
    assert "interrupted" not in outcomes(shop.client.history.list())


def first_line(node):
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def test_the_fastapi_examples_scheduling_code_is_under_30_lines():
    """That is each statement or function, whole, that uses the scheduler."""
    source = (WEB / "fastapi_app.py").read_text()
    lines = [
        line
        for node in ast.parse(source).body
        if "scheduler" in ast.unparse(node)
        for line in range(first_line(node), node.end_lineno + 1)
    ]
    assert 0 < len(lines) < 30
