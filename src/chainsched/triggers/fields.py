"""One field of a pattern: its text as terms, and its terms as the table that the search reads."""

import re
from functools import lru_cache
from typing import NamedTuple

from attrs import frozen

from chainsched._values import near_miss
from chainsched.triggers import years
from chainsched.triggers.english import MONTH_NAMES, WEEKDAY_NAMES


class FieldError(ValueError):
    """What is wrong with a field, and the way out; the parser adds the pattern between them."""

    def __init__(self, problem: str, way_out: str = "") -> None:
        super().__init__(problem + way_out)
        self.problem = problem
        self.way_out = way_out


class NoSuchDate(FieldError):
    """Each field is in order, and no date has them all."""


@frozen(eq=False, repr=False)
class Field:
    name: str
    low: int
    high: int
    examples: str
    names: tuple[str, ...] = ()
    hint: tuple[int, str] | None = None
    """A likely wrong value, and what to say about it."""

    def number(self, word: str) -> int:
        """Return the value of a number or a name, as the field counts."""
        if word.isascii() and word.isdigit():
            value = int(word)
            if not self.low <= value <= self.high:
                hint = f"; {self.hint[1]}" if self.hint and self.hint[0] == value else ""
                raise FieldError(
                    f"{self.name} {value} is out of range {self.low}-{self.high}", hint
                )
            return value
        names = [name.lower() for name in self.names]
        for value, name in enumerate(names, self.low):
            if word.lower() in (name, name[:3]):
                return value
        hint = near_miss(word.lower(), [*names, *(name[:3] for name in names)])
        raise self.unreadable(word, hint)

    def unreadable(self, word: str, hint: str = "") -> FieldError:
        problem = f'{self.name} "{word}" is not understood' if word else f"a {self.name} is missing"
        return FieldError(problem, hint or f"; write it like {self.examples}")


SECOND = Field("second", 0, 59, "30, 0,30, 10-20 or */15")
MINUTE = Field("minute", 0, 59, "30, 0,30, 10-20 or */15", hint=(60, "the full hour is 0"))
HOUR = Field("hour", 0, 23, "9, 9,17, 9-17 or */2", hint=(24, "midnight is 0"))
MONTHDAY = Field(
    "day of month", 1, 31, "1, 1,15, 1-7, */2, L, L-3, 15W or LW", hint=(0, "the first is 1")
)
MONTH = Field("month", 1, 12, "1, jan,jul, jun-aug or */3", MONTH_NAMES, (0, "January is 1"))
_WEEKDAYS = "mon, sat,sun, mon-fri, fri#2 or friL"
WEEKDAY = Field("day of week", 0, 7, _WEEKDAYS, WEEKDAY_NAMES)
QUARTZ_WEEKDAY = Field("day of week", 1, 7, _WEEKDAYS, WEEKDAY_NAMES, (0, "Sunday is 1"))
YEAR = Field("year", 1970, 2099, "2030, 2030,2032, 2030-2035 or 2030/2")


class Range(NamedTuple):
    """Values from `first` to `last`, wrapping if need be. Weekdays are 0, Sunday, to 6."""

    first: int
    last: int
    step: int = 1


class Monthday(NamedTuple):
    """A day that may count from the month's end (-1), or move to the nearest Monday to Friday."""

    number: int
    nearest: bool


class NthWeekday(NamedTuple):
    number: int
    which: int


Term = Range | Monthday | NthWeekday


def whole(field: Field) -> Range:
    """Return what `*` stands for."""
    return Range(0, 6) if field.names is WEEKDAY_NAMES else Range(field.low, field.high)


def terms(field: Field, text: str) -> list[Term]:
    if text == "?" and (field is MONTHDAY or field.names is WEEKDAY_NAMES):
        text = "*"
    return [_term(field, word) for word in text.split(",")]


@lru_cache(maxsize=4096)
def _term(field: Field, word: str) -> Term:
    if field is MONTHDAY and (match := re.fullmatch(r"(?ai)(?:L(?:-(\d+))?|(\d+)(?=W))(W?)", word)):
        back, day, nearest = match.groups()
        if int(back or 0) > 30:
            raise FieldError(f"day of month {word} is before the 1st", "; L-30 is the earliest")
        return Monthday(field.number(day) if day else -1 - int(back or 0), bool(nearest))
    if field is QUARTZ_WEEKDAY and word.upper() == "L":
        return Range(6, 6)
    if field.names is WEEKDAY_NAMES and (match := re.fullmatch(r"(?ai)(\w+)(?:L|#(\d+))", word)):
        which = int(match[2] or -1)
        if which == 0 or which > 5:
            raise FieldError(f"day of week {word} is in no month", "; use #1 to #5, or L for last")
        return NthWeekday((field.number(match[1]) - field.low) % 7, which)
    return _range(field, word)


def _range(field: Field, word: str) -> Range:
    match = re.fullmatch(r"(?a)(?:\*|(\w+)(?:-(\w+))?)(?:/(\d+))?", word)
    if not match:
        raise field.unreadable(word)
    start, end, stride = match.groups()
    everything = whole(field)
    step, size = int(stride or 1), everything.last - everything.first + 1
    if not 1 <= step <= size:
        way_out = "; for a longer interval use Every" if step else ""
        raise FieldError(f"{field.name} step {step} is out of range 1-{size}", way_out)
    if not start:
        return everything._replace(step=step)
    first = field.number(start)
    last = field.number(end) if end else field.high if stride else first
    if field is YEAR and first > last:
        raise FieldError(f"year {word} runs backwards", "; put the earlier year first")
    if field.names is WEEKDAY_NAMES:
        if last - first == 7:
            return everything._replace(step=step)
        first, last = (first - field.low) % 7, (last - field.low) % 7
    return Range(first, last, step)


@lru_cache(maxsize=4096)
def expand(field: Field, span: Range) -> tuple[int, ...]:
    """Return the values of a range. The steps of one that wraps go on past the field's end."""
    first, last, step = span
    low, high, _ = whole(field)
    size = high - low + 1
    end = last if first <= last else last + size
    return tuple(low + (value - low) % size for value in range(first, end + 1, step))


def values(field: Field, text: str) -> list[int]:
    """Return the values of a field's ranges, in order."""
    spans = (term for term in terms(field, text) if isinstance(term, Range))
    return sorted({value for span in spans for value in expand(field, span)})


def waits(field: Field, text: str) -> bytes:
    """Return, for each second, minute or hour, how far it is to the next one that is allowed."""
    allowed, size = values(field, text), field.high + 1
    table: list[int] = []
    for value in (*allowed, allowed[0] + size):
        table += range(value - len(table), -1, -1)
    return bytes(table[:size])


def days(field: Field, text: str) -> years.Masks:
    """Return the days that a day of month, month or day of week field allows."""
    masks = years.merged(_days(field, term) for term in terms(field, text))
    return years.EVERY_DAY if masks == years.EVERY_DAY else masks


@lru_cache(maxsize=1024)
def _days(field: Field, term: Term) -> years.Masks:
    if isinstance(term, NthWeekday):
        return years.weekday(*term)
    if isinstance(term, Monthday):
        return (years.nearest_workday if term.nearest else years.monthday)(term.number)
    if term == whole(field):
        return years.EVERY_DAY
    one = years.monthday if field is MONTHDAY else years.month if field is MONTH else years.weekday
    return years.merged(map(one, expand(field, term)))
