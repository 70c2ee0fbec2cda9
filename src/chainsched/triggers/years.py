"""Sets of days as bit masks, one bit for each day of a year.

A day is a number, counted from 1970-01-01; weekdays run from 0, Sunday, to 6. There are only 14
shapes of year (leap or not, and the weekday of 1 January), so a set of days that recurs every
year is 14 masks.
"""

from collections.abc import Callable, Iterable
from datetime import date
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

from chainsched.triggers.memo import Memo

Masks = tuple[int, ...]

DAY = 86400
_EPOCH = date(1970, 1, 1).toordinal()


class Year(NamedTuple):
    number: int
    shape: int
    first: int
    end: int
    """The first day of the next year."""


def day_of(value: date) -> int:
    return value.toordinal() - _EPOCH


def date_of(day: int) -> date:
    return date.fromordinal(day + _EPOCH)


def _year(number: int) -> Year:
    first, end = day_of(date(number, 1, 1)), day_of(date(number, 12, 31)) + 1
    return Year(number, (end - first - 365) * 7 + (first + 4) % 7, first, end)


YEARS: Memo[int, Year] = Memo(_year)
YEAR_OF_DAY: Memo[int, Year] = Memo(lambda day: YEARS[date_of(day).year])

# Searches keep clear of the ends of datetime's range, so that no zone can push a time past them.
FIRST_DAY = day_of(date(2, 1, 1))
LAST_DAY = day_of(date(9998, 12, 31))


def _each_month(pick: Callable[[int, int, int], Iterable[int]]) -> Masks:
    """Return the days that `pick(month, length, weekday of the 1st)` names in each month."""
    masks = []
    for shape in range(14):
        mask = passed = 0
        lengths = (31, 28 + shape // 7, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
        for number, length in enumerate(lengths, 1):
            for day in pick(number, length, (shape + passed) % 7):
                if 1 <= day <= length:
                    mask |= 1 << (passed + day - 1)
            passed += length
        masks.append(mask)
    return tuple(masks)


def _counted(number: int, length: int) -> int:
    return number if number > 0 else length + 1 + number


@cache
def month(number: int) -> Masks:
    return _each_month(lambda this, length, _: range(1, length + 1) if this == number else ())


@cache
def monthday(number: int) -> Masks:
    """Return that day of every month; -1 is the last."""
    return _each_month(lambda _, length, __: [_counted(number, length)])


@cache
def nearest_workday(number: int) -> Masks:
    """Return the Monday to Friday that is closest to a `monthday`, within its month."""

    def pick(_: int, length: int, first: int) -> list[int]:
        day = _counted(number, length)
        if not 1 <= day <= length:
            return []
        near = [other for other in range(1, length + 1) if 0 < (first + other - 1) % 7 < 6]
        return [min(near, key=lambda other: abs(other - day))]

    return _each_month(pick)


@cache
def weekday(number: int, which: int = 0) -> Masks:
    """Return each such weekday, or only the month's first (1), last (-1) and so on."""

    def pick(_: int, length: int, first: int) -> Iterable[int]:
        days = range(1 + (number - first) % 7, length + 1, 7)
        if not which:
            return days
        return days[which - 1 : which] if which > 0 else days[::-1][-which - 1 : -which]

    return _each_month(pick)


def merged(sets: Iterable[Masks]) -> Masks:
    """Return the days that are in any of the sets."""
    return tuple(reduce(or_, masks) for masks in zip(*sets, strict=True)) or (0,) * 14


EVERY_DAY: Masks = ((1 << 365) - 1,) * 7 + ((1 << 366) - 1,) * 7

# Every shape of year comes round within this many years, so what has not happened never will.
HORIZON = 40


def mask_of(days: Iterable[int], year: Year) -> int:
    """Return the mask of those of the days that lie in `year`."""
    return sum({1 << (day - year.first) for day in days if year.first <= day < year.end})


def nth_of_each_month(mask: int, numbers: tuple[int, ...], year: Year) -> int:
    """Return the first (1), last (-1) and so on of the mask's days in each month."""
    chosen = 0
    for number in range(1, 13):
        left, days = mask & month(number)[year.shape], []
        while left:
            days.append(left & -left)
            left ^= days[-1]
        for nth in numbers:
            if abs(nth) <= len(days):
                chosen |= days[_counted(nth, len(days)) - 1]
    return chosen


class DaySet:
    """Any set of days, worked out a year at a time.

    Past `last_year` it is empty or, if it `recurs`, as regular as the calendar.
    """

    __slots__ = ("_last_year", "_recurs", "masks")

    def __init__(self, mask: Callable[[Year], int], last_year: int, *, recurs: bool) -> None:
        self.masks: Memo[int, int] = Memo(lambda number: mask(YEARS[number]), 128)
        self._last_year = last_year
        self._recurs = recurs

    def __contains__(self, day: int) -> bool:
        number, _, first, _ = YEAR_OF_DAY[day]
        return self.masks[number] >> (day - first) & 1 == 1

    def first_from(self, day: int) -> int | None:
        """Return `day` if it is in the set, or else the next that is."""
        patience = HORIZON if self._recurs else 0
        while day <= LAST_DAY:
            number, _, first, end = YEAR_OF_DAY[day]
            if mask := self.masks[number] >> (day - first):
                return day + (mask ^ (mask - 1)).bit_length() - 1
            if number > self._last_year and (patience := patience - 1) < 0:
                break
            day = end
        return None

    def between(self, day: int, end: int) -> list[int]:
        """Return those of its days that lie from `day` up to `end`."""
        days: list[int] = []
        while day < end and day <= LAST_DAY:
            number, _, first, new_year = YEAR_OF_DAY[day]
            mask = self.masks[number] >> (day - first)
            days += [day + n for n in range(min(end, new_year) - day) if mask >> n & 1]
            day = new_year
        return days

    def last_until(self, day: int) -> int | None:
        """Return `day` if it is in the set, or else the latest before it, within the horizon."""
        earliest = max(FIRST_DAY, day - HORIZON * 366)
        while day >= earliest:
            number, _, first, _ = YEAR_OF_DAY[day]
            if mask := self.masks[number] & ((2 << (day - first)) - 1):
                return first + mask.bit_length() - 1
            day = first - 1
        return None
