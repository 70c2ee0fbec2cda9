"""The default store: nothing outlives the process."""

import os
import time
from collections import Counter, OrderedDict
from collections.abc import Collection, Iterable
from heapq import heapify, heappop, heapreplace
from itertools import count, islice
from operator import attrgetter
from typing import Any

from chainsched import payloads
from chainsched._values import whole_number
from chainsched.stores.lines import Line
from chainsched.stores.memory_history import MemoryHistory
from chainsched.stores.records import (
    BLOCKED,
    DELAYED,
    FINISHED,
    READY,
    RUNNING,
    WINDOW_CLOSED,
    EntryState,
    OrderWork,
    Work,
    first_id,
)
from chainsched.tasks.locks import Need

KEPT_ABSENT = 100_000


class MemoryStore:
    """Keeps the newest `keep_runs` runs and `keep_orders` finished orders; None keeps all.

    With `copy=False`, payloads and parameters are passed by reference and may be any object.
    """

    is_shared = False

    def __init__(
        self, *, copy: bool = True, keep_runs: int | None = 20_000, keep_orders: int | None = 20_000
    ) -> None:
        for name, limit in (("keep_runs", keep_runs), ("keep_orders", keep_orders)):
            if limit is not None:
                whole_number(limit, name)
        self.copy = copy
        self._keep = (keep_runs, keep_orders)
        # Ids end up in idempotency keys and beside users' own, so they never start again at 1.
        self.count_from(first_id(time.time()) | int.from_bytes(os.urandom(2)) >> 4)
        self.dump = payloads.dump if copy else _itself
        self.load = payloads.load if copy else _itself
        self._ledger = MemoryLedger(keep_runs, keep_orders)

    def count_from(self, first: int) -> None:
        self.new_id = count(first, 1 << 12).__next__

    def begin(self, write: bool = True) -> "MemoryLedger":
        return self._ledger

    def emptied(self) -> "MemoryStore":
        """Return a new store with the same settings."""
        return MemoryStore(copy=self.copy, keep_runs=self._keep[0], keep_orders=self._keep[1])

    def __repr__(self) -> str:
        return "MemoryStore()"


def _itself(value: Any, what: str = "") -> Any:
    return value


class MemoryLedger:
    """The records themselves, with indexes. The engine's lock is its transaction."""

    def __init__(self, keep_runs: int | None, keep_orders: int | None) -> None:
        self.marks: dict[str, Any] = {}
        self._notes = {"": self.marks}
        self._works: dict[int, Work] = {}
        self._ready: dict[Any, Line[Work]] = {}
        self._blocked: dict[Any, Line[Work]] = {}
        self._delayed: dict[Any, Line[Work]] = {}
        self._spare_lines: list[Line[Work]] = []  # a queue that is idle empties at every run
        self._holders: dict[str, tuple[int, bool]] = {}
        self._active: dict[str, dict[int, Work]] = {}
        self._orders: dict[tuple[str, str], OrderWork] = {}
        self._branches: dict[int, dict[int, OrderWork]] = {}
        self._finished: OrderedDict[int, OrderWork] = OrderedDict()
        self._keep_orders = keep_orders
        self._entries: dict[str, EntryState] = {}
        self._absent: OrderedDict[str, EntryState] = OrderedDict()
        self._entry_changes = 0
        self._sorted_ids: tuple[int, list[str]] = (0, [])
        self._history = history = MemoryHistory(keep_runs, self._entries)
        self.record, self.runs, self.steps = history.record, history.runs, history.steps
        self.work, self.entry = self._works.get, self._entries.get

    def commit(self) -> None:
        pass

    def close(self) -> None:
        pass

    def expect(
        self,
        works: Iterable[int] = (),
        entries: Iterable[str] = (),
        orders: Iterable[tuple[str, str]] = (),
    ) -> None:
        pass

    def save(self, work: Work) -> None:
        if work.filed is not None:
            self._unfile(work)
        status = work.status
        if status == RUNNING:
            return
        if work.id not in self._works:
            self._enter(work)
        lines: dict[Any, Line[Work]]
        key: str | None
        rank: Any = work.id - (work.priority << 64) if work.priority else work.id
        if status == READY:
            lines, key = self._ready, work.queue
        elif status == BLOCKED:
            lines, key = self._blocked, work.waits_for
        elif status == DELAYED:
            lines, key, rank = self._delayed, None, (work.ready_at, work.id)
        else:
            if status in FINISHED and isinstance(work, OrderWork):
                self._retire(work)
            return
        line = lines.get(key)
        if line is None:
            line = lines[key] = self._spare_lines.pop() if self._spare_lines else Line()
        line.add(rank, work)
        work.filed = (lines, key, rank)

    put_back = save

    def delete(self, work: Work) -> None:
        if work.filed is not None:
            self._unfile(work)
        del self._works[work.id]
        if work.entry is not None:
            self._deactivate(work.entry, work.id)
        if type(work) is OrderWork:
            self._forget_order(work)

    def move(self, work: Work, entry: str) -> None:
        self._deactivate(work.entry or "", work.id)
        work.entry = entry
        self._active.setdefault(entry, {})[work.id] = work
        self.save(work)

    def _enter(self, work: Work) -> None:
        self._works[work.id] = work
        if work.entry is not None:
            self._active.setdefault(work.entry, {})[work.id] = work
        if type(work) is OrderWork:
            if work.parent is None:
                self._orders[work.name, work.key] = work
            else:
                self._branches.setdefault(work.parent, {})[work.id] = work

    def _unfile(self, work: Work) -> None:
        lines, key, rank = work.filed
        work.filed = None
        if lines is self._finished:
            del lines[rank]
            return
        lines[key].remove(rank)
        if not lines[key].items:
            del lines[key]

    def _deactivate(self, entry: str, id: int) -> None:
        works = self._active.get(entry)
        if works and works.pop(id, None) and not works:
            del self._active[entry]

    def _retire(self, order: OrderWork) -> None:
        if order.entry is not None:
            self._deactivate(order.entry, order.id)
        if order.parent is None:
            self._finished[order.id] = order
            order.filed = (self._finished, None, order.id)
            if self._keep_orders is not None and len(self._finished) > self._keep_orders:
                self.delete(next(iter(self._finished.values())))

    def _forget_order(self, order: OrderWork) -> None:
        if self._orders.get((order.name, order.key)) is order:
            del self._orders[order.name, order.key]
        self._history.forget_steps(order.id)
        if order.parent in self._branches:
            del self._branches[order.parent][order.id]
            if not self._branches[order.parent]:
                del self._branches[order.parent]
        for branch in self._branches.pop(order.id, {}).values():
            self.delete(branch)

    def take(self, queues: Collection[str], limit: int) -> list[Work]:
        ready = self._ready
        taken: list[Work] = []
        if len(ready) == 1:
            [(queue, line)] = ready.items()
            if queue in queues:
                taken = line.pop(limit)
                if not line.items:
                    line.heap.clear()
                    self._spare_lines = [ready.pop(queue)]
            for work in taken:
                work.filed = None
            return taken
        heads = [(line.first(), queue, line) for queue, line in ready.items() if queue in queues]
        heapify(heads)
        while heads and len(taken) < limit:
            _, queue, line = heads[0]
            [work] = line.pop(1)
            work.filed = None
            taken.append(work)
            if not line.items:
                del ready[queue]
                heappop(heads)
            elif len(heads) > 1:
                heapreplace(heads, (line.first(), queue, line))
        return taken

    def waking(self, now: float, limit: int) -> list[Work]:
        woken: list[Work] = []
        while len(woken) < limit and (line := self._delayed.get(None)):
            rank = line.first()
            if rank[0] > now:
                break
            woken.append(line.items[rank])
            self._unfile(woken[-1])
        return woken

    def next_wake(self, names: Collection[str]) -> float | None:
        return self._delayed[None].first()[0] if self._delayed else None

    def active(self, entry: str) -> int:
        return len(self._active[entry]) if entry in self._active else 0

    def unfinished(
        self, *, entry: str | None = None, status: str | None = None, limit: int | None = None
    ) -> list[Work]:
        works = self._works if entry is None else self._active.get(entry, {})
        found = (
            work
            for work in works.values()
            if (work.status == status if status else work.status not in FINISHED)
        )
        return list(islice(found, limit))

    def ready_queues(self) -> Collection[str]:
        return self._ready

    def first_waiting(self, resource: str) -> Work | None:
        line = self._blocked.get(resource)
        return None if line is None else line.items[line.first()]

    def all_waiting(self, resource: str) -> list[Work]:
        if resource == WINDOW_CLOSED:
            return [work for work in self.unfinished(status=DELAYED) if work.waits_for_window]
        line = self._blocked.get(resource)
        return [] if line is None else list(line.items.values())

    def holders(self, resource: str) -> tuple[int, bool]:
        return self._holders.get(resource, (0, False))

    def hold(self, work: Work, need: Need) -> None:
        self._holders[need.resource] = (self.holders(need.resource)[0] + 1, need.exclusive)

    def release(self, work: Work, need: Need) -> None:
        if left := self._holders.pop(need.resource)[0] - 1:
            self._holders[need.resource] = (left, False)

    def order(self, chain: str, key: str) -> OrderWork | None:
        order = self._orders.get((chain, key))
        return None if order is None or order.replaced else order

    def branches(self, parent: int) -> list[OrderWork]:
        return list(self._branches.get(parent, {}).values())

    def orders(
        self,
        chain: str | None,
        statuses: Collection[str] | None,
        state: str | None,
        limit: int | None,
        offset: int,
    ) -> list[OrderWork]:
        return list(
            islice(self._outer_orders(chain, statuses, state), offset, limit and offset + limit)
        )

    def order_counts(
        self, chain: str | None, statuses: Collection[str] | None
    ) -> dict[tuple[str | None, str], int]:
        return Counter(
            map(attrgetter("state", "status"), self._outer_orders(chain, statuses, None))
        )

    def _outer_orders(
        self, chain: str | None, statuses: Collection[str] | None, state: str | None
    ) -> Iterable[OrderWork]:
        return (
            work
            for work in reversed(self._works.values())
            if (statuses is None or work.status in statuses)
            and type(work) is OrderWork
            and (chain is None or work.name == chain)
            and (state is None or work.state == state)
            and work.parent is None
            and not work.replaced
        )

    def save_entry(self, state: EntryState) -> None:
        if self._entries.get(state.id) is not state:
            self._entries[state.id] = state
            self._entry_changes += 1

    def delete_entry(self, id: str) -> bool:
        self._history.forget_entry(id)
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

    # These take long for many entries, so they work on a copy and need no lock.

    def entries(self, search: str | None, limit: int | None, offset: int) -> list[EntryState]:
        changes, ids = self._sorted_ids
        if changes != (latest := self._entry_changes):
            self._sorted_ids = (latest, ids := sorted(self._entries))
        ids = [id for id in ids if search in id] if search else ids
        page = ids[offset : None if limit is None else offset + limit]
        return list(filter(None, map(self._entries.get, page)))

    def soonest(self, search: str | None, limit: int | None, offset: int) -> list[EntryState]:
        timed = [state for state in self._matching(search) if state.next_due is not None]
        return sorted(timed, key=lambda state: state.next_due or 0)[offset:][:limit]

    def entry_count(self, search: str | None) -> int:
        return len(self._matching(search) if search else self._entries)

    def _matching(self, search: str | None) -> list[EntryState]:
        states = list(self._entries.values())
        return [state for state in states if search in state.id] if search else states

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
