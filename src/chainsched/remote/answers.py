"""The operations' data as the elements that SOS answers with."""

from typing import Any
from xml.etree.ElementTree import Element

from chainsched.operations import Data
from chainsched.support import printable
from chainsched.types import OrderStatus, Outcome

UNFINISHED: tuple[OrderStatus, ...] = ("running", "waiting", "suspended")
ERRORS: tuple[Outcome, ...] = ("failed", "timed_out", "interrupted")


def element(tag: str, /, *children: Element | None, **attributes: Any) -> Element:
    made = Element(tag, {k: _text(v) for k, v in attributes.items() if v is not None})
    made.extend(child for child in children if child is not None)
    return made


def _text(value: object) -> str:
    """XML has no way at all to write most control characters."""
    return ("yes" if value else "no") if isinstance(value, bool) else printable(str(value))


def log(text: str) -> Element:
    made = Element("log")
    made.text = "\n".join(printable(line.expandtabs()) for line in text.split("\n"))
    return made


def task(run: Data) -> Element:
    return element(
        "task",
        id=run["id"],
        task=run["id"],
        job=run.get("name"),
        state=run["status"],
        running_since=run.get("started"),
    )


def job(data: Data, running: list[Data], *children: Element, **attributes: Any) -> Element:
    tasks = [task(run) for run in running]
    states = ("stopped", "stopping") if data["stopped"] else ("pending", "running")
    return element(
        "job",
        element("tasks", *tasks, count=len(tasks)),
        *children,
        job=data["name"],
        path=_path(data["name"]),
        title=data["title"],
        state=states[bool(tasks)],
        state_text=data["stopped"],
        **attributes,
    )


def job_chain(data: Data, orders: list[Data] | None = None) -> Element:
    ways = {(edge["from"], edge["on"]): edge["to"] for edge in data["edges"]}
    nodes = []
    for node in data["nodes"]:
        state = node["state"]
        here = [order(it) for it in orders or () if it["state"] == state]
        queue = element("order_queue", *here, length=_unfinished(data["counts"].get(state, {})))
        nodes.append(
            element(
                "job_chain_node",
                queue,
                state=state,
                job=node["task"],
                next_state=ways.get((state, "next")),
                error_state=ways.get((state, "error")),
                action={"stop": "stop", "skip": "next_state"}.get(data["modes"].get(state)),
            )
        )
    name, count = data["name"], _unfinished(data["totals"])
    return element(
        "job_chain", *nodes, name=name, path=_path(name), title=data["title"], orders=count
    )


def order(data: Data, *children: Element | None) -> Element:
    params = [element("param", name=k, value=v) for k, v in data.get("params", {}).items()]
    return element(
        "order",
        element("payload", element("params", *params)) if params else None,
        *children,
        id=data["id"],
        order=data["id"],
        job_chain=data["chain"],
        title=data["title"],
        state=data["state"],
        status=data["status"],
        suspended=data["status"] == "suspended" or None,
        priority=data["priority"],
        created=data["added"],
        end_time=data["ended"],
        state_text=data["error"],
    )


def history_entry(run: Data) -> Element:
    return element(
        "history.entry",
        log(run["log"]) if "log" in run else None,
        id=run["id"],
        task=run["id"],
        job_name=run["name"],
        start_time=run["started"],
        end_time=run["ended"],
        outcome=run["outcome"],
        error=int(run["outcome"] in ERRORS),
        error_text=run["reason"],
    )


def _unfinished(counts: dict[str, int]) -> int:
    return sum(counts.get(status, 0) for status in UNFINISHED)


def _path(name: str) -> str:
    return "/" + name.removeprefix("/")
