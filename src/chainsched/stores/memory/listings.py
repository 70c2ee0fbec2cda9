"""What people ask about orders, entries and waiting work.

Those that look at all orders or all entries take long, so they work on a copy and need no lock.
"""

import itertools
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from math import inf
from operator import attrgetter
from typing import Any

from chainsched._pacing import paced
from chainsched.model.queues import Subqueue
from chainsched.model.records import FINISHED, EntryState, OrderFilter, OrderWork, Work, work_id
from chainsched.model.transaction import SLICE, slices
from chainsched.stores.base import URGENT_FIRST, OrderCounts
from chainsched.stores.memory.heap import Heap
from chainsched.stores.memory.words import Words

_state_and_status, _group = attrgetter("state", "status"), attrgetter("name", "status", "state")


class Listings:
    subqueues: dict[Any, Heap[Work]]
    _blocked: dict[Any, Heap[Work]]
    _delayed: dict[Any, Heap[Work]]
    _branches: dict[int, dict[int, OrderWork]]
    _going: dict[int, OrderWork]
    """The orders, but no branches, that have not ended."""
    _ended: dict[tuple[str, str, str | None], dict[int, OrderWork]]
    """The others, unless they were replaced, by chain, status and state."""
    _works: dict[int, Work]
    _words: Words
    _entries: dict[str, EntryState]
    _entry_changes = 0
    _sorted_ids: tuple[int, list[str]] = (0, [])

    def order_ids(self, wanted: OrderFilter, limit: int | None, offset: int) -> list[int]:
        most = limit and offset + limit
        # A set, as one that ends meanwhile may be in two groups.
        found = {it.id for orders in self._matching(wanted) for it in islice(orders, most)}
        return sorted(found, reverse=True)[offset:most]

    def order_counts(self, wanted: OrderFilter, most: int | None = None) -> OrderCounts:
        if wanted.search is not None:
            found = (it for orders in self._matching(wanted) for it in islice(orders, most))
            return Counter(map(_state_and_status, found))
        counts: Counter[tuple[str | None, str]] = Counter()
        before = inf if wanted.before is None else wanted.before
        for (_, status, state), group in self._ended_groups(wanted).items():
            counts[state, status] += (
                len(group) if before == inf else bisect_left(sorted(group), before)
            )
        for orders in paced(slices(list(self._going_for(wanted).values()))):
            kinds = Counter(
                map(_group, (it for it in orders if it.id < before and not it.replaced))
            )
            for (chain, status, state), number in kinds.items():
                counts[state, status] += number * _fits((chain, status, state), wanted)
        return +counts

    def _ended_groups(self, wanted: OrderFilter) -> dict[Any, dict[int, OrderWork]]:
        return {key: group for key, group in self._ended.copy().items() if _fits(key, wanted)}

    def _going_for(self, wanted: OrderFilter) -> dict[int, OrderWork]:
        is_about_ended = wanted.statuses is not None and {*wanted.statuses} <= {*FINISHED}
        return {} if is_about_ended else self._going

    def _matching(self, wanted: OrderFilter) -> Iterator[Iterator[OrderWork]]:
        """Yield the orders of each group, the newest first."""
        groups = [self._going_for(wanted), *self._ended_groups(wanted).values()]
        if (
            wanted.search
            and not work_id(wanted.search)
            and sum(map(len, groups)) > len(self._words) / 4
        ):
            yield self._by_words(wanted.search, wanted._replace(search=None))
        else:
            yield from (self._of_group(group, wanted) for group in groups)

    def _by_words(self, search: str, rest: OrderFilter) -> Iterator[OrderWork]:
        """Quicker for most of the orders than to look each one's up."""
        found = map(self._works.get, self._words.find(search))
        return (
            it for it in found if type(it) is OrderWork and rest.matches(it) and not it.replaced
        )

    def _of_group(self, group: dict[int, OrderWork], wanted: OrderFilter) -> Iterator[OrderWork]:
        ids, search, words = sorted(group), wanted.search, self._words.of
        number, rest = search and work_id(search), wanted._replace(search=None)
        for end in paced(
            range(bisect_left(ids, inf if rest.before is None else rest.before), 0, -SLICE)
        ):
            some = ids[max(end - SLICE, 0) : end][::-1]
            if search is not None:
                some = [id for id in some if search in words(id) or id == number]
            yield from (
                it for it in map(group.get, some) if it and rest.matches(it) and not it.replaced
            )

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

    def entries_by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for states in paced(slices(list(self._entries.values()))):
            for state in states:
                found[state.name].append(state.id)
        return found

    def _states(self, ids: Iterable[str]) -> list[EntryState]:
        return list(filter(None, map(self._entries.get, ids)))

    def _ids(self, search: str | None) -> list[str]:
        changes, ids = self._sorted_ids
        if changes != (latest := self._entry_changes):
            self._sorted_ids = (latest, ids := sorted(self._entries))
        if search is None:
            return ids
        found: list[str] = []
        for states in paced(slices(list(self._entries.values()))):
            found += [it.id for it in states if search in f"{it.id}\t{it.name}".casefold()]
        return sorted(found)


def _fits(group: tuple[Any, ...], wanted: OrderFilter) -> bool:
    chain, statuses, state = wanted[:3]
    is_there = chain in (None, group[0]) and state in (None, group[2])
    return is_there and (statuses is None or group[1] in statuses)
