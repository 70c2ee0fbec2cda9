"""The records themselves, with indexes. Their user holds one lock, and nothing rolls back."""

from collections import OrderedDict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import dropwhile, islice
from operator import attrgetter
from time import time
from typing import Any

from chainsched.model.queues import (
    FIRST,
    FIRST_WINDOW,
    NEWEST,
    Claim,
    Subqueue,
    Window,
    position,
    position_of,
    rank_and_id,
    start,
    subqueue_of,
)
from chainsched.model.records import (
    AWAITING,
    BLOCKED,
    DELAYED,
    FAILED,
    FINISHED,
    READY,
    WAITING,
    WINDOW_CLOSED,
    EntryState,
    Member,
    OrderWork,
    RunFilter,
    RunRecord,
    Work,
)
from chainsched.stores.base import Claimed, Due
from chainsched.stores.memory.heap import Heap
from chainsched.stores.memory.history import MemoryHistory
from chainsched.stores.memory.holds import Holds
from chainsched.stores.memory.journal import Journal
from chainsched.stores.memory.lines import Lines
from chainsched.stores.memory.listings import Listings
from chainsched.stores.memory.stored import StoredEntries
from chainsched.stores.memory.words import Words
from chainsched.tasks.locks import NO_HOLDERS

KEPT_ABSENT = 100_000


class MemoryLedger(Listings):
    def __init__(self, keep_runs: int | None, keep_orders: int | None) -> None:
        self.marks: dict[str, Any] = {}
        self._notes = {"": self.marks}
        self._works: dict[int, Work] = {}
        self.subqueues: dict[Any, Heap[Work]] = {}
        self._blocked: dict[Any, Heap[Work]] = {}
        self._delayed: dict[Any, Heap[Work]] = {}
        self._spare: list[Heap[Work]] = []  # a queue that is idle empties at every run
        self._lines = Lines()
        """Ready work by its keys, and orders at a `Wait` by what they wait for."""
        self._windows: Mapping[Subqueue, Window] = {}
        self._holds = holds = Holds()
        self.holders, self.frees_at, self.release = holds.holders, holds.frees_at, holds.release
        self.move_releases, self.lines = holds.move_releases, self._lines.names
        self._active: dict[str, dict[int, Work]] = {}
        self._unique: dict[str, Work] = {}
        self._orders: dict[tuple[str, str], OrderWork] = {}
        self._branches: dict[int, dict[int, OrderWork]] = {}
        self._open: dict[int, set[int]] = {}
        self._finished: OrderedDict[int, OrderWork] = OrderedDict()
        self._going, self._ended, self._words = {}, {}, Words()
        self._as_ended: dict[object, tuple[Any, ...]] = {}
        """The `filed` that each group's orders share."""
        self._keep_orders = keep_orders
        self._entries: dict[str, EntryState] = {}
        self._absent: OrderedDict[str, EntryState] = OrderedDict()
        self._stored = StoredEntries()
        self._history = history = MemoryHistory(keep_runs, self._entries)
        self.record, self.runs, self.steps = history.record, history.runs, history.steps
        self.history, self.tallies, self.totals = history.history, history.tallies, history.totals
        self.tally_on_demand = history.tally_on_demand
        failures = history.failures
        self.open_failure, self.close_failures = failures.open, failures.close
        self.failures, self.failure, self.failure_counts = (
            failures.newest,
            failures.get,
            failures.counts,
        )
        self._journal = journal = Journal()
        self.file, self.unfile, self.journal = journal.file, journal.unfile, journal.read
        self.work, self.entry = self._works.get, self._entries.get

    def expect(
        self,
        works: Iterable[int] = (),
        entries: Iterable[str] = (),
        orders: Iterable[tuple[str, str]] = (),
        forks: Iterable[int] = (),
        lines: Iterable[str] = (),
    ) -> None:
        pass

    def save(self, work: Work) -> None:
        if work.filed is not None:
            self._unfile(work)
        elif work.id not in self._works:
            self._enter(work)
        status = work.status
        heaps: dict[Any, Heap[Work]]
        key: Any
        rank: Any
        if self._branches and type(work) is OrderWork and work.parent is not None:
            ids = self._open.setdefault(work.parent, set())
            (ids.discard if status in FINISHED else ids.add)(work.id)
        if status is READY:
            heaps, key = self.subqueues, subqueue_of(work)
            rank = position_of(work) if work.priority or work.urgent else work.id
            if work.keys is not None:
                self._lines.add(f"{key}{work.keys}", rank, work)
        elif status is BLOCKED:
            heaps, key, rank = self._blocked, work.waits_for, work.id
        elif status is DELAYED or status is AWAITING:
            heaps, key, rank = self._delayed, None, (work.ready_at, work.id)
            if status is AWAITING and work.waits_for is not None:
                self._lines.add(work.waits_for, work.id, work)
        else:
            if status in FINISHED and isinstance(work, OrderWork):
                self._retire(work)
            return
        heap = heaps.get(key)
        if heap is None:
            heap = heaps[key] = self._spare.pop() if self._spare else Heap()
        heap.add(rank, work)
        work.filed = (heaps, key, rank)

    def delete(self, work: Work) -> None:
        if work.filed is not None:
            self._unfile(work)
        del self._works[work.id]
        if work.entry is not None:
            self._deactivate(work.entry, work.id)
        if type(work) is OrderWork:
            self._forget_order(work)
        elif work.unique is not None:
            self.let_go_of_key(work)

    def move(self, work: Work, entry: str) -> None:
        self._deactivate(work.entry or "", work.id)
        work.entry = entry
        self._active.setdefault(entry, {})[work.id] = work
        self.save(work)

    def mend(self) -> None:
        """File again what an interrupt, such as Ctrl-C, has left half saved."""
        for heaps in (self.subqueues, self._blocked, self._delayed):
            for key, heap in list(heaps.items()):
                heap.ranks = sorted(heap.items)
                if not heap.items:
                    del heaps[key]
        for work in list(self._works.values()):
            if work.filed is None and work.status in WAITING:
                self._enter(work)
                self.save(work)

    def _enter(self, work: Work) -> None:
        self._works[work.id] = work
        if work.entry is not None:
            self._active.setdefault(work.entry, {})[work.id] = work
        if type(work) is OrderWork:
            if work.parent is None:
                self._orders[work.name, work.key] = self._going[work.id] = work
                if work.title or work.key != str(work.id):
                    self._words.add(work.id, work.words or "")
            else:
                self._branches.setdefault(work.parent, {})[work.id] = work
        elif work.unique is not None:
            self._unique[work.unique] = work

    def _unfile(self, work: Work) -> None:
        heaps, key, rank = work.filed
        work.filed = None
        if work.id in self._lines.filed:
            self._lines.remove(work.id)
        if heaps is self._finished:
            self._going[work.id] = heaps.pop(work.id)
            self._ended[key].pop(work.id, None)
            return
        heaps[key].remove(rank)
        if not heaps[key].items:
            del heaps[key]

    def _deactivate(self, entry: str, id: int) -> None:
        works = self._active.get(entry)
        if works and works.pop(id, None) and not works:
            del self._active[entry]

    def _retire(self, order: OrderWork) -> None:
        if order.entry is not None:
            self._deactivate(order.entry, order.id)
        if order.parent is None:
            self._finished[order.id] = order
            self._going.pop(order.id, None)
            if (key := (order.name, order.status, order.state)) not in self._ended:
                self._ended[key], self._as_ended[key] = {}, (self._finished, key, None)
            if not order.replaced:
                self._ended[key][order.id] = order
            order.filed = self._as_ended[key]
            if self._keep_orders is not None and len(self._finished) > self._keep_orders:
                self.delete(next(iter(self._finished.values())))

    def _forget_order(self, order: OrderWork) -> None:
        if self._orders.get((order.name, order.key)) is order:
            del self._orders[order.name, order.key]
        self._history.forget_steps(order.id)
        self._going.pop(order.id, None)
        self._words.remove(order.id)
        if order.status is FAILED:
            self.close_failures([order.id])
        if order.branches:
            self.drop_branches(order.id)
        if order.shelved:
            self.drop_branches(-order.id)

    def heads(self) -> dict[Subqueue, int]:
        heads = {}
        for subqueue, heap in self.subqueues.items():
            first = heap.ranks[0]
            heads[subqueue] = first if first in heap.items else heap.first()
        return heads

    def claim(
        self, claims: Sequence[Claim], free: dict[object, int], owner: str | None, now: float
    ) -> Claimed:
        claimed: Claimed = []
        holders = self._holds.counts
        if self._holds.releases:
            self._holds.expire(now)
        for claim in claims:
            count, needs = free[claim.lane], claim.needs
            if claim.count < count:
                count = claim.count
            for need in needs:
                if (room := need.room(holders.get(need.resource, NO_HOLDERS))) < count:
                    count = room
            if count > 0 and (works := self._take(claim, count)):
                for work in works:
                    work.filed = None
                    start(work, owner, now, needs, claim.on_interrupt)
                for resource, _, exclusive, _, _ in needs:
                    holders[resource] = (
                        holders.get(resource, NO_HOLDERS)[0] + len(works),
                        exclusive,
                    )
                free[claim.lane] -= len(works)
                claimed.append((claim, works))
        return claimed

    def _take(self, claim: Claim, count: int) -> list[Work]:
        ready = self.subqueues
        if claim.first != FIRST:
            heaps = filter(None, map(ready.get, claim.subqueues))
            taken = [work for heap in heaps if (work := heap.items.get(claim.first))]
            for work in taken:
                self._unfile(work)
            return taken
        if claim.keys is not None:
            return self._take_keyed(f"{claim.subqueues[0]}{claim.keys}", count, claim)
        if len(claim.subqueues) == 1:
            return self._pop(claim.subqueues[0], count, claim.before, claim.newest)
        taken, keys = [], [key for key in claim.subqueues if key in ready]
        while keys and len(taken) < count:  # from the first, as far as the head of the second
            keys.sort(key=lambda key: ready[key].first())
            before = min(claim.before, ready[keys[1]].first()) if keys[1:] else claim.before
            taken += (some := self._pop(keys[0], count - len(taken), before, claim.newest))
            if not some or keys[0] not in ready:
                del keys[0]
        return taken

    def _take_keyed(self, line: str, count: int, claim: Claim) -> list[Work]:
        taken: list[Work] = []
        while (heap := self._lines.heaps.get(line)) and len(taken) < count:
            if heap.first() >= claim.before or (work := heap.items[heap.first()]).id > claim.newest:
                break
            self._unfile(work)
            taken.append(work)
        return taken

    def keys(self, subqueue: Subqueue) -> list[tuple[str, int]]:
        (after, size), prefix = self._windows.get(subqueue, FIRST_WINDOW), str(subqueue)
        names = self.lines(prefix, prefix + after, size)
        names += [it for it in self.lines(prefix, "", size - len(names)) if it <= prefix + after]
        return [(name.removeprefix(prefix), self._lines.heaps[name].first()) for name in names]

    def set_windows(self, windows: Mapping[Subqueue, Window]) -> None:
        self._windows = windows

    def _pop(self, key: Subqueue, count: int, before: int, newest: int) -> list[Work]:
        if (heap := self.subqueues.get(key)) is None:
            return []
        if newest != NEWEST:
            before = min(before, position(rank_and_id(heap.first())[0], newest) + 1)
        taken = heap.pop(count, before)
        if not heap.items:
            heap.ranks.clear()
            self._spare = [self.subqueues.pop(key)]
        return taken

    def due(self, names: Collection[str], now: float, limit: int) -> Due:
        works: list[int] = []
        while (heap := self._delayed.get(None)) and len(works) < limit and heap.first()[0] <= now:
            work = heap.items[heap.first()]
            self._unfile(work)
            works.append(work.id)
        entries, wakes = self._stored.due(names, now, limit)
        return Due(works, entries, min([*wakes, heap.first()[0]] if heap else wakes, default=None))

    def waiting_for(self, what: str, limit: int, after: int = 0) -> list[Work]:
        heap = self._delayed.get(None) if what == WINDOW_CLOSED else self._blocked.get(what)
        heap = heap or self._lines.heaps.get(what)
        works = heap.items.values() if heap else ()
        found = (
            it for it in works if it.id > after and (it.waits_for == what or it.waits_for_window)
        )
        return sorted(found, key=attrgetter("id"))[:limit]

    def delayed(self, after: int, limit: int) -> list[Work]:
        works = (
            it for it in self._works.values() if it.status in (DELAYED, AWAITING) and it.id > after
        )
        return sorted(works, key=attrgetter("id"))[:limit]

    def awaiting(self, queue: str, after: int, limit: int) -> list[Work]:
        works = (it for it in self._works.values() if it.status is AWAITING and it.queue == queue)
        return sorted((it for it in works if it.id > after), key=attrgetter("id"))

    def active(self, entry: str) -> int:
        return len(self._active[entry]) if entry in self._active else 0

    def unfinished(self, entry: str, limit: int | None = None) -> list[Work]:
        return list(islice(self._active.get(entry, {}).values(), limit))

    def with_key(self, key: str) -> Work | None:
        return self._unique.get(key)

    def let_go_of_key(self, work: Work) -> None:
        if self._unique.get(work.unique or "") is work:
            del self._unique[work.unique or ""]

    def order(self, chain: str, key: str) -> OrderWork | None:
        order = self._orders.get((chain, key))
        return None if order is None or order.replaced else order

    def branches(self, parent: int, after: int = 0, limit: int | None = None) -> list[OrderWork]:
        branches = self._branches.get(parent, {})
        return [branches[id] for id in islice(dropwhile(after.__ge__, branches), limit)]

    def open_branches(self, parent: int) -> int:
        return len(self._open.get(parent, ()))

    def has_open_branch(self, parent: int) -> bool:
        return bool(self._open.get(parent))

    def first_branch(self, parent: int, status: str) -> OrderWork | None:
        branches = self._branches.get(parent, {}).values()
        return next((branch for branch in branches if branch.status == status), None)

    def branch_payloads(self, parent: int, most: int) -> list[Any] | None:
        payloads = [branch.payload for branch in self.branches(parent)]
        return payloads if sum(len(it) for it in payloads if type(it) is str) <= most else None

    def drop_branches(self, parent: int) -> None:
        self._open.pop(parent, None)
        for branch in self._branches.pop(parent, {}).values():
            self.delete(branch)

    def shelve_branches(self, parent: int) -> bool:
        self._open.pop(parent, None)
        self._branches[-parent] = self._branches.pop(parent, {})
        return True

    def save_entry(self, state: EntryState, *, revised: bool = False) -> None:
        if self._entries.get(state.id) is not state:
            self._entries[state.id] = state
            self._entry_changes += 1
        if state.spec is not None or self._stored.filed:
            self._stored.put(state.id, state.name, state.wake if state.spec else None)

    def delete_entry(self, id: str) -> bool:
        self._history.forget_entry(id)
        self._stored.put(id, "", None)
        existed = self._entries.pop(id, None) is not None
        self._entry_changes += 1
        return existed

    def set_absent(self, state: EntryState, now: float) -> None:
        self._absent[state.id] = state
        if len(self._absent) > KEPT_ABSENT:
            self._absent.popitem(last=False)

    def take_absent(self, id: str) -> EntryState | None:
        return self._absent.pop(id, None)

    def rename_history(self, old: EntryState, id: str, name: str) -> None:
        self._history.rename(old.id, id)
        self._journal.rename(old.id, id)

    def last_runs(self, entries: Sequence[str], limit: int) -> list[list[RunRecord]]:
        return [self.runs(RunFilter(entry), limit) for entry in entries]

    def forgotten_before(self) -> float:
        return max(self._history.forgotten_before(), self._journal.forgotten_before)

    def notes(self, scope: str) -> dict[str, Any]:
        return dict(self._notes.get(scope, ()))

    def noted(self, scope: str, key: str) -> Any:
        return self._notes.get(scope, {}).get(key)

    def note(self, scope: str, key: str, value: Any) -> None:
        if value is not None:
            self._notes.setdefault(scope, {})[key] = value
        elif notes := self._notes.get(scope):
            notes.pop(key, None)
            if scope and not notes:
                del self._notes[scope]

    def stored_names(self) -> Collection[str]:
        return list(self._stored.by_name)

    # No other process shares it.

    def members(self) -> list[Member]:
        return []

    def time(self) -> float:
        return time()
