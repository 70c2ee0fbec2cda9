"""The step of a `FileSink`."""

from typing import TYPE_CHECKING

from chainsched._values import absolute, is_in_use
from chainsched.chains.nodes import FileSink, Goto
from chainsched.tasks.context import TaskContext
from chainsched.tasks.errors import Setback
from chainsched.tasks.task import Task

if TYPE_CHECKING:
    from pathlib import Path

FILE_PARAM = "scheduler_file_path"
MARKER_PARAM = "scheduler_file_marker"
"""The suffix that makes the path of the file's marker, wherever a sink has moved the two."""
IN_USE_DELAY = 5
"""Seconds between tries at a file that is open elsewhere, as in a virus scanner on Windows."""


class SinkTask(Task):
    def __init__(self, sink: FileSink) -> None:
        self._sink = sink

    def execute(self, context: TaskContext) -> Goto | None:
        try:
            return self._take(context)
        except OSError as error:
            if is_in_use(error):
                # Not a wait in this step, during which a newer file could take the name.
                raise Setback(IN_USE_DELAY) from error
            raise

    def _take(self, context: TaskContext) -> Goto | None:
        from chainsched.chains.files import move_file, remove_file

        if FILE_PARAM not in context.params:
            raise ValueError(f'a file sink needs the order parameter "{FILE_PARAM}"')
        path = absolute(context.params[FILE_PARAM])

        def take_marker(target: "Path") -> None:
            if suffix := context.params.get(MARKER_PARAM):
                marker = path.with_name(path.name + suffix)
                self._take_marker(marker, target.name + suffix, context.key)

        # The marker leaves before its file and arrives after it, so no crash leaves it alone.
        try:
            if self._sink.move_to is None:
                take_marker(path)
                remove_file(path)
            else:
                moved = move_file(path, self._sink.move_to, context.key, meanwhile=take_marker)
                # So that a retry of the order finds the file.
                return Goto(self._sink.state, params={FILE_PARAM: str(moved)})
        except FileNotFoundError:
            # A step, or this one before a crash, has dealt with it; anything else is an error.
            if path.exists() or not path.parent.is_dir():
                raise
            take_marker(path)
        return None

    def _take_marker(self, marker: "Path", name: str, key: str) -> None:
        from chainsched.chains.files import move_file, remove_file

        try:
            if self._sink.move_to is None:
                remove_file(marker)
            else:
                move_file(marker, self._sink.move_to, f"{key} marker", name=name)
        except FileNotFoundError:
            if marker.exists():
                raise
