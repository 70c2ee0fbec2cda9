"""The part of a transaction that deals with work: records are read once, and written together."""

from collections.abc import Collection, Iterable, Sequence
from heapq import nsmallest
from typing import Any

from chainsched.stores.records import BLOCKED, DELAYED, FINISHED, READY, RUNNING, OrderWork, Work
from chainsched.stores.sql import rows
from chainsched.stores.sql.session import Row, Session
from chainsched.tasks.locks import Need

SELECT = f"SELECT {rows.WORK} FROM chainsched_work"
_UNFINISHED = "status IN ('ready', 'delayed', 'blocked', 'running', 'joining', 'suspended')"
Decoded = dict[int, tuple[Row, Work]]

QUEUES_AT_ONCE = 50
ASIDE = "unreadable "
"""Begins the status of a row that is set aside."""


class WorkTables:
    def __init__(
        self, session: Session, write: bool, ready_queues: Iterable[str], recent: Decoded
    ) -> None:
        self.db = session
        self.is_writing = write
        self.has_news = False
        """Whether other members should hear of this transaction."""
        self.set_aside: dict[str, str] = {}
        """What is wrong with the rows that could not be read, by "work ID" or "entry ID"."""
        self.claimed: Decoded = {}
        """Running work as it was written. Its row will be read again soon, mostly unchanged."""
        self._recent = recent
        self._known: dict[int, Work | None] = {}
        self._dirty: dict[int, Work] = {}
        self._deleted: list[Work] = []
        self._ready_queues = set(ready_queues)
        self._taken: set[int] = set()
        self._active: dict[str, set[int]] = {}
        self._orders: dict[tuple[str, str], OrderWork | None] = {}

    def flush_work(self) -> None:
        """Write what has changed. In this order, so that an order can take another's id."""
        if self._deleted:
            deleted, self._deleted = self._deleted, []
            self.erase([work.id for work in deleted if work.filed])
        if self._dirty:
            dirty, self._dirty = self._dirty.values(), {}
            written = [(work, rows.work_row(work)) for work in dirty]
            for write, is_filed in ((self.db.update, True), (self.db.insert, False)):
                batch = [row for work, row in written if bool(work.filed) == is_filed]
                write("chainsched_work", rows.WORK_COLUMNS, batch)
            for work, row in written:
                work.filed = work.status
                if work.status == RUNNING:
                    self.claimed[work.id] = ((work.id, work.queue, RUNNING, *row[-3:-1]), work)
                else:
                    self.claimed.pop(work.id, None)
                # Nobody else cares about work that this member has begun, or that has ended.
                if work.status in (READY, DELAYED) or work.request or work.paused is not None:
                    self.has_news = True

    def erase(self, ids: list[int]) -> None:
        if ids:
            among, arg = self.db.among(ids)
            self.db.query(f"DELETE FROM chainsched_work WHERE id {among}", (arg,))

    def _adopt(self, found: Iterable[Row]) -> list[Work]:
        works, known = [], self._known
        for row in found:
            if row[2].startswith(ASIDE):
                known.setdefault(row[0], None)
            elif row[0] not in known:
                as_written, decoded = self._recent.pop(row[0], (None, None))
                try:
                    known[row[0]] = decoded if row == as_written else rows.work_from(row)
                except rows.UNREADABLE as error:
                    known[row[0]] = None
                    self._put_aside(row[0], error)
            if (work := known[row[0]]) is not None:
                works.append(work)
        return works

    def _put_aside(self, id: int, error: Exception) -> None:
        self.set_aside[f"work {id}"] = f"row {id} of chainsched_work is unreadable: {error!r}"
        if self.is_writing:
            self.db.query(
                "UPDATE chainsched_work SET status = ? || status, ready_at = NULL, line = NULL, "
                "entry = NULL, tied = NULL, chain = NULL, ended = NULL WHERE id = ?",
                (ASIDE, id),
            )
            self.db.query("DELETE FROM chainsched_holds WHERE work = ?", (id,))

    def restore_work(self, id: int) -> bool:
        """Take back a row that was set aside, and say whether it is mended, or gone."""
        for _, queue, status, *rest in self.db.query(f"{SELECT} WHERE id = ?", (id,)):
            try:
                work = rows.work_from((id, queue, status.removeprefix(ASIDE), *rest))
            except rows.UNREADABLE:
                return False
            if status.startswith(ASIDE):
                if isinstance(work, OrderWork) and self.order(work.name, work.key):
                    return False
                work.holds = ()
                if work.status in (RUNNING, BLOCKED):
                    work.status, work.owner, work.waits_for, work.wants = READY, None, None, None
                self.save(work)
        return True

    def select(self, where: str, args: Sequence[Any] = (), limit: int | None = None) -> list[Work]:
        self.flush_work()
        while True:
            before = len(self.set_aside)
            ending = "" if limit is None else f" LIMIT {limit:d}"
            works = self._adopt(self.db.query(f"{SELECT} WHERE {where}{ending}", args))
            if len(self.set_aside) == before or not self.is_writing:
                return works

    def expect_work(self, ids: Iterable[int]) -> None:
        if missing := [id for id in ids if id not in self._known]:
            among, arg = self.db.among(missing)
            self._adopt(self.db.query(f"{SELECT} WHERE id {among}", (arg,)))
            for id in missing:
                self._known.setdefault(id, None)

    def expect_active(self, entries: Iterable[str]) -> None:
        if missing := {entry for entry in entries if entry not in self._active}:
            self.flush_work()
            among, arg = self.db.among(missing)
            self._active.update({entry: set() for entry in missing})
            sql = f"SELECT entry, id FROM chainsched_work WHERE entry {among}"
            for entry, id in self.db.query(sql, (arg,)):
                self._active[entry].add(id)

    def expect_orders(self, keys: Iterable[tuple[str, str]]) -> None:
        by_chain: dict[str, list[str]] = {}
        for chain, key in keys:
            if (chain, key) not in self._orders:
                self._orders[chain, key] = None
                by_chain.setdefault(chain, []).append(key)
        for chain, wanted in by_chain.items():
            among, arg = self.db.among(wanted)
            for order in only_orders(self.select(f"chain = ? AND key {among}", (chain, arg))):
                self._orders[chain, order.key] = order

    def work(self, id: int) -> Work | None:
        if id not in self._known:
            self.expect_work((id,))
        return self._known[id]

    def save(self, work: Work) -> None:
        self._known[work.id] = self._dirty[work.id] = work
        if work.status == READY:
            self._ready_queues.add(work.queue)
            self._taken.discard(work.id)
        if work.entry in self._active:
            ids = self._active[work.entry]
            (ids.discard if work.status in FINISHED else ids.add)(work.id)
        if type(work) is OrderWork and work.parent is None and not work.replaced:
            self._orders[work.name, work.key] = work

    def delete(self, work: Work) -> None:
        if isinstance(work, OrderWork):
            for branch in self.branches(work.id) if work.branches else ():
                self.delete(branch)
            if work.parent is None:
                self.forget_steps([work.id])
            if self._orders.get((work.name, work.key)) is work:
                self._orders[work.name, work.key] = None
        self._known[work.id] = None
        self._dirty.pop(work.id, None)
        self._deleted.append(work)
        self._active.get(work.entry or "", set()).discard(work.id)

    def move(self, work: Work, entry: str) -> None:
        self._active.get(work.entry or "", set()).discard(work.id)
        work.entry = entry
        self.save(work)

    def forget_steps(self, roots: list[int]) -> None:
        raise NotImplementedError

    def take(self, queues: Collection[str], limit: int) -> list[Work]:
        """Nothing is written first: work that moves on and is claimed again costs one update."""
        wanted = sorted(queue for queue in self._ready_queues if queue in queues)
        before = len(self.set_aside)
        # Rows that still look ready, though this transaction has dealt with them.
        stale = len(self._deleted) + sum(
            work.filed == READY and (work.id in self._dirty or work.id in self._taken)
            for work in self._known.values()
            if work is not None
        )
        for start in range(0, len(wanted), QUEUES_AT_ONCE):
            self._fetch_ready(wanted[start : start + QUEUES_AT_ONCE], limit + stale)
        if len(self.set_aside) > before:
            return self.take(queues, limit)
        candidates = (
            work
            for work in self._known.values()
            if work and work.status == READY and work.queue in queues and work.id not in self._taken
        )
        taken = nsmallest(limit, candidates, key=lambda work: (-work.priority, work.id))
        self._taken.update(work.id for work in taken)
        return taken

    def _fetch_ready(self, queues: list[str], limit: int) -> None:
        first = (
            "SELECT * FROM (SELECT rank, id FROM chainsched_work "
            "WHERE status = 'ready' AND queue = ? ORDER BY rank, id LIMIT ?) AS one"
        )
        merged = " UNION ALL ".join([first] * len(queues))
        ids = f"SELECT id FROM ({merged}) AS heads ORDER BY rank, id LIMIT ?"
        args = [*(arg for queue in queues for arg in (queue, limit)), limit]
        self._adopt(self.db.query(f"{SELECT} WHERE id IN ({ids}){self.db.skip_locked}", args))

    def put_back(self, work: Work) -> None:
        self._taken.discard(work.id)

    def ready_queues(self) -> Collection[str]:
        return self._ready_queues

    def waking(self, now: float, limit: int) -> list[Work]:
        return self.select("ready_at <= ? ORDER BY ready_at", (now,), limit)

    def next_delay(self) -> float | None:
        self.flush_work()
        sql = "SELECT min(ready_at) FROM chainsched_work WHERE ready_at IS NOT NULL"
        first: float | None = self.db.query(sql)[0][0]
        return first

    def active(self, entry: str) -> int:
        self.expect_active((entry,))
        return len(self._active[entry])

    def unfinished(
        self, *, entry: str | None = None, status: str | None = None, limit: int | None = None
    ) -> list[Work]:
        where, args = ("entry = ?", [entry]) if entry else (_UNFINISHED, [])
        if status is not None:
            where, args = f"{where} AND status = ?", [*args, status]
        if status == DELAYED:
            where += " AND ready_at IS NOT NULL"
        return self.select(f"{where} ORDER BY id", args, limit)

    def first_waiting(self, resource: str) -> Work | None:
        found = self.select("line = ? ORDER BY rank, id", (resource,), 1)
        return found[0] if found else None

    def all_waiting(self, resource: str) -> list[Work]:
        return self.select("line = ? ORDER BY rank, id", (resource,))

    def holders(self, resource: str) -> tuple[int, bool]:
        sql = "SELECT count(*), max(exclusive) FROM chainsched_holds WHERE resource = ?"
        [(count, exclusive)] = self.db.query(sql, (resource,))
        return count, bool(exclusive)

    def hold(self, work: Work, need: Need) -> None:
        row = (need.resource, work.id, int(need.exclusive))
        self.db.query("INSERT INTO chainsched_holds VALUES (?, ?, ?)", row)

    def release(self, work: Work, need: Need) -> None:
        sql = "DELETE FROM chainsched_holds WHERE resource = ? AND work = ?"
        self.db.query(sql, (need.resource, work.id))

    def tied_up(self) -> list[Work]:
        return sorted(self.select("tied IN (1, 2)"), key=lambda work: work.id)

    def requests(self, owner: str) -> list[Work]:
        return [work for work in self.select("tied = 2") if work.owner == owner]

    def order(self, chain: str, key: str) -> OrderWork | None:
        self.expect_orders([(chain, key)])
        order = self._orders[chain, key]
        return None if order is None or order.replaced else order

    def branches(self, parent: int) -> list[OrderWork]:
        return only_orders(self.select("parent = ? ORDER BY id", (parent,)))

    def orders(
        self,
        chain: str | None,
        statuses: Collection[str] | None,
        state: str | None,
        limit: int | None,
        offset: int,
    ) -> list[OrderWork]:
        # The newest of each group come straight off the index, however large the others are.
        sql = "SELECT id FROM chainsched_work WHERE chain = ? AND status = ? AND state = ? "
        sql += "ORDER BY id DESC" + ("" if limit is None else f" LIMIT {offset + limit:d}")
        groups = [group for group in self._groups(chain, statuses) if state in (None, group[2])]
        ids = sorted((id for group in groups for (id,) in self.db.query(sql, group)), reverse=True)
        page = ids[offset:][:limit]
        self.expect_work(page)
        return only_orders(self._known[id] for id in page)

    def order_counts(
        self, chain: str | None, statuses: Collection[str] | None
    ) -> dict[tuple[str | None, str], int]:
        sql = "SELECT count(*) FROM chainsched_work WHERE chain = ? AND status = ? AND state = ?"
        counts: dict[tuple[str | None, str], int] = {}
        for group in self._groups(chain, statuses):
            key = (group[2] or None, group[1])
            counts[key] = counts.get(key, 0) + self.db.query(sql, group)[0][0]
        return counts

    def _groups(self, chain: str | None, statuses: Collection[str] | None) -> list[Row]:
        """Return each chain, status and state that some order has."""
        self.flush_work()
        sql = (
            "SELECT chain, status, state FROM chainsched_work WHERE chain IS NOT NULL "
            "AND (chain, status, state) >= (?, ?, ?) ORDER BY chain, status, state LIMIT 1"
        )
        groups, least = [], (chain or "", "", "")
        while (found := self.db.query(sql, least)) and chain in (None, found[0][0]):
            [group] = found
            groups.append(group)
            least = (group[0], group[1], group[2] + "\x01")
        return [group for group in groups if statuses is None or group[1] in statuses]


def only_orders(works: Iterable[Work | None]) -> list[OrderWork]:
    return [work for work in works if isinstance(work, OrderWork)]
