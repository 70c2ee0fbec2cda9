"""What to look at, and when."""

from collections.abc import Hashable
from heapq import heapify, heappop, heappush
from itertools import islice
from math import inf
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class Agenda(Generic[K]):
    """Keys by time. Keys that share a time share one place in the heap."""

    __slots__ = ("_buckets", "_times", "_when", "first")

    def __init__(self) -> None:
        self._times: list[float] = []
        # A key that has its time to itself needs no dict, which would be a sixth of an entry.
        self._buckets: dict[float, tuple[K] | dict[K, None]] = {}
        self._when: dict[K, float] = {}
        self.first = inf
        """No key is due before this. After a removal it may be early, which costs one look."""

    def put(self, key: K, when: float | None) -> None:
        """Move the key to that time; None takes it off."""
        if key in self._when:
            self._remove(key)
        if when is None:
            return
        self._when[key] = when
        bucket = self._buckets.get(when)
        if bucket is None:
            self._buckets[when] = (key,)
            heappush(self._times, when)
            if when < self.first:
                self.first = when
        elif isinstance(bucket, dict):
            bucket[key] = None
        else:
            self._buckets[when] = {bucket[0]: None, key: None}

    def pop_due(self, now: float, limit: int) -> list[K]:
        times, buckets = self._times, self._buckets
        due: list[K] = []
        while times and times[0] <= now and limit > 0:
            bucket = buckets.get(times[0], ())
            if len(bucket) > limit and isinstance(bucket, dict):
                for key in list(islice(bucket, limit)):
                    del bucket[key]
                    due.append(key)
                break
            due += bucket
            limit -= len(bucket)
            buckets.pop(heappop(times), None)
        for key in due:
            del self._when[key]
        self.first = times[0] if times else inf
        return due

    def earliest(self, limit: int) -> list[K]:
        """Return the first keys, at a cost that does not grow with the others."""
        times, found = self._times, dict[K, None]()
        frontier = [(times[0], 0)] if times else []
        while frontier and len(found) < limit:
            when, at = heappop(frontier)
            found.update(dict.fromkeys(islice(self._buckets.get(when, ()), limit - len(found))))
            for child in (2 * at + 1, 2 * at + 2):
                if child < len(times):
                    heappush(frontier, (times[child], child))
        return list(found)

    def _remove(self, key: K) -> None:
        when = self._when.pop(key)
        bucket = self._buckets[when]
        if len(bucket) > 1 and isinstance(bucket, dict):
            del bucket[key]
            return
        del self._buckets[when]
        if len(self._times) > 2 * len(self._buckets) + 64:
            self._times = list(self._buckets)
            heapify(self._times)
