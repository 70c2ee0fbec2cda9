"""`scheduler.history`: what ran, what did not, and why."""

import builtins
from datetime import datetime
from typing import TYPE_CHECKING

from chainsched._values import check_page, checked_name, one_of, timestamp
from chainsched.engine import health
from chainsched.engine.health import LiveRun
from chainsched.engine.views import OUTCOMES, Run, work_id
from chainsched.stores.records import OrderWork, RunFilter, RunRecord, Work

if TYPE_CHECKING:
    from chainsched.scheduler import Scheduler


class History:
    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler = scheduler

    def list(
        self,
        entry: str | None = None,
        *,
        job: str | None = None,
        id: str | None = None,
        outcome: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = 100,
        offset: int = 0,
    ) -> builtins.list[Run]:
        """Return the runs of entries and launches, the newest first; an order has its own steps.

        `since` and `until` bound the due time. `id` picks the attempts of one run.
        """
        engine = self._scheduler._engine
        zone = engine.catalog.zone
        work = None if id is None else work_id(id)
        if id is not None and work is None:
            return []
        wanted = RunFilter(
            entry=entry,
            name=job and engine.catalog.label_of(job),
            work=work,
            outcome=outcome and one_of(outcome, "outcome", OUTCOMES),
            since=None if since is None else timestamp(since, zone),
            until=None if until is None else timestamp(until, zone),
        )
        check_page(limit, offset)
        most = None if limit is None else offset + limit
        with engine.reading() as tx:
            records = tx.runs(wanted, most)
        return [Run.of(record, zone) for record in records[offset:]]

    def steps(self, chain: str, id: str, *, limit: int | None = 100) -> builtins.list[Run]:
        """Return the steps of the order with this id and of those it replaced, the newest first."""
        engine = self._scheduler._engine
        check_page(limit, 0)
        records: builtins.list[RunRecord] = []
        with engine.reading() as tx:
            order: Work | None = tx.order(chain, checked_name(id, "an order's id"))
            while isinstance(order, OrderWork) and (limit is None or len(records) < limit):
                records += reversed(tx.steps(order.id))
                order = None if order.replaces is None else tx.work(order.replaces)
        return [Run.of(record, engine.catalog.zone) for record in records[:limit]]

    def unfinished(self, entry: str) -> builtins.list[datetime]:
        """Return the due times of the entry's runs that wait or run, the oldest first."""
        engine = self._scheduler._engine
        with engine.reading() as tx:
            works = tx.unfinished(entry=checked_name(entry, "an entry's id"))
            return [datetime.fromtimestamp(work.due, engine.catalog.zone) for work in works]

    def running(self) -> builtins.list[LiveRun]:
        """Return what runs now, in every process that shares the store."""
        return health.live_runs(self._scheduler._engine)
