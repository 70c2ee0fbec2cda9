"""What is particular to MySQL and MariaDB. The other files try each of the stores alike."""

import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from urllib.parse import quote

import mysql_server
import pymysql
import pytest
import trustme
from mysql_server import MySQLServer
from postgres_server import PASSWORD
from stores.sites import Site
from watching import WAIT, eventually, nothing

from chainsched import Fork, Job, JobChain, Limit, MySQLStore, Scheduler, StoreError, Wait
from chainsched.cli import main
from chainsched.stores.sql import schema
from chainsched.stores.sql.dialects.mysql import layout, wording
from chainsched.stores.sql.dialects.mysql.links import Link
from chainsched.stores.sql.server.links import Broken
from chainsched.testing import simulate

LOOKALIKES = [
    "ada",
    "Ada",
    "ada ",
    "adä",
    "adä",
    "ß",
    "ss",
    "1",
    "1.0",
    "🐍",
    "🐢",
    "a\\",
    "a'",
    "%",
]


@pytest.fixture
def site(mysql_site):
    return mysql_site


def test_its_tables_are_those_of_the_latest_schema():
    assert len(schema.MIGRATIONS) == layout.VERSION


def test_ids_that_a_collation_would_confuse_are_kept_apart(site):
    with simulate(scheduler := Scheduler(), store=site.store()) as sim:
        scheduler.register(*(JobChain.of(it, nothing) for it in ("c", "C")), nothing)
        for id in LOOKALIKES:
            scheduler.schedule(sim.now + timedelta(1), "nothing", id=id)
            assert all(scheduler.orders.add(it, id=id, payload=id).is_new for it in "cC")
        assert [entry.id for entry in scheduler.entries] == sorted(LOOKALIKES)
        sim.advance(timedelta(2))
        for id in LOOKALIKES:
            assert scheduler.orders.get("c", id).payload == id
            assert [run.entry for run in scheduler.history.list(id)] == [id]


def test_connections_that_the_server_drops_for_being_idle_cost_nothing(mysql, tmp_path, caplog):
    others = "SELECT 1 FROM information_schema.processlist WHERE db = '{}'"
    mysql.sql("SET GLOBAL wait_timeout = 1")
    try:
        with Site(mysql.new_dsn(), tmp_path) as site, ThreadPoolExecutor(3) as threads:
            client, [(database,)] = site.client, site.sql("SELECT database()")

            def add_on_each_thread():
                client.orders.add("three")
                list(threads.map(client.launch, ["tick"] * 6))

            add_on_each_thread()
            eventually(lambda: not mysql.sql(others.format(database)))
            add_on_each_thread()
            assert site.sql("SELECT count(*) FROM chainsched_work") == [(14,)]
    finally:
        mysql.sql("SET GLOBAL wait_timeout = DEFAULT")
    assert not caplog.records


def test_a_transaction_with_an_old_snapshot_finds_and_replaces_what_has_come_since(site):
    orders, later = site.client.orders, site.client.now() + timedelta(1)
    orders.add("c", id="old", at=later)
    with closing(site.connect()) as connection:
        connection.execute("SELECT count(*) FROM chainsched_work")
        orders.add("c", id="new", payload=1)
        orders.get("c", "old").suspend()
        assert orders.add("c", id="new", connection=connection).payload == 1
        assert orders.add("c", id="old", payload=2, replace=True, connection=connection).is_new
        connection.commit()
    assert orders.get("c", "old").payload == 2


def test_a_transaction_with_an_old_snapshot_holds_up_no_other_work(site):
    client, later = site.client, site.client.now() + timedelta(1)
    order = client.orders.add("c", id="x", at=later)
    for call in (
        lambda it: client.deschedule("set", connection=it) is None,
        lambda it: client.orders.add("c", id="x", renew=True, connection=it).is_new,
    ):
        with closing(site.connect()) as connection:
            connection.execute("SELECT count(*) FROM chainsched_work")
            client.schedule(later, "tick", id="set"), order.cancel()
            assert call(connection) and client.orders.add("c") and client.launch("tick")


def test_a_transaction_that_has_written_sees_that_and_what_has_come_since(site):
    client, orders = site.client, site.client.orders
    ended = orders.add("c", id="again")
    with closing(site.connect()) as connection:
        connection.execute("SELECT count(*) FROM chainsched_work")
        orders.add("c", id="mine", connection=connection)
        orders.add("c", id="theirs"), ended.cancel()
        client.schedule(client.now() + timedelta(1), "tick", id="set")
        added = [orders.add("c", id=it, connection=connection) for it in ("mine", "theirs")]
        assert not any(it.is_new for it in added)
        assert orders.add("c", id="again", renew=True, connection=connection).is_new
        client.deschedule("set", connection=connection)
        with pytest.raises(StoreError, match="roll back and try again"):
            orders.add_many("c", [{"id": "mine"}, {"id": "theirs"}], connection=connection)
        connection.commit()
    assert (orders.count(status="waiting"), client.count_entries()) == (3, 0)


def test_transactions_that_call_for_the_same_thing_take_turns(site):
    client, later = site.client, site.client.now() + timedelta(1)
    calls = (
        lambda it: client.orders.add("c", id="x", replace=True, connection=it),
        lambda it: client.launch("tick", unique="k", connection=it),
        lambda it: client.schedule(later, "tick", id="set", connection=it),
    )

    def requests(call):
        with closing(site.connect()) as connection:
            for _ in range(10):
                connection.execute("SELECT count(*) FROM chainsched_members")
                call(connection)
                connection.commit()

    client.orders.count()
    with ThreadPoolExecutor(5) as threads:
        for call in calls:
            list(threads.map(requests, [call] * 5))
    assert (client.orders.count(status="waiting"), client.count_entries()) == (1, 1)


def test_a_statement_that_is_killed_leaves_no_half_of_a_call(site):
    orders, waiting = site.client.orders, "state = 'User lock' AND db = database()"
    orders.add("c", id="x", payload="old")
    site.sql(
        "CREATE TRIGGER gate AFTER INSERT ON chainsched_work FOR EACH ROW "
        "SET @it = get_lock(database(), 60) + release_lock(database())"
    )
    with closing(site.connect()) as gate, ThreadPoolExecutor() as threads:
        gate.execute("DO get_lock(database(), 0)")
        adding = threads.submit(orders.add, "c", id="x", payload="new", replace=True)
        sql = f"SELECT id FROM information_schema.processlist WHERE {waiting}"
        site.sql(f"KILL QUERY {eventually(lambda: site.sql(sql))[0][0]}")
        gate.close()
        assert adding.result().is_new
    assert orders.get("c", "x").payload == "new" and not site.has_writers()


def test_an_add_that_is_sent_again_while_its_first_copy_is_slow_adds_one_order(site, monkeypatch):
    site.client.orders.count()
    send, inserts = Link.send, []
    slow = site.enter_context(mysql_server.connect(site.target, sql_mode=wording.MODE))

    def send_unreliably(link, message, patience):
        inserts.extend(it for it in message if it.startswith(b"INSERT"))
        if len(inserts) == 1:
            slow.execute(message[0].partition(b";")[0])
            raise Broken("the answer is lost", was_sent=True)
        if len(inserts) == 3:  # the second has waited for it in vain
            slow.commit()
        return send(link, message, patience)

    monkeypatch.setattr(Link, "send", send_unreliably)
    assert site.client.orders.add("c").is_new
    assert (len(inserts), site.client.orders.count()) == (3, 1)


def test_without_a_transaction_a_call_commits_at_once_and_leaves_the_session_as_it_was(site):
    settings = "SELECT @@sql_mode, @@character_set_client, @@innodb_lock_wait_timeout, @@autocommit"
    with mysql_server.connect(site.target, autocommit=True, charset="latin1") as connection:
        before = connection.execute(settings).fetchall()
        site.client.orders.add("c", id="🐍", connection=connection)
        assert site.client.orders.get("c", "🐍") and not site.has_writers()
        assert connection.execute(settings).fetchall() == before


def test_an_open_transaction_that_has_scheduled_holds_up_no_member(site):
    with site.scheduler("three", "tick", "mixed") as member, closing(site.connect()) as connection:
        goes_on, later = site.ticking(member), member.now() + timedelta(1)
        member.launch("tick", connection=connection)
        assert member.orders.add("mixed", payload=[1, 2]).wait(WAIT).status == "succeeded"
        member.orders.add("three", id="a").wait(WAIT)
        member.schedule(later, "tick", id="set", connection=connection)
        member.orders.add("three", id="a", replace=True, connection=connection)
        member.launch("tick", unique="k", connection=connection)
        member.schedule(later, "tick", id="other")
        assert member.orders.add("three").wait(WAIT).status == "succeeded"
        assert member.schedule("0 3 * * *", nothing) and goes_on()


def test_the_drivers_own_errors_pass_through_and_spoil_nothing(site):
    orders = site.client.orders
    orders.add("c", id="x")
    with closing(site.connect()) as holder, closing(site.connect()) as connection:
        orders.add("c", id="x", replace=True, connection=holder)
        connection.execute("SET innodb_lock_wait_timeout = 1")
        kept = orders.add("c", connection=connection)
        with pytest.raises(pymysql.OperationalError, match="Lock wait timeout"):
            orders.add("c", id="x", replace=True, connection=connection)
        connection.commit()
    assert sorted(order.id for order in orders.list()) == [kept.id, "x"]


def test_a_connection_to_another_database_is_refused(site, mysql):
    with (
        mysql_server.connect(mysql.new_dsn()) as other,
        pytest.raises(ValueError, match="not that"),
    ):
        site.client.orders.add("c", connection=other)


@pytest.mark.parametrize("borrows", [False, True])
def test_a_transaction_may_be_larger_than_the_servers_largest_packet(site, borrows):
    [(limit,)] = site.sql("SELECT @@max_allowed_packet")
    text = "'" * 900_000
    with closing(site.connect()) as connection:
        many = [{"payload": text}] * (limit // len(text) + 2)
        orders = site.client.orders.add_many("c", many, connection=connection if borrows else None)
        connection.commit()
    assert site.client.orders.count() == len(many) and orders[-1].refresh().payload == text


def test_a_database_that_is_dropped_is_not_filled_again(site):
    site.client.orders.add("three")
    site.sql(f"DROP TABLE {', '.join(it for (it,) in site.sql('SHOW TABLES'))}")
    for _ in ("on the old connection", "on a new one"):
        with pytest.raises(StoreError, match="deleted or moved while in use"):
            site.client.orders.add("three")
    assert site.sql("SHOW TABLES") == []


def test_a_store_that_was_left_half_made_is_completed(site):
    site.client.orders.count()
    site.sql("DROP TABLE chainsched_steps")
    site.sql("DELETE FROM chainsched_schema")
    assert not site.store().exists()
    with site.scheduler("three") as scheduler:
        assert len(scheduler.orders.add("three").wait(WAIT).steps()) == 3


def test_the_privileges_that_the_manual_lists_are_enough(site, mysql):
    [(database,)], password = site.sql("SELECT database()"), "p@ss/w:rd?#ü"
    user = f"{database}@'127.0.0.1'"
    mysql.sql(f"CREATE USER {user} IDENTIFIED BY '{password}'")
    privileges = "SELECT, INSERT, UPDATE, DELETE, CREATE, CREATE ROUTINE, EXECUTE"
    mysql.sql(f"GRANT {privileges} ON {database}.* TO {user}")
    url = site.target.replace(f"tester:{PASSWORD}", f"{database}:{quote(password, '')}")
    with site.through(url).scheduler("mixed") as scheduler:
        assert scheduler.orders.add("mixed", payload=[1]).wait(WAIT).status == "succeeded"
        assert scheduler.health()


def test_a_step_reads_no_more_rows_of_a_large_store_than_of_a_small_one(site):
    scheduler = Scheduler()
    keyed = Job(lambda tenant: None, name="keyed", limits=[Limit(1, key="tenant")])
    forked = JobChain("forked", [Fork("each", each=nothing), Fork("again", each=nothing)])
    scheduler.register(nothing, keyed, forked, JobChain.of("waits", Wait("w", signal="never")))

    def rows_read():
        counters = site.sql("SHOW GLOBAL STATUS WHERE variable_name LIKE 'Handler_read_%'")
        return sum(int(count) for _, count in counters)

    def cost():
        before = rows_read()
        scheduler.schedule(sim.now + timedelta(seconds=1), "nothing")
        scheduler.launch("keyed", args=["a"])
        scheduler.orders.add("forked", payload=[1, 2])
        sim.advance(2)
        scheduler.orders.list("forked", limit=1), scheduler.history.list(limit=1, steps=True)
        return rows_read() - before

    with simulate(scheduler, store=site.store()) as sim:
        small = cost()
        scheduler.orders.add_many("waits", [{}] * 1000)
        scheduler.orders.add_many("unknown", [{}] * 3000)
        scheduler.orders.add_many("unknown", [{"at": sim.now + timedelta(9)}] * 2000)
        for _ in range(1200):
            scheduler.schedule(sim.now + timedelta(9), "nothing")
        sim.advance(1)
        assert cost() < small + 1000


def test_a_certificate_is_checked_against_the_authority_that_the_url_names(tmp_path):
    ours, other = trustme.CA(), trustme.CA()
    ours.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        own := tmp_path / "own"
    )
    for name, authority in (("ours", ours), ("other", other)):
        authority.cert_pem.write_to_path(tmp_path / name)
    with MySQLServer(durable=False, **{"ssl-cert": own, "ssl-key": own}) as server:
        url = server.new_dsn().partition("?")[0]
        for query in (f"ssl-ca={tmp_path}/ours", "ssl-mode=REQUIRED"):
            assert MySQLStore(f"{url}?{query}").beside("SHOW STATUS LIKE 'Ssl_cipher'")[0][1]
        for query in (f"ssl-ca={tmp_path}/other", "ssl-mode=VERIFY_IDENTITY"):
            with pytest.raises(StoreError, match="certificate"):
                MySQLStore(f"{url}?{query}").exists()


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ("mysql://tester:x/{}@127.0.0.1/jobs", "percent-encode"),
        ("mysql://tester:1#{}@127.0.0.1/jobs", "percent-encode"),
        ("mysql://tester:{}/jobs", "not of the form"),
        ("host=127.0.0.1 password={}", "not of the form"),
        ("mysql://tester:{}@127.0.0.1", "names no database"),
        ("mysql://tester:{}@127.0.0.1/jobs?sslmode=REQUIRED", 'did you mean "ssl.mode"'),
        ("mysql://tester:{}@127.0.0.1/jobs?ssl-ca=no.pem", 'ssl-ca is "no.pem"'),
        ("mysql://tester:{}@127.0.0.1/jobs?ssl-mode=yes", "VERIFY_IDENTITY"),
    ],
)
def test_a_url_that_cannot_be_read_is_refused_without_being_quoted(form, words):
    with pytest.raises(ValueError, match=words) as caught:
        MySQLStore(form.format(PASSWORD))
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))


def test_a_configuration_and_the_command_line_take_its_url(site, tmp_path, capsys):
    url = site.target.replace("mysql:", "mariadb+pymysql:")
    (file := tmp_path / "jobs.toml").write_text(f'[scheduler]\nstore = "{url}"\n')
    site.client.orders.add("three", id="mine")
    for target in (url, str(file)):
        assert main(["orders", "list", target]) == 0
        assert "mine" in capsys.readouterr().out
    assert main(["status", url.replace(PASSWORD, PASSWORD + "x")]) == 1
    assert "Access denied" in (shown := capsys.readouterr().err) and PASSWORD not in shown
