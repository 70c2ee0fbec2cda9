"""A run's value on its way to another process: the same value arrives, or an error does."""

import json
from typing import Any

from chainsched import payloads
from chainsched.tasks.errors import RunError

ELSEWHERE = object()
"""Stands for the value of a run that ended in another process."""


def kept(value: object) -> str:
    """Return the value as JSON, or else why it cannot be kept."""
    try:
        text = payloads.dump(value, "its result")
    except payloads.PayloadError as error:
        return json.dumps({"problem": str(error)})
    if not _is_same(payloads.load(text), value):
        return json.dumps(
            {"problem": "its result has tuples or subclasses, which JSON would change"}
        )
    return json.dumps({"value": text})


def revived(name: str, text: str | None) -> Any:
    found = json.loads(text) if text else {"problem": "its result was not kept"}
    if "problem" in found:
        raise RunError(f"{name} succeeded in another process, but {found['problem']}")
    return payloads.load(found["value"])


def _is_same(copy: object, value: object) -> bool:
    if type(copy) is not type(value):
        return False
    if isinstance(copy, dict) and isinstance(value, dict):
        return all(map(_is_same, copy.values(), value.values()))
    if isinstance(copy, list) and isinstance(value, list):
        return all(map(_is_same, copy, value))
    return True
