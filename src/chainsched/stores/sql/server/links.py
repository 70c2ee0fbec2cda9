"""A store's connections: a bounded pool, and one each for those who must not wait."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from chainsched.stores.sql.session import Row

POOL_SIZE = 8
NONE_FREE = "no connection came free in time"
Answers = list[list[Row]]
"""The rows of each statement."""


class Refused(Exception):
    """The server has rolled the message back, at the statement with this `number`."""

    def __init__(self, code: str, message: str, number: int) -> None:
        super().__init__(message)
        self.code, self.number = code, number


class Broken(Exception):
    """There is no connection. If the message was sent, nobody knows what became of it."""

    def __init__(self, message: str, *, was_sent: bool = False) -> None:
        super().__init__(message)
        self.was_sent = was_sent


def silence(patience: float) -> Broken:
    return Broken(f"the server has not answered for {patience:.0f} seconds", was_sent=True)


class Link(Protocol):
    """A connection on which each message is a transaction, and has a deadline on our side."""

    @property
    def closed(self) -> bool: ...

    def send(self, message: Any, patience: float) -> Answers: ...
    def close(self) -> None: ...


class Places:
    """A semaphore that serves in order of arrival, so that busy threads starve no other."""

    def __init__(self, number: int) -> None:
        self._lock, self._free = threading.Lock(), number
        self._line: deque[threading.Event] = deque()

    def take(self, patience: float) -> bool:
        with self._lock:
            if self._free:
                self._free -= 1
                return True
            self._line.append(turn := threading.Event())
        turn.wait(patience)
        with self._lock:
            if not turn.is_set():
                self._line.remove(turn)
            return turn.is_set()

    def leave(self) -> None:
        with self._lock:
            if self._line:
                self._line.popleft().set()
            else:
                self._free += 1


class Links:
    def __init__(self) -> None:
        self._places = Places(POOL_SIZE)
        self._own: dict[object, Link] = {}
        """By member or by thread."""
        self._dedicated: set[object] = set()

    def connect(self) -> Link:
        raise NotImplementedError

    def _take_pooled(self, deadline: float) -> Link:
        """The caller has one of the pool's places."""
        raise NotImplementedError

    def _give_to_pool(self, link: Any) -> None:
        """If it has broken, the pool's others have most likely gone the same way."""
        raise NotImplementedError

    def _empty_pool(self) -> None:
        raise NotImplementedError

    def take(self, patience: float, member: str | None) -> Link:
        if (owner := self._owner(member)) is not None:
            return self._own.pop(owner, None) or self.connect()
        deadline = time.monotonic() + patience
        if not self._places.take(patience):
            raise Broken(NONE_FREE)
        try:
            return self._take_pooled(deadline)
        except BaseException:
            self._places.leave()
            raise

    def give_back(self, link: Link, member: str | None) -> None:
        if (owner := self._owner(member)) is None:
            try:
                self._give_to_pool(link)
            finally:
                self._places.leave()
        elif not link.closed:
            self._own[owner] = link

    def _owner(self, member: str | None) -> object:
        # Ctrl-C lands on the main thread, and could leave one of the pool's locks held.
        thread = threading.current_thread()
        has_own = thread is threading.main_thread() or thread in self._dedicated
        return member or (thread if has_own else None)

    @contextmanager
    def dedicated(self) -> Iterator[None]:
        self._dedicated.add(thread := threading.current_thread())
        # The main thread has most likely only started the scheduler, and can connect again.
        if link := self._own.pop(threading.main_thread(), None):
            self._own[thread] = link
        try:
            yield
        finally:
            self._dedicated.discard(thread)
            self.forget(thread)

    def forget(self, owner: object) -> None:
        if link := self._own.pop(owner, None):
            link.close()

    def close(self) -> None:
        self._empty_pool()
        for owner in list(self._own):
            self.forget(owner)
