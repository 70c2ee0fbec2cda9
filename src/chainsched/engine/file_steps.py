"""Telling a file order's own file from a newer one that has taken its name."""

import os

from chainsched.chains.sink import FILE_PARAM
from chainsched.collectors.directory import file_identity
from chainsched.engine.execution import Execution
from chainsched.tasks.errors import Skip


class FileWatch:
    """Looks at the file before and after a step. What the step writes into it is no new file."""

    def __init__(self, run: Execution, is_sink: bool) -> None:
        assert run.file is not None
        self._run = run
        self._source, self._path, known = run.file
        self._before = self._look()
        # Until the first step, the order is for whichever file has the name.
        self._is_own = self._before == known or run.claim == 1
        moved_away = (run.engine.store.load(run.params) or {}).get(FILE_PARAM) != self._path
        if is_sink and self._before and not self._is_own and not moved_away:
            raise Skip("a newer file has taken the name, and gets an order of its own")

    def close(self) -> None:
        if self._is_own:
            after = self._look()
            rewritten = after and self._before and after.split("-")[0] == self._before.split("-")[0]
            identity = after if after is None or rewritten else self._before
            self._run.file = [self._source, self._path, identity]

    def _look(self) -> str | None:
        try:
            return file_identity(os.lstat(self._path))
        except FileNotFoundError:
            return None
        except OSError:  # the mount is away; that says nothing about the file
            return self._run.file[2] if self._run.file else None
