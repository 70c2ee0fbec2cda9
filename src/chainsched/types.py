"""The words that options and statuses can be, and the type variables of the public classes."""

from collections.abc import Mapping, Sequence
from datetime import timedelta, tzinfo
from typing import TYPE_CHECKING, Any, Literal, TypedDict

Dialect = Literal["cron4j", "unix", "quartz", "supercronic"]
CrontabDialect = Literal["unix", "system", "cron4j", "supercronic"]
WhenHoliday = Literal["suppress", "ignore", "next", "previous"]
Overlap = Literal["skip", "queue", "allow", "replace"]
Misfire = Literal["once", "skip", "all"]
OnInterrupt = Literal["rerun", "fail", "ignore"]
OnError = Literal["suspend", "setback", "stay"]
OnFailure = Literal["wait", "cancel"]
NodeMode = Literal["run", "stop", "skip"]
RunAction = Literal["pause", "resume", "stop"]
EntriesBy = Literal["id", "next_run"]
Outcome = Literal["succeeded", "failed", "timed_out", "stopped", "skipped", "missed", "interrupted"]
RunStatus = Literal["waiting", "running", "paused", "stopping", Outcome]
LiveStatus = Literal["pausing", RunStatus]
"""A run is "pausing" until it comes to a checkpoint."""
OrderAction = Literal["retry", "cancel", "suspend", "resume"]
ActionOutcome = Literal["done", "no_change", "refused", "unknown"]
OrderStatus = Literal["waiting", "running", "suspended", "succeeded", "failed", "cancelled"]
MailSecurity = Literal["starttls", "tls", "none"]
Level = Literal["none", "signal", "info", "no_add", "all"]
"""SOS's levels of access. Each allows all that those before it do."""
Role = Literal["read", "operator"]


class OrderOptions(TypedDict, total=False):
    """What an entry for a chain gives each of its orders."""

    id: str
    """With `{date}` or `{due}` in it, so that each order has its own."""
    title: str | None
    priority: int
    state: str | None
    end_state: str | None


class EntryOptions(TypedDict, total=False):
    """The keywords of `Scheduler.schedule` that a collector's row takes too."""

    args: Sequence[Any]
    kwargs: Mapping[str, Any] | None
    timezone: str | tzinfo | None
    overlap: Overlap
    misfire: Misfire
    misfire_after: float | timedelta
    jitter: float | timedelta | None
    params: Mapping[str, Any] | None
    payload: Any
    order: OrderOptions | None
    paused: bool


# With their defaults a plain `Job` or `TaskExecutor` is a whole type.
if TYPE_CHECKING:
    from typing_extensions import ParamSpec, TypeVar

    P = ParamSpec("P", default=...)
    R = TypeVar("R", default=Any, covariant=True)
else:
    from typing import ParamSpec, TypeVar

    P, R = ParamSpec("P"), TypeVar("R", covariant=True)
