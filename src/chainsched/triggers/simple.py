"""The triggers that need no calendar: an interval, a single moment, start-up, and never."""

from datetime import date, datetime
from math import inf
from typing import TYPE_CHECKING, Any, Self

from attrs import field, frozen

from chainsched._values import Duration, seconds, timestamp
from chainsched.triggers import english
from chainsched.triggers.base import Facts, Timetable
from chainsched.triggers.moments import checked_moment, moment_key, moment_to_data, optional_moment
from chainsched.triggers.zones import LATEST

if TYPE_CHECKING:
    from chainsched.triggers.holidays import Holidays

MIN_INTERVAL = 0.001


def checked_interval(value: Duration, what: str) -> float:
    interval = seconds(value, what, positive=True)
    if interval < MIN_INTERVAL:
        raise ValueError(f"{what} must be at least {MIN_INTERVAL} seconds, not {value!r}")
    return interval


def next_on_grid(origin: float, interval: float, after: float) -> float:
    """Return the first `origin + n * interval` that is later than `after`.

    Times are whole microseconds, so that they come back unchanged from a datetime or a store.
    """
    steps = (after - origin) // interval + 1
    limit = round(after * 1e6)
    while (due := round((origin + steps * interval) * 1e6)) <= limit or due / 1e6 <= after:
        steps += 1
    return due / 1e6


@frozen(init=False)
class Every(Timetable):
    """Fires at `start` and each `interval` of elapsed time after it.

    With no `start` it counts from its first declaration, and first fires one interval later.
    """

    interval: float
    start: datetime | None = field(eq=moment_key)

    def __init__(self, interval: Duration, *, start: datetime | None = None) -> None:
        self.__attrs_init__(checked_interval(interval, "interval"), optional_moment(start, "start"))

    @property
    def needs_facts(self) -> bool:
        return self.start is None

    @property
    def has_start(self) -> bool:
        return self.start is not None

    @property
    def pace(self) -> float:
        return self.interval

    def next_time(self, after: float, facts: Facts) -> float | None:
        if self.start is not None:
            origin = timestamp(self.start, facts.zone)
            if after < origin:
                return origin
        else:
            origin = after if facts.declared is None else facts.declared
            if after == -inf:
                after = origin
        if not -inf < after < LATEST:
            return None
        due = next_on_grid(origin, self.interval, after)
        return due if due < LATEST else None

    def bounded(
        self, *, start: date | None = None, end: date | None = None, count: int | None = None
    ) -> Timetable:
        """With no start of its own, it counts from that of its bounds."""
        anchored = Every(self.interval, start=self.start or optional_moment(start, "start"))
        return Timetable.bounded(anchored, start=start, end=end, count=count)

    def describe(self) -> str:
        return english.every(self.interval) + (f" from {self.start}" if self.start else "")

    def to_data(self) -> dict[str, Any]:
        return {"kind": "every", "interval": self.interval, "start": moment_to_data(self.start)}


@frozen(init=False)
class At(Timetable):
    """Fires once. A naive `moment` is read in the entry's zone."""

    moment: datetime = field(eq=moment_key)

    def __init__(self, moment: datetime) -> None:
        self.__attrs_init__(checked_moment(moment, "the moment of At"))

    def next_time(self, after: float, facts: Facts) -> float | None:
        due = timestamp(self.moment, facts.zone)
        return due if due > after else None

    def observing(self, holidays: "Holidays") -> Self:
        return self

    def describe(self) -> str:
        return f"once, at {self.moment}"

    def to_data(self) -> dict[str, Any]:
        return {"kind": "at", "moment": moment_to_data(self.moment)}


@frozen
class AtStart(Timetable):
    """Fires when the scheduler starts, and at no set time: what "@reboot" stands for."""

    @property
    def at_start(self) -> bool:
        return True

    def next_time(self, after: float, facts: Facts) -> None:
        return None

    def observing(self, holidays: "Holidays") -> Self:
        return self

    def describe(self) -> str:
        return "when the scheduler starts"

    def to_data(self) -> dict[str, Any]:
        return {"kind": "at_start"}


@frozen
class Never(Timetable):
    """The times of a crontab line that is switched off by a date such as 31 February."""

    reason: str

    def next_time(self, after: float, facts: Facts) -> None:
        return None

    def observing(self, holidays: "Holidays") -> Self:
        return self

    def describe(self) -> str:
        return f"never, as {self.reason}"

    def to_data(self) -> dict[str, Any]:
        raise TypeError("a trigger that never fires exists only in its crontab")
