"""A business calendar: periods of the day, on chosen days, around holidays."""

from collections.abc import Iterator
from datetime import date, tzinfo
from functools import cached_property
from heapq import merge
from typing import Any, Unpack

from attrs import field, frozen

from chainsched.triggers.base import Facts, Timetable, nearest
from chainsched.triggers.days import DayOptions, Days
from chainsched.triggers.english import listed
from chainsched.triggers.holidays import (
    HOLIDAY_RULES,
    MOVING_RULES,
    Holidays,
    HolidaySource,
    as_holidays,
    checked_rule,
)
from chainsched.triggers.moments import optional_zone, zone_key, zone_to_data
from chainsched.triggers.period import Period, TimeOfDay
from chainsched.triggers.years import DAY, FIRST_DAY, DaySet, Year, day_of, mask_of
from chainsched.triggers.zones import WallClock, clamped, wall_clock
from chainsched.types import WhenHoliday

Opening = tuple[float, float, bool]
"""When a period opens and closes, and whether it lets a run finish."""

# A calendar is built without a clock, so "never" is judged from here, or from its first date.
_PROBE_START = date(2025, 1, 1)
_NO_HOLIDAYS = Holidays()


@frozen(init=False)
class RunTime(Timetable):
    """Periods on chosen days, after the `run_time` of SOS JobScheduler.

    A bare time of day is a single start. The days and `when_holiday` are defaults for the periods
    that have none of their own. `once` adds a run when the scheduler starts.

    Each of the `days` takes one value or several. A day is chosen if any of the first six name it,
    and it is in one of the `months`.

    - `weekdays="mon-fri"`
    - `monthdays=[1, -1]`, where -1 is the last
    - `ultimos=[0, 1]`, which count back from the month's last day
    - `nth_weekdays=[(2, "tue"), (-1, "fri")]`
    - `business_days=[4, -1]`, the month's fourth and last working day
    - `dates=["2027-12-24"]`
    - `months="jun-aug"`
    """

    periods: tuple[Period, ...]
    days: Days
    holidays: Holidays | None
    when_holiday: WhenHoliday | None
    once: bool
    timezone: tzinfo | None = field(eq=zone_key)
    uncounted: Holidays | None = field(default=None, repr=False)
    """The holidays of a trigger around this one. Here they are only left out of business days."""

    def __init__(
        self,
        *periods: Period | TimeOfDay,
        holidays: HolidaySource | None = None,
        when_holiday: WhenHoliday | None = None,
        once: bool = False,
        timezone: str | tzinfo | None = None,
        **days: Unpack[DayOptions],
    ) -> None:
        self.__attrs_init__(
            tuple(one if isinstance(one, Period) else Period(at=one) for one in periods)
            or (Period(),),
            Days.of(days),
            None if holidays is None else as_holidays(holidays),
            None if when_holiday is None else checked_rule(when_holiday),
            bool(once),
            optional_zone(timezone),
        )
        self._check_applies()

    @property
    def has_starts(self) -> bool:
        """Whether it is a trigger, and not only a window."""
        return self.once or any(period.has_starts for period in self.periods)

    @property
    def needs_facts(self) -> bool:
        return self.follows_runs

    @property
    def follows_runs(self) -> bool:
        return any(period.repeat for period in self.periods)

    @property
    def at_start(self) -> bool:
        return self.once

    @property
    def is_foreign(self) -> bool:
        return self.holidays is not None and self.holidays.is_foreign

    @property
    def own_zone(self) -> tzinfo | None:
        return self.timezone

    @property
    def pace(self) -> float | None:
        return min((it.repeat or 0 for it in self.periods if it.has_starts), default=0) or None

    @cached_property
    def moves_days(self) -> bool:  # type: ignore[override]
        rules = (self._choice(period)[1] for period in self.periods if period.has_starts)
        return self.holidays is not None and any(rule in MOVING_RULES for rule in rules)

    @property
    def has_business_days(self) -> bool:
        return any(period.days.over(self.days).business_days for period in self.periods)

    def counting_without(self, holidays: Holidays) -> "RunTime":
        result = object.__new__(RunTime)
        own = self.periods, self.days, self.holidays, self.when_holiday, self.once, self.timezone
        result.__attrs_init__(*own, self.uncounted | holidays if self.uncounted else holidays)
        return result

    @property
    def bare(self) -> "RunTime":
        return self.holding(None, None)

    def with_times(self, other: Timetable) -> Timetable:
        if self.holidays is None and self.when_holiday is None:
            return other
        holidays = self.holidays or Holidays()
        return other.observing(
            Holidays(holidays, when_holiday=self.when_holiday or holidays.when_holiday)
        )

    def next_time(self, after: float, facts: Facts) -> float | None:
        after, clock = clamped(after), wall_clock(self.timezone or facts.zone)
        now, best = clock.reading(after), None
        for period, days in self._starting:
            day = (now - period.end) // DAY
            while (found := days.first_from(day + 1)) is not None:
                day = found
                due = period.first_start(day, after, facts, clock)
                if due is not None:
                    best = due if best is None or due < best else best
                    break
        return best

    def shift_of(self, due: float, facts: Facts) -> int | None:
        clock = wall_clock(self.timezone or facts.zone)
        today = clock.reading(due) // DAY
        return nearest(
            self._shift_of_day(period, day)
            for period, days in self._starting
            for day in (today - 1, today)  # A period may cross midnight.
            if day in days and period.starts_at(day, due, facts, clock)
        )

    def openings(self, after: float, zone: tzinfo) -> Iterator[Opening]:
        """Yield the periods that close later than `after`, in the order in which they open."""
        after, clock = clamped(after), wall_clock(self.timezone or zone)
        return merge(*(_openings(period, days, after, clock) for period, days in self._applying))

    def observing(self, holidays: Holidays) -> "RunTime":
        return self.holding(self.holidays | holidays if self.holidays else holidays, None)

    def with_holidays(
        self, holidays: HolidaySource | None = None, when_holiday: WhenHoliday | None = None
    ) -> "RunTime":
        result = self.holding(self.holidays, when_holiday)
        if holidays is not None:
            result = result.observing(as_holidays(holidays))
        result._check_applies()
        return result

    def holding(self, holidays: Holidays | None, when_holiday: WhenHoliday | None) -> "RunTime":
        """Return this with other holidays, and any new rule, even if it then never fires."""
        rule = self.when_holiday if when_holiday is None else checked_rule(when_holiday)
        result = object.__new__(RunTime)
        result.__attrs_init__(self.periods, self.days, holidays, rule, self.once, self.timezone)
        return result

    def describe(self) -> str:
        groups: dict[tuple[Days, WhenHoliday], list[str]] = {}
        for period in self.periods:
            if period.has_starts or not self.once:
                groups.setdefault(self._choice(period), []).append(period.describe())
        parts = ["when the scheduler starts"] if self.once else []
        for (days, rule), periods in groups.items():
            words = "not counting holidays" if days.avoids_holidays else HOLIDAY_RULES[rule]
            holidays = self.holidays and f", {words} ({self.holidays.describe()})"
            parts.append(f"{listed(periods)} {days.describe()}{holidays or ''}")
        return "; and ".join(parts) + (f", in {self.timezone}" if self.timezone else "")

    def to_data(self) -> dict[str, Any]:
        return {
            "kind": "run_time",
            "periods": [period.to_data() for period in self.periods],
            "days": self.days.to_data(),
            "holidays": self.holidays and self.holidays.to_data(),
            "when_holiday": self.when_holiday,
            "once": self.once,
            "timezone": zone_to_data(self.timezone),
        }

    def _choice(self, period: Period) -> tuple[Days, WhenHoliday]:
        """Return a period's days and its rule for holidays."""
        default = self.holidays.when_holiday if self.holidays else "ignore"
        return period.days.over(self.days), period.when_holiday or self.when_holiday or default

    def _shift_of_day(self, period: Period, day: int) -> int | None:
        """Return how far a day on which the period applies is from the one that was chosen."""
        days, rule = self._choice(period)
        sources = (day, *(self.holidays or _NO_HOLIDAYS).moved_to(day, rule))
        return next((day - source for source in sources if source in self._chosen[days]), None)

    @cached_property
    def _chosen(self) -> dict[Days, DaySet]:
        """Each period's days, before any rule for holidays."""
        closed = self.holidays or _NO_HOLIDAYS
        counted = (closed | self.uncounted if self.uncounted else closed).business_days
        return {days: days.as_set(counted) for days, _ in set(map(self._choice, self.periods))}

    @cached_property
    def _applying(self) -> list[tuple[Period, DaySet]]:
        """Each period, with the days on which it applies."""
        choices = list(map(self._choice, self.periods))
        sets = {
            (days, rule): _around_holidays(days, self._chosen[days], rule, self.holidays)
            for days, rule in set(choices)
        }
        return [
            (period, sets[choice]) for period, choice in zip(self.periods, choices, strict=True)
        ]

    @cached_property
    def _starting(self) -> list[tuple[Period, DaySet]]:
        return [(period, days) for period, days in self._applying if period.has_starts]

    def _check_applies(self) -> None:
        for period, days in self._starting or self._applying:
            dates = period.days.over(self.days).dates
            # A year early, as a date may move back to a working day.
            start = max(day_of(min([_PROBE_START, *dates[:1]])) - 366, FIRST_DAY)
            if self.once or days.first_from(start) is not None:
                return
        raise ValueError(
            f"the calendar ({self.describe()}) has no day, so it never fires; "
            "choose other days or months, or fewer holidays"
        )


def _around_holidays(chosen: Days, days: DaySet, rule: str, holidays: Holidays | None) -> DaySet:
    """Return the chosen days, with those that are holidays dropped or moved."""
    if holidays is None or rule == "ignore":
        return days
    working = holidays.working_days
    move = working.first_from if rule == "next" else working.last_until

    def kept(year: Year) -> int:
        mask = days.masks[year.number]
        return mask and mask & working.masks[year.number]

    def moved(year: Year) -> int:
        if not working.masks[year.number]:
            return 0
        # Holidays at the turn of the year move days into it from its neighbours.
        before, beyond = working.last_until(year.first - 1), working.first_from(year.end)
        near = range(
            year.first if before is None else before, year.end if beyond is None else beyond
        )
        targets = (move(day) for day in near if day in days)
        return mask_of((day for day in targets if day is not None), year)

    return DaySet(kept if rule == "suppress" else moved, chosen.last_year, recurs=chosen.recurs)


def _openings(period: Period, days: DaySet, after: float, clock: WallClock) -> Iterator[Opening]:
    # A single start holds a window open for the rest of its day, so that its run may be late.
    end = (period.begin // DAY + 1) * DAY if period.is_single else period.end
    day = (clock.reading(after) - end) // DAY
    while (found := days.first_from(day + 1)) is not None:
        day = found
        opens, closes = clock.instant(day * DAY + period.begin), clock.instant(day * DAY + end)
        if opens < closes:
            yield opens, closes, period.let_run
