"""The examples in examples/web, under their real servers, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing, suppress
from datetime import timedelta
from http.client import HTTPConnection
from itertools import pairwise
from pathlib import Path

import pytest
from stores.sites import Site, outcomes
from watching import eventually

WEB = Path(__file__).parents[2] / "examples" / "web"
WAIT = 60


class Deployment(Site):
    def __init__(self, target, folder):
        super().__init__(target, folder)
        self._socket = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._environment = {
            **os.environ,
            "DATABASE_URL": self.target if self.is_postgres else "",
            "PYTHONPATH": str(WEB),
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
        self.python("-m", "uvicorn", f"--fd={self._socket.fileno()}", app)

    def request(self, method, path):
        with closing(HTTPConnection(*self._socket.getsockname(), timeout=WAIT)) as connection:
            connection.request(method, path)
            response = connection.getresponse()
            is_json = response.getheader("Content-Type") == "application/json"
            return response.status, json.load(response) if is_json else None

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


@pytest.mark.parametrize("web", ["sqlite"], indirect=True)
def test_fastapi_runs_tasks_on_its_loop_and_a_shutdown_leaves_a_step_for_the_next_start(web):
    web.uvicorn("fastapi_app:app")
    assert web.request("POST", "/users/ada")[0] == 202
    assert web.client.orders.get("welcome", "ada").wait(WAIT).payload["welcomed"]
    assert web.request("POST", "/lookups") == (200, {"on_the_apps_loop": True})

    order = web.client.orders.add("lookup", params={"seconds": 3600})
    eventually(lambda: order.refresh().status == "running")
    web.shut_down()
    assert order.refresh().status == "waiting"
    assert "interrupted" not in outcomes(order.steps())


@pytest.mark.parametrize("web", ["sqlite", "postgres"], indirect=True)
def test_in_django_an_order_stands_or_falls_with_the_atomic_block(web):
    assert web.python(WEB / "django_app.py", "migrate", "--verbosity=0").wait(WAIT) == 0
    web.gunicorn("--workers=2", "--preload", "django_app:app")
    assert web.request("POST", "/users/nobody?dry_run")[0] == 202
    names = [f"user{number}" for number in range(10)]
    assert {web.request("POST", f"/users/{name}")[0] for name in names} == {202}
    assert {order.id: order.wait(WAIT).payload for order in web.client.orders.list()} == (
        dict.fromkeys(names, 1)
    )
    users = web.sql("SELECT username, is_active FROM auth_user ORDER BY username")
    assert users == [(name, True) for name in names]
    eventually(lambda: len(web.pids()) == 2, WAIT)
    web.shut_down()
