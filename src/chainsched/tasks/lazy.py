"""What a task returns may be its work, still undone. That is run, or it fails the run."""

import sys
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from inspect import isawaitable
from types import AsyncGeneratorType, GeneratorType
from typing import Any

_LAZY = (GeneratorType, AsyncGeneratorType, map, filter, zip, enumerate)
_MANAGERS = (AbstractContextManager, AbstractAsyncContextManager)
_PLAIN = frozenset({type(None), bool, int, float, str, bytes, list, tuple, dict})


def is_pending(value: object) -> bool:
    """Say whether the value is to be awaited. Raise TypeError if it is lazy and cannot be."""
    kind = type(value)
    # An executor or an order can be awaited, but it runs whether or not it is.
    if kind in _PLAIN or kind.__module__.startswith("chainsched."):
        return False
    if isawaitable(value) or _is_future(value):
        return True
    is_manager = kind.__module__ == "contextlib" and isinstance(value, _MANAGERS)
    if isinstance(value, _LAZY) or kind.__module__ == "itertools" or is_manager:
        raise TypeError(
            f"the task returned a lazy {kind.__name__}, so its work has not been done; "
            "consume it in the task, as with list()"
        )
    return False


async def completed(value: Any) -> Any:
    """Await the value, and what that gives, until there is a result."""
    import asyncio

    while is_pending(value):
        awaited, value = value, await (asyncio.wrap_future(value) if _is_future(value) else value)
        if value is awaited:  # as a client or a pool does, which can be awaited to set it up
            break
    return value


def _is_future(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("concurrent.futures"), "Future", ()))
