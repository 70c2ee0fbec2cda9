"""The days on which work is not done, and what becomes of the times that fall on them."""

from collections.abc import Container, Iterable, Iterator, KeysView, Mapping
from copy import deepcopy
from datetime import date
from functools import cached_property
from typing import Any, Union

from attrs import field, frozen

from chainsched._values import checked_date, one_of
from chainsched.triggers import english, years
from chainsched.triggers.days import (
    Names,
    weekday_names,
    weekday_numbers,
    weekday_words,
)
from chainsched.triggers.years import DaySet, Year, date_of, day_of
from chainsched.types import WhenHoliday

HOLIDAY_RULES: dict[WhenHoliday, str] = {
    "suppress": "except on holidays",
    "ignore": "on holidays too",
    "previous": "or the working day before if that is a holiday",
    "next": "or the working day after if that is a holiday",
}
MOVING_RULES = ("previous", "next")

HolidaySource = Union["Holidays", date, str, Iterable[date | str], Container[date]]


@frozen(init=False)
class Holidays:
    """Dates, weekdays, and any containers of dates, such as those of the `holidays` package.

    `when_holiday` says what becomes of a time on a holiday, unless its trigger says otherwise.
    """

    dates: frozenset[date]
    weekdays: tuple[int, ...]
    containers: tuple[Container[date], ...] = field(hash=False)
    when_holiday: WhenHoliday

    def __init__(
        self, *sources: HolidaySource, weekdays: Names = (), when_holiday: WhenHoliday = "suppress"
    ) -> None:
        dates: set[date] = set()
        numbers = set(weekday_numbers(weekdays))
        containers: list[Container[date]] = []
        for source in sources:
            if isinstance(source, Holidays):
                dates |= source.dates
                numbers.update(source.weekdays)
                containers += [other for other in source.containers if other not in containers]
            elif isinstance(source, date | str):
                dates.add(checked_date(source))
            elif _is_plain(source) and isinstance(source, Iterable):
                dates.update(map(checked_date, source))
            elif isinstance(source, Container):
                containers.append(_private(source))
            else:
                raise TypeError(f"holidays are dates or a container of dates, not {source!r}")
        self.__attrs_init__(
            frozenset(dates), tuple(sorted(numbers)), tuple(containers), checked_rule(when_holiday)
        )

    def __contains__(self, day: date) -> bool:
        return day_of(day) not in self.working_days

    def __or__(self, other: HolidaySource) -> "Holidays":
        """Return the days of both, under the rule of the left."""
        return Holidays(self, other, when_holiday=self.when_holiday)

    @cached_property
    def working_days(self) -> DaySet:
        weekly = years.merged(map(years.weekday, self.weekdays))
        dates = list(map(day_of, self.dates))

        def mask(year: Year) -> int:
            closed = weekly[year.shape] | years.mask_of(dates, year)
            for container in map(_private, self.containers):
                days = range(year.first, year.end)
                closed |= years.mask_of((day for day in days if date_of(day) in container), year)
            return years.EVERY_DAY[year.shape] & ~closed

        return DaySet(mask, 0, recurs=True)

    @cached_property
    def business_days(self) -> DaySet:
        """The working days, less Saturday and Sunday unless it names a weekend of its own."""
        if self.weekdays:
            return self.working_days
        working, week = self.working_days, years.merged(map(years.weekday, range(1, 6)))
        return DaySet(lambda year: working.masks[year.number] & week[year.shape], 0, recurs=True)

    def moved_to(self, day: int, rule: WhenHoliday) -> range:
        """Return the holidays whose times the rule moves to `day`, the nearest first."""
        working = self.working_days
        if rule not in MOVING_RULES or day not in working:
            return range(0)
        if rule == "next":
            edge, step = working.last_until(day - 1), -1
        else:
            edge, step = working.first_from(day + 1), 1
        return range(0) if edge is None else range(day + step, edge, step)

    @property
    def is_foreign(self) -> bool:
        """Whether looking a day up may call a user's code."""
        return not all(map(_is_packaged, self.containers))

    def describe(self) -> str:
        words = [
            *weekday_words(self.weekdays),
            *english.some(sorted(self.dates), "dates"),
            *(f"those of {type(container).__name__}" for container in self.containers),
        ]
        return english.listed(words) if words else "the scheduler's"

    def to_data(self) -> dict[str, Any]:
        if self.containers:
            raise TypeError(
                f"the holidays in a {type(self.containers[0]).__name__} can't be stored as data; "
                "give them to the scheduler, or pass a list of their dates"
            )
        return {
            "dates": sorted(day.isoformat() for day in self.dates),
            "weekdays": weekday_names(self.weekdays),
            "when_holiday": self.when_holiday,
        }

    def sketch(self, now: float) -> dict[str, Any]:
        """Return data for `from_sketch`, with the years about now of each packaged calendar."""
        if self.is_foreign:
            return {"words": self.describe()}
        year, listed = date.fromtimestamp(now).year, list[date]()
        days = range(date(year - 1, 1, 1).toordinal(), date(year + 3, 1, 1).toordinal())
        for container in map(_private, self.containers):
            listed += [day for day in map(date.fromordinal, days) if day in container]
        weekdays = weekday_names(self.weekdays)
        plain = Holidays(self.dates, listed, weekdays=weekdays, when_holiday=self.when_holiday)
        return {"words": self.describe(), **plain.to_data()}


def from_sketch(data: Mapping[str, Any]) -> Holidays | None:
    """Return None if only a user's code knows the days."""
    if "dates" not in data:
        return None
    return Holidays(data["dates"], weekdays=data["weekdays"], when_holiday=data["when_holiday"])


def checked_rule(rule: WhenHoliday) -> WhenHoliday:
    one_of(rule, "when_holiday", HOLIDAY_RULES)
    return rule


def as_holidays(source: HolidaySource) -> Holidays:
    return source if isinstance(source, Holidays) else Holidays(source)


def _is_plain(source: object) -> bool:
    """Whether iterating gives all its dates. A subclass may add more as it is asked."""
    return (
        type(source) in (list, tuple, set, frozenset, dict)
        or isinstance(source, Iterator | KeysView)
        or not isinstance(source, Container)
    )


def _is_packaged(container: Container[date]) -> bool:
    return type(container).__module__.startswith("holidays.")


def _private(container: Container[date]) -> Container[date]:
    # The package's calendars fill in a year when asked about it, which changes what they equal
    # and is not safe across threads.
    return deepcopy(container) if _is_packaged(container) else container
