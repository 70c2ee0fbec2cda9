"""What a run of the tests does on a machine that lacks their programs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from platforms import posix_only

pytestmark = posix_only("programs that the tests start")

TESTS = """
import pytest
from installed import NGINX, PGBOUNCER, POSTGRES

@pytest.fixture(scope="session")
def server():
    POSTGRES.require()

@pytest.mark.parametrize("number", range(3))
def test_by_a_fixture(server, number): ...

def test_by_itself():
    PGBOUNCER.path()

def test_with_one_that_is_there():
    NGINX.path()

def test_with_another_reason():
    pytest.skip("not today")
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "test_some.py").write_text(TESTS)

    def run(programs, *args, required=""):
        for name in programs.split():
            (tmp_path / name).touch(0o755)
        env = os.environ | {
            "CHAINSCHED_PROGRAM_PATH": str(tmp_path),
            "CHAINSCHED_REQUIRE_PROGRAMS": required,
            "CHAINSCHED_MYSQLD": "",
            "PYTHONPATH": str(Path(__file__).parent),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }
        command = [sys.executable, "-m", "pytest", "-p", "platforms", *args]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    return run


@pytest.mark.parametrize("args", [(), ("-p", "xdist.plugin", "-n", "2")], ids=["alone", "xdist"])
def test_it_says_how_many_it_left_out_and_what_to_install(run, args):
    code, output = run("nginx chrome", *args)
    assert code == 0 and "1 passed, 5 skipped" in output
    assert "3 for want of PostgreSQL\n" in output and "1 for want of PgBouncer\n" in output
    assert "apt-get install postgresql pgbouncer mariadb-server openssh-server\n" in output


def test_where_programs_are_required_a_missing_one_is_an_error(run):
    code, output = run("nginx chrome", required="1")
    assert code != 0 and "missing: PostgreSQL, PgBouncer, MariaDB, sshd." in output


def test_where_programs_are_required_each_skip_has_its_reason(run):
    servers = "initdb pg_ctl pg_basebackup pgbouncer mariadbd mariadb-install-db nginx"
    code, output = run(f"{servers} sshd ssh-keygen sftp-server chromium", required="1")
    assert code == 0 and "5 passed, 1 skipped" in output and "not today" in output
