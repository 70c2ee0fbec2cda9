"""Triggers made of others: bounded, united, and one standing in for another."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cached_property
from math import inf
from typing import Any

from attrs import evolve, field, frozen

from chainsched._values import timestamp, whole_number
from chainsched.triggers.base import Compound, Facts, Timetable, TriggerLike, nearest
from chainsched.triggers.convert import as_timetable
from chainsched.triggers.english import counted
from chainsched.triggers.holidays import Holidays
from chainsched.triggers.memo import Memo
from chainsched.triggers.moments import just_before, moment_key, moment_to_data, optional_moment
from chainsched.triggers.simple import At, AtStart
from chainsched.triggers.zones import WallClock, wall_clock


def _members(triggers: Iterable[TriggerLike]) -> tuple[Timetable, ...]:
    members: list[Timetable] = []
    for trigger in map(as_timetable, triggers):
        members += trigger.triggers if isinstance(trigger, AnyOf) else [trigger]
    return tuple(members)


def _recurs(trigger: Timetable) -> bool:
    return not isinstance(trigger, At | AtStart)


def _timetable(trigger: TriggerLike) -> Timetable:
    return trigger if isinstance(trigger, Timetable) else as_timetable(trigger)


def _start(value: date | None) -> datetime | None:
    return optional_moment(value, "start")


def _included_end(value: date | None) -> datetime | None:
    return optional_moment(value, "end", time.max)


def _excluded_end(value: date | None) -> datetime | None:
    end = optional_moment(value, "end")
    return end + timedelta(days=1) if end and not isinstance(value, datetime) else end


def _check_order(start: datetime | None, end: datetime | None) -> None:
    if start and end:
        zone = start.tzinfo or end.tzinfo or UTC
        if timestamp(start, zone) > timestamp(end, zone):
            raise ValueError(f"start ({start}) is after end ({end}), so it never fires; swap them")


def _instants(start: datetime | None, end: datetime | None, zone: tzinfo) -> tuple[float, float]:
    return timestamp(start, zone) if start else -inf, timestamp(end, zone) if end else inf


def _stretch(start: datetime | None, end: datetime | None) -> str:
    return (f" from {start}" if start else "") + (f" until {end}" if end else "")


@frozen
class AnyOf(Compound):
    """Fires whenever any of its triggers does, and once if several agree."""

    triggers: tuple[Timetable, ...] = field(converter=_members)

    @property
    def parts(self) -> tuple[Timetable, ...]:
        return self.triggers

    def next_time(self, after: float, facts: Facts) -> float | None:
        best = None
        for trigger in self.triggers:
            due = trigger.next_time(after, facts)
            if due is not None and (best is None or due < best):
                best = due
        return best

    def shift_of(self, due: float, facts: Facts) -> int | None:
        return nearest(trigger.shift_of(due, facts) for trigger in self.triggers)

    @property
    def bare(self) -> Timetable:
        return AnyOf(trigger.bare for trigger in self.triggers)

    def with_times(self, other: Timetable) -> Timetable:
        """What only some of the triggers have is theirs, and goes with them."""
        first, *others = [it.with_times(other) for it in self.triggers if _recurs(it)] or [other]
        return first if all(it == first for it in others) else other

    def observing(self, holidays: Holidays) -> Timetable:
        return AnyOf(trigger.observing(holidays) for trigger in self.triggers)

    def without_holidays(self) -> Timetable:
        return AnyOf(trigger.without_holidays() for trigger in self.triggers)

    def counting_without(self, holidays: Holidays) -> Timetable:
        return AnyOf(trigger.counting_without(holidays) for trigger in self.triggers)

    def seeded(self, seed: str) -> Timetable:
        return AnyOf(trigger.seeded(seed) for trigger in self.triggers)

    def describe(self) -> str:
        return "; and ".join(trigger.describe() for trigger in self.triggers)

    def to_data(self) -> dict[str, Any]:
        return {"kind": "any_of", "triggers": [trigger.to_data() for trigger in self.triggers]}


@frozen
class Bounded(Compound):
    """A trigger's first `count` times from `start`, or else its declaration, up to `end`."""

    trigger: Timetable = field(converter=as_timetable)
    start: datetime | None = field(default=None, converter=_start, eq=moment_key)
    end: datetime | None = field(default=None, converter=_included_end, eq=moment_key)
    count: int | None = None
    is_inherited: bool = False
    """Whether these bounds come from an earlier trigger, whose firings count too."""

    def __attrs_post_init__(self) -> None:
        _check_order(self.start, self.end)
        if self.count is not None:
            whole_number(self.count, "count")

    @property
    def parts(self) -> tuple[Timetable, ...]:
        return (self.trigger,)

    @property
    def needs_facts(self) -> bool:
        counts_by_facts = self.count is not None and not (self.start and self._can_replay)
        return counts_by_facts or self.trigger.needs_facts

    @property
    def has_start(self) -> bool:
        return self.start is not None or self.trigger.has_start

    @property
    def counts_firings(self) -> bool:
        return self.is_inherited and self.count is not None

    @property
    def bare(self) -> Timetable:
        return self.trigger.bare

    def with_times(self, other: Timetable) -> Timetable:
        inner = self.trigger.with_times(other)
        return (
            inner if isinstance(other, Bounded) else evolve(self, trigger=inner, is_inherited=True)
        )

    def next_time(self, after: float, facts: Facts) -> float | None:
        start, end = _instants(self.start, self.end, self.trigger.own_zone or facts.zone)
        due = self.trigger.next_time(just_before(start) if after < start else after, facts)
        if due is None or due > end:
            return None
        if self.count is None:
            return due
        origin = just_before(start) if self.start else facts.declared
        if origin is None or not self._can_replay:
            return due if facts.fired < self.count else None
        return due if due <= self._counted_up_to(due, self.count, origin, facts) else None

    def shift_of(self, due: float, facts: Facts) -> int | None:
        start, end = _instants(self.start, self.end, self.trigger.own_zone or facts.zone)
        if not start <= due <= end:
            return None
        origin = just_before(start) if self.start else facts.declared
        # Not by `facts.fired`, which may have counted this very time by now.
        if self.count is None or origin is None or not self._can_replay:
            return self.trigger.shift_of(due, facts)
        is_spent = due > self._counted_up_to(due, self.count, origin, facts)
        return None if is_spent else self.trigger.shift_of(due, facts)

    def observing(self, holidays: Holidays) -> Timetable:
        return evolve(self, trigger=self.trigger.observing(holidays))

    def without_holidays(self) -> Timetable:
        return evolve(self, trigger=self.trigger.without_holidays())

    def counting_without(self, holidays: Holidays) -> Timetable:
        return evolve(self, trigger=self.trigger.counting_without(holidays))

    def seeded(self, seed: str) -> Timetable:
        return evolve(self, trigger=self.trigger.seeded(seed))

    def describe(self) -> str:
        count = f", {counted(self.count, 'time')}" if self.count else ""
        return self.trigger.describe() + count + _stretch(self.start, self.end)

    def to_data(self) -> dict[str, Any]:
        return {
            "kind": "bounded",
            "trigger": self.trigger.to_data(),
            "start": moment_to_data(self.start),
            "end": moment_to_data(self.end),
            "count": self.count,
            **({"is_inherited": True} if self.is_inherited else {}),
        }

    @cached_property
    def _can_replay(self) -> bool:
        return not (self.trigger.follows_runs or self.trigger.is_foreign or self.is_inherited)

    @cached_property
    def _progress(self) -> Memo[tuple[WallClock, float, float | None], tuple[int, float]]:
        """How many times have been counted, and the last of them, by zone, origin and phase."""
        return Memo(lambda key: (0, key[1]))

    def _counted_up_to(self, due: float, count: int, origin: float, facts: Facts) -> float:
        """Return the last time of the count or, if that comes sooner, one no earlier than `due`.

        Replaying the times is right inside a union too, where `facts.fired` counts the others'.
        """
        phase = facts.declared if self.trigger.needs_facts else None
        key = wall_clock(facts.zone), origin, phase
        number, last = self._progress[key]
        while last < due and number < count:
            following = self.trigger.next_time(last, facts)
            number, last = (count, last) if following is None else (number + 1, following)
        self._progress[key] = number, last
        return last


@frozen
class Substituted(Compound):
    """A trigger with another in its place, from `start` up to but not including `end`."""

    # Either may be a calendar with no times of its own: a window, or a spell with no runs.
    trigger: Timetable = field(converter=_timetable)
    substitute: Timetable = field(converter=_timetable)
    start: datetime | None = field(default=None, converter=_start, eq=moment_key)
    end: datetime | None = field(default=None, converter=_excluded_end, eq=moment_key)

    def __attrs_post_init__(self) -> None:
        _check_order(self.start, self.end)

    @property
    def parts(self) -> tuple[Timetable, ...]:
        return self.trigger, self.substitute

    def phases(self, zone: tzinfo) -> list[tuple[Timetable, float, float]]:
        """Return which trigger is in force, from when and until when."""
        start, end = _instants(self.start, self.end, self.trigger.own_zone or zone)
        return [
            (self.trigger, -inf, start),
            (self.substitute, start, end),
            (self.trigger, end, inf),
        ]

    def next_time(self, after: float, facts: Facts) -> float | None:
        for trigger, start, end in self.phases(facts.zone):
            if after < end and start < end:
                due = trigger.next_time(just_before(start) if after < start else after, facts)
                if due is not None and due < end:
                    return due
        return None

    def shift_of(self, due: float, facts: Facts) -> int | None:
        phases = self.phases(facts.zone)
        return nearest(it.shift_of(due, facts) for it, start, end in phases if start <= due < end)

    @property
    def bare(self) -> Timetable:
        return evolve(self, trigger=self.trigger.bare, substitute=self.substitute.bare)

    def with_times(self, other: Timetable) -> Timetable:
        return self.trigger.with_times(other)

    def observing(self, holidays: Holidays) -> Timetable:
        trigger, substitute = (part.observing(holidays) for part in self.parts)
        return evolve(self, trigger=trigger, substitute=substitute)

    def without_holidays(self) -> Timetable:
        trigger, substitute = (part.without_holidays() for part in self.parts)
        return evolve(self, trigger=trigger, substitute=substitute)

    def counting_without(self, holidays: Holidays) -> Timetable:
        trigger, substitute = (part.counting_without(holidays) for part in self.parts)
        return evolve(self, trigger=trigger, substitute=substitute)

    def seeded(self, seed: str) -> Timetable:
        trigger, substitute = (part.seeded(seed) for part in self.parts)
        return evolve(self, trigger=trigger, substitute=substitute)

    def describe(self) -> str:
        stretch = _stretch(self.start, self.end)
        return f"{self.trigger.describe()}; but{stretch} {self.substitute.describe()}"

    def to_data(self) -> dict[str, Any]:
        return {
            "kind": "substituted",
            "trigger": self.trigger.to_data(),
            "substitute": self.substitute.to_data(),
            "start": moment_to_data(self.start),
            "end": moment_to_data(self.end),
        }
