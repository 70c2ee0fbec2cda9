"""Taking the records of schema version 1 to version 2.

It works on the stored data alone, so that it stays as it is when the records' classes change.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from chainsched._values import printable
from chainsched.model.records import words_of
from chainsched.stores.sql.codec import in_ascii

Query = Callable[[str, Sequence[Any]], list[tuple[Any, ...]]]

PAGE = 1000
_FINISHED = ("succeeded", "failed", "cancelled")
_PLAIN_LOCAL = 'local\t["",[],null]'
_UNREADABLE = (ValueError, TypeError, LookupError, AttributeError)
_CHANGED = f"(status NOT IN {_FINISHED} OR data LIKE '%\"remaining\"%')"
_LAST_ATTEMPTS = """outcome IN ('failed', 'timed_out')
AND NOT EXISTS (SELECT 1 FROM chainsched_work WHERE id = run.work)
AND NOT EXISTS (SELECT 1 FROM chainsched_runs WHERE work = run.work AND seq > run.seq)
AND NOT EXISTS (SELECT 1 FROM chainsched_runs WHERE entry = run.entry AND seq > run.seq
    AND outcome || '' IN ('succeeded', 'failed', 'timed_out'))"""


def convert(query: Query) -> None:
    _convert_work(query)
    _index_orders(query)
    _index_steps(query)
    columns = "seq, work, name, entry, due, ended, data"
    for rows in _pages(query, columns, "chainsched_runs AS run", _LAST_ATTEMPTS):
        for _, work, name, entry, due, ended, text in rows:
            with suppress(*_UNREADABLE):
                _open_failure(query, work, name, entry, due, ended, json.loads(text)[8], None)


def _pages(query: Query, columns: str, table: str, where: str) -> Iterator[list[tuple[Any, ...]]]:
    key, last = columns.partition(",")[0], 0
    sql = f"SELECT {columns} FROM {table} WHERE {key} > ? AND {where} ORDER BY {key} LIMIT {PAGE}"
    while rows := query(sql, (last,)):
        last = rows[-1][0]
        yield rows


def _convert_work(query: Query) -> None:
    for rows in _pages(query, "id, queue, status, line, data", "chainsched_work", _CHANGED):
        values, holds = [], []
        for id, queue, status, line, text in rows:
            try:
                values.append(row := _converted(id, queue, status, line, json.loads(text)))
                holds += [(it[0], id, int(it[2])) for it in json.loads(row[-1]).get("holds", ())]
            except _UNREADABLE:
                # It will be set aside when it is read, which a member then does.
                values.append((id, queue, status, f"{_PLAIN_LOCAL}\n0\n", "nobody", text))
        _update(query, "chainsched_work", "id", "queue, status, line, owner, data", values)
        for hold in holds:
            query("INSERT INTO chainsched_holds VALUES (?, ?, ?, NULL)", hold)
    query("UPDATE chainsched_work SET tied = NULL WHERE tied IS NOT NULL", ())


def _index_orders(query: Query) -> None:
    for rows in _pages(query, "id, status, data", "chainsched_work", "chain IS NOT NULL"):
        values = []
        for id, status, text in rows:
            with suppress(*_UNREADABLE):
                key = (data := json.loads(text))["key"]
                if words := words_of(key * (key != str(id)), data.get("title")):
                    values.append((id, in_ascii(words)))
                if status == "failed":
                    times = data["due"], data["ended"]
                    _open_failure(query, id, data["name"], None, *times, data.get("error"), key)
        _update(query, "chainsched_work", "id", "words", values)


def _index_steps(query: Query) -> None:
    query("CREATE INDEX chainsched_converting ON chainsched_steps (seq)", ())
    for rows in _pages(query, "seq, data", "chainsched_steps", "1 = 1"):
        values = []
        for seq, text in rows:
            with suppress(*_UNREADABLE):
                step = json.loads(text)
                values.append((seq, printable(step[2]), float(step[5]), printable(step[7])))
        _update(query, "chainsched_steps", "seq", "name, ended, outcome", values)
    query("DROP INDEX chainsched_converting", ())


def _open_failure(query: Query, *failure: Any) -> None:
    work, name, entry, due, ended, *data = failure
    row = (work, name, entry, due, 1e18, ended, json.dumps(data))
    query("INSERT INTO chainsched_failures VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def _converted(
    id: int, queue: str, status: str, line: str | None, data: dict[str, Any]
) -> tuple[Any, ...]:
    """Work now waits for a limit or a switch in its queue, and holds no lock until it runs."""
    data.pop("remaining", None)
    data.pop("wants", None)
    if status == "blocked" and not data["waits_for"].startswith(("entry:", "work:")):
        status = "ready"
        del data["waits_for"]
    if status != "running" and "holds" in data:
        data["holds"] = [need for need in data["holds"] if need[0].startswith("orders:")]
    if queue.startswith("local\t"):
        queue = _PLAIN_LOCAL  # a member that knows its task moves it on from there
    else:
        data.pop("home", None)
    if status == "ready":
        traits = (
            data["origin"] == "launch",
            data.get("forced"),
            data.get("timed"),
            "entry" in data and "key" not in data,
            data.get("holds"),
            data.get("crashes", 0) >= 2,
        )
        number = sum(1 << place for place, trait in enumerate(traits) if trait)
        line = f"{queue}\n{number}\n{data.get('home', '')}"
    elif status == "joining":
        line = f"fork:{id}"
    owner = data.get("owner") or data.get("home")
    return id, queue, status, line, owner, json.dumps(data, separators=(",", ":"))


def _update(query: Query, table: str, key: str, columns: str, rows: list[tuple[Any, ...]]) -> None:
    for start in range(0, len(rows), 100):
        some = rows[start : start + 100]
        values = ", ".join([f"({', '.join('?' * len(some[0]))})"] * len(some))
        query(
            f"WITH new({key}, {columns}) AS (VALUES {values}) UPDATE {table} SET ({columns}) = "
            f"(SELECT {columns} FROM new WHERE new.{key} = {table}.{key}) "
            f"WHERE {key} IN (SELECT {key} FROM new)",
            [value for row in some for value in row],
        )
