"""What the engine may rely on from any store, and from any that is shared."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from attrs import asdict
from stores.program import Open

from chainsched import At, Every, SchedulingPattern
from chainsched.model.queues import TIMED, Claim, position
from chainsched.model.records import (
    BLOCKED,
    CANCELLED,
    DELAYED,
    FAILED,
    JOINING,
    ONCE,
    READY,
    RUNNING,
    SUCCEEDED,
    SUSPENDED,
    Described,
    EntryState,
    Member,
    OrderFilter,
    OrderWork,
    RunFilter,
    RunRecord,
    Work,
)
from chainsched.stores.base import Conflict, NoMember
from chainsched.tasks.locks import Need

DAILY = SchedulingPattern("0 3 * * *")
SPEC = {
    "rules": ["skip", "once", 60, None],
    **dict.fromkeys(["params", "arguments", "payload", "order", "queue"]),
}
EXCLUSIVE, SHARED = Need("lock:a", None, True), Need("lock:b", 3, False)


@contextmanager
def ledger(store, write=True, member=None):
    if not store.is_shared:
        yield store.ledger
        return
    with closing(Open(store, write, member)) as transaction:
        yield transaction.ledger
        transaction.commit()


def changes_then_look(store, commits):
    with ExitStack() as stack:
        held = [stack.enter_context(ledger(store))]

        def after(change):
            change(held[0])
            if commits:
                stack.close()
                held[0] = stack.enter_context(ledger(store))
            return held[0]

        yield after


@pytest.fixture(params=["in the same transaction", "in the next"])
def tx_after(request, store):
    """Make changes, and get a ledger to look at them: the one that made them, or a later one."""
    yield from changes_then_look(store, request.param == "in the next")


@pytest.fixture
def committed(store):
    """The same, for the queries that show only what is committed."""
    yield from changes_then_look(store, True)


@pytest.fixture
def shared(open_store):
    return open_store()


def work(id, queue="q", **fields):
    return Work(id, queue, "job", 100.0, ONCE, **fields)


def order(id, chain="chain", **fields):
    return OrderWork(id, "q", chain, 100.0, ONCE, **{"key": f"k{id}", **fields})


def claim(queues, count, needs=(), lane="lane", **bounds):
    return Claim(tuple((queue, 0, None) for queue in queues), lane, count, needs, **bounds)


def take(store, *claims, change=None, free=1000):
    """Return the ids that each claim is given, in a transaction that first makes the change."""
    with ledger(store) as tx:
        if change:
            change(tx)
        claimed = tx.claim(claims, {it.lane: free for it in claims}, None, 5.0)
    assert all((it.status, it.started) == (RUNNING, 5.0) for _, works in claimed for it in works)
    return [[it.id for its, works in claimed if its is one for it in works] for one in claims]


def entry(id, name="job", trigger=DAILY, **fields):
    return EntryState(id, name, trigger, **fields)


def run(id, entry=None, name="job", due=100.0, outcome="succeeded", ended=200.0, **fields):
    return RunRecord(id, entry, name, due, due, ended, 1, outcome, **fields)


def orders(tx, *wanted, limit=None, offset=0):
    return tx.order_ids(OrderFilter(*wanted), limit, offset)


def saving(*records):
    def save(tx):
        for record in records:
            kinds = {EntryState: tx.save_entry, RunRecord: tx.record}
            kinds.get(type(record), tx.save)(record)

    return save


def put(store, *records):
    with ledger(store) as tx:
        saving(*records)(tx)


def changing(id, **fields):
    def change(tx):
        found = tx.work(id)
        for name, value in fields.items():
            setattr(found, name, value)
        tx.save(found)

    return change


def ids(records):
    return [record.work if isinstance(record, RunRecord) else record.id for record in records]


def fields_of(record):
    return asdict(record, recurse=False, filter=lambda field, _: field.name != "filed")


# Work


def test_ids_only_grow(store):
    numbers = [store.new_id() for _ in range(1000)]
    assert numbers == sorted(set(numbers)) and 0 < numbers[0] < numbers[-1] < 2**63


def test_an_empty_store_has_nothing(store):
    with ledger(store) as tx:
        assert (tx.work(1), tx.order("c", "k"), tx.entry("e"), tx.noted("s", "k")) == (None,) * 4
        assert tx.unfinished("e") == tx.branches(1) == tx.waiting_for("r", 5) == []
        assert orders(tx) == tx.entries(None, None, 0) == []
        assert tx.runs(RunFilter(), None) == tx.steps(None) == []
        assert tx.due(["job"], 1e10, 5) == ([], [], None)
        assert (tx.active("e"), tx.entry_count(None), tx.holders("r")) == (0, 0, (0, False))
        assert not (tx.heads() or tx.marks or tx.notes("s") or tx.order_counts(OrderFilter()))


def test_every_field_of_work_comes_back(store):
    common = {
        "entry": "e",
        "priority": -3,
        "params": store.dump({"p": 1}),
        "timed": True,
        "follows": True,
        "zone": ZoneInfo("Asia/Kolkata"),
        "arguments": store.dump([[1], None]),
        "status": BLOCKED,
        "attempt": 2,
        "ready_at": 0.1 + 0.2,
        "delayed_at": 0.0,
        "reason": "naïve \0 \ud800",
        "waits_for": "lock:a",
        "urgent": True,
        "holds": (SHARED,),
        "home": "m",
        "forced": True,
        "owner": "m",
        "claims": 4,
        "started": 0.0,
        "crashes": 1,
        "request": "cancel",
        "paused": False,
        "progress": ["running", 0.5, "half", "log"],
    }
    own = {
        "added": 5.0,
        "payload": store.dump({"x": "\0"}),
        "state": "s",
        "title": "t",
        "end_state": "z",
        "ended": 9.0,
        "reached_end": True,
        "moves": 3,
        "forgiven": 2,
        "setbacks": 1,
        "error": "E: e",
        "detour": ["s", "E", None],
        "move_to": "m",
        "parent": 7,
        "root": 6,
        "branches": 2,
        "unspawned": 1,
        "spreading": ["cancel", 3],
        "fail_fast": True,
        "replaced": True,
        "file": ["source", "/path", "identity"],
    }
    records = [work(1), work(2**63 - 1, **common), order(3), order(4, **common, **own)]
    expected = [(type(record), fields_of(record)) for record in records]
    put(store, *records)
    with ledger(store, write=False) as tx:
        assert [(type(it), fields_of(it)) for it in map(tx.work, ids(records))] == expected


def test_a_record_is_one_object_however_it_is_found(tx_after):
    tx = tx_after(saving(order(1, entry="e"), entry("e")))
    tx.expect(works=[1, 99], entries=["e", "none"], orders=[("chain", "k1"), ("chain", "none")])
    assert tx.work(1) is tx.order("chain", "k1") is tx.unfinished("e")[0]
    assert (tx.work(99), tx.entry("none"), tx.order("chain", "none")) == (None,) * 3


@pytest.mark.parametrize("is_stored", [True, False])
def test_work_is_claimed_by_priority_and_then_by_age_across_queues(store, is_stored):
    works = [work(1, "a", priority=-1), work(2, "b"), work(3, "a"), work(4, "b", priority=5)]
    save = saving(*works, work(5, "other", priority=9), work(6, "a", status=SUSPENDED))
    if is_stored:
        take(store, change=save)
    assert take(store, claim("ab", 2), change=None if is_stored else save) == [[4, 2]]
    assert take(store, claim("ab", 9)) == [[3, 1]]
    assert take(store, claim("ab", 9)) == [[]]


def test_work_is_claimed_in_order_from_hundreds_of_queues(store):
    put(store, *(work(n, f"q{600 - n}") for n in range(1, 601)))
    assert take(store, claim([f"q{n}" for n in range(600)], 120)) == [list(range(1, 121))]


def test_the_claims_of_one_lane_share_its_free_workers(store):
    put(store, *(work(n, "abc"[n % 3]) for n in range(1, 10)))
    claims = claim("a", 2), claim("b", 9), claim("c", 9), claim("c", 1, lane="other")
    assert take(store, *claims, free=4) == [[3, 6], [1, 4], [], [2]]


def test_a_claim_keeps_to_its_bounds(store):
    put(store, work(1), work(2), work(3), work(4, priority=1), work(5, priority=-1))
    assert take(store, claim("q", 9, first=2, before=3)) == [[2]]
    assert take(store, claim("q", 9, before=position(0, 0))) == [[4]]
    assert take(store, claim("q", 9, newest=2)) == [[1]]


@pytest.mark.parametrize(
    "change",
    [
        changing(1, status=SUSPENDED),
        changing(1, queue="elsewhere"),
        changing(1, priority=-1),
        lambda tx: tx.delete(tx.work(1)),
    ],
    ids=["suspended", "moved", "demoted", "deleted"],
)
def test_work_that_has_left_the_head_of_a_queue_does_not_hide_the_rest(store, change):
    put(store, work(1), work(2), work(3))
    assert take(store, claim("q", 2), change=change) == [[2, 3]]


def test_claimed_work_that_is_ready_again_can_be_claimed_again(store):
    put(store, work(1))
    take(store, claim("q", 1))
    move_on = changing(1, queue="n", status=READY)
    assert take(store, claim("q", 1), claim("n", 1), change=move_on) == [[], [1]]
    with ledger(store, write=False) as tx:
        assert tx.work(1).claims == 2


def test_each_subqueue_with_ready_work_shows_its_first(tx_after):
    ready = (
        work(1, "a"),
        work(2, "a", priority=1),
        work(3, "b\té"),
        work(5, "a", timed=True, home="m"),
    )
    tx = tx_after(saving(*ready, work(4, "c", status=DELAYED)))
    assert tx.heads() == {
        ("a", 0, None): position(-1, 2),
        ("b\té", 0, None): 3,
        ("a", TIMED, "m"): 5,
    }


def test_delayed_work_is_due_in_the_order_of_its_times(committed):
    times = {1: 30.0, 2: 10.0, 3: 20.0, 4: 30.5, 5: float("inf")}
    delayed = [work(id, status=DELAYED, ready_at=at) for id, at in times.items()]
    tx = committed(saving(*delayed, work(6, status=SUSPENDED, ready_at=1.0)))
    assert tx.due((), 0.0, 9) == ([], [], 10)
    for limit, expected in [(2, [2, 3]), (9, [1]), (9, [])]:
        assert sorted(tx.due((), 30.0, limit).works) == expected
        for id in expected:
            tx = committed(changing(id, status=READY))
    assert tx.due((), 30.0, 9).following == 30.5


def test_an_entrys_work_is_active_until_it_is_finished_or_deleted(tx_after):
    works = [work(1, entry="e"), order(2, entry="e"), work(3, entry="e", status=DELAYED)]
    tx = tx_after(saving(*works, work(4, entry="other"), work(5)))
    assert (tx.active("e"), ids(tx.unfinished("e"))) == (3, [1, 2, 3])
    assert (ids(tx.unfinished("e", 2)), ids(tx.delayed(0, 9))) == ([1, 2], [3])
    assert tx_after(changing(2, status=SUCCEEDED, ended=1.0)).active("e") == 2
    tx = tx_after(lambda tx: tx.delete(tx.work(1)))
    assert (tx.active("e"), ids(tx.unfinished("e")), tx.work(1)) == (1, [3], None)


def test_blocked_work_is_found_by_what_it_waits_for(tx_after):
    line = [work(n, status=BLOCKED, waits_for="r") for n in (1, 2, 3)]
    tx = tx_after(saving(*line, work(4, status=BLOCKED, waits_for="other")))
    assert (ids(tx.waiting_for("r", 2)), ids(tx.waiting_for("r", 9, 2))) == ([1, 2], [3])
    assert ids(tx_after(changing(1, status=READY, waits_for=None)).waiting_for("r", 1)) == [2]


# Limits


def test_a_claim_never_overfills_a_need(store):
    put(store, *(work(n, "ab"[n > 5]) for n in range(1, 9)))
    alone = Need(SHARED.resource, None, True)
    assert take(store, claim("a", 1, (SHARED, EXCLUSIVE)), claim("b", 9, (alone,))) == [[1], []]
    assert take(store, claim("b", 9, (EXCLUSIVE,)), claim("a", 9, (SHARED,))) == [[], [2, 3]]
    with ledger(store, write=False) as tx:
        assert (tx.holders("lock:a"), tx.holders("lock:b")) == ((1, True), (3, False))

    def let_go(tx):
        for held in map(tx.work, (1, 2, 3)):
            for need in held.holds:
                tx.release(held, need)

    assert take(store, claim("b", 9, (alone,)), claim("a", 9, (SHARED,)), change=let_go) == [
        [6],
        [],
    ]


# Orders


def test_an_orders_id_belongs_to_its_chain(tx_after):
    tx = tx_after(saving(order(1, "a", key="x"), order(2, "b", key="x")))
    assert (tx.order("a", "x").id, tx.order("b", "x").id, tx.order("a", "X")) == (1, 2, None)


@pytest.mark.parametrize(
    "make_way",
    [changing(1, replaced=True), lambda tx: tx.delete(tx.work(1))],
    ids=["replaced", "deleted"],
)
def test_an_order_can_take_the_id_of_one_that_makes_way(committed, make_way):
    committed(saving(order(1, key="x")))
    tx = committed(lambda tx: (make_way(tx), tx.save(order(2, key="x"))))
    assert (tx.order("chain", "x").id, orders(tx)) == (2, [2])


def test_deleting_a_replaced_order_leaves_its_successor(tx_after):
    tx_after(saving(order(1, key="x", replaced=True), order(2, key="x")))
    assert tx_after(lambda tx: tx.delete(tx.work(1))).order("chain", "x").id == 2


def test_orders_are_listed_newest_first_and_counted_without_their_branches(committed):
    tx = committed(
        saving(
            order(1, "a", state="s"),
            order(2, "a", state="s2", status=FAILED, ended=1.0),
            order(3, "ab", state="s", status=JOINING, branches=1),
            order(4, "a", state="s", parent=3, root=3),
            order(5, "a"),
            order(6, "a", state="s"),
            work(7),
        )
    )
    assert orders(tx) == [6, 5, 3, 2, 1]
    assert orders(tx, "a", limit=2, offset=1) == [5, 2]
    assert orders(tx, None, (FAILED, JOINING)) == [3, 2]
    assert orders(tx, "a", None, "s", offset=1) == [1]
    assert orders(tx, "a", limit=0) == orders(tx, "b", limit=5) == []
    assert orders(tx, None, None, None, None, 5) == [3, 2, 1]
    counts = tx.order_counts(OrderFilter("a"))
    assert counts == {("s", READY): 2, ("s2", FAILED): 1, (None, READY): 1}
    assert tx.order_counts(OrderFilter(None, (JOINING, CANCELLED))) == {("s", JOINING): 1}


def test_dropping_an_orders_branches_takes_theirs_along_and_leaves_their_steps(committed):
    family = [order(1, branches=2), order(2, parent=1, root=1, branches=1)]
    family += [order(3, parent=1, root=1), order(4, parent=2, root=1)]
    tx = committed(saving(*family, run(4, root=1)))
    assert (ids(tx.branches(1)), ids(tx.branches(1, 2, 1)), ids(tx.branches(2))) == (
        [2, 3],
        [3],
        [4],
    )
    tx = committed(lambda tx: tx.drop_branches(1))
    assert ([id for id in range(1, 5) if tx.work(id)], ids(tx.steps(1))) == ([1], [4])


def test_a_fork_is_open_until_its_last_branch_has_ended(tx_after):
    branches = [order(n, parent=1, root=1, payload=f'"{n}"') for n in (2, 3)]
    tx = tx_after(saving(order(1, branches=2), *branches))
    assert tx.has_open_branch(1) and tx_after(changing(3, status=FAILED)).has_open_branch(1)
    tx = tx_after(changing(2, status=SUCCEEDED))
    assert (tx.has_open_branch(1), tx.first_branch(1, FAILED).id) == (False, 3)
    assert tx.branch_payloads(1, 6) == ['"2"', '"3"']


# Entries


@pytest.mark.parametrize(
    "trigger",
    [DAILY, Every(90), At(datetime(2030, 1, 1, tzinfo=UTC)), Described("when it rains")],
    ids=lambda trigger: type(trigger).__name__,
)
def test_every_field_of_an_entry_comes_back(store, trigger):
    fields = {
        "declared": 1.0,
        "next_due": 2.5,
        "wake": 3.0,
        "last_due": 0.0,
        "last_end": 0.5,
        "fired": 7,
        "paused": True,
        "override": Every(5),
        "overrides": "x",
        "original": trigger,
        "version": "1f",
        "declarer": ["member", 1.5],
        "zone": ZoneInfo("Asia/Tokyo"),
    }
    states = [entry(kind, "job", trigger, **fields, **{kind: SPEC}) for kind in ("hints", "spec")]
    expected = [fields_of(state) for state in states]
    put(store, *states)
    with ledger(store, write=False) as tx:
        assert [fields_of(state) for state in tx.entries(None, None, 0)] == expected


def test_entries_are_paged_by_code_point_and_searched_literally(committed):
    names = ["B", "a%b", "a_b", "ab", "z", "É"]
    tx = committed(saving(*map(entry, reversed(names))))
    assert (ids(tx.entries(None, None, 0)), ids(tx.entries("", 2, 3))) == (names, ["ab", "z"])
    assert [ids(tx.entries(text, None, 0)) for text in "%_é?"] == [["a%b"], ["a_b"], ["É"], []]
    assert [tx.entry_count(text) for text in (None, "a", "job", "b\t")] == [6, 3, 6, 4]


def test_entries_that_have_a_next_time_are_paged_by_it(committed):
    times = {"a1": 30.0, "a2": None, "a3": 10.0, "b": 20.0}
    tx = committed(saving(*(entry(id, next_due=due) for id, due in times.items())))
    assert ids(tx.soonest(None, None, 0)) == ["a3", "b", "a1"]
    assert ids(tx.soonest("a", 1, 1)) == ["a1"]


def test_an_entry_is_replaced_and_deleted_by_its_id(committed):
    committed(saving(entry("a"), entry("b")))
    committed(lambda tx: tx.entry("a") and tx.save_entry(entry("a", "other")))
    existed = []
    tx = committed(lambda tx: existed.extend(map(tx.delete_entry, ["b", "b", "never"])))
    assert existed == [True, False, False]
    assert (tx.entry("a").name, tx.entry("b"), tx.entry_count(None)) == ("other", None, 1)


# History


def test_every_field_of_a_run_comes_back(committed):
    fields = {
        "reason": "é \0",
        "warned": True,
        "log": "línea\n" * 5000,
        "times": 3,
        "last_due": 160.0,
    }
    plain, step = (
        run(1, "e", order=("c", "k", None), **fields),
        run(2, order=("c", "k", "s"), root=2),
    )
    tx = committed(saving(plain, step))
    assert (tx.runs(RunFilter(), None), tx.steps(2)) == ([plain], [step])


@pytest.mark.parametrize(
    ("wanted", "limit", "expected"),
    [
        ({}, None, [3, 2, 2, 1]),
        ({}, 1, [3]),
        ({}, 0, []),
        ({"entry": "a"}, None, [3, 1]),
        ({"name": "other"}, None, [2, 2]),
        ({"work": 2, "outcome": "failed"}, None, [2]),
        ({"since": 20.0}, None, [3, 2, 2]),
        ({"since": 10.0, "until": 30.0, "entry": "a"}, None, [1]),
    ],
)
def test_runs_are_filtered_and_the_last_comes_first(store, wanted, limit, expected):
    put(store, run(1, "a", due=10.0), run(2, "b", "other", 20.0, "failed"), run(9, root=9))
    put(store, run(2, "b", "other", 20.0), run(3, "a", due=30.0))
    with ledger(store, write=False) as tx:
        assert ids(tx.runs(RunFilter(**wanted), limit)) == expected


def test_runs_in_a_range_come_by_their_due_time(committed):
    tx = committed(saving(run(1, due=20.0), run(2, due=10.0), run(3, due=20.0)))
    assert ids(tx.runs(RunFilter(since=5.0), None)) == [3, 1, 2]
    assert ids(tx.runs(RunFilter(), None)) == [3, 2, 1]


def test_an_orders_steps_come_in_the_order_in_which_they_were_written(committed):
    tx = committed(saving(run(3, root=1, ended=1.0), run(2, root=2, ended=2.0), run(1, root=1)))
    assert (ids(tx.steps(1)), ids(tx.steps(None))) == ([3, 1], [3, 2, 1])


# Notes


def test_notes_are_kept_by_scope_until_they_are_removed(tx_after):
    notes = [("s", "a", [1, {"x": None}]), ("s", "", False), ("t", "a", 2), ("", "gate", "shut")]
    tx = tx_after(lambda tx: [tx.note(*note) for note in notes])
    assert (tx.notes("s"), tx.noted("t", "a")) == ({"a": [1, {"x": None}], "": False}, 2)
    assert tx.marks == tx.notes("") == {"gate": "shut"}
    tx = tx_after(lambda tx: [tx.note(scope, key, None) for scope, key, _ in notes[1:]])
    assert (list(tx.notes("s")), tx.noted("t", "a"), tx.marks) == (["a"], None, {})


# Shared stores


def test_a_transaction_that_is_not_committed_leaves_nothing(shared):
    put(shared, work(1), work(3))
    with closing(Open(shared)) as transaction:
        tx = transaction.ledger
        saving(order(2), entry("e"), run(1), run(2, root=2))(tx)
        tx.delete(tx.work(1))
        tx.note("", "gate", 1)
        tx.save_member(Member("m", "host", 1, None, 0.0, 0.0, 0.0))
        tx.claim([claim("q", 1, (EXCLUSIVE,))], {"lane": 1}, "m", 0.0)
    with ledger(shared) as tx:
        assert ([id for id in (1, 2) if tx.work(id)], tx.holders("lock:a")) == ([1], (0, False))
        assert not (tx.entry("e") or tx.steps(None) or tx.runs(RunFilter(), 1))
        assert not (tx.marks or tx.members())


def test_a_commit_that_fails_leaves_nothing_and_the_store_goes_on(shared):
    put(shared, order(1, key="x"))
    with pytest.raises(Conflict):
        put(shared, entry("e"), work(2), order(3, key="x"))
    with ledger(shared) as tx:
        assert (tx.work(1).key, tx.work(2), tx.entry("e")) == ("x", None, None)


def test_a_reader_neither_waits_for_a_writer_nor_sees_what_it_does(open_store):
    one, other = open_store(), open_store()
    put(one, work(1))
    with ledger(one) as writer:
        writer.save(work(2))
        with ledger(other, write=False) as meanwhile:
            assert meanwhile.work(1) and not meanwhile.work(2)


def add_to_the_note(tx):
    tx.note("s", "n", (tx.noted("s", "n") or 0) + 1)


def add_to_the_mark(tx):
    tx.note("", "n", tx.marks.get("n", 0) + 1)


def add_to_the_work(tx):
    changing(1, attempt=tx.work(1).attempt + 1)(tx)


def add_to_the_entry(tx):
    tx.entry("e").fired += 1
    tx.save_entry(tx.entry("e"))


@pytest.mark.parametrize(
    "add", [add_to_the_note, add_to_the_mark, add_to_the_work, add_to_the_entry]
)
def test_of_two_writers_that_overlap_neither_undoes_the_other(open_store, add):
    def count(store):
        left = 25
        while left:
            with suppress(Conflict):
                store.write(add)
                left -= 1

    stores = [open_store(), open_store()]
    put(stores[0], work(1, attempt=0), entry("e"))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(count, stores * 2))
    with ledger(stores[0]) as tx:
        counts = tx.noted("s", "n"), tx.marks.get("n"), tx.work(1).attempt, tx.entry("e").fired
        assert list(filter(None, counts)) == [100]


def test_one_that_is_no_member_writes_nothing(shared):
    with pytest.raises(NoMember):
        shared.write(saving(work(1)), "m")
    assert shared.read(lambda tx: tx.work(1)) is None


def test_members_are_saved_listed_and_deleted(shared):
    with ledger(shared) as tx:
        began = tx.time()
        for id in "abc":
            tx.save_member(Member(id, "host", 1, None, 1.0, 2.0, 3.0))
        tx.save_member(renewed := Member("a", "host", 1, "birth", 1.0, 4.0, 5.0))
        tx.delete_member("c")
    with ledger(shared, write=False) as tx:
        assert (ids(tx.members()), asdict(tx.members()[0])) == (["a", "b"], asdict(renewed))
        assert tx.time() >= began


def test_the_work_of_former_members_is_found_and_so_are_requests(shared):
    shared.write(lambda tx: tx.save_member(Member("other", "host", 1, None, 0.0, 0.0, 0.0)))
    put(
        shared,
        work(1),
        work(2, home="m"),
        work(4, status=RUNNING, owner="m"),
        work(5, status=RUNNING, owner="m", request="cancel"),
        work(6, status=RUNNING, owner="m", paused=False),
        work(7, status=RUNNING, owner="other", paused=True),
    )
    with ledger(shared) as tx:
        assert (sorted(ids(tx.orphans(9))), sorted(ids(tx.requests("m")))) == ([2, 4, 5, 6], [5, 6])
        assert ids(tx.running()) == [4, 5, 6, 7]


def test_work_that_nothing_holds_back_any_longer_is_found(shared):
    put(
        shared,
        order(1, status=JOINING, branches=1),
        order(2, parent=1, root=1, status=SUCCEEDED),
        order(3, status=JOINING, branches=1),
        order(4, parent=3, root=3),
        work(5, entry="free", status=BLOCKED, waits_for="entry:free"),
        work(6, entry="busy"),
        work(7, entry="busy", status=BLOCKED, waits_for="entry:busy"),
        order(8, status=BLOCKED, waits_for="work:2"),
        order(9, status=BLOCKED, waits_for="work:4"),
    )
    assert sorted(shared.read(lambda tx: tx.loose_ends(9))) == ["entry:free", "fork:1", "work:2"]


def test_stored_entries_are_due_by_name_and_declared_ones_are_not(shared):
    wakes = [("late", "a", 30.0), ("due", "a", 20.0), ("early", "a", 10.0), ("b", "b", 5.0)]
    stored = [entry(id, name, wake=wake, spec=SPEC) for id, name, wake in wakes]
    put(shared, *stored, entry("held", "c", spec=SPEC), entry("declared", "a", wake=1.0))
    with ledger(shared) as tx:
        assert sorted(tx.stored_names()) == ["a", "b"]
        assert [tx.due(it, 0.0, 9).following for it in ({"a"}, {"a", "b"}, {"c"})] == [10, 5, None]
        assert sorted(tx.due({"a"}, 20.0, 9).entries) == ["due", "early"]


def test_entries_are_found_by_revision_and_by_their_last_time(shared):
    for id in ("d1", "d2"):
        shared.write(lambda tx, id=id: tx.save_entry(entry(id, last_due=99.0), revised=True))
    put(shared, *(entry(f"s{n}", last_due=float(n), spec=SPEC) for n in (1, 2)))
    with ledger(shared) as tx:
        assert (ids(tx.revised_entries(1)), ids(tx.entries_ahead(1.0))) == (["d2"], ["s2"])


def test_inserting_an_order_whose_id_exists_returns_that_one(shared):
    assert shared.insert_order(lambda id: order(1, key="x", title="first"))[1]
    standing, is_new = shared.insert_order(lambda id: order(2, key="x"))
    assert (standing.title, is_new) == ("first", False)
    assert take(shared, claim("q", 9)) == [[1]]


@pytest.mark.parametrize(
    "write",
    [
        lambda store: store.insert_order(lambda id: order(1)),
        lambda store: put(store, work(1)),
        lambda store: put(store, work(1, status=DELAYED, ready_at=5.0)),
        lambda store: put(store, work(1, status=RUNNING, owner="m", request="cancel")),
        lambda store: put(store, entry("e", wake=5.0, spec=SPEC)),
    ],
    ids=["insert", "ready", "delayed", "request", "entry"],
)
def test_a_watcher_hears_of_what_another_process_writes(open_store, write):
    watching, other, changed = open_store(), open_store(), threading.Event()
    put(other)
    stop_watching = watching.watch(lambda news: changed.set(), None)
    try:
        assert changed.wait(20)  # for whatever happened before it watched
        changed.clear()
        write(other)
        assert changed.wait(20)
    finally:
        stop_watching()


def test_a_closed_store_opens_again(shared):
    put(shared, work(1))
    shared.close()
    with ledger(shared) as tx:
        assert tx.work(1)


def prune(store, now):
    while True:
        with ledger(store) as tx:
            if not tx.prune(now):
                return


def test_pruning_drops_old_finished_orders_whole_and_nothing_unfinished(open_store):
    store = open_store(keep=100)
    old, branch = order(1, status=FAILED, ended=10.0, branches=1), order(2, parent=1, root=1)
    waiting = order(4, status=JOINING, branches=2)
    done_branch = order(5, parent=4, root=4, status=SUCCEEDED, ended=10.0)
    put(store, old, branch, order(3, status=SUCCEEDED, ended=950.0), waiting, done_branch)
    put(store, run(2, root=1), run(3, root=3), run(5, root=4))
    prune(store, 1000.0)
    with ledger(store) as tx:
        assert [id for id in range(1, 6) if tx.work(id)] == [3, 4, 5]
        assert ids(tx.steps(None)) == [3, 5]


def test_pruning_keeps_the_last_run_of_each_entry_that_exists(open_store):
    store = open_store(keep=100)
    put(store, entry("idle"), entry("busy"), run(1, "idle"), run(2, "idle"), run(3, "gone"))
    put(store, *(run(n, "busy") for n in range(10, 4500)), run(4), run(5, "busy", ended=950.0))
    prune(store, 1000.0)
    with ledger(store) as tx:
        assert ids(tx.runs(RunFilter(), None)) == [5, 2]


def test_nothing_is_pruned_without_a_limit(open_store):
    store = open_store(keep=None)
    put(store, order(1, status=SUCCEEDED, ended=1.0), run(2))
    prune(store, 1e10)
    with ledger(store) as tx:
        assert tx.work(1) and tx.runs(RunFilter(), None)


def test_a_fork_that_is_ready_while_its_branches_are_steered_is_claimed_like_any_work(store):
    put(store, order(1, branches=600, unspawned=100, spreading=["resume", 7]))
    with ledger(store) as tx:
        assert tx.heads() == {("q", 0, None): 1}


def test_a_member_finds_what_it_owns_and_does_not_know_of(shared):
    shared.write(lambda tx: tx.save_member(Member("m", "host", 1, None, 0.0, 0.0, 0.0)))
    put(shared, *(work(n, status=RUNNING, owner=owner) for n, owner in enumerate("mmx", 1)))
    assert ids(shared.write(lambda tx: tx.strays(lambda: [1]), "m")) == [2]
