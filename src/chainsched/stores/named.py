"""The store that a path, a URL or a DSN stands for."""

import re
from typing import Any

_MYSQL = re.compile(r"(mysql|mariadb)(\+\w+)?://")
_POSTGRES = re.compile(r"postgres(ql)?://|(.*\s)?(host|hostaddr|dbname|service|user|password)\s*=")


def is_dsn(name: str) -> bool:
    """Whether it names a database on a PostgreSQL or MySQL server, and not a file."""
    return bool(_MYSQL.match(name) or _POSTGRES.match(name))


def store_on_server(dsn: str, **options: Any) -> Any:
    """Return the store that the DSN names. Raise ValueError also if its extra is not installed."""
    try:
        if _MYSQL.match(dsn):
            from chainsched.stores.sql.dialects.mysql.store import MySQLStore

            return MySQLStore(dsn, **options)
        if "://" in dsn and not _POSTGRES.match(dsn):
            raise ValueError("a store is a SQLite file, a postgresql:// URL or a mysql:// URL")
        from chainsched.stores.sql.dialects.postgres.store import PostgresStore

        return PostgresStore(dsn, **options)
    except ImportError as error:
        raise ValueError(str(error)) from None
