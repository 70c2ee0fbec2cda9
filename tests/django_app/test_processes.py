"""The example, `runscheduler` and the `chainsched` command, as real processes."""

import socket

import httpx
import psycopg
from platforms import ask_to_end
from postgres_server import free_port
from watching import eventually

SHELL = ("shell", "--verbosity=0", "-c")


def wait_for(process, words):
    seen = []
    assert any(seen.append(line) or words in line for line in process.stdout), "".join(seen)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_the_example_commits_together_and_reports_on_another_process(site, postgres):
    site.use_postgres(postgres)
    site.manage("migrate")
    site.start("manage.py", "runserver", "--noreload", f"127.0.0.1:{(port := free_port())}")
    worker = site.start("manage.py", "runscheduler", "--noreload")
    eventually(lambda: is_listening(port))
    with (
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as web,
        psycopg.connect(site.env["DATABASE_URL"], autocommit=True) as database,
    ):
        web.post("/invoices/dropped?dry_run").raise_for_status()
        later = web.post("/invoices/later").json()["id"]
        web.post("/invoices/now?days=0")
        rows = "SELECT customer, is_reminded FROM shop_invoice ORDER BY id"
        eventually(lambda: database.execute(rows).fetchall() == [("later", False), ("now", True)])
        listed = site.run("-m", "chainsched", "entries", "list", "shop.jobs:scheduler")
        assert f"remind-{later}" in listed and f"remind-{later - 1}" not in listed

        with database.transaction():
            database.execute("LOCK shop_invoice")  # which holds the export half-way
            url = f"/exports/{web.post('/exports').json()['id']}"
            half_way = {"status": "running", "progress": 0.5, "result": None}
            eventually(lambda: web.get(url).json() == half_way)
        assert eventually(lambda: web.get(url).json()["result"]) == ["later", "now"]
        assert web.get("/exports/17").status_code == 404
    worker.terminate()
    wait_for(worker, "Stopped.")
    assert worker.wait() == 0


def test_the_examples_scheduling_code_is_short(site):
    jobs, views = ((site.folder / "shop" / it).read_text() for it in ("jobs.py", "views.py"))
    lines = (jobs + views.partition("urlpatterns")[0]).splitlines()
    assert len([it for it in lines if it and not it.startswith(("from ", "import "))]) < 30


def test_a_worker_runs_only_its_queue_and_another_process_gets_the_result(site):
    site.add_probes()
    site.manage("migrate")
    assert 'did you mean "mail"?' in site.manage("runscheduler", "--queue=mial", code=1)
    site.start("manage.py", "runscheduler", "--noreload", "--queue=mail")
    program = """
import time
from probe.tasks import divide
other, mail = divide.enqueue(1, 1), divide.using(queue_name="mail").enqueue(6, 3)
while not mail.is_finished:
    time.sleep(0.01)
    mail.refresh()
print(mail.return_value, divide.get_result(other.id).status)
"""
    assert site.manage(*SHELL, program) == "2.0 READY\n"


def test_in_development_the_scheduler_follows_the_code(site):
    jobs = site.folder / "shop" / "jobs.py"
    code, worker = jobs.read_text(), site.start("manage.py", "runscheduler")
    wait_for(worker, "Running the scheduler")
    jobs.write_text("not python at all")
    wait_for(worker, "waiting for a change")
    jobs.write_text(f'{code}\nscheduler.schedule("@reboot", lambda: print("new code"), id="it")')
    wait_for(worker, "new code")
    ask_to_end(worker)
    wait_for(worker, "Stopped.")
    assert worker.wait() == 0


def test_commands_load_a_django_project_and_touch_no_database(site):
    with (site.folder / "shop" / "jobs.py").open("a") as file:
        file.write('scheduler.schedule("0 3 * * *", export, id="nightly")')
    assert "nightly" in site.run("-m", "chainsched", "plan", "chainsched.django:scheduler")
    site.manage("check")
    assert list(site.folder.glob("*.db*")) == []
    del site.env["DJANGO_SETTINGS_MODULE"]
    problem = site.run("-m", "chainsched", "check", "shop.jobs:scheduler", code=1)
    assert "set DJANGO_SETTINGS_MODULE as its manage.py does" in problem
