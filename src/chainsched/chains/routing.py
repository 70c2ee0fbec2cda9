"""Where an order goes after a step. Pure: the engine carries the decision out."""

from typing import NamedTuple

from chainsched.chains.chain import Place
from chainsched.tasks.errors import Setback

DETOUR = "detour"
SETBACK = "setback"
SUSPEND = "suspend"
STAY = "stay"
FAIL = "fail"


class Route(NamedTuple):
    action: str
    state: str | None = None
    delay: float = 0.0


def after_success(place: Place, exit_code: int | None) -> str | None:
    """Return the next state, or None if the order ends here.

    `exit_code` is one that the job counts as no error.
    """
    if place.exits is None:
        return place.next_state
    rows = place.exits.rows
    return rows.get(exit_code) or rows.get("success") or place.next_state


def after_failure(
    place: Place, error: BaseException, setbacks: int, key: str, stopped_job: bool
) -> Route:
    """Decide about a step whose last attempt raised `error`, after so many earlier setbacks."""
    way = place.way
    if way is None:  # a sink
        delay = error.delay if isinstance(error, Setback) else None
        return Route(SETBACK, delay=delay) if delay else Route(FAIL)
    routed = place.exits.pick(error) if place.exits else None
    asked = isinstance(error, Setback)
    if asked or (way.on_error == "setback" and routed is None):
        table = way.setbacks
        delay = table.delay_after(setbacks + 1, key) if table else None
        if isinstance(error, Setback) and error.delay is not None:
            delay = None if table and delay is None else error.delay
        if delay is not None and (asked or (table and isinstance(error, table.on))):
            return Route(SETBACK, delay=delay)
    if routed is None and way.on_error == "suspend":
        return Route(SUSPEND)
    if routed is None and way.on_error == "stay" and stopped_job:
        return Route(STAY)
    state = routed or way.error_state
    return Route(DETOUR, state) if state else Route(FAIL)
