"""Run records in bounded memory."""

import heapq
from bisect import bisect_left
from collections import OrderedDict, deque
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, product, takewhile
from math import inf
from operator import attrgetter
from typing import Any

from chainsched.model import tallies
from chainsched.model.records import RunFilter, RunRecord, time_of
from chainsched.model.tallies import Tallies
from chainsched.stores.memory.failures import Failures

KEPT_PER_ENTRY = 10
KEPT_PER_ORDER = 10_000
LOG_BUDGET = 20_000_000
"""Characters of logs and results in all; beyond it the oldest records lose theirs."""
SMALL = 100
"""Characters of a result that are not worth counting."""
DIGESTED_AT = 1000
TALLIES_KEPT = {tallies.MINUTE: tallies.MINUTES_KEPT, tallies.HOUR: 30 * 86400.0}
MAX_TALLIES = 100_000


class MemoryHistory:
    """Keeps the newest `limit` runs. An entry that exists also keeps its own last few."""

    def __init__(self, limit: int | None, entries: Container[str]) -> None:
        self._limit = limit
        self._entries = entries
        self._runs: list[RunRecord] = []
        self._unusual: list[RunRecord] = []
        """Those of `_runs` that did not succeed, which is what operators keep asking for."""
        self._by_entry: dict[str, list[RunRecord]] = {}
        self._trim_at = limit + max(limit // 20, 1) if limit else inf
        self._forgotten_before = -inf
        self._steps: dict[int, list[RunRecord]] = {}
        # Logs are kept apart, by the identity of their record, so that they can expire sooner.
        self._logs: OrderedDict[int, tuple[RunRecord, str | None, Any]] = OrderedDict()
        self._log_size = 0
        self._fresh: list[RunRecord] = []
        """Those that are yet to be tallied, which is cheaper for many at once."""
        self._digests_at: float = DIGESTED_AT
        self._recent_steps: deque[RunRecord] = deque(maxlen=limit)
        self._unusual_steps: deque[RunRecord] = deque(maxlen=limit)
        self._tallies: dict[int, Tallies] = {span: {} for span in tallies.SPANS}
        self._pruned = dict.fromkeys(tallies.SPANS, 0)
        self.failures = Failures(limit)

    def tally_on_demand(self) -> None:
        """For a history that keeps everything, and whose first chart may take its time."""
        self._digests_at = inf

    def record(self, run: RunRecord) -> None:
        if run.log is not None or (run.result is not None and _size(None, run.result) > SMALL):
            run = self._set_log_aside(run)
        self._fresh.append(run)
        if len(self._fresh) > self._digests_at:
            self._digest()
        if (root := run.root) is None:
            self._runs.append(run)
            if run.outcome != "succeeded":
                self._unusual.append(run)
            elif run.entry in self.failures.by_entry:
                self.failures.mend(run)
            if (entry := run.entry) in self._by_entry:
                self._by_entry[entry].append(run)
            elif entry is not None:
                self._by_entry[entry] = [run]
            if len(self._runs) > self._trim_at:
                self._trim()
        elif (steps := self._steps.get(root)) is None:
            self._steps[root] = [run]
        else:
            steps.append(run)
            if len(steps) > 2 * KEPT_PER_ORDER:
                self._drop_logs(steps[:KEPT_PER_ORDER])
                del steps[:KEPT_PER_ORDER]

    def runs(self, wanted: RunFilter, limit: int | None) -> list[RunRecord]:
        return [self._with_log(run) for run in islice(self._matching(wanted, limit), limit)]

    def _matching(self, wanted: RunFilter, limit: int | None) -> Iterator[RunRecord]:
        kept = self._runs if wanted.outcome in (None, "succeeded") else self._unusual
        if wanted.entry is not None:
            kept = self._by_entry.get(wanted.entry, [])
        # Nothing ends before it is due; the margin is for clock corrections.
        since = -inf if wanted.since is None else wanted.since - 3 * 3600
        runs = islice(reversed(kept), len(kept) - bisect_left(kept, since, key=attrgetter("ended")))
        found = filter(wanted.matches, _narrowed(runs, wanted))
        return iter(_last_due(found, limit)) if wanted.is_ranged else found

    def history(
        self, runs: Sequence[RunFilter], steps: Sequence[RunFilter], limit: int | None, offset: int
    ) -> list[RunRecord]:
        self._digest()
        most = limit and offset + limit
        sources = [self._matching(it, most) for it in runs]
        for it in steps:
            kept = self._recent_steps if it.outcome in (None, "succeeded") else self._unusual_steps
            sources.append(filter(it.matches, _narrowed(reversed(kept), it)))
        is_ranged = any(it.is_ranged for it in (*runs, *steps))
        found = heapq.merge(
            *sources, key=time_of if is_ranged else attrgetter("ended"), reverse=True
        )
        return [self._with_log(run) for run in islice(found, offset, most)]

    def forgotten_before(self) -> float:
        return self._forgotten_before

    def steps(
        self, root: int | None, branch: int | None = None, last: int | None = None
    ) -> list[RunRecord]:
        if root is None:
            every = (run for steps in self._steps.values() for run in steps)
            found = sorted(every, key=attrgetter("ended"))
        else:
            found = [run for run in self._steps.get(root, ()) if branch in (None, run.work)]
        return [self._with_log(run) for run in found[::-1][:last][::-1]]

    def tallies(self, names: Collection[str], span: int, since: float) -> Tallies:
        self._digest()
        found: Tallies = {}
        for (start, name), figures in self._tallies[span].items():
            for wanted in (name, tallies.ALL) if start >= since else ():
                if wanted in names:
                    tallies.add(found, (start, wanted), figures)
        return found

    def totals(self, span: int, since: float) -> dict[str, tuple[int, int]]:
        self._digest()
        totals: dict[str, tuple[int, int]] = {}
        for (start, name), (runs, failures, *_) in self._tallies[span].items():
            if start >= since:
                known = totals.get(name, (0, 0))
                totals[name] = known[0] + runs, known[1] + failures
        return totals

    def _digest(self) -> None:
        fresh, self._fresh = self._fresh, []
        self._recent_steps += (steps := [run for run in fresh if run.root is not None])
        self._unusual_steps += [step for step in steps if step.outcome != "succeeded"]
        minutes: Tallies = {}
        tallies.add_runs(minutes, fresh)
        for span, kept in self._tallies.items() if fresh else ():
            cutoff = fresh[-1].ended - TALLIES_KEPT[span]
            for (minute, name), figures in minutes.items():
                if (start := minute - minute % span) >= cutoff:
                    tallies.add(kept, (start, name), figures)
            if len(kept) > self._pruned[span] * 5 // 4:
                live = [item for item in kept.items() if item[0][0] >= cutoff][-MAX_TALLIES:]
                self._tallies[span], self._pruned[span] = dict(live), len(live)

    def rename(self, old: str, new: str) -> None:
        self.failures.rename(old, new)
        if own := self._by_entry.pop(old, None):
            renamed = {id(run): run._replace(entry=new) for run in own}
            for key in renamed.keys() & self._logs.keys():
                self._logs[id(renamed[key])] = (renamed[key], *self._logs.pop(key)[1:])
            self._by_entry[new] = sorted(
                [*self._by_entry.get(new, ()), *renamed.values()], key=attrgetter("ended")
            )
            for runs, run in product((self._runs, self._unusual), own):
                # They are kept as they were stored, which is soon after they ended.
                near = bisect_left(runs, run.ended - 1, key=attrgetter("ended"))
                if runs is self._runs or run.outcome != "succeeded":
                    with suppress(ValueError):
                        runs[runs.index(run, near)] = renamed[id(run)]

    def forget_steps(self, root: int) -> None:
        self._drop_logs(self._steps.pop(root, ()))

    def forget_entry(self, entry: str) -> None:
        """Let go of the runs that were kept only because the entry existed."""
        own = self._by_entry.get(entry)
        if own and own[-1].ended < self._runs[0].ended:
            self._drop_logs(self._by_entry.pop(entry))

    def _trim(self) -> None:
        surplus = len(self._runs) - (self._limit or 0)
        last_dropped = {run.entry: run for run in self._runs[:surplus]}
        self._drop_logs(run for run in self._runs[:surplus] if run.entry is None)
        del self._unusual[: sum(run.outcome != "succeeded" for run in self._runs[:surplus])]
        self._forgotten_before = self._runs[surplus].ended
        del self._runs[:surplus]
        for entry, last in last_dropped.items():
            if entry is not None and (own := self._by_entry.get(entry)):
                old = next((at for at, run in enumerate(own, 1) if run is last), 0)
                spare = max(len(own) - KEPT_PER_ENTRY, 0) if entry in self._entries else old
                self._drop_logs(own[: min(old, spare)])
                del own[: min(old, spare)]
                if not own:
                    del self._by_entry[entry]

    def _set_log_aside(self, whole: RunRecord) -> RunRecord:
        run = whole._replace(log=None, result=None)
        self._logs[id(run)] = (run, whole.log, whole.result)
        self._log_size += _size(whole.log, whole.result)
        while self._log_size > LOG_BUDGET:
            self._log_size -= _size(*self._logs.popitem(last=False)[1][1:])
        return run

    def _drop_logs(self, runs: Iterable[RunRecord]) -> None:
        for run in runs if self._logs else ():
            self._log_size -= _size(*self._logs.pop(id(run), (run, None, None))[1:])

    def _with_log(self, run: RunRecord) -> RunRecord:
        if id(run) not in self._logs:
            return run
        _, log, result = self._logs[id(run)]
        return run._replace(log=log, result=result)


def _size(log: str | None, result: dict[str, Any] | None) -> int:
    return sum(len(text) for text in (log, *(result or {}).values()) if type(text) is str)


def _narrowed(runs: Iterator[RunRecord], wanted: RunFilter) -> Iterator[RunRecord]:
    """A first sieve, several times as quick as `matches`."""
    work, name, until = wanted.work, wanted.name, wanted.until
    if until is not None:
        runs = (run for run in runs if run.due < until or run.ended < until)
    if work is not None:
        return (run for run in runs if run.work == work)
    return runs if name is None else (run for run in runs if run.name == name)


def _last_due(newest_first: Iterator[RunRecord], limit: int | None) -> list[RunRecord]:
    runs = list(islice(newest_first, limit))
    least = min((run.due for run in runs), default=0)
    # One that ended before all of these were due cannot be due later than they are.
    runs += takewhile(lambda run: run.ended >= least, newest_first)
    return sorted(runs, key=attrgetter("due"), reverse=True)
