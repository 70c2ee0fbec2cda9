"""Any library's tzinfo as one that behaves like the standard library's.

Each library has its own faults: pytz is right only through `localize`, dateutil before 3.0 ends
in 2037 and misreads Ireland's winter, and a class of the user's rarely heeds `fold`.
"""

import os
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

STANDARD = (ZoneInfo, timezone)

_DAY = timedelta(days=1)
_EARLIEST, _LATEST = datetime.min + 3 * _DAY, datetime.max - 3 * _DAY
_MAX_ZONES = 512

# By id, as dateutil's zones can't be hashed. Each pair keeps its zone, and so its id, alive.
_KNOWN: dict[int, tuple[tzinfo, tzinfo]] = {}

if sys.platform == "win32":

    def moment_at(instant: float, zone: tzinfo) -> datetime:
        """There `datetime.fromtimestamp` knows only the years from 1970 to 3000."""
        return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=instant)).astimezone(zone)

else:
    moment_at = datetime.fromtimestamp


def standard_zone(zone: tzinfo) -> tzinfo:
    """Return the same zone by its name or by its fixed offset, or else wrapped."""
    if type(zone) in STANDARD or type(zone) is _Wrapped:
        return zone
    known = _KNOWN.get(id(zone))
    if known is None:
        if len(_KNOWN) >= _MAX_ZONES:
            _KNOWN.clear()
        known = _KNOWN[id(zone)] = zone, _named(zone) or _fixed(zone) or _Wrapped(zone)
    return known[1]


def standard_moment(moment: datetime) -> datetime:
    """Return a plain datetime that means the same, in a `standard_zone` if it is aware."""
    given = moment.tzinfo
    if type(moment) is datetime and (given is None or type(given) in STANDARD):
        return moment
    zone = given and standard_zone(given)
    wall = datetime.combine(moment.date(), moment.time(), zone).replace(fold=moment.fold)
    # pytz keeps the offset in the tzinfo and ignores `fold`. But one that was never localized has
    # the local mean time of the 19th century, which nobody means.
    if _is_from(given, "pytz") and moment.tzname() != "LMT":
        return wall if wall.utcoffset() == moment.utcoffset() else moment.astimezone(zone)
    return wall


def shown_in(zone: tzinfo, instant: float) -> datetime:
    """Return an instant in the very tzinfo given, unless that would get its offset wrong."""
    if type(zone) in STANDARD:
        return moment_at(instant, zone)
    right = moment_at(instant, standard_zone(zone))
    theirs = right.astimezone(zone) if _is_from(zone, "pytz") else right.replace(tzinfo=zone)
    return theirs if theirs.utcoffset() == right.utcoffset() else right


def system_zone() -> ZoneInfo | None:
    """Return the system's zone, if it has a name."""
    if sys.platform == "win32":
        from tzlocal import get_localzone_name

        with suppress(LookupError):  # a zone that is newer than tzlocal's table
            return _loaded(get_localzone_name())
    return _loaded(os.environ.get("TZ", "").lstrip(":") or "/etc/localtime")


def _named(zone: tzinfo) -> ZoneInfo | None:
    if isinstance(zone, ZoneInfo):
        return _loaded(zone.key)
    if _is_from(zone, "pytz"):
        return _loaded(getattr(zone, "zone", None))
    if _is_from(zone, "dateutil"):
        if type(zone).__name__ == "tzlocal":
            return system_zone()
        return _loaded(getattr(zone, "key", None) or getattr(zone, "_filename", None))
    return None


def _loaded(name: str | None) -> ZoneInfo | None:
    """Return the zone that has this name, or this path in a zone database."""
    if name and os.path.isabs(name):
        path = name if "zoneinfo/" in name else os.path.realpath(name)
        name = path.partition("zoneinfo/")[2]
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name) if name else None
    return None


def _fixed(zone: tzinfo) -> timezone | None:
    # Not by utcoffset(None), to which many a zone with summer time answers with its winter's.
    samples = (datetime(1971, 1, 1) + days * _DAY for days in range(0, 100 * 365, 50))
    offset = _offset_at(zone, next(samples))
    return timezone(offset) if all(_offset_at(zone, utc) == offset for utc in samples) else None


def _is_from(zone: tzinfo | None, package: str) -> bool:
    return type(zone).__module__.partition(".")[0] == package


def _offset_at(zone: tzinfo, utc: datetime) -> timedelta:
    """Return the zone's offset at an instant, which is given as a naive time in UTC."""
    with suppress(ValueError, NotImplementedError):  # The inherited fromutc() needs a dst().
        return zone.fromutc(utc.replace(tzinfo=zone)).replace(tzinfo=None) - utc
    before = _offset_of(zone, utc - _DAY)
    return before if _offset_of(zone, utc + before) == before else _offset_of(zone, utc + _DAY)


def _offset_of(zone: tzinfo, wall: datetime) -> timedelta:
    with suppress(NotImplementedError):
        if (offset := wall.replace(tzinfo=zone).utcoffset()) is not None:
            return offset
    raise ValueError(f'the zone {zone!r} gives no utcoffset(); use one like "Europe/Berlin"')


class _Wrapped(tzinfo):
    """A zone that has no name, made to heed `fold` in the hours that it skips or repeats."""

    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone

    def utcoffset(self, moment: datetime | None, /) -> timedelta | None:
        if moment is None:
            return None
        wall = min(max(moment.replace(tzinfo=None), _EARLIEST), _LATEST)
        offsets = [_offset_at(self._zone, wall - _DAY), _offset_at(self._zone, wall + _DAY)]
        if offsets[0] == offsets[1]:
            return offsets[0]
        fitting = [one for one in offsets if _offset_at(self._zone, wall - one) == one]
        return fitting[0] if len(fitting) == 1 else offsets[moment.fold]

    def fromutc(self, moment: datetime, /) -> datetime:
        offset = _offset_at(self._zone, moment.replace(tzinfo=None))
        wall = moment + offset
        return wall if self.utcoffset(wall) == offset else wall.replace(fold=1)

    def dst(self, moment: datetime | None, /) -> timedelta | None:
        with suppress(NotImplementedError):
            return self._zone.dst(moment and moment.replace(tzinfo=self._zone))
        return None

    def tzname(self, moment: datetime | None, /) -> str | None:
        with suppress(NotImplementedError):
            return self._zone.tzname(moment and moment.replace(tzinfo=self._zone))
        return None

    def __eq__(self, other: object) -> bool:
        return self._zone == (other._zone if isinstance(other, _Wrapped) else other)

    def __hash__(self) -> int:
        return hash(type(self._zone))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Wrapped, (self._zone,)

    def __repr__(self) -> str:
        return repr(self._zone)
