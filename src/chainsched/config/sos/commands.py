"""`<order>`, `<add_order>` and `<start_job>`, at start-up or after a job; and `<params>`."""

import re
from datetime import datetime
from typing import Any

from chainsched import At, Start, as_timetable
from chainsched.config import tasks, values
from chainsched.config.sos.element import Element, duration, template
from chainsched.config.sos.index import Index
from chainsched.config.sos.run_time import Schedules, moment
from chainsched.config.triggers import AfterLoading, OnDemand

STARTS = ("start_job", "add_order", "order")

_ORDER = {
    "title": values.text,
    "priority": values.integer,
    "state": values.name,
    "end_state": values.name,
}


def params(owner: Element) -> dict[str, str]:
    return _params(owner)[0]


def _params(owner: Element, *, may_copy: bool = False) -> tuple[dict[str, str], bool]:
    """Return the parameters, and whether those of the run that ended are passed on."""
    found, copies = {}, False
    tags = ("param", "copy_params") if may_copy else ("param",)
    for element in (it for outer in owner.all("params") for it in outer.with_includes(*tags)):
        if element.tag == "copy_params":
            copies = element.need("from", values.choice(("task", "order"))) is not None
            continue
        name, value = element.need("name", values.name), element.get("value", element.expanded, "")
        if owner.tag in (*STARTS, "payload"):
            element.attempt(element.refuse_secrets, template(element.given.get("value", "")))
        if name is not None:
            found[name] = value
        if name and re.fullmatch(r"scheduler[._]variable_name_prefix", name, re.IGNORECASE):
            element.complain("the prefix is always SCHEDULER_PARAM_; use that in the scripts")
        elif name and name.lower() == "scheduler.remote_scheduler":
            element.complain("remote agents are not supported; start a scheduler on that host")
    return found, copies


def follow_up(element: Element, index: Index) -> Start | None:
    """Read a command in a job's `<commands>`."""
    at = _at(element)
    if isinstance(at, datetime):
        element.complain('after a job, only a delay is supported; write at="now+SECONDS"')
        at = 0
    own, copies = _params(element, may_copy=True)
    options: dict[str, Any] = {"params": own, "copy_params": copies, "delay": at}
    if element.tag == "start_job":
        job = index.job(element)
        return element.make(Start, job, force=_force(element, index, job), **options)
    if element.get("suspended", values.flag):
        element.complain("after a job, an order cannot be added suspended; remove the attribute")
    chain = index.chain(element)
    options |= element.pick({**_ORDER, "id": values.name})
    options["payload"] = _payload(element, own)
    element.blueprint.check_states(element, chain, options)
    return element.make(Start, chain, replace=element.get("replace", values.flag, True), **options)


def start_job(element: Element, index: Index, number: int) -> None:
    """Read a `<start_job>` among the commands at start-up."""
    job, at = index.job(element), _at(element)
    options: dict[str, Any] = {"force": _force(element, index, job), "params": params(element)}
    if isinstance(at, datetime):
        trigger = _once(element, at)
    else:
        trigger, options["delay"] = as_timetable("@reboot"), at
    entry = f"{job}:start#{number}"
    element.blueprint.errand(element, entry, trigger, tasks.start_job, job=job, **options)


def order(element: Element, chain: str | None, id: str | None, entry: str, at: Schedules) -> None:
    """Read an order's file, or an order among the commands at start-up."""
    blueprint, own = element.blueprint, params(element)
    options, payload = element.pick(_ORDER), _payload(element, own)
    suspended = element.get("suspended", values.flag, False)
    replace = element.get("replace", values.flag, True)
    times, first = at.times(element), _at(element)
    if times is None:
        options |= {"id": id, "replace": replace, "suspended": suspended}
        trigger = _once(element, first)
        blueprint.order(element, entry, trigger, chain, params=own, payload=payload, **options)
        return
    trigger = times.calendar if times.starts else None
    if first or element.given.get("at") == "now":
        once = _once(element, first)
        trigger = trigger | once if trigger and once else once
        if not isinstance(first, datetime):
            blueprint.once(element, "the start in its at= would be made again at each restart")
    options = {"params": own, "payload": payload, "order": options, "paused": suspended or None}
    blueprint.entry(element, entry, trigger or OnDemand(), chain, **options)


def _once(element: Element, at: float | datetime) -> Any:
    return element.make(At if isinstance(at, datetime) else AfterLoading, at)


def _force(element: Element, index: Index, job: str | None) -> bool:
    """A disabled job is held by a window that never opens, which force would ignore."""
    is_asked = element.get("force", values.flag, True) and element.given.get("at") != "period"
    return is_asked and job is not None and index.is_enabled(job)


def _at(element: Element) -> float | datetime:
    """Return the start as a moment, or as a delay."""

    def convert(value: str) -> float | datetime:
        if match := re.fullmatch(r"period|now(?:\s*\+(.+))?", value.strip()):
            return duration(match[1] or "0")
        return moment(value)

    after = element.get("after", duration, 0.0) if element.tag == "start_job" else 0.0
    return element.get("at", convert) or after


def _payload(order: Element, own: dict[str, str]) -> str | None:
    """Return the text of the payload. Older files keep their parameters in it."""
    payload = order.one("payload")
    if payload is None:
        return None
    own.update(params(payload))
    return payload.text() or None
