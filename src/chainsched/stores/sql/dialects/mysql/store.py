"""The store for processes on many hosts, in MySQL or MariaDB."""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from chainsched._values import Duration
from chainsched.model.records import OrderWork
from chainsched.stores import base
from chainsched.stores.base import News, StoreError
from chainsched.stores.borrowed import Borrowed
from chainsched.stores.sql import codec, schema
from chainsched.stores.sql.dialects.mysql import layout
from chainsched.stores.sql.dialects.mysql.url import parse
from chainsched.stores.sql.server.links import Broken, Refused
from chainsched.stores.sql.server.session import Channel
from chainsched.stores.sql.server.store import ANYTHING, POLL, ServerStore
from chainsched.stores.sql.session import Row, Session
from chainsched.stores.sql.store import KEEP
from chainsched.stores.sql.tables import Tables

try:
    from chainsched.stores.sql.dialects.mysql import tables
    from chainsched.stores.sql.dialects.mysql.borrowed import BorrowedSession
    from chainsched.stores.sql.dialects.mysql.links import NO_PROCEDURE, Link, MySQLLinks, as_text
    from chainsched.stores.sql.dialects.mysql.session import (
        MySQLSession,
        lock_name,
    )
except ImportError as error:
    raise ImportError(
        'MySQLStore needs PyMySQL: install chainsched with its "mysql" extra'
    ) from error

GLANCES = 5
"""For each full look at the store. A glance finds only new work, and endings that are awaited."""
_GLANCE = (
    b"SELECT (SELECT max(id) FROM chainsched_work), sum(id) FROM "
    b"(SELECT id FROM chainsched_work FORCE INDEX (ready_line) "
    b"WHERE ready_line > '' LIMIT 100) AS it"
)
_IDENTITY = "SELECT database(), @@hostname, @@port, @@datadir"
_COULD_WRITE = "UPDATE chainsched_work SET tied = tied WHERE id = 0"


class MySQLStore(ServerStore[Channel]):
    """Keeps everything in tables named `chainsched_*`, and history for as long as `keep`.

    The URL is like `mysql://user:password@host/database?ssl-ca=ca.pem`.

    `lease` is how long a member may be silent before others take over its work.
    """

    vendor = "mysql"
    _links: MySQLLinks
    _session = MySQLSession
    _MISSING = (tables.NO_TABLE, "1049")

    def __init__(self, url: str, *, lease: Duration = 30, keep: Duration | None = KEEP) -> None:
        self._options = parse(url)
        super().__init__(lease, keep)

    def _reset(self) -> None:
        super()._reset()
        self._links = MySQLLinks(self._options)
        self._identity: list[Row] = []
        self._writers: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
        """A name for each of the application's connections that is to this database."""

    def __repr__(self) -> str:
        shown = (
            f"{k}={self._options[k]}" for k in ("host", "port", "database") if k in self._options
        )
        return f"MySQLStore({' '.join(shown)})"

    def _describe(self, error: object) -> str:
        if getattr(error, "code", None) == NO_PROCEDURE:  # which the next call makes again
            self._channel = None
        return super()._describe(error)

    def _tables(self, patience: float) -> tables.MySQLTables:
        try:
            return tables.MySQLTables(self._links.connect(), self._describe, patience)
        except Broken as error:
            raise StoreError(self._describe(error)) from None

    def exists(self) -> bool:
        """Say whether the database has the store's tables, and create nothing."""
        with closing(self._tables(base.PATIENCE)) as found:
            return found.version() > 0

    def _new_channel(self, link: Link) -> Channel:
        found = tables.MySQLTables(link, self._describe, base.PATIENCE)
        if not (version := found.version()) and self._has_opened:
            raise self._gone()
        if not schema.is_current(version, self) or found.missing_procedures():
            found.begin_setting_up()
            found.make_procedures()
            if not schema.is_current(found.version(), self):
                found.make_tables()
                found.send(f"INSERT INTO chainsched_schema (version) VALUES ({layout.VERSION})")
        return Channel(self._links, self._describe)

    def insert_order(self, new: Callable[..., OrderWork]) -> tuple[OrderWork, bool]:
        session = MySQLSession(self._open(), base.PATIENCE, None)
        return self._insert(new, lambda it: session.insert_work(codec.new_row(it)), session.change)

    def beside(self, sql: str) -> list[Row]:
        with closing(self._tables(base.PATIENCE)) as found:
            return found.send(sql)

    def borrow(self, connection: Any) -> Borrowed:
        theirs = super().borrow(connection)
        if theirs.driver not in self._writers:
            found = as_text(theirs.execute(_IDENTITY)[0])
            if found != self._identity and found != self._identity_now():  # as after a failover
                raise ValueError(f"the connection's database is not that of {self!r}")
            self._writers[theirs.driver] = os.urandom(8).hex()
        return theirs

    def _identity_now(self) -> list[Row]:
        self._identity = self.beside(_IDENTITY)
        return self._identity

    def _within(self, theirs: Borrowed) -> AbstractContextManager[Session]:
        return nullcontext(BorrowedSession(self._open(), theirs, self._writers[theirs.driver]))

    def snapshot(self) -> AbstractContextManager[Tables]:
        return tables.snapshot(self._tables(tables.LONG_PATIENCE), self)

    def filling(self, version: int) -> AbstractContextManager[Tables]:
        return tables.filling(self._tables(tables.LONG_PATIENCE), self, version)

    def problems(self) -> list[str]:
        try:
            self._reading(lambda session: session.query(_COULD_WRITE), min(base.PATIENCE, 2))
        except StoreError as error:
            return [str(error)]
        return []

    def _watch(
        self, tell: Callable[[News], None], member: str | None, ended: threading.Event
    ) -> None:
        while not ended.is_set():
            with suppress(Broken, Refused), closing(self._links.connect()) as link:
                self._poll(link, tell, member, ended)
            if not ended.wait(POLL):
                tell(ANYTHING)

    def _poll(
        self, link: Link, tell: Callable[[News], None], member: str | None, ended: threading.Event
    ) -> None:
        """MySQL tells nobody of a change."""
        seen = survey = None
        locking = member and f"SELECT get_lock('{lock_name(member)}', 0)".encode()
        for number in count():
            # A connection that has broken may hold that lock for a while yet.
            if locking and link.send([locking], base.PATIENCE) == [[(1,)]]:
                locking = None
            last, survey = survey, self._channel and self._channel.surveys.get(member or "")
            is_idle = survey is not None and survey is last  # or else it has just looked by itself
            before, seen = seen, link.send([_GLANCE], base.PATIENCE) if is_idle else seen
            tell(News(work=seen != before, ended=None) if number % GLANCES else ANYTHING)
            if ended.wait(POLL / GLANCES):
                return
