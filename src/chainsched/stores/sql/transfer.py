"""Moving rows from one store's tables to another's, and proving that they arrived."""

import marshal
from collections.abc import Iterable, Iterator
from hashlib import blake2b

from attrs import define

from chainsched.stores.base import StoreError
from chainsched.stores.sql.session import Row
from chainsched.stores.sql.tables import Tables, quoted

BATCH = 2**21
"""Bytes, as one row may be a thousand times the size of another."""


@define
class Checksum:
    """What a table holds. The digest is a sum, so that no database has to sort."""

    columns: list[str]
    count: int = 0
    digest: int = 0

    def add(self, row: Row) -> int:
        """Return its size."""
        data = marshal.dumps(row, 2)  # later formats also tell which objects are shared
        self.count += 1
        self.digest += int.from_bytes(blake2b(data, digest_size=16).digest())
        return len(data)


def transfer(source: Tables, target: Tables, name: str) -> dict[str, Checksum]:
    """`name` is that of the source."""
    checksums = {table: Checksum(columns) for table, columns in sorted(source.columns().items())}
    known = target.columns()
    for table, checksum in checksums.items():
        if strange := [it for it in checksum.columns if it not in known.get(table, ())]:
            what = f"column {table}.{strange[0]}" if table in known else f"table {table}"
            raise StoreError(
                f"{name} has a {what}, which is not chainsched's and would be left out; "
                "drop it, or move it to a table whose name does not begin with chainsched_"
            )
    for table, checksum in checksums.items():
        target.query(f"DELETE FROM {quoted(table)}")  # the rows that a new store begins with
        for batch in _batches(source.rows(table, checksum.columns), checksum):
            target.insert(table, checksum.columns, batch)
    return checksums


def _batches(rows: Iterable[Row], checksum: Checksum) -> Iterator[list[Row]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        if (size := size + checksum.add(row)) >= BATCH:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def difference(tables: Tables, checksums: dict[str, Checksum]) -> str | None:
    """Read all the tables, and describe the first that is not as its checksum says."""
    for table, expected in checksums.items():
        found = Checksum(expected.columns)
        for row in tables.rows(table, found.columns):
            found.add(row)
        if found.count != expected.count:
            return f"{table} has {found.count:,} rows in place of {expected.count:,}"
        if found.digest != expected.digest:
            return f"a row of {table} has other values"
    return None
