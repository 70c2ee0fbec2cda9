"""What a trigger is: to users, anything with `next_after`; to the engine, a `Timetable`."""

from datetime import datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Any, Protocol

from attrs import define

if TYPE_CHECKING:
    from chainsched.triggers.holidays import Holidays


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

    def next_time(self, after: float, facts: Facts) -> float | None:
        """Return the first due time that is later than `after`."""
        raise NotImplementedError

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

    def observing(self, holidays: "Holidays") -> "Timetable":
        """Return this trigger as it fires in a scheduler that has these holidays."""
        raise NotImplementedError

    def next_after(self, moment: datetime, /) -> datetime | None:
        """Return the first time later than the aware `moment`, in its zone, or None.

        A trigger that counts from its declaration, or from a run's end, counts from `moment`.
        """
        zone, now = aware_zone(moment), moment.timestamp()
        found = self.next_time(now, Facts(zone, now, now))
        return None if found is None else datetime.fromtimestamp(found, zone)


TriggerLike = Trigger | str | timedelta | datetime


def aware_zone(moment: datetime) -> tzinfo:
    if not isinstance(moment, datetime):
        raise TypeError(f"expected an aware datetime, not {moment!r}")
    if moment.tzinfo is None:
        raise ValueError(f"{moment} has no time zone; pass an aware datetime")
    return moment.tzinfo
