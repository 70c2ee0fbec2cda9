"""How much has run, how much waits, and how full the limits are."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from math import inf

from chainsched._tzinfo import moment_at
from chainsched._values import moment
from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.inspect.forecasts import stretches
from chainsched.engine.inspect.reasons import Reasons
from chainsched.engine.pulse import Pulse
from chainsched.engine.transactions import Transactions
from chainsched.engine.views import Backlog, Load, Usage, WaitingRun
from chainsched.model import tallies
from chainsched.model.definitions import LOCAL, job_queue
from chainsched.model.records import DELAYED, WAITING, Work
from chainsched.stores.base import Queries
from chainsched.tasks.locks import Need

MIXED = 200
"""Of a queue that unnamed tasks share, so many are looked at to tell whose work it has."""
BacklogKey = tuple[str, str | None, str | None]
"""A name, and the chain and the state if it is at a node."""


class Gauges:
    def __init__(self, catalog: Catalog, pulse: Pulse, transactions: Transactions) -> None:
        self._catalog, self._pulse, self._read = catalog, pulse, transactions.read

    def load(self, name: str | None, most: int, since: float, step: float) -> dict[str, list[Load]]:
        """With no name, that of the `most` jobs that have failed and run most."""
        starts = stretches(since, self._catalog.clock.now() + 1e-3, step)
        span = tallies.MINUTE if step < tallies.HOUR else tallies.HOUR
        if span == tallies.MINUTE and starts.stop - starts.start > tallies.MINUTES_KEPT:
            raise ValueError("the load by minutes is kept for seven hours; take a step of an hour")

        def look(ledger: Queries) -> tuple[list[str], tallies.Tallies]:
            totals = ledger.totals(span, starts.start) if name is None else {name: (0, 0)}
            names = sorted(totals, key=lambda it: (-totals[it][1], -totals[it][0], it))[:most]
            return names, ledger.tallies(names, span, starts.start)

        if write_tallies := getattr(self._catalog.store, "write_tallies", None):
            write_tallies()
        names, found = self._read(look)
        sums: tallies.Tallies = {}
        for (start, its), figures in found.items():
            tallies.add(sums, (start // starts.step * starts.step, its), figures)
        return {
            its: [self._point(start, sums.get((start, its))) for start in starts] for its in names
        }

    def _point(self, start: int, figures: list[float] | None) -> Load:
        runs, failures, not_run, seconds, waited = figures or [0] * len(tallies.FIGURES)
        return Load(
            start=moment_at(start, self._catalog.zone),
            runs=int(runs),
            failures=int(failures),
            not_run=int(not_run),
            duration=max(seconds, 0) / runs if runs else None,
            waited=waited / runs if runs else None,
        )

    def backlog(self) -> list[Backlog]:
        def look(ledger: Queries) -> list[Backlog]:
            reasons = Reasons(self._catalog, self._pulse, ledger)
            counts, oldest = Counter[BacklogKey](), dict[BacklogKey, Work]()
            for place, count, work in self._ready(reasons):
                counts[place] += count
                oldest[place] = min(work, oldest.get(place, work), key=_ready_since)
            return [
                Backlog(
                    name=place[0],
                    chain=place[1],
                    state=place[2],
                    count=counts[place],
                    since=moment_at(_ready_since(work), self._catalog.zone),
                    reason=reasons.of_work(work),
                )
                for place, work in sorted(oldest.items(), key=lambda it: _ready_since(it[1]))
            ]

        return self._read(look)

    def _ready(self, reasons: Reasons) -> Iterator[tuple[BacklogKey, int, Work]]:
        for subqueue in list(reasons.ledger.subqueues):
            is_mixed = (queue := subqueue[0]).startswith(LOCAL)
            count, works = reasons.ledger.backlog(subqueue, MIXED if is_mixed else 1)
            if is_mixed:
                for number, work in enumerate(works):  # the rest are shared out as these are
                    yield (work.name, None, None), len(range(number, count, len(works))), work
            elif works:
                _, name, *state = queue.split("\t")
                chain, at = (name, state[0] or None) if state else (None, None)
                yield (reasons.label_of(queue) or name, chain, at), count, works[0]

    def waiting(
        self, entry: str | None, job: str | None, label: str | None, id: int | None, limit: int
    ) -> list[WaitingRun]:
        def candidates(reasons: Reasons) -> list[Work | None]:
            ledger = reasons.ledger
            if id is not None or entry is not None:
                return [*ledger.unfinished(entry, limit + 1)] if entry else [ledger.work(id or 0)]
            found: list[Work | None] = []
            prefix, names = job_queue(""), {job, label}
            for queue in reasons.served if label else ():
                if queue.startswith(prefix) and reasons.label_of(queue) == label:
                    names.add(queue.removeprefix(prefix))
            for name in names:
                found += ledger.held_runs(name, limit)
            for subqueue in list(ledger.subqueues):
                kind, _, name = subqueue[0].partition("\t")
                if subqueue[0].startswith(LOCAL) or (kind == "job" and names & {None, name}):
                    found += ledger.backlog(subqueue, max(limit, MIXED) if job else limit)[1]
            return found

        def look(ledger: Queries) -> list[WaitingRun]:
            reasons = Reasons(self._catalog, self._pulse, ledger)
            works = [it for it in candidates(reasons) if type(it) is Work and it.status in WAITING]
            works = [
                it for it in works if job is None or label in (self._label(it, reasons), it.name)
            ]
            works.sort(key=lambda it: it.ready_at if it.status is DELAYED else _ready_since(it))
            return [self._waiting(work, reasons) for work in works[:limit]]

        return self._read(look)

    def _label(self, work: Work, reasons: Reasons) -> str:
        return reasons.label_of(work.queue) or work.name

    def _waiting(self, work: Work, reasons: Reasons) -> WaitingRun:
        zone, starts_at = work.zone or self._catalog.zone, None
        with suppress(OverflowError, ValueError):  # a window that never opens
            starts_at = moment(work.ready_at if work.status is DELAYED else None, zone)
        return WaitingRun(
            id=str(work.id),
            name=self._label(work, reasons),
            entry=work.entry,
            due=moment_at(work.due, zone),
            attempt=work.attempt,
            starts_at=starts_at,
            reason=reasons.of_work(work),
        )

    def usage(self) -> list[Usage]:
        def look(ledger: Queries) -> list[Usage]:
            users: dict[str, tuple[Need, set[str]]] = {}
            for queue, demands in Reasons(self._catalog, self._pulse, ledger).served.items():
                for need in filter(None, (*demands.needs, demands.admission)):
                    user = queue.split("\t")[1] if need is demands.admission else demands.label
                    users.setdefault(need.resource, (need, set()))[1].update(filter(None, [user]))
            return [self._usage(ledger, *users[resource]) for resource in sorted(users)]

        return self._read(look)

    def _usage(self, ledger: Queries, need: Need, users: set[str]) -> Usage:
        # A rate's places are given up only when work asks for them.
        frees_at = ledger.frees_at(need.resource) if need.per else inf
        is_known = need.key is None and frees_at > self._catalog.clock.now()
        kind, name = need._replace(key=None).parts  # as it is no one key's
        return Usage(
            kind=kind,
            name=name,
            limit=need.limit,
            per=need.per,
            key=need.key,
            used=ledger.holders(need.resource)[0] if is_known else None,
            users=tuple(sorted(users)),
        )


def _ready_since(work: Work) -> float:
    return work.ready_since or work.due
