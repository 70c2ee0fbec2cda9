"""Calls with `connection=` in a simulation: each is tried on a draft, and made once committed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from itertools import chain, count
from typing import Any, NamedTuple, TypeVar, cast

from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.pulse import Pulse
from chainsched.engine.transactions import Decision, InMemory
from chainsched.model.records import AWAITING, DELAYED, READY, EntryState, OrderWork, Work
from chainsched.stores.base import Queries, SharedStore
from chainsched.stores.memory.ledger import MemoryLedger
from chainsched.stores.memory.store import MemoryStore
from chainsched.testing.commits import Markers, Verdict

T = TypeVar("T")


class Call(NamedTuple):
    decide: Decision[Any]
    args: tuple[Any, ...]
    ids: list[int]
    """Those that it has made, and will make again."""
    verdict: Verdict
    draft: "Draft"


class Rehearsing(InMemory):
    def __init__(self, catalog: Catalog, pulse: Pulse) -> None:
        super().__init__(catalog, pulse)
        self._store, self._own = cast(MemoryStore, catalog.store), catalog.own_store
        self._markers = Markers(cast(SharedStore, self._own))
        self._kind.keep = getattr(self._own, "keep", None)
        self._numbers = count(1)
        self.pending: dict[int, Call] = {}

    def read(self, action: Callable[[Queries], T], patience: float | None = None) -> T:
        self.take_in_commits()
        return super().read(action)

    def scan(self, action: Callable[[Queries], T]) -> T:
        return self.read(action)

    def write(self, decide: Decision[T], *args: Any) -> T:
        self.take_in_commits()
        return super().write(decide, *args)

    def take_in_commits(self) -> None:
        with self._lock:
            for number, call in list(self.pending.items()):
                if (is_committed := call.verdict()) is not None:
                    self.pending.pop(number).draft.let_go()
                    super().write(lambda tx: tx.then(tx.outside.look_by, tx.now))
                if is_committed:
                    # What it removes, or signals to, may have gone meanwhile.
                    with self._making(call.ids), suppress(KeyError, ValueError):
                        super().write(call.decide, *call.args)
            for call in self.pending.values():
                call.draft.hold()

    def close(self) -> None:
        self._markers.close()

    def _write_within(self, connection: Any, decide: Decision[T], args: tuple[Any, ...]) -> T:
        if not self._own.is_shared:
            return super()._write_within(connection, decide, args)
        self.take_in_commits()
        number = next(self._numbers)
        verdict, seen = self._markers.mark(connection, number)
        with self._lock:
            call = Call(decide, args, [], verdict, draft := Draft(self._ledger))
            for earlier in [it for its, it in self.pending.items() if its in seen]:
                with self._making(earlier.ids):
                    self.decide_on(draft, earlier.decide, earlier.args)
            with self._making(call.ids):
                result = self.decide_on(draft, decide, args)
            self.pending[number] = call
            draft.hold()
            return result

    @contextmanager
    def _making(self, ids: list[int]) -> Iterator[None]:
        """Have the store hand out these ids first, and add any further ones to them."""

        def another() -> int:
            ids.append(fresh())
            return ids[-1]

        fresh = self._store.new_id
        self._store.new_id = chain(list(ids), iter(another, None)).__next__
        try:
            yield
        finally:
            self._store.new_id = fresh


class Draft(MemoryLedger):
    """Has copies of the few records that a call asks for by name: enough for its answer."""

    def __init__(self, real: MemoryLedger) -> None:
        super().__init__(None, None)
        self._real = real
        self._asked: set[object] = set()
        self._changed_entries: set[str] = set()
        self._changed_works: set[int] = set()
        self.entry = self._entry  # type: ignore[assignment]
        self.release = lambda *_: None
        own = self.journal
        self.journal = lambda *question: own(*question) or real.journal(*question)

    def hold(self) -> None:
        """What an open transaction has changed neither fires nor begins, as in a database."""
        real = self._real
        for id in self._changed_entries:
            real._stored.put(id, "", None)
        for work in self._waiting():
            if work.filed is not None:
                real._unfile(work)

    def let_go(self) -> None:
        for state in filter(None, map(self._real.entry, self._changed_entries)):
            self._real.save_entry(state)
        for work in self._waiting():
            self._real.save(work)

    def _waiting(self) -> list[Work]:
        works = map(self._real.work, self._changed_works)
        return [it for it in works if it is not None and it.status in (READY, DELAYED, AWAITING)]

    def save(self, work: Work) -> None:
        self._changed_works.add(work.id)
        super().save(work)

    def delete(self, work: Work) -> None:
        self._changed_works.add(work.id)
        super().delete(work)

    def save_entry(self, state: EntryState, *, revised: bool = False) -> None:
        self._changed_entries.add(state.id)
        super().save_entry(state)

    def _is_first(self, *question: object) -> bool:
        is_first = question not in self._asked
        self._asked.add(question)
        return is_first

    def _entry(self, id: str) -> EntryState | None:
        if self._is_first("entry", id) and (state := self._real.entry(id)):
            super().save_entry(copy(state))
        return self._entries.get(id)

    def delete_entry(self, id: str) -> bool:
        self._entry(id)
        self._changed_entries.add(id)
        return super().delete_entry(id)

    def order(self, chain: str, key: str) -> OrderWork | None:
        if self._is_first("order", chain, key):
            self._copy(self._real.order(chain, key))
        return super().order(chain, key)

    def with_key(self, key: str) -> Work | None:
        if self._is_first("key", key):
            self._copy(self._real.with_key(key))
        return super().with_key(key)

    def _copy(self, work: Work | None) -> None:
        if work is not None:
            (twin := copy(work)).filed = None
            super().save(twin)
