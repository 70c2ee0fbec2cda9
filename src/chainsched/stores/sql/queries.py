"""What is asked of the store as it was committed: by people, and by a member about the others."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from chainsched._pacing import paced
from chainsched._values import printable
from chainsched.model.records import RUNNING, EntryState, OrderWork, RunFilter, RunRecord, Work
from chainsched.model.works import OUTSIDE
from chainsched.stores.base import Due
from chainsched.stores.sql import codec
from chainsched.stores.sql.notes import NoteTables
from chainsched.stores.sql.session import Row, Statement
from chainsched.stores.sql.work import OPEN, only_orders

PICKED_FOR = 2.0
"""Seconds for which what one member has found due is kept from the others."""

# One probe of an index for each name, however many entries have it.
_FIRST_WAKES = """
WITH RECURSIVE names(name) AS (
    SELECT min(name) FROM chainsched_entries WHERE wake IS NOT NULL
    UNION ALL
    SELECT (SELECT min(name) FROM chainsched_entries WHERE wake IS NOT NULL AND name > names.name)
    FROM names WHERE name IS NOT NULL
)
SELECT name, (SELECT min(wake) FROM chainsched_entries WHERE wake IS NOT NULL AND name = names.name)
FROM names WHERE name IS NOT NULL
"""
_NEXT_LINE = (
    "SELECT min(line) FROM chainsched_work WHERE line IS NOT NULL AND status <> 'ready' AND line > "
)
_LINES = f"""
WITH RECURSIVE lines(name, number) AS (
    SELECT ({_NEXT_LINE} ?), 1
    UNION ALL
    SELECT ({_NEXT_LINE} name), number + 1 FROM lines WHERE name < ? AND number < ?
)
SELECT name FROM lines WHERE name < ?
"""
_FIRST_DELAY = "SELECT min(ready_at) FROM chainsched_work WHERE ready_at IS NOT NULL"
_LOOSE_ENDS = f"""
SELECT DISTINCT line FROM chainsched_work AS it WHERE line IS NOT NULL AND status <> 'ready'
AND line < '{OUTSIDE}' AND CASE
    WHEN line LIKE 'spreading:%' THEN 1 = 1
    WHEN line LIKE 'fork:%'
        THEN NOT EXISTS (SELECT 1 FROM chainsched_work WHERE parent = it.id AND {OPEN})
    WHEN line LIKE 'entry:%'
        THEN NOT EXISTS (SELECT 1 FROM chainsched_work WHERE entry = it.entry AND id < it.id)
    WHEN line LIKE 'work:%' THEN NOT EXISTS (
        SELECT 1 FROM chainsched_work WHERE id = CAST(substr(it.line, 6) AS BIGINT) AND {OPEN}
        AND status NOT LIKE 'unreadable%')
    ELSE 1 = 0
END LIMIT ?
"""
# Running orders are few, and are found by their owner: a claim then has one index less to change.
_AT_REST = "chain IS NOT NULL AND status <> 'running'"
_RUNNING = (
    "(SELECT id + 0 AS id, chain, status, state FROM chainsched_work "
    "WHERE owner > '' AND status = 'running' AND chain || '' IS NOT NULL)"
)


def _of_group(columns: str, group: Row, ending: str = "") -> Statement:
    source = (
        f"{_RUNNING} AS it WHERE"
        if group[1] == RUNNING
        else f"chainsched_work WHERE {_AT_REST} AND"
    )
    return Statement(
        f"SELECT {columns} FROM {source} chain = ? AND status = ? AND state = ? {ending}", group
    )


class QueryTables(NoteTables):
    def due(self, names: Collection[str], now: float, limit: int) -> Due:
        wakes, [(delay,)] = self.db.queries([Statement(_FIRST_WAKES), Statement(_FIRST_DELAY)])
        times = {name: wake for name, wake in wakes if name in names}
        late = sorted((wake, name) for name, wake in times.items() if wake <= now)[:limit]
        until = now + PICKED_FOR
        where = "name = ? AND wake <= ? ORDER BY wake LIMIT ?"
        picks = [
            self.db.picking(
                "chainsched_entries",
                "wake",
                Statement(where, (name, now, limit // len(late))),
                until,
            )
            for _, name in late
        ]
        following = min([*times.values(), codec.NEVER if delay is None else delay])
        if delay is None or delay > now:
            found = [[], *self.db.queries(picks)] if picks else [[]]
        else:
            ready = Statement("ready_at <= ? ORDER BY ready_at LIMIT ?", (now, limit))
            found = self.db.queries(
                [self.db.picking("chainsched_work", "ready_at", ready, until), *picks]
            )
        works, entries = [id for (id,) in found[0]], [id for ids in found[1:] for (id,) in ids]
        return Due(works, entries, None if following >= codec.NEVER else following)

    def stored_names(self) -> Collection[str]:
        return [name for name, _ in self.db.query(_FIRST_WAKES)]

    @property
    def revision(self) -> int:
        return self.survey.revision

    def revised_entries(self, since: int) -> list[EntryState]:
        return self.select_entries("WHERE revision > ?", (since,))

    def entries_ahead(self, moment: float) -> list[EntryState]:
        return self.select_entries("WHERE last_due > ?", (moment,))

    def running(self) -> list[Work]:
        works = self.select("owner IS NOT NULL AND status = 'running'")
        return sorted(works, key=lambda work: work.id)

    def orphans(self, limit: int) -> list[Work]:
        members = "SELECT id FROM chainsched_members"
        return self.select(f"owner IS NOT NULL AND owner NOT IN ({members}) LIMIT ?", (limit,))

    def requests(self, owner: str) -> list[Work]:
        works = self.select("tied IS NOT NULL AND owner || '' = ?", (owner,))
        for work in works:
            self._owned.pop(work.id, None)
        return [work for work in works if work.status is RUNNING]

    def loose_ends(self, limit: int) -> list[str]:
        return [
            line.replace("spreading:", "fork:") for (line,) in self.db.query(_LOOSE_ENDS, (limit,))
        ]

    def watch_for_ends(self, ids: Collection[int]) -> tuple[list[int], list[int]]:
        going, marking = f"AND {OPEN} AND status <> 'suspended'", self.db.awaiting(ids)
        question = self._among("SELECT id, awaited FROM chainsched_work WHERE id", ids, going)
        *_, found = self.db.queries([*marking, question])
        held = [id for id, is_marked in found if marking and not is_marked]
        return list({*ids} - {id for id, _ in found}), held

    def lines(self, prefix: str, after: str, limit: int) -> list[str]:
        end = prefix[:-1] + chr(ord(prefix[-1]) + 1)
        return [line for (line,) in self.db.query(_LINES, (max(prefix, after), end, limit, end))]

    def open_branches(self, parent: int) -> int:
        sql = f"SELECT count(*) FROM chainsched_work WHERE parent = ? AND {OPEN}"
        return int(self.db.query(sql, (parent,))[0][0])

    def orders(
        self,
        chain: str | None,
        statuses: Collection[str] | None,
        state: str | None,
        limit: int | None,
        offset: int,
    ) -> list[OrderWork]:
        # The newest of each group come straight off the index, however large the others are.
        newest = "ORDER BY id DESC" + ("" if limit is None else f" LIMIT {offset + limit:d}")
        groups = [group for group in self._groups(chain, statuses) if state in (None, group[2])]
        found = self.db.queries([_of_group("id", group, newest) for group in groups])
        ids = sorted((id for rows in found for (id,) in rows), reverse=True)
        page = ids[offset:][:limit]
        self.expect_work(page)
        return only_orders(self._known[id] for id in page)

    def order_counts(
        self, chain: str | None, statuses: Collection[str] | None
    ) -> dict[tuple[str | None, str], int]:
        groups = self._groups(chain, statuses)
        found = self.db.queries([_of_group("count(*)", group) for group in groups])
        counts: dict[tuple[str | None, str], int] = {}
        for group, [(count,)] in zip(groups, found, strict=True):
            key = (group[2] or None, group[1])
            counts[key] = counts.get(key, 0) + count
        return counts

    def _groups(self, chain: str | None, statuses: Collection[str] | None) -> list[Row]:
        """Return each chain, status and state that some order has."""
        sql = (
            f"SELECT chain, status, state FROM chainsched_work WHERE {_AT_REST} "
            "AND (chain, status, state) >= (?, ?, ?) ORDER BY chain, status, state LIMIT 1"
        )
        running = self.db.query(f"SELECT DISTINCT chain, status, state FROM {_RUNNING} AS it")
        groups, least = [it for it in running if chain in (None, it[0])], (chain or "", "", "")
        while (found := self.db.query(sql, least)) and chain in (None, found[0][0]):
            [group] = found
            groups.append(group)
            least = (group[0], group[1], group[2] + "\x01")
        return [group for group in groups if statuses is None or group[1] in statuses]

    def entries(self, search: str | None, limit: int | None, offset: int) -> list[EntryState]:
        where, args = self._matching(search)
        page = (2**62 if limit is None else limit, offset)
        return self.select_entries(f"{where} ORDER BY id LIMIT ? OFFSET ?", (*args, *page))

    def soonest(self, search: str | None, limit: int | None, offset: int) -> list[EntryState]:
        where, args = self._matching(search)
        clauses = f"{where} AND next_due IS NOT NULL ORDER BY next_due LIMIT ? OFFSET ?"
        return self.select_entries(clauses, (*args, 2**62 if limit is None else limit, offset))

    def entry_count(self, search: str | None) -> int:
        where, args = self._matching(search)
        return int(self.db.query(f"SELECT count(*) FROM chainsched_entries {where}", args)[0][0])

    def _matching(self, search: str | None) -> tuple[str, tuple[str, ...]]:
        return (
            (f"WHERE {self.db.position}(id, ?) > 0", (printable(search),))
            if search
            else ("WHERE 1 = 1", ())
        )

    def runs(self, wanted: RunFilter, limit: int | None) -> list[RunRecord]:
        # An expression keeps the database off the index of a column that narrows less.
        by_outcome = "outcome || ''" if wanted.entry or wanted.work else "outcome"
        by_name = "name || ''" if wanted.entry or wanted.work else "name"
        tests = {
            "work = ?": wanted.work,
            "entry = ?": wanted.entry and printable(wanted.entry),
            f"{by_name} = ?": wanted.name and printable(wanted.name),
            f"{by_outcome} = ?": wanted.outcome,
            "due >= ?": wanted.since,
            "due < ?": wanted.until,
        }
        given = {test: value for test, value in tests.items() if value is not None}
        order = (
            "seq DESC" if wanted.since is None and wanted.until is None else "due DESC, seq DESC"
        )
        sql = f"chainsched_runs WHERE {' AND '.join(given) or '1 = 1'} ORDER BY {order} LIMIT ?"
        args = (*given.values(), 2**62 if limit is None else limit)
        return self._select_runs(sql, args, "result" if wanted.work else "NULL")

    def steps(self, root: int | None) -> list[RunRecord]:
        if root is None:
            return self._select_runs("chainsched_steps ORDER BY seq", ())
        return self._select_runs("chainsched_steps WHERE root = ? ORDER BY seq", (root,))

    def _select_runs(
        self, source: str, args: Sequence[Any], result: str = "NULL"
    ) -> list[RunRecord]:
        runs = []
        for row in paced(self.db.query(f"SELECT data, log, {result} FROM {source}", args)):
            with suppress(*codec.UNREADABLE):
                runs.append(codec.run_from(row))
        return runs
