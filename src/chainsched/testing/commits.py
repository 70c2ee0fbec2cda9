"""Learning whether the application has committed a call, which a simulation keeps in memory."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from chainsched.stores.base import SharedStore, StoreError
from chainsched.stores.borrowed import (
    Awaited,
    Borrowed,
    DjangoConnection,
    borrow,
    is_in_transaction,
    kind_of,
)

Verdict = Callable[[], bool | None]
"""True once the call is committed, False once it is rolled back, and None until then."""


class Markers:
    """Each call leaves a row in a table of its own, which shares the fate of the transaction."""

    def __init__(self, store: SharedStore) -> None:
        self._store = store
        self._table = f"chainsched_simulated_{os.urandom(6).hex()}"
        self._is_made = False
        self._making = threading.Lock()

    def mark(self, connection: Any, number: int) -> tuple[Verdict, set[int]]:
        """Also return the numbers of the calls that this connection can see."""
        if kind_of(connection) is DjangoConnection:
            borrow(connection, self._store.vendor)
            return _mark_in_django(connection, number)
        theirs = self._store.borrow(connection)
        if (session := _session_of_a_test(connection)) is not None:
            return _mark_in_session(session, number)
        self._make_table(theirs)
        returning = " RETURNING 1" * (
            theirs.vendor == "postgresql"
        )  # each statement must give rows
        theirs.execute(f"INSERT INTO {self._table} VALUES ({number}){returning}")
        rows, _ = theirs.execute(f"SELECT number FROM {self._table}")
        driver = theirs.driver
        look = f"SELECT 1 FROM {self._table} WHERE number = {number}"

        def verdict() -> bool | None:
            if (
                theirs.vendor == "mysql"
            ):  # not each driver knows of its transaction, but a lock shows
                with suppress(StoreError):
                    return bool(self._store.beside(f"{look} FOR UPDATE NOWAIT"))
                return None
            is_open = is_in_transaction(driver)
            with suppress(StoreError):  # on SQLite the table itself may be uncommitted
                if self._store.beside(look):
                    return True
            return None if is_open else False

        return verdict, {it for (it,) in rows}

    def _make_table(self, theirs: Borrowed) -> None:
        make = f"CREATE TABLE IF NOT EXISTS {self._table} (number INTEGER PRIMARY KEY)"
        if theirs.vendor == "sqlite":  # their transaction may hold the one lock
            theirs.execute(make)
        else:
            with self._making:
                if not self._is_made:
                    self._store.beside(make + " ENGINE InnoDB" * (theirs.vendor == "mysql"))
                    self._is_made = True
        if theirs.vendor == "postgresql":
            [(found,)], _ = theirs.execute("SELECT to_regclass(?)::text", (self._table,))
            if found is None:
                raise ValueError(f"the connection's database is not that of {self._store!r}")
        self._is_made = True

    def close(self) -> None:
        if self._is_made:
            with suppress(StoreError):  # a transaction that the test has left open holds it
                wait = "SET lock_timeout = 100; " * (self._store.vendor == "postgresql")
                self._store.beside(f"{wait}DROP TABLE IF EXISTS {self._table}")


class _Hook:
    has_run = False

    def __init__(self, number: int) -> None:
        self.number = number

    def __call__(self) -> None:
        self.has_run = True


def _mark_in_django(connection: Any, number: int) -> tuple[Verdict, set[int]]:
    """Django keeps track by itself. The block around a `TestCase` counts as committed."""
    connection = connection.cursor.__self__  # not the proxy, which is another on each thread

    def waiting() -> list[_Hook]:
        return [it for _, it, *_ in connection.run_on_commit if isinstance(it, _Hook)]

    def verdict() -> bool | None:
        if hook.has_run or hook not in waiting():
            return hook.has_run
        return all(block._from_testcase for block in connection.atomic_blocks) or None

    connection.on_commit(hook := _Hook(number))
    return verdict, {it.number for it in waiting()}


def _session_of_a_test(connection: Any) -> Any:
    """Return a SQLAlchemy session whose commits stay within a transaction of the test's own."""
    given = connection.connection if isinstance(connection, Awaited) else connection
    session = (
        given() if hasattr(given, "session_factory") else getattr(given, "sync_session", given)
    )
    is_joined = getattr(session, "join_transaction_mode", None) == "create_savepoint"
    return session if is_joined and hasattr(session.bind, "in_transaction") else None


def _mark_in_session(session: Any, number: int) -> tuple[Verdict, set[int]]:
    """The session's own commit counts, which it tells of just before that transaction ends."""
    from sqlalchemy.event import listen

    within = session.get_nested_transaction() or session.get_transaction()
    verdict: bool | None = None
    is_committing = False

    def committed(_: Any) -> None:
        nonlocal is_committing
        is_committing = True

    def ended(_: Any, transaction: Any) -> None:
        nonlocal within, verdict, is_committing
        if transaction is within:
            within = transaction.parent if is_committing else None
            verdict = is_committing if within is None else None
        is_committing = False

    listen(session, "after_commit", committed)
    listen(session, "after_transaction_end", ended)
    (numbers := session.info.setdefault(__name__, set())).add(number)
    return lambda: verdict, numbers
