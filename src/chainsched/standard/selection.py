"""Which files of a folder a task is about."""

import re

from chainsched import TaskContext
from chainsched.standard.folder import Folder, Stamp
from chainsched.support import is_temporary

_NO_FILE_NAME = re.compile(r"[/\\\x00-\x1f\udc80-\udcff]")


def named(folder: Folder, name: str) -> dict[str, Stamp]:
    stamp = folder.stamp(name) if name and not _NO_FILE_NAME.search(name) else None
    if stamp is None:
        raise FileNotFoundError(
            f"there is no regular file {folder.show(name)}; a directory needs a regex"
        )
    return {name: stamp}


def matching(folder: Folder, regex: re.Pattern[str], context: TaskContext) -> dict[str, Stamp]:
    found = {}
    for name in sorted(filter(regex.search, folder.names())):
        context.checkpoint()
        if _NO_FILE_NAME.search(name):  # it could lead out of a folder, or end an FTP command
            context.log.warning("left %s, whose name is no plain file name", folder.show(name))
        elif not is_temporary(name) and (stamp := folder.stamp(name)):
            found[name] = stamp
    return found
