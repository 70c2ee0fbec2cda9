"""An SQL store's connections, ids and watcher thread."""

import atexit
import os
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar
from weakref import WeakSet

from chainsched import payloads
from chainsched._values import Duration, optional_seconds, seconds
from chainsched.stores.base import StoreError
from chainsched.stores.records import OrderWork, first_id
from chainsched.stores.sql import rows
from chainsched.stores.sql.ledger import SqlLedger
from chainsched.stores.sql.session import Session
from chainsched.stores.sql.work import SELECT, Decoded

BUSY_TIMEOUT = 5.0
"""Seconds that a call waits for another process's transaction before it raises."""
KEEP = timedelta(days=30)
MAX_IDLE = 4
_INSERT_ORDER = (
    f"INSERT INTO chainsched_work ({rows.WORK_COLUMNS}) "
    f"VALUES ({', '.join('?' for _ in rows.WORK_COLUMNS.split())}) "
    "ON CONFLICT (chain, key) WHERE chain IS NOT NULL DO NOTHING"
)
T = TypeVar("T")


class SqlStore:
    is_shared = True
    dump = staticmethod(payloads.dump)
    load = staticmethod(payloads.load)

    def __init__(self, lease: Duration, keep: Duration | None) -> None:
        self.lease = seconds(lease, "lease", positive=True)
        self.keep = optional_seconds(keep, "keep", positive=True)
        self.pruned_to = 0
        self._last_tick = 0
        self._has_opened = False
        self._reset()
        _stores.add(self)

    def _reset(self) -> None:
        self.decoded: Decoded = {}
        """For the writer alone: records that it need not decode again."""
        self._tag = int.from_bytes(os.urandom(2)) >> 4
        self._lock = threading.RLock()  # guards the fields below, and `_last_tick`
        self._idle: list[Session] = []
        self._lent: set[Session] = set()
        self._writer: Session | None = None
        self._writing = threading.Lock()
        """Held while the writer is in use, so that threads queue here and not in the database."""

    def _connect(self, may_create: bool) -> Session:
        """Open a connection to a store whose schema is up to date."""
        raise NotImplementedError

    def _gone(self) -> StoreError:
        """For a store that has opened before. New tables would hide that its work is gone."""
        return StoreError(
            f"{self!r} was deleted or moved while in use; put it back, or restart this process "
            "to begin with an empty store"
        )

    def _watch(self, changed: Callable[[], None], ended: threading.Event) -> None:
        raise NotImplementedError

    def insert_order(self, order: OrderWork, connection: Any) -> OrderWork:
        raise NotImplementedError

    def problems(self) -> list[str]:
        return []

    def new_id(self) -> int:
        """Microseconds, and twelve bits of this process's own. A clash fails its transaction."""
        with self._lock:
            self._last_tick = tick = max(self._last_tick + 1, first_id(time.time()) >> 12)
        return tick << 12 | self._tag

    def begin(self, write: bool = True) -> SqlLedger:
        def begin(session: Session) -> SqlLedger:
            return SqlLedger(self, session, write, session.begin(write), self._give_back)

        return self._borrow_for(begin, write)[1]

    def _run(self, action: Callable[[Session], T], write: bool) -> T:
        session, result = self._borrow_for(action, write)
        self._give_back(session)
        return result

    def _borrow_for(self, action: Callable[[Session], T], write: bool) -> tuple[Session, T]:
        """The action may be repeated. Unless it raises, its session is still to be given back."""
        while True:
            session, is_new = self._borrow(write)
            try:
                return session, action(session)
            except BaseException as error:
                # A connection that broke while it was idle says nothing about the database.
                if self._give_back(session) or is_new or not isinstance(error, StoreError):
                    raise

    def _borrow(self, write: bool) -> tuple[Session, bool]:
        if write and not self._writing.acquire(timeout=3 * BUSY_TIMEOUT):
            raise StoreError(f"{self!r} is busy: another thread's write has not ended")
        try:
            with self._lock:
                session = self._writer if write else self._idle.pop() if self._idle else None
                if session is not None:
                    self._lent.add(session)
                    return session, False
            session = self._connect(may_create=not self._has_opened)
            with self._lock:
                self._has_opened = True
                self._lent.add(session)
                if write:
                    self._writer = session
            return session, True
        except BaseException:
            if write:
                self._writing.release()
            raise

    def _give_back(self, session: Session) -> bool:
        """Return whether the connection is still good."""
        is_good = session.rollback()
        with self._lock:
            self._lent.discard(session)
            is_writer = session is self._writer
            if is_good and not is_writer and len(self._idle) < MAX_IDLE:
                self._idle.append(session)
            elif not (is_good and is_writer):
                self._writer = None if is_writer else self._writer
                session.close()
        if is_writer:
            self._writing.release()
        return is_good

    def _insert(self, session: Session, order: OrderWork) -> OrderWork:
        row = rows.work_row(order)
        find = f"{SELECT} WHERE chain = ? AND key = ?"
        while not self._inserted(session, _INSERT_ORDER, row):
            if found := session.query(find, (order.name, order.key)):  # unless just pruned
                try:
                    existing = rows.work_from(found[0])
                except rows.UNREADABLE as error:
                    raise StoreError(
                        f'{self!r}: order "{order.key}" is unreadable: {error!r}'
                    ) from None
                assert isinstance(existing, OrderWork)
                return existing
        return order

    def _inserted(self, session: Session, sql: str, row: tuple[Any, ...]) -> bool:
        """Run the insert, and say whether it added its row."""
        raise NotImplementedError

    def watch(self, changed: Callable[[], None]) -> Callable[[], None]:
        ended = threading.Event()
        name = "chainsched-watcher"
        threading.Thread(target=self._watch, args=(changed, ended), name=name, daemon=True).start()
        return ended.set

    def close(self) -> None:
        """Close the connections that are not in use. The next use opens one again."""
        with self._lock:
            while self._idle:
                self._idle.pop().close()
            if self._writer is not None and self._writer not in self._lent:
                self._writer.close()
                self._writer = None

    def __del__(self) -> None:
        if hasattr(self, "_lock"):
            self.close()

    def _before_fork(self) -> None:
        """No connection may cross a fork: SQLite would lose track of its locks."""
        self._lock.acquire()
        deadline = time.monotonic() + 2 * BUSY_TIMEOUT
        while self._lent and time.monotonic() < deadline:
            self._lock.release()  # a transaction under way may need an id
            time.sleep(0.001)
            self._lock.acquire()
        self.close()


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
        store._reset() if in_child else store._lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(False),
        after_in_child=lambda: _after_fork(True),
    )
