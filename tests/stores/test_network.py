"""A server as it is deployed: far away, behind a proxy or a pooler, and with a standby."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import psycopg
import pytest
from postgres_server import PostgresServer
from stores.program import shorten_lock_waits
from stores.sites import Site, most_at_once, outcomes
from watching import WAIT, Recorder, eventually, nothing, sleeper

from chainsched import Job, JobChain, PostgresStore, Scheduler, Start, StoreError, TaskTimeout
from chainsched.stores import base
from chainsched.stores.sql.server.links import Places


@pytest.fixture
def site(server_site):
    return server_site


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(base, "PATIENCE", base.PATIENCE)
    shorten_lock_waits(1)


@pytest.fixture
def server():
    """One of its own, for a test that changes or stops it."""
    with PostgresServer(durable=False) as own:
        yield own


def round_trips(relay, call):
    relay.messages = sent = []
    call()
    relay.messages = None
    return len(sent)


@pytest.mark.parametrize("backlog", [0, 20_000])
def test_each_common_call_takes_one_round_trip_or_two(site, backlog):
    site.client.orders.add_many("three", [{}] * backlog)
    site.members(2 * bool(backlog), "three", "tick", workers=32)
    relay, far = site.far_away()
    client, later = far.client, site.client.now() + timedelta(days=1)
    client.orders.add("three", id="first")
    calls = [
        lambda: client.orders.add("three"),
        lambda: client.launch("tick"),
        lambda: client.orders.get("three", "first"),
        lambda: client.schedule(later, "tick"),
        lambda: client.schedule(later, "tick", id="reminder"),
        lambda: client.schedule("0 3 * * *", "tick", id="reminder"),
    ]
    assert [round_trips(relay, call) for call in calls] == [1, 1, 1, 1, 2, 2]
    assert client.orders.count(status="waiting") > backlog / 2


def test_the_lease_is_renewed_while_the_application_has_every_pooled_connection(site):
    scheduler = site.scheduler(lease=1)
    with scheduler, ThreadPoolExecutor(20) as threads, closing(site.connect()) as connection:
        scheduler.orders.add("three", id="x", connection=connection)
        adds = [threads.submit(scheduler.orders.add, "three", id="x") for _ in range(20)]
        eventually(lambda: site.blocked() >= 8)
        beats = set()
        eventually(lambda: beats.add(site.client.health().members[0].heartbeat) or len(beats) > 3)
        assert not any(add.done() for add in adds)
        connection.commit()


@pytest.mark.parametrize("old", [[], [1], [1, 2]])
def test_pruning_does_not_wait_for_the_applications_open_transaction(site, impatient, old):
    scheduler = site.scheduler("three")
    scheduler.orders.count()
    for time in old:
        site.sql(f"INSERT INTO chainsched_receipts VALUES ('gone {time}', 1, {time})")
    with closing(site.connect()) as connection:
        scheduler.orders.add("three", connection=connection)
        scheduler.store.write(lambda ledger: ledger.prune(scheduler.now().timestamp()))
    assert site.sql("SELECT count(*) FROM chainsched_receipts WHERE written < 3") == [(0,)]


def test_pruning_ends_on_a_server_that_is_set_to_round_numbers(postgres_site):
    site = postgres_site
    [(database,)] = site.sql("SELECT current_database()")
    site.sql(f"ALTER DATABASE {database} SET extra_float_digits = 0")
    scheduler = site.scheduler()
    scheduler.orders.count()
    site.sql("INSERT INTO chainsched_receipts VALUES ('gone', 1, 1700000000.1234541)")
    scheduler.store.write(lambda ledger: ledger.prune(scheduler.now().timestamp()))
    assert site.sql("SELECT count(*) FROM chainsched_receipts WHERE writer = 'gone'") == [(0,)]


def test_a_member_that_is_cut_off_in_silence_never_shares_its_lock(site, impatient):
    relay, far = site.far_away()
    cut_off = far.scheduler("exclusive", lease=1)
    cut_off.start()
    orders = [site.client.orders.add("exclusive") for _ in range(2)]
    site.began()
    timed = cut_off.launch(Job(sleeper(60), timeout=1))
    eventually(lambda: timed.status == "running")
    relay.fall_silent()
    heir = site.member("exclusive", lease=1)

    assert eventually(lambda: site.desk.events("end"))[0]["stopped"]
    eventually(lambda: isinstance(timed.error, TaskTimeout))
    assert not cut_off.health() and not timed.join(0.1)
    with pytest.raises(StoreError):
        cut_off.orders.add("exclusive")
    assert site.began(pid=heir.pid)
    assert "was alive, but did not renew" in orders[0].steps()[0].reason

    relay.restore()
    eventually(cut_off.health)
    site.desk.release()
    assert {order.wait(WAIT).status for order in orders} == {"succeeded"}
    assert most_at_once(site.desk.events("begin", "end")) == 1
    relay.fall_silent()
    assert not cut_off.stop(timeout=0.1)
    relay.restore()


def test_while_the_synchronous_standby_is_down_nothing_is_promised(server, tmp_path, impatient):
    with server.standby() as standby, Site(server.new_dsn(), tmp_path) as site:
        server.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        server.sql("SELECT pg_reload_conf()")
        schedulers = [site.scheduler("exclusive", lease=1) for _ in range(2)]
        for scheduler in schedulers:
            scheduler.start()
        orders = [site.client.orders.add("exclusive") for _ in range(2)]
        site.began()
        standby.stop()
        try:
            assert eventually(lambda: site.desk.events("end"))[0]["stopped"]
            eventually(lambda: not any(scheduler.health() for scheduler in schedulers))
            with pytest.raises(StoreError) as refusal:
                site.client.orders.add("three", id="in doubt")
        finally:
            standby.start()
        site.desk.release()
        assert {order.wait(WAIT).status for order in orders} == {"succeeded"}
        assert most_at_once(site.desk.events("begin", "end")) == 1
        assert "may have taken effect" in str(refusal.value) or not site.client.orders.count(
            "three"
        )
        eventually(lambda: all("lease" not in str(it.health().problems) for it in schedulers))


def test_of_two_hosts_it_finds_the_primary(server, tmp_path):
    with server.standby() as standby:
        hosts = f"127.0.0.1:{standby.port},127.0.0.1:{server.port}"
        dsn = server.new_dsn().replace(f"127.0.0.1:{server.port}", hosts)
        with Site(dsn, tmp_path) as site, site.scheduler("three") as scheduler:
            assert scheduler.orders.add("three").wait(WAIT).status == "succeeded"
            server.stop()
            try:
                with pytest.raises(StoreError):
                    scheduler.orders.add("three")
            finally:
                server.start()
            eventually(scheduler.health)
            assert scheduler.orders.add("three").wait(WAIT).status == "succeeded"


def test_behind_a_pooler_it_works_and_leaves_nothing_in_the_session(server, tmp_path):
    server.sql("ALTER ROLE tester SET default_transaction_isolation = serializable")
    state = (
        "SELECT name, setting FROM pg_settings WHERE source <> 'default' "
        "AND name <> 'application_name' "
        "UNION ALL SELECT 'listens', pg_listening_channels() "
        "UNION ALL SELECT 'prepared', name FROM pg_prepared_statements "
        "UNION ALL SELECT 'holds', locktype FROM pg_locks WHERE locktype = 'advisory' ORDER BY 1"
    )
    with server.pooler() as dsn, Site(dsn, tmp_path) as site:
        before = site.sql(state)
        site.members(2, "three", "mixed")
        orders = [site.client.orders.add(it, payload=[1]) for it in ("three", "mixed") * 10]
        assert {order.wait(WAIT).status for order in orders} == {"succeeded"}
        assert site.sql(state) == before
        assert not site.client.health().problems


@pytest.mark.parametrize("call", ["add", "add_many", "launch", "schedule", "cancel"])
def test_a_call_whose_answer_is_lost_finds_out_and_happens_once(site, call):
    relay, far = site.far_away()
    client, later, recorder = far.client, site.client.now() + timedelta(days=1), Recorder()
    client.add_listener(recorder)
    order, lost = client.orders.add("three"), []
    relay.loses_answer_to = lambda it: (
        (b"INSERT" in it or b"_exchange_" in it) and not lost and not lost.append(it)
    )
    {
        "add": lambda: client.orders.add("three"),
        "add_many": lambda: client.orders.add_many("three", [{}]),
        "launch": lambda: client.launch("tick"),
        "schedule": lambda: client.schedule(later, "tick"),
        "cancel": order.cancel,
    }[call]()
    [(works,)], entries = site.sql("SELECT count(*) FROM chainsched_work"), client.count_entries()
    assert lost and works + entries == (1 if call == "cancel" else 2)
    eventually(lambda: recorder.events == ["finished cancelled"] * (call == "cancel"))


def test_a_member_whose_answers_are_lost_repeats_no_step_and_drops_no_event(site):
    relay, far = site.far_away()
    scheduler, recorder, sent = far.scheduler("three"), Recorder(), []
    scheduler.add_listener(recorder)
    with scheduler:
        relay.loses_answer_to = lambda it: (
            (b"_open_" in it or b"_exchange_" in it) and not sent.append(it) and len(sent) % 3 == 0
        )
        orders = [site.client.orders.add("three") for _ in range(10)]
        eventually(lambda: recorder.events.count("finished succeeded") == 10)
        relay.loses_answer_to = lambda it: False
    assert all(outcomes(order.steps()) == ["succeeded"] * 3 for order in orders)
    assert len(site.began()) == recorder.events.count("succeeded") == 30


def test_work_that_waits_for_a_limit_is_not_touched_when_a_member_stops(site):
    _, far = site.far_away(0.002)
    busy, idle = far.scheduler("exclusive"), far.scheduler("exclusive")
    with busy:
        tick_goes_on = site.ticking(busy)
        busy.orders.add_many("exclusive", [{}] * 5000)
        site.began()
        idle.start()
        assert idle.stop() and tick_goes_on()
        assert site.sql(
            "SELECT count(*) FROM chainsched_work WHERE chain = 'exclusive' AND version > 0"
        ) == [(1,)]
        assert "the lock" in site.client.orders.list(limit=1)[0].explain()


def test_a_crowd_of_waiters_shares_a_few_connections_and_asks_nothing(postgres_site):
    site = postgres_site
    relay, _ = site.far_away()
    site.member("three", workers=8)
    site.client.pause_all()
    ours = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'crowd'"
    client = site.through(f"{relay.dsn}&application_name=crowd").client
    with ThreadPoolExecutor(300) as threads:
        waits = [threads.submit(lambda: client.orders.add("three").wait(60)) for _ in range(300)]
        eventually(lambda: site.sql("SELECT count(awaited) FROM chainsched_work") == [(300,)])
        assert site.sql(ours)[0][0] <= 9
        eventually(lambda: round_trips(relay, lambda: threading.Event().wait(0.5)) == 0)
        site.client.resume_all()
        assert {wait.result().status for wait in waits} == {"succeeded"}


def test_threads_get_the_pools_connections_in_the_order_of_their_arrival():
    places, served = Places(1), []
    assert places.take(0)
    with ThreadPoolExecutor(20) as threads:
        for number in range(20):
            threads.submit(lambda number=number: places.take(WAIT) and served.append(number))
            eventually(lambda number=number: len(places._line) > number)
        for number in range(20):
            places.leave()
            assert not places.take(0)
            eventually(lambda number=number: len(served) > number)
    assert served == list(range(20))
    places.leave()
    assert places.take(0) and not places.take(0)


def test_a_follow_up_waits_alone_for_an_id_that_the_application_holds(site):
    scheduler = site.scheduler("three")
    job = Job(nothing, name="first", on_exit={"success": Start("three", id="x", title="follow-up")})
    scheduler.register(job)
    with scheduler, closing(site.connect()) as connection:
        tick_goes_on = site.ticking(scheduler)
        scheduler.orders.add("three", id="x", connection=connection)
        scheduler.launch("first").result(WAIT)
        assert scheduler.orders.add("three").wait(WAIT).status == "succeeded" and tick_goes_on()
        connection.rollback()
        eventually(lambda: scheduler.orders.count(status="succeeded") == 2)
    assert site.client.orders.get("three", "x").title == "follow-up"


def runs_an_order(dsn, id="müller", **options):
    with closing(PostgresStore(dsn, **options)) as store, Scheduler(store=store) as scheduler:
        order = scheduler.orders.add(JobChain.of("größe", nothing), id=id, title="😀").wait(WAIT)
        return (order.id, order.status, order.title, bool(scheduler.health())) == (
            id,
            "succeeded",
            "😀",
            True,
        )


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_need_not_be_in_utf_8(postgres, encoding):
    postgres.sql(f"CREATE DATABASE {encoding} ENCODING '{encoding}' TEMPLATE template0")
    assert runs_an_order(postgres.dsn.removesuffix("postgres") + encoding.lower())


def test_it_works_where_all_tables_are_published(postgres):
    postgres.sql("CREATE DATABASE published")
    dsn = postgres.dsn.removesuffix("postgres") + "published"
    with psycopg.connect(dsn) as connection:
        connection.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    assert runs_an_order(dsn)


def test_the_store_stays_where_it_is_when_a_schema_comes_before_it(postgres):
    postgres.sql("CREATE DATABASE moving")
    dsn = postgres.dsn.removesuffix("postgres") + "moving"
    assert runs_an_order(dsn, "first")
    with psycopg.connect(dsn) as connection:
        connection.execute("CREATE SCHEMA tester")
    assert runs_an_order(dsn, "second") and runs_an_order(dsn, schema="Odd %s ? name")
    with psycopg.connect(dsn) as connection:
        assert connection.execute("SELECT count(*) FROM public.chainsched_work").fetchone() == (2,)
        assert connection.execute("SELECT to_regclass('tester.chainsched_work')").fetchone() == (
            None,
        )


def test_a_place_that_another_process_frees_is_news(postgres_site):
    site = postgres_site
    with site.scheduler("few") as scheduler:
        held = scheduler.orders.add("few")
        site.began()
        held.suspend()
        site.desk.release()
        held.wait(WAIT)
    with psycopg.connect(site.target, autocommit=True) as listener:
        listener.execute("LISTEN chainsched")
        site.client.orders.get("few", held.id).cancel()
        assert any(
            it.payload.endswith(" work") for it in listener.notifies(timeout=WAIT, stop_after=1)
        )
