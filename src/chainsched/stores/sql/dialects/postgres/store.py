"""The store for processes on many hosts."""

import re
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any
from urllib.parse import unquote
from weakref import WeakSet

from chainsched._values import Duration, checked_name
from chainsched.model.records import OrderWork
from chainsched.stores import base
from chainsched.stores.base import News, StoreError
from chainsched.stores.borrowed import Borrowed
from chainsched.stores.sql import codec, schema
from chainsched.stores.sql.server.links import Broken, Refused
from chainsched.stores.sql.server.store import ANYTHING, POLL, ServerStore
from chainsched.stores.sql.session import Row, Session
from chainsched.stores.sql.store import INSERT_ORDER, KEEP
from chainsched.stores.sql.tables import Tables

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

    from chainsched.stores.sql.dialects.postgres import opening, tables
    from chainsched.stores.sql.dialects.postgres.borrowed import BorrowedSession
    from chainsched.stores.sql.dialects.postgres.functions import CHANNEL, FLUSH
    from chainsched.stores.sql.dialects.postgres.link import Link
    from chainsched.stores.sql.dialects.postgres.links import PostgresLinks
    from chainsched.stores.sql.dialects.postgres.session import (
        PostgresChannel,
        PostgresSession,
        application_name,
    )
except ImportError as error:
    raise ImportError(
        'PostgresStore needs psycopg and psycopg-pool: install chainsched with its "postgres" extra'
    ) from error

_COULD_WRITE = "UPDATE chainsched_work SET tied = tied WHERE false"
_IN_URL = re.compile(r"(?<=[?&])schema=([^&@]*)(?:&|$)")
_KEYWORD = re.compile(r"(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|\S)*))")


class PostgresStore(ServerStore[PostgresChannel]):
    """Keeps everything in tables named `chainsched_*`, and history for as long as `keep`.

    They are in `schema`, or else where the search path finds them, or else in its first schema.
    The DSN can name it too, as in `postgresql://host/database?schema=jobs`.
    Its commits wait for the disk. With `flush=False`, the server's `synchronous_commit` decides.

    `lease` is how long a member may be silent before others take over its work.
    """

    vendor = "postgresql"
    _links: PostgresLinks
    _session = PostgresSession
    _MISSING = ("3F000", "42P01", "42883")

    def __init__(
        self,
        dsn: str,
        *,
        schema: str | None = None,
        lease: Duration = 30,
        keep: Duration | None = KEEP,
        flush: bool = True,
    ) -> None:
        dsn, named = _without_schema(dsn)
        self._options, schema = _parse(dsn), named if schema is None else schema
        self._schema = None if schema is None else checked_name(schema, "schema")
        self.flush = flush
        self._place: opening.Place | None = None
        """Where the tables were when this process first opened them."""
        super().__init__(lease, keep)

    def _reset(self) -> None:
        super()._reset()
        self._links = PostgresLinks(self._options)
        self._vouched_for: WeakSet[Any] = WeakSet()
        """The application's connections that are known to be to this database."""

    def __repr__(self) -> str:
        shown = [
            f"{k}={self._options[k]}" for k in ("host", "port", "dbname") if k in self._options
        ]
        return f"PostgresStore({' '.join(shown + [f'schema={self._schema}'] * bool(self._schema))})"

    def exists(self) -> bool:
        """Say whether the database has the store's tables, and create nothing."""
        return self._directly(lambda link: opening.find(link, self._schema).table is not None)

    def _new_channel(self, link: Link) -> PostgresChannel:
        place = opening.find(link, self._place.schema if self._place else self._schema)
        if place.table is None and self._place is not None:
            raise self._gone()
        if not (schema.is_current(place.version, self) and place.has_functions):
            place = opening.set_up(link, place, self)
        self._place = self._place or place
        return PostgresChannel(self._links, place.namespace, self.flush, self._describe)

    def insert_order(self, new: Callable[..., OrderWork]) -> tuple[OrderWork, bool]:
        session = PostgresSession(channel := self._open(), base.PATIENCE, None)

        def insert(order: OrderWork) -> bool:
            news = f"wake {order.ready_at}" if order.ready_at else "work"
            sql = (
                f"WITH added AS ({INSERT_ORDER} RETURNING 1) SELECT pg_notify('{CHANNEL}', "
                f"'{channel.token} {news}'){f', {FLUSH}' * self.flush} FROM added"
            )
            return bool(session.change(sql, codec.new_row(order))) or session.is_own_copy(order.id)

        return self._insert(new, insert, session.change)

    def beside(self, sql: str) -> list[Row]:
        return self._directly(lambda link: list(link.send(sql.encode(), base.PATIENCE)[-1]))

    def _within(self, theirs: Borrowed) -> AbstractContextManager[Session]:
        channel = self._open()
        if theirs.driver not in self._vouched_for:
            # First, as a call of a function that is not there would spoil their transaction.
            sql = "SELECT current_database()::text, to_regclass(?)::oid::bigint"
            [found], _ = theirs.execute(sql, (f"{channel.namespace}.chainsched_work",))
            if found != (self._place and self._place.identity) and found != self._identity_now():
                raise ValueError(f"the connection's database is not that of {self!r}")
            self._vouched_for.add(theirs.driver)
        return nullcontext(BorrowedSession(channel, theirs))

    def snapshot(self) -> AbstractContextManager[Tables]:
        found = tables.PostgresTables(self._links, self._describe)
        return tables.snapshot(found, self._schema, self)

    def filling(self, version: int) -> AbstractContextManager[Tables]:
        found = tables.PostgresTables(self._links, self._describe)
        return tables.filling(found, self._schema, self, version)

    def _identity_now(self) -> Row:
        sql = "SELECT current_database(), 'chainsched_work'::regclass::oid"
        return self._reading(lambda session: session.query(sql)[0], None)

    def problems(self) -> list[str]:
        try:
            self._reading(lambda session: session.query(_COULD_WRITE), min(base.PATIENCE, 2))
            is_replaced = self._identity_now() != (self._place and self._place.identity)
        except StoreError as error:
            return [str(error)]
        return [
            f"{self!r}: its tables were replaced while in use, and work that the old ones held "
            "may be gone; restart this process"
        ] * is_replaced

    def _watch(
        self, tell: Callable[[News], None], member: str | None, ended: threading.Event
    ) -> None:
        name = {"application_name": application_name(member)} if member else {}
        is_direct = True
        while not ended.is_set():
            if is_direct:
                with (
                    suppress(StoreError, Broken, Refused, psycopg.Error),
                    self._links.connect(**name) as link,
                ):
                    is_direct = self._listen(link, tell, ended)
            if not ended.wait(POLL):
                tell(ANYTHING)

    def _listen(self, link: Link, tell: Callable[[News], None], ended: threading.Event) -> bool:
        """Return False at once behind a pooler, which would leave the LISTEN to other clients."""
        if link.send(b"SELECT pg_backend_pid()", base.PATIENCE) != [[(link.info.backend_pid,)]]:
            return False
        link.send(f"LISTEN {CHANNEL}".encode(), base.PATIENCE)
        tell(ANYTHING)  # whatever happened while nobody listened
        quiet = 0
        while not ended.is_set():
            heard = [it.payload.split(" ") for it in link.notifies(timeout=0.5, stop_after=1)]
            if words := [it[1:] for it in heard if it[0] != self._open().token]:
                tell(_news(words))
            if (quiet := 0 if heard else quiet + 1) >= 20:  # a proxy may have gone silent
                link.send(b"SELECT", base.PATIENCE)
                tell(ANYTHING)
                quiet = 0
        return True


def _news(words: list[list[str]]) -> News:
    try:
        return News(
            ["work"] in words,
            min((float(it[1]) for it in words if it[0] == "wake"), default=None),
            ["control"] in words,
            [int(it[1]) for it in words if it[0] == "ended"],
        )
    except (ValueError, IndexError):  # another release, or another program, has sent it
        return ANYTHING


def _without_schema(dsn: str) -> tuple[str, str | None]:
    """Take out the one parameter that libpq does not know."""
    if not isinstance(dsn, str):
        return dsn, None
    if dsn.startswith(("postgresql://", "postgres://")):
        found = _IN_URL.search(dsn)
        return _IN_URL.sub("", dsn), found and unquote(found[1])
    for found in _KEYWORD.finditer(dsn):
        if found[1] == "schema":
            name = re.sub(r"\\(.)", r"\1", found[2] or found[3] or "")
            return dsn[: found.start()] + dsn[found.end() :], name
    return dsn, None


def _parse(dsn: str) -> dict[str, Any]:
    # Never the parser's own words, which quote the text, password and all.
    try:
        options = conninfo_to_dict(dsn)
    except (psycopg.Error, TypeError, AttributeError):
        options = None
    # A bare "@" or "/" in a URL's password leaves pieces of it in the host, port or database.
    if options is None or any("@" in str(options.get(k, "")) for k in ("host", "port", "dbname")):
        raise ValueError(
            'the DSN is not of the form "postgresql://user:password@host/database" or '
            '"host=... dbname=..."; in a URL, percent-encode a password\'s special characters'
        )
    return options
