"""A heap from which any item can also be removed cheaply."""

from heapq import heapify, heappop, heappush
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Heap(Generic[T]):
    """Items by rank, the lowest first. Removal leaves the rank in the heap, to be skipped."""

    __slots__ = ("items", "ranks")

    def __init__(self) -> None:
        self.ranks: list[Any] = []
        self.items: dict[Any, T] = {}

    def add(self, rank: Any, item: T) -> None:
        self.items[rank] = item
        heappush(self.ranks, rank)

    def remove(self, rank: Any) -> None:
        del self.items[rank]
        if len(self.ranks) > 2 * len(self.items) + 64:
            self.ranks = list(self.items)
            heapify(self.ranks)

    def first(self) -> Any:
        """Return the lowest rank, or None if there is none."""
        heap = self.ranks
        while heap:
            if heap[0] in self.items:
                return heap[0]
            heappop(heap)
        return None

    def pop(self, limit: int, before: Any) -> list[T]:
        """Remove and return the first items, of those that rank before that."""
        items, heap = self.items, self.ranks
        popped: list[T] = []
        while items and limit and heap[0] < before:
            if (item := items.pop(heappop(heap), None)) is not None:
                popped.append(item)
                limit -= 1
        return popped
