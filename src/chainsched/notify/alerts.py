"""Alerts about what has not happened.

Each is an entry whose run fails. So one member of a shared store raises it, a simulation can test
it, and it shows wherever a failure does.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from chainsched import Job, ManualService, Scheduler, Skip, TaskContext, ThreadPoolService
from chainsched.support import seconds

CHECKS_PER_LIMIT = 10
TICK = timedelta(milliseconds=1)


class Overdue(Exception):
    """An entry has not succeeded by its deadline, or has run for too long."""

    def __init__(self, entry: str, job: str, what: str, details: str) -> None:
        super().__init__(entry, job, what, details)
        self.entry = entry
        self.job = job
        self.headline = f"{entry} {what}"

    def __str__(self) -> str:
        return f"{self.headline}: {self.args[3]}"


def alert_if_late(
    scheduler: Scheduler, entry: str, *, by: Any, within: float | timedelta | None = None
) -> str:
    """Fail at each time of the trigger `by` if the entry is behind. Return the check's own id.

    It is behind if it fell due since the last deadline and has not succeeded since. With `within`,
    it is behind if it has not succeeded for that long, due or not.
    """
    span = None if within is None else timedelta(seconds=seconds(within, "within", positive=True))
    id = f"late:{entry}"

    def check(context: TaskContext) -> None:
        deadline, job = context.due.astimezone(UTC), scheduler.get(entry).name
        if span is None:
            previous = _last_check(scheduler, id) or deadline - _period(scheduler, id, deadline)
            due = scheduler.upcoming(entry, since=previous + TICK, until=deadline, limit=1)
            if not due:
                raise Skip("the entry was not due")
        since = due[0] if span is None else deadline - span
        successes = scheduler.history.list(entry, outcome="succeeded", limit=1)
        # A run that was due earlier is the previous deadline's, however late it ended.
        if not any((run.due if span is None else run.ended) >= since for run in successes):
            shown = f"{since.astimezone(context.due.tzinfo):%Y-%m-%d %H:%M:%S}"
            details = f"it has not succeeded since {shown}.\n{scheduler.explain(entry)}"
            raise Overdue(entry, job, "is late", details)

    return _watch(scheduler, id, by, check)


def alert_if_slow(scheduler: Scheduler, entry: str, *, after: float | timedelta) -> str:
    """Fail once for each attempt that lasts longer than `after`. Return the check's own id."""
    limit = timedelta(seconds=seconds(after, "after", positive=True))
    id = f"slow:{entry}"

    def check(context: TaskContext) -> None:
        checked, now = _last_check(scheduler, id), context.due
        for run in scheduler.history.running():
            if run.entry == entry and run.started:
                overdue = run.started.astimezone(UTC) + limit
                if overdue <= now and (checked is None or checked < overdue):
                    details = f"it began at {run.started:%Y-%m-%d %H:%M:%S}, over {limit} ago."
                    raise Overdue(entry, run.name, "runs too long", details)

    return _watch(scheduler, id, max(limit / CHECKS_PER_LIMIT, timedelta(seconds=1)), check)


def _watch(scheduler: Scheduler, id: str, trigger: Any, check: Callable[..., None]) -> str:
    # A worker of its own, since the others being stuck is one thing that it should report.
    service = None if isinstance(scheduler.service, ManualService) else ThreadPoolService(1)
    return scheduler.schedule(trigger, Job(check, name=id, service=service), id=id)


def _last_check(scheduler: Scheduler, id: str) -> datetime | None:
    made = (run for run in scheduler.history.list(id, limit=5) if run.outcome != "missed")
    return next((run.last_due.astimezone(UTC) for run in made), None)


def _period(scheduler: Scheduler, id: str, deadline: datetime) -> timedelta:
    """Guess how long ago the previous deadline would have been, from the next one."""
    following = scheduler.upcoming(id, since=deadline + TICK, limit=1)
    return following[0] - deadline if following else timedelta(days=1)
