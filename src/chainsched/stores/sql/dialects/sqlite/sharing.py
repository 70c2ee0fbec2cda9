"""Calls that wait for the writer are made within its transaction, and so share its flush."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

from chainsched.stores.sql.dialects.sqlite.session import SQLiteSession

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
    """Only the holder of the writer makes calls, so a call's own thread never does meanwhile."""

    def __init__(self) -> None:
        self._calls: dict[Call, bool] = {}

    def add(self, call: Call) -> None:
        self._calls[call] = True

    def withdraw(self, call: Call) -> bool:
        return self._calls.pop(call, False)

    @contextmanager
    def taken_along(self, name: str, connection: sqlite3.Connection) -> Iterator[None]:
        """Put this around a commit."""
        # After a Ctrl-C, which lands on the main thread, nobody could tell whether it was made.
        may_take = self._calls and threading.current_thread() is not threading.main_thread()
        made = self._make(_Part(name, connection)) if may_take else []
        yield
        for call in made:
            call.is_committed = True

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
    except Exception:
        if not part.connection.in_transaction:  # some errors end it, as a full disk does
            raise
        part.query("ROLLBACK TO call")
        return False
    finally:
        if part.connection.in_transaction:
            part.query("RELEASE call")
    return True
