"""What `chainsched run` does on each signal."""

import signal
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue

from chainsched import Scheduler, StoreError
from chainsched.cli.terminal import logger
from chainsched.support import counted

STOPS = ("SIGINT", "SIGTERM", "SIGQUIT")
RELOADS = ("SIGHUP", "SIGUSR2")
IDLE = ("SIGUSR1", "SIGALRM")
"""These mean nothing here, but would end the process if they were not caught."""

ECHO = 0.1
"""Seconds in which one signal may come twice: sent to our group, and passed on by our parent."""
KILL_WAIT = 2.0
"""Seconds after the grace, for programs to be killed and their ends recorded."""
READ_WAIT = 1.0
RELEASE_WAIT = 0.25


def numbers(*names: str) -> list[signal.Signals]:
    """Return those of the signals that this system has."""
    return [signal.Signals[name] for name in names if hasattr(signal, name)]


class Signals:
    def __init__(self) -> None:
        # Putting is the only thing that is safe in a handler, whatever it has interrupted.
        self._events: SimpleQueue[str | bool] = SimpleQueue()
        """The names of signals, and at last what `Scheduler.stop` has returned."""

    def catch(self, *names: str) -> None:
        for number in numbers(*names):
            signal.signal(number, lambda it, _: self._events.put(signal.Signals(it).name))

    def await_release(self, scheduler: Scheduler) -> bool:
        """Return False if a signal asks for a stop before the hold has ended."""
        while _is_held(scheduler):
            with suppress(Empty):
                if (name := self._events.get(timeout=RELEASE_WAIT)) in STOPS:
                    return False
                logger.warning("%s has no effect before the release", name)
        return True

    def serve(self, scheduler: Scheduler, target: str, *, is_module: bool) -> str | None:
        """Return the signal that asks for a stop, or None if a task has stopped the scheduler."""
        is_reading = False
        while scheduler.is_started:
            try:
                name = str(self._events.get(timeout=READ_WAIT))
            except Empty:
                if is_reading:
                    _report_reading(scheduler)
                is_reading = False
                continue
            if name in STOPS:
                return name
            if name not in RELOADS:
                logger.warning("%s has no effect; HUP reads the target again, and TERM stops", name)
            elif is_module:
                logger.warning(
                    "%s: the code of %s is read again only by a restart; it goes on as it is",
                    *(name, target),
                )
            else:
                logger.info("reading %s again on %s", target, name)
            if name in RELOADS and scheduler.collectors:
                is_reading = True
                # An edit counts once two looks in a row have seen it.
                for collector in scheduler.collectors * 2:
                    collector.signal_change()
        return None

    def stop(self, scheduler: Scheduler, grace: float, cause: str | None) -> bool:
        """Stop the scheduler, and return whether all has ended. Another signal ends the grace."""
        self._begin_stop(scheduler, grace)
        if cause:
            time.sleep(ECHO)
            with suppress(Empty):
                while not isinstance(event := self._events.get_nowait(), bool):
                    pass
                self._events.put(event)
            logger.info("stopping on %s; runs have %g s to end", cause, grace)
        while not isinstance(event := self._next_event(), bool):
            if event in STOPS:
                logger.warning("%s again: the grace is over", event)
                self._begin_stop(scheduler, 0)
            else:
                logger.warning("%s has no effect during a stop", event)
        return event

    def _next_event(self) -> str | bool:
        while True:
            with suppress(Empty):  # Windows delivers Ctrl-C only between waits
                return self._events.get(timeout=RELEASE_WAIT)

    def _begin_stop(self, scheduler: Scheduler, grace: float) -> None:
        def stop() -> None:
            has_ended = False
            try:
                has_ended = scheduler.stop(grace=grace, timeout=grace + KILL_WAIT)
            finally:
                self._events.put(has_ended)

        threading.Thread(target=stop, name="chainsched-stop", daemon=True).start()


def _is_held(scheduler: Scheduler) -> bool:
    if scheduler.health().is_paused:
        return True
    try:
        scheduler.stopped_jobs()  # which raises, where `health` takes an outage for no pause
    except StoreError:
        return True
    return scheduler.health().is_paused


def _report_reading(scheduler: Scheduler) -> None:
    """The scheduler tells of a problem only once, which may have been long before the signal."""
    problems = scheduler.health().problems
    for problem in problems:
        logger.warning("after reading again, there is a problem: %s", problem)
    if not problems:
        with suppress(StoreError):
            entries = counted(scheduler.count_entries(), "entry", "entries")
            logger.info("read again, with %s", entries)
