"""The application's own connections, of whichever library, behind one method.

No library is imported for this: one whose connection is passed has been imported already.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

Row = tuple[Any, ...]
Answer = tuple[list[Row], int]
"""The rows, and how many the statement has changed."""

KINDS = {
    "sqlite": "sqlite3.Connection",
    "postgresql": "psycopg.Connection or AsyncConnection, asyncpg.Connection",
    "mysql": "connection of PyMySQL, mysqlclient or aiomysql",
}
_WRAPPERS = "SQLAlchemy's Connection or Session, sync or async, or Django's connection"


class Awaited(NamedTuple):
    """An async connection, in a thread that has the caller's own task await its statements."""

    connection: Any
    wait: Callable[[Callable[[], Awaitable[Any]]], Any]


class Borrowed:
    """The library's own errors pass through.

    A statement for SQLite has `?` for its arguments. One for PostgreSQL has at most one, as `(?)`,
    and one for MySQL has none.
    """

    is_async = False

    def __init__(self, connection: Any, wait: Any = None) -> None:
        self.connection, self._wait = connection, wait

    @property
    def vendor(self) -> str:
        return "postgresql"

    @property
    def driver(self) -> Any:
        """The innermost connection, which stands for one session with the database."""
        return self.connection

    @property
    def commits_at_once(self) -> bool:
        """On PostgreSQL: whether each statement is a transaction."""
        driver = self.driver
        return getattr(driver, "autocommit", True) and not is_in_transaction(driver)

    def execute(self, sql: str, args: Sequence[Any] = ()) -> Answer:
        raise NotImplementedError


class _Sqlite(Borrowed):
    vendor = "sqlite"

    def execute(self, sql: str, args: Sequence[Any] = ()) -> Answer:
        with closing(self.connection.cursor()) as cursor:
            cursor.row_factory = None
            return cursor.execute(sql, args).fetchall(), cursor.rowcount


class _Psycopg(Borrowed):
    def execute(self, sql: str, args: Sequence[Any] = ()) -> Answer:
        from psycopg import Cursor, rows

        with Cursor(self.connection, row_factory=rows.tuple_row) as cursor:
            cursor.execute(_with_percents(sql).encode(), args, prepare=False)
            return cursor.fetchall(), cursor.rowcount


class _AsyncPsycopg(Borrowed):
    is_async = True

    def execute(self, sql: str, args: Sequence[Any] = ()) -> Answer:
        from psycopg import AsyncCursor, rows

        async def execute() -> Answer:
            async with AsyncCursor(self.connection, row_factory=rows.tuple_row) as cursor:
                await cursor.execute(_with_percents(sql).encode(), args, prepare=False)
                return await cursor.fetchall(), cursor.rowcount

        answer: Answer = self._wait(execute)
        return answer


class _Asyncpg(Borrowed):
    is_async = True

    @property
    def driver(self) -> Any:
        return getattr(self.connection, "_con", None) or self.connection  # a pool lends a proxy

    def execute(self, sql: str, args: Sequence[Any] = ()) -> Answer:
        rows = self._wait(lambda: self.connection.fetch(sql.replace("(?)", "($1)"), *args))
        return [tuple(row) for row in rows], len(rows)


class _MySQL(Borrowed):
    """PyMySQL's or mysqlclient's."""

    vendor = "mysql"

    def execute(self, sql: str, args: Sequence[Any] = ()) -> Answer:
        with self.connection.cursor() as cursor:
            cursor.execute(sql)
            return _as_tuples(cursor.fetchall()), cursor.rowcount


class _AsyncMySQL(_MySQL):
    is_async = True

    def execute(self, sql: str, args: Sequence[Any] = ()) -> Answer:
        async def execute() -> Answer:
            async with self.connection.cursor() as cursor:
                await cursor.execute(sql)
                return _as_tuples(await cursor.fetchall()), cursor.rowcount

        answer: Answer = self._wait(execute)
        return answer


class _Alchemy(Borrowed):
    def __init__(self, connection: Any, wait: Any = None) -> None:
        super().__init__(connection, wait)
        self._core: Any = None

    def _with_core(self, action: Callable[[Any], Any]) -> Any:
        return action(_core_of(self.connection))

    @property
    def core(self) -> Any:
        self._core = self._core or self._with_core(lambda core: core)
        return self._core

    @property
    def vendor(self) -> str:
        return str(self.core.dialect.name).replace("mariadb", "mysql")

    @property
    def driver(self) -> Any:
        return self.core.connection.driver_connection

    @property
    def commits_at_once(self) -> bool:
        return bool(getattr(self.core.connection.dbapi_connection, "autocommit", False))

    def execute(self, sql: str, args: Sequence[Any] = ()) -> Answer:
        from sqlalchemy import text

        def execute(core: Any) -> Answer:
            if core.dialect.name == "sqlite":
                result = core.exec_driver_sql(sql, tuple(args))
            else:
                statement = text(sql.replace(":", "\\:").replace("(?)", "(:it)"))
                result = core.execute(statement, {"it": args[0]} if args else {})
            return [tuple(row) for row in result] if result.returns_rows else [], result.rowcount

        answer: Answer = self._with_core(execute)
        return answer


class _AsyncAlchemy(_Alchemy):
    is_async = True

    def _with_core(self, action: Callable[[Any], Any]) -> Any:
        return self._wait(lambda: self.connection.run_sync(lambda it: action(_core_of(it))))


class DjangoConnection(Borrowed):
    @property
    def vendor(self) -> str:
        return str(self.connection.vendor)

    @property
    def driver(self) -> Any:
        self.connection.ensure_connection()
        return self.connection.connection

    def execute(self, sql: str, args: Sequence[Any] = ()) -> Answer:
        connection = self.connection
        if self.vendor == "sqlite":
            connection.validate_no_broken_transaction()
            with connection.wrap_database_errors:
                return _Sqlite(self.driver).execute(sql, args)
        with connection.cursor() as cursor:
            cursor.execute(_with_percents(sql), args)
            return list(cursor.fetchall()), cursor.rowcount


_BY_CLASS: dict[tuple[str, str], type[Borrowed]] = {
    ("sqlite3", "Connection"): _Sqlite,
    ("psycopg", "Connection"): _Psycopg,
    ("psycopg", "AsyncConnection"): _AsyncPsycopg,
    ("asyncpg", "Connection"): _Asyncpg,
    ("asyncpg", "PoolConnectionProxy"): _Asyncpg,
    ("pymysql", "Connection"): _MySQL,
    ("MySQLdb", "Connection"): _MySQL,
    ("aiomysql", "Connection"): _AsyncMySQL,
    ("sqlalchemy", "Connection"): _Alchemy,
    ("sqlalchemy", "Session"): _Alchemy,
    ("sqlalchemy", "scoped_session"): _Alchemy,
    ("sqlalchemy", "AsyncConnection"): _AsyncAlchemy,
    ("sqlalchemy", "AsyncSession"): _AsyncAlchemy,
    ("django", "ConnectionProxy"): DjangoConnection,
    ("django", "BaseDatabaseWrapper"): DjangoConnection,
}


def kind_of(connection: object) -> type[Borrowed] | None:
    names = ((cls.__module__.partition(".")[0], cls.__name__) for cls in type(connection).__mro__)
    return next(filter(None, map(_BY_CLASS.get, names)), None)


def borrow(given: Any, vendor: str) -> Borrowed:
    connection, wait = given if isinstance(given, Awaited) else (given, None)
    name = f"{type(connection).__module__}.{type(connection).__qualname__}"
    if (kind := kind_of(connection)) is not None:
        if kind.is_async and wait is None:
            raise TypeError(
                f"connection= is a {name}, so await the call's twin, such as alaunch or aadd"
            )
        if (borrowed := kind(connection, wait)).vendor == vendor:
            return borrowed
        name += f" to {borrowed.vendor}"
    raise TypeError(
        f"connection= cannot be a {name}; this store takes a {KINDS[vendor]}, {_WRAPPERS}, "
        "to its own database"
    )


def is_in_transaction(driver: Any) -> bool:
    with suppress(Exception):  # each has its own way to say that it is closed
        if hasattr(driver, "info"):
            return driver.info.transaction_status in (1, 2, 3)
        if hasattr(driver, "is_in_transaction"):
            return not driver.is_closed() and driver.is_in_transaction()
        return bool(driver.in_transaction)
    return False


def _as_tuples(rows: Sequence[Any]) -> list[Row]:
    return [tuple(row.values()) if isinstance(row, dict) else row for row in rows]


def _core_of(connection: Any) -> Any:
    return connection if hasattr(connection, "exec_driver_sql") else connection.connection()


def _with_percents(sql: str) -> str:
    return sql.replace("%", "%%").replace("(?)", "(%s)")
