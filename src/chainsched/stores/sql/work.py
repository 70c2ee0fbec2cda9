"""The part of a transaction that deals with work.

Each record is read once, and nothing is written before the commit. So every answer of the database
is corrected by what this transaction has saved.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from operator import attrgetter
from typing import Any

from chainsched.model.records import (
    AWAITING,
    DELAYED,
    FINISHED,
    READY,
    RUNNING,
    WINDOW_CLOSED,
    OrderWork,
    Work,
    work_id,
)
from chainsched.stores.sql import codec
from chainsched.stores.sql.changes import SAME
from chainsched.stores.sql.session import Batch, Row, Session, Statement
from chainsched.tasks.locks import Need

SELECT = f"SELECT {codec.WORK} FROM chainsched_work"
OPEN = "status NOT IN ('succeeded', 'failed', 'cancelled')"
ASIDE = "unreadable "
"""Begins the status of a row that is set aside."""

# An order by `id` alone would let PostgreSQL walk the whole table, once one fork is wide.
WITNESSES = f"""
SELECT id, (SELECT id FROM chainsched_work WHERE parent BETWEEN fork.id AND fork.id AND {OPEN}
    AND NOT (id + 0 {{changed}}) ORDER BY parent DESC, id DESC LIMIT 1)
FROM chainsched_work AS fork WHERE id {{forks}}
"""
"""For each fork, a branch that has not ended."""

Question = tuple[Statement, Callable[[list[Row]], object]]


class WorkTables:
    def __init__(self, session: Session, owned: dict[int, Work]) -> None:
        self.db = session
        self.batch = Batch()
        self.set_aside: dict[str, str] = {}
        """What is wrong with the rows that could not be read, by "work ID" or "entry ID"."""
        self._owned = owned
        self._known: dict[int, Work | None] = {}
        self._dirty: dict[int, Work] = {}
        self._deleted: dict[int, Work] = {}
        self._released: list[tuple[str, int]] = []
        self._released_later: list[tuple[float, str, int]] = []
        self._empty_lines: set[str] = set()
        self._has_filed_keys = False
        self._active: dict[str, set[int]] = {}
        self._orders: dict[tuple[str, str], OrderWork | None] = {}
        self._dropped: set[int] = set()
        self._shelved: set[int] = set()
        self._witnesses: dict[int, int | None] = {}
        """For a fork: a branch that is open in the database, and that we have not changed."""

    def run(self, sql: str, *args: Any, required: int = 0) -> None:
        """Have a statement run at the commit."""
        self.batch.statements.append(Statement(sql, args, required))

    def ask(self, questions: Sequence[Question]) -> None:
        if questions:
            answers = self.db.queries([statement for statement, _ in questions])
            for (_, take), rows in zip(questions, answers, strict=True):
                take(rows)

    # Reading

    def adopt(self, found: Iterable[Row]) -> list[Work]:
        works, known, heirs = [], self._known, []
        for row in found:
            if (id := row[0]) not in known:
                known[id] = work = None if row[5].startswith(ASIDE) else self._decode(row)
                if type(work) is OrderWork and work.params_from is not None:
                    heirs.append(work)
            if (work := known[id]) is not None:
                works.append(work)
        if heirs:
            self.expect_work({heir.params_from or 0 for heir in heirs})
            for heir in heirs:
                heir.params = getattr(known[heir.params_from or 0], "params", None)
        return works

    def _decode(self, row: Row) -> Work | None:
        try:
            return codec.work_from(row)
        except codec.UNREADABLE as error:
            self.set_aside[f"work {row[0]}"] = (
                f"row {row[0]} of chainsched_work is unreadable: {error!r}"
            )
            return None

    def select(self, where: str, args: Sequence[Any] = ()) -> list[Work]:
        """Return the work that matches in the database."""
        return self.adopt(self.db.query(f"{SELECT} WHERE {where}", args))

    def _find(
        self, where: str, args: Sequence[Any], test: Callable[[Any], bool], limit: int | None
    ) -> list[Any]:
        """Return the work that matches now, by id. `test` says in Python what `where` says."""
        stale = len(self._dirty) + len(self._deleted)
        ending = "" if limit is None else f" LIMIT {limit + stale:d}"
        found = {*self.select(f"{where} ORDER BY id{ending}", args), *self._dirty.values()}
        return sorted(filter(test, found), key=attrgetter("id"))[:limit]

    def about_work(self, ids: Iterable[int]) -> list[Question]:
        missing = []
        for id in ids:
            if id not in self._known:
                if (owned := self._owned.pop(id, None)) is not None:
                    self._known[id] = owned
                else:
                    missing.append(id)

        def take(rows: list[Row]) -> None:
            self.adopt(rows)
            for id in missing:
                self._known.setdefault(id, None)

        return [(self._among(f"{SELECT} WHERE id", missing), take)] if missing else []

    def about_active(self, entries: Iterable[str]) -> list[Question]:
        if not (missing := {entry for entry in entries if entry not in self._active}):
            return []

        def take(rows: list[Row]) -> None:
            self._active.update({entry: set() for entry in missing})
            for entry, id in rows:
                if id not in self._dirty and id not in self._deleted:
                    self._active[entry].add(id)
            for work in self._dirty.values():
                if work.entry in missing and work.status not in FINISHED:
                    self._active[work.entry].add(work.id)

        listing = self._among("SELECT entry, id FROM chainsched_work WHERE entry", missing)
        oldest = f"{SELECT} WHERE id IN (SELECT min(id) FROM chainsched_work WHERE entry"
        return [(listing, take), (self._among(oldest, missing, "GROUP BY entry)"), self.adopt)]

    def about_orders(self, keys: Iterable[tuple[str, str]]) -> list[Question]:
        by_chain: dict[str, list[str]] = {}
        for chain, key in keys:
            if (chain, key) not in self._orders:
                self._orders[chain, key] = None
                by_chain.setdefault(chain, []).append(key)

        def take(rows: list[Row]) -> None:
            self._orders.update({(it.name, it.key): it for it in only_orders(self.adopt(rows))})

        questions: list[Question] = []
        for chain, wanted in by_chain.items():
            self.db.reserve(wanted)
            numbers = list(filter(None, map(work_id, wanted)))
            for column, values in (("key", wanted), ("id", numbers)):
                where = f"{SELECT} WHERE {column}", values, "AND chain || '' = ?", chain
                questions += [(self._among(*where), take)] if values else []
        return questions

    def about_forks(self, parents: Iterable[int]) -> list[Question]:
        seen = self._witnesses
        missing = [id for id in parents if id not in seen or seen[id] in self._dirty]
        if not missing:
            return []
        changed, ids = self.db.among([id for id, it in self._dirty.items() if it.filed] or [0])
        among, arg = self.db.among(missing)
        sql = WITNESSES.format(changed=changed, forks=among)
        seen.update(dict.fromkeys(missing))
        return [(Statement(sql, (ids, arg)), seen.update), *self.about_work(missing)]

    def about_lines(self, lines: Collection[str]) -> list[Question]:
        def take(rows: list[Row]) -> None:
            self._empty_lines |= set(lines) - {line for (line,) in rows}

        sql = "SELECT DISTINCT line FROM chainsched_work WHERE status <> 'ready' AND line"
        return [(self._among(sql, lines), take)] if lines else []

    def _among(self, sql: str, values: Collection[Any], ending: str = "", *args: Any) -> Statement:
        among, arg = self.db.among(values)
        return Statement(f"{sql} {among} {ending}", (arg, *args))

    def expect_work(self, ids: Iterable[int]) -> None:
        self.ask(self.about_work(ids))

    def work(self, id: int) -> Work | None:
        if id not in self._known:
            self.expect_work((id,))
        return self._known[id]

    def waiting_for(self, what: str, limit: int, after: int = 0) -> list[Work]:
        def test(work: Work) -> bool:
            waits = work.waits_for_window if what == WINDOW_CLOSED else work.waits_for == what
            return waits and work.id > after

        if what in self._empty_lines:
            return sorted(filter(test, self._dirty.values()), key=attrgetter("id"))[:limit]
        return self._find("line = ? AND status <> 'ready' AND id > ?", (what, after), test, limit)

    def delayed(self, after: int, limit: int) -> list[Work]:
        def test(work: Work) -> bool:
            return work.status in (DELAYED, AWAITING) and work.id > after

        return self._find("ready_at IS NOT NULL AND id + 0 > ?", (after,), test, limit)

    def awaiting(self, queue: str, after: int, limit: int) -> list[Work]:
        def test(work: Work) -> bool:
            return work.status is AWAITING and work.queue == queue and work.id > after

        return self._find(
            "status = 'awaiting' AND queue = ? AND id > ?", (queue, after), test, limit
        )

    def _ids_of(self, entry: str) -> set[int]:
        if entry not in self._active:
            self.ask(self.about_active((entry,)))
        return self._active[entry]

    def active(self, entry: str) -> int:
        return len(self._ids_of(entry))

    def unfinished(self, entry: str, limit: int | None = None) -> list[Work]:
        ids = sorted(self._ids_of(entry))[:limit]
        self.expect_work(ids)
        works = filter(None, map(self._known.get, ids))
        return [work for work in works if work.status not in FINISHED]

    def with_key(self, key: str) -> Work | None:
        self.db.reserve((key,))
        return next(iter(self.select("key = ? AND state IS NULL", (key,))), None)

    def let_go_of_key(self, work: Work) -> None:
        sql = "UPDATE chainsched_work SET chain = NULL, key = NULL, words = NULL WHERE id = ?"
        self.run(sql, work.id)

    def order(self, chain: str, key: str) -> OrderWork | None:
        self.ask(self.about_orders([(chain, key)]))
        order = self._orders[chain, key]
        return None if order is None or order.replaced else order

    def _find_branches(
        self, parent: int, more: Statement, test: Callable[[Work], bool], limit: int | None
    ) -> list[OrderWork]:
        def is_wanted(work: Work) -> bool:
            is_gone = self._has_left(parent) and work.filed is not None
            return getattr(work, "parent", None) == parent and not is_gone and test(work)

        return self._find(f"parent = ? AND {more.sql}", (parent, *more.args), is_wanted, limit)

    def branches(self, parent: int, after: int = 0, limit: int | None = None) -> list[OrderWork]:
        later = Statement("id > ?", (after,))
        return self._find_branches(parent, later, lambda it: it.id > after, limit)

    def first_branch(self, parent: int, status: str) -> OrderWork | None:
        such = Statement("status || '' = ?", (str(status),))
        return next(
            iter(self._find_branches(parent, such, lambda it: it.status == status, 1)), None
        )

    def has_open_branch(self, parent: int) -> bool:
        for work in only_orders(self._dirty.values()):
            if work.parent == parent and work.status not in FINISHED:
                return True
        self.ask(self.about_forks((parent,)))
        return not self._has_left(parent) and self._witnesses[parent] is not None

    def branch_payloads(self, parent: int, most: int) -> list[Any] | None:
        source = "FROM chainsched_work WHERE parent = ?"
        [(size,)] = self.db.query(f"SELECT sum(length(payload)) {source}", (parent,))
        if (size or 0) > most:
            return None
        stored = self.db.query(f"SELECT id, payload {source}", (parent,))
        changed = {
            it.id: it.payload for it in only_orders(self._dirty.values()) if it.parent == parent
        }
        payloads = changed if self._has_left(parent) else dict(stored) | changed
        return [payloads[id] for id in sorted(payloads)]

    # Writing

    def save(self, work: Work) -> None:
        self._known[work.id] = self._dirty[work.id] = work
        if work.entry in self._active:
            ids = self._active[work.entry]
            (ids.discard if work.status in FINISHED else ids.add)(work.id)
        if type(work) is OrderWork and work.parent is None and not work.replaced:
            self._orders[work.name, work.key] = work

    def delete(self, work: Work) -> None:
        self._known[work.id] = None
        self._dirty.pop(work.id, None)
        self._deleted[work.id] = work
        self._active.get(work.entry or "", set()).discard(work.id)

    def move(self, work: Work, entry: str) -> None:
        self._active.get(work.entry or "", set()).discard(work.id)
        work.entry = entry
        self.save(work)

    def release(self, work: Work, need: Need, at: float | None = None) -> None:
        if at is None:
            self._released.append((need.resource, work.id))
        else:
            self._released_later.append((at, need.resource, work.id))

    def move_releases(self, by: float) -> None:
        self.run("UPDATE chainsched_holds SET expires = expires + ? WHERE expires IS NOT NULL", by)

    def drop_branches(self, parent: int) -> None:
        for branch in only_orders(list(self._known.values())):
            if branch.parent == parent:
                if branch.branches:
                    self.drop_branches(branch.id)
                if branch.shelved:
                    self.drop_branches(-branch.id)
                self._known[branch.id] = None
                self._dirty.pop(branch.id, None)
        self._dropped.add(parent)

    def shelve_branches(self, parent: int) -> bool:
        new = (it for it in only_orders(self._dirty.values()) if it.filed is None)
        if -parent in self._shelved or any(branch.parent == parent for branch in new):
            return False
        self.run("UPDATE chainsched_work SET parent = ? WHERE parent = ?", -parent, parent)
        self._shelved.add(parent)
        return True

    def _has_left(self, parent: int) -> bool:
        """Whether the branches that the database has for it are no longer its own."""
        return parent in self._dropped or parent in self._shelved

    def delete_descendants(self, parents: Collection[int]) -> None:
        among, arg = self.db.among(parents)
        self.run(f"DELETE FROM chainsched_work WHERE id {self.db.descendants.format(among)}", arg)

    def add_work_to_batch(self, new_id: Callable[[], int]) -> None:
        rows, news = self.batch.rows, self.batch.news
        if self._dropped:
            self.delete_descendants(self._dropped)
        if deleted := [(it.filed[0], id) for id, it in self._deleted.items() if it.filed]:
            rows["work deleted"] = deleted
        updated, inserted, wake = [], [], codec.NEVER
        for work in self._dirty.values():
            if work.filed is None:
                inserted.append(codec.new_row(work))
            else:
                version, before = work.filed
                payload = work.payload if type(work) is OrderWork else None
                row = codec.work_row(work, SAME if payload is before else payload)
                updated.append((*row, version, work.id))
                if type(work) is OrderWork and work.replaced:  # another order may take its key
                    self.let_go_of_key(work)
            if work.status is READY:
                news.append("work")
                self._has_filed_keys |= work.keys is not None
            elif work.status is DELAYED or work.status is AWAITING:
                wake = min(wake, work.ready_at)
            elif work.status is RUNNING and (work.request or work.paused is not None):
                news.append("control")
        if wake < codec.NEVER:
            news.append(f"wake {wake}")
        if self._released and self.batch.member is None:  # a member may take the places itself
            news.append("work")
        if self._released_later:
            rows["released later"] = [(at, new_id(), *key) for at, *key in self._released_later]
        changes = {"work updated": updated, "work inserted": inserted, "released": self._released}
        rows.update({name: found for name, found in changes.items() if found})

    def note_written(self, member: str | None) -> None:
        """After the commit. A member need not read again what it owns."""
        for work in self._dirty.values():
            version = 0 if work.filed is None else work.filed[0] + 1
            work.filed = (version, work.payload if type(work) is OrderWork else None)
        for id, known in self._known.items() if member else ():
            if known is not None and known.owner == member and known.status is RUNNING:
                self._owned[id] = known


def only_orders(works: Iterable[Work | None]) -> list[OrderWork]:
    return [work for work in works if isinstance(work, OrderWork)]
