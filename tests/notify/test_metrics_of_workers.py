"""prometheus_client's multi-process mode, under gunicorn on loopback."""

import os
import socket
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

import pytest
from platforms import posix_only
from prometheus_client.parser import text_string_to_metric_families
from watching import WAIT, eventually

from chainsched import Scheduler, SQLiteStore

pytestmark = posix_only("gunicorn")

APP = """
import os
from pathlib import Path
from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.multiprocess import MultiProcessCollector
from chainsched import Job, Scheduler, SQLiteStore
from chainsched.notify.metrics import Metrics

def work(fails):
    assert not fails

scheduler = Scheduler(store=SQLiteStore("jobs.db"))
metrics = Metrics(scheduler, registry=(own := CollectorRegistry()))
MultiProcessCollector(shared := CollectorRegistry())
scheduler.remove_listener(Metrics(scheduler, registry=shared))  # or each run would count twice

def app(environ, start_response):
    (fresh := CollectorRegistry()).register(metrics.gauges)
    MultiProcessCollector(fresh)
    registry = {"/own": own, "/fresh": fresh, "/shared": shared}[environ["PATH_INFO"]]
    return make_wsgi_app(registry)(environ, start_response)

def post_worker_init(worker):
    # A job for each worker, so that no scrape finds all in its own process.
    scheduler.register(Job(work, name=f"job-{worker.age}"))
    scheduler.start()
    Path(f"started-{worker.age}").touch()

def worker_exit(server, worker):
    scheduler.stop()
"""


@pytest.fixture
def scrape(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "counts").mkdir()
    places = {"HOME": tmp_path, "XDG_RUNTIME_DIR": tmp_path, "PROMETHEUS_MULTIPROC_DIR": "counts"}

    def scrape(path):
        with closing(HTTPConnection(*listener.getsockname(), timeout=WAIT)) as client:
            client.request("GET", path)
            text = client.getresponse().read().decode()
        samples = [it for family in text_string_to_metric_families(text) for it in family.samples]
        found = {(it.name.removeprefix("chainsched_"), *it.labels.values()): it for it in samples}
        assert len(found) == len(samples)
        return {key: it.value for key, it in found.items()}

    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--config=python:app", "--workers=2", f"--bind=fd://{listener.fileno()}"]
        with subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options, "app:app"],
            cwd=tmp_path,
            env=os.environ | places,
            pass_fds=[listener.fileno()],
        ) as server:
            try:
                eventually(lambda: len([*tmp_path.glob("started-*")]) == 2)
                yield scrape
            finally:
                server.terminate()


def test_any_worker_gives_the_figures_of_all(scrape, tmp_path):
    assert scrape("/own")["runs_total", "job-2", "failed"] == 0
    expected = {("healthy",): 1, ("running",): 0}
    with closing(SQLiteStore(tmp_path / "jobs.db")) as store:
        for job in ("job-1", "job-2"):
            for fails in (False, True):
                assert Scheduler(store=store).launch(job, args=[fails]).join(WAIT)
            expected |= {("runs_total", job, "failed"): 1, ("open_failures", job): 1}
            expected |= {("run_wait_seconds_count", job): 2, ("backlog", job): 0}
    eventually(lambda: scrape("/own").items() >= expected.items())
    for path in ("/own", "/fresh", "/shared"):
        found = scrape(path)
        assert found.items() >= expected.items()
        assert all(found["last_success_timestamp_seconds", job] for job in ("job-1", "job-2"))
    found = scrape("/own?name[]=chainsched_runs_total&name[]=chainsched_healthy")
    assert {key[0] for key in found} == {"runs_total", "healthy"}
