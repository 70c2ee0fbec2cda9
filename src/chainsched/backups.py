"""Backing up a store, and copying one to another database."""

import os
from contextlib import ExitStack

from chainsched.engine.cluster import liveness, roster, takeover
from chainsched.model.records import Member
from chainsched.stores.base import StoreError
from chainsched.stores.sql import codec, schema
from chainsched.stores.sql.dialects.sqlite.store import SQLiteStore
from chainsched.stores.sql.store import SqlStore
from chainsched.stores.sql.tables import Tables, version_of
from chainsched.stores.sql.transfer import Checksum, difference, transfer


def backup_store(store: SqlStore, file: str | os.PathLike[str]) -> dict[str, int]:
    """Write the store as it is at one moment to a new SQLite file. It may be in use.

    Return the number of rows that each table had.

    Raise StoreError if the file exists.
    """
    target = SQLiteStore(file)
    if os.path.lexists(target.path):
        raise StoreError(f"{target.path} exists, and a backup replaces nothing; name a new file")
    return _copy(store, target, may_be_in_use=True)


def copy_store(source: SqlStore, target: SqlStore) -> dict[str, int]:
    """Copy all of a store that is not in use to an empty one, or else raise and copy nothing.

    Return the number of rows that each table had.
    """
    return _copy(source, target, may_be_in_use=False)


def _copy(source: SqlStore, target: SqlStore, may_be_in_use: bool) -> dict[str, int]:
    for store in (source, target):
        if not hasattr(store, "snapshot"):
            raise TypeError(f"only a store in a database can be copied or filled, not {store!r}")
    with ExitStack() as committing:
        with source.snapshot() as old:
            schema.is_current(version := version_of(old), source)
            if not may_be_in_use:
                _refuse_live_members(old, source)
            new = committing.enter_context(target.filling(version))
            checksums = transfer(old, new, repr(source))
        if problem := difference(new, checksums):
            raise StoreError(
                f"{target!r} did not give back what was written, so nothing was copied: "
                f"{problem}; look for a damaged row in that table of the source"
            )
        if not may_be_in_use:
            _refuse_changes(source, checksums)
        _strike_off_all(new)
    return {table: checksum.count for table, checksum in checksums.items()}


def _members(tables: Tables) -> list[Member]:
    members = []
    for (data,) in tables.query("SELECT data FROM chainsched_members ORDER BY id"):
        try:
            members.append(codec.member_from(data))
        except codec.UNREADABLE:  # if it lived, it would have written it again
            continue
    return members


def _refuse_live_members(tables: Tables, store: SqlStore) -> None:
    now = tables.time()

    def is_live(member: Member) -> bool:
        if liveness.is_running(member.birth, member.pid) is None:
            return member.expires >= now
        # One that is frozen would go on in the source, however old its lease.
        return not liveness.is_dead(member.birth, member.pid)

    if live := [f"process {it.pid} on {it.host}" for it in _members(tables) if is_live(it)]:
        raise StoreError(
            f"{store!r} is in use by {', '.join(live)}, so its work would be done in both places; "
            "stop every scheduler and copy again, or take a backup and copy that"
        )


def _refuse_changes(store: SqlStore, checksums: dict[str, Checksum]) -> None:
    """A process that only adds work is no member, and shows only by what it writes."""
    with store.snapshot() as tables:
        if problem := difference(tables, checksums):
            raise StoreError(
                f"{store!r} was written to during the copy, so nothing was copied: {problem}; "
                "stop every process that uses it, and copy again"
            )


def _strike_off_all(tables: Tables) -> None:
    """The first member to join the copy then takes over at once, even from a process that lives.

    It is `takeover.strike_off` in SQL, as a ledger needs the latest schema version.
    """
    for member in _members(tables):
        why = f"process {member.pid} on {member.host} stayed behind when the store was copied"
        tables.query(
            "INSERT INTO chainsched_notes (scope, key, value) VALUES (?, ?, ?)",
            (takeover.GONE, member.id, codec.to_json(why)),
        )
    for scope in roster.SCOPES:
        tables.query("DELETE FROM chainsched_notes WHERE scope = ?", (scope,))
    tables.query("DELETE FROM chainsched_members")
