"""The changes that come in bulk. Each dialect makes its own statements from this one list."""

from typing import NamedTuple

_WORK = (
    "queue:text status:text rank:int ready_at:float8 line:text entry:text owner:text tied:int "
    "state:text ended:float8 data:text payload:text"
)
_ENTRY = "name:text next_due:float8 wake:float8 last_due:float8 data:text revision:bigint"


class Change(NamedTuple):
    verb: str
    table: str
    values: str = ""
    """Columns with their types, as they come in a row."""
    keys: str = ""
    """Those that follow them, and find the row, each perhaps with a comparison other than "=".

    With a `version`, the row must be found.
    """
    computed: dict[str, str] = {}  # noqa: RUF012
    """The columns that get an expression, in which `{}` is the row's value."""

    @property
    def is_checked(self) -> bool:
        return "version" in self.keys

    def sql(self, source: str, value: str) -> str:
        """`value` formats a row's `number` (from 0), `place` (from 1) and `type`."""
        columns = [f"{column}:=".split(":") for column in f"{self.values} {self.keys}".split()]
        given = [
            (name, test, value.format(number=number, place=number + 1, type=type))
            for number, (name, type, test, *_) in enumerate(columns)
        ]
        split = len(self.values.split())
        values = {name: value for name, _, value in given[:split]}
        where = " AND ".join(map(" ".join, given[split:]))
        values |= {name: it.format(values.get(name)) for name, it in self.computed.items()}
        if self.verb == "insert":
            selected = f"SELECT {', '.join(values.values())}" + (source and f" FROM {source}")
            return f"INSERT INTO {self.table} ({', '.join(values)}) {selected}"
        if self.verb == "delete":
            return f"DELETE FROM {self.table}{source and f' USING {source}'} WHERE {where}"
        settings = ", ".join(map(" = ".join, values.items()))
        return f"UPDATE {self.table} SET {settings}{source and f' FROM {source}'} WHERE {where}"


SAME = ""
"""In place of a payload that has not changed, which is then not sent."""

_NEXT = {"version": "version + 1"}
_REVISED = "CASE WHEN {0} < 0 THEN (SELECT revision FROM chainsched_schema) ELSE {0} END"
CHANGES = {
    "work deleted": Change("delete", "chainsched_work", keys="version:int id:bigint"),
    "work updated": Change(
        "update",
        "chainsched_work",
        _WORK,
        "version:int id:bigint",
        {**_NEXT, "claim": "NULL", "payload": "CASE WHEN {0} = '' THEN payload ELSE {0} END"},
    ),
    "work inserted": Change(
        "insert",
        "chainsched_work",
        f"{_WORK} chain:text key:text words:text parent:bigint id:bigint",
    ),
    "released": Change("delete", "chainsched_holds", keys="resource:text work:bigint"),
    # It gets a number of its own, as the work may take another place before this one is free.
    "released later": Change(
        "update", "chainsched_holds", "expires:float8 work:bigint", "resource:text work:bigint"
    ),
    "entry deleted": Change("delete", "chainsched_entries", keys="version:int id:text"),
    "entry updated": Change(
        "update",
        "chainsched_entries",
        _ENTRY,
        "version:int id:text",
        {**_NEXT, "revision": _REVISED},
    ),
    "entry inserted": Change(
        "insert",
        "chainsched_entries",
        f"{_ENTRY} version:int id:text",
        computed={"revision": _REVISED},
    ),
    "steps": Change(
        "insert",
        "chainsched_steps",
        "root:bigint name:text ended:float8 outcome:text data:text log:bytea",
    ),
    "runs": Change(
        "insert",
        "chainsched_runs",
        "work:bigint entry:text name:text due:float8 ended:float8 outcome:text result:text "
        "data:text log:bytea",
    ),
    "failures closed": Change("delete", "chainsched_failures", keys="work:bigint"),
    "failures opened": Change(
        "insert",
        "chainsched_failures",
        "work:bigint name:text entry:text due:float8 mended_until:float8 ended:float8 data:text",
    ),
    "failures mended": Change(
        "delete",
        "chainsched_failures",
        keys="entry:text due:float8:<= mended_until:float8:>= ended:float8:<=",
    ),
    "journal deleted": Change("delete", "chainsched_journal", keys="topic:text id:bigint"),
    "journal inserted": Change(
        "insert", "chainsched_journal", "topic:text id:bigint written:float8 data:text"
    ),
    "notes deleted": Change("delete", "chainsched_notes", keys="scope:text key:text"),
    "notes inserted": Change("insert", "chainsched_notes", "scope:text key:text value:text"),
}
