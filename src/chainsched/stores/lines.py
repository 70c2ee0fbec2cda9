"""A heap from which any item can also be removed cheaply."""

from heapq import heapify, heappop, heappush
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Line(Generic[T]):
    """Items by rank, the lowest first. Removal leaves the rank in the heap, to be skipped."""

    __slots__ = ("heap", "items")

    def __init__(self) -> None:
        self.heap: list[Any] = []
        self.items: dict[Any, T] = {}

    def add(self, rank: Any, item: T) -> None:
        self.items[rank] = item
        heappush(self.heap, rank)

    def remove(self, rank: Any) -> None:
        del self.items[rank]
        if len(self.heap) > 2 * len(self.items) + 64:
            self.heap = list(self.items)
            heapify(self.heap)

    def first(self) -> Any:
        """Return the lowest rank, or None if the line is empty."""
        heap = self.heap
        while heap:
            if heap[0] in self.items:
                return heap[0]
            heappop(heap)
        return None

    def pop(self, limit: int) -> list[T]:
        """Remove and return the first items."""
        items, heap = self.items, self.heap
        popped: list[T] = []
        while items and limit:
            if (item := items.pop(heappop(heap), None)) is not None:
                popped.append(item)
                limit -= 1
        return popped
