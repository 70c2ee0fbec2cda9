"""Queries and exchanges as messages. A receipt tells what became of one whose answer was lost."""

import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from chainsched.stores.base import Held, InDoubt, StoreError
from chainsched.stores.sql import schema
from chainsched.stores.sql.server.links import Answers, Broken, Link, Links, Refused
from chainsched.stores.sql.session import Batch, Row, Statement, Survey, Windows

CONFLICT, REPEATED, NO_MEMBER, NEWER = "CS000", "CS001", "CS002", "CS003"
"""The codes of our own refusals."""
LOCK_WAIT = 0.1
"""A row that is locked for longer is in an application's open transaction."""
MAY_BE_DONE = "the call may have taken effect"
BYTES_A_SECOND = 1_000_000
"""What a large message adds to the time that it is given."""
_IS_HELD = (
    "; a transaction that is still open has locked the table, or changed the same entry, order "
    "or run, and if it is your own, pass its connection="
)


class Channel:
    """The way to one store's tables, and what is remembered between the sessions that use it."""

    def __init__(self, links: Links, describe: Callable[[object], str]) -> None:
        self.links, self.describe = links, describe
        self.surveys: dict[str, Survey] = {}
        self.receipts: list[tuple[str, int]] = []
        """Senders that are free, each with the number of its last message."""


class ServerSession:
    _MOMENT: tuple[Any, Any]
    """The messages that begin and end a transaction which reads one snapshot."""

    def __init__(self, channel: Channel, patience: float, member: str | None) -> None:
        self._channel, self._patience, self._member = channel, patience, member
        self._receipt: tuple[str, int] | None = None
        self._is_in_doubt = False
        self._keeps = False
        self._kept: Link | None = None
        """The connection that has such a transaction open."""
        self.has_repeated = False
        """Whether a message may have arrived without an answer to it."""

    # For a dialect. The first two raise Broken or Refused.

    def _ask(self, statements: Sequence[Statement]) -> Answers:
        raise NotImplementedError

    def _carry_out(self, batch: Batch) -> tuple[list[Row], Survey | None]:
        """Return the claimed rows and, for a member, a survey."""
        raise NotImplementedError

    def _survey(self, windows: Windows) -> Survey:
        raise NotImplementedError

    def _is_past_receipt(self, error: Refused) -> bool:
        raise NotImplementedError

    def _kind(self, code: str) -> type[StoreError]:
        raise NotImplementedError

    def query(self, sql: str, args: Sequence[Any] = ()) -> list[Row]:
        return self.queries([Statement(sql, args)])[0]

    def queries(self, statements: Sequence[Statement]) -> Answers:
        try:
            return self._ask(statements)
        except (Broken, Refused) as error:
            raise self._failure(error) from None

    def reserve(self, keys: Collection[str]) -> None:
        pass

    def at_one_moment(self) -> AbstractContextManager[None]:
        return self._in_snapshot()

    @contextmanager
    def _in_snapshot(self) -> Iterator[None]:
        self._keeps = True
        try:
            try:
                self._transmit(self._MOMENT[0], 0)
            except (Broken, Refused) as error:
                raise self._failure(error) from None
            yield
        finally:
            link, self._kept, self._keeps = self._kept, None, False
            if link is not None:
                with suppress(Broken):
                    link.send(self._MOMENT[1], self._patience)
                self._channel.links.give_back(link, self._member)

    def change(self, sql: str, args: Sequence[Any]) -> list[Row]:
        """For a statement that does no harm if it is repeated."""
        deadline, was_sent = time.monotonic() + self._patience, False
        while True:
            try:
                return self._ask([Statement(sql, args)])[0]
            except Refused as error:
                raise self._failure(error) from None
            except Broken as error:
                if not (was_sent := was_sent or error.was_sent):
                    raise self._failure(error) from None
                if time.monotonic() > deadline:
                    raise InDoubt(f"{self._channel.describe(error)}; {MAY_BE_DONE}") from None
            time.sleep(0.1)

    def is_own_copy(self, work: int) -> bool:
        """If an insert was sent twice, a row with its very number is its own first copy."""
        sql = "SELECT 1 FROM chainsched_work WHERE id = ?"
        return self.has_repeated and bool(self.change(sql, (work,)))

    def survey(self, windows: Windows) -> Survey:
        surveys, member = self._channel.surveys, self._member
        survey = surveys.get(member or "") or self._survey(windows)
        if member is not None:
            surveys[member] = survey
        return survey

    def exchange(self, batch: Batch) -> list[Row] | None:
        surveys, member = self._channel.surveys, self._member
        if not batch.is_empty:
            self._receipt = self._receipt or self._next_receipt()
        elif member is None:
            return []
        surveys.pop(member or "", None)
        try:
            claimed, survey = self._carry_out(batch)
        except (Broken, Refused) as error:
            self._after(error)
            return None
        self._free_receipt()
        if member and survey:
            surveys[member] = survey
        return claimed

    def _after(self, error: Broken | Refused) -> None:
        """Return if the exchange turns out to be done, or else raise."""
        if isinstance(error, Refused) and error.code == REPEATED:
            return
        # Once the receipt is through, no earlier copy of the message can have been carried out.
        if self._is_in_doubt and not (isinstance(error, Refused) and self._is_past_receipt(error)):
            raise InDoubt(f"{self._channel.describe(error)}; {MAY_BE_DONE}")
        if not self._is_in_doubt:
            self._free_receipt()
        raise self._failure(error) from None

    def _next_receipt(self) -> tuple[str, int]:
        try:
            sender, number = self._channel.receipts.pop()
        except IndexError:
            sender, number = os.urandom(8).hex(), 0
        return sender, number + 1

    def _free_receipt(self) -> None:
        if self._receipt:
            self._channel.receipts.append(self._receipt)

    def _transmit(self, message: Any, size: int) -> Answers:
        """Each message may be sent twice, which mends a connection that broke while it was idle."""
        patience = self._patience + size / BYTES_A_SECOND
        if self._kept is not None:
            return self._kept.send(message, patience)
        deadline, is_repeat = time.monotonic() + patience, False
        while True:
            try:
                return self._send_once(message, patience)
            except Broken as error:
                self.has_repeated |= error.was_sent
                self._is_in_doubt |= error.was_sent and self._receipt is not None
                if not error.was_sent or is_repeat or time.monotonic() > deadline:
                    error.was_sent |= is_repeat
                    raise
                is_repeat = True

    def _send_once(self, message: Any, patience: float) -> Answers:
        links = self._channel.links
        link = links.take(patience, self._member)
        try:
            answers = link.send(message, patience)
            self._kept = link if self._keeps else None
            return answers
        finally:
            if self._kept is None:
                links.give_back(link, self._member)

    def _failure(self, error: Exception) -> StoreError:
        code, describe = getattr(error, "code", ""), self._channel.describe
        if code == NEWER:
            schema.check_unchanged(int(str(error)), describe(None))
        kind = self._kind(code)
        return kind(describe(error) + _IS_HELD * (kind is Held))
