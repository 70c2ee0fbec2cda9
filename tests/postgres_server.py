"""A real PostgreSQL in a temporary folder, on loopback."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import psycopg
from installed import PGBOUNCER, POSTGRES

PASSWORD = "s3cr3t-word"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class PostgresServer:
    def __init__(self, durable=True, **settings):
        POSTGRES.require()
        self.port = free_port()
        self._folder = tempfile.mkdtemp(prefix="chainsched-pg-")
        self._data = os.path.join(self._folder, "data")
        self._user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        self._settings = f"-p {self.port} -h 127.0.0.1 -k {self._folder} -c max_connections=200"
        self._settings += "" if durable else " -c fsync=off"
        self._settings += "".join(f" -c {name}={value}" for name, value in settings.items())
        self._numbers = itertools.count()

    def __enter__(self):
        password_file = os.path.join(self._folder, "password")
        with open(password_file, "w") as file:
            file.write(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        login = ("-U", "tester", "-A", "password", "--pwfile", password_file)
        self._run("initdb", "-N", "-E", "UTF8", "--locale", "C", *login)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", f"{self._folder}/log", "-o", self._settings)

    def stop(self):
        """As a crash would."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    @property
    def dsn(self):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def sql(self, statement):
        with psycopg.connect(self.dsn, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    @contextmanager
    def standby(self):
        """Yield a running server that follows this one."""
        other = PostgresServer(durable=False)
        if self._user:
            shutil.chown(other._folder, self._user)
        other._run("pg_basebackup", "-R", "-N", "-c", "fast", "-d", self.dsn)
        other.start()
        try:
            yield other
        finally:
            other.__exit__()

    @contextmanager
    def pooler(self):
        """Yield the DSN of a PgBouncer in transaction mode, with one connection to this server."""
        port, settings, users = (
            free_port(),
            Path(self._folder, "pooler.ini"),
            Path(self._folder, "users"),
        )
        users.write_text(f'"tester" "{PASSWORD}"')
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = plain\nauth_file = {users}\n"
            "pool_mode = transaction\ndefault_pool_size = 1\n"
        )
        with subprocess.Popen(
            [PGBOUNCER.path(), settings], user=self._user, stderr=subprocess.PIPE
        ) as pooler:
            try:
                assert any(b"process up" in line for line in pooler.stderr)
                threading.Thread(target=pooler.stderr.read, daemon=True).start()
                yield self.dsn.replace(f":{self.port}/", f":{port}/")
            finally:
                pooler.kill()

    def new_dsn(self):
        """Return the DSN of an empty schema."""
        name = f"test_{next(self._numbers)}"
        self.sql(f"CREATE SCHEMA {name}")
        return f"{self.dsn}?options=-csearch_path%3D{name}"

    def _run(self, name, *args):
        command = [POSTGRES.path(name), "-D", self._data, *args]
        subprocess.run(command, check=True, user=self._user, cwd="/", stdout=subprocess.DEVNULL)
