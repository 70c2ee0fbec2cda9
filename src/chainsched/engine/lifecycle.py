"""Starting and stopping, and the launcher thread that sleeps until something is due."""

import atexit
import threading
import time
from contextlib import suppress
from math import inf
from typing import TYPE_CHECKING

from chainsched.clock import running_loop
from chainsched.engine import entries
from chainsched.engine.chores import current_chores
from chainsched.engine.execution import Execution
from chainsched.engine.turn import Turn
from chainsched.tasks.executor import Stop
from chainsched.tasks.log import current_run

if TYPE_CHECKING:
    from chainsched.engine.core import Engine

MAX_WAIT = 2.0
"""The monotonic clock stands still during a suspend, so a longer wait would overshoot."""
RUN_UP = 0.0003
"""A long sleep ends late and leaves the caches cold, so it is cut short by this much."""
RETRY_WAIT = 0.25
STOPPED = "the scheduler was stopped"
GRACE = 10.0
EXIT_WAIT = GRACE + 2


class Lifecycle:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self.is_started = False
        self.ended = threading.Event()
        """Set while there is no launcher."""
        self.ended.set()
        self._launcher: threading.Thread | None = None
        self._give_up_at = inf
        self._stops = 0
        # Orders starts and the launcher's last acts. Taken before the engine's lock, never after.
        self._guard = threading.RLock()

    def start(self, *, daemon: bool) -> None:
        engine = self._engine
        with self._guard:
            if self.is_started:
                return
            stops = self._stops
            engine.loops.host = None if engine.clock.is_virtual else running_loop()
            if not daemon:  # some Pythons can start no thread once the main one has ended
                engine.loops.start()
            self.activate(serving=True)
            self.is_started = True
            if self._launcher is None and not engine.clock.is_virtual:
                if engine.is_shared:
                    engine.membership.watch()
                self.ended.clear()
                self._launcher = threading.Thread(
                    target=self._launch, name="chainsched-launcher", daemon=daemon
                )
                self._launcher.start()
                atexit.register(self._at_exit)
            if self._stops != stops:  # from another thread or a signal handler, in the meantime
                self.ask_to_stop(GRACE)
            engine.wake()
        self._first_look()

    def activate(self, *, serving: bool) -> None:
        engine = self._engine
        with engine.lock:
            engine.open_lanes()
            if not engine.is_active:
                self._declare()
            if serving:
                engine.is_serving = True
                for lane in engine.lanes.values():
                    lane.start()
                if start := getattr(engine.events.chores.service, "start", None):
                    start()

    def activate_for_lending(self, *, quietly: bool = False) -> None:
        """Let a scheduler that was never started work on lent threads, where that is safe."""
        engine = self._engine
        if engine.is_active or self._stops:
            return
        if not engine.is_shared:
            self.activate(serving=False)
            self._first_look()
        elif not quietly:
            raise RuntimeError(
                "start() the scheduler first: with a durable store its launcher keeps the lease"
            )

    def _declare(self) -> None:
        engine = self._engine
        engine.is_active, engine.look_at = True, -inf
        try:
            with Turn(engine) as turn:
                if engine.is_shared and self._launcher is None:
                    engine.member = None
                    engine.membership.join(turn)
                entries.declare_all(turn)
        except BaseException:
            engine.is_active = False
            raise
        engine.sources.open()

    def _first_look(self) -> None:
        """Wait for collectors and users' triggers, so that a start leaves all entries planned."""
        chores = self._engine.events.chores
        for key in list(chores.boxes):
            chores.flush(key, GRACE)

    def ask_to_stop(self, grace: float, *, interrupts: bool = True) -> None:
        engine = self._engine
        # Before the lock, which a step may hold for long if the store is slow.
        self._stops += 1
        engine.is_active = engine.is_serving = self.is_started = False
        self._give_up_at = time.monotonic() + grace
        stop = Stop(STOPPED, grace=grace, patient=True, again=True, interrupts=interrupts)
        with engine.lock:
            engine.sources.close()
            for run in engine.runs.running:
                run._interrupt(stop)
            unstarted = [run for lane in engine.lanes.values() for run in list(lane.unstarted)]
        for run in unstarted:
            if run.lane.service.cancel(run):
                engine.runs.take_back(run)
        engine.waits.wake_all()
        engine.wake()

    def stop(self, wait: bool, grace: float, timeout: float | None) -> bool:
        """Return whether everything has ended."""
        engine, deadline = self._engine, time.monotonic() + (inf if timeout is None else timeout)
        on_loop = engine.loops.is_current()
        # The lock is held here only if a signal handler has interrupted one of our calls.
        from_within = self._is_within() or engine.lock._is_owned()  # type: ignore[attr-defined]
        self.ask_to_stop(grace)
        if wait and not from_within and not engine.clock.is_virtual:
            while not self.ended.is_set() and not self.is_started:
                if (on_loop and self._all_need_the_loop()) or time.monotonic() > deadline:
                    return False
                self.ended.wait(0.01)
            self._flush_chores(deadline)
        return self.ended.is_set() and not engine.runs.running

    def _is_within(self) -> bool:
        run, engine = current_run.get(), self._engine
        in_task = isinstance(run, Execution) and run.engine is engine and run.is_alive
        in_chore = current_chores.get() is engine.events.chores
        return in_task or in_chore or threading.current_thread() is self._launcher

    def _all_need_the_loop(self) -> bool:
        """On the loop's own thread: have its coroutines cancelled, which we cannot wait for."""
        with self._engine.lock:
            running = self._engine.runs.running
            stuck = [run for run in running if run.lane.is_loop or run.needs_loop]
            for run in stuck:
                run._interrupt(Stop(STOPPED, again=True, interrupts=True))
            return bool(stuck) and len(stuck) == len(running)

    def _flush_chores(self, deadline: float) -> None:
        chores = self._engine.events.chores
        for key in list(chores.boxes):
            left = deadline - time.monotonic()
            chores.flush(key, None if left == inf else max(left, 0))

    def _at_exit(self) -> None:
        self.stop(True, GRACE, EXIT_WAIT)

    def forget(self) -> None:
        """In a forked child: this engine belongs to the parent."""
        atexit.unregister(self._at_exit)

    def _launch(self) -> None:
        engine = self._engine
        while True:
            with engine.stepping:
                engine.try_step()
            with suppress(RuntimeError):
                engine.loops.keep_draining()
            if not self.is_started and self._is_drained() and self._wind_down():
                return
            with engine.lock:
                wait = RETRY_WAIT if engine.is_failing else min(engine.idle_time(), MAX_WAIT)
                engine.alarm = -inf if engine.is_failing else engine.clock.now() + wait
            if engine.is_failing:
                time.sleep(wait)
            elif not engine.wanted and wait > 0:
                engine.bell.acquire(timeout=wait - RUN_UP if 4 * RUN_UP < wait < MAX_WAIT else wait)

    def _is_drained(self) -> bool:
        engine, runs = self._engine, self._engine.runs
        if len(runs.finished) == len(runs.running) and engine.is_failing:
            return time.monotonic() > self._give_up_at  # the others take over when the lease ends
        return not runs.running

    def _wind_down(self) -> bool:
        engine = self._engine
        with self._guard:
            if self.is_started:
                return False
            chores = engine.events.chores.service
            services = [lane.service for lane in engine.lanes.values()]
            for close in (
                engine.membership.leave,
                engine.loops.shutdown,
                *(service.shutdown for service in (*services, chores) if service),
            ):
                try:
                    close()
                except Exception as error:
                    engine.events.report(error, "stopping the scheduler was not clean")
            atexit.unregister(self._at_exit)
            self._launcher = None
            self.ended.set()
        engine.waits.wake_all()
        return True
