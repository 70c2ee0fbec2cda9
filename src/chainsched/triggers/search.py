"""The search for a pattern's next time. It runs once a firing, so it works on bare tuples."""

from bisect import bisect_left
from datetime import tzinfo
from math import floor

from chainsched.triggers.years import LAST_DAY, YEAR_OF_DAY, YEARS, Masks
from chainsched.triggers.zones import (
    BLOCK_BITS,
    CLOCKS,
    EARLIEST,
    LATEST,
    NO_CHANGE,
    WallClock,
    clamped,
    wall_clock,
)

DayRule = tuple[Masks, Masks, Masks, bool, tuple[int, ...] | None]
"""Days of month, months, weekdays, whether one of the two day fields is enough, and years."""

Rule = tuple[bytes, bytes, bytes, DayRule | None, bool]
"""The waits for a second, a minute and an hour, the days (None is all), and whether the rule
follows elapsed time through a clock change."""

# A rule that has met this many changes in a row lies wholly in the zone's skipped hour.
_MAX_CHANGES = 100


def next_instant(rule: Rule, after: float, zone: tzinfo) -> float | None:
    """Return the first instant later than `after` at which the rule fires in `zone`."""
    if not EARLIEST <= after <= LATEST:
        after = clamped(after)
    clock = CLOCKS.get(id(zone)) or wall_clock(zone)
    start = floor(after) + 1
    change, offset, _ = clock.changes[start >> BLOCK_BITS]
    if change == NO_CHANGE:
        wall = _next_wall(rule, start + offset)
        if wall is None:
            return None
        change, offset, _ = clock.changes[wall >> BLOCK_BITS]
        if change == NO_CHANGE:
            return float(wall - offset)
    return _each_pass(rule, start, clock) if rule[4] else _first_pass(rule, start, clock)


def _first_pass(rule: Rule, start: int, clock: WallClock) -> float | None:
    """Fire once for each wall time, whether the clocks skip it or repeat it."""
    wall = _next_wall(rule, clock.reading(start - 1) + 1)
    return None if wall is None else float(clock.instant(wall))


def _each_pass(rule: Rule, start: int, clock: WallClock) -> float | None:
    """Fire whenever the clocks show a matching time."""
    for _ in range(_MAX_CHANGES):
        change, before, since = clock.changes[start >> BLOCK_BITS]
        wall = _next_wall(rule, start + (before if start < change else since))
        if start < change != NO_CHANGE and (wall is None or wall - before >= change):
            start = change  # The clocks may go back to a time that matches.
            continue
        if wall is None:
            return None
        change, before, since = clock.changes[wall >> BLOCK_BITS]
        if start <= wall - before < change:
            return float(wall - before)
        if wall - since >= change:
            return float(wall - since)
        start = change
    return None


def _next_wall(rule: Rule, wall: int) -> int | None:
    """Return the first matching wall time from `wall` on. A wait may carry into the next unit."""
    seconds, minutes, hours, days, _ = rule
    time = wall % 86400
    midnight = wall - time
    time += seconds[time % 60]
    if wait := minutes[time // 60 % 60]:
        time = (time // 60 + wait) * 60 + seconds[0]
    if wait := hours[time // 3600 % 24]:
        time = (time // 3600 + wait) * 3600 + minutes[0] * 60 + seconds[0]
    wall = midnight + time
    if days is None:
        return wall

    monthdays, months, weekdays, either, years = days
    day = today = wall // 86400
    while day <= LAST_DAY:
        year, shape, first, end = YEAR_OF_DAY[day]
        if years and year not in years:
            if year > years[-1]:
                break
            day = YEARS[years[bisect_left(years, year)]].first
            continue
        mask = monthdays[shape] | weekdays[shape] if either else monthdays[shape] & weekdays[shape]
        if mask := (mask & months[shape]) >> (day - first):
            day += (mask ^ (mask - 1)).bit_length() - 1
            if day == today:
                return wall
            return day * 86400 + (hours[0] * 3600 + minutes[0] * 60 + seconds[0])
        day = end
    return None
