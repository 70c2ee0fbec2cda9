"""What an operator can see and do: the one set behind the JSON API, the command line and XML.

Operations take plain values and return JSON-ready data. Times are ISO 8601 text, and one with no
offset is read in the scheduler's zone. A whole number may also come as text, as in a URL. Nothing
here defines a command or imports code.

Each action takes a `reason` for the audit trail. It gives whether it has `changed` anything, and a
`message` that says what.
"""

from collections.abc import Mapping
from typing import Any

from chainsched.operations.base import (
    LEVELS,
    MAX_PAGE,
    NEEDS,
    WEB_PORT,
    BadInput,
    Data,
    NotFound,
    OperationError,
    Refused,
    Unavailable,
    read_time,
)
from chainsched.operations.entries import EntryOperations, soonest
from chainsched.operations.orders import OrderOperations
from chainsched.operations.overview import OverviewOperations
from chainsched.support import near_miss

__all__ = [
    "LEVELS",
    "MAX_PAGE",
    "NEEDS",
    "WEB_PORT",
    "BadInput",
    "Data",
    "NotFound",
    "OperationError",
    "Operations",
    "Refused",
    "Unavailable",
    "read_time",
    "soonest",
]


class Operations(OverviewOperations, EntryOperations, OrderOperations):
    """A scheduler as seen by someone with a level. Cheap to make, and safe on any thread."""

    def call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        """Run the operation with that name; neither it nor the arguments need be trusted."""
        if name not in NEEDS:
            raise NotFound(f"there is no operation {name[:80]!r}{near_miss(name[:80], NEEDS)}")
        return getattr(self, name)(**arguments)
