"""A transaction of each library whose connections `connection=` takes, behind one async face."""

import inspect
import re
import sqlite3
from contextlib import asynccontextmanager, closing
from urllib.parse import parse_qs, urlsplit

import aiomysql
import asyncpg
import mysql_server
import psycopg
import sqlalchemy
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

SQLITE = ["sqlite3", "alchemy", "session", "async alchemy", "async session"]
POSTGRES = ["psycopg", "async psycopg", "asyncpg", "asyncpg pool", *SQLITE[1:]]
MYSQL = ["pymysql", "aiomysql", *SQLITE[1:]]
KINDS = {"sqlite": SQLITE, "postgres": POSTGRES, "mysql": MYSQL}
ALL = [(database, kind) for database, kinds in KINDS.items() for kind in kinds]


class Rollback(Exception):
    pass


async def call(method, *args, connection, **options):
    """Call it, or its twin if the connection is async."""
    if re.search("async|aio", str(type(connection)), re.IGNORECASE):
        method = getattr(method.__self__, f"a{method.__name__}")
    result = method(*args, connection=connection, **options)
    return await result if inspect.iscoroutine(result) else result


def _for_asyncpg(dsn):
    base, path = dsn.partition("?")[0], parse_qs(urlsplit(dsn).query)["options"][0].split("=")[1]
    return base, {"server_settings": {"search_path": path}}


@asynccontextmanager
async def transaction(kind, target):
    """It commits, and closes its connection. After `Rollback` it rolls back."""
    try:
        async with _transaction(kind, str(target)) as connection:
            yield connection
    except Rollback:
        pass


@asynccontextmanager
async def _transaction(kind, target):
    is_postgres, is_mysql = target.startswith("postgresql"), target.startswith("mysql")
    if kind == "sqlite3":
        with closing(sqlite3.connect(target)) as connection, connection:
            yield connection
    elif kind == "pymysql":
        with mysql_server.connect(target, charset="latin1") as connection:
            yield connection
            connection.commit()
    elif kind == "aiomysql":
        url = urlsplit(target)
        login = url.hostname, url.username, url.password, url.path[1:], url.port
        async with aiomysql.connect(*login) as connection:
            yield connection
            await connection.commit()
    elif kind == "psycopg":
        with psycopg.connect(target) as connection:
            yield connection
    elif kind == "async psycopg":
        async with await psycopg.AsyncConnection.connect(target) as connection:
            yield connection
    elif kind.startswith("asyncpg"):
        dsn, options = _for_asyncpg(target)
        pool = asyncpg.create_pool(dsn, min_size=1, max_size=1, **options)
        async with pool, pool.acquire() as lent, lent.transaction():
            yield lent if kind.endswith("pool") else lent._con
    elif kind.startswith("async"):
        url, options = _for_asyncpg(target) if is_postgres else (f"sqlite:///{target}", {})
        driver = "+asyncpg:" if is_postgres else "+aiosqlite:"
        url, driver = (target.partition("?")[0], "+aiomysql:") if is_mysql else (url, driver)
        engine = create_async_engine(url.replace(":", driver, 1), connect_args=options)
        try:
            if kind.endswith("session"):
                async with AsyncSession(engine) as session, session.begin():
                    yield session
            else:
                async with engine.begin() as connection:
                    yield connection
        finally:
            await engine.dispose()
    else:
        url = target.replace(":", "+psycopg:", 1) if is_postgres else f"sqlite:///{target}"
        url = target.replace(":", "+pymysql:", 1).partition("?")[0] if is_mysql else url
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        with Session(engine) if kind == "session" else engine.connect() as connection:
            yield connection
            connection.commit()
