"""A pattern in plain English."""

from chainsched.triggers import fields
from chainsched.triggers.english import MONTH_NAMES, WEEKDAY_NAMES, listed, ordinal, time_of_day
from chainsched.triggers.fields import HOUR, MINUTE, SECOND, Field, Monthday, NthWeekday, Term
from chainsched.triggers.parsing import either_day, split, weekday_field
from chainsched.types import Dialect

_MAX_LISTED_TIMES = 6


def describe(text: str, dialect: Dialect) -> str:
    return "; and ".join(_alternative(part, dialect) for part in text.split("|"))


def _alternative(text: str, dialect: Dialect) -> str:
    second, minute, hour, monthday, month, weekday, year = split(text, dialect)
    monthdays = _field(fields.MONTHDAY, monthday)
    week = weekday_field(dialect)
    if monthdays:
        monthdays += " of the month"
    if either_day(monthday, weekday, dialect):
        weekdays = _field(week, weekday)
        days = f"on {monthdays} and on {weekdays}" if monthdays and weekdays else ""
    elif monthdays:
        weekdays = _field(week, weekday, "or")
        days = f"on {monthdays} if it is {weekdays}" if weekdays else f"on {monthdays}"
    else:
        weekdays = _field(week, weekday)
        days = weekdays and f"on {weekdays}"
    months, years = _field(fields.MONTH, month), _field(fields.YEAR, year)
    clock_times = _clock_times(second, minute, hour)
    parts = (
        clock_times or _recurring_times(second, minute, hour),
        days or (clock_times and "every day"),
        months and f"in {months}",
        years and f"in {years}",
    )
    return " ".join(filter(None, parts))


def _clock_times(second: str, minute: str, hour: str) -> str:
    """List the times of day, if they are few."""
    seconds, minutes, hours = map(fields.values, (SECOND, MINUTE, HOUR), (second, minute, hour))
    if len(seconds) * len(minutes) * len(hours) > _MAX_LISTED_TIMES:
        return ""
    times = (h * 3600 + m * 60 + s for h in hours for m in minutes for s in seconds)
    return f"at {listed(map(time_of_day, times))}"


def _recurring_times(second: str, minute: str, hour: str) -> str:
    units = [(SECOND, second), (MINUTE, minute), (HOUR, hour)]
    while fields.values(*units[0]) == [0] and len(units) > 1:
        del units[0]
    parts: list[str] = []
    for field, text in units:
        words = _field(field, text)
        if words and not words.startswith("every"):
            plural = "s" * (len(fields.values(field, text)) > 1)
            words = f"{field.name}{plural} {words}"
        # "Every minute of every hour" says no more than "every minute".
        if words or not (parts and parts[-1].startswith("every")):
            parts.append(words or f"every {field.name}")
    phrase = " of ".join(parts)
    if phrase.startswith("every"):
        return phrase
    return f"at minute 0 of {phrase}" if len(units) == 1 else f"at {phrase}"


def _field(field: Field, text: str, joint: str = "and") -> str:
    """Return a field's terms in words, or nothing if it allows every value."""
    terms = fields.terms(field, text)
    if fields.whole(field) in terms:
        return ""
    return listed(dict.fromkeys(_term(field, term) for term in terms), joint)


def _term(field: Field, term: Term) -> str:
    if isinstance(term, NthWeekday):
        return f"the {ordinal(term.which)} {WEEKDAY_NAMES[term.number]} of the month"
    if isinstance(term, Monthday):
        day = f"the {ordinal(term.number)}" + (" day" if term.number < 0 else "")
        if term.nearest:
            return "the last weekday" if term.number == -1 else f"the weekday nearest {day}"
        return day
    values = fields.expand(field, term)
    if len(values) == 1 or (term.step > 1 and field.names):
        return ", ".join(_value(field, value) for value in values)
    span = f"{_value(field, term.first)} to {_value(field, term.last)}"
    if term.step == 1:
        return span
    unit = "day" if field is fields.MONTHDAY else field.name
    steps = f"every {ordinal(term.step)} {unit}"
    return steps if term._replace(step=1) == fields.whole(field) else f"{steps} from {span}"


def _value(field: Field, value: int) -> str:
    if field is fields.MONTHDAY:
        return f"the {ordinal(value)}"
    if field is fields.MONTH:
        return MONTH_NAMES[value - 1]
    return WEEKDAY_NAMES[value] if field.names else str(value)
