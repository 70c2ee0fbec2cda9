"""Finding the files that a process has open for writing."""

import os
import stat
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress

from chainsched._values import is_in_use


def being_written(directory: str | os.PathLike[str], names: Collection[str]) -> set[str]:
    """Return those of the names. Windows tells of any process, and Linux of those we may see."""
    found = set()
    if sys.platform == "win32":
        from chainsched._win32 import open_to_read

        for name in names:
            try:
                os.close(open_to_read(os.path.join(directory, name), beside_writers=False))
            except OSError as error:
                if is_in_use(error):
                    found.add(name)
        return found
    for descriptor in _descriptors():
        with suppress(OSError):
            # By name first: to stat every open file could hang on a mount that is away.
            name = os.path.basename(os.readlink(descriptor))
            is_writing = name in names and os.lstat(descriptor).st_mode & stat.S_IWUSR
            if is_writing and os.path.samefile(descriptor, os.path.join(directory, name)):
                found.add(name)
    return found


def _descriptors() -> Iterator[str]:
    for pid in filter(str.isdigit, _listing("/proc")):
        yield from (f"/proc/{pid}/fd/{number}" for number in _listing(f"/proc/{pid}/fd"))


def _listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
