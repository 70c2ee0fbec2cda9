"""Keeps what has not changed identical from one reading to the next."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Workshop:
    """Remembers each call. Equal parts give the same object, and so does the whole they form.

    That keeps a service's workers, and what a file source has seen, across a reload.
    """

    def __init__(self, before: "Workshop | None" = None) -> None:
        self._before: dict[Hashable, Any] = before._made if before else {}
        self._made: dict[Hashable, Any] = {}

    def make(self, factory: Callable[..., T], /, *args: Any, **options: Any) -> T:
        key = factory, _frozen(args), _frozen(options)
        made: T | None = self._made.get(key)
        if made is None:
            made = self._before.get(key)
            made = self._made[key] = factory(*args, **options) if made is None else made
        return made


def _frozen(value: Any) -> Hashable:
    kind = type(value)
    if kind is dict:
        return kind, *[(key, _frozen(item)) for key, item in value.items()]
    if kind is list or kind is tuple:
        return kind, *map(_frozen, value)
    try:
        return id(kind), hash(value), value  # with its type, since 1 equals True
    except TypeError:  # a user's task
        return id(value)
