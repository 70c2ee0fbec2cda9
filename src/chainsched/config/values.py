"""Converters for the values of both formats. Each raises a ValueError that gives the way out."""

import os
import re
from collections.abc import Callable, Collection
from datetime import tzinfo
from typing import Any, TypeVar, cast

from chainsched.support import near_miss, zone_of

T = TypeVar("T")
Word = TypeVar("Word", bound=str)

_FLAGS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
_VARIABLE = re.compile(r"\$\$\{|\$\{([A-Za-z_][\w.]*)\}")


def anything(value: Any) -> Any:
    """For a value that the class which takes it checks well enough."""
    return value


def text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("write text in quotes")
    return value


def name(value: object) -> str:
    if not text(value).strip():
        raise ValueError("it must not be empty")
    return text(value)


def flag(value: object) -> bool:
    if (word := str(value).strip().lower()) not in _FLAGS:
        raise ValueError("write true or false")
    return _FLAGS[word]


def integer(value: object) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,18}", str(value).strip()):
        raise ValueError("write a whole number")
    return int(str(value))


def port(value: object) -> int:
    if not 0 <= integer(value) <= 65535:
        raise ValueError("a port is 0 to 65535")
    return integer(value)


def zone(value: object) -> tzinfo:
    return zone_of(text(value))


def host(value: object) -> str:
    """An allowed host. A name is looked up only when the server starts."""
    from chainsched.remote.hosts import written_networks

    written_networks(name(value))
    return name(value)


def choice(choices: Collection[Word]) -> Callable[[object], Word]:
    def convert(value: object) -> Word:
        if text(value) not in choices:
            raise ValueError(f"write one of {', '.join(choices)}{near_miss(value, choices)}")
        return cast(Word, value)

    return convert


def several(convert: Callable[[Any], T]) -> Callable[[object], list[T]]:
    """Take one value, or a list of them."""
    return lambda value: [convert(one) for one in (value if isinstance(value, list) else [value])]


def substitute(template: str, lookup: Callable[[str], str]) -> str:
    """Replace each `${NAME}`, and read `$${` as `${`."""
    return _VARIABLE.sub(lambda match: lookup(match[1]) if match[1] else "${", template)


def variable(name: str) -> str:
    if name not in os.environ:
        raise ValueError(f"the environment has no {name}; set it")
    return os.environ[name]
