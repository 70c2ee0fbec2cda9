"""Recurrence rules of RFC 5545, in wall-clock time."""

import os
from bisect import bisect_right
from collections.abc import Iterable
from datetime import UTC, date, datetime, tzinfo
from functools import cached_property
from math import inf
from typing import Any, Self

from attrs import field, frozen

from chainsched.triggers import rrule_text
from chainsched.triggers.base import Facts, Timetable
from chainsched.triggers.english import counted, listed, some
from chainsched.triggers.moments import optional_moment, optional_zone, zone_key, zone_to_data
from chainsched.triggers.recurrence import Recurrence, wall_of
from chainsched.triggers.rrule_text import UNITS
from chainsched.triggers.years import DAY, day_of
from chainsched.triggers.zones import clamped, wall_clock


@frozen(init=False)
class RRule(Timetable):
    """A recurrence rule from `start` or from a DTSTART line, or an event as a calendar exports it.

    It keeps to the clocks of the start's zone or, if that is naive, of the entry's. `event` is the
    title of the one to take from a calendar that has several.
    """

    rule: str
    """Empty for an event that only lists its times."""
    start: datetime
    """As a naive wall time."""
    timezone: tzinfo | None = field(eq=zone_key)
    removed: tuple[date, ...] = ()
    """What the rule leaves out: days and naive times on its own clocks, and times in UTC."""
    added: tuple[datetime, ...] = ()
    """Further times: in UTC, or naive ones in the entry's zone."""
    others: tuple["RRule", ...] = ()
    """The event's further rules, as when its series was changed from some day on."""

    def __init__(
        self, rule: str, *, start: datetime | None = None, event: str | None = None
    ) -> None:
        from chainsched.triggers.ical import events

        if not isinstance(rule, str):
            hint = "; for a file use RRule.from_file" if isinstance(rule, os.PathLike) else ""
            raise TypeError(
                f'a rule is a str such as "FREQ=WEEKLY;BYDAY=MO", not {rule!r:.80}{hint}'
            )
        found = events.read(rule, optional_moment(start, "start"), event)
        rules: list[RRule] = []
        added = [time for series in found for time in series.added]
        for series in found:
            own = [self._of(text, series.start, series.removed) for text in series.rules]
            firing = [it for it in own if it._recurrence.ever_fires()]
            rules += firing
            is_ended = own and not firing  # as some programs delete a series
            if series.counts_start and not (is_ended or any(it._fits_start for it in firing)):
                added.append(events.as_added(series.start))
        first, *others = rules or [self._of("", found[0].start, ())]
        self.__attrs_init__(
            first.rule, first.start, first.timezone, first.removed, _sorted(added), tuple(others)
        )
        if rules:  # What it has worked out is kept: for a COUNT, that takes each of its times.
            object.__setattr__(self, "_recurrence", first._recurrence)
        if not added and (
            not rules or (first.removed and self.next_time(-inf, Facts(UTC)) is None)
        ):
            what = f'the rule "{found[0].rules[0]}"' if found[0].rules else "the event"
            raise ValueError(f"{what} never fires from {found[0].start}; loosen one of its parts")

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], *, event: str | None = None) -> Self:
        """Read an event from an .ics file, once."""
        from chainsched.triggers.ical.events import MAX_LENGTH

        # A fold may cut a character in two. No time is written with any but ASCII.
        with open(path, encoding="utf-8", errors="replace", newline="") as file:
            text = file.read(MAX_LENGTH + 1)
        try:
            return cls(text, event=event)
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)}: {error}") from None

    @staticmethod
    def _of(rule: str, start: datetime, removed: Iterable[date]) -> "RRule":
        made = object.__new__(RRule)
        wall = start.replace(tzinfo=None, microsecond=0, fold=0)
        made.__attrs_init__(rule, wall, optional_zone(start.tzinfo), _sorted(removed))
        return made

    @property
    def has_start(self) -> bool:
        return True

    @property
    def own_zone(self) -> tzinfo | None:
        return self.timezone

    def next_time(self, after: float, facts: Facts) -> float | None:
        if self.added or self.others:
            return self._earliest(after, facts)
        clock, recurrence = wall_clock(self.timezone or facts.zone), self._recurrence
        wall = recurrence.next_wall(clock.reading(clamped(after)))
        while wall is not None and (due := float(clock.instant(wall))) <= recurrence.last_instant:
            if not self.removed:
                return due
            days, walls, instants = self._removed
            if wall // DAY in days:
                wall += DAY - 1 - wall % DAY
            elif wall not in walls and due not in instants:
                return due
            wall = recurrence.next_wall(wall)
        return None

    def _earliest(self, after: float, facts: Facts) -> float | None:
        times = [rule.next_time(after, facts) for rule in self._rules]
        instants, walls = self._added
        if (index := bisect_right(instants, after)) < len(instants):
            times.append(instants[index])
        if walls:
            clock = wall_clock(facts.zone)
            if (index := bisect_right(walls, clock.reading(clamped(after)))) < len(walls):
                times.append(float(clock.instant(walls[index])))
        return min((time for time in times if time is not None), default=None)

    def describe(self) -> str:
        words = [it._describe_rule() for it in self._rules]
        if self.added:
            words.append(f"at {listed(some(self.added, 'times'))}")
        return "; and ".join(words)

    def _describe_rule(self) -> str:
        parts = rrule_text.parts(self.rule)
        unit, interval = UNITS[parts.pop("FREQ")][0], int(parts.pop("INTERVAL", 1))
        words = f"every {counted(interval, unit).removeprefix('1 ')}"
        details = ", ".join(f"{name}={value}" for name, value in parts.items())
        zone = f", in {self.timezone}" if self.timezone else ""
        but = f", except {listed(some(self.removed, 'times'))}" if self.removed else ""
        return f"{words}{details and f' ({details})'} from {self.start}{zone}{but}"

    def to_data(self) -> dict[str, Any]:
        start, zone = self.start.isoformat(), zone_to_data(self.timezone)
        data: dict[str, Any] = {
            "kind": "rrule",
            "rule": self.rule,
            "start": start,
            "timezone": zone,
        }
        if not (self.removed or self.added or self.others):
            return data
        # Another kind, which an earlier release refuses, where it would ignore further keys.
        return data | {
            "kind": "event",
            "removed": [time.isoformat() for time in self.removed],
            "added": [time.isoformat() for time in self.added],
            "others": [other.to_data() for other in self.others],
        }

    @cached_property
    def _recurrence(self) -> Recurrence:
        return Recurrence(rrule_text.parts(self.rule), self.start)

    @cached_property
    def _rules(self) -> tuple["RRule", ...]:
        """Each rule of the event on its own."""
        start = self.start.replace(tzinfo=self.timezone)
        return (self._of(self.rule, start, self.removed), *self.others) if self.rule else ()

    @property
    def _fits_start(self) -> bool:
        wall = wall_of(self.start)
        return self._recurrence.next_wall(wall - 1) == wall

    @cached_property
    def _removed(self) -> tuple[set[int], set[int], set[float]]:
        """Days, wall times and instants."""
        instants, walls = _numbers(it for it in self.removed if isinstance(it, datetime))
        days = {day_of(it) for it in self.removed if not isinstance(it, datetime)}
        return days, set(walls), set(instants)

    @cached_property
    def _added(self) -> tuple[list[float], list[int]]:
        return _numbers(self.added)


def _sorted(times: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(sorted(set(times), key=str))


def _numbers(times: Iterable[datetime]) -> tuple[list[float], list[int]]:
    """Return the instants of the aware times, and the wall times of the naive ones."""
    instants, walls = [], []
    for time in times:
        if time.tzinfo:
            instants.append(time.timestamp())
        else:
            walls.append(wall_of(time))
    return instants, walls
