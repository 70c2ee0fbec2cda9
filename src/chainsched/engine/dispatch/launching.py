"""Runs that are asked for by hand."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from attrs import evolve

from chainsched._values import timestamp
from chainsched.engine.catalog import declaring
from chainsched.engine.pulse import Pulse
from chainsched.engine.runtime.execution import Execution
from chainsched.engine.runtime.runs import Runs
from chainsched.engine.schedule.calendar import Calendar
from chainsched.engine.transactions import Transactions
from chainsched.model import firing, timing, works
from chainsched.model.definitions import LOCAL, Declaration, Plan, job_queue
from chainsched.model.records import LAUNCH, OrderWork, RunRecord, Work
from chainsched.model.transaction import Transaction
from chainsched.payloads import PayloadError
from chainsched.tasks.job import checked_params


class Launches:
    def __init__(
        self, runs: Runs, pulse: Pulse, transactions: Transactions, calendar: Calendar
    ) -> None:
        self._runs = runs
        self._pulse = pulse
        self._write = transactions.write
        self._calendar = calendar
        self._catalog = runs.host.catalog

    def launch(
        self,
        task: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any] | None,
        params: Mapping[str, Any] | None,
        at: datetime | None,
        force: bool,
    ) -> Execution:
        catalog = self._catalog
        until = None if at is None else timestamp(at, catalog.zone)
        is_later = until is not None and until > catalog.clock.now()
        name, plan, arguments = self._target(task, args, kwargs, is_later)
        if plan is None and catalog.chain(name):
            raise TypeError(
                f'"{name}" is a chain; add an order with scheduler.orders.add("{name}")'
            )
        if plan is not None and catalog.is_durable and not self._pulse.is_active:
            raise RuntimeError(
                f"start() the scheduler before launching {name}, which only this process could "
                "run; or register it"
            )
        encoded = None if params is None else catalog.store.dump(checked_params(params), "params")
        return self._write(self._add, name, plan, arguments, encoded, until, force)

    def _add(
        self,
        tx: Transaction,
        name: str,
        plan: Plan | None,
        arguments: Any,
        params: Any,
        until: float | None,
        force: bool,
    ) -> Execution:
        queue, due = plan.queue if plan else job_queue(name), until or tx.now
        known = plan or self._catalog.plans.get(queue)
        priority = known.job.priority if known and known.job else 0
        work = Work(
            tx.store.new_id(), queue, name, due, LAUNCH, None, priority, params, False, plan
        )
        work.arguments, work.forced = arguments, force
        run = self._handle(tx, work, known)
        if due > tx.now:
            works.delay_until(tx, work, due, "its start time")
        else:
            tx.ledger.save(work)
        return run

    def _target(
        self, task: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None, is_later: bool
    ) -> tuple[str, Plan | None, Any]:
        """A registered task is its name, so that a durable store keeps the launch."""
        catalog = self._catalog
        job = catalog.registered(task)
        if job is not None and catalog.is_durable:
            try:
                return declaring.target(catalog, job.name, args, kwargs)
            except PayloadError:
                if is_later or not self._pulse.is_active:
                    raise
        name, plan, arguments = declaring.target(catalog, job or task, args, kwargs)
        if is_later and catalog.is_durable and plan is not None and plan.job is not None:
            raise declaring.unregistered("this launch is for later", plan.job)
        return name, plan, arguments

    def run_now(self, id: str, params: Mapping[str, Any] | None) -> Execution:
        extra, host = checked_params(params), self._runs.host

        def fire(tx: Transaction) -> Execution:
            state = self._calendar.state_of(tx.ledger, id)
            entry = timing.declaration_of(tx.catalog, state) or Declaration.from_state(state)
            if extra:
                entry = evolve(entry, params=works.overlaid(tx.store, entry.params, extra))
            work = firing.fire_now(tx, entry, state, LAUNCH)
            if isinstance(work, RunRecord):
                run = Execution(
                    host, Work(work.work, "", work.name, work.due, LAUNCH, id), entry.plan
                )
                run._phase, run.reason = "skipped", work.reason
                return run
            run = self._handle(
                tx, work, None if type(work) is OrderWork else tx.catalog.plan_for(work)
            )
            tx.ledger.save(work)
            return run

        self._calendar.sync()
        run = self._write(fire)
        if run._phase == "skipped":
            host.events.callbacks.flush(id)
        return run

    def _handle(self, tx: Transaction, work: Work, plan: Plan | None) -> Execution:
        """Any member may run the launch of a registered job. All else is for this one."""
        runs = self._runs
        run = Execution(runs.host, work, plan)
        if type(work) is OrderWork:
            run.detached = True
        elif not tx.is_durable:
            runs.handles[work.id] = run
        else:
            run.detached = not (
                plan and tx.is_active and (work.entry or work.queue.startswith(LOCAL))
            )
            runs.expected[work.id] = run  # before the commit, after which a step may claim it
            if not run.detached:
                work.home = tx.member
                tx.then(runs.keep, run)
        tx.stir()
        return run
