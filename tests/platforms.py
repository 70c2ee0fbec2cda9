"""What the tests do differently on Windows, what they leave out there, and why."""

import ctypes
import signal
import subprocess
import sys

import pytest

WINDOWS = sys.platform == "win32"
WINE = WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")
NO_SUCH_FILE = ctypes.WinError(2).strerror.rstrip(".") if WINDOWS else "No such file or directory"

SERVERS = {"postgres", "mysql", "browser", "sshd", "sftp"}
"""The fixtures, and the parameters, that stand for a Linux program which a test starts."""

needs_server = pytest.mark.needs_server
"""For a test that starts such a program in any other way."""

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
