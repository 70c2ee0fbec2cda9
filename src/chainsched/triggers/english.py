"""Words for `describe()`."""

from collections.abc import Iterable, Sequence

MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAY_NAMES = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")


def listed(words: Iterable[str], joint: str = "and") -> str:
    *rest, last = words
    return f"{', '.join(rest)} {joint} {last}" if rest else last


def some(items: Sequence[object], plural: str) -> list[str]:
    """Name a few items, or sum up many."""
    if len(items) <= 5:
        return list(map(str, items))
    return [f"{len(items)} {plural} from {items[0]} to {items[-1]}"]


def counted(number: float, noun: str) -> str:
    return f"{number:.12g} {noun}" + ("" if number == 1 else "s")


def ordinal(number: int) -> str:
    """Return "1st", "22nd" and so on; -1 is "last" and -2 is "2nd last"."""
    if number < 0:
        return "last" if number == -1 else f"{ordinal(-number)} last"
    ending = {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{'th' if 11 <= number % 100 <= 13 else ending}"


def duration(seconds: float) -> str:
    parts = []
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        number, seconds = divmod(seconds, size)
        if number:
            parts.append(counted(number, unit))
    if seconds or not parts:
        parts.append(counted(round(seconds, 6), "second"))
    return " ".join(parts)


def every(seconds: float) -> str:
    words = duration(seconds)
    return f"every {words.removeprefix('1 ') if words.count(' ') == 1 else words}"


def time_of_day(seconds: int) -> str:
    """Return "HH:MM", or "HH:MM:SS" if the seconds matter."""
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}"
    return f"{text}:{seconds % 60:02}" if seconds % 60 else text
