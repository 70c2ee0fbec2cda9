import sys

import pytest

from chainsched.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command in a folder of its own, check its exit code, and return all that it wrote."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def cli(*words, code=0):
        try:
            assert main(words) == code, capsys.readouterr()
        except SystemExit as exit:
            assert exit.code == code, capsys.readouterr()
        return "".join(capsys.readouterr())

    yield cli
    sys.modules.pop("app", None)
