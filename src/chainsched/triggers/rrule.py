"""Recurrence rules of RFC 5545, in wall-clock time."""

from datetime import datetime, tzinfo
from functools import cached_property
from typing import Any

from attrs import field, frozen

from chainsched.triggers import rrule_text
from chainsched.triggers.base import Facts, Timetable
from chainsched.triggers.english import counted
from chainsched.triggers.moments import optional_moment, optional_zone, zone_key, zone_to_data
from chainsched.triggers.recurrence import Recurrence
from chainsched.triggers.rrule_text import UNITS
from chainsched.triggers.zones import clamped, wall_clock


@frozen(init=False)
class RRule(Timetable):
    """A recurrence rule from `start`, or from a DTSTART line in its text.

    It keeps to the clocks of the start's zone or, if that is naive, of the entry's.
    """

    rule: str
    start: datetime
    """As a naive wall time."""
    timezone: tzinfo | None = field(eq=zone_key)

    def __init__(self, rule: str, *, start: datetime | None = None) -> None:
        rule, written = rrule_text.split(rule)
        first = optional_moment(start or written, "start")
        if first is None or (start and written):
            raise ValueError(f'the rule "{rule}" needs one start: start=, or a DTSTART line')
        wall = first.replace(tzinfo=None, microsecond=0, fold=0)
        self.__attrs_init__(rule, wall, optional_zone(first.tzinfo))
        if not self._recurrence.ever_fires():
            raise ValueError(f'the rule "{rule}" never fires from {first}; loosen one of its parts')

    @property
    def has_start(self) -> bool:
        return True

    @property
    def own_zone(self) -> tzinfo | None:
        return self.timezone

    def next_time(self, after: float, facts: Facts) -> float | None:
        clock, recurrence = wall_clock(self.timezone or facts.zone), self._recurrence
        wall = recurrence.next_wall(clock.reading(clamped(after)))
        if wall is None:
            return None
        due = float(clock.instant(wall))
        return due if due <= recurrence.last_instant else None

    def describe(self) -> str:
        parts = rrule_text.parts(self.rule)
        unit, interval = UNITS[parts.pop("FREQ")][0], int(parts.pop("INTERVAL", 1))
        words = f"every {counted(interval, unit).removeprefix('1 ')}"
        details = ", ".join(f"{name}={value}" for name, value in parts.items())
        zone = f", in {self.timezone}" if self.timezone else ""
        return f"{words}{details and f' ({details})'} from {self.start}{zone}"

    def to_data(self) -> dict[str, Any]:
        start, zone = self.start.isoformat(), zone_to_data(self.timezone)
        return {"kind": "rrule", "rule": self.rule, "start": start, "timezone": zone}

    @cached_property
    def _recurrence(self) -> Recurrence:
        return Recurrence(rrule_text.parts(self.rule), self.start)
