"""Having a store carry out what is decided, and then what follows from it."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import inf
from typing import Any, TypeVar, cast

from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.pulse import Pulse
from chainsched.model import reviews
from chainsched.model.ledger import Ledger
from chainsched.model.transaction import Outside, Transaction
from chainsched.stores import base
from chainsched.stores.base import (
    Conflict,
    Held,
    InDoubt,
    Queries,
    SharedLedger,
    SharedStore,
    StoreError,
)
from chainsched.stores.memory.store import MemoryStore

STEP_ATTEMPTS = 3
NO_CONNECTION = "connection= needs a SQLiteStore, a PostgresStore or a MySQLStore"
T = TypeVar("T")
Decision = Callable[..., T]
"""Takes a transaction and the other arguments. It may be called more than once."""
Arguments = tuple[Any, ...]
Reviews = dict[str, None]


def shared(ledger: object) -> SharedLedger:
    return cast(SharedLedger, ledger)


class Transactions:
    """Effects happen under the catalog's lock, which is never held while a database is asked."""

    def __init__(self, catalog: Catalog, pulse: Pulse) -> None:
        self._lock, self._now, self._pulse = catalog.lock, catalog.clock.now, pulse
        self.backlog: Reviews = {}
        """The reviews that steps have left for the next."""
        store = catalog.store
        settings = {
            "__slots__": (),
            "catalog": catalog,
            "store": store,
            "is_shared": store.is_shared,
            "is_durable": catalog.is_durable,
            "is_serial": getattr(store, "is_serial", True),
            "keep": getattr(store, "keep", None),
        }
        self._kind: type[Transaction] = type("Transaction", (Transaction,), settings)

    def decide_on(self, ledger: Ledger, decide: Decision[T], args: Arguments) -> T:
        """Change the ledger, and nothing else."""
        tx = self._kind(ledger, self._now(), None, self._pulse.is_active)
        result = decide(tx, *args)
        reviews.carry_out(tx, ())
        return result

    def connect(self, outside: Outside) -> None:
        self._kind.outside = outside

    def begin(self, is_alone: bool) -> None:
        self._kind.idle_until = self._now() if is_alone else -inf

    def read(self, action: Callable[[Queries], T], patience: float | None = None) -> T:
        raise NotImplementedError

    def scan(self, action: Callable[[Queries], T]) -> T:
        """Like `read`, for a look at all entries or orders, which must not hold up the step."""
        return self.read(action)

    def write(self, decide: Decision[T], *args: Any) -> T:
        """For a call. A large job goes on in slices, and all of them are done on return."""
        left: Reviews = {}
        result = self._for_caller(decide, args, left)
        if left:
            self._go_on(left)
        return result

    def write_in_slices(self, decide: Decision[int | None], *args: Any) -> None:
        """`decide` also takes the id after which to go on, and returns the next, if any."""
        after: int | None = 0
        while after is not None:
            after = self.write(decide, *args, after)

    def write_within(self, connection: Any, decide: Decision[T], *args: Any) -> T:
        """Like `write`, as a part of the application's transaction if there is a connection.

        That may be rolled back, so there are no effects: members learn of it as of any process.
        """
        if connection is None:
            return self.write(decide, *args)
        return self._write_within(connection, decide, args)

    def _write_within(self, connection: Any, decide: Decision[T], args: Arguments) -> T:
        raise ValueError(NO_CONNECTION)

    def _leave(self, left: Reviews, tx: Transaction) -> None:
        left.update(dict.fromkeys(tx.later))
        if left is self.backlog:
            self._pulse.wanted = True

    def _go_on(self, left: Reviews) -> None:
        with suppress(StoreError):  # the call has taken effect, and a member ties up its loose ends
            while names := list(left):
                left.clear()
                self._for_caller(reviews.carry_out, (names,), left)

    def step(self, decide: Decision[T], args: Arguments = ()) -> T:
        """For the one thread that takes a step, on condition that it still is a member."""
        raise NotImplementedError

    def resume(self) -> None:
        """Before a step: learn what became of the last one, if that is in doubt."""

    def catch_up(self, timeout: float) -> None:
        """Wait until a step that may just have committed has had its effects."""
        with self._lock:
            pass

    def _for_caller(self, decide: Decision[T], args: Arguments, left: Reviews) -> T:
        raise NotImplementedError


class InMemory(Transactions):
    def __init__(self, catalog: Catalog, pulse: Pulse) -> None:
        super().__init__(catalog, pulse)
        self._ledger = cast(MemoryStore, catalog.store).ledger

    def read(self, action: Callable[[Queries], T], patience: float | None = None) -> T:
        with self._lock:
            return action(self._ledger)

    def scan(self, action: Callable[[Queries], T]) -> T:
        return action(self._ledger)

    def step(self, decide: Decision[T], args: Arguments = (), left: Reviews | None = None) -> T:
        with self._lock:
            tx = self._kind(self._ledger, self._now(), None, self._pulse.is_active)
            try:
                result = decide(tx, *args) if args else decide(tx)  # a star makes a call slow
                if tx.reviews:
                    reviews.carry_out(tx, ())
                return result
            except KeyboardInterrupt:
                self._ledger.mend()
                tx.stir()
                raise
            finally:  # nothing rolls back, so what was changed must have its effects
                for effect, details in tx.effects:
                    effect(*details)
                if tx.later:
                    self._leave(self.backlog if left is None else left, tx)

    _for_caller = step


class InDatabase(Transactions):
    def __init__(self, catalog: Catalog, pulse: Pulse) -> None:
        super().__init__(catalog, pulse)
        self._store = cast(SharedStore, catalog.store)
        self._doubt: InDoubt | None = None
        self._in_flight = threading.Lock()

    def read(self, action: Callable[[Queries], T], patience: float | None = None) -> T:
        return self._store.read(action, patience)

    def step(self, decide: Decision[T], args: Arguments = ()) -> T:
        attempts = 1
        while True:
            self._in_flight = in_flight = threading.Lock()
            try:
                with in_flight:
                    return self._commit(self.backlog, decide, args, self._pulse.member, [])
            except InDoubt as doubt:
                self._doubt = doubt
                raise
            except Conflict as conflict:
                if type(conflict) is Held or (attempts := attempts + 1) > STEP_ATTEMPTS:
                    raise

    def resume(self) -> None:
        doubt, self._doubt = self._doubt, None
        if doubt is not None:
            try:
                with suppress(Conflict):  # it had not arrived, and is decided again
                    doubt.finish()
            except InDoubt:
                self._doubt = doubt
                raise

    def catch_up(self, timeout: float) -> None:
        if (in_flight := self._in_flight).acquire(timeout=timeout):
            in_flight.release()

    def _for_caller(self, decide: Decision[T], args: Arguments, left: Reviews) -> T:
        results: list[T] = []

        def commit() -> T:
            try:
                return self._commit(left, decide, args, None, results)
            except InDoubt as doubt:
                doubt.resolve(deadline)
                return results[-1]

        return _until_agreed(commit, deadline := time.monotonic() + base.PATIENCE)

    def _write_within(self, connection: Any, decide: Decision[T], args: Arguments) -> T:
        action = partial(self.decide_on, decide=decide, args=args)
        # Twice at least: the first try may have waited long for another application's commit.
        with suppress(Conflict):
            return self._store.write_within(connection, action)
        write = partial(self._store.write_within, connection, action)
        return _until_agreed(write, time.monotonic() + base.PATIENCE)

    def _commit(
        self,
        left: Reviews,
        decide: Decision[T],
        args: Arguments,
        member: str | None,
        results: list[T],
    ) -> T:
        pulse = self._pulse
        decided: list[Transaction] = []

        def transact(ledger: SharedLedger) -> T:
            decided.append(tx := self._kind(ledger, self._now(), pulse.member, pulse.is_active))
            results.append(decide(tx, *args))
            if tx.reviews:
                reviews.carry_out(tx, ())
            return results[-1]

        try:
            self._store.write(transact, member)
        except InDoubt as doubt:
            doubt.finish = partial(self._finish, doubt.finish, decided[-1], left)
            raise
        self._follow(decided[-1], left)
        return results[-1]

    def _finish(self, commit: Callable[[], object], tx: Transaction, left: Reviews) -> None:
        commit()
        self._follow(tx, left)

    def _follow(self, tx: Transaction, left: Reviews) -> None:
        with self._lock:
            for effect, details in tx.effects:
                effect(*details)
        if tx.later:
            self._leave(left, tx)


def _until_agreed(commit: Callable[[], T], deadline: float) -> T:
    pause = 0.0
    while True:
        try:
            return commit()
        except Conflict:
            if time.monotonic() > deadline:
                raise
            time.sleep(pause * os.urandom(1)[0] / 255)
            pause = min(2 * pause + 0.001, 0.05)
