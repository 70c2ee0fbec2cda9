"""Counting orders while they move."""

from chainsched import JobChain, PostgresStore, Scheduler
from chainsched.stores.sql.listings import ListingTables


def test_an_order_that_changes_its_group_during_a_count_is_counted(postgres, monkeypatch):
    dsn, find_groups = postgres.new_dsn(), ListingTables._groups
    counter, mover = Scheduler(store=PostgresStore(dsn)), Scheduler(store=PostgresStore(dsn))
    mover.register(JobChain.of("line", print))
    order = mover.orders.add("line")
    moves = [order.suspend]

    def find_and_move(tables, wanted):
        groups = find_groups(tables, wanted)
        if moves:
            moves.pop()()
        return groups

    monkeypatch.setattr(ListingTables, "_groups", find_and_move)
    counts = counter.orders.counts()
    counter.store.close(), mover.store.close()
    assert [(status, number) for (_, status), number in counts.items()] == [("suspended", 1)]
