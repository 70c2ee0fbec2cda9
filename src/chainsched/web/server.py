"""Serving the dashboard by itself."""

import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from attrs import field, frozen
from waitress import wasyncore
from waitress.server import create_server

from chainsched import Scheduler
from chainsched.operations import WEB_PORT
from chainsched.web.app import MAX_BODY
from chainsched.web.dashboard import Dashboard


@frozen
class Server:
    url: str
    token: str | None = field(repr=False)
    sign_in_url: str = field(repr=False)
    """The address to show the user: with the token if that was made up, and else just `url`."""


@contextmanager
def serve(
    scheduler: Scheduler,
    *,
    host: str = "127.0.0.1",
    port: int = WEB_PORT,
    token: str | None = None,
    read_token: str | None = None,
    title: str = "chainsched",
) -> Iterator[Server]:
    """Serve in the background during a `with` block. With no token at all, one is made up."""
    made_up = secrets.token_urlsafe(24) if token is None and read_token is None else None
    dashboard = Dashboard(scheduler, token=made_up or token, read_token=read_token, title=title)
    is_v6 = ":" in host
    family = socket.AF_INET6 if is_v6 else socket.AF_INET
    with socket.create_server((host, port), family=family) as listener:
        shown = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        url = f"http://{f'[{shown}]' if is_v6 else shown}:{listener.getsockname()[1]}/"
        with _serving(dashboard, listener):
            # A browser sends no fragment, so the token reaches no access log.
            yield Server(url, made_up or token, f"{url}#token={made_up}" if made_up else url)


@contextmanager
def _serving(dashboard: Dashboard, listener: socket.socket) -> Iterator[None]:
    channels: dict[int, Any] = {}
    server: Any = create_server(
        dashboard,
        channels,
        sockets=[listener],
        threads=8,  # a browser asks for six files at once, and waitress warns of any queue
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
