"""When a job may start, and when a run of it must stop."""

from collections.abc import Iterator
from datetime import tzinfo
from functools import cached_property
from math import inf
from typing import Unpack

from attrs import frozen

from chainsched.triggers.base import Timetable
from chainsched.triggers.combine import Substituted
from chainsched.triggers.days import DayOptions
from chainsched.triggers.holidays import Holidays, HolidaySource
from chainsched.triggers.period import Period, TimeOfDay
from chainsched.triggers.run_time import Opening, RunTime
from chainsched.triggers.years import DAY

Span = tuple[float, float]

# A window that stays open this long counts as one that never closes.
_FOREVER = 400 * DAY


@frozen(init=False)
class Window:
    """A stretch of the day, from `begin` up to `end`, on chosen days.

    A run that is still going when it closes may finish, or with `let_run=False` is stopped.

    It takes the `days` that a `RunTime` takes.
    """

    calendar: Timetable

    def __init__(
        self,
        begin: TimeOfDay | None = None,
        end: TimeOfDay | None = None,
        *,
        let_run: bool = True,
        holidays: HolidaySource | None = None,
        timezone: str | tzinfo | None = None,
        **days: Unpack[DayOptions],
    ) -> None:
        period = Period(begin, end, let_run=let_run)
        self.__attrs_init__(RunTime(period, holidays=holidays, timezone=timezone, **days))

    @classmethod
    def of(cls, run_time: Timetable) -> "Window":
        """Return the window that is open in a `RunTime`'s periods, each with its own `let_run`."""
        _check_has_periods(run_time)
        window = object.__new__(cls)
        window.__attrs_init__(run_time)
        return window

    def span(self, now: float, zone: tzinfo) -> Span | None:
        """Return when the window opens (`now` or earlier if it is open) and when a run stops.

        A run stops when the last of any adjoining periods closes, or at infinity if that period
        lets it finish. None means that the window never opens again.
        """
        known_zone, since, until, span = self._latest[0]
        if known_zone is not zone or not since <= now < until:
            span, until = self._find(now, zone)
            self._latest[0] = zone, now, until, span
        return span

    def observing(self, holidays: Holidays) -> "Window":
        """Return this window as it opens in a scheduler that has these holidays."""
        return Window.of(self.calendar.observing(holidays))

    def describe(self) -> str:
        """Say in plain English when it is open."""
        return self.calendar.describe()

    @cached_property
    def _latest(self) -> list[tuple[tzinfo | None, float, float, Span | None]]:
        """The last answer and when it holds, as one tuple so that threads never see half of it."""
        return [(None, inf, inf, None)]

    def _find(self, now: float, zone: tzinfo) -> tuple[Span | None, float]:
        """Return the span, and until when it is the answer."""
        openings = _openings(self.calendar, now, zone)
        first = next(openings, None)
        if first is None:
            return None, inf
        opens, closes, let_run = first
        for begin, end, lets_run in openings:
            if begin > closes:
                break
            if closes - opens > _FOREVER:
                return (float(opens), inf), now + DAY
            closes, let_run = max((closes, let_run), (end, lets_run))
        return (float(opens), inf if let_run else float(closes)), closes


WindowLike = Window | Timetable | str | tuple[TimeOfDay, TimeOfDay]


def as_window(value: WindowLike) -> Window:
    """Accept a `Window`, a `RunTime`, a str such as "22:00-06:00", or a pair of times."""
    if isinstance(value, Window):
        return value
    if isinstance(value, Timetable):
        return Window.of(value)
    forms = 'a window is a Window, a RunTime, a str such as "22:00-06:00" or a pair of times'
    if not isinstance(value, str | tuple | list):
        raise TypeError(f"{forms}, not {value!r}")
    times = value.split("-") if isinstance(value, str) else value
    if len(times) != 2:
        raise ValueError(f"{forms}, not {value!r}")
    return Window(times[0], times[1])


def _check_has_periods(calendar: Timetable) -> None:
    if isinstance(calendar, Substituted):
        for part in calendar.parts:
            _check_has_periods(part)
    elif not isinstance(calendar, RunTime):
        raise TypeError(f"only a RunTime has the periods that a window needs, not {calendar!r}")


def _openings(calendar: Timetable, after: float, zone: tzinfo) -> Iterator[Opening]:
    if isinstance(calendar, RunTime):
        yield from calendar.openings(after, zone)
    elif isinstance(calendar, Substituted):
        for part, start, end in calendar.phases(zone):
            if max(after, start) < end:
                for opens, closes, let_run in _openings(part, max(after, start), zone):
                    if opens >= end:
                        break
                    yield max(opens, start), min(closes, end), let_run
