"""What people ask about orders, entries and waiting work.

Those that look at all orders or all entries take long, so they work on a copy and need no lock.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from operator import attrgetter
from random import Random
from typing import Any

from chainsched._pacing import paced
from chainsched.model.queues import Subqueue
from chainsched.model.records import FINISHED, EntryState, OrderFilter, OrderWork, Work
from chainsched.model.transaction import slices
from chainsched.stores.base import URGENT_FIRST, OrderCounts
from chainsched.stores.memory.heap import Heap

_state_and_status = attrgetter("state", "status")


class Listings:
    subqueues: dict[Any, Heap[Work]]
    _blocked: dict[Any, Heap[Work]]
    _delayed: dict[Any, Heap[Work]]
    _branches: dict[int, dict[int, OrderWork]]
    _going: dict[int, OrderWork]
    """The orders, but no branches, that have not ended."""
    _ended: dict[tuple[str, str, str | None], dict[int, OrderWork]]
    """The others, unless they were replaced, by chain, status and state."""
    _entries: dict[str, EntryState]
    _entry_changes = 0
    _sorted_ids: tuple[int, list[str]] = (0, [])

    def order_ids(self, wanted: OrderFilter, limit: int | None, offset: int) -> list[int]:
        most = limit and offset + limit
        groups = [self._going, *self._ended_groups(wanted).values()]
        found = (it.id for group in groups for it in islice(self._matching(group, wanted), most))
        return sorted(found, reverse=True)[offset:most]

    def order_counts(self, wanted: OrderFilter, most: int | None = None) -> OrderCounts:
        counts: Counter[tuple[str | None, str]] = Counter()
        is_whole = wanted.search is None and wanted.before is None
        for (_, status, state), group in self._ended_groups(wanted).items():
            found = islice(self._matching(group, wanted), most)
            counts[state, status] += len(group) if is_whole else len(list(found))
        going = islice(self._matching(self._going, wanted), None if is_whole else most)
        return +counts + Counter(map(_state_and_status, going))

    def _ended_groups(self, wanted: OrderFilter) -> dict[Any, dict[int, OrderWork]]:
        chain, statuses, state = wanted[:3]
        return {
            key: group
            for key, group in self._ended.copy().items()
            if chain in (None, key[0])
            and (statuses is None or key[1] in statuses)
            and state in (None, key[2])
        }

    def _matching(self, group: dict[int, OrderWork], wanted: OrderFilter) -> Iterator[OrderWork]:
        """The newest first."""
        if (
            group is self._going
            and wanted.statuses is not None
            and {*wanted.statuses} <= {*FINISHED}
        ):
            return
        for ids in paced(slices(sorted(group, reverse=True))):
            if wanted.before is None or ids[-1] < wanted.before:
                orders = filter(None, map(group.get, ids))
                yield from (it for it in orders if wanted.matches(it) and not it.replaced)

    def branch_page(self, parent: int, limit: int | None, offset: int) -> list[OrderWork]:
        branches = self._branches.get(parent, {}).values()
        return sorted(branches, key=lambda it: URGENT_FIRST.get(it.status, 3))[offset:][:limit]

    def branch_counts(self, parent: int) -> dict[str, int]:
        return Counter(map(attrgetter("status"), self._branches.get(parent, {}).values()))

    def inner_orders(self, chain: str, limit: int) -> tuple[OrderCounts, list[OrderWork]]:
        branches = (it for fork in self._branches.values() for it in fork.values())
        found = [it for it in branches if it.name == chain and it.status not in FINISHED]
        return Counter(map(_state_and_status, found)), sorted(found, key=attrgetter("id"))[:limit]

    def backlog(self, subqueue: Subqueue, limit: int) -> tuple[int, list[Work]]:
        works = self.subqueues[subqueue].items
        return len(works), list(islice(works.values(), limit))

    def held_runs(self, name: str | None, limit: int) -> list[Work]:
        heaps = [*self._delayed.values(), *self._blocked.values()]
        works = itertools.chain.from_iterable(heap.items.values() for heap in heaps)
        found = [it for it in works if type(it) is Work and name in (None, it.name)]
        return sorted(found, key=attrgetter("ready_at"))[:limit]

    def entries(self, search: str | None, limit: int | None, offset: int) -> list[EntryState]:
        return self._states(self._ids(search)[offset:][:limit])

    def soonest(self, search: str | None, limit: int | None, offset: int) -> list[EntryState]:
        timed = [state for state in self._states(self._ids(search)) if state.next_due is not None]
        return sorted(timed, key=lambda state: state.next_due or 0)[offset:][:limit]

    def entry_count(self, search: str | None) -> int:
        return len(self._entries if search is None else self._ids(search))

    def entry_sample(self, size: int) -> tuple[int, list[EntryState]]:
        states = list(self._entries.values())
        return len(states), Random(0).sample(states, min(size, len(states)))

    def _states(self, ids: Iterable[str]) -> list[EntryState]:
        return list(filter(None, map(self._entries.get, ids)))

    def _ids(self, search: str | None) -> list[str]:
        changes, ids = self._sorted_ids
        if changes != (latest := self._entry_changes):
            self._sorted_ids = (latest, ids := sorted(self._entries))
        if search is None:
            return ids
        states = (it for some in paced(slices(ids)) for it in self._states(some))
        return [it.id for it in states if search in f"{it.id}\t{it.name}".lower()]
