"""Records to rows and back. This is the stored format: a new field needs a new schema version."""

import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import compress
from operator import attrgetter, itemgetter, ne
from types import UnionType
from typing import Any, get_args, get_origin

from attrs import NOTHING, asdict, fields

from chainsched.stores.records import (
    BLOCKED,
    DELAYED,
    FINISHED,
    WINDOW_CLOSED,
    Described,
    EntryState,
    Member,
    OrderWork,
    RunRecord,
    Work,
)
from chainsched.stores.sql.session import Row
from chainsched.tasks.locks import Need
from chainsched.tasks.rules import rules_of
from chainsched.triggers.base import Timetable
from chainsched.triggers.moments import zone_from_data, zone_to_data
from chainsched.triggers.storage import from_data

UNREADABLE = (ValueError, TypeError, KeyError, AttributeError, IndexError, zlib.error)
NEVER = 1e18

WORK_COLUMNS = (
    "queue, status, rank, ready_at, line, entry, tied, chain, key, state, parent, ended, payload, "
    "data, id"
)
WORK = "id, queue, status, payload, data"

to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_from_json = json.JSONDecoder().raw_decode


def _differing(cls: type, *left_out: str) -> Callable[[object], dict[str, Any]]:
    """Return a function that gives the fields of a record that do not have their default."""
    kept = [field for field in fields(cls) if field.name not in left_out]
    names = [field.name for field in kept]
    defaults = [object() if field.default is NOTHING else field.default for field in kept]
    values = attrgetter(*names)

    def differing(record: object) -> dict[str, Any]:
        present = values(record)
        return dict(compress(zip(names, present, strict=True), map(ne, present, defaults)))

    return differing


def _types(cls: type) -> dict[str, tuple[type, ...]]:
    def classes(hint: Any) -> tuple[type, ...]:
        if isinstance(hint, UnionType) or type(None) in get_args(hint):
            return tuple(kind for option in get_args(hint) for kind in classes(option))
        return {Any: (object,), float: (float, int)}.get(hint) or (get_origin(hint) or hint,)

    return {field.name: classes(field.type) for field in fields(cls)}


def _check(data: dict[str, Any], types: dict[str, tuple[type, ...]]) -> None:
    """A wrong type would otherwise fail a whole step, each time that the row comes up."""
    for name, value in data.items():
        if not isinstance(value, types[name]):
            raise TypeError(f"{name} cannot be a {type(value).__name__}")


_WORK_TYPES, _ENTRY_TYPES = _types(OrderWork), _types(EntryState)
_NOT_DATA = ("id", "queue", "status", "payload", "plan", "filed")
_work_data, _order_data = _differing(Work, *_NOT_DATA), _differing(OrderWork, *_NOT_DATA)
_OTHER_TRIGGERS = ("override", "original")
_entry_data = _differing(EntryState, "id", "name", "trigger")


def work_row(work: Work) -> Row:
    status = work.status
    chain = key = state = parent = ended = payload = None
    if type(work) is OrderWork:
        data, parent, payload = _order_data(work), work.parent, work.payload
        if parent is None:
            ended = work.ended
            if not work.replaced:
                chain, key, state = work.name, work.key, work.state or ""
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
        min(work.ready_at, NEVER) if status == DELAYED else None,
        work.waits_for if status == BLOCKED else WINDOW_CLOSED if work.waits_for_window else None,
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
    data = _from_json(text)[0]
    if "zone" in data:
        data["zone"] = zone_from_data(data["zone"])
    if "holds" in data:
        data["holds"] = tuple(Need(*need) for need in data["holds"])
    if "wants" in data:
        data["wants"] = Need(*data["wants"])
    _check(data, _WORK_TYPES)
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
    data["trigger"] = _trigger_data(state.trigger)
    for name in _OTHER_TRIGGERS if state.overrides else ():
        if name in data:
            data[name] = _trigger_data(data[name])
    if state.spec is None:
        return state.id, state.name, state.next_due, None, None, state.revision, to_json(data)
    return state.id, state.name, state.next_due, state.wake, state.last_due, None, to_json(data)


def entry_from(row: Row) -> EntryState:
    id, name, text = row
    data = json.loads(text)
    data["zone"] = zone_from_data(data.get("zone"))
    trigger = _trigger(data.pop("trigger", None) or _described(data.pop("described")))
    if "overrides" in data:
        data.update({name: _trigger(data[name]) for name in _OTHER_TRIGGERS if name in data})
        if "override" not in data:  # schema version 1 had only the trigger in force
            data.update(override=trigger, original=Described(data["overrides"]))
    _check(data, _ENTRY_TYPES)
    for spec in filter(None, (data.get("spec"), data.get("hints"))):
        rules_of(*spec["rules"])
        itemgetter("params", "arguments", "payload", "order", "queue")(spec)
    return EntryState(id, name, trigger, **data)


def _trigger_data(trigger: Timetable) -> str:
    try:
        return to_json(trigger.to_data())
    except TypeError:
        return _described(trigger.describe())


def _described(words: str) -> str:
    return to_json(words)


@lru_cache(maxsize=4096)
def _trigger(text: str) -> Timetable:
    data = json.loads(text)
    return Described(data) if isinstance(data, str) else from_data(data)


def run_data(run: RunRecord) -> tuple[str, bytes | None]:
    log = run.log and zlib.compress(run.log.encode(errors="backslashreplace"))
    return to_json((*run[:10], None, *run[11:15])), log or None


def run_from(row: Row) -> RunRecord:
    text, log, result = row
    run = RunRecord(*json.loads(text))
    order = run.order and (run.order[0], run.order[1], run.order[2])
    return run._replace(order=order, log=log and zlib.decompress(log).decode(), result=result)


def member_data(member: Member) -> str:
    return to_json(asdict(member))


def member_from(text: str) -> Member:
    return Member(**json.loads(text))
