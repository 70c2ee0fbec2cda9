"""Run records in bounded memory."""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from itertools import islice, product, takewhile
from math import inf
from operator import attrgetter
from typing import Any

from chainsched.model.records import RunFilter, RunRecord

KEPT_PER_ENTRY = 10
KEPT_PER_ORDER = 10_000
LOG_BUDGET = 20_000_000
"""Characters of logs and results in all; beyond it the oldest records lose theirs."""
SMALL = 100
"""Characters of a result that are not worth counting."""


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

    def record(self, run: RunRecord) -> None:
        if run.log is not None or (run.result is not None and _size(None, run.result) > SMALL):
            run = self._set_log_aside(run)
        if (root := run.root) is None:
            self._runs.append(run)
            if run.outcome != "succeeded":
                self._unusual.append(run)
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
        name, work, outcome = wanted.name, wanted.work, wanted.outcome
        since, until = wanted.since, wanted.until
        kept = self._runs if outcome in (None, "succeeded") else self._unusual
        if wanted.entry is not None:
            kept = self._by_entry.get(wanted.entry, [])
        # Nothing ends before it is due; the margin is for clock corrections.
        first = 0 if since is None else bisect_left(kept, since - 3 * 3600, key=attrgetter("ended"))
        found: Iterator[RunRecord] = (
            run
            for run in islice(reversed(kept), len(kept) - first)
            if (outcome is None or run.outcome == outcome)
            and (work is None or run.work == work)
            and (name is None or run.name == name)
            and (since is None or run.due >= since)
            and (until is None or run.due < until)
        )
        if since is not None or until is not None:
            found = iter(_last_due(found, limit))
        return [self._with_log(run) for run in islice(found, limit)]

    def forgotten_before(self) -> float:
        return self._forgotten_before

    def steps(self, root: int | None) -> list[RunRecord]:
        if root is not None:
            return [self._with_log(run) for run in self._steps.get(root, ())]
        every = (run for steps in self._steps.values() for run in steps)
        return [self._with_log(run) for run in sorted(every, key=lambda run: run.ended)]

    def rename(self, old: str, new: str) -> None:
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


def _last_due(newest_first: Iterator[RunRecord], limit: int | None) -> list[RunRecord]:
    runs = list(islice(newest_first, limit))
    least = min((run.due for run in runs), default=0)
    # One that ended before all of these were due cannot be due later than they are.
    runs += takewhile(lambda run: run.ended >= least, newest_first)
    return sorted(runs, key=attrgetter("due"), reverse=True)
