"""A session within the application's own transaction."""

import json
from contextlib import AbstractContextManager, nullcontext

from chainsched.stores import base
from chainsched.stores.borrowed import Borrowed
from chainsched.stores.sql.dialects.postgres.functions import VERSION
from chainsched.stores.sql.dialects.postgres.session import PostgresChannel, PostgresSession
from chainsched.stores.sql.server.links import Refused
from chainsched.stores.sql.session import Batch, Row

_from_json = json.JSONDecoder(object_pairs_hook=lambda row: tuple(it for _, it in row)).decode


class BorrowedSession(PostgresSession):
    def __init__(self, channel: PostgresChannel, theirs: Borrowed) -> None:
        super().__init__(channel, base.PATIENCE, None)
        self._theirs = theirs

    def at_one_moment(self) -> AbstractContextManager[None]:
        return nullcontext()

    def exchange(self, batch: Batch) -> list[Row]:
        # A transaction that the application will commit is left as the application wants it.
        flushes = self._channel.flush and self._theirs.commits_at_once
        try:
            if not batch.is_empty:  # with no token: this process, too, hears of the commit
                self._send(self._statements(batch, ""), f"NULL, flush => {flushes}")
        except Refused as error:
            raise self._failure(error) from None
        return []

    def _send(self, statements: list[str], terms: str | None = None) -> list[list[Row]]:
        channel = self._channel
        message = json.dumps(
            [f"{channel.opening},{terms or 'NULL'})", *statements], ensure_ascii=False
        )
        call = f"SELECT {channel.namespace}.chainsched_within_{VERSION}(?)"
        [(text,)], _ = self._theirs.execute(call, (message,))
        if isinstance(answers := _from_json(text if isinstance(text, str) else text.decode()), str):
            raise Refused(answers[:5], answers[5:], 0)
        return list(answers[1:])
