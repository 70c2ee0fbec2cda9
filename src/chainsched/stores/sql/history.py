"""The part of a transaction that deals with the past: runs, failures, the journal and tallies."""

import heapq
import json
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from math import inf
from operator import itemgetter
from typing import Any

from chainsched._pacing import paced
from chainsched._values import printable
from chainsched.model import journal
from chainsched.model.records import EntryState, FailureRecord, JournalRecord, RunFilter, RunRecord
from chainsched.model.tallies import ALL, FIGURES, Tallies
from chainsched.stores.sql import codec
from chainsched.stores.sql.listings import ListingTables, paging
from chainsched.stores.sql.session import Row, Statement

# One probe of an index for each name.
LAST_STEPS = """
WITH RECURSIVE names(name) AS (
    SELECT min(name) FROM chainsched_steps
    UNION ALL
    SELECT (SELECT min(name) FROM chainsched_steps WHERE name > names.name)
    FROM names WHERE name IS NOT NULL
)
SELECT name, (SELECT max(ended) FROM chainsched_steps WHERE name = names.name AND ended < ?)
FROM names WHERE name IS NOT NULL
"""
_FAILURES = "SELECT work, name, entry, due, mended_until, ended, data FROM chainsched_failures"


class HistoryTables(ListingTables):
    recorded: list[RunRecord]

    # Runs and steps

    def record(self, run: RunRecord) -> None:
        self.recorded.append(run)

    def add_runs_to_batch(self) -> None:
        rows = self.batch.rows
        for run in self.recorded:
            if run.root is not None:
                step = (run.root, run.name, run.ended, run.outcome, *codec.run_data(run))
                rows.setdefault("steps", []).append(step)
                continue
            result = run.result and codec.to_json(run.result)
            row = (*run[:4], run.ended, run.outcome, result, *codec.run_data(run))
            rows.setdefault("runs", []).append(row)
            if run.entry is not None and run.outcome == "succeeded":
                success = (run.entry, run.due, run.due, run.ended)
                rows.setdefault("failures mended", []).append(success)

    def runs(self, wanted: RunFilter, limit: int | None) -> list[RunRecord]:
        own = [run for run in self.recorded[::-1] if run.root is None and wanted.matches(run)]
        columns = f"data, log, {'result' if wanted.work else 'NULL'}"
        runs = own + _decoded(self.db.query(*_of_runs(columns, wanted, limit)[:2]))
        if own and wanted.is_ranged:
            runs.sort(key=lambda run: -run.due)
        return runs[:limit]

    def last_runs(self, entries: Sequence[str], limit: int) -> list[list[RunRecord]]:
        questions = [_of_runs("data, log, NULL", RunFilter(it), limit) for it in entries]
        return list(map(_decoded, self.db.queries(questions)))

    def steps(
        self, root: int | None, branch: int | None = None, last: int | None = None
    ) -> list[RunRecord]:
        where, args = _where({"root = ?": root, "data LIKE ?": branch and f"[{branch},%"})
        sql = f"SELECT data, log, NULL FROM chainsched_steps {where} ORDER BY seq DESC"
        return _decoded(self.db.query(f"{sql} {paging(last)}", args))[::-1]

    def history(
        self, runs: Sequence[RunFilter], steps: Sequence[RunFilter], limit: int | None, offset: int
    ) -> list[RunRecord]:
        # First only their places, so that a far page reads no more records than a near one.
        most = limit and offset + limit
        sources = [
            _of_runs(f"{'due' if it.is_ranged else 'ended'}, seq, 0", it, most) for it in runs
        ]
        sources += [_of_steps(one, most) for it in steps for one in self._by_name(it, most)]
        places = heapq.merge(*self.db.queries(sources), key=itemgetter(0), reverse=True)
        page = [(seq, root) for _, seq, root in islice(places, offset, most)]
        among, numbers = self.db.among([seq for seq, root in page if not root] or [0])
        of_steps = [self.db.among([it[side] for it in page if it[1]] or [0])[1] for side in (0, 1)]
        columns = "data, log, NULL FROM chainsched"
        found = self.db.queries(
            [
                Statement(f"SELECT seq, 0, {columns}_runs WHERE seq {among}", (numbers,)),
                Statement(
                    f"SELECT seq, root, {columns}_steps WHERE seq {among} AND root {among}",
                    of_steps,
                ),
            ]
        )
        rows = {row[:2]: row[2:] for some in found for row in some}
        return _decoded(rows[place] for place in page if place in rows)

    def _by_name(self, wanted: RunFilter, most: int | None) -> list[RunFilter]:
        """Steps have few indexes, as each would slow every order down."""
        if wanted.name is not None or wanted.outcome not in (None, "succeeded"):
            return [wanted]
        lasts = self.db.query(LAST_STEPS, (codec.NEVER if wanted.until is None else wanted.until,))
        latest = sorted(((ended, name) for name, ended in lasts if ended is not None), reverse=True)
        return [
            wanted._replace(name=name) for _, name in latest[: None if wanted.outcome else most]
        ]

    def forgotten_before(self) -> float:
        return -inf

    def rename_history(self, old: EntryState, id: str, name: str) -> None:
        renaming = "entry = ?, name = CASE name WHEN ? THEN ? ELSE name END"
        self.run(
            f"UPDATE chainsched_runs SET {renaming}, data = replace(replace(data, ?, ?), ?, ?) "
            "WHERE entry = ?",
            *(id, old.name, name),
            *map(codec.to_json, (old.id, id, old.name, name)),
            old.id,
        )
        self.run(
            f"UPDATE chainsched_failures SET {renaming} WHERE entry = ?", id, old.name, name, old.id
        )
        for topics in zip(journal.topics_of(id), journal.topics_of(old.id), strict=True):
            self.run("UPDATE chainsched_journal SET topic = ? WHERE topic = ?", *topics)

    # Failures

    def open_failure(self, failure: FailureRecord) -> None:
        self.close_failures([failure.work])
        self.batch.rows.setdefault("failures opened", []).append(codec.failure_row(failure))

    def close_failures(self, works: Collection[int]) -> None:
        rows = self.batch.rows
        for work in works:
            rows.setdefault("failures closed", []).append((work,))
        if opened := rows.get("failures opened"):
            opened[:] = [row for row in opened if row[0] not in works]

    def failures(self, name: str | None, limit: int | None, offset: int) -> list[FailureRecord]:
        where, args = _where({"name = ?": name and printable(name)})
        sql = f"{_FAILURES} {where} ORDER BY ended DESC, work DESC {paging(limit, offset)}"
        return list(map(codec.failure_from, paced(self.db.query(sql, args))))

    def failure(self, work: int) -> FailureRecord | None:
        return next(
            map(codec.failure_from, self.db.query(f"{_FAILURES} WHERE work = ?", (work,))), None
        )

    def failure_counts(self) -> dict[str, tuple[int, float]]:
        sql = "SELECT name, count(*), max(ended) FROM chainsched_failures GROUP BY name"
        return {name: (count, last) for name, count, last in self.db.query(sql)}

    # The journal

    def file(self, topics: Iterable[str], record: JournalRecord) -> None:
        rest = record.id, record.at, codec.to_json(record.data)
        self.batch.rows.setdefault("journal inserted", []).extend((it, *rest) for it in topics)

    def unfile(self, topics: Iterable[str], id: int) -> None:
        self.batch.rows.setdefault("journal deleted", []).extend((it, id) for it in topics)

    def journal(
        self, topic: str, since: float, limit: int | None, offset: int = 0
    ) -> list[JournalRecord]:
        sql = (
            "SELECT id, written, data FROM chainsched_journal WHERE topic = ? AND written + 0 >= ?"
        )
        args = (topic, max(since, -codec.NEVER))
        records = []
        for id, at, data in paced(
            self.db.query(f"{sql} ORDER BY id DESC {paging(limit, offset)}", args)
        ):
            with suppress(ValueError):
                records.append(JournalRecord(id, at, json.loads(data)))
        return records

    # Tallies

    def add_tallies(self, rows: Sequence[Row]) -> None:
        """Each has a span, a name, a start and the FIGURES."""
        sums = ", ".join(f"{it} = chainsched_tallies.{it} + excluded.{it}" for it in FIGURES)
        for start in range(0, len(rows), 100):
            some = rows[start : start + 100]
            values = ", ".join(["(?, ?, ?, ?, ?, ?, ?, ?)"] * len(some))
            self.run(
                f"INSERT INTO chainsched_tallies VALUES {values} "
                f"ON CONFLICT (span, name, start) DO UPDATE SET {sums}",
                *(value for row in some for value in row),
            )

    def tallies(self, names: Collection[str], span: int, since: float) -> Tallies:
        sql = f"SELECT start, name, {', '.join(FIGURES)} FROM chainsched_tallies"
        sql += " WHERE span = ? AND name = ? AND start >= ?"
        found = self.db.queries([Statement(sql, (span, printable(it), int(since))) for it in names])
        return {(start, name): figures for rows in found for start, name, *figures in rows}

    def totals(self, span: int, since: float) -> dict[str, tuple[int, int]]:
        sql = (
            "SELECT name || '', CAST(sum(runs) AS BIGINT), CAST(sum(failures) AS BIGINT) "
            "FROM chainsched_tallies WHERE span = ? AND start >= ? GROUP BY 1"
        )
        found = self.db.query(sql, (span, int(since)))
        return {name: (runs, failures) for name, runs, failures in found if name != ALL}


def _where(tests: dict[str, Any]) -> tuple[str, list[Any]]:
    given = {test: value for test, value in tests.items() if value is not None}
    return f"WHERE {' AND '.join(given) or '1 = 1'}", list(given.values())


def _of_runs(columns: str, wanted: RunFilter, limit: int | None) -> Statement:
    # An expression keeps the database off the index of a column that narrows less.
    is_narrow, is_rare = wanted.entry or wanted.work, wanted.outcome not in (None, "succeeded")
    by_name = "name || ''" if is_narrow or is_rare else "name"
    by_outcome = "outcome || ''" if is_narrow or (wanted.name and not is_rare) else "outcome"
    where, args = _where(
        {
            "work = ?": wanted.work,
            "entry = ?": wanted.entry and printable(wanted.entry),
            f"{by_name} = ?": wanted.name and printable(wanted.name),
            f"{by_outcome} = ?": wanted.outcome,
            "due >= ?": wanted.since,
            "due < ?": wanted.until,
        }
    )
    order = "due DESC, seq DESC" if wanted.is_ranged else "seq DESC"
    return Statement(
        f"SELECT {columns} FROM chainsched_runs {where} ORDER BY {order} {paging(limit)}", args
    )


def _of_steps(wanted: RunFilter, limit: int | None) -> Statement:
    is_rare = wanted.outcome not in (None, "succeeded")
    where, args = _where(
        {
            "name || '' = ?" if is_rare else "name = ?": wanted.name and printable(wanted.name),
            "outcome <> 'succeeded' AND outcome = ?" if is_rare else "outcome = ?": wanted.outcome,
            "ended >= ?": wanted.since,
            "ended < ?": wanted.until,
        }
    )
    sql = f"SELECT ended, seq, root FROM chainsched_steps {where} ORDER BY ended DESC, seq DESC"
    return Statement(f"{sql} {paging(limit)}", args)


def _decoded(rows: Iterable[Row]) -> list[RunRecord]:
    runs = []
    for row in paced(rows):
        with suppress(*codec.UNREADABLE):
            runs.append(codec.run_from(row))
    return runs
