"""The records that stores keep. Times are POSIX timestamps; payloads are as the store encodes."""

from collections.abc import Collection
from datetime import tzinfo
from enum import StrEnum
from typing import Any, NamedTuple, get_args

from attrs import define, frozen

from chainsched._values import folded
from chainsched.tasks.locks import Need
from chainsched.triggers.base import Facts, Timetable
from chainsched.types import Outcome


class Status(StrEnum):
    """Where a piece of work stands."""

    READY = "ready"  # in its queue, for a free worker and for room in its limits
    DELAYED = "delayed"  # until `ready_at`
    BLOCKED = "blocked"  # behind the work that `waits_for` names
    RUNNING = "running"  # claimed by `owner`
    JOINING = "joining"  # an order whose branches are under way
    AWAITING = "awaiting"  # an order at a `Wait`, until `ready_at` at the latest
    SUSPENDED = "suspended"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Origin(StrEnum):
    RECURRING = "recurring"  # a time of a recurring entry: the next time replaces it
    ONCE = "once"  # a one-off entry, a follow-up or an order: it has to be done
    LAUNCH = "launch"  # asked for by hand
    BACKFILL = "backfill"  # a past time of an entry, which has to be done


# By name too, as a look into an enum costs as much as a call.
(READY, DELAYED, BLOCKED, RUNNING, JOINING, AWAITING, SUSPENDED, SUCCEEDED, FAILED, CANCELLED) = (
    Status
)
RECURRING, ONCE, LAUNCH, BACKFILL = Origin
WAITING = (READY, DELAYED, BLOCKED, AWAITING)
FINISHED = (SUCCEEDED, FAILED, CANCELLED)
OUTCOMES = get_args(Outcome)
FAILURES = ("failed", "timed_out")

WINDOW_CLOSED = "the job's window is closed"
"""Begins the reason of work that a window delays, which can be found by it."""


def first_id(moment: float) -> int:
    """Ids are microseconds since 2023, and twelve bits that tell processes apart."""
    return max(int((moment - 1_700_000_000) * 1e6), 10**12) << 12


def work_id(run_id: str) -> int | None:
    """Return the number that a run's id spells, or None if no store could hold such a run."""
    is_number = run_id.isascii() and run_id.isdigit() and len(run_id) < 20
    return int(run_id) if is_number and int(run_id) < 2**63 else None


@define(eq=False, repr=False, weakref_slot=False)
class Work:
    """Something to run, from the moment it is wanted until its last attempt has ended."""

    id: int
    queue: str
    """Names the definition that a process must know in order to run it."""
    name: str
    due: float
    origin: Origin
    entry: str | None = None
    priority: int = 0
    params: Any = None
    timed: bool = False
    """Whether the passing of time made it ready, rather than a call."""
    plan: Any = None
    """The definition itself. Only a store in memory keeps it."""
    follows: bool = False
    """Whether its entry's next time depends on when it ends."""
    zone: tzinfo | None = None
    """Its entry's zone, if that is not the scheduler's."""
    is_queued: bool = False
    """Whether it may begin only once the earlier runs of its entry have ended."""
    arguments: Any = None
    metadata: Any = None
    """What middleware has given it."""
    unique: str | None = None
    """Its name and key, by which a launch finds it in place of adding another."""
    date: str | None = None
    """The day that it is for, if that is not the day of `due`."""
    keys: str | None = None
    """A digest of its value for each key of its job's limits."""
    status: Status = READY
    attempt: int = 1
    ready_at: float = 0.0
    ready_since: float | None = None
    """When it last became ready, if that is not `due`."""
    delayed_at: float | None = None
    """When a relative delay began; None if `ready_at` was given as a time."""
    reason: str | None = None
    """Why it is delayed."""
    waits_for: str | None = None
    holds: tuple[Need, ...] = ()
    home: str | None = None
    """The one member that may run it, because no other knows its task."""
    urgent: bool = False
    """Whether a task waits for it, and holds a thread meanwhile."""
    forced: bool = False
    """Whether it ignores its job's window, and its job being stopped."""
    owner: str | None = None
    claims: int = 0
    """Counts its claims, so that a result from an earlier one can be told apart."""
    started: float | None = None
    crashes: int = 0
    on_interrupt: str | None = None
    """Its job's choice, kept for a member that takes over and may not know the job."""
    request: str | None = None
    """What an operator asked for while it was running."""
    paused: bool | None = None
    """Whether another process wants it paused, until its owner has seen that."""
    progress: list[Any] | None = None
    """Status, completeness, message and log, as its owner last told the other members."""
    filed: Any = None
    """The store's own note of where it has indexed this record."""

    def __repr__(self) -> str:
        return f"<work {self.id} of {self.name}: {self.status}>"

    @property
    def waits_for_window(self) -> bool:
        return self.status == DELAYED and (self.reason or "").startswith(WINDOW_CLOSED)


@define(eq=False, repr=False, weakref_slot=False)
class OrderWork(Work):
    """An order. `name` is its chain, and the same record serves each of its steps in turn."""

    key: str = ""
    added: float = 0.0
    payload: Any = None
    state: str | None = None
    """None until a process that knows the chain has put it at the first node."""
    title: str | None = None
    end_state: str | None = None
    ended: float | None = None
    reached_end: bool = False
    moves: int = 0
    forgiven: int = 0
    """The moves before an operator last stepped in, which `max_steps` does not count."""
    setbacks: int = 0
    error: str | None = None
    detour: list[Any] | None = None
    """The state, error and payload at which it took an error branch."""
    move_to: str | None = None
    parent: int | None = None
    root: int | None = None
    """For a branch: the outermost order, in whose history its steps are."""
    branches: int = 0
    unspawned: int = 0
    """How many of its branches are yet to be made."""
    over: list[str | None] | None = None
    """If each branch has an item: the key under which its payload has them, or None."""
    shelved: list[Any] | None = None
    """`branches`, `unspawned` and `over` as it left them for its error branch, for a retry."""
    revives: bool = False
    """Whether its branches have just come back from there."""
    spreading: list[Any] | None = None
    """What is being done to each of its branches, and the last one that it has reached."""
    params_from: int | None = None
    """For a branch: the order whose `params` it has unchanged, so that a store keeps them once."""
    fail_fast: bool = False
    """Whether the first branch to fail cancels the others."""
    is_cancelling: bool = False
    join_failed: bool = False
    given: Any = None
    """For a branch that is a whole chain: the payload that it began with."""
    boost: int = 0
    """The part of `priority` that comes from the job at its node."""
    after: int | None = None
    """An order that it has replaced, and that must end before it may begin."""
    replaced: bool = False
    """Whether a newer order has taken its id."""
    replaces: int | None = None
    """The order that had its id before it."""
    fired_by: str | None = None
    """For an order that was taken up again: the entry whose run it had been."""
    endings: int = 0
    """How often it has ended."""
    file: list[Any] | None = None
    """For a file order: its source, the path, the file's identity as a step left it, and
    whether the next step takes whichever file has that name."""
    steps_write: bool = False
    """Whether its steps may make that file larger."""
    wait: dict[str, Any] | None = None
    """At a `Wait`: what `waits.advance` has found."""
    signals: list[list[Any]] | None = None
    """The name, id and data of each."""
    heard: list[list[int]] | None = None
    """Which of the outermost order's signals it or a branch has heard, each with its `moves`."""

    @property
    def is_named(self) -> bool:
        """Whether its id was given, and is not just its number."""
        return self.key != str(self.id)

    @property
    def words(self) -> str | None:
        """What a search looks through."""
        return words_of(self.key * self.is_named, self.title)


def words_of(key: str, title: str | None) -> str | None:
    return (f"{folded(key)}\t{folded(title)}" if title else folded(key)) or None


@define(eq=False, repr=False, weakref_slot=False)
class EntryState:
    """What is remembered of an entry."""

    id: str
    name: str
    trigger: Timetable
    declared: float | None = None
    """When a running scheduler first knew of it."""
    earlier: list[float] | None = None
    """If it has run for times before that: the earliest, and when it first ran for one."""
    next_due: float | None = None
    wake: float | None = None
    """When to act on `next_due`: later by the jitter, or None while a one-off is held back."""
    last_due: float | None = None
    last_end: float | None = None
    fired: int = 0
    paused: bool = False
    paused_at: float | None = None
    moved: list[list[float]] | None = None
    """The source and the target of each run that was moved, until both have passed."""
    meant: list[list[float]] | None = None
    """Those of its last and next times that a holiday has moved, each with what it stands for."""
    lapses: list[list[Any]] | None = None
    """What held it up, and ended before any scheduler had noticed its times: since, until, why,
    and whether those times are skipped."""
    booted: bool | str = False
    """Whether it has ever fired because a scheduler started; if that was a member, which."""
    override: Timetable | None = None
    """What `reschedule` was given."""
    overrides: str | None = None
    """What identifies the times that it was given in place of."""
    original: Timetable | None = None
    """While the override is in force: the trigger as it was scheduled."""
    version: str | None = None
    """Identifies the declaration that this state follows."""
    declarer: list[Any] | None = None
    """The member that last declared it, and when."""
    revision: int = 0
    zone: tzinfo | None = None
    spec: dict[str, Any] | None = None
    """For a stored entry: its arguments and options. `name` is then a registered name."""
    hints: dict[str, Any] | None = None
    """The same for a declared entry, so that a process that lacks the code can steer it."""


@frozen
class Described(Timetable):
    """Stands in for a trigger that has no times, or whose times only its declarer knows."""

    text: str

    def next_time(self, after: float, facts: Facts) -> float | None:
        return None

    def describe(self) -> str:
        return self.text

    def to_data(self) -> dict[str, Any]:
        raise TypeError(f"{self.text} cannot be stored")

    def observing(self, holidays: object) -> Timetable:
        return self


class RunRecord(NamedTuple):
    """One attempt, or a stretch of due times that had none."""

    work: int
    entry: str | None
    name: str
    due: float
    started: float | None
    ended: float
    attempt: int
    outcome: str
    reason: str | None = None
    warned: bool = False
    log: str | None = None
    times: int = 1
    """How many due times it stands for, from `due` to `last_due`."""
    last_due: float | None = None
    order: tuple[str, str, str | None] | None = None
    """The chain, the order's id and, for a step, the state."""
    root: int | None = None
    """For a step: the order in whose history it is."""
    result: dict[str, Any] | None = None
    """A launch's value, as `runtime.results` keeps it; or after a failure `works.to_repeat`."""
    ready: float | None = None
    """From when it waited for its start. It is tallied, and not stored."""


class RunFilter(NamedTuple):
    entry: str | None = None
    name: str | None = None
    work: int | None = None
    outcome: str | None = None
    since: float | None = None
    until: float | None = None
    """With `since`, bounds on `time_of`: since <= time < until."""

    @property
    def is_ranged(self) -> bool:
        return self.since is not None or self.until is not None

    def matches(self, run: RunRecord) -> bool:
        entry, name, work, outcome, since, until = self
        return (
            (outcome is None or run.outcome == outcome)
            and (work is None or run.work == work)
            and (name is None or run.name == name)
            and (entry is None or run.entry == entry)
            and (since is None or time_of(run) >= since)
            and (until is None or time_of(run) < until)
        )


def time_of(run: RunRecord) -> float:
    """A step has no due time of its own."""
    return run.due if run.root is None else run.ended


class OrderFilter(NamedTuple):
    chain: str | None = None
    statuses: Collection[str] | None = None
    state: str | None = None
    search: str | None = None
    """A part of their `words`."""
    before: int | None = None
    """A bound on the id."""

    def matches(self, order: OrderWork) -> bool:
        chain, statuses, state, search, before = self
        return (
            (chain is None or order.name == chain)
            and (statuses is None or order.status in statuses)
            and (state is None or order.state == state)
            and (before is None or order.id < before)
            and (search is None or search in (order.words or "") or search == order.key)
        )


class FailureRecord(NamedTuple):
    """A run or an order that has failed for good, and that nobody has seen to yet."""

    work: int
    name: str
    entry: str | None
    due: float
    mended_until: float
    """A success of its entry mends it, if that is due from `due` up to then."""
    ended: float
    reason: str | None
    order: str | None
    """The order's id."""


class JournalRecord(NamedTuple):
    id: int
    at: float
    data: dict[str, Any]


@define(eq=False, repr=False, weakref_slot=False)
class Member:
    """A started scheduler. All the work that it owns is leased until `expires`."""

    id: str
    host: str
    pid: int
    birth: str | None
    """Tells this process apart from any other that has had its pid."""
    started: float
    heartbeat: float
    expires: float
    is_patient: bool = False
    """Whether it is given longer while provably there. One of schema version 1 is not."""
