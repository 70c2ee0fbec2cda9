"""From the scheduler's snapshots to JSON's types."""

from collections.abc import Mapping
from datetime import date, datetime, time
from math import isfinite
from typing import Any

from attrs import asdict

import chainsched
from chainsched._pacing import give_way
from chainsched.support import simplified


def plain(value: Any, inside: tuple[int, ...] = (), *, is_typed: bool = False) -> Any:
    """Whatever JSON has no type for becomes text, so a payload can always be shown.

    With `is_typed`, records, enums and sets become the data that a store keeps of them.
    """
    value = simplified(value) if is_typed else value
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and isfinite(value):
        return value
    if isinstance(value, datetime | date | time):
        return value.isoformat()
    if id(value) in inside:  # a store that passes objects by reference may hold a cycle
        return "..."
    give_way()
    inside = (*inside, id(value))
    if isinstance(value, Mapping):
        return {str(key): plain(item, inside, is_typed=is_typed) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, inside, is_typed=is_typed) for item in value]
    return str(value)


def run_data(run: "chainsched.Run | chainsched.LiveRun", *, log: bool = False) -> dict[str, Any]:
    """A log may be large, so lists leave it out."""
    give_way()
    data = asdict(run, recurse=False)
    if isinstance(run, chainsched.Run):
        # An interruption ends when it is noticed, which may be after a long outage.
        began = None if run.outcome == "interrupted" else run.started
        data["seconds"] = began and round(run.ended.timestamp() - began.timestamp(), 6)
    if not log:
        data["has_log"] = bool(data.pop("log"))
    return data


def zone_name(moment: datetime) -> str | None:
    return getattr(moment.tzinfo, "key", None) or moment.tzname()
