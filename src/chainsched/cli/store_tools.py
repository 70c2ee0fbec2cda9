"""The commands that back up and copy a store."""

import signal
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from chainsched import MemoryStore, backup_store, copy_store
from chainsched.cli import targets
from chainsched.cli.output import Mistake, plainly, show, table
from chainsched.support import counted, is_dsn


def backup(options: Namespace) -> None:
    if is_dsn(options.file) or "://" in options.file:
        raise Mistake('a backup is a file; to fill a database, use "chainsched store copy"')
    source = _source(options.source)
    with plainly(), _tidy_at_term():
        counts = backup_store(source, options.file)
    _report(options, counts, f"Backed up {source!r} to {options.file}")


def copy(options: Namespace) -> None:
    source = _source(options.source)
    with plainly(), _tidy_at_term():
        if isinstance(target := targets.store_named(options.to), MemoryStore):
            raise Mistake("a copy in memory would be lost at once; name a file or a DSN")
        counts = copy_store(source, target)
    _report(options, counts, f"Copied {source!r} to {target!r}")


def _source(name: str) -> Any:
    if (kind := targets.kind_of(name)) != "store":
        raise Mistake(f"{name} is taken for a {kind}; name a SQLite file or a database's URL")
    with plainly():
        return targets.store_named(name)


@contextmanager
def _tidy_at_term() -> Iterator[None]:
    """As at Ctrl-C, so that a time-out leaves no draft on the disk."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _report(options: Namespace, counts: dict[str, int], done: str) -> None:
    total = sum(counts.values())
    lines = [
        *table("table rows", [(name, f"{count:,}") for name, count in counts.items()]),
        f"{done}, and verified {counted(total, 'row')}.",
    ]
    show(options, {"rows": total, "tables": counts}, lambda _: lines)
