"""Telling a file order's own file from a newer one that has taken its name."""

import os

from chainsched.chains.sink import FILE_PARAM
from chainsched.collectors.directory import file_identity, has_grown
from chainsched.engine.runtime.execution import Execution
from chainsched.model.records import OrderWork
from chainsched.tasks.errors import RunError, Skip
from chainsched.tasks.log import RunLogger

SAMPLE = 256
"""Bytes by which a file that was added to is told from one that was written afresh."""


class FileWatch:
    """Looks at the file before and after a step. What the step writes into it is no new file."""

    def __init__(self, run: Execution, is_sink: bool) -> None:
        assert run.file is not None and isinstance(run.work, OrderWork)
        self._run = run
        self._source, self._path, known, takes_any = run.file
        self._before, self._beginning = self._look(), b"" if is_sink else self._read(SAMPLE)
        # An error branch deals with the file as it is.
        self._may_grow = run.work.steps_write or run.work.detour is not None
        # Branches run side by side, so another may be writing into the file just now.
        shared = run.root is not None and not is_sink and _same_file(self._before, known)
        self._is_own = takes_any or shared or self._before == known
        grew_unseen = not (takes_any or run.work.detour or (shared and self._may_grow))
        if grew_unseen and has_grown(known, self._before):
            run.hopeless = True
            raise RunError(f"{self._path} has grown since the order read it, and gets a new order")
        moved_away = (run.host.catalog.store.load(run.params) or {}).get(FILE_PARAM) != self._path
        if is_sink and self._before and not self._is_own and not moved_away:
            raise Skip("a newer file has taken the name, and gets an order of its own")

    def close(self) -> RunError | None:
        """Return an error if the step may have read only a part of the file."""
        if not self._is_own:
            return None
        after = self._look()
        identity = after if after is None or _same_file(after, self._before) else self._before
        self._run.file_left = [self._source, self._path, identity, False]
        if self._may_grow or not has_grown(self._before, after):
            return None
        if self._read(len(self._beginning)) != self._beginning:
            RunLogger(self._run.run_log).warning(
                "%s was written afresh during the step", self._path
            )
            return None
        self._run.hopeless = True
        return RunError(
            f"{self._path} grew during the step, which may have read only a part; retry the order "
            "once the file is whole, or pass steps_write=True to its source if the step added to it"
        )

    def _read(self, size: int) -> bytes:
        try:
            with open(self._path, "rb") as file:
                return file.read(size)
        except OSError:
            return b""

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
