"""Between instants and wall times, for any tzinfo, at the cost of a dict look-up.

Both are whole seconds since 1970: a wall time is what the zone's clocks read, taken as UTC.
"""

from datetime import UTC, datetime, timedelta, tzinfo
from math import floor

from chainsched.triggers.memo import Memo
from chainsched.triggers.years import DAY, FIRST_DAY, LAST_DAY

EARLIEST = float(FIRST_DAY * DAY)
LATEST = float((LAST_DAY + 1) * DAY)

BLOCK_BITS = 16
NO_CHANGE = 1 << 59
MAX_ZONES = 512

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECOND = timedelta(seconds=1)

Change = tuple[int, int, int]
"""The instant of a clock change, or NO_CHANGE, and the offsets from UTC before and after it."""


class WallClock:
    """The clocks of one zone.

    `changes[time >> BLOCK_BITS]` is the change within a day of that block of 18 hours, so it
    serves for an instant and for a wall time alike. No zone changes twice in three days.
    """

    __slots__ = ("changes", "zone")

    def __init__(self, zone: tzinfo) -> None:
        self.zone = zone
        self.changes: Memo[int, Change] = Memo(self._change_near)

    def wall(self, instant: float) -> int:
        """Return what the clocks show at `instant`."""
        second = floor(instant)
        change, before, since = self.changes[second >> BLOCK_BITS]
        return second + (before if second < change else since)

    def reading(self, instant: float) -> int:
        """Return the latest wall time that the clocks have shown by `instant`."""
        second = floor(instant)
        change, before, since = self.changes[second >> BLOCK_BITS]
        return second + before if second < change else max(second + since, change - 1 + before)

    def instant(self, wall: int) -> int:
        """Return when the clocks first reach `wall`: in the first pass, or as a gap ends."""
        change, before, since = self.changes[wall >> BLOCK_BITS]
        return wall - before if wall - before < change else max(wall - since, change)

    def _change_near(self, block: int) -> Change:
        low, high = (block << BLOCK_BITS) - DAY, ((block + 1) << BLOCK_BITS) + DAY
        before, since = self._offset(low), self._offset(high)
        if before == since:
            return NO_CHANGE, before, since
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self._offset(middle) == before else (low, middle)
        return high, before, since

    def _offset(self, instant: int) -> int:
        moment = _EPOCH + instant * _SECOND
        return (moment.astimezone(self.zone).replace(tzinfo=UTC) - moment) // _SECOND


# By id, which is quicker than a zone's hash. Each clock keeps its zone, and so its id, alive.
CLOCKS: dict[int, WallClock] = {}


def wall_clock(zone: tzinfo) -> WallClock:
    clock = CLOCKS.get(id(zone))
    if clock is None:
        if len(CLOCKS) >= MAX_ZONES:
            CLOCKS.clear()
        clock = CLOCKS[id(zone)] = WallClock(zone)
    return clock


def clamped(instant: float) -> float:
    """Bring any instant, an infinite one too, into the range that zones can reckon with."""
    return EARLIEST if instant < EARLIEST else LATEST if instant > LATEST else instant
