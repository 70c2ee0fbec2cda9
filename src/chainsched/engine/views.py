"""The snapshots that users are given."""

from datetime import datetime, tzinfo
from typing import Any, cast

from attrs import field, frozen

from chainsched._tzinfo import moment_at
from chainsched._values import moment
from chainsched.model.records import FailureRecord, RunRecord
from chainsched.types import ActionOutcome, Misfire, OrderOptions, Outcome, Overlap


@frozen(kw_only=True)
class Entry:
    """A trigger and its task, as they stood when they were read."""

    id: str
    trigger: Any
    description: str = field(repr=False)
    """When it fires, in plain English."""
    task: Any
    """What was scheduled, or its name if that is all this process knows."""
    name: str
    next_run: datetime | None
    paused: bool
    timezone: tzinfo = field(repr=False)
    stored: bool = field(repr=False)
    args: tuple[Any, ...] = field(repr=False, hash=False)
    """With `kwargs`: as JSON has them if it is stored, and empty if only others declare it."""
    kwargs: dict[str, Any] = field(repr=False, hash=False)
    params: dict[str, Any] = field(repr=False, hash=False)
    payload: Any = field(repr=False, hash=False)
    order: OrderOptions | None = field(repr=False, hash=False)
    overlap: Overlap = field(repr=False)
    misfire: Misfire = field(repr=False)
    misfire_after: float = field(repr=False)
    jitter: float | None = field(repr=False)
    original: str | None = field(repr=False)
    """While a `reschedule` is in force: the `description` that it was scheduled with."""
    moved_from: datetime | None = field(repr=False)
    """If its next run was moved: when that was due."""
    stopped: str | None = field(repr=False)
    """Why its job is stopped, if it is."""


@frozen(kw_only=True)
class Preview:
    """The times that a trigger would have, and its description in plain English."""

    description: str
    timezone: tzinfo
    times: tuple[datetime, ...]
    is_one_off: bool


@frozen(kw_only=True)
class Run:
    """One attempt, or `count` due times that had none."""

    id: str = field(repr=False)
    """The id of its TaskExecutor, which all attempts of a run share."""
    entry: str | None
    name: str
    due: datetime
    started: datetime | None = field(repr=False)
    ended: datetime = field(repr=False)
    attempt: int
    outcome: Outcome
    reason: str | None
    warned: bool = field(repr=False)
    count: int = field(repr=False)
    last_due: datetime = field(repr=False)
    """The last of the `count` due times, of which `due` is the first."""
    log: str = field(repr=False)
    chain: str | None = field(repr=False)
    order_id: str | None = field(repr=False)
    order_number: str | None = field(repr=False)
    """That of the outermost order, for `orders.find`."""
    state: str | None

    @classmethod
    def of(cls, record: RunRecord, zone: tzinfo) -> "Run":
        chain, order_id, state = record.order or (None, None, None)
        due = moment_at(record.due, zone)
        return cls(
            id=str(record.work),
            entry=record.entry,
            name=record.name,
            due=due,
            started=moment(record.started, zone),
            ended=moment_at(record.ended, zone),
            attempt=record.attempt,
            outcome=cast(Outcome, record.outcome),
            reason=record.reason,
            warned=record.warned,
            count=record.times,
            last_due=moment(record.last_due, zone) or due,
            log=record.log or "",
            chain=chain,
            order_id=order_id,
            order_number=record.order and str(record.root or record.work),
            state=state,
        )


@frozen(kw_only=True)
class WaitingRun:
    """A launch, or a run of an entry, whose next attempt has not begun."""

    id: str
    name: str
    entry: str | None
    due: datetime
    attempt: int
    starts_at: datetime | None
    """If it waits for a time."""
    reason: str


@frozen(kw_only=True)
class Failure:
    """A run or an order that has failed for good, and that nobody has seen to."""

    id: str
    """The run's id, or the order's number."""
    name: str
    """Of the job, or of the order's chain."""
    entry: str | None
    order_id: str | None
    due: datetime
    ended: datetime
    reason: str | None

    @classmethod
    def of(cls, record: FailureRecord, zone: tzinfo) -> "Failure":
        return cls(
            id=str(record.work),
            name=record.name,
            entry=record.entry,
            order_id=record.order,
            due=moment_at(record.due, zone),
            ended=moment_at(record.ended, zone),
            reason=record.reason,
        )


@frozen(kw_only=True)
class Load:
    """The attempts that ended in one stretch of time."""

    start: datetime
    runs: int
    failures: int
    not_run: int
    """Due times that were skipped, missed or stopped before they began."""
    duration: float | None
    """The mean, in seconds."""
    waited: float | None
    """The mean time from being ready to starting, in seconds."""


@frozen(kw_only=True)
class Backlog:
    """Work whose time has come, and that has not begun."""

    name: str
    """Of its job or, at a node that has none, of its chain."""
    chain: str | None
    state: str | None
    count: int
    since: datetime
    """When the oldest became ready."""
    reason: str
    """What that waits for."""


@frozen(kw_only=True)
class Usage:
    """A lock, a limit or a rate, as the running schedulers have it."""

    kind: str
    """One of "lock", "instances", "orders", "limit" and "rate"."""
    name: str
    limit: int | None
    per: float | None
    key: str | None
    used: int | None
    """None where each key has its own count, and for a rate that nothing waits for."""
    users: tuple[str, ...]
    """The jobs, or the chain, that it applies to."""


@frozen(kw_only=True)
class Forecast:
    """How many runs will fall due in each of the stretches that begin at `starts`."""

    starts: tuple[datetime, ...]
    runs: dict[str, list[int]]
    """For up to 1,000 jobs or chains, how many runs fall due in the stretch from each start."""
    total: list[int]
    is_estimate: bool


@frozen(kw_only=True)
class Action:
    """Something that an operator has asked for."""

    id: str = field(repr=False)
    at: datetime
    who: str
    via: str
    action: str
    about: tuple[str, ...] | None
    """The kind of thing, and what names it: `("order", "etl", "march")`."""
    details: dict[str, Any] = field(hash=False)
    reason: str | None
    outcome: ActionOutcome
    """It is "unknown" while under way, and if the process died or lost its store meanwhile."""
    result: str | None
