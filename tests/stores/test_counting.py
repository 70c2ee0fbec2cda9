"""Counting and listing orders while they move."""

import pytest

from chainsched.stores.sql.listings import ListingTables


@pytest.mark.parametrize("search", [None, "mine"])
def test_an_order_that_moves_during_a_count_or_a_listing_is_there_once(site, monkeypatch, search):
    find_groups, orders = ListingTables._groups, site.client.orders
    mover = site.scheduler("three").orders
    order, moves = mover.add("three", id="mine"), []
    mover.add("three", id="other").cancel()

    def find_and_move(tables, wanted):
        groups = find_groups(tables, wanted)
        while moves:
            moves.pop()()
        return groups

    monkeypatch.setattr(ListingTables, "_groups", find_and_move)
    moves.append(order.suspend)
    assert [it.id for it in orders.list(search=search)] == ["other", "mine"][bool(search) :]
    moves.append(order.cancel)
    assert orders.count(search=search) == (1 if search else 2)
    assert not moves and (site.is_sqlite or not site.has_writers())
