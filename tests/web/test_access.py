import socket
import subprocess
import sys
import threading
from inspect import signature

import httpx
import pytest
from watching import boom, nothing
from werkzeug.test import Client

from chainsched import Job, JobChain, Wait
from chainsched.operations import NEEDS, WEB_PORT
from chainsched.web import Dashboard, serve, sessions

ORDER = {"chain": "etl", "id": "march"}
ACTIONS = {
    **{name: {} for name in ("pause_all", "resume_all")},
    **{name: {"id": "report"} for name in ("run_now", "pause", "resume", "cancel_backfill")},
    "backfill": {"id": "report", "since": "2027-02-01", "until": "2027-02-03"},
    "reschedule": {"id": "report", "trigger": "0 4 * * *"},
    "move_next_run": {"id": "report", "to": "2027-03-01 09:00"},
    "restore_schedule": {"id": "report"},
    "dismiss": {},
    "steer_orders": {"action": "suspend", "chain": "etl"},
    **{f"{verb}_run": None for verb in ("pause", "resume", "stop")},
    "run_again": None,
    **{f"{verb}_job": {"name": "nap"} for verb in ("start", "stop", "resume")},
    "set_node": {"chain": "etl", "state": "boom", "mode": "skip"},
    "add_order": {"chain": "etl"},
    **{f"{verb}_order": ORDER for verb in ("suspend", "resume", "retry", "cancel", "update")},
    "move_order": {**ORDER, "state": "boom"},
    "signal_order": {**ORDER, "name": "ok"},
}
HERE = {"Origin": "http://localhost"}


@pytest.fixture
def busy(memory_sim):
    scheduler = memory_sim.scheduler
    etl = JobChain.of("etl", boom, Wait("ask", signal="ok"))
    scheduler.register(etl, Job(lambda context: context.sleep(99), name="nap"))
    scheduler.schedule("0 3 * * *", nothing, id="report")
    scheduler.set_node("etl", "boom", "stop")
    scheduler.orders.add("etl", id="march")
    scheduler.launch("nap")
    memory_sim.advance()
    return scheduler


@pytest.fixture
def signed_in(busy, client_of, tokens):
    client = client_of(busy, None)
    client.post("/sign-in", data={"token": tokens["token"]}, headers=HERE)
    return client


def test_every_action_is_tried_here():
    assert set(ACTIONS) == {name for name, level in NEEDS.items() if level != "info"}


@pytest.mark.parametrize("name", ACTIONS)
def test_an_action_needs_the_operators_token_and_a_post(busy, client_of, name):
    def state():
        pages = ("health", "entries", "running", "jobs", "chains", "order?chain=etl&id=march")
        return [operator.get(f"/api/{page}").json for page in pages]

    arguments = {"id": busy.executors[0].id} if ACTIONS[name] is None else ACTIONS[name]
    if name == "run_again":
        (stopped := busy.launch("nap")).stop()
        arguments = {"id": stopped.id}
    operator, url = client_of(busy), f"/api/{name}"
    before = state()
    assert client_of(busy, None).post(url, json=arguments).status_code == 401
    refusal = client_of(busy, "read_token").post(url, json=arguments)
    assert (refusal.status_code, refusal.json["error"]["kind"]) == (403, "refused")
    assert 'the role "operator", and yours is "read"' in refusal.json["error"]["message"]
    fetched = operator.get(url, query_string=arguments)
    assert (fetched.status_code, fetched.headers["Allow"]) == (405, "POST")
    assert state() == before
    assert operator.post(url, json=arguments).status_code == 200


@pytest.mark.parametrize("header", ["", "Bearer ", "Bearer wrong", "Bearer ü", "Basic eDp5"])
def test_nothing_is_shown_without_a_token(busy, client_of, header):
    for page in ("/", "/entries", "/orders", "/nowhere", "/api/", "/api/entries"):
        answer = client_of(busy, None).get(page, headers={"Authorization": header})
        assert answer.status_code == 401 and "report" not in answer.text


def test_a_dashboard_with_no_token_admits_nobody(busy):
    client = Client(Dashboard(busy))
    assert client.get("/").status_code == 403
    assert client.post("/sign-in", data={"token": ""}, headers=HERE).status_code == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "same-origin"}, 200),
        (HERE, 200),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://example.com"}, 403),
        ({"Origin": "http://localhost:81"}, 403),
        ({"Origin": "null"}, 403),
        ({}, 403),
    ],
)
def test_a_session_acts_only_from_the_dashboards_own_pages(busy, signed_in, headers, status):
    assert signed_in.post("/api/pause_all", headers=headers).status_code == status
    assert busy.health().is_paused == (status == 200)


def test_a_session_hides_its_token_and_ends_with_it(busy, client_of, tokens, monkeypatch):
    answer = client_of(busy, None).post(
        "/sign-in", data={"token": tokens["read_token"]}, headers=HERE
    )
    cookie = answer.headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=Lax" in cookie and tokens["read_token"] not in cookie

    def role(cookie, **changed):
        client = Client(Dashboard(busy, **tokens | changed), use_cookies=False)
        return client.get("/api/", headers={"Cookie": cookie.split(";")[0]}).json.get("role")

    assert role(cookie) == "read"
    assert role(cookie.replace("=", "=0", 1)) is None
    assert role(cookie, read_token="another-token-0123456789") is None
    monkeypatch.setattr(sessions, "SESSION_SECONDS", -1)
    assert role(cookie) is None


@pytest.mark.parametrize(
    ("target", "page"),
    [("/entry?id=a", "/entry?id=a"), ("//example.com", "/"), ("https://example.com/", "/")],
)
def test_a_sign_in_leads_only_to_a_page_of_the_dashboard(signed_in, tokens, target, page):
    form = {"token": tokens["token"], "target": target}
    assert signed_in.post("/sign-in", data=form, headers=HERE).location == page


def test_pages_run_only_their_own_script_and_are_not_kept(signed_in):
    headers = signed_in.get("/").headers
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize("given", [{"token": ""}, {"token": "short"}, {"read_token": "x y" * 9}])
def test_a_weak_token_is_refused(busy, given):
    with pytest.raises(ValueError, match="at least 16"):
        Dashboard(busy, **given)


def test_serving_is_on_loopback_with_a_token_and_leaves_nothing_behind(scheduler):
    with serve(scheduler, port=0) as server, httpx.Client(trust_env=False) as client:
        assert server.url.startswith("http://127.0.0.1:") and server.token not in repr(server)
        assert client.get(f"{server.url}api/health").status_code == 401
        bearer = {"Authorization": f"Bearer {server.token}"}
        assert client.get(f"{server.url}api/health", headers=bearer).json()["ok"]
    assert "chainsched-web" not in [thread.name for thread in threading.enumerate()]
    socket.create_server(("127.0.0.1", httpx.URL(server.url).port)).close()


def test_the_command_line_has_the_same_default_port():
    command = [sys.executable, "-m", "chainsched", "run", "--help"]
    assert str(WEB_PORT) in subprocess.check_output(command, text=True)
    assert signature(serve).parameters["port"].default == WEB_PORT


def test_a_missing_extra_says_what_to_install():
    script = "import sys; sys.modules['flask'] = None; import chainsched.web"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install "chainsched[web]"' in done.stderr
