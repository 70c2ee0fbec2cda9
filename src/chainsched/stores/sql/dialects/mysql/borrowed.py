"""A session within the application's transaction, whatever its character set and its SQL mode.

Under REPEATABLE READ that sees an old snapshot, and could see past it only by locking ranges of
rows. So a connection of ours reads for it, until it has written what only it can see.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from chainsched._values import once
from chainsched.stores import base
from chainsched.stores.base import Conflict, StoreError
from chainsched.stores.borrowed import Borrowed
from chainsched.stores.sql.dialects.mysql.links import as_text
from chainsched.stores.sql.dialects.mysql.procedures import QUERY
from chainsched.stores.sql.dialects.mysql.script import script_of
from chainsched.stores.sql.dialects.mysql.session import MySQLSession, text_of
from chainsched.stores.sql.dialects.mysql.wording import NOW, encoded
from chainsched.stores.sql.server.links import Answers, Refused
from chainsched.stores.sql.server.session import Channel
from chainsched.stores.sql.session import Batch, Row, Statement

_LEVEL = "SHOW VARIABLES WHERE variable_name IN ('tx_isolation', 'transaction_isolation')"
_IS_BEHIND = (
    "another transaction has changed that entry, order or run since your own took its snapshot; "
    "roll back and try again, or use READ COMMITTED"
)


class BorrowedSession(MySQLSession):
    _is_borrowed = True

    def __init__(self, channel: Channel, theirs: Borrowed, writer: str) -> None:
        """`writer` names the row that counts this connection's writes."""
        super().__init__(channel, base.PATIENCE, None)
        self._theirs, self._writer = theirs, writer
        self._ours = MySQLSession(channel, base.PATIENCE, None)
        self._has_read = False

    @once
    def _has_written(self) -> bool:
        """In the transaction that is open."""
        sql = f"SELECT number FROM chainsched_receipts WHERE writer = '{self._writer}'"
        seen = self._send([sql])[0]
        return bool(seen) and seen > self._ours.query(sql)

    def _ask(self, statements: Sequence[Statement]) -> Answers:
        self._has_read = True
        if not self._has_written:
            return self._ours.queries(statements)
        answers = []
        for text in map(text_of, statements):
            is_call = text.startswith("CALL")
            answers += self._send([text if is_call else f"CALL {QUERY}({self._quoted(text)})"])
        return answers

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
            failure = self._failure(error)
            if isinstance(failure, Conflict) and self._would_read_the_same():
                failure = StoreError(self._channel.describe(_IS_BEHIND))
            raise failure from None
        return []

    def _would_read_the_same(self) -> bool:
        if not (self._has_read and self._has_written):
            return False
        return not str(self._send([_LEVEL])[0][0][1]).startswith("READ-")

    def _send(self, packets: list[str]) -> Answers:
        return [[as_text(self._theirs.execute(it)[0]) for it in packets][-1]]

    def _quoted(self, text: str) -> str:
        return f"x'{encoded(text).hex()}'"
