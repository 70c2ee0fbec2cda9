"""Keeping entries in step with the tables of collectors."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from logging import INFO, WARNING
from pathlib import Path
from typing import TYPE_CHECKING

from chainsched._values import checked_name, printable, seconds
from chainsched.chains.chain import JobChain
from chainsched.collectors.base import Row, TaskCollector, TaskTable
from chainsched.engine import declaring, entries, registry, row_ids, timing
from chainsched.engine.plans import Declaration
from chainsched.engine.polling import Poller
from chainsched.engine.turn import Turn
from chainsched.tasks.log import logger

if TYPE_CHECKING:
    from chainsched.engine.core import Engine

MAX_LISTED = 20


class CollectorPoller(Poller):
    def __init__(self, engine: "Engine", collector: TaskCollector) -> None:
        interval = seconds(getattr(collector, "interval", 60), "interval", positive=True)
        super().__init__(engine, f"reading {engine.catalog.collectors[collector]} failed", interval)
        self._collector = collector
        self._table: TaskTable | None = None
        self._size = 0
        collector._subscribers = (*getattr(collector, "_subscribers", ()), self.soon)

    @property
    def is_quiet(self) -> bool:
        return getattr(self._collector, "is_quiet", False)

    def close(self) -> None:
        super().close()
        collector = self._collector
        collector._subscribers = tuple(s for s in collector._subscribers if s != self.soon)

    def look(self) -> None:
        table = self._collector.get_tasks()
        if not isinstance(table, TaskTable):
            raise TypeError(f"get_tasks() must return a TaskTable, not {table!r}")
        if table is not self._table or len(table) != self._size:
            apply_table(self.engine, self._collector, table, is_first=self._table is None)
            self._table, self._size = table, len(table)


def apply_table(
    engine: "Engine", collector: TaskCollector, table: TaskTable, *, is_first: bool = True
) -> None:
    """Make the collector's entries and definitions those of the table, or else change nothing."""
    catalog = engine.catalog
    named = registry.checked(engine, table.definitions)
    chains = [row.task for row in table if isinstance(row.task, JobChain)]
    with engine.lock:
        source = catalog.collectors.get(collector, "")
        ids, names = catalog.collected.get(collector, ((), ()))
        draft = catalog.copy() if named or names or chains else catalog
    draft.register([*named, *chains], dropping=names)
    rows = _declarations(engine if draft is catalog else engine.with_catalog(draft), source, table)
    with engine.lock:
        if collector not in catalog.collectors:
            return
        own = set(ids)
        if taken := next((id for id in rows if id in catalog.entries and id not in own), None):
            raise ValueError(
                f"row {taken}: an entry from elsewhere has that id; give one of them another"
            )
        if draft is not catalog:
            registry.apply(engine, [*named, *chains], dropping=names)
            for entry in rows.values():
                if (plan := entry.plan) and plan.job:
                    entry.plan = catalog.local_plan(plan.job, plan.args, plan.kwargs)
        names = tuple(item.name for item in named)
        catalog.collected[collector] = (ids, names)
        _replace_entries(engine, [id for id in ids if id not in rows], rows, is_first)
        catalog.collected[collector] = (tuple(rows), names)


def _declarations(engine: "Engine", source: str, table: TaskTable) -> dict[str, Declaration]:
    checked = []
    for number, row in enumerate(table, 1):
        with _naming(row, number):
            entry = declaring.declaration(engine, row.trigger, row.task, **row.options)
            entry.collected = True
            checked.append((row, entry))
    row_ids.assign(engine, source, checked)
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


def _replace_entries(
    engine: "Engine", gone: list[str], rows: dict[str, Declaration], is_first: bool
) -> None:
    declared = engine.catalog.entries
    new = [id for id in rows if id not in declared]
    for id in gone:
        if id in declared:
            declared[id].is_leaving = True
    if engine.is_active or gone:
        with Turn(engine) as turn:
            turn.tx.expect(entries=[*rows, *gone])
            for entry in rows.values() if engine.is_active else ():
                if _is_repeat(turn, entry):
                    continue
                state = entries.declare(turn, entry, again=True)
                # As in cron, a start-up line that a later edit adds waits for the next start.
                if is_first and entry.id not in declared:
                    entries.boot(turn, entry, state, engine.membership.has_company(turn))
            for id in gone:
                if left := turn.tx.entry(id):
                    turn.tx.set_absent(left, turn.now)
                entries.remove(turn, id)
    if not engine.is_active:
        engine.unsynced.update(rows)
    declared.update(rows)
    for id in (*gone, *rows):
        engine.sources.follow_entry(id)
    for level, what, ids in ((WARNING, "gone", gone), (INFO, "been added", new * (not is_first))):
        if ids:
            engine.events.chores.post("rows", logger.log, level, "%s %s", _listed(ids), what)


def _is_repeat(turn: Turn, entry: Declaration) -> bool:
    """Members whose tables differ must not take the entry from each other at each reading."""
    engine = turn.engine
    old = engine.catalog.entries.get(entry.id)
    if old is None or not engine.is_shared or turn.tx.entry(entry.id) is None:
        return False
    return timing.version_of(engine, old) == timing.version_of(engine, entry)


def _listed(ids: list[str]) -> str:
    shown = ", ".join(f'"{id}"' for id in ids[:MAX_LISTED])
    more = f" and {len(ids) - MAX_LISTED:,} more" * (len(ids) > MAX_LISTED)
    return f"the entry {shown} has" if len(ids) == 1 else f"the entries {shown}{more} have"


def add(engine: "Engine", collector: TaskCollector, table: TaskTable | None = None) -> None:
    if isinstance(collector, type) or not hasattr(collector, "get_tasks"):
        raise TypeError(f"a collector is an instance of a TaskCollector, not {collector!r}")
    catalog, path = engine.catalog, getattr(collector, "path", None)
    # Not the whole path, which may change with each release while the entries stay the same.
    name = printable(path.name if isinstance(path, Path) else type(collector).__name__)
    with engine.lock:
        if collector in catalog.collectors:
            return
        catalog.collectors[collector] = declaring.numbered(name, catalog.collectors.values(), {})
    try:
        if table is not None:
            apply_table(engine, collector, table)
        with engine.lock:
            poller = engine.sources.follow_collector(collector)
    except BaseException:
        remove(engine, collector)
        raise
    engine.events.chores.flush(poller)


def remove(engine: "Engine", collector: TaskCollector) -> None:
    with engine.lock:
        if collector not in engine.catalog.collectors:
            raise ValueError(f"{collector!r} is not one of this scheduler's collectors")
        apply_table(engine, collector, TaskTable())
        del engine.catalog.collectors[collector], engine.catalog.collected[collector]
        engine.sources.follow_collector(collector)


def add_file(engine: "Engine", path: str | os.PathLike[str], dialect: str | None) -> None:
    from chainsched.collectors.file import FileTaskCollector

    collector = FileTaskCollector(path, dialect=dialect)
    table = collector.load()
    with engine.lock:
        if old := _file_collector(engine, path):
            # The new one takes its name and its entries, which so keep their state.
            catalog = engine.catalog
            del catalog.collectors[old]
            catalog.collected[collector] = catalog.collected.pop(old, ((), ()))
            engine.sources.follow_collector(old)
    add(engine, collector, table)


def remove_file(engine: "Engine", path: str | os.PathLike[str]) -> None:
    if (collector := _file_collector(engine, path)) is None:
        raise KeyError(f'the file "{path}" is not scheduled')
    remove(engine, collector)


def _file_collector(engine: "Engine", path: str | os.PathLike[str]) -> TaskCollector | None:
    wanted, known = Path(path).absolute(), list(engine.catalog.collectors)
    return next((it for it in known if getattr(it, "path", None) == wanted), None)
