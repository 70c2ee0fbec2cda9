"""The Flask application: what every request passes through, before and after its view."""

from collections.abc import Mapping

from flask import Flask, abort, g, jsonify, redirect, request, url_for
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from chainsched import Scheduler, StoreError
from chainsched.operations import OperationError, Operations
from chainsched.web import formats, order_pages, pages, run_pages, templating, views  # noqa: F401
from chainsched.web.access import HOST_USER, LEVELS, User, bearer_of, find_token, is_same_origin
from chainsched.web.api import api
from chainsched.web.charts import charts_of
from chainsched.web.diagram import diagram_of
from chainsched.web.sessions import ENDED, Sessions, has_cookie, set_cookie

MAX_BODY = 2_000_000
OPEN = ("static", "sign_in", "sign_out")
KINDS = {401: "unauthorized", 403: "refused", 404: "not_found", 500: "internal"}
# The store's own message is not for someone who may have no access.
NO_STORE = "The store does not answer, so your session cannot be checked. Try again in a moment."
UNRECORDED = (
    "This browser is signed out, but the store does not answer. "
    "Until it has recorded that, other processes would accept a copy of your cookie."
)
# Flask would ask the system, and Windows' registry often calls a script plain text.
STATIC_TYPES = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def build_app(scheduler: Scheduler, tokens: Mapping[str, User], title: str) -> Flask:
    app, sessions = Flask(__name__), Sessions(scheduler, tokens)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.jinja_options = templating.OPTIONS
    app.jinja_env.filters.update(formats.FILTERS)
    app.jinja_env.globals.update(site=title, diagram_of=diagram_of, has_tokens=bool(tokens))
    app.jinja_env.globals.update(charts_of=charts_of, load_spans=views.LOAD_SPANS)
    app.register_blueprint(views.pages)  # to which the modules of pages have added their routes
    app.register_blueprint(api)
    app.register_error_handler(
        OperationError, lambda it: _failure(it.http_status, it.kind, str(it))
    )
    app.register_error_handler(StoreError, lambda it: _failure(503, "unavailable", NO_STORE))
    app.register_error_handler(HTTPException, _http_failure)

    @app.before_request
    def admit() -> Response | None:
        g.now = scheduler.now()
        bearer, g.session = bearer_of(tokens, request), sessions.claimed_by(request)
        g.has_session = g.session is not None
        if request.endpoint not in OPEN:
            user = bearer or request.environ.get(HOST_USER)
            if user is None and g.session and sessions.is_open(g.session):
                user = g.session.user
            if user is None:
                return _turn_away(has_tokens=bool(tokens))
            g.role, via = user.role, "api" if bearer else "dashboard"
            g.operations = Operations(scheduler, LEVELS[user.role], who=user.name, via=via)
        if request.method == "POST" and not (bearer or is_same_origin(request)):
            abort(403, "This request did not come from the dashboard's own pages.")
        return None

    @app.route("/sign-in", methods=["GET", "POST"])
    def sign_in() -> Response:
        target = request.form.get("target", "/")
        response = redirect(_own_page(app, target), 303)
        if request.method != "POST":  # the address stays in the browser after a wrong token
            return response
        if (token := find_token(tokens, request.form.get("token", ""))) is None:
            return _sign_in_page(401, target, "That is not the token.")
        try:
            set_cookie(request, response, sessions.open(token))
        except StoreError:
            return _sign_in_page(503, target, "The store does not answer. Try again in a moment.")
        if g.session:  # no sign-out could reach the cookie that this one replaces
            sessions.close(g.session)
        return response

    @app.post("/sign-out")
    def sign_out() -> Response:
        if g.session is None or sessions.close(g.session):
            response = redirect(url_for("pages.overview"), 303)
        else:
            response = _sign_in_page(503, "/", UNRECORDED)
        set_cookie(request, response, ENDED)
        return response

    @app.after_request
    def harden(response: Response) -> Response:
        response.headers.update(HEADERS)
        if request.endpoint == "static" and response.status_code < 400:
            response.mimetype = STATIC_TYPES.get(request.path.rpartition(".")[2], "text/plain")
        response.headers.setdefault("Cache-Control", "no-store")
        if response.status_code == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    return app


def _turn_away(*, has_tokens: bool) -> Response:
    if not has_tokens:
        abort(
            403,
            "The application has not granted you access to this dashboard. "
            "If your session there has ended, sign in there again and reload this page.",
        )
    if not _wants_json():
        return _sign_in_page(401, request.full_path, has_ended=has_cookie(request))
    if has_cookie(request):
        words = "Your session has ended, so nothing was done. Reload the page to sign in again."
    else:
        words = 'Sign in, or send the header "Authorization: Bearer TOKEN".'
    return _failure(401, KINDS[401], words)


def _sign_in_page(status: int, target: str, problem: str = "", has_ended: bool = False) -> Response:
    return views.render("sign_in.html", status, target=target, problem=problem, has_ended=has_ended)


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
        return views.render("error.html", status, kind=kind, message=message)
    response = jsonify(error={"kind": kind, "message": message})
    response.status_code = status
    return response
