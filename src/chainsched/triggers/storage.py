"""Triggers back from the JSON data that their `to_data()` gave. This is a stored format."""

from collections.abc import Callable, Mapping
from datetime import date, datetime
from typing import Any

from chainsched.triggers import rrule_text
from chainsched.triggers.base import Timetable
from chainsched.triggers.combine import AnyOf, Bounded, Substituted
from chainsched.triggers.holidays import Holidays
from chainsched.triggers.moments import moment_from_data, zone_from_data
from chainsched.triggers.on_holidays import OnHolidays
from chainsched.triggers.pattern import SchedulingPattern
from chainsched.triggers.period import Period
from chainsched.triggers.rrule import RRule
from chainsched.triggers.run_time import RunTime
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


def _day_or_moment(text: str) -> date:
    return moment_from_data(text) if "T" in text else date.fromisoformat(text)


def _holidays(data: Data) -> Holidays:
    return Holidays(data["dates"], weekdays=data["weekdays"], when_holiday=data["when_holiday"])


def _run_time(data: Data) -> RunTime:
    run_time = RunTime(
        *(Period(**period) for period in data["periods"]),
        once=data["once"],
        timezone=zone_from_data(data["timezone"]),
        **data["days"],
    )
    # Apart, so that a calendar that a scheduler's holidays have silenced can still be read.
    return run_time.holding(data["holidays"] and _holidays(data["holidays"]), data["when_holiday"])


def _rrule(data: Data) -> RRule:
    if data["rule"] or not data.get("added"):
        rrule_text.parts(data["rule"])
    # Not by the constructor, so that a rule that has no times can still be read.
    rule = object.__new__(RRule)
    start, zone = moment_from_data(data["start"]), zone_from_data(data["timezone"])
    removed = tuple(map(_day_or_moment, data.get("removed", ())))
    added = tuple(map(moment_from_data, data.get("added", ())))
    others = tuple(map(_rrule, data.get("others", ())))
    rule.__attrs_init__(data["rule"], start, zone, removed, added, others)
    return rule


_KINDS: dict[str, Callable[[Data], Timetable]] = {
    "pattern": lambda data: SchedulingPattern(
        data["text"], dialect=data["dialect"], seed=data.get("seed")
    ),
    "every": lambda data: Every(data["interval"], start=_moment(data["start"])),
    "at": lambda data: At(moment_from_data(data["moment"])),
    "at_start": lambda data: AtStart(),
    "run_time": _run_time,
    "rrule": _rrule,
    "event": _rrule,
    "any_of": lambda data: AnyOf(map(from_data, data["triggers"])),
    "bounded": lambda data: Bounded(
        from_data(data["trigger"]),
        _moment(data["start"]),
        _moment(data["end"]),
        data["count"],
        data.get("is_inherited", False),
    ),
    "substituted": lambda data: Substituted(
        from_data(data["trigger"]),
        from_data(data["substitute"]),
        _moment(data["start"]),
        _moment(data["end"]),
    ),
    "on_holidays": lambda data: OnHolidays(from_data(data["trigger"]), _holidays(data["holidays"])),
}
