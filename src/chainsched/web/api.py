"""The JSON API: each operation under its own name."""

from inspect import getdoc, signature

from flask import Blueprint, Response, abort, g, jsonify, request

from chainsched.operations import NEEDS, BadInput
from chainsched.operations.exact import read_json

api = Blueprint("api", __name__, url_prefix="/api")


@api.get("/")
def index() -> Response:
    return jsonify(role=g.role, operations={name: _about(name) for name in NEEDS})


@api.get("/<name>")
def read(name: str) -> Response:
    if NEEDS.get(name, "info") != "info":
        abort(405, ["POST"], f"{name} changes something, so it needs a POST.")
    return jsonify(g.operations.call(name, request.args.to_dict()))


@api.post("/<name>")
def act(name: str) -> Response:
    if name in NEEDS and not g.operations.may(name):
        abort(403, f'{name} needs the role "operator", and yours is "{g.role}".')
    arguments: object = {}
    if body := request.get_data():
        arguments = read_json(body, "the body") if request.is_json else None
    if not isinstance(arguments, dict):
        raise BadInput("the body must be a JSON object, with the Content-Type application/json")
    return jsonify(g.operations.call(name, arguments))


def _about(name: str) -> dict[str, object]:
    operation = getattr(g.operations, name)
    return {
        "method": "GET" if NEEDS[name] == "info" else "POST",
        "arguments": list(signature(operation).parameters),
        "description": getdoc(operation),
    }
