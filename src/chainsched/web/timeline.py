"""Where runs go on the timeline: a lane for each entry or job, and places in percent."""

from collections import defaultdict
from datetime import datetime, timedelta
from math import copysign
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
BASELINE, ABOVE, BELOW = 28, 24, 10
FAILURES: tuple[Outcome, ...] = ("failed", "timed_out", "interrupted")


@frozen
class Mark:
    run: Data
    x: float
    width: float


@frozen
class Sums:
    """A job's lane in a long span, or with no name that of all jobs."""

    name: str | None
    runs: int
    failures: int
    coming: int
    paths: dict[str, str]


@frozen
class Chart:
    lanes: dict[Lane, list[Mark]] | list[Sums]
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


def sum_up(outlook: Data, now: datetime) -> Chart:
    past, coming, step = outlook["past"], outlook["coming"], outlook["step"]
    befores = [instant(it["start"]) for it in outlook["all_past"]]
    afters = [instant(it) for it in outlook["coming_starts"]]
    start, here, end = befores[0], now.timestamp(), float(afters[-1] + step)

    def place(moment: float) -> float:
        return round(100 * (moment - start) / (end - start), 2)

    # The stretch that holds now is in both, and each has its own part of it.
    left = [(place(it), place(min(it + 0.8 * step, here))) for it in befores]
    right = [(place(max(it + 0.2 * step, here)), place(it + step)) for it in afters]

    def lane(name: str | None, points: list[Data], due: list[int]) -> Sums:
        runs, failures = ([it[figure] for it in points] for figure in ("runs", "failures"))
        peak = max([1, *runs, *due])
        paths = {
            "ran": _bars(left, runs, -ABOVE / peak),
            "failed": _bars(left, failures, BELOW / max([1, *failures])),
            "coming": _bars(right, due, -ABOVE / peak),
        }
        return Sums(name, sum(runs), sum(failures), sum(due), paths)

    names = list(past | coming)
    lanes = [lane(None, outlook["all_past"], outlook["all_coming"])]
    lanes += [lane(it, past.get(it, []), coming.get(it, [])) for it in paced(names[:MAX_LANES])]
    left_out = 2 * (lanes[0].runs + lanes[0].coming) - sum(it.runs + it.coming for it in lanes)
    ticks = [(place(it), label) for it, label in _ticks(start, end, now) if 4 < place(it) < 96]
    return Chart(lanes, max(left_out, 0), ticks, place(here))


def _bars(edges: list[tuple[float, float]], values: list[int], scale: float) -> str:
    """One path for them all, as thousands of elements would be slow to write and to update."""
    return "".join(
        f"M{left} {BASELINE}v{copysign(max(abs(value * scale), 2), scale):.0f}H{right}V{BASELINE}z"
        for (left, right), value in zip(edges, values, strict=False)
        if value
    )


def _ticks(start: float, end: float, now: datetime) -> list[tuple[float, str]]:
    """They are round times by the wall clock, on both sides of a clock change."""
    step = next((step for step in STEPS if (end - start) / step <= MAX_TICKS), STEPS[-1])
    first = datetime.fromtimestamp(start, now.tzinfo)
    midnight = first.replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
    passed = (first - midnight).seconds // step
    moments = [midnight + timedelta(seconds=(passed + n) * step) for n in range(2 * MAX_TICKS)]
    # By timestamp, so that a time that the clocks leave out is named as what it became.
    stamps = sorted({it.timestamp() for it in moments if start <= it.timestamp() < end})
    return [(it, _label(datetime.fromtimestamp(it, now.tzinfo), step)) for it in stamps]


def _label(moment: datetime, step: int) -> str:
    if step >= 86400 or (step > 3600 and moment.hour == 0):
        return f"{moment:%a %d}"
    return f"{moment:%H:%M:%S}" if step < 60 else f"{moment:%H:%M}"
