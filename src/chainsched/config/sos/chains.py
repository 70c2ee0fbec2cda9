"""`<job_chain>`."""

from collections.abc import Mapping
from typing import Any

from chainsched import End, FileOrderSource, FileSink, Node, Retry
from chainsched.config import tasks, values
from chainsched.config.sos.element import Element, duration
from chainsched.config.sos.index import Index

_NODES = ("job_chain_node", "job_chain_node.job_chain", "job_chain_node.end", "file_order_sink")
_NO_SETBACKS = Retry(attempts=1)


def read(chain: Element, name: str, index: Index, setbacks: Mapping[str, Retry | None]) -> None:
    # Every chain is distributed among the schedulers that share a store.
    chain.get("distributed", values.flag)
    if not chain.get("orders_recoverable", values.flag, True):
        chain.warn('orders_recoverable="no" has no effect: a durable store keeps all orders')
    for note in chain.all("note"):
        note.skip()
    nodes = [_node(element, index, setbacks) for element in chain.all(*_NODES)]
    sources = [source for source in map(_source, chain.all("file_order_source")) if source]
    options = chain.pick({"title": values.text, "max_orders": values.integer})
    chain.blueprint.chain(chain, name, nodes, sources=sources, **options)


def _node(
    element: Element, index: Index, setbacks: Mapping[str, Retry | None]
) -> Node | End | FileSink | None:
    state = element.need("state", values.name)
    if element.tag == "file_order_sink":
        sink = element.pick({"move_to": element.path, "remove": values.flag})
        return element.make(FileSink, state, **sink)
    if element.tag == "job_chain_node.end":
        return element.make(End, state)
    way: dict[str, Any] = element.pick(
        {
            "next_state": _optional,
            "error_state": _optional,
            "on_error": _optional,
            "delay": duration,
            "suspend": lambda it: values.flag(it) or None,
        }
    )
    if element.tag == "job_chain_node.job_chain":
        return element.make(Node, state, index.chain(element), **way)
    if not (element.has("job") and element.given["job"]):
        if way:
            element.complain(f"with no job it is an end state, which takes no {', '.join(way)}")
        return element.make(End, state)
    job = index.job(element)
    way["setbacks"] = setbacks.get(job or "")
    if way.setdefault("on_error", "stay") == "setback":
        way["setbacks"] = way["setbacks"] or _NO_SETBACKS
    return element.make(Node, state, job, on_exit=_exits(element), **way)


def _optional(value: str) -> str | None:
    return value or None


def _exits(node: Element) -> dict[tuple[int, ...], str]:
    exits = {}
    for row in node.within("on_return_codes", "on_return_code"):
        codes, target = row.need("return_code", tasks.exit_codes), row.one("to_state")
        if target is None:
            row.complain("it needs a <to_state>")
        elif (state := target.need("state", values.name)) and codes:
            exits[codes] = state
    return exits


def _source(element: Element) -> FileOrderSource | None:
    return element.make(
        FileOrderSource,
        element.need("directory", element.path),
        regex=element.get("regex", _optional),
        state=element.get("next_state", _optional),
        # "no" leaves it to the system's events, for which the usual interval stands in.
        interval=element.get("repeat", lambda it: None if it == "no" else duration(it)),
        max_orders=element.get("max", values.integer),
        steps_write=element.get("steps_write", values.flag),
    )
