"""The commands that change something."""

from contextlib import suppress
from xml.etree.ElementTree import Element

from chainsched.operations import BadInput, Data, NotFound, Refused
from chainsched.remote import answers
from chainsched.remote.answers import element
from chainsched.remote.request import Request
from chainsched.remote.steps import Steps

NEVER = "2999-01-01"
NO_HURRY = 365 * 86400
"""Seconds. With no timeout, SOS waits for its tasks however long they take."""
_FOR_EACH_RUN = {"end": "stop_run", "suspend": "pause_run", "continue": "resume_run"}


def start_job(request: Request) -> Element:
    request.takes("job at after force name", "params")
    job, at, force = request.job(), request.time("at", "period"), request.truth("force", True)
    if at == "period":
        at, force = None, False
    if (after := request.number("after")) is not None:
        at = request.after(after)
    run = request.operations.start_job(
        job, request.params(), at, bool(force) and request.may_force()
    )
    return element("ok", answers.task({**run, "name": job}))


def modify_job(request: Request) -> Element:
    request.takes("job cmd")
    operations, name = request.operations, request.job()
    command = request.choice("cmd", "stop", "unstop", "start", "wake", *_FOR_EACH_RUN)
    job = operations.job(name)
    if command == "stop":
        operations.stop_job(name)
    elif command == "unstop":
        operations.resume_job(name)
    elif command in _FOR_EACH_RUN:
        with request.steps("job", name) as steps:
            for run in job["running"]:
                with suppress(NotFound):  # it has just ended
                    steps.call(_FOR_EACH_RUN[command], {"id": run["id"]})
    elif command == "start" or not (job["running"] or job["stopped"]):
        operations.start_job(name, force=command == "start" and request.may_force())
    return element("ok")


def kill_task(request: Request) -> Element:
    request.takes("job id immediately")
    operations, id = request.operations, request.need("id")
    if request.get("job"):
        name = operations.job(request.job())["name"]
        if operations.run(id)["name"] not in (name, request.job_label()):
            raise NotFound(f'task {id} is not one of job "{name}"')
    operations.stop_run(id)
    return element("ok")


def modify_spooler(request: Request) -> Element:
    command = request.choice("cmd", "pause", "continue", "terminate")
    if command == "terminate":
        request.takes("cmd timeout")
        return _terminate(request)
    request.takes("cmd")
    if command == "pause":
        request.operations.pause_all()
    else:
        request.operations.resume_all()
    return element("ok")


def terminate(request: Request) -> Element:
    request.takes("timeout restart all_schedulers continue_exclusive_operation")
    return _terminate(request)


def _terminate(request: Request) -> Element:
    if (level := request.operations.level) != "all":
        raise Refused(f'terminate needs the level "all", and yours is "{level}"')
    if request.truth("restart"):
        raise BadInput('restart can only be "no"; have a service manager start it again')
    if request.truth("all_schedulers"):
        raise BadInput('all_schedulers can only be "no"; send the command to each of them')
    timeout = request.number("timeout")
    if timeout is not None and not 0 <= timeout <= NO_HURRY:
        raise BadInput(f"timeout must be 0 to {NO_HURRY} seconds, not {timeout}")
    # Recorded first, as the store may be closed as soon as the scheduler has stopped.
    with request.steps("scheduler") as steps:
        steps.note("Asked the scheduler to end.")
    request.terminate(NO_HURRY if timeout is None else timeout)
    return element("ok")


def add_order(request: Request) -> Element:
    request.takes(
        "job_chain id title state end_state priority suspended at replace", "params payload"
    )
    chain, at, id = request.chain(), request.time("at"), request.get("id") or None
    given: Data = {
        "id": id,
        "title": request.get("title"),
        "params": request.params(),
        "payload": request.payload(),
        "priority": request.number("priority") or 0,
        "state": request.get("state") or None,
        "end_state": request.get("end_state") or None,
        # In SOS an order that has ended is gone, and its id is free.
        "replace" if request.truth("replace", True) else "renew": True,
    }
    if not request.truth("suspended"):
        order = _added(request.operations.add_order(chain, at=at, **given))
        return element("ok", answers.order(order))
    with request.steps("chain", chain) as steps:
        # Far off, or a worker could take it before it is suspended.
        id = _added(steps.add_order(chain, at=NEVER, **given))["id"]
        steps.suspend_order(chain, id)
        order = steps.update_order(chain, id, at=at or "now")
        steps.recording.result = f'Added order "{id}", suspended.'
    return element("ok", answers.order(order))


def _added(order: Data) -> Data:
    if not order["is_new"]:
        raise BadInput(order["message"])
    return order


def modify_order(request: Request) -> Element:
    request.takes("job_chain order state suspended at priority setback action", "params")
    operations, chain, id = request.operations, request.chain(), request.order()
    state, suspended, at = request.get("state"), request.truth("suspended"), request.time("at")
    priority, params = request.number("priority"), request.params()
    if setback := request.truth("setback"):
        raise BadInput('setback can only be "no"')
    if request.get("action") and request.choice("action", "reset"):
        state, suspended = state or operations.chain(chain)["nodes"][0]["state"], bool(suspended)

    with suppress(NotFound):  # before anything changes, so that a mistake changes nothing
        if state and state not in [node["state"] for node in operations.chain(chain)["nodes"]]:
            raise BadInput(f'chain "{chain}" has no state "{state}"')

    entry, status = request.entry(), None
    with suppress(NotFound):
        status = operations.order(chain, id)["status"]
    is_between_runs = entry and not state and status not in answers.UNFINISHED
    if entry and is_between_runs:
        takes_params = at and entry["name"] == chain  # an order that is added once keeps its own
        if priority is not None or at not in (None, "now") or (params and not takes_params):
            raise BadInput(f'order "{id}" is not under way, so it can only be started at="now"')

    with request.steps("order", chain, id) as steps:
        if not is_between_runs:
            changes = (priority, None if state and at == "now" else at, params)
            _change_order(steps, chain, id, state, suspended, changes)
            if setback is False and steps.order(chain, id)["status"] == "waiting":
                steps.retry_order(chain, id)
        elif entry and at and not (run := steps.run_now(entry["id"], params))["changed"]:
            raise BadInput(run["message"])
        if entry and suspended is not None:
            (steps.pause if suspended else steps.resume)(entry["id"])
    return element("ok")


def _change_order(
    steps: Steps,
    chain: str,
    id: str,
    state: str | None,
    suspended: bool | None,
    changes: tuple[int | None, str | None, Data | None],
) -> None:
    order, has_changes = steps.order(chain, id), changes != (None, None, None)
    # Moved, it starts again at once, before anything else could be done to it.
    if order["ended"] and (not state or suspended or has_changes):
        raise _ended(order)
    # Held while it changes, or a worker could take it half-way.
    is_held = bool(state) and has_changes and order["status"] == "waiting" and not suspended
    if suspended or is_held:
        order = (steps if suspended else steps.helper()).suspend_order(chain, id)
        if order["ended"]:
            raise _ended(order)
    try:
        if state:
            (steps.helper() if is_held else steps).move_order(chain, id, state)
            if is_held:  # its own message would call it suspended
                steps.note(f'Moved it to "{state}".', ("order", chain, id))
        if has_changes:
            steps.update_order(chain, id, *changes)
    finally:
        if is_held:
            steps.helper().resume_order(chain, id)
    if suspended is False:
        steps.resume_order(chain, id)


def remove_order(request: Request) -> Element:
    request.takes("job_chain order")
    order = request.operations.cancel_order(request.chain(), request.order())
    if order["ended"] and not order["changed"]:
        raise _ended(order)
    return element("ok")


def _ended(order: Data) -> NotFound:
    """SOS no longer knows such an order."""
    return NotFound(f'order "{order["id"]}" has already ended as {order["status"]}')
