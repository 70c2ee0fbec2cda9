"""All that SOS tells of one job."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Protocol, runtime_checkable
from xml.etree.ElementTree import Element

from chainsched import Job, Run, Scheduler, WaitingRun
from chainsched.operations import MAX_PAGE, Data
from chainsched.remote import answers
from chainsched.remote.answers import element
from chainsched.remote.request import is_enabled

if TYPE_CHECKING:
    from chainsched.notify import MailRule

MAX_LINE = 1000
_EPOCH, _AGES = datetime(1971, 1, 1, tzinfo=UTC), timedelta(days=36500)


@runtime_checkable
class Configuration(Protocol):
    """A collector that knows more of its jobs than a `Job` holds."""

    def takes_orders(self, job: str) -> bool: ...
    def mail_rule(self, job: str) -> "MailRule | None": ...


def job(scheduler: Scheduler, data: Data) -> Element:
    """`data` is what the operation `job` gives."""
    name, history = data["name"], scheduler.history
    own = scheduler.jobs.get(name)  # None if only another member has it
    configurations = [it for it in scheduler.collectors if isinstance(it, Configuration)]
    rule = next(filter(None, (it.mail_rule(name) for it in configurations)), None)
    waiting = history.waiting(job=name, limit=MAX_PAGE + 1)
    ended = sum(it.runs for it in history.load(name, since=_EPOCH, step=_AGES))
    last = history.list(job=name, outcome=("succeeded", *answers.ERRORS), limit=1, steps=True)
    start = _next_start(scheduler, data, waiting)
    return answers.job(
        data,
        data["running"],
        _queue(waiting),
        _log(last[0] if last else None, rule),
        all_steps=ended,
        all_tasks=ended + len(data["running"]),
        order=any(it.takes_orders(name) for it in configurations) or _is_a_step(scheduler, data),
        tasks=own and own.max_instances,
        enabled=own and is_enabled(own),
        in_period=own and _is_open(scheduler, own),
        next_start_time=start and start.isoformat(),
    )


def _is_a_step(scheduler: Scheduler, data: Data) -> bool:
    nodes = (node for outline in scheduler.outlines().values() for node in outline["nodes"])
    return any(node["task"] in (data["name"], data["label"]) for node in nodes)


def _is_open(scheduler: Scheduler, job: Job) -> bool:
    if (window := job.window) is None:
        return True
    if scheduler.holidays is not None:
        window = window.observing(scheduler.holidays)
    span = window.span(now := scheduler.now().timestamp(), scheduler.timezone)
    return span is not None and span[0] <= now


def _next_start(scheduler: Scheduler, data: Data, waiting: list[WaitingRun]) -> datetime | None:
    entries = scheduler.find_entries(data["name"], limit=None, by="next_run")
    own = (it for it in entries if it.name in (data["name"], data["label"]))
    times = [it.next_run for it in own if not (it.paused or it.stopped)]
    times += (it.starts_at for it in waiting)
    return min(filter(None, times), key=datetime.timestamp, default=None)


def _queue(waiting: list[WaitingRun]) -> Element:
    tasks = [
        element(
            "queued_task",
            id=run.id,
            task=run.id,
            start_at=(run.starts_at or run.due).isoformat(),
            state_text=run.reason,
        )
        for run in waiting[:MAX_PAGE]
    ]
    return element("queued_tasks", *tasks, length=len(tasks), more=len(waiting) > MAX_PAGE or None)


def _log(last: Run | None, rule: "MailRule | None") -> Element:
    facts: Data = {"level": "debug9", "highest_level": "info"}  # a run's log keeps every level
    if last is not None:
        facts["last_info"] = last.log.rstrip().rpartition("\n")[2][:MAX_LINE] or None
        if last.outcome in answers.ERRORS:
            facts |= {"highest_level": "error", "last_error": last.reason}
        elif last.warned:
            facts["highest_level"] = "warn"
    if rule is not None:
        for event in ("on_error", "on_warning", "on_success"):
            facts[f"mail_{event}"] = getattr(rule, event)
        for recipients in ("to", "cc", "bcc"):
            facts[f"mail_{recipients}"] = ", ".join(getattr(rule, recipients)) or None
    return element("log", **facts)
