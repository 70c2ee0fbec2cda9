import os
import sys
from datetime import datetime
from textwrap import dedent

import pytest

from chainsched import config


@pytest.fixture(autouse=True)
def apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    sys.modules.pop("our_tasks", None)


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).lstrip("\n"), "utf-8")
        return path

    return write


@pytest.fixture
def run(simulation):
    """Simulates a configuration from midnight on Monday 1 March 2027."""
    return lambda path, **options: simulation(config.load(path), datetime(2027, 3, 1), **options)


@pytest.fixture
def problems(tmp_path):
    return lambda path, profile=None: [
        str(problem).replace(f"{tmp_path}{os.sep}", "").replace(f"live{os.sep}", "live/")
        for problem in config.check(path, profile)
    ]
