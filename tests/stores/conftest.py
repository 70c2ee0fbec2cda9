import pytest
from stores.sites import Site


@pytest.fixture
def sqlite_site(tmp_path):
    with Site(tmp_path / "jobs.db", tmp_path) as site:
        yield site


@pytest.fixture
def postgres_site(postgres, tmp_path):
    with Site(postgres.new_dsn(), tmp_path) as site:
        yield site


@pytest.fixture
def mysql_site(mysql, tmp_path):
    with Site(mysql.new_dsn(), tmp_path) as site:
        yield site


@pytest.fixture(params=["sqlite", "postgres", "mysql"])
def site(request):
    return request.getfixturevalue(f"{request.param}_site")


@pytest.fixture(params=["postgres", "mysql"])
def server_site(request):
    return request.getfixturevalue(f"{request.param}_site")
