"""Django can be set up once in a process, so each test runs a copy of the example's project."""

import itertools
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from platforms import OWN_CONSOLE

HERE = Path(__file__).parent
EXAMPLE = HERE.parent.parent / "examples" / "django_site"
_numbers = itertools.count()


class Site:
    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        self.env = {**os.environ, "PYTHONUNBUFFERED": "1", "DJANGO_SETTINGS_MODULE": "settings"}
        self.env.pop("DATABASE_URL", None)
        shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("*.db*"))

    def use_postgres(self, server):
        self.database = f"site_{next(_numbers)}"
        server.sql(f"CREATE DATABASE {self.database}")
        self.env["DATABASE_URL"] = f"{server.dsn.rpartition('/')[0]}/{self.database}"

    def use_mysql(self, server):
        url = urlsplit(server.new_dsn())
        self.database = url.path[1:]
        login = {"USER": url.username, "PASSWORD": url.password, "HOST": url.hostname}
        database = {"ENGINE": "django.db.backends.mysql", "NAME": self.database, "PORT": url.port}
        options = {"ssl_disabled": True, "init_command": "SET default_storage_engine = InnoDB"}
        self.set(
            "import pymysql; pymysql.install_as_MySQLdb()",
            f'DATABASES["default"] = {database | login | {"OPTIONS": options}}',
        )

    def add_probes(self):
        shutil.copytree(HERE / "probe", self.folder / "probe")
        self.set(
            'INSTALLED_APPS += ["probe"]',
            'TASKS = {"default": {"BACKEND": "chainsched.django.TaskBackend"}}',
            'TASKS["default"]["QUEUES"] = ["default", "mail"]',
        )

    def set(self, *lines):
        with (self.folder / "settings.py").open("a") as file:
            print(*lines, sep="\n", file=file)

    def start(self, *args):
        process = subprocess.Popen(
            [sys.executable, *args],
            cwd=self.folder,
            env=self.env,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            **OWN_CONSOLE,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.terminate)
        return process

    def run(self, *args, code=0):
        process = self.start(*args)
        output = process.communicate()[0]
        assert process.returncode == code, output
        return output

    def manage(self, *args, code=0):
        return self.run("manage.py", *args, code=code)


@pytest.fixture
def site(tmp_path):
    with ExitStack() as stack:
        yield Site(tmp_path / "site", stack)
