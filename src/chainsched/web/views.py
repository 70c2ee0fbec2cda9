"""What the pages' views share. They only read; their buttons call the JSON API.

Names and ids travel in the query, because they may hold slashes and dots.
"""

from collections.abc import Callable
from typing import Any

from flask import Blueprint, Response, abort, g, render_template, request

from chainsched.operations import BadInput, Data, NotFound, Operations

PAGE = 50
GLANCE = 5
LOAD_SPANS = {1: "An hour", 6: "6 hours", 24: "A day", 168: "A week", 720: "30 days"}

pages = Blueprint("pages", __name__)


def render(template: str, status: int = 200, /, **values: Any) -> Response:
    # A log may hold the undecodable bytes of a file's name.
    return Response(render_template(template, **values).encode(errors="backslashreplace"), status)


def operations() -> Operations:
    found: Operations = g.operations
    return found


def query(*names: str) -> Data:
    """A form sends the fields that were left empty, too."""
    return {name: request.args[name] for name in names if request.args.get(name, "").strip()}


def required(name: str) -> str:
    return request.args.get(name) or abort(400, f'This address lacks its "{name}".')


def hours_of(spans: dict[int, str] = LOAD_SPANS, default: int = 24) -> int:
    """Return the span that the address asks for, and keep it for the macro `spans`."""
    choices = {str(hours): hours for hours in spans}
    hours = choices.get(request.args.get("hours") or str(default))
    g.hours = hours
    return hours or abort(400, f"hours must be one of {', '.join(choices)}.")


def listing(operation: Callable[..., Data], rows: str, size: int = PAGE, **filters: Any) -> Data:
    """Return the page that the address asks for, as the macro `paged` takes it.

    It has the operation's answer, with its list of that name as `rows` too. A filter that the
    operation refuses gives no rows, and its words as the `hint`.
    """
    text = request.args.get("offset") or "0"
    if not text.isdecimal():
        abort(400, f"offset must be a whole number, not {text[:80]!r}.")
    offset = int(text[:20])
    page = {"total": None, "more": False, "hint": None, "offset": offset, "size": size}
    try:
        found = operation(**filters, limit=size, offset=offset)
    except (BadInput, NotFound) as error:
        found = {rows: [], "hint": str(error)}
    return page | found | {"rows": found[rows]}
