"""Holding back the whole scheduler, one job, one node or one run, for every process."""

from collections.abc import Callable
from datetime import datetime
from typing import get_args

from chainsched._values import checked_name, one_of, show, timestamp
from chainsched.chains.chain import queue_at
from chainsched.engine.cluster import roster
from chainsched.engine.runtime.runs import Runs
from chainsched.engine.transactions import Transactions, shared
from chainsched.model import steering, switches, waits
from chainsched.model.records import RUNNING, Work, work_id
from chainsched.model.transaction import Transaction
from chainsched.types import NodeMode, RunAction


class Switches:
    def __init__(self, runs: Runs, transactions: Transactions) -> None:
        self._catalog, self._runs, self._transactions = runs.host.catalog, runs, transactions

    def pause_all(self, until: datetime | None, catch_up: bool) -> bool:
        zone = self._catalog.zone
        end = None if until is None else timestamp(until, zone)

        def pause(tx: Transaction) -> None:
            if end is not None and end <= tx.now:
                raise ValueError(f"until is {show(end, zone)}, which has passed")
            switches.pause(tx.ledger, tx.now, end, bool(catch_up))

        return self._flip(pause)

    def resume_all(self) -> bool:
        return self._flip(lambda tx: switches.resume(tx.ledger, tx.now))

    def set_job_stopped(self, name: str, stopped: bool) -> bool:
        def change(tx: Transaction) -> None:
            for label in self._labels(tx, checked_name(name, "a job's name")):
                if stopped:
                    switches.stop_job(tx.ledger, label, "by request", tx.now)
                else:
                    switches.resume_job(tx.ledger, label, tx.now)

        return self._flip(change)

    def _flip(self, change: Callable[[Transaction], None]) -> bool:
        """Return whether it has changed any mark."""

        def flip(tx: Transaction) -> bool:
            if switches.paused_until(tx.ledger.marks) <= tx.now:  # which no member has seen
                switches.resume(tx.ledger, tx.now)
            before = dict(tx.ledger.marks)
            change(tx)
            tx.stir()
            return before != tx.ledger.marks

        return self._transactions.write(flip)

    def _labels(self, tx: Transaction, name: str) -> set[str]:
        """A job may be known by its name or its label, from registering it or from an entry."""
        catalog = self._catalog
        label = roster.label_of(catalog, tx.ledger, name)
        if name in catalog.named or switches.job_gate(label) in tx.ledger.marks:
            theirs = {other for other, its in roster.names(tx.ledger).items() if its == name}
            return {label, *theirs, *[name] * (switches.job_gate(name) in tx.ledger.marks)}
        jobs = (it.plan.job for it in list(catalog.entries.values()) if it.plan and it.plan.job)
        labels = {job.label for job in jobs if name in (job.name, job.label)}
        if not labels and not catalog.is_durable:
            catalog.lookup(name)
        return labels or {label}

    def stopped_jobs(self) -> dict[str, str]:
        names = self._transactions.read(roster.names)
        names |= {self._catalog.label_of(name): name for name in self._catalog.named}
        return {names.get(k, k): why for k, why in self._marks(switches.job_gate("")).items()}

    def set_node(self, chain: str, state: str, mode: str) -> bool:
        one_of(mode, "a node's mode", get_args(NodeMode))
        gate = switches.node_gate(queue_at(chain, state))

        def change(tx: Transaction) -> None:
            if gate not in tx.ledger.marks:
                if not tx.is_durable:
                    self._catalog.lookup(chain)
                roster.check_state(self._catalog, shared(tx.ledger), chain, state)
            tx.ledger.note("", gate, None if mode == "run" else mode)

        is_changed = self._flip(change)
        if mode == "skip":
            self._transactions.write_in_slices(waits.wake_all_at, queue_at(chain, state))
        return is_changed

    def node_modes(self, chain: str) -> dict[str, str]:
        return self._marks(switches.node_gate(queue_at(chain, None)))

    def _marks(self, prefix: str) -> dict[str, str]:
        marks = self._transactions.read(lambda ledger: dict(ledger.marks))
        return {key.removeprefix(prefix): it for key, it in marks.items() if key.startswith(prefix)}

    def steer_run(self, id: str, action: str) -> None:
        one_of(action, "action", get_args(RunAction))
        number = work_id(id)

        def ask(tx: Transaction) -> None:
            work = None if number is None else tx.ledger.work(number)
            if work is not None and work.status is RUNNING:
                steering.ask(tx, work, action)
            elif type(work) is Work and action == "stop":
                steering.stop(tx, work, steering.BY_REQUEST)
                tx.stir()
            else:
                raise KeyError(f'no run with the id "{id}" is running')

        run = self._runs.handles.get(number or 0) or self._runs.expected.get(number or 0)
        if run is not None and (not run.detached or (action == "stop" and run.is_alive)):
            getattr(run, action)()
        else:
            self._transactions.write(ask)
