"""The project's chores. With no session named, `nox` runs the checks and the tests."""

import os
import subprocess
import sys
from itertools import chain
from pathlib import Path

import nox

nox.options.sessions = ["check", "tests"]

FOR_WINE = ("bcrypt<4.1.3", "cryptography<42.0.6", "pydantic<2.7")
"""Later releases need bcryptprimitives.dll, which Wine 8 lacks."""


@nox.session
def check(session):
    """Lint, types and the import contract."""
    session.install("-e", ".[dev]")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")


@nox.session
def docs(session):
    """Build the manual and the reference into build/site. A warning is an error."""
    session.install("-e", ".[docs]")
    # Afresh, as Sphinx does not warn again of a page that it has already read.
    options = ("-qWE", "-c", "docs/site", "-d", "build/doctrees")
    session.run("sphinx-build", *options, ".", "build/site", *session.posargs)


@nox.session(python=["3.11", "3.12", "3.13", "3.14"])
def tests(session):
    session.install("-e", ".[dev]")
    session.run("pytest", *session.posargs)


@nox.session(python="3.11")
def lowest(session):
    """The tests, with each dependency that users get at the oldest release that is allowed."""
    project = nox.project.load_toml("pyproject.toml")["project"]
    extras = (
        needs
        for name, needs in project["optional-dependencies"].items()
        if name not in ("dev", "docs", "bench")
    )
    floors = (need.replace(">=", "==", 1) for need in chain(project["dependencies"], *extras))
    session.install("-e", ".[dev]", *floors)
    session.run("pytest", *session.posargs)


@nox.session
def windows(session):
    """The tests on Windows. Elsewhere its Python runs under Wine, and comes from micromamba."""
    if sys.platform == "win32":
        session.install("-e", ".[dev]")
        session.run("pytest", *session.posargs)
        return
    # Two levels down, or Python would take the session's virtual environment for its own.
    folder = Path(session.virtualenv.location).resolve() / "windows"
    python = folder / "python" / "python.exe"
    wine = {
        "WINEPREFIX": str(folder / "wine"),
        "WINEDEBUG": "-all",
        # Python asks WMI for the system's version, which crashes Wine 8. No window may open.
        "WINEDLLOVERRIDES": "wbemprox,winedbg.exe,winemenubuilder.exe,mscoree,mshtml=",
    }
    _set_up_wine(session, python, wine)
    # Wine cannot hand a file or a terminal to Python as a standard stream.
    command = ["wine", python, "-m", "pytest", *session.posargs]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    tests = subprocess.Popen(command, env=os.environ | wine, **pipes)
    # Not this process, which would wait for whatever a failed test has left running.
    subprocess.Popen(["cat"], stdin=tests.stdout)
    if tests.wait():
        session.error(f"pytest exited with code {tests.returncode}")


def _set_up_wine(session, python, wine):
    version, prefix = "3.12", python.parent
    create = ("create", "-qy", "-p", prefix, "--platform", "win-64", "-c", "conda-forge")
    session.run_install("micromamba", *create, f"python={version}", external=True)
    # Unlike pip, uv picks the dependencies by the platform that it installs for.
    session.install("uv")
    platform = ("--python-platform", "windows", "--python-version", version)
    packages = prefix / "Lib" / "site-packages"
    target = ("--target", packages)
    session.run_install("uv", "pip", "install", "-q", *platform, *target, "-e", ".[dev]", *FOR_WINE)
    # Wine 8 crashes in this call, and shutil does without it.
    (packages / "wine.pth").write_text("import _winapi; vars(_winapi).pop('CopyFile2', None)\n")
    session.run_install("wine", "winecfg", "-v", "win10", env=wine, external=True)


@nox.session
def chaos(session):
    """Overload, kill, freeze and cut off real processes, at full size."""
    session.install("-e", ".[dev]")
    files = ("tests/stores/test_chaos.py", "tests/stores/test_load.py")
    arguments = (*files, "--timeout=1800", "-s", *session.posargs)
    session.run("pytest", *arguments, env={"CHAINSCHED_CHAOS": "1"})


@nox.session
def soak(session):
    """Churn for 20 minutes, or as many as are given, and check that nothing grows."""
    session.install("-e", ".[postgres]")
    session.run("python", "-m", "benchmarks.soak", *session.posargs)


@nox.session
def bench(session):
    """Measure against the peers; name some, as in `nox -s bench -- engine.bursts chains`."""
    session.install("-e", ".[bench]")
    session.run("python", "-m", "benchmarks", *session.posargs)
