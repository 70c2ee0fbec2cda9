"""Serving the dashboard by itself."""

import re
import secrets
import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from attrs import field, frozen
from waitress import wasyncore
from waitress.server import create_server
from werkzeug.exceptions import BadRequest

from chainsched import Scheduler
from chainsched.operations import WEB_PORT
from chainsched.web.access import Given
from chainsched.web.app import MAX_BODY
from chainsched.web.dashboard import Dashboard

_PREFIX = re.compile(r"(/[\w~-][\w.~-]*)*", re.ASCII)


@frozen
class Server:
    """Where `serve` is listening, and how to sign in there."""

    url: str
    token: str | None = field(repr=False)
    """The operator's token, unless it was given with a name."""
    sign_in_url: str = field(repr=False)
    """The address to show the user: with the token if that was made up, and else just `url`."""


@contextmanager
def serve(
    scheduler: Scheduler,
    *,
    host: str = "127.0.0.1",
    port: int = WEB_PORT,
    token: Given = None,
    read_token: Given = None,
    title: str = "chainsched",
) -> Iterator[Server]:
    """Serve in the background during a `with` block. With no token at all, one is made up."""
    is_given = token not in (None, {}) or read_token not in (None, {})
    token = token if is_given else secrets.token_urlsafe(24)
    dashboard = Dashboard(scheduler, token=token, read_token=read_token, title=title)
    is_v6 = ":" in host
    family = socket.AF_INET6 if is_v6 else socket.AF_INET
    with socket.create_server((host, port), family=family) as listener:
        shown = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        url = f"http://{f'[{shown}]' if is_v6 else shown}:{listener.getsockname()[1]}/"
        with _serving(dashboard, listener):
            # A browser sends no fragment, so the token reaches no access log.
            link = url if is_given else f"{url}#token={token}"
            yield Server(url, token if isinstance(token, str) else None, link)


def _behind_proxy(
    dashboard: Dashboard, environ: WSGIEnvironment, start_response: StartResponse
) -> Iterable[bytes]:
    """Take a proxy's word for the scheme and prefix. They grant nothing, so anyone's will do."""
    prefix = environ.get("HTTP_X_FORWARDED_PREFIX", "").removesuffix("/")
    if not _PREFIX.fullmatch(prefix):
        refusal = BadRequest("X-Forwarded-Prefix must be a plain path, such as /jobs.")
        return refusal(environ, start_response)
    environ["SCRIPT_NAME"] = prefix
    if environ.get("HTTP_X_FORWARDED_PROTO") == "https":
        environ["wsgi.url_scheme"] = "https"
    return dashboard(environ, start_response)


@contextmanager
def _serving(dashboard: Dashboard, listener: socket.socket) -> Iterator[None]:
    channels: dict[int, Any] = {}
    server: Any = create_server(
        partial(_behind_proxy, dashboard),
        channels,
        sockets=[listener],
        threads=8,  # a browser asks for six files at once, and waitress warns of any queue
        clear_untrusted_proxy_headers=False,
        max_request_body_size=MAX_BODY,
        asyncore_use_poll=True,  # select() fails in an application that has many files open
    )
    thread = threading.Thread(target=server.run, name="chainsched-web", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.task_dispatcher.shutdown()
        pulled = threading.Event()

        def close() -> None:
            pulled.wait()  # an earlier pull may get here first, and ours still needs its pipe
            wasyncore.close_all(channels)

        # On the server's own thread, whose loop ends with its last channel.
        server.trigger.pull_trigger(close)
        pulled.set()
        thread.join()
