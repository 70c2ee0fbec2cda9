import logging
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from mysql_server import MySQLServer
from postgres_server import PostgresServer

from chainsched import MemoryStore, MySQLStore, PostgresStore, RunLogHandler, Scheduler, SQLiteStore

pytest_plugins = ["platforms"]

BERLIN = ZoneInfo("Europe/Berlin")


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer(durable=False) as server:
        yield server


@pytest.fixture(scope="session")
def mysql():
    with MySQLServer(durable=False) as server:
        yield server


def _opener(request, tmp_path):
    if request.param == "sqlite":
        return lambda **options: SQLiteStore(tmp_path / "jobs.db", **options)
    dsn = request.getfixturevalue(request.param).new_dsn()
    kind = PostgresStore if request.param == "postgres" else MySQLStore
    return lambda **options: kind(dsn, **options)


@pytest.fixture(params=["sqlite", "postgres", "mysql"])
def open_store(request, tmp_path):
    """Each call opens the same database again, as another process would."""
    opener, opened = _opener(request, tmp_path), []
    yield lambda **options: opened.append(opener(**options)) or opened[-1]
    for store in opened:
        store.close()


@pytest.fixture(params=["memory", "sqlite", "postgres", "mysql"])
def store(request, tmp_path):
    if request.param == "memory":
        yield MemoryStore()
    else:
        yield (opened := _opener(request, tmp_path)())
        opened.close()


@pytest.fixture
def sim(store, simulation):
    """A simulation on each of the stores, from midnight on Monday 1 March 2027 in Berlin."""
    return simulation(Scheduler(timezone=BERLIN), datetime(2027, 3, 1), store=store)


@pytest.fixture
def memory_sim(simulation):
    return simulation(Scheduler(timezone=BERLIN), datetime(2027, 3, 1))


@pytest.fixture
def run_log_handler():
    logging.root.addHandler(handler := RunLogHandler())
    yield handler
    logging.root.removeHandler(handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Some tests log lone surrogates, which a worker process could not send back."""
    report = yield
    report.sections = [
        (name, text.encode(errors="backslashreplace").decode()) for name, text in report.sections
    ]
    return report
