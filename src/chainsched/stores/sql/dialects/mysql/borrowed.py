"""A session within the application's transaction, whatever its character set and its SQL mode.

Under REPEATABLE READ that sees an old snapshot, and could see past it only by locking ranges of
rows. So a connection of ours reads for it, except for what it has written itself.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext

from chainsched._values import once
from chainsched.stores import base
from chainsched.stores.base import StoreError
from chainsched.stores.borrowed import Borrowed
from chainsched.stores.sql.dialects.mysql.links import as_text
from chainsched.stores.sql.dialects.mysql.procedures import QUERY
from chainsched.stores.sql.dialects.mysql.script import script_of, taking_turns
from chainsched.stores.sql.dialects.mysql.session import MySQLSession, text_of
from chainsched.stores.sql.dialects.mysql.wording import NOW, encoded
from chainsched.stores.sql.server.links import Answers, Refused
from chainsched.stores.sql.server.session import Channel
from chainsched.stores.sql.session import Batch, Row, Statement

MAX_RESERVED = 16
_LEVEL = "SHOW VARIABLES WHERE variable_name IN ('tx_isolation', 'transaction_isolation')"
_UNCOMMITTED = "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; "
_IS_BEHIND = (
    "your transaction's snapshot is too old for this call, as others have changed what it reads; "
    "roll back and try again, or use READ COMMITTED"
)


class BorrowedSession(MySQLSession):
    _is_borrowed = True

    def __init__(self, channel: Channel, theirs: Borrowed, writer: str) -> None:
        """`writer` names the row that counts this connection's writes."""
        super().__init__(channel, base.PATIENCE, None)
        self._theirs, self._writer = theirs, writer
        self._ours = MySQLSession(channel, base.PATIENCE, None)

    @once
    def _has_written(self) -> bool:
        """In the transaction that is open."""
        sql = f"SELECT number FROM chainsched_receipts WHERE writer = '{self._writer}'"
        seen = self._send([sql])[0]
        return bool(seen) and seen > self._ours.query(sql)

    @once
    def _has_snapshot(self) -> bool:
        return not str(self._send([_LEVEL])[0][0][1]).startswith("READ-")

    def _ask(self, statements: Sequence[Statement]) -> Answers:
        if not self._has_written:
            return self._ours.queries(statements)
        return [self._with_its_writes(it) for it in statements]

    def _with_its_writes(self, statement: Statement) -> list[Row]:
        text = text_of(statement)
        is_call = text.startswith("CALL")
        [seen] = self._send([text if is_call else f"CALL {QUERY}({self._quoted(text)})"])
        if is_call or "chainsched_" not in text or not self._has_snapshot:
            return seen
        for _ in range(3):  # as a commit may come between the two
            committed, pending = self._ours._send([f"{text}; {_UNCOMMITTED}{text}"])
            if Counter(committed) == Counter(pending):
                return committed
            if Counter(seen) in (Counter(committed), Counter(pending)):
                return seen
        raise StoreError(self._channel.describe(_IS_BEHIND))

    def reserve(self, keys: Collection[str]) -> None:
        """A write that is refused keeps its locks, so two who clashed might deadlock."""
        if 0 < len(keys) <= MAX_RESERVED:
            self._send([taking_turns(keys, sign=-1)])  # apart from the rows that members need

    def at_one_moment(self) -> AbstractContextManager[None]:
        return nullcontext()

    def exchange(self, batch: Batch) -> list[Row]:
        if batch.is_empty:
            return []
        statements = script_of(batch)
        statements.add(
            f"INSERT INTO chainsched_receipts VALUES ('{self._writer}', 1, {NOW}) "
            "ON DUPLICATE KEY UPDATE number = number + 1, written = VALUES(written)"
        )
        try:
            self._run(statements, (None,) * 4, None)
        except Refused as error:
            raise self._failure(error) from None
        return []

    def _send(self, packets: list[str]) -> Answers:
        return [[as_text(self._theirs.execute(it)[0]) for it in packets][-1]]

    def _quoted(self, text: str) -> str:
        return f"x'{encoded(text).hex()}'"
