import pytest
from playwright.sync_api import expect
from postgres_server import PostgresServer
from watching import eventually, nothing
from werkzeug.test import Client

from chainsched import JobChain, PostgresStore, Scheduler
from chainsched.web import Dashboard, serve

NIGHT, DEPLOY = "night-token-0123456789", "deploy-token-0123456789"
NAMED = {"night-shift": NIGHT, "deploy": DEPLOY}
HERE = {"Origin": "http://localhost"}


def process(scheduler):
    return Client(Dashboard(scheduler, token=NAMED), use_cookies=False)


def sign_in(client, headers=HERE):
    """Return the headers that the browser sends from then on."""
    answer = client.post("/sign-in", data={"token": NIGHT}, headers=headers)
    return {**HERE, "Cookie": answer.headers["Set-Cookie"].partition(";")[0]}


def status(client, browser):
    return client.get("/api/", headers=browser).status_code


def test_an_action_is_recorded_with_its_tokens_name(scheduler, client_of):
    def last():
        [record] = scheduler.audit.list(limit=1)
        return record.who, record.via

    client = process(scheduler)
    client.post("/api/pause_all", headers=sign_in(client))
    assert last() == ("night-shift", "dashboard")
    client.post("/api/resume_all", headers={"Authorization": f"Bearer {DEPLOY}"})
    assert last() == ("deploy", "api")
    client_of(scheduler).post("/api/pause_all")
    assert last() == ("the operator token", "api")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"token": {"a": NIGHT, "b": NIGHT}}, "a and b"),
        ({"token": NAMED, "read_token": DEPLOY}, "deploy and the read token"),
        ({"token": {"deploy": "short"}}, "deploy: a token needs"),
        ({"token": {"deploy": None}}, "deploy: a token needs"),
        ({"read_token": {" ": NIGHT}}, "a token's name"),
    ],
)
def test_a_bad_token_is_refused_by_its_name(given, words):
    with pytest.raises(ValueError, match=words):
        Dashboard(Scheduler(), **given)


def test_signing_out_ends_that_session_alone_in_every_process(open_store):
    here, there = (process(Scheduler(store=open_store())) for _ in range(2))
    leaves, stays = sign_in(here), sign_in(here)
    assert status(there, leaves) == 200
    here.post("/sign-out", headers=leaves)
    for client in (here, there, process(Scheduler(store=open_store()))):
        assert (status(client, leaves), status(client, stays)) == (401, 200)


def test_a_restart_in_memory_revives_no_session():
    browser = sign_in(client := process(Scheduler()))
    client.post("/sign-out", headers=browser)
    assert status(client, browser) == status(process(Scheduler()), browser) == 401


def test_signing_in_again_ends_the_session_before(scheduler):
    first = sign_in(client := process(scheduler))
    second = sign_in(client, first)
    assert (status(client, first), status(client, second)) == (401, 200)


def test_an_outage_admits_no_session_and_forgets_no_sign_out():
    with PostgresServer(durable=False) as server:
        stores = [PostgresStore(dsn) for dsn in [server.new_dsn()] * 2]
        here, there = (process(Scheduler(store=store)) for store in stores)
        leaves, stays = sign_in(here), sign_in(here)
        server.stop()
        assert status(here, stays) == 503
        assert status(here, {"Authorization": f"Bearer {DEPLOY}"}) == 200
        refusal = here.post("/sign-in", data={"token": NIGHT}, headers=HERE)
        assert refusal.status_code == 503 and "Set-Cookie" not in refusal.headers
        warning = here.post("/sign-out", headers=leaves)
        assert "a copy of your cookie" in warning.text and "=ended" in warning.headers["Set-Cookie"]
        assert status(here, leaves) == 401
        server.start()
        eventually(lambda: status(here, stays) == 200)
        assert (status(there, leaves), status(there, stays)) == (401, 200)
        for store in stores:
            store.close()


def test_a_number_in_a_body_is_never_rounded(scheduler, client_of):
    def add(number):
        body = f'{{"chain": "etl", "id": "a", "payload": [{number}]}}'
        return client.post("/api/add_order", data=body, content_type="application/json").json

    scheduler.register(JobChain.of("etl", nothing))
    client = client_of(scheduler)
    assert "the number 12345678901234567.89 " in add("12345678901234567.89")["error"]["message"]
    assert add("1.50")["is_new"]


def test_a_link_signs_in_a_tab_that_is_open(scheduler, tab, tokens):
    with serve(scheduler, port=0, **tokens) as server:
        tab.goto(page := f"{server.url}entries?search=x")
        for token, shown in [
            (tokens["read_token"], tab.get_by_text("Read-only")),
            (tokens["token"], tab.locator(".session:not(:has(.tag))")),
            ("wrong", tab.get_by_text("That is not the token")),
        ]:
            assert tab.url == page
            tab.evaluate("token => { location.hash = `token=${token}` }", token)
            expect(shown).to_be_visible()
            tab.wait_for_load_state()


def test_an_ended_session_says_so_and_leads_back(scheduler, tab, visit, tokens):
    scheduler.schedule("0 0 1 1 *", nothing, id="report")
    url = visit("entry?id=report")
    tab.get_by_role("button", name="Live").click()
    expect(tab.get_by_role("button", name="Frozen")).to_be_visible()
    tab.evaluate("fetch('sign-out', { method: 'POST' })")  # as another tab would
    tab.get_by_role("button", name="Pause", exact=True).click()
    expect(tab.get_by_text("Your session has ended, so nothing was done")).to_be_visible()
    tab.get_by_role("button", name="Frozen").click()
    expect(tab.get_by_text("Your session has ended. Enter your token")).to_be_visible()
    tab.get_by_label("Token").fill(tokens["token"])
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("heading", name="report")).to_be_visible()
    assert tab.url == f"{url}entry?id=report" and not scheduler.entries[0].paused
