"""Opening a store on a server, and giving each call its session."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from math import inf
from typing import Any, Generic, TypeVar

from chainsched.stores import base
from chainsched.stores.base import News, StoreError
from chainsched.stores.sql.server.links import Broken, Links, Refused
from chainsched.stores.sql.server.session import Channel
from chainsched.stores.sql.session import Session
from chainsched.stores.sql.store import SqlStore

POLL = 0.25
"""Seconds between looks where no notification arrives."""
ANYTHING = News(True, -inf, True, None)
T = TypeVar("T")
C = TypeVar("C", bound=Channel)


class ServerStore(SqlStore, Generic[C]):
    is_serial = _has_opened = False
    _links: Links
    _options: dict[str, Any]
    _session: Callable[[C, float, str | None], Session]
    _MISSING: tuple[str, ...]
    """The codes for a missing database, schema, table or routine."""

    def _reset(self) -> None:
        super()._reset()
        self._channel: C | None = None
        self._opening = threading.Lock()

    def _new_channel(self, link: Any) -> C:
        """Make the tables, or migrate them, if need be."""
        raise NotImplementedError

    def _describe(self, error: object) -> str:
        if error is None:
            return repr(self)
        if self._has_opened and getattr(error, "code", None) in self._MISSING:
            self._channel = None
            return str(self._gone())
        text, password = " ".join(str(error).split()), self._options.get("password")
        return f"{self!r}: {text.replace(password, '***') if password else text}"

    def _directly(self, action: Callable[[Any], T]) -> T:
        """On a connection of its own."""
        try:
            link = self._links.connect()
            try:
                return action(link)
            finally:
                link.close()
        except (Broken, Refused) as error:
            raise StoreError(self._describe(error)) from None

    def _open(self) -> C:
        if (channel := self._channel) is not None:
            return channel
        # Or each of a server's threads would make a connection of its own for this.
        if not self._opening.acquire(timeout=2 * base.PATIENCE):
            raise StoreError(f"{self!r} is still being opened by another thread")
        try:
            self._channel = channel = self._channel or self._directly(self._new_channel)
            self._has_opened = True
            return channel
        finally:
            self._opening.release()

    def _reading(self, action: Callable[[Session], T], patience: float | None) -> T:
        return action(self._session(self._open(), patience or base.PATIENCE, None))

    def _writing(self, action: Callable[[Session], T], member: str | None) -> T:
        # A member must notice a silent connection in time to renew its lease on another.
        patience = min(base.PATIENCE, max(self.lease / 5, 1)) if member else base.PATIENCE
        return action(self._session(self._open(), patience, member))

    def dedicated(self) -> AbstractContextManager[None]:
        return self._links.dedicated()

    def _forget(self, member: str) -> None:
        super()._forget(member)
        self._links.forget(member)
        if (channel := self._channel) is not None:
            channel.surveys.pop(member, None)

    def close(self) -> None:
        """Close the connections that are not in use. The next use opens one again."""
        self._channel = None
        self._links.close()

    def __del__(self) -> None:
        if hasattr(self, "_links"):
            self.close()
