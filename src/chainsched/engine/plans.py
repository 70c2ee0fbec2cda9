"""Definitions as the engine uses them: what to call, with what, and by which rules."""

from collections.abc import Mapping
from datetime import tzinfo
from typing import Any

from attrs import define

from chainsched.chains.chain import Place
from chainsched.collectors.directory import DirectoryChanged
from chainsched.stores.records import EntryState
from chainsched.tasks.job import Job
from chainsched.tasks.rules import Rules, rules_of
from chainsched.triggers.base import Timetable


@define(eq=False)
class Plan:
    """How this process runs the work in a queue."""

    queue: str
    lane: object
    """The key of the service that runs it."""
    job: Job | None
    """None at the places of a chain where there is nothing to call."""
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] | None = None
    place: Place | None = None


@define(eq=False)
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
    """For a chain: the title, priority, state and end state of its orders."""
    events: DirectoryChanged | None = None
    collected: bool = False
    begins_paused: bool = False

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

    @classmethod
    def from_state(cls, state: EntryState) -> "Declaration":
        """Return a stored entry, or a stand-in for one that only another process declares."""
        spec = state.spec or state.hints
        assert spec is not None
        plan = spec["queue"] and Plan(spec["queue"], None, None)
        details = (spec[key] for key in ("params", "arguments", "payload", "order"))
        rules = rules_of(*spec["rules"])
        return cls(state.id, state.trigger, state.name, plan, rules, state.zone, *details)
