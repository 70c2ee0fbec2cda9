"""From a pattern's text to the rules that the search runs on."""

import re
from datetime import tzinfo
from functools import lru_cache, partial
from typing import get_args

from chainsched._values import near_miss, one_of, printable, zone_of
from chainsched.triggers import fields
from chainsched.triggers.fields import Field, FieldError, NoSuchDate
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


class NeverMatchesError(InvalidPatternError):
    """A pattern with no other fault than that. `reason` names the fields."""

    reason = ""


Parsed = tuple[tuple[Rule, ...], tzinfo | None, str, str | None]
"""A rule for each alternative, the zone of a prefix, the fields alone, and the seed if it counts.

With a seed the fields have values in place of each H. An H without one leaves no rules.
"""


@lru_cache(maxsize=2048)
def parse(text: str, dialect: Dialect, seed: str | None = None) -> Parsed:
    if dialect not in DIALECTS:
        one_of(dialect, "dialect", DIALECTS)
    if len(text) > MAX_LENGTH or text.count("|") >= MAX_ALTERNATIVES:
        raise InvalidPatternError(
            f'the pattern "{printable(text[:40])}..." is past the limit of {MAX_LENGTH:,} '
            f"characters and {MAX_ALTERNATIVES} alternatives; use ranges, or several entries"
        )
    try:
        zone, plain = without_zone(text) if "=" in text else (None, text)
        if "H" in plain and re.search(r"\bH\b", plain):
            plain = "|".join(_chosen(part, dialect, seed) for part in plain.split("|"))
            rules = tuple(_rule(part, dialect) for part in plain.split("|"))
            return () if seed is None else rules, zone, plain, seed
        if "|" not in plain:
            return (_rule(plain, dialect),), zone, plain, None
        return tuple(_rule(part, dialect) for part in plain.split("|")), zone, plain, None
    except FieldError as error:
        raise refusal(text, dialect, error) from None


def refusal(text: str, dialect: Dialect, error: FieldError) -> InvalidPatternError:
    from chainsched.triggers.notations import recognised

    message = printable(f'{error.problem} in "{text}"{error.way_out}')
    if isinstance(error, NoSuchDate):
        never = NeverMatchesError(message)
        never.reason = error.problem
        return never
    if advice := recognised(text, dialect):
        shown = text if len(text) <= 100 else f"{text[:40]}..."
        message = printable(f'"{shown}" is {advice}')
    return InvalidPatternError(message)


def without_zone(text: str) -> tuple[tzinfo | None, str]:
    """Return the zone that a prefix names, if there is one, and the rest."""
    match = re.match(r"\s*(?:CRON_)?TZ=(\S*)", text)
    if re.search(r"\b(?:CRON_)?TZ=", text[match.end() if match else 0 :]):
        raise FieldError("a zone is out of place", "; one CRON_TZ= comes first, and is for all")
    if not match:
        return None, text
    try:
        return zone_of(match[1]), text[match.end() :]
    except ValueError as error:
        problem, semicolon, way_out = str(error).rpartition(";")
        raise FieldError(problem, semicolon + way_out) from None


def split(text: str, dialect: Dialect) -> list[str]:
    """Return an alternative's second, minute, hour, day, month, weekday and year."""
    words = text.split()
    count = len(words)
    if dialect == "supercronic" and 5 <= count <= 7:
        return _supercronic_fields(words)
    if count == 6:
        return [*words, "*"]
    if dialect == "quartz":
        if count == 7:
            return words
    elif count == 5:
        return ["0", *words, "*"]
    if words and words[0].startswith("@") and (count == 1 or words[0].lower() == "@every"):
        return [*_shorthand(words[0].lower()).split(), "*"]
    wanted = "minute, hour, day of month, month and day of week"
    if dialect == "quartz":
        wanted = "second, minute, hour, day of month, month, day of week and, if you like, year"
    elif dialect == "supercronic":
        wanted += ", with a year after them if you like, and then also a second before them"
    else:
        wanted += ", after a second if you like"
        wanted += '; a year needs dialect="quartz"' if count == 7 else ""
    problem = "there is 1 field" if count == 1 else f"there are {count} fields"
    raise FieldError(problem, f"; write {wanted}")


def _supercronic_fields(words: list[str]) -> list[str]:
    if len(words) == 6 and not re.match(r"[*?]|\d{4}", words[5]):
        raise FieldError(
            f'to supercronic the sixth field, "{words[5]}", is the year',
            "; for seconds, add * as a seventh",
        )
    words = ["*" if {"*", "?"} & {*word.split(",")} else word for word in words]
    if len(words) < 7:
        words = ["0", *words, "*"][:7]
    # Its week ends on Saturday, so that "1/2" does not reach Sunday.
    words[5] = re.sub(r"(?<![^,])(\w+)/", r"\1-6/", words[5])
    return words


def has_seconds(text: str, dialect: Dialect) -> bool:
    return len(text.split()) > (6 if dialect == "supercronic" else 5)


def either_day(monthday: str, weekday: str, dialect: Dialect) -> bool:
    """Whether it is enough for one of the two day fields to hold."""
    if dialect == "supercronic":
        return monthday != "*" and weekday != "*"
    return dialect == "unix" and monthday[0] not in "*?" and weekday[0] not in "*?"


def weekday_field(dialect: Dialect) -> Field:
    return fields.QUARTZ_WEEKDAY if dialect == "quartz" else fields.WEEKDAY


def _chosen(text: str, dialect: Dialect, seed: str | None) -> str:
    """Return an alternative with values in place of each H."""
    from chainsched.triggers.hashed import chosen

    words = text.split()
    split(text, dialect)
    days = (fields.MONTHDAY, fields.MONTH, weekday_field(dialect), fields.YEAR)
    kinds = (fields.SECOND, fields.MINUTE, fields.HOUR, *days)[not has_seconds(text, dialect) :]
    return " ".join(chosen(kind, word, seed) for kind, word in zip(kinds, words, strict=False))


def _shorthand(word: str) -> str:
    if word == "@reboot":
        raise FieldError("@reboot names no time", "; pass it to schedule() on its own, as a str")
    if word == "@every":
        raise FieldError("@every is an interval", "; pass it to schedule() on its own, as a str")
    if word not in _SHORTHANDS:
        known = [*_SHORTHANDS, "@every"]
        hint = near_miss(word, known) or f"; use one of {', '.join(known)}"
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
    raise NoSuchDate(f"no date has {wanted}", "; it would never match (a month's last day is L)")
