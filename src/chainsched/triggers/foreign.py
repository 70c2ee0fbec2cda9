"""A user's trigger, dressed as a timetable."""

from datetime import datetime, tzinfo
from typing import Any

from attrs import field, frozen

from chainsched._tzinfo import moment_at
from chainsched._values import timestamp
from chainsched.triggers.base import Facts, Timetable, Trigger
from chainsched.triggers.zones import clamped


@frozen
class TriggerFacts:
    """What the optional method `told(facts)` of a user's trigger is given. None is not known."""

    declared: datetime | None
    """When the entry was first declared."""
    last_end: datetime | None
    """When its last run ended, or was skipped."""
    running: bool
    """Whether a run has fallen due and not yet ended."""
    fired: int
    """How many of its times have fallen due so far."""


@frozen
class Foreign(Timetable):
    """Asks a user's trigger, and checks its answers."""

    trigger: Trigger = field(hash=False)  # A plain dataclass can't be hashed.

    @property
    def is_foreign(self) -> bool:
        return True

    @property
    def needs_facts(self) -> bool:
        return hasattr(self.trigger, "told")

    @property
    def follows_runs(self) -> bool:
        return self.needs_facts

    def next_time(self, after: float, facts: Facts) -> float | None:
        trigger, zone = self.trigger, facts.zone
        if told := getattr(trigger, "told", None):
            declared, last_end = _moment(facts.declared, zone), _moment(facts.last_end, zone)
            trigger = told(TriggerFacts(declared, last_end, facts.running, facts.fired))
            if not hasattr(trigger, "next_after"):
                raise TypeError(f"{self._name}.told returned {trigger!r}; return a trigger")
        moment = moment_at(clamped(after), zone)
        answer = trigger.next_after(moment)
        if answer is None:
            return None
        if not isinstance(answer, datetime) or answer.utcoffset() is None:
            raise TypeError(
                f"{self._name}.next_after returned {answer!r}; return an aware datetime or None"
            )
        due = timestamp(answer, zone)
        if due <= max(after, moment.timestamp()):
            raise ValueError(
                f"{self._name}.next_after({moment}) returned {answer}; return a later time or None"
            )
        return due

    def describe(self) -> str:
        # Not the trigger's own words: callers may hold a lock, under which no user code runs.
        return f"when {self._name} says"

    def to_data(self) -> dict[str, Any]:
        raise TypeError(f"the trigger {self._name} is code, which can't be stored as data")

    @property
    def _name(self) -> str:
        return type(self.trigger).__qualname__


def _moment(instant: float | None, zone: tzinfo) -> datetime | None:
    return None if instant is None else moment_at(instant, zone)
