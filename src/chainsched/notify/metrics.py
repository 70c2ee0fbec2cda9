"""Prometheus metrics."""

import os
import threading
from collections.abc import Iterator
from math import inf

from chainsched import (
    Order,
    Run,
    RunInterrupted,
    Scheduler,
    SchedulerListener,
    TaskExecutor,
    TaskTimeout,
)

try:
    from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram
    from prometheus_client.core import Metric
    from prometheus_client.multiprocess import MultiProcessCollector
except ModuleNotFoundError as error:
    raise ModuleNotFoundError('metrics need an extra: pip install "chainsched[metrics]"') from error

from chainsched.notify.gauges import INTERVAL, OTHER, Gauges

MAX_LABEL = 200
DURATIONS = (0.01, 0.1, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600)
DELAYS = (0.001, 0.01, 0.1, 1, 10, 60, 600)
OUTCOMES = ("failed", "timed_out", "retried", "succeeded", "stopped", "skipped", "missed")
ENDINGS = ("failed", "succeeded", "cancelled")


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
        self._zeroed: set[str] = set()
        self._history_read = -inf
        self._is_multi_process = "PROMETHEUS_MULTIPROC_DIR" in map(str.upper, os.environ)
        self.gauges = Gauges(scheduler, self._label, self._prepare, self._is_multi_process)
        """What a `MultiProcessCollector` lacks, for a registry that is made for each scrape."""
        # Not "job", which Prometheus keeps for the target that it scrapes.
        self._runs = Counter("chainsched_runs", "Attempts", ["name", "outcome"], registry=None)
        self._orders = Counter(
            "chainsched_orders_finished", "Finished orders", ["chain", "status"], registry=None
        )
        self._duration = _histogram("duration", "How long attempts took", DURATIONS)
        self._lateness = _histogram("lateness", "From a run's due time to its start", DELAYS)
        self._wait = _histogram("wait", "From an attempt's being ready to its start", DURATIONS)
        self._last_success = Gauge(
            "chainsched_last_success_timestamp_seconds",
            "The last success",
            ["name"],
            registry=None,
            multiprocess_mode="max",
        )
        histograms = (self._duration, self._lateness, self._wait)
        self._recorded = (self._runs, self._orders, *histograms, self._last_success)
        registry.register(self)
        scheduler.add_listener(self)

    def close(self) -> None:
        """Take it off the scheduler and the registry."""
        self._scheduler.remove_listener(self)
        self._registry.unregister(self)

    def task_launching(self, executor: TaskExecutor) -> None:
        name, now = self._job(executor.name), self._scheduler.now().timestamp()
        self._wait.labels(name).observe(max(now - executor.ready_since.timestamp(), 0))
        if executor.attempt == 1 and executor.step is None:
            self._lateness.labels(name).observe(max(now - executor.due.timestamp(), 0))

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
        """A `name[]` filter goes by this. Without it, registering would also open the store."""
        for metric in (self.gauges, *self._recorded):
            yield from metric.describe()

    def collect(self) -> Iterator[Metric]:
        yield from self.gauges.collect()
        if not self._is_multi_process:
            for metric in self._recorded:
                yield from metric.collect()
        elif not _merges_workers(self._registry):
            own = {it.name for metric in self._recorded for it in metric.describe()}
            merged = MultiProcessCollector(None).collect()  # type: ignore[no-untyped-call]
            yield from (metric for metric in merged if metric.name in own)

    def _prepare(self) -> set[str]:
        """Have each count show at 0, as `increase()` cannot see one that first shows at 1."""
        for chain in self._scheduler.outlines():  # first, as jobs may take all other labels
            for status in ENDINGS:
                self._orders.labels(self._label(chain), status)
        jobs = self._scheduler.jobs
        # A process that only watches runs nothing, and has none of the others' labels.
        for name in self._scheduler.job_names() if self._scheduler.is_started else jobs:
            self._job(jobs[name].label if name in jobs else name)
        self._read_history()
        with self._lock:
            return self._names.copy()

    def _job(self, name: str) -> str:
        if (label := self._label(name)) not in self._zeroed:
            for outcome in OUTCOMES:
                self._runs.labels(label, outcome)
            self._zeroed.add(label)
        return label

    def _read_history(self) -> None:
        """For the successes from before a restart, and those of other members."""
        now = self._scheduler.now().timestamp()
        if abs(now - self._history_read) >= INTERVAL:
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
            self._last_success.labels(name).set(self._successes[name])

    def _label(self, name: str) -> str:
        name = name[:MAX_LABEL]
        with self._lock:
            if len(self._names) < self._max_names:
                self._names.add(name)
            return name if name in self._names else OTHER


def _histogram(name: str, about: str, buckets: tuple[float, ...]) -> Histogram:
    name = f"chainsched_run_{name}_seconds"
    return Histogram(name, about, ["name"], buckets=buckets, registry=None)


def _merges_workers(registry: CollectorRegistry) -> bool:
    """Then it has the counts already. A registry has no public list of its collectors."""
    collectors = list(getattr(registry, "_collector_to_names", ()))
    return any(isinstance(it, MultiProcessCollector) for it in collectors)
