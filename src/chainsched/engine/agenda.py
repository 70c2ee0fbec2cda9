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
        self._buckets: dict[float, dict[K, None]] = {}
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
            self._buckets[when] = {key: None}
            heappush(self._times, when)
            if when < self.first:
                self.first = when
        else:
            bucket[key] = None

    def pop_due(self, now: float, limit: int) -> list[K]:
        times, buckets = self._times, self._buckets
        due: list[K] = []
        while times and times[0] <= now and limit > 0:
            bucket = buckets.get(times[0], {})
            if len(bucket) <= limit:
                due += bucket
                limit -= len(bucket)
                buckets.pop(heappop(times), None)
            else:
                for key in list(islice(bucket, limit)):
                    del bucket[key]
                    due.append(key)
                break
        for key in due:
            del self._when[key]
        self.first = times[0] if times else inf
        return due

    def _remove(self, key: K) -> None:
        when = self._when.pop(key)
        bucket = self._buckets[when]
        del bucket[key]
        if not bucket:
            del self._buckets[when]
            if len(self._times) > 2 * len(self._buckets) + 64:
                self._times = list(self._buckets)
                heapify(self._times)
