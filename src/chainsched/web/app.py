"""The Flask application: what every request passes through, before and after its view."""

from flask import Flask, abort, g, jsonify, redirect, request, url_for
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from chainsched import Scheduler
from chainsched.operations import OperationError, Operations
from chainsched.web import formats, templating
from chainsched.web.access import HOST_ROLE, LEVELS, Tokens, is_same_origin
from chainsched.web.api import api
from chainsched.web.diagram import diagram_of
from chainsched.web.pages import pages, render

MAX_BODY = 2_000_000
OPEN = ("static", "sign_in", "sign_out")
KINDS = {401: "unauthorized", 403: "refused", 404: "not_found", 500: "internal"}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def build_app(scheduler: Scheduler, tokens: Tokens, title: str) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.jinja_options = templating.OPTIONS
    app.jinja_env.filters.update(formats.FILTERS)
    app.jinja_env.globals.update(site=title, diagram_of=diagram_of, has_tokens=bool(tokens))
    app.register_blueprint(pages)
    app.register_blueprint(api)
    app.register_error_handler(
        OperationError, lambda it: _failure(it.http_status, it.kind, str(it))
    )
    app.register_error_handler(HTTPException, _http_failure)

    @app.before_request
    def admit() -> Response | None:
        bearer = tokens.role_of_bearer(request)
        g.has_session = (session := tokens.role_of_session(request)) is not None
        g.role = bearer or request.environ.get(HOST_ROLE) or session
        g.now = scheduler.now()
        g.operations = Operations(scheduler, LEVELS.get(g.role, "none"))
        if g.role is None and request.endpoint not in OPEN:
            if not tokens:
                abort(403, "The application has not granted you access to this dashboard.")
            if _wants_json():
                abort(401, 'Sign in, or send the header "Authorization: Bearer TOKEN".')
            return render("sign_in.html", 401, is_wrong=False, target=request.full_path)
        if request.method == "POST" and not (bearer or is_same_origin(request)):
            abort(403, "This request did not come from the dashboard's own pages.")
        return None

    @app.post("/sign-in")
    def sign_in() -> Response:
        target = request.form.get("target", "/")
        if (role := tokens.role_of(request.form.get("token", ""))) is None:
            return render("sign_in.html", 401, is_wrong=True, target=target)
        response = redirect(_own_page(app, target), 303)
        tokens.set_session(request, response, role)
        return response

    @app.post("/sign-out")
    def sign_out() -> Response:
        response = redirect(url_for("pages.overview"), 303)
        tokens.set_session(request, response, None)
        return response

    @app.after_request
    def harden(response: Response) -> Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        if response.status_code == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    return app


def _own_page(app: Flask, target: str) -> str:
    """After a sign-in, go on to the page that was asked for, but never to another site."""
    own = {rule.rule for rule in app.url_map.iter_rules() if rule.endpoint.startswith("pages.")}
    is_own = target.partition("?")[0] in own and target.isprintable()
    return request.script_root + (target.removesuffix("?") if is_own else "/")


def _wants_json() -> bool:
    return request.path.startswith("/api/")


def _http_failure(error: HTTPException) -> Response:
    status = error.code or 500
    response = _failure(status, KINDS.get(status, "bad_input"), error.description or error.name)
    response.allow.update(getattr(error, "valid_methods", None) or ())
    return response


def _failure(status: int, kind: str, message: str) -> Response:
    if not _wants_json():
        return render("error.html", status, kind=kind, message=message)
    response = jsonify(error={"kind": kind, "message": message})
    response.status_code = status
    return response
