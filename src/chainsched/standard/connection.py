"""A run's sockets, which a deadline or a stop cuts, whatever a library is waiting for."""

import socket
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from math import inf
from time import monotonic
from typing import Self

from chainsched import TaskContext
from chainsched.support import printable

POLL = 0.05
GRACE = 1.0
"""Seconds in which a stopped transfer may remove its partial file from the server."""


class TransferError(OSError):
    """A server could not be reached or trusted, fell silent or refused, or a copy was not whole."""


class NoAnswer(TransferError):
    """The connection is cut, so that nothing more can be tried on it."""


class Connection:
    """Its times are real, as the network does not follow a scheduler's clock."""

    def __init__(self, context: TaskContext, timeout: float, secrets: Sequence[str]) -> None:
        self.timeout = timeout
        self._is_cut = False
        self._context = context
        self._secrets = secrets
        self._deadline = inf
        self._closed = threading.Event()
        # Guards the set, so that the watchdog shuts down no socket that is being closed.
        self._lock = threading.Lock()
        self._sockets: set[socket.socket] = set()

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, name="chainsched-watchdog", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()

    @contextmanager
    def call(self, what: str) -> Iterator[None]:
        """Give network calls a deadline, and make their failure an OSError with no password."""
        outer = self._deadline
        self._deadline = min(outer, monotonic() + self.timeout)
        try:
            yield
            if self._is_cut:  # which may have looked like the end of a file
                raise TimeoutError
        except Exception as error:
            if outer < inf:
                raise
            raise self._failure(what, error) from None
        finally:
            self._deadline = outer

    @contextmanager
    def open(self, host: str, port: int) -> Iterator[socket.socket]:
        """Connect. Enter it within a `call`."""
        # The duplicate stays usable when TLS takes the first over.
        with self._connect(host, port) as opened, opened.dup() as duplicate:
            opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._lock:
                self._sockets.add(duplicate)
            try:
                yield opened
            finally:
                with self._lock:
                    self._sockets.remove(duplicate)

    def _connect(self, host: str, port: int) -> socket.socket:
        """On a thread, as nothing can interrupt the look-up of a name."""
        result: Future[socket.socket] = Future()

        def connect() -> None:
            try:
                result.set_result(socket.create_connection((host, port), self.timeout))
            except Exception as error:
                result.set_exception(error)

        threading.Thread(target=connect, name="chainsched-connect", daemon=True).start()
        while not wait([result], POLL).done:
            if self._is_cut:
                result.add_done_callback(_close_late)
                raise TimeoutError
        return result.result()

    def _failure(self, what: str, error: Exception) -> OSError:
        # A library's own time-out may have come before the watchdog's.
        self._is_cut |= monotonic() >= self._deadline
        if self._is_cut:
            self._context.checkpoint()
            return NoAnswer(f"cannot {what}: no answer within {self.timeout:g} s")
        reason = str(error) or "the server closed the connection"
        for secret in self._secrets:  # a server may quote what it was sent
            reason = reason.replace(secret, "***")
        kind = FileNotFoundError if isinstance(error, FileNotFoundError) else TransferError
        return kind(f"cannot {what}: {printable(reason):.1000}")

    def _watch(self) -> None:
        end_of_grace = inf
        while not self._closed.wait(POLL):
            # Not `is_stopped`, by which a transfer that has just ended would count as stopped.
            if self._context.executor.status == "stopping":
                end_of_grace = min(end_of_grace, monotonic() + GRACE)
            if self._is_cut or monotonic() >= min(self._deadline, end_of_grace):
                self._is_cut = True
                with self._lock:
                    for each in self._sockets:
                        with suppress(OSError):
                            each.shutdown(socket.SHUT_RDWR)


def _close_late(result: Future[socket.socket]) -> None:
    if result.exception() is None:
        result.result().close()
