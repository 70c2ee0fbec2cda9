# mypy: disable-error-code="import-untyped"
"""The store in one of Django's databases."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn
from weakref import WeakSet

from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate

import chainsched
from chainsched import SQLiteStore, StoreError
from chainsched.django import testcases
from chainsched.django.databases import mysql_url, postgres_dsn, sqlite_file
from chainsched.support import near_miss

Action = Callable[[Any], Any]

_NEEDS_NO_DATABASE = {
    *("copy", "dump", "load", "new_id"),
    *("is_serial", "is_shared", "keep", "lease", "vendor"),
}
_sees_uncommitted = ContextVar("chainsched_sees_uncommitted", default=False)
_stores: WeakSet["DjangoStore"] = WeakSet()


class DjangoStore:
    """Stands for the store with these options in `DATABASES[alias]`.

    That is looked up at each call, because a test runner renames the database long after import.
    """

    def __init__(self, alias: str = DEFAULT_DB_ALIAS, **options: Any) -> None:
        if alias not in connections.settings:
            hint = near_miss(alias, connections.settings)
            raise ImproperlyConfigured(f'chainsched: DATABASES has no "{alias}"{hint}')
        self.alias, self._options = alias, options
        self._lock = threading.Lock()  # guards a change of `_store`
        self._own_name = self._name = self._settings["NAME"]
        self._has_been_renamed = False
        self._store = self._new_store()
        if self._store.vendor == "sqlite":
            # Or a block that reads before it writes fails at once whenever the scheduler writes.
            self._settings["OPTIONS"].setdefault("transaction_mode", "IMMEDIATE")
        _stores.add(self)

    def __repr__(self) -> str:
        return f"DjangoStore({self.alias!r}, {self._store!r})"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._store if name in _NEEDS_NO_DATABASE else self._current(), name)

    def close(self) -> None:
        self._store.close()

    def open_transaction(self) -> Any:
        connection = connections[self.alias]
        if testcases.simulations:  # there the block around a test stands for none
            is_open = connection.in_atomic_block and not testcases.is_only_in_testcase(connection)
        else:
            is_open = _is_in_transaction(connection) or isinstance(self._current(), _InMemory)
        return connection if is_open else None

    def read(self, action: Action, patience: float | None = None) -> Any:
        store, connection = self._current(), connections[self.alias]
        if _is_alone(store, connection) or (
            _sees_uncommitted.get() and _is_in_transaction(connection)
        ):
            return store.write_within(connection, action)
        return store.read(action, patience)

    def write(self, action: Action, member: str | None = None) -> Any:
        store, connection = self._current(), connections[self.alias]
        has_the_lock = store.vendor == "sqlite" and _is_in_transaction(connection)
        if member is None and (has_the_lock or _is_alone(store, connection)):
            return store.write_within(connection, action)
        return store.write(action, member)

    @property
    def _settings(self) -> Any:
        return connections.settings[self.alias]

    def _current(self) -> Any:
        name = self._settings["NAME"]
        if name == self._own_name:
            # A run of tests that ask for no database leaves the name as it is.
            is_test = testcases.is_testing() or self._has_been_renamed
            if is_test and name != self._settings["TEST"]["NAME"]:
                raise StoreError(
                    f'database "{self.alias}" is not a test database, and a test may not use it; '
                    "use a TestCase that has it in `databases`, or simulate the scheduler"
                )
        if name != self._name:
            with self._lock:
                if name != self._name:
                    self._store.close()
                    self._store, self._name = self._new_store(), name
                    self._has_been_renamed |= testcases.is_testing()
        return self._store

    def _new_store(self) -> Any:
        database = connections.create_connection(self.alias)  # which does not connect
        if database.vendor == "postgresql":
            return chainsched.PostgresStore(postgres_dsn(database), **self._options)
        options = {key: value for key, value in self._options.items() if key != "schema"}
        if database.vendor == "mysql":
            return chainsched.MySQLStore(mysql_url(database), **options)
        if database.vendor != "sqlite":
            raise ImproperlyConfigured(
                f'chainsched needs MySQL, PostgreSQL or SQLite, and DATABASES["{self.alias}"] has '
                f'the engine "{self._settings["ENGINE"]}"; add a database of those, and name it in '
                'CHAINSCHED["DATABASE"]'
            )
        if database.is_in_memory_db():
            return _InMemory(**options)
        return SQLiteStore(sqlite_file(str(self._settings["NAME"])), adopt=True, **options)


class _InMemory(SQLiteStore):
    """Its tables are in a database that only Django's connection reaches."""

    def __init__(self, **options: Any) -> None:
        super().__init__("unused", adopt=True, **options)

    def __repr__(self) -> str:
        return "in memory"

    def borrow(self, connection: Any) -> Any:
        return super(SQLiteStore, self).borrow(connection)

    def write_within(self, connection: Any, action: Action) -> Any:
        with (
            TemporaryDirectory(prefix="chainsched-") as folder,
            transaction.atomic(connection.alias),
        ):
            # With nothing in its own file, a store makes its tables in the open transaction.
            self.path = Path(folder, "empty.db")
            self.path.touch()
            return super().write_within(connection, action)

    def problems(self) -> list[str]:
        return []

    def watch(self, tell: object, member: str | None) -> NoReturn:
        raise StoreError(
            "no scheduler can run on a SQLite database in memory; simulate the scheduler, or name "
            'a file, for tests in DATABASES[...]["TEST"]["NAME"]'
        )


@contextmanager
def seeing_uncommitted() -> Iterator[None]:
    """Read through the open transaction, if there is one."""
    token = _sees_uncommitted.set(True)
    try:
        yield
    finally:
        _sees_uncommitted.reset(token)


def _is_in_transaction(connection: Any) -> bool:
    is_manual = connection.connection is not None and not connection.autocommit
    return bool(connection.in_atomic_block or is_manual)


def _is_alone(store: object, connection: Any) -> bool:
    """Whether no other connection could ever see what this one writes."""
    return isinstance(store, _InMemory) or testcases.is_in_testcase(connection)


def _make_tables(using: str, **_: object) -> None:
    """Now, so that the first use need not do it within a transaction of the application's."""
    for store in list(_stores):
        if store.alias == using:
            store.read(lambda ledger: None)
            store.close()


def _close_all() -> None:
    for store in list(_stores):
        store.close()


def _mind_test_database(connection: Any, **_: object) -> None:
    if testcases.is_testing():
        testcases.before_copy_or_drop(connection, _close_all)


post_migrate.connect(_make_tables)
connection_created.connect(_mind_test_database)
