"""Moves a file so that nothing is overwritten, lost or left half-copied."""

import os
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

# Guards the gap between finding a name free and renaming to it, where there are no hard links.
_renaming = threading.Lock()


def move_file(
    path: Path,
    directory: Path,
    key: str,
    *,
    name: str | None = None,
    meanwhile: Callable[[Path], object] | None = None,
) -> Path:
    """Move `path` into `directory`, as `name.1.ext` and so on if its name is taken.

    After a crash, a call with the same `key` finishes the move. The target is a hard link to the
    source or to a hidden copy of it, which is how that call knows the target for its own.

    `name` is a new name for it. `meanwhile` is called with the target while the source is still
    there, so that a call after a crash repeats it.
    """
    from hashlib import sha256

    digest = sha256(key.encode(errors="backslashreplace")).hexdigest()[:32]
    copy = directory / f".{digest}.part"
    try:
        path.lstat()
    except FileNotFoundError:
        _discard(copy)
        raise
    directory.mkdir(parents=True, exist_ok=True)
    if directory.samefile(path.parent):
        return path
    wanted = directory / (name or path.name)
    try:
        target = _link(path, wanted)
    except OSError:  # another file system, or one that allows no link to this file
        _copy(path, copy)
        target = _publish(copy, wanted)
    _flush(directory)
    if meanwhile is not None:
        meanwhile(target)
    remove_file(path)
    _flush(path.parent)
    _discard(copy)
    return target


def remove_file(path: Path) -> None:
    if sys.platform == "win32" and not os.access(path, os.W_OK):
        path.chmod(stat.S_IWRITE)  # Windows removes no read-only file
    path.unlink()


def _discard(copy: Path) -> None:
    with suppress(FileNotFoundError):
        remove_file(copy)


def _names(wanted: Path) -> Iterator[Path]:
    yield wanted
    for number in count(1):
        yield wanted.with_name(f"{wanted.stem}.{number}{wanted.suffix}")


def _link(source: Path, wanted: Path) -> Path:
    """Link to `source` under the first free name, unless an earlier call already has."""
    names = _names(wanted)
    while True:
        target = next(names)
        try:
            os.link(source, target)
        except FileExistsError:
            if not os.path.samestat(source.lstat(), target.lstat()):
                continue
        return target


def _copy(source: Path, copy: Path) -> None:
    import filecmp
    import shutil

    if copy.exists() and filecmp.cmp(source, copy, shallow=False):
        _flush(copy)
        return
    # A stale copy may be linked to a target, which writing to it would change too.
    _discard(copy)
    try:
        with source.open("rb") as reader, copy.open("xb") as writer:
            with suppress(OSError):
                shutil.copymode(source, copy)
            shutil.copyfileobj(reader, writer)
            writer.flush()
            os.fsync(writer.fileno())
    except OSError:
        _discard(copy)
        raise
    with suppress(OSError):  # not every file system keeps modes and times
        shutil.copystat(source, copy)


def _publish(copy: Path, wanted: Path) -> Path:
    with suppress(OSError):
        return _link(copy, wanted)
    with _renaming:
        return copy.rename(next(name for name in _names(wanted) if not os.path.lexists(name)))


def _flush(path: Path) -> None:
    # Windows and some network mounts cannot flush a directory.
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
