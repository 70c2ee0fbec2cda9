"""Where runs go on the timeline: a lane for each entry, and places in percent of its width."""

from collections import defaultdict
from datetime import datetime
from typing import Any

from attrs import frozen

from chainsched._pacing import paced
from chainsched.types import Outcome
from chainsched.web.formats import instant

Data = dict[str, Any]
Lane = tuple[str | None, str]
"""The entry's id, if there is one, and the name to show."""

STEPS = (1, 5, 15, 60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400, 3 * 86400)
MAX_TICKS = 8
MAX_LANES = 30
FAILURES: tuple[Outcome, ...] = ("failed", "timed_out", "interrupted")


@frozen
class Mark:
    run: Data
    x: float
    width: float


@frozen
class Chart:
    lanes: dict[Lane, list[Mark]]
    left_out: int
    ticks: list[tuple[float, str]]
    now: float


def plot(timeline: Data, running: list[Data], now: datetime) -> Chart:
    past, coming = timeline["past"], timeline["coming"]
    # Where runs were left out the axis ends sooner, or the gap would read as a quiet time.
    since = past[0]["due"] if timeline["more_past"] else timeline["since"]
    until = coming[-1]["due"] if timeline["more_coming"] and coming else timeline["until"]
    start, end = min(instant(since), now.timestamp() - 1), max(instant(until), now.timestamp() + 1)

    def place(moment: float) -> float:
        return round(1 + 98 * min(max((moment - start) / (end - start), 0), 1), 2)

    live = [
        {**run, "outcome": "running", "due": run["started"], "ended": now.isoformat()}
        for run in running
        if run["started"] and (run["entry"] or not run["chain"])
    ]
    lanes: dict[Lane, list[Mark]] = defaultdict(list)
    for run in paced((*past, *live, *coming)):
        x = place(instant(run.get("started") or run["due"]))
        width = round(place(instant(run["ended"])) - x, 2) if run.get("started") else 0
        lanes[run["entry"], run["entry"] or run["name"]].append(Mark(run, x, max(width, 0)))
    ticks = [(place(it), label) for it, label in _ticks(start, end, now) if 4 < place(it) < 96]
    here = place(now.timestamp())

    def interest(name: Lane) -> float:
        marks = paced(lanes[name])
        return min(-1 if it.run.get("outcome") in FAILURES else abs(it.x - here) for it in marks)

    shown = sorted(sorted(lanes, key=interest)[:MAX_LANES], key=lambda name: name[1])
    return Chart({name: lanes[name] for name in shown}, len(lanes) - len(shown), ticks, here)


def _ticks(start: float, end: float, now: datetime) -> list[tuple[int, str]]:
    step = next((step for step in STEPS if (end - start) / step <= MAX_TICKS), STEPS[-1])
    form = "%H:%M:%S" if step < 60 else "%H:%M" if step < 86400 else "%a %d"
    midnight = int(now.replace(hour=0, minute=0, second=0).timestamp())
    moments = range(int(start) + (midnight - int(start)) % step, int(end), step)
    return [(moment, f"{datetime.fromtimestamp(moment, now.tzinfo):{form}}") for moment in moments]
