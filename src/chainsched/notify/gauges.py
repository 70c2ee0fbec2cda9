"""The metrics that are read from the store at each scrape."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

from prometheus_client.core import GaugeMetricFamily, Metric

from chainsched import Scheduler, StoreError

OTHER = "(other)"
INTERVAL = 60
LARGE = 10_000
"""A count that comes to this many is taken only once in each INTERVAL."""

T = TypeVar("T")
Figures = dict[tuple[str, ...], float]

_GAUGES = {
    "healthy": ("At work, with no problem", ""),
    "paused": ("All is paused", ""),
    "running": ("Runs under way", ""),
    "orders": ("Orders in the store", "chain state status"),
    "backlog": ("Work that is ready and has not begun", "name"),
    "backlog_age_seconds": ("How long the oldest of that has waited", "name"),
    "open_failures": ("Failures that still need someone", "name"),
}


class Gauges:
    """A collector. `prepare` is called first, and gives the labels that are to show at 0."""

    def __init__(
        self,
        scheduler: Scheduler,
        label: Callable[[str], str],
        prepare: Callable[[], set[str]],
        is_multi_process: bool,
    ) -> None:
        self._scheduler, self._label, self._prepare = scheduler, label, prepare
        self._is_multi_process = is_multi_process
        self._kept: dict[tuple[str, ...], tuple[float, Any]] = {}

    def describe(self) -> Iterator[Metric]:
        return (_family(name, {}) for name in _GAUGES)

    def collect(self) -> Iterator[Metric]:
        scheduler, health = self._scheduler, self._scheduler.health()
        yield _family("healthy", {(): health.is_working})
        yield _family("paused", {(): health.is_paused})
        with suppress(StoreError):  # chainsched_healthy tells of it
            # Any one worker answers the scrape, and its own number would mean nothing.
            running = len(scheduler.history.running()) if self._is_multi_process else health.running
            yield _family("running", {(): running})
            zeros: Figures = {(name,): 0 for name in self._prepare()}
            yield _family("orders", self._orders())
            sizes, ages = self._backlog()
            yield _family("backlog", zeros | sizes)
            yield _family("backlog_age_seconds", zeros | ages)
            yield _family("open_failures", zeros | self._failures())

    def _orders(self) -> Figures:
        found: Counter[tuple[str, ...]] = Counter()
        for chain in self._scheduler.outlines():
            label, read = self._label(chain), partial(self._scheduler.orders.counts, chain)
            counts = self._counted(("orders", chain), read, lambda it: sum(it.values()))
            for (state, status), number in counts.items():
                found[label, "" if label == OTHER else state or "", status] += number
        return dict(found)

    def _backlog(self) -> tuple[Figures, Figures]:
        read, now = self._scheduler.history.backlog, self._scheduler.now().timestamp()
        sizes: Figures = {}
        ages: Figures = {}
        for queue in self._counted(("backlog",), read, lambda it: sum(one.count for one in it)):
            key = (self._label(queue.name),)
            sizes[key] = sizes.get(key, 0) + queue.count
            ages[key] = max(ages.get(key, 0), now - queue.since.timestamp())
        return sizes, ages

    def _failures(self) -> Figures:
        found: Counter[tuple[str, ...]] = Counter()
        read = self._scheduler.history.failure_counts
        for name, number in self._counted(("failures",), read, lambda it: sum(it.values())).items():
            found[(self._label(name),)] += number
        return dict(found)

    def _counted(self, key: tuple[str, ...], read: Callable[[], T], size: Callable[[T], int]) -> T:
        now, kept = self._scheduler.now().timestamp(), self._kept.get(key)
        if kept and abs(now - kept[0]) < INTERVAL:
            return cast(T, kept[1])
        if size(found := read()) >= LARGE:
            self._kept[key] = now, found
        return found


def _family(name: str, figures: Figures) -> Metric:
    about, labels = _GAUGES[name]
    family = GaugeMetricFamily(f"chainsched_{name}", about, labels=labels.split())
    for values, figure in figures.items():
        family.add_metric(values, figure)
    return family
