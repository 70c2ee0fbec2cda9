"""The dashboard as a WSGI application, and its mounts in other frameworks."""

from collections.abc import Awaitable, Callable, Iterable
from importlib import import_module
from inspect import isawaitable
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

import flask
from a2wsgi import WSGIMiddleware
from werkzeug import Response
from werkzeug.test import EnvironBuilder

from chainsched import Scheduler
from chainsched.web.access import HOST_USER, Given, Verdict, tokens_of, user_of
from chainsched.web.app import MAX_BODY, build_app

Access = Callable[[Any], Verdict]
"""Given the host's own kind of request, returns its role or its (role, name), if it has one."""
AsyncAccess = Callable[[Any], Verdict | Awaitable[Verdict]]


class Dashboard:
    """Admits whoever has `token` (to act) or `read_token`, or passes the check of a mount.

    Either may be a mapping from names to tokens. The audit trail then has the name.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        *,
        token: Given = None,
        read_token: Given = None,
        title: str = "chainsched",
    ) -> None:
        self._tokens = tokens_of(token, read_token)
        self._app = build_app(scheduler, self._tokens, title)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        return self._app(environ, start_response)

    def for_flask(self, access: Access | None = None) -> flask.Blueprint:
        """Return a blueprint, for `app.register_blueprint(..., url_prefix="/jobs")`."""
        check, blueprint = self._check(access), flask.Blueprint("chainsched", __name__)

        @blueprint.route("/", methods=["GET", "POST"])
        @blueprint.route("/<path:page>", methods=["GET", "POST"])
        def view(page: str = "") -> Response:
            request = flask.request
            request.max_content_length = MAX_BODY
            body = request.get_data()
            query, verdict = request.query_string.decode("latin-1"), check(request)
            url = f"{request.scheme}://{request.host}{request.script_root}{request.path}"
            return self._forward(request, url, page, query, body, verdict)

        return blueprint

    def for_django(self, access: Access | None = None) -> list[Any]:
        """Return URL patterns, for `path("jobs/", include(...))`."""
        check, http, urls = self._check(access), *map(import_module, ("django.http", "django.urls"))

        def view(request: Any, page: str) -> Any:
            url = f"{request.scheme}://{request.get_host()}{request.path}"
            query = request.META.get("QUERY_STRING", "")
            answer = self._forward(request, url, page, query, request.body, check(request))
            return http.HttpResponse(answer.data, status=answer.status_code, headers=answer.headers)

        # The dashboard has its own guard against cross-site requests, and its own sign-in.
        vars(view).update(csrf_exempt=True, login_required=False)
        return [urls.re_path(r"^(?P<page>.*)$", view, name="chainsched")]

    def for_asgi(self, access: AsyncAccess | None = None) -> Callable[..., Awaitable[None]]:
        """Return an application for `app.mount("/jobs", ...)`. The check may be a coroutine."""
        check = self._check(access)

        def with_user(environ: Any, start_response: Any) -> Iterable[bytes]:
            return self({**environ, HOST_USER: environ["asgi.scope"][HOST_USER]}, start_response)

        bridge = WSGIMiddleware(with_user)

        async def app(scope: Any, receive: Any, send: Any) -> None:
            verdict = None
            if access and scope["type"] == "http":
                verdict = check(import_module("starlette.requests").Request(scope))
            scope[HOST_USER] = user_of(await verdict if isawaitable(verdict) else verdict)
            await bridge(scope, receive, send)

        return app

    def _check(self, access: AsyncAccess | None) -> AsyncAccess:
        if access is None and not self._tokens:
            raise ValueError("nobody could get in: pass access=, or give the Dashboard a token")
        return access or (lambda request: None)

    def _forward(
        self, request: Any, url: str, page: str, query: str, body: bytes, verdict: object
    ) -> Response:
        """Make the host's request again, to an application whose root is the mount point."""
        environ = EnvironBuilder(
            base_url=url.removesuffix(page),
            query_string=query,
            method=request.method,
            headers=list(request.headers.items()),
            data=body,
            environ_overrides={
                "PATH_INFO": f"/{page}".encode().decode("latin-1"),
                HOST_USER: user_of(verdict),
            },
        ).get_environ()
        return Response.from_app(self, environ, buffered=True)
