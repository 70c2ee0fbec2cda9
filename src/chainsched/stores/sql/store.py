"""What the SQL stores have in common: settings, ids, and how a ledger is made and committed."""

import atexit
import os
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar, cast
from weakref import WeakSet

from chainsched import payloads
from chainsched._values import Duration, optional_seconds, seconds
from chainsched.model import tallies
from chainsched.model.records import OrderWork, first_id, work_id
from chainsched.stores.base import InDoubt, News, SharedLedger, StoreError, Unwritable
from chainsched.stores.borrowed import Borrowed, borrow
from chainsched.stores.sql import codec
from chainsched.stores.sql.changes import CHANGES
from chainsched.stores.sql.ledger import Memory, SqlLedger
from chainsched.stores.sql.session import Row, Session
from chainsched.stores.sql.tables import Tables
from chainsched.stores.sql.work import SELECT

KEEP = timedelta(days=30)
INSERT_ORDER = (
    CHANGES["work inserted"].sql("", "?").replace("SELECT ", "VALUES (")
    + ") ON CONFLICT DO NOTHING"
)
_BY_KEY = f"{SELECT} WHERE key = ? AND chain = ?"
_BY_NUMBER = f"{SELECT} WHERE id = ? AND chain || '' = ? AND key IS NULL"
T = TypeVar("T")
Query = Callable[[str, Any], list[Row]]


class SqlStore:
    is_shared = copy = True
    is_serial: bool
    vendor: str
    dump = staticmethod(payloads.dump)
    load = staticmethod(payloads.load)

    def __init__(self, lease: Duration, keep: Duration | None) -> None:
        self.lease = seconds(lease, "lease", positive=True)
        self.keep = optional_seconds(keep, "keep", positive=True)
        self._last_tick = 0
        self._reset()
        _stores.add(self)

    def _reset(self) -> None:
        """Also in a forked child, to which nothing that is open belongs."""
        self._tag = int.from_bytes(os.urandom(2)) >> 4
        self._counting = threading.Lock()  # guards `_last_tick`
        self._memories: dict[str, Memory] = {}
        self._tallying = threading.Lock()  # guards `_tallies`
        self._tallies: tallies.Tallies = {}

    def _reading(self, action: Callable[[Session], T], patience: float | None) -> T:
        raise NotImplementedError

    def _writing(self, action: Callable[[Session], T], member: str | None) -> T:
        raise NotImplementedError

    def _within(self, theirs: Borrowed) -> AbstractContextManager[Session]:
        raise NotImplementedError

    def _watch(
        self, tell: Callable[[News], None], member: str | None, ended: threading.Event
    ) -> None:
        raise NotImplementedError

    def snapshot(self) -> AbstractContextManager[Tables]:
        """The tables at one moment. They are not migrated, and no writer waits."""
        raise NotImplementedError

    def filling(self, version: int) -> AbstractContextManager[Tables]:
        """Empty tables of a schema version. Unless the block ends well, nothing is kept."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def new_id(self) -> int:
        """Microseconds, and twelve bits of this process's own. A clash is a conflict."""
        with self._counting:
            self._last_tick = tick = max(self._last_tick + 1, first_id(time.time()) >> 12)
        return tick << 12 | self._tag

    def read(self, action: Callable[[SharedLedger], T], patience: float | None = None) -> T:
        return self._reading(
            lambda db: action(SqlLedger(db, self.keep, self.new_id, None)), patience
        )

    def write(self, action: Callable[[SharedLedger], T], member: str | None = None) -> T:
        memory = None
        if member is not None and (memory := self._memories.get(member)) is None:
            memory = self._memories[member] = Memory(member)

        def transact(session: Session) -> tuple[T, SqlLedger]:
            ledger = SqlLedger(session, self.keep, self.new_id, memory)
            result = action(ledger)
            try:
                ledger.commit()
            except InDoubt as doubt:
                doubt.finish = partial(self._finish, ledger)
                raise
            return result, ledger

        result, ledger = self._writing(transact, member)
        self._tally(ledger)
        return result

    def _finish(self, ledger: SqlLedger) -> None:
        ledger.commit()
        self._tally(ledger)

    def _tally(self, ledger: SqlLedger) -> None:
        if ledger.recorded:  # summed here, as rows that each step changed would have members queue
            with self._tallying:
                tallies.add_runs(self._tallies, ledger.recorded)

    def write_tallies(self) -> None:
        with self._tallying:
            minutes, self._tallies = self._tallies, {}
        try:
            if rows := tallies.as_rows(minutes):
                self.write(lambda ledger: cast(SqlLedger, ledger).add_tallies(rows))
        except (InDoubt, Unwritable):  # rather too few than too many, or none ever again
            pass
        except StoreError:
            with self._tallying:
                for key, figures in minutes.items():
                    tallies.add(self._tallies, key, figures)

    def write_within(self, connection: Any, action: Callable[[SharedLedger], T]) -> T:
        with self._within(self.borrow(connection)) as session:
            result = action(ledger := SqlLedger(session, self.keep, self.new_id, None))
            ledger.commit()
            return result

    def borrow(self, connection: Any) -> Borrowed:
        return borrow(connection, self.vendor)

    def open_transaction(self) -> Any:
        return None

    def watch(self, tell: Callable[[News], None], member: str | None) -> Callable[[], None]:
        ended, name = threading.Event(), "chainsched-watcher"
        threading.Thread(
            target=self._watch, args=(tell, member, ended), name=name, daemon=True
        ).start()

        def end() -> None:
            ended.set()
            self._forget(member or "")

        return end

    def dedicated(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _forget(self, member: str) -> None:
        self._memories.pop(member, None)

    def _insert(
        self, new: Callable[..., OrderWork], insert: Callable[[OrderWork], bool], query: Query
    ) -> tuple[OrderWork, bool]:
        """`insert` says whether the order is there by this call."""
        order = new(id=self.new_id())
        number = work_id(order.key) if order.is_named else None
        if number and number >= first_id(0) and (found := query(_BY_NUMBER, (number, order.name))):
            return self._order_from(found[0], order.key), False
        while not insert(order):
            if order.is_named and (found := query(_BY_KEY, (order.key, order.name))):
                return self._order_from(found[0], order.key), False
            order = new(id=self.new_id())  # another process has made the same number
        return order, True

    def _order_from(self, row: Row, key: str) -> OrderWork:
        try:
            return cast(OrderWork, codec.work_from(row))
        except codec.UNREADABLE as error:
            raise StoreError(f'{self!r}: order "{key}" is unreadable: {error!r}') from None

    def _gone(self) -> StoreError:
        """For a store that has opened before. New tables would hide that its work is gone."""
        return StoreError(
            f"{self!r} was deleted or moved while in use; put it back, or restart this process "
            "to begin with an empty store"
        )

    def _before_fork(self) -> None:
        pass

    def _after_fork(self) -> None:
        pass


_stores: WeakSet[SqlStore] = WeakSet()
_forking = threading.local()


@atexit.register
def _close_all() -> None:
    """The last connection to close leaves a SQLite store whole in its one file."""
    for store in list(_stores):
        store.close()


def _before_fork() -> None:
    _forking.stores = sorted(_stores, key=id)  # one order, in case two threads fork at once
    for store in _forking.stores:
        store._before_fork()


def _after_fork(in_child: bool) -> None:
    while _forking.stores:
        store = _forking.stores.pop()
        store._reset() if in_child else store._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(False),
        after_in_child=lambda: _after_fork(True),
    )
