"""Adding jobs, chains and listeners to a scheduler that may be running."""

from collections.abc import Callable, Collection, Iterable
from inspect import iscoroutinefunction
from math import inf
from typing import Any

from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.catalog.references import Named
from chainsched.engine.pulse import Pulse
from chainsched.engine.schedule.calendar import Calendar
from chainsched.listeners import SchedulerListener

EVENTS = [name for name in vars(SchedulerListener) if not name.startswith("_")]


class Registry:
    def __init__(
        self, catalog: Catalog, pulse: Pulse, calendar: Calendar, on_change: Callable[[], None]
    ) -> None:
        self._catalog = catalog
        self._pulse = pulse
        self._calendar = calendar
        self._on_change = on_change

    def register(self, items: Iterable[Any]) -> None:
        self.apply(self._catalog.checked(items))

    def unregister(self, names: Collection[str]) -> None:
        for name in names:
            self._catalog.lookup(name)
        self.apply([], dropping=names)

    def apply(self, named: list[Named], dropping: Collection[str] = ()) -> None:
        catalog, pulse = self._catalog, self._pulse
        with catalog.lock:
            version, plans = catalog.version, catalog.plans
            catalog.register(named, dropping=dropping)
            if catalog.version != version and pulse.is_active:
                self._on_change()
                pulse.look_by(-inf)
                pulse.wake()
        if catalog.plans is not plans and (pulse.is_active or not catalog.is_shared):
            self._calendar.reopen_windows()  # a new version may have another window
            self._calendar.update_waits()

    def add_listener(self, listener: SchedulerListener) -> None:
        own = [event for event in EVENTS if hasattr(listener, event)]
        if isinstance(listener, type) or not own:
            raise TypeError(f"a listener is an instance of a SchedulerListener, not {listener!r}")
        for event in own:
            if iscoroutinefunction(getattr(listener, event)):
                raise TypeError(
                    f"{type(listener).__name__}.{event} is async, and listeners are called on "
                    "threads; make it a plain method that calls scheduler.launch or "
                    "loop.call_soon_threadsafe"
                )
        with self._catalog.lock:
            if all(known is not listener for known in self._catalog.listeners):
                self._catalog.listeners += (listener,)

    def remove_listener(self, listener: SchedulerListener) -> None:
        with self._catalog.lock:
            self._catalog.listeners = tuple(
                it for it in self._catalog.listeners if it is not listener
            )
