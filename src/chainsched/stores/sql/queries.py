"""What a member asks of the store as it was committed."""

from collections.abc import Collection

from chainsched.model.records import RUNNING, EntryState, Work
from chainsched.model.works import OUTSIDE
from chainsched.stores.base import Due
from chainsched.stores.sql import codec
from chainsched.stores.sql.notes import NoteTables
from chainsched.stores.sql.session import Statement
from chainsched.stores.sql.work import OPEN

PICKED_FOR = 2.0
"""Seconds for which what one member has found due is kept from the others."""

# One probe of an index for each name, however many entries have it.
FIRST_WAKES = """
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
LINES = f"""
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


class QueryTables(NoteTables):
    def due(self, names: Collection[str], now: float, limit: int) -> Due:
        wakes, [(delay,)] = self.db.queries([Statement(FIRST_WAKES), Statement(_FIRST_DELAY)])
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
        return [name for name, _ in self.db.query(FIRST_WAKES)]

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
        return [line for (line,) in self.db.query(LINES, (max(prefix, after), end, limit, end))]
