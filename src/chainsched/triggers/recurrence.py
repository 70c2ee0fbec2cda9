"""The wall times of a recurrence rule, found without walking from its start.

dateutil picks the days of a year. Periods and weeks are counted here, as dateutil cuts the first
week short at the start, and cuts any week in two at the turn of the year.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import MAXYEAR, date, datetime
from functools import cached_property, lru_cache
from math import inf

from chainsched._values import timestamp
from chainsched.triggers import rrule_text
from chainsched.triggers.memo import Memo
from chainsched.triggers.rrule_text import UNITS, WEEKDAYS
from chainsched.triggers.years import (
    DAY,
    HORIZON,
    YEAR_OF_DAY,
    YEARS,
    DaySet,
    Year,
    date_of,
    day_of,
    mask_of,
)
from chainsched.triggers.zones import LATEST

Parts = Mapping[str, str]

_Batch = tuple[int, Sequence[int], Sequence[int], int]
"""An origin, slots, offsets, and the wall time at which to look for the next batch.

Its times are the origin plus each slot plus each offset, which as a list could be millions.
"""

_CLOCK_PARTS = (("BYHOUR", 3600, 24), ("BYMINUTE", 60, 60), ("BYSECOND", 1, 60))
"""Each part's name, the length of its unit in seconds, and how many values it has."""

_DAYS_IN_400_YEARS = 146_097


class Recurrence:
    """The wall times of a rule, from its start up to its COUNT or a naive UNTIL."""

    def __init__(self, parts: Parts, start: datetime) -> None:
        parts = _implied(parts, start) | dict(parts)
        self._start, self._count = wall_of(start), int(parts.get("COUNT", 0))
        self._days = _chosen_days(parts)
        unit = UNITS[parts["FREQ"]][1]
        self._step = unit * int(parts["INTERVAL"])
        self._periods = (
            _LongPeriods(parts, self._start, self._days)
            if unit > DAY
            else _ShortPeriods(parts, self._start, unit)
        )
        self.last_instant = self._until = inf
        if "UNTIL" in parts:
            end = rrule_text.moment(parts["UNTIL"], "UNTIL", "T235959")
            if end.tzinfo:
                self.last_instant = timestamp(end, end.tzinfo)
            else:
                self._until = wall_of(end)

    def next_wall(self, after: int) -> int | None:
        return self._first_between(after + 1 if after >= self._start else self._start, self._last)

    def ever_fires(self) -> bool:
        first = self.next_wall(self._start - 1)
        return first is not None and first - DAY < self.last_instant

    @cached_property
    def _last(self) -> float:
        """The wall time at which the rule ends."""
        # Parts that contradict each other would otherwise be tried until the year 9999.
        patience = 2 * HORIZON * (366 * DAY + self._step)
        last = self._first_between(self._start, self._start + patience)
        if last is None:
            return -inf
        for _ in range(self._count - 1):
            if (following := self._first_between(last + 1, LATEST)) is None:
                break
            last = following
        return last if self._count else self._until

    def _first_between(self, wall: int, last: float) -> int | None:
        while wall <= last and (day := self._days.first_from(wall // DAY)) is not None:
            origin, slots, offsets, resume = self._periods.batch(day)
            if offsets and (index := bisect_left(slots, wall - origin - offsets[-1])) < len(slots):
                slot = origin + slots[index]
                found = slot + offsets[bisect_left(offsets, wall - slot)]
                return found if found <= last else None
            wall = resume
        return None


class _ShortPeriods:
    """Periods of a day or less. They are all alike, and a day holds a whole number of them."""

    def __init__(self, parts: Parts, start: int, unit: int) -> None:
        self._first, self._step = start - start % unit, unit * int(parts["INTERVAL"])
        self._offsets = offsets = _offsets(parts, unit)
        if places := _numbers(parts, "BYSETPOS"):
            self._offsets = [offsets[index] for index in _indexes(places, len(offsets))]
        self._limits = [
            (size, count, set(_numbers(parts, name)))
            for name, size, count in _CLOCK_PARTS
            if size >= unit and name in parts
        ]
        self._slots = Memo(self._slots_from)

    def batch(self, day: int) -> _Batch:
        midnight = day * DAY
        phase = (self._first - midnight) % self._step
        slots = self._slots[phase] if phase < DAY else ()
        return midnight, slots, self._offsets, midnight + DAY + (phase - DAY) % self._step

    def _slots_from(self, phase: int) -> Sequence[int]:
        """Return when the chosen periods begin, on a day whose first period begins at `phase`."""
        slots: Sequence[int] = range(phase, DAY, self._step)
        for size, count, allowed in self._limits:
            slots = [slot for slot in slots if slot // size % count in allowed]
        return slots


class _LongPeriods:
    """Weeks, months or years. Each is taken whole, even the one in which the rule starts."""

    def __init__(self, parts: Parts, start: int, days: DaySet) -> None:
        self._calendar, self._days, self._offsets = _calendar(parts), days, _offsets(parts, DAY)
        self._first, self._interval = self._calendar.number(start // DAY), int(parts["INTERVAL"])
        self._places, self._picked = _numbers(parts, "BYSETPOS"), Memo(self._pick, 8)

    def batch(self, day: int) -> _Batch:
        number = self._calendar.number(day)
        if wait := (self._first - number) % self._interval:
            return 0, (), (), self._calendar.first_day(number + wait) * DAY
        if self._places:
            return self._picked[number]
        return day * DAY, (0,), self._offsets, (day + 1) * DAY

    def _pick(self, number: int) -> _Batch:
        """Return the times of a period that BYSETPOS names."""
        day, end = self._calendar.first_day(number), self._calendar.first_day(number + 1)
        days, offsets = self._days.between(day, end), self._offsets
        indexes = _indexes(self._places, len(days) * len(offsets))
        walls = [days[n // len(offsets)] * DAY + offsets[n % len(offsets)] for n in indexes]
        return 0, walls, (0,), end * DAY


class _Weeks:
    """Weeks that begin on a given weekday."""

    def __init__(self, weekday: str) -> None:
        self._origin = WEEKDAYS.index(weekday) - date_of(0).weekday()

    def number(self, day: int) -> int:
        return (day - self._origin) // 7

    def first_day(self, number: int) -> int:
        return self._origin + number * 7


class _Months:
    """Stretches of so many months."""

    def __init__(self, size: int) -> None:
        self._size = size

    def number(self, day: int) -> int:
        value = date_of(day)
        return (value.year * 12 + value.month - 1) // self._size

    def first_day(self, number: int) -> int:
        return _first_of_month(*divmod(number * self._size, 12))


class _WeekYears:
    """Years of whole weeks. A week belongs to the year that has four or more of its days."""

    def __init__(self, weekday: str) -> None:
        self._weeks = _Weeks(weekday)

    def number(self, day: int) -> int:
        return YEAR_OF_DAY[self._weeks.first_day(self._weeks.number(day)) + 3].number

    def first_day(self, number: int) -> int:
        return self._weeks.first_day(self._weeks.number(_first_of_month(number, 0) + 3))

    def days(self, number: int, weeks: Iterable[int]) -> Iterable[int]:
        """Yield the days of these weeks of a year; -1 is its last."""
        firsts = range(self.first_day(number), self.first_day(number + 1), 7)
        for index in _indexes(weeks, len(firsts)):
            yield from range(firsts[index], firsts[index] + 7)


def _calendar(parts: Parts) -> _Weeks | _Months | _WeekYears:
    """Return what numbers a rule's periods."""
    if parts["FREQ"] == "WEEKLY":
        return _Weeks(parts["WKST"])
    if parts["FREQ"] == "MONTHLY":
        return _Months(1)
    return _WeekYears(parts["WKST"]) if "BYWEEKNO" in parts else _Months(12)


def _first_of_month(year: int, months: int) -> int:
    """Return the day so many months into any year, even one that `date` can't hold."""
    cycles, year = divmod(year - 1, 400)
    return day_of(date(year + 1, months + 1, 1)) + cycles * _DAYS_IN_400_YEARS


def _implied(parts: Parts, start: datetime) -> dict[str, str]:
    """Return the parts that a rule takes from its start, or by default, if it lacks them."""
    frequency, implied = parts["FREQ"], {"INTERVAL": "1", "WKST": "MO"}
    unit = UNITS[frequency][1]
    for name, size, count in _CLOCK_PARTS:
        if size < unit:
            implied[name] = str(wall_of(start) // size % count)
    if unit <= DAY or parts.keys() & {"BYDAY", "BYMONTHDAY", "BYYEARDAY"}:
        return implied
    if frequency == "WEEKLY" or "BYWEEKNO" in parts:
        return implied | {"BYDAY": WEEKDAYS[start.weekday()]}
    if frequency == "YEARLY":
        implied["BYMONTH"] = str(start.month)
    return implied | {"BYMONTHDAY": str(start.day)}


def _chosen_days(parts: Parts) -> DaySet:
    """Return the days that pass every part that is about days, in whichever period they lie."""
    filters = {
        name: parts[name] for name in ("BYMONTH", "BYMONTHDAY", "BYYEARDAY") if name in parts
    }
    if parts["FREQ"] == "MONTHLY":  # A numbered BYDAY counts within the month if there is BYMONTH.
        filters.setdefault("BYMONTH", ",".join(map(str, range(1, 13))))
    text = "".join(f";{name}={value}" for name, value in filters.items())
    # One at a time: dateutil would intersect plain and numbered days, where they add up.
    weekdays = set(parts["BYDAY"].split(",")) if "BYDAY" in parts else {",".join(WEEKDAYS)}
    weeks, week_years = _numbers(parts, "BYWEEKNO"), _WeekYears(parts["WKST"])

    def mask(year: Year) -> int:
        chosen = 0
        for weekday in weekdays:
            chosen |= _yearly_mask(f"BYDAY={weekday}{text}", year.shape)
        if weeks:
            near = range(year.number - 1, year.number + 2)
            chosen &= mask_of((day for n in near for day in week_years.days(n, weeks)), year)
        return chosen

    return DaySet(mask, 0, recurs=True)


@lru_cache(maxsize=4096)
def _yearly_mask(filters: str, shape: int) -> int:
    from dateutil.rrule import rrulestr

    year = next(YEARS[n] for n in range(2000, 2000 + HORIZON) if YEARS[n].shape == shape)
    rule = rrulestr(
        f"FREQ=YEARLY;INTERVAL={MAXYEAR};{filters}", dtstart=datetime(year.number, 1, 1)
    )
    with suppress(IndexError):  # dateutil's way to say that no month has a 50th Monday.
        return mask_of(map(day_of, rule), year)
    return 0


def _offsets(parts: Parts, unit: int) -> list[int]:
    """Return the times within a period of `unit` seconds."""
    offsets = [0]
    for name, size, _ in _CLOCK_PARTS:
        if size < unit:
            values = _numbers(parts, name)
            offsets = [offset + value * size for offset in offsets for value in values]
    return offsets


def _indexes(places: Iterable[int], length: int) -> list[int]:
    """Return the indexes of those places that exist; 1 is the first, and -1 the last."""
    return sorted({n - 1 if n > 0 else n + length for n in places if abs(n) <= length})


def _numbers(parts: Parts, name: str) -> list[int]:
    return sorted(set(map(int, parts[name].split(",")))) if name in parts else []


def wall_of(moment: datetime) -> int:
    return day_of(moment) * DAY + moment.hour * 3600 + moment.minute * 60 + moment.second
