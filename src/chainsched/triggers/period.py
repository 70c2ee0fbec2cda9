"""A stretch of a day, and the starts within it."""

import re
from datetime import time
from math import ceil, floor
from typing import Any, Unpack

from attrs import frozen

from chainsched._values import Duration
from chainsched.triggers import english
from chainsched.triggers.base import Facts
from chainsched.triggers.days import DayOptions, Days
from chainsched.triggers.english import time_of_day
from chainsched.triggers.holidays import checked_rule
from chainsched.triggers.moments import just_before
from chainsched.triggers.simple import checked_interval, next_on_grid
from chainsched.triggers.years import DAY
from chainsched.triggers.zones import WallClock
from chainsched.types import WhenHoliday

TimeOfDay = str | time

# A longer step keeps to the wall clock: "every 6 hours from 06:00" means noon on every day.
_LONGEST_ELAPSED_STEP = 3600


@frozen(init=False)
class Period:
    """One start `at` a time of day, or a stretch from `begin` up to `end`.

    A stretch has starts on a grid (`every`), or a rest after the end of each run (`repeat`), or
    none, and is then only a window. One that crosses midnight belongs to the day it begins on.

    It takes the `days` that a `RunTime` takes.
    """

    begin: int
    end: int
    """In seconds from the same midnight as `begin`, which it equals for a single start."""
    every: float | None
    repeat: float | None
    let_run: bool
    when_holiday: WhenHoliday | None
    days: Days

    def __init__(
        self,
        begin: TimeOfDay | None = None,
        end: TimeOfDay | None = None,
        *,
        at: TimeOfDay | None = None,
        every: Duration | None = None,
        repeat: Duration | None = None,
        let_run: bool = False,
        when_holiday: WhenHoliday | None = None,
        **days: Unpack[DayOptions],
    ) -> None:
        if at is not None:
            if (begin, end, every, repeat) != (None,) * 4:
                raise ValueError("at is a single start; put begin, end, every or repeat in another")
            first = last = _seconds(at, "at")
        else:
            first = 0 if begin is None else _seconds(begin, "begin")
            last = DAY if end is None else _seconds(end, "end")
            if first in (last, DAY):
                raise ValueError(
                    f"a period from {time_of_day(first)} to {time_of_day(last)} is empty; "
                    'the whole day is "00:00" to "24:00"'
                )
        if every is not None and repeat is not None:
            raise ValueError(
                "give a period every (a grid) or repeat (a rest between runs), not both"
            )
        self.__attrs_init__(
            first,
            last + DAY if last < first else last,
            None if every is None else checked_interval(every, "every"),
            None if repeat is None else checked_interval(repeat, "repeat"),
            bool(let_run) or at is not None,
            None if when_holiday is None else checked_rule(when_holiday),
            Days.of(days),
        )

    @property
    def is_single(self) -> bool:
        return self.begin == self.end

    @property
    def has_starts(self) -> bool:
        return bool(self.is_single or self.every or self.repeat)

    def first_start(self, day: int, after: float, facts: Facts, clock: WallClock) -> float | None:
        """Return the period's first start on `day` that is later than `after`."""
        begin = day * DAY + self.begin
        opens = float(clock.instant(begin))
        if self.repeat:
            due = self._after_rest(self.repeat, opens, after, facts)
        elif not self.every:
            return opens if opens > after else None
        elif after < opens:
            due = opens
        elif self.every <= _LONGEST_ELAPSED_STEP:
            due = next_on_grid(opens, self.every, after)
        else:
            due = float(clock.instant(ceil(next_on_grid(begin, self.every, clock.reading(after)))))
        return due if due is not None and due < clock.instant(day * DAY + self.end) else None

    def starts_at(self, day: int, due: float, facts: Facts, clock: WallClock) -> bool:
        """Whether `due` is one of the period's starts on `day`. A rest may end at any time."""
        if self.repeat:
            midnight = day * DAY
            return clock.instant(midnight + self.begin) <= due < clock.instant(midnight + self.end)
        return self.first_start(day, just_before(due), facts, clock) == due

    def describe(self) -> str:
        if self.is_single:
            return f"at {time_of_day(self.begin)}"
        words = "all day" if self._is_all_day else "from {} to {}".format(*self._bounds)
        if self.repeat:
            return f"{english.duration(self.repeat)} after each run, {words}"
        return f"{english.every(self.every)} {words}" if self.every else words

    def to_data(self) -> dict[str, Any]:
        """Return the arguments that make this period, as JSON."""
        begin, end = self._bounds
        times = {"at": begin} if self.is_single else {"begin": begin, "end": end}
        options = {
            "every": self.every,
            "repeat": self.repeat,
            "let_run": self.let_run and not self.is_single,
            "when_holiday": self.when_holiday,
        }
        given = {name: value for name, value in options.items() if value}
        return times | given | self.days.to_data()

    @property
    def _is_all_day(self) -> bool:
        return self.end - self.begin == DAY

    @property
    def _bounds(self) -> tuple[str, str]:
        return time_of_day(self.begin), time_of_day(self.end - DAY if self.end > DAY else self.end)

    def _after_rest(self, rest: float, opens: float, after: float, facts: Facts) -> float | None:
        if facts.running:
            return opens if opens > after else None
        due = opens
        # A period starts afresh when it opens, but one that lasts all day never closed.
        if facts.last_end is not None and (facts.last_end >= opens or self._is_all_day):
            due = max(opens, facts.last_end + rest)
        # A whole second, so that processes that start together agree on it.
        return due if due > after else floor(after) + 1.0


def _seconds(value: TimeOfDay, what: str) -> int:
    if isinstance(value, time):
        if value.tzinfo or value.microsecond:
            raise ValueError(f"{what} must be a naive time in whole seconds, not {value!r}")
        return value.hour * 3600 + value.minute * 60 + value.second
    if not isinstance(value, str):
        raise TypeError(f'{what} must be a time of day such as "18:00", not {value!r}')
    if match := re.fullmatch(r"(?a)(\d\d?):([0-5]\d)(?::([0-5]\d))?", value.strip()):
        seconds = int(match[1]) * 3600 + int(match[2]) * 60 + int(match[3] or 0)
        if seconds <= DAY:
            return seconds
    raise ValueError(f'{what} is {value!r}; write HH:MM or HH:MM:SS, from "00:00" to "24:00"')
