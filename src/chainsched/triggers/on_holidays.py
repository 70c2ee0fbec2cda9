"""Any trigger, with its times on holidays dropped or moved."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, timezone
from functools import cached_property
from math import floor, inf
from typing import Any

from attrs import evolve, frozen

from chainsched.triggers.base import Compound, Facts, Timetable, nearest
from chainsched.triggers.holidays import (
    HOLIDAY_RULES,
    MOVING_RULES,
    Holidays,
    HolidaySource,
    as_holidays,
)
from chainsched.triggers.moments import just_before
from chainsched.triggers.years import DAY, HORIZON
from chainsched.triggers.zones import BLOCK_BITS, WallClock, clamped, wall_clock
from chainsched.types import WhenHoliday

# A trigger is built without a clock or a zone, so "never" is judged from here, in far-apart zones.
_PROBE_START = datetime(2025, 1, 1, tzinfo=UTC).timestamp()
_PROBES = [Facts(timezone(timedelta(hours=hours))) for hours in (0, -12, 14)]


def with_holidays(
    trigger: Timetable, source: HolidaySource | None, when_holiday: WhenHoliday | None
) -> Timetable:
    if source is None and when_holiday is None:
        raise TypeError("with_holidays needs holidays, when_holiday or both")
    holidays = Holidays() if source is None else as_holidays(source)
    if when_holiday is not None:
        holidays = Holidays(holidays, when_holiday=when_holiday)
    result = OnHolidays(trigger, holidays)
    is_open = result.needs_facts or result.needs_seed or result.is_foreign or result.at_start
    if not is_open and all(
        trigger.next_time(_PROBE_START, facts) is not None
        and result.next_time(_PROBE_START, facts) is None
        for facts in _PROBES
    ):
        raise ValueError(
            f"the trigger ({result.describe()}) never fires, as all its times are on holidays; "
            'use fewer holidays, or when_holiday="next"'
        )
    return result


@frozen
class OnHolidays(Compound):
    """Applies the holidays' rule to a trigger. Times that move to the same moment fire once."""

    trigger: Timetable
    holidays: Holidays

    @property
    def parts(self) -> tuple[Timetable, ...]:
        return (self.trigger,)

    @property
    def is_foreign(self) -> bool:
        return self.trigger.is_foreign or self.holidays.is_foreign

    @property
    def moves_days(self) -> bool:  # type: ignore[override]
        return self.holidays.when_holiday in MOVING_RULES or self.trigger.moves_days

    @property
    def bare(self) -> Timetable:
        return self.trigger.bare

    def without_holidays(self) -> Timetable:
        return self.trigger.without_holidays()

    def with_times(self, other: Timetable) -> Timetable:
        return self.trigger.with_times(other).observing(self.holidays)

    def observing(self, holidays: Holidays) -> Timetable:
        opts_out = self.holidays.when_holiday == "ignore" and not self.has_business_days
        if opts_out or self._is_exempt(holidays):
            return self
        return evolve(self, holidays=self.holidays | holidays)

    def counting_without(self, holidays: Holidays) -> Timetable:
        return evolve(self, trigger=self.trigger.counting_without(holidays))

    def seeded(self, seed: str) -> Timetable:
        return evolve(self, trigger=self.trigger.seeded(seed))

    def next_time(self, after: float, facts: Facts) -> float | None:
        rule = self.holidays.when_holiday
        if rule == "ignore":
            return self._times.next_time(after, facts)
        clock = wall_clock(self.trigger.own_zone or facts.zone)
        if rule == "suppress":
            return self._next_kept(after, facts, clock)
        return self._next_moved(clamped(after), facts, clock)

    def shift_of(self, due: float, facts: Facts) -> int | None:
        if self.trigger.is_foreign:
            return None
        clock = wall_clock(self.trigger.own_zone or facts.zone)
        is_open = clock.reading(due) // DAY in self.holidays.working_days
        stays = is_open or self.holidays.when_holiday == "ignore"
        own = self._times.shift_of(due, facts) if stays else None
        return 0 if own == 0 else nearest([own, *self._shifts(due, facts, clock)])

    def describe(self) -> str:
        rule = HOLIDAY_RULES[self.holidays.when_holiday]
        return f"{self.trigger.describe()}, {rule} ({self.holidays.describe()})"

    def to_data(self) -> dict[str, Any]:
        trigger, holidays = self.trigger.to_data(), self.holidays.to_data()
        return {"kind": "on_holidays", "trigger": trigger, "holidays": holidays}

    @cached_property
    def _times(self) -> Timetable:
        """The trigger, whose business days must be counted around these holidays too."""
        trigger = self.trigger
        return trigger.counting_without(self.holidays) if trigger.has_business_days else trigger

    def _is_exempt(self, holidays: Holidays) -> bool:
        """Whether the trigger is one, such as a one-off, that a scheduler's holidays pass by."""
        return self.trigger.observing(holidays) is self.trigger

    def _next_kept(self, after: float, facts: Facts, clock: WallClock) -> float | None:
        working, limit = self.holidays.working_days, inf
        while (due := self._times.next_time(after, facts)) is not None and due < limit:
            day = clock.reading(due) // DAY
            reopening = working.first_from(day)
            if reopening == day:
                return due
            if reopening is None:
                break
            after = just_before(clock.instant(reopening * DAY))
            limit = min(limit, due + HORIZON * 366 * DAY)
        return None

    def _next_moved(self, after: float, facts: Facts, clock: WallClock) -> float | None:
        """Return the earliest of the times that land on the first working day that has any."""
        working, forward = self.holidays.working_days, self.holidays.when_holiday == "next"
        landing = working.first_from if forward else working.last_until
        today, elapsed = divmod(clock.reading(after), DAY)

        def resume(source: int) -> float:
            """Return the instant after which the times of day `source` land later than `after`."""
            if landing(source) != today:
                return just_before(clock.instant(source * DAY))
            if source == today:
                return after
            return _same_time(source * DAY + elapsed, after % 1, clock)

        # Holidays that have passed may still owe their times to today or to a day to come.
        edge = working.last_until(today - 1) if forward else working.first_from(today)
        since = after if edge is None else resume(edge + 1 if forward else edge)
        if facts.declared is not None and self.trigger.needs_facts:
            since = max(since, min(facts.declared, after))  # It had no times before it existed.

        best, best_day = inf, None
        while (due := self._times.next_time(since, facts)) is not None:
            source = clock.reading(due) // DAY
            day = landing(source)
            if day is None or best_day not in (None, day):
                break
            moved = due if day == source else self._moved(due, day - source, facts, clock)
            if moved > after:
                best, best_day, source = min(best, moved), day, source + 1
                if landing(source) != day:
                    break
            since = max(due, resume(source))
        return None if best_day is None else best

    def _shifts(self, due: float, facts: Facts, clock: WallClock) -> Iterator[int]:
        """Yield the shift of each time on a holiday that lands on `due`."""
        # It had no times before it existed.
        born = facts.declared if facts.declared is not None and self.needs_facts else -inf
        # The end of a skipped hour also stands for the times within it.
        skipped = clock.reading(floor(due) - 1) + 1
        for wall, fraction in {(clock.wall(due), due % 1), (skipped, 0)}:
            for source in self.holidays.moved_to(wall // DAY, self.holidays.when_holiday):
                days = wall // DAY - source
                for meant in self._times_from(wall - days * DAY, fraction, facts, clock):
                    if meant > born and self._moved(meant, days, facts, clock) == due:
                        yield days + self._times.days_moved(meant, facts)

    def _times_from(
        self, wall: int, fraction: float, facts: Facts, clock: WallClock
    ) -> Iterator[float]:
        """Yield the trigger's first time from each moment at which the clocks reach `wall`."""
        second_pass = wall - clock.changes[wall >> BLOCK_BITS][2] + fraction
        for start in {_same_time(wall, fraction, clock), second_pass}:
            if (due := self._times.next_time(just_before(start), facts)) is not None:
                yield due

    def _moved(self, due: float, days: int, facts: Facts, clock: WallClock) -> float:
        """Return the same time of day, so many days on."""
        wall = clock.wall(due)
        change, before, since = clock.changes[floor(due) >> BLOCK_BITS]
        if due == change and since > before:
            # It may stand for a time in the skipped hour, which the other day does have.
            unchanged = evolve(facts, zone=timezone(timedelta(seconds=before)))
            meant = self._times.next_time(just_before(due), unchanged)
            wall = wall if meant is None else min(wall, floor(meant) + before)
        return round((clock.instant(wall + days * DAY) + due % 1) * 1e6) / 1e6


def _same_time(wall: int, fraction: float, clock: WallClock) -> float:
    """Return the instant after which the clocks show later than `wall` and a fraction."""
    instant = clock.instant(wall)
    return instant + fraction if clock.wall(instant) == wall else just_before(instant)
