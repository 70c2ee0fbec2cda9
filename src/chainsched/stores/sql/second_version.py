"""Taking the work records of schema version 1 to version 2.

It works on the stored data alone, so that it stays as it is when the records' classes change.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

Query = Callable[[str, Sequence[Any]], list[tuple[Any, ...]]]

PAGE = 1000
_FINISHED = ("succeeded", "failed", "cancelled")
_PLAIN_LOCAL = 'local\t["",[],null]'
_ROWS = (
    "SELECT id, queue, status, line, data FROM chainsched_work WHERE id > ? "
    f"AND (status NOT IN {_FINISHED} OR data LIKE '%\"remaining\"%') ORDER BY id LIMIT {PAGE}"
)


def convert_work(query: Query) -> None:
    last = 0
    while rows := query(_ROWS, (last,)):
        last, values, holds = rows[-1][0], [], []
        for id, queue, status, line, text in rows:
            try:
                values.append(row := _converted(id, queue, status, line, json.loads(text)))
                holds += [(it[0], id, int(it[2])) for it in json.loads(row[-1]).get("holds", ())]
            except (ValueError, TypeError, LookupError, AttributeError):
                # It will be set aside when it is read, which a member then does.
                values.append((id, queue, status, f"{_PLAIN_LOCAL}\n0\n", "nobody", text))
        for start in range(0, len(values), 100):
            _update(query, values[start : start + 100])
        for hold in holds:
            query("INSERT INTO chainsched_holds VALUES (?, ?, ?, NULL)", hold)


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


def _update(query: Query, rows: list[tuple[Any, ...]]) -> None:
    values = ", ".join(["(?, ?, ?, ?, ?, ?)"] * len(rows))
    query(
        f"WITH new(id, queue, status, line, owner, data) AS (VALUES {values}) "
        "UPDATE chainsched_work SET tied = NULL, (queue, status, line, owner, data) = "
        "(SELECT queue, status, line, owner, data FROM new WHERE new.id = chainsched_work.id) "
        "WHERE id IN (SELECT id FROM new)",
        [value for row in rows for value in row],
    )
