"""One transaction on an SQL store: read what is needed, then send all that has changed at once."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import Any

from attrs import Factory, define

from chainsched._values import once
from chainsched.model import works
from chainsched.model.queues import Window
from chainsched.model.records import OrderWork, Work
from chainsched.stores.base import UNREADABLE, StoreError, Unwritable
from chainsched.stores.sql import codec, retention
from chainsched.stores.sql.history import HistoryTables
from chainsched.stores.sql.notes import Marks
from chainsched.stores.sql.session import Batch, Session
from chainsched.stores.sql.work import ASIDE, SELECT

SURE_FOR = 30.0


@define
class Memory:
    """What a member remembers from one of its transactions to the next."""

    member: str | None = None
    owned: dict[int, Work] = Factory(dict)
    marks: list[Marks] = Factory(list)
    news: list[str] = Factory(list)
    windows: dict[str, Window] = Factory(dict)
    sure_until: float = 0.0
    """By the monotonic clock: until when it takes for granted that it knows all that it owns."""


class SqlLedger(HistoryTables):
    def __init__(
        self, session: Session, keep: float | None, new_id: Any, memory: Memory | None
    ) -> None:
        self._memory = memory or Memory()
        super().__init__(session, self._memory.owned, memory.marks if memory else None)
        self._keep, self._new_id, self.windows = keep, new_id, self._memory.windows
        self.recorded = []
        self._has_counted = False

    def expect(
        self,
        works: Iterable[int] = (),
        entries: Iterable[str] = (),
        orders: Iterable[tuple[str, str]] = (),
        forks: Iterable[int] = (),
        lines: Iterable[str] = (),
    ) -> None:
        ids = list(entries)
        questions = self.about_work(works)
        if orders or forks or ids or lines:
            questions += [*self.about_orders(orders), *self.about_forks(forks)]
            questions += self.about_lines(list(lines))
            questions += [*self.about_entries(ids), *self.about_active(ids)]
        self.ask(questions)

    def prune(self, now: float) -> bool:
        self._restore_what_is_mended()
        start = retention.prune(self, now, self._keep, self.noted("retention", "next run") or 0)
        self.note("retention", "next run", start or None)
        return start is not None

    def commit(self) -> None:
        """After InDoubt it may be called again."""
        found = self.db.exchange(self._complete_batch)
        self.note_written(None)
        self._dirty.clear()
        try:
            is_sure = found is not None and self.take_claimed(found)
        except StoreError:
            is_sure = False
        self.note_written(self._memory.member)
        if not is_sure or self._has_counted:
            self._memory.sure_until = time.monotonic() + SURE_FOR if is_sure else 0.0

    def strays(self, known: Callable[[], Collection[int]]) -> list[Work]:
        if time.monotonic() < self._memory.sure_until:
            return []
        self._has_counted, (among, ids) = True, self.db.among(known() or [0])
        where = f"owner = ? AND status = 'running' AND NOT (id + 0 {among})"
        return self.select(where, (self._memory.member, ids))

    def look_again(self, has_survey: bool) -> bool:
        if not has_survey:
            return self._has_filed_keys or not self._memory.sure_until
        before, released = self.survey, [it[-2] for it in (*self._released, *self._released_later)]
        self._released, self._released_later = [], []
        for name in ("survey", "_lines", "_holders"):
            vars(self).pop(name, None)
        after = self.survey
        taken = (it.resource for claim, works in self._claimed for it in claim.needs * len(works))
        # Another member's work may wait for the places.
        if released and after.heads and Counter(released) - Counter(taken):
            self._memory.news.append("work")
        has_changed = (before.revision, before.marks) != (after.revision, after.marks)
        return has_changed or bool(self._memory.news) or not self._memory.sure_until

    @once
    def _complete_batch(self) -> Batch:
        batch = self.batch
        batch.member, batch.windows = self._memory.member, self.windows
        batch.news, self._memory.news = batch.news + self._memory.news, []
        if self.set_aside:
            self._set_rows_aside()
        try:
            self.add_work_to_batch(self._new_id)
            if self._changed:
                self.add_entries_to_batch(self._new_id() >> 12 & 2**30 - 1)
            self.add_runs_to_batch()
            if self._notes or self._read:
                self.add_notes_to_batch()
        except (TypeError, ValueError) as error:
            raise Unwritable(f"a record cannot be stored: {error}") from error
        return batch

    def _set_rows_aside(self) -> None:
        for key, problem in self.set_aside.items():
            kind, _, id = key.partition(" ")
            if id in self._changed:  # it is being replaced or deleted
                self.note(UNREADABLE, key, None)
                continue
            self.note(UNREADABLE, key, f"{problem}; it is set aside until it is mended or deleted")
            if kind == "entry":
                self.run("UPDATE chainsched_entries SET wake = NULL WHERE id = ?", id)
                continue
            self.run(
                "UPDATE chainsched_work SET status = ? || status, ready_at = NULL, line = NULL, "
                "entry = NULL, owner = NULL, tied = NULL, chain = NULL, "
                "key = CASE WHEN state IS NOT NULL THEN key END, "
                "ended = NULL, claim = NULL, version = version + 1 "
                "WHERE id = ? AND status NOT LIKE ?",
                *(ASIDE, int(id), f"{ASIDE}%"),
            )
            self.run("DELETE FROM chainsched_holds WHERE work = ?", int(id))

    def _restore_what_is_mended(self) -> None:
        for key in self.notes(UNREADABLE):
            kind, _, id = key.partition(" ")
            if kind == "entry" and (state := self.entry(id)):
                self.save_entry(state)
            if self._restore_work(int(id)) if kind == "work" else key not in self.set_aside:
                self.note(UNREADABLE, key, None)

    def _restore_work(self, id: int) -> bool:
        """Take back a row that was set aside, and say whether it is mended, or gone."""
        for *row, status, claim in self.db.query(f"{SELECT} WHERE id = ?", (id,)):
            try:
                work = codec.work_from((*row, status.removeprefix(ASIDE), claim))
            except codec.UNREADABLE:
                return False
            if status.startswith(ASIDE):
                if isinstance(work, OrderWork) and not (work.parent or work.replaced):
                    if self.order(work.name, work.key):
                        return False
                    sql = "UPDATE chainsched_work SET chain = ?, key = ? WHERE id = ?"
                    self.run(sql, work.name, work.key if work.is_named else None, id)
                works.start_over(work)
                self.save(work)
        return True
