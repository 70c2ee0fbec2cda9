"""What people ask about orders, entries and waiting work."""

from collections import Counter
from typing import Any

from chainsched.chains.chain import queue_at
from chainsched.model.queues import Subqueue
from chainsched.model.records import RUNNING, EntryState, OrderFilter, OrderWork, Work, work_id
from chainsched.stores.base import URGENT_FIRST, OrderCounts
from chainsched.stores.sql import codec
from chainsched.stores.sql.queries import QueryTables
from chainsched.stores.sql.session import Row, Statement
from chainsched.stores.sql.work import OPEN, only_orders

SEARCHED_ROWS = 120_000
"""Up to so many orders, their own rows are quicker to search than the words of all."""
MAX_LETTERS = 20

# Running orders are few, and are found by their owner: a claim then has one index less to change.
_AT_REST = "chain IS NOT NULL AND status <> 'running'"
_RUNNING = (
    "(SELECT id + 0 AS id, chain, status, state, words FROM chainsched_work "
    "WHERE owner > '' AND status = 'running' AND chain || '' IS NOT NULL) AS it"
)
_URGENCY = (
    f"CASE status {' '.join(f'WHEN {k!r} THEN {v}' for k, v in URGENT_FIRST.items())} ELSE 3 END"
)


def paging(limit: int | None, offset: int = 0) -> str:
    return f"LIMIT {2**62 if limit is None else limit:d} OFFSET {offset:d}"


class ListingTables(QueryTables):
    def order_ids(self, wanted: OrderFilter, limit: int | None, offset: int) -> list[int]:
        # The newest of each source come straight off an index, however large the others are.
        newest = f"ORDER BY id DESC {paging(limit and offset + limit)}"
        found, _ = self._of_each_source(wanted, f"SELECT id {{}} {newest}")
        ids = sorted((id for rows in found for (id,) in rows), reverse=True)
        return ids[offset:][:limit]

    def order_counts(self, wanted: OrderFilter, most: int | None = None) -> OrderCounts:
        if wanted.search is None:
            found, groups = self._of_each_source(wanted, "SELECT count(*) {}")
            return _counted([(*it[:0:-1], n) for it, [(n,)] in zip(groups, found, strict=True)])
        some = f"SELECT state, status {{}} {paging(most)}"
        sql = f"SELECT state, status, count(*) FROM ({some}) AS few GROUP BY 1, 2"
        return _counted([row for rows in self._of_each_source(wanted, sql)[0] for row in rows])

    def _of_each_source(self, wanted: OrderFilter, sql: str) -> tuple[list[list[Row]], list[Row]]:
        """Also return the groups. An order that moves meanwhile is in exactly one of them."""
        with self.db.at_one_moment():
            sources, groups = self._sources(wanted)
            questions = [Statement(sql.format(it.sql), it.args) for it in sources]
            return self.db.queries(questions), groups

    def _sources(self, wanted: OrderFilter) -> tuple[list[Statement], list[Row]]:
        """Return FROM clauses that together have the orders, and the groups that those are in."""
        groups, search = self._groups(wanted), wanted.search
        bound = "" if wanted.before is None else f" AND id < {wanted.before:d}"
        sources = [Statement(_of_group(group) + bound, group) for group in groups]
        if search is None or not groups:
            return sources, groups
        number, search = work_id(search), codec.in_ascii(search)
        has_words = f"{self.db.position}(words, ?) > 0"
        sizes = [
            Statement(
                f"SELECT count(*) FROM (SELECT 1 {it.sql} LIMIT {SEARCHED_ROWS}) AS few", it.args
            )
            for it in sources
        ]
        # Apart, so that the database looks at the rows of only those whose words match.
        among, arg = self.db.among(["\t".join(group) for group in groups])
        its = (
            "SELECT chain || '\t' || status || '\t' || state FROM chainsched_work WHERE id = it.id"
        )
        rest = f"AND ({its}) {among}{bound}"
        if any(wanted[:3]) and sum(n for [(n,)] in self.db.queries(sizes)) < SEARCHED_ROWS:
            sources = [Statement(f"{it.sql} AND {has_words}", (*it.args, search)) for it in sources]
        else:
            where = f"words IS NOT NULL AND {has_words} {rest}"
            sources = [Statement(f"FROM chainsched_work AS it WHERE {where}", (search, arg))]
        if number:
            where = f"id = ? AND key IS NULL AND (words IS NULL OR NOT {has_words}) {rest}"
            sources.append(
                Statement(f"FROM chainsched_work AS it WHERE {where}", (number, search, arg))
            )
        return sources, groups

    def _groups(self, wanted: OrderFilter) -> list[Row]:
        """Return each chain, status and state that some of those orders may have."""
        sql = (
            f"SELECT chain, status, state FROM chainsched_work WHERE {_AT_REST} "
            "AND (chain, status, state) >= (?, ?, ?) ORDER BY chain, status, state LIMIT 1"
        )
        chain, statuses, state = wanted[:3]
        running = self.db.query(f"SELECT DISTINCT chain, status, state FROM {_RUNNING}")
        groups, least = [it for it in running if chain in (None, it[0])], (chain or "", "", "")
        while (found := self.db.query(sql, least)) and chain in (None, found[0][0]):
            [group] = found
            groups.append(group)
            least = (group[0], group[1], group[2] + "\x01")
        return [
            it
            for it in groups
            if (statuses is None or it[1] in statuses) and state in (None, it[2])
        ]

    def _fetch(self, ids: list[int]) -> list[Work]:
        self.expect_work(ids)
        return list(filter(None, map(self._known.get, ids)))

    def _listed(self, where: str, *args: Any) -> list[Work]:
        """By their ids first, so that whole rows are neither sorted nor skipped."""
        sql = f"SELECT id FROM chainsched_work WHERE {where}"
        return self._fetch([id for (id,) in self.db.query(sql, args)])

    # Branches

    def open_branches(self, parent: int) -> int:
        sql = f"SELECT count(*) FROM chainsched_work WHERE parent = ? AND {OPEN}"
        return int(self.db.query(sql, (parent,))[0][0])

    def branch_page(self, parent: int, limit: int | None, offset: int) -> list[OrderWork]:
        where = f"parent = ? ORDER BY {_URGENCY}, id {paging(limit, offset)}"
        return only_orders(self._listed(where, parent))

    def branch_counts(self, parent: int) -> dict[str, int]:
        sql = "SELECT status || '', count(*) FROM chainsched_work WHERE parent = ? GROUP BY 1"
        return dict(self.db.query(sql, (parent,)))

    def inner_orders(self, chain: str, limit: int) -> tuple[OrderCounts, list[OrderWork]]:
        where = f"parent > 0 AND {OPEN} AND {self.db.position}(queue, ?) = 1"
        args = (prefix := queue_at(chain, None),)
        sql = (
            f"SELECT queue, status || '', count(*) FROM chainsched_work WHERE {where} GROUP BY 1, 2"
        )
        counts = [(it.removeprefix(prefix), *rest) for it, *rest in self.db.query(sql, args)]
        oldest = self._listed(f"{where} ORDER BY id + 0 {paging(limit)}", *args) if counts else []
        return _counted(counts), only_orders(oldest)

    # Work that waits

    def backlog(self, subqueue: Subqueue, limit: int) -> tuple[int, list[Work]]:
        line = codec.line_of(subqueue)
        where, args = "status = 'ready' AND line >= ? AND line < ?", (line, f"{line}\n$")
        sql = f"SELECT count(*), min(id + 0) FROM chainsched_work WHERE {where}"
        [(count, oldest)] = self.db.query(sql, args)
        first = self._listed(f"{where} ORDER BY line, rank, id {paging(limit)}", *args)
        return count, sorted({*first, *self._fetch([oldest or 0])}, key=lambda it: it.id)[:limit]

    def held_runs(self, name: str | None, limit: int) -> list[Work]:
        plain = f"state IS NULL AND parent IS NULL AND {self.db.position}(data, ?) > 0"
        named = '"name":' + ("" if name is None else codec.to_json(name))
        queued = "line >= 'entry:' AND line < 'entry;' AND status <> 'ready'"
        return [
            *self._listed(
                f"status = 'delayed' AND {plain} ORDER BY ready_at {paging(limit)}", named
            ),
            *self._listed(f"{queued} AND {plain} {paging(limit)}", named),
        ]

    # Entries

    def entries(self, search: str | None, limit: int | None, offset: int) -> list[EntryState]:
        where, args = self._matching(search)
        return self.select_entries(f"{where} ORDER BY id {paging(limit, offset)}", args)

    def soonest(self, search: str | None, limit: int | None, offset: int) -> list[EntryState]:
        where, args = self._matching(search)
        clauses = f"{where} AND next_due IS NOT NULL ORDER BY next_due {paging(limit, offset)}"
        return self.select_entries(clauses, args)

    def entry_count(self, search: str | None) -> int:
        where, args = self._matching(search)
        return int(self.db.query(f"SELECT count(*) FROM chainsched_entries {where}", args)[0][0])

    def entries_by_name(self) -> dict[str, list[str]]:
        sql = f"SELECT name || '', {self.db.joining}(id, '\n') FROM chainsched_entries GROUP BY 1"
        return {name: ids.split("\n") for name, ids in self.db.query(sql)}

    def _matching(self, search: str | None) -> tuple[str, list[str]]:
        if search is None:
            return "WHERE 1 = 1", []
        text, args = "lower(id || '\t' || name)", list[str]()
        # The databases know the cases of ASCII alone.
        letters = {it.upper() for it in search if not it.isascii() and it != it.upper()}
        others = [it for it in ("ß", "ς") if it.casefold() in search]
        for letter in [*others, *sorted(it for it in letters if len(it) == 1)][:MAX_LETTERS]:
            text, args = f"replace({text}, ?, ?)", [*args, letter, letter.casefold()]
        return f"WHERE {self.db.position}({text}, ?) > 0", [*args, search]


def _of_group(group: Row) -> str:
    source = f"{_RUNNING} WHERE" if group[1] == RUNNING else f"chainsched_work WHERE {_AT_REST} AND"
    return f"FROM {source} chain = ? AND status = ? AND state = ?"


def _counted(rows: list[Row]) -> OrderCounts:
    counts: Counter[tuple[str | None, str]] = Counter()
    for state, status, count in rows:
        counts[state or None, status] += count
    return +counts
