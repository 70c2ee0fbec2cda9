"""Whether the scheduler is doing its work, and what is running where."""

from collections.abc import Callable
from datetime import datetime
from math import inf
from typing import Any, cast

from attrs import field, frozen

from chainsched._values import moment
from chainsched.engine.catalog.catalog import demands_of
from chainsched.engine.cluster import roster
from chainsched.engine.inspect.reasons import Reasons
from chainsched.engine.pulse import Pulse
from chainsched.engine.runtime.runs import Runs
from chainsched.engine.transactions import Transactions, shared
from chainsched.model import records, steering, switches
from chainsched.model.records import OrderWork, Work
from chainsched.stores.base import UNREADABLE, Queries, SharedStore, StoreError
from chainsched.types import LiveStatus

PATIENCE = 2.0
"""Seconds for which `health` waits for the store. A probe that asks has little more."""


@frozen(kw_only=True)
class Member:
    """A started scheduler that shares the store."""

    id: str
    host: str
    pid: int
    started: datetime
    heartbeat: datetime
    is_this: bool


@frozen(kw_only=True)
class Health:
    """True if the scheduler is started and nothing is wrong."""

    is_started: bool
    is_paused: bool
    paused_until: datetime | None = None
    """None also if only `resume_all` ends the pause."""
    problems: tuple[str, ...]
    running: int
    """Runs in this process."""
    members: tuple[Member, ...]

    @property
    def ok(self) -> bool:
        """Whether it is started and has no `problems`. This is also its truth value."""
        return self.is_started and not self.problems

    @property
    def is_working(self) -> bool:
        """Like `ok`, for a process that only watches: some member works, and nothing is wrong."""
        return bool(self.is_started or self.members) and not self.problems

    def __bool__(self) -> bool:
        return self.ok


@frozen(kw_only=True)
class LiveRun:
    """A run in any member. Another member's progress and log are a few seconds old."""

    id: str
    name: str
    entry: str | None
    chain: str | None
    order_id: str | None
    order_number: str | None
    """For a step: that of the outermost order, for `orders.find`."""
    state: str | None
    member: str | None
    started: datetime | None
    attempt: int
    status: LiveStatus
    completeness: float | None
    message: str | None
    log: str = field(repr=False)


class Monitor:
    def __init__(self, runs: Runs, pulse: Pulse, transactions: Transactions) -> None:
        self._runs, self._pulse, self._read = runs, pulse, transactions.read
        self._catalog, self._events = runs.host.catalog, runs.host.events
        self._reported: frozenset[str] = frozenset()

    def health(self) -> Health:
        catalog, pulse, is_active = self._catalog, self._pulse, self._pulse.is_active
        problems: list[str] = []
        members: list[records.Member] = []
        paused_until = -inf
        try:
            paused_until, members, problems, parked = self._read(self._look, PATIENCE)
            problems += parked
            if catalog.is_shared:
                problems += cast(SharedStore, catalog.store).problems()
            if is_active:
                self._report_once(parked)
        except StoreError as error:
            problems.append(str(error))
        if pulse.member is not None and catalog.clock.monotonic() > pulse.leased_until:
            problems.append("this process cannot renew its lease, and starts nothing")
        is_paused = paused_until > catalog.clock.now()
        return Health(
            is_started=pulse.is_started,
            is_paused=is_paused,
            paused_until=moment(
                paused_until if is_paused and paused_until < inf else None, catalog.zone
            ),
            problems=tuple(dict.fromkeys([*list(self._events.troubles.values()), *problems])),
            running=len(self._runs.running),
            members=tuple(
                Member(
                    id=member.id,
                    host=member.host,
                    pid=member.pid,
                    started=datetime.fromtimestamp(member.started, catalog.zone),
                    heartbeat=datetime.fromtimestamp(member.heartbeat, catalog.zone),
                    is_this=member.id == pulse.member,
                )
                for member in members
            ),
        )

    def _look(self, ledger: Queries) -> tuple[float, list[records.Member], list[str], list[str]]:
        reasons, problems = Reasons(self._catalog, self._pulse, ledger), []
        for member, theirs in roster.live_notes(ledger, roster.TROUBLES).items():
            problems += [f"in {member}, {it}" for it in theirs if member != self._pulse.member]
        gone = reasons.gone_members
        problems += [f"{why}, and no member has taken over" for why in gone.values()]
        members = [member for member in ledger.members() if member.id not in gone]
        problems += [
            f"process {it.pid} on {it.host} is alive, but has not renewed its lease"
            for it in members
            if it.expires < ledger.time()
            and it.id != self._pulse.member
            and not self._catalog.clock.is_virtual
        ]
        parked = [*reasons.parked(), *ledger.notes(UNREADABLE).values()]
        paused_until = (
            switches.paused_until(ledger.marks) if switches.PAUSED in ledger.marks else -inf
        )
        return paused_until, members, problems, parked

    def _report_once(self, parked: list[str]) -> None:
        known, self._reported = self._reported, frozenset(parked)
        for problem in parked:
            if problem not in known:
                self._events.report_soon(LookupError(problem), "work cannot go on")

    def outlines(self) -> dict[str, dict[str, Any]]:
        noted = self._read(lambda ledger: ledger.notes(roster.OUTLINES))
        theirs = {name: it for chains in noted.values() for name, it in chains.items()}
        return theirs | {name: chain.outline() for name, chain in self._catalog.chains().items()}

    def job_names(self) -> dict[str, str]:
        catalog = self._catalog
        served = self._read(roster.served) | {
            k: demands_of(v) for k, v in list(catalog.plans.items())
        }
        names = self._read(roster.names) | {catalog.label_of(it): it for it in catalog.named}
        labels = {it.label for it in served.values() if it.label}
        labels.update(it.name for it in list(catalog.entries.values()) if it.plan)
        return dict(sorted((names.get(label, label), label) for label in labels))

    def live_runs(self) -> list[LiveRun]:
        def running(ledger: Queries) -> list[LiveRun]:
            reasons = Reasons(self._catalog, self._pulse, ledger)
            if self._catalog.is_shared:
                works = [
                    it for it in shared(ledger).running() if it.owner not in reasons.gone_members
                ]
            else:
                works = [run.work for run in self._runs.running]
            return [self._live(work, reasons.label_of) for work in works]

        return self._read(running)

    def _live(self, work: Work, label: Callable[[str], str | None]) -> LiveRun:
        run = self._runs.handles.get(work.id)
        own = run and (run.live_status, run.completeness, run.message, run.log())
        status, completeness, message, log = own or work.progress or ("running", None, None, "")
        if work.request == "cancel" or (work.request or "").startswith(steering.STOP):
            status = "stopping"
        elif work.paused is not None and status != "stopping":  # its member has yet to hear of it
            status = "pausing" if work.paused else "running"
        step = (work.name, work.key, work.state) if isinstance(work, OrderWork) else None
        chain, order_id, state = step or (None, None, None)
        return LiveRun(
            id=str(work.id),
            name=run.name if run else label(work.queue) or work.name,
            entry=work.entry,
            chain=chain,
            order_id=order_id,
            order_number=str(work.root or work.id) if isinstance(work, OrderWork) else None,
            state=state,
            member=work.owner,
            started=moment(work.started, self._catalog.zone),
            attempt=work.attempt,
            status=cast(LiveStatus, status),
            completeness=completeness,
            message=message,
            log=log,
        )
