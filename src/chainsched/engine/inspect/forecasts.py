"""How many runs will fall due, for any number of entries in bounded time."""

from collections import defaultdict
from math import ceil
from random import Random
from typing import NamedTuple

from attrs import evolve

from chainsched._pacing import paced
from chainsched._tzinfo import moment_at
from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.inspect.times import Observed, present_era
from chainsched.engine.views import Forecast
from chainsched.model.eras import Era
from chainsched.model.records import Described, EntryState
from chainsched.triggers.base import Timetable
from chainsched.triggers.moments import just_before, zone_key

SAMPLE = 1000
BUDGET = 15_000
"""About so many due times are worked out."""
MAX_STRETCHES = 1000


def stretches(since: float, until: float, step: float) -> range:
    """Return their starts. They are whole multiples of `step`, so that they do not drift."""
    if step % 60 or (step > 3600 and step % 3600) or (step < 3600 and 3600 % step):
        raise ValueError(f"step must be whole hours, or minutes that divide one, not {step:g} s")
    starts = range(int(since // step * step), ceil(until), int(step))
    if not 0 < len(starts) <= MAX_STRETCHES:
        raise ValueError(f"that makes {len(starts):,} steps, and it must be 1 to {MAX_STRETCHES:,}")
    return starts


class Sample(NamedTuple):
    weights: dict[str, float]
    """For how many entries of its job each one stands."""
    jobs: float
    """For how many jobs each job stands."""


def sample(by_name: dict[str, list[str]]) -> Sample:
    """Take as many entries of each job, so that a small one is exact."""
    dice = Random(0)
    groups = dice.sample(list(by_name.values()), min(len(by_name), SAMPLE))
    weights: dict[str, float] = {}
    for left, ids in zip(range(len(groups), 0, -1), sorted(groups, key=len), strict=True):
        picked = dice.sample(ids, min(len(ids), (SAMPLE - len(weights)) // left))
        weights |= dict.fromkeys(picked, len(ids) / len(picked))
    return Sample(weights, len(by_name) / (len(groups) or 1))


def forecast(
    catalog: Catalog,
    holidays: Observed,
    states: list[EntryState],
    sample: Sample,
    until: float,
    step: float,
) -> Forecast:
    now = catalog.clock.now()
    starts, alike = (
        stretches(now, until, step),
        dict[object, tuple[Timetable, Era, dict[str, float]]](),
    )
    for state in paced(states):
        era, name = present_era(catalog, state), catalog.label_of(state.name)
        trigger = holidays.by(era.trigger, state.moved)
        is_own = trigger.needs_facts or trigger.is_foreign
        key = state.id if is_own else (trigger, zone_key(era.facts.zone), state.next_due)
        alike.setdefault(key, (trigger, era, defaultdict(float)))[2][name] += sample.weights[
            state.id
        ]

    runs: dict[str, list[float]] = {}
    is_estimate, left = max([sample.jobs, *sample.weights.values()]) > 1, BUDGET
    for number, (trigger, era, names) in enumerate(paced(alike.values())):
        share = max(left // (len(alike) - number), 8)
        counts, used = _counted(trigger, era, starts, now, until, share)
        is_hidden = trigger.is_foreign or type(era.trigger) is Described
        is_estimate, left = is_estimate or used > share or is_hidden, left - used
        for name, entries in names.items():
            sums = runs.setdefault(name, [0.0] * len(starts))
            for place, count in counts.items():
                sums[place] += count * entries
    every = zip([0.0] * len(starts), *runs.values(), strict=True)
    return Forecast(
        starts=tuple(moment_at(it, catalog.zone) for it in starts),
        runs={name: list(map(round, sums)) for name, sums in runs.items() if any(sums)},
        total=[round(sum(it) * sample.jobs) for it in every],
        is_estimate=is_estimate,
    )


def _counted(
    trigger: Timetable, era: Era, starts: range, now: float, until: float, share: int
) -> tuple[dict[int, float], int]:
    """Return the times in each stretch, and how many were worked out.

    Past its share, a trigger is taken to keep the pace that it has had.
    """
    counts: dict[int, float] = {}
    facts, due, used = evolve(era.facts), era.next_due, 0
    if due is not None and due < now and not trigger.is_foreign:
        due = trigger.next_time(just_before(now), facts)
    first = due
    while due is not None and now <= due < until and (used := used + 1) <= share:
        place = int((due - starts.start) // starts.step)
        counts[place] = counts.get(place, 0) + 1
        facts.fired, facts.last_end = facts.fired + 1, due
        due = None if trigger.is_foreign else trigger.next_time(due, facts)
    if used > share and due is not None and first is not None:
        pace = share / (due - first)
        for place, start in enumerate(starts):
            if (length := min(start + starts.step, until) - max(start, due)) > 0:
                counts[place] = counts.get(place, 0) + length * pace
    return counts, used
