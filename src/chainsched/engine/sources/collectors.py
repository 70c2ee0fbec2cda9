"""Keeping entries in step with the tables of collectors."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from logging import INFO, WARNING

from chainsched._values import absolute, checked_name, printable, seconds
from chainsched.chains.chain import JobChain
from chainsched.collectors.base import Row, TaskCollector, TaskTable
from chainsched.engine.catalog import declaring
from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.cluster import roster
from chainsched.engine.dispatch.registry import Registry
from chainsched.engine.schedule.calendar import Calendar
from chainsched.engine.sources import row_ids
from chainsched.engine.sources.directories import Directories
from chainsched.engine.sources.polling import Poller, Pollers
from chainsched.model import entries, timing
from chainsched.model.definitions import Declaration
from chainsched.model.transaction import Transaction, slices
from chainsched.tasks.log import logger
from chainsched.types import CrontabDialect

MAX_LISTED = 20


class Collectors:
    def __init__(
        self, pollers: Pollers, directories: Directories, registry: Registry, calendar: Calendar
    ) -> None:
        self._pollers, self._directories = pollers, directories
        self._registry, self._calendar = registry, calendar
        self.host, self._catalog = pollers.host, pollers.host.catalog
        self._editing = threading.RLock()
        """Keeps tables apart from each other. No step, stop or wait needs it."""

    def add(self, collector: TaskCollector, table: TaskTable | None = None) -> None:
        if isinstance(collector, type) or not hasattr(collector, "get_tasks"):
            raise TypeError(f"a collector is an instance of a TaskCollector, not {collector!r}")
        catalog, path = self._catalog, getattr(collector, "path", None)
        # Not the whole path, which may change with each release while the entries stay the same.
        name = printable(
            os.path.basename(path) if isinstance(path, os.PathLike) else type(collector).__name__
        )
        with catalog.lock:
            if collector in catalog.collectors:
                return
            catalog.collectors[collector] = declaring.numbered(
                name, catalog.collectors.values(), {}
            )
        try:
            if table is not None:
                self.apply(collector, table)
            poller = self._follow(collector)
        except BaseException:
            self.remove(collector)
            raise
        self.host.events.callbacks.flush(poller)

    def remove(self, collector: TaskCollector) -> None:
        catalog = self._catalog
        with self._editing:
            if collector not in catalog.collectors:
                raise ValueError(f"{collector!r} is not one of this scheduler's collectors")
            self.apply(collector, TaskTable())
            with catalog.lock:
                del catalog.collectors[collector], catalog.collected[collector]
                self._follow(collector)

    def add_file(self, path: str | os.PathLike[str], dialect: CrontabDialect | None) -> None:
        from chainsched.collectors.file import FileTaskCollector

        collector, catalog = FileTaskCollector(path, dialect=dialect), self._catalog
        table = collector.load()
        with self._editing, catalog.lock:
            if old := self._of_file(path):
                # The new one takes its name and its entries, which so keep their state.
                del catalog.collectors[old]
                catalog.collected[collector] = catalog.collected.pop(old, ((), ()))
                self._follow(old)
        self.add(collector, table)

    def remove_file(self, path: str | os.PathLike[str]) -> None:
        if (collector := self._of_file(path)) is None:
            raise KeyError(f'the file "{path}" is not scheduled')
        self.remove(collector)

    def _of_file(self, path: str | os.PathLike[str]) -> TaskCollector | None:
        wanted, known = absolute(path), list(self._catalog.collectors)
        return next((it for it in known if getattr(it, "path", None) == wanted), None)

    def follow_all(self) -> None:
        for collector in self._catalog.collectors:
            self._follow(collector)

    def _follow(self, collector: TaskCollector) -> Poller | None:
        with self._catalog.lock:
            wanted = self.host.pulse.is_active and collector in self._catalog.collectors
            return self._pollers.put(
                collector, CollectorPoller(self, collector) if wanted else None
            )

    def apply(self, collector: TaskCollector, table: TaskTable, *, is_first: bool = True) -> None:
        """Make the collector's entries and definitions those of the table, if that is good."""
        catalog = self._catalog
        named = catalog.checked(table.definitions)
        chains = catalog.checked(row.task for row in table if isinstance(row.task, JobChain))
        with catalog.lock:
            source = catalog.collectors.get(collector, "")
            names = catalog.collected.get(collector, ((), ()))[1]
            draft = (
                catalog.copy(catalog.store, catalog.clock) if named or names or chains else catalog
            )
        if draft is not catalog:
            draft.register([*named, *chains], dropping=names)
        rows = _declarations(draft, source, table)
        with self._editing:
            if collector not in catalog.collectors:
                return
            ids, names = catalog.collected.get(collector, ((), ()))
            own = set(ids)
            if taken := next((id for id in rows if id in catalog.entries and id not in own), None):
                raise ValueError(
                    f"row {taken}: an entry from elsewhere has that id; give one of them another"
                )
            if draft is not catalog:
                self._registry.apply([*named, *chains], dropping=names)
            names = tuple(item.name for item in named)
            with catalog.lock:
                for entry in rows.values() if draft is not catalog else ():
                    if (plan := entry.plan) and plan.job:
                        entry.plan = catalog.local_plan(plan.job, plan.args, plan.kwargs)
            # With both, so that the next reading completes one that the store has cut short.
            catalog.collected[collector] = (tuple(dict.fromkeys((*ids, *rows))), names)
            self._replace_entries([id for id in ids if id not in rows], rows, is_first)
            catalog.collected[collector] = (tuple(rows), names)

    def _replace_entries(
        self, gone: list[str], rows: dict[str, Declaration], is_first: bool
    ) -> None:
        declared, write = self._catalog.entries, self.host.transactions.write
        with self._catalog.lock:
            new = [id for id in rows if id not in declared]
            for id in filter(declared.__contains__, gone):
                declared[id].is_leaving = True
            if not (is_active := self.host.pulse.is_active):
                self._calendar.unsynced.update(rows)
                declared.update(rows)
        for some in slices(list(rows.values())) if is_active else ():
            write(self._declare, some, is_first)
        for ids in slices(gone):
            write(_remove, ids)
        for id in (*gone, *rows):
            self._directories.follow_entry(id)
        for level, what, ids in (
            (WARNING, "gone", gone),
            (INFO, "been added", new * (not is_first)),
        ):
            if ids:
                self.host.events.callbacks.post(
                    "rows", logger.log, level, "%s %s", _listed(ids), what
                )

    def _declare(self, tx: Transaction, rows: Sequence[Declaration], is_first: bool) -> None:
        declared = self._catalog.entries
        tx.then(declared.update, {entry.id: entry for entry in rows})
        tx.ledger.expect(entries=[entry.id for entry in rows])
        for entry in rows:
            if not _is_repeat(tx, entry):
                has_company = roster.has_company_for(tx, entry)
                state = entries.declare(tx, entry, again=True, has_company=has_company)
                # As in cron, a start-up line that a later edit adds waits for the next start.
                if is_first and entry.id not in declared:
                    entries.boot(tx, entry, state, has_company)


class CollectorPoller(Poller):
    def __init__(self, collectors: Collectors, collector: TaskCollector) -> None:
        interval, host = (
            seconds(getattr(collector, "interval", 60), "interval", positive=True),
            collectors.host,
        )
        super().__init__(host, f"reading {host.catalog.collectors[collector]} failed", interval)
        self._collectors, self._collector = collectors, collector
        self._table: TaskTable | None = None
        self._size = 0

    @property
    def is_quiet(self) -> bool:
        return getattr(self._collector, "is_quiet", False)

    def open(self) -> None:
        self._collector._subscribers = (*getattr(self._collector, "_subscribers", ()), self.soon)
        super().open()

    def close(self) -> None:
        super().close()
        collector = self._collector
        collector._subscribers = tuple(s for s in collector._subscribers if s != self.soon)

    def look(self) -> None:
        table = self._collector.get_tasks()
        if not isinstance(table, TaskTable):
            raise TypeError(f"get_tasks() must return a TaskTable, not {table!r}")
        if table is not self._table or len(table) != self._size:
            self._collectors.apply(self._collector, table, is_first=self._table is None)
            self._table, self._size = table, len(table)


def _declarations(catalog: Catalog, source: str, table: TaskTable) -> dict[str, Declaration]:
    checked = []
    for number, row in enumerate(table, 1):
        with _naming(row, number):
            entry = declaring.declaration(catalog, row.trigger, row.task, **row.options)
            entry.collected = True
            checked.append((row, entry))
    row_ids.assign(catalog, source, checked)
    rows: dict[str, Declaration] = {}
    for number, (row, entry) in enumerate(checked, 1):
        with _naming(row, number):
            if rows.setdefault(checked_name(entry.id, "id"), entry) is not entry:
                raise ValueError(f'an earlier row has the id "{entry.id}"; give each its own')
    return rows


@contextmanager
def _naming(row: Row, number: int) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise ValueError(f"row {row.id or row.key or number}: {error}") from error


def _remove(tx: Transaction, ids: Sequence[str]) -> None:
    tx.ledger.expect(entries=ids)
    for id in ids:
        if left := tx.ledger.entry(id):
            tx.ledger.set_absent(left, tx.now)
        entries.remove(tx, id)


def _is_repeat(tx: Transaction, entry: Declaration) -> bool:
    """Members whose tables differ must not take the entry from each other at each reading."""
    old = tx.catalog.entries.get(entry.id)
    if old is None or not tx.is_shared or tx.ledger.entry(entry.id) is None:
        return False
    return timing.version_of(tx.catalog, old) == timing.version_of(tx.catalog, entry)


def _listed(ids: Sequence[str]) -> str:
    shown = ", ".join(f'"{id}"' for id in ids[:MAX_LISTED])
    more = f" and {len(ids) - MAX_LISTED:,} more" * (len(ids) > MAX_LISTED)
    return f"the entry {shown} has" if len(ids) == 1 else f"the entries {shown}{more} have"
