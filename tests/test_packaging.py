import tomllib
from pathlib import Path

from packaging.requirements import Requirement


def test_it_installs_beside_celery_and_botocore():
    """Celery pins dateutil to this release, and botocore wants one below 3."""
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    allowed = {need.name: need.specifier for need in map(Requirement, project["dependencies"])}
    assert "2.9.0.post0" in allowed["python-dateutil"]
