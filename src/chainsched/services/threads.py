"""The default service: a pool whose threads start on demand and retire when idle."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakSet

from chainsched._values import Duration, seconds, whole_number


class ThreadPoolService:
    """Runs work on up to `max_workers` threads.

    Only one thread at a time is woken, and it wakes the next if it leaves work behind. So tasks
    that block soon have a thread each, and a burst of quick ones does not fight for the GIL.
    """

    def __init__(self, max_workers: int = 32, *, idle_timeout: Duration = 60) -> None:
        self.max_workers = whole_number(max_workers, "max_workers")
        self._idle_timeout = seconds(idle_timeout, "idle_timeout", positive=True)
        self._reset()
        _pools.add(self)

    def _reset(self) -> None:
        self._queue: deque[Callable[[], None]] = deque()
        # Guards the fields below. The queue needs none: a deque's ends are atomic.
        self._lock = threading.Lock()
        self._idle: list[threading.Lock] = []
        self._dismissed: set[threading.Lock] = set()
        self._threads = 0
        self._blocked = 0
        self._waking = False
        self._open = False

    def start(self) -> None:
        """Have one thread ready: some Pythons can start none once the main thread has ended."""
        self._open = True
        if not self._threads:
            self._wake_one()

    def submit(self, work: Callable[[], None], /) -> None:
        self._queue.append(work)
        if not self._waking:
            try:
                self._wake_one()
            except RuntimeError:
                self.cancel(work)
                raise

    def cancel(self, work: Callable[[], None], /) -> bool:
        try:
            self._queue.remove(work)
        except (ValueError, IndexError):  # IndexError: a worker took something meanwhile
            return False
        return True

    def free_capacity(self, busy: int, /) -> int:
        return self.max_workers - busy

    def shutdown(self) -> None:
        with self._lock:
            self._open = False
            self._threads -= len(self._idle)
            self._dismissed.update(self._idle)
            while self._idle:
                self._idle.pop().release()

    @contextmanager
    def blocked(self) -> Iterator[None]:
        with self._lock:
            self._blocked += 1
        try:
            if self._queue:
                self._wake_one()
            yield
        finally:
            with self._lock:
                self._blocked -= 1

    def _wake_one(self) -> None:
        with self._lock:
            if self._waking:
                return
            if self._idle:
                self._waking = True
                self._idle.pop().release()
                return
            if self._threads >= self.max_workers + self._blocked:
                return
            self._waking = True
            self._threads += 1
        try:
            threading.Thread(target=self._serve, name="chainsched-worker", daemon=True).start()
        except RuntimeError:
            # No thread can be had. If there is one already, it will come to the work.
            with self._lock:
                self._waking = False
                self._threads -= 1
                if not self._threads:
                    raise

    def _serve(self) -> None:
        queue, bell = self._queue, threading.Lock()
        bell.acquire()
        self._waking = False
        while True:
            while queue:
                try:
                    work = queue.popleft()
                except IndexError:
                    break
                if queue and not self._waking:
                    self._wake_one()
                work()
                del work
            if not self._rest(bell):
                return

    def _rest(self, bell: "threading.Lock") -> bool:
        """Wait until there is work, and say whether this thread is still wanted."""
        with self._lock:
            if self._queue:
                return True
            if not self._open:
                self._threads -= 1
                return False
            self._idle.append(bell)
        while not bell.acquire(timeout=self._idle_timeout):
            with self._lock:
                if bell in self._idle and self._threads > 1:
                    self._idle.remove(bell)
                    self._threads -= 1
                    return False
        with self._lock:
            if bell in self._dismissed:
                self._dismissed.remove(bell)
                return False
            self._waking = False
        return True

    def __repr__(self) -> str:
        return f"{type(self).__name__}(max_workers={self.max_workers})"


_pools: WeakSet[ThreadPoolService] = WeakSet()


def _forget_threads() -> None:
    for pool in _pools:
        pool._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
