"""What the engine may rely on from any store, and from any that is shared."""

import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from attrs import asdict

from chainsched import At, Every, SchedulingPattern, StoreError
from chainsched.stores.records import (
    BLOCKED,
    CANCELLED,
    DELAYED,
    FAILED,
    JOINING,
    READY,
    RUNNING,
    SUCCEEDED,
    SUSPENDED,
    Described,
    EntryState,
    Member,
    OrderWork,
    RunFilter,
    RunRecord,
    Work,
)
from chainsched.tasks.locks import Need

DAILY = SchedulingPattern("0 3 * * *")
SPEC = {
    "rules": ["skip", "once", 60, None],
    **dict.fromkeys(["params", "arguments", "payload", "order", "queue"]),
}
EXCLUSIVE, SHARED = Need("lock:a", None, True), Need("lock:b", 3, False)


@contextmanager
def ledger(store, write=True):
    tx = store.begin(write)
    try:
        yield tx
        if write:
            tx.commit()
    finally:
        tx.close()


@pytest.fixture(params=["in the same transaction", "in the next"])
def tx_after(request, store):
    """Make changes, and get a ledger to look at them: the one that made them, or a later one."""
    held = [store.begin()]

    def after(change):
        change(held[0])
        if request.param == "in the next":
            held[0].commit()
            held.pop().close()
            held.append(store.begin())
        return held[0]

    yield after
    for tx in held:
        tx.close()


@pytest.fixture
def shared(open_store):
    return open_store()


def work(id, queue="q", **fields):
    return Work(id, queue, "job", 100.0, "once", **fields)


def order(id, chain="chain", **fields):
    return OrderWork(id, "q", chain, 100.0, "once", **{"key": f"k{id}", **fields})


def entry(id, name="job", trigger=DAILY, **fields):
    return EntryState(id, name, trigger, **fields)


def run(id, entry=None, name="job", due=100.0, outcome="succeeded", ended=200.0, **fields):
    return RunRecord(id, entry, name, due, due, ended, 1, outcome, **fields)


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
        assert tx.take({"q"}, 5) == tx.waking(1e10, 5) == tx.unfinished() == tx.branches(1) == []
        assert tx.orders(None, None, None, None, 0) == tx.entries(None, None, 0) == []
        assert tx.runs(RunFilter(), None) == tx.steps(None) == tx.all_waiting("r") == []
        assert (tx.next_wake(["job"]), tx.first_waiting("r")) == (None, None)
        assert (tx.active("e"), tx.entry_count(None), tx.holders("r")) == (0, 0, (0, False))
        assert not (tx.ready_queues() or tx.marks or tx.notes("s") or tx.order_counts(None, None))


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
        "wants": EXCLUSIVE,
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
        "remaining": 1,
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
    found = [*tx.unfinished(), *tx.orders(None, None, None, 1, 0), *tx.take({"q"}, 1)]
    assert [it is tx.work(1) for it in [*found, tx.order("chain", "k1")]] == [True] * 4
    assert tx.entries(None, None, 0)[0] is tx.entry("e")
    assert (tx.work(99), tx.entry("none"), tx.order("chain", "none")) == (None,) * 3


def test_work_is_taken_by_priority_and_then_by_age_across_queues(tx_after):
    works = [work(1, "a", priority=-1), work(2, "b"), work(3, "a"), work(4, "b", priority=5)]
    tx = tx_after(saving(*works, work(5, "other", priority=9), work(6, "a", status=SUSPENDED)))
    assert ids(tx.take({"a", "b"}, 2)) == [4, 2]
    assert ids(tx.take({"a", "b"}, 9)) == [3, 1]
    assert tx.take({"a", "b"}, 9) == []


def test_work_is_taken_in_order_from_hundreds_of_queues(tx_after):
    tx = tx_after(saving(*(work(n, f"q{600 - n}") for n in range(1, 601))))
    assert ids(tx.take({f"q{n}" for n in range(600)}, 120)) == list(range(1, 121))


def test_work_that_is_put_back_keeps_its_place(tx_after):
    tx_after(saving(work(1), work(2)))
    tx = tx_after(lambda tx: tx.put_back(*tx.take({"q"}, 1)))
    assert ids(tx.take({"q"}, 1)) == [1]


@pytest.mark.parametrize(
    "change",
    [
        changing(1, status=RUNNING),
        changing(1, queue="elsewhere"),
        changing(1, priority=-1),
        lambda tx: tx.delete(tx.work(1)),
    ],
    ids=["claimed", "moved", "demoted", "deleted"],
)
def test_work_that_has_left_the_head_of_a_queue_does_not_hide_the_rest(tx_after, change):
    tx_after(saving(work(1), work(2), work(3)))
    assert ids(tx_after(change).take({"q"}, 2)) == [2, 3]


def test_taken_work_that_is_ready_again_can_be_taken_again(tx_after):
    def move_on(tx):
        [taken] = tx.take({"q"}, 1)
        taken.queue = "next"
        tx.save(taken)

    tx_after(saving(work(1)))
    tx = tx_after(move_on)
    assert "next" in tx.ready_queues()
    assert (tx.take({"q"}, 1), ids(tx.take({"next"}, 1))) == ([], [1])


def test_only_queues_with_ready_work_are_named(tx_after):
    tx = tx_after(saving(work(1, "a"), work(2, "a"), work(3, "b\té"), work(4, "c", status=DELAYED)))
    assert sorted(tx.ready_queues()) == ["a", "b\té"]


def test_delayed_work_wakes_in_the_order_of_its_times(tx_after):
    times = {1: 30.0, 2: 10.0, 3: 20.0, 4: 30.5, 5: float("inf")}
    delayed = [work(id, status=DELAYED, ready_at=at) for id, at in times.items()]
    tx = tx_after(saving(*delayed, work(6, status=SUSPENDED, ready_at=1.0)))
    assert tx.next_wake(()) == 10
    for limit, expected in [(2, [2, 3]), (9, [1]), (9, [])]:
        assert ids(tx.waking(30.0, limit)) == expected
        for id in expected:
            tx = tx_after(changing(id, status=READY))
    assert tx.next_wake(()) == 30.5


def test_an_entrys_work_is_active_until_it_is_finished_or_deleted(tx_after):
    works = [work(1, entry="e"), order(2, entry="e"), work(3, entry="e", status=DELAYED)]
    tx = tx_after(saving(*works, work(4, entry="other"), work(5)))
    assert (tx.active("e"), ids(tx.unfinished(entry="e"))) == (3, [1, 2, 3])
    assert ids(tx.unfinished(limit=4)) == [1, 2, 3, 4]
    assert ids(tx.unfinished(status=DELAYED)) == [3]
    assert tx_after(changing(2, status=SUCCEEDED, ended=1.0)).active("e") == 2
    tx = tx_after(lambda tx: tx.delete(tx.work(1)))
    assert (tx.active("e"), ids(tx.unfinished()), tx.work(1)) == (1, [3, 4, 5], None)


# Limits


def test_a_line_is_served_by_priority_and_then_by_age(tx_after):
    line = [work(n, status=BLOCKED, waits_for="r", priority=n // 3) for n in (1, 2, 3)]
    tx = tx_after(saving(*line, work(4, status=BLOCKED, waits_for="other")))
    assert (tx.first_waiting("r").id, sorted(ids(tx.all_waiting("r")))) == (3, [1, 2, 3])
    assert tx_after(changing(3, status=READY, waits_for=None)).first_waiting("r").id == 1


def test_holders_are_counted_until_they_let_go(tx_after):
    held = [(1, EXCLUSIVE), (1, SHARED), (2, SHARED)]
    tx_after(saving(work(1), work(2)))
    tx = tx_after(lambda tx: [tx.hold(tx.work(id), need) for id, need in held])
    assert (tx.holders("lock:a"), tx.holders("lock:b")) == ((1, True), (2, False))
    tx = tx_after(lambda tx: [tx.release(tx.work(id), need) for id, need in held[:2]])
    assert (tx.holders("lock:a"), tx.holders("lock:b")) == ((0, False), (1, False))


# Orders


def test_an_orders_id_belongs_to_its_chain(tx_after):
    tx = tx_after(saving(order(1, "a", key="x"), order(2, "b", key="x")))
    assert (tx.order("a", "x").id, tx.order("b", "x").id, tx.order("a", "X")) == (1, 2, None)


@pytest.mark.parametrize(
    "make_way",
    [changing(1, replaced=True), lambda tx: tx.delete(tx.work(1))],
    ids=["replaced", "deleted"],
)
def test_an_order_can_take_the_id_of_one_that_makes_way(tx_after, make_way):
    tx_after(saving(order(1, key="x")))
    tx = tx_after(lambda tx: (make_way(tx), tx.save(order(2, key="x"))))
    assert (tx.order("chain", "x").id, ids(tx.orders(None, None, None, None, 0))) == (2, [2])


def test_deleting_a_replaced_order_leaves_its_successor(tx_after):
    tx_after(saving(order(1, key="x", replaced=True), order(2, key="x")))
    assert tx_after(lambda tx: tx.delete(tx.work(1))).order("chain", "x").id == 2


def test_orders_are_listed_newest_first_and_counted_without_their_branches(tx_after):
    tx = tx_after(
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
    assert ids(tx.orders(None, None, None, None, 0)) == [6, 5, 3, 2, 1]
    assert ids(tx.orders("a", None, None, 2, 1)) == [5, 2]
    assert ids(tx.orders(None, (FAILED, JOINING), None, None, 0)) == [3, 2]
    assert ids(tx.orders("a", None, "s", None, 1)) == [1]
    assert tx.orders("a", None, None, 0, 0) == tx.orders("b", None, None, 5, 0) == []
    assert tx.order_counts("a", None) == {("s", READY): 2, ("s2", FAILED): 1, (None, READY): 1}
    assert tx.order_counts(None, (JOINING, CANCELLED)) == {("s", JOINING): 1}
    assert tx.order("a", "k4") is None


def test_deleting_an_order_takes_its_branches_and_steps_along(tx_after):
    family = [order(1, branches=2), order(2, parent=1, root=1, branches=1)]
    family += [order(3, parent=1, root=1), order(4, parent=2, root=1)]
    tx = tx_after(saving(*family, order(5), run(4, root=1), run(5, root=5)))
    assert (ids(tx.branches(1)), ids(tx.branches(2))) == ([2, 3], [4])
    tx = tx_after(lambda tx: tx.delete(tx.work(1)))
    assert (ids(tx.unfinished()), ids(tx.steps(None))) == ([5], [5])


def test_deleting_a_branch_leaves_its_steps_in_the_orders_history(tx_after):
    tx_after(saving(order(1, branches=1), order(2, parent=1, root=1), run(2, root=1)))
    tx = tx_after(lambda tx: tx.delete(tx.work(2)))
    assert (tx.branches(1), ids(tx.steps(1))) == ([], [2])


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
        "revision": 3,
        "zone": ZoneInfo("Asia/Tokyo"),
    }
    states = [entry(kind, "job", trigger, **fields, **{kind: SPEC}) for kind in ("hints", "spec")]
    expected = [fields_of(state) for state in states]
    put(store, *states)
    with ledger(store, write=False) as tx:
        assert [fields_of(state) for state in tx.entries(None, None, 0)] == expected


def test_entries_are_paged_by_code_point_and_searched_literally(tx_after):
    names = ["B", "a%b", "a_b", "ab", "z", "é"]
    tx = tx_after(saving(*map(entry, reversed(names))))
    assert (ids(tx.entries(None, None, 0)), ids(tx.entries("", 2, 3))) == (names, ["ab", "z"])
    assert [ids(tx.entries(text, None, 0)) for text in "%_B?"] == [["a%b"], ["a_b"], ["B"], []]
    assert (tx.entry_count(None), tx.entry_count("b")) == (6, 3)


def test_entries_that_have_a_next_time_are_paged_by_it(tx_after):
    times = {"a1": 30.0, "a2": None, "a3": 10.0, "b": 20.0}
    tx = tx_after(saving(*(entry(id, next_due=due) for id, due in times.items())))
    assert ids(tx.soonest(None, None, 0)) == ["a3", "b", "a1"]
    assert ids(tx.soonest("a", 1, 1)) == ["a1"]


def test_an_entry_is_replaced_and_deleted_by_its_id(tx_after):
    tx_after(saving(entry("a"), entry("b")))
    tx_after(saving(entry("a", "other")))
    existed = []
    tx = tx_after(lambda tx: existed.extend(map(tx.delete_entry, ["b", "b", "never"])))
    assert existed == [True, False, False]
    assert (tx.entry("a").name, tx.entry("b"), tx.entry_count(None)) == ("other", None, 1)


# History


def test_every_field_of_a_run_comes_back(tx_after):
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
    tx = tx_after(saving(plain, step))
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


def test_runs_in_a_range_come_by_their_due_time(tx_after):
    tx = tx_after(saving(run(1, due=20.0), run(2, due=10.0), run(3, due=20.0)))
    assert ids(tx.runs(RunFilter(since=5.0), None)) == [3, 1, 2]
    assert ids(tx.runs(RunFilter(), None)) == [3, 2, 1]


def test_an_orders_steps_come_in_the_order_in_which_they_were_written(tx_after):
    tx = tx_after(saving(run(3, root=1, ended=1.0), run(2, root=2, ended=2.0), run(1, root=1)))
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
    put(shared, work(1))
    tx = shared.begin()
    saving(order(2), entry("e"), run(1), run(2, root=2))(tx)
    tx.hold(tx.work(1), EXCLUSIVE)
    tx.delete(tx.work(1))
    tx.note("", "gate", 1)
    tx.save_member(Member("m", "host", 1, None, 0.0, 0.0, 0.0))
    assert tx.unfinished() and tx.entry_count(None) and tx.steps(None) and tx.notes("")
    tx.close()
    with ledger(shared) as tx:
        assert (ids(tx.unfinished()), tx.holders("lock:a")) == ([1], (0, False))
        assert not (tx.entry("e") or tx.steps(None) or tx.runs(RunFilter(), 1))
        assert not (tx.marks or tx.members())


def test_a_commit_that_fails_leaves_nothing_and_the_store_goes_on(shared):
    put(shared, order(1, key="x"))
    with pytest.raises(StoreError):
        put(shared, entry("e"), work(2), order(3, key="x"))
    with ledger(shared) as tx:
        assert (ids(tx.unfinished()), tx.entry("e")) == ([1], None)


def test_a_reader_neither_waits_for_a_writer_nor_sees_what_it_does(open_store):
    one, other = open_store(), open_store()
    put(one, work(1))
    with ledger(other, write=False) as early:
        with ledger(one) as writer:
            writer.save(work(2))
            assert ids(writer.unfinished()) == [1, 2]
            with ledger(other, write=False) as meanwhile:
                assert ids(meanwhile.unfinished()) == [1]
        assert ids(early.unfinished()) == [1]


def test_writers_take_turns_across_connections_and_threads(open_store):
    def count(store):
        for _ in range(25):
            with ledger(store) as tx:
                tx.note("s", "n", (tx.noted("s", "n") or 0) + 1)

    stores = [open_store(), open_store()]
    threads = [threading.Thread(target=count, args=(store,)) for store in stores * 2]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    with ledger(stores[0]) as tx:
        assert tx.noted("s", "n") == 100


def test_members_are_saved_listed_and_deleted(shared):
    with ledger(shared) as tx:
        began = tx.time()
        for id in "abc":
            tx.save_member(Member(id, "host", 1, None, 1.0, 2.0, 3.0))
        tx.save_member(renewed := Member("a", "host", 1, "birth", 1.0, 4.0, 5.0))
        tx.delete_member("c")
        assert (tx.is_member("a"), tx.is_member("c")) == (True, False)
    with ledger(shared, write=False) as tx:
        assert (ids(tx.members()), asdict(tx.members()[0])) == (["a", "b"], asdict(renewed))
        assert (tx.is_member("b"), tx.is_member("c"), tx.time() >= began) == (True, False, True)


def test_work_that_is_tied_to_a_member_or_a_lock_is_found_with_its_requests(shared):
    put(
        shared,
        work(1),
        work(2, home="m"),
        work(3, holds=(SHARED,)),
        work(4, status=RUNNING, owner="m"),
        work(5, status=RUNNING, owner="m", request="cancel"),
        work(6, status=RUNNING, owner="m", paused=False),
        work(7, status=RUNNING, owner="other", paused=True),
    )
    with ledger(shared) as tx:
        assert (ids(tx.tied_up()), sorted(ids(tx.requests("m")))) == ([2, 3, 4, 5, 6, 7], [5, 6])
        changing(5, status=READY, owner=None)(tx)
        assert (ids(tx.tied_up()), ids(tx.requests("m"))) == ([2, 3, 4, 6, 7], [6])


def test_stored_entries_wake_by_name_and_declared_ones_do_not(shared):
    wakes = [("late", "a", 30.0), ("due", "a", 20.0), ("early", "a", 10.0), ("b", "b", 5.0)]
    stored = [entry(id, name, wake=wake, spec=SPEC) for id, name, wake in wakes]
    put(shared, *stored, entry("held", "c", spec=SPEC), entry("declared", "a", wake=1.0))
    with ledger(shared) as tx:
        assert ids(tx.stored_entries({"a"}, 20.0, 9)) == ["early", "due"]
        assert ids(tx.stored_entries({"a", "b"}, 20.0, 2)) == ["b", "early"]
        assert sorted(tx.stored_names()) == ["a", "b"]
        assert [tx.next_wake(names) for names in ({"a"}, {"a", "b"}, {"c"})] == [10, 5, None]
        tx.save(work(1, status=DELAYED, ready_at=7.0))
        assert tx.next_wake({"a"}) == 7


def test_entries_are_found_by_revision_and_by_their_last_time(shared):
    declared = [entry(f"d{n}", revision=n, last_due=99.0) for n in (1, 2)]
    put(shared, *declared, *(entry(f"s{n}", last_due=float(n), spec=SPEC) for n in (1, 2)))
    with ledger(shared) as tx:
        assert (ids(tx.revised_entries(1)), ids(tx.entries_ahead(1.0))) == (["d2"], ["s2"])


def test_inserting_an_order_whose_id_exists_returns_that_one(shared):
    assert shared.insert_order(order(1, key="x", title="first"), None).id == 1
    assert shared.insert_order(order(2, key="x"), None).title == "first"
    with ledger(shared) as tx:
        assert ids(tx.take({"q"}, 9)) == [1]


@pytest.mark.parametrize(
    "write",
    [
        lambda store: store.insert_order(order(1), None),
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
    stop_watching = watching.watch(changed.set)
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
        assert ids(tx.unfinished()) == [1]


def prune(store, now):
    while True:
        with ledger(store) as tx:
            if not tx.prune(now):
                return


def test_pruning_drops_old_finished_orders_whole_and_nothing_unfinished(open_store):
    store = open_store(keep=100)
    old, branch = order(1, status=FAILED, ended=10.0, branches=1), order(2, parent=1, root=1)
    waiting = order(4, status=JOINING, branches=2, remaining=1)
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
