"""Reading and filling whole tables with COPY, each in one long transaction."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import psycopg

from chainsched.stores.base import StoreError
from chainsched.stores.sql.dialects.postgres import opening
from chainsched.stores.sql.dialects.postgres.link import Link
from chainsched.stores.sql.dialects.postgres.links import PostgresLinks
from chainsched.stores.sql.dialects.postgres.session import bound
from chainsched.stores.sql.server.links import Broken, Refused
from chainsched.stores.sql.session import Row
from chainsched.stores.sql.tables import check_empty, create, misfit, no_store, quoted

# With row security a policy would hide rows. Without it, that is an error.
_UNHINDERED = (
    "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0; "
    "SET LOCAL row_security = off; SET LOCAL extra_float_digits = 3"
)
_OURS = """
SELECT oid FROM pg_class WHERE relkind IN ('r', 'p') AND NOT relispartition
AND relname ^@ 'chainsched_' AND relnamespace = quote_ident(current_schema())::regnamespace
"""
_COLUMNS = f"""
SELECT relname, attname, atttypid, pg_get_serial_sequence(attrelid::regclass::text, attname)
FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
WHERE attrelid IN ({_OURS}) AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
ORDER BY attnum
"""
_INDEXES = f"""
SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index
WHERE indrelid IN ({_OURS}) AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid)
"""
_CLASSES = {17: bytes, 20: int, 23: int, 25: str, 701: float}
"""By the oid of a type."""


class PostgresTables:
    def __init__(self, links: PostgresLinks, describe: Callable[[object], str]) -> None:
        self._describe = describe
        self._types: dict[tuple[str, str], int] = {}
        with self.reporting():
            self.link: Link = links.connect()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except (Broken, Refused, psycopg.Error) as error:
            raise StoreError(self._describe(str(error))) from None

    def close(self) -> None:
        self.link.close()

    def query(self, sql: str, args: Sequence[Any] = ()) -> list[Row]:
        with self.reporting():
            return self.link.send(bound(sql, args).encode(), opening.MIGRATION_PATIENCE)[-1]

    def time(self) -> float:
        return float(self.query("SELECT date_part('epoch', clock_timestamp())")[0][0])

    def columns(self) -> dict[str, list[str]]:
        tables: dict[str, list[str]] = {}
        for table, column, kind, _ in self.query(_COLUMNS):
            tables.setdefault(table, []).append(column)
            self._types[table, column] = kind
        return tables

    def _types_of(self, table: str, columns: Sequence[str]) -> list[int]:
        if not self._types:
            self.columns()
        return [self._types[table, column] for column in columns]

    def rows(self, table: str, columns: Sequence[str]) -> Iterator[Row]:
        types = self._types_of(table, columns)
        sql = f"COPY (SELECT {quoted(*columns)} FROM {quoted(table)}) TO STDOUT (FORMAT binary)"
        with self.reporting(), self.link.cursor().copy(sql.encode()) as copy:
            copy.set_types(types)
            yield from copy.rows()

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        types = self._types_of(table, columns)
        sql = f"COPY {quoted(table)} ({quoted(*columns)}) FROM STDIN (FORMAT binary)"
        try:
            with self.link.cursor().copy(sql.encode()) as copy:
                copy.set_types(types)
                for row in rows:
                    copy.write_row(row)
        except (psycopg.Error, TypeError, ValueError, AttributeError, OverflowError) as error:
            classes = [_CLASSES.get(it, object) for it in types]
            problem = misfit(table, columns, classes, rows) or str(error)
            raise StoreError(self._describe(problem)) from None


@contextmanager
def snapshot(tables: PostgresTables, schema: str | None, store: object) -> Iterator[PostgresTables]:
    with closing(tables):
        with tables.reporting():
            place = opening.find(tables.link, schema)
        if place.table is None:
            raise no_store(store)
        tables.query(
            f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_UNHINDERED}; "
            f"SET LOCAL search_path = {place.namespace}"
        )
        yield tables


@contextmanager
def filling(
    tables: PostgresTables, schema: str | None, store: object, version: int
) -> Iterator[PostgresTables]:
    """The server rolls all of it back if the connection ends, the new schema and tables too."""
    query, indexes = tables.query, []
    with closing(tables):
        with tables.reporting():
            place = opening.begin(tables.link, opening.find(tables.link, schema), store)
        query(_UNHINDERED)
        if place.table is None:
            create(query, version, opening.WORDS)
            for index, _ in (indexes := query(_INDEXES)):  # far quicker to build at once
                query(f"DROP INDEX {index}")
        else:
            check_empty(tables, version, store)  # first, so as not to hold up a store in use
            query(f"LOCK {quoted(*tables.columns())} IN EXCLUSIVE MODE")
            check_empty(tables, version, store)
        yield tables
        for _, sql in indexes:
            query(sql)
        for table, column, _, sequence in query(_COLUMNS):
            if sequence is not None:  # or new rows would be given the numbers of copied ones
                query(f"SELECT setval(?, max({quoted(column)})) FROM {quoted(table)}", (sequence,))
        query(f"ANALYZE {quoted(*tables.columns())}")
        query("COMMIT")
