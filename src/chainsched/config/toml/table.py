"""A TOML file with one profile laid over it, as tables that know their lines."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from attrs import frozen

from chainsched import SchedulingPattern, Timetable, as_timetable
from chainsched.config import values
from chainsched.config.blueprint import Blueprint
from chainsched.config.part import Part
from chainsched.config.problems import Problem
from chainsched.config.toml.lines import KeyPath, Lines
from chainsched.support import near_miss, seconds

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_AMOUNT = re.compile(r"([0-9]+(?:\.[0-9]+)?) *(ms|[smhdw]) *")
_WITH_DEFAULT = re.compile(r"(?<!\$)\$\{\w+:?[-=?+]")


class Document:
    def __init__(self, blueprint: Blueprint, path: Path, text: str, profile: str | None) -> None:
        self.blueprint = blueprint
        self.path = path
        self._text = text
        self._layers: list[KeyPath] = [("profiles", profile), ()] if profile else [()]

    def line(self, path: KeyPath) -> int | None:
        """Return the line of the key, or else of the nearest table around it."""
        paths = ((*top, *path[:n]) for n in range(len(path), 0, -1) for top in self._layers)
        return next(filter(None, map(self._lines.get, paths)), None)

    @cached_property
    def _lines(self) -> dict[KeyPath, int]:
        return Lines(self._text).found


class Table(Part):
    templates = ("order_id",)

    def __init__(self, document: Document, keys: KeyPath, given: Mapping[str, Any]) -> None:
        super().__init__(document.blueprint, str(document.path), given)
        self._document = document
        self._keys = keys
        self._tables: dict[str, Table] = {}
        self.folder = document.path.parent

    @property
    def label(self) -> str:
        steps = (f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in self._keys)
        return "".join(steps).removeprefix(".")

    def line(self, key: str | None = None) -> int | None:
        return self._document.line(self._keys if key is None else (*self._keys, key))

    def table(self, key: str) -> "Table":
        """Return the table under the key, which is empty if there is none."""
        if key not in self._tables:
            self._tables[key] = self._child((key,), self.given[key] if self.has(key) else {})
        return self._tables[key]

    def tables(self, key: str) -> list["Table"]:
        """Return the one table under the key, or each of a list."""
        given = self.given[key] if self.has(key) else []
        if not isinstance(given, list):
            return [self.table(key)]
        return [self._child((key, index), item) for index, item in enumerate(given)]

    def named(self, key: str) -> Iterator[tuple[str, "Table"]]:
        section = self.table(key)
        return ((name, section.table(name)) for name in section.given)

    def every(self, convert: Any = values.anything) -> dict[str, Any]:
        """Return all values of a table whose keys are the user's own."""
        return self.pick(dict.fromkeys(self.given, convert))

    def path(self, value: object) -> Path:
        return self.folder / os.path.expanduser(values.name(value))

    def path_template(self, value: object) -> str:
        """A path with `{names}` in it. Braces in the folder's own name are none."""
        folder = re.sub(r"[{}]", r"\g<0>\g<0>", str(self.folder))
        return os.path.join(folder, os.path.expanduser(values.name(value)))

    def pattern(self, value: object) -> Timetable:
        """Read a pattern. With no dialect named, it must mean the same to cron and to cron4j."""
        text, dialect = values.text(value), self.blueprint.dialect
        if dialect is None and SchedulingPattern.validate(text, dialect="unix"):
            unix, cron4j = (as_timetable(text, it).describe() for it in ("unix", "cron4j"))
            if unix != cron4j:
                raise ValueError(
                    'it restricts both day fields; under [scheduler], write dialect = "unix" to '
                    f'run {unix}, or dialect = "cron4j" to run {cron4j}'
                )
        return as_timetable(text, dialect or "cron4j")

    def _child(self, keys: KeyPath, given: Any) -> "Table":
        is_table = isinstance(given, dict)
        child = Table(self._document, (*self._keys, *keys), given if is_table else {})
        if not is_table:
            child.complain("this must be a table, such as { key = value }")
        return child

    def _value(self, key: str) -> Any:
        is_stored = self._keys[:1] in (("entries",), ("orders",)) or "on_exit" in self._keys
        if is_stored and (key == "payload" or self._keys[-1] == "params"):
            self.refuse_secrets(self.given[key])
        # A program's line gets its variables when it runs, so that no id or log has them.
        is_line = key in ("command", "shell") and self._keys[:1] == ("jobs",)
        return self.given[key] if is_line and len(self._keys) == 2 else _expanded(self.given[key])


@frozen
class Names:
    """The calendars or the services of a file, which others refer to."""

    kind: str
    made: dict[str, Any]

    def __call__(self, name: object) -> Any:
        if values.text(name) not in self.made:
            raise ValueError(f"there is no such {self.kind}{near_miss(name, self.made)}")
        return self.made[values.text(name)]


def duration(value: Any) -> float:
    if isinstance(value, str) and re.fullmatch(rf"(?:{_AMOUNT.pattern})+", value):
        value = sum(float(amount) * _UNITS[unit] for amount, unit in _AMOUNT.findall(value))
    elif isinstance(value, str) and value.isdecimal():
        value = int(value)
    if type(value) not in (int, float):
        raise ValueError('write seconds, or text such as "90s", "5m", "1h 30m" or "2d"')
    return seconds(value, "a duration")


def open_file(blueprint: Blueprint, path: Path, profile: str | None) -> Table | None:
    try:
        text = blueprint.files.read(path).decode("utf-8-sig")
        data = tomllib.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        blueprint.problems.append(_unreadable(path, error))
        return None
    if not text.strip():  # as a failed copy leaves it, and it would remove every job
        blueprint.problems.append(Problem(str(path), None, "it is empty; write at least a comment"))
    profiles = data.pop("profiles", {})
    document = Document(blueprint, path, text, profile)
    section = Table(document, (), {"profiles": profiles}).table("profiles")
    known = section.given
    for name, given in known.items():
        if section.has(name) and not isinstance(given, dict):
            section.table(name)
        elif name == profile:
            data = _merged(data, given)
    if profile is not None and profile not in known:
        hint = near_miss(profile, known) or f"; the file has {', '.join(known) or 'none'}"
        section.complain(f'there is no profile "{profile}"{hint}')
    root = Table(document, (), data)
    root.has("profiles")
    return root


def _unreadable(path: Path, error: Exception) -> Problem:
    if isinstance(error, OSError):
        return Problem.unreadable(path, error)
    if isinstance(error, UnicodeDecodeError):
        line = error.object.count(b"\n", 0, error.start) + 1
        return Problem(str(path), line, "this is not UTF-8, as TOML must be; save it as that")
    place = re.search(r"at line (\d+)", str(error))
    return Problem(str(path), int(place[1]) if place else None, f"this is not TOML: {error}")


def _merged(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return {**base, **{key: _merged(base.get(key), value) for key, value in over.items()}}


def _expanded(value: Any) -> Any:
    if isinstance(value, list):
        return [_expanded(item) for item in value]
    if isinstance(value, dict):
        return {key: _expanded(item) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    if _WITH_DEFAULT.search(value):
        raise ValueError("a variable takes no default; use a profile, or write $${ for ${")
    return values.substitute(value, values.variable)
