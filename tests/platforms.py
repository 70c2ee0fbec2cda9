"""What the tests leave out on this machine and why, and what they do differently on Windows."""

import ctypes
import os
import signal
import subprocess
import sys
from collections import Counter

import pytest
from installed import NotInstalled, missing, missing_packages

WINDOWS = sys.platform == "win32"
WINE = WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")
NO_SUCH_FILE = ctypes.WinError(2).strerror.rstrip(".") if WINDOWS else "No such file or directory"

REQUIRE_PROGRAMS = os.environ.get("CHAINSCHED_REQUIRE_PROGRAMS", "0") not in ("", "0")
"""For CI: a missing program is an error, and each skip is printed with its reason."""

OWN_CONSOLE = {"creationflags": subprocess.CREATE_NO_WINDOW} if WINDOWS else {}
"""Popen's arguments for a process that is to get a `ctrl_c`."""

_CTRL_C = """
import ctypes, sys
kernel = ctypes.windll.kernel32
assert kernel.AttachConsole(int(sys.argv[1])) and kernel.SetConsoleCtrlHandler(None, True)
assert kernel.GenerateConsoleCtrlEvent(0, 0)
"""


def posix_only(reason):
    """Skip on Windows, which lacks the very thing that the test is about."""
    return pytest.mark.skipif(WINDOWS, reason=f"POSIX only: {reason}")


def linux_only(reason):
    return pytest.mark.skipif(sys.platform != "linux", reason=f"Linux only: {reason}")


def windows_only(reason):
    return pytest.mark.skipif(not WINDOWS, reason=f"Windows only: {reason}")


def not_under_wine(reason):
    return pytest.mark.skipif(WINE, reason=f"Wine {reason}")


needs_sh = posix_only("commands that are written for sh")
needs_signals = posix_only("signals")
needs_fork = posix_only("fork")
needs_users = posix_only("running as another user")
needs_symlinks = posix_only("symbolic links, which need a privilege on Windows")


def ctrl_c(process):
    """On Windows it goes to all that share the process's console, as from a keyboard."""
    if WINDOWS:
        command = [sys.executable, "-c", _CTRL_C, str(process.pid)]
        subprocess.run(
            command, check=True, capture_output=True, creationflags=subprocess.DETACHED_PROCESS
        )
    else:
        process.send_signal(signal.SIGINT)


def ask_to_end(process):
    """As a service manager does. On Windows, `terminate` kills."""
    ctrl_c(process) if WINDOWS else process.terminate()


def pytest_sessionstart(session):
    if not REQUIRE_PROGRAMS:
        return
    if names := ", ".join(program.name for program in missing()):
        raise pytest.UsageError(
            f"CHAINSCHED_REQUIRE_PROGRAMS is set, and these are missing: {names}. {_way_out()}"
        )
    if reporter := session.config.pluginmanager.get_plugin("terminalreporter"):
        reporter.reportchars += "s" * ("s" not in reporter.reportchars)


def _skip_for_want_of_a_program(item):
    try:
        return (yield)
    except NotInstalled as error:
        if REQUIRE_PROGRAMS:
            raise
        # The report takes this from an xdist worker to the process that sums up.
        item.user_properties.append(("missing_program", error.program.name))
        pytest.skip(str(error))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    return (yield from _skip_for_want_of_a_program(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    return (yield from _skip_for_want_of_a_program(item))


def pytest_terminal_summary(terminalreporter):
    counts = Counter(
        value
        for report in terminalreporter.stats.get("skipped", ())
        for key, value in getattr(report, "user_properties", ())
        if key == "missing_program"
    )
    if not counts:
        return
    terminalreporter.section(f"tests left out for want of a program: {counts.total()}", yellow=True)
    for name, count in counts.most_common():
        terminalreporter.line(f"{count:>6} for want of {name}")
    terminalreporter.line(_way_out())


def _way_out():
    if WINDOWS:
        return "The tests do not start these programs on Windows."
    return f"To run all tests, on Debian or Ubuntu: apt-get install {missing_packages()}"
