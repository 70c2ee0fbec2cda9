"""Run records in bounded memory."""

from collections import Counter, deque
from collections.abc import Container, Iterator
from itertools import islice

from chainsched.stores.records import RunFilter, RunRecord

KEPT_PER_ENTRY = 10
KEPT_PER_ORDER = 10_000
LOG_BUDGET = 20_000_000
"""Characters of log in all; beyond it the oldest records lose theirs."""


class MemoryHistory:
    """Keeps the newest `limit` runs, and of older ones the last few of each entry that exists."""

    def __init__(self, limit: int | None, entries: Container[str]) -> None:
        self._limit = limit
        self._entries = entries
        self._runs: list[RunRecord] = []
        self._trim_at = 2 * limit if limit else float("inf")
        self._steps: dict[int, list[RunRecord]] = {}
        # Logs are kept apart, by the identity of their record, so that they can expire sooner.
        self._logs: dict[int, str] = {}
        self._logged: deque[RunRecord] = deque()
        self._log_size = 0

    def record(self, run: RunRecord) -> None:
        if run.log is not None:
            run = self._set_log_aside(run)
        if run.root is None:
            self._runs.append(run)
            if len(self._runs) > self._trim_at:
                self._trim()
        elif (steps := self._steps.get(run.root)) is None:
            self._steps[run.root] = [run]
        else:
            steps.append(run)
            if len(steps) > 2 * KEPT_PER_ORDER:
                del steps[:KEPT_PER_ORDER]

    def runs(self, wanted: RunFilter, limit: int | None) -> list[RunRecord]:
        entry, name, work, outcome = wanted.entry, wanted.name, wanted.work, wanted.outcome
        since, until = wanted.since, wanted.until
        found: Iterator[RunRecord] = (
            run
            for run in reversed(self._runs)
            if (entry is None or run.entry == entry)
            and (name is None or run.name == name)
            and (work is None or run.work == work)
            and (outcome is None or run.outcome == outcome)
            and (since is None or run.due >= since)
            and (until is None or run.due < until)
        )
        if since is not None or until is not None:
            found = iter(sorted(found, key=lambda run: -run.due))
        return [self._with_log(run) for run in islice(found, limit)]

    def steps(self, root: int | None) -> list[RunRecord]:
        if root is not None:
            return [self._with_log(run) for run in self._steps.get(root, ())]
        every = (run for steps in self._steps.values() for run in steps)
        return [self._with_log(run) for run in sorted(every, key=lambda run: run.ended)]

    def forget_steps(self, root: int) -> None:
        self._steps.pop(root, None)

    def _trim(self) -> None:
        assert self._limit is not None
        older, newest = self._runs[: -self._limit], self._runs[-self._limit :]
        seen = Counter(run.entry for run in newest)
        kept = []
        for run in reversed(older):
            if run.entry in self._entries and seen[run.entry] < KEPT_PER_ENTRY:
                seen[run.entry] += 1
                kept.append(run)
        self._runs = kept[::-1] + newest
        self._trim_at = len(self._runs) + max(self._limit, len(kept))

    def _set_log_aside(self, run: RunRecord) -> RunRecord:
        log, run = run.log or "", run._replace(log=None)
        self._logs[id(run)] = log
        self._logged.append(run)
        self._log_size += _weight(log)
        while self._log_size > LOG_BUDGET:
            self._log_size -= _weight(self._logs.pop(id(self._logged.popleft())))
        return run

    def _with_log(self, run: RunRecord) -> RunRecord:
        log = self._logs.get(id(run))
        return run if log is None else run._replace(log=log)


def _weight(log: str) -> int:
    return len(log) + 500  # a log keeps its record alive too
