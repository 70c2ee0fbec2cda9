"""Cron patterns, and the iterator over a trigger's times."""

from datetime import datetime, tzinfo
from math import ceil, floor
from typing import Any, Self

from chainsched._tzinfo import STANDARD, moment_at, shown_in
from chainsched._values import printable
from chainsched.triggers.base import Facts, Timetable, TriggerLike, read_moment
from chainsched.triggers.parsing import DIALECTS, InvalidPatternError, has_seconds, parse
from chainsched.triggers.search import Rule, next_instant
from chainsched.triggers.zones import EARLIEST
from chainsched.types import Dialect

__all__ = ["DIALECTS", "InvalidPatternError", "Predictor", "SchedulingPattern"]


class SchedulingPattern(Timetable):
    """A cron pattern, in the dialect of cron4j, of Unix, of Quartz or of supercronic.

    `seed` chooses the values of an `H`. With none, an entry gives the pattern its id.
    """

    # Not a frozen attrs class, which would add a fifth to the cost of making one.
    __slots__ = ("_dialect", "_fields", "_rules", "_seed", "_text", "_zone")
    needs_facts = follows_runs = at_start = is_foreign = has_start = False

    def __init__(self, text: str, *, dialect: Dialect = "cron4j", seed: str | None = None) -> None:
        if not isinstance(text, str):
            raise TypeError(f'a pattern is a str such as "*/5 * * * *", not {text!r}')
        if seed is not None and not isinstance(seed, str):
            raise TypeError(f"seed must be a str, such as an entry's id, not {seed!r}")
        self._rules, self._zone, self._fields, self._seed = parse(text, dialect, seed)
        self._text = text
        self._dialect: Dialect = dialect

    @property
    def text(self) -> str:
        return self._text

    @property
    def dialect(self) -> Dialect:
        return self._dialect

    @property
    def seed(self) -> str | None:
        return self._seed

    @property
    def needs_seed(self) -> bool:
        return not self._rules

    def seeded(self, seed: str) -> "SchedulingPattern":
        return self if self._rules else type(self)(self._text, dialect=self._dialect, seed=seed)

    @property
    def own_zone(self) -> tzinfo | None:
        return self._zone

    @staticmethod
    def validate(text: str, *, dialect: Dialect = "cron4j") -> bool:
        """Whether `text` is a pattern that can match."""
        try:
            return isinstance(text, str) and bool(parse(text, dialect, None))
        except InvalidPatternError:
            return False

    def next_time(self, after: float, facts: Facts) -> float | None:
        rules = self._rules
        if len(rules) == 1:
            return next_instant(rules[0], after, self._zone or facts.zone)
        return self._earliest(after, facts.zone)

    def next_after(self, moment: datetime, /) -> datetime | None:
        # The base's method, less the cost of facts that a pattern doesn't read.
        zone, rules = moment.tzinfo, self._rules
        if zone is None or type(zone) not in STANDARD or len(rules) != 1:
            return super().next_after(moment)
        found = next_instant(rules[0], moment.timestamp(), self._zone or zone)
        return None if found is None else moment_at(found, zone)

    def previous_before(self, moment: datetime, /) -> datetime | None:
        """Return the last time earlier than the aware `moment`, in its zone, or None."""
        given, zone, now = read_moment(moment)
        limit = ceil(now)

        def fires_since(second: int) -> bool:
            found = self._earliest(second - 1, zone)
            return found is not None and found < limit

        # Bisecting with the forward search keeps the rules for clock changes in one place.
        low, high = limit - 60, limit
        while not fires_since(low):
            if low < EARLIEST:
                return None
            low, high = limit - (limit - low) * 8, low
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if fires_since(middle) else (low, middle)
        return shown_in(given, low)

    def matches(self, moment: datetime, /) -> bool:
        """Whether it fires in the minute of `moment` or, if it has seconds, in that second."""
        _, zone, now = read_moment(moment)
        second = floor(now)
        for rule, text in zip(self._known_rules(), self._fields.split("|"), strict=True):
            due = second if has_seconds(text, self._dialect) else second - moment.second
            if next_instant(rule, due - 1, self._zone or zone) == due:
                return True
        return False

    def describe(self) -> str:
        from chainsched.triggers.pattern_words import describe

        words = describe(self._fields, self._dialect) + (f", in {self._zone}" if self._zone else "")
        return words if self._rules else f'{words}, as far as an id picks from "{self._text}"'

    def to_data(self) -> dict[str, Any]:
        data = {"kind": "pattern", "text": self._text, "dialect": self._dialect}
        return data if self._seed is None else data | {"seed": self._seed}

    def _known_rules(self) -> tuple[Rule, ...]:
        if not self._rules:
            raise InvalidPatternError(
                f'the H in "{printable(self._text)}" takes its value from an id; schedule it, pass '
                'an entry\'s id to preview(), or write SchedulingPattern(..., seed="an id")'
            )
        return self._rules

    def _earliest(self, after: float, zone: tzinfo) -> float | None:
        best, zone = None, self._zone or zone
        for rule in self._rules or self._known_rules():
            found = next_instant(rule, after, zone)
            if found is not None and (best is None or found < best):
                best = found
        return best

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SchedulingPattern):
            return NotImplemented
        return (
            self._text == other._text
            and self._dialect == other._dialect
            and self._seed == other._seed
        )

    def __hash__(self) -> int:
        # By the seed too, or entries that share an H would all collide.
        return hash(self._text if self._seed is None else (self._text, self._seed))

    def __getstate__(self) -> tuple[Any, ...]:
        return self._text, self._dialect, self._seed

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._text, self._dialect = state[:2]
        self._rules, self._zone, self._fields, self._seed = parse(*state)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        dialect = "" if self._dialect == "cron4j" else f", dialect={self._dialect!r}"
        seed = "" if self._seed is None else f", seed={self._seed!r}"
        return f"SchedulingPattern({self._text!r}{dialect}{seed})"


class Predictor:
    """Iterates over the times of a pattern, or any trigger, that are later than `start`.

    The trigger counts as declared at `start`, and its runs as taking no time.
    """

    def __init__(self, pattern: TriggerLike, start: datetime) -> None:
        from chainsched.triggers.convert import as_timetable

        self._timetable = as_timetable(pattern)
        self._given, zone, self._after = read_moment(start)
        self._facts = Facts(zone, self._after)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> datetime:
        facts = self._facts
        due = self._timetable.next_time(self._after, facts)
        if due is None:
            raise StopIteration
        self._after = facts.last_end = due
        facts.fired += 1
        return shown_in(self._given, due)
