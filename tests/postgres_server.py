"""A real PostgreSQL in a temporary folder, on loopback."""

import glob
import itertools
import os
import shutil
import socket
import subprocess
import tempfile

import psycopg

PASSWORD = "s3cr3t-word"


def _program(name):
    found = sorted(glob.glob(f"/usr/lib/postgresql/*/bin/{name}")) or [shutil.which(name)]
    if found[-1] is None:
        raise RuntimeError(f"the tests need PostgreSQL's {name}; install the postgresql package")
    return found[-1]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class PostgresServer:
    def __init__(self, durable=True, **settings):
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

    def new_dsn(self):
        """Return the DSN of an empty schema."""
        name = f"test_{next(self._numbers)}"
        dsn = f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        with psycopg.connect(dsn, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{dsn}?options=-csearch_path%3D{name}"

    def _run(self, name, *args):
        command = [_program(name), "-D", self._data, *args]
        subprocess.run(command, check=True, user=self._user, cwd="/", stdout=subprocess.DEVNULL)
