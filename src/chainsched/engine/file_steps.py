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
        self._source, self._path, known, takes_any = run.file
        self._before = self._look()
        # Branches run side by side, so another may be writing into the file just now.
        shared = run.root is not None and not is_sink and _same_file(self._before, known)
        self._is_own = takes_any or shared or self._before == known
        moved_away = (run.engine.store.load(run.params) or {}).get(FILE_PARAM) != self._path
        if is_sink and self._before and not self._is_own and not moved_away:
            raise Skip("a newer file has taken the name, and gets an order of its own")

    def close(self) -> None:
        if self._is_own:
            after = self._look()
            identity = after if after is None or _same_file(after, self._before) else self._before
            self._run.file_left = [self._source, self._path, identity, False]

    def _look(self) -> str | None:
        try:
            return file_identity(os.lstat(self._path))
        except FileNotFoundError:
            return None
        except OSError:  # the mount is away; that says nothing about the file
            return self._run.file[2] if self._run.file else None


def _same_file(one: str | None, other: str | None) -> bool:
    """Whether two identities have the same inode."""
    return bool(one and other and one.partition("-")[0] == other.partition("-")[0])
