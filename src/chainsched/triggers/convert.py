"""From whatever a user passes as a trigger to a timetable."""

from datetime import datetime, timedelta

from chainsched.triggers.base import Timetable, TriggerLike
from chainsched.triggers.fields import FieldError
from chainsched.triggers.parsing import MAX_LENGTH, refusal, without_zone
from chainsched.triggers.pattern import SchedulingPattern
from chainsched.triggers.simple import At, AtStart, Every
from chainsched.types import Dialect


def as_timetable(trigger: TriggerLike, dialect: Dialect = "cron4j") -> Timetable:
    """Read a str as a pattern, a timedelta as `Every` and a datetime as `At`."""
    if isinstance(trigger, str):
        if "@" in trigger and (other := _no_pattern(trigger, dialect)):
            return other
        return SchedulingPattern(trigger, dialect=dialect)
    if isinstance(trigger, Timetable) and not getattr(trigger, "has_starts", True):
        raise ValueError(
            f"the RunTime ({trigger.describe()}) never fires, and can only be a job's window; "
            "give it a time of day, or a Period with every= or repeat="
        )
    if isinstance(trigger, Timetable):
        return trigger
    if isinstance(trigger, timedelta):
        return Every(trigger)
    if isinstance(trigger, datetime):
        return At(trigger)
    if isinstance(trigger, type):
        raise TypeError(f"the trigger {trigger.__qualname__} is a class; pass an instance of it")
    if callable(getattr(trigger, "next_after", None)):
        from chainsched.triggers.foreign import Foreign

        return Foreign(trigger)
    hint = f"; for an interval use Every({trigger})" if isinstance(trigger, int | float) else ""
    raise TypeError(
        "a trigger is a pattern, a timedelta, a datetime or an object with next_after(), "
        f"not {trigger!r}{hint}"
    )


def _no_pattern(text: str, dialect: Dialect) -> Timetable | None:
    """Return what `@reboot` or `@every` stands for. A zone before them makes no difference."""
    if len(text) > MAX_LENGTH or "|" in text:
        return None
    try:
        word, *rest = without_zone(text)[1].split() or [""]
        if word.lower() == "@every":
            from chainsched.triggers.go_duration import interval

            return Every(interval(" ".join(rest)))
    except FieldError as error:
        raise refusal(text, dialect, error) from None
    return AtStart() if word.lower() == "@reboot" and not rest else None
