"""What a dialect provides: queries, and the carrying out of a batch."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from attrs import Factory, define

Row = tuple[Any, ...]

HEAD = (
    "SELECT line, rank, id FROM chainsched_work WHERE status = 'ready' AND line > ? "
    "ORDER BY line, rank, id LIMIT 1"
)
"""The first work of the next subqueue: one probe of an index, however much waits."""
_HELD = (
    "SELECT resource, count(*), max(exclusive), min(expires) FROM chainsched_holds "
    "WHERE {} GROUP BY resource"
)
HOLDERS = _HELD.format("resource > '$'")
"""Those of the resources that belong to no key."""
HOLDERS_OF_KEY = _HELD.format("resource > ? AND resource < ? || ';'")
"""It takes one digest, twice."""
DESCENDANTS = (
    "IN (WITH RECURSIVE found(id) AS (SELECT id FROM chainsched_work WHERE parent {} "
    "UNION ALL SELECT it.id FROM found JOIN chainsched_work AS it "
    "ON it.parent IN (found.id, -found.id)) SELECT id FROM found)"
)
Windows = Mapping[str, tuple[str, int]]
"""By the line of a keyed subqueue."""


class Statement(NamedTuple):
    """SQL with `?` for its arguments."""

    sql: str
    args: Sequence[Any] = ()
    required: int = 0
    """There is a conflict if it changes fewer rows."""


class Request(NamedTuple):
    """A claim, as a database takes it."""

    lines: list[str]
    lane: int
    count_: int
    bounds: tuple[int, int, int, int, int]
    """The least rank and id, the rank and id that are too high, and the highest id."""
    needs: list[tuple[str, int, int, float | None]]
    """Each resource, how many may hold it, whether exclusively and, for a rate, the time."""
    claim: str
    """For the column of that name."""


@define
class Batch:
    """All that one transaction writes, in the order in which it is to be done."""

    member: str | None = None
    marks: int | None = None
    """The count of changes to the marks that it was decided under."""
    statements: list[Statement] = Factory(list)
    rows: dict[str, list[Row]] = Factory(dict)
    """By the name of one of `changes.CHANGES`."""
    requests: list[Request] = Factory(list)
    free: list[int] = Factory(list)
    """By lane."""
    news: list[str] = Factory(list)
    windows: Windows = Factory(dict)
    """For the survey that comes back."""

    @property
    def is_empty(self) -> bool:
        return not (self.statements or self.rows or self.requests)


@define
class Survey:
    """What a member needs to know for its next step."""

    revision: int
    marks: int
    heads: list[Row]
    """Of a keyed subqueue, those in its window, in that order."""
    holders: list[Row]


class Session(Protocol):
    """Each failure is raised as a StoreError."""

    position: str
    """The function that finds one text in another."""
    joining: str
    """The one that joins a group's texts."""
    descendants: str
    """The condition for being a branch, however deep and even if shelved, of parents `{}`."""

    def query(self, sql: str, args: Sequence[Any] = ()) -> list[Row]: ...

    def queries(self, statements: Sequence[Statement]) -> list[list[Row]]:
        """Answer them all in one round trip."""

    def at_one_moment(self) -> AbstractContextManager[None]:
        """The queries within it see the store as it was at the first of them."""

    def reserve(self, keys: Collection[str]) -> None:
        """Hint that what has these ids or keys is about to be read, and then perhaps made."""

    def among(self, values: Collection[Any]) -> tuple[str, Any]:
        """Return the condition for being one of the values, and its one argument."""

    def picking(self, table: str, column: str, where: Statement, until: float) -> Statement:
        """Return a query for ids. Where members overlap, it also moves `column` to `until`."""

    def awaiting(self, ids: Collection[int]) -> list[Statement]:
        """Return what makes the ending of this work news."""

    def time(self) -> float: ...

    def is_connected(self, member: str) -> bool: ...

    def survey(self, windows: Windows) -> Survey:
        """Return the store as it is, or as this member's last exchange left it."""

    def exchange(self, batch: Batch) -> list[Row] | None:
        """Commit the batch. Return each claimed row as its request's number, and then its id,
        version, queue, payload and data.

        None means that it is committed, and that the answer was lost.
        """
