"""`scheduler.history`: what ran, what did not, and why."""

import builtins
from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from math import inf
from typing import TYPE_CHECKING, cast

from chainsched._pacing import paced
from chainsched._twins import twin
from chainsched._tzinfo import moment_at
from chainsched._values import Duration, check_page, checked_name, one_of, seconds, timestamp
from chainsched.engine.assembly import Engine
from chainsched.engine.cluster import roster
from chainsched.engine.runtime.aside import Aside
from chainsched.model import backfills, journal, tallies, works
from chainsched.model.records import (
    OUTCOMES,
    FailureRecord,
    OrderWork,
    RunFilter,
    RunRecord,
    Work,
    work_id,
)
from chainsched.model.transaction import SLICE, Transaction
from chainsched.stores.base import Queries
from chainsched.types import Outcome

if TYPE_CHECKING:
    from chainsched.engine.inspect.health import LiveRun
    from chainsched.engine.views import Backlog, Failure, Load, Run, WaitingRun


class History:
    """`scheduler.history`: what has run, what runs and what waits, in all members."""

    def __init__(self, engine: Callable[[], Engine]) -> None:
        self._engine = engine

    def list(
        self,
        entry: str | None = None,
        *,
        job: str | None = None,
        id: str | None = None,
        outcome: Outcome | Collection[Outcome] | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = 100,
        offset: int = 0,
        steps: bool = False,
    ) -> builtins.list["Run"]:
        """Return the runs of entries and launches, the newest first, and with `steps` orders' too.

        `since` and `until` bound the due time, or a step's end. `id` picks one run's attempts.
        """
        engine = self._engine()
        zone = engine.catalog.zone
        work = None if id is None else work_id(id)
        if id is not None and work is None:
            return []
        wanted = RunFilter(
            entry=entry,
            name=self._label(job),
            work=work,
            since=None if since is None else timestamp(since, zone),
            until=None if until is None else timestamp(until, zone),
        )
        outcomes = [outcome] if isinstance(outcome, str) else sorted({*(outcome or ())})
        filters = [wanted._replace(outcome=one_of(it, "outcome", OUTCOMES)) for it in outcomes]
        filters = filters or [wanted]
        of_steps = filters if steps and entry is None and work is None else []
        check_page(limit, offset)

        def find(ledger: Queries) -> builtins.list[RunRecord]:
            if len(filters) > 1 or of_steps or offset:
                return ledger.history(filters, of_steps, limit, offset)
            return ledger.runs(filters[0], limit)

        return [engine.catalog.view(record) for record in paced(engine.transactions.read(find))]

    def recent(self, entries: Iterable[str], *, limit: int = 5) -> dict[str, builtins.list["Run"]]:
        """Return the last runs of each of these entries, with one question to the store."""
        engine, ids = self._engine(), [*entries]
        check_page(limit, 0)
        found = engine.transactions.read(lambda ledger: ledger.last_runs(ids, limit))
        return {
            id: [*map(engine.catalog.view, runs)]
            for id, runs in paced(zip(ids, found, strict=True))
        }

    def steps(self, chain: str, id: str, *, limit: int | None = 100) -> builtins.list["Run"]:
        """Return the steps of the order with this id and of those it replaced, the newest first."""
        engine = self._engine()
        check_page(limit, 0)

        def steps(ledger: Queries) -> builtins.list[RunRecord]:
            records: builtins.list[RunRecord] = []
            order: Work | None = ledger.order(chain, checked_name(id, "an order's id"))
            while isinstance(order, OrderWork) and (limit is None or len(records) < limit):
                records += reversed(ledger.steps(order.id, None, limit))
                order = None if order.replaces is None else ledger.work(order.replaces)
            return records[:limit]

        return [engine.catalog.view(record) for record in engine.transactions.read(steps)]

    def unfinished(self, entry: str) -> builtins.list[datetime]:
        """Return the due times of the entry's runs that wait or run, a backfill's too, in order."""
        engine = self._engine()
        checked_name(entry, "an entry's id")

        def dues(ledger: Queries) -> builtins.list[float]:
            # In the order in which a time passes through them, so that one on its way is seen.
            left = backfills.left_of(ledger.noted(works.BACKFILLS, entry))
            begun = [work.due for work in ledger.unfinished(entry)]
            return sorted([*begun, *{*left}.difference(begun)])

        zone = engine.catalog.zone
        return [moment_at(due, zone) for due in engine.transactions.read(dues)]

    def running(self, job: str | None = None) -> builtins.list["LiveRun"]:
        """Return what runs now, in every process that shares the store."""
        label = self._label(job)
        return [
            run
            for run in self._engine().monitor.live_runs()
            if run.name in (job or run.name, label)
        ]

    def waiting(
        self,
        entry: str | None = None,
        *,
        job: str | None = None,
        id: str | None = None,
        limit: int = 100,
    ) -> builtins.list["WaitingRun"]:
        """Return the launches and the runs of entries that wait for an attempt, the next first."""
        check_page(limit, 0)
        number = None if id is None else work_id(id) or 0
        return self._engine().gauges.waiting(entry, job, self._label(job), number, limit)

    def backlog(self, job: str | None = None) -> builtins.list["Backlog"]:
        """Return what could start and has not, by job and node, the longest wait first."""
        label = self._label(job)
        return [it for it in self._engine().gauges.backlog() if label in (None, it.name)]

    def load(
        self, job: str | None = None, *, since: datetime, step: Duration = 3600
    ) -> builtins.list["Load"]:
        """Sum up the attempts of a job, or of all, for each `step` until now."""
        name = self._label(job) or tallies.ALL
        return self._load(name, 1, since, step)[name]

    def load_by_job(
        self, *, since: datetime, step: Duration = 3600, limit: int = 30
    ) -> dict[str, builtins.list["Load"]]:
        """The same for each of the jobs that have failed most, and then for those that ran most."""
        check_page(limit, 0)
        return self._load(None, limit, since, step)

    def _load(
        self, name: str | None, most: int, since: datetime, step: Duration
    ) -> dict[str, builtins.list["Load"]]:
        engine = self._engine()
        start, length = timestamp(since, engine.catalog.zone), seconds(step, "step", positive=True)
        return engine.gauges.load(name, most, start, length)

    def failures(
        self,
        job: str | None = None,
        *,
        id: str | None = None,
        limit: int | None = 100,
        offset: int = 0,
    ) -> builtins.list["Failure"]:
        """Return what has failed for good and still needs someone, the newest first.

        `job` may be a chain, for its orders.
        """
        from chainsched.engine.views import Failure

        engine = self._engine()
        check_page(limit, offset)
        label = self._label(job)
        found = engine.transactions.read(lambda it: _failures(it, label, id, limit, offset))
        return [Failure.of(record, engine.catalog.zone) for record in found]

    def rerun_of(self, id: str) -> str | None:
        """Return the id of the run that `run_again` has made of that one, if it has."""
        topic = journal.rerun_of(work_id(id) or 0)
        found = self._engine().transactions.read(lambda ledger: ledger.journal(topic, -inf, 1))
        return found[0].data["run"] if found else None

    def failure_counts(self) -> dict[str, int]:
        """Count those by job or chain, those with the most first."""
        counts = self._engine().transactions.read(lambda ledger: ledger.failure_counts())
        return {it: counts[it][0] for it in sorted(counts, key=counts.__getitem__, reverse=True)}

    def dismiss(
        self, job: str | None = None, *, id: str | None = None, until: datetime | None = None
    ) -> int:
        """Take those that had ended by `until` off the failures, and return their number."""
        engine, label, total, kept = self._engine(), self._label(job), 0, 0
        last = inf if until is None else timestamp(until, engine.catalog.zone) + 1e-6

        def dismiss(tx: Transaction, offset: int) -> tuple[int, int]:
            found = _failures(cast(Queries, tx.ledger), label, id, SLICE, offset)
            tx.ledger.close_failures(seen := [it.work for it in found if it.ended <= last])
            return len(seen), len(found)

        while True:
            closed, found = engine.transactions.write(dismiss, kept)
            total, kept = total + closed, kept + found - closed
            if found < SLICE:
                return total

    def _label(self, job: str | None) -> str | None:
        """What history calls it, which for a function has its module too."""
        engine = self._engine()
        return job and engine.transactions.read(lambda it: roster.label_of(engine.catalog, it, job))

    alist = twin(list)
    asteps = twin(steps)
    aunfinished = twin(unfinished)
    arunning = twin(running)
    awaiting = twin(waiting)
    abacklog = twin(backlog)
    aload = twin(load)
    afailures = twin(failures)
    adismiss = twin(dismiss)

    @property
    def _aside(self) -> Aside:
        return self._engine().aside


def _failures(
    ledger: Queries, name: str | None, id: str | None, limit: int | None, offset: int
) -> list[FailureRecord]:
    if id is None:
        return ledger.failures(name, limit, offset)
    return [*filter(None, [ledger.failure(work_id(id) or 0)])]
