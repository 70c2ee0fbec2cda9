from contextlib import ExitStack

import pytest
from installed import CHROMIUM
from playwright.sync_api import expect, sync_playwright
from werkzeug.test import Client

from chainsched import Scheduler
from chainsched.web import Dashboard, serve

TOKENS = {"token": "operator-token-0123456789", "read_token": "read-token-0123456789"}


@pytest.fixture
def tokens():
    return TOKENS


@pytest.fixture
def client_of():
    """Make a client of a scheduler's dashboard, which sends the token of that name."""

    def make(scheduler, token="token"):
        class Bearer(Client):
            def open(self, *args, headers=(), **options):
                own = {"Authorization": f"Bearer {TOKENS[token]}"} if token else {}
                return super().open(*args, headers={**own, **dict(headers)}, **options)

        return Bearer(Dashboard(scheduler, **TOKENS))

    return make


@pytest.fixture
def scheduler():
    with Scheduler(timezone="Europe/Berlin") as scheduler:
        yield scheduler


# Not for the session: Playwright keeps an event loop running on this thread.
@pytest.fixture(scope="module")
def browser():
    path = CHROMIUM.path()
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def tab(browser):
    """A tab in which no script may fail, and nothing may breach the content security policy."""
    troubles = []
    with browser.new_context() as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: troubles.append(error))
        tab.on("console", lambda line: "Security Policy" in line.text and troubles.append(line))
        yield tab
    assert not troubles


@pytest.fixture
def visit(tab, scheduler):
    """Open a page of the served dashboard, by way of its sign-in."""
    with ExitStack() as stack:

        def visit(page="", token="token"):
            server = stack.enter_context(serve(scheduler, port=0, **TOKENS))
            tab.goto(server.url + page)
            tab.get_by_label("Token").fill(TOKENS[token])
            with tab.expect_navigation():
                tab.keyboard.press("Enter")
            return server.url

        yield visit
