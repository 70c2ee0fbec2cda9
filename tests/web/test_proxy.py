"""The manual's nginx lines, with TLS and a prefix, in front of each way to serve the dashboard."""

import re
import socket
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from urllib.parse import urlsplit

import django
import flask
import httpx
import pytest
import trustme
import uvicorn
from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from django.test import override_settings
from django.urls import include, path
from fastapi import FastAPI
from installed import NGINX
from playwright.sync_api import expect
from postgres_server import free_port
from watching import eventually, nothing
from werkzeug.middleware.proxy_fix import ProxyFix
from werkzeug.serving import make_server

from chainsched import JobChain
from chainsched.web import Dashboard, serve

MANUAL = (Path(__file__).parents[2] / "docs" / "access.md").read_text()
TOKENS = {"night-shift": "night-token-0123456789"}
CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path tmp; proxy_temp_path tmp;
    fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate site.pem; ssl_certificate_key site.pem;
        {location}
    }}
}}
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def nginx(folder, upstream):
    program = NGINX.path()
    location = re.search(r"```nginx\n(.*?)```", MANUAL, re.S)[1].replace("8470", str(upstream))
    config, port = folder / "nginx.conf", free_port()
    config.write_text(CONFIG.format(port=port, location=location))
    certificate = trustme.CA().issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(folder / "site.pem")
    with subprocess.Popen([program, "-p", folder, "-c", config, "-e", "stderr"]) as process:
        try:
            eventually(lambda: is_listening(port))
            yield f"https://127.0.0.1:{port}"
        finally:
            process.terminate()


@contextmanager
def running(run, stop):
    (thread := threading.Thread(target=run)).start()
    try:
        yield
    finally:
        stop()
        thread.join()


@contextmanager
def wsgi_server(app):
    server = make_server("127.0.0.1", 0, app, threaded=True)
    with running(lambda: server.serve_forever(0.01), server.shutdown):
        yield server.port, "/ops/jobs"


@contextmanager
def by_itself(scheduler):
    with serve(scheduler, port=0, token=TOKENS) as server:
        yield urlsplit(server.url).port, "/ops"


def in_flask(scheduler):
    app = flask.Flask("host")
    app.register_blueprint(Dashboard(scheduler, token=TOKENS).for_flask(), url_prefix="/jobs")
    return wsgi_server(ProxyFix(app, x_prefix=1))


@contextmanager
def in_django(scheduler):
    if not settings.configured:
        settings.configure(LOGGING_CONFIG=None)
        django.setup()
    urls = ModuleType("urls")
    urls.urlpatterns = [path("jobs/", include(Dashboard(scheduler, token=TOKENS).for_django()))]
    with (
        override_settings(
            ROOT_URLCONF=urls,
            ALLOWED_HOSTS=["127.0.0.1"],
            MIDDLEWARE=["django.middleware.common.CommonMiddleware"],
            FORCE_SCRIPT_NAME="/ops",
            SECURE_PROXY_SSL_HEADER=("HTTP_X_FORWARDED_PROTO", "https"),
        ),
        wsgi_server(WSGIHandler()) as place,
    ):
        yield place


@contextmanager
def in_fastapi(scheduler):
    app = FastAPI()
    app.mount("/jobs", Dashboard(scheduler, token=TOKENS).for_asgi())
    server = uvicorn.Server(uvicorn.Config(app, root_path="/ops", log_config=None, ws="none"))
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        running(lambda: server.run([listener]), lambda: setattr(server, "should_exit", True)),
    ):
        yield listener.getsockname()[1], "/ops/jobs"


@pytest.mark.parametrize("host", [by_itself, in_flask, in_django, in_fastapi])
def test_an_operator_works_through_nginx(scheduler, browser, tmp_path, host):
    scheduler.register(JobChain.of("größe/ü", nothing))
    with (
        host(scheduler) as (upstream, prefix),
        nginx(tmp_path, upstream) as site,
        browser.new_context(ignore_https_errors=True) as context,
    ):
        root, tab, answers = f"{site}{prefix}/", context.new_page(), []
        tab.goto(site + prefix)
        assert tab.url == root
        tab.on("response", lambda answer: answers.append((answer.url, answer.status)))
        tab.goto(f"{root}chains#token={TOKENS['night-shift']}", wait_until="commit")
        tab.get_by_role("link", name="größe/ü", exact=True).click()
        tab.wait_for_url(f"{root}chain?**")
        expect(tab.locator("[part=frame]")).to_be_visible()
        links = tab.locator("[href]").evaluate_all("all => all.map((it) => it.href)")
        assert all(link.startswith(root) for link in links)
        [cookie] = context.cookies()
        flags = [cookie[flag] for flag in ("path", "secure", "httpOnly", "sameSite")]
        assert flags == [prefix, True, True, "Lax"]

        tab.get_by_label("Id", exact=True).fill("march")
        tab.get_by_role("button", name="Add order").click()
        tab.wait_for_url(f"{root}order?**")
        assert scheduler.audit.list(limit=1)[0].who == "night-shift"
        assert context.request.get(f"{root}api").url == f"{root}api/"

        tab.get_by_role("button", name="Sign out").click()
        expect(tab.get_by_role("heading", name="Sign in")).to_be_visible()
        assert tab.url == root
        assert all(url.startswith(root) and (code < 400 or code == 401) for url, code in answers)
        context.add_cookies([cookie])
        assert context.request.get(f"{root}api/").status == 401


@pytest.mark.parametrize("prefix", ["ops", "//ops", "/a/../b", "/a;b"])
def test_a_prefix_that_is_no_plain_path_is_refused(scheduler, prefix):
    with serve(scheduler, port=0) as server:
        answer = httpx.get(server.url, headers={"X-Forwarded-Prefix": prefix}, trust_env=False)
    assert answer.status_code == 400 and "such as /jobs" in answer.text
