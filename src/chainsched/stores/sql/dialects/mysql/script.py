"""A batch as the statements that the server's procedure runs, one after another."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar
from zlib import crc32

from chainsched.stores.sql.changes import CHANGES, SAME
from chainsched.stores.sql.dialects.mysql.layout import OWN_TABLE
from chainsched.stores.sql.dialects.mysql.wording import END, FOUND, SPLIT, bound, literal, worded
from chainsched.stores.sql.session import Batch, Request, Row

PIECE = 2**20
"""Characters. A statement takes no more rows than fill that, as the server limits a packet."""
ROWS_AT_ONCE = 100
TURNS = 2**16
"""Transactions take turns at a limit or a key by locking one of so many rows."""
_INDEXES = {"failures mended": "entry", "notes deleted": "scope"}
"""Where the primary key does not find a change's rows."""
T = TypeVar("T")
_FROM = "FROM chainsched_work FORCE INDEX (PRIMARY)"


class Script:
    """A statement with FOUND in it has that replaced by `@chainsched_found`, or is left out if that
    is NULL. There is a conflict if one changes fewer rows than are required."""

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
        if (rows := batch.rows.get(name)) and change.is_checked:
            _change_checked(script, name, rows, may_wait=batch.member is None)
        elif rows:
            _change(script, name, rows)
    if resources := [need[0] for request in batch.requests for need in request.needs]:
        script.add(taking_turns(resources))
    used: set[int] = set()
    for number, request in enumerate(batch.requests):
        free = (
            f"@chainsched_free_{request.lane}" if request.lane in used else batch.free[request.lane]
        )
        _claim(script, number, request, free, batch.member)
        used.add(request.lane)
    return script


def taking_turns(names: Iterable[str], sign: int = 1) -> str:
    turns = sorted({sign * (crc32(ascii(it).encode()) % TURNS + 1) for it in names})
    values = ",".join(f"({it})" for it in turns)
    return f"INSERT INTO {OWN_TABLE} VALUES {values} ON DUPLICATE KEY UPDATE id = id"


def _change(script: Script, name: str, rows: Sequence[Row]) -> None:
    head, each, joint = _forms(name)
    for some in pieces([each.format(*map(literal, row)) for row in rows], len):
        for sql in [joint.join(some)] if joint else some:
            script.add(head + sql)


@cache
def _forms(name: str) -> tuple[str, str, str]:
    """Return a statement's start, the format of a row, and what joins rows if anything can."""
    change = CHANGES[name]
    sql = worded(change.sql("", "{{{number}}}"))
    if change.verb == "insert":
        head, _, each = sql.partition(" SELECT ")
        return f"{head} VALUES ", f"({each})", ","
    if change.verb == "delete":
        source = f"{change.table} FORCE INDEX ({_INDEXES.get(name, 'PRIMARY')})"
        return f"DELETE {change.table} FROM {source} WHERE ", sql.partition(" WHERE ")[2], " OR "
    return "", sql, ""


def _change_checked(script: Script, name: str, rows: Sequence[Row], may_wait: bool) -> None:
    """One statement serves many rows, as each column has an expression that goes by the id."""
    change = CHANGES[name]
    for some in pieces(rows, lambda row: sum([len(it) for it in row if type(it) is str])):
        *columns, id_column = zip(*some, strict=True)
        ids = ",".join(map(literal, id_column))
        if not may_wait:  # a wait takes a second at least, so a member rather asks again
            script.add(  # for the ids alone it might scan the index, and meet others' locks
                f"SELECT max(version) INTO @chainsched_ignored FROM {change.table} "
                f"FORCE INDEX (PRIMARY) WHERE id IN ({ids}) FOR UPDATE NOWAIT"
            )
        names = (it.partition(":")[0] for it in f"{change.values} {change.keys}".split())
        values = [
            _by_id(column, ids, _payload if its_name == "payload" else literal)
            for column, its_name in zip(columns, names, strict=False)
        ]
        script.add(_checked_form(name).format(*values, ids), len(some))


def _payload(text: str | None) -> str:
    """The shared expression for it would have one that changes sent twice."""
    return "payload" if text == SAME else literal(text)


def _by_id(values: Sequence[Any], ids: str, write: Callable[[Any], str]) -> str:
    if values.count(values[0]) == len(values):
        return write(values[0])
    return f"elt(field(id,{ids}),{','.join(map(write, values))})"


@cache
def _checked_form(name: str) -> str:
    change = CHANGES[name]
    computed = {column: it for column, it in change.computed.items() if column != "payload"}
    sql = worded(change._replace(computed=computed).sql("", "{{{number}}}"))
    sql = sql.replace(change.table, f"{change.table} FORCE INDEX (PRIMARY)", 1)
    return re.sub(r"id = (\S+)$", r"id IN (\1)", sql.replace("DELETE", f"DELETE {change.table}"))


def pieces(rows: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    some, total = list[T](), 0
    for row in rows:
        size = size_of(row)
        if some and (total + size > PIECE or len(some) == ROWS_AT_ONCE):
            yield some
            some, total = [], 0
        some.append(row)
        total += size
    if some:
        yield some


def _claim(script: Script, number: int, request: Request, free: int | str, me: str | None) -> None:
    is_known = isinstance(free, int) and not request.needs
    first = f'ORDER BY "rank", id LIMIT {min(request.count_, int(free)) if is_known else FOUND}'
    lines = [
        f'SELECT "rank", id {_from_the_head(script, request, place)} {first} FOR UPDATE SKIP LOCKED'
        for place in range(len(request.lines))
    ]
    if not is_known:
        _find_room(script, request, free)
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


def _from_the_head(script: Script, request: Request, place: int) -> str:
    """Return the clauses for the rows of one of the request's lines."""
    low_rank, low_id, high_rank, high_id, newest = request.bounds
    rank, id, line = f"@chainsched_rank_{place}", f"@chainsched_id_{place}", request.lines[place]
    rows = (
        f"FROM chainsched_work FORCE INDEX (ready_line) WHERE ready_line = {literal(line)} "
        f'AND ("rank" > {rank} OR "rank" = {rank} AND id >= {id}) AND id + 0 <= {newest} '
        f'AND ("rank" < {high_rank} OR "rank" = {high_rank} AND id < {high_id})'
    )
    # Claimed rows stay in the index for a while, and are far slower to pass with locks.
    script.add(f"SET {rank} = {low_rank}, {id} = {low_id}")
    script.add(f'SELECT "rank", id INTO {rank}, {id} {rows} ORDER BY "rank", id LIMIT 1')
    return rows


def _find_room(script: Script, request: Request, free: int | str) -> None:
    """Leave it as what is found, for the very next statement."""
    rooms = [f"{request.count_}", f"{free}"]
    for resource, most, _, now in request.needs:
        held = f"FROM chainsched_holds FORCE INDEX (PRIMARY) WHERE resource = {literal(resource)}"
        if now is not None:
            script.add(f"DELETE chainsched_holds {held} AND expires <= {literal(now)}")
        rooms.append(f"(SELECT IF(max(exclusive), 0, {most} - count(*)) {held})")
    script.add(
        f"SELECT nullif(greatest(CAST(least({', '.join(rooms)}) AS SIGNED), 0), 0), {free} "
        f"INTO @chainsched_found, @chainsched_free_{request.lane}"
    )
