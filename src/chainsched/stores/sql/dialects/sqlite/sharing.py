"""Calls that wait for the writer are made within its transaction, and so share its flush."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

from chainsched.stores.sql.dialects.sqlite.session import Busy, SQLiteSession

MOST_DELAY = 0.01
"""Seconds after which a commit takes no further call along."""


class Call:
    def __init__(self, action: Callable[[Any], Any]) -> None:
        self.action = action
        self.result: Any = None
        self.is_committed = False
        """If it is not by the time that its own thread has the writer, that one makes it."""


class _Part(SQLiteSession):
    def commit(self) -> None:
        """That is left to the whole."""


class Waiting:
    """Only the holder of the writer makes calls, so a call's own thread never does meanwhile.

    Ctrl-C lands on the main thread, and nobody could then tell whether a commit was made. So that
    thread takes no call along, and no turn that others wait for.
    """

    def __init__(self) -> None:
        self._calls: dict[Call, bool] = {}
        self._changed = threading.Condition()  # guards `_first`, and tells of commits
        self._committing = threading.RLock()
        """Held from when calls are taken along until it is known what has become of them."""
        self._first: int | None = None
        """The one thread that may wait for the writer. The others must not, or they would wait
        there long after their calls were committed."""

    @contextmanager
    def in_line(self, call: Call) -> Iterator[None]:
        """Enter once the call is committed, or its thread may ask for the writer."""
        me, is_first = threading.get_ident(), False
        try:
            self._calls[call] = True
            if not _is_main_thread() and self._first != me:
                with self._changed:
                    self._changed.wait_for(lambda: call.is_committed or self._first is None)
                    if is_first := not call.is_committed:
                        self._first = me
            yield
        except BaseException:
            if not self.withdraw(call):  # after a Ctrl-C, too, it must not take effect later
                with self._committing:
                    pass
            raise
        finally:
            self.withdraw(call)
            if is_first:
                with self._changed:
                    self._first = None
                    self._changed.notify_all()

    def withdraw(self, call: Call) -> bool:
        return self._calls.pop(call, False)

    @contextmanager
    def taken_along(self, name: str, connection: sqlite3.Connection) -> Iterator[None]:
        """Put this around a commit."""
        if not self._calls or _is_main_thread():
            yield
            return
        with self._committing:
            made = self._make(_Part(name, connection))
            yield
            with self._changed:
                for call in made:
                    call.is_committed = True
                self._changed.notify_all()

    def _make(self, part: _Part) -> list[Call]:
        made, deadline = [], monotonic() + MOST_DELAY
        try:
            for call in list(self._calls):
                if monotonic() < deadline and self.withdraw(call) and _succeeds(call, part):
                    made.append(call)
        finally:
            part.cursor.close()
        return made


def _succeeds(call: Call, part: _Part) -> bool:
    """One that fails is made again by its own thread, which so gets the error."""
    part.query("SAVEPOINT call")
    try:
        call.result = call.action(part)
    except Exception as error:
        if not part.connection.in_transaction:  # some errors end it, as a full disk does
            raise Busy(str(error)) from error  # for which the whole begins again, without this call
        part.query("ROLLBACK TO call")
        return False
    finally:
        if part.connection.in_transaction:
            part.query("RELEASE call")
    return True


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
