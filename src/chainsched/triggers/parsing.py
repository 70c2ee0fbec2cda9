"""From a pattern's text to the rules that the search runs on."""

from functools import lru_cache, partial
from typing import get_args

from chainsched._values import near_miss, one_of, printable
from chainsched.triggers import fields
from chainsched.triggers.fields import FieldError
from chainsched.triggers.memo import Memo
from chainsched.triggers.search import DayRule, Rule
from chainsched.triggers.years import EVERY_DAY, YEARS
from chainsched.types import Dialect

DIALECTS = get_args(Dialect)
MAX_LENGTH = 4096
MAX_ALTERNATIVES = 100

_SHORTHANDS = {
    "@yearly": "0 0 0 1 1 *",
    "@annually": "0 0 0 1 1 *",
    "@monthly": "0 0 0 1 * *",
    "@weekly": "0 0 0 * * sun",
    "@daily": "0 0 0 * * *",
    "@midnight": "0 0 0 * * *",
    "@hourly": "0 0 * * * *",
}

_SECONDS = Memo(partial(fields.waits, fields.SECOND))
_MINUTES = Memo(partial(fields.waits, fields.MINUTE))
_HOURS = Memo(partial(fields.waits, fields.HOUR))
_MONTHDAYS = Memo(partial(fields.days, fields.MONTHDAY))
_MONTHS = Memo(partial(fields.days, fields.MONTH))
_WEEKDAYS = Memo(partial(fields.days, fields.WEEKDAY))
_QUARTZ_WEEKDAYS = Memo(partial(fields.days, fields.QUARTZ_WEEKDAY))
_YEARS: Memo[str, tuple[int, ...]] = Memo(lambda text: tuple(fields.values(fields.YEAR, text)), 256)


class InvalidPatternError(ValueError):
    """A pattern that can't be read, or that can never match."""


@lru_cache(maxsize=2048)
def parse(text: str, dialect: Dialect) -> tuple[Rule, ...]:
    """Return a rule for each alternative of a pattern."""
    if dialect not in DIALECTS:
        one_of(dialect, "dialect", DIALECTS)
    if len(text) > MAX_LENGTH or text.count("|") >= MAX_ALTERNATIVES:
        raise InvalidPatternError(
            f'the pattern "{printable(text[:40])}..." is past the limit of {MAX_LENGTH:,} '
            f"characters and {MAX_ALTERNATIVES} alternatives; use ranges, or several entries"
        )
    try:
        if "|" not in text:
            return (_rule(text, dialect),)
        return tuple(_rule(part, dialect) for part in text.split("|"))
    except FieldError as error:
        raise InvalidPatternError(
            printable(f'{error.problem} in "{text}"{error.way_out}')
        ) from None


def split(text: str, dialect: Dialect) -> list[str]:
    """Return an alternative's second, minute, hour, day, month, weekday and year."""
    words = text.split()
    count = len(words)
    if count == 6:
        return [*words, "*"]
    if dialect == "quartz":
        if count == 7:
            return words
    elif count == 5:
        return ["0", *words, "*"]
    if count == 1 and words[0].startswith("@"):
        return [*_shorthand(words[0].lower()).split(), "*"]
    if dialect == "quartz":
        wanted = "second, minute, hour, day of month, month, day of week and, if you like, year"
    else:
        wanted = "minute, hour, day of month, month and day of week, after a second if you like"
        wanted += '; a year needs dialect="quartz"' if count == 7 else ""
    problem = "there is 1 field" if count == 1 else f"there are {count} fields"
    raise FieldError(problem, f"; write {wanted}")


def has_seconds(text: str) -> bool:
    return len(text.split()) > 5


def either_day(monthday: str, weekday: str, dialect: Dialect) -> bool:
    """Whether it is enough for one of the two day fields to hold."""
    return dialect == "unix" and monthday[0] not in "*?" and weekday[0] not in "*?"


def _shorthand(word: str) -> str:
    if word == "@reboot":
        raise FieldError("@reboot names no time", "; pass it to schedule() on its own, as a str")
    if word not in _SHORTHANDS:
        hint = near_miss(word, _SHORTHANDS) or f"; use one of {', '.join(_SHORTHANDS)}"
        raise FieldError(f"{word} is no shorthand", hint)
    return _SHORTHANDS[word]


def _rule(text: str, dialect: Dialect) -> Rule:
    second, minute, hour, monthday, month, weekday, year = split(text, dialect)
    return (
        _SECONDS[second],
        _MINUTES[minute],
        _HOURS[hour],
        _day_rule(monthday, month, weekday, year, dialect),
        minute[0] == "*" or hour[0] == "*",
    )


@lru_cache(maxsize=1024)
def _day_rule(
    monthday: str, month: str, weekday: str, year: str, dialect: Dialect
) -> DayRule | None:
    monthdays, months = _MONTHDAYS[monthday], _MONTHS[month]
    weekdays = (_QUARTZ_WEEKDAYS if dialect == "quartz" else _WEEKDAYS)[weekday]
    years = None if year == "*" else _YEARS[year]
    if monthdays is months is weekdays is EVERY_DAY and not years:
        return None
    if dialect == "quartz" and monthdays is not EVERY_DAY and weekdays is not EVERY_DAY:
        raise FieldError(
            f"day of month {monthday} and day of week {weekday} are both set",
            "; Quartz needs ? in one of them",
        )
    either = either_day(monthday, weekday, dialect)
    for shape in {YEARS[number].shape for number in years} if years else range(14):
        if either or months[shape] & monthdays[shape] & weekdays[shape]:
            return monthdays, months, weekdays, either, years
    named = zip(
        ("day of month", "month", "day of week", "year"),
        (monthday, month, weekday, year),
        strict=True,
    )
    wanted = " and ".join(f"{name} {value}" for name, value in named if value not in ("*", "?"))
    raise FieldError(f"no date has {wanted}", "; it would never match (a month's last day is L)")
