"""From a TZID to a zone that a store can keep: one with a name, or with a fixed offset."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from chainsched._tzinfo import moment_at
from chainsched._values import near_miss
from chainsched.triggers import rrule_text
from chainsched.triggers.ical.lines import Component
from chainsched.triggers.ical.windows_zones import WINDOWS_ZONES
from chainsched.triggers.recurrence import Recurrence, wall_of

# Of the zones that change their clocks alike, these are the ones that people know.
_WELL_KNOWN = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens", "Australia/Sydney", "America/Halifax"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
)
# Zones are compared in years for which only their standing rules hold, whatever today's date.
_SINCE, _CHANGES = wall_of(datetime(2090, 1, 1)), 7

_Change = tuple[int, timedelta, timedelta]
"""An instant, and the offsets from UTC before and after it."""


def zone_called(name: str, calendar: Component) -> tzinfo:
    # Some programs put a prefix of their own before the name, as in /mozilla.org/1/Europe/Berlin.
    steps = name.split("/")
    tails = ["/".join(steps[-n:]) for n in (3, 2, 1) if name.startswith("/")]
    for key in (name, WINDOWS_ZONES.get(name, ""), *tails):
        if zone := _known(key):
            return zone
    for definition in calendar.find("VTIMEZONE"):
        if definition.text("TZID") == name:
            with suppress(ValueError, IndexError, OverflowError):
                if defined := _defined(definition):
                    return defined
    hint = near_miss(name, [*available_timezones(), *WINDOWS_ZONES])
    raise ValueError(
        f'unknown timezone "{name}"' + (hint or '; put a name such as "Europe/Berlin" in its place')
    )


def _known(key: str) -> ZoneInfo | None:
    try:
        return ZoneInfo(key)
    except (KeyError, ValueError, OSError):
        return None


def _defined(definition: Component) -> tzinfo | None:
    """Return a zone whose clocks change as those of a VTIMEZONE do from its last rules on."""
    seasons = sorted(definition.children, key=lambda it: it.text("DTSTART"))
    standing = [it for it in seasons if it.all("RRULE") and "UNTIL" not in it.text("RRULE")]
    offsets = {_offset(it.text("TZOFFSETTO")) for it in standing or seasons}
    if len(offsets) == 1:
        return timezone(offsets.pop())
    changes = [change for season in standing[-2:] for change in _changes(season)]
    zones = filter(None, map(_known, (*_WELL_KNOWN, *WINDOWS_ZONES.values())))
    return next((it for it in zones if changes and all(_has(it, one) for one in changes)), None)


def _changes(season: Component) -> list[_Change]:
    before, since = _offset(season.text("TZOFFSETFROM")), _offset(season.text("TZOFFSETTO"))
    parts = rrule_text.parts(season.text("RRULE").upper())
    recurrence = Recurrence(parts, rrule_text.moment(season.text("DTSTART"), "DTSTART"))
    walls = [_SINCE]
    while len(walls) <= _CHANGES and (wall := recurrence.next_wall(walls[-1])):
        walls.append(wall)
    return [(wall - int(before.total_seconds()), before, since) for wall in walls[1:]]


def _has(zone: tzinfo, change: _Change) -> bool:
    instant, *offsets = change
    moments = (moment_at(it, UTC) for it in (instant - 1, instant))
    return [moment.astimezone(zone).utcoffset() for moment in moments] == offsets


def _offset(text: str) -> timedelta:
    if not (match := re.fullmatch(r"([+-])(\d\d)(\d\d)(?:\d\d)?", text)):
        raise ValueError(text)
    return int(f"{match[1]}1") * timedelta(hours=int(match[2]), minutes=int(match[3]))
