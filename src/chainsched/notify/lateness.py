"""Whether an entry is behind at a deadline.

It is judged by the runs that it has had. Its trigger cannot say when it fell due: it may have had
another then, or not have existed.
"""

from datetime import UTC, datetime, timedelta

from chainsched import Entry, Run, Scheduler, Skip


def behind_since(
    scheduler: Scheduler, entry: Entry, checked: datetime, deadline: datetime, period: timedelta
) -> datetime | None:
    """Return the earliest due time since `checked` that no success has made good by the deadline.

    Times are in UTC, as those of one zone would compare by the wall clock. Raises Skip if the
    entry was not due.
    """
    # Read in the order in which a due time passes through them, so that none slips between.
    unfired = [entry.next_run.astimezone(UTC)] if entry.next_run else []
    planned = scheduler.upcoming(entry.id, since=max(checked, deadline - period), until=deadline)
    unfinished = [
        it.astimezone(UTC) for it in scheduler.history.unfinished(entry.id) if it >= checked
    ]
    runs = scheduler.history.list(entry.id, since=checked, until=deadline)
    successes = scheduler.history.list(entry.id, outcome="succeeded", since=checked, until=deadline)

    owed = {due for due in (*unfired, *unfinished, *map(_due, runs)) if due < deadline}
    if not owed:
        raise Skip("the entry was not due")
    success = next((run for run in successes if run.ended <= deadline), None)
    if success is None:
        return min(owed)
    owed = {due for due in owed if due > _due(success)}
    if _due(success) >= (planned[0] if planned else deadline - period):
        owed -= _excused(owed, runs, success, deadline - period / 10)
    return min(owed, default=None)


def _excused(owed: set[datetime], runs: list[Run], success: Run, lately: datetime) -> set[datetime]:
    """An entry that runs often, and has succeeded, may have found no work since, or be at work."""
    idle = [_due(run) for run in runs if run.started and run.outcome == "skipped"]
    failed = {_due(run) for run in runs if run.outcome in ("failed", "timed_out")}
    took = success.ended - _due(success)
    at_work = {due for due in owed - failed if due <= success.ended or due + took >= lately}
    return at_work | {due for due in owed if idle and due <= max(idle)}


def _due(run: Run) -> datetime:
    return run.due.astimezone(UTC)
