"""Records to rows and back. This is the stored format: a new field needs a new schema version."""

import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin

from attrs import NOTHING, asdict, fields

from chainsched.model.queues import Claim, Subqueue, rank_of, start, subqueue_of
from chainsched.model.records import (
    AWAITING,
    DELAYED,
    FINISHED,
    JOINING,
    READY,
    WINDOW_CLOSED,
    Described,
    EntryState,
    FailureRecord,
    Member,
    OrderWork,
    Origin,
    RunRecord,
    Status,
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

WORK = "id, version, queue, payload, data, status, claim"
ENTRY = "id, name, data, version, revision"
REVISED = -1
"""In place of an entry's revision: the store's next."""

T = TypeVar("T")

to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_from_json = json.JSONDecoder().raw_decode


def _differing(cls: type, *left_out: str) -> Callable[[object], dict[str, Any]]:
    """Return a function that gives the fields of a record that do not have their default.

    It is generated, as attrs does with `__init__`: a loop would take four times as long.
    """
    source = "def differing(record):\n    data = {}\n"
    for field in fields(cls):
        value, default = f"record.{field.name}", field.default
        test = {NOTHING: "is not ...", None: "is not None"}.get(
            default, f"!= {default!r}" if default else ""
        )
        if field.name not in left_out:
            source += f"    if {value} {test}:\n        data['{field.name}'] = {value}\n"
    exec(f"{source}    return data", scope := dict[str, Any]())
    return cast(Callable[[object], dict[str, Any]], scope["differing"])


def _reviver(cls: type[T]) -> Callable[[dict[str, Any]], T]:
    """Return a function that makes a record of its fields, and checks their types.

    A wrong one would otherwise fail a whole step, each time that the row comes up.
    """

    def classes(hint: Any) -> tuple[type, ...]:
        if isinstance(hint, UnionType) or type(None) in get_args(hint):
            return tuple(kind for option in get_args(hint) for kind in classes(option))
        return {Any: (object,), float: (float, int)}.get(hint) or (get_origin(hint) or hint,)

    known = fields(cast(Any, cls))
    defaults = [field.default for field in known]
    required = defaults.count(NOTHING)
    places = {it.name: (place, classes(it.type)) for place, it in enumerate(known)}

    def revive(data: dict[str, Any]) -> T:
        values = defaults.copy()  # by place, as keywords that come from JSON are slow to match
        for name, value in data.items():
            place, types = places[name]
            if not isinstance(value, types):
                raise TypeError(f"{name} cannot be a {type(value).__name__}")
            values[place] = value
        if NOTHING in values[:required]:
            raise KeyError(list(places)[values.index(NOTHING)])
        return cls(*values)

    return revive


_revive_work, _revive_order = _reviver(Work), _reviver(OrderWork)
_revive_entry = _reviver(EntryState)
_NOT_DATA = ("id", "queue", "status", "payload", "plan", "filed")
_work_data, _order_data = _differing(Work, *_NOT_DATA), _differing(OrderWork, *_NOT_DATA)
_OTHER_TRIGGERS = ("override", "original")
_entry_data = _differing(EntryState, "id", "name", "trigger", "revision")
_CAPITALS = str.maketrans("0123456789abcdef", "ABCDEFGHIJKLMNOP")
_STATUSES = {status.value: status for status in Status}
_ORIGINS = {origin.value: origin for origin in Origin}


@lru_cache(maxsize=4096)
def line_of(subqueue: Subqueue, keys: str | None = None) -> str:
    queue, traits, home = subqueue
    return f"{queue}\n{traits}\n{home or ''}" + (f"\n{keys}" if keys else "")


@lru_cache(maxsize=4096)
def subqueue_from(line: str) -> Subqueue:
    queue, traits, home = line.split("\n")
    return queue, int(traits), home or None


def work_row(work: Work, payload: str | None) -> Row:
    """Return the columns that change, as `changes` lists them."""
    status = work.status
    state = ended = ready_at = None
    line = line_of(subqueue_of(work), work.keys) if status is READY else work.waits_for
    if type(work) is OrderWork:
        data = _order_data(work)
        if work.parent is None:
            state, ended = work.state or "", work.ended
        if work.params_from is not None:
            data.pop("params", None)
        if status is JOINING or (work.spreading and status is not READY):
            line = f"{'fork' if not work.spreading else 'spreading'}:{work.id}"
    else:
        data = _work_data(work)
    if status is DELAYED:
        ready_at, line = min(work.ready_at, NEVER), WINDOW_CLOSED if work.waits_for_window else None
    elif status is AWAITING and work.ready_at < NEVER:
        ready_at = work.ready_at
    if work.zone is not None:
        _name_zone(data)
    is_asked = work.owner and (work.request is not None or work.paused is not None)
    return (
        work.queue,
        status._value_,
        rank_of(work),
        ready_at,
        line,
        None if status in FINISHED else work.entry,
        work.owner or work.home,
        1 if is_asked else None,
        state,
        ended,
        to_json(data),
        payload,
    )


def new_row(work: Work) -> Row:
    if not isinstance(work, OrderWork):
        return *work_row(work, None), None, work.unique, None, None, work.id
    chain = None if work.parent or work.replaced else work.name
    key = work.key if chain and work.is_named else None  # which spares it a place in an index
    words = in_ascii(work.words or "") if key or (chain and work.title) else None
    return *work_row(work, work.payload), chain, key, words, work.parent, work.id


def in_ascii(words: str) -> str:
    """Spell the characters that a database may lack in capitals, of which folded text has none."""
    if words.isascii():
        return words
    return "".join(it if it.isascii() else f"Y{ord(it):x}Z".translate(_CAPITALS) for it in words)


def claim_data(owner: str | None, now: float, claim: Claim) -> str:
    """A claim is a column of its own, so that the database can make one without the record."""
    return to_json([owner, now, claim.needs, claim.on_interrupt])


def work_from(row: Row) -> Work:
    id, version, queue, payload, text, status, claim = row
    data = _from_json(text)[0]
    data["origin"] = _ORIGINS[data["origin"]]
    if "zone" in data:
        data["zone"] = zone_from_data(data["zone"])
    if "holds" in data:
        data["holds"] = tuple(Need(*need) for need in data["holds"])
    data["id"], data["queue"] = id, queue
    if "key" in data:
        data["payload"] = payload
    work = _revive_order(data) if "key" in data else _revive_work(data)
    work.status, work.filed = _STATUSES[status], (version, payload)
    if claim is not None:
        start(work, *_claim_from(claim))
    return work


@lru_cache(maxsize=64)
def _claim_from(text: str) -> tuple[str | None, float, tuple[Need, ...], str | None]:
    owner, now, needs, on_interrupt = json.loads(text)
    return owner, now, tuple(Need(*need) for need in needs), on_interrupt


def _name_zone(data: dict[str, Any]) -> None:
    zone = data.pop("zone")
    with suppress(TypeError):  # one with no name is known to the processes that declare it
        data["zone"] = zone_to_data(zone)


def entry_row(state: EntryState, is_revised: bool = False) -> Row:
    data = _entry_data(state)
    if state.zone is not None:
        _name_zone(data)
    data["trigger"] = _trigger_data(state.trigger)
    for name in _OTHER_TRIGGERS if state.overrides else ():
        if name in data:
            data[name] = _trigger_data(data[name])
    if state.spec is None:
        revision = REVISED if is_revised else state.revision
        return state.name, state.next_due, None, None, to_json(data), revision
    return state.name, state.next_due, state.wake, state.last_due, to_json(data), None


def entry_from(row: Row) -> EntryState:
    id, name, text = row[:3]
    data = json.loads(text)
    data["zone"] = zone_from_data(data.get("zone"))
    trigger = _trigger(data.pop("trigger", None) or _described(data.pop("described")))
    if "overrides" in data:
        data.update({name: _trigger(data[name]) for name in _OTHER_TRIGGERS if name in data})
        if "override" not in data:  # schema version 1 had only the trigger in force
            data.update(override=trigger, original=Described(data["overrides"]))
    state = _revive_entry(data | {"id": id, "name": name, "trigger": trigger})
    for spec in filter(None, (state.spec, state.hints)):
        rules_of(*spec["rules"])
        itemgetter("params", "arguments", "payload", "order", "queue")(spec)
    return state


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
    if isinstance(log, str):  # through the application's connection, bytes come as JSON has them
        log = bytes.fromhex(log.removeprefix("\\x"))
    return run._replace(
        order=order, log=log and zlib.decompress(log).decode(), result=result and json.loads(result)
    )


def failure_row(failure: FailureRecord) -> Row:
    return *failure[:4], min(failure.mended_until, NEVER), failure.ended, to_json(failure[6:])


def failure_from(row: Row) -> FailureRecord:
    return FailureRecord._make((*row[:6], *json.loads(row[6])))


def member_data(member: Member) -> str:
    return to_json(asdict(member))


def member_from(text: str) -> Member:
    return Member(**json.loads(text))
