"""Finding a store's tables in a database, and making or migrating them."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from chainsched.stores import base
from chainsched.stores.base import StoreError
from chainsched.stores.sql import schema
from chainsched.stores.sql.dialects.postgres import functions
from chainsched.stores.sql.dialects.postgres.link import Link
from chainsched.stores.sql.dialects.postgres.session import bound
from chainsched.stores.sql.session import Row

MIGRATION_PATIENCE = 3600

WORDS = {
    "id": "BIGINT",
    "text": 'TEXT COLLATE "C"',
    "time": "DOUBLE PRECISION",
    "bytes": "BYTEA",
    "serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    # Each table can be published, and steps need only one index.
    "second": "ALTER TABLE chainsched_schema REPLICA IDENTITY FULL; "
    "ALTER TABLE chainsched_steps DROP CONSTRAINT chainsched_steps_pkey, "
    "ADD PRIMARY KEY (root, seq); DROP INDEX chainsched_steps_root",
}
# Not the first schema alone: one that is named after the role may have been made since.
_FIND = f"""
SELECT name, quote_ident(name), current_database(),
    to_regclass(quote_ident(name) || '.chainsched_work')::oid,
    to_regproc(quote_ident(name) || '.chainsched_open_{functions.VERSION}') IS NOT NULL,
    to_regnamespace(quote_ident(name)) IS NOT NULL
FROM (SELECT coalesce(?, (
    SELECT nspname FROM pg_class JOIN pg_namespace AS it ON it.oid = relnamespace
    WHERE pg_class.oid = to_regclass('chainsched_schema')
), current_schema())::text) AS found(name)
"""


class Place(NamedTuple):
    schema: str
    namespace: str
    """The schema, quoted."""
    database: str
    table: int | None
    has_functions: bool
    has_schema: bool
    version: int

    @property
    def identity(self) -> Row:
        return self.database, self.table


def find(link: Link, name: str | None) -> Place:
    [[found]] = link.send(bound(_FIND, (name,)).encode(), base.PATIENCE)
    version = 0
    if found[3] is not None:
        sql = f"SELECT version FROM {found[1]}.chainsched_schema"
        [[(version,)]] = link.send(sql.encode(), MIGRATION_PATIENCE)
    return Place._make((*found, version))


def _query(link: Link, sql: str, args: Sequence[Any] = ()) -> list[Row]:
    return link.send(bound(sql, args).encode(), MIGRATION_PATIENCE)[-1]


def begin(link: Link, place: Place, owner: object) -> Place:
    """Open a transaction in the schema, in which no other process sets it up."""
    query = partial(_query, link)
    if place.schema is None:
        raise StoreError(
            f"{owner!r}: no schema of the search path exists; name one with schema= in the DSN"
        )
    query(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0; "
        "SET LOCAL idle_in_transaction_session_timeout = 30000; "
        f"SET LOCAL search_path = {place.namespace}; SELECT {functions.FLUSH}"
    )
    # The lock is the one that a process of version 1 takes for each of its transactions.
    query("SELECT pg_advisory_xact_lock(1667785070, hashtext(?))", (place.schema,))
    query("LOCK pg_catalog.pg_am IN ACCESS SHARE MODE")  # which makes us see the others' new tables
    place = find(link, place.schema)
    if not place.has_schema:
        query(f"CREATE SCHEMA {place.namespace}")
    return place


def set_up(link: Link, place: Place, owner: object) -> Place:
    query, place = partial(_query, link), begin(link, place, owner)
    if not schema.is_current(place.version, owner):
        schema.migrate(query, place.version, WORDS)
    if not place.has_functions:
        query(functions.DEFINITIONS)
    query("COMMIT")
    return find(link, place.schema)
