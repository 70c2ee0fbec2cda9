"""Making a store's tables, and reading and filling them whole, each in one long transaction."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from pymysql.cursors import SSCursor

from chainsched.stores.base import StoreError
from chainsched.stores.sql.dialects.mysql import layout, procedures
from chainsched.stores.sql.dialects.mysql.links import Link
from chainsched.stores.sql.dialects.mysql.script import pieces
from chainsched.stores.sql.dialects.mysql.wording import NOW, bound, encoded, literal
from chainsched.stores.sql.server.links import Broken, Refused
from chainsched.stores.sql.session import Row
from chainsched.stores.sql.tables import check_empty, misfit, no_store, quoted

LONG_PATIENCE = 3600
NO_TABLE, _DENIED = "1146", "1044"
OLDEST = {"MySQL": (8, 0, 23), "MariaDB": (10, 6, 0)}

_COLUMNS = (
    "SELECT table_name, column_name, data_type FROM information_schema.columns "
    "WHERE table_schema = database() AND left(table_name, 11) = 'chainsched_' "
    f"AND table_name <> '{layout.OWN_TABLE}' AND lower(extra) NOT LIKE '%invisible%' "
    "ORDER BY ordinal_position"
)
_PROCEDURES = (
    "SELECT routine_name FROM information_schema.routines WHERE routine_schema = database()"
)
_CLASSES = {"int": int, "bigint": int, "double": float, "longblob": bytes}
"""By a column's type. The others hold text."""
_LONG = "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET net_write_timeout = 3600"


class MySQLTables:
    def __init__(self, link: Link, describe: Callable[[object], str], patience: float) -> None:
        self._link, self._describe, self._patience = link, describe, patience
        self._classes: dict[tuple[str, str], type] = {}

    def close(self) -> None:
        self._link.close()

    def send(self, sql: str) -> list[Row]:
        try:
            return next(iter(self._link.send([encoded(sql)], self._patience)), [])
        except (Broken, Refused) as error:
            raise StoreError(self._describe(str(error))) from error

    def query(self, sql: str, args: Sequence[Any] = ()) -> list[Row]:
        return self.send(bound(sql, args))

    def time(self) -> float:
        return float(self.send(f"SELECT {NOW}")[0][0])

    def version(self) -> int:
        """The row that has it comes last, so it is 0 for a store that is only half made."""
        try:
            return int(self.send("SELECT coalesce(max(version), 0) FROM chainsched_schema")[0][0])
        except StoreError as error:
            if getattr(error.__cause__, "code", None) != NO_TABLE:
                raise
        return 0

    def missing_procedures(self) -> list[str]:
        present = {name for (name,) in self.send(_PROCEDURES)}
        return [name for name in procedures.DEFINITIONS if name not in present]

    def begin_setting_up(self) -> None:
        """No other process does so until this connection ends."""
        [(version,)] = self.send("SELECT version()")
        product = "MariaDB" if "MariaDB" in version else "MySQL"
        if tuple(map(int, re.findall(r"\d+", version)[:3])) < OLDEST[product]:
            oldest = ".".join(map(str, OLDEST[product]))
            raise StoreError(self._describe(f"it needs {product} {oldest}, and this is {version}"))
        self._patience = LONG_PATIENCE
        self.send(
            f"DO get_lock(left(sha2(concat('chainsched ', database()), 256), 60), {LONG_PATIENCE})"
        )

    def make_tables(self) -> None:
        for sql in layout.TABLES:
            self.send(sql)

    def make_procedures(self) -> None:
        for name in self.missing_procedures():
            try:
                self.send(f"CREATE PROCEDURE {name}{procedures.DEFINITIONS[name]}")
            except StoreError as error:
                is_denied = getattr(error.__cause__, "code", None) == _DENIED
                hint = "; it needs the privileges CREATE ROUTINE and EXECUTE" * is_denied
                raise StoreError(f"{error}{hint}") from None

    def columns(self) -> dict[str, list[str]]:
        tables: dict[str, list[str]] = {}
        for table, column, kind in self.send(_COLUMNS):
            tables.setdefault(table, []).append(column)
            self._classes[table, column] = _CLASSES.get(kind, str)
        return tables

    def _classes_of(self, table: str, columns: Sequence[str]) -> list[type]:
        if not self._classes:
            self.columns()
        return [self._classes[table, column] for column in columns]

    def rows(self, table: str, columns: Sequence[str]) -> Iterator[Row]:
        texts = [it is str for it in self._classes_of(table, columns)]
        cursor = self._link.connection.cursor(SSCursor)
        try:
            cursor.execute(f"SELECT {quoted(*columns)} FROM {quoted(table)}")
            for row in cursor:
                yield tuple(
                    value.decode(errors="surrogateescape")
                    if is_text and value is not None
                    else value
                    for value, is_text in zip(row, texts, strict=True)
                )
        except Exception as error:
            raise StoreError(self._describe(str(error))) from None

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        head = f"INSERT INTO {quoted(table)} ({quoted(*columns)}) VALUES "
        if problem := misfit(table, columns, self._classes_of(table, columns), rows):
            raise StoreError(self._describe(problem))
        for some in pieces((literal(list(row)) for row in rows), len):
            self.send(head + ",".join(some))


@contextmanager
def snapshot(tables: MySQLTables, store: object) -> Iterator[MySQLTables]:
    with closing(tables):
        if not tables.version():
            raise no_store(store)
        tables.send(f"{_LONG}; START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
        yield tables


@contextmanager
def filling(tables: MySQLTables, store: object, version: int) -> Iterator[MySQLTables]:
    """The server rolls all of it back if the connection ends. Tables with no rows may stay."""
    with closing(tables):
        if version != layout.VERSION:
            raise StoreError(
                f"the source has schema version {version}, which MySQL cannot hold; have it "
                'migrated first, as "chainsched status" does, and copy again'
            )
        tables.begin_setting_up()
        if exists := tables.version():
            check_empty(tables, version, store)  # first, so as not to hold up a store in use
        tables.make_tables()
        tables.send(f"{_LONG}; START TRANSACTION")
        if exists:
            for table in tables.columns():  # at this level of isolation, that keeps new rows out
                tables.send(f"SELECT count(*) FROM {quoted(table)} FOR UPDATE")
            check_empty(tables, version, store)
        yield tables
        tables.send(f"COMMIT; ANALYZE TABLE {quoted(*tables.columns())}")
