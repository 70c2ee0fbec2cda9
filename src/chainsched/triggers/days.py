"""Which days a calendar chooses, from the options that `RunTime`, `Period` and `Window` share."""

from collections.abc import Iterable
from datetime import date
from typing import Any, TypedDict

from attrs import evolve, frozen

from chainsched._values import checked_date
from chainsched.triggers import english, fields, years
from chainsched.triggers.english import MONTH_NAMES, WEEKDAY_NAMES, listed, ordinal
from chainsched.triggers.years import DaySet, Year, day_of

Names = str | Iterable[str]
Dates = date | str | Iterable[date | str]

_SHORT_WEEKDAYS = tuple(name[:3].lower() for name in WEEKDAY_NAMES)


class DayOptions(TypedDict, total=False):
    """A day is chosen if any of the first six name it, and it is in one of the `months`."""

    dates: Dates | None
    weekdays: Names | None
    monthdays: int | Iterable[int] | None
    ultimos: int | Iterable[int] | None
    nth_weekdays: tuple[int, str] | Iterable[tuple[int, str]] | None
    business_days: int | Iterable[int] | None
    months: int | str | Iterable[int | str] | None


@frozen
class Days:
    """`DayOptions` in one spelling. Weekdays count from 0, Sunday; ultimos are days below 0."""

    dates: tuple[date, ...] = ()
    weekdays: tuple[int, ...] = ()
    monthdays: tuple[int, ...] = ()
    nth_weekdays: tuple[tuple[int, int], ...] = ()
    months: tuple[int, ...] = ()
    business_days: tuple[int, ...] = ()

    @classmethod
    def of(cls, options: DayOptions) -> "Days":
        given: dict[str, list[Any]] = {name: [] for name in DayOptions.__annotations__}
        for name, value in options.items():
            if name not in given:
                raise TypeError(f'unknown option "{name}"; days are chosen by {listed(given)}')
            if value is not None:
                given[name] = several(value)
                if not given[name]:
                    raise ValueError(f"{name} is empty, so it never fires; leave it out for all")
        pairs = given["nth_weekdays"]
        monthdays = {_number(day, "monthdays", -31, 31) for day in given["monthdays"]}
        monthdays |= {-1 - _number(day, "ultimos", 0, 30) for day in given["ultimos"]}
        business_days = {_number(day, "business_days", -31, 31) for day in given["business_days"]}
        if pairs and isinstance(pairs[0], int):
            pairs = [pairs]
        return cls(
            tuple(sorted(set(map(checked_date, given["dates"])))),
            weekday_numbers(given["weekdays"]),
            tuple(sorted(monthdays)),
            tuple(sorted({nth for pair in pairs for nth in _nth_weekdays(pair)})),
            _values(fields.MONTH, [str(month) for month in given["months"]]),
            tuple(sorted(business_days, key=lambda day: (day < 0, day))),
        )

    @property
    def recurs(self) -> bool:
        monthly = self.monthdays or self.nth_weekdays or self.business_days
        return bool(self.weekdays or monthly or not self.dates)

    @property
    def avoids_holidays(self) -> bool:
        """Whether it names only business days, which leave a rule for holidays nothing to do."""
        return bool(self.business_days) and evolve(self, months=(), business_days=()) == Days()

    @property
    def last_year(self) -> int:
        """The last year that is named by a date."""
        return self.dates[-1].year if self.dates else 0

    def over(self, defaults: "Days") -> "Days":
        """Return these days, with the defaults' choice of days or months where they make none."""
        chosen = self if evolve(self, months=()) != Days() else defaults
        return evolve(chosen, months=self.months or defaults.months)

    def as_set(self, counted: DaySet) -> DaySet:
        """Return the chosen days. `business_days` are numbered among the `counted` ones."""
        sets = [
            *map(years.weekday, self.weekdays),
            *map(years.monthday, self.monthdays),
            *(years.weekday(number, which) for which, number in self.nth_weekdays),
        ]
        yearly = years.merged(sets) if sets or self.dates or self.business_days else years.EVERY_DAY
        months = years.merged(map(years.month, self.months)) if self.months else years.EVERY_DAY
        dates = list(map(day_of, self.dates))

        def mask(year: Year) -> int:
            days = yearly[year.shape] | years.mask_of(dates, year)
            if self.business_days:
                days |= years.nth_of_each_month(
                    counted.masks[year.number], self.business_days, year
                )
            return days & months[year.shape]

        return DaySet(mask, self.last_year, recurs=self.recurs)

    def describe(self) -> str:
        chosen = [
            *weekday_words(self.weekdays),
            *(f"the {ordinal(day)} day of the month" for day in self.monthdays),
            *(
                f"the {ordinal(which)} {WEEKDAY_NAMES[number]} of the month"
                for which, number in self.nth_weekdays
            ),
            *(f"the {ordinal(day)} working day of the month" for day in self.business_days),
            *english.some(self.dates, "dates"),
        ]
        months = [MONTH_NAMES[number - 1] for number in self.months]
        words = f"on {listed(chosen)}" if chosen else "every day"
        return f"{words} in {listed(months)}" if months else words

    def to_data(self) -> dict[str, Any]:
        """Return the `DayOptions` that give these days, as JSON."""
        options = {
            "dates": [day.isoformat() for day in self.dates],
            "weekdays": weekday_names(self.weekdays),
            "monthdays": list(self.monthdays),
            "nth_weekdays": [[which, _SHORT_WEEKDAYS[day]] for which, day in self.nth_weekdays],
            "business_days": list(self.business_days),
            "months": list(self.months),
        }
        return {name: value for name, value in options.items() if value}


def several(value: object) -> list[Any]:
    """Return the items of an option that takes one value or many."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def weekday_numbers(names: Names) -> tuple[int, ...]:
    words = several(names)
    for word in words:
        # To cron 5 is Friday and to Python it is Saturday, so a bare number would mislead someone.
        if not isinstance(word, str):
            raise TypeError(f'weekdays are names such as "sat sun" or "mon-fri", not {word!r}')
    return _values(fields.WEEKDAY, words)


def weekday_names(numbers: Iterable[int]) -> list[str]:
    return [_SHORT_WEEKDAYS[number] for number in numbers]


def weekday_words(numbers: Iterable[int]) -> list[str]:
    names = [WEEKDAY_NAMES[number % 7] for number in sorted(number or 7 for number in numbers)]
    return ["Monday to Friday"] if names == list(WEEKDAY_NAMES[1:6]) else names


def _values(field: fields.Field, texts: list[str]) -> tuple[int, ...]:
    """Read names, numbers and ranges as a pattern does, with spaces or commas between them."""
    if not texts:
        return ()
    text = ",".join(" ".join(texts).replace(",", " ").split())
    try:
        if any(not isinstance(term, fields.Range) for term in fields.terms(field, text)):
            raise ValueError(f'for weekdays such as "{text}" use nth_weekdays=(2, "fri")')
        return tuple(fields.values(field, text))
    except fields.FieldError as error:
        raise ValueError(str(error)) from None


def _number(value: int, what: str, low: int, high: int) -> int:
    """Check a number that, if it may count from the end, has no 0."""
    if type(value) is not int or not low <= value <= high or (low < 0 and value == 0):
        allowed = f"1 to {high}, or -1 (the last) to {low}" if low < 0 else f"{low} to {high}"
        raise ValueError(f"{what} must be {allowed}, not {value!r}")
    return value


def _nth_weekdays(pair: tuple[int, str]) -> list[tuple[int, int]]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(f'nth_weekdays are pairs such as (2, "tue") or (-1, "fri"), not {pair!r}')
    which = _number(pair[0], "the number in nth_weekdays", -5, 5)
    return [(which, number) for number in weekday_numbers(pair[1])]
