"""The datetimes and zones that triggers hold: how they are checked, compared and written down."""

from collections.abc import Hashable
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from math import inf, nextafter
from zoneinfo import ZoneInfo

from chainsched._tzinfo import standard_moment
from chainsched._values import zone_of


def checked_moment(value: datetime, what: str) -> datetime:
    if not isinstance(value, datetime):
        raise TypeError(f"{what} must be a datetime, not {value!r}")
    if not 2 <= value.year <= 9998:
        raise ValueError(f"{what} must be in the years 2 to 9998, not {value}")
    return standard_moment(value)


def optional_moment(value: date | None, what: str, at: time = time.min) -> datetime | None:
    """Return a checked datetime; a date becomes the naive datetime `at` that time of day."""
    if value is None:
        return None
    if isinstance(value, date) and not isinstance(value, datetime):
        value = datetime.combine(value, at)
    return checked_moment(value, what)


def just_before(instant: float) -> float:
    """Return the `after` for which `instant` is the first possible answer."""
    return min(instant - 1e-6, nextafter(instant, -inf))


def moment_key(moment: datetime | None) -> Hashable:
    """Return what to compare: `==` on datetimes can't tell the two passes of an hour apart."""
    if moment is None:
        return None
    return moment.timestamp() if moment.tzinfo else (moment, moment.fold)


def moment_to_data(moment: datetime | None) -> str | None:
    """Return ISO 8601, with "[fold]" after a naive time in the second pass of an hour."""
    if moment is None:
        return None
    return moment.isoformat() + ("[fold]" if moment.fold and not moment.tzinfo else "")


def moment_from_data(text: str) -> datetime:
    plain = text.removesuffix("[fold]")
    return datetime.fromisoformat(plain).replace(fold=int(plain != text))


def optional_zone(zone: str | tzinfo | None) -> tzinfo | None:
    return None if zone is None else zone_of(zone)


def zone_key(zone: tzinfo | None) -> Hashable:
    """Return what to compare: `==` tells apart two `ZoneInfo` objects that have the same name."""
    try:
        return zone_to_data(zone)
    except TypeError:
        return zone


def zone_to_data(zone: tzinfo | None) -> str | int | None:
    """Return a zone's name, or its fixed offset in seconds."""
    if zone is None:
        return None
    if isinstance(zone, ZoneInfo) and zone.key:
        return zone.key
    offset = zone.utcoffset(None) if isinstance(zone, timezone) else None
    if offset is None:
        raise TypeError(f'the zone {zone!r} has no name to store; use one like "Europe/Berlin"')
    return round(offset.total_seconds())


def zone_from_data(data: str | int | None) -> tzinfo | None:
    return timezone(timedelta(seconds=data)) if isinstance(data, int) else optional_zone(data)
