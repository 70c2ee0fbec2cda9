"""What both formats are read into, and the one way from there to a scheduler's table."""

import re
from collections.abc import Callable
from datetime import datetime, tzinfo
from functools import partial
from typing import Any, NamedTuple

from attrs import Factory, define, field

from chainsched import (
    At,
    DirectoryChanged,
    Holidays,
    Job,
    JobChain,
    ManualService,
    Scheduler,
    SchedulingService,
    TaskTable,
    ThreadPoolService,
    Timetable,
)
from chainsched.config import tasks
from chainsched.config.files import Files
from chainsched.config.mail import Mail
from chainsched.config.part import Part
from chainsched.config.problems import Problem
from chainsched.config.workshop import Workshop
from chainsched.support import near_miss, store_in_place
from chainsched.types import Dialect, Level

_NO_STORE = (
    "as no store remembers what is done; name one with --store or under [scheduler] in TOML, "
    'or write "memory" there to have it repeated'
)


@define
class Settings:
    """Where `chainsched run` listens for SOS's commands and to whom, and its dashboard's tokens."""

    allowed_hosts: dict[str, Level] = Factory(dict)
    tcp_port: int | None = None
    udp_port: int | None = None
    bind: str | None = None
    tokens: dict[str, str] = field(factory=dict, repr=False)
    read_tokens: dict[str, str] = field(factory=dict, repr=False)


class Entry(NamedTuple):
    part: Part
    trigger: Timetable | DirectoryChanged | None
    target: str | Job | None
    options: dict[str, Any]


class Blueprint:
    """One reading of a configuration. None stands for whatever could not be made."""

    def __init__(
        self, files: Files, workshop: Workshop, store: Any = None, service: Any = None
    ) -> None:
        self.files = files
        self.workshop = workshop
        self.parts: list[Part] = []
        self.problems: list[Problem] = []
        self.warnings: list[Problem] = []
        self.settings = Settings()
        self.mail = Mail()
        self.scheduler: dict[str, Any] = {}
        """The arguments of a scheduler that is made for this configuration."""
        self._given_service = service
        self.store = store
        """The one that was given, or else the file's."""
        self.names_store = self.names_service = False
        self.needs_lending: list[Problem] = []
        """Each manual service, as the problem that it is where nobody lends it a thread."""
        self.order_jobs: set[str] = set()
        self.repeats: dict[Part, Problem] = {}
        """One-time work that each restart would do again, as nobody has chosen a store."""
        self.dialect: Dialect | None = None
        # These go into each job and entry, as a scheduler's own could not follow an edit.
        self.timezone: tzinfo | None = None
        self.holidays: Holidays | None = None
        self.params: dict[str, Any] = {}
        self.unreadable: set[str] = set()
        """Names whose files could not be read, which is no fault of what refers to them."""
        self._named: dict[str, tuple[Part, str, Job | JobChain | None]] = {}
        self._entries: dict[str, Entry] = {}
        self._references: list[tuple[Part, str, str | None, str]] = []
        self._states: list[tuple[Part, str, str]] = []

    def job(
        self, part: Part, name: str, task: Any, params: dict[str, Any], window: Any, **rules: Any
    ) -> None:
        if isinstance(task, Job):
            # The file adds parameters, locks and limits to the code's, and replaces other rules.
            own = tasks.rules_of(task)
            del own["name"]
            params, own_window = own.pop("params") | params, own.pop("window")
            window = own_window if window is None else window
            rules = own | {key: rule for key, rule in rules.items() if rule not in (None, {})}
            rules["locks"] = [*own["locks"], *rules["locks"]]
            rules["limits"] = [*own["limits"], *rules["limits"]]
            task = task.task
        if window is not None and self.holidays is not None:
            window = part.make(type(window).observing, window, self.holidays)
        # The rules of a job whose task is bad are still checked.
        task = _nothing if task is None else task
        params = {**self.params, **params}
        job = part.make(Job, task, name=name, params=params, window=window, **rules)
        self._define(part, "job", name, job)

    def chain(self, part: Part, name: str, nodes: list[Any], **options: Any) -> None:
        self._define(part, "chain", name, part.make(JobChain, name, nodes, **options))

    def service(self, part: Part, name: str, kind: str, size: int | None) -> Any:
        return part.make(_service, name, kind, max_workers=size)

    def entry(self, part: Part, id: str, trigger: Any, target: Any, **options: Any) -> None:
        if isinstance(trigger, Timetable) and self.holidays is not None:
            trigger = part.make(type(trigger).observing, trigger, self.holidays)
        if id in self._entries:
            part.complain(f'the id "{id}" is taken by {_place(self._entries[id].part)}')
        options["timezone"] = options.get("timezone") or self.timezone
        if isinstance(trigger, At):
            self._check_one_off(part, trigger, options["timezone"])
        given = {key: value for key, value in options.items() if value is not None}
        self._entries[id] = Entry(part, trigger, target, given)

    def order(
        self, part: Part, entry: str, trigger: Any, chain: str | None, **options: Any
    ) -> None:
        """Have one order added when the trigger fires. `options` are those of `add_order`."""
        given = {key: value for key, value in options.items() if value is not None}
        self.check_states(part, chain, given)
        self.once(part, "the order would be added again at each restart")
        self.errand(part, entry, trigger, tasks.add_order, chain=chain, **given)

    def errand(
        self, part: Part, entry: str, trigger: Any, action: Callable[..., None], /, **options: Any
    ) -> None:
        """Have the scheduler itself asked for something, in a way that a plain entry cannot."""
        task = part.make(partial, action, **options)
        # The default service may run its tasks in other processes, away from the scheduler. With
        # a manual one the scheduler may never be started, and then no thread would run this.
        is_manual = isinstance(self._given_service or self.scheduler.get("service"), ManualService)
        service = None if is_manual else self.service(part, "\0errands", "threads", 1)
        self.entry(part, entry, trigger, part.make(Job, task, name=entry, service=service))

    def once(self, part: Part, repeat: str, key: str | None = None) -> None:
        """Note work that only a durable store can remember as done."""
        if self._forgets:
            self.repeats.setdefault(part, part.problem(f"{repeat}, {_NO_STORE}", key))

    def refer(self, part: Part, key: str, kind: str | None, name: str | None) -> str | None:
        """Return the name, and check in the end that a "job", a "chain" or either has it."""
        if name is not None:
            self._references.append((part, key, kind, name))
        return name

    def check_states(self, part: Part, chain: str | None, options: dict[str, Any]) -> None:
        """Check in the end that the chain has the states in an order's options."""
        if chain is not None:
            keys = [key for key in ("state", "end_state") if key in options]
            self._states += [(part, chain, options[key]) for key in keys]

    def table(self) -> TaskTable:
        """Finish the checks, and return the table, which is whole if there is no problem."""
        for part in self.parts:
            part.finish()
        self._check_references()
        table = TaskTable()
        table.register(*(made for _, _, made in self._named.values() if made is not None))
        # A scheduler that never starts says what the real one would refuse, and for which part.
        with store_in_place(lambda own: own):
            rehearsal = Scheduler(service=self.scheduler.get("service") or ManualService())
        known = self._rehearse_definitions(rehearsal)
        for id, (part, trigger, target, options) in self._entries.items():
            if trigger and target and (isinstance(target, Job) or target in known):
                table.add(trigger, target, id=id, **options)
                part.attempt(rehearsal.schedule, trigger, target, id=id, **options)
            else:  # its other options are still checked
                rules = {k: v for k, v in options.items() if k not in ("order", "payload")}
                part.attempt(rehearsal.schedule, "@daily", _nothing, id=id, **rules)
        return table

    @property
    def _forgets(self) -> bool:
        return self.store is None and not self.names_store

    def _check_one_off(self, part: Part, trigger: At, zone: tzinfo | None) -> None:
        if trigger.next_after(datetime.now(zone).astimezone(zone)) is None:
            self.once(part, "its time has passed, so it would run at each restart", "at")
        elif self._forgets and part not in self.repeats:
            part.warn(f"once its time has passed it will be refused, {_NO_STORE}", "at")

    def _define(self, part: Part, kind: str, name: str, made: Job | JobChain | None) -> None:
        if name in self._named:
            part.complain(f'the name "{name}" is taken by {_place(self._named[name][0])}')
        else:
            self._named[name] = part, kind, made

    def _check_references(self) -> None:
        missing = 0
        for part, key, kind, name in self._references:
            found = self._named.get(name)
            if name in self.unreadable:
                continue
            if found is None:
                missing += 1
                # Each search for a near miss reads every name.
                names = (n for n, (_, k, _) in self._named.items() if kind in (k, None))
                hint = near_miss(name, names) if missing <= 20 else ""
                part.complain(f'there is no {kind or "job or chain"} "{name}"{hint}', key)
            elif kind not in (found[1], None):
                part.complain(f'"{name}" is a {found[1]}, not a {kind}', key)
        for part, name, state in self._states:
            if name in self._named and isinstance(chain := self._named[name][2], JobChain):
                part.attempt(chain.place, state)

    def _rehearse_definitions(self, rehearsal: Scheduler) -> set[str]:
        """Register them, with stand-ins for the bad ones, and return the good ones' names."""
        good = {name: made for name, (_, _, made) in self._named.items() if made is not None}
        bad = {name for _, _, _, name in self._references if name not in good}
        try:
            rehearsal.register(*good.values(), *(Job(_nothing, name=name) for name in bad))
        except (TypeError, ValueError) as error:
            words = re.findall(r'(?<=")[^"]+(?=")|[^\s"]+', str(error))
            culprit = next((self._named[word][0] for word in words if word in good), self.parts[0])
            culprit.complain(str(error))
            return set()
        return set(good)


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass


def _service(name: str, kind: str, **size: int) -> SchedulingService:
    """`name` keeps apart two services of one kind and size."""
    if kind == "processes":
        from chainsched import ProcessService

        return ProcessService(**size)
    return ThreadPoolService(**size)


def _place(part: Part) -> str:
    return f"{part.label} at {part.file}:{part.line()}"
