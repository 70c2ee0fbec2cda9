import html
import re
from types import ModuleType

import django
import flask
import httpx
import pytest
from a2wsgi import ASGIMiddleware
from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from django.test import override_settings
from django.urls import include, path
from fastapi import FastAPI
from watching import nothing

from chainsched.web import Dashboard

PREFIX = "/admin/jobs"
BASE = "http://testserver"


def role_in(request):
    return request.headers.get("X-Role")


def wsgi_client(app):
    return httpx.Client(
        transport=httpx.WSGITransport(app, raise_app_exceptions=False), base_url=BASE
    )


def in_flask(dashboard, access, request):
    app = flask.Flask("host")
    app.register_blueprint(dashboard.for_flask(access), url_prefix=PREFIX)
    return wsgi_client(app)


def in_django(dashboard, access, request):
    if not settings.configured:
        settings.configure(LOGGING_CONFIG=None)
        django.setup()
    urls = ModuleType("urls")
    urls.urlpatterns = [path("admin/jobs/", include(dashboard.for_django(access)))]
    csrf = ["django.middleware.csrf.CsrfViewMiddleware"]
    override = override_settings(ROOT_URLCONF=urls, ALLOWED_HOSTS=["testserver"], MIDDLEWARE=csrf)
    override.enable()
    request.addfinalizer(override.disable)
    return wsgi_client(WSGIHandler())


def in_fastapi(dashboard, access, request):
    async def later(request):
        return access(request)

    app = FastAPI()
    app.mount(PREFIX, dashboard.for_asgi(access and later))
    return wsgi_client(ASGIMiddleware(app))


@pytest.fixture(params=[in_flask, in_django, in_fastapi])
def mount(request, memory_sim):
    memory_sim.scheduler.schedule("0 3 * * *", nothing, id="größe/ü?")
    return lambda access=None, **tokens: request.param(
        Dashboard(memory_sim.scheduler, **tokens), access, request
    )


def test_every_link_stays_under_the_prefix_and_works(mount):
    client = mount(role_in)
    client.headers["X-Role"] = "read"
    page = client.get(f"{PREFIX}/entries?search=größe").text
    links = set(map(html.unescape, re.findall(r'(?:href|src|data-api)="([^"#]+)"', page)))
    assert any("entry?id=" in link for link in links)
    for link in links:
        assert link.startswith(f"{PREFIX}/") and client.get(link).status_code == 200, link


def test_the_hosts_own_check_sets_the_level(mount, memory_sim):
    client = mount(role_in)

    def pause(**headers):
        body = {"id": "größe/ü?"}
        return client.post(f"{PREFIX}/api/pause", json=body, headers=headers).status_code

    assert client.get(f"{PREFIX}/").status_code == 403
    assert pause() == pause(**{"X-Role": "read"}) == 403
    assert pause(**{"X-Role": "operator", "Origin": "http://example.com"}) == 403
    assert not memory_sim.scheduler.entries[0].paused
    assert pause(**{"X-Role": "operator", "Origin": BASE}) == 200
    assert memory_sim.scheduler.entries[0].paused


@pytest.mark.parametrize(
    ("verdict", "who"),
    [
        (("operator", "night-shift"), "night-shift"),
        (("operator", "night\nshift"), "night shift"),
        ("operator", "a user of the application"),
        ((None, "night-shift"), None),
    ],
)
def test_the_hosts_check_may_name_its_user(mount, memory_sim, verdict, who):
    mount(lambda request: verdict).post(f"{PREFIX}/api/pause_all", json={})
    assert [it.who for it in memory_sim.scheduler.audit.list()] == ([who] if who else [])


def test_a_token_signs_in_under_the_prefix(mount, tokens):
    client = mount(**tokens)
    assert client.get(f"{PREFIX}/runs").status_code == 401
    form = {"token": tokens["token"], "target": "/runs?"}
    answer = client.post(f"{PREFIX}/sign-in", data=form, headers={"Origin": BASE})
    assert answer.headers["Location"] == f"{PREFIX}/runs"
    assert f"Path={PREFIX};" in answer.headers["Set-Cookie"]
    assert client.get(f"{PREFIX}/runs").status_code == 200


def test_a_check_that_says_only_true_admits_nobody(mount):
    assert mount(lambda request: True).get(f"{PREFIX}/").status_code == 500


def test_a_mount_with_no_way_in_is_refused(mount):
    with pytest.raises(ValueError, match="pass access="):
        mount()
