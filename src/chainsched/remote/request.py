"""One command's attributes and children, read as SOS reads them."""

import re
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from xml.etree.ElementTree import Element

from chainsched import Job, Scheduler
from chainsched.operations import (
    MAX_PAGE,
    BadInput,
    Data,
    NotFound,
    Operations,
    read_time,
)
from chainsched.remote.answers import UNFINISHED
from chainsched.remote.steps import Steps
from chainsched.support import near_miss
from chainsched.types import Level

VIA = "xml"
MAX_DETAIL = 200
_FROM_NOW = re.compile(r"now\s*\+\s*(?:(\d{1,9})|(\d{1,5}):([0-5]\d)(?::([0-5]\d))?)", re.ASCII)
_TRUTH = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}

Terminate = Callable[[float], object]
"""Begins the end of the scheduler, whose runs have so many seconds."""


class Request:
    def __init__(
        self,
        element: Element,
        scheduler: Scheduler,
        level: Level,
        sender: str,
        terminate: Terminate | None = None,
    ) -> None:
        self.operations = Operations(scheduler, level, who=sender, via=VIA)
        self.element = element
        self.get = element.get
        self.terminate = terminate or (lambda grace: scheduler.stop(wait=False, grace=grace))
        self.scheduler, self._sender = scheduler, sender

    @contextmanager
    def steps(self, *about: str) -> Iterator[Steps]:
        """Yield operations whose actions are recorded as one, under the command's name."""
        details = {name: value[:MAX_DETAIL] for name, value in self.element.attrib.items()}
        action = "add_order" if self.element.tag == "order" else self.element.tag
        with self.scheduler.audit.recording(
            action, who=self._sender, via=VIA, about=about, details=details
        ) as recording:
            yield Steps(self.scheduler, self.operations.level, recording)

    def takes(self, attributes: str, children: str = "") -> None:
        """A command that changes something is refused rather than obeyed in part."""
        for name in self.element.attrib:
            if name not in attributes.split():
                hint = near_miss(name[:80], attributes.split())
                raise BadInput(f'<{self.element.tag}> cannot have "{name:.80}"{hint}')
        for child in self.element:
            if child.tag not in children.split():
                raise BadInput(f"<{self.element.tag}> cannot have <{child.tag:.80}>")

    def need(self, name: str) -> str:
        if not (value := self.get(name)):
            raise BadInput(f'<{self.element.tag}> needs the attribute "{name}"')
        return value

    def choice(self, name: str, *choices: str) -> str:
        if (value := self.need(name)) not in choices:
            raise BadInput(f'{name} is "{value:.80}", not one of {", ".join(choices)}')
        return value

    def truth(self, name: str, default: bool | None = None) -> bool | None:
        return _TRUTH[self.choice(name, *_TRUTH)] if self.get(name) else default

    def number(self, name: str) -> int | None:
        if not (text := self.get(name)):
            return None
        if not re.fullmatch(r"[+-]?[0-9]{1,9}", text):
            raise BadInput(f'{name} must be a whole number, not "{text:.80}"')
        return int(text)

    def time(self, name: str, *words: str) -> str | None:
        """Checked here, before a command of several steps has taken its first."""
        text = self.get(name, "").strip()
        if not (later := _FROM_NOW.fullmatch(text)):
            if text and text not in words:
                read_time(text, name, self.scheduler.now())
            return text or None
        seconds, hours, minutes, rest = (int(part or 0) for part in later.groups())
        return self.after(seconds + hours * 3600 + minutes * 60 + rest)

    def after(self, seconds: int) -> str:
        # Elapsed time, whatever the clocks do meanwhile.
        now = self.scheduler.now()
        return datetime.fromtimestamp(now.timestamp() + seconds, now.tzinfo).isoformat()

    def job(self) -> str:
        """A configuration adds ".job" to the name of a job that shares it with a chain."""
        path, jobs = self.need("job"), self.scheduler.jobs
        renamed = _spelled(f"{path}.job", jobs)
        return renamed if renamed in jobs else _spelled(path, jobs)

    def job_label(self) -> str:
        """What runs call the job, which for a function has its module too."""
        job = self.scheduler.jobs.get(name := self.job())
        return job.label if job else name

    def may_force(self) -> bool:
        """A job that its configuration has disabled waits, whatever the command says."""
        job = self.scheduler.jobs.get(self.job())
        return job is None or is_enabled(job)

    def chain(self) -> str:
        return _spelled(self.need("job_chain"), self.scheduler.chains)

    def order(self) -> str:
        """Each start of a recurring order has an id of its own; its name means the current one."""
        chain, id = self.chain(), self.need("order")
        if self.entry() is None:
            return id
        pages = (self.operations.orders(chain, status, limit=MAX_PAGE) for status in UNFINISHED)
        ids = (order["id"] for page in pages for order in page["orders"])
        return next((it for it in ids if it.startswith(f"{chain},{id}@")), id)

    def entry(self) -> Data | None:
        """Return the entry that adds the order, if a configuration defines that."""
        with suppress(NotFound):
            return self.operations.entry(f"{self.chain()},{self.need('order')}")
        return None

    def wants(self, detail: str) -> bool:
        return bool({detail, "all"} & set(re.split(r"[\s,]+", self.get("what", ""))))

    def params(self) -> dict[str, str] | None:
        """Only plain values: an <include> would read this host's files."""
        found = {}
        for param in (
            *self.element.iterfind("params/*"),
            *self.element.iterfind("payload/params/*"),
        ):
            if param.tag != "param" or not param.get("name") or len(param):
                raise BadInput('<params> can hold only <param name="..." value="..."/>')
            found[param.attrib["name"]] = param.get("value", param.text or "")
        return found or None

    def payload(self) -> str | None:
        if any(child.tag != "params" for child in self.element.iterfind("payload/*")):
            raise BadInput("<payload> can hold only text, or <params>")
        return self.element.findtext("payload", "").strip() or None


def is_enabled(job: Job) -> bool:
    return not getattr(job.window, "holds_forced_starts", False)


def _spelled(path: str, known: Container[str]) -> str:
    """SOS's paths start at the root, with or without a slash."""
    return path if path in known else path.removeprefix("/")
