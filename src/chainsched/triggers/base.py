"""What a trigger is: to users, anything with `next_after`; to the engine, a `Timetable`."""

from collections.abc import Iterable
from datetime import date, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Any, Protocol

from attrs import define

from chainsched._tzinfo import shown_in, standard_moment
from chainsched.triggers.moments import just_before
from chainsched.types import WhenHoliday

if TYPE_CHECKING:
    from chainsched.triggers.holidays import Holidays, HolidaySource


class Trigger(Protocol):
    """Anything that can name its next time."""

    def next_after(self, moment: datetime, /) -> datetime | None:
        """Return the first time that is later than `moment`, or None if there is none."""


@define
class Facts:
    """What a trigger may count from. Times are POSIX timestamps; None means not known."""

    zone: tzinfo
    declared: float | None = None
    """When the entry was first declared."""
    last_end: float | None = None
    """When its last run ended, or was skipped."""
    running: bool = False
    """Whether a run has fallen due and not yet ended."""
    fired: int = 0
    """How many of its times have fallen due so far."""


class Timetable:
    """The base of the built-in triggers, which are immutable and compare by value.

    They reckon in timestamps, which are cheap and, unlike wall times, never ambiguous.
    """

    __slots__ = ()

    moves_days = False
    """Whether a holiday may move one of its times to another day."""

    def next_time(self, after: float, facts: Facts) -> float | None:
        """Return the first due time that is later than `after`."""
        raise NotImplementedError

    def days_moved(self, due: float, facts: Facts) -> int:
        """Return by how many days a holiday has moved a due time: above 0 if to a later day.

        Of several times that fall together, the one that was meant nearest counts. It never asks
        a user's own trigger, whose times count as not moved.
        """
        return (self.shift_of(due, facts) or 0) if self.moves_days else 0

    def shift_of(self, due: float, facts: Facts) -> int | None:
        """Return `days_moved`, or None if `due` is not known to be one of its times."""
        return None if self.is_foreign or self.next_time(just_before(due), facts) != due else 0

    def describe(self) -> str:
        """Say in plain English when this fires."""
        raise NotImplementedError

    def to_data(self) -> dict[str, Any]:
        """Return JSON data for `triggers.storage.from_data`, or raise TypeError with the reason."""
        raise NotImplementedError

    @property
    def needs_facts(self) -> bool:
        """Whether `next_time` reads more than the zone. If not, entries share its answers."""
        return False

    @property
    def follows_runs(self) -> bool:
        """Whether it must be asked again when a run ends."""
        return False

    @property
    def at_start(self) -> bool:
        """Whether it also fires when the scheduler starts."""
        return False

    @property
    def is_foreign(self) -> bool:
        """Whether `next_time` calls a user's trigger, which the launcher thread must not."""
        return False

    @property
    def own_zone(self) -> tzinfo | None:
        """The zone of its calendar, if that is not the entry's."""
        return None

    @property
    def has_start(self) -> bool:
        """Whether it begins at a moment that the user has named."""
        return False

    @property
    def pace(self) -> float | None:
        """If it counts elapsed time alone: its interval, or its shortest rest."""
        return None

    @property
    def counts_firings(self) -> bool:
        """Whether it goes on counting the firings of the trigger that it replaces."""
        return False

    @property
    def has_business_days(self) -> bool:
        """Whether holidays decide which days it names, and not only what becomes of them."""
        return False

    def counting_without(self, holidays: "Holidays") -> "Timetable":
        """Return this with more days left out of its count of business days, and only of that."""
        return self

    @property
    def needs_seed(self) -> bool:
        """Whether it has an `H` whose value is not yet chosen."""
        return False

    def seeded(self, seed: str) -> "Timetable":
        """Return this trigger as it fires for the entry whose id is `seed`."""
        return self

    @property
    def bare(self) -> "Timetable":
        """Its times, without holidays or bounds."""
        return self

    def without_holidays(self) -> "Timetable":
        return self.bare

    def with_times(self, other: "Timetable") -> "Timetable":
        """Return `other` under this trigger's holidays and, unless it has its own, bounds."""
        return other

    # The wrappers that these methods build are timetables too, hence the late imports.

    def observing(self, holidays: "Holidays") -> "Timetable":
        """Return this trigger as it fires in a scheduler that has these holidays."""
        from chainsched.triggers.on_holidays import OnHolidays

        return OnHolidays(self, holidays)

    def with_holidays(
        self, holidays: "HolidaySource | None" = None, when_holiday: WhenHoliday | None = None
    ) -> "Timetable":
        """Return this trigger with holidays of its own, a rule of its own for them, or both."""
        from chainsched.triggers.on_holidays import with_holidays

        return with_holidays(self, holidays, when_holiday)

    def bounded(
        self, *, start: date | None = None, end: date | None = None, count: int | None = None
    ) -> "Timetable":
        """Return only the times from `start` to `end`, both included, and at most `count`."""
        from chainsched.triggers.combine import Bounded

        return Bounded(self, start, end, count)

    def substituted(
        self, other: "TriggerLike", *, start: date | None = None, end: date | None = None
    ) -> "Timetable":
        """Return this trigger with `other` in its place from `start` until `end`."""
        from chainsched.triggers.combine import Substituted

        return Substituted(self, other, start, end)

    def union(self, *others: "TriggerLike") -> "Timetable":
        """Return a trigger that fires whenever this or any of the others does."""
        from chainsched.triggers.combine import AnyOf

        return AnyOf((self, *others))

    def __or__(self, other: "TriggerLike") -> "Timetable":
        return self.union(other)

    def __ror__(self, other: "TriggerLike") -> "Timetable":
        from chainsched.triggers.convert import as_timetable

        return as_timetable(other).union(self)

    def next_after(self, moment: datetime, /) -> datetime | None:
        """Return the first time later than the aware `moment`, in its zone, or None.

        A trigger that counts from its declaration, or from a run's end, counts from `moment`.
        """
        given, zone, now = read_moment(moment)
        found = self.next_time(now, Facts(zone, now, now))
        return None if found is None else shown_in(given, found)


class Compound(Timetable):
    """A timetable that is made of others, and needs whatever any of them needs."""

    __slots__ = ()

    @property
    def parts(self) -> tuple[Timetable, ...]:
        raise NotImplementedError

    @property
    def needs_facts(self) -> bool:
        return any(part.needs_facts for part in self.parts)

    @property
    def follows_runs(self) -> bool:
        return any(part.follows_runs for part in self.parts)

    @property
    def at_start(self) -> bool:
        return any(part.at_start for part in self.parts)

    @property
    def is_foreign(self) -> bool:
        return any(part.is_foreign for part in self.parts)

    @property
    def has_start(self) -> bool:
        return any(part.has_start for part in self.parts)

    @property
    def pace(self) -> float | None:
        paces = [part.pace or 0 for part in self.parts]
        return min(paces) or None

    @property
    def counts_firings(self) -> bool:
        return any(part.counts_firings for part in self.parts)

    @property
    def moves_days(self) -> bool:  # type: ignore[override]
        return any(part.moves_days for part in self.parts)

    @property
    def has_business_days(self) -> bool:
        return any(part.has_business_days for part in self.parts)

    @property
    def needs_seed(self) -> bool:
        return any(part.needs_seed for part in self.parts)

    @property
    def own_zone(self) -> tzinfo | None:
        first, *others = (part.own_zone for part in self.parts)
        return first if all(zone == first for zone in others) else None


TriggerLike = Trigger | str | timedelta | datetime


def nearest(shifts: Iterable[int | None]) -> int | None:
    """Return the smallest shift; of two that are as small, that of the earlier day."""
    return min((it for it in shifts if it is not None), key=lambda it: (abs(it), -it), default=None)


def read_moment(moment: datetime) -> tuple[tzinfo, tzinfo, float]:
    """Return an aware moment's own tzinfo, the zone to reckon in, and its instant."""
    if not isinstance(moment, datetime):
        raise TypeError(f"expected an aware datetime, not {moment!r}")
    if moment.tzinfo is None:
        raise ValueError(f"{moment} has no time zone; pass an aware datetime")
    standard = standard_moment(moment)
    return moment.tzinfo, standard.tzinfo or moment.tzinfo, standard.timestamp()
