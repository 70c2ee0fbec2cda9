"""Connecting to PostgreSQL, and the pool of those connections."""

import threading
import time
from contextlib import suppress
from typing import Any, Self

import psycopg
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from chainsched.stores.sql.dialects.postgres.link import Link
from chainsched.stores.sql.server.links import NONE_FREE, POOL_SIZE, Broken, Links

# A peer that has vanished must not be waited for by the system's default of hours.
_DEFAULTS = {
    "application_name": "chainsched",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}


class PostgresLinks(Links):
    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__()
        primary = {"target_session_attrs": "read-write"} if "," in options.get("host", "") else {}
        self._options = {**_DEFAULTS, **primary, **options, "client_encoding": "utf8"}
        self._options |= {"autocommit": True, "prepare_threshold": None}
        self._lock = threading.Lock()  # guards `_pool`
        self._pool: ConnectionPool[Link] | None = None
        self._lenders: dict[Link, ConnectionPool[Link]] = {}
        self._failures: list[Exception] = []
        """Why the pool, which connects on a thread of its own, last could not."""

    def connect(self, **options: Any) -> Link:
        try:
            return Link.connect(**self._options | options)
        except psycopg.Error as error:
            raise Broken(str(error)) from None

    def _give_to_pool(self, link: Link) -> None:
        pool = self._lenders.pop(link)
        if link.closed:
            self._drop(pool)
        link.close() if pool.closed else pool.putconn(link)

    def _take_pooled(self, deadline: float) -> Link:
        while True:
            with self._lock:
                pool = self._pool = self._pool or self._new_pool()
                failures = self._failures
            with suppress(PoolTimeout, PoolClosed):
                self._lenders[link := pool.getconn(timeout=0.05)] = pool
                return link
            if failures and not pool.get_stats().get("pool_available"):
                self._drop(pool)
                raise Broken(str(failures[-1]))
            if time.monotonic() > deadline:
                raise Broken(NONE_FREE)

    def _new_pool(self) -> ConnectionPool[Link]:
        self._failures = failures = []

        class Pooled(Link):
            @classmethod
            def connect(cls, conninfo: str = "", **options: Any) -> Self:
                try:
                    return super().connect(conninfo, **options)
                except psycopg.Error as error:
                    failures.append(error)
                    raise

        return ConnectionPool[Link](
            connection_class=Pooled,
            kwargs=self._options,
            min_size=0,
            max_size=POOL_SIZE,
            max_idle=60,
            num_workers=1,
            name="chainsched",
            open=True,
        )

    def _drop(self, pool: ConnectionPool[Link] | None) -> None:
        with self._lock:
            self._pool = None if self._pool is pool else self._pool
        if pool is not None:
            # Its thread may wait for a silent server, and it complains if it must leave one.
            closing = threading.Thread(target=pool.close, args=(30,), daemon=True)
            try:
                closing.start()
                closing.join(0.1)
            except RuntimeError:  # the interpreter is exiting
                pool.close(1)

    def _empty_pool(self) -> None:
        self._drop(self._pool)
