"""The programs that some tests start, and where this machine has them.

As a script, it names the Debian packages of those that are missing.
"""

import glob
import os
import shutil
import sys
from typing import NamedTuple

_FOLDERS = [
    *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True),
    *os.get_exec_path(),
    "/usr/sbin",
    "/usr/lib/openssh",
    "/usr/libexec/openssh",
]
SEARCH_PATH = os.environ.get("CHAINSCHED_PROGRAM_PATH", os.pathsep.join(_FOLDERS))
MYSQLD = os.environ.get("CHAINSCHED_MYSQLD")


class Program(NamedTuple):
    name: str
    package: str
    files: tuple[str, ...]
    """It needs all of these. Within one, `|` parts the names that systems give it."""

    @property
    def is_installed(self):
        # The tests start and stop these programs in ways that Windows lacks.
        return sys.platform != "win32" and all(map(_find, self.files))

    def require(self):
        if not self.is_installed:
            raise NotInstalled(self)

    def path(self, file=None):
        """Return where that file of the program is, or else its first."""
        self.require()
        return _find(file or self.files[0])


class NotInstalled(Exception):
    """The test that meets it is left out, so no test has to declare what it starts."""

    def __init__(self, program):
        super().__init__(f"needs {program.name} (Debian's {program.package})")
        self.program = program


def _find(names):
    paths = (shutil.which(name, path=SEARCH_PATH) for name in names.split("|"))
    return next(filter(None, paths), None)


POSTGRES = Program("PostgreSQL", "postgresql", ("initdb", "pg_ctl", "pg_basebackup"))
PGBOUNCER = Program("PgBouncer", "pgbouncer", ("pgbouncer",))
MARIADB = Program("MariaDB", "mariadb-server", ("mariadbd", "mariadb-install-db"))
SSHD = Program("sshd", "openssh-server", ("sshd", "ssh-keygen", "sftp-server"))
NGINX = Program("nginx", "nginx-light", ("nginx",))
CHROMIUM = Program("Chromium", "chromium", ("chromium|chromium-browser|chrome",))


def missing():
    needed = [POSTGRES, PGBOUNCER, *([] if MYSQLD else [MARIADB]), SSHD, NGINX, CHROMIUM]
    return [program for program in needed if not program.is_installed]


def missing_packages():
    return " ".join(program.package for program in missing())


if __name__ == "__main__":
    print(missing_packages())
