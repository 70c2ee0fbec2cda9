"""The command that shows a pattern's next times. It needs no scheduler, and loads none."""

from argparse import Namespace
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice

from chainsched import Predictor, Timetable, as_timetable
from chainsched.cli.advice import in_options
from chainsched.cli.output import Mistake, plainly, show, table, when
from chainsched.operations import Data, read_time
from chainsched.support import zone_of


def next_times(options: Namespace) -> None:
    with in_options(), plainly():
        pattern = as_timetable(options.pattern, options.dialect)
        if pattern.needs_seed and options.id is None:
            raise Mistake(f'the H in "{options.pattern}" takes its value from an id; give --id ID')
        pattern = pattern.seeded(options.id)
        now = datetime.now(zone_of(options.timezone or pattern.own_zone))
    # By way of UTC, which turns a time that the clocks skipped into a real one.
    start = read_time(options.since, "--since", now).astimezone(UTC).astimezone(now.tzinfo)
    times = list(islice(Predictor(pattern, start), options.limit))
    rows = [
        {"time": time.isoformat(), "note": _clock_change(pattern, before, time)}
        for before, time in zip([start, *times], times, strict=False)
    ]

    def render(data: Data) -> Iterator[str]:
        yield data["description"]
        yield ""
        shown = [(when(row["time"]), row["note"]) for row in rows]
        yield from table("time note", shown, "It has no times from then on.")

    show(options, {"description": pattern.describe(), "times": rows}, render)


def _clock_change(pattern: Timetable, before: datetime, time: datetime) -> str | None:
    notes = []
    if shift := (time.utcoffset() or timedelta()) - (before.utcoffset() or timedelta()):
        way = "forward" if shift > timedelta() else "back"
        notes.append(f"the clocks went {way} {abs(shift).total_seconds() / 60:g} minutes")
    on_the_wall = time.replace(tzinfo=UTC)
    # Only a pattern that follows the zone of the question can be asked about the wall clock.
    is_local = pattern.pace is None and pattern.own_zone is None
    if is_local and pattern.next_after(on_the_wall - timedelta(seconds=1)) != on_the_wall:
        notes.append("in place of a time that they skipped")
    elif time.utcoffset() != time.replace(fold=1 - time.fold).utcoffset():
        notes.append(f"the {'second' if time.fold else 'first'} pass of a repeated time")
    return "; ".join(notes) or None
