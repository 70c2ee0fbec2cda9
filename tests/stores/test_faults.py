"""Bad input, a full disk, commits that fail or only seem to, and rows that cannot be read."""

import random
from collections import Counter
from contextlib import contextmanager, suppress
from datetime import timedelta

import pytest
from platforms import posix_only
from postgres_server import PASSWORD
from stores.sites import RemoteError, outcomes
from watching import WAIT, Recorder, eventually, flaky, nothing

from chainsched import Fork, Job, JobChain, Node, PayloadError, Retry, StoreError
from chainsched.engine import launcher
from chainsched.engine.cluster import heartbeat
from chainsched.stores.base import InDoubt
from chainsched.stores.sql.ledger import SqlLedger

# Bad input


@pytest.mark.parametrize(
    ("payload", "words"),
    [({"user": {"photo": b"bytes"}}, "photo"), ({"text": "x" * 1_000_001}, "1,000,000")],
    ids=["type", "size"],
)
def test_a_payload_that_cannot_be_stored_is_refused_or_fails_its_step(site, payload, words):
    with pytest.raises(PayloadError, match=words):
        site.client.orders.add_many("three", [{}, {"payload": payload}])
    with pytest.raises(PayloadError, match=words):
        site.client.orders.add("three", payload=payload)
    assert site.client.orders.count() == 0
    chain = JobChain("c", [Node("a", Job(lambda: payload, name="a", retry=Retry(attempts=3)))])
    with site.scheduler() as scheduler:
        order = scheduler.orders.add(chain).wait(WAIT)
    assert words in order.error and outcomes(order.steps()) == ["failed"]


def test_any_text_can_be_stored_and_searched_for(site):
    odd, name = "\0 \ud800 ? %s ' \\ 😀", "? %s ' \\ \" 😀"

    def complain(context):
        context.log.warning(odd.replace("%", ""))
        raise ValueError(odd)

    chain = JobChain(name, [Node(name, Job(complain, locks=name))])
    with site.scheduler() as scheduler:
        order = scheduler.orders.add(chain, id=name, title=odd, payload={odd: odd}).wait(WAIT)
        assert (order.title, order.payload, order.state) == (odd, {odd: odd}, name)
        assert odd in order.error and "😀" in order.log()
        assert scheduler.find_entries(odd) == scheduler.history.list(odd, job=odd) == []
        assert scheduler.orders.list(state=odd) == []


def test_the_longest_names_that_are_accepted_can_be_stored(site):
    letters = random.Random(0)

    def longest_name():
        name = "".join(chr(letters.randrange(0x20000, 0x2A000)) for _ in range(1000))
        while True:
            try:
                return JobChain(name, [Node("a", nothing)]).name
            except ValueError:
                name = name[:-10]

    chain = JobChain(longest_name(), [Node(longest_name(), nothing)], max_orders=1)
    with site.scheduler() as scheduler:
        assert scheduler.orders.add(chain, id=longest_name()).wait(WAIT).status == "succeeded"
        id = scheduler.schedule("0 0 1 1 *", chain, id=longest_name())
        scheduler.run_now(id).result(WAIT)
        scheduler.register(job := Job(nothing, name=longest_name()))
        scheduler.launch(job, unique=longest_name()).result(WAIT)


# A database that takes no writes


@contextmanager
def full_disk(site, process):
    if site.is_postgres:
        site.sql(
            "CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS "
            "$$ BEGIN RAISE disk_full USING MESSAGE = 'No space left on disk'; END $$; "
            "CREATE TRIGGER full_disk BEFORE INSERT OR UPDATE ON chainsched_work "
            "EXECUTE FUNCTION full_disk()"
        )
        yield
        site.sql("DROP TRIGGER full_disk ON chainsched_work")
    elif site.is_mysql:
        for event in ("INSERT", "UPDATE"):
            site.sql(
                f"CREATE TRIGGER full_{event} BEFORE {event} ON chainsched_work FOR EACH ROW "
                "SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1021, MESSAGE_TEXT = 'The disk is full'"
            )
        yield
        for event in ("INSERT", "UPDATE"):
            site.sql(f"DROP TRIGGER full_{event}")
    else:
        process("limit_file_size(4000)")  # less than one page of the write-ahead log
        yield
        process("limit_file_size()")


@posix_only("a limit on the size of files")
def test_on_a_full_disk_calls_raise_and_results_are_held_until_there_is_room(site):
    worker = site.member("held")
    order = site.client.orders.add("held")
    site.began()
    with full_disk(site, worker):
        with pytest.raises(RemoteError, match=r"StoreError.*disk"):
            worker("scheduler.orders.add('held')")
        site.desk.release()
        eventually(lambda: site.desk.events("end") and "disk" in str(worker.problems()))
        assert order.refresh().state == "hold"
    assert outcomes(order.wait(WAIT).steps()) == ["succeeded"] * 2
    assert (len(site.began()), site.client.orders.count()) == (1, 1)
    eventually(lambda: worker("scheduler.health().ok"))


def test_connections_that_the_server_has_closed_are_replaced_unseen(server_site, caplog):
    site = server_site
    with site.scheduler("three") as scheduler:
        for call in (scheduler.orders.count, lambda: scheduler.orders.add("three").wait(WAIT)):
            scheduler.orders.add("three").wait(WAIT)
            site.drop_connections()
            call()
        assert site.client.orders.add("three").wait(WAIT).status == "succeeded"
    assert PASSWORD not in caplog.text


def sabotage(monkeypatch, store, fault):
    """Before each commit `fault()` says "lost", "in doubt" (kept, but unanswered) or None."""
    commit = SqlLedger.commit

    def commit_unreliably(ledger):
        kind = fault() if ledger._new_id.__self__ is store else None
        if kind != "lost":
            commit(ledger)
        if kind == "in doubt":
            ledger.commit = lambda: None  # the answer, when it is asked for again
        if kind:
            raise {"lost": StoreError, "in doubt": InDoubt}[kind](f"the commit is {kind}")

    monkeypatch.setattr(SqlLedger, "commit", commit_unreliably)


@pytest.fixture
def shaky(site, monkeypatch):
    """A started scheduler, and a list of the faults that its next commits will meet."""
    monkeypatch.setattr(launcher, "RETRY_WAIT", 0.001)
    monkeypatch.setattr(heartbeat, "RETRY_WAIT", 0.001)
    scheduler, faults = site.scheduler("exclusive", lease=1), []
    sabotage(monkeypatch, scheduler.store, lambda: faults.pop(0) if faults else None)
    scheduler.start()
    return scheduler, faults


@pytest.mark.parametrize("seed", range(3))
def test_commits_that_fail_or_only_seem_to_lose_and_double_nothing(site, shaky, seed):
    (scheduler, faults), calls = shaky, []

    def step(context):
        calls.append((context.key, context.attempt))
        if context.attempt == 1 and context.order.state == "retried":
            raise ValueError("once more")

    follow_up = Job(lambda: calls.append("follow-up"), name="follow-up")
    nodes = [
        Node("locked", Job(step, name="locked", locks="lock")),
        Node("retried", Job(step, name="retried", retry=Retry(attempts=2, delay=0.01))),
        Fork("forked", each=step),
        Node("last", Job(step, name="last", on_exit={"success": follow_up})),
    ]
    scheduler.register(JobChain("c", nodes, max_orders=3))
    faults += random.Random(seed).choices([None, "lost", "in doubt"], [2, 1, 1], k=5000)
    orders = [site.client.orders.add("c", payload=[1, 2]) for _ in range(10)]
    for number in range(5):
        site.client.schedule(scheduler.now() + timedelta(seconds=number / 20), "follow-up")
    assert {order.wait(WAIT).status for order in orders} == {"succeeded"}
    eventually(lambda: len(site.client.history.list()) >= 15)
    faults.clear()
    assert scheduler.stop()
    counts = Counter(calls)
    assert (counts.pop("follow-up"), list(counts.values())) == (15, [1] * 60)
    assert site.sql("SELECT * FROM chainsched_holds") == []


@pytest.mark.parametrize("fault", ["lost", "in doubt"])
def test_a_failed_commit_does_not_turn_a_retry_into_a_failure(shaky, fault):
    (scheduler, faults), recorder, attempt = shaky, Recorder(), flaky(1)
    scheduler.add_listener(recorder)

    def task(context):
        faults.extend([fault] * 3)
        return attempt()

    assert scheduler.launch(Job(task, retry=Retry(attempts=2))).result(WAIT) == 2
    assert recorder.events == ["launching 1", "retrying 1", "launching 2", "succeeded"]


@pytest.mark.parametrize("fault", ["lost", "in doubt"])
def test_a_declared_entry_fires_each_time_once_through_failed_commits(site, shaky, fault):
    (scheduler, faults), dues = shaky, []
    every = timedelta(seconds=0.05)
    scheduler.schedule(every, lambda context: dues.append(context.due), id="e", overlap="queue")
    faults += [fault, fault, None] * 1000
    eventually(lambda: len(dues) >= 8)
    faults.clear()
    assert [round((due - dues[0]) / every) for due in dues[:8]] == list(range(8))


def test_a_process_that_is_cut_off_past_its_lease_stops_what_holds_a_lock(site, shaky):
    _, faults = shaky
    order = site.client.orders.add("exclusive")
    site.began()
    faults += ["lost"] * 100_000
    assert eventually(lambda: site.desk.events("end"))[0]["stopped"]
    site.desk.release()
    faults.clear()
    assert order.wait(WAIT).status == "succeeded"


# Rows that cannot be read

DAMAGE = {
    "no JSON": "'{'",
    "no object": "'[1]'",
    "a wrong type": """replace(data, '"name":', '"priority":"high","name":')""",
    "an unknown field": """replace(data, '"name":', '"novelty":1,"name":')""",
}


@pytest.fixture
def mending(monkeypatch):
    monkeypatch.setattr(heartbeat, "PRUNE_EVERY", 0)


def damage(site, table, where, data="'{'"):
    """Return the statement that mends it."""
    [(old,)] = site.sql(f"SELECT data FROM chainsched_{table} WHERE {where}")
    site.sql(f"UPDATE chainsched_{table} SET data = {data} WHERE {where}")
    return f"UPDATE chainsched_{table} SET data = '{old}' WHERE {where}"


def test_orders_that_cannot_be_read_block_nothing_and_go_on_once_mended(site, mending):
    kinds = DAMAGE if not site.is_sqlite else {**DAMAGE, "no UTF-8": "CAST(x'7bff' AS TEXT)"}
    broken = [site.client.orders.add("three", id=kind) for kind in kinds]
    good = site.client.orders.add("three", id="good")
    mends = [damage(site, "work", f"key = '{kind}'", data) for kind, data in kinds.items()]
    assert [order.id for order in site.client.orders.list()] == ["good"]
    with site.scheduler("three", workers=1, lease=1) as scheduler:
        assert good.wait(WAIT).status == "succeeded"
        assert ["unreadable" in it for it in scheduler.health().problems] == [True] * len(kinds)
        for statement in mends:
            site.sql(statement)
        eventually(scheduler.health)
        assert {order.wait(WAIT).status for order in broken} == {"succeeded"}


def test_adding_the_id_of_an_order_that_cannot_be_read_raises_no_stray_error(site):
    site.client.orders.add("three", id="x")
    damage(site, "work", "key = 'x'")
    with suppress(StoreError):
        site.client.orders.add("three", id="x")


def test_a_holder_that_cannot_be_read_lets_go_of_its_lock(site):
    with site.scheduler("exclusive") as scheduler:
        scheduler.orders.add("exclusive", id="holder")
        site.began()
        waiter = scheduler.orders.add("exclusive")
        eventually(lambda: "the lock" in waiter.explain())
        damage(site, "work", "key = 'holder'")
        site.desk.release()
        assert waiter.wait(WAIT).status == "succeeded"


def test_a_payload_that_cannot_be_read_fails_only_its_order(site):
    bad, good = (site.client.orders.add("three", id=id) for id in ("bad", "good"))
    site.sql("UPDATE chainsched_work SET payload = '{' WHERE key = 'bad'")
    with site.scheduler("three"):
        assert (bad.wait(WAIT).status, good.wait(WAIT).status) == ("failed", "succeeded")


@pytest.mark.parametrize("data", ["'{'", "replace(data, 'rules', 'ruins')"], ids=["text", "spec"])
def test_an_entry_that_cannot_be_read_blocks_no_other_and_can_be_descheduled(site, data, mending):
    for id in ("bad", "good"):
        site.client.schedule(site.client.now(), "tick", id=id, args=[id])
    damage(site, "entries", "id = 'bad'", data)
    assert [entry.id for entry in site.client.entries] == ["good"]
    with site.scheduler("tick", lease=1) as scheduler:
        assert eventually(lambda: site.desk.events("tick"))[0]["label"] == "good"
        assert 'entry "bad" is unreadable' in scheduler.health().problems[0]
        scheduler.deschedule("bad")
        eventually(scheduler.health)


@pytest.mark.parametrize("junk", ["'{'", "'7'"])
def test_damaged_history_notes_and_members_block_nothing(site, junk):
    victim = site.member("three", "tick")
    order = site.client.orders.add("three").wait(WAIT)
    site.client.launch("tick").join(WAIT)
    site.client.set_node("three", "a", "skip")
    victim.kill()
    for table in ("runs", "steps", "members"):
        site.sql(f"UPDATE chainsched_{table} SET data = {junk}")
    site.sql(f"UPDATE chainsched_notes SET value = {junk}")
    assert order.steps() == site.client.history.list() == []
    assert "no member has taken over" in site.client.health().problems[0]
    with site.scheduler("three") as scheduler:
        assert scheduler.orders.add("three").wait(WAIT).status == "succeeded"
        assert scheduler.health().ok
