"""The little that differs between databases."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Protocol

Row = tuple[Any, ...]


def replacing(key: str, columns: str) -> str:
    """Return the ending with which an insert overwrites the row that has its key."""
    return f"ON CONFLICT ({key}) DO UPDATE SET " + ", ".join(
        f"{column} = excluded.{column}" for column in columns.split(", ")
    )


def distinct(column: str, table: str, where: str) -> str:
    """Return a query for a column's values that takes one index probe each, however many rows."""
    lowest = f"SELECT {column} FROM {table} WHERE {where}"
    return (
        f"WITH RECURSIVE found(value) AS (SELECT ({lowest} ORDER BY {column} LIMIT 1) UNION ALL "
        f"SELECT ({lowest} AND {column} > found.value ORDER BY {column} LIMIT 1) FROM found "
        "WHERE value IS NOT NULL) SELECT value FROM found WHERE value IS NOT NULL"
    )


_READY_QUEUES = distinct("queue", "chainsched_work", "status = 'ready'")
OPENING = (
    "SELECT 'mark', key, value FROM chainsched_notes WHERE scope = '' "
    "UNION ALL SELECT 'member', id, data FROM chainsched_members "
    "UNION ALL SELECT 'schema', '', CAST(version AS TEXT) FROM chainsched_schema "
    f"UNION ALL SELECT 'queue', value, '' FROM ({_READY_QUEUES}) AS queues"
)
"""What nearly every transaction needs, in one round trip."""


class Opening(NamedTuple):
    rows: list[Row]
    time: float


class Session(Protocol):
    """One connection. Statements use `?`; each failure is raised as a StoreError."""

    skip_locked: str
    """What to append to a query that claims rows."""
    position: str
    """The function that finds one text in another."""

    def begin(self, write: bool) -> Opening:
        """Start a transaction and run `OPENING`. One that writes first waits for all others."""

    def query(self, sql: str, args: Sequence[Any] = ()) -> list[Row]: ...

    def insert(self, table: str, columns: str, rows: Sequence[Row], ending: str = "") -> None: ...

    def update(self, table: str, columns: str, rows: Sequence[Row]) -> None:
        """The last of the columns is `id`, by which each row is found."""

    def among(self, values: Collection[Any]) -> tuple[str, Any]:
        """Return the condition for being one of the values, and its one argument."""

    def commit(self, announce: bool) -> None: ...

    def rollback(self) -> bool:
        """End the transaction, if any, and say whether the connection is still good."""

    def close(self) -> None: ...
