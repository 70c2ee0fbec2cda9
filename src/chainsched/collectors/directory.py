"""Watches a directory by polling, because network mounts send no events."""

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from attrs import field, frozen

from chainsched._values import Duration, absolute, checked_regex, printable, seconds
from chainsched.collectors.writers import being_written

if TYPE_CHECKING:
    from pathlib import Path

_TEMPORARY = re.compile(
    r"[.~].*|#.*#|.*~|thumbs\.db|desktop\.ini"
    r"|.*\.(?:tmp|temp|part|partial|filepart|crdownload|download|upload|uploading|swp)",
    re.IGNORECASE | re.DOTALL,
)


def is_temporary(name: str) -> bool:
    """Whether it is that of a hidden file, or of one that a program is still writing."""
    return _TEMPORARY.fullmatch(name) is not None


def _directory(directory: str | os.PathLike[str]) -> "Path":
    if not isinstance(directory, str | os.PathLike):
        raise TypeError(f"directory must be a str or a path, not {directory!r}")
    if directory == "" or "\0" in os.fspath(directory):
        raise ValueError(f"directory is {directory!r}, which is no path")
    return absolute(directory)


def _interval(interval: Duration) -> float:
    return seconds(interval, "interval", positive=True)


def _on_removal(value: bool) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"on_removal must be True or False, not {value!r}")
    return value


def _settle(settle: Duration) -> float:
    return seconds(settle, "settle")


@frozen
class DirectoryChanged:
    """Fires when files come or go; with `regex`, only for those whose names it is found in.

    The task finds their paths in `context.params["changed_files"]`.
    """

    directory: "Path" = field(converter=_directory)
    regex: re.Pattern[str] | None = field(default=None, converter=checked_regex)
    interval: float = field(default=2, converter=_interval, kw_only=True)
    settle: float = field(default=2, converter=_settle, kw_only=True)
    """How long a file must be left alone before it counts as added."""
    on_removal: bool = field(kw_only=True, converter=_on_removal)
    """Whether a file that goes counts too. By default it does only if there is no `regex`."""

    @on_removal.default
    def _by_default(self) -> bool:
        return self.regex is None

    def describe(self) -> str:
        file = "a file" if self.regex is None else f'a file matching "{self.regex.pattern}"'
        change = "added to or removed from" if self.on_removal else "added to"
        return printable(f"when {file} is {change} {self.directory}")


class DirectoryWatcher:
    """Lists the regular files whose names `regex` is found in, and tells which have settled.

    A file whose name is that of such a file and then `marker` is listed too.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str],
        regex: str | re.Pattern[str] | None = None,
        *,
        settle: Duration = 2,
        ignore_temporary: bool = True,
        marker: str | None = None,
    ) -> None:
        self.directory = _directory(directory)
        self.regex = checked_regex(regex)
        self.settle = seconds(settle, "settle")
        self.ignore_temporary = ignore_temporary
        self.marker = marker
        self.is_quiet = True
        """False while any file is settling."""
        self._since: dict[tuple[str, str], float] = {}
        self._settled: set[tuple[str, str]] = set()

    def scan(self, now: float) -> dict[str, str | None]:
        """Map each name to its file's identity, or to None while it is changing, or open to be.

        `now` is a monotonic time. Raises OSError if the directory cannot be read.
        """
        self.is_quiet = True
        with os.scandir(self.directory) as listing:
            entries = [entry for entry in listing if self._wants(entry)]
        since = {}
        for entry in entries:
            with suppress(FileNotFoundError):
                # On Windows the entry's own `stat` has no inode, and its size may be out of date.
                version = entry.name, file_identity(os.lstat(entry))
                since[version] = self._since.get(version, now)
        self._since = since
        self._settled &= since.keys()
        still = {it for it, start in since.items() if now - start >= self.settle} - self._settled
        if still:  # an upload may stall for longer than `settle`
            held = being_written(self.directory, {name for name, _ in still})
            self._settled |= {version for version in still if version[0] not in held}
        files = {name: it if (name, it) in self._settled else None for name, it in since}
        self.is_quiet = None not in files.values()
        return files

    def _wants(self, entry: os.DirEntry[str]) -> bool:
        name = entry.name.removesuffix(self.marker or "")
        if self.regex and not self.regex.search(name):
            return False
        if self.ignore_temporary and is_temporary(name):
            return False
        # A link could hand a job any file that the scheduler can read.
        return entry.is_file(follow_symlinks=False)


def has_grown(before: str | None, after: str | None) -> bool:
    """Whether two identities are those of one file, which has become larger."""
    if not (before and after):
        return False
    (inode, size, _), (same, new_size, _) = before.split("-", 2), after.split("-", 2)
    return inode == same and int(new_size, 16) > int(size, 16)


def file_identity(status: os.stat_result) -> str:
    # Not the device, which differs between hosts, nor ctime, which chmod alters.
    return f"{status.st_ino:x}-{status.st_size:x}-{status.st_mtime_ns:x}"
