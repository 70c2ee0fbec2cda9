"""A table or an element, which knows its place and notices what nobody has asked it for."""

import os
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, overload

from chainsched import MemoryStore
from chainsched.config.problems import Problem
from chainsched.support import near_miss

if TYPE_CHECKING:
    from chainsched.config.blueprint import Blueprint

T = TypeVar("T")

_REFUSALS = (TypeError, ValueError, OverflowError, RuntimeError)  # the last for "~nobody/path"
_SECRET = re.compile(r"password\s*=|://[^/]*:.*@", re.IGNORECASE)
_SECRET_NAME = re.compile(r"(passw(or)?d|secret|token|(api|access|secret)_?key)$", re.IGNORECASE)


class Part:
    """A bad value is noted and read as absent, so that one reading finds every problem."""

    noun = "key"
    templates: tuple[str, ...] = ()
    """Keys that the scheduler's errors do not name, as it has other words for them."""

    def __init__(self, blueprint: "Blueprint", file: str, given: Mapping[str, Any]) -> None:
        self.blueprint = blueprint
        self.file = file
        self.given = given
        self.is_sound = True
        self._asked: set[str] = set()
        blueprint.parts.append(self)

    @property
    def label(self) -> str:
        """What a message calls it."""
        raise NotImplementedError

    def line(self, key: str | None = None) -> int | None:
        raise NotImplementedError

    @overload
    def get(self, key: str, convert: Callable[[Any], T]) -> T | None: ...
    @overload
    def get(self, key: str, convert: Callable[[Any], T], default: T) -> T: ...
    def get(self, key: str, convert: Callable[[Any], T], default: T | None = None) -> T | None:
        if self.has(key):
            try:
                return convert(self._value(key))
            except (TypeError, ValueError) as error:
                # As it is written, so without the secrets that the environment adds.
                is_secret = _SECRET.search(f"{key}={self.given[key]}")
                shown = "" if is_secret else f" is {_shown(self.given[key])}"
                self.complain(f"{key}{shown}: {error}", key)
        return default

    def need(self, key: str, convert: Callable[[Any], T]) -> T | None:
        if not self.has(key):
            self.complain(f'the {self.noun} "{key}" is missing')
        return self.get(key, convert)

    def has(self, key: str) -> bool:
        self._asked.add(key)
        return key in self.given

    def pick(self, converters: Mapping[str, Callable[[Any], Any]]) -> dict[str, Any]:
        """Return those of the keys that have a good value."""
        self._asked.update(converters)
        found = {key: self.get(key, converters[key]) for key in self.given if key in converters}
        return {key: value for key, value in found.items() if value is not None}

    def refuse_secrets(self, written: object) -> None:
        """For a value that goes into the store, and from there to its backups and its viewers."""
        store = self.blueprint.store
        if store is None or isinstance(store, MemoryStore):
            return
        for name in re.findall(r"(?<!\$)\$\{(\w+)\}", str(written)):
            if _SECRET_NAME.search(name) or _SECRET.search(os.environ.get(name, "")):
                raise ValueError(
                    f"{name} looks like a secret, and would be kept in the store; "
                    "give it to the job through its environment"
                )

    def one_of(self, *keys: str) -> str | None:
        """Return which of the keys is given, as exactly one must be."""
        found = [key for key in keys if self.has(key)]
        if len(found) != 1:
            surplus = f", not {' and '.join(found)}" if found else ""
            self.complain(f"give one of {', '.join(keys)}{surplus}")
        return found[0] if found else None

    def make(self, factory: Callable[..., T], /, *args: Any, **options: Any) -> T | None:
        """Call the factory, or reuse what the same call made in the last good reading.

        None stands for what could not be made: as an option it is left out, and as an argument
        it spoils this call too, without a second complaint.
        """
        if any(arg is None or (type(arg) is list and None in arg) for arg in args):
            return None
        options = {key: value for key, value in options.items() if value is not None}
        return self.attempt(self.blueprint.workshop.make, factory, *args, **options)

    def attempt(self, action: Callable[..., T], /, *args: Any, **options: Any) -> T | None:
        """Call the action. If it refuses, complain at the first key that it names.

        An action stops at its first bad option, so it is tried without that to find the next.
        """
        refused = False
        while True:
            try:
                made = action(*args, **options)
            except _REFUSALS as error:
                key = self._key_in(str(error))
                if not refused or key in options:
                    self.complain(str(error), key)
                if key is None or key not in options:
                    return None
                del options[key]
                refused = True
            else:
                return None if refused else made

    def complain(self, message: str, key: str | None = None) -> None:
        self.is_sound = False
        self.blueprint.problems.append(self.problem(message, key))

    def warn(self, message: str, key: str | None = None) -> None:
        """Note what has no effect here, and changes nothing about what runs when."""
        self.blueprint.warnings.append(self.problem(message, key))

    def finish(self) -> None:
        for key in self.given:
            if key not in self._asked:
                self.complain(f'unknown {self.noun} "{key}"{hint(key, self._asked)}', key)

    def _key_in(self, message: str) -> str | None:
        """Return the first key that a message names, or else one whose template it quotes."""
        named = [word for word in re.findall(r"\w+", message) if word in self.given]
        named += [key for key in self.templates if f'"{self.given.get(key)}"' in message]
        return named[0] if named else None

    def _value(self, key: str) -> Any:
        return self.given[key]

    def problem(self, message: str, key: str | None) -> Problem:
        label = self.label
        return Problem(self.file, self.line(key), f"{label}: {message}" if label else message)


def hint(word: str, known: set[str]) -> str:
    return near_miss(word, known) or (f"; it takes {', '.join(sorted(known))}" if known else "")


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return "a table"
    return f'"{value:.80}"' if isinstance(value, str) else f"{value!s:.80}"
