"""Telling listeners, and the log, what has happened."""

from collections.abc import Hashable, Iterable
from types import AsyncGeneratorType, CoroutineType, GeneratorType

from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.runtime.callbacks import Callbacks
from chainsched.services.manual import ManualService
from chainsched.services.threads import ThreadPoolService
from chainsched.tasks.log import logger

CALLBACK_THREADS = 32
_UNRUN = (CoroutineType, GeneratorType, AsyncGeneratorType)


class Events:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        default, clock = catalog.default_service, catalog.clock
        if clock.is_virtual:
            self.callbacks = Callbacks(None, True, clock, self.report)
        elif isinstance(default, ManualService):
            timer = default if default.active_timers else None
            self.callbacks = Callbacks(timer, True, clock, self.report)
        else:
            # A pool of their own: busy workers must not hold up a listener, or a collector.
            self.callbacks = Callbacks(
                ThreadPoolService(CALLBACK_THREADS), False, clock, self.report
            )
        self.troubles: dict[Hashable, str] = {}
        """What is wrong now, by its source. Each is reported once, and shown by `health()`."""

    def tell(self, key: Hashable, event: str, *details: object) -> None:
        """Queue an event for the scheduler's listeners, behind the earlier ones of that key."""
        if self._catalog.listeners:
            self.callbacks.post(key, self.call, self._catalog.listeners, event, details)

    def call(self, listeners: Iterable[object], event: str, details: tuple[object, ...]) -> None:
        for listener in listeners:
            try:
                method = getattr(listener, event, None)
                if method and isinstance(method(*details), _UNRUN):
                    raise TypeError("a listener is a plain method; nothing runs what it returns")
            except BaseException as error:
                what = f"{type(listener).__name__}.{event} failed"
                if event == "scheduler_error":
                    logger.error("%s", what, exc_info=error)
                else:
                    self.report(error, what)

    def report(self, error: BaseException, what: str = "scheduler error") -> None:
        logger.error("%s: %s", what, error, exc_info=error if error.__traceback__ else None)
        self.tell("errors", "scheduler_error", error)

    def report_soon(self, error: BaseException, what: str) -> None:
        """For a caller that holds the lock: log handlers are the application's code."""
        self.callbacks.post("errors", self.report, error, what)

    def trouble(
        self, source: Hashable, what: str, error: BaseException, *, soon: bool = False
    ) -> None:
        message = f"{what}: {error}"
        if self.troubles.get(source) != message:
            self.troubles[source] = message
            (self.report_soon if soon else self.report)(error, what)

    def recovered(self, source: Hashable) -> None:
        self.troubles.pop(source, None)
