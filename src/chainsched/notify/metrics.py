"""Prometheus metrics."""

import threading
from collections import Counter as Tally
from collections.abc import Iterator
from contextlib import suppress
from math import inf

from chainsched import (
    Order,
    Run,
    RunInterrupted,
    Scheduler,
    SchedulerListener,
    StoreError,
    TaskExecutor,
    TaskTimeout,
)

try:
    from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram
    from prometheus_client.core import GaugeMetricFamily, Metric
except ModuleNotFoundError as error:
    raise ModuleNotFoundError('metrics need an extra: pip install "chainsched[metrics]"') from error

OTHER = "(other)"
MAX_LABEL = 200
HISTORY_INTERVAL = 60
DURATIONS = (0.01, 0.1, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600)
DELAYS = (0.001, 0.01, 0.1, 1, 10, 60, 600)


class Metrics(SchedulerListener):
    """Adds itself to the scheduler and to the registry. Beyond `max_names`, jobs share a label."""

    def __init__(
        self, scheduler: Scheduler, *, registry: CollectorRegistry = REGISTRY, max_names: int = 500
    ) -> None:
        self._scheduler = scheduler
        self._registry = registry
        self._max_names = max_names
        self._lock = threading.Lock()  # guards the next two
        self._names: set[str] = set()
        self._successes: dict[str, float] = {}
        self._history_read = -inf
        # Not "job", which Prometheus keeps for the target that it scrapes.
        self._runs = Counter("chainsched_runs", "Attempts", ["name", "outcome"], registry=None)
        self._orders = Counter(
            "chainsched_orders_finished", "Finished orders", ["chain", "status"], registry=None
        )
        self._duration = Histogram(
            "chainsched_run_duration_seconds",
            "How long attempts took",
            ["name"],
            buckets=DURATIONS,
            registry=None,
        )
        self._lateness = Histogram(
            "chainsched_run_lateness_seconds",
            "From a run's due time to its start",
            ["name"],
            buckets=DELAYS,
            registry=None,
        )
        registry.register(self)
        scheduler.add_listener(self)

    def close(self) -> None:
        self._scheduler.remove_listener(self)
        self._registry.unregister(self)

    def task_launching(self, executor: TaskExecutor) -> None:
        if executor.attempt == 1 and executor.step is None:
            late = self._scheduler.now().timestamp() - executor.due.timestamp()
            self._lateness.labels(self._label(executor.name)).observe(max(late, 0))

    def task_succeeded(self, executor: TaskExecutor) -> None:
        self._ended(executor, "succeeded")
        self._succeeded(executor.name, self._scheduler.now().timestamp())

    def task_failed(self, executor: TaskExecutor, error: BaseException) -> None:
        if isinstance(error, RunInterrupted):  # not timed: a crash may be noticed days later
            self._runs.labels(self._label(executor.name), "failed").inc()
        else:
            self._ended(executor, "timed_out" if isinstance(error, TaskTimeout) else "failed")

    def task_retrying(self, executor: TaskExecutor, error: BaseException) -> None:
        self._ended(executor, "retried")

    def task_stopped(self, executor: TaskExecutor) -> None:
        self._ended(executor, "stopped")

    def task_skipped(self, run: Run) -> None:
        self._runs.labels(self._label(run.name), run.outcome).inc(run.count)

    def order_finished(self, order: Order) -> None:
        self._orders.labels(self._label(order.chain), order.status).inc()
        if order.status == "succeeded":
            self._succeeded(order.chain, self._scheduler.now().timestamp())

    def describe(self) -> Iterator[Metric]:
        """Without this, registering would collect, and so open the store."""
        for metric in (self._runs, self._orders, self._duration, self._lateness):
            yield from metric.describe()

    def collect(self) -> Iterator[Metric]:
        for metric in (self._runs, self._orders, self._duration, self._lateness):
            yield from metric.collect()
        health = self._scheduler.health()
        yield GaugeMetricFamily("chainsched_healthy", "At work, with no problem", health.is_working)
        yield GaugeMetricFamily("chainsched_paused", "All is paused", health.is_paused)
        yield GaugeMetricFamily("chainsched_running", "Runs in this process", health.running)
        with suppress(StoreError):  # chainsched_healthy tells of it
            self._read_history()
            yield self._orders_by_node()
        last = GaugeMetricFamily(
            "chainsched_last_success_timestamp_seconds", "The last success", labels=["name"]
        )
        for name, moment in self._successes.copy().items():
            last.add_metric([name], moment)
        yield last

    def _orders_by_node(self) -> Metric:
        counts: Tally[tuple[str, str, str]] = Tally()
        for chain in self._scheduler.outlines():
            label = self._label(chain)
            for (state, status), number in self._scheduler.orders.counts(chain).items():
                counts[label, "" if label == OTHER else state or "", status] += number
        family = GaugeMetricFamily(
            "chainsched_orders", "Orders in the store", labels=["chain", "state", "status"]
        )
        for labels, number in counts.items():
            family.add_metric(labels, number)
        return family

    def _read_history(self) -> None:
        """For the successes from before a restart, and those of other members."""
        now = self._scheduler.now().timestamp()
        if abs(now - self._history_read) >= HISTORY_INTERVAL:
            for entry in self._scheduler.find_entries(limit=self._max_names):
                for run in self._scheduler.history.list(entry.id, outcome="succeeded", limit=1):
                    self._succeeded(run.name, run.ended.timestamp())
            self._history_read = now

    def _ended(self, executor: TaskExecutor, outcome: str) -> None:
        name = self._label(executor.name)
        self._runs.labels(name, outcome).inc()
        if executor.started:
            took = self._scheduler.now().timestamp() - executor.started.timestamp()
            self._duration.labels(name).observe(max(took, 0))

    def _succeeded(self, name: str, moment: float) -> None:
        name = self._label(name)
        with self._lock:
            self._successes[name] = max(moment, self._successes.get(name, moment))

    def _label(self, name: str) -> str:
        name = name[:MAX_LABEL]
        with self._lock:
            if len(self._names) < self._max_names:
                self._names.add(name)
            return name if name in self._names else OTHER
