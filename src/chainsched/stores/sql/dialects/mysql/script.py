"""A batch as the statements that the server's procedure runs, one after another."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from zlib import crc32

from chainsched.stores.sql.changes import CHANGES
from chainsched.stores.sql.dialects.mysql.layout import OWN_TABLE
from chainsched.stores.sql.dialects.mysql.wording import END, FOUND, SPLIT, bound, literal, worded
from chainsched.stores.sql.session import Batch, Request, Row

PIECE = 2**20
"""Characters. A statement takes no more rows than fill that, as the server limits a packet."""
ROWS_AT_ONCE = 200
TURNS = 4096
"""Members take turns at a limit by locking one of so many rows."""
_INDEXES = {"failures mended": "entry", "notes deleted": "scope"}
"""Where the primary key does not find a change's rows."""
_FROM = "FROM chainsched_work FORCE INDEX (PRIMARY)"


class Script:
    """A statement with FOUND in it has that replaced by `@chainsched_found`, or is left out if that
    is NULL. One that is required to find rows counts them into `@chainsched_count`."""

    def __init__(self) -> None:
        self._statements: list[tuple[int, str]] = []

    def add(self, sql: str, required: int = 0) -> None:
        self._statements.append((required, sql))

    def in_parts(self) -> tuple[list[str], str]:
        """Return what is to be sent ahead, as `@chainsched_0` and so on, and the script."""
        ahead: list[str] = []
        text, room = [], PIECE
        for required, sql in self._statements:
            if len(sql) > max(room, 1000) and FOUND not in sql:
                variable = f"@chainsched_{len(ahead)}"
                text.append(f"0{SPLIT}SET @chainsched_found = {variable}, {variable} = NULL{END}")
                ahead.append(sql)
                sql = FOUND
            text.append(f"{required}{SPLIT}{sql}{END}")
            room -= len(sql)
        return ahead, "".join(text)


def script_of(batch: Batch) -> Script:
    script = Script()
    for sql, args, required in batch.statements:
        script.add(bound(sql, args), required)
    if "entry updated" in batch.rows or "entry inserted" in batch.rows:
        script.add("SELECT revision INTO @chainsched_revision FROM chainsched_schema")
    for name, change in CHANGES.items():
        if rows := batch.rows.get(name):
            if change.is_checked:  # a wait takes a second at least, so a member rather asks again
                _check(script, change.table, rows, may_wait=batch.member is None)
            _change(script, name, rows)
    needs = (need for request in batch.requests for need in request.needs)
    if turns := sorted({crc32(need[0].encode()) % TURNS for need in needs}):
        values = ",".join(f"({it})" for it in turns)
        script.add(f"INSERT INTO {OWN_TABLE} VALUES {values} ON DUPLICATE KEY UPDATE id = id")
    used: set[int] = set()
    for number, request in enumerate(batch.requests):
        free = (
            f"@chainsched_free_{request.lane}" if request.lane in used else batch.free[request.lane]
        )
        _claim(script, number, request, free, batch.member)
        used.add(request.lane)
    return script


def _change(script: Script, name: str, rows: Sequence[Row]) -> None:
    head, each, joint, tail = _forms(name)
    for some in pieces(each.format(*map(literal, row)) for row in rows):
        for sql in [joint.join(some)] if joint else some:
            script.add(head + sql + tail)


def _check(script: Script, table: str, rows: Sequence[Row], may_wait: bool) -> None:
    """Each row ends in a version and an id."""
    for start in range(0, len(rows), ROWS_AT_ONCE):
        ids = [literal(row[-1]) for row in rows[start : start + ROWS_AT_ONCE]]
        pairs = [f"({id},{rows[place][-2]})" for place, id in enumerate(ids, start)]
        script.add(
            f"SELECT coalesce(sum((id, version) IN ({','.join(pairs)})), 0) INTO @chainsched_count "
            f"FROM {table} FORCE INDEX (PRIMARY) WHERE id IN ({','.join(ids)}) "
            f"FOR UPDATE{'' if may_wait else ' NOWAIT'}",
            len(ids),
        )


@cache
def _forms(name: str) -> tuple[str, str, str, str]:
    """Return a statement's start, the format of a row, what joins rows if anything can, its end."""
    change = CHANGES[name]
    sql, table = worded(change.sql("", "?")), change.table
    if change.verb == "insert":
        head, _, each = worded(change.sql("", "{{{number}}}")).partition(" SELECT ")
        return f"{head} VALUES ", f"({each})", ",", ""
    if change.verb == "delete":
        head = f"DELETE {table} FROM {table} FORCE INDEX ({_INDEXES.get(name, 'PRIMARY')}) WHERE "
        if change.is_checked:
            return f"{head}id IN (", "{1}", ",", ")"
        return head, sql.partition(" WHERE ")[2], " OR ", ""
    if not change.is_checked:
        return "", sql, "", ""
    # Its rows are locked by now, so this inserts none. It is the one way to update many at once.
    columns = [it.partition(":")[0] for it in f"{change.values} {change.keys}".split()]
    settings = change.sql("", "VALUES({name})").partition(" SET ")[2].rpartition(" WHERE ")[0]
    return (
        worded(f"INSERT INTO {table} ({', '.join(columns)}) VALUES "),
        f"({','.join(['{}'] * len(columns))})",
        ",",
        worded(f" ON DUPLICATE KEY UPDATE {settings}"),
    )


def pieces(rows: Iterable[str]) -> Iterator[list[str]]:
    some, size = list[str](), 0
    for row in rows:
        if some and (size + len(row) > PIECE or len(some) == ROWS_AT_ONCE):
            yield some
            some, size = [], 0
        some.append(row)
        size += len(row)
    if some:
        yield some


def _claim(script: Script, number: int, request: Request, free: int | str, me: str | None) -> None:
    if isinstance(free, int) and not request.needs:
        room = str(min(request.count_, free))
    else:
        room, rooms = FOUND, [f"{request.count_}", f"{free}"]
        for resource, most, _, now in request.needs:
            held = (
                f"FROM chainsched_holds FORCE INDEX (PRIMARY) WHERE resource = {literal(resource)}"
            )
            if now is not None:
                script.add(f"DELETE chainsched_holds {held} AND expires <= {literal(now)}")
            rooms.append(f"(SELECT IF(max(exclusive), 0, {most} - count(*)) {held})")
        script.add(
            f"SELECT nullif(greatest(CAST(least({', '.join(rooms)}) AS SIGNED), 0), 0), {free} "
            f"INTO @chainsched_found, @chainsched_free_{request.lane}"
        )
    low_rank, low_id, high_rank, high_id, newest = request.bounds
    first = f'ORDER BY "rank", id LIMIT {room}'
    lines = [
        'SELECT "rank", id FROM chainsched_work FORCE INDEX (ready) '
        f"WHERE status = 'ready' AND line = {literal(line)} AND id + 0 <= {newest} "
        f'AND ("rank" > {low_rank} OR "rank" = {low_rank} AND id >= {low_id}) '
        f'AND ("rank" < {high_rank} OR "rank" = {high_rank} AND id < {high_id}) '
        f"{first} FOR UPDATE SKIP LOCKED"
        for line in request.lines
    ]
    found = lines[0] if len(lines) == 1 else f"({') UNION ALL ('.join(lines)}) {first}"
    script.add(
        f"SELECT group_concat(id), {free} - count(*) "
        f"INTO @chainsched_found, @chainsched_free_{request.lane} FROM ({found}) AS found"
    )
    taken = f"WHERE id IN ({FOUND})"
    script.add(
        "UPDATE chainsched_work FORCE INDEX (PRIMARY) SET status = 'running', line = NULL, "
        f"owner = {literal(me)}, claim = {literal(request.claim)}, version = version + 1 {taken}"
    )
    for resource, _, is_exclusive, _ in request.needs:
        script.add(
            f"INSERT INTO chainsched_holds SELECT {literal(resource)}, id, {is_exclusive}, NULL "
            f"{_FROM} {taken}"
        )
    script.add(f"SELECT {number}, id, version, queue, payload, data {_FROM} {taken}")


def picking(table: str, column: str, where: str, until: float) -> tuple[str, str, str]:
    """Return the statements that choose the rows, move them, and list them."""
    as_literal = "id" if table == "chainsched_work" else "concat('0x', hex(id))"
    by_id = f"{table} FORCE INDEX (PRIMARY)"
    return (
        f"SELECT group_concat({as_literal}) INTO @chainsched_found "
        f"FROM (SELECT id FROM {table} WHERE {where} FOR UPDATE SKIP LOCKED) AS found",
        f"UPDATE {by_id} SET {column} = {literal(until)} WHERE id IN ({FOUND})",
        f"SELECT id FROM {by_id} WHERE id IN ({FOUND})",
    )
