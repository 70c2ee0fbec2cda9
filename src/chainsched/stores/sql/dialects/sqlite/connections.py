"""A SQLite store's connections: one that writes, a few that read, and none across a fork."""

import sys
import threading
import time
from collections.abc import Callable
from traceback import walk_stack
from typing import TypeVar, cast

from chainsched.stores import base
from chainsched.stores.base import StoreError
from chainsched.stores.sql.dialects.sqlite.session import Busy, GuardedSession, Stale
from chainsched.stores.sql.dialects.sqlite.sharing import Call, Waiting

MAX_IDLE = 4
T = TypeVar("T")


class Connections:
    def __init__(self) -> None:
        self._lock = threading.RLock()  # guards the fields below
        self._idle: list[GuardedSession] = []
        self._writer: GuardedSession | None = None
        self._lent: dict[int, GuardedSession | None] = {}
        """By thread, so that one which an interrupt has cut short can still clear up."""
        self._forking = threading.RLock()
        """Held through a fork, and passed by whoever is about to borrow."""
        self._writing = threading.RLock()
        """Held while the writer is in use, so that threads queue here and not in the database."""
        self._waiting = Waiting()

    def use(
        self,
        action: Callable[[GuardedSession], T],
        connect: Callable[[], GuardedSession],
        write: bool,
        patience: float | None = None,
        call: Call | None = None,
    ) -> T:
        """The action is repeated while the database is locked, or if its connection was stale.

        It is left out if another thread's commit has taken its `call` along.
        """
        deadline = time.monotonic() + (base.PATIENCE if patience is None else patience)
        while True:
            try:
                if not write:
                    return self._lend(action, connect, write)
                if call is None:
                    with self._writing:
                        return self._lend(action, connect, write)
                with self._waiting.in_line(call):
                    if not call.is_committed:
                        with self._writing:
                            self._waiting.withdraw(call)
                            if not call.is_committed:
                                return self._lend(action, connect, write)
                    return cast(T, call.result)
            except (Busy, Stale):
                if time.monotonic() > deadline:
                    raise

    def _lend(
        self,
        action: Callable[[GuardedSession], T],
        connect: Callable[[], GuardedSession],
        write: bool,
    ) -> T:
        thread = threading.get_ident()
        if thread in self._lent and self._is_interrupting():
            if write and self._lent[thread] is self._writer:
                raise StoreError(
                    "a signal handler cannot write to SQLite while it interrupts a write; "
                    "have it start a thread for that"
                )
            thread = -thread  # the interrupted call keeps its connection
        try:
            with self._forking, self._lock:
                session = self._writer if write else self._idle.pop() if self._idle else None
                self._lent[thread] = session
            if session is None:
                session = self._lent[thread] = connect()
                if write:
                    self._writer, session.around_commit = session, self._waiting.taken_along
            return action(session)
        finally:
            self._give_back(thread)

    def _is_interrupting(self) -> bool:
        """Whether an earlier loan of this thread is still under way, and was not just cut short."""
        loans = (it for it, _ in walk_stack(sys._getframe(2)) if it.f_code is self._lend.__code__)
        return any(it.f_locals["self"] is self for it in loans)

    def _give_back(self, thread: int) -> None:
        session = self._lent.get(thread)
        is_good = session is not None and session.rollback()
        with self._lock:
            self._lent.pop(thread, None)
            if session is None or (is_good and session is self._writer):
                return
            if is_good and len(self._idle) < MAX_IDLE:
                self._idle.append(session)
                return
            self._writer = None if session is self._writer else self._writer
            session.close()

    def drop_stale(self) -> None:
        """A new connection would share their index of the log, whichever log it opens."""
        with self._lock:
            for session in filter(None, (self._writer, *self._idle, *self._lent.values())):
                try:
                    session.check()
                except StoreError:
                    self.close()
                    if any(self._lent.values()):
                        raise
                    return

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()
            if self._writer is not None and self._writer not in self._lent.values():
                self._writer.close()
                self._writer = None

    def before_fork(self) -> None:
        """No connection may cross a fork: SQLite would lose track of its locks."""
        self._forking.acquire()
        deadline = time.monotonic() + 2 * base.PATIENCE
        while self._lent.keys() - {threading.get_ident()} and time.monotonic() < deadline:
            time.sleep(0.0005)
        self.close()

    def after_fork(self) -> None:
        self._forking.release()
