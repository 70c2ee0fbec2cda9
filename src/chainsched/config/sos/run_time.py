"""`<run_time>`, `<schedule>` and `<holidays>`."""

from collections.abc import Iterator
from datetime import date, datetime
from itertools import pairwise
from typing import Any, NamedTuple

from chainsched import Holidays, Period, RunTime, Timetable
from chainsched.config import values
from chainsched.config.sos.element import Element, duration
from chainsched.support import near_miss

Options = dict[str, Any]

_RULES = {
    "suppress": "suppress",
    "ignore_holiday": "ignore",
    "previous_non_holiday": "previous",
    "next_non_holiday": "next",
}
_PERIOD = {
    **dict.fromkeys(("single_start", "begin", "end"), values.name),
    **dict.fromkeys(("repeat", "absolute_repeat"), duration),
    "let_run": values.flag,
    "when_holiday": values.choice(_RULES),
}
_STARTS = ("single_start", "repeat", "absolute_repeat")
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "sunday monday tuesday wednesday thursday friday saturday"


class Times(NamedTuple):
    calendar: Timetable | None = None
    starts: bool = False
    """Whether it is a trigger."""
    confines: bool = False
    """Whether it is a window."""


class Schedules:
    """The named schedules, each with its substitutes in their places."""

    def __init__(self, elements: dict[str, Element]) -> None:
        self._times = {name: _times(element) for name, element in elements.items()}
        substitutes: dict[str, list[tuple[datetime, datetime, str]]] = {}
        for name, element in elements.items():
            element.get("title", values.text)
            start = element.get("valid_from", _local, datetime.min)
            end = element.get("valid_to", _local, datetime.max)
            other = self._name(element, "substitute")
            if other and elements[other].has("substitute"):
                element.complain(f'"{other}" is a substitute itself, so it can have none')
            elif other:
                substitutes.setdefault(other, []).append((start, end, name))
            elif not element.has("substitute") and (start, end) != (datetime.min, datetime.max):
                element.complain("valid_from and valid_to need a substitute")
        for other, spells in substitutes.items():
            for (_, end, first), (start, _, second) in pairwise(sorted(spells)):
                if start < end:
                    elements[second].complain(f'"{first}" replaces "{other}" at that time too')
            for start, end, name in spells:
                self._substitute(elements[name], other, name, start, end)

    def times(self, owner: Element) -> Times | None:
        """Return the times of a job or an order, or None if it has no `<run_time>`."""
        element = owner.one("run_time")
        if element is None:
            return None
        if not (element.has("schedule") and element.given["schedule"]):
            return _times(element)
        element.skip()
        name = self._name(element, "schedule")
        return self._times[name] if name else Times()

    def _name(self, element: Element, key: str) -> str | None:
        name = element.get(key, element.resolve)
        if name is not None and name not in self._times:
            element.complain(f'there is no schedule "{name}"{near_miss(name, self._times)}')
            return None
        return name

    def _substitute(
        self, element: Element, usual: str, name: str, start: datetime, end: datetime
    ) -> None:
        old, new = self._times[usual], self._times[name]
        calendar = element.make(
            Timetable.substituted,
            old.calendar,
            new.calendar,
            start=None if start == datetime.min else start,
            end=None if end == datetime.max else end,
        )
        self._times[usual] = Times(calendar, old.starts or new.starts, old.confines or new.confines)


def moment(value: str) -> datetime:
    try:
        return datetime.fromisoformat(value.strip())
    except ValueError:
        raise ValueError("write yyyy-mm-dd HH:MM or yyyy-mm-dd HH:MM:SS") from None


def _local(value: str) -> datetime:
    if (found := moment(value)).tzinfo is not None:
        raise ValueError("write it with no offset, and name the zone in time_zone")
    return found


def holidays(owner: Element) -> Holidays | None:
    dates, weekdays = [], []
    listed = [
        it for outer in owner.all("holidays") for it in outer.with_includes("holiday", "weekdays")
    ]
    for element in listed + (owner.all("holiday") if owner.tag == "config" else []):
        if element.tag == "weekdays":
            weekdays += [
                it for day in element.all("day") for it in day.need("day", _weekdays) or []
            ]
        elif day := element.need("date", _date):
            dates.append(day)
    return owner.make(Holidays, dates, weekdays=weekdays) if dates or weekdays else None


def _times(element: Element) -> Times:
    options = {
        "timezone": element.get("time_zone", values.zone) or element.blueprint.timezone,
        "once": element.get("once", values.flag, False),
        "holidays": holidays(element),
    }
    periods = list(_periods(element))
    calendar = element.make(RunTime, *periods, **options)
    if calendar is None:
        return Times()
    stretches = [period for period in calendar.periods if not period.is_single]
    # SOS's editor writes an empty <run_time/> everywhere, and that holds nothing back.
    confines = any(options["holidays"] or _confines(period) for period in stretches)
    return Times(calendar, calendar.has_starts, confines)


def _confines(period: Period) -> bool:
    always = Period()
    return (period.begin, period.end, period.days) != (always.begin, always.end, always.days)


def _periods(element: Element) -> Iterator[Period | None]:
    defaults = element.pick(_PERIOD)
    usual, special = _stretches(element, defaults), set[int]()
    for month in element.all("month"):
        numbers = month.need("month", _months)
        special.update(numbers or ())
        own = _stretches(month, {}) or [(month, {})]
        for part, period, days in list(_chosen(month, {}, own)) or _daily(own):
            yield _period(part, period, {**days, "months": numbers})

    moments = [(at, at.need("at", _local)) for at in element.all("at")]
    for at, when in moments:
        if when is not None:
            yield at.make(Period, at=when.time(), dates=when.date(), when_holiday="ignore")

    fallback = usual or [(element, defaults)]
    dates = element.all("date")
    for day in dates:
        chosen = day.need("date", _date)
        for part, period in _stretches(day, defaults) or fallback:
            yield _period(part, period, {"dates": chosen})
    recurring = list(_chosen(element, defaults, fallback))
    if not (recurring or dates) and (
        usual or defaults.keys() - {"let_run"} or not (moments or special)
    ):
        recurring = _daily(fallback)
    other_months = sorted(set(range(1, 13)) - special)
    for part, period, days in recurring if other_months else ():
        yield _period(part, period, {**days, "months": other_months if special else None})


def _daily(stretches: list[tuple[Element, Options]]) -> list[tuple[Element, Options, Options]]:
    return [(part, period, {}) for part, period in stretches]


def _chosen(
    element: Element, defaults: Options, fallback: list[tuple[Element, Options]]
) -> Iterator[tuple[Element, Options, Options]]:
    """Yield each period of the weekdays, monthdays and ultimos, with its days."""
    for selector in element.all("weekdays", "monthdays", "ultimos"):
        for day in selector.all("day", *(["weekday"] if selector.tag == "monthdays" else [])):
            days: Options
            if day.tag == "weekday":
                which, names = day.need("which", values.integer), day.need("day", _weekdays)
                days = {"nth_weekdays": which and names and [(which, name) for name in names]}
            else:
                convert = _weekdays if selector.tag == "weekdays" else _numbers
                days = {selector.tag: day.need("day", convert)}
            for part, period in _stretches(day, defaults) or fallback:
                yield (day if part.tag != "period" else part), period, days


def _stretches(element: Element, defaults: Options) -> list[tuple[Element, Options]]:
    """Return its own periods. One that says how it starts inherits no other way to start."""
    stretches = []
    for period in element.all("period"):
        own = period.pick(_PERIOD)
        replaced = _STARTS if own.keys() & _STARTS else ()
        kept = {key: value for key, value in defaults.items() if key not in replaced}
        stretches.append((period, kept | own))
    return stretches


def _period(part: Element, given: Options, days: Options) -> Period | None:
    rule = _RULES.get(given.get("when_holiday", ""))
    if "single_start" in given:
        return part.make(Period, at=given["single_start"], when_holiday=rule, **days)
    return part.make(
        Period,
        begin=given.get("begin"),
        end=given.get("end"),
        repeat=given.get("repeat") or None,
        every=given.get("absolute_repeat") or None,
        let_run=given.get("let_run"),
        when_holiday=rule,
        **days,
    )


def _date(value: str) -> date:
    try:
        return date.fromisoformat(value.strip())
    except ValueError:
        raise ValueError("write a date as yyyy-mm-dd") from None


def _numbers(value: str) -> list[int]:
    numbers = [values.integer(word) for word in values.name(value).split()]
    if min(numbers) < 0:
        raise ValueError("days are not negative; count from the month's end in <ultimos>")
    return numbers


def _weekdays(value: str) -> list[str]:
    return [str(number) for number in _named(value, _WEEKDAYS.split(), 0, 7)]


def _months(value: str) -> list[int]:
    return _named(value, _MONTHS.split(), 1, 12)


def _named(value: str, names: list[str], first: int, last: int) -> list[int]:
    known = {str(number): number for number in range(first, last + 1)}
    for number, name in enumerate(names, first):
        known[name] = known[name[:3]] = number
    words = [word.lstrip("0") or "0" for word in values.name(value).lower().split()]
    for word in words:
        if word not in known:
            raise ValueError(f"write {first} to {last}, or English names{near_miss(word, names)}")
    return [known[word] for word in words]
