"""Checks and conversions for the plain values that users hand to every part of the library."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from datetime import date, datetime, timedelta, tzinfo
from enum import Enum
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from zoneinfo import ZoneInfo, available_timezones

from chainsched._tzinfo import moment_at, standard_moment, standard_zone, system_zone

if TYPE_CHECKING:
    from pathlib import Path

Duration = float | timedelta
T = TypeVar("T")

MAX_SECONDS = 1000 * 365 * 86400.0
MAX_NAME = MAX_TITLE = 1000
MAX_PRIORITY = 1_000_000


def seconds(value: Duration, what: str, *, positive: bool = False) -> float:
    """Return a duration in seconds; `what` names it in the error."""
    if isinstance(value, timedelta):
        number = value.total_seconds()
    elif isinstance(value, int | float) and not isinstance(value, bool):
        number = value
    else:
        raise TypeError(f"{what} must be a number of seconds or a timedelta, not {value!r}")
    if not 0 <= number <= MAX_SECONDS or (positive and number == 0):
        least = "more than 0" if positive else "0 or more"
        raise ValueError(f"{what} must be {least} seconds and under 1,000 years, not {value!r}")
    return float(number)


def optional_seconds(value: Duration | None, what: str, *, positive: bool = False) -> float | None:
    return None if value is None else seconds(value, what, positive=positive)


def whole_number(value: int, what: str, least: int = 1) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or value < least:
        raise ValueError(f"{what} must be a whole number, {least} or more, not {value!r}")
    return value


def check_page(limit: int | None, offset: int) -> None:
    whole_number(offset, "offset", 0)
    if limit is not None:
        whole_number(limit, "limit", 0)


def checked_regex(regex: str | re.Pattern[str] | None) -> re.Pattern[str] | None:
    """Return it compiled, or raise TypeError or ValueError. None stays None."""
    if regex is None:
        return None
    if not isinstance(getattr(regex, "pattern", regex), str):
        raise TypeError(f"regex must be a str or a pattern compiled from one, not {regex!r}")
    try:
        return re.compile(regex)
    except re.error as error:
        raise ValueError(
            f'regex "{regex}" is no regular expression: {error}; for "*.csv" write "\\.csv$"'
        ) from None


def checked_name(value: str, what: str) -> str:
    """Return an id or a name that every store can index and every terminal can show."""
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a str, not {value!r}")
    if not (0 < len(value) <= MAX_NAME and value.isprintable() and len(value.encode()) <= MAX_NAME):
        raise ValueError(
            f"{what} must be printable, and 1 to {MAX_NAME} bytes long: {value[:80]!r}"
        )
    return value


def checked_priority(priority: int) -> int:
    if not isinstance(priority, int) or abs(priority) > MAX_PRIORITY:
        raise ValueError(f"priority must be a whole number within ±{MAX_PRIORITY:,}: {priority!r}")
    return priority


def checked_title(title: str | None) -> str | None:
    if title is not None and not (isinstance(title, str) and len(title) <= MAX_TITLE):
        raise ValueError(
            f"a title must be a str of up to {MAX_TITLE:,} characters, not {title!r:.80}"
        )
    return title


def value_text(value: object, name: str) -> str:
    """Return the text of a value that counts as a key, or stands in an id or a path."""
    value = value.value if isinstance(value, Enum) else value
    is_plain = isinstance(value, str | int | float | date | os.PathLike)
    if not is_plain and type(value).__name__ not in ("UUID", "Decimal"):
        raise ValueError(
            f'"{name}" is a {type(value).__name__}, and must be a text, a number, a date or a UUID'
        )
    return str(value)


def checked_date(value: date | str) -> date:
    if isinstance(value, str):
        try:
            value = date.fromisoformat(value)
        except ValueError:
            raise ValueError(f'"{value}" is no date; write it like "2030-12-24"') from None
    if not isinstance(value, date) or isinstance(value, datetime):
        raise TypeError(f'expected a date, or a str such as "2030-12-24", not {value!r}')
    return value


def printable(text: str) -> str:
    """Escape whatever `checked_name` would refuse for not being printable."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def folded(text: str) -> str:
    """Return text as a search compares it: in no case, and with plain, single spaces."""
    return printable(" ".join(text.casefold().split()))


def checked_search(search: str | None) -> str | None:
    if search is not None and not isinstance(search, str):
        raise TypeError(f"search must be a str, not {search!r}")
    return folded(search or "") or None


def counted(number: int, one: str, many: str | None = None) -> str:
    """Return "1 run" or "1,200 runs"; `many` is for a plural that is not made with an s."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def near_miss(word: object, known: Iterable[str]) -> str:
    """Return the end of an error message that suggests the closest known word, if any."""
    from difflib import get_close_matches

    matches = get_close_matches(str(word), list(known), n=1)
    return f'; did you mean "{matches[0]}"?' if matches else ""


def one_of(value: str, what: str, choices: Collection[str]) -> str:
    """Return the value, or raise a ValueError that names `what` and lists the choices."""
    if value not in choices:
        listed = ", ".join(f'"{choice}"' for choice in choices)
        raise ValueError(f"{what} is {value!r}, not one of {listed}{near_miss(value, choices)}")
    return value


def zone_of(zone: str | tzinfo | None) -> tzinfo:
    """Return the zone that a name or a tzinfo stands for; None is the system's."""
    if zone is None:
        return _system_zone()
    if isinstance(zone, tzinfo):
        return standard_zone(zone)
    if not isinstance(zone, str):
        raise TypeError(f'timezone must be a name such as "Europe/Berlin" or a tzinfo: {zone!r}')
    try:
        return ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        hint = near_miss(zone, available_timezones()) or '; use a name such as "Europe/Berlin"'
        raise ValueError(f'unknown timezone "{zone}"{hint}') from None


@cache
def _system_zone() -> tzinfo:
    """By its name where it has one, which is the only form that a store can keep."""
    if named := system_zone():
        return named
    from dateutil.tz import tzlocal

    return standard_zone(tzlocal())


def timestamp(moment: datetime, zone: tzinfo) -> float:
    """Return the instant of `moment`, which is read in `zone` if it is naive."""
    if not isinstance(moment, datetime):
        raise TypeError(f"expected a datetime, not {moment!r}")
    return standard_moment(moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()


def absolute(path: "str | os.PathLike[str]", *, with_home: bool = False) -> "Path":
    from pathlib import Path  # which few programs need, and which takes long to load

    return (Path(path).expanduser() if with_home else Path(path)).absolute()


def is_in_use(error: OSError) -> bool:
    """Whether Windows has refused because the file is open elsewhere: a sharing violation."""
    return getattr(error, "winerror", None) == 32


def moment(timestamp: float | None, zone: tzinfo) -> datetime | None:
    return None if timestamp is None else moment_at(timestamp, zone)


def show(timestamp: float, zone: tzinfo) -> str:
    return moment_at(timestamp, zone).isoformat(" ", "seconds")


class once(Generic[T]):
    """Like `cached_property`, which before Python 3.12 holds one lock for all instances."""

    def __init__(self, method: Callable[[Any], T]) -> None:
        self._method = method

    def __get__(self, instance: object, owner: type | None = None) -> T:
        value: T = vars(instance).setdefault(self._method.__name__, self._method(instance))
        return value
