"""Saying the statements that all stores share in MySQL's words."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import count
from math import inf
from typing import Any

from chainsched.stores.base import Unwritable
from chainsched.stores.sql.queries import LINES

MODE = "ANSI_QUOTES,PIPES_AS_CONCAT,NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION"
"""That of our connections, and so of our procedures, whoever calls them."""
END, SPLIT, FOUND = "\0", "\1", "\2"
"""These structure a script, so no statement has them in its text."""
NOW = "timestampdiff(MICROSECOND, '1970-01-01', utc_timestamp(6)) / 1e6"

_LINES = (
    "SELECT DISTINCT waiting_line FROM chainsched_work FORCE INDEX (waiting_line) "
    "WHERE waiting_line > {0} AND waiting_line < {1} ORDER BY waiting_line LIMIT {2}"
)
_PHRASES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"\b(key|rank)\b", r'"\1"'),
    (r"AS TEXT\)", "AS CHAR)"),
    (r"AS BIGINT\)", "AS SIGNED)"),
    (r"\bdata, log,", "data, hex(log),"),  # so that all bytes that come back are text
    (r"\blower\((.*?)\)", r"CAST(lower(CONVERT(\1 USING utf8mb4)) AS BINARY)"),
    (
        r"SELECT (.*)group_concat\((\w+), ",
        r"SELECT /*+ SET_VAR(group_concat_max_len = 1073741824) */ \1group_concat(\2 SEPARATOR ",
    ),
    (r"ON CONFLICT \(.*?\) DO UPDATE SET", "ON DUPLICATE KEY UPDATE"),
    (r"\bexcluded\.(\w+)", r"VALUES(\1)"),
    # Some drivers count only the rows whose values have changed.
    ("SET value = value", "SET touched = NOT touched"),
    # Within a change, this query would lock the row.
    (r"\(SELECT revision FROM chainsched_schema\)", "@chainsched_revision"),
    # The others help it to its indexes.
    (r"BETWEEN (\S+) AND \1(.*ORDER BY )parent DESC, ", r"= \1\2"),
    (r"^(SELECT min\(ready_at\) FROM \w+) WHERE .*", r"\1"),
    (
        r"FROM (\w+) WHERE id IN \(SELECT min\(id\)(.*)",
        r"FROM (SELECT min(id) AS oldest\2 AS it STRAIGHT_JOIN \1 ON id = oldest",
    ),
    (
        r"status = 'ready' AND line.*",
        lambda found: re.sub(r"\bline\b", "ready_line", found[0][21:]),
    ),
    (r".* <> 'ready'.*", lambda found: re.sub(r"\bline\b", "waiting_line", found[0])),
    ("WHERE status = 'delayed'", "WHERE ready_at IS NOT NULL AND status = 'delayed'"),
    # Its estimates count the rows that have just left an index, and would have it read the table.
    (
        r"(FROM chainsched_work(?: AS it)?) WHERE "
        r"(ready_line|waiting_line|ready_at|chain|entry|tied|parent|ended|owner)\b",
        r"\1 FORCE INDEX (\2) WHERE \2",
    ),
    (r"\bname = (\S+) AND wake <=", r"waking_name = \1 AND wake <="),
    (
        r"\((\w+), (\w+), (\w+)\) >= \((\S+), (\S+), (\S+)\)",
        r"(\1 > \4 OR \1 = \4 AND (\2 > \5 OR \2 = \5 AND \3 >= \6))",
    ),
    (
        r"DELETE FROM (\w+) WHERE id IN (\(WITH .*\))",
        r"DELETE kept FROM \2 AS gone STRAIGHT_JOIN \1 AS kept ON kept.id = gone.id",
    ),
    # To scan a small table would be to wait for each row that another transaction holds.
    (
        r"DELETE FROM (\w+) WHERE (written|since|ended)\b",
        r"DELETE \1 FROM \1 FORCE INDEX (\2) WHERE \2",
    ),
    (r"DELETE FROM (\w+) WHERE expires", r"DELETE \1 FROM \1 FORCE INDEX (expiring) WHERE expires"),
    (
        r"DELETE FROM (\w+) WHERE (id|seq) IN",
        r"DELETE \1 FROM \1 FORCE INDEX (PRIMARY) WHERE \2 IN",
    ),
]


@lru_cache(maxsize=1024)
def worded(sql: str) -> str:
    """Return a format for the statement's arguments."""
    if sql == LINES:
        return _LINES
    numbers = count()
    sql = re.sub(r"\?", lambda _: f"{{{next(numbers)}}}", sql)
    for phrase, ours in _PHRASES:
        sql = re.sub(phrase, ours, sql, flags=re.DOTALL)
    return sql


def bound(sql: str, args: Sequence[Any] = ()) -> str:
    return worded(sql).format(*map(literal, args))


def literal(value: Any) -> str:
    if (kind := type(value)) is str:
        if END in value:
            raise Unwritable("a value cannot be stored: it has a NUL character")
        if SPLIT in value or FOUND in value:
            return f"x'{encoded(value).hex()}'"
        return "'" + value.replace("'", "''") + "'"  # type: ignore[no-any-return]
    if value is None:
        return "NULL"
    if kind is int:
        return str(value)
    if kind is float:  # with no exponent it would be a decimal
        return f"{value:.17e}" if abs(value) < inf else str(value).replace("inf", "1e308")
    if kind is bytes:
        return f"x'{value.hex()}'"
    if kind is list:
        return f"({','.join(map(literal, value)) or 'NULL'})"
    for plain in (str, int, float):  # of which it may be a subclass, as an enum is
        if isinstance(value, plain):
            return literal(str.__str__(value) if plain is str else plain(value))
    raise Unwritable(f"a value cannot be stored: {value!r:.80}")


def encoded(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeError as error:
        raise Unwritable(f"a value cannot be stored: {error}") from None
