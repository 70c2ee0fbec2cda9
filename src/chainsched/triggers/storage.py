"""Triggers back from the JSON data that their `to_data()` gave. This is a stored format."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from chainsched.triggers.base import Timetable
from chainsched.triggers.moments import moment_from_data
from chainsched.triggers.pattern import SchedulingPattern
from chainsched.triggers.simple import At, AtStart, Every

Data = Mapping[str, Any]


def from_data(data: Data) -> Timetable:
    """Return the trigger that `data` describes, or raise ValueError."""
    try:
        return _KINDS[data["kind"]](data)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"this version can't read the stored trigger {data!r}") from error


def _moment(text: str | None) -> datetime | None:
    return None if text is None else moment_from_data(text)


_KINDS: dict[str, Callable[[Data], Timetable]] = {
    "pattern": lambda data: SchedulingPattern(data["text"], dialect=data["dialect"]),
    "every": lambda data: Every(data["interval"], start=_moment(data["start"])),
    "at": lambda data: At(moment_from_data(data["moment"])),
    "at_start": lambda data: AtStart(),
}
