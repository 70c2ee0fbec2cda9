"""Removing old files."""

import stat
from collections.abc import Iterator
from pathlib import Path

from chainsched import Task, TaskContext
from chainsched.standard.options import (
    Duration,
    Regex,
    StrPath,
    checked_flag,
    checked_path,
    checked_regex,
)
from chainsched.standard.pinned import Pinned, pinned
from chainsched.support import printable, seconds


class CleanUp(Task):
    """Removes the regular files whose names `regex` is found in, once they are old enough.

    It follows no symbolic link and removes no directory. A `dry_run` only logs what would go.
    """

    def __init__(
        self,
        directory: StrPath,
        regex: Regex,
        *,
        older_than: Duration,
        recursive: bool = False,
        dry_run: bool = False,
    ) -> None:
        self.directory = Path(checked_path(directory, "directory")).absolute()
        self.regex = checked_regex(regex)
        self.older_than = seconds(older_than, "older_than")
        self.recursive = checked_flag(recursive, "recursive")
        self.dry_run = checked_flag(dry_run, "dry_run")

    def task_label(self) -> str:
        where = f"{'under' if self.recursive else 'in'} {self.directory}"
        label = f"clean up {self.regex.pattern} {where} after {self.older_than:.15g} s"
        return f"{label} (dry run)" if self.dry_run else label

    def execute(self, context: TaskContext) -> int | None:
        """Return how many files went. A step returns nothing, and so leaves its payload alone."""
        with pinned(self.directory) as directory:
            outcomes = list(self._sweep(directory, context))
        count = sum(outcomes)
        context.log.info("files %s: %d", "to remove" if self.dry_run else "removed", count)
        if failures := len(outcomes) - count:
            raise OSError(f"could not clean up {failures} in {self.directory}; the log names them")
        return None if context.order else count

    def _sweep(self, directory: Pinned, context: TaskContext) -> Iterator[bool]:
        """Yield True for each file that went, and False for each failure."""
        limit = context.now.timestamp() - self.older_than
        device = directory.status(".").st_dev
        for name in directory.names():
            context.checkpoint()
            is_wanted = self.regex.search(name)
            if not (is_wanted or self.recursive):
                continue
            shown = printable(str(directory.path / name))
            try:
                status = directory.status(name)
                if is_wanted and stat.S_ISREG(status.st_mode) and status.st_mtime < limit:
                    if not self.dry_run:
                        directory.remove(name)
                    context.log.info("%s %s", "would remove" if self.dry_run else "removed", shown)
                    yield True
                elif self.recursive and stat.S_ISDIR(status.st_mode) and status.st_dev == device:
                    with directory.enter(name) as inner:
                        yield from self._sweep(inner, context)
            except (FileNotFoundError, NotADirectoryError):
                continue  # it has gone, or something else has taken its place
            except OSError as error:
                context.log.error("%s: %s", shown, error.strerror)
                yield False

    def __repr__(self) -> str:
        return f"<{self.task_label()}>"
