"""Everything that a configuration defines, by kind and by name."""

from chainsched.config import values
from chainsched.config.sos.element import Element

KINDS = ("job", "job_chain", "order", "schedule", "lock", "process_class", "monitor")


class Index:
    def __init__(self) -> None:
        self.spooler_id = ""
        self.elements: dict[str, dict[str, Element]] = {kind: {} for kind in KINDS}

    def add(self, element: Element, name: str) -> None:
        other = self.elements[element.tag].setdefault(name, element)
        if other is not element:
            element.refuse(f'"{name}" is defined at {other.file}:{other.line()} already')

    def job_name(self, name: str) -> str:
        """SOS lets a job share its name with a chain. A scheduler does not."""
        clashes = name in self.elements["job_chain"] and name in self.elements["job"]
        return f"{name}.job" if clashes else name

    def job(self, element: Element) -> str | None:
        """Return the registered name of the job that the element refers to."""
        name = element.need("job", element.resolve)
        if name in self.elements["job_chain"] and name not in self.elements["job"]:
            # In SOS a job and a chain often share a name, so the chain is not what was meant.
            if name not in element.blueprint.unreadable:
                message = f'there is no job "{name}", only a chain of that name; define the job'
                element.complain(message, "job")
            return None
        return element.blueprint.refer(element, "job", "job", name and self.job_name(name))

    def is_enabled(self, registered: str) -> bool:
        jobs = self.elements["job"]
        job = jobs.get(registered) or jobs.get(registered.removesuffix(".job"))
        return job is None or job.get("enabled", values.flag, True)

    def chain(self, element: Element) -> str | None:
        name = element.need("job_chain", element.resolve)
        return element.blueprint.refer(element, "job_chain", "chain", name)
