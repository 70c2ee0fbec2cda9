"""A running program and all that it starts: watched, paused and ended as one."""

import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

from chainsched.tasks.executor import TaskExecutor
from chainsched.tasks.naming import command_label
from chainsched.tasks.process_stop import Countdown, raise_if_stopped
from chainsched.tasks.process_streams import Streams
from chainsched.tasks.process_tree import Tree

TICK = 0.05
"""Seconds between looks at what sends no event: a log file, or an exit that leaves pipes open."""


class ProcessGroup:
    """Starts a program, given Popen's arguments, out of reach of the terminal's Ctrl-C."""

    def __init__(self, **options: Any) -> None:
        try:
            self._leader = subprocess.Popen(**options, **Tree.OPTIONS)
        except OSError as error:
            if sys.platform == "win32":  # which does not say what it has not found
                command = options["args"]
                error.filename = command_label(command if isinstance(command, str) else command[0])
            raise
        try:
            self._tree = Tree(self._leader.pid)
        except BaseException:
            with self._leader:
                self._leader.kill()
            raise

    def supervise(self, run: TaskExecutor, streams: Streams) -> int:
        """Carry output and obey the run's controls until the program ends; return its code."""
        countdown = Countdown()
        try:
            self._tree.guard()
            streams.hand_over()
            self._watch(run, streams, countdown)
        except BaseException:
            self._kill()
            raise
        finally:
            self._tree.release()
            streams.finish()
        code = self._leader.wait()
        raise_if_stopped(run, code, was_asked=countdown.is_asked)
        return code

    def _watch(self, run: TaskExecutor, streams: Streams, countdown: Countdown) -> None:
        leader, is_held = self._leader, False
        while leader.poll() is None or (countdown.is_asked and self._tree.has_survivors()):
            stop = run._stop
            if stop and countdown.follow(stop):
                self._tree.signal("SIGTERM")
                self._tree.signal("SIGCONT")  # whoever has stopped it
            if countdown.is_over:
                self._kill()
                return
            if is_held != (run._paused and not stop):
                is_held = not is_held
                self._tree.signal("SIGSTOP" if is_held else "SIGCONT")
                run._stand_still(is_held and Tree.CAN_HOLD)
            self._wait(streams)
        if is_held:
            self._tree.signal("SIGCONT")

    def _kill(self) -> None:
        self._tree.signal("SIGKILL")
        self._leader.wait()

    def _wait(self, streams: Streams) -> None:
        if streams.has_pipes:
            return streams.copy(TICK)
        if self._leader.returncode is not None:
            time.sleep(TICK)
        with suppress(subprocess.TimeoutExpired):
            self._leader.wait(TICK)
        return streams.copy(0)
