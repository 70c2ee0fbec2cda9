"""The two triggers that only configuration files need."""

from typing import Any, Self

from attrs import frozen

from chainsched import Holidays, Timetable


class _Dateless(Timetable):
    def observing(self, holidays: Holidays) -> Self:
        return self

    def to_data(self) -> dict[str, Any]:
        raise TypeError("this trigger exists only in its configuration file")


@frozen
class OnDemand(_Dateless):
    """Never fires, so that its entry is only there for `run_now`."""

    def next_time(self, after: float, facts: Any) -> None:
        return None

    def describe(self) -> str:
        return "only when started by hand"


@frozen
class AfterLoading(_Dateless):
    """Fires once after its entry is first declared, which a durable store remembers."""

    delay: float = 0

    @property
    def needs_facts(self) -> bool:
        return True

    def next_time(self, after: float, facts: Any) -> float | None:
        declared = after if facts.declared is None else facts.declared
        # A due time must be later than the moment at which it is asked for.
        due: float = declared + max(self.delay, 0.001)
        return due if due > after and not facts.fired else None

    def describe(self) -> str:
        return f"once, {f'{self.delay:g} seconds after' if self.delay else 'when'} it is loaded"
