"""A store's tables as plain rows: what a dialect provides so that stores can be copied."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from chainsched.stores.base import StoreError
from chainsched.stores.sql.schema import MIGRATIONS
from chainsched.stores.sql.session import Row

VERSION = "chainsched_schema"
_NO_TEXT = re.compile("[\0\ud800-\udfff]")


class Tables(Protocol):
    """All within one transaction. Each failure is raised as a StoreError."""

    def columns(self) -> dict[str, list[str]]:
        """Return those of each `chainsched_*` table."""

    def rows(self, table: str, columns: Sequence[str]) -> Iterator[Row]:
        """Yield them in any order, and keep few in memory."""

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None: ...

    def query(self, sql: str, args: Sequence[Any] = ()) -> list[Row]: ...

    def time(self) -> float: ...


def quoted(*names: str) -> str:
    return ", ".join('"' + name.replace('"', '""') + '"' for name in names)


def version_of(tables: Tables) -> int:
    return int(tables.query(f"SELECT version FROM {VERSION}")[0][0])


def create(query: Callable[[str], object], version: int, words: Mapping[str, str]) -> None:
    """Make the tables of that version, which need not be the latest."""
    for step in MIGRATIONS[:version]:
        for statement in step.format_map(words).split(";"):
            query(statement)


def check_empty(tables: Tables, version: int, store: object) -> None:
    for table in sorted(tables.columns().keys() - {VERSION}):
        if tables.query(f"SELECT 1 FROM {quoted(table)} LIMIT 1"):
            raise StoreError(
                f"{store!r} is not empty: {table} has rows. Nothing was changed; "
                "name a new file, database or schema"
            )
    if (found := version_of(tables)) != version:
        raise StoreError(
            f"{store!r} has empty tables of schema version {found}, and the source is of version "
            f"{version}; name a new file, database or schema"
        )


def no_store(store: object) -> StoreError:
    return StoreError(f"{store!r} holds no chainsched store, so there is nothing to copy")


def misfit(
    table: str, columns: Sequence[str], classes: Sequence[type], rows: Sequence[Row]
) -> str | None:
    """SQLite keeps any value in any column, so a damaged row may have no place on a server."""
    for row in rows:
        for column, kind, value in zip(columns, classes, row, strict=True):
            if value is not None and not isinstance(value, kind):
                what = f"a value of type {type(value).__name__}"
            elif isinstance(value, str) and _NO_TEXT.search(value):
                what = "a NUL or bytes that are not UTF-8"
            else:
                continue
            return (
                f"{table}.{column} cannot hold {what}, as the row with {columns[0]} "
                f"{row[0]!r:.80} has; mend or delete that row in the source"
            )
    return None
