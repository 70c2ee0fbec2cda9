"""The app in a project, whose own tests are in `probe`."""

import os
import sys
from pathlib import Path

import psycopg
import pytest

SQLITE_FILE = 'DATABASES["default"]["TEST"] = {"NAME": "test.db"}'
POOL = 'DATABASES["default"]["OPTIONS"]["pool"] = {"min_size": 3, "max_size": 3}'


@pytest.fixture
def project(site):
    site.add_probes()
    site.env["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent.parent), *sys.path])
    return site


def test_a_projects_tests_pass_on_postgres_and_leave_production_alone(project, postgres):
    project.use_postgres(postgres)
    assert "\nOK\n" in project.manage("test", "probe.simulated", "probe.real")
    with psycopg.connect(project.env["DATABASE_URL"]) as production:
        assert not production.execute("SELECT FROM pg_tables WHERE schemaname = 'public'").rowcount
    assert not postgres.sql(f"SELECT 1 FROM pg_database WHERE datname = 'test_{project.database}'")


def test_a_projects_tests_pass_on_mysql_and_leave_production_alone(project, mysql):
    project.use_mysql(mysql)
    assert "\nOK" in project.manage("test", "probe.simulated", "probe.real")
    assert not mysql.sql(f"SHOW TABLES IN {project.database}")
    assert not mysql.sql(f"SHOW DATABASES LIKE 'test_{project.database}'")


def test_connections_of_djangos_pool_are_renewed_and_given_back(project, postgres):
    project.use_postgres(postgres)
    project.set(POOL)
    assert "\nOK\n" in project.manage("test", "probe.real.Connections")


def test_a_projects_tests_pass_on_a_sqlite_file(project):
    project.set(SQLITE_FILE)
    assert "\nOK" in project.manage("test", "probe.simulated", "probe.real")
    assert list(project.folder.glob("*.db*")) == []


def test_a_projects_tests_pass_in_memory_and_in_parallel(project):
    labels = ("probe.simulated", "probe.real.Transactions")
    assert "\nOK\n" in project.manage("test", "--parallel=2", *labels)
    assert list(project.folder.glob("*.db*")) == []


def test_tests_without_a_database_never_reach_production(project):
    assert "\nOK\n" in project.manage("test", "probe.no_database")
    assert list(project.folder.glob("*.db*")) == []


def test_no_scheduler_starts_on_a_database_in_memory(site):
    site.set('DATABASES["default"]["NAME"] = ":memory:"')
    assert "in memory; simulate" in site.manage("runscheduler", "--noreload", code=1)


def test_the_store_takes_the_databases_options_and_role(site, postgres):
    site.use_postgres(postgres)
    role = f"owner_of_{site.database}"
    postgres.sql(f"CREATE ROLE {role} SUPERUSER")
    site.set(
        f'DATABASES["default"]["OPTIONS"] |= {{"assume_role": "{role}", "isolation_level": 3}}',
        'CHAINSCHED = {"SCHEMA": "jobs"}',
    )
    site.manage("migrate")
    with psycopg.connect(site.env["DATABASE_URL"]) as database:
        sql = "SELECT schemaname, tableowner FROM pg_tables WHERE tablename = 'chainsched_work'"
        assert database.execute(sql).fetchall() == [("jobs", role)]


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ('CHAINSCHED = {"THREDS": 2}', 'no setting "THREDS"; did you mean "THREADS"?'),
        ('CHAINSCHED = {"DATABASE": "jobs"}', 'DATABASES has no "jobs"'),
        ('CHAINSCHED = {"MODULES": "shop.more"}', 'CHAINSCHED["MODULES"] must be a list'),
        ('DATABASES["default"]["ENGINE"] = "django.db.backends.dummy"', "PostgreSQL or SQLite"),
        ('DATABASES["default"]["OPTIONS"] = {"transaction_mode": "DEFERRED"}', "chainsched.W001"),
    ],
)
def test_a_bad_setting_is_named(site, setting, words):
    site.set(setting)
    assert words in site.manage("check", "--fail-level=WARNING", code=1)
