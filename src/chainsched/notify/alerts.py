"""Alerts about what has not happened.

Each is an entry whose run fails. So one member of a shared store raises it, a simulation can test
it, and it shows wherever a failure does.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from chainsched import Every, Job, ManualService, Scheduler, Skip, TaskContext, ThreadPoolService
from chainsched.support import seconds

LEAST_PAUSE = timedelta(seconds=1)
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
    return _schedule(scheduler, *late_alert(entry, by=by, within=within))


def alert_if_slow(scheduler: Scheduler, entry: str, *, after: float | timedelta) -> str:
    """Fail once for each attempt that lasts longer than `after`. Return the check's own id."""
    return _schedule(scheduler, *slow_alert(entry, after=after))


def late_alert(entry: str, *, by: Any, within: float | timedelta | None = None) -> tuple[Any, Job]:
    """Return the trigger and the job of `alert_if_late`, as for a collector's table."""
    span = None if within is None else timedelta(seconds=seconds(within, "within", positive=True))

    def check(context: TaskContext) -> None:
        scheduler = context.scheduler
        deadline, job = context.due.astimezone(UTC), scheduler.get(entry).name
        if span is None:
            previous = _last_check(context) or deadline - _period(context, deadline)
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

    return by, _job(f"late:{entry}", check)


def slow_alert(entry: str, *, after: float | timedelta) -> tuple[Any, Job]:
    """Return the trigger and the job of `alert_if_slow`, as for a collector's table."""
    limit = timedelta(seconds=seconds(after, "after", positive=True))
    period = max(limit, LEAST_PAUSE)

    # Each check is a row of the history. One in each `limit` meets every run that will outlast it
    # while there is still time, and moves the next check to the moment when that one is overdue.
    def check(context: TaskContext) -> None:
        scheduler = context.scheduler
        checked, now = _last_check(context), context.due.astimezone(UTC)
        runs = [
            (run.started.astimezone(UTC) + limit, run)
            for run in scheduler.history.running()
            if run.entry == entry and run.started
        ]
        if coming := [overdue for overdue, _ in runs if now < overdue < now + period]:
            start = max(min(coming), scheduler.now().astimezone(UTC) + LEAST_PAUSE)
            with suppress(KeyError):  # the alert has just been removed
                scheduler.reschedule(context.executor.entry or "", Every(period, start=start))
        for overdue, run in runs:
            if overdue <= now and (checked is None or checked < overdue):
                details = f"it began at {run.started:%Y-%m-%d %H:%M:%S}, over {limit} ago."
                raise Overdue(entry, run.name, "runs too long", details)

    return period, _job(f"slow:{entry}", check)


def _job(name: str, check: Callable[..., None]) -> Job:
    # A worker of its own, since the others being stuck is one thing that it should report.
    return Job(check, name=name, service=ThreadPoolService(1))


def _schedule(scheduler: Scheduler, trigger: Any, job: Job) -> str:
    if isinstance(scheduler.service, ManualService):  # such a host lends every thread itself
        job = Job(job.task, name=job.name)
    return scheduler.schedule(trigger, job, id=job.name)


def _last_check(context: TaskContext) -> datetime | None:
    checks = context.scheduler.history.list(context.executor.entry, limit=5)
    made = (run for run in checks if run.outcome != "missed")
    return next((run.last_due.astimezone(UTC) for run in made), None)


def _period(context: TaskContext, deadline: datetime) -> timedelta:
    """Guess how long ago the previous deadline would have been, from the next one."""
    id = context.executor.entry or ""
    following = context.scheduler.upcoming(id, since=deadline + TICK, limit=1)
    return following[0] - deadline if following else timedelta(days=1)
