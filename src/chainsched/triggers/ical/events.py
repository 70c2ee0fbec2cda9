"""From the components of a calendar to the times at which one of its events starts."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import NamedTuple

from chainsched._values import near_miss, printable
from chainsched.triggers import rrule_text
from chainsched.triggers.english import listed
from chainsched.triggers.ical.lines import Component, Line, bare_event, components, has_components
from chainsched.triggers.moments import checked_moment

MAX_LENGTH = 10_000_000
MAX_DATES = 10_000
MAX_RULES = 100


class Series(NamedTuple):
    """An event and the changes to its single times."""

    start: datetime
    rules: list[str]
    added: list[datetime]
    """Each is in UTC, or naive if it is to be read in the entry's zone."""
    removed: frozenset[date]
    """Days and naive times on the clocks of `start`, and other times in UTC."""
    counts_start: bool
    """Whether `start` is one of its times even if no rule names it."""


def read(text: str, start: datetime | None, title: str | None) -> list[Series]:
    """Return each series that has this title, or the only title that there is."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"the calendar is past the limit of {MAX_LENGTH:,} characters")
    if "\0" in text:
        raise ValueError("the calendar contains a NUL character; save it as UTF-8")
    text = text.removeprefix("\ufeff")
    if not text.strip():
        raise ValueError('the text is empty; give an event, or a rule such as "FREQ=DAILY"')
    if start and title is None and ":" not in text:  # the usual case, at half the cost
        return [Series(start, [_rule(Line(0, "RRULE", {}, text))], [], frozenset(), False)]
    is_whole = has_components(text)
    calendar = components(text) if is_whole else Component("", [], [bare_event(text)])
    chosen = _chosen(calendar, title)
    lines = [line for versions in chosen for event in versions for line in event.lines]
    dates = sum(
        it.value.count(",") + 1 for it in lines if it.name in ("RDATE", "EXDATE", "DTSTART")
    )
    if dates > MAX_DATES or sum(it.name == "RRULE" for it in lines) > MAX_RULES:
        raise ValueError(
            f"the event is past the limit of {MAX_DATES:,} dates and {MAX_RULES} rules"
        )
    reader = _Reader(calendar, start, is_whole)
    found = [series for versions in chosen for series in reader.series(versions)]
    if not found:
        raise ValueError("the event is cancelled, so it never fires")
    return found


def _chosen(calendar: Component, title: str | None) -> list[list[Component]]:
    """Return the VEVENTs of each series: the one with its rule, and those for single times."""
    by_uid: dict[object, list[Component]] = {}
    for number, event in enumerate(calendar.find("VEVENT")):
        by_uid.setdefault(event.text("UID") or number, []).append(event)
    by_title: dict[str, list[list[Component]]] = {}
    for versions in by_uid.values():
        main = max(versions, key=lambda it: (not it.all("RECURRENCE-ID"), _sequence(it)))
        by_title.setdefault(main.text("SUMMARY"), []).append(versions)
    if not by_title:
        raise ValueError("the calendar has no VEVENT; export an event, not a task or a note")
    if title is None and len(by_title) == 1:
        title = next(iter(by_title))
    if title not in by_title:
        titles = [f'"{it[:60]}"' for it in list(by_title)[:5]]
        shown = listed([*titles, f"{len(by_title) - 5} more"] if len(by_title) > 5 else titles)
        problem = "several events" if title is None else f'no event "{title}"'
        hint = (title and near_miss(title, by_title)) or f"; choose with event= from {shown}"
        raise ValueError(printable(f"the calendar has {problem}{hint}"))
    return by_title[title]


def _sequence(event: Component) -> int:
    number = event.text("SEQUENCE")
    return int(number) if re.fullmatch(r"[0-9]{1,18}", number) else 0


def _is_cancelled(event: Component) -> bool:
    return event.text("STATUS").upper() == "CANCELLED"


class _Reader:
    def __init__(self, calendar: Component, start: datetime | None, is_whole: bool) -> None:
        self._calendar, self._given_start, self._is_whole = calendar, start, is_whole
        self._zones: dict[str, tzinfo] = {}

    def series(self, versions: list[Component]) -> Iterator[Series]:
        # Of several versions of one thing, the highest SEQUENCE holds.
        latest = {self._replaces(it): it for it in sorted(versions, key=_sequence)}
        main = latest.pop(None, None)
        if main is None:  # as in an invitation to single times of a series
            yield from (self._one(it, {}) for it in latest.values() if not _is_cancelled(it))
        elif not _is_cancelled(main):
            yield self._one(main, {time: it for time, it in latest.items() if time})

    def _replaces(self, event: Component) -> date | None:
        for line in event.all("RECURRENCE-ID"):
            if "RANGE" in line.parameters:
                raise line.error(
                    "RANGE changes all later times, which is not read; end the series before it, "
                    "and begin another with the same title"
                )
            return self._times(line)[0]
        return None

    def _one(self, event: Component, changes: dict[date, Component]) -> Series:
        for line in event.all("EXRULE"):
            raise line.error("EXRULE is not read; list those times as EXDATE, or use holidays")
        written = self._start(event)
        start = _at(written, datetime.min)
        # A single time that has been changed may still show the rule of its series.
        lines = [] if event.all("RECURRENCE-ID") else event.all("RRULE")
        rules = [_rule(line) for line in lines if line.value]
        if self._is_whole and not isinstance(written, datetime):
            rules = [re.sub(r"(?<=UNTIL=)\d{8}T\d{6}Z", _last_day, rule) for rule in rules]
        added = [_at(time, start) for time in self._all(event, "RDATE")]
        if not (rules or added or self._is_whole):
            raise ValueError('there is no rule; write one such as "FREQ=WEEKLY;BYDAY=MO"')
        deleted = {_as_removed(time, written) for time in self._all(event, "EXDATE")}
        removed = frozenset(deleted | {_as_removed(time, written) for time in changes})
        added = [time for time in added if not _is_among(time, removed, start)]
        added += [
            _at(self._start(change), datetime.min)
            for time, change in changes.items()
            if not _is_cancelled(change)
            # Deleting a time that was moved leaves its older version behind in some programs.
            and not (_as_removed(time, written) in deleted and _sequence(change) < _sequence(event))
        ]
        counts_start = (self._is_whole or not rules) and not _is_among(start, removed, start)
        return Series(
            start, [*dict.fromkeys(rules)], [*map(as_added, added)], removed, counts_start
        )

    def _start(self, event: Component) -> date:
        starts = [*self._all(event, "DTSTART"), *filter(None, [self._given_start])]
        if len(starts) != 1:
            what = f'the rule "{event.text("RRULE")[:200]}"' if event.all("RRULE") else "the event"
            raise ValueError(printable(f"{what} needs one start: start=, or a DTSTART line"))
        return starts[0]

    def _all(self, event: Component, name: str) -> list[date]:
        return [time for line in event.all(name) for time in self._times(line)]

    def _times(self, line: Line) -> list[date]:
        """Return a date for each value that has no time of day. Of a period, only its start."""
        words = "".join(line.value.upper().split()).strip(",").split(",")
        try:
            times = [self._time(word.partition("/")[0], line) for word in words if word]
        except ValueError as error:
            raise line.error(error) from None
        if not times and line.name not in ("RDATE", "EXDATE"):
            raise line.error(f"{line.name} is empty; write it like 20301224T180000")
        return times

    def _time(self, word: str, line: Line) -> date:
        time = checked_moment(rrule_text.moment(word, line.name), line.name)
        if name := line.parameters.get("TZID"):
            if name not in self._zones:
                from chainsched.triggers.ical.zones import zone_called

                self._zones[name] = zone_called(name, self._calendar)
            time = time.replace(tzinfo=self._zones[name])
        is_day = "T" not in word and not (time.tzinfo and line.name == "DTSTART")
        return time.date() if is_day else time


def _rule(line: Line) -> str:
    rule = "".join(line.value.upper().split()).rstrip(";")
    try:
        rrule_text.parts(rule)
    except ValueError as error:
        raise line.error(error) from None
    return rule


def _last_day(until: re.Match[str]) -> str:
    """A series of days may end at an instant: the last day's first or last second, somewhere."""
    # Nearly all zones lie at most 13 hours east of UTC, and less than 11 west.
    time = checked_moment(rrule_text.moment(until[0], "UNTIL"), "UNTIL") + timedelta(hours=13)
    return f"{time - timedelta(days=1, seconds=-1) if time.second == 59 else time:%Y%m%d}"


def _at(time: date, start: datetime) -> datetime:
    """Return a time with what it lacks taken from the start: its time of day, and its zone."""
    if not isinstance(time, datetime):
        return datetime.combine(time, start.timetz())
    return time if time.tzinfo else time.replace(tzinfo=start.tzinfo)


def as_added(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time


def _as_removed(time: date, start: date) -> date:
    if not isinstance(time, datetime):
        return time
    if not isinstance(start, datetime):  # Outlook gives a day as its midnight in some zone
        return time.date()
    # By the wall clock where it can be, which also finds a time that the clocks skip.
    return time.replace(tzinfo=None) if time.tzinfo in (None, start.tzinfo) else as_added(time)


def _is_among(time: datetime, removed: frozenset[date], start: datetime) -> bool:
    wall = time.astimezone(start.tzinfo) if time.tzinfo and start.tzinfo else time
    return not removed.isdisjoint((wall.date(), wall.replace(tzinfo=None), as_added(time)))
