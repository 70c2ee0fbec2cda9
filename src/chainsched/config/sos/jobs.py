"""`<job>`, with the locks and the process classes that it uses."""

import signal
from collections.abc import Iterable
from datetime import tzinfo
from math import inf
from typing import Any, Self

from chainsched import DirectoryChanged, Holidays, Lock, Retry, Start, Window
from chainsched.config import tasks, values
from chainsched.config.mail import EVENTS, RECIPIENTS
from chainsched.config.sos import commands, monitors, programs
from chainsched.config.sos.element import Element, duration
from chainsched.config.sos.index import Index
from chainsched.config.sos.run_time import Schedules, Times
from chainsched.support import near_miss

MAX_PROCESSES = 30

_CODES = frozenset(range(1, 256))
_SIGNALS = frozenset(-number for number in signal.Signals)


class _Starts(Window):
    """SOS ends no program with its period, whatever `let_run` says."""

    def span(self, now: float, zone: tzinfo) -> tuple[float, float] | None:
        span = super().span(now, zone)
        return span and (span[0], inf)

    def observing(self, holidays: Holidays) -> Window:
        return self.of(self.calendar.observing(holidays))


class _Disabled(Window):
    holds_forced_starts = True
    """Read by the XML commands, whose starts are forced unless they say otherwise."""

    def observing(self, holidays: Holidays) -> Self:
        return self

    def describe(self) -> str:
        return 'never, while the job has enabled="no"'


_NEVER = _Disabled(dates="2000-01-01")


class Jobs:
    def __init__(self, index: Index, schedules: Schedules) -> None:
        self._index = index
        self._schedules = schedules
        locks, classes = index.elements["lock"], index.elements["process_class"]
        self._limits = {n: it.get("max_non_exclusive", values.integer) for n, it in locks.items()}
        self._services = {name: _process_class(it, name) for name, it in classes.items()}
        self._monitors = {n: monitors.define(it, n) for n, it in index.elements["monitor"].items()}
        self.setbacks: dict[str, Retry | None] = {}
        """By registered name. SOS keeps this table with the job, and a chain with the node."""

    def read(self, job: Element, own_name: str) -> None:
        blueprint, name = job.blueprint, self._index.job_name(own_name)
        program = job.one("script", "process")
        # Older files keep these rules inside <process>.
        owners = [job, program] if program and program.tag == "process" else [job]
        times = self._schedules.times(job) or Times()
        is_enabled = job.get("enabled", values.flag, True)
        params = commands.params(job)
        around = monitors.of_job(job, own_name, self._monitors)
        task = programs.task(job, program, own_name, params, self._index.spooler_id, around)
        kind = _Starts if isinstance(task, programs.Process) else Window
        window = job.make(kind.of, times.calendar) if times.confines else None
        retry = _delays(it for owner in owners for it in owner.all("delay_after_error"))
        self.setbacks[name] = _setbacks(job.all("delay_order_after_setback"))
        for description in job.all("description"):
            description.skip()
        if settings := job.one("settings"):
            blueprint.mail.add_rule(settings, name, _mail(settings))
        blueprint.job(
            job,
            name,
            task,
            params=params,
            window=window if is_enabled else _NEVER,
            title=job.get("title", values.text),
            max_instances=job.get("tasks", values.integer, 1),
            timeout=job.get("timeout", duration) or None,
            stop_on_error=job.get("stop_on_error", values.flag, True) and retry is None,
            retry=retry,
            locks=[lock for lock in map(self._lock, job.all("lock.use")) if lock],
            service=self._service(job),
            on_exit=self._follow_ups(owners, retry),
        )
        self._starts(job, name, times, is_enabled)

    def _starts(self, job: Element, name: str, times: Times, is_enabled: bool) -> None:
        watches = job.all("start_when_directory_changed")
        triggers: dict[str, Any] = {name: times.calendar} if times.starts else {}
        for number, watch in enumerate(watches, 1):
            directory, regex = watch.need("directory", watch.path), watch.get("regex", values.text)
            removal = watch.get("on_removal", values.flag)
            trigger = watch.make(
                DirectoryChanged, directory, regex=regex or None, on_removal=removal
            )
            triggers[f"{name}:directory#{number}"] = trigger
        if job.get("order", values.flag):
            job.blueprint.order_jobs.add(name)
            if triggers:
                job.warn('with order="yes" it runs only for orders, and its own starts are unused')
        elif is_enabled:
            for id, trigger in triggers.items():
                job.blueprint.entry(job, id, trigger, name)

    def _lock(self, use: Element) -> Lock | None:
        name = use.need("lock", use.among("lock", self._limits))
        if use.get("exclusive", values.flag, True) or name is None:
            return use.make(Lock, name)
        return use.make(Lock.shared, name, limit=self._limits[name])

    def _service(self, job: Element) -> Any:
        if not (job.has("process_class") and job.given["process_class"]):
            return self._services.get("")
        name = job.get("process_class", job.among("process class", self._services))
        return name and self._services[name]

    def _follow_ups(self, owners: list[Element], retry: Retry | None) -> dict[Any, list[Start]]:
        rows: dict[Any, list[Start]] = {}
        for element in (it for owner in owners for it in owner.all("commands")):
            starts = [commands.follow_up(it, self._index) for it in element.all(*commands.STARTS)]
            for key in element.need("on_exit_code", _endings) or ():
                if key in rows:
                    element.complain(f"an earlier <commands> is for {key} already")
                rows[key] = [start for start in starts if start]
                if starts and key != "success" and retry and retry.attempts is None:
                    element.warn(
                        "it follows the last attempt, and the delay table tries for ever; "
                        'end that with a row that has delay="STOP"'
                    )

        job, *process = owners
        excused = set(job.get("ignore_signals", _signals) or ())
        for element in process:
            excused |= _CODES if element.get("ignore_error", values.flag) else set()
            excused |= _SIGNALS if element.get("ignore_signal", values.flag) else set()
        if "signal" in rows:
            rows = dict.fromkeys(sorted(_SIGNALS), rows.pop("signal")) | rows
        if rows.get("error") == []:
            excused |= _CODES
        return {code: [] for code in sorted(excused)} | rows


def _mail(settings: Element) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for event in EVENTS:
        if element := settings.one(f"mail_{event}"):
            options[event] = element.attempt(values.flag, element.text())
    for recipient in RECIPIENTS:
        if element := settings.one(f"log_mail_{recipient}"):
            options[recipient] = element.text()
    return options


def _process_class(element: Element, name: str) -> Any:
    size = element.get("max_processes", values.integer, MAX_PROCESSES)
    return element.blueprint.service(element, f"/{name}", "threads", size)


def _endings(value: str) -> list[str | int]:
    if value.strip() in ("success", "error", "signal"):
        return [value.strip()]
    endings: list[str | int] = []
    for word in values.name(value).split():
        codes = _signals(word) if word.startswith("SIG") else tasks.exit_codes(word)
        endings += [code or "success" for code in codes]
    return endings


def _signals(value: str) -> list[int]:
    if value.strip() == "all":
        return sorted(_SIGNALS)
    known = {name: -number for name, number in signal.Signals.__members__.items()}
    known |= {str(-code): code for code in _SIGNALS}
    for word in value.split():
        if word not in known:
            raise ValueError(f'there is no signal "{word}"{near_miss(word, known)}')
    return [known[word] for word in value.split()]


def _delays(rows: Iterable[Element]) -> Retry | None:
    table, row = {}, None
    for row in rows:
        count = row.need("error_count", values.integer)
        table[count] = row.need(
            "delay", lambda it: "stop" if it.upper() == "STOP" else duration(it)
        )
    return _tiers(row, table)


def _setbacks(rows: Iterable[Element]) -> Retry | None:
    table: dict[int | None, Any] = {}
    row = None
    for row in rows:
        count, delay = row.need("setback_count", values.integer), row.get("delay", duration)
        if delay is not None:
            table[count] = delay
        if row.get("is_maximum", values.flag) and count is not None:
            table[count + 1] = "stop"
    return _tiers(row, table)


def _tiers(row: Element | None, table: dict[int | None, Any]) -> Retry | None:
    whole = None not in table and None not in table.values()
    return row.make(Retry.tiers, table) if row and whole else None
