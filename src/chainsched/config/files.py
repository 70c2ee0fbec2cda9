"""The files that a reading has used, and whether they have changed since."""

import errno
import os
from collections import deque
from pathlib import Path

from chainsched.support import WatchedFile

MAX_BYTES = 4_000_000
MAX_FILES = 50_000

# These bound what an idle look costs, however large the folder.
FILES_PER_LOOK = 1000
FOLDERS_PER_LOOK = 200

Listing = tuple[tuple[str, bool], ...]
"""The names in a folder that matter, each with whether it is a folder."""


class WatchedFolder:
    """Like a `WatchedFile`, for the XML files and the folders that a folder holds."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_quiet = True
        self._stamp: tuple[int, ...] = ()
        self._looks = 0
        self._listing: Listing = ()

    def read(self) -> Listing:
        self._stamp = ()
        listing, self.is_quiet = self.poll(), True
        return listing

    def poll(self) -> Listing:
        self.is_quiet = True
        status = self.path.stat()
        stamp = status.st_ino, status.st_mtime_ns, status.st_ctime_ns
        looks = self._looks + 1 if stamp == self._stamp else 0
        # A coarse clock gives a second change the same stamp, so a fresh one proves nothing.
        if looks <= 3:
            with os.scandir(self.path) as found:
                names = [(it.name, it.is_dir()) for it in found if not it.name.startswith(".")]
            listing = tuple(sorted(it for it in names if it[1] or it[0].lower().endswith(".xml")))
            self.is_quiet, self._listing = listing == self._listing, listing
        self._stamp, self._looks = stamp, looks
        return self._listing


Watch = WatchedFile | WatchedFolder


class Files:
    """Reads for one reading, and then watches all that it has read or failed to read."""

    def __init__(self, before: "Files | None" = None) -> None:
        self._known: dict[Path, WatchedFile] = before._files if before else {}
        self._files: dict[Path, WatchedFile] = {}
        self._used: dict[Watch, object] = {}
        self._file_turns: deque[Watch] = deque()
        self._folder_turns: deque[Watch] = deque()
        self.is_quiet = True
        """False while a change is settling."""

    def __contains__(self, path: Path) -> bool:
        return path in self._files

    def read(self, path: Path) -> bytes:
        if (watch := self._files.get(path)) is None:
            watch = self._known.get(path) or WatchedFile(path, MAX_BYTES)
            self._admit(watch, self._file_turns)
            self._files[path] = watch
        try:
            self._used[watch] = version = watch.read()
        except OSError as error:
            self._used[watch] = error.errno
            raise
        return version.content

    def listing(self, path: Path) -> Listing:
        watch = WatchedFolder(path)
        self._admit(watch, self._folder_turns)
        try:
            self._used[watch] = listing = watch.read()
        except OSError as error:
            self._used[watch] = error.errno
            raise
        return listing

    def have_changed(self) -> bool:
        """Look at the next few. Once one stirs, look at all until all have settled."""
        if self.is_quiet:
            due = _take(self._folder_turns, FOLDERS_PER_LOOK)
            due += _take(self._file_turns, FILES_PER_LOOK)
            if not any(self._differs(watch) or not watch.is_quiet for watch in due):
                return False
        was_settling = not self.is_quiet
        changed = [watch for watch in self._used if self._differs(watch)]
        self.is_quiet = was_settling and all(watch.is_quiet for watch in self._used)
        return self.is_quiet and bool(changed)

    def _admit(self, watch: Watch, turns: deque[Watch]) -> None:
        if len(self._used) >= MAX_FILES:
            raise OSError(errno.EMFILE, f"More than the limit of {MAX_FILES:,} files and folders")
        turns.append(watch)

    def _differs(self, watch: Watch) -> bool:
        try:
            found: object = watch.poll()
        except OSError as error:
            found = error.errno
        return found is not self._used[watch] and found != self._used[watch]


def _take(turns: deque[Watch], most: int) -> list[Watch]:
    due = [turns.popleft() for _ in range(min(most, len(turns)))]
    turns.extend(due)
    return due
