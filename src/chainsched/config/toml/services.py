"""A service: that of `[scheduler]`, or one under `[services]`."""

from functools import partial
from typing import Any

from chainsched import ManualService
from chainsched.config import tasks
from chainsched.config.toml.table import Table
from chainsched.config.values import flag, integer, text
from chainsched.support import near_miss

_KINDS = ("threads", "processes", "manual")
_METHODS = ("submit", "cancel", "free_capacity", "shutdown")
_UNLENT = (
    'a manual service works on threads that an application lends, and "chainsched run" lends '
    'none; load the file in the application, or write "threads" here or in a profile'
)


def read(table: Table, own_name: str, key: str) -> Any:
    kind = table.get(key, _kind, "threads")
    size, timers = table.get("max_workers", integer), table.get("active_timers", flag)
    takes = "max_workers"
    if kind == "manual":
        service, takes = table.make(_manual, own_name, active_timers=timers), "active_timers"
    elif kind in _KINDS:
        service = table.blueprint.service(table, own_name, kind, size)
    else:
        found = table.get(key, lambda it: _service_or_class(table, it))
        if isinstance(found, type):
            make = partial(table.blueprint.workshop.make, _own, own_name, found, size)
            service = table.get(key, make)
        else:
            service, takes = found, ""
    # Only a warning, since a profile that chooses another kind cannot take a key away.
    for option in ("max_workers", "active_timers"):
        if option != takes and table.has(option) and table.is_sound:
            table.warn(f'{option} has no effect on "{kind}"', option)
    if isinstance(service, ManualService):
        table.blueprint.needs_lending.append(table.problem(_UNLENT, key))
    return service


def _kind(value: object) -> str:
    if text(value) not in _KINDS and ":" not in text(value):
        raise ValueError(f"write {', '.join(_KINDS)} or module:Class{near_miss(value, _KINDS)}")
    return text(value)


def _service_or_class(table: Table, reference: str) -> Any:
    found = tasks.imported(reference, table.folder, "Class")
    if missing := [it for it in _METHODS if not callable(getattr(found, it, None))]:
        raise ValueError(
            f"it has no {', '.join(missing)}; name a SchedulingService, as a class or an instance"
        )
    return found


# `name` keeps apart two services that are made alike.


def _manual(name: str, **options: bool) -> ManualService:
    return ManualService(**options)


def _own(name: str, kind: type, size: int | None, reference: str) -> Any:
    return tasks.instance(kind, reference, **{} if size is None else {"max_workers": size})
