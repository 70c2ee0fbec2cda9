"""Reading and filling whole tables, and making a file that appears only when it is whole."""

import glob
import os
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from chainsched.stores.base import StoreError, Unwritable
from chainsched.stores.sql.dialects.sqlite.session import SQLiteSession
from chainsched.stores.sql.session import Row
from chainsched.stores.sql.tables import create, quoted

_OURS = "FROM sqlite_master WHERE tbl_name GLOB 'chainsched_*'"
_PARTIAL = ".partial"


class SQLiteTables(SQLiteSession):
    def __init__(self, name: str, connection: sqlite3.Connection) -> None:
        # Damaged text keeps its bytes, so that it can still be mended in the copy.
        connection.text_factory = partial(str, encoding="utf-8", errors="surrogateescape")
        super().__init__(name, connection)

    def columns(self) -> dict[str, list[str]]:
        return {
            table: [it[1] for it in self.query(f"PRAGMA table_info({quoted(table)})")]
            for (table,) in self.query(f"SELECT name {_OURS} AND type = 'table'")
        }

    def rows(self, table: str, columns: Sequence[str]) -> Iterator[Row]:
        try:
            # On the one cursor, which `close` ends even if the rows are not read to their end.
            self.cursor.execute(f"SELECT {quoted(*columns)} FROM {quoted(table)}")
            yield from iter(self.cursor.fetchone, None)
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        sql = f"INSERT INTO {quoted(table)} ({quoted(*columns)}) VALUES "
        before = self.connection.total_changes
        try:
            self.change(f"{sql}({', '.join('?' * len(columns))})", rows)
        except Unwritable:  # the driver takes damaged text only as bytes
            for row in rows[self.connection.total_changes - before :]:
                marks = ("CAST(? AS TEXT)" if isinstance(it, str) else "?" for it in row)
                self.query(f"{sql}({', '.join(marks)})", [*map(_undecoded, row)])


def _undecoded(value: object) -> object:
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value


@contextmanager
def new_file(
    name: str, path: Path, version: int, words: Mapping[str, str]
) -> Iterator[SQLiteTables]:
    try:
        with (
            _draft(Path(os.path.realpath(path))) as draft,
            closing(SQLiteTables(name, sqlite3.connect(draft, isolation_level=None))) as tables,
        ):
            # A draft that fails is deleted, so it needs no journal, and one flush at its end.
            for setting in ("page_size = 2048", "journal_mode = OFF", "synchronous = OFF"):
                tables.query(f"PRAGMA {setting}")
            tables.start(write=True)
            create(tables.query, version, words)
            # It is far quicker to build an index at once.
            indexes = tables.query(f"SELECT name, sql {_OURS} AND type = 'index' AND sql <> ''")
            for index, _ in indexes:
                tables.query(f"DROP INDEX {quoted(index)}")
            yield tables
            for _, sql in indexes:
                tables.query(sql)
            tables.commit()
    except FileExistsError:
        raise StoreError(f"{path} was made by another process meanwhile; name a new file") from None
    except (OSError, sqlite3.Error) as error:
        hint = "" if path.parent.is_dir() else f"; {path.parent} is no directory"
        raise StoreError(f"{name}: {getattr(error, 'strerror', error)}{hint}") from error


@contextmanager
def _draft(path: Path) -> Iterator[str]:
    """Yield a file for its owner alone, and then give it the name `path`."""
    for ending in ("-wal", "-shm", "-journal"):
        if os.path.lexists(log := f"{path}{ending}"):
            raise StoreError(
                f"{log} is left from an earlier {path.name}, and would damage a new one; "
                "stop what still uses it and move it away, or name another file"
            )
    for killed in path.parent.glob(f"{glob.escape(path.name)}.{'?' * 8}{_PARTIAL}"):
        killed.unlink(missing_ok=True)
    descriptor, draft = tempfile.mkstemp(_PARTIAL, f"{path.name}.", path.parent)
    os.close(descriptor)
    try:
        yield draft
        _flush(draft, os.O_RDWR)
        _name(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    with suppress(OSError):  # not every system can flush a directory
        _flush(path.parent, os.O_RDONLY)


def _name(draft: str, path: Path) -> None:
    try:
        os.link(draft, path)  # which, unlike a rename, replaces nothing
    except OSError:
        if os.path.lexists(path):
            raise FileExistsError from None
        os.rename(draft, path)  # the file system has no links


def _flush(path: str | Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
