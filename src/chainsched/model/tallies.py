"""Runs summed up by job and time, so that a chart need not read them."""

from collections.abc import Iterable
from typing import Any

from chainsched.model.records import FAILURES, RunRecord

MINUTE, HOUR = SPANS = 60, 3600
MINUTES_KEPT = 7 * 3600.0
"""Seconds. The hours are kept for as long as history."""
FIGURES = ("runs", "failures", "not_run", "seconds", "waited")
ALL = ""
"""In place of a job's name: the sum of all."""

Tallies = dict[tuple[float, str], list[Any]]
"""The FIGURES, by the start of a span and a job."""


def add_runs(tallies: Tallies, runs: Iterable[RunRecord]) -> None:
    """Add each to the minute in which it ended."""
    for _, _, name, _, started, ended, _, outcome, _, _, _, times, _, order, root, _, ready in runs:
        if order and root is None:  # an entry's order, whose steps are counted
            continue
        if (tally := tallies.get(key := (ended - ended % MINUTE, name))) is None:
            tally = tallies[key] = [0, 0, 0, 0.0, 0.0]
        if ready is not None and started is not None:
            tally[0] += 1
            tally[3] += ended - started
            if started > ready:
                tally[4] += started - ready
            if outcome in FAILURES:
                tally[1] += 1
        elif outcome in ("failed", "interrupted"):  # cut off, at a time that nobody knows
            tally[0] += 1
            tally[1] += 1
        else:
            tally[2] += times


def add(tallies: Tallies, key: tuple[float, str], figures: Iterable[Any]) -> None:
    known = tallies.get(key) or [0] * len(FIGURES)
    tallies[key] = [one + other for one, other in zip(known, figures, strict=True)]


def as_rows(minutes: Tallies) -> list[tuple[Any, ...]]:
    """Return them for each span, and for ALL too. In order, so that no two writers deadlock."""
    rows = []
    for span in SPANS:
        sums: Tallies = {}
        for (start, name), figures in minutes.items():
            add(sums, (start // span * span, name), figures)
            add(sums, (start // span * span, ALL), figures)
        rows += [(span, name, int(start), *figures) for (start, name), figures in sums.items()]
    return sorted(rows)
