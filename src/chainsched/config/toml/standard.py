"""The standard jobs: cleaning up, and files on other hosts."""

from collections.abc import Callable
from typing import Any

from chainsched.config.toml.table import Table, duration
from chainsched.config.values import anything, flag, name, port, several, text
from chainsched.standard import CheckFor, CleanUp, Fetch, FTPServer, Send, SFTPServer

KINDS = ("clean_up", "fetch", "send", "check_for")

_TRANSFER: dict[str, Callable[[Any], Any]] = {
    "remove": flag,
    "if_exists": text,
    "settle": duration,
}


def task(job: Table, kind: str) -> Any:
    table = job.table(kind)
    if kind == "clean_up":
        return _clean_up(table)
    server, options = _server(job), table.pick({"regex": text})
    make: Callable[..., Any]
    if kind == "check_for":
        make, options["path"] = CheckFor, table.need("path", name)
    elif kind == "fetch":
        make, options["path"] = Fetch, table.need("path", name)
        options |= {"to": table.need("to", table.path_template), **table.pick(_TRANSFER)}
    else:
        make, options["path"] = Send, table.get("path", table.path_template)
        options |= {"to": table.need("to", name), **table.pick(_TRANSFER)}
        options |= table.pick({"within": several(table.path)})
    return _made(table, make, server, **options)


def _clean_up(table: Table) -> Any:
    # The way to the configuration itself may lead through links, as a deployment's often does.
    table.folder = table.folder.resolve()
    return _made(
        table,
        CleanUp,
        directory=table.need("directory", table.path),
        regex=table.need("regex", text),
        older_than=table.need("older_than", duration),
        **table.pick({"recursive": flag, "dry_run": flag}),
    )


def _server(job: Table) -> Any:
    kind = job.one_of("sftp", "ftp")
    if kind is None:
        return None
    table = job.table(kind)
    options = table.pick({"port": port, "password": text, "timeout": duration})
    options["host"] = table.need("host", anything)
    if kind == "ftp":
        options |= table.pick({"user": name, "security": text, "cafile": table.path})
        return _made(table, FTPServer, **options)
    options |= table.pick({"key_file": table.path, "key_password": text, "known_hosts": table.path})
    try:
        return _made(table, SFTPServer, user=table.need("user", name), **options)
    except ImportError as error:
        table.complain(str(error))
        return None


def _made(table: Table, factory: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Without a value that was refused, it would be blamed for lacking that too."""
    return table.make(factory, *args, **options) if table.is_sound else None
