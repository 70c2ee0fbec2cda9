"""Runs that are asked for by hand, and the executor of any run."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from math import inf
from time import monotonic
from typing import Any

from attrs import evolve

from chainsched._values import checked_name, timestamp
from chainsched.engine.catalog import declaring
from chainsched.engine.pulse import Pulse
from chainsched.engine.runtime.batches import Batches
from chainsched.engine.runtime.execution import Execution
from chainsched.engine.runtime.runs import Runs
from chainsched.engine.runtime.waiting import Waits
from chainsched.engine.schedule.calendar import Calendar
from chainsched.engine.transactions import Transactions
from chainsched.model import adding, firing, journal, keys, timing, works
from chainsched.model.definitions import LOCAL, Declaration, Plan, job_queue
from chainsched.model.records import (
    LAUNCH,
    JournalRecord,
    OrderWork,
    RunFilter,
    RunRecord,
    Work,
    work_id,
)
from chainsched.model.transaction import Transaction
from chainsched.payloads import PayloadError
from chainsched.stores.base import Queries
from chainsched.tasks.bound import BoundJob
from chainsched.tasks.job import checked_params

Target = tuple[str, Plan | None, Any]
"""A name, and either a plan or encoded arguments."""
Details = tuple[Target, Any, Any, float | None, bool, str | None, bool]
"""The arguments of `Launches._add`."""


class Launches:
    def __init__(
        self, runs: Runs, pulse: Pulse, transactions: Transactions, calendar: Calendar, waits: Waits
    ) -> None:
        self._runs, self._pulse, self._transactions = runs, pulse, transactions
        self._calendar, self._waits, self._catalog = calendar, waits, runs.host.catalog
        self._batches = Batches(runs.host.aside, transactions)

    def write(self, details: Details, connection: Any) -> Execution:
        return self._transactions.write_within(connection, self._add, *details)

    async def awrite(self, details: Details, connection: Any) -> Execution:
        aside, unique = self._runs.host.aside, details[-2]
        run: Execution = await (
            self._batches.write(self._add, *details)
            if aside.is_needed and connection is None and unique is None
            else aside.call(self.write, (details,), {"connection": connection})
        )
        return run

    def prepare(
        self,
        task: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
        at: datetime | None = None,
        force: bool = False,
        unique: str | None = None,
        connection: Any = None,
    ) -> tuple[Details, Any]:
        """Check a launch without asking the store, and return what `write` takes."""
        catalog = self._catalog
        until = None if at is None else timestamp(at, catalog.zone)
        is_later = until is not None and until > catalog.clock.now()
        must = "this launch is for later" if is_later else None
        if catalog.is_durable:
            connection = catalog.open_transaction() if connection is None else connection
            must = must if connection is None else "this launch is part of a transaction"
        target = name, plan, _ = self._target(task, args, kwargs, must)
        if plan is None and catalog.chain(name):
            raise TypeError(
                f'"{name}" is a chain; add an order with scheduler.orders.add("{name}")'
            )
        encoded = None if params is None else catalog.store.dump(checked_params(params), "params")
        known = plan or catalog.plans.get(job_queue(name))
        if known and known.job and known.job.key_names:
            trial = Work(0, "", name, 0, LAUNCH, params=encoded, arguments=target[2])
            keys.values_of(catalog, trial, known)
        key = None if unique is None else f"{name}\t{checked_name(unique, 'unique')}"
        metadata = catalog.metadata() if catalog.middleware else None
        return (target, encoded, metadata, until, force, key, connection is not None), connection

    def _add(
        self,
        tx: Transaction,
        target: Target,
        params: Any,
        metadata: Any,
        until: float | None = None,
        force: bool = False,
        unique: str | None = None,
        is_provisional: bool = False,
        date: str | None = None,
    ) -> Execution:
        name, plan, arguments = target
        queue, due = plan.queue if plan else job_queue(name), until or tx.now
        known = plan or self._catalog.plans.get(queue)
        priority = known.job.priority if known and known.job else 0
        work = Work(
            tx.store.new_id(), queue, name, due, LAUNCH, None, priority, params, False, plan
        )
        work.arguments, work.forced, work.metadata, work.unique = arguments, force, metadata, unique
        work.date = date
        if known and known.job and known.job.key_names:
            work.keys = keys.keys_of(self._catalog, work, known)
        if plan is not None:
            work.home = tx.member
        if (standing := adding.launch(tx, work)) is work and not is_provisional:
            return self._handle(tx, work, known)
        run = self._known(standing.id) or self._detached(standing)
        run.is_provisional |= is_provisional and run.detached
        tx.stir()
        return run

    def _target(
        self, task: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None, must: str | None
    ) -> Target:
        """A registered task is its name, so that a durable store keeps the launch.

        `must` is the reason, if there is one, why nothing else will do.
        """
        catalog, is_bound = self._catalog, type(task) is BoundJob
        if is_bound:
            task, args, kwargs = declaring.unbound(task, args, kwargs)
        job = catalog.registered(task)
        if job is not None and catalog.is_durable:
            try:
                return declaring.target(catalog, job.name, args, kwargs)
            except PayloadError:
                if must or is_bound or not self._pulse.is_active:
                    raise
        target = name, plan, _ = declaring.target(catalog, job or task, args, kwargs)
        if catalog.is_durable and plan is not None and plan.job is not None:
            if must:
                raise declaring.unregistered(must, plan.job)
            self._refuse_if_stopped(name)
        return target

    def _refuse_if_stopped(self, name: str) -> None:
        if not self._pulse.is_active:
            raise RuntimeError(
                f"start() the scheduler before launching {name}, which only this process could "
                "run; or register it"
            )

    def again(self, run: Execution) -> Execution:
        """Only once, whoever asks: any later call returns the same new run."""
        if run.is_alive or run.status == "succeeded":
            raise ValueError(f"{run!r} cannot be run again: only one that has not succeeded can")
        id = run.work.id

        def again(tx: Transaction) -> Execution | str:
            for earlier in tx.ledger.journal(journal.rerun_of(id), -inf, 1):
                return str(earlier.data["run"])
            if (new := self._repeat(tx, run))._phase != "skipped":
                # Under the old run's own id, so that two who ask at once conflict.
                tx.ledger.file([journal.rerun_of(id)], JournalRecord(id, tx.now, {"run": new.id}))
                tx.ledger.close_failures([id])
            return new

        self._calendar.sync()
        found = self._transactions.write(again)
        return self.executor(found) if isinstance(found, str) else found

    def _repeat(self, tx: Transaction, run: Execution) -> Execution:
        catalog, work = self._catalog, run.work
        has_run = not run.detached and run.status != "skipped" and type(work) is Work
        own = has_run and works.to_repeat(work, catalog.zone, catalog.is_durable)
        kept = run.kept or own or {}
        date = kept.get("date") or works.day_of(work, catalog.zone)
        if kept and work.entry and (state := tx.ledger.entry(work.entry)):
            entry = timing.declaration_of(catalog, state) or Declaration.from_state(state)
            # As the entry's own, if that is the same, so that a backfill knows it has been done.
            if (kept["params"], kept["arguments"]) == (entry.params, entry.arguments):
                return self._fire(tx, state.id, {}, kept["metadata"], work.due, date)
        if "again" in kept:
            target = (kept["again"], kept.get("plan"), kept["arguments"])
            return self._add(tx, target, kept["params"], kept["metadata"], date=date)
        if type(work) is not Work or run.plan is None or not work.queue.startswith(LOCAL):
            raise ValueError(
                f"{run!r} cannot be run again from here: the store does not have its arguments; "
                "use the executor that launch returned, run_now for an entry, or retry for an order"
            )
        if catalog.is_durable:
            self._refuse_if_stopped(work.name)
        return self._add(tx, (work.name, run.plan, None), work.params, work.metadata, date=date)

    def run_now(self, id: str, params: Mapping[str, Any] | None, due: float | None) -> Execution:
        extra, metadata = checked_params(params), self._catalog.metadata()
        self._calendar.sync()
        run = self._transactions.write(self._fire, id, extra, metadata, due)
        if run._phase == "skipped":
            self._runs.host.events.callbacks.flush(id)
        return run

    def _fire(
        self,
        tx: Transaction,
        id: str,
        extra: Mapping[str, Any],
        metadata: Any,
        due: float | None,
        date: str | None = None,
    ) -> Execution:
        state = self._calendar.state_of(tx.ledger, id)
        entry = timing.declaration_of(tx.catalog, state) or Declaration.from_state(state)
        if extra:
            entry = evolve(entry, params=works.overlaid(tx.store, entry.params, extra))
        if metadata:
            entry = evolve(entry, metadata=metadata)
        if extra:
            declaring.try_out(self._catalog, entry)
        work = firing.fire_now(tx, entry, state, LAUNCH, due)
        if isinstance(work, RunRecord):
            stand_in = Work(work.work, "", work.name, work.due, LAUNCH, id)
            run = Execution(self._runs.host, stand_in, entry.plan)
            run._phase, run.reason = "skipped", work.reason
            return run
        work.date = date or work.date
        plan = None if type(work) is OrderWork else tx.catalog.plan_for(work)
        if plan is not None and tx.is_active:
            work.home = tx.member
        tx.ledger.save(work)
        return self._handle(tx, work, plan)

    def _handle(self, tx: Transaction, work: Work, plan: Plan | None) -> Execution:
        """Work with no home may be run by any member."""
        runs = self._runs
        tx.stir()
        if type(work) is OrderWork or (tx.is_shared and work.home is None):
            return self._detached(work)
        run = Execution(runs.host, work, plan)
        if tx.is_shared:
            runs.expected[work.id] = run  # before the commit, after which a step may claim it
            tx.then(runs.keep, run)
        else:
            runs.handles[work.id] = run
        return run

    def _detached(self, work: Work) -> Execution:
        """It becomes the run itself if this process claims the work."""
        is_order = type(work) is OrderWork
        run = Execution(self._runs.host, work, None if is_order else self._catalog.plan_for(work))
        run.detached, run.seen_at = True, monotonic()
        if not is_order:
            self._runs.expected[work.id] = run
        return run

    def _known(self, id: int) -> Execution | None:
        return self._runs.handles.get(id) or self._runs.expected.get(id)

    def executor(self, id: str) -> Execution:
        if not isinstance(id, str):
            raise TypeError(f"a run's id is a str, not {id!r}")
        number = work_id(id) or 0
        if (own := self._runs.handles.get(number)) is not None:
            return own

        def find(ledger: Queries) -> Execution:
            work = ledger.work(number)
            ended = ledger.runs(RunFilter(work=number), 1) if work is None else []
            for last in ended:
                work = Work(number, "", last.name, last.due, LAUNCH, last.entry)
            if isinstance(work, OrderWork) and not (work.entry or work.fired_by):
                raise KeyError(f'"{id}" is a step of an order; find that with orders.get')
            if work is None:
                raise KeyError(f'there is no run "{id}": it is not, or no longer, kept')
            plan = None if type(work) is OrderWork else self._catalog.plan_for(work)
            run = Execution(self._runs.host, work, plan)
            run.detached = True
            self._waits.look_in(run, ledger, ended)
            return run

        return self._transactions.read(find)
