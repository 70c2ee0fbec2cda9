"""Records to rows and back. This is the stored format: fields may be added, with defaults."""

import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from typing import Any

from attrs import NOTHING, asdict, fields

from chainsched.stores.records import (
    BLOCKED,
    DELAYED,
    FINISHED,
    Described,
    EntryState,
    Member,
    OrderWork,
    RunRecord,
    Work,
)
from chainsched.stores.sql.session import Row
from chainsched.tasks.locks import Need
from chainsched.triggers.base import Timetable
from chainsched.triggers.moments import zone_from_data, zone_to_data
from chainsched.triggers.storage import from_data

UNREADABLE = (ValueError, TypeError, KeyError, AttributeError, IndexError, zlib.error)

WORK_COLUMNS = (
    "queue, status, rank, ready_at, line, entry, tied, chain, key, state, parent, ended, payload, "
    "data, id"
)
WORK = "id, queue, status, payload, data"

to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def _differing(cls: type, *left_out: str) -> Callable[[object], dict[str, Any]]:
    """Return a function that gives the fields of a record that do not have their default."""
    kept = [field for field in fields(cls) if field.name not in left_out]
    names = [field.name for field in kept]
    defaults = [object() if field.default is NOTHING else field.default for field in kept]
    values = attrgetter(*names)
    return lambda record: {
        name: value
        for name, value, default in zip(names, values(record), defaults, strict=True)
        if value is not default and value != default
    }


_NOT_DATA = ("id", "queue", "status", "payload", "plan", "filed")
_work_data, _order_data = _differing(Work, *_NOT_DATA), _differing(OrderWork, *_NOT_DATA)
_entry_data = _differing(EntryState, "id", "name", "trigger")


def work_row(work: Work) -> Row:
    status = work.status
    chain = key = state = parent = ended = payload = None
    if type(work) is OrderWork:
        data, parent, payload = _order_data(work), work.parent, work.payload
        if parent is None and not work.replaced:
            chain, key, state, ended = work.name, work.key, work.state or "", work.ended
    else:
        data = _work_data(work)
    if work.zone is not None:
        _name_zone(data)
    asked = work.owner and (work.request is not None or work.paused is not None)
    tied = 2 if asked else 1 if work.owner or work.home or work.holds or work.wants else None
    return (
        work.queue,
        status,
        -work.priority,
        work.ready_at if status == DELAYED else None,
        work.waits_for if status == BLOCKED else None,
        None if status in FINISHED else work.entry,
        tied,
        chain,
        key,
        state,
        parent,
        ended,
        payload,
        to_json(data),
        work.id,
    )


def work_from(row: Row) -> Work:
    id, queue, status, payload, text = row
    data = json.loads(text)
    if "zone" in data:
        data["zone"] = zone_from_data(data["zone"])
    if "holds" in data:
        data["holds"] = tuple(Need(*need) for need in data["holds"])
    if "wants" in data:
        data["wants"] = Need(*data["wants"])
    if "key" in data:
        return OrderWork(id, queue, status=status, payload=payload, filed=status, **data)
    return Work(id, queue, status=status, filed=status, **data)


def _name_zone(data: dict[str, Any]) -> None:
    zone = data.pop("zone")
    with suppress(TypeError):  # one with no name is known to the processes that declare it
        data["zone"] = zone_to_data(zone)


def entry_row(state: EntryState) -> Row:
    data = _entry_data(state)
    if state.zone is not None:
        _name_zone(data)
    try:
        data["trigger"] = to_json(state.trigger.to_data())
    except TypeError:
        data["described"] = state.trigger.describe()
    if state.spec is None:
        return state.id, state.name, state.next_due, None, None, state.revision, to_json(data)
    return state.id, state.name, state.next_due, state.wake, state.last_due, None, to_json(data)


def entry_from(row: Row) -> EntryState:
    id, name, text = row
    data = json.loads(text)
    data["zone"] = zone_from_data(data.get("zone"))
    described = data.pop("described", None)
    trigger = _trigger(data.pop("trigger")) if described is None else Described(described)
    return EntryState(id, name, trigger, **data)


@lru_cache(maxsize=4096)
def _trigger(text: str) -> Timetable:
    return from_data(json.loads(text))


def run_data(run: RunRecord) -> tuple[str, bytes | None]:
    log = run.log and zlib.compress(run.log.encode(errors="backslashreplace"))
    return to_json((*run[:10], None, *run[11:])), log or None


def run_from(row: Row) -> RunRecord:
    text, log = row
    run = RunRecord(*json.loads(text))
    order = run.order and (run.order[0], run.order[1], run.order[2])
    return run._replace(order=order, log=log and zlib.decompress(log).decode())


def member_data(member: Member) -> str:
    return to_json(asdict(member))


def member_from(text: str) -> Member:
    return Member(**json.loads(text))
