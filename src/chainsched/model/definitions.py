"""Definitions as the engine uses them: what to call, with what, and by which rules."""

from collections.abc import Iterable, Mapping
from datetime import tzinfo
from typing import TYPE_CHECKING, Any, Protocol
from zlib import crc32

from attrs import define

from chainsched.chains.chain import JobChain, Place
from chainsched.collectors.directory import DirectoryChanged
from chainsched.model.ledger import Codec
from chainsched.model.records import EntryState, Work
from chainsched.tasks.job import Job
from chainsched.tasks.naming import call_text
from chainsched.tasks.rules import Rules, rules_of
from chainsched.triggers.base import Facts, Timetable
from chainsched.triggers.moments import zone_key

if TYPE_CHECKING:
    from chainsched.triggers.holidays import Holidays


def changes_scope(id: str, events: DirectoryChanged) -> str:
    """Name the notes that say which files the entry has seen."""
    return call_text("changes", (id, events.directory, events.regex and events.regex.pattern), None)


def identity(trigger: Timetable) -> str:
    try:
        return repr(trigger.to_data())
    except TypeError:
        return trigger.describe()


LOCAL = "local\t"
"""Begins the queues of unnamed tasks, which only a process that declared them can run."""


def job_queue(name: str) -> str:
    return f"job\t{name}"


@define(eq=False, repr=False, weakref_slot=False)
class Plan:
    """How this process runs the work in a queue."""

    queue: str
    outlet: Any
    """Stands for the service that runs it."""
    job: Job | None
    """None at the places of a chain where there is nothing to call."""
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] | None = None
    place: Place | None = None


@define(eq=False, repr=False, weakref_slot=False)
class Declaration:
    """An entry as it was scheduled. Its trigger may since have been overridden in its state."""

    id: str
    trigger: Timetable
    name: str
    plan: Plan | None
    """None if `name` is a registered job or chain, which is looked up at each firing."""
    rules: Rules
    zone: tzinfo | None = None
    params: Any = None
    arguments: Any = None
    """Encoded, for a name: a job's `[args, kwargs]`."""
    payload: Any = None
    order: Mapping[str, Any] | None = None
    """For a chain: the `OrderOptions`."""
    metadata: Any = None
    events: DirectoryChanged | None = None
    by_name: bool = False
    is_new: bool = False
    """Whether its id has just been made up, so that no store can know it."""
    collected: bool = False
    is_leaving: bool = False
    """Whether its collector has just been read without it."""
    begins_paused: bool = False
    formerly: tuple[tuple[str, bool], ...] = ()
    """Ids that it may have had, and for each whether other entries may have had it too."""

    def to_spec(self) -> dict[str, Any]:
        rules = self.rules
        return {
            "rules": [rules.overlap, rules.misfire, rules.misfire_after, rules.jitter],
            "params": self.params,
            "arguments": self.arguments,
            "payload": self.payload,
            "order": self.order,
            "queue": self.plan and self.plan.queue,
        }

    def version(self, zone: tzinfo, holidays: "Holidays | None") -> str:
        """Return what is the same in all processes that mean the same by it."""
        days = holidays and (holidays.describe(), sorted(holidays.dates), holidays.when_holiday)
        times = identity(self.trigger), zone_key(self.zone or zone), days
        return f"{crc32(ascii((times, self.name, self.to_spec())).encode()):x}"

    @classmethod
    def from_state(cls, state: EntryState) -> "Declaration":
        """Return a stored entry, or a stand-in for one that only another process declares."""
        spec = state.spec or state.hints
        assert spec is not None
        plan = spec["queue"] and Plan(spec["queue"], None, None)
        details: Iterable[Any] = map(
            spec.get, ("params", "arguments", "payload", "order", "metadata")
        )
        rules = rules_of(*spec["rules"])
        return cls(state.id, state.trigger, state.name, plan, rules, state.zone, *details)


class Definitions(Protocol):
    """What transitions read of all that this process has been told."""

    @property
    def store(self) -> Codec: ...

    params: dict[str, Any]
    zone: tzinfo
    plain_facts: Facts
    holidays: "Holidays | None"
    named: dict[str, Job | JobChain]
    plans: dict[str, Plan]
    entries: dict[str, Declaration]
    listeners: tuple[Any, ...]

    def chain(self, name: str) -> JobChain | None: ...
    def label_of(self, name: str) -> str: ...
    def plan_for(self, work: Work) -> Plan | None: ...
