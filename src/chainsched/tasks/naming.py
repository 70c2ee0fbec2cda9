"""Names for calls that are the same in every process, so that they can serve as ids."""

from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from inspect import ismethod, isroutine
from pathlib import PurePath
from typing import Any

from chainsched._values import printable

MAX_LABEL = 200
_MAX_DEPTH = 8


def qualified_name(definition: Any) -> str:
    module = getattr(definition, "__module__", None) or "builtins"
    name: str = getattr(definition, "__qualname__", type(definition).__qualname__)
    # A script is `__main__` when it is run, and `__mp_main__` in its worker processes.
    return name if module in ("builtins", "__main__", "__mp_main__") else f"{module}.{name}"


def callable_label(function: object) -> str:
    if isinstance(function, partial):
        return call_label(callable_label(function.func), function.args, function.keywords)
    if ismethod(function) or isroutine(function) or isinstance(function, type):
        return qualified_name(function)
    return qualified_name(getattr(function, "__wrapped__", type(function)))


def call_label(label: str, args: Sequence[object], kwargs: Mapping[str, object] | None) -> str:
    """Return `label(args)`, of bounded length and free of memory addresses."""
    if args or kwargs:
        parts = [_stable(value, 0) for value in args]
        parts += sorted(f"{key}={_stable(value, 0)}" for key, value in (kwargs or {}).items())
        label = f"{label}({', '.join(parts)})"
    label = printable(label)
    if len(label) <= MAX_LABEL:
        return label
    from hashlib import sha256

    return f"{label[: MAX_LABEL - 20]}...{sha256(label.encode()).hexdigest()[:16]}"


def _stable(value: object, depth: int) -> str:
    if value is None or type(value) in (str, int, float, bool, bytes):
        return repr(value)
    if isinstance(value, date | time | timedelta | Decimal | PurePath | Enum | str | int):
        return str(value)
    if depth < _MAX_DEPTH:
        if isinstance(value, list | tuple):
            return f"[{', '.join(_stable(item, depth + 1) for item in value)}]"
        if isinstance(value, set | frozenset):
            return f"{{{', '.join(sorted(_stable(item, depth + 1) for item in value))}}}"
        if isinstance(value, dict):
            pairs = (f"{_stable(k, depth + 1)}: {_stable(v, depth + 1)}" for k, v in value.items())
            return f"{{{', '.join(sorted(pairs))}}}"
    if type(value).__module__ == "uuid":
        return str(value)
    return callable_label(value) if callable(value) else f"<{type(value).__qualname__}>"
