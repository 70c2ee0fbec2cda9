"""The collector that follows a crontab file."""

import os
from pathlib import Path

from chainsched._values import one_of
from chainsched.collectors.base import TaskCollector, TaskTable
from chainsched.collectors.crontab import DIALECTS, CrontabError, parse_crontab
from chainsched.collectors.watched_file import Version, WatchedFile
from chainsched.types import CrontabDialect

MAX_BYTES = 4_000_000


class FileTaskCollector(TaskCollector):
    """Schedules the lines of a crontab, and takes each edit once the file has settled.

    `dialect` is "unix", "system" (Unix with the user column), "cron4j" or "supercronic". With none,
    `/etc/crontab` and the files in `cron.d` are "system", and elsewhere each line tells its own.
    """

    interval = 1.5

    def __init__(
        self, path: str | os.PathLike[str], *, dialect: CrontabDialect | None = None
    ) -> None:
        self.path = Path(path).absolute()
        if dialect is not None:
            one_of(dialect, "dialect", DIALECTS)
        self.dialect: CrontabDialect | None = dialect
        is_system = self.path.parts[-2:] == ("etc", "crontab") or self.path.parent.name == "cron.d"
        if is_system and dialect in (None, "unix"):
            self.dialect = "system"
        self._file = WatchedFile(self.path, MAX_BYTES)
        self._version: Version | None = None
        self._table = TaskTable()
        self._table_content = b""
        self._problems: tuple[str, ...] = ()

    @property
    def is_quiet(self) -> bool:  # type: ignore[override]
        return self._file.is_quiet

    def load(self) -> TaskTable:
        """Read the file now. Raise OSError, or one CrontabError that lists every bad line."""
        return self._table_of(self._file.read())

    def get_tasks(self) -> TaskTable:
        return self._table_of(self._file.poll())

    def _table_of(self, version: Version) -> TaskTable:
        if version is not self._version:
            self._problems = self._parse(version.content)
            self._version = version
        if self._problems:
            raise CrontabError(*self._problems)
        return self._table

    def _parse(self, content: bytes) -> tuple[str, ...]:
        if content != self._table_content:
            # Bytes that are no UTF-8 reach the program as they stand, as they do under cron.
            text = content.decode("utf-8-sig", "surrogateescape")
            try:
                self._table = parse_crontab(text, str(self.path), self.dialect)
            except CrontabError as error:
                return error.problems
            self._table_content = content
        return ()

    def __repr__(self) -> str:
        return f"FileTaskCollector({str(self.path)!r})"
