"""Calendars, holidays and triggers."""

from collections.abc import Container
from datetime import date, datetime, time
from typing import Any

from chainsched import (
    At,
    DirectoryChanged,
    Every,
    Holidays,
    Period,
    RRule,
    RunTime,
    Timetable,
    Window,
    as_timetable,
)
from chainsched.config.toml.table import Names, Table, duration
from chainsched.config.values import anything, flag, several, text, zone

TRIGGERS = ("cron", "every", "at", "calendar", "rrule", "watch")

_DAYS = dict.fromkeys(
    ("weekdays", "monthdays", "ultimos", "nth_weekdays", "business_days", "dates", "months"),
    anything,
)
_PERIOD = {
    **_DAYS,
    **dict.fromkeys(("at", "begin", "end"), anything),
    **dict.fromkeys(("every", "repeat"), duration),
    "let_run": flag,
    "when_holiday": text,
}


def moment(value: object) -> date:
    if isinstance(value, str):
        value = (date if len(value) <= len("2030-12-24") else datetime).fromisoformat(value)
    if not isinstance(value, date):
        raise ValueError("write a date and a time, such as 2030-12-24 18:00:00")
    return value


def instant(value: object) -> datetime:
    found = moment(value)
    return found if isinstance(found, datetime) else datetime.combine(found, time())


def holidays(parent: Table) -> Holidays | None:
    if not parent.has("holidays"):
        return None
    table = parent.table("holidays")
    options = table.pick({"weekdays": anything, "when_holiday": text})
    place = table.pick({"country": text, "subdivision": text})
    return table.make(_holidays, table.get("dates", anything, []), **place, **options)


def _holidays(
    dates: Any, country: str | None = None, subdivision: str | None = None, **options: Any
) -> Holidays:
    if country is None and subdivision is not None:
        raise ValueError('a subdivision needs its country, such as country = "DE"')
    return Holidays(dates, [] if country is None else _public(country, subdivision), **options)


def _public(country: str, subdivision: str | None) -> Container[date]:
    try:
        from holidays import country_holidays

        return country_holidays(country, subdiv=subdivision)
    except ImportError:
        raise ValueError("a country's holidays need a package: pip install holidays") from None
    except NotImplementedError as error:
        raise ValueError(f'{error}; use ISO 3166 codes, such as "DE" and "BY"') from None


def calendar(table: Table) -> RunTime | None:
    starts = table.get("at", several(anything)) or []
    periods = [it.make(Period, **it.pick(_PERIOD)) for it in table.tables("periods")]
    options = table.pick({**_DAYS, "when_holiday": text, "once": flag, "timezone": zone})
    return table.make(RunTime, *starts, *periods, holidays=holidays(table), **options)


def window(table: Table, calendars: Names) -> Window | None:
    """A calendar's name, or two times of day."""
    given = table.get("window", text)
    if given is not None and given not in calendars.made and given.count("-") == 1 and ":" in given:
        return table.make(Window, *given.split("-"))
    return table.make(Window.of, table.get("window", calendars) if given is not None else None)


def _rrule(table: Table, start: datetime | None) -> RRule | None:
    """A rule, an exported event, or the name of a file that holds one."""
    given, event = table.get("rrule", text), table.get("event", text)
    if given is not None and given.lower().endswith(".ics") and "\n" not in given:
        return table.get("rrule", lambda name: RRule(_exported(table, name), event=event))
    has_start = "DTSTART" in (given or "").upper()  # and then `start` is only a bound
    return table.make(RRule, given, start=None if has_start else start, event=event)


def _exported(table: Table, name: object) -> str:
    try:
        return table.blueprint.files.read(table.path(name)).decode(errors="replace")
    except OSError as error:
        raise ValueError(error.strerror) from None


def trigger(table: Table, calendars: Names) -> Timetable | DirectoryChanged | None:
    kind = table.one_of(*TRIGGERS)
    if kind == "watch":
        options = table.pick({"regex": text, "interval": duration, "settle": duration})
        options |= table.pick({"on_removal": flag})
        return table.make(DirectoryChanged, table.get("watch", table.path), **options)
    bounds = table.pick({"start": moment, "end": moment, "count": anything})
    start = instant(bounds["start"]) if "start" in bounds else None
    made: Timetable | None
    if kind == "every":
        made = table.make(Every, table.get("every", duration), start=start)
    elif kind == "rrule":
        made = _rrule(table, start)
    elif kind == "at":
        made = table.make(At, table.get("at", instant))
    elif kind == "calendar":
        made = table.make(as_timetable, table.get("calendar", calendars))
    else:
        made = table.get("cron", table.pattern)
    if rule := table.get("when_holiday", text):
        made = made and table.make(type(made).with_holidays, made, when_holiday=rule)
    return table.make(type(made).bounded, made, **bounds) if made and bounds else made
