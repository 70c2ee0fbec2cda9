"""The parts that a chain is written in."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, get_args

from attrs import field, frozen

from chainsched._values import (
    Duration,
    absolute,
    checked_name,
    checked_regex,
    one_of,
    seconds,
    whole_number,
)
from chainsched.tasks.retry import Retry
from chainsched.types import OnError, OnFailure

if TYPE_CHECKING:
    from pathlib import Path


def _state(state: str) -> str:
    return checked_name(state, "a state")


def _verdict(ok: bool | None) -> bool | None:
    if ok is not None and not isinstance(ok, bool):
        raise TypeError(f"ok must be True, False or None, not {ok!r}")
    return ok


def _branches(branches: Sequence[Any]) -> tuple[Any, ...]:
    if not isinstance(branches, list | tuple):
        raise TypeError(f"a fork takes a list of branches, or each=, not {branches!r}")
    return tuple(branches)


def _absolute(path: "str | Path") -> "Path":
    if path == "":
        raise ValueError('a directory cannot be ""; the current one is "."')
    return absolute(path, with_home=True)


def _optional_absolute(path: "str | Path | None") -> "Path | None":
    return None if path is None else _absolute(path)


@frozen(eq=False)
class Waypoint:
    """What `Node` and `Fork` share: where an order goes from here."""

    state: str = field(converter=_state)
    next_state: str | None = field(default=None, kw_only=True)
    """By default the next node in the list; after the last one the order ends."""
    error_state: str | None = field(default=None, kw_only=True)
    """Where an order goes when its step has failed for good. With none, it fails here."""
    on_error: OnError | None = field(default=None, kw_only=True)
    """With "suspend" a failed order waits here for an operator, and "setback" tries it later.
    With "stay" it waits here until its job is resumed, if the failure has stopped that."""
    setbacks: Retry | None = field(default=None, kw_only=True)
    """The delays after one order's setbacks, and how many it may have."""
    on_exit: Mapping[Any, str] = field(factory=dict, kw_only=True)
    """States by exit code, signal or exception type."""
    delay: Duration = field(default=0, kw_only=True)
    """How long an order waits here before its step."""
    suspend: bool = field(default=False, kw_only=True)
    """Whether each order is suspended as it arrives."""

    def __attrs_post_init__(self) -> None:
        where = f'node "{self.state}"'
        seconds(self.delay, f"the delay of {where}")
        if not isinstance(self.suspend, bool):
            raise TypeError(f"suspend of {where} must be True or False, not {self.suspend!r}")
        if self.on_error is not None:
            one_of(self.on_error, f"on_error of {where}", get_args(OnError))
        if self.setbacks is not None and not isinstance(self.setbacks, Retry):
            raise TypeError(f"setbacks of {where} must be a Retry, not {self.setbacks!r}")
        if self.on_error == "setback" and self.setbacks is None:
            raise ValueError(
                f'{where} has on_error="setback" but no delays; '
                "add a table such as setbacks=Retry(attempts=5, delay=60)"
            )


@frozen(eq=False)
class Node(Waypoint):
    """A state in which a task, a job, a registered name or another chain handles the order."""

    task: Any


@frozen(eq=False)
class Fork(Waypoint):
    """Parallel branches, whose results become the payload as a list, in order.

    Give either `branches`, which each get a copy of the payload, or `each`, which is run for every
    item of the payload, or of `payload[over]`. With `into`, the list goes under that key instead.
    If a branch fails or is cancelled, the fork fails: once the others have ended or, with
    `on_failure="cancel"`, once they have been cancelled.
    """

    branches: Sequence[Any] = field(default=(), converter=_branches)
    each: Any = field(default=None, kw_only=True)
    over: str | None = field(default=None, kw_only=True)
    into: str | None = field(default=None, kw_only=True)
    on_failure: OnFailure = field(default="wait", kw_only=True)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        one_of(self.on_failure, f'on_failure of fork "{self.state}"', get_args(OnFailure))
        if bool(self.branches) == (self.each is not None):
            raise ValueError(f'fork "{self.state}" needs either a list of branches or each=')
        if not all(isinstance(key, str | None) for key in (self.over, self.into)):
            raise TypeError(f'over= and into= of fork "{self.state}" are keys of the payload')
        if self.over is not None and self.each is None:
            raise ValueError(f'fork "{self.state}" has over=, which only goes with each=')


@frozen(eq=False)
class End:
    """A state in which orders end. With `ok=None`, one that took an error branch has failed."""

    state: str = field(converter=_state)
    ok: bool | None = field(default=None, converter=_verdict)


@frozen(eq=False)
class FileSink:
    """An end state that first moves a file order's file to a directory, or removes it."""

    state: str = field(converter=_state)
    move_to: "Path | None" = field(default=None, converter=_optional_absolute)
    remove: bool = False
    ok: bool | None = field(default=None, converter=_verdict)

    def __attrs_post_init__(self) -> None:
        if (self.move_to is not None) == self.remove:
            raise ValueError(f'file sink "{self.state}" needs either move_to= or remove=True')


@frozen(eq=False)
class FileOrderSource:
    """Makes an order of each file in a directory, once it has not changed for `settle`."""

    directory: "Path" = field(converter=_absolute)
    regex: str | None = None
    state: str | None = field(default=None, kw_only=True)
    """Where its orders start; by default at the first node."""
    settle: Duration = field(default=2, kw_only=True)
    interval: Duration = field(default=1, kw_only=True)
    max_orders: int | None = field(default=None, kw_only=True)
    """How many orders one look at the directory may add."""
    steps_write: bool = field(default=False, kw_only=True)
    """Whether steps append to the file. If not, a file that grows fails its order."""
    marker: str | None = field(default=None, kw_only=True)
    """A suffix such as ".done": `data.csv` then counts only once `data.csv.done` is there."""

    def __attrs_post_init__(self) -> None:
        seconds(self.settle, "settle")
        seconds(self.interval, "interval", positive=True)
        if self.max_orders is not None:
            whole_number(self.max_orders, "max_orders")
        checked_regex(self.regex)
        if not isinstance(self.marker, str | None):
            raise TypeError(f'marker must be a suffix such as ".done", not {self.marker!r}')
        if self.marker is not None and (not self.marker or set(self.marker) & set("/\\*\0")):
            raise ValueError(
                f"marker is {self.marker!r}; give only what is added to a file's name, "
                'such as ".done"'
            )


@frozen(eq=False)
class Goto:
    """Returned by a step: send the order to `state`, rather than to the node's next state."""

    state: str
    payload: Any = None
    """The new payload; None keeps `context.payload`, as for a step that returns None."""
    params: Mapping[str, Any] | None = field(default=None, kw_only=True)
    """Laid over the order's parameters."""
    delay: Duration = field(default=0, kw_only=True)

    def __attrs_post_init__(self) -> None:
        _state(self.state)
        seconds(self.delay, "a Goto's delay")
