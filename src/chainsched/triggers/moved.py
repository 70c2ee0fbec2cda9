"""A trigger of which an operator has moved one time."""

from attrs import frozen

from chainsched._tzinfo import moment_at
from chainsched.triggers.base import Compound, Facts, Timetable


@frozen
class Moved(Compound):
    """It has `target` in place of `source` and, if it `skips`, of all times in between."""

    trigger: Timetable
    source: float
    target: float
    skips: bool

    moves_days = True

    @property
    def parts(self) -> tuple[Timetable, ...]:
        return (self.trigger,)

    @property
    def bare(self) -> Timetable:
        return self.trigger.bare

    def next_time(self, after: float, facts: Facts) -> float | None:
        due = self.trigger.next_time(after, facts)
        last = max(self.source, self.target) if self.skips else self.source
        if due is not None and self.source <= due <= last:
            due = self.trigger.next_time(last, facts)
        is_first = after < self.target and (due is None or self.target < due)
        return self.target if is_first else due

    def shift_of(self, due: float, facts: Facts) -> int | None:
        if due != self.target:
            return self.trigger.shift_of(due, facts)
        source, target = (moment_at(it, facts.zone).date() for it in (self.source, due))
        return (target - source).days + self.trigger.days_moved(self.source, facts)

    def describe(self) -> str:
        return self.trigger.describe()
