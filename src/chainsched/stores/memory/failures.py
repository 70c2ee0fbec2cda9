"""The failures that are open."""

from collections import OrderedDict
from collections.abc import Collection
from itertools import islice

from chainsched.model.records import FailureRecord, RunRecord


class Failures:
    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._open: OrderedDict[int, FailureRecord] = OrderedDict()
        self.by_entry: dict[str | None, set[int]] = {}
        self.get = self._open.get

    def open(self, failure: FailureRecord) -> None:
        self.close([failure.work])
        self._open[failure.work] = failure
        if failure.entry is not None:
            self.by_entry.setdefault(failure.entry, set()).add(failure.work)
        if self._limit is not None and len(self._open) > self._limit:
            self.close([next(iter(self._open))])

    def close(self, works: Collection[int]) -> None:
        for work in works:
            if (failure := self._open.pop(work, None)) and failure.entry is not None:
                self.by_entry[failure.entry].remove(work)
                if not self.by_entry[failure.entry]:
                    del self.by_entry[failure.entry]

    def mend(self, success: RunRecord) -> None:
        own = map(self._open.__getitem__, self.by_entry[success.entry])
        self.close([it.work for it in own if it.due <= success.due <= it.mended_until])

    def rename(self, old: str, new: str) -> None:
        for work in self.by_entry.pop(old, ()):
            self._open[work] = self._open[work]._replace(entry=new)
            self.by_entry.setdefault(new, set()).add(work)

    def newest(self, name: str | None, limit: int | None, offset: int) -> list[FailureRecord]:
        found = (it for it in reversed(self._open.values()) if name in (None, it.name))
        return list(islice(found, offset, limit and offset + limit))

    def counts(self) -> dict[str, tuple[int, float]]:
        counts: dict[str, tuple[int, float]] = {}
        for it in self._open.values():
            counts[it.name] = counts.get(it.name, (0, 0))[0] + 1, it.ended
        return counts
