"""Reads the text of an RFC 5545 recurrence rule, more strictly than dateutil does."""

import re
from datetime import UTC, datetime

from chainsched._values import near_miss, one_of

MAX_LENGTH = 4096
MAX_COUNT = 100_000

UNITS = {
    "SECONDLY": ("second", 1),
    "MINUTELY": ("minute", 60),
    "HOURLY": ("hour", 3600),
    "DAILY": ("day", 86400),
    "WEEKLY": ("week", 7 * 86400),
    "MONTHLY": ("month", 31 * 86400),
    "YEARLY": ("year", 366 * 86400),
}
"""Each frequency's name, and its greatest length in seconds."""

WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")

# A range that starts below 0 counts from the end too, and has no 0.
_RANGES = {
    "INTERVAL": (1, 10**9),
    "COUNT": (1, MAX_COUNT),
    "BYSECOND": (0, 59),
    "BYMINUTE": (0, 59),
    "BYHOUR": (0, 23),
    "BYMONTHDAY": (-31, 31),
    "BYYEARDAY": (-366, 366),
    "BYWEEKNO": (-53, 53),
    "BYMONTH": (1, 12),
    "BYSETPOS": (-366, 366),
}
_DAY = f"({'|'.join(WEEKDAYS)})"
_NAMES = ("FREQ", "UNTIL", "BYDAY", "WKST", *_RANGES)


def parts(rule: str) -> dict[str, str]:
    if len(rule) > MAX_LENGTH:
        raise ValueError(f"the rule is past the limit of {MAX_LENGTH:,} characters")
    found: dict[str, str] = {}
    for part in rule.split(";"):
        name, _, value = part.partition("=")
        if name not in _NAMES or name in found:
            problem = "comes twice" if name in found else f"is unknown{near_miss(name, _NAMES)}"
            raise ValueError(f'in the rule "{rule}", the part "{name}" {problem}')
        if wanted := _wanted(name, value):
            raise ValueError(f'{name} is "{value}" in the rule "{rule}"; write {wanted}')
        found[name] = value
    one_of(found.get("FREQ", ""), f'FREQ in the rule "{rule}"', UNITS)
    if "COUNT" in found and "UNTIL" in found:
        raise ValueError(f'the rule "{rule}" has COUNT and UNTIL; keep one of them')
    if found["FREQ"] not in ("MONTHLY", "YEARLY") and re.search(r"\d", found.get("BYDAY", "")):
        raise ValueError(f'in the rule "{rule}", a numbered BYDAY needs FREQ=MONTHLY or YEARLY')
    return found


def moment(text: str, what: str, time_if_none: str = "T000000") -> datetime:
    try:
        if not re.fullmatch(r"\d{8}(T\d{6}Z?)?", text):
            raise ValueError
        value = datetime.fromisoformat(text.rstrip("Z") if "T" in text else text + time_if_none)
    except ValueError:
        raise ValueError(f'{what} is "{text[:40]}"; write it like 20301224T180000') from None
    return value.replace(tzinfo=UTC) if text.endswith("Z") else value


def _wanted(name: str, value: str) -> str | None:
    """Say what a part should look like, if it doesn't."""
    if name == "WKST" and not re.fullmatch(_DAY, value):
        return "a day such as MO"
    day = rf"([+-]?([1-9]|[1-4]\d|5[0-3]))?{_DAY}"
    if name == "BYDAY" and not re.fullmatch(rf"(?a){day}(,{day})*", value):
        return "days such as MO,WE or 2TU or -1FR"
    if name in _RANGES:
        low, high = _RANGES[name]
        for word in value.split(",") if name.startswith("BY") else [value]:
            number = int(word) if re.fullmatch(r"(?a)[+-]?\d+", word) else low - 1
            if not low <= number <= high or (low < 0 and number == 0):
                return f"{low} to {high:,}" + (", but not 0" if low < 0 else "")
    return None
