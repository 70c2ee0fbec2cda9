"""What the tests leave out on Windows, and why."""

import sys

import pytest

WINDOWS = sys.platform == "win32"

SERVERS = {"postgres", "mysql", "mariadb"}
"""The fixtures, and the parameters, that stand for a server program which a test starts."""

needs_server = pytest.mark.needs_server
"""For a test that starts such a program in any other way."""


def posix_only(reason):
    """Skip on Windows, which lacks the very thing that the test is about."""
    return pytest.mark.skipif(WINDOWS, reason=f"POSIX only: {reason}")


def pytest_configure(config):
    config.addinivalue_line("markers", "needs_server: starts a Linux server program")


def pytest_collection_modifyitems(config, items):
    if WINDOWS:
        config.hook.pytest_deselected(items=[item for item in items if _needs_server(item)])
        items[:] = [item for item in items if not _needs_server(item)]


def _needs_server(item):
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    words = {*item.fixturenames, *(value for value in values if isinstance(value, str))}
    return bool(words & SERVERS or item.get_closest_marker("needs_server"))
