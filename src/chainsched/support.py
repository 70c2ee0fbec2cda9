"""Small tools for code that builds on the scheduler, so that it checks and words things alike."""

from chainsched._values import (
    checked_regex,
    counted,
    folded,
    near_miss,
    one_of,
    printable,
    seconds,
    zone_of,
)
from chainsched.chains.sink import FILE_PARAM
from chainsched.clock import running_loop
from chainsched.collectors.directory import is_temporary
from chainsched.collectors.watched_file import WatchedFile
from chainsched.stores.named import is_dsn, store_on_server
from chainsched.stores.swap import store_in_place
from chainsched.tasks.typed import simplified

__all__ = [
    "FILE_PARAM",
    "WatchedFile",
    "checked_regex",
    "counted",
    "folded",
    "is_dsn",
    "is_temporary",
    "near_miss",
    "one_of",
    "printable",
    "running_loop",
    "seconds",
    "simplified",
    "store_in_place",
    "store_on_server",
    "zone_of",
]
