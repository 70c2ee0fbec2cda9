"""Recurrence rules of RFC 5545, in wall-clock time."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from functools import cached_property
from itertools import islice
from math import inf, prod
from typing import TYPE_CHECKING, Any

from attrs import field, frozen

from chainsched._values import timestamp
from chainsched.triggers import rrule_text
from chainsched.triggers.base import Facts, Timetable
from chainsched.triggers.english import counted
from chainsched.triggers.moments import optional_moment, optional_zone, zone_key, zone_to_data
from chainsched.triggers.rrule_text import UNITS
from chainsched.triggers.years import DAY, HORIZON, YEARS
from chainsched.triggers.zones import LATEST, clamped, wall_clock

if TYPE_CHECKING:
    from dateutil.rrule import rrule

_EPOCH = datetime(1970, 1, 1)
_SECOND = timedelta(seconds=1)
_MONTHS = {"MONTHLY": 1, "YEARLY": 12}
_DAY_PARTS = ("BYDAY", "BYMONTHDAY", "BYYEARDAY", "BYWEEKNO")

_Cursor = tuple[float, float, Iterator[int]]
"""A wall time, the rule's first time after it, and those that follow."""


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
    def _recurrence(self) -> "_Recurrence":
        return _Recurrence(rrule_text.all_numbered(rrule_text.parts(self.rule)), self.start)


class _Recurrence:
    """A rule's wall times. dateutil always walks from the start, so the start is moved up."""

    def __init__(self, parts: dict[str, str], start: datetime) -> None:
        self._count, until = int(parts.pop("COUNT", 0)), parts.pop("UNTIL", None)
        self._parts, self._start = parts, start
        interval = int(parts.get("INTERVAL", 1))
        self._period = UNITS[parts["FREQ"]][1] * interval
        self._months = _MONTHS.get(parts["FREQ"], 0) * interval
        # A moved start is the 1st of a month, so spell out what the true one implies.
        if self._months and not any(name in parts for name in _DAY_PARTS):
            parts["BYMONTHDAY"] = str(start.day)
            if parts["FREQ"] == "YEARLY":
                parts.setdefault("BYMONTH", str(start.month))
        parts.setdefault("WKST", "MO")

        self.last_instant = self._until = inf
        if until:
            end = rrule_text.moment(until, "UNTIL", "T235959")
            if end.tzinfo:
                self.last_instant = timestamp(end, end.tzinfo)
            else:
                self._until = _wall(end)
        # A thread takes a cursor out while it uses it, so none is ever shared.
        self._cursors: list[_Cursor] = []

    def next_wall(self, after: int) -> int | None:
        try:
            since, upcoming, rest = self._cursors.pop()
        except IndexError:
            since, upcoming, rest = inf, inf, iter(())
        if not since <= after < upcoming + self._period:
            since, upcoming, rest = after, -inf, _walls(self._rule, self._start_before(after))
        while upcoming <= after:
            since, upcoming = max(since, upcoming), next(rest, inf)
        self._cursors.append((since, upcoming, rest))
        return int(upcoming) if upcoming <= self._last_wall else None

    def ever_fires(self) -> bool:
        """Tell in moments, where dateutil would search until the year 9999."""
        try:
            if not (self._has_positions() and self._has_days()):
                return False
            # The same question, asked of a year like the start's that is near dateutil's last.
            latest = 9999 - HORIZON * (1 + self._period // (366 * DAY))
            shape, years = YEARS[self._start.year].shape, range(latest, self._start.year, -1)
            year = next((year for year in years if YEARS[year].shape == shape), self._start.year)
            if next(_walls(self._rule, self._start.replace(year=year)), None) is None:
                return False
        except (ValueError, IndexError):  # dateutil's ways to say that parts contradict.
            return False
        first = self.next_wall(_wall(self._start) - 1)
        return first is not None and first - DAY < self.last_instant

    @cached_property
    def _rule(self) -> "rrule":
        return _parsed(self._parts, self._start)

    @cached_property
    def _last_wall(self) -> float:
        if self._count:
            return max(islice(_walls(self._rule, self._start), self._count), default=-inf)
        return min(self._until, LATEST)

    def _start_before(self, wall: int) -> datetime:
        """Return a start with the same times, a whole period early so that none is cut short."""
        start, now = self._start, _EPOCH + wall * _SECOND
        if not self._months:
            periods = (wall - _wall(start)) // self._period - 1
            return start + max(0, periods) * self._period * _SECOND
        periods = ((now.year - start.year) * 12 + now.month - start.month) // self._months - 1
        if periods <= 0:
            return start
        years, month = divmod(start.month - 1 + periods * self._months, 12)
        return start.replace(year=start.year + years, month=month + 1, day=1)

    def _has_positions(self) -> bool:
        """Whether BYSETPOS fits in a period of a day or less, all of which are alike."""
        unit = UNITS[self._parts["FREQ"]][1]
        if "BYSETPOS" not in self._parts or unit > DAY:
            return True
        finer = [("BYSECOND", 1), ("BYMINUTE", 60), ("BYHOUR", 3600)]
        lists = (self._parts.get(name, "0") for name, size in finer if size < unit)
        size = prod(len(set(map(int, values.split(",")))) for values in lists)
        return any(abs(int(place)) <= size for place in self._parts["BYSETPOS"].split(","))

    def _has_days(self) -> bool:
        """Whether any day passes the filters of a rule whose period is a day or less."""
        if UNITS[self._parts["FREQ"]][1] > DAY:
            return True
        names = ("BYMONTH", "WKST", *_DAY_PARTS)
        days = {name: value for name, value in self._parts.items() if name in names}
        start = datetime(9999 - HORIZON, 1, 1)
        return next(_walls(_parsed(days | {"FREQ": "DAILY"}, start), start), None) is not None


def _wall(moment: datetime) -> int:
    since = moment - _EPOCH
    return since.days * DAY + since.seconds


def _parsed(parts: dict[str, str], start: datetime) -> "rrule":
    from dateutil.rrule import rrule, rrulestr

    rule = rrulestr(";".join(map("=".join, parts.items())), dtstart=start)
    assert isinstance(rule, rrule)
    return rule


def _walls(rule: "rrule", start: datetime) -> Iterator[int]:
    with suppress(ValueError, OverflowError):  # dateutil can step past the year 9999.
        yield from map(_wall, rule.replace(dtstart=start))
