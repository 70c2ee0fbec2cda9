"""The commands that change something."""

from contextlib import suppress
from xml.etree.ElementTree import Element

from chainsched.operations import BadInput, Data, NotFound, Operations
from chainsched.remote import answers
from chainsched.remote.answers import element
from chainsched.remote.request import Request

NEVER = "2999-01-01"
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
        for run in job["running"]:
            with suppress(NotFound):  # it has just ended
                operations.call(_FOR_EACH_RUN[command], {"id": run["id"]})
    elif command == "start" or not (job["running"] or job["stopped"]):
        operations.start_job(name, force=command == "start" and request.may_force())
    return element("ok")


def kill_task(request: Request) -> Element:
    request.takes("job id immediately")
    operations, id = request.operations, request.need("id")
    if request.get("job"):
        name = operations.job(request.job())["name"]
        if any(run["id"] == id and run["name"] != name for run in operations.running()["runs"]):
            raise NotFound(f'task {id} is not one of job "{name}"')
    operations.stop_run(id)
    return element("ok")


def modify_spooler(request: Request) -> Element:
    request.takes("cmd")
    if request.choice("cmd", "pause", "continue") == "pause":
        request.operations.pause_all()
    else:
        request.operations.resume_all()
    return element("ok")


def add_order(request: Request) -> Element:
    request.takes(
        "job_chain id title state end_state priority suspended at replace", "params payload"
    )
    operations, chain = request.operations, request.chain()
    at, is_held = request.time("at"), request.truth("suspended")
    replaces, id = bool(request.truth("replace", True)), request.get("id") or None
    if id and not replaces:
        with suppress(NotFound):
            return element("ok", answers.order(operations.order(chain, id)))
    order = operations.add_order(
        chain,
        id=id,
        title=request.get("title"),
        params=request.params(),
        payload=request.payload(),
        at=NEVER if is_held else at,  # or a worker could take it before it is suspended
        priority=request.number("priority") or 0,
        state=request.get("state") or None,
        end_state=request.get("end_state") or None,
        replace=replaces,
    )
    if is_held:
        operations.suspend_order(chain, order["id"])
        order = operations.update_order(chain, order["id"], at=at or "now")
    return element("ok", answers.order(order))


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
    if entry and suspended is not None:
        (operations.pause if suspended else operations.resume)(entry["id"])

    if not is_between_runs:
        changes = (priority, None if state and at == "now" else at, params)
        _change_order(operations, chain, id, state, suspended, changes)
        if setback is False and operations.order(chain, id)["status"] == "waiting":
            operations.retry_order(chain, id)
    elif entry and at:
        operations.run_now(entry["id"], params)
    return element("ok")


def _change_order(
    operations: Operations,
    chain: str,
    id: str,
    state: str | None,
    suspended: bool | None,
    changes: tuple[int | None, str | None, Data | None],
) -> None:
    has_changes = changes != (None, None, None)
    is_waiting = operations.order(chain, id)["status"] == "waiting"
    # Held while it changes, or a worker could take it half-way.
    is_held = bool(state) and has_changes and is_waiting and not suspended
    if suspended or is_held:
        operations.suspend_order(chain, id)
    try:
        if state:
            operations.move_order(chain, id, state)
        if has_changes:
            operations.update_order(chain, id, *changes)
    finally:
        if is_held:
            operations.resume_order(chain, id)
    if suspended is False:
        operations.resume_order(chain, id)


def remove_order(request: Request) -> Element:
    request.takes("job_chain order")
    request.operations.cancel_order(request.chain(), request.order())
    return element("ok")
