"""A real MariaDB in a temporary folder, on loopback; or the MySQL that CHAINSCHED_MYSQLD names."""

import itertools
import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import pymysql
from installed import MARIADB, MYSQLD
from postgres_server import PASSWORD, free_port

# Nothing that a server is commonly set to may matter.
_UNHELPFUL = {
    "character-set-server": "latin1",
    "collation-server": "latin1_swedish_ci",
    "sql-mode": "",
    "default-storage-engine": "MyISAM",
    "default-time-zone": "+05:30",
}


class _Connection(pymysql.Connection):
    def execute(self, statement):
        """As sqlite3 and psycopg have it."""
        (cursor := self.cursor()).execute(statement)
        return cursor

    def close(self):
        if self.open:
            super().close()


def connect(url, **options):
    parts = urlsplit(url)
    login = {"user": parts.username, "password": parts.password, "database": parts.path[1:] or None}
    return _Connection(host=parts.hostname, port=parts.port, ssl_disabled=True, **login, **options)


def sql(url, statement):
    """Take standard SQL, and give text for the columns that keep it as bytes."""
    with connect(url, autocommit=True, sql_mode="ANSI,NO_BACKSLASH_ESCAPES") as connection:
        cursor = connection.execute(re.sub(r'(?<!")\b(key|rank)\b', r'"\1"', statement))
        if not cursor.description:
            return None
        names = [column[0] for column in cursor.description]
        return [
            tuple(
                value.decode() if isinstance(value, bytes) and name != "log" else value
                for name, value in zip(names, row, strict=True)
            )
            for row in cursor
        ]


class MySQLServer:
    def __init__(self, durable=True, **settings):
        self._program = MYSQLD or MARIADB.path()
        self.port = free_port()
        # A new store's tables take ten times as long on a disk.
        in_memory = "/dev/shm" if not durable and _has_room("/dev/shm") else None
        self._folder = tempfile.mkdtemp(prefix="chainsched-my-", dir=in_memory)
        self._numbers = itertools.count()
        settings = _UNHELPFUL | {
            "datadir": f"{self._folder}/data",
            "tmpdir": self._folder,
            "socket": f"{self._folder}/socket",
            "pid-file": f"{self._folder}/pid",
            "log-error": f"{self._folder}/log",
            "bind-address": "127.0.0.1",
            "port": self.port,
            "max-connections": 300,
            "innodb-buffer-pool-size": "512M",
            "innodb-file-per-table": 0,
            "innodb-flush-log-at-trx-commit": 1 if durable else 2,
            **({"user": "root"} if os.geteuid() == 0 else {}),
            **({"mysqlx": 0, "skip-log-bin": 1} if MYSQLD else {}),
            **settings,
        }
        self._settings = ["--no-defaults", *(f"--{name}={it}" for name, it in settings.items())]

    def __enter__(self):
        first = Path(self._folder, "first.sql")
        first.write_text(
            f"CREATE USER IF NOT EXISTS tester@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
            "GRANT ALL ON *.* TO tester@'127.0.0.1' WITH GRANT OPTION;\n"
        )
        if MYSQLD:
            making = [MYSQLD, *self._settings, "--initialize-insecure"]
        else:
            making = [MARIADB.path("mariadb-install-db"), *self._settings, "--skip-test-db"]
        subprocess.run(making, check=True, capture_output=True)
        self._settings += [f"--init-file={first}", "--skip-name-resolve"]
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        command = [self._program, *self._settings]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        while True:
            assert self._process.poll() is None, Path(self._folder, "log").read_text()
            with suppress(pymysql.Error):
                return self.sql("SELECT 1")
            time.sleep(0.02)

    def stop(self):
        """As a crash would."""
        self._process.kill()
        self._process.wait()

    def url(self, database=""):
        return f"mysql://tester:{PASSWORD}@127.0.0.1:{self.port}/{database}?ssl-mode=DISABLED"

    def sql(self, statement):
        return sql(self.url(), statement)

    def new_dsn(self):
        """Return the URL of an empty database."""
        name = f"test_{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        return self.url(name)


def _has_room(folder):
    return os.path.isdir(folder) and shutil.disk_usage(folder).free > 4 * 2**30
