"""Starting and stopping, and the launcher thread that sleeps until something is due."""

import atexit
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf
from traceback import walk_stack
from typing import TYPE_CHECKING

from chainsched.clock import as_timeout, running_loop
from chainsched.engine.pulse import Pulse
from chainsched.engine.runtime.callbacks import current_callbacks
from chainsched.engine.runtime.execution import Execution
from chainsched.engine.runtime.lanes import Lanes
from chainsched.engine.runtime.runs import Runs
from chainsched.engine.runtime.timers import Timers
from chainsched.engine.runtime.watchers import Watchers
from chainsched.engine.step import Step
from chainsched.stores.base import StoreError
from chainsched.tasks.executor import Stop
from chainsched.tasks.log import current_run

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from chainsched.engine.cluster.membership import Membership

MAX_WAIT = 2.0
"""The monotonic clock stands still during a suspend, so a longer wait would overshoot."""
RUN_UP = 0.0003
"""A long sleep ends late and leaves the caches cold, so it is cut short by this much."""
GATHERING, MOST_GATHERING = 0.015, 0.005
"""The share of its run's time that an ending waits for others, and the most seconds."""
RETRY_WAIT = 0.25
STOPPED = "the scheduler was stopped"
GRACE = 10.0
EXIT_WAIT = GRACE + 2


class Launcher:
    def __init__(
        self,
        step: Step,
        runs: Runs,
        pulse: Pulse,
        lanes: Lanes,
        timers: Timers,
        watchers: Watchers,
        membership: "Membership | None",
        *,
        on_start: Callable[[], None],
        on_stop: Callable[[], None],
    ) -> None:
        self._step, self._runs, self._pulse, self._lanes = step, runs, pulse, lanes
        self._timers, self._watchers, self._membership = timers, watchers, membership
        self._on_start, self._on_stop = on_start, on_stop
        self._lock = runs.host.catalog.lock
        self._events = runs.host.events
        self._clock = pulse.clock
        self.ended = threading.Event()
        """Set while there is no launcher."""
        self.ended.set()
        self._thread: threading.Thread | None = None
        self._give_up_at = inf
        self._stops = 0
        # Orders starts and the launcher's last acts. Taken before the lock, never after.
        self._guard = threading.RLock()

    def start(self, *, daemon: bool, loop: "AbstractEventLoop | None" = None) -> None:
        pulse, loops = self._pulse, self._lanes.loops
        with self._guard:
            if pulse.is_started:
                return
            stops = self._stops
            loops.host = None if self._clock.is_virtual else loop or running_loop()
            if not daemon:  # some Pythons can start no thread once the main one has ended
                loops.start()
            self._activate()
            with self._lock:
                self._lanes.start()
                pulse.is_serving = pulse.is_started = True
            if start := getattr(self._events.callbacks.service, "start", None):
                start()
            if self._thread is None and not self._clock.is_virtual:
                if self._membership is not None:
                    self._timers.start()
                self.ended.clear()
                self._thread = threading.Thread(
                    target=self._launch, name="chainsched-launcher", daemon=daemon
                )
                self._thread.start()
                atexit.register(self._at_exit)
            if self._stops != stops:  # from another thread or a signal handler, in the meantime
                self.ask_to_stop(GRACE)
            pulse.wake()
        self._flush_callbacks(GRACE)

    def activate_for_lending(self, *, quietly: bool = False) -> None:
        """Let a scheduler that was never started work on lent threads, where that is safe."""
        if self._pulse.is_active or self._stops:
            return
        if self._membership is None:
            with self._lock:
                self._activate()
            self._flush_callbacks(GRACE)
        elif not quietly:
            raise RuntimeError(
                "start() the scheduler first: with a durable store its launcher keeps the lease"
            )

    def _activate(self) -> None:
        pulse, joining = self._pulse, self._membership if self._thread is None else None
        if pulse.is_active:
            return
        try:
            if joining is not None:
                joining.join()
            with self._lock:
                pulse.is_active, pulse.look_at = True, -inf
            self._on_start()
        except BaseException:
            pulse.is_active = False
            if joining is not None:
                with suppress(StoreError):
                    joining.leave()
            raise

    def _flush_callbacks(self, timeout: float) -> None:
        """At a start that is the first look at collectors and users' triggers."""
        callbacks, deadline = self._events.callbacks, time.monotonic() + timeout
        for key in list(callbacks.boxes):
            callbacks.flush(key, as_timeout(max(deadline - time.monotonic(), 0)))

    def ask_to_stop(self, grace: float, *, interrupts: bool = True) -> None:
        pulse, runs = self._pulse, self._runs
        stop = Stop(STOPPED, grace=grace, patient=True, again=True, interrupts=interrupts)
        with self._lock:
            self._stops += 1
            pulse.is_active = pulse.is_serving = pulse.is_started = False
            self._give_up_at = time.monotonic() + grace
            self._on_stop()
            for run in runs.running:
                run._interrupt(stop)
            unstarted = [run for run in runs.running if run in run.lane.unstarted]
        for run in unstarted:
            if run.lane.service.cancel(run):
                runs.take_back(run)
        self._watchers.wake_all()
        pulse.wake()

    def stop(self, wait: bool, grace: float, timeout: float | None) -> bool:
        """Return whether everything has ended."""
        deadline = time.monotonic() + (inf if timeout is None else timeout)
        on_loop, from_within = self._lanes.loops.is_current(), self._is_within()
        self.ask_to_stop(grace)
        if wait and not from_within and not self._clock.is_virtual:
            while not self.ended.is_set() and not self._pulse.is_started:
                if (on_loop and self._all_need_the_loop()) or time.monotonic() > deadline:
                    return False
                self.ended.wait(0.01)
            self._flush_callbacks(deadline - time.monotonic())
        return self.ended.is_set() and not self._runs.running

    def _is_within(self) -> bool:
        run = current_run.get()
        if isinstance(run, Execution) and run.host is self._runs.host and run.is_alive:
            return True
        if (
            current_callbacks.get() is self._events.callbacks
            or threading.current_thread() is self._thread
        ):
            return True
        # A signal handler may have interrupted a call that holds what the launcher needs.
        modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
        return self._lock._is_owned() or any(it.startswith("chainsched.stores.") for it in modules)  # type: ignore[attr-defined]

    def _all_need_the_loop(self) -> bool:
        """On the loop's own thread: have its coroutines cancelled, which we cannot wait for."""
        with self._lock:
            running = self._runs.running
            stuck = [run for run in running if run.lane.is_loop or run.needs_loop]
            for run in stuck:
                run._interrupt(Stop(STOPPED, again=True, interrupts=True))
            return bool(stuck) and len(stuck) == len(running)

    def _at_exit(self) -> None:
        self.stop(True, GRACE, EXIT_WAIT)

    def forget(self) -> None:
        """In a forked child: this launcher belongs to the parent."""
        atexit.unregister(self._at_exit)

    def _launch(self) -> None:
        step, pulse = self._step, self._pulse
        while True:
            if self._membership is not None:
                self._gather()
            with step.stepping:
                step.try_to_take()
            with suppress(RuntimeError):
                self._lanes.loops.keep_draining()
            if not pulse.is_started and self._is_drained() and self._wind_down():
                return
            if step.is_failing:
                pulse.alarm = -inf
                time.sleep(RETRY_WAIT)
            elif not pulse.wanted:
                with self._lock:
                    wait = min(step.idle_time(), MAX_WAIT)
                    pulse.alarm = self._clock.now() + wait
                if not pulse.wanted and wait > 0:
                    pulse.bell.acquire(
                        timeout=wait - RUN_UP if 4 * RUN_UP < wait < MAX_WAIT else wait
                    )

    def _gather(self) -> None:
        """A commit costs as much as ten endings, so one waits a moment for others."""
        finished, runs = self._runs.finished[:], len(self._runs.running)
        if 0 < len(finished) < runs and (began := (first := finished[0]).began) is not None:
            wait = min((first.ended - began) * GATHERING, MOST_GATHERING)
            if 0 < (left := first.ended + wait - self._clock.now()) <= wait:
                time.sleep(left)

    def _is_drained(self) -> bool:
        with self._lock:
            running, finished = self._runs.running, self._runs.finished
            is_stuck = self._step.is_failing or any(run.is_held for run in running)
            if is_stuck and all(run.is_held or run in finished for run in running):
                return time.monotonic() > self._give_up_at  # the others take over
            return not (running or self._step.has_claims)

    def _wind_down(self) -> bool:
        with self._guard:
            if self._pulse.is_started:
                return False
            services = [lane.service for lane in self._lanes.open.values()]
            for close in (
                *([self._membership.leave] if self._membership else ()),
                self._timers.stop,
                self._runs.host.aside.close,
                self._lanes.loops.shutdown,
                *(it.shutdown for it in (*services, self._events.callbacks.service) if it),
            ):
                try:
                    close()
                except Exception as error:
                    self._events.report(error, "stopping the scheduler was not clean")
            atexit.unregister(self._at_exit)
            self._thread = None
            self.ended.set()
        self._watchers.wake_all()
        return True
