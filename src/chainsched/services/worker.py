"""What runs inside a worker process: tasks on the main thread, and one thread that listens."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from chainsched.services.detached import (
    DetachedContext,
    DetachedExecutor,
    Reply,
    Request,
    unpickled_request,
)
from chainsched.tasks.executor import Stop
from chainsched.tasks.log import RunLog

Send = Callable[..., None]


def serve(connection: Connection) -> None:
    # A handler, because SIG_IGN would pass to the programs that tasks start.
    signal.signal(signal.SIGINT, lambda *_: None)
    if sys.platform == "win32":
        from chainsched._win32 import set_console_handler

        set_console_handler(None, True)  # those programs share the console, and so its Ctrl-C
    else:
        os.setsid()
    _Server(connection).serve()


class _Server:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._requests: SimpleQueue[tuple[bytes, dict[str, int]]] = SimpleQueue()
        # Keeps whole the messages of a task's threads.
        self._sending = threading.RLock()
        # Guards the two fields below, so that a run cannot miss a stop that comes as it loads.
        self._lock = threading.Lock()
        self._controls: tuple[bool, Stop | None] = (False, None)
        self._run: _Run | None = None

    def serve(self) -> None:
        threading.Thread(target=self._listen, name="chainsched-listener", daemon=True).start()
        self._send("ready")
        while True:
            request, levels = self._requests.get()
            _die_with_parent()
            reply = self._reply(request, levels).pickled()
            # An idle worker is killed without notice.
            for stream in filter(None, (sys.stdout, sys.stderr)):
                with suppress(OSError, ValueError):
                    stream.flush()
            self._send("reply", reply)

    def _reply(self, request: bytes, levels: dict[str, int]) -> Reply:
        loaded = unpickled_request(request)
        if isinstance(loaded, Reply):
            return loaded
        # After loading, which imports the task's module, and that may have configured logging.
        logging.basicConfig(
            handlers=[_Relay(self._send, "logging")], format="%(message)s", force=True
        )
        for name, level in levels.items():
            if (logger := logging.getLogger(name)).level != level:
                logger.setLevel(level)
        run = _Run(loaded, self._send)
        with self._lock:
            run._paused, run._stop = self._controls
            self._run = run
        try:
            return _Context(run, self._send).run()
        finally:
            with self._lock:
                self._run = None

    def _listen(self) -> None:
        try:
            while _has_parent():
                if self._connection.poll(1):
                    self._take(*self._connection.recv())
        finally:
            if sys.platform != "win32":  # where the parent's job object sees to the rest
                os.killpg(os.getpid(), signal.SIGKILL)
            os._exit(1)

    def _take(self, kind: str, *details: Any) -> None:
        *request, paused, stop = details
        with self._lock:
            self._controls = paused, stop
            if run := self._run:
                run._paused, run._stop = self._controls
                with suppress(Exception):  # a task's own callback
                    run._wake()
        if kind == "run":
            self._requests.put(tuple(request))

    def _send(self, *message: object) -> None:
        with self._sending:
            self._connection.send(message)


def _has_parent() -> bool:
    """A fork of the parent may keep the pipe open after the parent's death."""
    parent = multiprocessing.parent_process()
    return sys.platform == "win32" or (parent is not None and os.getppid() == parent.pid)


def _die_with_parent() -> None:
    """Have the kernel kill this group when the parent goes: a task may never release the GIL."""
    if sys.platform == "linux" and (parent := multiprocessing.parent_process()):
        import fcntl

        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)


class _Run(DetachedExecutor):
    def __init__(self, request: Request, send: Send) -> None:
        super().__init__(request)
        self._send = send
        self._log = _RelayedLog(send)

    def _tell(self, event: str, *details: object) -> None:
        self._send("report", self.completeness, self.message)

    def _stillness_changed(self) -> None:
        self._send("still", self._is_still)


class _Context(DetachedContext):
    def __init__(self, run: _Run, send: Send) -> None:
        super().__init__(run)
        self._relayed = logging.Logger("chainsched.task", logging.DEBUG)
        self._relayed.addHandler(_Relay(send, "context.log"))

    @property
    def log(self) -> logging.Logger:
        return self._relayed


class _RelayedLog(RunLog):
    def __init__(self, send: Send) -> None:
        super().__init__()
        self._send = send

    def write(self, text: str) -> None:
        self._send("write", text)


class _Relay(logging.Handler):
    """Sends records to the scheduler's side, where the application's handlers are."""

    def __init__(self, send: Send, kind: str) -> None:
        super().__init__()
        self._send = partial(send, kind)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self.format(record)  # fills in `message` and `exc_text`
            fields = _plain({**vars(record), "exc_info": None})
            # Filters redact arguments, so these stay apart if their copies read the same.
            if _message(fields) != record.message:
                fields |= {"msg": record.message, "args": ()}
            self._send(fields)
        except Exception:
            self.handleError(record)


class _Text(str):
    """Reads like an object that may not survive the way to another process."""

    as_code: str

    def __repr__(self) -> str:
        return self.as_code


def _plain(value: Any, depth: int = 5) -> Any:
    if value is None or type(value) in (str, bytes, int, float, bool):
        return value
    if depth and type(value) in (tuple, list):
        return type(value)(_plain(item, depth - 1) for item in value)
    if depth and type(value) is dict:
        return {_plain(key, 0): _plain(item, depth - 1) for key, item in value.items()}
    text = _Text(value)
    text.as_code = repr(value)
    return text


def _message(fields: dict[str, Any]) -> str | None:
    with suppress(TypeError, ValueError, KeyError):
        return logging.makeLogRecord(fields).getMessage()
    return None
