"""A connection to PostgreSQL that waits for an answer no longer than it is told to."""

import selectors
import time
from typing import Any

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import DiagnosticField, ExecStatus

from chainsched._values import once
from chainsched.stores.sql.server.links import Broken, Refused, silence
from chainsched.stores.sql.session import Row

_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
# The server is going away, or is no longer the primary.
_FINAL = ("08", "57P", "25006")


class Link(psycopg.Connection[Any]):
    def send(self, message: bytes, patience: float) -> list[list[Row]]:
        """Return the rows of each statement."""
        try:
            results = self._round_trip(message, time.monotonic() + patience)
        except BaseException as error:
            self.pgconn.finish()
            if isinstance(error, TimeoutError):
                raise silence(patience) from error
            if isinstance(error, psycopg.Error | OSError):
                raise Broken(str(error), was_sent=True) from None
            raise
        answers, loader = [], self._loader
        for number, result in enumerate(results):
            if result.status == ExecStatus.FATAL_ERROR:
                raise self._refusal(result, number)
            if result.ntuples:
                loader.set_pgresult(result)
            answers.append(loader.load_rows(0, result.ntuples, tuple) if result.ntuples else [])
        return answers

    def _round_trip(self, message: bytes, deadline: float) -> list[Any]:
        pgconn, selector = self.pgconn, self._selector
        results: list[Any] = []

        def wait() -> None:
            if not selector.select(max(deadline - time.monotonic(), 0)):
                raise TimeoutError
            pgconn.consume_input()

        pgconn.send_query(message)
        if pgconn.flush():
            selector.modify(pgconn.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            while pgconn.flush():
                wait()
            selector.modify(pgconn.socket, selectors.EVENT_READ)
        while True:
            while pgconn.is_busy():
                wait()
            if (result := pgconn.get_result()) is None:
                return results
            results.append(result)

    @once
    def _selector(self) -> selectors.BaseSelector:
        selector: selectors.BaseSelector = _Selector()
        selector.register(self.pgconn.socket, selectors.EVENT_READ)
        return selector

    @once
    def _loader(self) -> Any:
        return Transformer(self)

    def _refusal(self, result: Any, number: int) -> Exception:
        code = (result.error_field(DiagnosticField.SQLSTATE) or b"08").decode()
        text = result.error_field(DiagnosticField.MESSAGE_PRIMARY) or result.error_message
        if code.startswith(_FINAL):
            self.pgconn.finish()
            return Broken(text.decode(errors="replace"), was_sent=True)
        return Refused(code, text.decode(errors="replace"), number)
