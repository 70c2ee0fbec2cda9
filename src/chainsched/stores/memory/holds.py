"""Who holds how many places."""

from heapq import heappop, heappush
from math import inf

from chainsched.model.records import Work
from chainsched.tasks.locks import NO_HOLDERS, Need


class Holds:
    def __init__(self) -> None:
        self.counts: dict[str, tuple[int, bool]] = {}
        self.releases: list[tuple[float, str]] = []
        self._by_resource: dict[str, list[float]] = {}

    def holders(self, resource: str) -> tuple[int, bool]:
        return self.counts.get(resource, NO_HOLDERS)

    def frees_at(self, resource: str) -> float:
        return self._by_resource[resource][0] if resource in self._by_resource else inf

    def release(self, work: Work, need: Need, at: float | None = None) -> None:
        if at is None:
            self._free(need.resource)
        else:
            heappush(self.releases, (at, need.resource))
            heappush(self._by_resource.setdefault(need.resource, []), at)

    def expire(self, now: float) -> None:
        while self.releases and self.releases[0][0] <= now:
            _, resource = heappop(self.releases)
            heappop(times := self._by_resource[resource])
            if not times:
                del self._by_resource[resource]
            self._free(resource)

    def move_releases(self, by: float) -> None:
        self.releases[:] = [(at + by, resource) for at, resource in self.releases]
        for times in self._by_resource.values():
            times[:] = [at + by for at in times]

    def _free(self, resource: str) -> None:
        if left := self.counts.pop(resource)[0] - 1:
            self.counts[resource] = (left, False)
