"""A second index of work, by names that can be gone through in their order."""

from bisect import bisect_left, bisect_right, insort

from chainsched.model.records import Work
from chainsched.stores.memory.heap import Heap


class Lines:
    def __init__(self) -> None:
        self.heaps: dict[str, Heap[Work]] = {}
        self.filed: dict[int, tuple[str, int]] = {}
        self._names: list[str] = []

    def add(self, name: str, rank: int, work: Work) -> None:
        if name not in self.heaps:
            self.heaps[name] = Heap()
            insort(self._names, name)
        self.heaps[name].add(rank, work)
        self.filed[work.id] = (name, rank)

    def remove(self, id: int) -> None:
        name, rank = self.filed.pop(id)
        heap = self.heaps[name]
        heap.remove(rank)
        if not heap.items:
            del self.heaps[name], self._names[bisect_left(self._names, name)]

    def names(self, prefix: str, after: str, limit: int) -> list[str]:
        start = bisect_right(self._names, max(prefix, after))
        return [name for name in self._names[start : start + limit] if name.startswith(prefix)]
