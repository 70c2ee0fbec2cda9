"""`scheduler.history`: what ran, what did not, and why."""

import builtins
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING

from chainsched._pacing import paced
from chainsched._twins import twin
from chainsched._values import check_page, checked_name, one_of, timestamp
from chainsched.engine.assembly import Engine
from chainsched.engine.runtime.aside import Aside
from chainsched.model import backfills, works
from chainsched.model.records import OUTCOMES, OrderWork, RunFilter, RunRecord, Work, work_id
from chainsched.stores.base import Queries
from chainsched.types import Outcome

if TYPE_CHECKING:
    from chainsched.engine.inspect.health import LiveRun
    from chainsched.engine.views import Run


class History:
    def __init__(self, engine: Callable[[], Engine]) -> None:
        self._engine = engine

    def list(
        self,
        entry: str | None = None,
        *,
        job: str | None = None,
        id: str | None = None,
        outcome: Outcome | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = 100,
        offset: int = 0,
    ) -> builtins.list["Run"]:
        """Return the runs of entries and launches, the newest first; an order has its own steps.

        `since` and `until` bound the due time. `id` picks the attempts of one run.
        """
        engine = self._engine()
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
        records = engine.transactions.read(lambda ledger: ledger.runs(wanted, most))
        return [engine.catalog.view(record) for record in paced(records[offset:])]

    def steps(self, chain: str, id: str, *, limit: int | None = 100) -> builtins.list["Run"]:
        """Return the steps of the order with this id and of those it replaced, the newest first."""
        engine = self._engine()
        check_page(limit, 0)

        def steps(ledger: Queries) -> builtins.list[RunRecord]:
            records: builtins.list[RunRecord] = []
            order: Work | None = ledger.order(chain, checked_name(id, "an order's id"))
            while isinstance(order, OrderWork) and (limit is None or len(records) < limit):
                records += reversed(ledger.steps(order.id))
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
        return [datetime.fromtimestamp(due, zone) for due in engine.transactions.read(dues)]

    def running(self) -> builtins.list["LiveRun"]:
        """Return what runs now, in every process that shares the store."""
        return self._engine().monitor.live_runs()

    alist = twin(list)
    asteps = twin(steps)
    aunfinished = twin(unfinished)
    arunning = twin(running)

    @property
    def _aside(self) -> Aside:
        return self._engine().aside
