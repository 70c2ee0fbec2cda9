"""The interval of `@every`, which is written as Go writes a duration."""

import re

from chainsched.triggers.fields import FieldError
from chainsched.triggers.simple import MIN_INTERVAL

_NANOSECONDS = {
    "ns": 1,
    "us": 1e3,
    "µs": 1e3,
    "μs": 1e3,
    "ms": 1e6,
    "s": 1e9,
    "m": 6e10,
    "h": 36e11,
}
_AMOUNT = re.compile(rf"([0-9]{{1,12}}(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_NANOSECONDS)})")
DURATION = re.compile(rf"(?:{_AMOUNT.pattern})++")


def interval(text: str) -> float:
    if not DURATION.fullmatch(text):
        problem = f'the interval "{text}" is not understood' if text else "the interval is missing"
        raise FieldError(problem, "; write it like 90s, 1h30m or 500ms, and a day as 24h")
    seconds = (
        sum(float(number) * _NANOSECONDS[unit] for number, unit in _AMOUNT.findall(text)) / 1e9
    )
    if seconds < MIN_INTERVAL:
        raise FieldError(f"the interval {text} is too short", "; the shortest is 1ms")
    return seconds
