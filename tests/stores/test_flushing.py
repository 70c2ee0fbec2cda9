"""Commits reach PostgreSQL's disk, whatever its `synchronous_commit` says."""

import pytest
from postgres_server import PostgresServer
from stores.sites import Site

SETTING = "SELECT current_setting('synchronous_commit')"


def with_setting(dsn, value):
    return f"{dsn}%20-csynchronous_commit%3D{value}"


def record_settings(site):
    """Have the server write down the setting that is in force as each order is committed."""
    site.client.orders.count()
    site.sql(
        "CREATE TABLE seen (setting TEXT); "
        "CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS "
        f"$$ BEGIN INSERT INTO seen {SETTING}; RETURN NULL; END $$; "
        "CREATE CONSTRAINT TRIGGER see AFTER INSERT ON chainsched_work "
        "INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION see()"
    )


def test_accepted_orders_outlast_a_crash_of_a_server_that_does_not_wait_for_its_disk(tmp_path):
    lazy = {"synchronous_commit": "off", "wal_writer_delay": "10s"}
    with PostgresServer(durable=False, **lazy) as server, Site(server.new_dsn(), tmp_path) as site:
        orders = site.client.orders

        def add_on_their_connection():
            (connection := site.connect()).autocommit = True
            orders.add("three", connection=connection)

        adds = [lambda: orders.add("three"), lambda: orders.add_many("three", [{}])]
        for number, add in enumerate([*adds, add_on_their_connection], 1):
            for _ in range(5):
                add()
            server.stop()
            server.start()
            assert orders.count() == 5 * number


@pytest.mark.parametrize(
    ("given", "flush", "used"),
    [("off", True, "on"), ("remote_apply", True, "remote_apply"), ("off", False, "off")],
)
def test_only_off_is_overruled_and_only_unless_asked(postgres, tmp_path, given, flush, used):
    with Site(with_setting(postgres.new_dsn(), given), tmp_path) as site:
        record_settings(site)
        orders = site.scheduler(flush=flush).orders
        orders.add("three")
        orders.add_many("three", [{}])
        assert site.sql("SELECT * FROM seen") == [(used,)] * 2


@pytest.mark.parametrize("autocommit", [False, True])
def test_the_applications_connection_keeps_its_setting(postgres, tmp_path, autocommit):
    with Site(with_setting(postgres.new_dsn(), "off"), tmp_path) as site:
        (connection := site.connect()).autocommit = autocommit
        site.client.orders.add("three", connection=connection)
        assert connection.execute(SETTING).fetchall() == [("off",)]
        with connection.transaction():
            site.client.orders.add("three", connection=connection)
            assert connection.execute(SETTING).fetchall() == [("off",)]
