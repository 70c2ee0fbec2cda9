"""From a command's element to the bytes of its answer."""

import logging
from collections.abc import Callable
from xml.etree.ElementTree import Element, indent, tostring

from chainsched import Scheduler, StoreError
from chainsched.operations import BadInput, OperationError, Refused, Unavailable
from chainsched.remote import showing, steering
from chainsched.remote.answers import element
from chainsched.remote.request import Request, Terminate
from chainsched.support import near_miss, printable
from chainsched.types import Level

MAX_COMMANDS = 100

logger = logging.getLogger("chainsched.remote")

# With an operation that the sender must be allowed, even where the command finds nothing to do.
_COMMANDS: dict[str, tuple[Callable[[Request], Element], str]] = {
    "start_job": (steering.start_job, "start_job"),
    "modify_job": (steering.modify_job, "stop_job"),
    "kill_task": (steering.kill_task, "stop_run"),
    "modify_spooler": (steering.modify_spooler, "pause_all"),
    "terminate": (steering.terminate, "pause_all"),
    "add_order": (steering.add_order, "add_order"),
    "order": (steering.add_order, "add_order"),
    "modify_order": (steering.modify_order, "update_order"),
    "remove_order": (steering.remove_order, "cancel_order"),
    "show_state": (showing.show_state, "health"),
    "show_job": (showing.show_job, "job"),
    "show_job_chain": (showing.show_job_chain, "chain"),
    "show_order": (showing.show_order, "order"),
    "show_history": (showing.show_history, "history"),
    "show_calendar": (showing.show_calendar, "timeline"),
}
_DEFINITIONS = ("job", "add_jobs", "job_chain", "lock", "process_class", "schedule", "config")


def answer(
    scheduler: Scheduler,
    command: Element,
    level: Level,
    sender: str,
    terminate: Terminate | None = None,
) -> bytes:
    """Obey a command, or those in a <commands> up to the first that fails."""
    results = []
    try:
        commands = list(command) if command.tag == "commands" else [command]
        if len(commands) > MAX_COMMANDS:
            raise BadInput(f"<commands> can hold at most {MAX_COMMANDS}")
        for one in commands:
            results.append(_obey(Request(one, scheduler, level, sender, terminate)))
            if not one.tag.startswith("show_"):
                logger.info("%s sent <%s> %s", sender, one.tag, one.attrib)
    except OperationError as error:
        code = "SCHEDULER-121" if isinstance(error, Refused) else error.kind
        results.append(failure(code, error, sender))
    return document(scheduler, *results)


def failure(code: str, error: Exception, sender: str) -> Element:
    logger.warning("a command from %s failed: %s", sender, printable(str(error)))
    return element("ERROR", code=code, text=error)


def document(scheduler: Scheduler, *results: Element) -> bytes:
    root = element("spooler", element("answer", *results, time=scheduler.now().isoformat()))
    indent(root)
    # SOS's clients read up to a NUL.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n\0'.encode()


def _obey(request: Request) -> Element:
    tag = request.element.tag[:80]
    if tag in _DEFINITIONS:
        raise Refused(f"<{tag}> is a definition, and none is accepted over the network")
    if tag not in _COMMANDS:
        raise BadInput(f"<{tag}> is no command{near_miss(tag, _COMMANDS)}")
    command, operation = _COMMANDS[tag]
    if not request.operations.may(operation):
        raise Refused(f'<{tag}> is not allowed at the level "{request.operations.level}"')
    try:
        return command(request)
    except StoreError as error:
        raise Unavailable(str(error)) from error
